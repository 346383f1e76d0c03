"""The flat agent: one recurrent network from observations to actions, as in DD-PPO."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import nn

from exploration.agents.acting import Decision, Observation, RandomStreams
from exploration.agents.task_state import TaskState
from exploration.agents.traffic import TrafficRules
from exploration.runtime.stopwatch import Stopwatch
from mapper.errors import InputError
from mapper.frames import range_and_bearing
from mapper.mapping import Mapper
from mapper.records import MapState, MapUpdate
from mapper.robot import STOP
from policies.flat import FlatNetwork
from policies.flat.history import History
from policies.networks.actor_critic import PolicyOutput
from policies.networks.teammates import teammate_poses


@dataclass
class FlatState:
    """All that a batch of flat agents remembers within an episode.

    Attributes:
        maps: The maps, if the agent has a mapper.
        poses: The estimated poses [robot, (x, y, yaw)], in the episode frame.
        task: The point whose range and bearing the network is told.
        memory: The network's recurrent hidden state [robot, memory_size].
        history: The latest frames, for a network that stacks them.
        rngs: Each robot's random generator.
        steps: How many actions each robot has taken in its episode.
        last_actions: Each robot's latest action, or STOP before its first.
    """

    maps: MapState | None
    poses: np.ndarray
    task: TaskState
    memory: np.ndarray
    history: History
    rngs: RandomStreams
    steps: np.ndarray
    last_actions: np.ndarray


@dataclass
class FlatAgent:
    """An agent whose network chooses every action, without reading a map. `Actor` describes its methods' arguments.

    Attributes:
        network: The policy.
        traffic: Knows the team's size, and keeps a collision with a teammate off the map.
        mapper: Corrects the odometry, and keeps a map to be scored and looked at. Training can do without one.
        sample_actions: Whether the network samples its actions. Otherwise it takes the most likely ones.
    """

    network: FlatNetwork
    traffic: TrafficRules
    mapper: Mapper | None = None
    sample_actions: bool = True

    @property
    def sensors(self) -> frozenset[str]:
        """The names of the readings that the network and the mapper need."""
        names = set(self.network.settings.sensors)
        if self.network.settings.num_classes:
            names.add("target")
        if self.mapper:
            names.update(self.mapper.sensors)
        return frozenset(names)

    @property
    def networks(self) -> dict[str, nn.Module]:
        """The mapper's networks, and the policy under the name "flat"."""
        mapper_networks = self.mapper.networks if self.mapper else {}
        return {**mapper_networks, "flat": self.network}

    def new_state(self, num_robots: int) -> FlatState:
        """Return the state of a batch of robots."""
        return FlatState(
            maps=self.mapper.new_state(num_robots) if self.mapper else None,
            poses=np.zeros((num_robots, 3)),
            task=TaskState(num_robots),
            memory=np.zeros((num_robots, self.network.memory_size), np.float32),
            history=History(self.network, num_robots),
            rngs=RandomStreams(num_robots),
            steps=np.zeros(num_robots, np.int64),
            last_actions=np.full(num_robots, STOP),
        )

    def reset(self, state: FlatState, rows: np.ndarray, rngs: Sequence[np.random.Generator]) -> None:
        """Start a new episode for `rows`, each with its own random generator."""
        if state.maps:
            state.maps.reset(rows)
        state.task.reset(rows)
        state.memory[rows] = 0
        state.rngs.reset(rows, rngs)
        state.steps[rows] = 0
        state.last_actions[rows] = STOP

    def perceive(self, state: FlatState, observation: Observation, rows: np.ndarray) -> MapUpdate | None:
        """Update the poses of `rows`, and their maps if there is a mapper."""
        map_update = None
        new_poses = observation["odometry"]
        if self.mapper and state.maps:
            pushed_m = self.traffic.pushed_m(state.poses, state.last_actions)
            map_update = self.mapper.update(state.maps, observation, pushed_m, rows)
            new_poses = map_update.pose.poses
        state.poses = state.poses.copy()  # the last decision still refers to the old array
        state.poses[rows] = new_poses[rows]
        self._read_goal(state, observation, rows)
        return map_update

    def decide(self, state: FlatState, observation: Observation, rows: np.ndarray, watch: Stopwatch) -> Decision:
        """Run the network for `rows`, and advance its memory."""
        with watch("flat"):
            policy_output = self.choose(state, observation, rows)
        actions = np.full(len(state.steps), STOP)
        actions[rows] = self._robot_actions(policy_output)
        first = state.steps == 0
        state.memory[policy_output.rows] = policy_output.memory_after
        state.history.record(policy_output.inputs, policy_output.rows)
        state.steps[rows] += 1
        state.last_actions[rows] = actions[rows]
        return Decision(first=first, poses=state.poses, actions=actions, policy_output=policy_output)

    def choose(self, state: FlatState, observation: Observation, rows: np.ndarray) -> PolicyOutput:
        """Run the network for `rows` without advancing its memory. Training uses this to ask for a state's value."""
        other_inputs = {
            "last_action": state.last_actions,
            "goal": np.column_stack(range_and_bearing(state.poses, state.task.goals)),
        }
        if "target" in self.network.input_spec:
            other_inputs["target"] = observation["target"]
        if "teammates" in self.network.input_spec:
            other_inputs["teammates"] = teammate_poses(state.poses, self.traffic.team_size)
        return self._run_network(state, self.network.inputs(observation, rows, **other_inputs), rows)

    def _read_goal(self, state: FlatState, observation: Observation, rows: np.ndarray) -> None:
        """Set the point whose range and bearing the network is told, for those of `rows` that have just started."""
        settings = self.network.settings
        starting = state.task.without_goal(rows)
        if settings.num_classes:
            # An object's position is unknown. Like Habitat's ObjectNav policy, this one is told where it started.
            state.task.goals[starting] = state.poses[starting, :2]
        elif settings.has_goal and len(starting):
            if "goal" not in observation:
                raise InputError('A PointNav agent needs a "goal" (x, y) in its first observation.')
            state.task.update(observation, state.poses, starting)

    def _run_network(self, state: FlatState, current_inputs: dict[str, np.ndarray], rows: np.ndarray) -> PolicyOutput:
        """Run the network for `rows`. `current_inputs` is already cut to those rows, while `state` covers the batch."""
        inputs = state.history.with_past(current_inputs, rows, state.steps[rows])
        rngs = state.rngs if self.sample_actions else None
        return self.network.choose(rows, inputs, state.memory[rows], rngs)

    def _robot_actions(self, policy_output: PolicyOutput) -> np.ndarray:
        """Return each robot's action, given the indices that the network drew."""
        return np.take(self.network.settings.actions, policy_output.actions)
