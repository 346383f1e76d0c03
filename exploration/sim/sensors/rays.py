"""A head start for rays: most of their way crosses cells that are all alike, and that part needs no exact walk."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from exploration.sim.scene import CELL_M
from mapper.kernels import Ragged, kernel, parallel_for

_BITS = 32
_CELL_DEPTH = 1.5  # more than a cell spans in any direction


def plain_depths(
    grids: Ragged, plain: int, poses: np.ndarray, rows: np.ndarray, left_slopes: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    """[batch, ray]: a depth up to which a ray enters only cells that hold `plain`, and which falls short of its end.

    Depths are in cells, along the heading. The slopes must be in order, and a grid's outermost cells not plain.
    """
    depths, order = np.empty((len(poses), len(left_slopes))), _coarse_to_fine(len(left_slopes))
    parallel_for(_plain_depths, rows, grids.packed, np.uint8(plain), poses, left_slopes, ends, *order, depths)
    return depths


@kernel
def _plain_depths(
    rows: np.ndarray,
    grids: Sequence[np.ndarray],
    plain: np.uint8,
    poses: np.ndarray,
    left_slopes: np.ndarray,
    ends: np.ndarray,
    order: np.ndarray,
    gaps: np.ndarray,
    depths: np.ndarray,
) -> None:
    for row in rows:
        stride, values = grids[row].shape[1], grids[row].ravel()
        x, y = poses[row, 0] / CELL_M, poses[row, 1] / CELL_M
        cos, sin = np.cos(poses[row, 2]), np.sin(poses[row, 2])
        for ray, gap in zip(order, gaps):
            dx, dy, known = cos - sin * left_slopes[ray], sin + cos * left_slopes[ray], 0.0
            if gap:
                # No cell fits between two rays that are less than a cell apart.
                before, after = np.uint64(ray - gap), np.uint64(ray + gap)
                apart = 1 / abs(left_slopes[after] - left_slopes[before])
                known = min(depths[row, before], depths[row, after], apart) - _CELL_DEPTH
            # The ray crosses one line of cells per step along its main axis, and touches two cells of it at most.
            along, speed, step, across, drift, side_step = (
                (x, dx, 1, y, dy, stride) if abs(dx) > abs(dy) else (y, dy, stride, x, dx, 1)
            )
            per_line = 1 / abs(speed)
            first = (1 - along % 1 if speed > 0 else along % 1) * per_line
            line, step = int(along) * step, step if speed > 0 else -step
            place, shift = int((across + first * drift) * 2**_BITS), int(per_line * drift * 2**_BITS)
            entered = (place >> _BITS) * side_step
            most = int((ends[ray] - first) * abs(speed))
            if entered != int(across) * side_step and values[np.uint64(line + entered)] != plain:
                most = -1
            lines = max(min(int((known - first) * abs(speed)), most), 0)
            line, place = line + lines * step, place + lines * shift
            left = (place >> _BITS) * side_step
            while lines < most:
                line, place, entered = line + step, place + shift, left
                left = (place >> _BITS) * side_step
                if values[np.uint64(line + entered)] != plain or values[np.uint64(line + left)] != plain:
                    break
                lines += 1
            depths[row, ray] = first + (lines - 0.01) * per_line if lines else 0.0


@functools.cache
def _coarse_to_fine(count: int) -> tuple[np.ndarray, np.ndarray]:
    """An order of the rays, and how far to each side of each lie two that came before it, or 0."""
    rays = np.arange(count)
    halves = np.where(rays > 0, rays & -rays, count)
    order = np.argsort(-halves, kind="stable")
    return order.astype(np.uint32), np.where(rays + halves < count, halves, 0)[order]
