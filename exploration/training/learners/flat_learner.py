"""The flat policy's learner: the task's own reward, an environment's hints, and running normalisation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from exploration.agents.flat import FlatAgent
from exploration.agents.gym import GymAgent
from exploration.rollout.loop import Transition
from exploration.training.algorithms.loss_terms import HintLoss, LossTerm
from exploration.training.algorithms.optimiser import Optimiser
from exploration.training.algorithms.ppo import PpoSettings
from exploration.training.algorithms.rollout_storage import RolloutBatch
from exploration.training.learners.policy_learners import PolicyLearner, Schedule
from mapper.errors import InputError
from mapper.teams import team_sums
from policies.flat.moments import RunningMeanStd
from policies.networks.actor_critic import PolicyOutput
from policies.networks.distributions import ArraySpec


class FlatLearner(PolicyLearner):
    name = "flat"

    def __init__(
        self,
        agent: FlatAgent | GymAgent,
        optimiser: Optimiser,
        settings: PpoSettings,
        schedule: Schedule,
        reward_scale: float = 1.0,
        extra_terms: Sequence[LossTerm] = (),
        hint_weight: float = 0.0,
        normalised_limit: float = np.inf,
    ) -> None:
        distribution, labels = agent.network.distribution, {}
        if hint_weight:
            hint = ArraySpec((len(distribution.hint_names), distribution.size), np.float32)
            labels = {"hint": hint, "hinted": ArraySpec((), np.bool_)}
            extra_terms = [*extra_terms, HintLoss(distribution, hint_weight)]
        super().__init__(optimiser, settings, schedule, labels, extra_terms)
        self._agent, self._reward_scale, self._takes_hints = agent, reward_scale, hint_weight > 0
        self._gamma, self._limit, self._discounted = settings.gamma, normalised_limit, np.zeros(schedule.rows)
        self._all_discounted: list[np.ndarray] = []

    def observe(self, transition: Transition) -> None:
        policy_output, first = transition.decision.policy_output, transition.decision.first
        assert policy_output is not None
        rows, rewards = policy_output.rows, self._reward_scale * transition.step.reward
        if len(rows) < len(transition.rows):  # one decides for its whole team
            rewards = team_sums(rewards, transition.truth.team_size)
        self._store.add_decisions(policy_output, first[rows])
        self._credit(transition, rewards)
        if self._agent.network.return_moments is not None:
            self._discounted[rows] = (self._gamma * self._discounted * ~first + rewards)[rows]
            self._all_discounted.append(self._discounted[rows])
        for row, result in transition.step.results.items() if self._takes_hints else ():
            if result.hint is not None:
                self._follow_hint(row, result.hint, result.steps)

    def _take(self) -> RolloutBatch:
        if (moments := self._agent.network.return_moments) is None:
            return super()._take()
        self._pool(moments, np.concatenate([np.zeros(0), *self._all_discounted]))
        self._all_discounted.clear()
        return self._store.take_finished(self._gae_lambda, 1 / float(moments.std), self._limit)

    def _learn(self, rollouts: RolloutBatch) -> dict[str, float]:
        scalars = super()._learn(rollouts)
        # Afterwards, so that the update has seen the inputs as they were acted on.
        for name, moments in self._agent.network.input_moments.items():
            self._pool(moments, rollouts.inputs[name][rollouts.valid])
        return scalars

    def _pool(self, moments: RunningMeanStd, samples: np.ndarray) -> None:
        moments.add(self.optimiser.workers.all_gather(moments.summarise(samples)))

    def _follow_hint(self, row: int, hint: Mapping[str, Any], episode_steps: int) -> None:
        distribution = self._agent.network.distribution
        try:
            steps, numbers = min(int(hint["steps"]), episode_steps), distribution.read_hint(hint)
        except (KeyError, ValueError, TypeError, IndexError):
            raise InputError(
                f'An exploration hint must have "steps", and valid {" and ".join(distribution.hint_names)} '
                f"({distribution.size} numbers each), not {hint!r:.200}."
            ) from None
        self._store.label_last(row, steps, {"hint": numbers, "hinted": True})

    def _choose_again(self, transition: Transition, rows: np.ndarray) -> PolicyOutput:
        state: Any = transition.state
        return self._agent.choose(state, transition.step.final_observation, rows)
