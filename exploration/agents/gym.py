"""A flat policy in an environment that is not ours: any arrays in, any action out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import nn

from exploration.agents.acting import Decision, Observation
from exploration.runtime.stopwatch import Stopwatch
from policies.flat.arrays import ArrayNetwork
from policies.flat.history import History
from policies.networks.actor_critic import PolicyOutput


@dataclass
class GymState:
    """It knows nothing of poses and maps, so those stay blank."""

    memory: np.ndarray
    history: History
    rngs: list[np.random.Generator]
    steps: np.ndarray
    last_actions: np.ndarray
    poses: np.ndarray
    maps: None = None


@dataclass
class GymAgent:
    network: ArrayNetwork
    sample_actions: bool = True
    mapper: None = None
    sensors: frozenset[str] = frozenset()

    @property
    def networks(self) -> dict[str, nn.Module]:
        return {"flat": self.network}

    def new_state(self, rows: int) -> GymState:
        memory, rngs = np.zeros((rows, self.network.memory_size), np.float32), map(np.random.default_rng, range(rows))
        (shape, dtype), history = self.network.distribution.spec, History(self.network, rows)
        return GymState(
            memory, history, list(rngs), np.zeros(rows, np.int64), np.zeros((rows, *shape), dtype), np.zeros((rows, 3))
        )

    def reset(self, state: GymState, rows: np.ndarray, rngs: Sequence[np.random.Generator]) -> None:
        state.memory[rows] = state.steps[rows] = 0
        for row, rng in zip(rows, rngs):
            state.rngs[row] = rng

    def perceive(self, state: GymState, observation: Observation, rows: np.ndarray) -> None:
        """It keeps no map."""

    def decide(self, state: GymState, observation: Observation, rows: np.ndarray, watch: Stopwatch) -> Decision:
        with watch("flat"):
            policy_output, first = self.choose(state, observation, rows), state.steps == 0
        state.history.record(policy_output.inputs, rows)
        state.memory[rows], state.last_actions[rows] = policy_output.memory_after, policy_output.actions
        state.steps[rows] += 1
        return Decision(first, state.poses, self.network.distribution.bounded(state.last_actions.copy()), policy_output)

    def choose(self, state: GymState, observation: Observation, rows: np.ndarray) -> PolicyOutput:
        inputs = state.history.with_past(self.network.inputs(observation, rows), rows, state.steps[rows])
        return self.network.choose(rows, inputs, state.memory[rows], state.rngs if self.sample_actions else None)
