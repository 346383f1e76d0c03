"""Mapper and policies, composed: what a robot would run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from torch import nn

from exploration.acting import Decision, Observation
from exploration.stopwatch import Stopwatch
from mapper.frames import from_frame, window_corners
from mapper.mapping import Mapper, MapState, MapUpdate
from policies.goals import GlobalPolicy, GlobalSituation
from policies.goals.given import GivenGoal
from policies.local import LocalPolicy, LocalSituation
from policies.planner import Planner, Plans, Waypoints
from policies.robot import FORWARD, STOP
from policies.terrain import Terrain


@dataclass
class AgentState:
    """Goals are renewed at the steps given here."""

    maps: MapState
    terrain: Terrain
    plans: Plans
    task_goals: np.ndarray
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

    @property
    def sensors(self) -> frozenset[str]:
        return self.mapper.sensors | self.local_policy.sensors | getattr(self.global_policy, "sensors", frozenset())

    @property
    def networks(self) -> dict[str, nn.Module]:
        policies = {"local": self.local_policy.network, "global": self.global_policy.network}
        return {**self.mapper.networks, **{name: one for name, one in policies.items() if one is not None}}

    def new_state(self, rows: int) -> AgentState:
        maps, local = self.mapper.new_state(rows), self.local_policy.network
        terrain = self.planner.new_terrain(rows, maps.grids.cell_m)
        memory = np.zeros((rows, local.memory_size if local else 0), np.float32)
        rngs = [np.random.default_rng(row) for row in range(rows)]
        return AgentState(
            maps, terrain, Plans(rows), np.full((rows, 2), np.nan), memory, rngs, *np.zeros((4, rows), np.int64)
        )

    def reset(self, state: AgentState, rows: np.ndarray, rngs: Sequence[np.random.Generator]) -> None:
        state.maps.reset(rows)
        state.terrain.clear(rows)
        state.task_goals[rows], state.plans.goals[rows] = np.nan, 0
        state.memory[rows] = state.steps[rows] = state.earliest_renewal[rows] = state.latest_renewal[rows] = 0
        for row, rng in zip(rows, rngs):
            state.rngs[row] = rng

    def perceive(self, state: AgentState, observation: Observation, rows: np.ndarray) -> MapUpdate:
        pushed_m = (state.last_actions == FORWARD) * self.planner.robot.forward_m
        update = self.mapper.update(state.maps, observation, pushed_m, rows)
        if "goal" in observation:
            fresh = rows[np.isnan(state.task_goals[rows, 0])]
            state.task_goals[fresh] = from_frame(state.maps.poses[fresh], observation["goal"][fresh])
        state.terrain.update(state.maps.grids, update.windows, rows)
        return update

    def decide(self, state: AgentState, observation: Observation, rows: np.ndarray, watch: Stopwatch) -> Decision:
        poses, actions = state.maps.poses, np.full(len(state.steps), STOP)
        with watch("global"):
            finished = self.planner.finished(state.plans, poses) & (state.steps >= state.earliest_renewal)
            due = rows[(finished | (state.steps >= state.latest_renewal))[rows]]
            policy = self.global_policy if np.isnan(state.task_goals[rows]).any() else self.given_goal
            goals = policy.choose(self.global_situation(state, observation), due) if len(due) else None
        with watch("planner"):
            if goals is not None:
                self.planner.set_goals(state.plans, state.terrain, poses, goals)
                state.earliest_renewal[due] = state.steps[due] + goals.min_steps
                state.latest_renewal[due] = state.steps[due] + goals.max_steps
            waypoints = self.planner.waypoints(state.plans, state.terrain, poses, rows)
        with watch("local"):
            actions[rows], choice = self.local_policy.act(self.local_situation(state, observation, waypoints), rows)
            if choice is not None:
                state.memory[rows] = choice.memory_after
        if goals is not None:
            actions[due[goals.nothing_left | state.plans.enclosed[due]]] = STOP
        actions[self.planner.should_stop(state.plans, poses)] = STOP
        first = state.steps == 0
        state.steps[rows] += 1
        state.last_actions[rows] = actions[rows]
        return Decision(first, poses, actions, choice, goals, waypoints, state.plans)

    def global_situation(self, state: AgentState, observation: Observation) -> GlobalSituation:
        mapped_m = window_corners(state.maps.grids.written, state.maps.grids.cell_m)
        progress = state.task_goals, state.steps, state.plans.goals, observation
        return GlobalSituation(state.terrain, state.maps.poses, mapped_m, state.rngs, self.sample_actions, *progress)

    def local_situation(self, state: AgentState, observation: Observation, waypoints: Waypoints) -> LocalSituation:
        rngs = state.rngs if self.sample_actions else None
        return LocalSituation(observation, waypoints, state.steps, state.memory, rngs)
