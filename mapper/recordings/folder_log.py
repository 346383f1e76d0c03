"""A folder of depth images as a `Log`. It has no robot, so the camera's body stands in for one."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from mapper.recordings.conventions import CAMERA_AXES
from mapper.recordings.frames import Recording
from mapper.recordings.logs import DepthImage, Reading, SensorInfo
from mapper.sensors.intrinsics import Intrinsics


class FolderLog:
    """The `Log` of a `Recording` that was read from the folder `path`. Its poses are given as accurate."""

    has_odometry = False

    def __init__(self, path: Path, recording: Recording) -> None:
        self.path = path
        self.recording = recording
        self.intrinsics: Intrinsics | None = recording.intrinsics
        self.sensors = [SensorInfo(name="depth", is_camera=True, num_readings=len(recording.files))]
        # A negative focal length reverses that axis of the camera, but not of its body.
        axis_signs = np.sign([recording.intrinsics.fx, recording.intrinsics.fy, 1])
        self._optical_to_body = np.eye(4)
        self._optical_to_body[:3, :3] = CAMERA_AXES["ros-body"] * axis_signs

    def readings(self, sensors: list[SensorInfo]) -> Iterator[Reading]:
        """Yield the depth images in their order. There is only one sensor to ask for."""
        recording = self.recording
        for index, camera_to_world in enumerate(recording.poses):
            image = DepthImage(
                read_depth_m=partial(recording.depth_m, index),
                intrinsics=recording.intrinsics,
                name=recording.files[index].name,
            )
            yield Reading(
                sensor=self.sensors[0].name,
                time_s=recording.times_s[index],
                robot_to_world=camera_to_world @ self._optical_to_body.T,
                sensor_to_robot=self._optical_to_body,
                measurement=image,
            )
