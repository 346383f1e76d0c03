"""The rays of a camera, in the form that the rendering kernels take."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapper.kernels import inline_kernel
from mapper.sensors.camera import Camera

#: A point this far beyond the depth that a ray measured lies inside the cell that the ray hit, in spite of rounding.
INTO_SURFACE_M = 2e-5
#: A point this near to the floor, the ceiling or the top of a cell lies on it.
ON_PLANE_M = 1e-4
#: A ceiling that is lower than the camera is drawn this far above it.
MIN_HEADROOM_M = 0.1


class CameraRays(NamedTuple):
    """The direction of each pixel's ray.

    Attributes:
        left_slopes: Metres to the left for each metre of depth, [image column].
        ahead_slopes: Metres ahead for each metre of depth, [image row], from the top row down.
        up_slopes: Metres up for each metre of depth, [image row].
        height_m: The camera's height above the floor.
        max_depth_m: The camera's range along its optical axis.
        is_level: Whether the camera has no tilt. All rays of one image column then follow the same line over the floor.
    """

    left_slopes: np.ndarray
    ahead_slopes: np.ndarray
    up_slopes: np.ndarray
    height_m: float
    max_depth_m: float
    is_level: bool


def camera_rays(camera: Camera) -> CameraRays:
    """Return the rays of a camera."""
    ahead_slopes, up_slopes = camera.row_slopes()
    return CameraRays(
        left_slopes=camera.column_slopes(),
        ahead_slopes=ahead_slopes,
        up_slopes=up_slopes,
        height_m=float(camera.mount_height_m),
        max_depth_m=float(camera.max_depth_m),
        is_level=not camera.pitch_down_deg,
    )


@inline_kernel
def floor_direction(cos: float, sin: float, ahead_slope: float, left_slope: float) -> tuple[float, float]:
    """Return how far a pixel's ray goes along x and y for each metre of depth, given the robot's heading."""
    return cos * ahead_slope - sin * left_slope, sin * ahead_slope + cos * left_slope
