"""The Muon optimiser (Jordan et al., 2024), for convolutions."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from mapper.devices import HOST

# The coefficients of the odd polynomial that each Newton-Schulz iteration applies to the singular values.
_LINEAR = 3.4445
_CUBIC = -4.775
_QUINTIC = 2.0315
_NUM_ITERATIONS = 5
_MIN_NORM = 1e-12


class Muon:
    """Takes a step of the same size in every direction that the gradient spans.

    A convolution's weight counts as a matrix with a row for each output channel. This class is written by hand
    because `torch.optim.Muon` takes only matrices, and computes in bfloat16, which most processors lack.

    Args:
        parameters: Tensors with two or more dimensions.
        lr_scale: The size of a step, as a multiple of the learning rate of the network's other parameters.
        momentum: The decay of the running mean of the gradient.
        weight_decay: Each step shrinks the weights by this times the learning rate, as in AdamW.

    Attributes:
        parameters: The tensors to train.
        state: The running mean, "exp_avg", of each parameter that has had a gradient.
    """

    def __init__(self, parameters: Sequence[Tensor], lr_scale: float, momentum: float, weight_decay: float) -> None:
        self.parameters = parameters
        self.state: dict[Tensor, dict[str, Tensor]] = {}
        self._lr_scale = lr_scale
        self._momentum = momentum
        self._weight_decay = weight_decay

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        """Update each parameter that has a gradient."""
        for parameter in self.parameters:
            if parameter.grad is None:
                continue
            nesterov_gradient = self._nesterov_gradient(parameter, parameter.grad)
            direction = _orthogonalise(nesterov_gradient.flatten(1)).view(parameter.shape)
            parameter.mul_(1 - learning_rate * self._weight_decay)
            parameter.sub_(direction, alpha=learning_rate * self._lr_scale)

    def _nesterov_gradient(self, parameter: Tensor, gradient: Tensor) -> Tensor:
        """Update the running mean of a parameter's gradient, and return the gradient with Nesterov momentum."""
        if parameter not in self.state:
            self.state[parameter] = {"exp_avg": torch.zeros_like(parameter)}
        running_mean = self.state[parameter]["exp_avg"].lerp_(gradient, 1 - self._momentum)
        return gradient.lerp(running_mean, self._momentum)


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Return the matrix with its singular values brought near 1, by Newton-Schulz iterations."""
    num_rows, num_columns = matrix.shape
    if num_rows > num_columns:  # The transpose has the smaller Gram matrix.
        return _orthogonalise(matrix.T).T
    matrix = matrix / matrix.norm().clamp(min=_MIN_NORM)
    if matrix.device == HOST:
        return _orthogonalising_factor(matrix @ matrix.T) @ matrix
    for _ in range(_NUM_ITERATIONS):
        gram = matrix @ matrix.T
        higher_terms = torch.addmm(gram, gram, gram, beta=_CUBIC, alpha=_QUINTIC)
        matrix = torch.addmm(matrix, higher_terms, matrix, beta=_LINEAR)
    return matrix


def _orthogonalising_factor(gram: Tensor) -> Tensor:
    """Return what the iterations multiply a matrix by in all, given its Gram matrix.

    A convolution's matrix is about nine times as wide as that, so this takes less than half the arithmetic. But it
    needs the full precision of float32, which a GPU's TensorFloat-32 lacks.
    """
    product = None
    for iteration in range(_NUM_ITERATIONS):
        factor = torch.addmm(gram, gram, gram, beta=_CUBIC, alpha=_QUINTIC)
        factor.diagonal().add_(_LINEAR)
        product = factor if product is None else factor @ product
        if iteration + 1 < _NUM_ITERATIONS:
            gram = factor @ gram @ factor
    assert product is not None
    return product
