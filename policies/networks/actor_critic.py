"""The interface between every learned policy and the trainer."""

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
from policies.networks.cuda_graphs import GraphedFunction
from policies.networks.distributions import ArraySpec, Distribution

# The hidden state travels beside the inputs under this name, which has a space so that no input shares it.
_MEMORY = "hidden state"


class Beliefs(NamedTuple):
    """What auxiliary tasks need from a forward pass. A belief is the output of a recurrent layer.

    Attributes:
        per_task: The belief [time, batch, hidden] that each auxiliary task trains.
        embeddings: The embedding [time, batch, width] of each observation.
        log_weights: The log of each belief's weight in the fused belief, [time, batch, task], if fusion is learned.
    """

    per_task: Sequence[Tensor]
    embeddings: Tensor
    log_weights: Tensor | None = None


class Prediction(NamedTuple):
    """The result of an actor-critic network's forward pass.

    Attributes:
        logits: The parameters [time, batch, output] of the network's action distribution.
        values: The estimated returns [time, batch].
        memory: The recurrent hidden state [batch, memory_size] after the last step.
        value_logits: The logits [time, batch, bin] of the value, if it is learned as a histogram.
        beliefs: The inputs of the auxiliary tasks, if the network has a recurrent layer for them to train.
    """

    logits: Tensor
    values: Tensor
    memory: Tensor
    value_logits: Tensor | None = None
    beliefs: Beliefs | None = None


@dataclass(frozen=True)
class PolicyOutput:
    """One step of a policy, as the rollout storage keeps it. Every array has one entry for each of `rows`.

    Attributes:
        rows: The robots, as rows of the batch, for which the policy acted.
        inputs: The network's inputs, in the types of its `input_spec`.
        memory_before: The recurrent hidden state [row, memory_size] before the step.
        memory_after: The recurrent hidden state after the step.
        actions: The actions as they were drawn, before `Distribution.bounded`.
        log_probabilities: The log-probability of each drawn action.
        values: The critic's estimates of the return.
        all_log_probabilities: The log-probabilities [row, action] of all actions, if they are discrete.
    """

    rows: np.ndarray
    inputs: Mapping[str, np.ndarray]
    memory_before: np.ndarray
    memory_after: np.ndarray
    actions: np.ndarray
    log_probabilities: np.ndarray
    values: np.ndarray
    all_log_probabilities: np.ndarray | None = None


class ActorCritic(nn.Module):
    """A network that predicts a distribution over actions, and a value.

    A subclass sets `input_spec` and implements `forward`.

    Args:
        distribution: Turns the network's outputs into actions.

    Attributes:
        input_spec: The shape and type of each input, for one robot at one step. The rollout storage keeps inputs in
            these types, so they should be compact (uint8 for an image), and `forward` converts them.
        critic_spec: The same for inputs that only the critic reads, and only in training.
        memory_size: The length of the recurrent hidden state, or 0 for a network without one.
    """

    input_spec: dict[str, ArraySpec]
    critic_spec: Mapping[str, ArraySpec] = MappingProxyType({})
    memory_size: int = 0
    _graphed_step: GraphedFunction | None = None

    def __init__(self, distribution: Distribution) -> None:
        super().__init__()
        self.distribution = distribution

    def forward(self, inputs: Mapping[str, Tensor], memory: Tensor, starts: Tensor) -> Prediction:
        """Run the network over a batch of sequences.

        Args:
            inputs: A tensor [time, batch, ...] for each name in `input_spec`.
            memory: The recurrent hidden state [batch, memory_size] before the first step.
            starts: Booleans [time, batch] that mark an episode's first step, before which the memory is cleared.

        Returns:
            The action distribution's parameters and the value at every step, and the last hidden state.
        """
        raise NotImplementedError

    def value_errors(self, value_logits: Tensor, returns: Tensor) -> Tensor:
        """Return the loss of each value against its return. Only a network that predicts `value_logits` needs this."""
        raise NotImplementedError

    @property
    def device(self) -> torch.device:
        """The device that holds the weights."""
        return self._first_parameter[0].device

    @cached_property
    def _first_parameter(self) -> list[Tensor]:
        """The first parameter, in a list so that it cannot be taken for a parameter of this module itself.

        Walking the modules to find it is slow. It can be cached, since it stays the same object on another device.
        """
        return [next(self.parameters())]

    def act_by_cuda_graph(self) -> None:
        """Make `choose` replay `forward` as a CUDA graph. The weights must be on their GPU already, and stay there."""
        self._graphed_step = GraphedFunction(self._step, self.device)

    def _step(self, tensors: Mapping[str, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """Return the logits, the values and the new memory, for one step's inputs and memory, all [batch, ...]."""
        memory = tensors[_MEMORY]
        sequences = {name: tensor[None] for name, tensor in tensors.items() if name != _MEMORY}
        starts = torch.zeros(1, len(memory), dtype=torch.bool, device=self.device)
        prediction = self(sequences, memory, starts)
        return prediction.logits[0], prediction.values[0], prediction.memory

    def choose(
        self,
        rows: np.ndarray,
        inputs: Mapping[str, np.ndarray],
        memory: np.ndarray | None = None,
        rngs: Sequence[np.random.Generator] | None = None,
    ) -> PolicyOutput:
        """Run the network for one step, without gradients, and draw an action for each of `rows`.

        Args:
            rows: The robots to act for, as rows of the batch.
            inputs: An array [len(rows), ...] for each name in `input_spec`.
            memory: The recurrent hidden state [len(rows), memory_size]. The default is zeros.
            rngs: A random generator for every row of the whole batch, so that a robot's actions do not depend on the
                other robots. With None, the most likely actions are taken.

        Returns:
            The actions, and all else that training needs from this step.
        """
        if memory is None:
            memory = np.zeros((len(rows), self.memory_size), np.float32)
        row_rngs = None if rngs is None else [rngs[row] for row in rows]
        arrays = {**inputs, _MEMORY: memory}
        with torch.inference_mode():
            if self._graphed_step is None:
                device = self.device
                tensors = {name: to_device(array, device) for name, array in arrays.items()}
                logits, values, memory_after = self._step(tensors)
            else:
                logits, values, memory_after = self._graphed_step(arrays)
            # These copies are not waited for here. They are complete once `draw` has waited for its own.
            values, memory_after = queue_to_host(values, memory_after)
            draw = self.distribution.draw(logits, row_rngs)
        return PolicyOutput(
            rows=rows,
            inputs=inputs,
            memory_before=memory,
            memory_after=memory_after.numpy(),
            actions=draw.actions,
            log_probabilities=draw.log_probabilities,
            values=values.numpy(),
            all_log_probabilities=draw.all_log_probabilities,
        )
