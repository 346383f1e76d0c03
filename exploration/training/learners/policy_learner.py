"""The base of the learners that train a policy with PPO."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from exploration.rollout.loop import Transition
from exploration.training.algorithms.loss_terms import LossTerm
from exploration.training.algorithms.optimiser import Optimiser
from exploration.training.algorithms.ppo import Ppo, PpoSettings
from exploration.training.algorithms.rollout_storage import RolloutBatch, RolloutStorage
from policies.networks.actor_critic import ActorCritic, PolicyOutput
from policies.networks.distributions import ArraySpec


@dataclass(frozen=True)
class UpdateSchedule:
    """How much experience one worker gathers between two updates of a learner.

    Attributes:
        period: The number of rounds between updates.
        round_steps: How many steps each robot takes in a round.
        num_rows: The number of robots on this worker.
    """

    period: int
    round_steps: int
    num_rows: int

    @property
    def steps_between_updates(self) -> int:
        """How many steps each robot takes between two updates."""
        return self.period * self.round_steps


class PolicyLearner(ABC):
    """Keeps a policy's decisions in a rollout storage, and updates the policy with PPO.

    A subclass says what a decision is and how it is rewarded. Its `observe` adds each new decision to the storage,
    and then calls `_record_rewards`.

    Args:
        optimiser: The optimiser, whose network must be an `ActorCritic`.
        settings: PPO's hyperparameters.
        schedule: How often the policy is updated, which sets the size of the storage.
        labels: The shape and dtype of each target that the extra terms need for a decision.
        extra_terms: Terms that are added to PPO's loss.
    """

    def __init__(
        self,
        optimiser: Optimiser,
        settings: PpoSettings,
        schedule: UpdateSchedule,
        labels: Mapping[str, ArraySpec],
        extra_terms: Sequence[LossTerm],
    ) -> None:
        network = optimiser.network
        assert isinstance(network, ActorCritic)
        self.period = schedule.period
        self.optimiser = optimiser
        self._network = network
        self._settings = settings
        self._ppo = Ppo(optimiser, settings, extra_terms)
        self._storage = RolloutStorage(
            inputs={**network.input_spec, **network.critic_spec},
            labels=labels,
            memory_size=network.memory_size,
            num_rows=schedule.num_rows,
            num_steps=schedule.steps_between_updates,
            gamma=settings.gamma,
            action=network.distribution.spec,
        )

    @property
    def storage_bytes(self) -> int:
        """The memory that the rollout storage can take, in bytes."""
        return self._storage.nbytes

    @property
    def ready(self) -> bool:
        """Whether this worker has a finished decision to learn from."""
        return bool(self._storage.num_finished.any())

    @abstractmethod
    def observe(self, transition: Transition) -> None:
        """Store the decisions and the rewards of one step."""

    def update(self) -> dict[str, float]:
        """Learn from the finished decisions, and return their mean reward with PPO's scalars."""
        rollouts = self._take_rollouts()
        rewards = rollouts.rewards[rollouts.valid]
        total_reward, num_decisions = self.optimiser.workers.all_sum(rewards.sum(), len(rewards))
        return {"reward": total_reward / num_decisions, **self._learn(rollouts)}

    @abstractmethod
    def _evaluate_final_state(self, transition: Transition, rows: np.ndarray) -> PolicyOutput | None:
        """Return the network's output, of which only the values are used, for the state after the step."""

    def _take_rollouts(self) -> RolloutBatch:
        return self._storage.take_finished(self._settings.gae_lambda)

    def _learn(self, rollouts: RolloutBatch) -> dict[str, float]:
        return self._ppo.update(rollouts)

    def _record_rewards(self, transition: Transition, rewards: np.ndarray) -> None:
        """Add a step's rewards [batch] to the open decisions, and finish the decisions whose episodes have ended."""
        step = transition.step
        # A row may have no decision: another robot decides for its team, or it has seen its target from the start.
        rows = self._storage.rows_with_open_decision(transition.rows)
        self._storage.add_rewards(rows, rewards[rows])
        if not step.results:
            return

        self._storage.end_episodes(rows[step.terminated[rows]], bootstrap_values=0.0)
        if step.truncated[rows].any():  # A time limit is no real ending, so the critic estimates what would follow.
            final_output = self._evaluate_final_state(transition, np.flatnonzero(step.truncated))
            assert final_output is not None
            has_decision = np.isin(final_output.rows, rows)
            self._storage.end_episodes(final_output.rows[has_decision], final_output.values[has_decision])
