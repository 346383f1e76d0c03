"""The outline of the surroundings that one reading gives, as points on the floor plane, for scan matching."""

from __future__ import annotations

import numpy as np

from mapper.frames import X, Y
from mapper.pose.scans import MIN_WALL_HEIGHT_M
from mapper.recordings.logs import Scan
from mapper.recordings.transforms import Z
from mapper.sensors.intrinsics import Intrinsics

#: A lidar that is tilted by more than this sees the floor and the ceiling as walls.
MAX_LIDAR_TILT_DEG = 15

# A depth image is sampled like a lidar with this many beams, each the median of several rays above each other.
_NUM_BEARINGS = 128
_RAY_ELEVATIONS = np.radians(np.linspace(-3, 3, 9))
_MIN_RAYS_WITH_A_READING = 4


def is_level(lidar_to_frame: np.ndarray) -> bool:
    """Return whether a lidar scans about parallel to the floor of a frame whose z is up. It may be upside down."""
    return bool(abs(lidar_to_frame[Z, Z]) > np.cos(np.radians(MAX_LIDAR_TILT_DEG)))


def seen_from_above(scan: Scan, lidar_to_frame: np.ndarray) -> Scan:
    """Return a scan with its ranges along the floor of a frame whose z is up, and its bearings turning left there."""
    x, y = lidar_to_frame[:Z, :Z] @ [np.cos(scan.bearings), np.sin(scan.bearings)]
    is_upside_down = lidar_to_frame[Z, Z] < 0
    return Scan(ranges_m=scan.ranges_m * np.hypot(x, y), bearings=-scan.bearings if is_upside_down else scan.bearings)


def points_of_scan(scan: Scan, lidar_to_frame: np.ndarray) -> np.ndarray:
    """Return a scan's echoes [n, (x, y)] in a frame whose z is up, in the order of its beams."""
    has_echo = np.isfinite(scan.ranges_m)
    bearings = scan.bearings[has_echo]
    points = scan.ranges_m[has_echo, None] * np.column_stack([np.cos(bearings), np.sin(bearings)])
    return points @ lidar_to_frame[:Z, :Z].T + lidar_to_frame[:Z, 3]


def points_of_depth(
    depth_m: np.ndarray, intrinsics: Intrinsics, camera_to_frame: np.ndarray, max_depth_m: float
) -> np.ndarray:
    """Return the points [n, (x, y)] that a level lidar in the camera's place would measure, from right to left.

    What stands at the camera's own height looks the same from near and far, unlike the nearest obstacle, which leaves
    the image as the camera approaches. A camera that does not see the horizon gives the band that is nearest to it.

    Args:
        depth_m: Depth [height, width] along the optical axis, with 0 or NaN for no reading.
        intrinsics: The camera's calibration.
        camera_to_frame: The pose [4, 4] of its optical axes, in a frame whose z is the height above the floor.
        max_depth_m: Depths from this one on count as no reading.
    """
    height, width = depth_m.shape
    rotation, position = camera_to_frame[:3, :3], camera_to_frame[:3, 3]
    x, y, z = np.moveaxis(_level_rays(intrinsics, rotation, width, height) @ rotation, -1, 0)
    z = np.where(z > 0, z, np.nan)
    columns = np.round(x / z * intrinsics.fx + intrinsics.cx)
    rows = np.round(y / z * intrinsics.fy + intrinsics.cy)
    is_in_view = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)

    depths_m = np.full(is_in_view.shape, np.nan)
    depths_m[is_in_view] = depth_m[rows[is_in_view].astype(int), columns[is_in_view].astype(int)]
    offsets = (_pixel_rays(intrinsics, columns, rows) * depths_m[..., None]) @ rotation.T
    min_height_m = min(MIN_WALL_HEIGHT_M, position[Z] / 2)
    is_wall = (depths_m > 0) & (depths_m < max_depth_m) & (position[Z] + offsets[..., Z] > min_height_m)

    ranges_m = np.where(is_wall, np.hypot(offsets[..., X], offsets[..., Y]), np.inf)
    num_readings = is_wall.sum(axis=1)
    beams = np.flatnonzero(num_readings >= _MIN_RAYS_WITH_A_READING)
    median_rays = np.argsort(ranges_m, axis=1)[beams, num_readings[beams] // 2]
    return position[:Z] + offsets[beams, median_rays, :Z]


def _pixel_rays(intrinsics: Intrinsics, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the points [..., 3] of these pixels at a depth of one metre, in the optical axes."""
    right = (columns - intrinsics.cx) / intrinsics.fx
    down = (rows - intrinsics.cy) / intrinsics.fy
    return np.stack([right, down, np.ones_like(right)], axis=-1)


def _level_rays(intrinsics: Intrinsics, rotation: np.ndarray, width: int, height: int) -> np.ndarray:
    """Return unit vectors [bearing, elevation, 3], with z up, that fan out across the view as level as it allows."""
    corner_columns = np.array([0.0, 0.0, width - 1, width - 1])
    corner_rows = np.array([0.0, height - 1, 0.0, height - 1])
    corners = _pixel_rays(intrinsics, corner_columns, corner_rows) @ rotation.T
    corner_elevations = np.arctan2(corners[:, Z], np.hypot(corners[:, X], corners[:, Y]))
    lowest = corner_elevations.min() - _RAY_ELEVATIONS.min()
    highest = corner_elevations.max() - _RAY_ELEVATIONS.max()
    elevations = min(max(0.0, lowest), highest) + _RAY_ELEVATIONS

    optical_axis = rotation[:, Z]
    heading = np.arctan2(optical_axis[Y], optical_axis[X])
    half_view = np.arctan(max(width / abs(intrinsics.fx), height / abs(intrinsics.fy)) / 2)
    bearings = heading + np.linspace(-half_view, half_view, _NUM_BEARINGS)[:, None]
    rays = np.empty((len(bearings), len(elevations), 3))
    rays[..., X] = np.cos(bearings) * np.cos(elevations)
    rays[..., Y] = np.sin(bearings) * np.cos(elevations)
    rays[..., Z] = np.sin(elevations)
    return rays
