"""Depth frames in three dimensions. A camera's axes are the optical ones: x right, y down, z forward."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from mapper.errors import InputError
from mapper.io.image_files import read_depth_image
from mapper.recordings.conventions import PoseConvention, WrittenPoses
from mapper.sensors.intrinsics import Intrinsics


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
