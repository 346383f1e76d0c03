"""The map as the planner sees it: coarser cells, each with a price, kept up to date from the mapper's windows."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mapper.frames import cell_of
from mapper.grid import ANTICIPATED, BUMPED, CHUNK_CELLS, OBSERVED, VISITED, Grids, regrown
from mapper.kernels import Ragged, kernel, spread
from mapper.occupancy import FREE, OCCUPIED, UNKNOWN

# The layers. SEEN and GUESSED hold UNKNOWN, FREE or OCCUPIED; PENALTY is what a cell costs on top of OPEN_COST.
SEEN, GUESSED, TRAIL, PENALTY = range(4)

OPEN_COST = 2
BLOCKED = 255
# A gap that looks slightly too narrow is the last resort, not a wall: the map is only good to a cell, and a bump
# settles the matter.
SQUEEZE = 40
_RING_PENALTIES = np.array([BLOCKED, SQUEEZE, 4, 1], np.uint8)
_GUESSED_WALL_PENALTY = 8  # finite, so that a wrong guess costs a detour and never seals a door
_NOMINAL_CELL_M = 0.1


class Terrain:
    """A batch of uint8 [layer, y, x] that grow with their grids."""

    def __init__(self, rows: int, map_cell_m: float, radius_m: float, clearance_m: float) -> None:
        most = max(round(_NOMINAL_CELL_M / map_cell_m), 1)
        self._stride = max(stride for stride in range(1, most + 1) if CHUNK_CELLS % stride == 0)
        self.cell_m = map_cell_m * self._stride
        self.layers = Ragged(rows, np.zeros((4, 0, 0), np.uint8))
        self.extents = np.zeros((rows, 4), np.int64)
        # Per ring of distance, how many of the map's obstacle cells lie around each cell. Unlike a distance
        # transform, counts can be changed one obstacle at a time, and changed back.
        self._ring_counts = Ragged(rows, np.zeros((len(_RING_PENALTIES), 0, 0), np.int16))
        self._counted = Ragged(rows, np.zeros((0, 0), np.uint8))
        self._rings = _rings(map_cell_m, self._stride, radius_m, clearance_m)
        self._notes: list[dict[str, np.ndarray]] = [{} for _ in range(rows)]

    def clear(self, rows: np.ndarray) -> None:
        for row in rows:
            self._notes[row] = {}
            for arrays in (self.layers, self._ring_counts, self._counted):
                arrays[row] = arrays[row][..., :0, :0].copy()
        self.extents[rows] = 0

    def update(self, grids: Grids, windows: np.ndarray, rows: np.ndarray) -> None:
        """Take over what changed in `windows` of the grids."""
        for row in rows[(grids.extents[rows] != self.extents[rows] * self._stride).any(axis=1)]:
            old, new = self.extents[row], grids.extents[row] // self._stride
            self.layers[row] = regrown(self.layers[row], old, new)
            self._ring_counts[row] = regrown(self._ring_counts[row], old, new)
            self._counted[row] = regrown(self._counted[row], old * self._stride, new * self._stride)
            self._notes[row] = {name: regrown(note, old, new) for name, note in self._notes[row].items()}
            self.extents[row] = new
        arrays = (grids.layers.packed, self.layers.packed, self._ring_counts.packed, self._counted.packed)
        spread(_update, rows, *arrays, windows - grids.extents[:, [0, 1, 0, 1]], self._rings, grids.level)

    def note(self, row: int, name: str, dtype: type) -> np.ndarray:
        """A layer [y, x] for a policy's own use. It starts as zeros, grows with the terrain, and lasts an episode."""
        if name not in self._notes[row]:
            self._notes[row][name] = np.zeros(self.layers[row].shape[1:], dtype)
        return self._notes[row][name]

    def index_of(self, row: int, point_m: np.ndarray) -> int:
        """The flat index of the cell nearest to a point, leaving out the outermost cells."""
        height, width = self.layers[row].shape[1:]
        x, y = (cell_of(point_m, self.cell_m) - self.extents[row, :2]).tolist()
        return min(max(y, 1), height - 2) * width + min(max(x, 1), width - 2)

    def centres_of(self, row: int, indices: np.ndarray) -> np.ndarray:
        """The centres [cell, (x, y)] of flat indices, in metres."""
        y, x = np.divmod(indices, self.layers[row].shape[2])
        return (np.column_stack([x, y]) + self.extents[row, :2] + 0.5) * self.cell_m


def _rings(map_cell_m: float, stride: int, radius_m: float, clearance_m: float) -> np.ndarray:
    """[y, x of a map cell within its terrain cell, y, x of the terrain cells around]: the ring that each is in."""
    limits_m = [radius_m - 0.6 * stride * map_cell_m, radius_m - 0.3 * map_cell_m, radius_m + 0.8 * map_cell_m]
    limits_m.append(max(radius_m + clearance_m, limits_m[-1]))
    reach = int(limits_m[-1] / (stride * map_cell_m)) + 1
    offsets = (np.arange(-reach, reach + 1) + 0.5) * stride - (np.arange(stride)[:, None] + 0.5)
    gaps_m = (np.hypot(offsets[:, None, :, None], offsets[None, :, None, :]) - 0.5) * map_cell_m
    rings = np.searchsorted(limits_m, gaps_m, side="right")
    rings[:, :, reach, reach] = 0
    return rings.astype(np.uint8)


