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

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional as F

from policies.networks.gru_kernels import run_backwards, run_forwards
from policies.networks.own_kernels import as_array
from policies.networks.small_batches import is_small_batch, small_batch_linear


def gru_step(cell: nn.GRU, features: Tensor, memory: Tensor) -> Tensor:
    """Return a single-layer GRU's state [batch, hidden] after one step, from the inputs [batch, feature]."""
    input_weight, hidden_weight, input_bias, hidden_bias = cell.all_weights[0]
    if not is_small_batch(memory, hidden_weight):
        return torch.gru_cell(features, memory, input_weight, hidden_weight, input_bias, hidden_bias)
    input_terms = small_batch_linear(features, input_weight, input_bias)
    masks = torch.ones(1, len(memory), 1)
    states, _ = _forwards_by_kernel(input_terms[None], memory, masks, hidden_weight, hidden_bias)
    return states[0]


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


class _GruRecurrence(torch.autograd.Function):
    """The part of a GRU that has to run step by step."""

    @staticmethod
    def forward(ctx: Any, input_terms: Tensor, state: Tensor, masks: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """Return the states [time, batch, hidden].

        `input_terms` [time, batch, 3 * hidden] holds those of the reset gate, the update gate and the candidate, in
        that order. `masks` [time, batch, 1] is 0 where the state is cleared, and 1 elsewhere.
        """
        forwards = _forwards_by_kernel if is_small_batch(state, weight) else _forwards
        states, activations = forwards(input_terms, state, masks, weight, bias)
        ctx.save_for_backward(masks, weight, *activations)
        return states

    @staticmethod
    @once_differentiable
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

        backwards = _backwards_by_kernel if is_small_batch(previous[0], weight) else _backwards
        state_grads, previous_grad = backwards(output_grads, by_hidden_terms, update, masks, weight)
        state_grads = state_grads[:, :, None]

        input_grads = (by_input_terms * state_grads).flatten(2)
        hidden_grads = (by_hidden_terms * state_grads).flatten(2).flatten(0, 1)
        weight_grad = hidden_grads.T @ previous.flatten(0, 1)
        bias_grad = hidden_grads.sum(0)
        return input_grads, previous_grad, None, weight_grad, bias_grad


def _forwards(
    input_terms: Tensor, state: Tensor, masks: Tensor, weight: Tensor, bias: Tensor
) -> tuple[Tensor, _Activations]:
    """Return the states and the activations of all steps."""
    gates_width = 2 * state.shape[1]
    transposed_weight = weight.T.contiguous()
    all_input_gates, all_input_candidates = input_terms.split(gates_width, dim=2)
    states = []
    activations = []
    for input_gates, input_candidate, mask in zip(all_input_gates, all_input_candidates, masks):
        previous = state * mask
        hidden_gates, hidden_candidate = torch.addmm(bias, previous, transposed_weight).split(gates_width, dim=1)
        reset, update = (input_gates + hidden_gates).sigmoid_().chunk(2, dim=1)
        candidate = torch.addcmul(input_candidate, reset, hidden_candidate).tanh_()
        state = candidate.lerp(previous, update)
        states.append(state)
        activations.append(_Activations(previous, reset, update, candidate, hidden_candidate))
    return torch.stack(states), _Activations._make(torch.stack(over_time) for over_time in zip(*activations))


def _backwards(
    output_grads: Tensor, by_hidden_terms: Tensor, update: Tensor, masks: Tensor, weight: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the gradients of the states of all steps, and of the state before the first.

    A state gets a gradient as an output, and another from the step after it.
    """
    reversed_state_grads = []
    previous_grad = torch.zeros_like(update[0])
    steps = list(zip(output_grads, by_hidden_terms, update, masks))
    for output_grad, step_by_hidden_terms, step_update, mask in reversed(steps):
        state_grad = output_grad + previous_grad
        reversed_state_grads.append(state_grad)
        step_hidden_grads = (step_by_hidden_terms * state_grad[:, None]).flatten(1)
        previous_grad = torch.addmm(state_grad * step_update, step_hidden_grads, weight).mul_(mask)
    return torch.stack(reversed_state_grads[::-1]), previous_grad


def _forwards_by_kernel(
    input_terms: Tensor, state: Tensor, masks: Tensor, weight: Tensor, bias: Tensor
) -> tuple[Tensor, _Activations]:
    """Return what `_forwards` does, but for rounding."""
    num_steps, batch_size, _ = input_terms.shape
    assert state.shape[0] == masks.shape[1] == batch_size, "The kernel checks no index."
    states = np.empty((num_steps, *state.shape), np.float32)
    activations = np.empty((len(_Activations._fields), *states.shape), np.float32)
    run_forwards(states, activations, *map(as_array, (input_terms, state, masks, weight, bias)))
    return torch.from_numpy(states), _Activations._make(torch.from_numpy(activations).unbind())


def _backwards_by_kernel(
    output_grads: Tensor, by_hidden_terms: Tensor, update: Tensor, masks: Tensor, weight: Tensor
) -> tuple[Tensor, Tensor]:
    """Return what `_backwards` does, but for rounding."""
    state_grads = as_array(output_grads).copy()
    previous_grad = np.zeros_like(state_grads[0])
    run_backwards(state_grads, previous_grad, *map(as_array, (by_hidden_terms, update, masks, weight.T)))
    return torch.from_numpy(state_grads), torch.from_numpy(previous_grad)
