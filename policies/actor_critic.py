"""What every learned policy is to the trainer, and how its actions are drawn."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn


class ArraySpec(NamedTuple):
    shape: tuple[int, ...]
    dtype: type


class Prediction(NamedTuple):
    logits: Tensor  # [time, batch, action]
    values: Tensor  # [time, batch]
    memory: Tensor  # [batch, memory_size], after the last step


@dataclass(frozen=True)
class Choice:
    """What a network was shown and what it chose, with one entry for each of `rows`."""

    rows: np.ndarray
    inputs: Mapping[str, np.ndarray]
    memory_before: np.ndarray
    memory_after: np.ndarray
    actions: np.ndarray
    log_probabilities: np.ndarray
    values: np.ndarray
    #: Of every action, [row, action].
    all_log_probabilities: np.ndarray | None = None


class ActorCritic(nn.Module):
    """A distribution over discrete actions, and a value. Inputs arrive in the compact types of `input_spec`."""

    input_spec: dict[str, ArraySpec]
    #: Inputs that only the critic reads, and only in training.
    critic_spec: Mapping[str, ArraySpec] = MappingProxyType({})
    memory_size: int = 0

    def forward(self, inputs: Mapping[str, Tensor], memory: Tensor, starts: Tensor) -> Prediction:
        """Inputs are [time, batch, ...]. The memory is cleared wherever `starts` [time, batch] is true."""
        raise NotImplementedError

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def choose(
        self,
        rows: np.ndarray,
        inputs: Mapping[str, np.ndarray],
        memory: np.ndarray | None = None,
        rngs: Sequence[np.random.Generator] | None = None,
    ) -> Choice:
        """One step. Each row samples from its own stream in `rngs`; without them, the likeliest action is taken."""
        memory = np.zeros((len(rows), self.memory_size), np.float32) if memory is None else memory
        device = self.device
        with torch.inference_mode():
            tensors = {name: torch.from_numpy(array[None]).to(device) for name, array in inputs.items()}
            starts = torch.zeros(1, len(rows), dtype=torch.bool, device=device)
            logits, values, after = self(tensors, torch.from_numpy(memory).to(device), starts)
            log_probabilities = logits[0].log_softmax(-1).cpu().numpy()
        if rngs is None:
            actions = log_probabilities.argmax(axis=1)
        else:
            cumulative = np.exp(log_probabilities).cumsum(axis=1, dtype=np.float64)
            draws = np.array([rngs[row].random() for row in rows]) * cumulative[:, -1]
            actions = (cumulative < draws[:, None]).sum(axis=1)
        chosen = log_probabilities[np.arange(len(rows)), actions]
        after_memory, worths = after.cpu().numpy(), values[0].cpu().numpy()
        return Choice(rows, inputs, memory, after_memory, actions, chosen, worths, log_probabilities)
