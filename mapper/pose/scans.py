"""Planar scans with surface normals, which is the form in which pose estimation reads any range sensor.

A *scan* is float32 [point, field], from left to right in the robot's frame. Unlike an egocentric map, it reaches as far
as the sensor does.
"""

from __future__ import annotations

from typing import NamedTuple, Protocol

import numpy as np

from mapper.kernels import kernel, parallel_for
from mapper.sensors.camera import Camera
from mapper.sensors.lidar import Lidar

SCAN_POINTS = 128
#: The fields of a point: its position in metres, the unit normal of its surface, which faces the robot, and the
#: variance of its position in m². A point whose VARIANCE is 0 is missing.
X, Y, NORMAL_X, NORMAL_Y, VARIANCE = range(5)
NUM_FIELDS = 5

# A camera's scan is the median of this many image rows near the horizon. In a taller image than the reference, they
# are spread out to cover the same angle.
_HORIZON_ROWS = 9
_REFERENCE_IMAGE_HEIGHT = 128
# Lower points may be floor.
_MIN_WALL_HEIGHT_M = 0.15

# Walls are not perfectly flat.
_SURFACE_SIGMA_M = 0.02
# A depth camera's error, which grows with the square of the depth.
_DEPTH_SIGMA_AT_1_M = 0.001
# A normal is fitted to the points within a radius that grows with the depth.
_NEIGHBOUR_RADIUS_M = 0.15
_NEIGHBOUR_RADIUS_PER_M = 0.06
_MAX_NEIGHBOURS_PER_SIDE = 12
_MIN_POINTS_PER_LINE = 3


