"""A check of Habitat against the embedded simulator, step by step, in a building that both can load."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

import numpy as np
from yacs.config import CfgNode

from exploration.builders.environments import BACKENDS, build_camera, build_objective
from exploration.config import with_overrides
from exploration.envs.datasets.episodes import Episode
from exploration.envs.datasets.scenes import find_scenes
from exploration.envs.records import Backend, Start
from exploration.sim.motion.geodesic import DistanceField
from mapper.frames import wrap
from mapper.robot import FORWARD, LEFT, RIGHT

_SCENE = "generated:val/0"
_NUM_EPISODES = 4
_STEPS_PER_EPISODE = 60
_ACTION_PROBABILITIES = {FORWARD: 0.55, LEFT: 0.3, RIGHT: 0.15}
_FIXED_SETTINGS = ["ENV.NUM_ENVS", 1, "ENV.TASK", "pointnav", "ENV.NOISE", "none", "NOISE.ALWAYS_DEPTH", False]
_ROW = 0  # the only robot


class Finding(NamedTuple):
    """One measured difference between the two simulators.

    Attributes:
        what: the quantity, its unit, and how it was summarised over the steps.
        value: the measured difference.
        limit: the largest difference that is acceptable.
    """

    what: str
    value: float
    limit: float

    @property
    def passed(self) -> bool:
        """Whether the difference is within its limit."""
        return bool(self.value <= self.limit)


class _StepErrors(NamedTuple):
    """How the simulators differ at one step."""

    depth_m: float
    position_m: float
    heading_rad: float
    relative_goal_distance: float


def compare_backends(config: CfgNode) -> list[Finding]:
    """Drive a robot at random in both simulators, and return how their images, motion and path lengths differ."""
    config = with_overrides(config, _FIXED_SETTINGS)
    rng = np.random.default_rng(0)
    (scene,) = find_scenes([_SCENE])
    embedded = BACKENDS["embedded"](config, frozenset())
    objective = build_objective(config)
    # A navigation mesh may float above the floor. That raises the camera, and moves all of the image but the horizon.
    _, up_slopes = build_camera(config).row_slopes()
    horizon_row = int(np.abs(up_slopes).argmin())

    errors: list[_StepErrors] = []
    with closing(BACKENDS["habitat"](config, frozenset())) as habitat:
        for number in range(_NUM_EPISODES):
            episode = Episode(scene, number, 0)
            habitat.begin({_ROW: episode}, objective.place)
            actions = rng.choice(
                list(_ACTION_PROBABILITIES), size=(_STEPS_PER_EPISODE, 1), p=list(_ACTION_PROBABILITIES.values())
            )
            errors += _compare_steps(embedded, habitat, episode, actions, horizon_row)

    depth_m, position_m, heading_rad, relative_goal_distance = np.transpose(errors)
    return [
        Finding("depth at the horizon, m (median)", float(np.median(depth_m)), limit=0.05),
        Finding("position after a step, m (90th percentile)", float(np.percentile(position_m, 90)), limit=0.06),
        Finding("heading after a step, degrees (largest)", float(np.degrees(heading_rad.max())), limit=0.1),
        Finding("way to the goal, share (median)", float(np.median(relative_goal_distance)), limit=0.03),
    ]


def _compare_steps(
    embedded: Backend, habitat: Backend, episode: Episode, actions: np.ndarray, horizon_row: int
) -> Iterator[_StepErrors]:
    """Take `actions` [step, 1] in an episode that Habitat has begun, and yield the differences at each step."""
    rows = np.array([_ROW])
    distance_field = DistanceField(habitat.truth.layouts[_ROW], habitat.truth.goals[_ROW])
    for action in actions:
        # The embedded robot starts each step at Habitat's pose, so that the differences do not add up.
        embedded.begin({_ROW: episode}, lambda *_: Start(habitat.truth.poses[_ROW]))
        embedded_depth_m = embedded.observe(rows)["depth"][_ROW, horizon_row]
        habitat_depth_m = habitat.observe(rows)["depth"][_ROW, horizon_row]
        goal_distance_ratio = distance_field.at(habitat.truth.poses[_ROW]) / habitat.truth.to_goal_m[_ROW]

        embedded.move(action, rows)
        habitat.move(action, rows)
        error_x, error_y, error_yaw = embedded.truth.poses[_ROW] - habitat.truth.poses[_ROW]
        yield _StepErrors(
            depth_m=float(np.median(np.abs(embedded_depth_m - habitat_depth_m))),
            position_m=float(np.hypot(error_x, error_y)),
            heading_rad=float(abs(wrap(error_yaw))),
            relative_goal_distance=float(abs(goal_distance_ratio - 1)),
        )
