"""The map as the planner sees it: coarser cells, each with a price, kept up to date from the mapper's windows."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from mapper.frames import cell_of
from mapper.grid.grids import BUMPED, CHUNK_CELLS, OBSERVED, PIECE_CELLS, VISITED, Grids, fetch_layers, regrown
from mapper.grid.occupancy import FREE, OCCUPIED, UNKNOWN
from mapper.kernels import LINES_AHEAD, Ragged, fetch_line, kernel, parallel_for
from mapper.teams import team_of

# The layers. SEEN and PREDICTED hold UNKNOWN, FREE or OCCUPIED; PENALTY is what a cell costs on top of OPEN_COST.
SEEN, PREDICTED, TRAIL, PENALTY = range(4)

OPEN_COST = 2
BLOCKED = 255
# A gap that looks slightly too narrow is the last resort, not a wall: the map is only good to a cell, and a bump
# settles the matter.
SQUEEZE = 40
_RING_PENALTIES = np.array([BLOCKED, SQUEEZE, 4, 1], np.uint8)
_GUESSED_WALL_PENALTY = 8  # finite, so that a wrong guess costs a detour and never seals a door
_NOMINAL_CELL_M = 0.1
# The bits that sum up a map cell.
_OBSTACLE, _EXPLORED, _VISITED, _GUESSED, _GUESSED_OBSTACLE = 1, 2, 4, 8, 16


class Costmap:
    """A batch of uint8 [layer, y, x] that grow with their grids, and are shared as those are."""

    def __init__(self, rows: int, map_cell_m: float, radius_m: float, clearance_m: float) -> None:
        most = max(round(_NOMINAL_CELL_M / map_cell_m), 1)
        self._stride = max(stride for stride in range(1, most + 1) if CHUNK_CELLS % stride == 0)
        self.cell_m = map_cell_m * self._stride
        self.layers = Ragged(rows, np.zeros((4, 0, 0), np.uint8))
        self.extents = np.zeros((rows, 4), np.int64)
        # Per ring of distance, how many of the map's obstacle cells lie around each cell. Unlike a distance
        # transform, counts can be changed one obstacle at a time, and changed back.
        self._ring_counts = Ragged(rows, np.zeros((len(_RING_PENALTIES), 0, 0), np.int16))
        self._summaries = Ragged(rows, np.zeros((0, 0), np.uint8))
        self._rings = _rings(map_cell_m, self._stride, radius_m, clearance_m)
        self._scratch = np.zeros(0, np.int32), np.zeros((0, 4), np.int32)

    def clear(self, rows: np.ndarray) -> None:
        for row in rows:
            for arrays in (self.layers, self._ring_counts, self._summaries):
                arrays[row] = arrays[row][..., :0, :0].copy()
        self.extents[rows] = 0

    def update(self, grids: Grids, windows: np.ndarray, rows: np.ndarray) -> None:
        """Take over what changed in `windows` of the grids."""
        for row in rows[(grids.extents[rows] != self.extents[rows] * self._stride).any(axis=1)]:
            if row % grids.sharing == 0:
                self._grow(team_of(row, grids.sharing), grids.extents[row] // self._stride)
        arrays = (grids.layers.packed, self.layers.packed, self._ring_counts.packed, self._summaries.packed)
        inside = windows - grids.extents[:, [0, 1, 0, 1]]
        parallel_for(
            _update, rows, *arrays, inside, self._rings, grids.level, grids.prediction_layer, together=grids.sharing
        )

    def scratch(self, cells: int) -> tuple[np.ndarray, np.ndarray]:
        """For one search at a time: a zero per cell, to be left as zero, and room for a queue of all moves."""
        if len(self._scratch[0]) < cells:
            self._scratch = np.zeros(cells, np.int32), np.empty((8 * cells, 4), np.int32)
        return self._scratch

    def index_of(self, row: int, point_m: np.ndarray) -> int:
        """The flat index of the cell nearest to a point, leaving out the outermost cells."""
        height, width = self.layers[row].shape[1:]
        (x_m, y_m), (left, bottom) = point_m[:2].tolist(), self.extents[row, :2].tolist()
        x, y = math.floor(x_m / self.cell_m) - left, math.floor(y_m / self.cell_m) - bottom
        return min(max(y, 1), height - 2) * width + min(max(x, 1), width - 2)

    def centres_of(self, row: int, indices: np.ndarray) -> np.ndarray:
        """The centres [cell, (x, y)] of flat indices, in metres."""
        return _centres(indices.astype(np.int64, copy=False), self.extents[row], self.cell_m)

    def cells_at(self, row: int, points_m: np.ndarray) -> np.ndarray:
        """Return the layers [layer, ...] under points [..., (x, y)]. Beyond the costmap, its edge stands in."""
        y, x = self._places_of(row, points_m)
        return self.layers[row][:, y, x]

    def close(self, row: int, centre_m: np.ndarray, radius_m: float) -> np.ndarray:
        """Make a disc impassable, but for where the robot has driven. Return the centres of the cells, for `reopen`.

        The map is not changed, since nothing has been observed there.
        """
        reach = math.ceil(radius_m / self.cell_m)
        offsets_m = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1).T * self.cell_m
        middle_m = self.centres_of(row, np.array([self.index_of(row, centre_m)]))
        points_m = middle_m + offsets_m[np.linalg.norm(offsets_m, axis=1) <= radius_m]
        low_m, high_m = self.extents[row].reshape(2, 2) * self.cell_m
        points_m = points_m[((low_m < points_m) & (points_m < high_m)).all(axis=1)]
        points_m = points_m[self.cells_at(row, points_m)[TRAIL] == 0]
        self._count_as_obstacles(row, points_m, 1)
        return points_m

    def reopen(self, row: int, points_m: np.ndarray) -> None:
        """Undo `close`, given what it returned."""
        self._count_as_obstacles(row, points_m, -1)

    def _count_as_obstacles(self, row: int, points_m: np.ndarray, change: int) -> None:
        y, x = self._places_of(row, points_m)
        layers = self.layers[row]
        counts = self._ring_counts[row]
        counts[0, y, x] += change
        ring_penalties = np.where(counts[:, y, x] > 0, _RING_PENALTIES[:, None], 0).max(axis=0)
        guessed_wall = (layers[SEEN, y, x] == UNKNOWN) & (layers[PREDICTED, y, x] == OCCUPIED)
        layers[PENALTY, y, x] = np.maximum(ring_penalties, np.where(guessed_wall, _GUESSED_WALL_PENALTY, 0))

    def _places_of(self, row: int, points_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        height, width = self.layers[row].shape[1:]
        cells = cell_of(points_m, self.cell_m) - self.extents[row, :2]
        return cells[..., 1].clip(0, height - 1), cells[..., 0].clip(0, width - 1)

    def _grow(self, team: slice, new: np.ndarray) -> None:
        old = self.extents[team.start]
        for arrays, scale in ((self.layers, 1), (self._ring_counts, 1), (self._summaries, self._stride)):
            arrays.share(team, regrown(arrays[team.start], old * scale, new * scale))
        self.extents[team] = new


@kernel
def _centres(indices: np.ndarray, extent: np.ndarray, cell_m: float) -> np.ndarray:
    centres = np.empty((len(indices), 2))
    for place, index in enumerate(indices):
        y, x = divmod(index, extent[2] - extent[0])
        centres[place, 0], centres[place, 1] = (x + extent[0] + 0.5) * cell_m, (y + extent[1] + 0.5) * cell_m
    return centres


def _rings(map_cell_m: float, stride: int, radius_m: float, clearance_m: float) -> np.ndarray:
    """[y, x of a map cell within its costmap cell, y, x of the costmap cells around]: the ring that each is in."""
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
    costmaps: Sequence[np.ndarray],
    ring_counts: Sequence[np.ndarray],
    summaries: Sequence[np.ndarray],
    windows: np.ndarray,
    rings: np.ndarray,
    level: int,
    prediction_layer: int,
) -> None:
    """Find the map cells whose summary has changed, which are few, and pass each change on."""
    stride, reach, full = len(rings), rings.shape[2] // 2, np.uint8(level)
    # Two samples share a wall that falls between cells, so that neither reaches the full level.
    part = np.uint8(level - level // 3)
    line, width = np.empty(PIECE_CELLS, np.uint8), np.uint64(PIECE_CELLS)
    for row in rows:
        grid, costmap, counts, summary = grids[row], costmaps[row], ring_counts[row], summaries[row]
        x0, y0, x1, y1 = windows[row]
        pieces = (x1 - x0 - 1) // PIECE_CELLS + 1
        for piece in range((y1 - y0) * pieces):
            down, across = divmod(np.uint32(piece), np.uint32(pieces))
            map_y, from_x = y0 + np.int64(down), min(x0 + np.int64(across) * PIECE_CELLS, grid.shape[2] - PIECE_CELLS)
            v, first = np.uint64(map_y), np.uint64(from_x)
            if not across:
                fetch_layers(grid, prediction_layer, map_y + LINES_AHEAD, x0, x0 + pieces * PIECE_CELLS)
                fetch_line(summary, 0, 1, map_y + LINES_AHEAD, x0, x0 + pieces * PIECE_CELLS)
            any_changed = False
            for i in range(width):  # free of branches and signed indices, so that it is vectorised
                u = first + i
                seen, guessed = grid[OBSERVED + 1, v, u] >= full, grid[prediction_layer + 1, v, u] >= full
                visited, bumped = grid[VISITED, v, u] > 0, grid[BUMPED, v, u] > 0
                line[i] = (
                    _OBSTACLE * ((seen & (grid[OBSERVED, v, u] >= part) & ~visited) | bumped)
                    + _EXPLORED * (seen | visited)
                    + _VISITED * visited
                    + _GUESSED * (guessed & ~seen)
                    + _GUESSED_OBSTACLE * (guessed & ~seen & (grid[prediction_layer, v, u] >= full))
                )
                any_changed |= line[i] != summary[v, u]
            for i in range(width if any_changed else np.uint64(0)):
                changed = line[i] ^ summary[v, first + i]
                if not changed:
                    continue
                map_x = from_x + np.int64(i)
                summary[map_y, map_x], y, x, found = line[i], map_y // stride, map_x // stride, 0
                for part_y in range(y * stride, (y + 1) * stride):
                    for part_x in range(x * stride, (x + 1) * stride):
                        found |= summary[np.uint64(part_y), np.uint64(part_x)]
                costmap[SEEN, y, x] = OCCUPIED if found & _OBSTACLE else FREE if found & _EXPLORED else UNKNOWN
                costmap[PREDICTED, y, x] = (
                    OCCUPIED if found & _GUESSED_OBSTACLE else FREE if found & _GUESSED else UNKNOWN
                )
                costmap[TRAIL, y, x] = found & _VISITED != 0
                around = reach if changed & _OBSTACLE else 0
                for near_y in range(max(y - around, 0), min(y + around + 1, costmap.shape[1])):
                    for near_x in range(max(x - around, 0), min(x + around + 1, costmap.shape[2])):
                        ring = rings[map_y - y * stride, map_x - x * stride, near_y - y + reach, near_x - x + reach]
                        if ring == len(counts):
                            continue
                        at_y, at_x = np.uint64(near_y), np.uint64(near_x)
                        if changed & _OBSTACLE:
                            counts[ring, at_y, at_x] += 1 if line[i] & _OBSTACLE else -1
                        doubtful = costmap[SEEN, at_y, at_x] == UNKNOWN and costmap[PREDICTED, at_y, at_x] == OCCUPIED
                        penalty = _GUESSED_WALL_PENALTY * doubtful
                        for other in range(len(_RING_PENALTIES)):
                            penalty = max(penalty, _RING_PENALTIES[other] * (counts[other, at_y, at_x] > 0))
                        costmap[PENALTY, at_y, at_x] = penalty