class ScanExtractor(Protocol):
    """Turns a range sensor's readings into scans. There is one for depth cameras and one for lidars."""

    def __call__(self, depth_columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Extract the scans of `rows`.

        Args:
            depth_columns: The readings in metres [batch, column, row], from the projector's `columns_of`.
            rows: The rows of the batch to work on. In the others, every point is missing.

        Returns:
            Scans, float32 [batch, SCAN_POINTS, field].
        """


class _ScanGeometry(NamedTuple):
    """The pixels that a camera's scan is taken from, and the camera's slopes, as `Camera` defines them."""

    image_rows: np.ndarray
    image_columns: np.ndarray
    ahead_slopes: np.ndarray
    up_slopes: np.ndarray
    left_slopes: np.ndarray
    mount_height_m: float
    max_depth_m: float


def empty_scans(batch_size: int) -> np.ndarray:
    """Return scans [batch, SCAN_POINTS, field] in which every point is missing."""
    return np.zeros((batch_size, SCAN_POINTS, NUM_FIELDS), np.float32)


class CameraScanner:
    """The `ScanExtractor` of a depth camera, which takes what stands at the camera's own height.

    Args:
        camera: The camera whose images are read.
    """

    def __init__(self, camera: Camera) -> None:
        ahead_slopes, up_slopes = camera.row_slopes()
        row_spacing = max(camera.height // _REFERENCE_IMAGE_HEIGHT, 1)
        rows_by_tilt = np.argsort(np.abs(up_slopes), kind="stable")
        horizon_rows = np.sort(rows_by_tilt[: _HORIZON_ROWS * row_spacing])
        self._geometry = _ScanGeometry(
            image_rows=horizon_rows[::row_spacing].copy(),
            image_columns=_scan_columns(camera.width),
            ahead_slopes=ahead_slopes,
            up_slopes=up_slopes,
            left_slopes=camera.column_slopes(),
            mount_height_m=float(camera.mount_height_m),
            max_depth_m=float(camera.max_depth_m),
        )

    def __call__(self, depth_columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the scans [batch, point, field] of depth images [batch, column, row]."""
        scans = empty_scans(len(depth_columns))
        parallel_for(_scan_images, rows, depth_columns, self._geometry, scans)
        return scans


class LidarScanner:
    """The `ScanExtractor` of a lidar, which takes evenly spaced beams.

    Args:
        lidar: The lidar whose ranges are read.
    """

    def __init__(self, lidar: Lidar) -> None:
        self._beams = _scan_columns(lidar.width)
        self._directions = lidar.directions()[self._beams]
        self._max_range_m = np.float32(lidar.max_depth_m)

    def __call__(self, depth_columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the scans [batch, point, field] of ranges [batch, beam, 1]."""
        ranges_m = depth_columns[:, self._beams]
        is_hit = (ranges_m > 0) & (ranges_m < self._max_range_m)
        scans = empty_scans(len(depth_columns))
        scans[:, : len(self._beams), X : Y + 1] = np.where(is_hit, ranges_m, 0) * self._directions
        for row in rows:
            _fit_normals(scans[row], is_panoramic=True)
        return scans


def _scan_columns(width: int) -> np.ndarray:
    """Return up to SCAN_POINTS evenly spaced indices of a sensor's columns or beams."""
    return np.unique(np.linspace(0, width - 1, SCAN_POINTS).round().astype(np.int64))


@kernel
def _scan_images(rows: np.ndarray, depth_columns: np.ndarray, geometry: _ScanGeometry, scans: np.ndarray) -> None:
    """Take each point from the median of a column's pixels near the horizon, which holes and edges do not disturb."""
    image_rows, image_columns, ahead_slopes, up_slopes, left_slopes, mount_height_m, max_depth_m = geometry
    min_height_m = min(_MIN_WALL_HEIGHT_M, mount_height_m / 2)
    min_readings = len(image_rows) // 3 + 1
    middle_row = image_rows[len(image_rows) // 2]
    sorted_ahead_m = np.empty(len(image_rows))
    for row in rows:
        scan = scans[row]
        for point, column in enumerate(image_columns):
            num_readings = 0
            for pixel in image_rows:
                depth_m = depth_columns[row, column, pixel]
                if 0 < depth_m < max_depth_m and mount_height_m + depth_m * up_slopes[pixel] > min_height_m:
                    # One step of an insertion sort.
                    ahead_m = depth_m * ahead_slopes[pixel]
                    index = num_readings
                    while index and sorted_ahead_m[index - 1] > ahead_m:
                        sorted_ahead_m[index] = sorted_ahead_m[index - 1]
                        index -= 1
                    sorted_ahead_m[index] = ahead_m
                    num_readings += 1
            if num_readings >= min_readings:
                median_ahead_m = sorted_ahead_m[num_readings // 2]
                scan[point, X] = median_ahead_m
                scan[point, Y] = median_ahead_m * left_slopes[column] / ahead_slopes[middle_row]
        _fit_normals(scan, is_panoramic=False)


@kernel
def _fit_normals(scan: np.ndarray, is_panoramic: bool) -> None:
    """Fit a line through each point's neighbours, and set the normal and the variance of the points that have one.

    A panoramic scan also has points behind the robot, and its depths are ranges instead of distances ahead.
    """
    for point in range(len(scan)):
        x, y = scan[point, X], scan[point, Y]
        depth_m = np.hypot(x, y) if is_panoramic else x
        if depth_m <= 0:
            continue

        # Sum the moments of the neighbours' offsets, on each side up to the first gap.
        radius_squared = (_NEIGHBOUR_RADIUS_M + _NEIGHBOUR_RADIUS_PER_M * depth_m) ** 2
        count = 1
        sum_x = sum_y = 0.0
        sum_xx = sum_xy = sum_yy = 0.0
        for side in (-1, 1):
            end = min(max(point + side * (_MAX_NEIGHBOURS_PER_SIDE + 1), -1), len(scan))
            for neighbour in range(point + side, end, side):
                if scan[neighbour, X] == 0 or (scan[neighbour, X] < 0 and not is_panoramic):
                    continue
                dx, dy = scan[neighbour, X] - x, scan[neighbour, Y] - y
                if dx * dx + dy * dy > radius_squared:
                    break
                count += 1
                sum_x += dx
                sum_y += dy
                sum_xx += dx * dx
                sum_xy += dx * dy
                sum_yy += dy * dy
        if count < _MIN_POINTS_PER_LINE:
            continue

        # The normal is the eigenvector of the scatter matrix with the smaller eigenvalue, which is the fit's residual.
        scatter_xx = sum_xx - sum_x * sum_x / count
        scatter_xy = sum_xy - sum_x * sum_y / count
        scatter_yy = sum_yy - sum_y * sum_y / count
        eigenvalue_spread = np.sqrt((scatter_xx - scatter_yy) ** 2 / 4 + scatter_xy * scatter_xy)
        residual = (scatter_xx + scatter_yy) / 2 - eigenvalue_spread
        if scatter_xx > scatter_yy:
            normal_x, normal_y = scatter_xy, residual - scatter_xx
        else:
            normal_x, normal_y = residual - scatter_yy, scatter_xy

        length = np.sqrt(normal_x**2 + normal_y**2)
        faces_away = normal_x * x + normal_y * y > 0
        signed_length = -length if faces_away else length
        if signed_length:
            scan[point, NORMAL_X] = normal_x / signed_length
            scan[point, NORMAL_Y] = normal_y / signed_length
            depth_sigma_m = _DEPTH_SIGMA_AT_1_M * depth_m * depth_m
            scan[point, VARIANCE] = _SURFACE_SIGMA_M**2 + depth_sigma_m**2 + max(residual, 0) / count
