"""Finding the robot's poses and its sensors' mountings in a bag, from tf and from Odometry messages.

Frames are named as in REP 105: map → odom → base_footprint or base_link → the sensors. The step from map to odom is
the result of whatever localised the robot at the time, and jumps. So the poses are taken in odom, if there is one.
"""

from __future__ import annotations

import logging

import numpy as np

from mapper.errors import InputError, did_you_mean
from mapper.recordings.bags.messages import frame_name
from mapper.recordings.bags.storage import ODOMETRY, Bag, Topic
from mapper.recordings.bags.tf import FrameTree, Track
from mapper.recordings.bags.topics import choose_odometry_topic

logger = logging.getLogger(__name__)

#: The most poses that are kept, in tf and again from an odometry topic.
MAX_POSES = 2_000_000

# After this many transforms, those that cannot lie between a sensor and the world are dropped, such as an arm's.
_TRANSFORMS_BEFORE_PRUNING = 500_000
_ROBOT_FRAMES = ("base_footprint", "base_link", "base", "body")
_ACCURATE_FRAMES = ("map", "world")
_MAX_LISTED_FRAMES = 30


class BagPoses:
    """The poses of a bag's robot, and the frames that are mounted on it.

    Args:
        bag: The open bag.
        tf_topics: The topics of tf.
        sensor_frames: The frames of the sensors. The world is looked for from the first.
        odometry_topic: The name of an Odometry topic to take the poses from, instead of tf.
        world_frame: The frame of tf to take the poses in, instead of the odometry's.

    Attributes:
        world_frame: The fixed frame in which the poses are given.
        robot_frame: The frame whose poses they are.
        source: Where the poses come from: "tf" or a topic's name.

    Raises:
        InputError: If the bag has no poses, or a choice of them.
    """

    def __init__(
        self,
        bag: Bag,
        tf_topics: list[Topic],
        sensor_frames: list[str],
        odometry_topic: str | None = None,
        world_frame: str | None = None,
    ) -> None:
        if odometry_topic and world_frame:
            raise InputError("--odom-topic takes the poses from a topic, and --world-frame from tf. Give only one.")
        self._bag = bag
        self._tree = _read_tree(bag, tf_topics, [*sensor_frames, world_frame or ""])
        self._odometry: Track | None = None
        sensor_frame = sensor_frames[0]

        if world_frame:
            world_frame = self._checked_world_frame(frame_name(world_frame), sensor_frame)
        elif not odometry_topic:
            world_frame = self._odometry_frame_of(sensor_frame)
        topic = None if world_frame else choose_odometry_topic(bag, odometry_topic)
        if topic:
            self._read_odometry(topic, sensor_frame)
        else:
            self.source = "tf"
            self.world_frame = world_frame or self._root_above(sensor_frame)
            self.robot_frame = self._robot_frame_of(sensor_frame)

        used_frames = {frame for sensor in sensor_frames for frame in self._frames_below_world(sensor)}
        for frame in sorted(used_frames & self._tree.disputed_frames):
            logger.warning("%s: tf gives %s more than one parent. Only the first is used.", bag.path, frame)

    @property
    def are_odometry(self) -> bool:
        """Whether the poses drift. Those in a frame named map or world come from a localiser or a motion capture."""
        return _short_name(self.world_frame) not in _ACCURATE_FRAMES

    def is_mounted(self, frame: str) -> bool:
        """Return whether tf says where a frame is on the robot."""
        return self._tree.connects(frame, self.robot_frame)

    def mounting(self, frame: str, time_s: float) -> np.ndarray | None:
        """Return the transform [4, 4] from a mounted frame to the robot's, or None if it is unknown for that time."""
        return self._tree.transform(frame, self.robot_frame, time_s)

    def robot_to_world(self, time_s: float) -> np.ndarray | None:
        """Return the robot's pose [4, 4], or None if it is unknown for that time."""
        if self._odometry is not None:
            return self._odometry.at(time_s)
        return self._tree.transform(self.robot_frame, self.world_frame, time_s)

    def _checked_world_frame(self, world_frame: str, sensor_frame: str) -> str:
        frames = [frame for frame in self._tree.frames if frame != sensor_frame]
        if world_frame not in frames:
            suggestion = did_you_mean(world_frame, frames)
            raise InputError(
                f"{self._bag.path}: --world-frame cannot be {world_frame}.{suggestion} {self._frame_list()}"
            )
        return world_frame

    def _odometry_frame_of(self, sensor_frame: str) -> str | None:
        """Return the frame of odometry in tf that belongs to a sensor's robot, if there is one."""
        for frame in self._tree.lineage(sensor_frame)[1:]:
            if _is_odometry_frame(frame):
                return frame
        frames = [frame for frame in self._tree.frames if _is_odometry_frame(frame)]
        # Some robots publish odom as a child of their body. Others' bags lack the mounting of the sensor.
        connected = [frame for frame in frames if self._tree.connects(frame, sensor_frame)]
        candidates = connected or ([] if self._bag.topics_of_type(ODOMETRY) else frames)
        if len(candidates) > 1:
            raise InputError(f"{self._bag.path}: tf has {', '.join(candidates)}. Choose one with --world-frame.")
        return candidates[0] if candidates else None

    def _root_above(self, sensor_frame: str) -> str:
        """Return the root of a sensor's tree, provided that it is a world and not merely the robot."""
        *descendants, root = self._tree.lineage(sensor_frame)
        is_named_as_world = bool(descendants) and _short_name(root) in _ACCURATE_FRAMES
        is_moved_in = any(self._tree.moves(frame) for frame in descendants) and _short_name(root) not in _ROBOT_FRAMES
        if not (is_named_as_world or is_moved_in):
            raise InputError(
                f"{self._bag.path} has no poses: no Odometry topic, and no frame in tf in which {sensor_frame!r} "
                f"moves. Record the odometry too. {self._frame_list()}"
            )
        return root

    def _frames_below_world(self, frame: str) -> list[str]:
        lineage = self._tree.lineage(frame)
        return lineage[: lineage.index(self.world_frame)] if self.world_frame in lineage else lineage

    def _robot_frame_of(self, sensor_frame: str) -> str:
        """Return the robot's base: the frame that is named like one, or else the highest below the world."""
        if self._tree.connects(sensor_frame, self.world_frame):
            frames = self._frames_below_world(sensor_frame)[::-1]
        else:
            in_world = [frame for frame in self._tree.frames if self.world_frame in self._tree.lineage(frame)[1:]]
            frames = sorted(in_world, key=lambda frame: len(self._tree.lineage(frame)))
        named = [frame for frame in frames if _short_name(frame) in _ROBOT_FRAMES]
        unnamed = [frame for frame in frames if not _is_odometry_frame(frame)]
        if not (named or unnamed):
            raise InputError(f"{self._bag.path}: no robot moves in the frame {self.world_frame}. {self._frame_list()}")
        return (named or unnamed)[0]

    def _read_odometry(self, topic: Topic, sensor_frame: str) -> None:
        if topic.num_messages > MAX_POSES:
            raise InputError(f"{self._bag.path}: {topic.name} has more than the {MAX_POSES:,} poses that it may have.")
        first = self._bag.first_message(topic).fields
        self.source = topic.name
        self.world_frame = frame_name(first.header.frame_id) or "odom"
        self.robot_frame = frame_name(first.child_frame_id) or self._frames_below_world(sensor_frame)[-1]
        self._odometry = Track()
        for message in self._bag.messages([topic]):
            pose = message.fields.pose.pose
            self._odometry.add(message.time_s(message.fields.header), pose.position, pose.orientation)

    def _frame_list(self) -> str:
        frames = self._tree.frames
        if not frames:
            return "It has no tf."
        more = " and more" if len(frames) > _MAX_LISTED_FRAMES else ""
        return f"Its frames are {', '.join(frames[:_MAX_LISTED_FRAMES])}{more}."


