"""Depth frames in three dimensions. A camera's axes are the optical ones: x right, y down, z forward."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mapper.errors import InputError
from mapper.image_files import read_depth_image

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
        if not (0.3 < self.cx / width < 0.7 and 0.3 < self.cy / height < 0.7):
            raise InputError(
                f"The depth image is {width}×{height}, but the intrinsics have their centre at ({self.cx:g}, "
                f"{self.cy:g}). They belong to another resolution."
            )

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
    """Depth files, and for each a pose [4, 4] from camera to world."""

    files: list[Path]
    poses: np.ndarray
    intrinsics: Intrinsics
    units_per_m: float

    def depth_m(self, index: int) -> np.ndarray:
        image = read_depth_image(self.files[index])
        return np.where(image == 0xFFFF, 0, image) / self.units_per_m


def pose_matrix(position: np.ndarray, quaternion_xyzw: np.ndarray) -> np.ndarray:
    x, y, z, w = quaternion_xyzw / np.linalg.norm(quaternion_xyzw)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = np.eye(3) + 2 * w * cross + 2 * cross @ cross, position
    return pose
