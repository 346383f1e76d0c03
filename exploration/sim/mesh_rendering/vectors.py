"""Vectors in three dimensions for kernels, as tuples (x, y, z) whose members are lanes or plain numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from mapper.kernels import inner_kernel
from mapper.lanes import Lanes, absolute, load

Vector = tuple[Any, Any, Any]


@inner_kernel
def load_vector(array: np.ndarray, item: int, field: int) -> Vector:
    """Return `array[item, field]` of an array [item, field, (x, y, z), lane]."""
    return load(array, (item, field, 0)), load(array, (item, field, 1)), load(array, (item, field, 2))


@inner_kernel
def subtract(a: Vector, b: Vector) -> Vector:
    """Return a - b."""
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inner_kernel
def dot(a: Vector, b: Vector) -> Lanes:
    """Return the dot product."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inner_kernel
def cross(a: Vector, b: Vector) -> Vector:
    """Return the cross product."""
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inner_kernel
def box_reach(half_size: Vector, direction: Vector) -> Lanes:
    """Return the most by which the dot product with `direction` differs between a box's centre and its corners."""
    along_x = absolute(half_size[0] * direction[0])
    along_y = absolute(half_size[1] * direction[1])
    return along_x + along_y + absolute(half_size[2] * direction[2])
