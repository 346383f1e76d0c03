"""Exploring, with a price on every collision.

explore train explore_flat --import examples/own_reward.py --out runs/careful ENV.TASK careful
"""

import numpy as np

from exploration.builders.environments import TASKS
from exploration.envs.explore import Explore
from exploration.envs.objectives import Gains
from exploration.envs.records import Truth


class Careful(Explore):
    def rewards(self, truth: Truth, rows: np.ndarray, stopped: np.ndarray, gains: Gains) -> np.ndarray:
        """One for each robot of the batch. A reward may read the truth, which the agent may not."""
        return gains.first_m2 - 0.5 * truth.collided


TASKS["careful"] = lambda config: Careful()
