"""Depth images of floor plans for a camera that is tilted, from one ray through the grid for each pixel.

The pixels of a tilted camera's column do not share a line over the floor, so `DepthRenderer`'s method does not apply.
Most of each ray is skipped all the same. A fan of level rays first measures how far the floor plan is clear at each
bearing. A pixel's ray starts where that ends, and most have met the floor or the ceiling by then.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from exploration.sim.scene import CELL_M, CM_PER_M, WALL_CM
from exploration.sim.sensors.camera_rays import MIN_HEADROOM_M, CameraRays, camera_rays, floor_direction
from exploration.sim.sensors.ray_casting import CELL_SPAN, MIN_COMPONENT, cast_ray
from mapper.kernels import Ragged, inline_kernel, kernel, parallel_for
from mapper.sensors.camera import Camera

# The fan's rays are this long, and end one cell apart. No cell therefore fits between two of them.
_FAN_CELLS = 160.0
_LOWEST_OBSTACLE_CM = 1


class _Fan(NamedTuple):
    """Level rays that span the bearings of all pixels, and where each pixel's ray lies among them.

    Attributes:
        bearings: The angle of each ray to the left of the robot's heading, [ray], in radians and in ascending order.
        ray_before: The pixel's bearing lies between this ray's and the next one's, [image column, image row].
        depth_per_cell: The depth, in metres, over which a pixel's ray crosses one cell of floor, in the same shape.
    """

    bearings: np.ndarray
    ray_before: np.ndarray
    depth_per_cell: np.ndarray


class TiltedDepthRenderer:
    """Renders depth images for a batch of robots, like `DepthRenderer`, but at any pitch and more slowly.

    Args:
        camera: The camera that each robot carries.
    """

    def __init__(self, camera: Camera) -> None:
        self.camera = camera
        self._rays = camera_rays(camera)
        self._fan = _fan_of(self._rays)

    def columns(self, heights_cm: Ragged, ceilings_m: np.ndarray, poses: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Render the depth images of some rows of the batch, as `DepthRenderer.columns` describes."""
        columns = np.zeros((len(poses), self.camera.width, self.camera.height), np.float32)
        parallel_for(_render, rows, heights_cm.packed, ceilings_m, poses, self._rays, self._fan, columns)
        return columns


def _fan_of(rays: CameraRays) -> _Fan:
    left_slopes = rays.left_slopes[:, None]
    pixel_bearings = np.arctan2(left_slopes, rays.ahead_slopes)
    first_bearing = pixel_bearings.min()
    ray_before = ((pixel_bearings - first_bearing) * _FAN_CELLS).astype(np.uint16)
    level_slopes = np.maximum(np.hypot(left_slopes, rays.ahead_slopes), MIN_COMPONENT)
    return _Fan(
        bearings=first_bearing + np.arange(ray_before.max() + 2) / _FAN_CELLS,
        ray_before=ray_before,
        depth_per_cell=(CELL_M / level_slopes).astype(np.float32),
    )


