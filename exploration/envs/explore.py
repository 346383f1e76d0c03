"""Exploration, alone or as a team."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from exploration.envs.datasets.episodes import Episode
from exploration.envs.objectives import Gains, listed_pose
from exploration.envs.records import Start, Truth
from exploration.sim.layout import Layout
from exploration.sim.motion.geodesic import DistanceField
from exploration.sim.scene import CELL_M
from mapper.errors import InputError
from mapper.teams import team_sums

APART_M = 5.0
_STARTS_TRIED, _ELBOW_ROOM_M = 100, 0.2


@dataclass
class Explore:
    """See as much as possible. A robot alone is rewarded with the newly seen area in m².

    In a team, `own_share` of the reward is for the area that it is the first to see, and the rest is the team's mean of
    that. What is new to it, but not to the team, costs `overlap_penalty`.
    """

    team_size: int = 1
    together: bool = False
    own_share: float = 0.5
    overlap_penalty: float = 0.0
    default_steps: int = 1000
    _starts: list[np.ndarray] = field(default_factory=list)

    def place(self, row: int, episode: Episode, layout: Layout) -> Start:
        """A team's rows come in their order, and its first robot starts where a robot alone would."""
        rng = episode.rng("start", row % self.team_size)
        if row % self.team_size == 0:
            self._starts = [listed_pose(episode.listed, layout) if episode.listed else layout.random_pose(rng)]
        else:
            self._starts.append(self._next_start(episode, layout, rng))
        return Start(self._starts[-1])

    def begin(self, truth: Truth, rows: np.ndarray) -> None:
        """It keeps nothing."""

    def observe(self) -> dict[str, np.ndarray]:
        return {}

    def rewards(self, truth: Truth, rows: np.ndarray, stopped: np.ndarray, gains: Gains) -> np.ndarray:
        if self.team_size == 1:
            return gains.first_m2
        mean_m2, overlap_m2 = team_sums(gains.first_m2, self.team_size) / self.team_size, gains.own_m2 - gains.first_m2
        return self.own_share * gains.first_m2 + (1 - self.own_share) * mean_m2 - self.overlap_penalty * overlap_m2

    def by_step(self, row: int, stopped: bool, path_m: np.ndarray) -> dict[str, np.ndarray]:
        return {}

    def _next_start(self, episode: Episode, layout: Layout, rng: np.random.Generator) -> np.ndarray:
        """The first place drawn that is far enough from the others, or else the furthest."""
        least_m = 2 * layout.radius_m + _ELBOW_ROOM_M
        if self.together:
            near = DistanceField(layout, self._starts[0], limit_m := 1 + least_m * len(self._starts))
            cells = rng.permutation(np.argwhere(near.metres <= limit_m)[:, ::-1] + near.corner)
            poses = np.column_stack([(cells + 0.5) * CELL_M, rng.uniform(-np.pi, np.pi, len(cells))])
        else:
            poses = np.array([layout.random_pose(rng) for _ in range(_STARTS_TRIED)])
        gaps_m = np.linalg.norm(poses[:, None, :2] - np.array(self._starts)[:, :2], axis=-1).min(axis=1)
        if gaps_m.max(initial=0) < least_m:
            raise InputError(
                f"{episode.scene.path}: no room for {self.team_size} robots to start. Lower ENV.NUM_AGENTS."
            )
        return poses[np.minimum(gaps_m, least_m if self.together else max(APART_M, least_m)).argmax()]
