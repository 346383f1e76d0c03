"""Large linear layers on a few samples, as in acting and in each step of a recurrence.

Such a layer takes as long as its weights take to arrive from memory. torch first copies them into another order, which
pays only for larger batches. The kernel here reads them once, as they lie.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mapper.kernels import kernel, prefetch
from mapper.lanes import LANES, load, total
from policies.networks.own_kernels import as_array, multiply_add, own_kernels_suit

#: Fewer weights than this, a megabyte, stay in the cache from one call to the next.
_MIN_WEIGHTS = 2**18
_MAX_SAMPLES = 8
_SAMPLES_AT_ONCE = 4
_WEIGHTS_AHEAD = 512


class SmallBatchLinear(nn.Linear):
    """`nn.Linear`, by `small_batch_linear`."""

    def forward(self, inputs: Tensor) -> Tensor:
        """Return the outputs [..., out feature] of inputs [..., in feature]."""
        return small_batch_linear(inputs, self.weight, self.bias)


def is_small_batch(inputs: Tensor, weight: Tensor) -> bool:
    """Return whether `add_dot_products` should apply these weights to these inputs. It computes no gradient."""
    if torch.is_grad_enabled() or not own_kernels_suit(inputs, weight):
        return False
    out_features, in_features = weight.shape
    is_large = out_features * in_features >= _MIN_WEIGHTS and in_features % LANES == 0
    return is_large and inputs.shape[1:] == (in_features,) and inputs.shape[0] <= _MAX_SAMPLES


def small_batch_linear(inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Return `F.linear(inputs, weight, bias)`, but for rounding."""
    if not is_small_batch(inputs, weight):
        return F.linear(inputs, weight, bias)
    outputs = as_array(bias)[None].repeat(inputs.shape[0], axis=0)
    add_dot_products(outputs, as_array(inputs), as_array(weight), False)
    return torch.from_numpy(outputs)


@kernel
def add_dot_products(outputs: np.ndarray, inputs: np.ndarray, weight: np.ndarray, backwards: bool) -> None:
    """Add `inputs @ weight.T` to `outputs`. All are float32, and nothing is checked.

    Args:
        outputs: [sample, out feature].
        inputs: [sample, in feature], with a multiple of `LANES` features.
        weight: [out feature, in feature].
        backwards: Whether the weights are read from their end. That changes no result. If calls take turns at it, each
            starts with the weights that the last has left in the cache.
    """
    out_features, in_features = weight.shape
    samples = inputs.reshape(-1, in_features // LANES, LANES)
    rows = weight.reshape(out_features, -1, LANES)
    last_sample = len(inputs) - 1
    ahead = -in_features - _WEIGHTS_AHEAD if backwards else _WEIGHTS_AHEAD
    zero = load(np.zeros((1, LANES), np.float32), (0,))
    # A row from each half at a time gives the processor two streams to fetch. An odd number has its last row twice.
    half = (out_features + 1) // 2
    for count in range(half):
        first_row = half - 1 - count if backwards else count
        second_row = min(first_row + half, out_features - 1)
        for sample in range(0, last_sample + 1, _SAMPLES_AT_ONCE):
            sum_0 = sum_1 = sum_2 = sum_3 = (zero, zero)
            for part in range(rows.shape[1]):
                prefetch(weight, first_row * in_features + part * LANES + ahead)
                prefetch(weight, second_row * in_features + part * LANES + ahead)
                factors = load(rows, (first_row, part)), load(rows, (second_row, part))
                sum_0 = multiply_add(sum_0, load(samples, (sample, part)), factors)
                sum_1 = multiply_add(sum_1, load(samples, (min(sample + 1, last_sample), part)), factors)
                sum_2 = multiply_add(sum_2, load(samples, (min(sample + 2, last_sample), part)), factors)
                sum_3 = multiply_add(sum_3, load(samples, (min(sample + 3, last_sample), part)), factors)
            sums = (sum_0, sum_1, sum_2, sum_3)
            for index in range(min(_SAMPLES_AT_ONCE, len(inputs) - sample)):
                outputs[sample + index, first_row] += total(sums[index][0])
                if first_row + half < out_features:
                    outputs[sample + index, second_row] += total(sums[index][1])
