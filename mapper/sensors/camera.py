"""A pinhole depth camera and how it is mounted."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from mapper.errors import InputError
from mapper.sensors.intrinsics import Intrinsics


def has_readings(depth_m: np.ndarray, max_depth_m: float) -> bool:
    """Whether anything is within range. An image that can only be in millimetres is refused."""
    nearest = depth_m.min(where=depth_m > 0, initial=np.inf)
    if max(100, 2 * max_depth_m) < nearest < np.inf:
        raise InputError(f"The least depth is {nearest:g}. It must be in metres: divide millimetres by 1000.")
    return bool(nearest < max_depth_m)


@dataclass(frozen=True)
class Camera:
    """Above the middle of the robot, looking ahead. `from_intrinsics` takes a calibration."""

    width: int = 128
    height: int = 128
    hfov_deg: float = 90.0
    mount_height_m: float = 1.25
    max_depth_m: float = 10.0
    pitch_down_deg: float = 0.0
    #: How many pixels right of and below the image's centre the optical axis lies, and fy / fx.
    axis_offset: tuple[float, float] = (0.0, 0.0)
    focal_ratio: float = 1.0

    @classmethod
    def from_intrinsics(cls, intrinsics: Intrinsics, width: int, height: int, **mounting: float) -> Camera:
        """`mounting` may give `mount_height_m`, `pitch_down_deg` and `max_depth_m`."""
        intrinsics.check_size(width, height)
        hfov_deg = math.degrees(2 * math.atan(width / 2 / abs(intrinsics.fx)))
        offset = (intrinsics.cx - (width - 1) / 2, intrinsics.cy - (height - 1) / 2)
        ratio = abs(intrinsics.fy / intrinsics.fx)
        return cls(width, height, hfov_deg, axis_offset=offset, focal_ratio=ratio, **mounting)

    def __post_init__(self) -> None:
        if min(self.width, self.height, self.mount_height_m, self.max_depth_m) <= 0 or not 0 < self.hfov_deg < 180:
            raise InputError(f"{self}: sizes and distances must be positive, and hfov_deg between 0 and 180.")

    @property
    def half_width_slope(self) -> float:
        """Metres to the side per metre of depth, at the image's edge."""
        return math.tan(math.radians(self.hfov_deg) / 2)

    def column_slopes(self) -> np.ndarray:
        """Metres to the left per metre of depth, for each column's centre."""
        return self._slopes(self.width, self.axis_offset[0])

    def row_slopes(self) -> tuple[np.ndarray, np.ndarray]:
        """Metres ahead and metres up per metre of depth, for each row's centre, from the top row down."""
        above_axis, pitch = (
            self._slopes(self.height, self.axis_offset[1]) / self.focal_ratio,
            math.radians(self.pitch_down_deg),
        )
        return math.cos(pitch) + above_axis * math.sin(pitch), above_axis * math.cos(pitch) - math.sin(pitch)

    def _slopes(self, pixels: int, offset: float) -> np.ndarray:
        return ((pixels - 1) / 2 + offset - np.arange(pixels)) * 2 * self.half_width_slope / self.width
