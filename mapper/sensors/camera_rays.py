"""Turning depth images into rays. `mapper.sensors.ground` has the walk along each column."""

from __future__ import annotations

import math

import numpy as np

from mapper.errors import InputError
from mapper.kernels import kernel, parallel_for
from mapper.sensors.camera import Camera
from mapper.sensors.columns import JoinParams, join_columns, new_columns
from mapper.sensors.fans import Fan, mounted_fan
from mapper.sensors.ground import WalkParams, new_workspace, walk_columns
from mapper.sensors.rays import MAX_WEDGE_RAD, Rays, empty_rays

# Stereo and time-of-flight cameras give false readings in patches of up to this many pixels a side.
_SPECK_PIXELS = 2


class CameraTracer:
    """The `RayTracer` of a depth camera, at any height and in any attitude.

    Args:
        fan: The camera's pixels, sorted into columns.
        image_shape: The height and width of its images.
        height_m: Its height above the floor.
        max_depth_m: Its range. A depth from this one on, like 0 and NaN, means no reading.
        cell_m: The side of a map cell.
        obstacle_band_m: Points between these two heights above the floor are obstacles.
        range_m: How far from the camera readings are mapped. By default, all of them are.
    """

    def __init__(
        self,
        fan: Fan,
        image_shape: tuple[int, int],
        height_m: float,
        max_depth_m: float,
        cell_m: float = 0.05,
        obstacle_band_m: tuple[float, float] = (0.2, 1.5),
        range_m: float = math.inf,
    ) -> None:
        self.range_m = float(min(range_m, max_depth_m))
        self._fan = fan
        self._image_shape = image_shape
        self._height_m = float(height_m)
        lowest_obstacle_m, highest_obstacle_m = obstacle_band_m
        self._walk_params = WalkParams(
            max_depth_m=float(max_depth_m),
            lowest_obstacle_m=float(lowest_obstacle_m),
            highest_obstacle_m=float(highest_obstacle_m),
            cell_m=float(cell_m),
        )
        has_wedge = (fan.directions * np.roll(fan.directions, -1, axis=0)).sum(axis=1) >= math.cos(MAX_WEDGE_RAD)
        has_wedge[-1] &= fan.is_full_circle
        self._join_params = JoinParams(
            has_wedge=has_wedge, speck_rays=_SPECK_PIXELS, cell_m=float(cell_m), range_m=float(range_m)
        )

    @classmethod
    def for_camera(
        cls,
        camera: Camera,
        cell_m: float = 0.05,
        obstacle_band_m: tuple[float, float] = (0.2, 1.5),
        range_m: float = math.inf,
    ) -> CameraTracer:
        """Return the tracer of a camera on a robot, whose rays are in the robot's frame."""
        image_shape = (camera.height, camera.width)
        fan = mounted_fan(camera)
        return cls(fan, image_shape, camera.mount_height_m, camera.max_depth_m, cell_m, obstacle_band_m, range_m)

    def new_rays(self, rows: int) -> Rays:
        """Return room for the rays of `rows` images."""
        return empty_rays(rows, self._fan.directions, self._fan.spacing_rad, is_planar=False)

    def trace(self, readings_m: np.ndarray, rows: np.ndarray, rays: Rays, heights_m: np.ndarray | None = None) -> None:
        """Turn depth images [batch, height, width] into rays. `heights_m` [batch] replaces the camera's height."""
        if readings_m.shape[1:] != self._image_shape:
            raise InputError(
                f"The depth image has shape {readings_m.shape[1:]}, but the camera's height and width are "
                f"{self._image_shape}."
            )
        # This copies nothing for the embedded simulator, which renders by columns.
        depth_columns = np.ascontiguousarray(readings_m.swapaxes(1, 2), np.float32)
        heights_m = np.full(len(readings_m), self._height_m) if heights_m is None else np.array(heights_m, float)
        depths_m = depth_columns.reshape(len(depth_columns), -1)
        parallel_for(_trace, rows, depths_m, heights_m, self._fan, self._walk_params, self._join_params, rays)


@kernel
def _trace(
    rows: np.ndarray,
    depths_m: np.ndarray,
    heights_m: np.ndarray,
    fan: Fan,
    walk_params: WalkParams,
    join_params: JoinParams,
    rays: Rays,
) -> None:
    columns = new_columns(len(fan.directions))
    workspace = new_workspace(fan.up_slopes.shape[1])
    for row in rows:
        reading = rays.readings[row]
        reading.height_m = heights_m[row]
        reading.num_blockers = walk_columns(
            depths_m[row], heights_m[row], fan, walk_params, workspace, columns, rays.views[row], rays.blockers[row]
        )
        join_columns(columns, join_params, rays, row)
