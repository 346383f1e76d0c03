"""PointNav's global policy, which passes on the goal that the task has set."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mapper.errors import InputError
from policies.goals import GlobalSituation, Goals

# The robot stops within this fraction of the radius of success. That leaves room for pose error, and yet the standard
# robot's step cannot cross the smaller circle.
_STOP_FRACTION = 0.7
_REPLAN_STEPS = 10  # a path through the unknown soon stops being the shortest


@dataclass(frozen=True)
class GivenGoal:
    """Goes to the task's goal, and stops there.

    Attributes:
        success_m: The task counts a stop within this distance of the goal as a success.
        network: None, because the policy has nothing to learn.
    """

    success_m: float = 0.2
    network: None = None

    def choose(self, situation: GlobalSituation, rows: np.ndarray) -> Goals:
        """Return the task's goal for each of `rows`.

        Raises:
            InputError: If one of them has not been given a goal.
        """
        points = situation.task_goals[rows]
        if np.isnan(points).any():
            raise InputError('A PointNav agent needs a "goal" (x, y) in its first observation.')
        return Goals(
            rows=rows,
            points=points,
            max_steps=_REPLAN_STEPS,
            min_steps=_REPLAN_STEPS,
            stop_within_m=_STOP_FRACTION * self.success_m,
        )
