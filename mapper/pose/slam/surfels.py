"""A map of the walls, and the point-to-line comparison of a scan with it.

A *surfel* (surface element) is a short piece of wall: the weighted mean of the scan points that fell into one cell and
faced the same way. It has the fields of a scan point, so a map's surfels can themselves be matched like a scan.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapper.frames import YAW
from mapper.kernels import kernel
from mapper.pose.scans import NORMAL_X, NORMAL_Y, NUM_FIELDS, VARIANCE, X, Y

#: In the normal equations, the yaw is multiplied by this length, which makes angles comparable with distances.
LEVER_ARM_M = 3.0
#: The side of a cell, and so about the length of wall that one surfel stands for.
SURFEL_M = 0.1

# The index wraps around, and a surfel from 51 m away simply gives up its slot, so the index never has to grow.
_INDEX_CELLS = 512  # a power of two, so that a bit mask wraps a cell's coordinates
_SLOTS_PER_CELL = 2  # one for each face of a thin wall
_EMPTY = -1
# A surfel that is this far from a point of its own cell belongs to an earlier lap of the index.
_LAP_OFFSET_M = 3 * SURFEL_M
# Normals with a smaller cosine belong to different faces. The two sides of a thin wall must not be matched.
_MIN_NORMAL_COSINE = 0.7
# Neighbouring points err together, so about this many count as one independent measurement.
_POINTS_PER_MEASUREMENT = 3.0
# The scale of the Cauchy weights, in standard deviations of a point.
_CAUCHY_SIGMAS = 1.5
# A point's wall is a blend of the surfels around it, in which those further than this count for little.
_BLEND_M = 0.05
# A point fits if it is within this distance of a wall, plus this many standard deviations.
_FIT_M = 0.04
_FIT_SIGMAS = 3.0


class SurfelMap:
    """Surfels, with an index by cell.

    Attributes:
        index: The numbers of each cell's surfels [y, x, slot].
        storage: The surfels [surfel, field], followed by unused rows.
    """

    def __init__(self) -> None:
        self.index = np.full((_INDEX_CELLS, _INDEX_CELLS, _SLOTS_PER_CELL), _EMPTY, np.int32)
        self.storage = np.zeros((0, NUM_FIELDS), np.float32)
        self._cells = np.zeros(0, np.int64)  # Each surfel's place in the index, so that clearing is quick.
        self._count = 0

    @property
    def surfels(self) -> np.ndarray:
        """A view of the surfels [surfel, field]."""
        return self.storage[: self._count]

    def clear(self) -> None:
        """Remove all surfels."""
        self.index.reshape(-1, _SLOTS_PER_CELL)[self._cells[: self._count]] = _EMPTY
        self._count = 0

    def insert(self, scan: np.ndarray, pose: np.ndarray) -> None:
        """Average a scan [point, field] into the map. `pose` is that of the scan's frame in the map's."""
        needed_rows = self._count + len(scan)
        if needed_rows > len(self.storage):
            self.storage = np.resize(self.storage, (2 * needed_rows, NUM_FIELDS))
            self._cells = np.resize(self._cells, 2 * needed_rows)
        self._count = _insert(self.index, self.storage, self._cells, self._count, scan, pose)


class Comparison(NamedTuple):
    """The least-squares problem `information @ shift = gradient`, for a shift of (x, y, yaw * LEVER_ARM_M).

    Attributes:
        information: The information matrix [3, 3], from the surfels' normals.
        cross_information: The same, but with one of its two factors from the scan's own normals. Noise in either set of
            normals averages out here, whereas it adds to `information`.
        gradient: The weighted residuals [3], projected on the three axes.
        num_fitting: How many of the scan's points lie on a wall.
    """

    information: np.ndarray
    cross_information: np.ndarray
    gradient: np.ndarray
    num_fitting: int


@kernel
def compare_scan(
    index: np.ndarray, surfels: np.ndarray, scan: np.ndarray, pose: np.ndarray, radius_cells: int, slack_m: float
) -> Comparison:
    """Sum up the distances of a scan's points from the walls that face the same way.

    Args:
        index: A `SurfelMap`'s index.
        surfels: Its storage.
        scan: A scan [point, field].
        pose: The assumed pose of the scan's frame in the map's.
        radius_cells: How far from a point a wall is looked for.
        slack_m: A standard deviation that is added to each point's, for a pose or a map that may be that far off.
    """
    information = np.zeros((3, 3))
    cross_information = np.zeros((3, 3))
    gradient = np.zeros(3)
    num_fitting = 0
    cos, sin = np.cos(pose[YAW]), np.sin(pose[YAW])
    for point in range(len(scan)):
        lever_x = cos * scan[point, X] - sin * scan[point, Y]
        lever_y = sin * scan[point, X] + cos * scan[point, Y]
        x, y = pose[X] + lever_x, pose[Y] + lever_y
        scan_normal_x = cos * scan[point, NORMAL_X] - sin * scan[point, NORMAL_Y]
        scan_normal_y = sin * scan[point, NORMAL_X] + cos * scan[point, NORMAL_Y]

        # Blend the surfels around the point. Nearer and better known ones count for more.
        total_weight = 0.0
        residual = wall_variance = 0.0
        normal_x = normal_y = 0.0
        reach_squared = ((radius_cells + 1) * SURFEL_M) ** 2
        cell_x, cell_y = int(np.floor(x / SURFEL_M)), int(np.floor(y / SURFEL_M))
        for near_y in range(cell_y - radius_cells, cell_y + radius_cells + 1):
            for near_x in range(cell_x - radius_cells, cell_x + radius_cells + 1):
                row = np.uint64(near_y & (_INDEX_CELLS - 1))
                column = np.uint64(near_x & (_INDEX_CELLS - 1))
                for slot in range(_SLOTS_PER_CELL):
                    if index[row, column, slot] == _EMPTY:
                        break
                    surfel = np.uint64(index[row, column, slot])
                    dx = surfels[surfel, X] - x
                    dy = surfels[surfel, Y] - y
                    distance_squared = dx * dx + dy * dy
                    cosine = surfels[surfel, NORMAL_X] * scan_normal_x + surfels[surfel, NORMAL_Y] * scan_normal_y
                    if distance_squared > reach_squared or cosine < _MIN_NORMAL_COSINE:
                        continue
                    weight = 1 / (surfels[surfel, VARIANCE] * (_BLEND_M**2 + distance_squared) ** 3)
                    total_weight += weight
                    residual += weight * (dx * surfels[surfel, NORMAL_X] + dy * surfels[surfel, NORMAL_Y])
                    normal_x += weight * surfels[surfel, NORMAL_X]
                    normal_y += weight * surfels[surfel, NORMAL_Y]
                    wall_variance += weight * surfels[surfel, VARIANCE]
        if not total_weight:
            continue
        residual /= total_weight
        normal_x /= total_weight
        normal_y /= total_weight
        variance = scan[point, VARIANCE] + wall_variance / total_weight

        num_fitting += abs(residual) < _FIT_M + _FIT_SIGMAS * np.sqrt(variance)
        weight = 1 / (_POINTS_PER_MEASUREMENT * (variance + slack_m**2 + (residual / _CAUCHY_SIGMAS) ** 2))
        jacobian = _jacobian(lever_x, lever_y, normal_x, normal_y)
        scan_jacobian = _jacobian(lever_x, lever_y, scan_normal_x, scan_normal_y)
        for i in range(3):
            gradient[i] += weight * jacobian[i] * residual
            for j in range(3):
                information[i, j] += weight * jacobian[i] * jacobian[j]
                cross_information[i, j] += weight * jacobian[i] * scan_jacobian[j]
    return Comparison(information, cross_information, gradient, num_fitting)


@kernel
def _jacobian(lever_x: float, lever_y: float, normal_x: float, normal_y: float) -> tuple[float, float, float]:
    """Return how far a point moves along a normal for each unit of the robot's x, y and scaled yaw."""
    return normal_x, normal_y, (lever_x * normal_y - lever_y * normal_x) / LEVER_ARM_M


