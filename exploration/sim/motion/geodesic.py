"""Geodesic distances: the lengths of the shortest paths that a robot can drive, round the obstacles of a floor plan.

Points are (x, y) in metres, in the grid frame.
"""

from __future__ import annotations

import math

import numpy as np

from exploration.sim.layout import Layout
from exploration.sim.motion.fast_marching import fast_march
from exploration.sim.scene import CELL_M
from mapper.kernels import kernel

# A field that is too small grows by this factor and this length.
_GROWTH_FACTOR = 1.5
_GROWTH_M = 1
_WINDOW_MARGIN_CELLS = 4


class DistanceField:
    """The geodesic distance from anywhere to one point.

    Args:
        layout: The region that the robot can reach.
        point: The point (x, y) to measure to. A pose will do.
        limit_m: The field is computed up to this distance at first, and further when `at` needs that.

    Attributes:
        point: The point (x, y) that is measured to.
        metres: The distance at each cell of a window of the grid, [y, x]. It is infinite where the robot cannot stand,
            and beyond what has been computed.
        corner: The grid cell (x, y) of `metres[0, 0]`.
    """

    def __init__(self, layout: Layout, point: np.ndarray, limit_m: float = np.inf) -> None:
        self.point = point[:2]
        self._fits = layout.fits
        self._straight_line_m = _straight_line_range_m(layout)
        self._straight_line_cells = _straight_line_range_cells(layout)
        self._compute(limit_m)

    def at(self, point: np.ndarray) -> float:
        """Return the geodesic distance from a point (x, y), in metres. It is infinite if there is no path."""
        euclidean_m = math.hypot(point[0] - self.point[0], point[1] - self.point[1])
        if euclidean_m <= self._straight_line_m:
            return euclidean_m
        while True:
            x, y = point[0] / CELL_M - self.corner[0], point[1] / CELL_M - self.corner[1]
            distance_m = _distance_via_nearby_cells(self.metres, x, y, self._straight_line_cells)
            if distance_m + self._straight_line_m < self._limit_m or self._limit_m == np.inf:
                return distance_m
            self._compute(_GROWTH_FACTOR * self._limit_m + _GROWTH_M)

    def _compute(self, limit_m: float) -> None:
        """Compute the field up to a distance, in a window of the grid that is just large enough."""
        centre = self.point / CELL_M
        reach_cells = min(limit_m / CELL_M + self._straight_line_cells + _WINDOW_MARGIN_CELLS, sum(self._fits.shape))
        x0, y0 = np.maximum(centre - reach_cells, 0).astype(int)
        x1, y1 = (centre + reach_cells).astype(int) + 1
        is_open = self._fits[y0:y1, x0:x1].copy()
        is_open[[0, -1]] = False
        is_open[:, [0, -1]] = False

        # The method's error is largest where the front is most curved, so the first cells get their exact distances.
        seeds, seed_distances = _cells_around(is_open, centre - [x0, y0], self._straight_line_cells)
        distances, is_complete = fast_march(is_open, seeds, seed_distances, limit_m / CELL_M, self._straight_line_cells)
        distances *= CELL_M
        self.metres = distances
        self.corner = (x0, y0)
        self._limit_m = np.inf if is_complete else limit_m


class RegionField:
    """The geodesic distance from anywhere to the nearest of some cells.

    Args:
        layout: The region that the robot can reach.
        cells: The flat indices of the cells to measure to.

    Attributes:
        metres: The distance at each cell of the grid, [y, x]. It is infinite where the robot cannot stand.
    """

    def __init__(self, layout: Layout, cells: np.ndarray) -> None:
        self._straight_line_cells = _straight_line_range_cells(layout)
        distances, _ = fast_march(layout.fits.copy(), cells, np.zeros(len(cells)), np.inf, 0)
        self.metres = distances * CELL_M

    def at(self, point: np.ndarray) -> float:
        """Return the geodesic distance from a point (x, y), in metres. It is infinite if there is no path."""
        x, y = point[0] / CELL_M, point[1] / CELL_M
        return _distance_via_nearby_cells(self.metres, x, y, self._straight_line_cells)


def _straight_line_range_m(layout: Layout) -> float:
    """Return a distance within which no wall can lie between two places where the robot fits: a diameter and a cell."""
    return 2 * layout.radius_m + CELL_M


def _straight_line_range_cells(layout: Layout) -> int:
    """Return half the side, in cells, of the largest square that lies within `_straight_line_range_m` of its centre."""
    return int(_straight_line_range_m(layout) / CELL_M / np.sqrt(2))


def _cells_around(is_open: np.ndarray, point: np.ndarray, radius: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat indices of the open cells in a square round a point, and their distances from it, in cells."""
    x, y = point
    x0, y0 = max(int(x) - radius, 0), max(int(y) - radius, 0)
    square_ys, square_xs = np.nonzero(is_open[y0 : int(y) + radius + 1, x0 : int(x) + radius + 1])
    cell_xs, cell_ys = square_xs + x0, square_ys + y0
    return cell_ys * is_open.shape[1] + cell_xs, np.hypot(cell_xs + 0.5 - x, cell_ys + 0.5 - y)


@kernel
def _distance_via_nearby_cells(distances_m: np.ndarray, x: float, y: float, radius: int) -> float:
    """Return the distance in metres at a point, given in cells, by a straight line to the best cell within `radius`."""
    least_m = np.inf
    for cell_y in range(max(int(y) - radius, 0), min(int(y) + radius + 1, distances_m.shape[0])):
        for cell_x in range(max(int(x) - radius, 0), min(int(x) + radius + 1, distances_m.shape[1])):
            to_cell_m = np.hypot(cell_x + 0.5 - x, cell_y + 0.5 - y) * CELL_M
            least_m = min(least_m, distances_m[cell_y, cell_x] + to_cell_m)
    return least_m
