"""Conversions between Habitat's world frame and a scene's own frame.

In Habitat's world y is up, and an agent without rotation faces -z. In a scene's own frame z is up, and a robot with a
yaw of 0 faces x. The x axes are the same, Habitat's +y is the scene's +z, and Habitat's -z is the scene's +y. An agent
without rotation therefore has a yaw of 90 degrees.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

#: A position (x, y, z) in a scene's own frame, in metres.
Point = tuple[float, float, float]


def from_world(position: Sequence[float]) -> Point:
    """Return a position (x, y, z) in Habitat's world as a point in the scene's own frame."""
    x, y, z = map(float, position)
    return x, -z, y


def to_world(point: Sequence[float]) -> list[float]:
    """Return a point (x, y, z) in the scene's own frame as a position in Habitat's world."""
    x, y, z = map(float, point)
    return [x, z, -y]


def yaw_of(rotation_xyzw: Sequence[float]) -> float:
    """Return the yaw, in radians in the scene's own frame, of an agent whose rotation is a quaternion (x, y, z, w)."""
    x, y, z, w = map(float, rotation_xyzw)
    # These are the components of the agent's forward direction in the scene's own frame.
    forward_x = -2 * (x * z + w * y)
    forward_y = w * w - x * x - y * y + z * z
    return math.atan2(forward_y, forward_x)


def rotation_of(yaw: float) -> list[float]:
    """Return the quaternion (x, y, z, w) in Habitat's world of an agent that has this yaw in the scene's own frame."""
    half_angle = (yaw - math.pi / 2) / 2
    return [0.0, math.sin(half_angle), 0.0, math.cos(half_angle)]
