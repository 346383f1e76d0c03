"""A coarse 3-D map of one robot's surroundings, which holds all floors of a building and the stairs between them.

Positions are (x, y, z) in metres in the episode frame, where z is up and 0 at the floor under the start. A *voxel* is
given by its whole numbers (x, y, z) on a lattice that never moves, and has a byte of flags.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mapper.errors import InputError
from mapper.kernels import inner_kernel, kernel
from mapper.sensors.camera import Camera

#: A voxel's side and its height. Heights are finer, since a riser is about 0.18 m.
SIDE_M = 0.1
LAYER_M = 0.05
_SIZE_M = np.array([SIDE_M, SIDE_M, LAYER_M])
#: The centre of the voxel (0, 0, 0), in voxels. The floor of the start runs through the middle of a layer.
_CENTRE = np.array([0.5, 0.5, 0.0])

#: A depth point lies in the voxel.
HIT = 1
#: That point was seen from above and is not on an upright face, so the robot might stand on it.
TOP = 2
#: A ray has passed through the voxel.
OPEN = 4
#: The robot has stood there.
TRODDEN = 8
#: Something there has stopped the robot, such as an edge that it could not see.
BUMPED = 16
#: The lowest of the three flags that are left for a planner's own marks.
FIRST_SPARE_FLAG = 32

MAX_VOXELS = 1_000_000_000
_RANGE_M = 6.0
_MAX_ABOVE_CAMERA_M = 1.2
_MAX_IMAGE_SIDE = 128  # larger images are thinned out
_CHUNK = np.array([32, 32, 16])
# A pixel is on an upright face if the one above it is displaced sideways by less than this share of their rise.
_UPRIGHT_SHARE = 0.4
# Far floor is sampled sparsely. The ground between two pixels is filled in if they are this level and this near.
_LEVEL_M = 0.02
_MAX_FILL_M = 0.5
# Of the rays that end above the robot's feet, one in this many rows and columns is traced in each frame. Those that end
# below them are few, and are all that shows a stairwell.
_RAY_STRIDE = 4
_BELOW_FEET_M = 0.25
_RAY_STEP_M = 0.07
_RAY_MARGIN_M = 0.1


class _Pixels(NamedTuple):
    """The slopes of the pixels that are used, as `Camera` defines them, and the camera's range."""

    left_slopes: np.ndarray
    ahead_slopes: np.ndarray
    up_slopes: np.ndarray
    max_depth_m: float


def voxel_of(points_m: np.ndarray) -> np.ndarray:
    """Return the voxels [..., (x, y, z)] that hold some points."""
    return np.floor(points_m / _SIZE_M + 0.5 - _CENTRE).astype(np.int64)


def centre_of(voxels: np.ndarray) -> np.ndarray:
    """Return the centres [..., (x, y, z)] of some voxels, in metres."""
    return (voxels + _CENTRE) * _SIZE_M


