"""Removing the echoes that a lidar gets from its own robot, such as a mast or a battery.

Those echoes travel with the robot. Scan matching would take them for a wall and hold the robot back, and the map would
have a trail of them. They are known by keeping their bearing and their range while the robot turns.
"""

from __future__ import annotations

import logging
import math
from collections.abc import Iterator

import numpy as np
from scipy.ndimage import maximum_filter1d

from mapper.frames import YAW
from mapper.recordings.logs import Log, Reading, Scan, SensorInfo
from mapper.recordings.transforms import planar_pose

logger = logging.getLogger(__name__)

# Bearings are compared in sectors, since some lidars have other beams in every scan.
_NUM_SECTORS = 360
# A scan is sampled each time that the robot has turned this far.
_SAMPLE_TURN_RAD = math.radians(15)
_MAX_SAMPLES = 24
# A sector shows the robot if this many of its echoes, and this share, are at one range that is short enough.
_MIN_STEADY_ECHOES = 6
_MIN_STEADY_SHARE = 0.8
_STEADY_WITHIN_M = 0.03
_MAX_ROBOT_RANGE_M = 1.0
# Echoes are removed up to this far beyond that range, and in this many sectors to each side, where edges flicker.
_MARGIN_M = 0.06
_MARGIN_SECTORS = 2


class SelfFilteredLog:
    """The `Log` of another one's readings, without the echoes from the robot itself.

    Args:
        log: The log, whose beginning is read at once. If its robot hardly turns, no echo is removed.
    """

    def __init__(self, log: Log) -> None:
        self.path = log.path
        self.sensors = log.sensors
        self.has_odometry = log.has_odometry
        self.intrinsics = log.intrinsics
        self._log = log
        self._min_ranges_m: dict[str, np.ndarray] = {}
        for lidar in (sensor for sensor in log.sensors if not sensor.is_camera):
            robot_ranges_m = _robot_ranges_m(_sample_turns(log, lidar))
            if robot_ranges_m.any():
                angle_deg = 360 * np.mean(robot_ranges_m > 0)
                logger.info("%s: %s sees its own robot over %.0f°, which is ignored.", log.path, lidar.name, angle_deg)
                widened_m = maximum_filter1d(robot_ranges_m, 2 * _MARGIN_SECTORS + 1, mode="wrap")
                self._min_ranges_m[lidar.name] = np.where(widened_m > 0, widened_m + _MARGIN_M, 0)

    def readings(self, sensors: list[SensorInfo]) -> Iterator[Reading]:
        """Yield the log's readings, in which a beam that ends on the robot has no echo."""
        for reading in self._log.readings(sensors):
            scan = reading.measurement
            if isinstance(scan, Scan) and reading.sensor in self._min_ranges_m:
                is_robot = scan.ranges_m < self._min_ranges_m[reading.sensor][_sectors_of(scan)]
                yield reading._replace(measurement=scan._replace(ranges_m=np.where(is_robot, np.nan, scan.ranges_m)))
            else:
                yield reading


def _sample_turns(log: Log, lidar: SensorInfo) -> np.ndarray:
    """Return the nearest echoes [sample, sector] of scans from the robot's first turns. Infinity stands for none."""
    samples = []
    last_yaw = None
    for reading in log.readings([lidar]):
        yaw = planar_pose(reading.robot_to_world)[YAW]
        if last_yaw is not None and abs(math.remainder(yaw - last_yaw, math.tau)) < _SAMPLE_TURN_RAD:
            continue
        last_yaw = yaw
        scan = reading.measurement
        assert isinstance(scan, Scan)
        nearest_m = np.full(_NUM_SECTORS, np.inf)
        np.fmin.at(nearest_m, _sectors_of(scan), scan.ranges_m)
        samples.append(nearest_m)
        if len(samples) == _MAX_SAMPLES:
            break
    return np.reshape(samples, (-1, _NUM_SECTORS))


def _robot_ranges_m(samples_m: np.ndarray) -> np.ndarray:
    """Return the range [sector] at which samples [sample, sector] show the robot, or 0 where they do not."""
    echoes_m = np.ma.masked_invalid(samples_m)
    usual_m = np.ma.median(echoes_m, axis=0).filled(0)
    num_steady = np.count_nonzero(np.abs(samples_m - usual_m) < _STEADY_WITHIN_M, axis=0)
    is_steady = num_steady >= np.maximum(_MIN_STEADY_SHARE * echoes_m.count(axis=0), _MIN_STEADY_ECHOES)
    return np.where(is_steady & (usual_m < _MAX_ROBOT_RANGE_M), usual_m, 0)


def _sectors_of(scan: Scan) -> np.ndarray:
    """Return the sector [beam] of each beam."""
    return np.round(scan.bearings * (_NUM_SECTORS / math.tau)).astype(np.int64) % _NUM_SECTORS
