"""Rays over the costmap, for judging what the camera would see from a place."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapper.grid.occupancy import OCCUPIED
from mapper.kernels import inline_kernel


class Rays(NamedTuple):
    """A full circle of cell offsets [ray, step] that never cut a corner.

    Each step has its distance from the centre, and the area that it stands for.
    """

    dy: np.ndarray
    dx: np.ndarray
    radii_m: np.ndarray
    area_m2: np.ndarray
    lengths: np.ndarray


def cast_rays(count: int, range_m: float, cell_m: float) -> Rays:
    reach, between = range_m / cell_m, 2 * np.pi / count
    steps = int(1.5 * reach) + 2
    (dy, dx), radii_m = np.zeros((2, count, steps), np.int64), np.zeros((count, steps + 1))
    for ray in range(count):
        direction = np.array([np.cos(ray * between), np.sin(ray * between)])
        crossings = (np.arange(steps)[:, None] + 0.5) / np.maximum(np.abs(direction), 1e-9)
        order = np.argsort(crossings, axis=None, kind="stable")[: steps + 1]
        along_y, radii_m[ray] = order[:-1] % 2, np.minimum(crossings.flat[order], reach) * cell_m
        dx[ray], dy[ray] = np.cumsum(1 - along_y) * np.sign(direction[0]), np.cumsum(along_y) * np.sign(direction[1])
    area_m2 = np.diff(radii_m**2) * between / 2
    return Rays(dy, dx, radii_m[:, 1:].copy(), area_m2, steps - np.argmax(area_m2[:, ::-1] > 0, axis=1))


@inline_kernel
def in_sight(seen: np.ndarray, y: int, x: int, to_y: int, to_x: int) -> bool:
    """Whether nothing occupied lies between two cells."""
    length = max(abs(to_y - y), abs(to_x - x), 1)
    dy, dx = (to_y - y) / length, (to_x - x) / length
    for step in range(1, length):
        if seen[np.uint32(y + 0.5 + dy * step), np.uint32(x + 0.5 + dx * step)] == OCCUPIED:
            return False
    return True
