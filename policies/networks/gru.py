"""A GRU over whole sequences, for the CPU.

torch's own writes a gradient for the whole weight matrix at every step. This one takes it once, in a single product.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def gru_sequence(cell: nn.GRU, features: Tensor, memory: Tensor, starts: Tensor) -> Tensor:
    """The states [time, batch, hidden] of a single layer, which is cleared wherever `starts` [time, batch] is true."""
    input_weight, weight, input_bias, bias = cell.parameters()
    driven = F.linear(features, input_weight, input_bias).to(weight.dtype)
    with torch.autocast("cpu", enabled=False):
        return _Steps.apply(driven, memory, (~starts[..., None]).to(weight.dtype), weight, bias)


class _Steps(torch.autograd.Function):
    """`driven` is the input's part of the reset gate, the update gate and the candidate, side by side."""

    @staticmethod
    def forward(ctx: Any, driven: Tensor, state: Tensor, kept: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        size, transposed, steps = state.shape[1], weight.T.contiguous(), []
        for to_gates, to_candidate, keep in zip(*driven.split(2 * size, dim=2), kept):
            before = state * keep
            own_gates, own_candidate = torch.addmm(bias, before, transposed).split(2 * size, dim=1)
            reset, update = (to_gates + own_gates).sigmoid_().chunk(2, dim=1)
            candidate = torch.addcmul(to_candidate, reset, own_candidate).tanh_()
            state = candidate.lerp(before, update)
            steps.append((state, before, reset, update, candidate, own_candidate))
        states, *others = map(torch.stack, zip(*steps))
        ctx.save_for_backward(*others, kept, weight)
        return states

    @staticmethod
    def backward(ctx: Any, from_outputs: Tensor) -> tuple[Tensor | None, ...]:
        before, reset, update, candidate, own_candidate, kept, weight = ctx.saved_tensors
        # The slopes of a state against the three sums, [time, batch, 3, hidden].
        by_candidate = (1 - update) * (1 - candidate**2)
        by_gates = [by_candidate * own_candidate * reset * (1 - reset), (before - candidate) * update * (1 - update)]
        by_own = torch.stack([*by_gates, by_candidate * reset], dim=2)
        totals, carried = [], torch.zeros_like(before[0])
        for direct, slopes, passed, keep in reversed(list(zip(from_outputs, by_own, update, kept))):
            totals.append(total := direct + carried)
            carried = torch.addmm(total * passed, (slopes * total[:, None]).flatten(1), weight).mul_(keep)
        to_states = torch.stack(totals[::-1])[:, :, None]
        to_own = (by_own * to_states).flatten(2).flatten(0, 1)
        to_driven = (torch.stack([*by_gates, by_candidate], dim=2) * to_states).flatten(2)
        return to_driven, carried, None, to_own.T @ before.flatten(0, 1), to_own.sum(0)
