"""The Muon optimiser (Jordan et al., 2024), for convolutions."""

from __future__ import annotations

from collections.abc import Iterable

import torch
from torch import Tensor

# The coefficients of the odd polynomial that each Newton-Schulz iteration applies to the singular values.
_LINEAR = 3.4445
_CUBIC = -4.775
_QUINTIC = 2.0315
_NUM_ITERATIONS = 5
_MIN_NORM = 1e-12


class Muon(torch.optim.Optimizer):
    """Takes a step of the same size in every direction that the gradient spans.

    A convolution's weight counts as a matrix with a row for each output channel. This class is written by hand
    because `torch.optim.Muon` takes only matrices, and computes in bfloat16, which most processors lack.

    Args:
        parameters: Tensors with two or more dimensions.
        lr: The learning rate, on the scale of the AdamW that steps the network's other parameters.
        lr_scale: The size of a step, as a multiple of `lr`.
        momentum: The decay of the running mean of the gradient.
        weight_decay: Each step shrinks the weights by the share `lr * weight_decay`, as in AdamW.
    """

    def __init__(
        self, parameters: Iterable[Tensor], lr: float, lr_scale: float, momentum: float, weight_decay: float
    ) -> None:
        defaults = {"lr": lr, "lr_scale": lr_scale, "momentum": momentum, "weight_decay": weight_decay}
        super().__init__(parameters, defaults)

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        """Update each parameter that has a gradient."""
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is None:
                    continue
                nesterov_gradient = self._nesterov_gradient(parameter, parameter.grad, group["momentum"])
                direction = _orthogonalise(nesterov_gradient.flatten(1)).view(parameter.shape)
                parameter.mul_(1 - group["lr"] * group["weight_decay"])
                parameter.sub_(direction, alpha=group["lr"] * group["lr_scale"])

    def _nesterov_gradient(self, parameter: Tensor, gradient: Tensor, momentum: float) -> Tensor:
        """Update the running mean of a parameter's gradient, and return the gradient with Nesterov momentum."""
        state = self.state[parameter]
        if not state:
            state["exp_avg"] = torch.zeros_like(parameter)
        running_mean = state["exp_avg"].lerp_(gradient, 1 - momentum)
        return gradient.lerp(running_mean, momentum)


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Return the matrix with its singular values brought near 1, by Newton-Schulz iterations."""
    num_rows, num_columns = matrix.shape
    if num_rows > num_columns:  # The transpose has the smaller Gram matrix.
        return _orthogonalise(matrix.T).T
    matrix = matrix / matrix.norm().clamp(min=_MIN_NORM)
    for _ in range(_NUM_ITERATIONS):
        gram = matrix @ matrix.T
        higher_terms = torch.addmm(gram, gram, gram, beta=_CUBIC, alpha=_QUINTIC)
        matrix = torch.addmm(matrix, higher_terms, matrix, beta=_LINEAR)
    return matrix
