"""What every kind of log comes down to: a stream of range readings, each with a time and a pose.

A *transform* here is a matrix [4, 4], and `a_to_b` takes points from the frame a into the frame b. The robot's axes are
x forward, y left and z up. The *world* is whatever fixed frame the log gives its poses in, such as that of odometry.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Callable, NamedTuple, Protocol

import numpy as np

from mapper.errors import InputError
from mapper.sensors.intrinsics import Intrinsics

#: The most scans and depth images that a log may have.
MAX_READINGS = 1_000_000
#: The most beams that a scan may have.
MAX_BEAMS = 20_000
#: No coordinate of a pose is larger than this, which leaves room for UTM's.
MAX_COORDINATE_M = 1e8


class Scan(NamedTuple):
    """One sweep of a planar lidar.

    Attributes:
        ranges_m: The distance [beam] to each echo. It is NaN without one. A real lidar also gets no echo from glass and
            from black surfaces, so such a beam does not show that its way is free.
        bearings: Each beam's angle [beam] from the lidar's x axis towards its y axis, in radians.
    """

    ranges_m: np.ndarray
    bearings: np.ndarray


class DepthImage(NamedTuple):
    """One image of a depth camera, whose axes are the optical ones: x right, y down and z forward.

    Attributes:
        read_depth_m: Decodes the image into floats [height, width], in metres, with 0 or NaN for no reading. Decoding
            is most of the cost of reading a log, so it is left until the image is needed.
        intrinsics: The camera's calibration.
        name: What a message calls this image, such as the name of its file.
    """

    read_depth_m: Callable[[], np.ndarray]
    intrinsics: Intrinsics
    name: str


class Reading(NamedTuple):
    """A scan or a depth image, and where it was taken.

    Attributes:
        sensor: The name of the sensor, which is one of its log's `sensors`.
        time_s: The timestamp, on the log's own clock. It may be earlier than that of the reading before.
        robot_to_world: The robot's pose [4, 4] at that time, as the log has it.
        sensor_to_robot: The sensor's mounting [4, 4] at that time.
        measurement: What the sensor measured.
    """

    sensor: str
    time_s: float
    robot_to_world: np.ndarray
    sensor_to_robot: np.ndarray
    measurement: Scan | DepthImage


class SensorInfo(NamedTuple):
    """A sensor of a log.

    Attributes:
        name: What the log calls it, such as a topic.
        is_camera: Whether its readings are depth images, and not scans.
        num_readings: How many readings it has, including any that have no pose and are left out.
    """

    name: str
    is_camera: bool
    num_readings: int


class Log(Protocol):
    """A recording that can be read several times over, with only one reading in memory at a time.

    Attributes:
        path: The file or folder.
        sensors: Its sensors. The first is the one by which the poses are corrected, so lidars come before cameras.
        has_odometry: Whether the poses are odometry, which drifts. Otherwise they are given as accurate.
        intrinsics: The calibration of its camera, if it has one. It has at most one.
    """

    path: Path
    sensors: list[SensorInfo]
    has_odometry: bool
    intrinsics: Intrinsics | None

    def readings(self, sensors: list[SensorInfo]) -> Iterator[Reading]:
        """Yield the readings of some of the sensors that have a pose, in the order in which they were recorded."""


def check_length(path: Path, num_readings: int) -> None:
    """Raise an InputError if a log has more readings than it may."""
    if num_readings > MAX_READINGS:
        raise InputError(
            f"{path}: more than the {MAX_READINGS:,} readings that a log may have. Split it or thin it out."
        )
