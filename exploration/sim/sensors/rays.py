"""Empty-space skipping, which gives a fan of rays a head start.

For most of its length a ray crosses cells that all hold the same value, such as free floor. That part needs no exact
traversal, and most of it need not be looked at, because neighbouring rays have crossed the same cells.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from exploration.sim.scene import CELL_M
from exploration.sim.sensors.ray_casting import CELL_SPAN
from mapper.kernels import Ragged, kernel, parallel_for

# A ray's position across its main axis is a fixed-point number with this many bits after the point.
_FRACTION_BITS = 32
# A head start ends this share of a cell before the last edge that it reaches, so that rounding cannot carry it across.
_EDGE_MARGIN = 0.01


def skippable_depths(
    grids: Ragged, plain: int, poses: np.ndarray, rows: np.ndarray, left_slopes: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    """Return, for each ray, a depth up to which it enters only cells that hold one value.

    Depths are in cells, and are measured along the robot's heading.

    Args:
        grids: A uint8 grid [y, x] for each row of the batch. Its outermost cells must not hold `plain`.
        plain: The value of the cells that may be skipped.
        poses: The robots' poses, [batch, (x, y, yaw)], in metres in the grid frame.
        rows: The rows of the batch to work on.
        left_slopes: How far each ray goes to the left for each unit of depth, [ray], in ascending or descending order.
        ends: The depth at which each ray ends, [ray]. The result falls short of it.

    Returns:
        The depths, [batch, ray]. They are undefined outside `rows`.
    """
    depths = np.empty((len(poses), len(left_slopes)))
    order, offsets = _coarse_to_fine(len(left_slopes))
    parallel_for(_skip_cells, rows, grids.packed, np.uint8(plain), poses, left_slopes, ends, order, offsets, depths)
    return depths


@functools.cache
def _coarse_to_fine(num_rays: int) -> tuple[np.ndarray, np.ndarray]:
    """Return an order of the rays that keeps halving the gaps between them, and an offset for each ray in that order.

    The rays `ray - offset` and `ray + offset` both come earlier in the order. The offset is 0 if there is no such pair.
    """
    rays = np.arange(num_rays)
    lowest_set_bits = np.where(rays > 0, rays & -rays, num_rays)
    order = np.argsort(-lowest_set_bits, kind="stable")
    offsets = np.where(rays + lowest_set_bits < num_rays, lowest_set_bits, 0)
    return order.astype(np.uint32), offsets[order]


@kernel
def _skip_cells(
    rows: np.ndarray,
    grids: Sequence[np.ndarray],
    plain: np.uint8,
    poses: np.ndarray,
    left_slopes: np.ndarray,
    ends: np.ndarray,
    order: np.ndarray,
    offsets: np.ndarray,
    depths: np.ndarray,
) -> None:
    """Fill in `depths` for some rows.

    A ray's major axis is the one of x and y along which it moves faster. Each step along that axis crosses one line
    of cells, a row or a column of the grid, and touches at most two cells of that line.
    """
    # No other cell fits between two clear rays for as long as they are less than a cell apart.
    one_cell_apart_depths = np.empty(len(order))
    for ray, offset in zip(order, offsets):
        one_cell_apart_depths[ray] = 1 / abs(left_slopes[ray + offset] - left_slopes[ray - offset])

    for row in rows:
        stride = grids[row].shape[1]
        values = grids[row].ravel()
        x, y = poses[row, 0] / CELL_M, poses[row, 1] / CELL_M
        x_in_cell, y_in_cell = x % 1, y % 1
        cos, sin = np.cos(poses[row, 2]), np.sin(poses[row, 2])
        for ray, offset in zip(order, offsets):
            dx, dy = cos - sin * left_slopes[ray], sin + cos * left_slopes[ray]

            known_depth = 0.0
            if offset:
                before, after = np.uint64(ray - offset), np.uint64(ray + offset)
                known_depth = min(depths[row, before], depths[row, after], one_cell_apart_depths[ray]) - CELL_SPAN

            if abs(dx) > abs(dy):
                major, minor, major_in_cell = x, y, x_in_cell
                major_speed, minor_speed = dx, dy
                major_stride, minor_stride = 1, stride
            else:
                major, minor, major_in_cell = y, x, y_in_cell
                major_speed, minor_speed = dy, dx
                major_stride, minor_stride = stride, 1
            depth_per_line = 1 / abs(major_speed)
            first_edge_depth = (1 - major_in_cell if major_speed > 0 else major_in_cell) * depth_per_line

            # A cell's flat index is that of its line, plus that of its place in the line.
            line_index = int(major) * major_stride
            line_step = major_stride if major_speed > 0 else -major_stride
            minor_fixed = int((minor + first_edge_depth * minor_speed) * 2**_FRACTION_BITS)
            minor_step_fixed = int(depth_per_line * minor_speed * 2**_FRACTION_BITS)

            # The ray may enter a second cell of the robot's own line before it leaves that line.
            max_lines = int((ends[ray] - first_edge_depth) * abs(major_speed))
            exit_index = (minor_fixed >> _FRACTION_BITS) * minor_stride
            if exit_index != int(minor) * minor_stride and values[np.uint64(line_index + exit_index)] != plain:
                max_lines = -1

            # Jump over the lines that the neighbouring rays have shown to be clear, and then go line by line.
            lines = max(min(int((known_depth - first_edge_depth) * abs(major_speed)), max_lines), 0)
            line_index += lines * line_step
            minor_fixed += lines * minor_step_fixed
            exit_index = (minor_fixed >> _FRACTION_BITS) * minor_stride
            while lines < max_lines:
                line_index += line_step
                minor_fixed += minor_step_fixed
                entry_index = exit_index
                exit_index = (minor_fixed >> _FRACTION_BITS) * minor_stride
                if values[np.uint64(line_index + entry_index)] != plain:
                    break
                if values[np.uint64(line_index + exit_index)] != plain:
                    break
                lines += 1
            depths[row, ray] = first_edge_depth + (lines - _EDGE_MARGIN) * depth_per_line if lines else 0.0