@kernel
def _insert(
    index: np.ndarray, surfels: np.ndarray, cells: np.ndarray, count: int, scan: np.ndarray, pose: np.ndarray
) -> int:
    """Average each point into the surfel of its cell that faces the same way, and return the new number of surfels."""
    cos, sin = np.cos(pose[YAW]), np.sin(pose[YAW])
    for point in range(len(scan)):
        x = pose[X] + cos * scan[point, X] - sin * scan[point, Y]
        y = pose[Y] + sin * scan[point, X] + cos * scan[point, Y]
        normal_x = cos * scan[point, NORMAL_X] - sin * scan[point, NORMAL_Y]
        normal_y = sin * scan[point, NORMAL_X] + cos * scan[point, NORMAL_Y]
        variance = scan[point, VARIANCE]
        row = int(np.floor(y / SURFEL_M)) & (_INDEX_CELLS - 1)
        column = int(np.floor(x / SURFEL_M)) & (_INDEX_CELLS - 1)
        for slot in range(_SLOTS_PER_CELL):
            surfel = index[row, column, slot]
            if surfel == _EMPTY or abs(surfels[surfel, X] - x) + abs(surfels[surfel, Y] - y) > _LAP_OFFSET_M:
                index[row, column, slot] = count
                cells[count] = row * _INDEX_CELLS + column
                surfels[count, X], surfels[count, Y] = x, y
                surfels[count, NORMAL_X], surfels[count, NORMAL_Y] = normal_x, normal_y
                surfels[count, VARIANCE] = variance
                count += 1
                break
            if surfels[surfel, NORMAL_X] * normal_x + surfels[surfel, NORMAL_Y] * normal_y < _MIN_NORMAL_COSINE:
                continue

            share = surfels[surfel, VARIANCE] / (surfels[surfel, VARIANCE] + variance)
            surfels[surfel, VARIANCE] = share * variance
            surfels[surfel, X] += share * (x - surfels[surfel, X])
            surfels[surfel, Y] += share * (y - surfels[surfel, Y])
            mean_normal_x = (1 - share) * surfels[surfel, NORMAL_X] + share * normal_x
            mean_normal_y = (1 - share) * surfels[surfel, NORMAL_Y] + share * normal_y
            length = np.sqrt(mean_normal_x**2 + mean_normal_y**2)
            surfels[surfel, NORMAL_X] = mean_normal_x / length
            surfels[surfel, NORMAL_Y] = mean_normal_y / length
            break
    return count
