"""Muon (Jordan et al., 2024): a step of the same size in every direction that the gradient spans.

torch's own takes only matrices, and computes in bfloat16, which most processors lack.
"""

from __future__ import annotations

import torch
from torch import Tensor

_QUINTIC, _ITERATIONS = (3.4445, -4.775, 2.0315), 5


@torch.no_grad()
def step_muon(weights: Tensor, mean: Tensor, momentum: float, rate: float, shrinkage: float) -> None:
    """`mean` is the running mean of the gradient. A convolution counts as a matrix with a row for each output."""
    assert weights.grad is not None
    ahead = weights.grad.lerp(mean.lerp_(weights.grad, 1 - momentum), momentum)
    weights.mul_(1 - shrinkage).sub_(_orthogonalised(ahead.flatten(1)).view(weights.shape), alpha=rate)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Newton-Schulz iterations, which bring the singular values near 1."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    linear, cubic, quintic = _QUINTIC
    matrix = matrix / matrix.norm().clamp(1e-12)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix
