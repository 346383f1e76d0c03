"""What a robot learns by moving: the ground that it has driven over is free, and what stopped it is occupied.

A *push* is a command to drive forward. It *fails* if the robot covers too little of the commanded distance.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mapper.frames import (
    HIGH_CORNER,
    LOW_CORNER,
    X0,
    X1,
    Y0,
    Y1,
    YAW,
    X,
    Y,
    cell_of,
    from_frame,
    into_frame,
    window_around,
)
from mapper.grid.grids import BUMPED, CERTAIN, VISITED, Grids
from mapper.grid.keyframes import Bump
from mapper.kernels import Ragged, kernel
from mapper.teams import team_of

#: A push that moves the robot by less than this share of its length has hit something.
MIN_MOVED_SHARE = 0.4
# Poses that are further apart say nothing about the ground between them.
_MAX_TRAIL_M = 1.0
# Half a cell's diagonal, so that even the smallest robot marks the cell that it stands in.
_MIN_TRAIL_RADIUS_CELLS = 0.71
# A bump is marked this far beyond the robot's rim, at these offsets to the side.
_BUMP_DEPTH_CELLS = 0.7
_BUMP_SIDES_CELLS = (-0.5, 0.0, 0.5)
# The window of a move reaches this far beyond the robot's rim, so that it holds the bump too.
_MARGIN_CELLS = 3
_START, _END = range(2)


@dataclass(frozen=True)
class ContactState:
    """What is needed to tell a bump from a slipping wheel, for a batch of robots.

    Attributes:
        radius_m: The robots' radius.
        pushes_per_bump: How many pushes must fail in a row before a bump is marked.
        failed_pushes: How many pushes [batch] of each robot have failed since its last successful one.
        bump_bearings: The angle [batch] to each robot's left at which its last move marked a bump, or else NaN.
    """

    radius_m: float
    pushes_per_bump: int
    failed_pushes: np.ndarray
    bump_bearings: np.ndarray


def push_failed(moved_m: np.ndarray, pushed_m: np.ndarray | float) -> np.ndarray:
    """Return which robots have hit something, given how far they moved and how far they were told to."""
    return moved_m < MIN_MOVED_SHARE * pushed_m


def mark_contact(
    grids: Grids, state: ContactState, before: np.ndarray, after: np.ndarray, pushed_m: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Mark the ground that each robot has just driven over as VISITED, and what stopped it as BUMPED.

    Args:
        grids: The grids to write to.
        state: The counts of failed pushes, which are updated.
        before: The poses [batch, 3] before the move, in the episode frame.
        after: The poses [batch, 3] after it.
        pushed_m: How far [batch] each robot was told to drive forward, which is 0 for a turn.
        rows: The rows of the batch to work on.

    Returns:
        The windows [batch, 4] in which cells may have changed.
    """
    trails_cells = np.empty((len(after), 2, 2))
    windows = np.empty((len(after), 4), np.int64)
    moved_m = _find_trails(before, after, _reach_m(state.radius_m, grids.cell_m), grids.cell_m, trails_cells, windows)
    grids.make_room(rows, windows)
    radius_cells = _trail_radius_cells(state.radius_m, grids.cell_m)
    _draw_trails(rows, grids.layers.packed, grids.extents, windows, trails_cells, radius_cells)

    pushed_rows = rows[pushed_m[rows] > 0]
    has_failed = push_failed(moved_m, pushed_m)[pushed_rows]
    failed_pushes = (state.failed_pushes[pushed_rows] + 1) * has_failed
    state.failed_pushes[pushed_rows] = failed_pushes
    state.bump_bearings[rows] = np.nan
    for row in pushed_rows[failed_pushes >= state.pushes_per_bump]:
        move_m = into_frame(before[row], after[row])
        # A disc is pushed back along the contact's normal, so the obstacle lies where the missing motion points.
        bearing = np.arctan2(-move_m[Y], pushed_m[row] - move_m[X])
        facing_obstacle = np.array([after[row, X], after[row, Y], before[row, YAW] + bearing])
        _mark_bump(grids, row, facing_obstacle, state.radius_m)
        state.bump_bearings[row] = facing_obstacle[YAW] - after[row, YAW]
    return windows


