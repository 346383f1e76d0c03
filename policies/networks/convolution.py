"""A convolution with a hand-written backward pass, which on one core is faster than torch's.

An image's patches are the rows of a matrix. That matrix is never built, but is read from the image through two tables
of offsets. For each image, the gradients are then two products of matrices:

    weight_grads.T += patches.T @ output_grads         [patch entry, out channel]
    patch_grads     = output_grads @ weights           [position, patch entry]

All tensors are channels-last, so a patch's entries run over (y, x, channel).
"""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.grad import conv2d_input, conv2d_weight

from mapper.kernels import kernel, prefetch
from mapper.lanes import LANES, load, store
from policies.networks.indirect_products import TILE_COLUMNS, Offsets, add_product
from policies.networks.own_kernels import own_kernels_suit


class IndirectConv2d(nn.Conv2d):
    """A convolution without padding, which has the weights and the outputs of `nn.Conv2d`.

    Its own backward pass runs only where `own_kernels_suit`. The gradients then differ from torch's by rounding.

    Args:
        in_channels: The number of input channels.
        out_channels: The number of output channels, which is a multiple of `TILE_COLUMNS`.
        kernel_size: The side of a patch, in pixels.
        stride: The step from one patch to the next, in pixels.
    """

    def __init__(self, in_channels: int, out_channels: int, kernel_size: int, stride: int = 1) -> None:
        assert out_channels % TILE_COLUMNS == 0
        super().__init__(in_channels, out_channels, kernel_size, stride)

    def forward(self, images: Tensor) -> Tensor:
        """Return the convolution of images [batch, channel, y, x]."""
        has_whole_tiles = self.in_channels % TILE_COLUMNS == 0 or not images.requires_grad
        is_batch = images.ndim == self.weight.ndim
        if torch.is_grad_enabled() and has_whole_tiles and is_batch and own_kernels_suit(images, self.weight):
            return _Convolution.apply(images, self.weight, self.bias, self.stride[0])
        return super().forward(images)


