"""A bag as a `Log`: its scans and depth images, each with the pose that the robot had at its timestamp."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from mapper.errors import InputError
from mapper.recordings.bags import topics
from mapper.recordings.bags.messages import decode_depth_m, decode_intrinsics, decode_scan, frame_name
from mapper.recordings.bags.poses import BagPoses
from mapper.recordings.bags.storage import LASER_SCAN, Bag, Message, Topic
from mapper.recordings.conventions import CAMERA_AXES
from mapper.recordings.logs import DepthImage, Reading, Scan, SensorInfo, check_length
from mapper.recordings.transforms import Z
from mapper.sensors.intrinsics import Intrinsics

logger = logging.getLogger(__name__)

# With a larger cosine between the robot's z axis and that of a camera's frame, the latter points up and not ahead.
_UPWARD_COSINE = 0.5


@dataclass(frozen=True)
class BagTopics:
    """What to read from a bag. Whatever is left out is found, provided that there is no choice.

    Attributes:
        scan: The LaserScan topic, several of them, or "none". The poses are corrected by the first.
        depth: The topic of the depth images, or "none".
        camera_info: The CameraInfo topic of those images.
        odom: An Odometry topic to take the poses from. By default they come from tf, if it has the odometry.
        world_frame: The frame of tf to take the poses in, such as "map". By default it is the odometry's.
    """

    scan: str | Sequence[str] | None = None
    depth: str | None = None
    camera_info: str | None = None
    odom: str | None = None
    world_frame: str | None = None


class _Sensor(NamedTuple):
    """How to read the messages of one topic.

    Attributes:
        topic: The topic.
        frame: The frame of tf in which the sensor is fixed.
        sensor_to_frame: The transform [4, 4] from the axes of its measurements to that frame.
        intrinsics: The calibration, if it is a camera.
    """

    topic: Topic
    frame: str
    sensor_to_frame: np.ndarray
    intrinsics: Intrinsics | None = None


class BagLog:
    """The `Log` of an open bag.

    Args:
        bag: The bag.
        choice: The topics that the user has chosen.
        mounting: The transform [4, 4] from the only sensor's axes (x forward, y left, z up) to the robot's, in place of
            what tf says.
        intrinsics: Replaces the camera info.
        units_per_m: The value of a depth pixel at one metre, if it is not as REP 118 says.

    Raises:
        InputError: If something is missing from the bag, or the user has to choose.
    """

    def __init__(
        self,
        bag: Bag,
        choice: BagTopics,
        mounting: np.ndarray | None = None,
        intrinsics: Intrinsics | None = None,
        units_per_m: float | None = None,
    ) -> None:
        self.path = bag.path
        self._bag = bag
        self._mounting = mounting
        self._units_per_m = units_per_m
        self._reported: set[str] = set()

        first_messages = [bag.first_message(topic) for topic in _sensor_topics(bag, choice)]
        if mounting is not None and len(first_messages) > 1:
            raise InputError(
                f"{bag.path}: --mounting is for one sensor. Choose it with --scan-topic and --depth-topic."
            )
        self._poses = BagPoses(
            bag,
            tf_topics=topics.choose_tf_topics(bag, first_messages[0].topic),
            sensor_frames=[frame_name(message.fields.header.frame_id) for message in first_messages],
            odometry_topic=choice.odom,
            world_frame=choice.world_frame,
        )
        self.has_odometry = self._poses.are_odometry

        self._sensors = {}
        for message in first_messages:
            if message.topic.type == LASER_SCAN:
                self._sensors[message.topic.name] = self._lidar(message)
                continue
            try:
                self._sensors[message.topic.name] = self._camera(message, choice.camera_info, intrinsics)
            except InputError as error:
                if choice.depth or not self._sensors:
                    raise
                logger.warning("%s is left out. %s", message.topic.name, error)
        self.sensors = [
            SensorInfo(name=name, is_camera=sensor.intrinsics is not None, num_readings=sensor.topic.num_messages)
            for name, sensor in self._sensors.items()
        ]
        self.intrinsics = self._sensors[self.sensors[-1].name].intrinsics
        logger.info(
            "%s: reading %s, with the poses of %s in %s from %s.",
            self.path,
            " and ".join(self._sensors),
            self._poses.robot_frame,
            self._poses.world_frame,
            self._poses.source,
        )

    def readings(self, sensors: list[SensorInfo]) -> Iterator[Reading]:
        """Yield the readings of some sensors in the bag's order. Those without a pose are left out, with a warning."""
        num_with_pose: Counter[str] = Counter()
        num_without_pose: Counter[str] = Counter()
        for message in self._bag.messages([self._sensors[sensor.name].topic for sensor in sensors]):
            sensor = self._sensors[message.topic.name]
            time_s = message.time_s(message.fields.header)
            robot_to_world = self._poses.robot_to_world(time_s)
            frame_to_robot = self._poses.mounting(sensor.frame, time_s)
            if robot_to_world is None or frame_to_robot is None:
                num_without_pose[message.topic.name] += 1
                continue
            num_with_pose[message.topic.name] += 1
            yield Reading(
                sensor=message.topic.name,
                time_s=time_s,
                robot_to_world=robot_to_world,
                sensor_to_robot=frame_to_robot @ sensor.sensor_to_frame,
                measurement=self._measurement(message, sensor),
            )
        for name, count in num_without_pose.items():
            self._report_missing_poses(name, count, total=count + num_with_pose[name])

    def _lidar(self, first: Message) -> _Sensor:
        frame = frame_name(first.fields.header.frame_id)
        if self._mounting is not None:
            return _Sensor(first.topic, self._poses.robot_frame, sensor_to_frame=self._mounting)
        if not self._poses.is_mounted(frame):
            logger.warning("%s Assuming that it is in the middle and faces forward.", self._no_mounting(frame))
            frame = self._poses.robot_frame
        return _Sensor(first.topic, frame, sensor_to_frame=np.eye(4))

    def _camera(self, first: Message, camera_info_topic: str | None, intrinsics: Intrinsics | None) -> _Sensor:
        height, width = decode_depth_m(first).shape
        if intrinsics is None:
            camera_info = self._bag.first_message(topics.choose_camera_info_topic(self._bag, camera_info_topic, first))
            intrinsics = decode_intrinsics(camera_info, width, height, is_rectified="rect" in first.topic.name)
        intrinsics.check_size(width, height)

        optical_to_body = np.eye(4)
        optical_to_body[:3, :3] = CAMERA_AXES["ros-body"]
        if self._mounting is not None:
            return _Sensor(first.topic, self._poses.robot_frame, self._mounting @ optical_to_body, intrinsics)
        frame = frame_name(first.fields.header.frame_id)
        if not self._poses.is_mounted(frame):
            raise InputError(self._no_mounting(frame))
        if self._has_body_axes(frame):
            logger.warning("%s: the z axis of %s points up, so the camera is taken to look along x.", self.path, frame)
            return _Sensor(first.topic, frame, optical_to_body, intrinsics)
        return _Sensor(first.topic, frame, np.eye(4), intrinsics)

    def _has_body_axes(self, frame: str) -> bool:
        """Return whether images name the camera's body instead of its optical frame, as simulators' often do."""
        frame_to_robot = self._poses.mounting(frame, time_s=0.0)
        if "optical" in frame.lower() or frame_to_robot is None or np.allclose(frame_to_robot, np.eye(4)):
            return False
        return bool(frame_to_robot[Z, Z] > _UPWARD_COSINE)

    def _no_mounting(self, frame: str) -> str:
        return (
            f"{self.path}: tf does not say where {frame!r} is on {self._poses.robot_frame!r}. Record /tf_static too, "
            "or give --mounting."
        )

    def _measurement(self, message: Message, sensor: _Sensor) -> Scan | DepthImage:
        if sensor.intrinsics is None:
            return decode_scan(message)
        return DepthImage(
            read_depth_m=partial(decode_depth_m, message, self._units_per_m),
            intrinsics=sensor.intrinsics,
            name=f"at {message.time_s(message.fields.header):.3f} s",
        )

    def _report_missing_poses(self, topic: str, count: int, total: int) -> None:
        if count == total:
            raise InputError(
                f"{self.path}: none of the {count} messages on {topic} has a pose from {self._poses.source} at its "
                "timestamp. Do both use the same clock?"
            )
        if topic not in self._reported:
            self._reported.add(topic)
            logger.warning(
                "%s: %d of %d messages on %s have no pose at their timestamp, and are left out.",
                self.path,
                count,
                total,
                topic,
            )


def _sensor_topics(bag: Bag, choice: BagTopics) -> list[Topic]:
    """Return the topics of the lidars, and then that of the camera."""
    sensor_topics = topics.choose_scan_topics(bag, [choice.scan] if isinstance(choice.scan, str) else choice.scan)
    depth_topic = topics.choose_depth_topic(bag, choice.depth)
    if depth_topic:
        sensor_topics.append(depth_topic)
    if not sensor_topics:
        raise InputError(
            f"{bag.path}: no laser scans or depth images to map. Its topics are:"
            + (topics.list_topics(bag.topics) or " none.")
        )
    check_length(bag.path, sum(topic.num_messages for topic in sensor_topics))
    return sensor_topics
