"""A global policy that sends the robot outwards along a spiral.

explore eval frontier --import examples/own_global_policy.py --out runs/spiral GLOBAL.POLICY spiral
"""

import numpy as np

from exploration.builders.agents import GLOBAL_POLICIES
from policies.goals import GlobalSituation, Goals

FIRST_RADIUS_M = 2
STEPS_PER_METRE = 40
STEPS_PER_RADIAN = 30


class Spiral:
    """Chooses the point of a spiral around the start that belongs to the episode's current step."""

    network = None  # it has nothing to learn

    def choose(self, situation: GlobalSituation, rows: np.ndarray) -> Goals:
        """Choose the next goal for some robots.

        Args:
            situation: What is known about the whole batch of robots.
            rows: The batch rows of the robots that need a new goal.

        Returns:
            A point (x, y) for each of `rows`, in metres, in the episode frame. Its origin is the pose in which the
            robot began or, in a team, the pose in which the team's first robot began.
        """
        steps = situation.steps[rows]
        radius_m = FIRST_RADIUS_M + steps / STEPS_PER_METRE
        angle_rad = steps / STEPS_PER_RADIAN
        points = np.column_stack([radius_m * np.cos(angle_rad), radius_m * np.sin(angle_rad)])
        return Goals(rows, points, max_steps=25)


GLOBAL_POLICIES["spiral"] = lambda config: Spiral()
