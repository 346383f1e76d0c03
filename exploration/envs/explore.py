"""The exploration task, for one robot or a team."""

from __future__ import annotations

import numpy as np

from exploration.envs.capabilities import TaskNeeds
from exploration.envs.datasets.episodes import Episode
from exploration.envs.objectives import Gains, Objective, TeamRules
from exploration.envs.records import Start, Truth
from exploration.sim.layout import Layout
from exploration.sim.motion.geodesic import DistanceField
from exploration.sim.scene import CELL_M
from mapper.errors import InputError
from mapper.teams import team_sums

#: Robots that do not start together start this far from each other, if the scene has the room.
APART_M = 5.0
#: Robots that start together do so within this distance of the first, plus some room for each that is already placed.
_TOGETHER_M = 1.0
#: The least gap between the bodies of two robots at the start.
_CLEARANCE_M = 0.2
_STARTS_TRIED = 100


class Explore(Objective):
    """See as much of the scene as possible.

    A robot alone is rewarded with the newly seen area in m². In a team, the reward mixes the area that a robot is the
    first to see with the team's mean of that, as `TeamRules` describes.

    Attributes:
        team: The rules for teams. Until `form_teams` is called, each robot is alone.
    """

    needs = TaskNeeds(teams=True)
    default_steps = 1000
    team = TeamRules()

    def form_teams(self, rules: TeamRules) -> None:
        """Keep the rules by which teams are placed and rewarded."""
        self.team = rules

    def place(self, row: int, episode: Episode, layout: Layout) -> Start:
        """Start a team's first robot where a robot alone would start, and each other one clear of those before it.

        The rows of a team must be placed in their order.
        """
        robot = row % self.team.size
        if robot == 0:
            self._team_starts = [super().place(row, episode, layout).pose]
        else:
            self._team_starts.append(self._teammate_start(episode, layout, episode.rng("start", robot)))
        return Start(self._team_starts[-1])

    def rewards(self, truth: Truth, rows: np.ndarray, stopped: np.ndarray, gains: Gains) -> np.ndarray:
        """Return [batch] rewards for the newly seen area, in m²."""
        team = self.team
        if team.size == 1:
            return gains.first_m2
        team_mean_m2 = team_sums(gains.first_m2, team.size) / team.size
        overlap_m2 = gains.own_m2 - gains.first_m2
        return team.own_share * gains.first_m2 + (1 - team.own_share) * team_mean_m2 - team.overlap_penalty * overlap_m2

    def _teammate_start(self, episode: Episode, layout: Layout, rng: np.random.Generator) -> np.ndarray:
        """Return the first random pose that is far enough from the robots already placed, or else the furthest."""
        min_gap_m = 2 * layout.radius_m + _CLEARANCE_M
        if self.team.start_together:
            reach_m = _TOGETHER_M + min_gap_m * len(self._team_starts)
            candidates = _poses_near(self._team_starts[0], reach_m, layout, rng)
            wanted_gap_m = min_gap_m
        else:
            candidates = np.array([layout.random_pose(rng) for _ in range(_STARTS_TRIED)])
            wanted_gap_m = max(APART_M, min_gap_m)

        taken_points = np.array(self._team_starts)[:, :2]
        gaps_m = np.linalg.norm(candidates[:, None, :2] - taken_points, axis=-1).min(axis=1)
        if gaps_m.max(initial=0) < min_gap_m:
            raise InputError(
                f"{episode.scene.path}: no room for {self.team.size} robots to start. Lower ENV.NUM_AGENTS."
            )
        # All gaps that are wide enough count the same, and argmax takes the first of equals.
        return candidates[np.minimum(gaps_m, wanted_gap_m).argmax()]


def _poses_near(pose: np.ndarray, reach_m: float, layout: Layout, rng: np.random.Generator) -> np.ndarray:
    """Return a pose with a random yaw in each cell within a geodesic distance of `pose`, in random order: [n, 3]."""
    field = DistanceField(layout, pose, reach_m)
    cells_xy = np.argwhere(field.metres <= reach_m)[:, ::-1] + field.corner
    cells_xy = rng.permutation(cells_xy)
    yaws = rng.uniform(-np.pi, np.pi, len(cells_xy))
    return np.column_stack([(cells_xy + 0.5) * CELL_M, yaws])
