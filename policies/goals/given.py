"""PointNav's global policy: the goal that the task has set."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mapper.errors import InputError
from policies.goals import GlobalSituation, Goals

# Of the radius of success: it leaves room for pose error, yet the standard robot's step cannot cross it.
_STOP_SHARE = 0.7
_REPLAN_STEPS = 10  # a path through the unknown soon stops being the shortest


@dataclass(frozen=True)
class GivenGoal:
    success_m: float = 0.2
    network: None = None

    def choose(self, situation: GlobalSituation, rows: np.ndarray) -> Goals:
        if np.isnan(situation.task_goals[rows]).any():
            raise InputError('A PointNav agent needs a "goal" (x, y) in its first observation.')
        return Goals(
            rows, situation.task_goals[rows], _REPLAN_STEPS, _REPLAN_STEPS, stop_within_m=_STOP_SHARE * self.success_m
        )
