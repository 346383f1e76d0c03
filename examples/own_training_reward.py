"""A training reward that adds a bonus for novelty to the task's reward. It plays no part in evaluation.

explore train ans_depth --import examples/own_training_reward.py --out runs/novelty GLOBAL.REWARD novelty
"""

from collections import Counter

import numpy as np

from exploration.config import Key, declare_keys
from exploration.config.keys.key import NOT_NEGATIVE, POSITIVE
from exploration.rollout.loop import StepContext, Transition
from exploration.training.builders.rewards import REWARDS
from exploration.training.rewards import TrainingReward

declare_keys(
    "NOVELTY",
    BONUS=Key(0.1, "The reward for the first step in a cell. A square metre of newly seen area earns 1.", NOT_NEGATIVE),
    CELL_M=Key(0.5, "The side length, in metres, of the cells in which visits are counted.", POSITIVE),
)


class Novelty(TrainingReward):
    """Adds bonus / sqrt(n) to the task's reward for the n-th step of an episode that ends in the same cell."""

    def __init__(self, bonus: float, cell_m: float) -> None:
        self.bonus = bonus
        self.cell_m = cell_m
        self.visits: dict[int, Counter] = {}  # for each robot, by cell

    def reset(self, context: StepContext) -> None:
        """Forget the visits of the robots whose episodes start."""
        for row in context.rows:
            self.visits[row] = Counter()

    def rewards(self, transition: Transition) -> np.ndarray:
        """Return a reward for each robot of the batch. A reward may read the truth, although the agent may not."""
        rewards = transition.step.reward.copy()
        cells = transition.after.truth.poses[:, :2] // self.cell_m
        for row in transition.rows:
            cell = tuple(cells[row])
            self.visits[row][cell] += 1
            rewards[row] += self.bonus / np.sqrt(self.visits[row][cell])
        return rewards


REWARDS["novelty"] = lambda config: Novelty(config.NOVELTY.BONUS, config.NOVELTY.CELL_M)
