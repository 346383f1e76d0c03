"""Fusing egocentric maps into allocentric grids, touching only the window that each view covers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mapper.frames import from_frame, window_around
from mapper.grid import OBSERVED, Grids
from mapper.kernels import kernel, spread

FUSIONS = ("max", "overwrite", "moving_average", "entropy_moving_average")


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
    cells = ego_maps.shape[-1]
    side = cells / 2 + 1
    outline_m = np.array([[-1, -side], [-1, side], [cells + 1, side], [cells + 1, -side]]) * grids.cell_m
    windows = window_around(from_frame(poses[:, None], outline_m), grids.cell_m)
    grids.make_room(rows, windows)
    momentum = 0.0 if fusion.rule == "overwrite" else float(fusion.momentum)
    doubt = _doubt_at(fusion.max_entropy) if fusion.rule == "entropy_moving_average" else 0.5
    poses_cells = poses / [grids.cell_m, grids.cell_m, 1]
    rule = (fusion.rule == "max", momentum, doubt, grids.level, blind_m / grids.cell_m, surfaces)
    spread(_register, rows, grids.layers.packed, grids.extents, np.uint32(layer), ego_maps, poses_cells, windows, rule)
    return windows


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
    layer: np.uint32,
    ego_maps: np.ndarray,
    poses_cells: np.ndarray,
    windows: np.ndarray,
    rule: tuple[bool, float, float, int, float, bool],
) -> None:
    take_max, momentum, max_doubt, level, blind_cells, surfaces = rule
    cells = ego_maps.shape[-1]
    # Occupied and explored are the two parts of a complex number, so that one interpolation serves both. A border of
    # zeros spares it the bounds checks, and unsigned indices spare it numba's handling of negative ones.
    ego, one = np.zeros((cells + 3, cells + 3), np.complex64), np.uint32(1)
    for row in rows:
        ego_occupied, ego_explored = ego_maps[row, 0], ego_maps[row, 1]
        for y in range(cells):
            line = ego[y + 1, 1:]
            for x in range(cells):
                # Occupancy means nothing where nothing is explored: weighting keeps that from thinning a wall.
                line[x] = complex(ego_occupied[y, x] * (1 if take_max else ego_explored[y, x]), ego_explored[y, x])
        cos, sin = np.cos(poses_cells[row, 2]), np.sin(poses_cells[row, 2])
        grid, (x0, y0, x1, y1) = grids[row], windows[row]
        for y in range(y0, y1):
            dx, dy = x0 + 0.5 - poses_cells[row, 0], y + 0.5 - poses_cells[row, 1]
            first_down, first_right = cells + 0.5 - cos * dx - sin * dy, (cells + 1) / 2 - cos * dy + sin * dx
            low, high = _steps_inside(first_down, -cos, cells + 1, 0, x1 - x0)
            low, high = _steps_inside(first_right, sin, cells + 1, low, high)
            grid_y, grid_x0 = np.uint64(y - extents[row, 1]), x0 - extents[row, 0]
            for step in range(low, high):
                down, right = max(first_down - cos * step, 0.0), max(first_right + sin * step, 0.0)
                v, u = np.uint32(down), np.uint32(right)
                sample, further, below, across = ego[v, u], ego[v, u + one], ego[v + one, u], ego[v + one, u + one]
                occupied, explored = sample.real + 0.0, sample.imag + 0.0
                if not (sample == further and sample == below and sample == across):
                    top = sample + (further - sample) * (right - u)
                    mixed = top + (below + (across - below) * (right - u) - top) * (down - v)
                    occupied, explored = mixed.real, mixed.imag
                weight = explored
                if surfaces and not take_max:
                    explored = min(explored + occupied, 1.0)
                if 255 * explored < level and not take_max:
                    continue
                grid_x = np.uint64(grid_x0 + step)
                old_occupied, old_explored = grid[layer, grid_y, grid_x], grid[layer + one, grid_y, grid_x]
                if take_max:
                    occupied, explored = max(old_occupied, 255 * occupied), max(old_explored, 255 * explored)
                else:
                    if occupied == 0 and old_explored and cells + 0.5 - down < blind_cells:
                        continue
                    occupied = occupied / weight if occupied else 0.0
                    if min(occupied, 1 - occupied) > max_doubt:
                        continue
                    kept = momentum if old_explored else 0.0
                    occupied = kept * old_occupied + (1 - kept) * 255 * occupied
                    explored = kept * old_explored + (1 - kept) * 255 * explored
                grid[layer, grid_y, grid_x], grid[layer + one, grid_y, grid_x] = occupied + 0.5, explored + 0.5


@kernel
def _steps_inside(first: float, slope: float, end: float, low: int, high: int) -> tuple[int, int]:
    """Narrow the steps from `low` to `high` to those for which `first + slope * step` is between 0 and `end`."""
    if abs(slope) < 1e-9:
        return (low, high) if 0 <= first <= end else (0, 0)
    at_zero, at_end = -first / slope, (end - first) / slope
    return max(low, int(np.ceil(min(at_zero, at_end)))), min(high, int(np.floor(max(at_zero, at_end))) + 1)
