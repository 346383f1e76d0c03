"""Depth frames in three dimensions. A camera's axes are the optical ones: x right, y down, z forward."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from mapper.errors import InputError
from mapper.io.image_files import read_depth_image
from mapper.recordings.conventions import PoseConvention, WrittenPoses

_MAX_POINTS_ACROSS = 320


@dataclass(frozen=True)
class Intrinsics:
    """In pixels. A negative `fy`, as ICL-NUIM has, makes the camera's y point up."""

    fx: float
    fy: float
    cx: float
    cy: float

    def __post_init__(self) -> None:
        if not np.isfinite([self.fx, self.fy, self.cx, self.cy]).all() or min(abs(self.fx), abs(self.fy)) < 1:
            raise InputError(f"{self}: all four must be finite, and the focal lengths are in pixels.")

    def check_size(self, width: int, height: int) -> None:
        """Raise an InputError unless the principal point is near the middle of an image of this size."""
        if not (0.3 < self.cx / width < 0.7 and 0.3 < self.cy / height < 0.7):
            raise InputError(
                f"The depth image is {width}×{height}, but the intrinsics have their centre at ({self.cx:g}, "
                f"{self.cy:g}). They belong to another resolution."
            )

    def thinned(self, spacing: int) -> Intrinsics:
        """Return the intrinsics of `image[::spacing, ::spacing]`."""
        return Intrinsics(self.fx / spacing, self.fy / spacing, self.cx / spacing, self.cy / spacing)

    def points(self, depth_m: np.ndarray, camera_to_frame: np.ndarray, max_depth_m: float) -> np.ndarray:
        """A thinned image of points [row, column, (x, y, z)] in the given frame; NaN where there is no reading."""
        height, width = depth_m.shape
        self.check_size(width, height)
        spacing = max(width // _MAX_POINTS_ACROSS, 1)
        v, u = np.ogrid[:height:spacing, :width:spacing]
        z = depth_m[::spacing, ::spacing].astype(np.float64)
        z[~((z > 0) & (z < max_depth_m))] = np.nan
        in_camera = np.dstack([(u - self.cx) / self.fx * z, (v - self.cy) / self.fy * z, z])
        return in_camera @ camera_to_frame[:3, :3].T + camera_to_frame[:3, 3]


@dataclass(frozen=True)
class Recording:
    """Depth files, each with a pose."""

    files: list[Path]
    written_poses: WrittenPoses
    convention: PoseConvention
    intrinsics: Intrinsics
    units_per_m: float

    @cached_property
    def poses(self) -> np.ndarray:
        """Poses [frame, 4, 4] from camera to world."""
        return self.written_poses.camera_to_world(self.convention)

    def depth_m(self, index: int) -> np.ndarray:
        """Read a frame's depth [height, width] in metres, which is 0 where there is no reading."""
        image = read_depth_image(self.files[index])
        if image.shape != self._image_shape:
            raise InputError(f"{self.files[index]} is {image.shape}, but the first depth image is {self._image_shape}.")
        return np.where(image == 0xFFFF, 0, image) / self.units_per_m

    @cached_property
    def _image_shape(self) -> tuple[int, ...]:
        height, width = read_depth_image(self.files[0]).shape
        self.intrinsics.check_size(width, height)
        return height, width
