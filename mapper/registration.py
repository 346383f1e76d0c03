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
) -> np.ndarray:
    """Fuse each robot's map, seen from its pose (episode frame), into its grid. Returns where cells may have changed.

    Free space less than `blind_m` ahead fills unexplored cells, but erases nothing.
    """
    cells = ego_maps.shape[-1]
    side = cells / 2 + 1
    outline_m = np.array([[-1, -side], [-1, side], [cells + 1, side], [cells + 1, -side]]) * grids.cell_m
    windows = window_around(from_frame(poses[:, None], outline_m), grids.cell_m)
    grids.make_room(rows, windows)
    momentum = 0.0 if fusion.rule == "overwrite" else float(fusion.momentum)
    doubt = _doubt_at(fusion.max_entropy) if fusion.rule == "entropy_moving_average" else 0.5
    poses_cells = poses / [grids.cell_m, grids.cell_m, 1]
    rule = (fusion.rule == "max", momentum, doubt, grids.level, blind_m / grids.cell_m)
    spread(_register, rows, grids.layers.packed, grids.extents, layer, ego_maps, poses_cells, windows, rule)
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
    layer: int,
    ego_maps: np.ndarray,
    poses_cells: np.ndarray,
    windows: np.ndarray,
    rule: tuple[bool, float, float, int, float],
) -> None:
    take_max, momentum, max_doubt, level, blind_cells = rule
    cells = ego_maps.shape[-1]
    # A border of zeros spares the bilinear sample its bounds checks.
    ego = np.zeros((cells + 2, cells + 2, 2), np.float32)
    for row in rows:
        for v in range(cells):
            for u in range(cells):
                explored = ego_maps[row, 1, v, u]
                # Occupancy means nothing where nothing is explored: weighting keeps that from thinning a wall.
                ego[v + 1, u + 1, 0] = ego_maps[row, 0, v, u] * (1 if take_max else explored)
                ego[v + 1, u + 1, 1] = explored
        grid_occupied, grid_explored = grids[row][layer], grids[row][layer + 1]
        cos, sin = np.cos(poses_cells[row, 2]), np.sin(poses_cells[row, 2])
        for y in range(windows[row, 1], windows[row, 3]):
            dy, grid_y = y + 0.5 - poses_cells[row, 1], y - extents[row, 1]
            for x in range(windows[row, 0], windows[row, 2]):
                dx = x + 0.5 - poses_cells[row, 0]
                ahead = cos * dx + sin * dy
                down, right = cells + 0.5 - ahead, (cells + 1) / 2 - (cos * dy - sin * dx)
                if not (0 <= down < cells + 1 and 0 <= right < cells + 1):
                    continue
                explored = _bilinear(ego, down, right, 1)
                if explored == 0 and not take_max:
                    continue
                occupied, grid_x = _bilinear(ego, down, right, 0), x - extents[row, 0]
                old_occupied, old_explored = grid_occupied[grid_y, grid_x], grid_explored[grid_y, grid_x]
                if take_max:
                    grid_occupied[grid_y, grid_x] = max(old_occupied, int(255 * occupied + 0.5))
                    grid_explored[grid_y, grid_x] = max(old_explored, int(255 * explored + 0.5))
                    continue
                if 255 * explored < level or (occupied == 0 and ahead < blind_cells and old_explored):
                    continue
                occupied /= explored
                if min(occupied, 1 - occupied) > max_doubt:
                    continue
                kept = momentum if old_explored else 0.0
                grid_occupied[grid_y, grid_x] = int(kept * old_occupied + (1 - kept) * 255 * occupied + 0.5)
                grid_explored[grid_y, grid_x] = int(kept * old_explored + (1 - kept) * 255 * explored + 0.5)


@kernel
def _bilinear(image: np.ndarray, down: float, right: float, channel: int) -> float:
    # Unsigned indices skip numba's handling of negative ones.
    v, u, one = np.uint32(down), np.uint32(right), np.uint32(1)
    lower, further = down - v, right - u
    top = image[v, u, channel] * (1 - further) + image[v, u + one, channel] * further
    bottom = image[v + one, u, channel] * (1 - further) + image[v + one, u + one, channel] * further
    return top * (1 - lower) + bottom * lower
