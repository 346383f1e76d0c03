"""The scan matcher's map of the walls, and the point-to-line comparison of a scan with it.

A *surfel* (surface element) is a short piece of wall. It has the fields of a scan point, with a weight in place of the
variance. Surfels are kept in a table [y, x, slot, field] of 0.1 m cells. The table wraps around, and a surfel from 51 m
away simply gives up its slot, so the table never has to grow.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapper.frames import YAW
from mapper.kernels import kernel
from mapper.pose.scans import NORMAL_X, NORMAL_Y, NUM_FIELDS, VARIANCE, X, Y

#: In the normal equations, the yaw is multiplied by this length, which makes angles comparable with distances.
LEVER_ARM_M = 3.0

_TABLE_CELLS = 512  # a power of two, so that a bit mask wraps an index
_CELL_M = 0.1
_SLOTS_PER_CELL = 2  # one for each face of a thin wall
# The field of a surfel's weight. A slot with a weight of 0 is empty.
_WEIGHT = VARIANCE
# A surfel that is further than this from a point in its cell belongs to an earlier lap of the table.
_MAX_SURFEL_OFFSET_CELLS = 3
# Normals with a smaller cosine belong to different faces. The two sides of a thin wall must not be matched.
_MIN_NORMAL_COSINE = 0.7
# Neighbouring points err together, so about this many count as one independent measurement.
_POINTS_PER_MEASUREMENT = 6.0

# The first iterations search further and forgive more, to pull the pose in from the odometry's error. A tolerance is
# the scale of the Cauchy weights, in standard deviations of a point.
_COARSE_ITERATIONS = 2
_COARSE_RADIUS_CELLS = 2
_FINE_RADIUS_CELLS = 1
_FIRST_TOLERANCE = 12.0
_FINE_TOLERANCE = 1.5


class NormalEquations(NamedTuple):
    """The least-squares problem `information @ shift = gradient`, for a shift of (x, y, yaw * LEVER_ARM_M).

    Attributes:
        information: The information matrix [3, 3], from the surfels' normals.
        cross_information: The same, but with one of its two factors from the scan's own normals. Noise in either set of
            normals averages out here, whereas it adds to `information`.
        gradient: The weighted residuals [3], projected on the three axes.
    """

    information: np.ndarray
    cross_information: np.ndarray
    gradient: np.ndarray


def new_surfel_table(side_cells: int = _TABLE_CELLS) -> np.ndarray:
    """Return an empty table. Only the pages of it that come to hold a wall ever take memory."""
    return np.zeros((side_cells, side_cells, _SLOTS_PER_CELL, NUM_FIELDS), np.float32)


@kernel
def compare_scan(table: np.ndarray, scan: np.ndarray, pose: np.ndarray, iteration: int) -> NormalEquations:
    """Pair each point of a scan with the nearest surfel that faces the same way, and sum up their distances.

    Args:
        table: The surfels.
        scan: A scan [point, field] in the robot's frame.
        pose: The robot's assumed pose (x, y, yaw) in the table's frame.
        iteration: The number of comparisons that this scan has had. Early ones are coarser.

    Returns:
        The normal equations of the point-to-line distances.
    """
    if iteration < _COARSE_ITERATIONS:
        radius_cells = _COARSE_RADIUS_CELLS
        tolerance = _FIRST_TOLERANCE / (1 + 2 * iteration)
    else:
        radius_cells = _FINE_RADIUS_CELLS
        tolerance = _FINE_TOLERANCE

    information = np.zeros((3, 3))
    cross_information = np.zeros((3, 3))
    gradient = np.zeros(3)
    cos, sin = np.cos(pose[YAW]), np.sin(pose[YAW])
    for point in range(len(scan)):
        variance = scan[point, VARIANCE]
        if not variance:
            continue
        lever_x = cos * scan[point, X] - sin * scan[point, Y]
        lever_y = sin * scan[point, X] + cos * scan[point, Y]
        x, y = pose[X] + lever_x, pose[Y] + lever_y
        scan_normal_x = cos * scan[point, NORMAL_X] - sin * scan[point, NORMAL_Y]
        scan_normal_y = sin * scan[point, NORMAL_X] + cos * scan[point, NORMAL_Y]

        # Find the nearest surfel, and the point's distance from its line.
        is_paired = False
        nearest_distance_squared = ((radius_cells + 1) * _CELL_M) ** 2
        residual = 0.0
        normal_x = normal_y = 0.0
        cell_x, cell_y = int(np.floor(x / _CELL_M)), int(np.floor(y / _CELL_M))
        for near_y in range(cell_y - radius_cells, cell_y + radius_cells + 1):
            for near_x in range(cell_x - radius_cells, cell_x + radius_cells + 1):
                row = np.uint64(near_y & (_TABLE_CELLS - 1))
                column = np.uint64(near_x & (_TABLE_CELLS - 1))
                for slot in range(_SLOTS_PER_CELL):
                    if not table[row, column, slot, _WEIGHT]:
                        break
                    dx = table[row, column, slot, X] - x
                    dy = table[row, column, slot, Y] - y
                    surfel_normal_x = table[row, column, slot, NORMAL_X]
                    surfel_normal_y = table[row, column, slot, NORMAL_Y]
                    distance_squared = dx * dx + dy * dy
                    if (
                        distance_squared < nearest_distance_squared
                        and surfel_normal_x * scan_normal_x + surfel_normal_y * scan_normal_y > _MIN_NORMAL_COSINE
                    ):
                        is_paired = True
                        nearest_distance_squared = distance_squared
                        normal_x, normal_y = surfel_normal_x, surfel_normal_y
                        residual = dx * surfel_normal_x + dy * surfel_normal_y
        if not is_paired:
            continue

        weight = 1 / (_POINTS_PER_MEASUREMENT * (variance + residual * residual / tolerance**2))
        jacobian = _jacobian(lever_x, lever_y, normal_x, normal_y)
        scan_jacobian = _jacobian(lever_x, lever_y, scan_normal_x, scan_normal_y)
        for i in range(3):
            gradient[i] += weight * jacobian[i] * residual
            for j in range(3):
                information[i, j] += weight * jacobian[i] * jacobian[j]
                cross_information[i, j] += weight * jacobian[i] * scan_jacobian[j]
    return NormalEquations(information=information, cross_information=cross_information, gradient=gradient)


@kernel
def insert_scan(table: np.ndarray, scan: np.ndarray, pose: np.ndarray) -> None:
    """Average each point of a scan, taken at `pose`, into the surfel of its cell that faces the same way."""
    cos, sin = np.cos(pose[YAW]), np.sin(pose[YAW])
    for point in range(len(scan)):
        if not scan[point, VARIANCE]:
            continue
        x = pose[X] + cos * scan[point, X] - sin * scan[point, Y]
        y = pose[Y] + sin * scan[point, X] + cos * scan[point, Y]
        normal_x = cos * scan[point, NORMAL_X] - sin * scan[point, NORMAL_Y]
        normal_y = sin * scan[point, NORMAL_X] + cos * scan[point, NORMAL_Y]
        row = int(np.floor(y / _CELL_M)) % _TABLE_CELLS
        column = int(np.floor(x / _CELL_M)) % _TABLE_CELLS
        for slot in range(_SLOTS_PER_CELL):
            surfel = table[row, column, slot]
            if abs(surfel[X] - x) + abs(surfel[Y] - y) > _MAX_SURFEL_OFFSET_CELLS * _CELL_M:
                surfel[_WEIGHT] = 0
            if surfel[_WEIGHT] and surfel[NORMAL_X] * normal_x + surfel[NORMAL_Y] * normal_y < _MIN_NORMAL_COSINE:
                continue

            point_weight = 1 / scan[point, VARIANCE]
            surfel[_WEIGHT] += point_weight
            share = point_weight / surfel[_WEIGHT]
            surfel[X] = surfel[X] + share * (x - surfel[X])
            surfel[Y] = surfel[Y] + share * (y - surfel[Y])
            mean_normal_x = (1 - share) * surfel[NORMAL_X] + share * normal_x
            mean_normal_y = (1 - share) * surfel[NORMAL_Y] + share * normal_y
            length = np.sqrt(mean_normal_x**2 + mean_normal_y**2)
            surfel[NORMAL_X] = mean_normal_x / length
            surfel[NORMAL_Y] = mean_normal_y / length
            break


@kernel
def _jacobian(lever_x: float, lever_y: float, normal_x: float, normal_y: float) -> tuple[float, float, float]:
    """Return how far a point moves along a normal for each unit of the robot's x, y and scaled yaw."""
    return normal_x, normal_y, (lever_x * normal_y - lever_y * normal_x) / LEVER_ARM_M
