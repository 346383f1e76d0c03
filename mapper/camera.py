"""A pinhole depth camera and how it is mounted."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from mapper.errors import InputError


@dataclass(frozen=True)
class Camera:
    """Square pixels, the optical axis through the image's centre, above the middle of the robot."""

    width: int = 128
    height: int = 128
    hfov_deg: float = 90.0
    mount_height_m: float = 1.25
    max_depth_m: float = 10.0
    pitch_down_deg: float = 0.0

    def __post_init__(self) -> None:
        if min(self.width, self.height, self.mount_height_m, self.max_depth_m) <= 0 or not 0 < self.hfov_deg < 180:
            raise InputError(f"{self}: sizes and distances must be positive, and hfov_deg between 0 and 180.")

    @property
    def half_width_slope(self) -> float:
        """Metres to the side per metre of depth, at the image's edge."""
        return math.tan(math.radians(self.hfov_deg) / 2)

    def column_slopes(self) -> np.ndarray:
        """Metres to the left per metre of depth, for each column's centre."""
        return self._slopes(self.width)

    def row_slopes(self) -> tuple[np.ndarray, np.ndarray]:
        """Metres ahead and metres up per metre of depth, for each row's centre, from the top row down."""
        above_axis, pitch = self._slopes(self.height), math.radians(self.pitch_down_deg)
        return math.cos(pitch) + above_axis * math.sin(pitch), above_axis * math.cos(pitch) - math.sin(pitch)

    def _slopes(self, pixels: int) -> np.ndarray:
        return ((pixels - 1) / 2 - np.arange(pixels)) * 2 * self.half_width_slope / self.width
