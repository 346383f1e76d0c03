"""The exploration task, for one robot or a team."""

from __future__ import annotations

import numpy as np

from exploration.envs.capabilities import TaskNeeds
from exploration.envs.objectives import Gains, Objective
from exploration.envs.records import Truth
from mapper.teams import team_sums


class Explore(Objective):
    """See as much of the scene as possible.

    A robot alone is rewarded with the newly seen area in m². In a team, the reward mixes the area that a robot is the
    first to see with the team's mean of that, as `TeamRules` describes.
    """

    needs = TaskNeeds(teams=True)
    default_steps = 1000

    def rewards(self, truth: Truth, rows: np.ndarray, stopped: np.ndarray, gains: Gains) -> np.ndarray:
        """Return [batch] rewards for the newly seen area, in m²."""
        team = self.team
        if team.size == 1:
            return gains.first_m2
        team_mean_m2 = team_sums(gains.first_m2, team.size) / team.size
        overlap_m2 = gains.own_m2 - gains.first_m2
        return team.own_share * gains.first_m2 + (1 - team.own_share) * team_mean_m2 - team.overlap_penalty * overlap_m2
