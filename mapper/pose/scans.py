"""Depth images to planar scans of what stands at the camera's height, over its whole range."""

from __future__ import annotations

import numpy as np

from mapper.kernels import kernel, parallel_for
from mapper.sensors.camera import Camera
from mapper.sensors.lidar import Lidar

SCAN_POINTS = 128
# A scan is [point, field], from left to right in the robot's frame. A point with a VARIANCE of 0 is missing.
X, Y, NORMAL_X, NORMAL_Y, VARIANCE = range(5)

_IMAGE_ROWS = 9
_SURFACE_SIGMA_M = 0.02  # walls are not perfectly flat
_SIGMA_AT_1_M = 0.001  # a depth camera's error, which grows with the square of the depth
_MAX_NEIGHBOURS = 12


class Scanner:
    def __init__(self, camera: Camera) -> None:
        ahead, up = camera.row_slopes()
        spacing = max(camera.height // 128, 1)
        near_horizon = np.sort(np.argsort(np.abs(up), kind="stable")[: _IMAGE_ROWS * spacing])[::spacing].copy()
        columns = np.unique(np.linspace(0, camera.width - 1, SCAN_POINTS).round().astype(np.int64))
        self._pixels = near_horizon, columns
        self._lens = ahead, up, camera.column_slopes(), float(camera.mount_height_m), float(camera.max_depth_m)

    def __call__(self, depth_columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Scans [batch, point, field] of depth [batch, column, row]."""
        scans = np.zeros((len(depth_columns), SCAN_POINTS, 5), np.float32)
        parallel_for(_scan, rows, depth_columns, self._pixels, self._lens, scans)
        return scans


class LidarScanner:
    def __init__(self, lidar: Lidar) -> None:
        self._beams = np.unique(np.linspace(0, lidar.width - 1, SCAN_POINTS).round().astype(np.int64))
        bearings, self._max_range_m = lidar.bearings()[self._beams], np.float32(lidar.max_depth_m)
        self._directions = np.column_stack([np.cos(bearings), np.sin(bearings)])

    def __call__(self, ranges_m: np.ndarray, rows: np.ndarray) -> np.ndarray:
        scans, picked = np.zeros((len(ranges_m), SCAN_POINTS, 5), np.float32), ranges_m[:, self._beams]
        hits = np.where((picked > 0) & (picked < self._max_range_m), picked, 0)
        scans[:, : len(self._beams), :NORMAL_X] = hits * self._directions
        for row in rows:
            _fit_normals(scans[row], True)
        return scans


@kernel
def _scan(
    rows: np.ndarray,
    depth_columns: np.ndarray,
    pixels: tuple[np.ndarray, np.ndarray],
    lens: tuple[np.ndarray, np.ndarray, np.ndarray, float, float],
    scans: np.ndarray,
) -> None:
    (image_rows, columns), (ahead_slopes, up_slopes, left_slopes, eye_m, max_depth_m) = pixels, lens
    ordered = np.empty(len(image_rows))
    for row in rows:
        scan = scans[row]
        for point, column in enumerate(columns):
            count = 0
            for pixel in image_rows:
                depth = depth_columns[row, column, pixel]
                if 0 < depth < max_depth_m and eye_m + depth * up_slopes[pixel] > min(0.15, eye_m / 2):
                    ahead, place = depth * ahead_slopes[pixel], count
                    while place and ordered[place - 1] > ahead:
                        ordered[place], place = ordered[place - 1], place - 1
                    ordered[place], count = ahead, count + 1
            if count >= len(image_rows) // 3 + 1:
                ahead = ordered[count // 2]  # the median, which holes and edges leave alone
                scan[point, X] = ahead
                scan[point, Y] = ahead * left_slopes[column] / ahead_slopes[image_rows[len(image_rows) // 2]]
        _fit_normals(scan, False)


@kernel
def _fit_normals(scan: np.ndarray, all_round: bool) -> None:
    """Fit a line through each point's neighbours, and keep the points that have one."""
    for point in range(len(scan)):
        x, y = scan[point, X], scan[point, Y]
        depth = np.hypot(x, y) if all_round else x
        if depth <= 0:
            continue
        count, sum_x, sum_y, xx, xy, yy = 1, 0.0, 0.0, 0.0, 0.0, 0.0
        reach_squared = (0.15 + 0.06 * depth) ** 2
        for side in (-1, 1):
            for other in range(point + side, min(max(point + side * (_MAX_NEIGHBOURS + 1), -1), len(scan)), side):
                dx, dy = scan[other, X] - x, scan[other, Y] - y
                if scan[other, X] == 0 or (scan[other, X] < 0 and not all_round):
                    continue
                if dx * dx + dy * dy > reach_squared:
                    break
                count, sum_x, sum_y, xx, xy, yy = (
                    count + 1,
                    sum_x + dx,
                    sum_y + dy,
                    xx + dx * dx,
                    xy + dx * dy,
                    yy + dy * dy,
                )
        if count < 3:
            continue
        xx, xy, yy = xx - sum_x * sum_x / count, xy - sum_x * sum_y / count, yy - sum_y * sum_y / count
        least = (xx + yy) / 2 - np.sqrt((xx - yy) ** 2 / 4 + xy * xy)
        normal_x, normal_y = (xy, least - xx) if xx > yy else (least - yy, xy)
        length = np.sqrt(normal_x**2 + normal_y**2) * (-1 if normal_x * x + normal_y * y > 0 else 1)
        if length:
            scan[point, NORMAL_X], scan[point, NORMAL_Y] = normal_x / length, normal_y / length
            scan[point, VARIANCE] = _SURFACE_SIGMA_M**2 + (_SIGMA_AT_1_M * depth * depth) ** 2 + max(least, 0) / count
