"""What all policies' learners share, and the local policy's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from exploration.agents.hierarchical import Agent, AgentState
from exploration.rollout.loop import Transition
from exploration.training.algorithms.loss_terms import LossTerm, imitation_loss
from exploration.training.algorithms.optimiser import Optimiser
from exploration.training.algorithms.ppo import Ppo, PpoSettings
from exploration.training.algorithms.rollout_storage import RolloutBatch, RolloutStorage
from exploration.training.learners.teacher import Teacher
from mapper.frames import from_frame, into_frame, range_and_bearing
from policies.local import MOVES
from policies.networks.actor_critic import ActorCritic, PolicyOutput
from policies.networks.distributions import ArraySpec
from policies.planning.planner import Waypoints


@dataclass(frozen=True)
class Schedule:
    """A learner is updated every `period` rounds, in each of which `rows` robots take `round_steps` steps."""

    period: int
    round_steps: int
    rows: int


class PolicyLearner:
    def __init__(
        self,
        optimiser: Optimiser,
        settings: PpoSettings,
        schedule: Schedule,
        labels: Mapping[str, ArraySpec],
        extra_terms: Sequence[LossTerm],
    ) -> None:
        network = optimiser.network
        assert isinstance(network, ActorCritic)
        self.period, self.optimiser, self._network = schedule.period, optimiser, network
        self._gae_lambda, self._ppo = settings.gae_lambda, Ppo(optimiser, settings, extra_terms)
        steps = schedule.period * schedule.round_steps
        self._store = RolloutStorage(
            {**network.input_spec, **network.critic_spec},
            labels,
            network.memory_size,
            schedule.rows,
            steps,
            settings.gamma,
            network.distribution.spec,
        )

    @property
    def storage_bytes(self) -> int:
        return self._store.nbytes

    @property
    def ready(self) -> bool:
        return bool(self._store.num_finished.any())

    def update(self) -> dict[str, float]:
        rollouts = self._take()
        rewards = rollouts.rewards[rollouts.valid]
        total, count = self.optimiser.workers.all_sum(rewards.sum(), len(rewards))
        return {"reward": total / count, **self._learn(rollouts)}

    def _take(self) -> RolloutBatch:
        return self._store.take_finished(self._gae_lambda)

    def _learn(self, rollouts: RolloutBatch) -> dict[str, float]:
        return self._ppo.update(rollouts)

    def _credit(self, transition: Transition, rewards: np.ndarray) -> None:
        """Some rows may have decided nothing: a joint team's others, or one that saw its target from the start."""
        step, rows = transition.step, self._store.rows_with_open_decision(transition.rows)
        self._store.add_rewards(rows, rewards[rows])
        if step.results:
            self._store.end_episodes(rows[step.terminated[rows]], 0.0)
            if step.truncated[rows].any():
                policy_output = self._choose_again(transition, np.flatnonzero(step.truncated))
                assert policy_output is not None
                decided = np.isin(policy_output.rows, rows)
                self._store.end_episodes(policy_output.rows[decided], policy_output.values[decided])

    def _choose_again(self, transition: Transition, rows: np.ndarray) -> PolicyOutput | None:
        """What the network makes of the state in which a time limit left these rows."""
        raise NotImplementedError


class LocalLearner(PolicyLearner):
    """Imitates the teacher if there is one. The reward is the true progress to the waypoint, less the penalties."""

    name = "local"

    def __init__(
        self,
        agent: Agent,
        optimiser: Optimiser,
        settings: PpoSettings,
        schedule: Schedule,
        slack_penalty: float,
        collision_penalty: float,
        teacher: Teacher | None = None,
    ) -> None:
        labels = {"teacher": ArraySpec((), np.int64)} if teacher else {}
        super().__init__(optimiser, settings, schedule, labels, [imitation_loss] if teacher else [])
        self._agent, self._teacher = agent, teacher
        self._slack_penalty, self._collision_penalty = slack_penalty, collision_penalty

    def observe(self, transition: Transition) -> None:
        decision, rows, after = transition.decision, transition.rows, transition.step.final_truth
        assert decision.policy_output is not None
        assert decision.waypoints is not None
        true_points = from_frame(transition.truth.poses, into_frame(decision.poses, decision.waypoints.points))
        labels = {}
        if self._teacher is not None:
            actions = self._teacher.actions(transition.truth, true_points, decision.first, rows)
            labels["teacher"] = np.searchsorted(MOVES, actions)
        self._store.add_decisions(decision.policy_output, decision.first[rows], labels)
        progress_m = decision.waypoints.range_m - range_and_bearing(after.poses, true_points)[0]
        self._credit(transition, progress_m - self._slack_penalty - self._collision_penalty * after.collided)

    def _choose_again(self, transition: Transition, rows: np.ndarray) -> PolicyOutput | None:
        assert isinstance(transition.state, AgentState)
        assert transition.decision.waypoints is not None
        waypoints = Waypoints.seen_from(transition.state.poses, transition.decision.waypoints.points)
        situation = self._agent.local_situation(transition.state, transition.step.final_observation, waypoints)
        return self._agent.local_policy.act(situation, rows)[1]
