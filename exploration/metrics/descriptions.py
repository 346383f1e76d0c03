"""What each metric is called in tables, figures and pages, what it means, and which direction is better."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple


class Better(Enum):
    """The direction in which a metric improves."""

    HIGHER = "higher"
    LOWER = "lower"
    NEITHER = "neither"


class MetricDescription(NamedTuple):
    """A metric, in words for a reader.

    Attributes:
        name: a short name that begins with a capital, without the unit.
        unit: the unit, such as "m²". It is empty for shares and counts.
        better: the direction in which it improves.
        explanation: one sentence that says what it measures.
    """

    name: str
    unit: str
    better: Better
    explanation: str

    @property
    def title(self) -> str:
        """The name with its unit, such as "Map accuracy (m²)", for a column's heading or an axis."""
        return f"{self.name} ({self.unit})" if self.unit else self.name


def _higher(name: str, explanation: str, unit: str = "") -> MetricDescription:
    return MetricDescription(name, unit, Better.HIGHER, explanation)


def _lower(name: str, explanation: str, unit: str = "") -> MetricDescription:
    return MetricDescription(name, unit, Better.LOWER, explanation)


def _coverage_level(percent: int) -> dict[str, MetricDescription]:
    """Return the descriptions of the three metrics about reaching a level of coverage."""
    return {
        f"steps_to_{percent}": _lower(
            f"Steps to {percent}%",
            f"The first step at which coverage reaches {percent}%; means count the step budget where it never does.",
        ),
        f"path_to_{percent}_m": _lower(
            f"Path to {percent}%",
            f"The distance driven until coverage reaches {percent}%; means count the longest path that the budget "
            "allows where it never does.",
            unit="m",
        ),
        f"reached_{percent}": _higher(
            f"Reached {percent}%", f"The share of episodes in which coverage reaches {percent}%."
        ),
    }


#: The shipped metrics, by their names in result files.
DESCRIPTIONS: dict[str, MetricDescription] = {
    "success": _higher("Success", "1 if the robot did its task, such as stopping at the goal, and 0 otherwise."),
    "spl": _higher("SPL", "Success, weighted by the length of the shortest path over that of the path driven."),
    "soft_spl": _higher("Soft SPL", "SPL with the share of the distance that was covered in place of success."),
    "distance_to_goal_m": _lower("Distance to goal", "The length of the shortest path to the goal.", unit="m"),
    "coverage": _higher("Coverage", "The share of the explorable floor that the robot has seen."),
    "coverage_auc": _higher(
        "Coverage AUC", "The mean coverage over all steps of the budget, which is higher for seeing the floor sooner."
    ),
    "explored_m2": _higher("Area explored", "The area of explorable floor that the robot has seen.", unit="m²"),
    "area_seen_m2": _higher("Area seen", "The area that the robot has seen, including obstacles.", unit="m²"),
    **_coverage_level(90),
    **_coverage_level(99),
    "map_accuracy_m2": _higher(
        "Map accuracy", "The area of the true layout that the agent's map marks with the right class.", unit="m²"
    ),
    "map_error_m2": _lower(
        "Map error", "The area that the agent's map marks with the wrong class, or as free where it is solid.", "m²"
    ),
    "iou": _higher("IoU", "The mean of the free and the occupied cells' intersection over union with the true layout."),
    "iou_free": _higher("IoU, free", "The intersection over union of the map's free cells with the true ones."),
    "iou_occupied": _higher("IoU, occupied", "The intersection over union of the map's obstacles with the true ones."),
    "pose_error_m": _lower("Position error", "The distance from the estimated position to the true one.", unit="m"),
    "pose_error_deg": _lower("Heading error", "The angle between the estimated heading and the true one.", unit="°"),
    "collisions": _lower("Collisions", "The number of steps in which something stopped or deflected the robot."),
    "stalled": _lower(
        "Stalled", "1 if the robot never moved, or spent 100 steps within a square of 1 m, before its task was done."
    ),
    "overlap": _lower("Overlap", "The sum of each robot's own coverage, less the team's joint coverage."),
    "area_spread_m2": _lower("Area spread", "The standard deviation of the areas that the robots explored.", unit="m²"),
    "return": _higher("Return", "The sum of the task's rewards."),
    "path_m": MetricDescription("Path length", "m", Better.NEITHER, "The distance that the robot has driven."),
    "steps": MetricDescription("Steps", "", Better.NEITHER, "The number of actions that the robot has taken."),
}


def describe_metric(metric: str) -> MetricDescription:
    """Return a metric's description. A metric of a user's task keeps its own name, and counts as better if higher."""
    return DESCRIPTIONS.get(metric, _higher(metric, "A metric that the task defines."))
