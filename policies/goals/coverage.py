"""The agent's own estimate of what it has covered, which it keeps in the costmap beside what it has mapped.

A sensor maps much further than most tasks count as seen. So the agent applies the task's rule to its own map and poses:
it casts rays across the task's window, and the floor that they reach is covered. Every mapped obstacle stops a ray,
however low it is, so the estimate errs on the side of too little.

The same rays show where the sensor should have given a reading and did not. Without that, a black wall would look like
an opening for ever.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mapper.grid.occupancy import FREE, UNKNOWN
from mapper.kernels import kernel
from policies.goals.viewpoints.rays import cast_rays
from policies.planning.costmap import Costmap
from policies.planning.layers import COVERED, MAX_MISSES, MISSES, SEEN

_RAYS_PER_CELL = 1.1  # at the window's far corner; above 1, so that no cell falls between two rays
_EDGE_MARGIN_RAD = 0.05  # rays start from the centre of the robot's cell, so the outermost would overstate the view
_MAX_REACH_M = 20.0  # the table of rays grows with the square of this


@dataclass(frozen=True)
class CoverageWindow:
    """The region that a task counts as seen from a pose.

    Attributes:
        fov_deg: The field of view. One of 360° is one of 90° in each of four directions.
        ahead_m: How far the region reaches along the heading.
        side_m: How far it reaches to each side.
    """

    fov_deg: float
    ahead_m: float
    side_m: float

    def reach_m(self, bearings: np.ndarray) -> np.ndarray:
        """Return the distance to the region's edge at bearings, in radians, that lie within the field of view."""
        if self.fov_deg == 360:
            bearings = (bearings + np.pi / 4) % (np.pi / 2) - np.pi / 4
        return 1 / np.maximum(np.abs(np.cos(bearings)) / self.ahead_m, np.abs(np.sin(bearings)) / self.side_m)

    def inner_sector(self) -> Sector:
        """Return a sector that lies within the region, and reaches as far ahead as it can."""
        if self.fov_deg == 360:
            return Sector(range_m=min(self.ahead_m, self.side_m * math.sqrt(2)), half_angle_rad=math.pi)
        half_angle_rad = min(math.radians(self.fov_deg) / 2, math.atan(self.side_m / self.ahead_m))
        return Sector(range_m=self.ahead_m, half_angle_rad=half_angle_rad)


class Sector(NamedTuple):
    """A sector of a circle around the robot, centred on its heading."""

    range_m: float
    half_angle_rad: float


class _Fan(NamedTuple):
    """A full circle of rays, and how far those in view reach. The middle one of those is the robot's heading."""

    dy: np.ndarray  # [ray, step]: the offset of each cell that a ray enters
    dx: np.ndarray
    radii_m: np.ndarray  # [ray, step]: the distance at which it leaves that cell
    window_m: np.ndarray  # [ray in view]: the distance to the window's edge
    sensed_m: np.ndarray  # [ray in view]: how far the sensor is sure to give a reading, or 0


class CoverageEstimator:
    """Fills the costmap's layers `COVERED` and `MISSES`.

    Args:
        window: The region in which the rays are cast.
        sensed: Where the sensor is sure to map the floor or an obstacle, unless the surface gives no reading.
        covers_all_mapped: True if the task counts all that the sensor sees, so that only the misses matter.
    """

    def __init__(self, window: CoverageWindow, sensed: Sector, covers_all_mapped: bool = False) -> None:
        self.covers_all_mapped = covers_all_mapped
        self._window = window
        self._sensed = sensed
        self._fan_by_cell_size: dict[float, _Fan] = {}

    def update(self, costmap: Costmap, poses: np.ndarray, blind: np.ndarray, rows: np.ndarray) -> None:
        """Mark what some robots have in view. The costmap must already include their latest frames.

        Args:
            costmap: The agent's costmap.
            poses: The estimated poses [robot, (x, y, yaw)], in the episode frame.
            blind: Whether each robot's sensor gave next to no readings. That may be an outage, so it counts no misses.
            rows: The batch rows to work on.
        """
        fan = self._fan(costmap.cell_m)
        _mark_views(rows, costmap.layers.packed, costmap.extents, costmap.cell_m, poses, blind, *fan)

    def redraw(self, costmap: Costmap, row: int, poses: np.ndarray) -> None:
        """Work out anew what has been covered on one map, after that has been redrawn from corrected poses.

        Args:
            costmap: The agent's costmap, which must be up to date with the redrawn map.
            row: The batch row of a robot that uses the map.
            poses: All poses [frame, (x, y, yaw)] of the episode so far, of all the robots that share it.
        """
        layers = costmap.layers[row]
        layers[MISSES] = 0
        if self.covers_all_mapped:
            return
        layers[COVERED] = 0
        _mark_past_views(layers, costmap.extents[row], costmap.cell_m, poses, *self._fan(costmap.cell_m))

    def _fan(self, cell_m: float) -> _Fan:
        """Return the rays for a costmap with this cell size. They are worked out only once."""
        if cell_m not in self._fan_by_cell_size:
            self._fan_by_cell_size[cell_m] = _cast_fan(self._window, self._sensed, cell_m)
        return self._fan_by_cell_size[cell_m]


