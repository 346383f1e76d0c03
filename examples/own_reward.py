"""A shipped task with another reward: exploration, with a price on every collision.

explore train explore_flat --import examples/own_reward.py --out runs/careful ENV.TASK careful
"""

import numpy as np

from exploration.builders.environments import TASKS
from exploration.envs.explore import Explore
from exploration.envs.objectives import Gains
from exploration.envs.records import Truth

COLLISION_PRICE_M2 = 0.5


class Careful(Explore):
    """Exploration that avoids collisions. It inherits the starts and the metrics, and works with teams too."""

    def rewards(self, truth: Truth, rows: np.ndarray, stopped: np.ndarray, gains: Gains) -> np.ndarray:
        """Return a reward for each robot of the batch. A reward may read the truth, although the agent may not."""
        return gains.first_m2 - np.where(truth.collided, COLLISION_PRICE_M2, 0.0)


TASKS["careful"] = lambda config: Careful()
