"""PointNav's global policy: the goal that the task has set."""

from __future__ import annotations

import numpy as np

from mapper.errors import InputError
from policies.goals import GlobalSituation, Goals

# Inside the task's 0.2 m, to leave room for pose error, yet wide enough that a step cannot cross it.
_STOP_WITHIN_M = 0.14
_REPLAN_STEPS = 10  # a path through the unknown soon stops being the shortest


class GivenGoal:
    network = None

    def choose(self, situation: GlobalSituation, rows: np.ndarray) -> Goals:
        if np.isnan(situation.task_goals[rows]).any():
            raise InputError('A PointNav agent needs a "goal" (x, y) in its first observation.')
        return Goals(rows, situation.task_goals[rows], _REPLAN_STEPS, _REPLAN_STEPS, stop_within_m=_STOP_WITHIN_M)
