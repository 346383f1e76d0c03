"""Registration: resampling egocentric maps into allocentric grids.

Only the window that a view covers is touched, so a step costs the same however large the grid has become. The kernel
walks along each line of that window. It first samples the egocentric map bilinearly at every cell's centre, and then
fuses the samples into the line. The two loops are kept apart so that the second can be vectorised.

Positions in the egocentric map are called (down, right), in cells from the first cell of its padded copy.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mapper.frames import (
    EXPLORED_CHANNEL,
    NUM_CHANNELS,
    OCCUPIED_CHANNEL,
    X0,
    X1,
    Y0,
    Y1,
    YAW,
    X,
    Y,
    from_frame,
    poses_in_cells,
    window_around,
)
from mapper.grid.clipping import clip_steps
from mapper.grid.fusion import Fusion, FusionParams, fuse_sample
from mapper.grid.grids import CERTAIN, OBSERVED, Grids
from mapper.grid.pieces import mark_line, new_piece_masks
from mapper.kernels import inner_kernel, kernel, parallel_for, prefetch_line

# The egocentric map gets a border of zeros, one cell wide before it and two after it. That spares the interpolation
# its bounds checks.
_BORDER_CELLS = 3
# How many float32 values the processor works on at once.
_VECTOR_LANES = 8
# A sample can change a cell only if its channels add up to the threshold. This share of it leaves room for rounding.
_THRESHOLD_SHARE = 0.99

# Positions along a line are fixed-point numbers, so that a step is an addition and a cell's index is a shift.
_FRACTION_BITS = 30
_FIXED_ONE = 1 << _FRACTION_BITS
# Added to a line's first position, so that the rounding of its steps cannot take it past the border.
_FIXED_NUDGE = 256
# These are float32, since plain numbers would turn the kernel's arithmetic into double precision.
_FIXED_TO_FLOAT = np.float32(1 / _FIXED_ONE)
_HALF = np.float32(0.5)
_ONE = np.float32(1)


class _RegistrationParams(NamedTuple):
    """The settings of one call of `register`, in the form that its kernel takes."""

    layer: int
    blind_cells: float
    fusion: FusionParams


class _SampledLine(NamedTuple):
    """Where a line of the grid crosses the egocentric map: its first cell's position, and the step to the next."""

    down: float
    right: float
    step_down: float
    step_right: float
    num_cells: np.uint64


def register(
    grids: Grids,
    ego_maps: np.ndarray,
    poses: np.ndarray,
    rows: np.ndarray,
    fusion: Fusion,
    layer: int = OBSERVED,
    blind_m: float = 0.0,
    surfaces: bool = False,
    changed_pieces: np.ndarray | None = None,
) -> np.ndarray:
    """Fuse each robot's egocentric map into its grid, which grows if necessary.

    Args:
        grids: The grids to write to.
        ego_maps: Probabilities, float32 [batch, (occupied, explored), cells, cells].
        poses: The pose [batch, 3] of the middle of each egocentric map's bottom edge, in the episode frame.
        rows: The rows of the batch to work on.
        fusion: How new samples are combined with the cells' values.
        layer: The pair of layers to write to: OBSERVED or ANTICIPATED.
        blind_m: Free space that is less than this far ahead fills unexplored cells, but erases nothing.
        surfaces: Whether occupied cells are the surfaces of things, with unknown space behind them, as in a projection.
        changed_pieces: Piece masks [batch, ...], in which the cells whose values have changed are marked.

    Returns:
        The windows [batch, 4] in which cells may have changed.
    """
    windows = view_windows(poses, ego_maps.shape[-1], grids.cell_m)
    grids.make_room(rows, windows)
    params = _RegistrationParams(
        layer=layer, blind_cells=blind_m / grids.cell_m, fusion=fusion.kernel_params(grids.level, surfaces)
    )
    poses_cells = poses_in_cells(poses, grids.cell_m)
    parallel_for(
        _register,
        rows,
        grids.layers.packed,
        grids.extents,
        ego_maps,
        poses_cells,
        params,
        windows,
        new_piece_masks(len(poses)) if changed_pieces is None else changed_pieces,
        together=grids.sharing,
    )
    return windows


def view_windows(poses: np.ndarray, cells: int, cell_m: float) -> np.ndarray:
    """Return the windows [batch, 4] around the egocentric maps of robots at `poses`, with a margin of one cell."""
    half_width = cells / 2 + 1
    near, far = -1, cells + 1
    outline_cells = np.array([[near, -half_width], [near, half_width], [far, half_width], [far, -half_width]])
    return window_around(from_frame(poses[:, None], outline_cells * cell_m), cell_m)


