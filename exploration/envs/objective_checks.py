"""Call an objective's methods and check what they return, since the objective may be a user's."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from exploration.envs.datasets.episodes import Episode
from exploration.envs.objectives import Gains, Objective
from exploration.envs.records import Start, Truth
from exploration.runtime.part_checks import check_shape, check_type
from exploration.sim.layout import Layout
from mapper.errors import InputError

#: Prefixes of the metrics that count steps or metres until an event. They are NaN if it never happened.
TIME_TO_EVENT_PREFIXES = ("steps_to_", "path_to_")
#: The metrics that are reported for any task, and the other columns of episodes.csv and steps.csv.
RESERVED_METRIC_NAMES = frozenset(
    {
        # Measured by `EpisodeHistory`.
        "area_seen_m2",
        "area_spread_m2",
        "collisions",
        "coverage",
        "coverage_auc",
        "explored_m2",
        "overlap",
        "path_m",
        "return",
        "stalled",
        "steps",
        "steps_to_90",
        "steps_to_99",
        "path_to_90_m",
        "path_to_99_m",
        # Measured by `Scorer`.
        "iou",
        "iou_free",
        "iou_occupied",
        "map_accuracy_m2",
        "map_error_m2",
        "pose_error_deg",
        "pose_error_m",
        # The columns that are not metrics.
        "episode",
        "explorable_m2",
        "scene",
        "step",
        "target",
    }
)
_ONE_FOR_EACH_ROBOT = "one for each robot of the batch and not only for `rows`"


def checked_start(objective: Objective, row: int, episode: Episode, layout: Layout) -> Start:
    """Return the result of `objective.place`, which must have a pose (x, y, yaw) and perhaps a goal (x, y)."""
    start = objective.place(row, episode, layout)
    check_type(objective, "place", start, Start)
    check_shape(objective, "place", "a pose", start.pose, (3,), "which is (x, y, yaw)")
    if start.goal is not None:
        check_shape(objective, "place", "a goal", start.goal, (2,), "which is (x, y) without a yaw")
    return start


def checked_observation(objective: Objective, batch_size: int) -> Mapping[str, np.ndarray]:
    """Return the result of `objective.observe`, whose arrays must have a row for each robot."""
    observation = objective.observe()
    check_type(objective, "observe", observation, dict)
    for name, array in observation.items():
        row_shape = (2,) if name == "goal" else np.shape(array)[1:]
        check_shape(objective, "observe", name, array, (batch_size, *row_shape), "a row for each robot of the batch")
    return observation


def checked_rewards(
    objective: Objective, truth: Truth, rows: np.ndarray, stopped: np.ndarray, gains: Gains
) -> np.ndarray:
    """Return the result of `objective.rewards`, which must be [batch]."""
    rewards = objective.rewards(truth, rows, stopped, gains)
    check_shape(objective, "rewards", "rewards", rewards, stopped.shape, _ONE_FOR_EACH_ROBOT)
    return rewards


def checked_finished(objective: Objective, truth: Truth, rows: np.ndarray) -> np.ndarray | None:
    """Return the result of `objective.finished`, which must be [batch] or None."""
    # An objective need not inherit from `Objective`, and may then lack this method.
    finished = objective.finished(truth, rows) if hasattr(objective, "finished") else None
    if finished is None:
        return None
    check_shape(objective, "finished", "booleans", finished, (len(truth.poses),), _ONE_FOR_EACH_ROBOT)
    return np.asarray(finished)


def checked_metrics(objective: Objective, row: int, stopped: bool, path_m: np.ndarray) -> dict[str, np.ndarray]:
    """Return the result of `objective.by_step`, whose arrays must be [steps + 1] and have names of their own."""
    metrics = objective.by_step(row, stopped, path_m)
    check_type(objective, "by_step", metrics, dict)
    for name, values in metrics.items():
        if name in RESERVED_METRIC_NAMES:
            raise InputError(
                f'{type(objective).__name__}.by_step returns a metric "{name}", but the results of every task already '
                "use that name. Choose another."
            )
        check_shape(objective, "by_step", name, values, path_m.shape, "a value for the start and one for each step")
        # Means count NaN as the most that the budget allows, which only these names give a unit to.
        if np.isnan(values[-1]) and not name.startswith(TIME_TO_EVENT_PREFIXES):
            raise InputError(
                f'{type(objective).__name__}.by_step ends the metric "{name}" on NaN, which has no mean. Return a '
                'number, or begin the name with "steps_to_" or "path_to_" if NaN means that an event never happened.'
            )
    return {name: np.asarray(values) for name, values in metrics.items()}
