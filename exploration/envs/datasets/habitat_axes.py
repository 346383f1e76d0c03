"""Habitat's world has y up, and an unturned agent faces -z. A scene's frame has z up, and an unturned robot faces x."""

from __future__ import annotations

import math
from collections.abc import Sequence

Point = tuple[float, float, float]


def from_world(position: Sequence[float]) -> Point:
    x, y, z = map(float, position)
    return x, -z, y


def to_world(point: Sequence[float]) -> list[float]:
    x, y, z = map(float, point)
    return [x, z, -y]


def yaw_of(rotation_xyzw: Sequence[float]) -> float:
    x, y, z, w = map(float, rotation_xyzw)
    return math.atan2(w * w - x * x - y * y + z * z, -2 * (x * z + w * y))


def rotation_of(yaw: float) -> list[float]:
    """As (x, y, z, w)."""
    half = (yaw - math.pi / 2) / 2
    return [0.0, math.sin(half), 0.0, math.cos(half)]
