"""A global policy that sends the robot outwards along a spiral.

explore eval frontier --import examples/own_global_policy.py --out runs/spiral GLOBAL.POLICY spiral
"""

import numpy as np

from exploration.builders.agents import GLOBAL_POLICIES
from policies.goals import GlobalSituation, Goals


class Spiral:
    network = None  # it has nothing to learn

    def choose(self, situation: GlobalSituation, rows: np.ndarray) -> Goals:
        """For the robots in `rows`, whose goals are due: points in metres, in the frame that each began in."""
        steps = situation.steps[rows, None]
        return Goals(rows, (2 + steps / 40) * np.hstack([np.cos(steps / 30), np.sin(steps / 30)]), max_steps=25)


GLOBAL_POLICIES["spiral"] = lambda config: Spiral()
