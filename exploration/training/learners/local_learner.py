"""The learner of the local policy, which drives towards the planner's waypoint."""

from __future__ import annotations

import numpy as np

from exploration.agents.hierarchical import Agent, AgentState
from exploration.rollout.loop import Transition
from exploration.training.algorithms.loss_terms import imitation_loss
from exploration.training.algorithms.optimiser import Optimiser
from exploration.training.algorithms.ppo import PpoSettings
from exploration.training.learners.policy_learner import PolicyLearner, UpdateSchedule
from exploration.training.learners.teacher import Teacher
from mapper.frames import from_frame, into_frame, range_and_bearing
from policies.local import MOVES
from policies.networks.actor_critic import PolicyOutput
from policies.networks.distributions import ArraySpec
from policies.planning.planner import Waypoints


class LocalLearner(PolicyLearner):
    """Trains the local policy by imitation or by PPO. Each step is one decision.

    The reward is the robot's true progress towards the waypoint, in metres, less the penalties.

    Args:
        agent: The agent that the local policy belongs to.
        optimiser: The optimiser of the local policy's network.
        settings: PPO's hyperparameters.
        schedule: How often the policy is updated.
        slack_penalty_m: The cost of each step, in metres of progress.
        collision_penalty_m: The cost of a collision, in metres of progress.
        teacher: If given, the policy is trained to take the teacher's action in each state that it visits itself.
    """

    name = "local"

    def __init__(
        self,
        agent: Agent,
        optimiser: Optimiser,
        settings: PpoSettings,
        schedule: UpdateSchedule,
        slack_penalty_m: float,
        collision_penalty_m: float,
        teacher: Teacher | None = None,
    ) -> None:
        labels = {"teacher": ArraySpec((), np.int64)} if teacher else {}
        extra_terms = [imitation_loss] if teacher else []
        super().__init__(optimiser, settings, schedule, labels, extra_terms)
        self._agent = agent
        self._teacher = teacher
        self._slack_penalty_m = slack_penalty_m
        self._collision_penalty_m = collision_penalty_m

    def observe(self, transition: Transition) -> None:
        """Store the decision of each robot that acted, with the teacher's action and the reward."""
        decision = transition.decision
        rows = transition.rows
        assert decision.policy_output is not None
        assert decision.waypoints is not None
        # The agent's pose may have drifted, so each waypoint is carried into the true frame by way of the robot's.
        relative_waypoints = into_frame(decision.poses, decision.waypoints.points)
        true_waypoints = from_frame(transition.truth.poses, relative_waypoints)

        labels = {}
        if self._teacher is not None:
            actions = self._teacher.actions(transition.truth, true_waypoints, decision.first, rows)
            labels["teacher"] = np.searchsorted(MOVES, actions)  # The network's outputs are indices into MOVES.
        self._storage.add_decisions(decision.policy_output, decision.first[rows], labels)

        truth_after = transition.step.final_truth
        range_after_m, _ = range_and_bearing(truth_after.poses, true_waypoints)
        progress_m = decision.waypoints.range_m - range_after_m
        collision_penalties_m = np.where(truth_after.collided, self._collision_penalty_m, 0.0)
        self._record_rewards(transition, progress_m - self._slack_penalty_m - collision_penalties_m)

    def _evaluate_final_state(self, transition: Transition, rows: np.ndarray) -> PolicyOutput | None:
        state = transition.state
        assert isinstance(state, AgentState)
        assert transition.decision.waypoints is not None
        waypoints = Waypoints.seen_from(state.poses, transition.decision.waypoints.points)
        situation = self._agent.local_situation(state, transition.step.final_observation, waypoints)
        _, policy_output = self._agent.local_policy.act(situation, rows)
        return policy_output
