"""Marking the cells that have been inside an egocentric map. Only these *swept* cells are ever completed."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mapper.frames import X0, X1, Y0, Y1, poses_in_cells
from mapper.grid.clipping import clip_steps
from mapper.grid.grids import ANTICIPATED_EXPLORED, SWEPT, Grids
from mapper.kernels import kernel

_MARGIN_CELLS = 2


def sweep(grids: Grids, poses: np.ndarray, cells: int, rows: np.ndarray, swept: np.ndarray) -> None:
    """Mark the cells whose centres lie under the robots' egocentric maps as SWEPT.

    Args:
        grids: The grids to write to. The egocentric maps must have been registered, so that the grids hold them.
        poses: The pose [batch, 3] of the middle of each egocentric map's bottom edge, in the episode frame.
        cells: The side of an egocentric map.
        rows: The rows of the batch to work on.
        swept: Windows [batch, 4], which are widened in place to hold the marked cells. All zeros is an empty window.
    """
    _sweep(rows, grids.layers.packed, grids.extents, poses_in_cells(poses, grids.cell_m), cells, swept)


@kernel
def _sweep(
    rows: np.ndarray,
    grids: Sequence[np.ndarray],
    extents: np.ndarray,
    poses_cells: np.ndarray,
    cells: int,
    swept: np.ndarray,
) -> None:
    for row in rows:
        grid = grids[row]
        window = swept[row]
        x0, y0, x1, y1 = extents[row]
        robot_x, robot_y, yaw = poses_cells[row]
        cos, sin = np.cos(yaw), np.sin(yaw)
        centre_y = robot_y + sin * cells / 2
        half_height = (abs(sin) + abs(cos)) * cells / 2 + _MARGIN_CELLS
        for y in range(max(int(centre_y - half_height), y0), min(int(centre_y + half_height), y1)):
            dx, dy = x0 + 0.5 - robot_x, y + 0.5 - robot_y
            ahead_at_x0 = cos * dx + sin * dy
            left_at_x0 = cos * dy - sin * dx
            first, end = clip_steps(ahead_at_x0, cos, cells, 0, x1 - x0)
            first, end = clip_steps(left_at_x0 + cells / 2, -sin, cells, first, end)
            if end <= first:
                continue

            line = grid[ANTICIPATED_EXPLORED, y - y0, first:end]
            for index in range(np.uint64(end - first)):
                line[index] = max(line[index], np.uint8(SWEPT))

            is_empty = window[X0] == window[X1]
            window[X0] = x0 + first if is_empty else min(window[X0], x0 + first)
            window[Y0] = y if is_empty else min(window[Y0], y)
            window[X1] = x0 + end if is_empty else max(window[X1], x0 + end)
            window[Y1] = y + 1 if is_empty else max(window[Y1], y + 1)