class _Gradients(NamedTuple):
    """What the backward pass works out.

    Attributes:
        images: [batch, y * x * channel], or an empty batch if they are not needed.
        weights: [patch entry, out channel].
        bias: [out channel].
    """

    images: np.ndarray
    weights: np.ndarray
    bias: np.ndarray


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, weights: Tensor, bias: Tensor, stride: int) -> Tensor:
        """Return the outputs [batch, out channel, y, x]."""
        ctx.stride = stride
        ctx.save_for_backward(images, weights)
        return F.conv2d(images, weights, bias, stride)

    @staticmethod
    def backward(ctx: Any, output_grads: Tensor) -> tuple[Tensor | None, ...]:
        """Return the gradients of `forward`'s arguments."""
        if torch.is_grad_enabled():  # The gradients are to be differentiated in turn, which the kernel's cannot be.
            return _differentiable_gradients(ctx, output_grads)
        images, weights = (_channels_last(tensor) for tensor in ctx.saved_tensors)
        out_channels, side, _, _ = weights.shape
        patches = _find_patches(images.shape[1:], side, ctx.stride)
        needs_image_grads = ctx.needs_input_grad[0]
        # torch's memory, unlike NumPy's, is aligned so that no vector straddles two cache lines.
        image_grads = torch.empty_like(images if needs_image_grads else images[:0])
        weight_grads = weights.new_zeros(*weights.shape[1:], out_channels)
        bias_grads = weights.new_zeros(out_channels)
        weight_panels = weights.new_empty(0, 0, 0)
        if needs_image_grads:
            weight_panels = weights.view(out_channels, -1, TILE_COLUMNS).transpose(0, 1).contiguous()
        grad_panels = weights.new_empty(out_channels // TILE_COLUMNS, len(patches.rows), TILE_COLUMNS)

        _backward(
            _Gradients(image_grads.flatten(1).numpy(), weight_grads.flatten(0, 2).numpy(), bias_grads.numpy()),
            _channels_last(output_grads).flatten(1).numpy(),
            images.flatten(1).numpy(),
            patches,
            weight_panels.numpy(),
            grad_panels.numpy(),
        )
        image_grads = image_grads.permute(0, 3, 1, 2)
        return image_grads if needs_image_grads else None, weight_grads.permute(3, 2, 0, 1), bias_grads, None


def _differentiable_gradients(ctx: Any, output_grads: Tensor) -> tuple[Tensor | None, ...]:
    """Return what `_Convolution.backward` does, by torch's own operations."""
    images, weights = ctx.saved_tensors
    image_grads = conv2d_input(images.shape, weights, output_grads, ctx.stride)
    weight_grads = conv2d_weight(images, weights.shape, output_grads, ctx.stride)
    return image_grads, weight_grads, output_grads.sum((0, 2, 3)), None


@kernel
def _backward(
    grads: _Gradients,
    output_grads: np.ndarray,
    images: np.ndarray,
    patches: Offsets,
    weight_panels: np.ndarray,
    grad_panels: np.ndarray,
) -> None:
    """Work out `grads` image by image, so that all that is read more than once stays in the cache.

    Args:
        grads: Gets the gradients. Those of the weights and the bias must start as zeros.
        output_grads: [batch, position * out channel].
        images: [batch, y * x * channel].
        patches: Where the matrix [position, patch entry] lies in an image.
        weight_panels: The weights [out channel, patch entry], as `add_product` takes a right factor.
        grad_panels: Room for one image's output gradients [position, out channel] in that form.
    """
    num_entries, out_channels = grads.weights.shape
    in_weights = _row_major(num_entries, out_channels)
    in_outputs = _row_major(len(patches.rows), out_channels)
    transposed_patches = Offsets(rows=patches.columns, columns=patches.rows)
    for number in range(len(images)):
        # The product reads an image in an order that the processor cannot foresee.
        for entry in range(0, images.shape[1], LANES):
            prefetch(images[number], entry)
        _cut_into_panels(output_grads[number], grad_panels, grads.bias)
        add_product(grads.weights.ravel(), in_weights, images[number], transposed_patches, grad_panels)
        if len(grads.images):
            # Patches overlap, and a pixel gets the gradients of all that hold it.
            grads.images[number] = 0
            add_product(grads.images[number], patches, output_grads[number], in_outputs, weight_panels)


@kernel
def _cut_into_panels(matrix: np.ndarray, panels: np.ndarray, column_sums: np.ndarray) -> None:
    """Copy a flat, row-major matrix into panels [group, row, TILE_COLUMNS], and add its rows to `column_sums`."""
    num_groups, num_rows, _ = panels.shape
    source = matrix.reshape(num_rows, num_groups, -1, LANES)
    target = panels.reshape(num_groups, num_rows, -1, LANES)
    sums = column_sums.reshape(num_groups, -1, LANES)
    for row in range(num_rows):
        for group in range(num_groups):
            for part in range(TILE_COLUMNS // LANES):
                vector = load(source, (row, group, part))
                store(target, (group, row, part), vector)
                store(sums, (group, part), load(sums, (group, part)) + vector)


@kernel
def _row_major(num_rows: int, num_columns: int) -> Offsets:
    rows = np.empty(num_rows, np.uint64)
    columns = np.empty(num_columns, np.uint64)
    for row in range(num_rows):
        rows[row] = row * num_columns
    for column in range(num_columns):
        columns[column] = column
    return Offsets(rows, columns)


@cache
def _find_patches(image_shape: torch.Size, side: int, stride: int) -> Offsets:
    """Return where the matrix [position, patch entry] lies in an image [y, x, channel]."""
    height, width, _ = image_shape
    offsets = np.arange(image_shape.numel(), dtype=np.uint64).reshape(image_shape)
    corners = offsets[: height - side + 1 : stride, : width - side + 1 : stride, 0]
    return Offsets(rows=corners.flatten(), columns=offsets[:side, :side].flatten())


def _channels_last(tensor: Tensor) -> Tensor:
    """Return a tensor [n, channel, y, x] as a contiguous one [n, y, x, channel], if possible without a copy."""
    return tensor.detach().permute(0, 2, 3, 1).contiguous()
