"""The learner of a flat policy, which maps observations straight to actions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from exploration.agents.flat import FlatAgent
from exploration.agents.gym import GymAgent
from exploration.rollout.loop import StepContext, Transition
from exploration.training.algorithms.loss_terms import HintLoss, LossTerm
from exploration.training.algorithms.optimiser import Optimiser
from exploration.training.algorithms.ppo import PpoSettings
from exploration.training.algorithms.rollout_storage import RolloutBatch
from exploration.training.learners.policy_learner import PolicyLearner, UpdateSchedule
from exploration.training.rewards import TrainingReward, checked_rewards
from mapper.errors import InputError
from mapper.teams import team_sums
from policies.flat.moments import RunningMeanStd
from policies.networks.actor_critic import PolicyOutput
from policies.networks.distributions import ArraySpec


class FlatLearner(PolicyLearner):
    """Trains a flat policy by PPO. Each step is one decision.

    It also updates the network's running statistics, if it has them: those that normalise its inputs, and those of
    the discounted return, by whose standard deviation the rewards are divided.

    Args:
        agent: The agent whose network is trained.
        optimiser: The optimiser of that network.
        settings: PPO's hyperparameters.
        schedule: How often the policy is updated.
        reward: What the policy is paid.
        reward_scale: The factor by which rewards are multiplied.
        extra_terms: Terms that are added to PPO's loss.
        hint_weight: Above 0, the policy is pulled towards the hints that an environment gives as an episode ends.
        normalised_reward_limit: The size to which rewards are clipped, if they are normalised.
    """

    name = "flat"

    def __init__(
        self,
        agent: FlatAgent | GymAgent,
        optimiser: Optimiser,
        settings: PpoSettings,
        schedule: UpdateSchedule,
        reward: TrainingReward,
        reward_scale: float = 1.0,
        extra_terms: Sequence[LossTerm] = (),
        hint_weight: float = 0.0,
        normalised_reward_limit: float = np.inf,
    ) -> None:
        self._takes_hints = hint_weight > 0
        labels = {}
        if self._takes_hints:
            distribution = agent.network.distribution
            labels["hint"] = ArraySpec((len(distribution.hint_names), distribution.size), np.float32)
            labels["hinted"] = ArraySpec((), np.bool_)
            extra_terms = [*extra_terms, HintLoss(distribution, hint_weight)]
        super().__init__(optimiser, settings, schedule, labels, extra_terms)
        self._agent = agent
        self._reward = reward
        self._reward_scale = reward_scale
        self._normalised_reward_limit = normalised_reward_limit
        # The discounted sum of each row's rewards so far in its episode, and all its values since the last update.
        self._running_returns = np.zeros(schedule.num_rows)
        self._return_samples: list[np.ndarray] = []

    def begin(self, context: StepContext) -> None:
        """Reset the reward for the episodes that start."""
        self._reward.reset(context)

    def observe(self, transition: Transition) -> None:
        """Store the decisions of one step with their rewards, and any hints from episodes that it ended."""
        policy_output = transition.decision.policy_output
        assert policy_output is not None
        rows = policy_output.rows
        starts = transition.decision.first[rows]
        rewards = self._reward_scale * checked_rewards(self._reward, transition)
        is_joint_policy = len(rows) < len(transition.rows)
        if is_joint_policy:  # One row decides for its whole team, and gets the rewards of all.
            rewards = team_sums(rewards, transition.truth.team_size)
        self._storage.add_decisions(policy_output, starts)
        self._record_rewards(transition, rewards)

        if self._agent.network.return_moments is not None:
            carried_over = np.where(starts, 0.0, self._settings.gamma * self._running_returns[rows])
            self._running_returns[rows] = carried_over + rewards[rows]
            self._return_samples.append(self._running_returns[rows])
        if self._takes_hints:
            for row, result in transition.step.results.items():
                if result.hint is not None:
                    self._store_hint(row, result.hint, result.steps)

    def _take_rollouts(self) -> RolloutBatch:
        return_moments = self._agent.network.return_moments
        if return_moments is None:
            return super()._take_rollouts()
        samples = np.concatenate(self._return_samples) if self._return_samples else np.zeros(0)
        self._return_samples.clear()
        self._update_moments(return_moments, samples)
        return self._storage.take_finished(
            self._settings.gae_lambda,
            reward_scale=1 / float(return_moments.std),
            reward_limit=self._normalised_reward_limit,
        )

    def _learn(self, rollouts: RolloutBatch) -> dict[str, float]:
        scalars = super()._learn(rollouts)
        # This comes after the update, which must see the inputs normalised as they were when the agent acted.
        for name, moments in self._agent.network.input_moments.items():
            self._update_moments(moments, rollouts.inputs[name][rollouts.valid])
        return scalars

    def _evaluate_final_state(self, transition: Transition, rows: np.ndarray) -> PolicyOutput:
        state: Any = transition.state
        return self._agent.choose(state, transition.step.final_observation, rows)

    def _update_moments(self, moments: RunningMeanStd, samples: np.ndarray) -> None:
        """Add the samples of all workers to running statistics, so that these stay the same on each."""
        moments.add(self.optimiser.workers.all_gather(moments.summarise(samples)))

    def _store_hint(self, row: int, hint: Mapping[str, Any], episode_steps: int) -> None:
        """Label the last decisions of a row's finished episode with the action distribution that the hint names."""
        distribution = self._agent.network.distribution
        try:
            num_steps = min(int(hint["steps"]), episode_steps)
            parameters = distribution.read_hint(hint)
        except (KeyError, ValueError, TypeError, IndexError):
            raise InputError(
                f'An exploration hint must have "steps", and valid {" and ".join(distribution.hint_names)} '
                f"({distribution.size} numbers each), not {hint!r:.200}."
            ) from None
        self._storage.label_last(row, num_steps, {"hint": parameters, "hinted": True})
