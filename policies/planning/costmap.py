"""The costmap, which is the map as the planner sees it: coarser cells, each with a cost of driving through it."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mapper.frames import X0, X1, Y0, X, Y, cell_of
from mapper.grid.grids import CHUNK_CELLS, Grids, padded_to_extent, rows_that_differ
from mapper.grid.occupancy import OCCUPIED, UNKNOWN
from mapper.grid.pieces import new_piece_masks
from mapper.kernels import Ragged, kernel, parallel_for
from mapper.teams import team_of
from policies.planning.costmap_update import (
    ever_free,
    forget_ever_free,
    inflation_rings,
    restore_former_edge,
    update_costmaps,
)
from policies.planning.layers import (
    COVERED,
    NUM_LAYERS,
    PENALTY,
    PREDICTED,
    PREDICTED_WALL_PENALTY,
    RING_PENALTIES,
    SEEN,
    TRAIL,
)

_NOMINAL_CELL_M = 0.1
_BLOCKED_RING = 0
_NEIGHBOURS = 8

# The columns of a search's queue.
QUEUE_CELL = 0  # the flat index of the cell
QUEUE_PARENT = 1  # the node of the search tree from which it was reached
QUEUE_NEXT = 2  # the next entry in the same bucket, or -1
QUEUE_MOVE = 3  # the move by which it was reached
_QUEUE_COLUMNS = 4


class SearchScratch(NamedTuple):
    """Working memory for one search at a time. Reusing it keeps a short search cheap on a large map.

    Attributes:
        per_cell: An int32 for each cell. All are zero before a search, which must leave them so.
        queue: Room for every move into every cell, as int32 [entry, column] with the `QUEUE_` columns.
    """

    per_cell: np.ndarray
    queue: np.ndarray

    @classmethod
    def allocate(cls, num_cells: int) -> SearchScratch:
        """Return working memory for a costmap of up to `num_cells` cells."""
        return cls(
            per_cell=np.zeros(num_cells, np.int32),
            queue=np.empty((_NEIGHBOURS * num_cells, _QUEUE_COLUMNS), np.int32),
        )


class Costmap:
    """A batch of costmaps, one for each robot. They grow with the mapper's grids, and are shared as those are.

    Points are in metres in the episode frame. A cell is often given by its flat index, `y * width + x`, which is valid
    only until the next `update`. The outermost cells are never floor, so every cell of floor has eight neighbours.

    Args:
        num_robots: The size of the batch.
        map_cell_m: The side of a cell of the mapper's grids.
        radius_m: The robot's radius, by which obstacles are inflated.
        clearance_m: Cells that leave less than this gap between the robot and an obstacle cost a little more.
        covers_all_mapped: Whether floor counts as covered as soon as it is mapped. Otherwise the layer `COVERED` starts
            empty, for a `CoverageEstimator` to fill.

    Attributes:
        cell_m: The side of a costmap cell. It is a whole number of map cells, and about 0.1 m.
        layers: `layers[row]` is a robot's costmap, uint8 [layer, y, x]. `policies.planning.layers` names the layers.
        extents: The window that each costmap covers, [robot, (x0, y0, x1, y1)], in costmap cells.
    """

    def __init__(
        self, num_robots: int, map_cell_m: float, radius_m: float, clearance_m: float, covers_all_mapped: bool = True
    ) -> None:
        # Grids grow by whole chunks, which must hold a whole number of costmap cells.
        max_stride = max(round(_NOMINAL_CELL_M / map_cell_m), 1)
        self._stride = max(stride for stride in range(1, max_stride + 1) if CHUNK_CELLS % stride == 0)
        self.cell_m = map_cell_m * self._stride
        self.layers = Ragged(num_robots, np.zeros((NUM_LAYERS, 0, 0), np.uint8))
        self.extents = np.zeros((num_robots, 4), np.int64)
        # For each ring of distance, how many of the map's obstacle cells lie around each cell. Unlike a distance
        # transform, counts can be changed one obstacle at a time, and changed back.
        self._ring_counts = Ragged(num_robots, np.zeros((len(RING_PENALTIES), 0, 0), np.int16))
        self._summaries = Ragged(num_robots, np.zeros((0, 0), np.uint8))
        self._rings = inflation_rings(map_cell_m, self._stride, radius_m, clearance_m)
        self._scratch = SearchScratch.allocate(0)
        self._covers_all_mapped = covers_all_mapped

    def clear(self, rows: np.ndarray) -> None:
        """Empty the costmaps of `rows`, for a new episode."""
        for row in rows:
            for arrays in (self.layers, self._ring_counts, self._summaries):
                arrays[row] = arrays[row][..., :0, :0].copy()
        self.extents[rows] = 0

    def update(
        self, grids: Grids, windows: np.ndarray, rows: np.ndarray, changed_pieces: np.ndarray | None = None
    ) -> None:
        """Bring some costmaps up to date with the mapper's grids.

        Args:
            grids: The mapper's grids.
            windows: The part of each grid that may have changed, [robot, (x0, y0, x1, y1)], in map cells.
            rows: The batch rows to update.
            changed_pieces: The mapper's piece masks, which spare reading all of each window.
        """
        self.grow_with(grids, rows)
        parallel_for(
            update_costmaps,
            rows,
            grids.layers.packed,
            self.layers.packed,
            self._ring_counts.packed,
            self._summaries.packed,
            grids.extents,
            windows,
            new_piece_masks(len(windows), all_changed=True) if changed_pieces is None else changed_pieces,
            self._rings,
            grids.level,
            grids.prediction_layer,
            together=grids.sharing,
        )

    def grow_with(self, grids: Grids, rows: np.ndarray) -> None:
        """Enlarge the costmaps of `rows` to the extents of their grids. The new cells are unknown."""
        for row in rows_that_differ(self.extents * self._stride, grids.extents, rows):
            if row % grids.sharing == 0:
                self._grow(team_of(row, grids.sharing), grids.extents[row] // self._stride)

    def scratch(self, row: int) -> SearchScratch:
        """Return working memory that is large enough to search a robot's costmap."""
        _, height, width = self.layers[row].shape
        if len(self._scratch.per_cell) < height * width:
            self._scratch = SearchScratch.allocate(height * width)
        return self._scratch

    def index_of(self, row: int, point_m: np.ndarray) -> int:
        """Return the flat index of the cell that is nearest to a point (x, y, ...).

        The outermost cells are left out, so that the cell always has eight neighbours.
        """
        _, height, width = self.layers[row].shape
        x = min(max(math.floor(point_m.item(X) / self.cell_m) - self.extents.item(row, X0), 1), width - 2)
        y = min(max(math.floor(point_m.item(Y) / self.cell_m) - self.extents.item(row, Y0), 1), height - 2)
        return y * width + x

    def indices_of(self, row: int, points_m: np.ndarray) -> np.ndarray:
        """Return the flat indices of the cells that are nearest to points [..., (x, y)]."""
        y, x = self._array_indices(row, points_m)
        return y * self.layers[row].shape[2] + x

    def centres_of(self, row: int, indices: np.ndarray) -> np.ndarray:
        """Return the centres [cell, (x, y)], in metres, of the cells with these flat indices."""
        return _centres(indices.astype(np.int64, copy=False), self.extents[row], self.cell_m)

    def cells_at(self, row: int, points_m: np.ndarray) -> np.ndarray:
        """Return the layers [layer, ...] under points [..., (x, y)]. Beyond the costmap, its edge stands in."""
        y, x = self._array_indices(row, points_m)
        return self.layers[row][:, y, x]

    def ever_free(self, row: int) -> np.ndarray:
        """Return a mask [y, x] of the cells of a robot's map, not its costmap, that have been free at any time."""
        return ever_free(self._summaries[row])

    def forget_past_floor(self, row: int) -> None:
        """Empty `ever_free` for a map that has been redrawn. The next `update` must then cover all of that map."""
        forget_ever_free(self._summaries[row])

    def close(self, row: int, centre_m: np.ndarray, radius_m: float) -> np.ndarray:
        """Make a disc impassable, except where the robot has driven.

        The mapper's grid is not changed, since nothing has been observed there.

        Args:
            row: The robot's batch row.
            centre_m: The disc's centre (x, y).
            radius_m: The disc's radius.

        Returns:
            The centres [cell, (x, y)] of the cells that were closed, for `reopen`.
        """
        reach = math.ceil(radius_m / self.cell_m)
        offsets_m = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1).T * self.cell_m
        middle_m = self.centres_of(row, np.array([self.index_of(row, centre_m)]))
        points_m = middle_m + offsets_m[np.linalg.norm(offsets_m, axis=1) <= radius_m]

        low_m, high_m = self.extents[row].reshape(2, 2) * self.cell_m
        on_costmap = ((low_m < points_m) & (points_m < high_m)).all(axis=1)
        points_m = points_m[on_costmap]
        points_m = points_m[self.cells_at(row, points_m)[TRAIL] == 0]
        self._count_as_obstacles(row, points_m, change=1)
        return points_m

    def reopen(self, row: int, points_m: np.ndarray) -> None:
        """Undo `close`, given what it returned."""
        self._count_as_obstacles(row, points_m, change=-1)

    def _count_as_obstacles(self, row: int, points_m: np.ndarray, change: int) -> None:
        """Add `change` to the number of obstacles that block each point's cell, and work out its penalty again."""
        y, x = self._array_indices(row, points_m)
        layers = self.layers[row]
        counts = self._ring_counts[row]
        counts[_BLOCKED_RING, y, x] += change
        ring_penalties = np.where(counts[:, y, x] > 0, RING_PENALTIES[:, None], 0).max(axis=0)
        predicted_wall = (layers[SEEN, y, x] == UNKNOWN) & (layers[PREDICTED, y, x] == OCCUPIED)
        layers[PENALTY, y, x] = np.maximum(ring_penalties, np.where(predicted_wall, PREDICTED_WALL_PENALTY, 0))

    def _array_indices(self, row: int, points_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices (y, x) of the cells that are nearest to points [..., (x, y)]."""
        height, width = self.layers[row].shape[1:]
        cells = cell_of(points_m, self.cell_m) - self.extents[row, :2]
        return cells[..., 1].clip(0, height - 1), cells[..., 0].clip(0, width - 1)

    def _grow(self, team: slice, new_extent: np.ndarray) -> None:
        """Enlarge the arrays that the rows of `team` share."""
        first_row = team.start
        old_extent = self.extents[first_row]
        self.layers.share(team, padded_to_extent(self.layers[first_row], old_extent, new_extent))
        if self._covers_all_mapped:
            self.layers[first_row][COVERED] = 1
        self._ring_counts.share(team, padded_to_extent(self._ring_counts[first_row], old_extent, new_extent))
        summaries = padded_to_extent(self._summaries[first_row], old_extent * self._stride, new_extent * self._stride)
        self._summaries.share(team, summaries)
        former = (old_extent - new_extent[[X0, Y0, X0, Y0]]) * self._stride
        if former[X0] < former[X1]:
            restore_former_edge(self.layers[first_row], self._ring_counts[first_row], summaries, self._rings, former)
        self.extents[team] = new_extent


@kernel
def _centres(indices: np.ndarray, extent: np.ndarray, cell_m: float) -> np.ndarray:
    left, bottom, right, _ = extent
    centres = np.empty((len(indices), 2))
    for position, index in enumerate(indices):
        y, x = divmod(index, right - left)
        centres[position, 0] = (x + left + 0.5) * cell_m
        centres[position, 1] = (y + bottom + 0.5) * cell_m
    return centres
