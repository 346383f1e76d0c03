"""Replaying a network's forward pass as a CUDA graph.

A policy acts on a small batch, so a GPU spends most of a step waiting for Python to launch the next of some hundred
kernels. A graph records those launches once, and replays them all with one call.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Callable, NamedTuple

import numpy as np
import torch
from torch import Tensor

#: Takes tensors [batch, ...] by name, and returns tensors [batch, ...].
BatchFunction = Callable[[Mapping[str, Tensor]], tuple[Tensor, ...]]

# cuDNN and cuBLAS choose their kernels and allocate their workspaces in the first calls, which a graph cannot record.
_WARM_UP_CALLS = 3


class _Graph(NamedTuple):
    """A recorded call, with the tensors that each replay reads and writes."""

    launches: torch.cuda.CUDAGraph
    inputs: dict[str, Tensor]
    outputs: tuple[Tensor, ...]


class GraphedFunction:
    """Runs a function of a batch as a CUDA graph. Batches are padded to a power of two, with a graph for each.

    The function must treat the rows of a batch independently, and must not read a value from the GPU. Weights that it
    uses may change in place, but may not move.

    Args:
        function: What to record.
        device: The GPU on which it runs.
    """

    def __init__(self, function: BatchFunction, device: torch.device) -> None:
        self._function = function
        self._device = device
        self._graphs: dict[tuple[int, tuple[str, ...]], _Graph] = {}

    def __call__(self, arrays: Mapping[str, np.ndarray]) -> tuple[Tensor, ...]:
        """Return the function's outputs for arrays [batch, ...]. The next call overwrites them."""
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        batch_size = len(next(iter(tensors.values())))
        padded_size = 1 << (batch_size - 1).bit_length()
        key = (padded_size, tuple(tensors))
        with torch.cuda.device(self._device):
            if key not in self._graphs:
                self._graphs[key] = self._record(tensors, padded_size)
            graph = self._graphs[key]
            for name, tensor in tensors.items():
                graph.inputs[name][:batch_size].copy_(tensor.pin_memory(), non_blocking=True)
            graph.launches.replay()
        return tuple(output[:batch_size] for output in graph.outputs)

    def _record(self, examples: Mapping[str, Tensor], batch_size: int) -> _Graph:
        """Record a call on a batch of this size, whose rows have the shapes and types of the examples' rows."""
        inputs = {
            name: torch.zeros(batch_size, *example.shape[1:], dtype=example.dtype, device=self._device)
            for name, example in examples.items()
        }
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(_WARM_UP_CALLS):
                self._function(inputs)
        torch.cuda.current_stream().wait_stream(stream)

        launches = torch.cuda.CUDAGraph()
        # Other threads, such as nccl's watchdog, may go on using the GPU meanwhile.
        with torch.cuda.graph(launches, stream=stream, capture_error_mode="thread_local"):
            outputs = self._function(inputs)
        return _Graph(launches, inputs, outputs)