@kernel
def _register(
    rows: np.ndarray,
    grids: Sequence[np.ndarray],
    extents: np.ndarray,
    ego_maps: np.ndarray,
    poses_cells: np.ndarray,
    params: _RegistrationParams,
    windows: np.ndarray,
    changed_pieces: np.ndarray,
) -> None:
    """Fuse the egocentric maps into their `windows`, and shrink those to the cells that were sampled."""
    layer, blind_cells, fusion = params
    cells = ego_maps.shape[-1]
    side = np.uint64(cells + _BORDER_CELLS)
    padded = np.zeros((NUM_CHANNELS, side * side), np.float32)
    is_uniform = np.ones(side * side, np.bool_)
    samples = np.empty((NUM_CHANNELS, 2 * cells + 2 * _VECTOR_LANES), np.float32)
    # In a vectorised loop, loading these is quicker than counting.
    indices = np.arange(samples.shape[1]).astype(np.int32)
    min_total = np.float32(0 if fusion.take_max else _THRESHOLD_SHARE * fusion.level / CERTAIN)

    for row in rows:
        _copy_into_padded(ego_maps, row, fusion.take_max, side, padded)
        _mark_uniform(padded, side, is_uniform)
        # Samples are taken only around the cells that could change the grid.
        box_top, box_left, box_right = _bounding_box(padded, cells + _BORDER_CELLS, min_total)

        grid, piece_mask = grids[row], changed_pieces[row]
        cos, sin = np.cos(poses_cells[row, YAW]), np.sin(poses_cells[row, YAW])
        x0, y0, x1, y1 = windows[row]
        changed = np.array([x1, y1, x0, y0])  # inside out, so that the first line replaces it
        for y in range(y0, y1):
            dx = x0 + 0.5 - poses_cells[row, X]
            dy = y + 0.5 - poses_cells[row, Y]
            down_at_x0 = cells + 0.5 - cos * dx - sin * dy
            right_at_x0 = (cells + 1) / 2 - cos * dy + sin * dx
            first, end = clip_steps(down_at_x0 - box_top, -cos, cells + 1 - box_top, 0, x1 - x0)
            first, end = clip_steps(right_at_x0 - box_left, sin, box_right - box_left, first, end)
            if end <= first:
                continue
            changed[X0] = min(changed[X0], x0 + first)
            changed[Y0] = min(changed[Y0], y)
            changed[X1] = max(changed[X1], x0 + end)
            changed[Y1] = y + 1

            grid_y = y - extents[row, Y0]
            first_grid_x = x0 + first - extents[row, X0]
            prefetch_line(grid, layer, layer + NUM_CHANNELS, grid_y + 1, first_grid_x, first_grid_x + end - first)
            line = _SampledLine(
                down=down_at_x0 - cos * first,
                right=right_at_x0 + sin * first,
                step_down=-cos,
                step_right=sin,
                num_cells=np.uint64(end - first),
            )
            _sample_line(padded, is_uniform, side, line, samples)

            # Empty samples change nothing, so the line is rounded up to whole vectors, which avoids a slow remainder.
            num_vectors = (end - first + _VECTOR_LANES - 1) // _VECTOR_LANES
            num_fused = min(num_vectors * _VECTOR_LANES, grid.shape[2] - first_grid_x)
            first_past_blind_cells = np.float32(cells + 0.5 - down_at_x0 + cos * first - blind_cells)
            none_changed = np.int32(num_fused)
            first_changed, last_changed = none_changed, np.int32(0)
            for index in range(np.uint64(num_fused)):
                grid_x = np.uint64(first_grid_x) + index
                position = indices[index]
                old_occupied = np.int32(grid[layer + OCCUPIED_CHANNEL, grid_y, grid_x])
                old_explored = np.int32(grid[layer + EXPLORED_CHANNEL, grid_y, grid_x])
                occupied, explored = fuse_sample(
                    np.float32(old_occupied),
                    np.float32(old_explored),
                    samples[OCCUPIED_CHANNEL, index],
                    samples[EXPLORED_CHANNEL, index],
                    bool(first_past_blind_cells + np.float32(cos) * np.float32(position) < 0),
                    fusion,
                )
                new_occupied, new_explored = np.int32(occupied + _HALF), np.int32(explored + _HALF)
                grid[layer + OCCUPIED_CHANNEL, grid_y, grid_x] = new_occupied
                grid[layer + EXPLORED_CHANNEL, grid_y, grid_x] = new_explored
                has_changed = (new_occupied != old_occupied) | (new_explored != old_explored)
                first_changed = np.int32(min(first_changed, position if has_changed else none_changed))
                last_changed = np.int32(max(last_changed, position if has_changed else np.int32(0)))
            if first_changed < none_changed:
                mark_line(piece_mask, x0 + first + first_changed, x0 + first + last_changed + 1, y)
        if changed[X0] < changed[X1]:
            windows[row] = changed