def _cast_fan(window: CoverageWindow, sensed: Sector, cell_m: float) -> _Fan:
    corner_m = min(math.hypot(window.ahead_m, window.side_m), _MAX_REACH_M)
    num_rays = math.ceil(_RAYS_PER_CELL * 2 * math.pi * corner_m / cell_m)
    ray_rad = 2 * math.pi / num_rays
    rays = cast_rays(num_rays, corner_m, cell_m, transmittance=np.ones(0))

    half_angle_rad = math.pi if window.fov_deg == 360 else math.radians(window.fov_deg) / 2 - _EDGE_MARGIN_RAD
    rays_per_side = int(half_angle_rad / ray_rad)
    bearings = np.arange(-rays_per_side, rays_per_side + 1) * ray_rad
    # Each ray ends before its table does, so the kernel needs no other bound.
    window_m = np.minimum(window.reach_m(bearings), corner_m - cell_m / 2)
    return _Fan(
        dy=rays.dy.astype(np.int16),
        dx=rays.dx.astype(np.int16),
        radii_m=rays.radii_m.astype(np.float32),
        window_m=window_m,
        sensed_m=np.where(np.abs(bearings) <= sensed.half_angle_rad, sensed.range_m, 0.0),
    )


@kernel
def _mark_views(
    rows: np.ndarray,
    costmaps: Sequence[np.ndarray],
    extents: np.ndarray,
    cell_m: float,
    poses: np.ndarray,
    blind: np.ndarray,
    *fan: np.ndarray,
) -> None:
    """Mark the view of each of `rows`. The fields of the `_Fan` come singly, since numba takes them faster so."""
    for row in rows:
        _mark_view(costmaps[row], extents[row], cell_m, poses[row], not blind[row], fan)


@kernel
def _mark_past_views(
    layers: np.ndarray, extent: np.ndarray, cell_m: float, poses: np.ndarray, *fan: np.ndarray
) -> None:
    """Mark the views from poses [frame, (x, y, yaw)] on one costmap, without counting misses."""
    for pose in poses:
        _mark_view(layers, extent, cell_m, pose, False, fan)


@kernel
def _mark_view(
    layers: np.ndarray, extent: np.ndarray, cell_m: float, pose: np.ndarray, counts_misses: bool, fan: tuple
) -> None:
    """Follow each ray over mapped floor and mark that as covered. Count a miss if it ends in the unknown too soon."""
    dy, dx, radii_m, window_m, sensed_m = fan
    num_rays = len(dy)
    height, width = np.uint64(layers.shape[1]), np.uint64(layers.shape[2])
    robot_x = math.floor(pose[0] / cell_m) - extent[0]
    robot_y = math.floor(pose[1] / cell_m) - extent[1]
    first_ray = round(pose[2] / (2 * np.pi) * num_rays) - len(window_m) // 2
    for ray_in_view in range(len(window_m)):
        ray = np.uint64((first_ray + ray_in_view) % num_rays)
        for step in range(np.uint64(dy.shape[1])):
            # As unsigned numbers, indices below zero are too large, so one comparison checks both ends.
            y, x = np.uint64(robot_y + dy[ray, step]), np.uint64(robot_x + dx[ray, step])
            if (radii_m[ray, step] > window_m[ray_in_view]) | (y >= height) | (x >= width):
                break
            if layers[SEEN, y, x] != FREE:
                is_miss = layers[SEEN, y, x] == UNKNOWN and radii_m[ray, step] <= sensed_m[ray_in_view]
                if is_miss and counts_misses:
                    layers[MISSES, y, x] = min(layers[MISSES, y, x] + 1, MAX_MISSES)
                break
            layers[COVERED, y, x] = 1
