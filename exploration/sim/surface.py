"""A layered surface to drive on: the patches of a grid on which a robot has room, and which of them join.

A *patch* is one cell of the grid at one height, so a cell has a patch for each floor above it. Points are (x, y, z) in
metres. x and y are in the grid frame, and z is that of the scene's own frame.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from exploration.sim.scene import CELL_M
from mapper.frames import cell_of
from mapper.kernels import kernel

#: Stands in for a patch where there is none.
NOWHERE = -1
#: The directions of a patch's links, counter-clockwise from +x, and the step (x, y) in cells that each makes.
EAST, NORTH, WEST, SOUTH = range(4)
STEPS = ((1, 0), (0, 1), (-1, 0), (0, -1))
#: A height that lies exactly at a limit is on the harmless side of it, in spite of rounding.
TOLERANCE_M = 1e-3

# The ground is looked for this far above and below a point. Habitat's navigation mesh floats up to 0.2 m above the
# floor, and on stairs it cuts through the steps.
_ABOVE_M = 0.2
_BELOW_M = 0.45
# A slope is measured over this many cells to each side, which is about one tread of a staircase.
_SLOPE_REACH_CELLS = 3


class ColumnIndex:
    """Finds entries by their cell and their height.

    Args:
        cells: The flat index of each entry's cell, in ascending order.
        heights_m: The height of each entry, ascending within a cell.
    """

    def __init__(self, cells: np.ndarray, heights_m: np.ndarray) -> None:
        self._cells = np.append(cells, NOWHERE)
        self._lowest_m = float(heights_m.min(initial=0)) - 1
        self._range_m = float(heights_m.max(initial=0)) + 1 - self._lowest_m
        self._keys = self._keys_of(cells, heights_m)

    def places_of(self, cells: np.ndarray, heights_m: np.ndarray) -> np.ndarray:
        """Return the number of entries that come before each of some pairs of a cell and a height."""
        return self._keys.searchsorted(self._keys_of(cells, heights_m))

    def lowest_from(self, cells: np.ndarray, heights_m: np.ndarray) -> np.ndarray:
        """Return the lowest entry at or above a height in each of some cells, or `NOWHERE`."""
        places = self.places_of(cells, heights_m)
        return np.where(self._cells[places] == cells, places, NOWHERE)

    def highest_below(self, cells: np.ndarray, heights_m: np.ndarray) -> np.ndarray:
        """Return the highest entry below a height in each of some cells, or `NOWHERE`."""
        places = self.places_of(cells, heights_m) - 1
        return np.where(self._cells[places] == cells, places, NOWHERE)

    def _keys_of(self, cells: np.ndarray, heights_m: np.ndarray) -> np.ndarray:
        above_lowest_m = np.asarray(heights_m, np.float64) - self._lowest_m
        return cells * self._range_m + above_lowest_m.clip(0, self._range_m - TOLERANCE_M)


@dataclass(frozen=True)
class Surface:
    """Patches, in the order of their cells, and from the lowest up within a cell. None is in an outermost cell.

    Attributes:
        shape: The grid's (rows, columns).
        cells: The flat index of each patch's cell, int32.
        heights_m: The z of each patch, float32.
        links: The patch that a robot gets to from each, or `NOWHERE`, int32 [direction, patch + 1]. The extra last
            column is `NOWHERE`, so that a walk which has got there stays there.
    """

    shape: tuple[int, int]
    cells: np.ndarray
    heights_m: np.ndarray
    links: np.ndarray

    @classmethod
    def linking(cls, shape: tuple[int, int], cells: np.ndarray, heights_m: np.ndarray, step_m: float) -> Surface:
        """Return the surface in which patches of neighbouring cells join if they are within `step_m` in height."""
        index = ColumnIndex(cells, heights_m)
        links = np.full((len(STEPS), len(cells) + 1), NOWHERE, np.int32)
        for direction, opposite, offset in ((EAST, WEST, 1), (NORTH, SOUTH, shape[1])):
            others = index.lowest_from(cells + offset, heights_m - (step_m + TOLERANCE_M))
            patches = np.flatnonzero((others != NOWHERE) & (heights_m[others] - heights_m <= step_m + TOLERANCE_M))
            links[opposite, others[patches]] = patches
            mutual = patches[links[opposite, others[patches]] == patches]
            links[direction, mutual] = others[mutual]
        return cls(shape, cells, heights_m, links)

    def only(self, is_kept: np.ndarray) -> Surface:
        """Return the surface with only some of its patches, which are numbered anew."""
        numbers = np.append(np.where(is_kept, is_kept.cumsum() - 1, NOWHERE), NOWHERE).astype(np.int32)
        links = numbers[self.links.compress(np.append(is_kept, True), axis=1)]
        return Surface(self.shape, self.cells[is_kept], self.heights_m[is_kept], links)

    def points_of(self, patches: np.ndarray) -> np.ndarray:
        """Return the centres [..., (x, y, z)] of some patches [...]."""
        y, x = np.divmod(self.cells[patches], self.shape[1])
        return np.stack([(x + 0.5) * CELL_M, (y + 0.5) * CELL_M, self.heights_m[patches]], axis=-1)

    def patch_under(self, point: np.ndarray) -> int:
        """Return the patch that a robot at a point (x, y, z) stands on, or `NOWHERE`."""
        x, y = math.floor(point[0] / CELL_M), math.floor(point[1] / CELL_M)
        if not (0 <= y < self.shape[0] and 0 <= x < self.shape[1]):
            return NOWHERE
        cell = y * self.shape[1] + x
        first, end = self.cells.searchsorted(np.array([cell, cell + 1], self.cells.dtype)).tolist()
        under = NOWHERE
        for patch in range(first, end):
            above_m = self.heights_m[patch] - point[2]
            if abs(above_m) <= TOLERANCE_M:  # A low robot may have a shelf just above it.
                return patch
            if -_BELOW_M <= above_m <= _ABOVE_M + TOLERANCE_M:
                under = patch
        return under

    def patches_under(self, points: np.ndarray) -> np.ndarray:
        """Return the patch under each of some points [point, (x, y, z)] of a navigation mesh, or `NOWHERE`."""
        height, width = self.shape
        x, y = cell_of(points, CELL_M).clip(0, [width - 1, height - 1]).T
        patches = self._index.highest_below(y * width + x, points[:, 2] + _ABOVE_M + TOLERANCE_M)
        return np.where(self.heights_m[patches] >= points[:, 2] - _BELOW_M, patches, NOWHERE)

    def patches_round(self, point: np.ndarray, reach_cells: int) -> np.ndarray:
        """Return the patches of all layers in the cells up to `reach_cells` from a point (x, y) along each axis."""
        height, width = self.shape
        x, y = math.floor(point[0] / CELL_M), math.floor(point[1] / CELL_M)
        ys = np.arange(max(y - reach_cells, 0), min(y + reach_cells + 1, height))
        xs = np.clip([x - reach_cells, x + reach_cells + 1], 0, width)
        ranges = self.cells.searchsorted((ys[:, None] * width + xs).astype(self.cells.dtype))
        return np.array([patch for first, end in ranges.tolist() for patch in range(first, end)], np.int64)

    def nearest_of(self, patches: np.ndarray, point: np.ndarray, max_height_gap_m: float) -> int:
        """Return the one of some patches that is nearest to a point (x, y, z) as seen from above, or `NOWHERE`.

        Only those count that are within `max_height_gap_m` of it in height. Of two in one cell, the nearer counts.
        """
        x_m, y_m, z_m = np.abs(self.points_of(patches) - point).T
        order = np.lexsort([z_m, np.hypot(x_m, y_m)])
        order = order[z_m[order] <= max_height_gap_m]
        return int(patches[order[0]]) if len(order) else NOWHERE

    def neighbourhood(self, patch: int, reach_cells: int) -> np.ndarray:
        """Return the layer round a patch: a square [y, x] of the patches that can be reached without leaving it.

        The patch is in its middle, `reach_cells` from each edge. The other cells hold `NOWHERE`.
        """
        square = np.full((2 * reach_cells + 1, 2 * reach_cells + 1), NOWHERE, np.int32)
        _flood_square(self.links, int(patch), square, np.empty(square.size, np.int64))
        return square

    def eroded(self, footprint: np.ndarray) -> np.ndarray:
        """Return whether each patch has surface under all of a footprint, a symmetric mask [y, x] centred on it."""
        has_surface = np.append(np.ones(len(self.cells), bool), False)
        return self._sweep(has_surface, footprint, np.logical_and)

    def dilated(self, values: np.ndarray, footprint: np.ndarray) -> np.ndarray:
        """Return the greatest of some values [patch], none negative, under a symmetric footprint round each patch."""
        return self._sweep(np.pad(values, (0, 1)), footprint, np.maximum)

    def components(self, mask: np.ndarray) -> np.ndarray:
        """Return the number, from 0 on, of each patch's connected part of a mask, and `NOWHERE` outside the mask."""
        # SciPy's graphs take a while to import, and only meshes need them.
        from scipy.sparse import csr_matrix
        from scipy.sparse.csgraph import connected_components

        part = self.only(mask)
        count = len(part.cells)
        neighbours = part.links[[EAST, NORTH], :-1].T
        neighbours = np.where(neighbours == NOWHERE, np.arange(count, dtype=np.int32)[:, None], neighbours).ravel()
        graph = csr_matrix((np.ones(2 * count), neighbours, 2 * np.arange(count + 1)), shape=(count, count))
        numbers = np.full(len(mask), NOWHERE, np.int32)
        numbers[mask] = connected_components(graph, directed=False)[1] if count else 0
        return numbers

    @cached_property
    def slopes(self) -> np.ndarray:
        """The rise for each metre, in the steepest direction, at each patch. Stairs count as the ramp over them."""
        squared = np.zeros(len(self.cells), np.float32)
        for forward, backward in ((EAST, WEST), (NORTH, SOUTH)):
            rise_m = self._height_towards_m(forward) - self._height_towards_m(backward)
            squared += (rise_m / (2 * _SLOPE_REACH_CELLS * CELL_M)) ** 2
        return np.sqrt(squared)

    @cached_property
    def _index(self) -> ColumnIndex:
        return ColumnIndex(self.cells, self.heights_m)

    def _height_towards_m(self, direction: int) -> np.ndarray:
        """Return the height `_SLOPE_REACH_CELLS` from each patch in a direction, or at the edge if that is nearer."""
        links = self.links[direction, :-1]
        onward = np.where(links == NOWHERE, np.arange(len(links), dtype=np.int32), links)
        heights_m = self.heights_m
        for _ in range(_SLOPE_REACH_CELLS):
            heights_m = heights_m.take(onward)
        return heights_m

    def _sweep(self, mask: np.ndarray, footprint: np.ndarray, combine: np.ufunc) -> np.ndarray:
        """Combine a mask [patch + 1] over a convex footprint round each patch: along x first, and then along y."""
        half_widths = [int(width) // 2 for width in footprint[len(footprint) // 2 :].sum(axis=1) if width]
        along_x = [mask]
        for _ in range(half_widths[0]):
            sides = combine(along_x[-1].take(self.links[EAST]), along_x[-1].take(self.links[WEST]))
            along_x.append(combine(along_x[-1], sides))
        halves = []
        for direction in (NORTH, SOUTH):
            half = along_x[half_widths[-1]]
            for half_width in reversed(half_widths[:-1]):
                half = combine(along_x[half_width], half.take(self.links[direction]))
            halves.append(half)
        return combine(*halves)[:-1]


@kernel
def _flood_square(links: np.ndarray, patch: int, square: np.ndarray, queue: np.ndarray) -> None:
    """Fill a square with patches by a breadth-first search from its middle."""
    side = len(square)
    square[side // 2, side // 2] = patch
    queue[0] = side * side // 2
    num_queued = 1
    num_done = 0
    while num_done < num_queued:
        y, x = divmod(queue[num_done], side)
        num_done += 1
        for direction in range(len(STEPS)):
            next_x, next_y = x + STEPS[direction][0], y + STEPS[direction][1]
            neighbour = links[direction, square[y, x]]
            if neighbour != NOWHERE and 0 <= next_x < side and 0 <= next_y < side and square[next_y, next_x] == NOWHERE:
                square[next_y, next_x] = neighbour
                queue[num_queued] = next_y * side + next_x
                num_queued += 1
