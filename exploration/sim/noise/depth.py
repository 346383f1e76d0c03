"""The noise of a structured-light depth camera, such as a Kinect.

Such a camera measures disparity, so its error grows with the square of the depth. Its pixels also jitter, it loses
pixels at the edges of objects, and it is blind in a few patches of each image.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mapper.kernels import kernel, parallel_for

# Disparities, in pixels. They are measured in eighths of a pixel.
_DISPARITY_AT_1_M = 35.13
_DISPARITY_SIGMA = 0.0278
_DISPARITY_STEP = 0.125

_JITTER_SIGMA_PIXELS = 0.25

# A pixel is at an edge if its depth differs from its neighbour's by this share. It is lost with this probability.
_EDGE_DEPTH_SHARE = 0.25
_EDGE_LOSS_PROBABILITY = 0.5
# Multiplying an index by this odd number, and keeping the lowest byte, gives a cheap pseudo-random byte.
_HASH_FACTOR = 97
_BYTE_VALUES = 256

_NUM_PATCHES = 6
_MAX_PATCH_SHARE = 0.15  # of the image's side
_DRAWS_PER_PATCH = 4  # its left, top, width and height

# The tables have an entry for every uint16, so that converting an index to that type wraps it round.
_TABLE_SIZE = 2**16


class DepthNoise:
    """Adds noise to depth images.

    The noise of single pixels is read from fixed tables, starting at a random place for each image. That is many times
    cheaper than drawing a number for every pixel.

    Args:
        scale: A factor on every kind of error. 1 is a Kinect.
    """

    def __init__(self, scale: float) -> None:
        self._scale = float(scale)
        table_rng = np.random.default_rng(0)
        self._normals = table_rng.standard_normal(_TABLE_SIZE, np.float32)
        jitters = table_rng.normal(0, _JITTER_SIGMA_PIXELS * scale, (_TABLE_SIZE, 2))
        self._jitters = np.rint(jitters).astype(np.int8)

    def apply(self, columns: np.ndarray, rows: np.ndarray, rngs: Sequence[np.random.Generator]) -> np.ndarray:
        """Return a noisy copy of some depth images.

        Args:
            columns: Depth in metres, float32 [batch, image column, image row], with 0 for no reading.
            rows: The rows of the batch to work on. The result is 0 in the others.
            rngs: The random stream of each of those rows, in the same order.

        Returns:
            The noisy depth, in the same form.
        """
        # An image's first draw is its place in the tables. Each line after the first describes a blind patch.
        draws = np.zeros((len(columns), 1 + _NUM_PATCHES, _DRAWS_PER_PATCH))
        for row, rng in zip(rows, rngs):
            draws[row] = rng.random(draws.shape[1:])
        noisy = np.zeros_like(columns)
        parallel_for(_add_noise, rows, columns, draws, self._normals, self._jitters, self._scale, noisy)
        return noisy


@kernel
def _add_noise(
    rows: np.ndarray,
    columns: np.ndarray,
    draws: np.ndarray,
    normals: np.ndarray,
    jitters: np.ndarray,
    scale: float,
    noisy: np.ndarray,
) -> None:
    """Fill in `noisy` for some rows. `u` is an image column and `v` an image row."""
    width, height = columns.shape[1:]
    steps_at_1_m = np.float32(_DISPARITY_AT_1_M / _DISPARITY_STEP)
    sigma_steps = np.float32(scale * _DISPARITY_SIGMA / _DISPARITY_STEP)
    edge_loss_threshold = _BYTE_VALUES * min(_EDGE_LOSS_PROBABILITY * scale, 1.0)
    max_patch_share = _MAX_PATCH_SHARE * np.sqrt(scale)

    for row in rows:
        clean_image = columns[row]
        noisy_image = noisy[row]
        table_start = int(draws[row, 0, 0] * _TABLE_SIZE)
        for u in range(width):
            clean_column = clean_image[u]
            previous_column = clean_image[max(u - 1, 0)]
            noisy_column = noisy_image[u]

            for v in range(height):
                index = np.uint16(table_start + v)
                depth = clean_column[v]
                if jitters[index, 0] or jitters[index, 1]:
                    source_u = min(max(u + jitters[index, 0], 0), width - 1)
                    source_v = min(max(v + jitters[index, 1], 0), height - 1)
                    depth = clean_image[source_u, source_v]
                # At an edge, the camera sees what the projector beside it does not light.
                is_edge = abs(clean_column[v] - previous_column[v]) > _EDGE_DEPTH_SHARE * depth
                is_shadowed = is_edge and ((index * _HASH_FACTOR) & (_BYTE_VALUES - 1)) < edge_loss_threshold
                noisy_column[v] = 0 if is_shadowed else depth

            # A depth of 0 has an infinite disparity, and so stays 0.
            for v in range(height):
                error_steps = sigma_steps * normals[np.uint16(table_start + v)]
                disparity_steps = np.rint(steps_at_1_m / noisy_column[v] + error_steps)
                noisy_column[v] = steps_at_1_m / max(disparity_steps, np.float32(1))
            table_start += height

        for left_draw, top_draw, width_draw, height_draw in draws[row, 1:]:
            left, top = int(left_draw * width), int(top_draw * height)
            patch_width = int(width_draw * max_patch_share * width)
            patch_height = int(height_draw * max_patch_share * height)
            noisy_image[left : left + patch_width, top : top + patch_height] = 0
