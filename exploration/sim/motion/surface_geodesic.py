"""Geodesic distances over a layered surface: the lengths of the shortest paths, up and down its stairs and ramps.

Points are (x, y, z) in metres. x and y are in the grid frame, and z is that of the scene's own frame.
"""

from __future__ import annotations

import numpy as np

from exploration.sim.layout import Region
from exploration.sim.motion.fast_marching import solve_triangle
from exploration.sim.scene import CELL_M
from exploration.sim.surface import NOWHERE, STEPS
from mapper.kernels import kernel

# A patch lies at least √½ cells beyond those that its distance is computed from. So the patches in a band of that
# width do not depend on each other, and need no order.
_BAND_CELLS = 0.7
# Two points that differ in height by more than this are not on the same stretch of floor.
_SAME_LAYER_M = 0.45


class SurfaceField:
    """The geodesic distance from anywhere in a region to one point, or to the nearest of some patches.

    Args:
        region: The region that the robot can reach.
        point: The point (x, y, z) to measure to.
        patches: The patches to measure to, in place of a point.

    Attributes:
        metres: The distance at each patch of the region. It is infinite where the robot cannot stand.
    """

    def __init__(self, region: Region, point: np.ndarray | None = None, patches: np.ndarray | None = None) -> None:
        self._surface = region.surface
        self._point = point
        # No wall can lie between two places where the robot fits that are within a diameter and a cell.
        self._straight_line_m = 2 * region.plans[0].radius_m + CELL_M
        distances_cells = np.full(len(region.fits) + 1, np.inf)
        if point is not None:
            # The method's error is largest where the front is most curved, so the first patches get exact distances.
            patches, straight_m = self._patches_near(point)
            distances_cells[patches] = np.where(region.fits[patches], straight_m / CELL_M, np.inf)
        else:
            distances_cells[patches] = 0
        stretches = np.hypot(1, self._surface.slopes).astype(np.float64)
        front = np.flatnonzero(np.isfinite(distances_cells))
        settled = _march(self._surface.links, np.append(region.fits, False), stretches, distances_cells, front)
        self.metres = settled[:-1] * CELL_M

    def at(self, point: np.ndarray) -> float:
        """Return the geodesic distance from a point (x, y, z), in metres. It is infinite if there is no path."""
        if self._point is not None:
            offset = point - self._point
            if np.hypot(offset[0], offset[1]) <= self._straight_line_m and abs(offset[2]) <= _SAME_LAYER_M:
                return float(np.hypot(offset[0], offset[1]))
        patches, straight_m = self._patches_near(point)
        return float((self.metres[patches] + straight_m).min(initial=np.inf))

    def _patches_near(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the patches that a straight line from a point reaches for certain, and their distances from it."""
        patch = self._surface.patch_under(point)
        if patch == NOWHERE:
            return np.zeros(0, np.int64), np.zeros(0)
        layer = self._surface.neighbourhood(patch, int(self._straight_line_m / CELL_M / np.sqrt(2)))
        patches = layer[layer != NOWHERE]
        offsets = self._surface.points_of(patches) - point
        return patches, np.hypot(offsets[:, 0], offsets[:, 1])


@kernel
def _march(
    links: np.ndarray, is_open: np.ndarray, stretches: np.ndarray, tentative: np.ndarray, seeds: np.ndarray
) -> np.ndarray:
    """Return the distance of every patch in cells, by the fast marching method.

    Args:
        links: `Surface.links`.
        is_open: The patches that a path may cross, [patch + 1]. It is overwritten.
        stretches: The length of a path over each patch, for each unit of its length as seen from above.
        tentative: The distances of the seeds, and infinity elsewhere, [patch + 1]. It is overwritten.
        seeds: The patches that the front starts from.
    """
    settled = np.full(len(tentative), np.inf)
    front = np.empty(len(tentative), np.int64)
    size = len(seeds)
    for index in range(size):
        front[index] = seeds[index]
    limit = 0.0
    while size:
        limit += _BAND_CELLS
        index = 0
        while index < size:
            patch = front[index]
            distance = tentative[patch]
            if distance > limit:
                index += 1
                continue
            size -= 1
            front[index] = front[size]
            settled[patch] = distance
            is_open[patch] = False

            # In each of four directions, update the neighbour ahead, and then the one ahead and to the left.
            for direction in range(len(STEPS)):
                leftwards = (direction + 1) % len(STEPS)
                ahead = links[direction, patch]
                left = links[leftwards, patch]
                right = links[direction - 1, patch]
                for is_diagonal in (False, True):
                    neighbour = links[leftwards, ahead] if is_diagonal else ahead
                    if not is_open[neighbour]:
                        continue
                    side = min(settled[ahead], settled[left]) if is_diagonal else distance
                    diagonal = distance if is_diagonal else min(settled[left], settled[right])
                    stretch = stretches[neighbour]
                    new_distance = stretch * solve_triangle(side / stretch, diagonal / stretch)
                    if tentative[neighbour] == np.inf:
                        front[size] = neighbour
                        size += 1
                    tentative[neighbour] = min(tentative[neighbour], new_distance)
    return settled
