"""Square pieces of a grid, turned so that most walls run along their sides."""

from __future__ import annotations

import math

import cv2
import numpy as np

from mapper.frames import cell_of, compose
from mapper.grid.grids import ANTICIPATED, BUMPED, OBSERVED, VISITED, Grids
from mapper.grid.occupancy import FREE, OCCUPIED, OccupancyMap
from mapper.kernels import kernel

#: Beside UNKNOWN, FREE and OCCUPIED: a cell that has been in an egocentric window, and has not been seen.
HIDDEN = 3


def tile_around(grids: Grids, row: int, centre_m: np.ndarray, cells: int) -> OccupancyMap:
    """What a row has seen or touched around a place on its map. No guess is in it."""
    centre, reach, written = cell_of(centre_m, grids.cell_m), math.ceil(cells / math.sqrt(2)) + 1, grids.written[row]
    low, high = np.maximum(centre - reach, written[:2]), np.minimum(centre + reach, written[2:])
    (left, bottom), (width, height) = low - grids.extents[row, :2], high - low
    classes = _classes(grids.layers[row], left, bottom, width, height, np.uint8(grids.level))
    half_m = cells * grids.cell_m / 2
    corner = compose(np.array([*centre_m, wall_direction(classes)]), np.array([-half_m, -half_m, 0]))
    around = OccupancyMap(classes, grids.cell_m, np.array([*low * grids.cell_m, 0]))
    return around.square_at(corner, cells, grids.cell_m)


def wall_direction(classes: np.ndarray) -> float:
    """The angle within ±45° that most walls are parallel or square to."""
    walls = cv2.pyrDown((classes == OCCUPIED) * np.uint8(255))
    return _commonest_angle(cv2.GaussianBlur(walls, (5, 5), 1))


@kernel
def _commonest_angle(image: np.ndarray) -> float:
    """Of the slopes. Times four, angles that are square to each other are the same, and can be averaged."""
    cos, sin = 0.0, 0.0
    for y in range(1, image.shape[0] - 1):
        for x in range(1, image.shape[1] - 1):
            if image[y, x]:
                right, up = float(image[y, x + 1]) - image[y, x - 1], float(image[y + 1, x]) - image[y - 1, x]
                rising = float(image[y + 1, x + 1]) - image[y - 1, x - 1]
                falling = float(image[y - 1, x + 1]) - image[y + 1, x - 1]
                # Scharr's weights, which favour no direction.
                slope = complex(10 * right + 3 * (rising + falling), 10 * up + 3 * (rising - falling))
                fourfold = (slope * slope) * (slope * slope) / (slope.real**2 + slope.imag**2 + 1)
                cos, sin = cos + fourfold.real, sin + fourfold.imag
    return math.atan2(sin, cos) / 4


@kernel
def _classes(grid: np.ndarray, left: int, bottom: int, width: int, height: int, level: np.uint8) -> np.ndarray:
    classes = np.empty((height, width), np.uint8)
    for y in range(np.uint64(height)):
        v = y + np.uint64(bottom)
        for x in range(np.uint64(width)):
            u = x + np.uint64(left)
            seen, unseen = FREE + (grid[OBSERVED, v, u] >= level), HIDDEN * (grid[ANTICIPATED + 1, v, u] > 0)
            sight = seen if grid[OBSERVED + 1, v, u] >= level else unseen
            trodden = FREE if grid[VISITED, v, u] >= level else sight
            classes[y, x] = OCCUPIED if grid[BUMPED, v, u] >= level else trodden
    return classes
