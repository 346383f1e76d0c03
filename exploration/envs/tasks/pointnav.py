"""Reaching a point."""

from __future__ import annotations

import logging

import numpy as np

from exploration.envs.capabilities import GoalKind, TaskNeeds
from exploration.envs.datasets.episodes import Episode
from exploration.envs.objectives import Gains, Objective, listed_pose
from exploration.envs.records import Start, Truth
from exploration.envs.tasks.navigation_metrics import navigation_metrics
from exploration.sim.layout import Layout
from exploration.sim.motion.geodesic import DistanceField
from exploration.sim.scene import CELL_M
from mapper.errors import InputError
from mapper.frames import into_frame

logger = logging.getLogger(__name__)

GOAL_RANGE_M = (1.0, 10.0)
LEAST_DETOUR = 1.1
_STARTS_TRIED = 30


class PointNav(Objective):
    """Stop near a goal that is given relative to the start. Reward and metrics are Habitat's."""

    needs = TaskNeeds(goal=GoalKind.POINT)
    default_steps = 500

    def __init__(
        self, rows: int, success_m: float = 0.2, success_reward: float = 2.5, slack_reward: float = -0.01
    ) -> None:
        self._success_m, self._success_reward, self._slack_reward = success_m, success_reward, slack_reward
        self._fields: dict[int, DistanceField] = {}
        self._distances_m: dict[int, list[float]] = {}
        self._goals, (self._first_m, self._left_m) = np.zeros((rows, 2)), np.zeros((2, rows))

    def place(self, row: int, episode: Episode, layout: Layout) -> Start:
        if episode.listed and episode.listed.goal:
            goal = into_frame(layout.scene.origin, np.array(episode.listed.goal[:2]))
            return Start(listed_pose(episode.listed, layout), goal)
        start, goal, self._first_m[row] = _start_and_goal(episode, layout)
        return Start(start, goal)

    def begin(self, truth: Truth, rows: np.ndarray) -> None:
        for row in rows:
            self._goals[row], episode = into_frame(truth.starts[row], truth.goals[row]), truth.episodes[row]
            self._fields.pop(row, None)
            if truth.to_goal_m[row] == np.inf:
                logger.warning("%s: the backend finds no way to a goal, so ours is measured.", episode.scene.path)
            if not np.isfinite(truth.to_goal_m[row]):
                self._fields[row] = DistanceField(truth.layouts[row], truth.goals[row], float(self._first_m[row]) + 1.5)
            self._first_m[row] = self._left_m[row] = self._way_m(truth, row)
            self._distances_m[row] = [float(self._left_m[row])]
            if self._first_m[row] == np.inf:
                raise InputError(
                    f"{episode.scene.path}: a robot of radius {truth.layouts[row].radius_m} m cannot reach the goal of "
                    f"episode {episode.listed.id if episode.listed else episode.number}."
                )

    def observe(self) -> dict[str, np.ndarray]:
        return {"goal": self._goals.copy()}

    def rewards(self, truth: Truth, rows: np.ndarray, stopped: np.ndarray, gains: Gains) -> np.ndarray:
        before_m = self._left_m.copy()
        for row in rows:
            left_m = self._way_m(truth, row)
            # A robot can squeeze into a gap that no cell's centre fits; it is then as far as it last was.
            self._left_m[row] = left_m if left_m < np.inf else before_m[row]
            self._distances_m[row].append(float(self._left_m[row]))
        succeeded = stopped & (self._left_m < self._success_m)
        return before_m - self._left_m + self._slack_reward + self._success_reward * succeeded

    def by_step(self, row: int, stopped: bool, path_m: np.ndarray) -> dict[str, np.ndarray]:
        return navigation_metrics(
            np.array(self._distances_m[row]), stopped and self._left_m[row] < self._success_m, path_m
        )

    def _way_m(self, truth: Truth, row: int) -> float:
        return self._fields[row].at(truth.poses[row]) if row in self._fields else truth.to_goal_m[row]


def _start_and_goal(episode: Episode, layout: Layout) -> tuple[np.ndarray, np.ndarray, float]:
    """Also the length of the way between them."""
    rng, fallback = episode.rng("start"), None
    for _ in range(_STARTS_TRIED):
        start = layout.random_pose(rng)
        field = DistanceField(layout, start, GOAL_RANGE_M[1])
        x, y = ((first + 0.5 + np.arange(n)) * CELL_M for first, n in zip(field.corner, field.metres.shape[::-1]))
        in_range = (field.metres >= GOAL_RANGE_M[0]) & (field.metres <= GOAL_RANGE_M[1])
        straight_squared = ((x - start[0]) ** 2) + ((y - start[1]) ** 2)[:, None]
        round_a_corner = in_range & (field.metres**2 >= LEAST_DETOUR**2 * straight_squared)
        detours = round_a_corner.any()
        if detours or (fallback is None and in_range.any()):
            v, u = divmod(rng.choice(np.flatnonzero(round_a_corner if detours else in_range)), len(x))
            fallback = start, np.array([x[u], y[v]]), field.metres[v, u]
        if detours and fallback:
            return fallback
    if fallback is None:
        raise InputError(
            f"{episode.scene.path}: too small for PointNav, whose goals are {GOAL_RANGE_M[0]} m away or more."
        )
    logger.warning("%s: found no goal that needs a detour, so one in plain view is used.", episode.scene.path)
    return fallback
