"""PPO's rollout storage, and generalised advantage estimation (GAE; Schulman et al., 2016).

A decision is one output of a policy. It may last any number of environment steps: a local policy decides at every
step, but a global policy's goal stands for many. Rewards and values are discounted by the steps that a decision
lasted, as in a semi-Markov decision process. A row is one robot of the batch.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Callable

import numpy as np

from policies.networks.actor_critic import PolicyOutput
from policies.networks.distributions import ArraySpec

_DISCRETE_ACTION = ArraySpec((), np.int64)


@dataclass(frozen=True)
class RolloutBatch:
    """The finished decisions that one update learns from. Every array is [time, row, ...].

    Attributes:
        inputs: What the network was shown, by name.
        labels: The targets of extra loss terms, by name.
        memory: The recurrent state before each decision. Its last axis is empty for a feed-forward network.
        starts: Whether each decision was the first of its episode.
        actions: The actions that were taken.
        log_probabilities: The log probability of each action, under the policy that took it.
        rewards: The discounted sum of the rewards during each decision, before any normalisation.
        advantages: The advantage of each decision, by GAE.
        returns: The critic's targets, which are the advantages plus the values that it had predicted.
        valid: Which entries are real. Rows have different numbers of decisions, and the shorter ones are padded.
    """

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
    """Holds each row's decisions until the next update, in the compact dtypes that the network takes.

    A decision is open while it collects rewards. It is finished once the row's next decision is added or its episode
    ends. An open decision stays in the storage across an update.

    Args:
        inputs: The shape and dtype of each of the network's inputs, for one decision.
        labels: The same for the targets of extra loss terms.
        memory_size: The length of the network's recurrent state, or 0.
        num_rows: The number of robots.
        num_steps: The most environment steps between two updates.
        gamma: The discount per environment step.
        action: The shape and dtype of an action.
    """

    def __init__(
        self,
        inputs: Mapping[str, ArraySpec],
        labels: Mapping[str, ArraySpec],
        memory_size: int,
        num_rows: int,
        num_steps: int,
        gamma: float,
        action: ArraySpec = _DISCRETE_ACTION,
    ) -> None:
        self._gamma = gamma
        self._num_decisions = np.zeros(num_rows, np.int64)
        # There is room for a decision at every step, one that is carried over, and a slot after the last to read from.
        # Time is the first axis, so the slots that stay empty lie together and take no real memory.
        self._slots_shape = (num_steps + 2, num_rows)
        self._all_arrays: list[np.ndarray] = []

        self._inputs = {name: self._allocate(spec.dtype, spec.shape) for name, spec in inputs.items()}
        self._labels = {name: self._allocate(spec.dtype, spec.shape) for name, spec in labels.items()}
        self._memory = self._allocate(np.float32, (memory_size,))
        self._actions = self._allocate(action.dtype, action.shape)
        self._duration_steps = self._allocate(np.int64)
        self._log_probabilities = self._allocate(np.float32)
        self._values = self._allocate(np.float32)
        self._rewards = self._allocate(np.float32)
        self._bootstrap_values = self._allocate(np.float32)
        self._starts = self._allocate(np.bool_)
        self._ends = self._allocate(np.bool_)

    @property
    def nbytes(self) -> int:
        """The memory that the storage would take if it were full, in bytes."""
        return sum(array.nbytes for array in self._all_arrays)

    @property
    def num_finished(self) -> np.ndarray:
        """The number of finished decisions in each row."""
        all_rows = np.arange(len(self._num_decisions))
        last_has_ended = self._ends[self._last_slots(all_rows)]
        return np.maximum(np.where(last_has_ended, self._num_decisions, self._num_decisions - 1), 0)

    def rows_with_open_decision(self, rows: np.ndarray) -> np.ndarray:
        """Return those of `rows` that have a decision which is still collecting rewards."""
        has_decision = self._num_decisions[rows] > 0
        return rows[has_decision & ~self._ends[self._last_slots(rows)]]

    def add_decisions(
        self, policy_output: PolicyOutput, starts: np.ndarray, labels: Mapping[str, np.ndarray] | None = None
    ) -> None:
        """Open a decision in each row of `policy_output`, which finishes the one before it.

        Args:
            policy_output: What the network was shown and what it chose.
            starts: For each of those rows, whether the decision is the first of its episode.
            labels: For each of those rows, the targets of extra loss terms. Without them, the labels are zero.
        """
        rows = policy_output.rows
        slots = (self._num_decisions[rows], rows)
        for name, array in self._inputs.items():
            array[slots] = policy_output.inputs[name]
        for name, array in self._labels.items():
            array[slots] = labels[name] if labels else 0
        self._memory[slots] = policy_output.memory_before
        self._starts[slots] = starts
        self._actions[slots] = policy_output.actions
        self._log_probabilities[slots] = policy_output.log_probabilities
        self._values[slots] = policy_output.values
        self._rewards[slots] = 0
        self._duration_steps[slots] = 0
        self._ends[slots] = False
        self._num_decisions[rows] += 1

    def add_rewards(self, rows: np.ndarray, rewards: np.ndarray) -> None:
        """Count one more environment step towards the open decision of each of `rows`, with its reward."""
        slots = self._last_slots(rows)
        self._rewards[slots] += self._gamma ** self._duration_steps[slots] * rewards
        self._duration_steps[slots] += 1

    def end_episodes(self, rows: np.ndarray, bootstrap_values: np.ndarray | float) -> None:
        """Finish the open decisions of rows whose episodes are over.

        Args:
            rows: Those rows.
            bootstrap_values: The value of what would have followed. It is 0 if the episode has terminated, and the
                critic's value of the last state if a time limit has truncated it.
        """
        slots = self._last_slots(rows)
        self._ends[slots] = True
        self._bootstrap_values[slots] = bootstrap_values

    def label_last(self, row: int, count: int, labels: Mapping[str, Any]) -> None:
        """Set the labels of a row's last `count` decisions, or of as many of them as no update has taken yet."""
        end = self._num_decisions[row]
        start = max(end - count, 0)
        for name, value in labels.items():
            self._labels[name][start:end, row] = value

    def recompute_values(self, critic: Callable[[Mapping[str, np.ndarray]], np.ndarray]) -> None:
        """Replace the values of all decisions by `critic(inputs)`, where each input is [decision, ...]."""
        is_filled = np.arange(len(self._values))[:, None] < self._num_decisions
        self._values[is_filled] = critic({name: array[is_filled] for name, array in self._inputs.items()})

    def take_finished(self, gae_lambda: float, reward_scale: float = 1.0, reward_limit: float = np.inf) -> RolloutBatch:
        """Remove the finished decisions from the storage, and return them with their advantages.

        Args:
            gae_lambda: GAE's lambda, per decision.
            reward_scale: The factor by which rewards are multiplied for the advantages and the returns.
            reward_limit: The size to which the scaled rewards are clipped.
        """
        num_finished = self.num_finished
        length = num_finished.max()
        valid = np.arange(length)[:, None] < num_finished
        scaled_rewards = (self._rewards[:length] * reward_scale).clip(-reward_limit, reward_limit)
        advantages = self._estimate_advantages(scaled_rewards, valid, gae_lambda)
        batch = RolloutBatch(
            inputs={name: array[:length].copy() for name, array in self._inputs.items()},
            labels={name: array[:length].copy() for name, array in self._labels.items()},
            memory=self._memory[:length].copy(),
            starts=self._starts[:length].copy(),
            actions=self._actions[:length].copy(),
            log_probabilities=self._log_probabilities[:length].copy(),
            rewards=self._rewards[:length].copy(),
            advantages=advantages,
            returns=advantages + self._values[:length],
            valid=valid,
        )

        # Each row's open decision, if it has one, moves to the front.
        open_slots = (num_finished, np.arange(len(num_finished)))
        for array in self._all_arrays:
            array[0] = array[open_slots]
        self._num_decisions -= num_finished
        return batch

    def _estimate_advantages(self, rewards: np.ndarray, valid: np.ndarray, gae_lambda: float) -> np.ndarray:
        """Return the advantages [time, row] of the first decisions, given their rewards, by GAE."""
        length, num_rows = valid.shape
        ends = self._ends[:length]
        discounts = self._gamma ** self._duration_steps[:length]
        next_values = np.where(ends, self._bootstrap_values[:length], self._values[1 : length + 1])
        td_errors = np.where(valid, rewards + discounts * next_values - self._values[:length], 0)
        # The share of the next decision's advantage that each one inherits. None crosses the end of an episode.
        trace_decays = np.where(valid & ~ends, discounts * gae_lambda, 0)
        advantages = np.zeros((length + 1, num_rows), np.float32)
        for time in reversed(range(length)):
            advantages[time] = td_errors[time] + trace_decays[time] * advantages[time + 1]
        return advantages[:length]

    def _last_slots(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the index (time, row) of the latest decision in each of `rows`."""
        return self._num_decisions[rows] - 1, rows

    def _allocate(self, dtype: type, shape: tuple[int, ...] = ()) -> np.ndarray:
        """Return a new array [time, row, *shape] of zeros that belongs to the storage."""
        array: np.ndarray = np.zeros((*self._slots_shape, *shape), dtype)
        self._all_arrays.append(array)
        return array
