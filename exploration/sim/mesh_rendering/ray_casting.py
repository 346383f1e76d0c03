"""Casting single rays at a mesh, for a lidar's beams and for lines of sight."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from exploration.sim.mesh_rendering.bvh import CENTRE, HALF_SIZE, MAX_LEVELS, Bvh
from exploration.sim.mesh_rendering.vectors import Vector, cross, dot, load_vector, subtract
from mapper.kernels import as_signed, inner_kernel, kernel
from mapper.lanes import LANES, bits, first_lane, lane, least, maximum, minimum, where

# A ray that passes a triangle by this share of its size still hits it, so that none slips between two neighbours.
_SLACK = 1e-4
# A direction's components are at least this large, so that their inverses are finite.
_MIN_COMPONENT = 1e-20


def cast_rays(
    tree: Bvh, origin: Sequence[float] | np.ndarray, directions: np.ndarray, max_distance: float
) -> np.ndarray:
    """Return how far some rays from one point get. Both sides of a triangle stop them.

    Args:
        tree: The mesh.
        origin: The point (x, y, z), in the mesh's frame.
        directions: The rays, [ray, (x, y, z)], of any length.
        max_distance: How far to follow them, in multiples of their length.

    Returns:
        The distance to each ray's first hit in multiples of its length, or else `max_distance`, float32 [ray].
    """
    x, y, z = map(float, origin)
    distances = np.full(len(directions), max_distance, np.float32)
    stack = np.empty(MAX_LEVELS * LANES, np.int32)
    entries = np.empty(len(stack), np.float32)
    _cast_rays(tree, (x, y, z), np.ascontiguousarray(directions, np.float32), stack, entries, distances)
    return distances


@kernel
def _cast_rays(
    tree: Bvh, origin: Vector, directions: np.ndarray, stack: np.ndarray, entries: np.ndarray, distances: np.ndarray
) -> None:
    """Shorten `distances` to the first hits. `stack` holds the children to visit, and `entries` their distances."""
    for ray in range(len(directions)):
        direction = np.float64(directions[ray, 0]), np.float64(directions[ray, 1]), np.float64(directions[ray, 2])
        inverse = _inverse(direction[0]), _inverse(direction[1]), _inverse(direction[2])
        distance = distances[ray]
        stack[0] = entries[0] = 0
        size = 1
        while size:
            size -= 1
            child = as_signed(stack[size])
            if entries[size] >= distance:
                continue
            if child < 0:
                distance = _hit_packet(tree.corners, ~child, origin, direction, distance)
                continue

            centre = subtract(load_vector(tree.boxes, child, CENTRE), origin)
            half_size = load_vector(tree.boxes, child, HALF_SIZE)
            # The slab test: a ray is inside a box while it is between its faces along all three axes.
            middles = centre[0] * inverse[0], centre[1] * inverse[1], centre[2] * inverse[2]
            reaches = half_size[0] * abs(inverse[0]), half_size[1] * abs(inverse[1]), half_size[2] * abs(inverse[2])
            entry = maximum(maximum(middles[0] - reaches[0], middles[1] - reaches[1]), middles[2] - reaches[2])
            leaving = minimum(minimum(middles[0] + reaches[0], middles[1] + reaches[1]), middles[2] + reaches[2])
            lanes_left = bits((maximum(entry, 0) <= leaving) & (entry < distance))
            while lanes_left:
                hit = first_lane(lanes_left)
                lanes_left &= lanes_left - 1
                stack[size] = tree.children[child, hit]
                entries[size] = lane(entry, hit)
                size += 1
        distances[ray] = distance


@inner_kernel
def _inverse(component: float) -> float:
    return 1 / (component if abs(component) > _MIN_COMPONENT else _MIN_COMPONENT)


@inner_kernel
def _hit_packet(corners: np.ndarray, packet: int, origin: Vector, direction: Vector, max_distance: float) -> float:
    """Return the distance at which a ray first hits a packet, at most `max_distance`, by Möller and Trumbore's test."""
    a = load_vector(corners, packet, as_signed(0))
    ab = subtract(load_vector(corners, packet, as_signed(1)), a)
    ac = subtract(load_vector(corners, packet, as_signed(2)), a)
    to_a = subtract(a, origin)
    normal = cross(ab, ac)
    moment = cross(to_a, direction)
    scale = 1 / dot(normal, direction)
    weight_b = dot(ac, moment) * scale
    weight_c = dot(ab, moment) * scale * -1
    distance = dot(normal, to_a) * scale
    is_inside = (weight_b >= -_SLACK) & (weight_c >= -_SLACK) & (weight_b + weight_c <= 1 + _SLACK)
    return least(where(is_inside & (distance > 0) & (distance < max_distance), distance, max_distance))
