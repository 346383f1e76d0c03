"""Shrinking images for a network by nearest-neighbour sampling, and storing depth in few bytes."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from mapper.kernels import kernel, prefetch

#: The highest level of inverse depth in int16, and in uint8.
FINE_LEVELS = 2**15 - 1
_COARSE_LEVELS = 2**8 - 1
_PIXELS_PER_PREFETCH = 4
_PIXEL_BYTES = 4


def sample_pixels(image_shape: Sequence[int], thumbnail_shape: Sequence[int]) -> list[np.ndarray]:
    """Return, for each axis, the indices of the image's pixels that lie at the centres of the thumbnail's pixels.

    The arrays are cached, so do not modify them.
    """
    return [_sample_axis(num_pixels, num_samples) for num_pixels, num_samples in zip(image_shape, thumbnail_shape)]


@functools.cache
def _sample_axis(num_pixels: int, num_samples: int) -> np.ndarray:
    return ((np.arange(num_samples) + 0.5) * num_pixels / num_samples).astype(np.int64)


def inverse_depth(
    depth_m: np.ndarray, rows: np.ndarray, y: np.ndarray, x: np.ndarray, fine: bool = False
) -> np.ndarray:
    """Return 1 / (1 + depth) at some pixels, quantised to integers.

    Unlike depth itself, this spends most of its levels on what is near. A pixel without a reading is 0, as if it were
    infinitely far away.

    Args:
        depth_m: Depth images [batch, height, width].
        rows: The images of the batch to read.
        y: The pixel rows to sample.
        x: The pixel columns to sample.
        fine: Whether to return int16 up to `FINE_LEVELS`, in place of uint8 up to 255.

    Returns:
        The levels [len(rows), len(y), len(x)].
    """
    levels = np.empty((len(rows), len(y), len(x)), np.int16 if fine else np.uint8)
    max_level = np.float64(FINE_LEVELS) if fine else np.float32(_COARSE_LEVELS)
    _fill_inverse_depth(depth_m, rows, y, x, max_level, levels)
    return levels


@kernel
def _fill_inverse_depth(
    depth_m: np.ndarray, rows: np.ndarray, y: np.ndarray, x: np.ndarray, max_level: np.floating, levels: np.ndarray
) -> None:
    """Write the levels into `levels`. The arithmetic has the precision of `max_level`."""
    unity = max_level / max_level  # a literal 1 would promote float32 to float64
    image_stride, y_stride, x_stride = depth_m.strides
    for index, row in enumerate(rows):
        next_image = rows[min(index + 1, len(rows) - 1)] * image_stride
        # Unsigned indices spare numba the check for negative ones.
        for u in range(np.uint64(len(x))):
            # The pixels are too scattered for the processor to foresee them.
            for v in range(0, len(y), _PIXELS_PER_PREFETCH):
                prefetch(depth_m, (next_image + y[v] * y_stride + x[u] * x_stride) // _PIXEL_BYTES)
            for v in range(np.uint64(len(y))):
                pixel_m = depth_m[row, np.uint64(y[v]), np.uint64(x[u])]
                levels[index, v, u] = max_level / (unity + pixel_m) if pixel_m > 0 else 0
