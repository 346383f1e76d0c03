"""Finding the cells of a grid whose centres lie in a wedge between two rays.

A sweep takes *steps* along whichever axis of the grid is nearer to the wedge's direction, and at each step the cells
*across* the wedge. So it meets each cell once, however narrow or wide the wedge is there, and leaves no gaps between
rays that have spread apart. Lengths are in cells.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from mapper.frames import X, Y
from mapper.kernels import inner_kernel

# A wedge's edges are followed in fixed-point numbers with this many bits after the point.
_FRACTION_BITS = 32
_ONE = 2**_FRACTION_BITS
# A cell whose centre is on the line between two wedges belongs to both, and not to neither.
_ROUNDING_CELLS = 1e-5
_OVERSHOOT_PER_WIDTH = 2.2


class Placement(NamedTuple):
    """Where a sensor is in its grid's array and which way it faces, and the width of that array."""

    x: float
    y: float
    cos: float
    sin: float
    width: int


#: A wedge in a grid's flattened array. Step 0 is the first line of cells beyond the sensor.
WEDGE = np.dtype(
    [
        ("is_along_x", "?"),  # whether steps go along the x axis, and not along the y axis
        ("first_line", "i8"),  # the coordinate of step 0 on that axis
        ("sign", "i8"),  # what a step adds to it, which is 1 or -1
        ("along_stride", "i8"),  # what a cell along that axis adds to a flat index
        ("across_stride", "i8"),  # what a cell across adds to it
        ("first_along", "f8"),  # how far step 0 is from the sensor
        ("across_origin", "f8"),  # where the sensor is across, such that cells have their centres at whole numbers
        ("first_slope", "f8"),  # how far the first ray goes across in one step
        ("second_slope", "f8"),  # the same for the second ray
        ("min_along", "f8"),  # the least distance along the axis for each unit of range
        ("max_along", "f8"),  # the greatest such distance
        ("sin_width", "f8"),  # the sine of the angle between the rays
        (
            "low_edge",
            "i8",
        ),  # where it begins at step 0, in fixed point and such that rounding down gives its first cell
        ("low_slope", "i8"),  # what a step adds to that
        ("high_edge", "i8"),  # the same for its last cell
        ("high_slope", "i8"),  # what a step adds to that
        ("narrow_steps", "i8"),  # before this step, it is less than a cell wide
    ],
    align=True,
)


@inner_kernel
def max_overshoot(sin_width: float) -> float:
    """Return by what factor a sweep may run on past its range, in a wedge no wider than MAX_WEDGE_RAD.

    It ends on a line across the grid, and that meets the wedge's steeper edge further out.
    """
    return 1 + _OVERSHOOT_PER_WIDTH * sin_width


@inner_kernel
def place_wedge(wedge: Any, directions: np.ndarray, column: int, placement: Placement) -> None:
    """Fill in the WEDGE from a column to the next, given the unit vectors [column, (x, y)] in the sensor's frame."""
    following = column + 1 if column + 1 < len(directions) else 0
    x, y, cos, sin, width = placement
    first_x = cos * directions[column, X] - sin * directions[column, Y]
    first_y = sin * directions[column, X] + cos * directions[column, Y]
    second_x = cos * directions[following, X] - sin * directions[following, Y]
    second_y = sin * directions[following, X] + cos * directions[following, Y]
    is_along_x = abs(first_x + second_x) >= abs(first_y + second_y)
    if is_along_x:
        along_origin, across_origin, along_stride, across_stride = x - 0.5, y - 0.5, 1, width
        first_along, first_across, second_along, second_across = first_x, first_y, second_x, second_y
    else:
        along_origin, across_origin, along_stride, across_stride = y - 0.5, x - 0.5, width, 1
        first_along, first_across, second_along, second_across = first_y, first_x, second_y, second_x

    is_forward = first_along > 0
    first_line = math.ceil(along_origin) if is_forward else math.floor(along_origin)
    to_first_line = abs(first_line - along_origin)
    first_along, second_along = abs(first_along), abs(second_along)
    first_slope, second_slope = first_across / first_along, second_across / second_along
    low_slope, high_slope = min(first_slope, second_slope), max(first_slope, second_slope)
    holds_axis = low_slope <= 0 <= high_slope

    wedge.is_along_x = is_along_x
    wedge.first_line = first_line
    wedge.sign = 1 if is_forward else -1
    wedge.along_stride = along_stride
    wedge.across_stride = across_stride
    wedge.first_along = to_first_line
    wedge.across_origin = across_origin
    wedge.first_slope = first_slope
    wedge.second_slope = second_slope
    wedge.min_along = min(first_along, second_along)
    wedge.max_along = 1.0 if holds_axis else max(first_along, second_along)
    wedge.sin_width = (high_slope - low_slope) * first_along * second_along
    wedge.low_edge = int((across_origin + to_first_line * low_slope + 1 - _ROUNDING_CELLS) * _ONE)
    wedge.low_slope = int(low_slope * _ONE)
    wedge.high_edge = int((across_origin + to_first_line * high_slope + _ROUNDING_CELLS) * _ONE)
    wedge.high_slope = int(high_slope * _ONE)
    wedge.narrow_steps = int(1 / (high_slope - low_slope + _ROUNDING_CELLS)) - 1


