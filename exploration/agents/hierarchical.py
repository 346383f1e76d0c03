"""Mapper and policies, composed: what a robot would run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from torch import nn

from exploration.agents.acting import Decision, Observation
from exploration.runtime.stopwatch import Stopwatch
from mapper.frames import from_frame, window_corners
from mapper.mapping import Mapper, MapState, MapUpdate
from mapper.robot import STOP
from mapper.sensors.readings import blind_share, reading_shares
from policies.goals import GlobalPolicy, GlobalSituation, Goals
from policies.goals.approach import Approach
from policies.goals.given import GivenGoal
from policies.goals.retreat import retreat_goals
from policies.goals.state import GlobalPolicyStates
from policies.local import LocalPolicy, LocalSituation
from policies.planning.costmap import Costmap
from policies.planning.planner import Planner, Plans, Waypoints
from policies.planning.recovery import Recovery, RecoverySituation, RecoveryState
from policies.planning.traffic import DeadlockState, Traffic


@dataclass
class AgentState:
    """Goals are renewed at the steps given here."""

    maps: MapState
    costmap: Costmap
    global_states: GlobalPolicyStates
    plans: Plans
    deadlocks: DeadlockState
    recovery: RecoveryState | None
    task_goals: np.ndarray
    #: The window around the cells that show the class that is looked for, and its label.
    sighted: np.ndarray
    targets: np.ndarray
    memory: np.ndarray
    rngs: list[np.random.Generator]
    steps: np.ndarray
    last_actions: np.ndarray
    earliest_renewal: np.ndarray
    latest_renewal: np.ndarray

    @property
    def poses(self) -> np.ndarray:
        return self.maps.poses


@dataclass
class Agent:
    """The hierarchical `Actor`."""

    mapper: Mapper
    global_policy: GlobalPolicy
    planner: Planner
    local_policy: LocalPolicy
    #: Takes over from the global policy when an observation holds a goal.
    given_goal: GlobalPolicy = field(default_factory=GivenGoal)
    sample_actions: bool = True
    #: Takes over when the observation's "target" is on the map.
    approach: Approach | None = None
    #: Takes over when the robot is stuck.
    recovery: Recovery | None = None

    @property
    def traffic(self) -> Traffic:
        return Traffic(self.planner.robot, self.mapper.team_size)

    @property
    def sensors(self) -> frozenset[str]:
        own = [*getattr(self.global_policy, "sensors", ()), *["target"] * bool(self.approach)]
        return self.mapper.sensors.union(self.local_policy.sensors, own)

    @property
    def networks(self) -> dict[str, nn.Module]:
        policies = {"local": self.local_policy.network, "global": self.global_policy.network}
        return {**self.mapper.networks, **{name: one for name, one in policies.items() if one is not None}}

    def new_state(self, rows: int) -> AgentState:
        maps, local = self.mapper.new_state(rows), self.local_policy.network
        costmap = self.planner.new_costmap(rows, maps.grids.cell_m)
        memory = np.zeros((rows, local.memory_size if local else 0), np.float32)
        rngs = [np.random.default_rng(row) for row in range(rows)]
        return AgentState(
            maps=maps,
            costmap=costmap,
            global_states=GlobalPolicyStates(rows, maps.grids.sharing),
            plans=Plans(rows),
            deadlocks=DeadlockState(rows),
            recovery=self.recovery.new_state(rows) if self.recovery else None,
            task_goals=np.full((rows, 2), np.nan),
            sighted=np.zeros((rows, 4), np.int64),
            targets=np.zeros(rows, np.int64),
            memory=memory,
            rngs=rngs,
            steps=np.zeros(rows, np.int64),
            last_actions=np.full(rows, STOP),
            earliest_renewal=np.zeros(rows, np.int64),
            latest_renewal=np.zeros(rows, np.int64),
        )

    def reset(self, state: AgentState, rows: np.ndarray, rngs: Sequence[np.random.Generator]) -> None:
        state.maps.reset(rows)
        state.costmap.clear(rows)
        state.global_states.reset(rows)
        if state.recovery:
            state.recovery.reset(rows)
        state.plans.reset(rows)
        state.deadlocks.reset(rows)
        state.last_actions[rows] = STOP
        state.task_goals[rows] = np.nan
        state.sighted[rows] = 0
        state.memory[rows] = state.steps[rows] = state.earliest_renewal[rows] = state.latest_renewal[rows] = 0
        for row, rng in zip(rows, rngs):
            state.rngs[row] = rng

    def perceive(self, state: AgentState, observation: Observation, rows: np.ndarray) -> MapUpdate:
        pushed_m = self.traffic.pushed_m(state.poses, state.last_actions)
        update = self.mapper.update(state.maps, observation, pushed_m, rows)
        if "goal" in observation:
            fresh = rows[np.isnan(state.task_goals[rows, 0])]
            state.task_goals[fresh] = from_frame(state.maps.poses[fresh], observation["goal"][fresh])
        state.costmap.update(state.maps.grids, update.windows, rows)
        if self.approach:
            state.targets[rows] = observation["target"][rows]
            noticed = self.approach.notice(state.maps.grids, update.windows, state.targets, state.sighted, rows)
            state.latest_renewal[noticed] = 0
        return update

    def decide(self, state: AgentState, observation: Observation, rows: np.ndarray, watch: Stopwatch) -> Decision:
        poses, actions = state.maps.poses, np.full(len(state.steps), STOP)
        with watch("global"):
            finished = self.planner.finished(state.plans, poses) & (state.steps >= state.earliest_renewal)
            due = rows[(finished | (state.steps >= state.latest_renewal))[rows]]
            goals, overruling = self._new_goals(state, observation, due) if len(due) else (None, None)
        with watch("planner"):
            self._set_goals(state, goals)
            self._set_goals(state, overruling)
            if in_teams := self.mapper.team_size > 1:
                retreats = retreat_goals(
                    self.traffic.retreats(state.deadlocks, state.plans, state.costmap, poses, rows)
                )
                self._set_goals(state, retreats)
            waypoints = self.planner.waypoints(state.plans, state.costmap, poses, rows)
            if in_teams:
                waypoints = self.traffic.steer(waypoints, state.costmap, poses, rows)
        with watch("local"):
            actions[rows], policy_output = self.local_policy.act(
                self.local_situation(state, observation, waypoints), rows
            )
            if policy_output is not None:
                state.memory[rows] = policy_output.memory_after
        if goals is not None:
            done = goals.rows[goals.nothing_left | state.plans.enclosed[goals.rows]]
            actions[np.setdiff1d(done, retreats.rows) if in_teams and retreats else done] = STOP
        actions[self.planner.should_stop(state.plans, poses)] = STOP
        if self.recovery and state.recovery:
            with watch("planner"):
                situation = self._recovery_situation(state, observation, waypoints, due)
                actions = self.recovery.revise(state.recovery, situation, actions, rows)
        first = state.steps == 0
        state.steps[rows] += 1
        state.last_actions[rows] = actions[rows]
        return Decision(first, poses, actions, policy_output, goals, waypoints, state.plans)

    def global_situation(self, state: AgentState, observation: Observation) -> GlobalSituation:
        mapped_m = window_corners(state.maps.grids.written, state.maps.grids.cell_m)
        progress = (
            state.task_goals,
            state.steps,
            state.plans.goals,
            observation,
            state.global_states,
            state.maps.grids,
            state.targets,
            self.mapper.team_size,
        )
        return GlobalSituation(state.costmap, state.maps.poses, mapped_m, state.rngs, self.sample_actions, *progress)

    def local_situation(self, state: AgentState, observation: Observation, waypoints: Waypoints) -> LocalSituation:
        rngs = state.rngs if self.sample_actions else None
        return LocalSituation(observation, waypoints, state.steps, state.memory, rngs)

    def _recovery_situation(
        self, state: AgentState, observation: Observation, waypoints: Waypoints, renewed: np.ndarray
    ) -> RecoverySituation:
        sensor = self.mapper.projector.camera
        shares = np.ones(len(state.steps))
        if "depth" in self.mapper.sensors:
            shares = reading_shares(observation["depth"], sensor)
        return RecoverySituation(
            costmap=state.costmap,
            plans=state.plans,
            waypoints=waypoints,
            poses=state.poses,
            last_actions=state.last_actions,
            reading_shares=shares,
            blind=shares <= blind_share(sensor),
            renewed=renewed,
            in_traffic=self.traffic.held_up(state.deadlocks, state.poses),
            rngs=state.rngs,
            forget_views=state.global_states.forget_views,
        )

    def _new_goals(
        self, state: AgentState, observation: Observation, due: np.ndarray
    ) -> tuple[Goals | None, Goals | None]:
        """The global policy's, and those beside an object that has been found."""
        situation = self.global_situation(state, observation)
        if found := self.approach.choose(situation, state.sighted, due) if self.approach else None:
            due = np.setdiff1d(due, found.rows)
        policy = self.global_policy if np.isnan(state.task_goals[due]).any() else self.given_goal
        return policy.choose(situation, due) if len(due) else None, found

    def _set_goals(self, state: AgentState, goals: Goals | None) -> None:
        if goals is not None:
            self.planner.set_goals(state.plans, state.costmap, state.poses, goals)
            state.earliest_renewal[goals.rows] = state.steps[goals.rows] + goals.min_steps
            state.latest_renewal[goals.rows] = state.steps[goals.rows] + goals.max_steps
