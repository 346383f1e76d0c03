"""What an episode is for: exploring, or reaching a point."""

from __future__ import annotations

import logging
from typing import Protocol

import numpy as np

from exploration.envs.episodes import Episode
from exploration.envs.records import Truth
from exploration.sim.geodesic import DistanceField
from exploration.sim.layout import Layout
from exploration.sim.scene import CELL_M
from mapper.errors import InputError
from mapper.frames import into_frame

logger = logging.getLogger(__name__)

SUCCESS_M = 0.2
GOAL_RANGE_M = (1.0, 10.0)
LEAST_DETOUR = 1.1
_STARTS_TRIED = 30
_SLACK_REWARD, _SUCCESS_REWARD = -0.01, 2.5


class Objective(Protocol):
    #: The step budget, unless the user sets another.
    default_steps: int

    def place(self, row: int, episode: Episode, layout: Layout) -> np.ndarray:
        """Set up an episode. Returns the pose that it starts from."""
        ...

    def observe(self) -> dict[str, np.ndarray]:
        """What is added to the observation."""
        ...

    def rewards(self, truth: Truth, rows: np.ndarray, stopped: np.ndarray, newly_seen_m2: np.ndarray) -> np.ndarray: ...

    def metrics(self, row: int, stopped: bool, path_m: float) -> dict[str, float]: ...


class Explore:
    """See as much as possible. The reward is the newly seen area in m²."""

    default_steps = 1000

    def place(self, row: int, episode: Episode, layout: Layout) -> np.ndarray:
        return layout.random_pose(episode.rng("start"))

    def observe(self) -> dict[str, np.ndarray]:
        return {}

    def rewards(self, truth: Truth, rows: np.ndarray, stopped: np.ndarray, newly_seen_m2: np.ndarray) -> np.ndarray:
        return newly_seen_m2

    def metrics(self, row: int, stopped: bool, path_m: float) -> dict[str, float]:
        return {}


class PointNav:
    """Stop near a goal that is given relative to the start. Reward and metrics are Habitat's."""

    default_steps = 500

    def __init__(self, rows: int) -> None:
        self._fields: dict[int, DistanceField] = {}
        self._goals, (self._first_m, self._left_m) = np.zeros((rows, 2)), np.zeros((2, rows))

    def place(self, row: int, episode: Episode, layout: Layout) -> np.ndarray:
        start, goal, way_m = _start_and_goal(episode, layout)
        self._fields[row], self._goals[row] = DistanceField(layout, goal, way_m + 1.5), into_frame(start, goal)
        self._first_m[row] = self._left_m[row] = self._fields[row].at(start)
        return start

    def observe(self) -> dict[str, np.ndarray]:
        return {"goal": self._goals.copy()}

    def rewards(self, truth: Truth, rows: np.ndarray, stopped: np.ndarray, newly_seen_m2: np.ndarray) -> np.ndarray:
        before_m = self._left_m.copy()
        for row in rows:
            left_m = self._fields[row].at(truth.poses[row])
            # A robot can squeeze into a gap that no cell's centre fits; it is then as far as it last was.
            self._left_m[row] = left_m if left_m < np.inf else before_m[row]
        return before_m - self._left_m + _SLACK_REWARD + _SUCCESS_REWARD * (stopped & (self._left_m < SUCCESS_M))

    def metrics(self, row: int, stopped: bool, path_m: float) -> dict[str, float]:
        first_m, left_m = self._first_m[row], self._left_m[row]
        success, efficiency = float(stopped and left_m < SUCCESS_M), first_m / max(first_m, path_m)
        return {
            "success": success,
            "spl": success * efficiency,
            "soft_spl": max(0, 1 - left_m / first_m) * efficiency,
            "distance_to_goal_m": left_m,
        }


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
