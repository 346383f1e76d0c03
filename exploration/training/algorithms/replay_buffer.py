"""The replay buffer from which the mapper's networks are trained."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from mapper.devices import to_device
from policies.networks.distributions import ArraySpec


class _Ring:
    """The slots of a buffer in which each new example replaces the oldest one."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._num_added = 0

    def __len__(self) -> int:
        return min(self._num_added, self._capacity)

    def _take_slots(self, examples: Mapping[str, np.ndarray]) -> np.ndarray:
        """Count a batch of examples as added, and return the slots for them."""
        num_examples = len(next(iter(examples.values())))
        slots = (self._num_added + np.arange(num_examples)) % self._capacity
        self._num_added += num_examples
        return slots


class ReplayBuffer(_Ring):
    """A ring buffer of training examples, in which each new example replaces the oldest one.

    Args:
        spec: The shape and dtype of each named array of one example.
        capacity: How many examples the buffer holds.
    """

    def __init__(self, spec: Mapping[str, ArraySpec], capacity: int) -> None:
        super().__init__(capacity)
        self._arrays: dict[str, np.ndarray] = {
            name: np.zeros((capacity, *shape), dtype) for name, (shape, dtype) in spec.items()
        }

    @property
    def nbytes(self) -> int:
        """The memory that the buffer takes once it is full, in bytes."""
        return sum(array.nbytes for array in self._arrays.values())

    def add(self, examples: Mapping[str, np.ndarray]) -> None:
        """Add a batch of examples, given as an array [example, ...] for each name of the spec."""
        slots = self._take_slots(examples)
        for name, array in self._arrays.items():
            array[slots] = examples[name]

    def sample(self, batch_size: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Return a batch of examples, drawn uniformly and with replacement."""
        slots = rng.integers(len(self), size=batch_size)
        return {name: array[slots] for name, array in self._arrays.items()}


class DeviceReplayBuffer(_Ring):
    """A `ReplayBuffer` in a GPU's memory. An example travels there once, however often it is drawn.

    Args:
        spec: The shape and dtype of each named array of one example.
        capacity: How many examples the buffer holds.
        device: The GPU.
    """

    def __init__(self, spec: Mapping[str, ArraySpec], capacity: int, device: torch.device) -> None:
        super().__init__(capacity)
        self._tensors = {
            name: to_device(np.zeros(shape, dtype), device).expand(capacity, *shape).clone()
            for name, (shape, dtype) in spec.items()
        }
        self._device = device

    @property
    def nbytes(self) -> int:
        """The GPU's memory that the buffer takes, in bytes."""
        return sum(tensor.nbytes for tensor in self._tensors.values())

    def add(self, examples: Mapping[str, np.ndarray]) -> None:
        """Add a batch of examples, given as an array [example, ...] for each name of the spec."""
        slots = to_device(self._take_slots(examples), self._device)
        for name, tensor in self._tensors.items():
            tensor[slots] = to_device(np.ascontiguousarray(examples[name]), self._device).to(tensor.dtype)

    def sample(self, batch_size: int, rng: np.random.Generator) -> dict[str, Tensor]:
        """Return the examples that a `ReplayBuffer` would draw, on the GPU."""
        slots = to_device(rng.integers(len(self), size=batch_size), self._device)
        return {name: tensor[slots] for name, tensor in self._tensors.items()}
