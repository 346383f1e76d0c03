"""What the robots have seen, decided on the true scene alone."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from exploration.sim.layout import Layout
from exploration.sim.scene import CELL_M, WALL_CM
from exploration.sim.sensors.rays import plain_depths
from mapper.grid.occupancy import FREE
from mapper.kernels import Ragged, kernel, parallel_for
from mapper.teams import team_of

OWN_SEEN, OWN_EXPLORED, FIRST_SEEN, FIRST_EXPLORED = range(4)
_TALL, _EXPLORABLE, _SEEN = 1, 2, 4
_RAYS_PER_CELL = 1.25  # at the far edge of the view, so that no cell falls between two rays


@dataclass(frozen=True)
class View:
    """A cell is seen when its centre is in this view and a ray reaches it past all that is as tall as the eye.

    A view of 360° is one of 90° in each of four directions.
    """

    fov_deg: float = 90.0
    ahead_m: float = 3.25
    side_m: float = 1.625
    eye_height_m: float = 1.25


class Coverage:
    def __init__(self, rows: int, view: View, team_size: int = 1) -> None:
        self._view, self._team_size = view, team_size
        self._flags, self._team_flags = (Ragged(rows, np.zeros((0, 0), np.uint8)) for _ in range(2))
        #: Per row: all cells seen, and the explorable ones among them; then those that it saw before any teammate.
        self.counts = np.zeros((4, rows), np.int64)
        self._turns = np.arange(4 if view.fov_deg == 360 else 1)[:, None] * [0, 0, np.pi / 2]
        half_width = math.tan(math.radians(view.fov_deg / len(self._turns)) / 2)
        rays = math.ceil(_RAYS_PER_CELL * 2 * half_width * view.ahead_m / CELL_M)
        self._slopes = np.linspace(-half_width, half_width, rays + 1)
        self._limits = (view.ahead_m / CELL_M, view.side_m / CELL_M)
        self._ends = np.minimum(self._limits[0] + 1, (self._limits[1] + 1) / np.maximum(np.abs(self._slopes), 1e-12))

    def begin(self, row: int, layout: Layout) -> None:
        tall = layout.scene.height_cm >= min(round(100 * self._view.eye_height_m), WALL_CM)
        self._flags[row] = tall * np.uint8(_TALL) + (layout.map.cells == FREE) * np.uint8(_EXPLORABLE)
        self.counts[:, row] = 0
        if row % self._team_size == 0:
            own = self._flags[row]
            self._team_flags.share(team_of(row, self._team_size), own.copy() if self._team_size > 1 else own)

    def look(self, poses: np.ndarray, rows: np.ndarray) -> None:
        """Mark what `rows` see from their true poses (grid frame)."""
        flags = self._flags.packed, self._team_flags.packed, self._team_size > 1
        for turned in poses + self._turns[:, None]:
            starts = plain_depths(self._flags, _EXPLORABLE | _SEEN, turned, rows, self._slopes, self._ends)
            rays = self._slopes, starts, self._ends
            parallel_for(_look, rows, *flags, turned, *rays, self._limits, self.counts, together=self._team_size)

    def seen(self, row: int, part: tuple[slice, ...] = ()) -> np.ndarray:
        """By its team: a mask [y, x] over the scene's grid, or a part of it."""
        return self._team_flags[row][part] & _SEEN > 0


@kernel
def _look(
    rows: np.ndarray,
    all_flags: Sequence[np.ndarray],
    all_team_flags: Sequence[np.ndarray],
    teamed: bool,
    poses: np.ndarray,
    slopes: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    limits: tuple[float, float],
    counts: np.ndarray,
) -> None:
    max_ahead, max_side = limits
    for row in rows:
        stride, flags = all_flags[row].shape[1], all_flags[row].ravel()
        x, y = poses[row, 0] / CELL_M, poses[row, 1] / CELL_M
        cos, sin = np.cos(poses[row, 2]), np.sin(poses[row, 2])
        seen, explored, known, known_explorable, widest = 0, 0, 0, 0, slopes[-1]
        team_flags = all_team_flags[row].ravel()
        for ray, slope in enumerate(slopes):
            dx, dy, start, end = cos - sin * slope, sin + cos * slope, starts[row, ray], ends[ray]
            per_x, per_y = 1 / max(abs(dx), 1e-12), 1 / max(abs(dy), 1e-12)
            from_x, from_y = x + start * dx, y + start * dy
            u, v, step_u, step_v = int(from_x), int(from_y), 1 if dx > 0 else -1, 1 if dy > 0 else -1
            next_x = start + (u + 1 - from_x if dx > 0 else from_x - u) * per_x
            next_y = start + (v + 1 - from_y if dy > 0 else from_y - v) * per_y
            while min(next_x, next_y) < end:
                if next_x < next_y:
                    u, next_x = u + step_u, next_x + per_x
                else:
                    v, next_y = v + step_v, next_y + per_y
                cell = np.uint64(v * stride + u)
                flag = flags[cell]
                to_x, to_y = u + 0.5 - x, v + 0.5 - y
                ahead, side = cos * to_x + sin * to_y, abs(cos * to_y - sin * to_x)
                new = (flag < _SEEN) & (ahead <= max_ahead) & (side <= max_side) & (side <= ahead * widest)
                flags[cell] = flag + _SEEN * new
                seen, explored = seen + new, explored + (new & (flag & _EXPLORABLE > 0))
                if teamed and new:
                    old, team_flags[cell] = team_flags[cell] >= _SEEN, flag + _SEEN
                    known, known_explorable = known + old, known_explorable + (old & (flag & _EXPLORABLE > 0))
                if flag & _TALL:
                    break
        for index, count in enumerate((seen, explored, seen - known, explored - known_explorable)):
            counts[index, row] += count
