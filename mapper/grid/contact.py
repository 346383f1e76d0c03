"""What a robot learns by moving: where it has been is free, and what stopped it is not."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mapper.frames import from_frame, into_frame, window_around
from mapper.grid.grids import BUMPED, VISITED, Grids
from mapper.kernels import kernel

_BUMP_SHARE = 0.4  # a push that moves the robot by less than this share of its length has hit something
_MAX_TRAIL_M = 1.0  # poses further apart say nothing about the ground between them


@dataclass(frozen=True)
class ContactState:
    """The robots' size, and how many of each one's pushes have failed since one last went well."""

    radius_m: float
    pushes_per_bump: int
    failed_pushes: np.ndarray


def push_failed(moved_m: np.ndarray, pushed_m: np.ndarray | float) -> np.ndarray:
    """Return which robots have hit something, given how far they moved and how far they were told to."""
    return moved_m < _BUMP_SHARE * pushed_m


def mark_contact(
    grids: Grids, state: ContactState, before: np.ndarray, after: np.ndarray, pushed_m: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Mark the move between two poses, for which the robot was told to go `pushed_m` ahead. Returns the windows."""
    moved, radius_m = into_frame(before, after), state.radius_m
    moved_m = np.hypot(moved[:, 0], moved[:, 1])
    starts = np.where((moved_m > _MAX_TRAIL_M)[:, None], after, before)[:, :2]
    reach_m = radius_m + 3 * grids.cell_m
    ends = np.stack([starts, after[:, :2]], axis=1)
    windows = window_around(np.concatenate([ends - reach_m, ends + reach_m], axis=1), grids.cell_m)
    grids.make_room(rows, windows)
    trail_cells = max(radius_m / grids.cell_m - 0.5, 0.71)
    _mark_trails(rows, grids.layers.packed, grids.extents, windows, ends / grids.cell_m, trail_cells)
    pushed = rows[pushed_m[rows] > 0]
    state.failed_pushes[pushed] = (state.failed_pushes[pushed] + 1) * push_failed(moved_m, pushed_m)[pushed]
    for row in pushed[state.failed_pushes[pushed] >= state.pushes_per_bump]:
        # A disc is pushed back along the contact's normal, so the obstacle lies where the missing motion points.
        towards = np.arctan2(-moved[row, 1], pushed_m[row] - moved[row, 0])
        contact = np.array([after[row, 0], after[row, 1], before[row, 2] + towards])
        marks = np.array([[radius_m + 0.7 * grids.cell_m, side * 0.5 * grids.cell_m] for side in (-1, 0, 1)])
        x, y = (np.floor(from_frame(contact, marks) / grids.cell_m).astype(int) - grids.extents[row, :2]).T
        grids.layers[row][BUMPED, y, x] = 255
    return windows


@kernel
def _mark_trails(
    rows: np.ndarray,
    grids: Sequence[np.ndarray],
    extents: np.ndarray,
    windows: np.ndarray,
    ends_cells: np.ndarray,
    radius_cells: float,
) -> None:
    for row in rows:
        grid = grids[row]
        start_x, start_y = ends_cells[row, 0, 0], ends_cells[row, 0, 1]
        run_x, run_y = ends_cells[row, 1, 0] - start_x, ends_cells[row, 1, 1] - start_y
        for y in range(windows[row, 1], windows[row, 3]):
            for x in range(windows[row, 0], windows[row, 2]):
                dx, dy = x + 0.5 - start_x, y + 0.5 - start_y
                along = min(max((dx * run_x + dy * run_y) / (run_x**2 + run_y**2 + 1e-12), 0.0), 1.0)
                if (dx - along * run_x) ** 2 + (dy - along * run_y) ** 2 <= radius_cells**2:
                    grid[VISITED, y - extents[row, 1], x - extents[row, 0]] = 255
                    grid[BUMPED, y - extents[row, 1], x - extents[row, 0]] = 0
