"""Fusing egocentric maps into allocentric grids, touching only the window that each view covers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mapper.frames import from_frame, window_around
from mapper.grid.grids import ANTICIPATED, OBSERVED, SWEPT, Grids
from mapper.kernels import fetch_line, kernel, parallel_for

FUSIONS = ("max", "overwrite", "moving_average", "entropy_moving_average")

_BITS = 30
_UNIT = 1 << _BITS
_LANES = 8  # of a vector
_NUDGE = 256  # keeps the rounding of a line's steps from taking it past the border
# Plain numbers would turn the kernel's arithmetic into doubles.
_PER_UNIT, _TRACE, _HALF, _ONE, _FULL = np.array([1 / _UNIT, 1e-4, 0.5, 1, 255], np.float32)


@dataclass(frozen=True)
class Fusion:
    """How a new sample meets what a cell holds.

    `max` keeps the larger of each channel. The others take only samples that count as explored: `overwrite` replaces
    the cell, `moving_average` keeps `momentum` of it, and `entropy_moving_average` also skips samples whose occupancy
    has more than `max_entropy` nats.
    """

    rule: str = "moving_average"
    momentum: float = 0.7
    max_entropy: float = 0.5

    def __post_init__(self) -> None:
        if self.rule not in FUSIONS:
            raise ValueError(f"Unknown fusion {self.rule!r}; choose from {', '.join(FUSIONS)}.")


def register(
    grids: Grids,
    ego_maps: np.ndarray,
    poses: np.ndarray,
    rows: np.ndarray,
    fusion: Fusion,
    layer: int = OBSERVED,
    blind_m: float = 0.0,
    surfaces: bool = False,
) -> np.ndarray:
    """Fuse each robot's map, seen from its pose (episode frame), into its grid. Returns where cells may have changed.

    Free space less than `blind_m` ahead fills unexplored cells, but erases nothing. With `surfaces`, occupied cells are
    the faces of things with the unknown behind them; a sample between the two then leans to explored, or a wall that
    falls midway between two cells would be in neither.
    """
    windows = view_windows(poses, ego_maps.shape[-1], grids.cell_m)
    grids.make_room(rows, windows)
    momentum = 0.0 if fusion.rule == "overwrite" else float(fusion.momentum)
    doubt = _doubt_at(fusion.max_entropy) if fusion.rule == "entropy_moving_average" else 0.5
    poses_cells = poses / [grids.cell_m, grids.cell_m, 1]
    rule = (fusion.rule == "max", momentum, doubt, grids.level, blind_m / grids.cell_m, surfaces)
    maps = grids.layers.packed, grids.extents, layer, ego_maps
    parallel_for(_register, rows, *maps, poses_cells, windows, rule, together=grids.sharing)
    return windows


def sweep(grids: Grids, poses: np.ndarray, cells: int, rows: np.ndarray, swept: np.ndarray) -> None:
    """Mark the cells under egocentric maps that have been registered, and widen the windows `swept` to hold them."""
    _sweep(rows, grids.layers.packed, grids.extents, poses / [grids.cell_m, grids.cell_m, 1], cells, swept)


def view_windows(poses: np.ndarray, cells: int, cell_m: float) -> np.ndarray:
    """Around the egocentric maps of robots at these poses."""
    side = cells / 2 + 1
    outline_m = np.array([[-1, -side], [-1, side], [cells + 1, side], [cells + 1, -side]]) * cell_m
    return window_around(from_frame(poses[:, None], outline_m), cell_m)


@kernel
def _doubt_at(entropy: float) -> float:
    """The probability up to 0.5 that has this entropy, so that no cell needs a logarithm."""
    low, high = 0.0, 0.5
    for _ in range(30):
        middle = (low + high) / 2
        if -middle * np.log(middle) - (1 - middle) * np.log(1 - middle) < entropy:
            low = middle
        else:
            high = middle
    return high


@kernel
def _register(
    rows: np.ndarray,
    grids: Sequence[np.ndarray],
    extents: np.ndarray,
    layer: int,
    ego_maps: np.ndarray,
    poses_cells: np.ndarray,
    windows: np.ndarray,
    rule: tuple[bool, float, float, int, float, bool],
) -> None:
    take_max, momentum, max_doubt, level, blind_cells, surfaces = rule
    cells = ego_maps.shape[-1]
    # A border of zeros spares the interpolation its bounds checks, and unsigned indices spare it numba's handling of
    # negative ones. Each line of the window is sampled first and fused after, so that the second loop is vectorised.
    side, one = np.uint64(cells + 3), np.uint64(1)
    ego, samples = np.zeros((2, side * side), np.float32), np.empty((2, 2 * cells + 2 * _LANES), np.float32)
    places = np.arange(samples.shape[1]).astype(np.float32)  # quicker to load than to convert in a vector
    even = np.ones(side * side, np.bool_)
    for row in rows:
        for v in range(np.uint64(cells)):
            for u in range(np.uint64(cells)):
                at, explored = (v + one) * side + u + one, ego_maps[row, 1, v, u]
                # Occupancy means nothing where nothing is explored: weighting keeps that from thinning a wall.
                ego[0, at], ego[1, at] = ego_maps[row, 0, v, u] * (_ONE if take_max else explored), explored
        _mark_even(ego, side, even)
        cos, sin = np.cos(poses_cells[row, 2]), np.sin(poses_cells[row, 2])
        grid, (x0, y0, x1, y1) = grids[row], windows[row]
        # Samples are taken only around the cells that could change the grid.
        far, left, right_end = _telling_box(ego, cells + 3, np.float32(0 if take_max else 0.99 * level / 255))
        changed = np.array([x1, y1, x0, y0])
        for y in range(y0, y1):
            dx, dy = x0 + 0.5 - poses_cells[row, 0], y + 0.5 - poses_cells[row, 1]
            first_down, first_right = cells + 0.5 - cos * dx - sin * dy, (cells + 1) / 2 - cos * dy + sin * dx
            low, high = _steps_inside(first_down - far, -cos, cells + 1 - far, 0, x1 - x0)
            low, high = _steps_inside(first_right - left, sin, right_end - left, low, high)
            if high <= low:
                continue
            count, grid_y, left_x = np.uint64(high - low), y - extents[row, 1], x0 + low - extents[row, 0]
            fetch_line(grid, layer, layer + 2, grid_y + 1, left_x, left_x + high - low)
            changed[0], changed[1] = min(changed[0], x0 + low), min(changed[1], y)
            changed[2], changed[3] = max(changed[2], x0 + high), y + 1

            # In fixed point, a step along the line is an addition, and a cell's index a shift.
            down = int((first_down - cos * low) * _UNIT) + _NUDGE
            right = int((first_right + sin * low) * _UNIT) + _NUDGE
            step_down, step_right = round(-cos * _UNIT), round(sin * _UNIT)
            for i in range(count):
                at = np.uint64(max(down >> _BITS, 0)) * side + np.uint64(max(right >> _BITS, 0))
                if even[at]:
                    samples[0, i], samples[1, i] = ego[0, at], ego[1, at]
                else:
                    lower = np.float32(down & (_UNIT - 1)) * _PER_UNIT
                    further = np.float32(right & (_UNIT - 1)) * _PER_UNIT
                    for channel in range(2):
                        top = _mix(ego[channel, at], ego[channel, at + one], further)
                        bottom = _mix(ego[channel, at + side], ego[channel, at + side + one], further)
                        samples[channel, i] = _mix(top, bottom, lower)
                down, right = down + step_down, right + step_right

            # Empty samples change nothing, and spare the loop a slow remainder.
            padded, grid_x = min(-((low - high) // _LANES) * _LANES, grid.shape[2] - left_x), np.uint64(left_x)
            for i in range(np.uint64(_LANES)):
                samples[0, count + i] = samples[1, count + i] = 0
            past_blind = np.float32(cells + 0.5 - first_down + cos * low - blind_cells)
            for i in range(np.uint64(padded)):
                occupied, weight = samples[0, i], samples[1, i]
                old_occupied = np.float32(grid[layer, grid_y, grid_x + i])
                old_explored = np.float32(grid[layer + 1, grid_y, grid_x + i])
                if take_max:
                    occupied, explored = max(old_occupied, _FULL * occupied), max(old_explored, _FULL * weight)
                else:
                    explored = _FULL * (min(weight + occupied, _ONE) if surfaces else weight)
                    share = occupied / max(weight, _PER_UNIT)
                    blind = (share < _TRACE) & (old_explored > 0) & (past_blind + np.float32(cos) * places[i] < 0)
                    sure = (explored >= np.float32(level)) & (min(share, _ONE - share) <= np.float32(max_doubt))
                    kept = (np.float32(momentum) if old_explored > 0 else np.float32(0)) if sure & ~blind else _ONE
                    occupied = kept * old_occupied + (_ONE - kept) * _FULL * share
                    explored = kept * old_explored + (_ONE - kept) * explored
                grid[layer, grid_y, grid_x + i] = np.int32(occupied + _HALF)
                grid[layer + 1, grid_y, grid_x + i] = np.int32(explored + _HALF)
        if changed[0] < changed[2]:
            windows[row] = changed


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
        grid, window, (x0, y0, x1, y1), (robot_x, robot_y, yaw) = grids[row], swept[row], extents[row], poses_cells[row]
        cos, sin = np.cos(yaw), np.sin(yaw)
        middle, reach = robot_y + sin * cells / 2, (abs(sin) + abs(cos)) * cells / 2 + 2
        for y in range(max(int(middle - reach), y0), min(int(middle + reach), y1)):
            dx, dy = x0 + 0.5 - robot_x, y + 0.5 - robot_y
            low, high = _steps_inside(cos * dx + sin * dy, cos, cells, 0, x1 - x0)
            low, high = _steps_inside(cos * dy - sin * dx + cells / 2, -sin, cells, low, high)
            if low < high:
                line = grid[ANTICIPATED + 1, y - y0, low:high]
                for i in range(np.uint64(high - low)):
                    line[i] = max(line[i], np.uint8(SWEPT))
                if window[0] == window[2]:
                    window[0], window[1], window[2], window[3] = x0 + low, y, x0 + high, y + 1
                window[0], window[1] = min(window[0], x0 + low), min(window[1], y)
                window[2], window[3] = max(window[2], x0 + high), max(window[3], y + 1)


@kernel
def _mark_even(ego: np.ndarray, side: np.uint64, even: np.ndarray) -> None:
    """Where the four cells that a sample would mix are alike, as most are."""
    one = np.uint64(1)
    for at in range(side * side - side - one):
        alike = True
        for channel in range(2):
            own, below = ego[channel, at], at + side
            alike &= (own == ego[channel, at + one]) & (own == ego[channel, below]) & (own == ego[channel, below + one])
        even[at] = alike


@kernel
def _telling_box(ego: np.ndarray, side: int, least: np.float32) -> tuple[int, int, int]:
    """The last line and the columns on either side before the two channels add up to more than `least`."""
    top, columns = side - 2, np.zeros(side, np.float32)
    for v in range(side - 2, 0, -1):
        first, count = np.uint64(v * side), 0
        for u in range(np.uint64(side)):
            total = ego[0, first + u] + ego[1, first + u]
            columns[u] += total > least
            count += total > least
        top = v - 1 if count else top
    telling = np.flatnonzero(columns)
    return (top, telling[0] - 1, telling[-1] + 1) if len(telling) else (top, 0, 0)


@kernel
def _mix(first: float, second: float, share: float) -> float:
    return first + (second - first) * share


@kernel
def _steps_inside(first: float, slope: float, end: float, low: int, high: int) -> tuple[int, int]:
    """Narrow the steps from `low` to `high` to those for which `first + slope * step` is between 0 and `end`."""
    if abs(slope) < 1e-9:
        return (low, high) if 0 <= first <= end else (0, 0)
    at_zero, at_end = -first / slope, (end - first) / slope
    return max(low, int(np.ceil(min(at_zero, at_end)))), min(high, int(np.floor(max(at_zero, at_end))) + 1)
