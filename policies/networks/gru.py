"""A GRU over whole sequences, with a hand-written backward pass.

It exists because it trains measurably faster on the CPU than `torch.nn.GRU`. Torch's GRU computes a gradient for the
whole hidden-to-hidden weight matrix at every time step, and adds these up. This one computes that gradient once for the
sequence, in a single matrix product. It uses the weights of a `torch.nn.GRU`, and has the same equations:

    reset     = sigmoid(input_reset + hidden_reset)
    update    = sigmoid(input_update + hidden_update)
    candidate = tanh(input_candidate + reset * hidden_candidate)
    state     = update * previous + (1 - update) * candidate

The three `input_` terms are a linear function of the input, and the three `hidden_` terms one of the previous state.
"""

from __future__ import annotations

from itertools import cycle
from typing import Any, Callable, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from policies.networks.small_batches import is_small_batch, small_batch_linear


def gru_step(cell: nn.GRU, features: Tensor, memory: Tensor) -> Tensor:
    """Return a single-layer GRU's state [batch, hidden] after one step, from the inputs [batch, feature]."""
    input_weight, hidden_weight, input_bias, hidden_bias = cell.all_weights[0]
    if not is_small_batch(memory, hidden_weight):
        return torch.gru_cell(features, memory, input_weight, hidden_weight, input_bias, hidden_bias)
    input_terms = small_batch_linear(features, input_weight, input_bias)
    state, _ = _apply_gates(input_terms, small_batch_linear(memory, hidden_weight, hidden_bias), memory)
    return state


def gru_sequence(cell: nn.GRU, features: Tensor, memory: Tensor, starts: Tensor) -> Tensor:
    """Run a single-layer GRU over a batch of sequences.

    Args:
        cell: The GRU whose weights are used.
        features: The inputs [time, batch, feature].
        memory: The hidden state [batch, hidden] before the first step.
        starts: Booleans [time, batch] that mark the steps before which the hidden state is cleared.

    Returns:
        The hidden state after each step, [time, batch, hidden].
    """
    input_weight, hidden_weight, input_bias, hidden_bias = cell.parameters()
    input_terms = F.linear(features, input_weight, input_bias).to(hidden_weight.dtype)
    with torch.autocast("cpu", enabled=False):
        masks = (~starts[..., None]).to(hidden_weight.dtype)
        return _GruRecurrence.apply(input_terms, memory, masks, hidden_weight, hidden_bias)


class _Activations(NamedTuple):
    """What the backward pass needs: [batch, hidden] for one step, or [time, batch, hidden] for all."""

    previous: Tensor
    reset: Tensor
    update: Tensor
    candidate: Tensor
    hidden_candidate: Tensor


def _apply_gates(input_terms: Tensor, hidden_terms: Tensor, previous: Tensor) -> tuple[Tensor, _Activations]:
    """Return the next state [batch, hidden], from the two kinds of terms [batch, 3 * hidden]."""
    widths = (2 * previous.shape[1], previous.shape[1])
    input_gates, input_candidate = input_terms.split_with_sizes(widths, dim=1)
    hidden_gates, hidden_candidate = hidden_terms.split_with_sizes(widths, dim=1)
    reset, update = (input_gates + hidden_gates).sigmoid_().chunk(2, dim=1)
    candidate = torch.addcmul(input_candidate, reset, hidden_candidate).tanh_()
    return candidate.lerp(previous, update), _Activations(previous, reset, update, candidate, hidden_candidate)


def _repeated_product(matrix: Tensor, example: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
    """Return a function `(start, vectors)` of `start + vectors @ matrix`, for many vectors like `example` in turn."""
    if not is_small_batch(example, matrix.T):
        row_major = matrix.contiguous()
        return lambda start, vectors: torch.addmm(start, vectors, row_major)
    weight = matrix.T.contiguous()
    directions = cycle((False, True))
    return lambda start, vectors: small_batch_linear(vectors, weight, start, backwards=next(directions))


class _GruRecurrence(torch.autograd.Function):
    """The part of a GRU that has to run step by step."""

    @staticmethod
    def forward(ctx: Any, input_terms: Tensor, state: Tensor, masks: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """Return the states [time, batch, hidden].

        `input_terms` [time, batch, 3 * hidden] holds those of the reset gate, the update gate and the candidate, in
        that order. `masks` [time, batch, 1] is 0 where the state is cleared, and 1 elsewhere.
        """
        add_product = _repeated_product(weight.T, state)
        states = []
        activations = []
        for step_input_terms, mask in zip(input_terms, masks):
            previous = state * mask
            state, step_activations = _apply_gates(step_input_terms, add_product(bias, previous), previous)
            states.append(state)
            activations.append(step_activations)
        stacked_activations = [torch.stack(over_time) for over_time in zip(*activations)]
        ctx.save_for_backward(masks, weight, *stacked_activations)
        return torch.stack(states)

    @staticmethod
    def backward(ctx: Any, output_grads: Tensor) -> tuple[Tensor | None, ...]:
        """Return the gradients of `forward`'s arguments, by backpropagation through time."""
        masks, weight, *activations = ctx.saved_tensors
        previous, reset, update, candidate, hidden_candidate = activations

        # The derivatives of each state with respect to the sums inside the tanh and the two sigmoids.
        by_candidate = (1 - update) * (1 - candidate**2)
        by_reset = by_candidate * hidden_candidate * reset * (1 - reset)
        by_update = (previous - candidate) * update * (1 - update)
        # The same with respect to the three hidden terms and the three input terms, [time, batch, 3, hidden].
        by_hidden_terms = torch.stack([by_reset, by_update, by_candidate * reset], dim=2)
        by_input_terms = torch.stack([by_reset, by_update, by_candidate], dim=2)

        # A state gets a gradient as an output, and another from the step after it.
        add_product = _repeated_product(weight, by_hidden_terms[0].flatten(1))
        reversed_state_grads = []
        previous_grad = torch.zeros_like(previous[0])
        steps = list(zip(output_grads, by_hidden_terms, update, masks))
        for output_grad, step_by_hidden_terms, step_update, mask in reversed(steps):
            state_grad = output_grad + previous_grad
            reversed_state_grads.append(state_grad)
            step_hidden_grads = (step_by_hidden_terms * state_grad[:, None]).flatten(1)
            previous_grad = add_product(state_grad * step_update, step_hidden_grads).mul_(mask)
        state_grads = torch.stack(reversed_state_grads[::-1])[:, :, None]

        input_grads = (by_input_terms * state_grads).flatten(2)
        hidden_grads = (by_hidden_terms * state_grads).flatten(2).flatten(0, 1)
        weight_grad = hidden_grads.T @ previous.flatten(0, 1)
        bias_grad = hidden_grads.sum(0)
        return input_grads, previous_grad, None, weight_grad, bias_grad
