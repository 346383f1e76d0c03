"""What an episode is for."""

from __future__ import annotations

from typing import NamedTuple, Protocol

import numpy as np

from exploration.envs.datasets.episode_files import ListedEpisode
from exploration.envs.datasets.episodes import Episode
from exploration.envs.records import Start, Truth
from exploration.sim.layout import Layout
from mapper.frames import relative


class Gains(NamedTuple):
    """The area that each robot has seen in a step: for the first time itself, and as the first of its team."""

    own_m2: np.ndarray
    first_m2: np.ndarray


class Objective(Protocol):
    #: The step budget, unless the user sets another.
    default_steps: int

    def place(self, row: int, episode: Episode, layout: Layout) -> Start: ...

    def begin(self, truth: Truth, rows: np.ndarray) -> None:
        """The backend has put these rows where `place` asked, or as near as it could."""

    def observe(self) -> dict[str, np.ndarray]:
        """What is added to the observation."""
        ...

    def rewards(self, truth: Truth, rows: np.ndarray, stopped: np.ndarray, gains: Gains) -> np.ndarray: ...

    def by_step(self, row: int, stopped: bool, path_m: np.ndarray) -> dict[str, np.ndarray]:
        """Its own metrics, at each step of the episode that has just ended."""
        ...


def listed_pose(listed: ListedEpisode, layout: Layout) -> np.ndarray:
    return relative(layout.scene.origin, np.array([*listed.start[:2], listed.yaw]))


def navigation_metrics(left_m: np.ndarray, succeeded: bool, path_m: np.ndarray) -> dict[str, np.ndarray]:
    """Habitat's, at each step, from the distances to the goal."""
    first_m, success = left_m[0], np.zeros(len(left_m))
    success[-1] = succeeded
    # An episode that starts on its goal is done perfectly by staying there.
    efficiency = np.divide(first_m, path_m, out=np.ones(len(path_m)), where=path_m > first_m)
    progress = np.maximum(1 - left_m / first_m, 0) if first_m else 1.0
    return {
        "success": success,
        "spl": success * efficiency,
        "soft_spl": progress * efficiency,
        "distance_to_goal_m": left_m,
    }
