"""Depth images of floor plans for a level camera, by ray casting.

A floor plan is a height field and the camera is level, so one ray through the grid serves a whole image column. The
column is filled from the bottom up: each time the height under the ray changes, the pixels that land on the level
surface crossed so far get their depth, and then those that hit the upright face that rises there. The pixels that are
left at the end see the ceiling.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from exploration.sim.scene import CELL_M, CM_PER_M, WALL_CM
from exploration.sim.sensors.camera_rays import MIN_HEADROOM_M, CameraRays, camera_rays
from exploration.sim.sensors.ray_casting import MIN_COMPONENT
from exploration.sim.sensors.rays import skippable_depths
from mapper.kernels import Ragged, kernel, parallel_for
from mapper.sensors.camera import Camera

_FREE_CM = 0
_NO_WALL = np.float32(np.inf)


class DepthRenderer:
    """Renders depth images for a batch of robots.

    Args:
        camera: The camera that each robot carries. It must be level.
    """

    def __init__(self, camera: Camera) -> None:
        if camera.pitch_down_deg:
            raise ValueError("A camera that is tilted needs a TiltedDepthRenderer.")
        self.camera = camera
        self._rays = camera_rays(camera)
        self._max_depths_cells = np.full(camera.width, camera.max_depth_m / CELL_M)

    def columns(self, heights_cm: Ragged, ceilings_m: np.ndarray, poses: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Render the depth images of some rows of the batch, with each image column contiguous in memory.

        Args:
            heights_cm: The `Scene.height_cm` of each row.
            ceilings_m: The `Scene.ceiling_m` of each row, [batch].
            poses: The robots' poses, [batch, (x, y, yaw)], in the grid frame.
            rows: The rows to render.

        Returns:
            Depth in metres along the optical axis, float32 [batch, image column, image row]. It is 0 beyond the
            camera's range, and outside `rows`.
        """
        columns = np.empty((len(poses), self.camera.width, self.camera.height), np.float32)
        for idle_row in set(range(len(poses))).difference(rows.tolist()):
            columns[idle_row].fill(0)
        skipped_cells = skippable_depths(
            heights_cm, _FREE_CM, poses, rows, self._rays.left_slopes, self._max_depths_cells
        )
        parallel_for(_render, rows, heights_cm.packed, ceilings_m, poses, skipped_cells, self._rays, columns)
        return columns


