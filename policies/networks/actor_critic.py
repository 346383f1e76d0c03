"""What every learned policy is to the trainer, and how its actions are drawn."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mapper.devices import queue_to_host, to_device
from policies.networks.distributions import ArraySpec, Distribution


class Beliefs(NamedTuple):
    """For auxiliary tasks: the belief that each teaches, and the embedding of what was seen; [time, batch, ...]."""

    per_task: Sequence[Tensor]
    embeddings: Tensor
    #: Of each belief's part in the policy, if that is learned.
    log_weights: Tensor | None = None


class Prediction(NamedTuple):
    logits: Tensor  # [time, batch, output], for the network's distribution
    values: Tensor  # [time, batch]
    memory: Tensor  # [batch, memory_size], after the last step
    #: If a value is learned as a histogram.
    value_logits: Tensor | None = None
    beliefs: Beliefs | None = None


@dataclass(frozen=True)
class PolicyOutput:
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
    """A distribution over actions, and a value. Inputs arrive in the compact types of `input_spec`."""

    input_spec: dict[str, ArraySpec]
    #: Inputs that only the critic reads, and only in training.
    critic_spec: Mapping[str, ArraySpec] = MappingProxyType({})
    memory_size: int = 0

    def __init__(self, distribution: Distribution) -> None:
        super().__init__()
        self.distribution = distribution

    def forward(self, inputs: Mapping[str, Tensor], memory: Tensor, starts: Tensor) -> Prediction:
        """Inputs are [time, batch, ...]. The memory is cleared wherever `starts` [time, batch] is true."""
        raise NotImplementedError

    def value_errors(self, value_logits: Tensor, returns: Tensor) -> Tensor:
        """The loss of each value, for a network that predicts `value_logits`."""
        raise NotImplementedError

    @property
    def device(self) -> torch.device:
        return self._some_weights[0].device

    @cached_property
    def _some_weights(self) -> list[Tensor]:
        """Finding one is slow, and each stays the same object when it is moved."""
        return [next(self.parameters())]

    def choose(
        self,
        rows: np.ndarray,
        inputs: Mapping[str, np.ndarray],
        memory: np.ndarray | None = None,
        rngs: Sequence[np.random.Generator] | None = None,
    ) -> PolicyOutput:
        """One step. Each row samples from its own stream in `rngs`; without them, the likeliest action is taken."""
        memory = np.zeros((len(rows), self.memory_size), np.float32) if memory is None else memory
        device = self.device
        with torch.inference_mode():
            tensors = {name: to_device(array[None], device) for name, array in inputs.items()}
            starts = torch.zeros(1, len(rows), dtype=torch.bool, device=device)
            outputs, values, after, *_ = self(tensors, to_device(memory, device), starts)
            values, after = queue_to_host(values[0], after)  # they arrive while the draw waits for its own numbers
            actions, chosen, every = self.distribution.draw(
                outputs[0], None if rngs is None else [rngs[row] for row in rows]
            )
        return PolicyOutput(rows, inputs, memory, after.numpy(), actions, chosen, values.numpy(), every)
