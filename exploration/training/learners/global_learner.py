"""The global policy's learner: what a goal is rewarded for, and what its critic is told."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch

from exploration.agents.hierarchical import Agent, AgentState
from exploration.metrics.map_confusion import MapTracker, right_m2
from exploration.rollout.loop import StepContext, Transition
from exploration.training.algorithms.optimiser import Optimiser
from exploration.training.algorithms.ppo import PpoSettings
from exploration.training.algorithms.rollout_storage import RolloutBatch
from exploration.training.learners.policy_learners import PolicyLearner, Schedule
from policies.goals import choose_without_side_effects
from policies.networks.actor_critic import PolicyOutput

_SEEN_PER_EXPLORABLE = 1.04  # walls are seen too


class GlobalLearner(PolicyLearner):
    """Rewards a goal with what the task gave while it stood or, given a tracker, with the gain in map accuracy.

    A critic that asks for "truth" is told how large the building is, and how much of it is left.
    """

    name = "global"

    def __init__(
        self,
        agent: Agent,
        optimiser: Optimiser,
        settings: PpoSettings,
        schedule: Schedule,
        reward_scale: float,
        accuracy: MapTracker | None = None,
    ) -> None:
        super().__init__(optimiser, settings, schedule, {}, ())
        self._agent, self._reward_scale, self._accuracy = agent, reward_scale, accuracy
        self._tells_truth = "truth" in self._network.critic_spec

    def begin(self, context: StepContext) -> None:
        if self._accuracy is not None:
            self._accuracy.begin(context.truth, context.rows)
            self._accuracy.follow(context)

    def observe(self, transition: Transition) -> None:
        goals, first = transition.decision.goals, transition.decision.first
        if goals is not None and goals.policy_output is not None:
            self._store.add_decisions(self._with_truth(goals.policy_output, transition), first[goals.rows])
        gains_m2 = transition.step.reward if self._accuracy is None else accuracy_gains_m2(self._accuracy, transition)
        self._credit(transition, self._reward_scale * gains_m2)

    def _take(self) -> RolloutBatch:
        if self._tells_truth:
            self._store.recompute_values(self._values)
        return super()._take()

    def _choose_again(self, transition: Transition, rows: np.ndarray) -> PolicyOutput | None:
        assert isinstance(transition.state, AgentState)
        situation = self._agent.global_situation(transition.state, transition.step.final_observation)
        policy_output = choose_without_side_effects(self._agent.global_policy, situation, rows).policy_output
        if policy_output is None or not self._tells_truth:
            return policy_output
        return replace(policy_output, values=self._values(self._with_truth(policy_output, transition).inputs))

    def _with_truth(self, policy_output: PolicyOutput, transition: Transition) -> PolicyOutput:
        if not self._tells_truth:
            return policy_output
        whole_m2 = np.array([transition.truth.layouts[row].explorable_m2 for row in policy_output.rows])
        assert transition.step.seen_m2 is not None
        left_m2 = np.maximum(_SEEN_PER_EXPLORABLE * whole_m2 - transition.step.seen_m2[policy_output.rows], 0)
        truth = np.column_stack([np.log(whole_m2) - 5.5, np.log(left_m2 + 5) - 4.5, 3 * left_m2 / whole_m2 - 1.5])
        return replace(policy_output, inputs={**policy_output.inputs, "truth": truth.astype(np.float32)})

    def _values(self, inputs: Mapping[str, np.ndarray]) -> np.ndarray:
        tensor, count = self.optimiser.to_tensor, len(inputs["truth"])
        with torch.inference_mode():
            tensors = {name: tensor(array[None]) for name, array in inputs.items()}
            prediction = self._network(tensors, tensor(np.zeros((count, 0))), tensor(np.zeros((1, count), bool)))
            return prediction.values[0].float().cpu().numpy()


def accuracy_gains_m2(tracker: MapTracker, transition: Transition) -> np.ndarray:
    """How much each row's map has gained in this step."""
    before = right_m2(tracker.tallies)
    tracker.follow(transition.after)
    return right_m2(tracker.tallies) - before
