"""Small images, made of some of a large one's pixels."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mapper.kernels import kernel

FINE_LEVELS = 2**15 - 1


def sample_pixels(pixels: Sequence[int], samples: Sequence[int]) -> list[np.ndarray]:
    """Along each axis, the pixels that stand for a smaller image's."""
    return [((np.arange(count) + 0.5) * size / count).astype(np.int64) for size, count in zip(pixels, samples)]


def inverse_depth(
    depth_m: np.ndarray, rows: np.ndarray, y: np.ndarray, x: np.ndarray, fine: bool = False
) -> np.ndarray:
    """1 / (1 + depth) at these pixels, which spends its levels on what is near. No reading is 0, like the horizon.

    It is uint8 up to 255, or if `fine`, int16 up to `FINE_LEVELS`.
    """
    levels = np.empty((len(rows), len(y), len(x)), np.int16 if fine else np.uint8)
    _nearness(depth_m, rows, y, x, np.float64(FINE_LEVELS) if fine else np.float32(255), levels)
    return levels


@kernel
def _nearness(
    depth_m: np.ndarray, rows: np.ndarray, y: np.ndarray, x: np.ndarray, full: np.floating, levels: np.ndarray
) -> None:
    one = full / full  # in the same precision
    for index, row in enumerate(rows):
        for u in range(len(x)):
            for v in range(len(y)):
                depth = depth_m[row, np.uint64(y[v]), np.uint64(x[u])]
                levels[index, v, u] = full / (one + depth) if depth > 0 else 0
