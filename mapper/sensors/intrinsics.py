"""A pinhole camera's calibration. The camera's axes are the optical ones: x right, y down and z forward."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mapper.errors import InputError

# Images that are at least twice this wide are subsampled before they become points.
_MAX_POINTS_ACROSS = 320
# The principal point must lie between these shares of the image's width and height.
_MIN_CENTRE_SHARE = 0.3
_MAX_CENTRE_SHARE = 0.7


@dataclass(frozen=True)
class Intrinsics:
    """The intrinsic parameters of a pinhole camera, in pixels.

    Attributes:
        fx: The focal length along the image's x axis.
        fy: The focal length along its y axis. A negative value, as ICL-NUIM has, makes the camera's y point up.
        cx: The column of the principal point.
        cy: The row of the principal point.
    """

    fx: float
    fy: float
    cx: float
    cy: float

    def __post_init__(self) -> None:
        is_finite = np.isfinite([self.fx, self.fy, self.cx, self.cy]).all()
        if not is_finite or min(abs(self.fx), abs(self.fy)) < 1:
            raise InputError(f"{self}: all four must be finite, and the focal lengths are in pixels.")

    def check_size(self, width: int, height: int) -> None:
        """Raise an InputError unless the principal point is near the middle of an image of this size."""
        centre_shares = (self.cx / width, self.cy / height)
        if not all(_MIN_CENTRE_SHARE < share < _MAX_CENTRE_SHARE for share in centre_shares):
            raise InputError(
                f"The depth image is {width}×{height}, but the intrinsics have their centre at ({self.cx:g}, "
                f"{self.cy:g}). They belong to another resolution."
            )

    def subsampled(self, stride: int) -> Intrinsics:
        """Return the intrinsics of `image[::stride, ::stride]`."""
        return Intrinsics(fx=self.fx / stride, fy=self.fy / stride, cx=self.cx / stride, cy=self.cy / stride)

    def points(self, depth_m: np.ndarray, camera_to_frame: np.ndarray, max_depth_m: float) -> np.ndarray:
        """Back-project a depth image into 3-D points. A large image is subsampled first.

        Args:
            depth_m: Depth [height, width] along the optical axis.
            camera_to_frame: The camera's pose [4, 4] in the frame in which the points are wanted.
            max_depth_m: Depths from this one on count as no reading.

        Returns:
            Points [row, column, (x, y, z)] in metres, which are NaN where there is no reading.
        """
        height, width = depth_m.shape
        self.check_size(width, height)
        stride = max(width // _MAX_POINTS_ACROSS, 1)
        rows, columns = np.ogrid[:height:stride, :width:stride]
        z = depth_m[::stride, ::stride].astype(np.float64)
        has_reading = (z > 0) & (z < max_depth_m)
        z[~has_reading] = np.nan
        x = (columns - self.cx) / self.fx * z
        y = (rows - self.cy) / self.fy * z
        return np.dstack([x, y, z]) @ camera_to_frame[:3, :3].T + camera_to_frame[:3, 3]
