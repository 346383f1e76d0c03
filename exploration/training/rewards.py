"""Training rewards: what a policy is paid while it learns, which need not be the task's own reward.

A training reward belongs to the learner. Evaluation never builds one, so `return` is always the sum of the task's
rewards, and agents that were trained on different rewards can be compared.
"""

from __future__ import annotations

import numpy as np

from exploration.metrics.map_confusion import MapTracker, correct_area_m2
from exploration.rollout.loop import StepContext, Transition
from exploration.runtime.part_checks import check_shape
from mapper.errors import InputError


class TrainingReward:
    """The base class of training rewards. By itself, it pays the task's reward.

    One object serves all robots of a worker for the whole run. It is not saved in checkpoints.

    Attributes:
        needs_map: Whether `rewards` reads the agent's map. A flat agent trains without a map unless this is true.
    """

    needs_map = False

    def reset(self, context: StepContext) -> None:
        """Forget the last episode of some robots. This is called at the start of every episode, including the first.

        Args:
            context: The robots `context.rows`, at the first observation of their new episodes.
        """

    def rewards(self, transition: Transition) -> np.ndarray:
        """Return the reward of the step that was just taken. An episode's last step comes before the next `reset`.

        Args:
            transition: The step. `transition.step.reward` is the task's reward, and `transition.after` shows the
                robots as the step left them. Do not change its arrays.

        Returns:
            A reward for each robot of the batch, [batch]. Only those of `transition.rows` are used.
        """
        return transition.step.reward


class MapAccuracyReward(TrainingReward):
    """Pays the gain in correctly mapped area, in m², as in Occupancy Anticipation.

    Args:
        batch_size: The number of robots.
    """

    needs_map = True

    def __init__(self, batch_size: int) -> None:
        self._tracker = MapTracker(batch_size)

    def reset(self, context: StepContext) -> None:
        """Start to track the accuracy of new episodes' maps. What the first frame shows earns no reward."""
        self._tracker.begin(context.truth, context.rows)
        self._tracker.follow(context)

    def rewards(self, transition: Transition) -> np.ndarray:
        """Return how much correctly mapped area each row has gained in this step."""
        return accuracy_gains_m2(self._tracker, transition)


def accuracy_gains_m2(tracker: MapTracker, transition: Transition) -> np.ndarray:
    """Bring the tracker up to date, and return how much correctly mapped area each row has gained in this step."""
    correct_before_m2 = correct_area_m2(tracker.confusion_matrices)
    tracker.follow(transition.after)
    return correct_area_m2(tracker.confusion_matrices) - correct_before_m2


def checked_rewards(reward: TrainingReward, transition: Transition) -> np.ndarray:
    """Return `reward.rewards(transition)`, or raise an InputError if that is not a finite number for each robot."""
    returned = reward.rewards(transition)
    task_rewards = transition.step.reward
    if returned is task_rewards:
        return task_rewards
    check_shape(reward, "rewards", "rewards", returned, task_rewards.shape, "one for each robot of the batch")
    rewards = np.asarray(returned, np.float64)
    if not np.isfinite(rewards[transition.rows]).all():
        raise InputError(f"{type(reward).__name__}.rewards returned NaN or infinity.")
    return rewards