@kernel
def _render(
    rows: np.ndarray,
    heights_cm: Sequence[np.ndarray],
    ceilings_m: np.ndarray,
    poses: np.ndarray,
    skipped_cells: np.ndarray,
    rays: CameraRays,
    columns: np.ndarray,
) -> None:
    """Fill in `columns` for some rows. Up to the depth `skipped_cells` [batch, column], a ray crosses free floor."""
    left_slopes, up_slopes = rays.left_slopes, rays.up_slopes
    camera_height_m = rays.height_m
    max_depth_m = rays.max_depth_m
    focal_pixels = 1 / (up_slopes[0] - up_slopes[1])
    horizon_pixel = up_slopes[0] * focal_pixels
    depth_per_rise = 1 / up_slopes
    floor_depths = (-camera_height_m * depth_per_rise).astype(np.float32)
    ceiling_depths = np.empty(len(up_slopes), np.float32)
    ceiling_depths_in_range = np.empty(len(up_slopes), np.float32)

    for row in rows:
        image = columns[row]
        stride = heights_cm[row].shape[1]
        flat_height_cm = heights_cm[row].ravel()
        cos, sin = np.cos(poses[row, 2]), np.sin(poses[row, 2])

        ceiling_m = max(ceilings_m[row], camera_height_m + MIN_HEADROOM_M)
        for pixel, up_slope in enumerate(up_slopes):
            ceiling_depths[pixel] = (ceiling_m - camera_height_m) / up_slope if up_slope > 0 else np.inf
            ceiling_depths_in_range[pixel] = 0 if ceiling_depths[pixel] >= max_depth_m else ceiling_depths[pixel]

        for column in range(len(left_slopes)):
            # The ray's direction is scaled so that its parameter is the depth.
            dx, dy = cos - sin * left_slopes[column], sin + cos * left_slopes[column]
            skipped = skipped_cells[row, column]
            x, y = poses[row, 0] / CELL_M + skipped * dx, poses[row, 1] / CELL_M + skipped * dy
            cell = int(y) * stride + int(x)

            # The ray crosses one cell edge at a time, so it cannot slip between two cells that touch at a corner.
            edge_spacing_x = CELL_M / max(abs(dx), MIN_COMPONENT)
            edge_spacing_y = CELL_M / max(abs(dy), MIN_COMPONENT)
            next_edge_x = skipped * CELL_M + (int(x) + 1 - x if dx > 0 else x - int(x)) * edge_spacing_x
            next_edge_y = skipped * CELL_M + (int(y) + 1 - y if dy > 0 else y - int(y)) * edge_spacing_y
            step_x = 1 if dx > 0 else -1
            step_y = stride if dy > 0 else -stride

            surface_cm = 0  # the height of the level surface that the ray is passing over
            unfilled = np.uint64(len(up_slopes))  # this many pixels at the top of the column have no depth yet
            while True:
                depth = min(next_edge_x, next_edge_y)
                if next_edge_x < next_edge_y:
                    cell += step_x
                    next_edge_x += edge_spacing_x
                else:
                    cell += step_y
                    next_edge_y += edge_spacing_y
                height_cm = flat_height_cm[np.uint64(cell)]
                if height_cm == surface_cm and depth < max_depth_m:
                    continue

                depth = min(depth, max_depth_m)
                surface_rise_m = surface_cm / CM_PER_M - camera_height_m
                first = _first_pixel_below(min(surface_rise_m, 0.0) / depth, horizon_pixel, focal_pixels, unfilled)

                # Bare floor up to a wall is the common case. One pass over the whole column vectorises best.
                crossed_only_floor = unfilled == len(up_slopes) and not surface_cm
                if crossed_only_floor and (height_cm == WALL_CM or depth == max_depth_m):
                    if depth < max_depth_m:
                        wall_depth = np.float32(depth)
                        upper_depths = ceiling_depths
                    else:
                        wall_depth = _NO_WALL
                        upper_depths = ceiling_depths_in_range
                    for pixel in range(unfilled):
                        floor_depth = floor_depths[pixel]
                        upper_depth = min(wall_depth, upper_depths[pixel])
                        image[column, pixel] = floor_depth if np.int32(pixel) >= np.int32(first) else upper_depth
                    unfilled = np.uint64(0)
                    break

                # These pixels land on the level surface that ends here.
                for pixel in range(first, unfilled):
                    image[column, pixel] = surface_rise_m * depth_per_rise[pixel]
                unfilled = first
                if depth == max_depth_m:
                    break

                # These pixels hit the upright face that rises here.
                top_rise_m = np.inf if height_cm == WALL_CM else height_cm / CM_PER_M - camera_height_m
                first = _first_pixel_below(top_rise_m / depth, horizon_pixel, focal_pixels, unfilled)
                for pixel in range(first, unfilled):
                    image[column, pixel] = min(np.float32(depth), ceiling_depths[pixel])
                unfilled = first
                if not unfilled:
                    break
                surface_cm = height_cm

            for pixel in range(unfilled):
                image[column, pixel] = ceiling_depths_in_range[pixel]


@kernel
def _first_pixel_below(slope: float, horizon_pixel: float, focal_pixels: float, end: np.uint64) -> np.uint64:
    """Return the first image row, at most `end`, whose ray rises by less than `slope`.

    The result is unsigned, so that the loops which fill a column need no check for negative indices and vectorise.
    """
    return np.uint64(min(max(np.floor(horizon_pixel - slope * focal_pixels) + 1, 0.0), float(end)))