class VoxelMap:
    """The flags of the voxels around all the places where one robot has been. It grows as the robot travels.

    Args:
        camera: The robot's depth camera.

    Attributes:
        flags: uint8 [x, y, z].
        corner: The voxel that `flags[0, 0, 0]` stands for.
    """

    def __init__(self, camera: Camera) -> None:
        self.flags = np.zeros((0, 0, 0), np.uint8)
        self.corner = np.zeros(3, np.int64)
        self._stride = math.ceil(max(camera.width, camera.height) / _MAX_IMAGE_SIDE)
        slopes = [camera.column_slopes(), *camera.row_slopes()]
        left, ahead, up = (values[:: self._stride].copy() for values in slopes)
        self._pixels = _Pixels(left, ahead, up, float(camera.max_depth_m))
        self._frames = 0

    def add(self, depth_m: np.ndarray, pose: np.ndarray, elevation_m: float, camera_height_m: float) -> None:
        """Add a depth image.

        Args:
            depth_m: The image [height, width].
            pose: The robot's (x, y, yaw).
            elevation_m: The z of the floor under the robot.
            camera_height_m: The camera's height above that.
        """
        columns_m = np.ascontiguousarray(depth_m[:: self._stride, :: self._stride].T, np.float32)
        deepest_m = np.fmin(np.fmax.reduce(columns_m, axis=0, initial=0), _RANGE_M)
        below_camera_m = max(-(deepest_m * self._pixels.up_slopes).min(), camera_height_m)
        eye_m = np.array([pose[0], pose[1], elevation_m + camera_height_m])
        self._make_room(
            eye_m - [_RANGE_M, _RANGE_M, below_camera_m], eye_m + np.array([_RANGE_M, _RANGE_M, _MAX_ABOVE_CAMERA_M])
        )
        eye = eye_m / _SIZE_M + 0.5 - _CENTRE - self.corner
        _add_image(self.flags, columns_m, self._pixels, eye, float(pose[2]), float(camera_height_m), self._frames)
        self._frames += 1

    def mark(self, flag: int, points_m: np.ndarray, radius_m: float = 0.0, half_height_m: float = 0.0) -> None:
        """Set a flag in an upright cylinder round each of some points [point, (x, y, z)], as far as the map reaches."""
        for point_m in points_m:
            flags, distances_m = self.around(point_m, radius_m, half_height_m, half_height_m)
            flags[distances_m <= radius_m] |= flag

    def unmark(self, flags: int) -> None:
        """Clear some flags everywhere."""
        self.flags &= ~np.uint8(flags)

    def around(
        self, point_m: np.ndarray, reach_m: float, below_m: float, above_m: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a view [x, y, z] of the flags round a point, and each column's distance [x, y] from the point's."""
        middle = voxel_of(point_m) - self.corner
        low = np.maximum(middle - np.rint(np.array([reach_m, reach_m, below_m]) / _SIZE_M).astype(int), 0)
        high = np.maximum(middle + np.rint(np.array([reach_m, reach_m, above_m]) / _SIZE_M).astype(int) + 1, 0)
        flags = self.flags[low[0] : high[0], low[1] : high[1], low[2] : high[2]]
        xs, ys = (np.arange(flags.shape[axis]) + low[axis] - middle[axis] for axis in range(2))
        return flags, np.hypot(xs[:, None], ys) * SIDE_M

    def _make_room(self, low_m: np.ndarray, high_m: np.ndarray) -> None:
        """Grow the array to hold a box, with a voxel to spare on every side."""
        low = voxel_of(low_m) - 1
        high = voxel_of(high_m) + 2
        old_high = self.corner + self.flags.shape
        if not self.flags.size:
            self.corner = old_high = low
        before = np.ceil(np.maximum(self.corner - low, 0) / _CHUNK).astype(int) * _CHUNK
        after = np.ceil(np.maximum(high - old_high, 0) / _CHUNK).astype(int) * _CHUNK
        if before.any() or after.any():
            shape = (before + self.flags.shape + after).astype(float)
            if shape.prod() > MAX_VOXELS:
                span = " × ".join(f"{side_m:,.0f}" for side_m in shape * _SIZE_M)
                raise InputError(f"With ROBOT.STAIRS true, a map of {span} m has more than {MAX_VOXELS:,} voxels.")
            self.flags = np.pad(self.flags, np.column_stack([before, after]))
            self.corner = self.corner - before


@inner_kernel
def _set_along(
    flags: np.ndarray,
    flag: int,
    start: tuple[float, float, float],
    end: tuple[float, float, float],
    length_m: float,
    margin_m: float,
) -> None:
    """Set a flag along a line between two places in the array, up to `margin_m` before its end."""
    for step in range(1, int((length_m - margin_m) / _RAY_STEP_M) + 1):
        share = step * _RAY_STEP_M / length_m
        x = np.uint64(start[0] + share * (end[0] - start[0]))
        y = np.uint64(start[1] + share * (end[1] - start[1]))
        z = np.uint64(start[2] + share * (end[2] - start[2]))
        flags[x, y, z] |= flag


@kernel
def _add_image(
    flags: np.ndarray,
    columns_m: np.ndarray,
    pixels: _Pixels,
    eye: np.ndarray,
    yaw: float,
    camera_height_m: float,
    frame: int,
) -> None:
    """Walk down each column of a depth image [column, row]. `eye` is the camera's place in the array, in voxels."""
    cos, sin = np.cos(yaw), np.sin(yaw)
    origin = (eye[0], eye[1], eye[2])
    for column in range(columns_m.shape[0]):
        is_traced_column = column % _RAY_STRIDE == frame // _RAY_STRIDE % _RAY_STRIDE
        # The pixel above: its place, its distance along the ground, and its height above the camera.
        last_point = origin
        last_range_m = last_up_m = np.nan
        for row in range(columns_m.shape[1]):
            depth_m = columns_m[column, row]
            if not 0 < depth_m < pixels.max_depth_m:
                continue
            ahead_m = depth_m * pixels.ahead_slopes[row]
            left_m = depth_m * pixels.left_slopes[column]
            up_m = depth_m * pixels.up_slopes[row]
            range_m = np.sqrt(ahead_m**2 + left_m**2)
            gap_m, fall_m = abs(last_range_m - range_m), abs(last_up_m - up_m)
            was_mapped = last_range_m < _RANGE_M
            last_range_m, last_up_m = range_m, up_m
            x = origin[0] + (cos * ahead_m - sin * left_m) / SIDE_M
            y = origin[1] + (sin * ahead_m + cos * left_m) / SIDE_M
            point = (x, y, origin[2] + up_m / LAYER_M)
            if max(range_m, depth_m) >= _RANGE_M or up_m > _MAX_ABOVE_CAMERA_M:
                last_range_m = last_up_m = np.nan
                continue

            is_top = up_m < 0 and not gap_m < _UPRIGHT_SHARE * fall_m
            flags[np.uint64(x), np.uint64(y), np.uint64(point[2])] |= HIT | TOP if is_top else HIT
            if is_top and was_mapped and fall_m < _LEVEL_M and SIDE_M < gap_m < _MAX_FILL_M:
                _set_along(flags, HIT | TOP, point, last_point, gap_m, 0.0)
            last_point = point
            is_below_feet = up_m < -camera_height_m - _BELOW_FEET_M
            if is_below_feet or (is_traced_column and row % _RAY_STRIDE == frame % _RAY_STRIDE):
                _set_along(flags, OPEN, origin, point, np.sqrt(range_m**2 + up_m**2), _RAY_MARGIN_M)
