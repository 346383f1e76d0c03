"""Opening a bag with the `rosbags` package, without running anything that is in it.

A bag carries the definitions of its messages. `rosbags.highlevel.AnyReader` turns them into Python source and executes
that, so it is not used here. Only standard messages are read, and they are decoded by the definitions that come with
`rosbags`. Those in the bag are never parsed.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from mapper.errors import InputError

LASER_SCAN = "sensor_msgs/msg/LaserScan"
IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
ODOMETRY = "nav_msgs/msg/Odometry"
TRANSFORMS = "tf2_msgs/msg/TFMessage"

#: `rosbags` holds the index of a ROS 1 bag in memory, at about 150 bytes a message.
MAX_ROS1_MESSAGES = 3_000_000

_ROS1_MAGIC = b"#ROSBAG V"
_ROS2_SUFFIXES = (".db3", ".mcap")
# The first tf library gave the same message another name.
_SAME_TYPES = {"tf/msg/tfMessage": TRANSFORMS}
_NANOSECONDS_PER_S = 1e9


class Topic(NamedTuple):
    """A topic of a bag, with its type as ROS 2 spells it."""

    name: str
    type: str
    num_messages: int


class Message(NamedTuple):
    """A decoded message.

    Attributes:
        topic: Its topic.
        recorded_s: When the recorder got it.
        fields: An object with the message's fields as its attributes.
    """

    topic: Topic
    recorded_s: float
    fields: Any

    def time_s(self, header: Any) -> float:
        """Return the stamp of a header in this message or, if its publisher left that at zero, when it was recorded."""
        return header.stamp.sec + header.stamp.nanosec / _NANOSECONDS_PER_S or self.recorded_s


def is_bag(path: Path) -> bool:
    """Return whether a path is a ROS 1 bag, a ROS 2 bag's folder, or one of the files in such a folder."""
    if path.is_dir():
        return (path / "metadata.yaml").is_file()
    return path.suffix in (".bag", *_ROS2_SUFFIXES) or _is_ros1(path)


def bag_files_in(folder: Path) -> list[Path]:
    """Return the files in a folder that can be read as bags by themselves."""
    return sorted(path for path in folder.iterdir() if path.suffix in (".bag", *_ROS2_SUFFIXES))


class Bag:
    """An open bag. Use `open_bag` to get one.

    Attributes:
        path: The bag's file or folder.
        topics: The topics that have messages, in the order of their names.
    """

    def __init__(self, path: Path, reader: Any, is_ros1: bool) -> None:
        self.path = path
        self._reader = reader
        self._decode = _typestore(is_ros1).deserialize_ros1 if is_ros1 else _typestore(is_ros1).deserialize_cdr

        counts: dict[tuple[str, str], int] = {}
        for connection in reader.connections:  # A topic has a connection for each of its publishers.
            key = _name_and_type(connection)
            counts[key] = counts.get(key, 0) + connection.msgcount
        self.topics = [Topic(name, type_name, count) for (name, type_name), count in sorted(counts.items()) if count]

    def topics_of_type(self, *types: str) -> list[Topic]:
        """Return the topics that have any of these types."""
        return [topic for topic in self.topics if topic.type in types]

    def messages(self, topics: Collection[Topic]) -> Iterator[Message]:
        """Yield the messages of some topics, in the order in which they were recorded.

        Raises:
            InputError: If the bag is damaged.
        """
        topic_by_key = {(topic.name, topic.type): topic for topic in topics}
        connections = [each for each in self._reader.connections if _name_and_type(each) in topic_by_key]
        if not connections:  # To `rosbags`, none means all.
            return
        with _damage_as_input_error(self.path):
            for connection, recorded_ns, data in self._reader.messages(connections):
                topic = topic_by_key[_name_and_type(connection)]
                fields = self._decode(data, topic.type)
                yield Message(topic=topic, recorded_s=recorded_ns / _NANOSECONDS_PER_S, fields=fields)

    def first_message(self, topic: Topic) -> Message:
        """Return a topic's first message."""
        for message in self.messages([topic]):
            return message
        raise InputError(f"{self.path}: it lists messages on {topic.name}, but holds none. Reindex the bag.")


@contextmanager
def open_bag(path: Path) -> Iterator[Bag]:
    """Open a bag for the length of a `with` block.

    Raises:
        InputError: If it is damaged, or `rosbags` is not installed.
    """
    try:
        from rosbags import rosbag2
    except ImportError:
        raise InputError("Reading a bag needs the package rosbags, which needs Python 3.10 or later.") from None

    is_ros1 = path.is_file() and path.suffix not in _ROS2_SUFFIXES
    with _damage_as_input_error(path):
        reader = _ros1_reader(path) if is_ros1 else rosbag2.Reader(path)
        reader.open()
    try:
        yield Bag(path, reader, is_ros1)
    finally:
        reader.close()


def _is_ros1(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_ROS1_MAGIC)) == _ROS1_MAGIC


def _name_and_type(connection: Any) -> tuple[str, str]:
    return "/" + connection.topic.lstrip("/"), _SAME_TYPES.get(connection.msgtype, connection.msgtype)


def _ros1_reader(path: Path) -> Any:
    """Return a reader that refuses a bag with too many messages before it loads their index."""
    from rosbags import rosbag1

    class CountingReader(rosbag1.Reader):
        num_messages = 0

        def read_chunk_info(self) -> Any:
            chunk_info = super().read_chunk_info()
            self.num_messages += sum(chunk_info.connection_counts.values())
            if self.num_messages > MAX_ROS1_MESSAGES:
                raise InputError(
                    f"{path}: more than the {MAX_ROS1_MESSAGES:,} messages that a ROS 1 bag may have. Keep only the "
                    "topics of the sensors, the odometry and tf, with `rosbag filter`."
                )
            return chunk_info

    return CountingReader(path)


@cache
def _typestore(is_ros1: bool) -> Any:
    """Return the standard messages' definitions. Those that are read here are the same in every release of each ROS."""
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    if not is_ros1:
        return get_typestore(Stores.ROS2_HUMBLE)
    typestore = get_typestore(Stores.ROS1_NOETIC)
    typestore.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TRANSFORMS))
    return typestore


@contextmanager
def _damage_as_input_error(path: Path) -> Iterator[None]:
    """Report whatever `rosbags` raises. A damaged file surfaces as errors of SQLite, struct, zstd, lz4 and more."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = str(error).rstrip(".") or type(error).__name__
        raise InputError(
            f"{path}: cannot be read as a bag: {cause:.300}. If its recording was interrupted, repair a copy with "
            "`rosbag reindex`, `ros2 bag reindex` or `mcap recover`."
        ) from None
