"""One recurrent network from observations to actions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import nn

from exploration.agents.acting import Decision, Observation
from exploration.runtime.stopwatch import Stopwatch
from mapper.errors import InputError
from mapper.frames import from_frame, range_and_bearing
from mapper.mapping import Mapper, MapState, MapUpdate
from mapper.robot import STOP, Robot
from policies.flat import FlatNetwork
from policies.flat.history import History
from policies.networks.actor_critic import PolicyOutput
from policies.networks.teammates import teammate_poses
from policies.planning.traffic import Traffic


@dataclass
class FlatState:
    maps: MapState | None
    poses: np.ndarray
    task_goals: np.ndarray
    memory: np.ndarray
    history: History
    rngs: list[np.random.Generator]
    steps: np.ndarray
    last_actions: np.ndarray


@dataclass
class FlatAgent:
    """The network never reads a map. A mapper, if there is one, corrects the pose and keeps a map to look at."""

    network: FlatNetwork
    robot: Robot
    mapper: Mapper | None = None
    sample_actions: bool = True
    team_size: int = 1

    @property
    def sensors(self) -> frozenset[str]:
        settings = self.network.settings
        return frozenset(settings.sensors).union(
            self.mapper.sensors if self.mapper else (), ["target"] * bool(settings.num_classes)
        )

    @property
    def networks(self) -> dict[str, nn.Module]:
        return {**(self.mapper.networks if self.mapper else {}), "flat": self.network}

    def new_state(self, rows: int) -> FlatState:
        maps, memory = self.mapper.new_state(rows) if self.mapper else None, (rows, self.network.memory_size)
        rngs = [np.random.default_rng(row) for row in range(rows)]
        poses, goals = np.zeros((rows, 3)), np.full((rows, 2), np.nan)
        return FlatState(
            maps,
            poses,
            goals,
            np.zeros(memory, np.float32),
            History(self.network, rows),
            rngs,
            *np.zeros((2, rows), np.int64),
        )

    def reset(self, state: FlatState, rows: np.ndarray, rngs: Sequence[np.random.Generator]) -> None:
        if state.maps:
            state.maps.reset(rows)
        state.task_goals[rows], state.last_actions[rows] = np.nan, STOP
        state.memory[rows] = state.steps[rows] = 0
        for row, rng in zip(rows, rngs):
            state.rngs[row] = rng

    def perceive(self, state: FlatState, observation: Observation, rows: np.ndarray) -> MapUpdate | None:
        update, poses, state.poses = None, observation["odometry"], state.poses.copy()
        if self.mapper and state.maps:
            pushed_m = Traffic(self.robot, self.team_size).pushed_m(state.poses, state.last_actions)
            update = self.mapper.update(state.maps, observation, pushed_m, rows)
            poses = update.pose.poses
        state.poses[rows] = poses[rows]
        fresh = rows[np.isnan(state.task_goals[rows, 0])]
        if self.network.settings.num_classes:  # like Habitat's, such a policy is told where it is from its start
            state.task_goals[fresh] = state.poses[fresh, :2]
        if self.network.settings.has_goal and len(fresh):
            if "goal" not in observation:
                raise InputError('A PointNav agent needs a "goal" (x, y) in its first observation.')
            state.task_goals[fresh] = from_frame(state.poses[fresh], observation["goal"][fresh])
        return update

    def decide(self, state: FlatState, observation: Observation, rows: np.ndarray, watch: Stopwatch) -> Decision:
        with watch("flat"):
            policy_output = self.choose(state, observation, rows)
        actions, first = np.full(len(state.steps), STOP), state.steps == 0
        actions[rows] = state.last_actions[rows] = self._moves(policy_output)
        state.memory[policy_output.rows] = policy_output.memory_after
        state.history.record(policy_output.inputs, policy_output.rows)
        state.steps[rows] += 1
        return Decision(first, state.poses, actions, policy_output)

    def choose(self, state: FlatState, observation: Observation, rows: np.ndarray) -> PolicyOutput:
        goals = np.column_stack(range_and_bearing(state.poses, state.task_goals))
        known = {"last_action": state.last_actions, "goal": goals}
        if "target" in self.network.input_spec:
            known["target"] = observation["target"]
        if "teammates" in self.network.input_spec:
            known["teammates"] = teammate_poses(state.poses, self.team_size)
        return self._choose_from(self.network.inputs(observation, rows, **known), state, rows)

    def _choose_from(self, now: dict[str, np.ndarray], state: FlatState, rows: np.ndarray) -> PolicyOutput:
        inputs = state.history.with_past(now, rows, state.steps[rows])
        return self.network.choose(rows, inputs, state.memory[rows], state.rngs if self.sample_actions else None)

    def _moves(self, policy_output: PolicyOutput) -> np.ndarray:
        return np.take(self.network.settings.actions, policy_output.actions)