@inner_kernel
def _copy_into_padded(ego_maps: np.ndarray, row: int, take_max: bool, side: np.uint64, padded: np.ndarray) -> None:
    """Copy a row's egocentric map inside the border of `padded` [channel, side * side]."""
    cells = np.uint64(ego_maps.shape[-1])
    border = np.uint64(1)
    for down in range(cells):
        for right in range(cells):
            index = (down + border) * side + right + border
            explored = ego_maps[row, EXPLORED_CHANNEL, down, right]
            # Occupancy means nothing where nothing is explored. The weight keeps such cells from thinning a wall.
            weight = _ONE if take_max else explored
            padded[OCCUPIED_CHANNEL, index] = ego_maps[row, OCCUPIED_CHANNEL, down, right] * weight
            padded[EXPLORED_CHANNEL, index] = explored


@kernel
def _mark_uniform(padded: np.ndarray, side: np.uint64, is_uniform: np.ndarray) -> None:
    """Note where the four cells that a sample would blend are equal. Most are, and need no interpolation."""
    step = np.uint64(1)
    for index in range(side * side - side - step):
        below = index + side
        all_equal = True
        for channel in range(NUM_CHANNELS):
            value = padded[channel, index]
            all_equal &= value == padded[channel, index + step]
            all_equal &= value == padded[channel, below]
            all_equal &= value == padded[channel, below + step]
        is_uniform[index] = all_equal


@kernel
def _bounding_box(padded: np.ndarray, side: int, min_total: np.float32) -> tuple[int, int, int]:
    """Return the box (top, left, right) just outside the cells whose two channels add up to more than `min_total`.

    The box always reaches down to the robot, so it needs no bottom.
    """
    top = side - 2
    column_counts = np.zeros(side, np.float32)
    for down in range(side - 2, 0, -1):
        line_start = np.uint64(down * side)
        line_count = 0
        for right in range(np.uint64(side)):
            total = padded[OCCUPIED_CHANNEL, line_start + right] + padded[EXPLORED_CHANNEL, line_start + right]
            column_counts[right] += total > min_total
            line_count += total > min_total
        if line_count:
            top = down - 1
    columns = np.flatnonzero(column_counts)
    if not len(columns):
        return top, 0, 0
    return top, columns[0] - 1, columns[-1] + 1


@inner_kernel
def _sample_line(
    padded: np.ndarray, is_uniform: np.ndarray, side: np.uint64, line: _SampledLine, samples: np.ndarray
) -> None:
    """Fill `samples` [channel, index] with bilinear samples along a line, followed by one vector of zeros."""
    down = int(line.down * _FIXED_ONE) + _FIXED_NUDGE
    right = int(line.right * _FIXED_ONE) + _FIXED_NUDGE
    step_down = round(line.step_down * _FIXED_ONE)
    step_right = round(line.step_right * _FIXED_ONE)
    step = np.uint64(1)
    for index in range(line.num_cells):
        above = np.uint64(max(down >> _FRACTION_BITS, 0)) * side + np.uint64(max(right >> _FRACTION_BITS, 0))
        if is_uniform[above]:
            occupied = padded[OCCUPIED_CHANNEL, above]
            explored = padded[EXPLORED_CHANNEL, above]
            samples[OCCUPIED_CHANNEL, index] = occupied
            samples[EXPLORED_CHANNEL, index] = explored
        else:
            below = above + side
            down_fraction = np.float32(down & (_FIXED_ONE - 1)) * _FIXED_TO_FLOAT
            right_fraction = np.float32(right & (_FIXED_ONE - 1)) * _FIXED_TO_FLOAT
            for channel in range(NUM_CHANNELS):
                upper = _interpolate(padded[channel, above], padded[channel, above + step], right_fraction)
                lower = _interpolate(padded[channel, below], padded[channel, below + step], right_fraction)
                samples[channel, index] = _interpolate(upper, lower, down_fraction)
        down += step_down
        right += step_right
    for lane in range(np.uint64(_VECTOR_LANES)):
        samples[OCCUPIED_CHANNEL, line.num_cells + lane] = 0
        samples[EXPLORED_CHANNEL, line.num_cells + lane] = 0


@kernel
def _interpolate(first: np.float32, second: np.float32, fraction: np.float32) -> np.float32:
    return first + (second - first) * fraction