def redraw_contact(grids: Grids, row: int, poses: np.ndarray, bumps: Sequence[Bump], radius_m: float) -> None:
    """Mark a robot's whole trail and its bumps again.

    Args:
        grids: The grids to write to.
        row: The robot's row.
        poses: Its poses [frame, 3] at all the frames so far.
        bumps: Its bumps, in the order of time, since a later trail erases a bump.
        radius_m: Its radius.
    """
    trails_cells = np.empty((len(poses), 2, 2))
    windows = np.empty((len(poses), 4), np.int64)
    earlier_poses = np.vstack([poses[:1], poses[:-1]])
    _find_trails(earlier_poses, poses, _reach_m(radius_m, grids.cell_m), grids.cell_m, trails_cells, windows)
    whole_trail = np.concatenate([windows[:, LOW_CORNER].min(axis=0), windows[:, HIGH_CORNER].max(axis=0)])
    all_rows = np.arange(len(grids.extents))
    grids.make_room(all_rows[team_of(row, grids.sharing)], np.tile(whole_trail, (len(all_rows), 1)))

    # The kernel takes each frame for a robot of its own, and all of them share the grid.
    grid_of_frame = Ragged(len(poses), grids.layers[row]).packed
    extents = np.tile(grids.extents[row], (len(poses), 1))
    arguments = (grid_of_frame, extents, windows, trails_cells, _trail_radius_cells(radius_m, grids.cell_m))
    next_frame = 0
    for bump in bumps:
        _draw_trails(np.arange(next_frame, bump.frame + 1), *arguments)
        _mark_bump(grids, row, poses[bump.frame] + [0, 0, bump.bearing], radius_m)
        next_frame = bump.frame + 1
    _draw_trails(np.arange(next_frame, len(poses)), *arguments)


def erase_bumps(grids: Grids, poses: np.ndarray, radius_m: float, rows: np.ndarray) -> None:
    """Erase the bumps that robots at `poses` [batch, 3] touch. The window of their next move holds those cells."""
    reach_m = _reach_m(radius_m, grids.cell_m)
    windows = window_around(poses[:, None, :2] + [[-reach_m], [reach_m]], grids.cell_m)
    for row in rows:
        grids.part(row, windows[row])[BUMPED] = 0


def _mark_bump(grids: Grids, row: int, pose: np.ndarray, radius_m: float) -> None:
    """Mark the cells just in front of a robot at `pose`."""
    ahead_m = radius_m + _BUMP_DEPTH_CELLS * grids.cell_m
    marks_m = np.array([[ahead_m, side_cells * grids.cell_m] for side_cells in _BUMP_SIDES_CELLS])
    cells = cell_of(from_frame(pose, marks_m), grids.cell_m) - grids.extents[row, LOW_CORNER]
    grids.layers[row][BUMPED, cells[:, Y], cells[:, X]] = CERTAIN


def _reach_m(radius_m: float, cell_m: float) -> float:
    """Return how far the window of a move reaches beyond the robot's centre."""
    return radius_m + _MARGIN_CELLS * cell_m


def _trail_radius_cells(radius_m: float, cell_m: float) -> float:
    return max(radius_m / cell_m - 0.5, _MIN_TRAIL_RADIUS_CELLS)


@kernel
def _find_trails(
    before: np.ndarray, after: np.ndarray, reach_m: float, cell_m: float, trails_cells: np.ndarray, windows: np.ndarray
) -> np.ndarray:
    """Fill in each move's segment [move, (start, end), (x, y)] and its window, and return the metres moved."""
    moved_m = np.empty(len(after))
    for move in range(len(after)):
        moved_m[move] = math.hypot(after[move, X] - before[move, X], after[move, Y] - before[move, Y])
        has_jumped = moved_m[move] > _MAX_TRAIL_M
        for axis, low, high in ((X, X0, X1), (Y, Y0, Y1)):
            end_m = after[move, axis]
            start_m = end_m if has_jumped else before[move, axis]
            trails_cells[move, _START, axis] = start_m / cell_m
            trails_cells[move, _END, axis] = end_m / cell_m
            windows[move, low] = math.floor((min(start_m, end_m) - reach_m) / cell_m)
            windows[move, high] = math.floor((max(start_m, end_m) + reach_m) / cell_m) + 1
    return moved_m


@kernel
def _draw_trails(
    rows: np.ndarray,
    grids: Sequence[np.ndarray],
    extents: np.ndarray,
    windows: np.ndarray,
    trails_cells: np.ndarray,
    radius_cells: float,
) -> None:
    """Mark the cells whose centres are within `radius_cells` of each segment as visited, and erase their bumps."""
    for row in rows:
        grid = grids[row]
        start_x, start_y = trails_cells[row, _START, X], trails_cells[row, _START, Y]
        move_x = trails_cells[row, _END, X] - start_x
        move_y = trails_cells[row, _END, Y] - start_y
        length_squared = move_x**2 + move_y**2 + 1e-12
        for y in range(windows[row, Y0], windows[row, Y1]):
            for x in range(windows[row, X0], windows[row, X1]):
                dx, dy = x + 0.5 - start_x, y + 0.5 - start_y
                # The nearest point of the segment lies at this share of its length.
                share = min(max((dx * move_x + dy * move_y) / length_squared, 0.0), 1.0)
                if (dx - share * move_x) ** 2 + (dy - share * move_y) ** 2 <= radius_cells**2:
                    grid_x, grid_y = x - extents[row, X0], y - extents[row, Y0]
                    grid[VISITED, grid_y, grid_x] = CERTAIN
                    grid[BUMPED, grid_y, grid_x] = 0
