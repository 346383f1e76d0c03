"""Planar scans with surface normals, which is the form in which pose estimation reads any range sensor.

A *scan* is float32 [point, field], from left to right in the robot's frame. Unlike an egocentric map, it reaches as far
as the sensor does.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from mapper.errors import InputError
from mapper.kernels import kernel, parallel_for
from mapper.sensors.camera import Camera
from mapper.sensors.lidar import Lidar

#: The number of points in a camera's scan, and the most in a lidar's.
SCAN_POINTS = 128
MAX_LIDAR_POINTS = 400
#: The fields of a point: its position in metres, the unit normal of its surface, which faces the robot, and the
#: variance in m² of its position along that normal. A point whose VARIANCE is 0 is missing.
X, Y, NORMAL_X, NORMAL_Y, VARIANCE = range(5)
NUM_FIELDS = 5

# A camera's point is located by the median of a few image rows near the horizon, and refined by the mean of those of
# many more rows that agree with it. In a taller image than the reference, the rows are spread out over the same angle.
_MEDIAN_ROWS = 9
_MEAN_ROWS = 33
_REFERENCE_IMAGE_HEIGHT = 128
# A pixel agrees with the median within this distance, and this much more for each m² of the depth's square.
_AGREEMENT_M = 0.005
_AGREEMENT_AT_1_M = 0.005
#: Points may be floor if they are lower than both this and half the camera's height.
MIN_WALL_HEIGHT_M = 0.15

# A point's variance is how far its neighbours scatter about their line, plus the errors that they share and that no fit
# reveals. These are the least of those: for any sensor, for a lidar's range and bearing, and for a camera's depth,
# whose error grows with its square.
_SURFACE_SIGMA_M = 0.001
_LIDAR_RANGE_SIGMA_M = 0.01
_LIDAR_BEARING_SIGMA = 0.001
_DEPTH_SIGMA_AT_1_M = 0.0003
# Moving a point onto that line leaves this share of the scatter.
_SCATTER_SHARE = 0.5
# A normal is fitted to the points within a radius that grows with the range. The fit rounds corners off, so the radius
# is no larger than it has to be, and a camera's points are closer together than a lidar's.
_NEIGHBOUR_RADIUS_M = 0.04
_LIDAR_RADIUS_PER_M = 0.06
_CAMERA_RADIUS_PER_M = 0.035
# The very next point may be further off. Rays only graze the far walls of a corridor, which keep the heading straight.
_NEXT_POINT_RADIUS_PER_M = 0.2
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
            Scans, float32 [batch, point, field].
        """


