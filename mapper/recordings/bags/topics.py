"""Choosing the topics of a bag to map. Where there is a choice, it is put to the user."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence

from mapper.errors import InputError, did_you_mean
from mapper.recordings.bags.messages import can_be_depth, frame_name, image_encoding
from mapper.recordings.bags.storage import (
    CAMERA_INFO,
    COMPRESSED_IMAGE,
    IMAGE,
    LASER_SCAN,
    ODOMETRY,
    TRANSFORMS,
    Bag,
    Message,
    Topic,
)

#: In place of a topic's name, this leaves out that kind of sensor.
NO_TOPIC = "none"
_MAX_LISTED_TOPICS = 40


def choose_scan_topics(bag: Bag, names: Sequence[str] | None) -> list[Topic]:
    """Return the topics of the lidars to use: those that are named, or else the only one, if there is any."""
    candidates = bag.topics_of_type(LASER_SCAN)
    if names:
        named = [_named(bag, name, candidates, "--scan-topic") for name in names if name != NO_TOPIC]
        return list(dict.fromkeys(named))
    _refuse_a_choice(bag, candidates, "laser scans", f"Choose one or more with --scan-topic, or give it `{NO_TOPIC}`")
    return candidates


def choose_depth_topic(bag: Bag, name: str | None) -> Topic | None:
    """Return the topic of the depth camera to use: the one that is named, or else the only one, if there is any."""
    if name == NO_TOPIC:
        return None
    images = bag.topics_of_type(IMAGE, COMPRESSED_IMAGE)
    if name:
        return _named(bag, name, images, "--depth-topic")
    depth_topics = [topic for topic in images if _is_depth(bag.first_message(topic))]
    raw_names = {topic.name for topic in depth_topics if topic.type == IMAGE}
    candidates = [topic for topic in depth_topics if topic.type == IMAGE or _raw_name(topic) not in raw_names]
    _refuse_a_choice(bag, candidates, "depth images", f"Choose one with --depth-topic, or give it `{NO_TOPIC}`")
    return candidates[0] if candidates else None


def choose_camera_info_topic(bag: Bag, name: str | None, depth: Message) -> Topic:
    """Return the topic with the calibration of a depth image: the one beside it, or else the one in its frame."""
    topics = bag.topics_of_type(CAMERA_INFO)
    if name:
        return _named(bag, name, topics, "--camera-info-topic")
    namespace = posixpath.dirname(_raw_name(depth.topic))
    candidates = [topic for topic in topics if posixpath.dirname(topic.name) == namespace]
    if len(candidates) != 1:
        frames = (frame_name(depth.fields.header.frame_id), "")
        candidates = [
            topic for topic in topics if frame_name(bag.first_message(topic).fields.header.frame_id) in frames
        ]
    _refuse_a_choice(bag, candidates, "camera info", "Choose one with --camera-info-topic")
    if not candidates:
        raise InputError(
            f"{bag.path}: no CameraInfo belongs to {depth.topic.name}. Give --intrinsics"
            + (f", or choose one of these with --camera-info-topic:{list_topics(topics)}" if topics else ".")
        )
    return candidates[0]


def choose_odometry_topic(bag: Bag, name: str | None) -> Topic | None:
    """Return the topic of the odometry to use: the one that is named, or else the only one, if there is any."""
    candidates = bag.topics_of_type(ODOMETRY)
    if name:
        return _named(bag, name, candidates, "--odom-topic")
    _refuse_a_choice(bag, candidates, "odometry", "Choose one with --odom-topic")
    return candidates[0] if candidates else None


def choose_tf_topics(bag: Bag, sensor: Topic) -> list[Topic]:
    """Return the topics of tf. If robots have their own in their namespaces, those of other robots are left out."""
    topics = bag.topics_of_type(TRANSFORMS)
    shared_or_own = [topic for topic in topics if sensor.name.startswith(topic.name.rpartition("/")[0] + "/")]
    return shared_or_own or topics


def list_topics(topics: Sequence[Topic]) -> str:
    """Return a line for each topic, to end a message with. Each begins with a line break."""
    lines = [f"{topic.name}  ({topic.type}, {topic.num_messages:,} messages)" for topic in topics[:_MAX_LISTED_TOPICS]]
    if len(topics) > len(lines):
        lines.append(f"and {len(topics) - len(lines)} more")
    return "".join(f"\n  {line}" for line in lines)


def _is_depth(image: Message) -> bool:
    """Infrared and thermal images are mono16 too, so that encoding counts only if the topic's name says depth."""
    return can_be_depth(image) and (image_encoding(image) != "mono16" or "depth" in image.topic.name.lower())


def _raw_name(topic: Topic) -> str:
    """Return the name that an image topic has without compression."""
    return topic.name.removesuffix("/compressedDepth").removesuffix("/compressed")


def _named(bag: Bag, name: str, candidates: list[Topic], option: str) -> Topic:
    for topic in candidates:
        if topic.name == "/" + name.lstrip("/"):
            return topic
    if not candidates:
        raise InputError(f"{bag.path} has no topic of a type that {option} takes. It has:{list_topics(bag.topics)}")
    suggestion = did_you_mean(name, [topic.name for topic in candidates])
    raise InputError(f"{bag.path}: {option} cannot be {name}.{suggestion} It can be:{list_topics(candidates)}")


def _refuse_a_choice(bag: Bag, candidates: list[Topic], content: str, advice: str) -> None:
    if len(candidates) > 1:
        raise InputError(f"{bag.path} has {content} on {len(candidates)} topics. {advice}:{list_topics(candidates)}")
