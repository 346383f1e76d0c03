"""The step-by-step loops of `gru.py` as kernels, for large GRUs on small batches. That file has the equations."""

from __future__ import annotations

import numpy as np

from mapper.kernels import inline_kernel, kernel
from policies.networks.small_batches import add_dot_products

_ONE = np.float32(1)
_TWO = np.float32(2)


@kernel
def run_forwards(
    states: np.ndarray,
    activations: np.ndarray,
    input_terms: np.ndarray,
    state: np.ndarray,
    masks: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray,
) -> None:
    """Run the recurrence. All arrays are float32.

    Args:
        states: Gets the state after each step, [time, batch, hidden].
        activations: Gets the five fields of `gru._Activations`, [field, time, batch, hidden].
        input_terms: [time, batch, 3 * hidden].
        state: The state [batch, hidden] before the first step.
        masks: 0 where the state is cleared before a step, and 1 elsewhere, [time, batch, 1].
        weight: The hidden-to-hidden weights [3 * hidden, hidden].
        bias: Their bias [3 * hidden].
    """
    num_steps, batch_size, hidden = states.shape
    previous, resets, updates = activations[0], activations[1], activations[2]
    candidates, hidden_candidates = activations[3], activations[4]
    hidden_terms = np.empty((batch_size, len(bias)), np.float32)
    for time in range(num_steps):
        for row in range(batch_size):
            for unit in range(hidden):
                previous[time, row, unit] = state[row, unit] * masks[time, row, 0]
            for term in range(len(bias)):
                hidden_terms[row, term] = bias[term]
        add_dot_products(hidden_terms, previous[time], weight, time % 2 == 1)

        state = states[time]
        for row in range(batch_size):
            of_input, of_hidden = input_terms[time, row], hidden_terms[row]
            for unit in range(hidden):
                reset = _sigmoid(of_input[unit] + of_hidden[unit])
                update = _sigmoid(of_input[hidden + unit] + of_hidden[hidden + unit])
                hidden_candidate = of_hidden[2 * hidden + unit]
                candidate = _tanh(of_input[2 * hidden + unit] + reset * hidden_candidate)
                state[row, unit] = candidate + update * (previous[time, row, unit] - candidate)
                resets[time, row, unit] = reset
                updates[time, row, unit] = update
                candidates[time, row, unit] = candidate
                hidden_candidates[time, row, unit] = hidden_candidate


@kernel
def run_backwards(
    state_grads: np.ndarray,
    previous_grad: np.ndarray,
    by_hidden_terms: np.ndarray,
    updates: np.ndarray,
    masks: np.ndarray,
    transposed_weight: np.ndarray,
) -> None:
    """Pass gradients back through the recurrence. All arrays are float32.

    Args:
        state_grads: Holds each state's gradient as an output, and gets its whole gradient, [time, batch, hidden].
        previous_grad: Holds zeros, and gets the gradient of the state before the first step, [batch, hidden].
        by_hidden_terms: The derivatives of each state by its hidden terms, [time, batch, 3, hidden].
        updates: The update gates [time, batch, hidden].
        masks: As for `run_forwards`.
        transposed_weight: The hidden-to-hidden weights [hidden, 3 * hidden].
    """
    num_steps, batch_size, num_gates, hidden = by_hidden_terms.shape
    hidden_grads = np.empty((batch_size, num_gates * hidden), np.float32)
    for time in range(num_steps - 1, -1, -1):
        for row in range(batch_size):
            state_grad = state_grads[time, row]
            for unit in range(hidden):
                state_grad[unit] += previous_grad[row, unit]
                previous_grad[row, unit] = state_grad[unit] * updates[time, row, unit]
            for gate in range(num_gates):
                for unit in range(hidden):
                    hidden_grads[row, gate * hidden + unit] = state_grad[unit] * by_hidden_terms[time, row, gate, unit]
        add_dot_products(previous_grad, hidden_grads, transposed_weight, time % 2 == 1)
        for row in range(batch_size):
            for unit in range(hidden):
                previous_grad[row, unit] *= masks[time, row, 0]


@inline_kernel
def _sigmoid(number: np.float32) -> np.float32:
    return _ONE / (_ONE + np.exp(-number))


@inline_kernel
def _tanh(number: np.float32) -> np.float32:
    """Return the hyperbolic tangent, several times faster than the C library's."""
    return _TWO * _sigmoid(_TWO * number) - _ONE
