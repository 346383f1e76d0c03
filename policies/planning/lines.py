"""Straight lines across a costmap: what they cost, what they pass through, and where they point.

All functions here are kernels, which other kernels call. Coordinates are in costmap cells.
"""

from __future__ import annotations

import numpy as np

from mapper.grid.occupancy import OCCUPIED
from mapper.kernels import inline_kernel, kernel
from policies.planning.layers import BLOCKED, OPEN_COST, SQUEEZE

_SAMPLES_PER_CELL = 1.5
# `is_drivable` steps in fixed-point numbers, with this many bits after the point.
_FRACTION_BITS = 32
_ONE_CELL = 2**_FRACTION_BITS
_CELL_MIDDLE = 2 ** (_FRACTION_BITS - 1) + 2**15  # just past the middle, so that rounding does not decide a tie


@kernel
def line_cost(penalty: np.ndarray, x: float, y: float, to_x: float, to_y: float) -> tuple[float, int]:
    """Return the cost of a straight line over the layer `penalty` [y, x], and the worst penalty on it.

    The first cell is left out, because the robot is already there. A line that leaves the costmap is blocked.
    """
    height, width = penalty.shape
    if not (min(x, to_x) >= 0 and max(x, to_x) < width and min(y, to_y) >= 0 and max(y, to_y) < height):
        return np.inf, BLOCKED
    length = np.hypot(to_x - x, to_y - y)
    num_samples = int(_SAMPLES_PER_CELL * length) + 1
    total_penalty = 0
    worst_penalty = 0
    for sample in range(min(2, num_samples), num_samples + 1):
        sample_y = np.uint32(y + (to_y - y) * sample / num_samples)
        sample_x = np.uint32(x + (to_x - x) * sample / num_samples)
        total_penalty += penalty[sample_y, sample_x]
        worst_penalty = max(worst_penalty, penalty[sample_y, sample_x])
    return length * (OPEN_COST + total_penalty / num_samples), worst_penalty


@kernel
def is_drivable(penalty: np.ndarray, cell: int, to_cell: int) -> bool:
    """Return whether the robot fits along the line between two flat indices of the layer `penalty` [y, x]."""
    width = np.uint32(penalty.shape[1])
    y = np.int64(np.uint32(cell) // width)
    x = cell - y * width
    to_y = np.int64(np.uint32(to_cell) // width)
    to_x = to_cell - to_y * width
    length = max(abs(to_y - y), abs(to_x - x), 1)
    step_y = int((to_y - y) * _ONE_CELL / length)
    step_x = int((to_x - x) * _ONE_CELL / length)
    fixed_y = y * _ONE_CELL + _CELL_MIDDLE
    fixed_x = x * _ONE_CELL + _CELL_MIDDLE
    for _ in range(1, length):
        fixed_y += step_y
        fixed_x += step_x
        if penalty[np.uint64(fixed_y >> _FRACTION_BITS), np.uint64(fixed_x >> _FRACTION_BITS)] >= SQUEEZE:
            return False
    return True


@inline_kernel
def in_sight(seen: np.ndarray, y: int, x: int, to_y: int, to_x: int) -> bool:
    """Return whether nothing occupied lies between two cells of the layer `seen` [y, x]."""
    length = max(abs(to_y - y), abs(to_x - x), 1)
    dy = (to_y - y) / length
    dx = (to_x - x) / length
    for step in range(1, length):
        if seen[np.uint32(y + 0.5 + dy * step), np.uint32(x + 0.5 + dx * step)] == OCCUPIED:
            return False
    return True


@kernel
def yaw_between(cell: int, to_cell: int, width: int) -> float:
    """Return the heading, in radians, from one flat index to another in a costmap that is `width` cells wide."""
    return np.arctan2(to_cell // width - cell // width, to_cell % width - cell % width)


@kernel
def shortest_turn(yaw: float, to_yaw: float) -> float:
    """Return the turn from one heading to another, in [-pi, pi) radians and positive to the left."""
    return (to_yaw - yaw + np.pi) % (2 * np.pi) - np.pi
