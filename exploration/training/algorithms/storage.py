"""Where experience waits for its update, in compact types."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Callable

import numpy as np

from policies.networks.actor_critic import PolicyOutput
from policies.networks.distributions import ArraySpec

_NUMBER = ArraySpec((), np.int64)


class ReplayBuffer:
    """The latest `capacity` frames."""

    def __init__(self, spec: Mapping[str, ArraySpec], capacity: int) -> None:
        self._arrays: dict[str, np.ndarray] = {
            name: np.zeros((capacity, *shape), dtype) for name, (shape, dtype) in spec.items()
        }
        self._capacity, self._added = capacity, 0

    def __len__(self) -> int:
        return min(self._added, self._capacity)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self._arrays.values())

    def add(self, frames: Mapping[str, np.ndarray]) -> None:
        slots = self._added + np.arange(len(next(iter(frames.values()))))
        for name, array in self._arrays.items():
            array[slots % self._capacity] = frames[name]
        self._added += len(slots)

    def sample(self, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        slots = rng.integers(len(self), size=count)
        return {name: array[slots] for name, array in self._arrays.items()}


@dataclass(frozen=True)
class Rollouts:
    """Finished decisions, all [time, row, ...]. Rows have different lengths, so only `valid` entries count."""

    inputs: Mapping[str, np.ndarray]
    labels: Mapping[str, np.ndarray]
    memory: np.ndarray
    starts: np.ndarray
    actions: np.ndarray
    log_probabilities: np.ndarray
    rewards: np.ndarray
    advantages: np.ndarray
    returns: np.ndarray
    valid: np.ndarray


class RolloutStorage:
    """Holds decisions, which may last any number of steps. Each row has its own cursor.

    A decision is finished once the next is opened or its episode ends; until then it carries over an update.
    """

    def __init__(
        self,
        inputs: Mapping[str, ArraySpec],
        labels: Mapping[str, ArraySpec],
        memory_size: int,
        rows: int,
        steps: int,
        gamma: float,
        action: ArraySpec = _NUMBER,
    ) -> None:
        def zeros(dtype: type, *shape: int) -> np.ndarray:
            # Room for a decision at every step. Time comes first, so the slots that stay empty take no real memory.
            self._arrays.append(np.zeros((steps + 2, rows, *shape), dtype))
            return self._arrays[-1]

        self._arrays: list[np.ndarray] = []
        self._gamma, self._counts = gamma, np.zeros(rows, np.int64)
        self._inputs = {name: zeros(dtype, *shape) for name, (shape, dtype) in inputs.items()}
        self._labels = {name: zeros(dtype, *shape) for name, (shape, dtype) in labels.items()}
        self._memory = zeros(np.float32, memory_size)
        self._actions, self._durations = zeros(action.dtype, *action.shape), zeros(np.int64)
        self._log_probabilities, self._values = zeros(np.float32), zeros(np.float32)
        self._rewards, self._final_values = zeros(np.float32), zeros(np.float32)
        self._starts, self._ends = zeros(np.bool_), zeros(np.bool_)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self._arrays)

    @property
    def finished(self) -> np.ndarray:
        """The number of finished decisions in each row."""
        last_ended = self._ends[self._counts - 1, np.arange(len(self._counts))]
        return np.maximum(self._counts - ~last_ended, 0)

    def have_open(self, rows: np.ndarray) -> np.ndarray:
        """Those of `rows` with a decision that has not ended."""
        return rows[(self._counts[rows] > 0) & ~self._ends[self._counts[rows] - 1, rows]]

    def open(
        self, policy_output: PolicyOutput, starts: np.ndarray, labels: Mapping[str, np.ndarray] | None = None
    ) -> None:
        slots = self._counts[policy_output.rows], policy_output.rows
        for name, array in self._inputs.items():
            array[slots] = policy_output.inputs[name]
        for name, array in self._labels.items():
            array[slots] = labels[name] if labels else 0
        self._memory[slots], self._starts[slots] = policy_output.memory_before, starts
        self._actions[slots], self._log_probabilities[slots] = policy_output.actions, policy_output.log_probabilities
        self._values[slots] = policy_output.values
        self._rewards[slots] = self._durations[slots] = self._ends[slots] = 0
        self._counts[policy_output.rows] += 1

    def credit(self, rows: np.ndarray, rewards: np.ndarray) -> None:
        """One more step has passed under the open decisions of `rows`."""
        slots = self._counts[rows] - 1, rows
        self._rewards[slots] += self._gamma ** self._durations[slots] * rewards
        self._durations[slots] += 1

    def end(self, rows: np.ndarray, final_values: np.ndarray | float) -> None:
        """Their episodes are over. What would have followed is worth 0 after a real ending, not after a time limit."""
        slots = self._counts[rows] - 1, rows
        self._ends[slots], self._final_values[slots] = True, final_values

    def label_last(self, row: int, count: int, labels: Mapping[str, Any]) -> None:
        """Of a row's last `count` decisions, those that no update has taken yet."""
        for name, value in labels.items():
            self._labels[name][max(self._counts[row] - count, 0) : self._counts[row], row] = value

    def revalue(self, value_of: Callable[[Mapping[str, np.ndarray]], np.ndarray]) -> None:
        """Value all decisions at once, from their inputs."""
        held = np.arange(len(self._values))[:, None] < self._counts
        self._values[held] = value_of({name: array[held] for name, array in self._inputs.items()})

    def take(self, gae_lambda: float, reward_scale: float = 1.0, reward_limit: float = np.inf) -> Rollouts:
        """Remove the finished decisions, and return them with their advantages."""
        finished = self.finished
        length = finished.max()
        valid = np.arange(length)[:, None] < finished
        discounts = self._gamma ** self._durations[:length]
        next_values = np.where(self._ends[:length], self._final_values[:length], self._values[1 : length + 1])
        rewards = (self._rewards[:length] * reward_scale).clip(-reward_limit, reward_limit)
        errors = (rewards + discounts * next_values - self._values[:length]) * valid
        advantages = np.zeros((length + 1, len(finished)), np.float32)
        for time in reversed(range(length)):
            carried = discounts[time] * gae_lambda * ~self._ends[time] * valid[time]
            advantages[time] = errors[time] + carried * advantages[time + 1]
        rollouts = Rollouts(
            inputs={name: array[:length].copy() for name, array in self._inputs.items()},
            labels={name: array[:length].copy() for name, array in self._labels.items()},
            memory=self._memory[:length].copy(),
            starts=self._starts[:length].copy(),
            actions=self._actions[:length].copy(),
            log_probabilities=self._log_probabilities[:length].copy(),
            rewards=self._rewards[:length].copy(),
            advantages=advantages[:length],
            returns=advantages[:length] + self._values[:length],
            valid=valid,
        )
        for array in self._arrays:
            array[0] = array[finished, np.arange(len(finished))]
        self._counts -= finished
        return rollouts
