"""The information gain of a viewpoint, which is the area not yet covered that its rays are expected to reach."""

from __future__ import annotations

import numpy as np

from mapper.grid.occupancy import OCCUPIED, UNKNOWN
from mapper.kernels import inner_kernel, kernel
from policies.goals.viewpoints.rays import Rays
from policies.planning.layers import COVERED, MAX_MISSES, MISSES, PREDICTED, SEEN

NUM_RAYS = 36
#: The angle between two rays.
RAY_RAD = 2 * np.pi / NUM_RAYS
_ALL_BITS = -1


@inner_kernel
def measure_ray_gains(
    layers: np.ndarray, unobservable: np.ndarray, rays: Rays, y: int, x: int, exhausted: int, gains_m2: np.ndarray
) -> int:
    """Work out the area not yet covered along each ray from a cell, weighted by the probability of getting there.

    Args:
        layers: The robot's costmap, [layer, y, x]. All that lies beyond it is unknown.
        unobservable: A mask [y, x] of the cells that do not count.
        rays: `NUM_RAYS` rays.
        y: The cell's index in y.
        x: The cell's index in x.
        exhausted: A bit for each pair of rays, set if the pair is known to show nothing. Those rays are skipped.
        gains_m2: The array [ray] into which the areas are written.

    Returns:
        The new value of `exhausted`.
    """
    dy, dx, _, area_m2, lengths, transmittance = rays
    height, width = np.uint64(unobservable.shape[0]), np.uint64(unobservable.shape[1])
    still_exhausted = _ALL_BITS
    for ray in range(NUM_RAYS):
        bit = 1 << (ray // 2)
        gain_m2 = 0.0
        visibility = 1.0
        for step in range(np.uint64(0 if exhausted & bit else lengths[ray])):
            # As unsigned numbers, indices below zero are too large, so one comparison checks both ends.
            ray_y, ray_x = np.uint64(y + dy[ray, step]), np.uint64(x + dx[ray, step])
            if (ray_y >= height) | (ray_x >= width):
                gain_m2 += visibility * area_m2[ray, step]
                visibility *= transmittance[UNKNOWN]
            elif layers[SEEN, ray_y, ray_x] == OCCUPIED:
                break
            elif layers[SEEN, ray_y, ray_x] == UNKNOWN:
                if layers[MISSES, ray_y, ray_x] == MAX_MISSES:
                    break
                gain_m2 += 0.0 if unobservable[ray_y, ray_x] else visibility * area_m2[ray, step]
                visibility *= transmittance[layers[PREDICTED, ray_y, ray_x]]
            elif not layers[COVERED, ray_y, ray_x] and not unobservable[ray_y, ray_x]:
                gain_m2 += visibility * area_m2[ray, step]
        gains_m2[ray] = gain_m2
        if gain_m2 > 0:
            still_exhausted &= ~bit
    return still_exhausted


@kernel
def mark_unobservable(
    layers: np.ndarray, unobservable: np.ndarray, rays: Rays, half_view_rays: int, cell: int, yaw: float
) -> None:
    """Mark all cells that a robot has in view.

    What is in full view and still unknown, such as the floor behind a sofa, is not worth coming back for.

    Args:
        layers: The robot's costmap, [layer, y, x].
        unobservable: The mask [y, x] to mark them in.
        rays: `NUM_RAYS` rays.
        half_view_rays: How many rays are in view on each side of the heading.
        cell: The robot's flat index.
        yaw: Its heading, in radians.
    """
    dy, dx, _, _, lengths, _ = rays
    height, width = unobservable.shape
    robot_y, robot_x = divmod(cell, width)
    for offset in range(-half_view_rays, half_view_rays + 1):
        ray = (round(yaw / RAY_RAD) + offset) % NUM_RAYS
        for step in range(lengths[ray]):
            y, x = robot_y + dy[ray, step], robot_x + dx[ray, step]
            if not (0 <= y < height and 0 <= x < width) or layers[SEEN, y, x] == OCCUPIED:
                break
            unobservable[y, x] = True