@kernel
def _update(
    rows: np.ndarray,
    grids: Sequence[np.ndarray],
    terrains: Sequence[np.ndarray],
    ring_counts: Sequence[np.ndarray],
    counted: Sequence[np.ndarray],
    windows: np.ndarray,
    rings: np.ndarray,
    level: int,
) -> None:
    stride, reach = len(rings), rings.shape[2] // 2
    for row in rows:
        grid, terrain, counts, known = grids[row], terrains[row], ring_counts[row], counted[row]
        x0, x1 = windows[row, 0] // stride, -(-windows[row, 2] // stride)
        y0, y1 = windows[row, 1] // stride, -(-windows[row, 3] // stride)
        flags = np.empty((x1 - x0) * stride, np.uint8)
        merged = np.empty_like(flags)
        for y in range(y0, y1):
            merged[:] = 0
            for map_y in range(y * stride, (y + 1) * stride):
                _read_line(grid, map_y, x0 * stride, np.uint8(level), flags, merged)
                was_obstacle = known[map_y, x0 * stride : x1 * stride]
                for i in range(len(flags)):
                    if flags[i] & _OBSTACLE != was_obstacle[i]:
                        was_obstacle[i] = flags[i] & _OBSTACLE
                        _count(counts, rings[map_y % stride, i % stride], y, x0 + i // stride, was_obstacle[i])
            seen, guessed, trail = terrain[SEEN, y, x0:x1], terrain[GUESSED, y, x0:x1], terrain[TRAIL, y, x0:x1]
            for x in range(x1 - x0):
                found = 0
                for i in range(stride):
                    found |= merged[np.uint64(x * stride + i)]
                seen[x] = OCCUPIED if found & _OBSTACLE else FREE if found & _EXPLORED else UNKNOWN
                guessed[x] = OCCUPIED if found & _GUESSED_OBSTACLE else FREE if found & _GUESSED else UNKNOWN
                trail[x] = found & _VISITED != 0
        x0, x1 = max(x0 - reach, 0), min(x1 + reach, terrain.shape[2])
        for y in range(max(y0 - reach, 0), min(y1 + reach, terrain.shape[1])):
            seen, guessed, penalty = terrain[SEEN, y, x0:x1], terrain[GUESSED, y, x0:x1], terrain[PENALTY, y, x0:x1]
            for x in range(x1 - x0):
                penalty[x] = _GUESSED_WALL_PENALTY * ((seen[x] == UNKNOWN) & (guessed[x] == OCCUPIED))
            for ring in range(len(_RING_PENALTIES)):
                count, price = counts[ring, y, x0:x1], _RING_PENALTIES[ring]
                for x in range(x1 - x0):
                    penalty[x] = max(penalty[x], price * (count[x] > 0))


_OBSTACLE, _EXPLORED, _VISITED, _GUESSED, _GUESSED_OBSTACLE = 1, 2, 4, 8, 16


@kernel
def _read_line(grid: np.ndarray, y: int, first: int, level: np.uint8, flags: np.ndarray, merged: np.ndarray) -> None:
    """Sum up a run of map cells as the bits above. Free of branches, so that it is vectorised."""
    occupied, explored = grid[OBSERVED, y, first:], grid[OBSERVED + 1, y, first:]
    guessed_occupied, guessed_explored = grid[ANTICIPATED, y, first:], grid[ANTICIPATED + 1, y, first:]
    trail, bumps = grid[VISITED, y, first:], grid[BUMPED, y, first:]
    for x in range(len(flags)):
        seen, visited, guessed = explored[x] >= level, trail[x] > 0, guessed_explored[x] >= level
        # Two samples share a wall that falls between cells, so that neither reaches the full level.
        obstacle = (seen & (occupied[x] >= level - level // 3) & (trail[x] == 0)) | (bumps[x] > 0)
        flags[x] = (
            _OBSTACLE * obstacle
            + _EXPLORED * (seen | visited)
            + _VISITED * visited
            + _GUESSED * guessed
            + _GUESSED_OBSTACLE * (guessed & (guessed_occupied[x] >= level))
        )
    for x in range(len(flags)):
        merged[x] |= flags[x]


@kernel
def _count(counts: np.ndarray, rings: np.ndarray, y: int, x: int, appeared: int) -> None:
    reach = len(rings) // 2
    for near_y in range(max(y - reach, 0), min(y + reach + 1, counts.shape[1])):
        for near_x in range(max(x - reach, 0), min(x + reach + 1, counts.shape[2])):
            ring = rings[near_y - y + reach, near_x - x + reach]
            if ring < len(counts):
                counts[ring, near_y, near_x] += 1 if appeared else -1