def _read_tree(bag: Bag, topics: list[Topic], needed_frames: list[str]) -> FrameTree:
    """Read all of tf. The static transforms come first, so that the tree has its shape before it is pruned."""
    static_topics = [topic for topic in topics if "static" in topic.name]
    tree = FrameTree()
    is_pruned = False
    for group in (static_topics, [topic for topic in topics if topic not in static_topics]):
        for message in bag.messages(group):
            for stamped in message.fields.transforms:
                tree.add(
                    parent=frame_name(stamped.header.frame_id),
                    child=frame_name(stamped.child_frame_id),
                    time_s=message.time_s(stamped.header),
                    transform=stamped.transform,
                    is_static=group is static_topics,
                )
            if not is_pruned and tree.num_samples > _TRANSFORMS_BEFORE_PRUNING:
                standard = [
                    name for name in tree.frames if _is_odometry_frame(name) or _short_name(name) in _ROBOT_FRAMES
                ]
                tree.keep_only([*needed_frames, *standard])
                is_pruned = True
            if tree.num_samples > MAX_POSES:
                raise InputError(
                    f"{bag.path}: tf has more than the {MAX_POSES:,} poses that it may have. Split the bag."
                )
    return tree


def _short_name(frame: str) -> str:
    """Return a frame's name without its robot's prefix."""
    return frame.rpartition("/")[2].lower()


def _is_odometry_frame(frame: str) -> bool:
    return "odom" in _short_name(frame)