@inner_kernel
def steps_between(wedge: Any, near: float, far: float) -> tuple[int, int]:
    """Return the range of the steps that may have cells between two distances from the sensor."""
    first_step = math.ceil(near * wedge.min_along - wedge.first_along)
    return max(first_step, 0), math.floor(far * wedge.max_along - wedge.first_along) + 1


@inner_kernel
def cells_across(wedge: Any, step: int) -> tuple[int, int]:
    """Return the range of the cells across the wedge at a step. It is often empty near the sensor."""
    first = (wedge.low_edge + step * wedge.low_slope) >> _FRACTION_BITS
    last = (wedge.high_edge + step * wedge.high_slope) >> _FRACTION_BITS
    return first, last + 1


@inner_kernel
def cell_at(wedge: Any, step: int, across: int) -> int:
    """Return a cell's flat index."""
    return (wedge.first_line + step * wedge.sign) * wedge.along_stride + across * wedge.across_stride


@inner_kernel
def position_in(wedge: Any, step: int, across: int) -> tuple[int, int, float, float]:
    """Return a cell's x and y, its distance from the sensor, and its share of the way from one ray to the other."""
    line = wedge.first_line + step * wedge.sign
    x, y = (line, across) if wedge.is_along_x else (across, line)
    along = wedge.first_along + step
    aside = across - wedge.across_origin
    share = (aside - along * wedge.first_slope) / (along * (wedge.second_slope - wedge.first_slope))
    return x, y, math.sqrt(along * along + aside * aside), min(share, 1.0) if share > 0 else 0.0


@inner_kernel
def skip_steps(wedge: Any, step: int, end_step: int, values: np.ndarray, mask: int, wanted: int) -> int:
    """Return the first step from `step` on that may have a cell whose `value & mask` is not `wanted`, or `end_step`.

    A step near the sensor has at most one cell, and most others have up to two. Reading that many without asking how
    many there are spares a mispredicted branch.
    """
    line_step = wedge.sign * wedge.along_stride
    line = wedge.first_line * wedge.along_stride + step * line_step
    high = wedge.high_edge + step * wedge.high_slope
    narrow_end_step = min(wedge.narrow_steps, end_step)
    while step < narrow_end_step:
        if values[np.uint64(line + (high >> _FRACTION_BITS) * wedge.across_stride)] & mask != wanted:
            return step
        step += 1
        line += line_step
        high += wedge.high_slope

    low = wedge.low_edge + step * wedge.low_slope
    while step < end_step:
        first, last = low >> _FRACTION_BITS, high >> _FRACTION_BITS
        first_value = values[np.uint64(line + first * wedge.across_stride)]
        last_value = values[np.uint64(line + last * wedge.across_stride)]
        if ((first_value ^ wanted) | (last_value ^ wanted)) & mask or last - first > 1:
            break
        step += 1
        line += line_step
        low += wedge.low_slope
        high += wedge.high_slope
    return step
