"""What the robots have seen, decided on the true scene alone."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from exploration.sim.layout import Layout
from exploration.sim.scene import CELL_M, WALL_CM
from mapper.kernels import Ragged, kernel, spread
from mapper.occupancy import FREE

_TALL, _EXPLORABLE, _SEEN = 1, 2, 4
_RAYS_PER_CELL = 1.25  # at the far edge of the view, so that no cell falls between two rays


@dataclass(frozen=True)
class View:
    """A cell is seen when its centre is in this view and a ray reaches it past all that is as tall as the eye."""

    fov_deg: float = 90.0
    ahead_m: float = 3.25
    side_m: float = 1.625
    eye_height_m: float = 1.25


class Coverage:
    def __init__(self, rows: int, view: View) -> None:
        self._view, self._flags = view, Ragged(rows, np.zeros((0, 0), np.uint8))
        #: Per row: all cells seen, and the explorable ones among them.
        self.seen_cells, self.explored_cells = np.zeros((2, rows), np.int64)
        half_width = math.tan(math.radians(view.fov_deg) / 2)
        rays = math.ceil(_RAYS_PER_CELL * 2 * half_width * view.ahead_m / CELL_M)
        self._slopes = np.linspace(-half_width, half_width, rays + 1)

    def begin(self, row: int, layout: Layout) -> None:
        tall = layout.scene.height_cm >= min(round(100 * self._view.eye_height_m), WALL_CM)
        self._flags[row] = tall * np.uint8(_TALL) + (layout.map.cells == FREE) * np.uint8(_EXPLORABLE)
        self.seen_cells[row] = self.explored_cells[row] = 0

    def look(self, poses: np.ndarray, rows: np.ndarray) -> None:
        """Mark what `rows` see from their true poses (grid frame)."""
        limits = (self._view.ahead_m / CELL_M, self._view.side_m / CELL_M)
        spread(_look, rows, self._flags.packed, poses, self._slopes, limits, self.seen_cells, self.explored_cells)

    def seen(self, row: int, part: tuple[slice, ...] = ()) -> np.ndarray:
        """A mask [y, x] over the scene's grid, or a part of it."""
        return self._flags[row][part] & _SEEN > 0


@kernel
def _look(
    rows: np.ndarray,
    all_flags: Sequence[np.ndarray],
    poses: np.ndarray,
    slopes: np.ndarray,
    limits: tuple[float, float],
    seen_cells: np.ndarray,
    explored_cells: np.ndarray,
) -> None:
    max_ahead, max_side = limits
    for row in rows:
        stride, flags = all_flags[row].shape[1], all_flags[row].ravel()
        x, y = poses[row, 0] / CELL_M, poses[row, 1] / CELL_M
        cos, sin = np.cos(poses[row, 2]), np.sin(poses[row, 2])
        for slope in slopes:
            dx, dy = cos - sin * slope, sin + cos * slope
            per_x, per_y = 1 / max(abs(dx), 1e-12), 1 / max(abs(dy), 1e-12)
            next_x, next_y = (1 - x % 1 if dx > 0 else x % 1) * per_x, (1 - y % 1 if dy > 0 else y % 1) * per_y
            step_x, step_y = (1 if dx > 0 else -1), (stride if dy > 0 else -stride)
            cell, end = int(y) * stride + int(x), min(max_ahead + 1, (max_side + 1) / max(abs(slope), 1e-12))
            while min(next_x, next_y) < end:
                if next_x < next_y:
                    cell, next_x = cell + step_x, next_x + per_x
                else:
                    cell, next_y = cell + step_y, next_y + per_y
                flag = flags[np.uint64(cell)]
                if not flag & _SEEN:
                    to_x, to_y = cell % stride + 0.5 - x, cell // stride + 0.5 - y
                    ahead, side = cos * to_x + sin * to_y, abs(cos * to_y - sin * to_x)
                    if ahead <= max_ahead and side <= min(max_side, ahead * slopes[-1]):
                        flags[cell] |= _SEEN
                        seen_cells[row] += 1
                        explored_cells[row] += flag & _EXPLORABLE > 0
                if flag & _TALL:
                    break
