"""The hierarchical agent: a mapper, a global policy, a planner and a local policy.

At each step, the mapper adds the observation to the map. Every so often, a goal source or the global policy chooses a
goal on that map. The planner finds a path to the goal and a waypoint on it, and the local policy picks the action that
leads to the waypoint. A goal may also come with a sequence of actions, which then take the place of the last two.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from torch import nn

from exploration.agents.acting import Decision, Observation, RandomStreams
from exploration.agents.goal_sources import GoalSource
from exploration.agents.policy_checks import checked_goals
from exploration.agents.task_state import TaskState
from exploration.agents.traffic import TrafficRules
from exploration.runtime.stopwatch import Stopwatch
from mapper.frames import window_corners
from mapper.mapping import Mapper
from mapper.records import MapState, MapUpdate
from mapper.robot import STOP
from mapper.sensors.readings import blind_share, lidar_reading_shares, reading_shares
from mapper.teams import team_of
from policies.goals import GlobalPolicy, GlobalSituation, Goals
from policies.goals.coverage import CoverageEstimator
from policies.goals.retreat import retreat_goals
from policies.goals.second_look import SecondLook
from policies.goals.state import GlobalPolicyStates
from policies.goals.stopping import StopRule
from policies.local import LocalPolicy, LocalSituation
from policies.networks.actor_critic import PolicyOutput
from policies.planning.costmap import Costmap
from policies.planning.layers import MISSES
from policies.planning.planner import Planner, Plans, Waypoints
from policies.planning.recovery import Recovery, RecoverySituation, RecoveryState
from policies.planning.sequences import ActionSequences
from policies.planning.traffic import DeadlockState

_GIVEN_UP_RADIUS_M = 0.5


class GoalSchedule:
    """The steps of its episode between which each robot's goal is replaced.

    Args:
        num_robots: The size of the batch.
    """

    def __init__(self, num_robots: int) -> None:
        self._earliest_steps = np.zeros(num_robots, np.int64)
        self._latest_steps = np.zeros(num_robots, np.int64)

    def start(self, goals: Goals, steps: np.ndarray) -> None:
        """Schedule the replacement of new goals. `steps` [robot] counts the steps that each robot has taken so far."""
        self._earliest_steps[goals.rows] = steps[goals.rows] + goals.min_steps
        self._latest_steps[goals.rows] = steps[goals.rows] + goals.max_steps

    def expire(self, rows: np.ndarray | list[int]) -> None:
        """Have the goals of `rows` replaced at the next decision."""
        self._latest_steps[rows] = 0

    def is_due(self, steps: np.ndarray, reached: np.ndarray) -> np.ndarray:
        """Return booleans [robot] that mark who needs a new goal, given who has `reached` the current one."""
        return (reached & (steps >= self._earliest_steps)) | (steps >= self._latest_steps)


@dataclass
class AgentState:
    """All that a batch of hierarchical agents remembers within an episode.

    Attributes:
        maps: The maps and the estimated poses.
        costmap: The maps as the planner sees them, and what has been covered.
        task: What the task has told each robot to go to.
        source_states: The state of each of the agent's goal sources.
        global_states: What the global policy remembers.
        schedule: When each robot's goal is replaced.
        plans: Each robot's goal, and its path there.
        sequences: The actions that came with those goals, where any did.
        deadlocks: For how long each robot has been held up by a teammate.
        recovery: Each robot's symptoms of being stuck, if the agent has recovery behaviour.
        memory: The local policy's recurrent hidden state [robot, memory_size].
        rngs: Each robot's random generator.
        steps: How many actions each robot has taken in its episode.
        last_actions: Each robot's latest action, or STOP before its first.
        reading_shares: The share of each range sensor's pixels that had a reading in the latest frame.
        follows_actions: False while another controller drives the robots along their paths.
    """

    maps: MapState
    costmap: Costmap
    task: TaskState
    source_states: list[Any]
    global_states: GlobalPolicyStates
    schedule: GoalSchedule
    plans: Plans
    sequences: ActionSequences
    deadlocks: DeadlockState
    recovery: RecoveryState | None
    memory: np.ndarray
    rngs: RandomStreams
    steps: np.ndarray
    last_actions: np.ndarray
    reading_shares: np.ndarray
    follows_actions: bool = True

    @property
    def poses(self) -> np.ndarray:
        """The estimated poses [robot, (x, y, yaw)], in the episode frame."""
        return self.maps.poses


class _NewGoals(NamedTuple):
    """The goals chosen in one step: by anyone, and by the global policy in particular."""

    chosen: Sequence[Goals]
    by_global_policy: Goals | None


_NO_NEW_GOALS = _NewGoals(chosen=(), by_global_policy=None)


@dataclass
class Agent:
    """The hierarchical agent. `Actor` describes its methods' arguments.

    Attributes:
        mapper: Estimates the poses and builds the maps.
        global_policy: Chooses where to go next.
        planner: Finds the path to a goal, and a waypoint on it.
        local_policy: Chooses the action that leads to the waypoint.
        traffic: Gets a robot past its teammates.
        goal_sources: These are asked for a goal, in order, before the global policy is.
        recovery: Overrules the actions of a robot that is stuck. None turns that off.
        coverage: Estimates what has been covered. With None, that is all that has been mapped.
        second_look: Sends a robot to look again at blocked doors before it stops. None turns that off.
        sample_actions: Whether networks sample their actions. Otherwise they take the most likely ones.
        stop_rule: Stops a global policy that `explores`, once what is left is not worth the trip. None never does.
    """

    mapper: Mapper
    global_policy: GlobalPolicy
    planner: Planner
    local_policy: LocalPolicy
    traffic: TrafficRules
    goal_sources: Sequence[GoalSource] = ()
    recovery: Recovery | None = None
    coverage: CoverageEstimator | None = None
    second_look: SecondLook | None = None
    sample_actions: bool = True
    stop_rule: StopRule | None = None

    @property
    def sensors(self) -> frozenset[str]:
        """The names of the readings that any of its parts needs."""
        names = set(self.mapper.sensors)
        names.update(self.local_policy.sensors)
        names.update(getattr(self.global_policy, "sensors", ()))  # a global policy need not declare any
        for source in self.goal_sources:
            names.update(source.sensors)
        return frozenset(names)

    @property
    def networks(self) -> dict[str, nn.Module]:
        """The mapper's networks, and those of the "local" and the "global" policy if they are learned."""
        networks = dict(self.mapper.networks)
        if self.local_policy.network is not None:
            networks["local"] = self.local_policy.network
        if self.global_policy.network is not None:
            networks["global"] = self.global_policy.network
        return networks

    def new_state(self, num_robots: int) -> AgentState:
        """Return the state of a batch of robots."""
        maps = self.mapper.new_state(num_robots)
        local_network = self.local_policy.network
        memory_size = 0 if local_network is None else local_network.memory_size
        covers_all_mapped = self.coverage is None or self.coverage.covers_all_mapped
        return AgentState(
            maps=maps,
            costmap=self.planner.new_costmap(num_robots, maps.grids.cell_m, covers_all_mapped),
            task=TaskState(num_robots),
            source_states=[source.new_state(num_robots) for source in self.goal_sources],
            global_states=GlobalPolicyStates(num_robots, maps.grids.sharing),
            schedule=GoalSchedule(num_robots),
            plans=Plans(num_robots),
            sequences=ActionSequences(),
            deadlocks=DeadlockState(num_robots),
            recovery=self.recovery.new_state(num_robots) if self.recovery else None,
            memory=np.zeros((num_robots, memory_size), np.float32),
            rngs=RandomStreams(num_robots),
            steps=np.zeros(num_robots, np.int64),
            last_actions=np.full(num_robots, STOP),
            reading_shares=np.ones(num_robots),
        )

    def reset(self, state: AgentState, rows: np.ndarray, rngs: Sequence[np.random.Generator]) -> None:
        """Start a new episode for `rows`, each with its own random generator."""
        state.maps.reset(rows)
        state.costmap.clear(rows)
        state.task.reset(rows)
        for source, source_state in zip(self.goal_sources, state.source_states):
            source.reset(source_state, rows)
        state.global_states.reset(rows)
        state.schedule.expire(rows)
        state.plans.reset(rows)
        state.sequences.start(rows)
        state.deadlocks.reset(rows)
        if state.recovery:
            state.recovery.reset(rows)
        state.memory[rows] = 0
        state.rngs.reset(rows, rngs)
        state.steps[rows] = 0
        state.last_actions[rows] = STOP
        state.follows_actions = True

    def perceive(self, state: AgentState, observation: Observation, rows: np.ndarray) -> MapUpdate:
        """Add an observation to the maps of `rows`, and show the change to the costmap and the goal sources."""
        pushed_m = self.traffic.pushed_m(state.poses, state.last_actions)
        map_update = self.mapper.update(state.maps, observation, pushed_m, rows)
        redrawn_rows = map_update.pose.moved_rows.tolist() if state.maps.keyframes else []
        for row in redrawn_rows:
            state.costmap.forget_past_floor(row)
        state.costmap.update(state.maps.grids, map_update.windows, rows, map_update.changed_pieces)
        for row in redrawn_rows:
            self._follow_redrawn_map(state, row, map_update.pose.previous_poses)
        if "depth" in self.mapper.sensors:
            state.reading_shares = reading_shares(observation["depth"], self.mapper.projector.sensor)
        if "scan" in self.mapper.tracers:  # a robot with two sensors is blind only if both are
            state.reading_shares = np.maximum(state.reading_shares, lidar_reading_shares(observation["scan"]))
        if self.coverage:
            self.coverage.update(state.costmap, state.poses, self._is_blind(state), rows)
        state.task.update(observation, state.poses, rows)
        for source, source_state in zip(self.goal_sources, state.source_states):
            interrupted = source.update(source_state, state.task, state.maps.grids, map_update, rows)
            state.schedule.expire(interrupted)
        return map_update

    def decide(self, state: AgentState, observation: Observation, rows: np.ndarray, watch: Stopwatch) -> Decision:
        """Choose the next action of `rows`: renew the goals that are due, plan, and steer along the plan."""
        poses = state.poses
        with watch("global"):
            state.schedule.expire(state.sequences.ended(state.costmap, poses, rows))
            reached = self.planner.finished(state.plans, poses)
            due_rows = rows[state.schedule.is_due(state.steps, reached)[rows]]
            new_goals = self._choose_goals(state, observation, due_rows)

        with watch("planner"):
            for goals in new_goals.chosen:
                self._set_goals(state, goals)
            retreating_rows = self._give_way(state, rows)
            waypoints = self.planner.waypoints(state.plans, state.costmap, poses, state.sequences.without(rows))
            waypoints = state.sequences.aim(waypoints, state.plans, poses, rows)
            waypoints = self.traffic.steer(waypoints, state.costmap, poses, rows)

        with watch("local"):
            actions, policy_output = self._follow_waypoints(state, observation, waypoints, rows)
            state.sequences.take_actions(actions, rows)
        self._stop_finished_robots(state, actions, new_goals.chosen, retreating_rows)

        if self.recovery and state.recovery:
            with watch("planner"):
                situation = self._recovery_situation(state, waypoints, due_rows)
                actions = self.recovery.revise(state.recovery, situation, actions, rows)

        first = state.steps == 0
        state.steps[rows] += 1
        state.last_actions[rows] = actions[rows]
        return Decision(
            first=first,
            poses=poses,
            actions=actions,
            policy_output=policy_output,
            goals=new_goals.by_global_policy,
            waypoints=waypoints,
            plans=state.plans,
        )

    def set_driver(self, state: AgentState, rows: np.ndarray, follows_actions: bool) -> None:
        """Say whether the robots carry out the agent's actions, or another controller drives them along their paths.

        Call this before `perceive`. When another controller takes over, the bumps at the robots' rims are erased, since
        they may have come from its pauses.
        """
        if follows_actions == state.follows_actions:
            return
        state.follows_actions = follows_actions
        state.schedule.expire(rows)
        if not follows_actions:
            self.mapper.take_back_bumps(state.maps, rows)

    def give_up_goal(self, state: AgentState, row: int) -> None:
        """Close the place around a robot's goal in the costmap, and have another goal chosen."""
        state.costmap.close(row, state.plans.goals[row], _GIVEN_UP_RADIUS_M)
        state.global_states.give_up_goal(row)
        state.schedule.expire(np.array([row]))

    def global_situation(self, state: AgentState, observation: Observation) -> GlobalSituation:
        """Return what the global policy and the goal sources may use."""
        grids = state.maps.grids
        return GlobalSituation(
            costmap=state.costmap,
            poses=state.poses,
            mapped_m=window_corners(grids.written, grids.cell_m),
            rngs=state.rngs,
            sample=self.sample_actions,
            task_goals=state.task.goals,
            steps=state.steps,
            last_goals=state.plans.goals,
            observation=observation,
            states=state.global_states,
            grids=grids,
            targets=state.task.targets,
            team_size=self.traffic.team_size,
            follows_actions=state.follows_actions,
            layout_predictor=self.mapper.layout_predictor,
        )

    def local_situation(self, state: AgentState, observation: Observation, waypoints: Waypoints) -> LocalSituation:
        """Return what the local policy may use."""
        return LocalSituation(
            observation=observation,
            waypoints=waypoints,
            steps=state.steps,
            memory=state.memory,
            rngs=state.rngs if self.sample_actions else None,
        )

    def _follow_redrawn_map(self, state: AgentState, row: int, previous_poses: np.ndarray) -> None:
        """Work out again what has been covered, and where to go, for all robots on a map that has been redrawn."""
        maps = state.maps
        members = np.arange(len(state.steps))[team_of(row, maps.grids.sharing)]
        if self.coverage:
            poses = [maps.track.past_poses(member, np.arange(maps.frames[member])) for member in members.tolist()]
            self.coverage.redraw(state.costmap, row, np.concatenate(poses))
        state.global_states.forget_views(row)
        state.schedule.expire(members)
        if state.recovery:
            for member in members.tolist():
                state.recovery.forget_places(state.costmap, member, previous_poses[member, :2])

    def _choose_goals(self, state: AgentState, observation: Observation, rows: np.ndarray) -> _NewGoals:
        """Ask each goal source for the goals of `rows`, and the global policy for those that remain."""
        if len(rows) == 0:
            return _NO_NEW_GOALS
        situation = self.global_situation(state, observation)
        chosen = []
        for source, source_state in zip(self.goal_sources, state.source_states):
            goals = source.choose(source_state, situation, rows)
            if goals is not None:
                chosen.append(goals)
                rows = np.setdiff1d(rows, goals.rows)
            if len(rows) == 0:
                return _NewGoals(chosen, by_global_policy=None)
        policy_goals = checked_goals(self.global_policy, situation, rows)
        explorer_goals, *halts = self._with_halts(situation, policy_goals)
        explorer_goals, *looks = self._with_second_looks(situation, explorer_goals)
        return _NewGoals([explorer_goals, *halts, *looks, *chosen], by_global_policy=policy_goals)

    def _with_halts(self, situation: GlobalSituation, policy_goals: Goals) -> list[Goals]:
        """Return the global policy's goals, followed by those that overrule it where its trip would not pay."""
        if self.stop_rule is None or not getattr(self.global_policy, "explores", False):
            return [policy_goals]
        finished = self.stop_rule.finished(situation, policy_goals.rows)
        if not finished.any():
            return [policy_goals]
        rows = policy_goals.rows[finished]
        halts = Goals(rows, situation.poses[rows, :2], max_steps=1, through_unknown=False)
        return [replace(policy_goals, nothing_left=policy_goals.nothing_left | finished), halts]

    def _with_second_looks(self, situation: GlobalSituation, policy_goals: Goals) -> list[Goals]:
        """Return the global policy's goals, followed by those that overrule it where it would stop too soon."""
        looks = self.second_look.choose(situation, policy_goals) if self.second_look else []
        if not looks:
            return [policy_goals]
        is_looking = np.isin(policy_goals.rows, [look.rows for look in looks])
        return [replace(policy_goals, nothing_left=policy_goals.nothing_left & ~is_looking), *looks]

    def _set_goals(self, state: AgentState, goals: Goals) -> None:
        self.planner.set_goals(state.plans, state.costmap, state.poses, goals)
        state.schedule.start(goals, state.steps)
        state.sequences.start(goals.rows, goals.sequences)

    def _give_way(self, state: AgentState, rows: np.ndarray) -> np.ndarray | None:
        """Replace the goals of robots that must make room for a teammate. Return their rows, or None without any."""
        goals = retreat_goals(self.traffic.retreats(state.deadlocks, state.plans, state.costmap, state.poses, rows))
        if goals is None:
            return None
        self._set_goals(state, goals)
        return goals.rows

    def _follow_waypoints(
        self, state: AgentState, observation: Observation, waypoints: Waypoints, rows: np.ndarray
    ) -> tuple[np.ndarray, PolicyOutput | None]:
        """Run the local policy. Return actions for the whole batch, which are STOP outside `rows`."""
        actions = np.full(len(state.steps), STOP)
        actions[rows], policy_output = self.local_policy.act(self.local_situation(state, observation, waypoints), rows)
        if policy_output is not None:
            state.memory[rows] = policy_output.memory_after
        return actions, policy_output

    def _stop_finished_robots(
        self, state: AgentState, actions: np.ndarray, new_goals: Sequence[Goals], retreating_rows: np.ndarray | None
    ) -> None:
        """Set `actions` to STOP for robots that have nowhere left to go, or have reached a goal to stop at."""
        for goals in new_goals:
            finished_rows = goals.rows[goals.nothing_left | state.plans.enclosed[goals.rows]]
            if retreating_rows is not None:  # a robot that has finished must still get out of the way
                finished_rows = np.setdiff1d(finished_rows, retreating_rows)
            actions[finished_rows] = STOP
        actions[self.planner.should_stop(state.plans, state.poses)] = STOP

    def _is_blind(self, state: AgentState) -> np.ndarray:
        """Return whether each robot's range sensor gave next to no readings in the latest frame."""
        return state.reading_shares <= blind_share(self.mapper.projector.sensor)

    def _forget_views(self, state: AgentState, row: int) -> None:
        """Have a robot look again for all that it has given up on seeing."""
        state.global_states.forget_views(row)
        state.costmap.layers[row][MISSES] = 0

    def _recovery_situation(
        self, state: AgentState, waypoints: Waypoints, renewed_rows: np.ndarray
    ) -> RecoverySituation:
        return RecoverySituation(
            costmap=state.costmap,
            plans=state.plans,
            waypoints=waypoints,
            poses=state.poses,
            last_actions=state.last_actions,
            reading_shares=state.reading_shares,
            blind=self._is_blind(state),
            renewed=renewed_rows,
            in_traffic=self.traffic.held_up(state.deadlocks, state.poses),
            rngs=state.rngs,
            forget_views=partial(self._forget_views, state),
        )
