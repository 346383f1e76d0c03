"""A pinhole depth camera, and how it is mounted on the robot."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from mapper.errors import InputError
from mapper.sensors.intrinsics import Intrinsics

# An image with nothing nearer than this, nor than twice the sensor's range, cannot be in metres.
_MAX_PLAUSIBLE_NEAREST_M = 100


def has_readings(depth_m: np.ndarray, max_depth_m: float) -> bool:
    """Return whether a depth image shows anything that is nearer than `max_depth_m`.

    Raises:
        InputError: If its values are so large that they can only be millimetres.
    """
    nearest_m = depth_m.min(where=depth_m > 0, initial=np.inf)
    if max(_MAX_PLAUSIBLE_NEAREST_M, 2 * max_depth_m) < nearest_m < np.inf:
        raise InputError(f"The least depth is {nearest_m:g}. It must be in metres: divide millimetres by 1000.")
    return bool(nearest_m < max_depth_m)


@dataclass(frozen=True)
class Camera:
    """A depth camera above the middle of the robot, looking ahead. Use `from_intrinsics` if you have a calibration.

    Depth is measured along the optical axis. A pixel's *slopes* turn it into a point in the robot's frame: the point is
    `depth * ahead_slope` ahead, `depth * left_slope` to the left, and `depth * up_slope` above the camera.

    Attributes:
        width: The image's width in pixels.
        height: The image's height in pixels.
        hfov_deg: The horizontal field of view.
        mount_height_m: The camera's height above the floor.
        max_depth_m: The camera's range. A depth from this one on, like 0 and NaN, means no reading.
        pitch_down_deg: How far the camera is tilted towards the floor.
        axis_offset: How many pixels to the right of and below the image's centre the optical axis lies.
        focal_ratio: The ratio fy / fx of the focal lengths, which is 1 for square pixels.
    """

    width: int = 128
    height: int = 128
    hfov_deg: float = 90.0
    mount_height_m: float = 1.25
    max_depth_m: float = 10.0
    pitch_down_deg: float = 0.0
    axis_offset: tuple[float, float] = (0.0, 0.0)
    focal_ratio: float = 1.0

    def __post_init__(self) -> None:
        if min(self.width, self.height, self.mount_height_m, self.max_depth_m) <= 0 or not 0 < self.hfov_deg < 180:
            raise InputError(f"{self}: sizes and distances must be positive, and hfov_deg between 0 and 180.")

    @classmethod
    def from_intrinsics(cls, intrinsics: Intrinsics, width: int, height: int, **mounting: float) -> Camera:
        """Describe a calibrated camera.

        Args:
            intrinsics: The calibration, for images of this size.
            width: The image's width in pixels.
            height: The image's height in pixels.
            **mounting: Any of `mount_height_m`, `pitch_down_deg` and `max_depth_m`.

        Returns:
            The camera with that field of view and optical axis.
        """
        intrinsics.check_size(width, height)
        return cls(
            width=width,
            height=height,
            hfov_deg=math.degrees(2 * math.atan(width / 2 / abs(intrinsics.fx))),
            axis_offset=(intrinsics.cx - (width - 1) / 2, intrinsics.cy - (height - 1) / 2),
            focal_ratio=abs(intrinsics.fy / intrinsics.fx),
            **mounting,
        )

    @property
    def half_width_slope(self) -> float:
        """The metres to the side per metre of depth at the image's edge: the tangent of half the field of view."""
        return math.tan(math.radians(self.hfov_deg) / 2)

    def column_slopes(self) -> np.ndarray:
        """Return the metres to the left per metre of depth [width], at the centre of each column."""
        offset_right, _ = self.axis_offset
        return self._slopes_from_axis(self.width, offset_right)

    def row_slopes(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the metres ahead and the metres up per metre of depth, each [height] and from the top row down."""
        _, offset_down = self.axis_offset
        above_axis = self._slopes_from_axis(self.height, offset_down) / self.focal_ratio
        pitch = math.radians(self.pitch_down_deg)
        ahead_slopes = math.cos(pitch) + above_axis * math.sin(pitch)
        up_slopes = above_axis * math.cos(pitch) - math.sin(pitch)
        return ahead_slopes, up_slopes

    def _slopes_from_axis(self, num_pixels: int, axis_offset: float) -> np.ndarray:
        """Return how far each pixel of a row or column lies before the optical axis, divided by fx."""
        pixels_before_axis = (num_pixels - 1) / 2 + axis_offset - np.arange(num_pixels)
        return pixels_before_axis * 2 * self.half_width_slope / self.width
