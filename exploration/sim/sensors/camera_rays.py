"""The rays of a level camera, in the form that the rendering kernels take."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapper.sensors.camera import Camera

#: A point this far beyond the depth that a ray measured lies inside the cell that the ray hit, in spite of rounding.
INTO_SURFACE_M = 2e-5


class CameraRays(NamedTuple):
    """The direction of each pixel's ray. All rays of one image column follow the same line over the floor.

    Attributes:
        left_slopes: Metres to the left for each metre of depth, [image column].
        up_slopes: Metres up for each metre of depth, [image row], from the top row down.
        height_m: The camera's height above the floor.
        max_depth_m: The camera's range along its optical axis.
    """

    left_slopes: np.ndarray
    up_slopes: np.ndarray
    height_m: float
    max_depth_m: float


def camera_rays(camera: Camera) -> CameraRays:
    """Return the rays of a camera that is not pitched."""
    _, up_slopes = camera.row_slopes()
    return CameraRays(
        left_slopes=camera.column_slopes(),
        up_slopes=up_slopes,
        height_m=float(camera.mount_height_m),
        max_depth_m=float(camera.max_depth_m),
    )
