"""The learner of the global policy, which chooses goals on the map."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch

from exploration.agents.hierarchical import Agent, AgentState
from exploration.rollout.loop import StepContext, Transition
from exploration.training.algorithms.optimiser import Optimiser
from exploration.training.algorithms.ppo import PpoSettings
from exploration.training.algorithms.rollout_storage import RolloutBatch
from exploration.training.learners.policy_learner import PolicyLearner, UpdateSchedule
from exploration.training.rewards import TrainingReward, checked_rewards
from policies.goals import choose_without_side_effects
from policies.networks.actor_critic import PolicyOutput

#: The area that can be seen, as a multiple of the floor that can be explored. It is larger because walls are seen too.
_SEEN_PER_EXPLORABLE = 1.04
# These bring the privileged features near zero, and to about unit size, for buildings of ordinary sizes.
_TYPICAL_LOG_AREA = 5.5
_TYPICAL_LOG_AREA_LEFT = 4.5
_SHARE_LEFT_SCALE = 3
#: Added to the area that is left before its logarithm is taken, since that area can be zero.
_AREA_LEFT_OFFSET_M2 = 5


class GlobalLearner(PolicyLearner):
    """Trains the global policy by PPO. Each goal is one decision, and collects the rewards while it stands.

    A network that lists "truth" in its `critic_spec` has a privileged critic, as in an asymmetric actor-critic. That
    critic is told how large the building is and how much of it is left, which the agent cannot know while it acts.

    Args:
        agent: The agent that the global policy belongs to.
        optimiser: The optimiser of the global policy's network.
        settings: PPO's hyperparameters.
        schedule: How often the policy is updated.
        reward: What the policy is paid.
        reward_scale: The factor by which rewards are multiplied.
    """

    name = "global"

    def __init__(
        self,
        agent: Agent,
        optimiser: Optimiser,
        settings: PpoSettings,
        schedule: UpdateSchedule,
        reward: TrainingReward,
        reward_scale: float,
    ) -> None:
        super().__init__(optimiser, settings, schedule, labels={}, extra_terms=())
        self._agent = agent
        self._reward = reward
        self._reward_scale = reward_scale
        self._has_privileged_critic = "truth" in self._network.critic_spec

    def begin(self, context: StepContext) -> None:
        """Reset the reward for the episodes that start."""
        self._reward.reset(context)

    def observe(self, transition: Transition) -> None:
        """Store the goals that the network chose in this step, and add the step's rewards to the standing goals."""
        goals = transition.decision.goals
        if goals is not None and goals.policy_output is not None:
            policy_output = goals.policy_output
            if self._has_privileged_critic:
                policy_output = replace(policy_output, inputs=_privileged_inputs(policy_output, transition))
            self._storage.add_decisions(policy_output, transition.decision.first[goals.rows])
        self._record_rewards(transition, self._reward_scale * checked_rewards(self._reward, transition))

    def _take_rollouts(self) -> RolloutBatch:
        if self._has_privileged_critic:  # It had no truth while the agent acted, so its values are computed here.
            self._storage.recompute_values(self._privileged_values)
        return super()._take_rollouts()

    def _evaluate_final_state(self, transition: Transition, rows: np.ndarray) -> PolicyOutput | None:
        assert isinstance(transition.state, AgentState)
        situation = self._agent.global_situation(transition.state, transition.step.final_observation)
        policy_output = choose_without_side_effects(self._agent.global_policy, situation, rows).policy_output
        if policy_output is None or not self._has_privileged_critic:
            return policy_output
        values = self._privileged_values(_privileged_inputs(policy_output, transition))
        return replace(policy_output, values=values)

    def _privileged_values(self, inputs: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return the critic's values [decision] for inputs [decision, ...]. The network must not be recurrent."""
        to_tensor = self.optimiser.to_tensor
        num_decisions = len(inputs["truth"])
        with torch.inference_mode():
            one_time_step = {name: to_tensor(array[None]) for name, array in inputs.items()}
            no_memory = to_tensor(np.zeros((num_decisions, 0)))
            no_starts = to_tensor(np.zeros((1, num_decisions), bool))
            prediction = self._network(one_time_step, no_memory, no_starts)
            return prediction.values[0].float().cpu().numpy()


def _privileged_inputs(policy_output: PolicyOutput, transition: Transition) -> dict[str, np.ndarray]:
    """Return the inputs of some decisions, with the features [decision, 3] that only the critic sees as "truth"."""
    rows = policy_output.rows
    seen_m2 = transition.step.seen_m2
    assert seen_m2 is not None
    area_m2 = np.array([transition.truth.layouts[row].total_explorable_m2 for row in rows])
    area_left_m2 = np.maximum(_SEEN_PER_EXPLORABLE * area_m2 - seen_m2[rows], 0)
    features = [
        np.log(area_m2) - _TYPICAL_LOG_AREA,
        np.log(area_left_m2 + _AREA_LEFT_OFFSET_M2) - _TYPICAL_LOG_AREA_LEFT,
        _SHARE_LEFT_SCALE * area_left_m2 / area_m2 - _SHARE_LEFT_SCALE / 2,
    ]
    return {**policy_output.inputs, "truth": np.column_stack(features).astype(np.float32)}