@kernel
def _render(
    rows: np.ndarray,
    heights_cm: Sequence[np.ndarray],
    ceilings_m: np.ndarray,
    poses: np.ndarray,
    rays: CameraRays,
    fan: _Fan,
    columns: np.ndarray,
) -> None:
    """Fill in `columns` [batch, image column, image row] for some rows."""
    camera_height_cm = min(max(math.floor(CM_PER_M * rays.height_m), _LOWEST_OBSTACLE_CM), WALL_CM)
    end_depths = np.empty(len(rays.up_slopes))
    for row in rows:
        height_cm = heights_cm[row]
        x, y = poses[row, 0] / CELL_M, poses[row, 1] / CELL_M
        cos, sin = np.cos(poses[row, 2]), np.sin(poses[row, 2])
        fan_yaws = poses[row, 2] + fan.bearings
        clear_below_cells = _clear_ranges(height_cm, _LOWEST_OBSTACLE_CM, x, y, fan_yaws)
        # A ray that rises passes over all that is lower than the camera.
        clear_above_cells = _clear_ranges(height_cm, camera_height_cm, x, y, fan_yaws)

        headroom_m = max(ceilings_m[row] - rays.height_m, MIN_HEADROOM_M)
        for pixel, up_slope in enumerate(rays.up_slopes):
            to_plane_m = rays.height_m if up_slope < 0 else headroom_m
            end_depths[pixel] = min(to_plane_m / abs(up_slope), rays.max_depth_m)

        for column, left_slope in enumerate(rays.left_slopes):
            for pixel, up_slope in enumerate(rays.up_slopes):
                ray = fan.ray_before[column, pixel]
                clear_cells = clear_below_cells[ray] if up_slope < 0 else clear_above_cells[ray]
                start_depth = clear_cells * fan.depth_per_cell[column, pixel]
                depth = end_depths[pixel]
                if start_depth < depth:
                    dx, dy = floor_direction(cos, sin, rays.ahead_slopes[pixel], left_slope)
                    depth = _first_hit(height_cm, (x, y, rays.height_m), (dx, dy, up_slope), start_depth, depth)
                columns[row, column, pixel] = depth if depth < rays.max_depth_m else 0


@kernel
def _clear_ranges(height_cm: np.ndarray, min_height_cm: int, x: float, y: float, yaws: np.ndarray) -> np.ndarray:
    """Return how far, in cells, nothing of at least some height stands between each ray of a fan and the next."""
    ranges = np.empty(len(yaws))
    for ray, yaw in enumerate(yaws):
        ranges[ray] = cast_ray(height_cm, min_height_cm, x, y, np.cos(yaw), np.sin(yaw), _FAN_CELLS)
    for ray in range(len(yaws) - 1):
        ranges[ray] = max(min(ranges[ray], ranges[ray + 1]) - CELL_SPAN, 0.0)
    return ranges


@inline_kernel
def _first_hit(
    height_cm: np.ndarray,
    origin: tuple[float, float, float],
    direction: tuple[float, float, float],
    start_depth: float,
    end_depth: float,
) -> float:
    """Return the depth at which a ray first hits the side or the top of a cell, or `end_depth` if it hits none.

    Args:
        height_cm: The height of each cell, [y, x].
        origin: The camera's x and y in cells, and its height in metres.
        direction: The metres that the ray goes along x, y and z for each metre of depth.
        start_depth: The depth in metres up to which the ray is known to be clear.
        end_depth: The depth in metres at which it ends.
    """
    origin_x, origin_y, origin_z_m = origin
    dx, dy, dz = direction
    x, y = origin_x + start_depth * dx / CELL_M, origin_y + start_depth * dy / CELL_M
    cell_x, cell_y = int(x), int(y)
    edge_spacing_x = CELL_M / max(abs(dx), MIN_COMPONENT)
    edge_spacing_y = CELL_M / max(abs(dy), MIN_COMPONENT)
    next_edge_x = start_depth + (cell_x + 1 - x if dx > 0 else x - cell_x) * edge_spacing_x
    next_edge_y = start_depth + (cell_y + 1 - y if dy > 0 else y - cell_y) * edge_spacing_y

    entry_depth = start_depth
    while entry_depth < end_depth:
        exit_depth = min(next_edge_x, next_edge_y)
        top_cm = height_cm[np.uint64(cell_y), np.uint64(cell_x)]
        if top_cm:
            top_rise_m = top_cm / CM_PER_M - origin_z_m
            if top_cm == WALL_CM or entry_depth * dz < top_rise_m:
                return entry_depth
            if exit_depth * dz < top_rise_m:
                return min(top_rise_m / dz, end_depth)
        if next_edge_x < next_edge_y:
            cell_x += 1 if dx > 0 else -1
            next_edge_x += edge_spacing_x
        else:
            cell_y += 1 if dy > 0 else -1
            next_edge_y += edge_spacing_y
        entry_depth = exit_depth
    return end_depth