class _ScanGeometry(NamedTuple):
    """The pixels that a camera's scan is taken from, and the camera's slopes, as `Camera` defines them."""

    median_rows: np.ndarray
    mean_rows: np.ndarray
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
        self._geometry = _ScanGeometry(
            median_rows=np.sort(rows_by_tilt[: _MEDIAN_ROWS * row_spacing])[::row_spacing].copy(),
            mean_rows=np.sort(rows_by_tilt[: _MEAN_ROWS * row_spacing])[::row_spacing].copy(),
            image_columns=evenly_spaced(camera.width, SCAN_POINTS),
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
        self._beams = evenly_spaced(lidar.width, MAX_LIDAR_POINTS)
        self._directions = lidar.directions()[self._beams]
        self._max_range_m = np.float32(lidar.max_depth_m)

    def __call__(self, depth_columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the scans [batch, point, field] of ranges [batch, beam, 1]."""
        ranges_m = depth_columns[:, self._beams]
        is_hit = (ranges_m > 0) & (ranges_m < self._max_range_m)
        scans = np.zeros((len(depth_columns), len(self._beams), NUM_FIELDS), np.float32)
        scans[..., X : Y + 1] = np.where(is_hit, ranges_m, 0) * self._directions
        for row in rows:
            _fit_normals(scans[row], is_depth_camera=False)
        return scans


def scan_from_points(
    points_m: np.ndarray, sensor_xy: Sequence[float] = (0.0, 0.0), is_depth_camera: bool = False
) -> np.ndarray:
    """Return the scan of the points that any range sensor has hit.

    Args:
        points_m: The points [n, (x, y)] in the robot's frame, in the order of their bearings, from either side. Beams
            without an echo are left out, or are NaN.
        sensor_xy: Where the sensor is, in the robot's frame.
        is_depth_camera: Whether the error of a point grows with the square of its range. A lidar's does not.

    Returns:
        A scan [point, field] of up to MAX_LIDAR_POINTS points.

    Raises:
        InputError: If the points have another shape.
    """
    points_m = np.asarray(points_m, np.float64)
    if points_m.ndim != 2 or points_m.shape[1] != 2:
        raise InputError(f"The points of a scan must have the shape [n, 2], not {list(points_m.shape)}.")
    points_m = points_m[np.isfinite(points_m).all(axis=1)]
    points_m = points_m[evenly_spaced(len(points_m), MAX_LIDAR_POINTS)]
    scan = np.zeros((len(points_m), NUM_FIELDS), np.float32)
    scan[:, X : Y + 1] = points_m - sensor_xy
    _fit_normals(scan, is_depth_camera)
    scan[:, X : Y + 1] += sensor_xy
    return scan


def evenly_spaced(count: int, max_count: int) -> np.ndarray:
    """Return up to `max_count` evenly spaced indices below `count`, from the first to the last."""
    if count <= max_count:
        return np.arange(count)
    return np.linspace(0, count - 1, max_count).round().astype(np.int64)


@kernel
def _scan_images(rows: np.ndarray, depth_columns: np.ndarray, geometry: _ScanGeometry, scans: np.ndarray) -> None:
    """Take each point from a column's pixels near the horizon.

    Holes and edges do not disturb their median. But the median keeps the steps in which a camera rounds its depth, and
    such a staircase turns with the camera. The mean of many pixels smooths it out.
    """
    median_rows, mean_rows, image_columns, ahead_slopes, up_slopes, left_slopes, mount_height_m, max_depth_m = geometry
    min_height_m = min(MIN_WALL_HEIGHT_M, mount_height_m / 2)
    min_readings = len(median_rows) // 3 + 1
    sorted_ahead_m = np.empty(len(median_rows))
    for row in rows:
        scan = scans[row]
        for point, column in enumerate(image_columns):
            num_readings = 0
            for pixel in median_rows:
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
            if num_readings < min_readings:
                continue

            median_m = sorted_ahead_m[num_readings // 2]
            agreement_m = _AGREEMENT_M + _AGREEMENT_AT_1_M * median_m * median_m
            # At the end of the camera's range, only the pixels that err on the near side have a reading.
            if median_m + agreement_m >= max_depth_m * ahead_slopes[median_rows[0]]:
                continue
            num_agreeing = 0
            sum_ahead_m = sum_depth_m = 0.0
            for pixel in mean_rows:
                depth_m = depth_columns[row, column, pixel]
                ahead_m = depth_m * ahead_slopes[pixel]
                is_wall = 0 < depth_m < max_depth_m and mount_height_m + depth_m * up_slopes[pixel] > min_height_m
                if is_wall and abs(ahead_m - median_m) < agreement_m:
                    num_agreeing += 1
                    sum_ahead_m += ahead_m
                    sum_depth_m += depth_m
            if num_agreeing:
                scan[point, X] = sum_ahead_m / num_agreeing
                scan[point, Y] = sum_depth_m / num_agreeing * left_slopes[column]
        _fit_normals(scan, is_depth_camera=True)


@kernel
def _fit_normals(scan: np.ndarray, is_depth_camera: bool) -> None:
    """Fit a line through each point's neighbours, move the point onto it, and set its normal and its variance.

    The points are relative to the sensor, and one at (0, 0) is missing. So is one with too few neighbours, afterwards.
    """
    measured = scan.copy()
    usual_radius_per_m = _CAMERA_RADIUS_PER_M if is_depth_camera else _LIDAR_RADIUS_PER_M
    for point in range(len(scan)):
        x, y = scan[point, X], scan[point, Y]
        range_m = np.sqrt(x * x + y * y)
        if not range_m > 0:
            continue

        # Sum the moments of the neighbours' offsets, on each side up to the first gap.
        count = 1
        sum_x = sum_y = 0.0
        sum_xx = sum_xy = sum_yy = 0.0
        for side in (-1, 1):
            end = min(max(point + side * (_MAX_NEIGHBOURS_PER_SIDE + 1), -1), len(scan))
            for neighbour in range(point + side, end, side):
                if measured[neighbour, X] == 0 and measured[neighbour, Y] == 0:
                    continue
                dx, dy = measured[neighbour, X] - x, measured[neighbour, Y] - y
                radius_per_m = _NEXT_POINT_RADIUS_PER_M if neighbour == point + side else usual_radius_per_m
                if dx * dx + dy * dy > (_NEIGHBOUR_RADIUS_M + radius_per_m * range_m) ** 2:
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
            offset_m = (sum_x * scan[point, NORMAL_X] + sum_y * scan[point, NORMAL_Y]) / count
            scan[point, X] += offset_m * scan[point, NORMAL_X]
            scan[point, Y] += offset_m * scan[point, NORMAL_Y]

            # An error of the range moves the point along its ray, of which only a part is across the wall.
            incidence_cosine = abs(normal_x * x + normal_y * y) / (length * range_m)
            if is_depth_camera:
                sensor_variance = (_DEPTH_SIGMA_AT_1_M * range_m * range_m * incidence_cosine) ** 2
            else:
                sensor_variance = (_LIDAR_RANGE_SIGMA_M * incidence_cosine) ** 2 + (_LIDAR_BEARING_SIGMA * range_m) ** 2
            scatter_variance = max(residual, 0) / (count - 2)  # Any two points lie on a line.
            scan[point, VARIANCE] = _SURFACE_SIGMA_M**2 + sensor_variance + _SCATTER_SHARE * scatter_variance
