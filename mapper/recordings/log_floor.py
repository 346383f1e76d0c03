"""Deciding where the floor is in the world of a log's poses, for each kind of log."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace

import numpy as np

from mapper.errors import InputError
from mapper.recordings.floor import NUM_FRAMES, Floor, find_floor
from mapper.recordings.folder_log import FolderLog
from mapper.recordings.logs import DepthImage, Log, Reading, SensorInfo
from mapper.recordings.transforms import Z
from mapper.sensors.intrinsics import Intrinsics

logger = logging.getLogger(__name__)

_WORLD_Z = (0.0, 0.0, 1.0)
# A robot drives on the floor if its own z axis is usually this near to the world's.
_MAX_ROBOT_TILT_DEG = 5
# A plane that is higher above a robot's base than this is furniture.
_MAX_FLOOR_ABOVE_BASE_M = 0.1


@dataclass(frozen=True)
class _DepthSample:
    """The `DepthFrames` of a few images from all over a log."""

    images: list[DepthImage]
    poses: np.ndarray
    intrinsics: Intrinsics

    def depth_m(self, index: int) -> np.ndarray:
        return self.images[index].read_depth_m()


def floor_of(log: Log, max_depth_m: float, up: tuple[float, ...] | None, level_m: float | None) -> Floor:
    """Return the floor in the world of a log's poses.

    Args:
        log: The log. If it has a camera, the floor is looked for in a few of its images.
        max_depth_m: Readings from further away are ignored.
        up: The vertical direction, if the user has given it.
        level_m: The floor's level along that direction, if the user has given that too.

    Raises:
        InputError: If the images show no floor, and no robot stands on it either.
    """
    cameras = [sensor for sensor in log.sensors if sensor.is_camera]
    if not cameras or (up is not None and level_m is not None):
        floor = Floor(up=_WORLD_Z if up is None else tuple(up), level_m=level_m or 0.0)
    elif isinstance(log, FolderLog):
        floor = find_floor(log.recording, max_depth_m, up)
    else:
        floor = _floor_in_images(log, cameras[0], max_depth_m, up)

    if isinstance(log, FolderLog) and _is_left_handed(log):
        logger.warning("%s: its world is left-handed, so the map's y runs against the world's.", log.path)
        return replace(floor, left_handed=True)
    return floor


def _is_left_handed(log: FolderLog) -> bool:
    """Return whether the recording's world is mirrored. A negative focal length mirrors it, and so may the poses."""
    intrinsics = log.recording.intrinsics
    return intrinsics.fx * intrinsics.fy * np.linalg.det(log.recording.poses[0]) < 0


def _floor_in_images(log: Log, camera: SensorInfo, max_depth_m: float, up: tuple[float, ...] | None) -> Floor:
    """Find the floor with a camera that may be on a robot, whose base is often at its axles and not on the floor."""
    readings = _spread_readings(log, camera)
    images = [reading.measurement for reading in readings if isinstance(reading.measurement, DepthImage)]
    robot_poses = np.array([reading.robot_to_world for reading in readings])
    camera_poses = robot_poses @ np.array([reading.sensor_to_robot for reading in readings])
    sample = _DepthSample(images=images, poses=camera_poses, intrinsics=images[0].intrinsics)

    min_cosine = np.cos(np.radians(_MAX_ROBOT_TILT_DEG))
    is_upright = np.median(robot_poses[:, Z, Z]) > min_cosine
    looks_along_z = np.median(camera_poses[:, Z, Z]) > min_cosine  # Visual odometry starts in the optical axes.
    if not is_upright or looks_along_z or (up is not None and tuple(up) != _WORLD_Z):
        return find_floor(sample, max_depth_m, up)

    base_level_m = float(np.median(robot_poses[:, Z, 3]))
    try:
        floor = find_floor(sample, max_depth_m, _WORLD_Z)
    except InputError:
        floor = None
    if floor is None or floor.level_m > base_level_m + _MAX_FLOOR_ABOVE_BASE_M:
        logger.warning(
            "%s: its images show no floor, so that is taken to be at the robot's base. If it is not, give --up z and "
            "--floor.",
            log.path,
        )
        return Floor(up=_WORLD_Z, level_m=base_level_m)
    return floor


def _spread_readings(log: Log, sensor: SensorInfo) -> list[Reading]:
    """Return about NUM_FRAMES readings, evenly spaced from the first on."""
    indices = set(np.linspace(0, sensor.num_readings - 1, NUM_FRAMES).astype(int).tolist())
    return [reading for index, reading in enumerate(log.readings([sensor])) if index in indices]
