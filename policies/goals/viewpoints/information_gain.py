"""The information gain of a viewpoint, which is the area not yet covered that its rays are expected to reach."""

from __future__ import annotations

import numpy as np

from mapper.grid.occupancy import FREE, OCCUPIED, UNKNOWN
from mapper.kernels import inner_kernel, kernel
from policies.goals.viewpoints.rays import Rays, SightMap, steps_on_map, steps_over_covered_floor
from policies.planning.layers import MAX_MISSES, SEEN

NUM_RAYS = 36
#: The angle between two rays.
RAY_RAD = 2 * np.pi / NUM_RAYS
_ALL_BITS = -1


@inner_kernel
def measure_ray_gains(sight: SightMap, rays: Rays, y: int, x: int, exhausted: int, gains_m2: np.ndarray) -> int:
    """Work out the area not yet covered along each ray from a cell, weighted by the probability of getting there.

    Args:
        sight: The robot's costmap. All that lies beyond it is unknown.
        rays: `NUM_RAYS` rays.
        y: The cell's index in y.
        x: The cell's index in x.
        exhausted: A bit for each pair of rays, set if the pair is known to show nothing. Those rays are skipped.
        gains_m2: The array [ray] into which the areas are written.

    Returns:
        The new value of `exhausted`.
    """
    _, _, _, area_m2, lengths, transmittance = rays
    seen, covered, predicted, misses, is_unobservable, offsets, _, width = sight
    centre = y * width + x
    still_exhausted = _ALL_BITS
    for ray in range(NUM_RAYS):
        bit = 1 << (ray // 2)
        gain_m2 = 0.0
        visibility = 1.0
        length = 0 if exhausted & bit else lengths[ray]
        on_map = steps_on_map(sight, rays, ray, length, y, x)
        for step in range(steps_over_covered_floor(sight, ray, on_map, centre), on_map):
            cell = np.uint64(centre + offsets[ray, step])
            if seen[cell] == FREE:
                if not (covered[cell] or is_unobservable[cell]):
                    gain_m2 += visibility * area_m2[ray, step]
            elif seen[cell] == OCCUPIED or misses[cell] == MAX_MISSES:
                break
            else:
                gain_m2 += 0.0 if is_unobservable[cell] else visibility * area_m2[ray, step]
                visibility *= transmittance[predicted[cell]]
        else:
            for step in range(on_map, np.uint64(length)):
                gain_m2 += visibility * area_m2[ray, step]
                visibility *= transmittance[UNKNOWN]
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
