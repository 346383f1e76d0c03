"""Tiles: square pieces of a grid, turned so that most walls run along their sides."""

from __future__ import annotations

import math

import cv2
import numpy as np

from mapper.frames import LOW_CORNER, X0, X1, Y0, Y1, X, Y, cell_of, compose, intersect_windows, window_origin
from mapper.grid.grids import ANTICIPATED_EXPLORED, BUMPED, OBSERVED, OBSERVED_EXPLORED, VISITED, Grids
from mapper.grid.occupancy import FREE, OCCUPIED, UNKNOWN, OccupancyMap
from mapper.kernels import kernel

#: A tile's class, beside UNKNOWN, FREE and OCCUPIED, for a cell that was inside an egocentric map but not observed.
UNOBSERVED = 3

_WHITE = np.uint8(255)
# The weights of the Scharr gradient filter, which favours no direction.
_SCHARR_STRAIGHT = 10
_SCHARR_DIAGONAL = 3


def tile_around(grids: Grids, row: int, centre_m: np.ndarray, cells: int, cell_m: float) -> OccupancyMap:
    """Return a tile of what a robot has observed or touched. It holds no prediction.

    Args:
        grids: The grids to read.
        row: The robot's row in the batch.
        centre_m: The tile's centre (x, y) in the episode frame.
        cells: The tile's side.
        cell_m: The side of its cells. If they are coarser than the grid's, each has the highest class within it.

    Returns:
        A map of UNKNOWN, FREE, OCCUPIED and UNOBSERVED, whose origin is turned to the direction of the walls.
    """
    # This window holds the tile however it is turned.
    centre = cell_of(centre_m, grids.cell_m)
    half_diagonal = math.ceil(cells * (cell_m / grids.cell_m) / math.sqrt(2)) + 1
    window = intersect_windows(np.concatenate([centre - half_diagonal, centre + half_diagonal]), grids.written[row])
    classes = _observed_classes(grids.layers[row], grids.extents[row, LOW_CORNER], window, np.uint8(grids.level))
    surroundings = thickened(OccupancyMap(classes, grids.cell_m, window_origin(window, grids.cell_m)), cell_m)

    stride = max(round(cell_m / grids.cell_m) // 2, 1)  # thick walls show their direction in fewer cells
    centre_pose = np.array([centre_m[X], centre_m[Y], wall_direction(surroundings.cells[::stride, ::stride])])
    half_side_m = cells * cell_m / 2
    corner = compose(centre_pose, np.array([-half_side_m, -half_side_m, 0]))
    return surroundings.square_at(corner, cells, cell_m)


def thickened(fine: OccupancyMap, cell_m: float) -> OccupancyMap:
    """Return a map with the highest class in a square of `cell_m` around each cell.

    It can be sampled at that spacing without losing a thin wall.
    """
    side = round(cell_m / fine.cell_m)
    if side <= 1:
        return fine
    return OccupancyMap(cv2.dilate(fine.cells, np.ones((side, side), np.uint8)), fine.cell_m, fine.origin)


def wall_direction(classes: np.ndarray) -> float:
    """Return the angle, in radians within ±pi/4, that most walls of a map [y, x] are parallel or perpendicular to."""
    walls = (classes == OCCUPIED).view(np.uint8) * _WHITE
    blurred = cv2.GaussianBlur(cv2.pyrDown(walls), ksize=(5, 5), sigmaX=1)
    return _dominant_gradient_angle(blurred)


@kernel
def _dominant_gradient_angle(image: np.ndarray) -> float:
    """Return the mean direction of an image's gradients, modulo 90°.

    Angles that are perpendicular to each other become equal when multiplied by four, and can then be averaged.
    """
    cos_sum = 0.0
    sin_sum = 0.0
    for y in range(1, image.shape[0] - 1):
        for x in range(1, image.shape[1] - 1):
            if not image[y, x]:
                continue
            horizontal = float(image[y, x + 1]) - image[y, x - 1]
            vertical = float(image[y + 1, x]) - image[y - 1, x]
            rising = float(image[y + 1, x + 1]) - image[y - 1, x - 1]
            falling = float(image[y - 1, x + 1]) - image[y + 1, x - 1]
            gradient = complex(
                _SCHARR_STRAIGHT * horizontal + _SCHARR_DIAGONAL * (rising + falling),
                _SCHARR_STRAIGHT * vertical + _SCHARR_DIAGONAL * (rising - falling),
            )
            # The fourth power has four times the angle. The division weights it by the gradient's squared length.
            squared = gradient * gradient
            fourfold = squared * squared / (gradient.real**2 + gradient.imag**2 + 1)
            cos_sum += fourfold.real
            sin_sum += fourfold.imag
    return math.atan2(sin_sum, cos_sum) / 4


@kernel
def _observed_classes(grid: np.ndarray, grid_corner: np.ndarray, window: np.ndarray, level: np.uint8) -> np.ndarray:
    """Return the classes [y, x] in a window of a grid whose first cell is `grid_corner`. Contact overrules sight."""
    width = window[X1] - window[X0]
    height = window[Y1] - window[Y0]
    first_x = np.uint64(window[X0] - grid_corner[X])
    first_y = np.uint64(window[Y0] - grid_corner[Y])
    classes = np.empty((height, width), np.uint8)
    for y in range(np.uint64(height)):
        grid_y = first_y + y
        for x in range(np.uint64(width)):
            grid_x = first_x + x
            if_observed = OCCUPIED if grid[OBSERVED, grid_y, grid_x] >= level else FREE
            if_unobserved = UNOBSERVED if grid[ANTICIPATED_EXPLORED, grid_y, grid_x] > 0 else UNKNOWN
            by_sight = if_observed if grid[OBSERVED_EXPLORED, grid_y, grid_x] >= level else if_unobserved
            with_trail = FREE if grid[VISITED, grid_y, grid_x] >= level else by_sight
            classes[y, x] = OCCUPIED if grid[BUMPED, grid_y, grid_x] >= level else with_trail
    return classes
