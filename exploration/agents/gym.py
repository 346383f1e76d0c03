"""A flat policy in any Gymnasium environment: named arrays in, and a discrete or continuous action out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import nn

from exploration.agents.acting import Decision, Observation, RandomStreams
from exploration.runtime.stopwatch import Stopwatch
from policies.flat.arrays import ArrayNetwork
from policies.flat.history import History
from policies.networks.actor_critic import PolicyOutput

_NO_POSES = np.zeros((0, 3))


@dataclass
class GymState:
    """All that a batch of Gymnasium agents remembers within an episode.

    Attributes:
        memory: The network's recurrent hidden state [row, memory_size].
        history: The latest frames, for a network that stacks them.
        rngs: Each row's random generator.
        steps: How many actions each row has taken in its episode.
        last_actions: Each row's latest action, as it was drawn.
    """

    memory: np.ndarray
    history: History
    rngs: RandomStreams
    steps: np.ndarray
    last_actions: np.ndarray

    @property
    def poses(self) -> np.ndarray:
        """An array with no rows, since a Gymnasium environment has no poses."""
        return _NO_POSES

    @property
    def maps(self) -> None:
        """Always None."""
        return None


@dataclass
class GymAgent:
    """An agent for environments that have no robot of ours. `Actor` describes its methods' arguments.

    Attributes:
        network: The policy.
        sample_actions: Whether the network samples its actions. Otherwise it takes the most likely ones.
        mapper: Always None.
        sensors: Always empty, since the environment decides what is observed.
    """

    network: ArrayNetwork
    sample_actions: bool = True
    mapper: None = None
    sensors: frozenset[str] = frozenset()

    @property
    def networks(self) -> dict[str, nn.Module]:
        """The policy, under the name "flat"."""
        return {"flat": self.network}

    def new_state(self, num_robots: int) -> GymState:
        """Return the state for a batch of this many environments."""
        action_spec = self.network.distribution.spec
        return GymState(
            memory=np.zeros((num_robots, self.network.memory_size), np.float32),
            history=History(self.network, num_robots),
            rngs=RandomStreams(num_robots),
            steps=np.zeros(num_robots, np.int64),
            last_actions=np.zeros((num_robots, *action_spec.shape), action_spec.dtype),
        )

    def reset(self, state: GymState, rows: np.ndarray, rngs: Sequence[np.random.Generator]) -> None:
        """Start a new episode for `rows`, each with its own random generator."""
        state.memory[rows] = 0
        state.rngs.reset(rows, rngs)
        state.steps[rows] = 0

    def perceive(self, state: GymState, observation: Observation, rows: np.ndarray) -> None:
        """Do nothing, since there is no pose or map to update."""

    def decide(self, state: GymState, observation: Observation, rows: np.ndarray, watch: Stopwatch) -> Decision:
        """Run the network for `rows`, and return its actions within the environment's bounds."""
        with watch("flat"):
            policy_output = self.choose(state, observation, rows)
        first = state.steps == 0
        state.memory[rows] = policy_output.memory_after
        state.history.record(policy_output.inputs, rows)
        state.steps[rows] += 1
        state.last_actions[rows] = policy_output.actions
        actions = self.network.distribution.bounded(state.last_actions.copy())
        return Decision(first=first, poses=state.poses, actions=actions, policy_output=policy_output)

    def choose(self, state: GymState, observation: Observation, rows: np.ndarray) -> PolicyOutput:
        """Run the network for `rows` without advancing its memory. Training uses this to ask for a state's value."""
        inputs = state.history.with_past(self.network.inputs(observation, rows), rows, state.steps[rows])
        rngs = state.rngs if self.sample_actions else None
        return self.network.choose(rows, inputs, state.memory[rows], rngs)
