"""Correcting a log's odometry by graph SLAM, in a pass over the readings of its first sensor.

SLAM works on the floor plane. So a *correction* is a pose (x, y, yaw) that is applied from the left to the robot's pose
in space, which keeps the height, the roll and the pitch that the log gives.
"""

from __future__ import annotations

import logging
from array import array
from typing import Callable

import numpy as np

from mapper.frames import compose, relative
from mapper.pose.slam import GraphSlam, scan_from_points
from mapper.recordings.logs import Log, Reading, Scan
from mapper.recordings.planar_points import is_level, points_of_depth, points_of_scan
from mapper.recordings.transforms import Z, planar_pose, transform_of

logger = logging.getLogger(__name__)

# Scan matching is no more accurate than this, so poses that it would move by less are better left as they are.
_NEGLIGIBLE_ERROR = np.array([0.01, 0.01, np.radians(0.2)])


class Corrections:
    """The corrections [reading, (x, y, yaw)] of the first sensor's readings, which were taken at `times_s`."""

    def __init__(self, times_s: np.ndarray, corrections: np.ndarray) -> None:
        self._corrections = corrections
        self._order = np.argsort(times_s, kind="stable")
        sorted_times_s = times_s[self._order]
        self._midpoints_s = (sorted_times_s[1:] + sorted_times_s[:-1]) / 2

    def of_reading(self, index: int) -> np.ndarray:
        """Return the transform [4, 4] that corrects the pose at one of the first sensor's readings."""
        return transform_of(self._corrections[index])

    def at(self, time_s: float) -> np.ndarray:
        """Return the transform [4, 4] that corrects the pose at any time, which is that of the nearest reading."""
        return self.of_reading(self._order[np.searchsorted(self._midpoints_s, time_s)])


def correct_odometry(
    log: Log, world_to_map: np.ndarray, max_depth_m: float, on_reading: Callable[[int], None]
) -> Corrections | None:
    """Run graph SLAM over a log, and return what it makes of each pose in the end.

    Args:
        log: The log.
        world_to_map: The transform [4, 4] from the world of its poses to a frame whose z is the height above the floor.
            The corrections are in that frame, and leave the first pose as it is.
        max_depth_m: A camera's readings from further away are not used.
        on_reading: Called after each reading, with the number done.

    Returns:
        The corrections, or None if the readings confirm every pose, as they do a simulator's exact odometry.
    """
    slam = GraphSlam()
    times_s = array("d")
    odometry = array("d")
    for reading in log.readings(log.sensors[:1]):
        robot_to_map = world_to_map @ reading.robot_to_world
        pose = planar_pose(robot_to_map)
        sensor_to_footprint = np.linalg.solve(transform_of(pose), robot_to_map @ reading.sensor_to_robot)
        slam.add(_planar_scan(reading, sensor_to_footprint, max_depth_m), pose)
        times_s.append(reading.time_s)
        odometry.extend(pose)
        on_reading(len(times_s))

    given_poses = np.reshape(odometry, (-1, 3))
    final_poses = slam.finish()
    if (np.abs(relative(given_poses, final_poses)) < _NEGLIGIBLE_ERROR).all():
        logger.info("%s: its readings confirm its poses, which are left as they are.", log.path)
        return None
    inverse_given_poses = relative(given_poses, np.zeros(3))
    return Corrections(np.array(times_s), compose(final_poses, inverse_given_poses))


def _planar_scan(reading: Reading, sensor_to_footprint: np.ndarray, max_depth_m: float) -> np.ndarray:
    """Return a reading as the SLAM takes it, in the frame on the floor under the robot."""
    measurement = reading.measurement
    sensor_x, sensor_y = sensor_to_footprint[:Z, 3]
    if isinstance(measurement, Scan):
        points_m = points_of_scan(measurement, sensor_to_footprint)
        return scan_from_points(points_m if is_level(sensor_to_footprint) else points_m[:0], (sensor_x, sensor_y))
    points_m = points_of_depth(measurement.read_depth_m(), measurement.intrinsics, sensor_to_footprint, max_depth_m)
    return scan_from_points(points_m, (sensor_x, sensor_y), is_depth_camera=True)
