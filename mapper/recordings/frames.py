"""A recording: a sequence of depth frames, each with the camera's pose."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from mapper.errors import InputError
from mapper.io.image_files import read_depth_image
from mapper.recordings.conventions import PoseConvention, WrittenPoses
from mapper.sensors.intrinsics import Intrinsics

# Some data sets write the largest 16-bit value, instead of 0, where there is no reading.
_INVALID_DEPTH = 0xFFFF


@dataclass(frozen=True)
class Recording:
    """Depth files, each with a pose. An image is read only when it is asked for.

    Attributes:
        files: The 16-bit depth images, in order.
        times_s: Their timestamps or, if they have none, their places among all the folder's images.
        written_poses: The poses, as their files have them.
        convention: What those numbers mean.
        intrinsics: The depth camera's calibration.
        units_per_m: The value of a depth pixel at a distance of one metre.
    """

    files: list[Path]
    times_s: np.ndarray
    written_poses: WrittenPoses
    convention: PoseConvention
    intrinsics: Intrinsics
    units_per_m: float

    @cached_property
    def poses(self) -> np.ndarray:
        """The poses [frame, 4, 4] from the camera's optical axes (x right, y down, z forward) to the world."""
        return self.written_poses.camera_to_world(self.convention)

    def depth_m(self, index: int) -> np.ndarray:
        """Read a frame's depth [height, width] in metres, which is 0 where there is no reading."""
        image = read_depth_image(self.files[index])
        if image.shape != self._image_shape:
            raise InputError(f"{self.files[index]} is {image.shape}, but the first depth image is {self._image_shape}.")
        return np.where(image == _INVALID_DEPTH, 0, image) / self.units_per_m

    @cached_property
    def _image_shape(self) -> tuple[int, ...]:
        """The first image's height and width, after a check that the intrinsics suit them."""
        height, width = read_depth_image(self.files[0]).shape
        self.intrinsics.check_size(width, height)
        return height, width
