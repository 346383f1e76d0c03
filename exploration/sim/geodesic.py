"""True distances for a disc that has to go round walls, by fast marching."""

from __future__ import annotations

import heapq

import numpy as np

from exploration.sim.layout import Layout
from exploration.sim.scene import CELL_M
from mapper.kernels import kernel


class DistanceField:
    """The length of the shortest way from anywhere to one point (grid frame), up to `limit_m`."""

    def __init__(self, layout: Layout, point: np.ndarray, limit_m: float = np.inf) -> None:
        standable = np.zeros(layout.map.cells.shape, bool)
        standable.flat[layout.standable] = True
        # No wall lies between two places that the robot fits and that are nearer than its diameter and a cell.
        self.point, self._plain_m = point, 2 * layout.radius_m + CELL_M
        self._near_cells = int(self._plain_m / CELL_M / np.sqrt(2))
        #: Per cell; infinite where the robot cannot stand.
        self.metres = (
            _march(standable, point[0] / CELL_M, point[1] / CELL_M, limit_m / CELL_M, self._near_cells) * CELL_M
        )

    def at(self, point: np.ndarray) -> float:
        straight = float(np.hypot(*(point[:2] - self.point[:2])))
        if straight <= self._plain_m:
            return straight
        return _through_neighbours(self.metres, point[0] / CELL_M, point[1] / CELL_M, self._near_cells)


@kernel
def _march(standable: np.ndarray, x0: float, y0: float, limit: float, near: int) -> np.ndarray:
    distance, settled = np.full(standable.shape, np.inf), np.full(standable.shape, np.inf)
    height, width = standable.shape
    queue = [(0.0, 0, 0)][:0]
    # The scheme's error is largest where the front is most curved, so the first cells get their exact distances.
    for y in range(max(int(y0) - near, 0), min(int(y0) + near + 1, height)):
        for x in range(max(int(x0) - near, 0), min(int(x0) + near + 1, width)):
            if standable[y, x]:
                distance[y, x] = np.hypot(x + 0.5 - x0, y + 0.5 - y0)
                heapq.heappush(queue, (distance[y, x], y, x))
    while queue:
        value, y, x = heapq.heappop(queue)
        if value > limit:
            break
        if settled[y, x] < np.inf:
            continue
        settled[y, x] = value
        for v in range(y - 1, y + 2):
            for u in range(x - 1, x + 2):
                if not standable[v, u] or settled[v, u] < np.inf or not (standable[y, u] or standable[v, x]):
                    continue
                # The front crosses the two triangles that this cell forms with that one and with their neighbours.
                if v != y and u != x:
                    new = min(_across(settled[y, u], value), _across(settled[v, x], value))
                else:
                    dy, dx = u - x, v - y
                    new = min(_across(value, settled[y + dy, x + dx]), _across(value, settled[y - dy, x - dx]))
                if new < distance[v, u]:
                    distance[v, u] = new
                    heapq.heappush(queue, (new, v, u))
    return settled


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
