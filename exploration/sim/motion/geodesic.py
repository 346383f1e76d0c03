"""True distances for a disc that has to go round walls, by fast marching."""

from __future__ import annotations

import math

import numpy as np

from exploration.sim.layout import Layout
from exploration.sim.scene import CELL_M
from mapper.kernels import kernel

# A cell lies at least √½ cells beyond those it is computed from, so the cells in a bucket of that width need no order.
_BUCKETS_PER_CELL = 1.42


class DistanceField:
    """The length of the shortest way from anywhere to one point (grid frame).

    It is worked out up to `limit_m` at first, and further when `at` needs that. `metres` [y, x] starts at the cell
    `corner` (x, y), and is infinite where the robot cannot stand.
    """

    def __init__(self, layout: Layout, point: np.ndarray, limit_m: float = np.inf) -> None:
        # No wall lies between two places that the robot fits and that are nearer than its diameter and a cell.
        self.point, self._fits, self._plain_m = point[:2], layout.fits, 2 * layout.radius_m + CELL_M
        self._near_cells = int(self._plain_m / CELL_M / np.sqrt(2))
        self._extend(limit_m)

    def at(self, point: np.ndarray) -> float:
        straight = math.hypot(point[0] - self.point[0], point[1] - self.point[1])
        if straight <= self._plain_m:
            return straight
        while True:
            x, y = point[0] / CELL_M - self.corner[0], point[1] / CELL_M - self.corner[1]
            metres = _through_neighbours(self.metres, x, y, self._near_cells)
            if metres + self._plain_m < self._limit_m or self._limit_m == np.inf:
                return metres
            self._extend(1.5 * self._limit_m + 1)

    def _extend(self, limit_m: float) -> None:
        centre, reach = self.point / CELL_M, min(limit_m / CELL_M + self._near_cells + 4, sum(self._fits.shape))
        (x0, y0), (x1, y1) = np.maximum(centre - reach, 0).astype(int), (centre + reach).astype(int) + 1
        fits = self._fits[y0:y1, x0:x1].copy()
        fits[[0, -1]] = fits[:, [0, -1]] = False
        # The scheme's error is largest where the front is most curved, so the first cells get their exact distances.
        (x, y), near = centre - [x0, y0], self._near_cells
        low_x, low_y = max(int(x) - near, 0), max(int(y) - near, 0)
        v, u = np.nonzero(fits[low_y : int(y) + near + 1, low_x : int(x) + near + 1])
        first = (v + low_y) * fits.shape[1] + u + low_x, np.hypot(u + low_x + 0.5 - x, v + low_y + 0.5 - y)
        self.metres, complete = _march(fits, *first, limit_m / CELL_M, near)
        self.metres *= CELL_M
        self.corner, self._limit_m = (x0, y0), np.inf if complete else limit_m


class RegionField:
    """The length of the shortest way from anywhere to the nearest of some cells, given as flat indices."""

    def __init__(self, layout: Layout, cells: np.ndarray) -> None:
        self._near_cells = int((2 * layout.radius_m + CELL_M) / CELL_M / np.sqrt(2))
        self.metres = _march(layout.fits.copy(), cells, np.zeros(len(cells)), np.inf, 0)[0] * CELL_M

    def at(self, point: np.ndarray) -> float:
        return _through_neighbours(self.metres, point[0] / CELL_M, point[1] / CELL_M, self._near_cells)


@kernel
def _march(
    fits: np.ndarray, first: np.ndarray, distances: np.ndarray, limit: float, near: int
) -> tuple[np.ndarray, bool]:
    """Distances in cells, and whether the front died out before the limit. Uses up `fits`.

    It sets out from the `first` cells, whose `distances` are those within a square of `near` cells to each side.
    """
    width, state = fits.shape[1], fits.ravel().view(np.uint8)  # 0 solid, 1 open, 2 settled
    best, settled = np.full(fits.size, np.inf), np.full(fits.size, np.inf)
    slots = 1 << int(np.ceil(np.log2(3 * near + 6)))  # a ring that spans the first cells, and any one step
    # Each bucket is a linked list. A cell joins at most four, since its distance can fall by √2 at most.
    heads, links, used = np.full(slots, -1), np.empty((4 * fits.size, 2), np.int32), 0
    for cell, distance in zip(first, distances):
        best[cell], slot = distance, int(distance * _BUCKETS_PER_CELL)
        links[used, 0], links[used, 1], heads[slot], used = cell, heads[slot], used, used + 1
    level = idle = 0
    while idle < slots and level <= limit * _BUCKETS_PER_CELL:
        link, heads[level & slots - 1] = heads[level & slots - 1], -1
        idle = 0 if link >= 0 else idle + 1
        while link >= 0:
            cell, link = links[link, 0], links[link, 1]
            if state[np.uint64(cell)] == 2:
                continue
            value = settled[np.uint64(cell)] = best[np.uint64(cell)]
            state[np.uint64(cell)] = 2
            for along, across in ((1, width), (width, -1), (-1, -width), (-width, 1)):
                ahead, left, right = np.uint64(cell + along), np.uint64(cell + across), np.uint64(cell - across)
                for diagonal in range(2):
                    other = np.uint64(cell + along + diagonal * across)
                    if state[other] != 1 or not (state[ahead] or state[left]):
                        continue
                    # The front crosses the two triangles that this cell forms with that one and their neighbours.
                    if diagonal:
                        new = _across(min(settled[ahead], settled[left]), value)
                    else:
                        new = _across(value, min(settled[left], settled[right]))
                    if new < best[other]:
                        slot = max(int(new * _BUCKETS_PER_CELL), level + 1)
                        if slot + 1 <= best[other] * _BUCKETS_PER_CELL:
                            slot &= slots - 1
                            links[used, 0], links[used, 1], heads[slot], used = other, heads[slot], used, used + 1
                        best[other] = new
        level += 1
    return settled.reshape(fits.shape), idle == slots


@kernel
def _across(beside: float, diagonal: float) -> float:
    """A cell's distance from those of a neighbour and of the diagonal one next to that. Eight such triangles, in place
    of the usual four, halve the error."""
    lead = beside - diagonal
    if lead <= 0:
        return beside + 1
    return diagonal + np.sqrt(2) if lead >= np.sqrt(0.5) else beside + np.sqrt(1 - lead * lead)


@kernel
def _through_neighbours(metres: np.ndarray, x0: float, y0: float, near: int) -> float:
    least = np.inf
    for y in range(max(int(y0) - near, 0), min(int(y0) + near + 1, metres.shape[0])):
        for x in range(max(int(x0) - near, 0), min(int(x0) + near + 1, metres.shape[1])):
            least = min(least, metres[y, x] + np.hypot(x + 0.5 - x0, y + 0.5 - y0) * CELL_M)
    return least
