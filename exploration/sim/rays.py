"""A head start for rays: most of their way crosses cells that are all alike, and that part needs no exact walk."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from exploration.sim.scene import CELL_M
from mapper.kernels import Ragged, kernel, spread

_BITS = 32


def plain_depths(
    grids: Ragged, plain: int, poses: np.ndarray, rows: np.ndarray, left_slopes: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    """[batch, ray]: a depth up to which a ray enters only cells that hold `plain`, and which falls short of its end.

    Depths are in cells, along the heading. The outermost cells of a grid must not be plain.
    """
    depths = np.empty((len(poses), len(left_slopes)))
    spread(_plain_depths, rows, grids.packed, np.uint8(plain), poses, left_slopes, ends, depths)
    return depths


@kernel
def _plain_depths(
    rows: np.ndarray,
    grids: Sequence[np.ndarray],
    plain: np.uint8,
    poses: np.ndarray,
    left_slopes: np.ndarray,
    ends: np.ndarray,
    depths: np.ndarray,
) -> None:
    for row in rows:
        stride, values = grids[row].shape[1], grids[row].ravel()
        x, y = poses[row, 0] / CELL_M, poses[row, 1] / CELL_M
        cos, sin = np.cos(poses[row, 2]), np.sin(poses[row, 2])
        for ray, slope in enumerate(left_slopes):
            dx, dy = cos - sin * slope, sin + cos * slope
            # The ray crosses one line of cells per step along its main axis, and touches two cells of it at most.
            along, speed, step, across, drift, side_step = (
                (x, dx, 1, y, dy, stride) if abs(dx) > abs(dy) else (y, dy, stride, x, dx, 1)
            )
            per_line = 1 / abs(speed)
            first = (1 - along % 1 if speed > 0 else along % 1) * per_line
            line, step = int(along) * step, step if speed > 0 else -step
            place, shift = int((across + first * drift) * 2**_BITS), int(per_line * drift * 2**_BITS)
            entered = (place >> _BITS) * side_step
            left, lines, most = entered, 0, int((ends[ray] - first) / per_line)
            if entered != int(across) * side_step and values[np.uint64(line + entered)] != plain:
                most = -1
            while lines < most:
                line, place, entered = line + step, place + shift, left
                left = (place >> _BITS) * side_step
                if values[np.uint64(line + entered)] != plain or values[np.uint64(line + left)] != plain:
                    break
                lines += 1
            depths[row, ray] = first + (lines - 0.01) * per_line if lines else 0.0
