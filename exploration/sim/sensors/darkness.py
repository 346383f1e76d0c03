"""Finding the readings that ended on a dark surface, which returns too little light to be measured."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from exploration.sim.scene import CELL_M
from exploration.sim.sensors.camera_rays import INTO_SURFACE_M, ON_PLANE_M, CameraRays, floor_direction
from mapper.frames import cell_of, from_frame
from mapper.kernels import Ragged, kernel, parallel_for
from mapper.sensors.lidar import Lidar


def dark_pixels(
    columns: np.ndarray, rays: CameraRays, dark: Ragged, ceilings_m: np.ndarray, poses: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Return which pixels of some depth images show a dark obstacle. The floor and the ceiling are never dark.

    Args:
        columns: Depth in metres without noise, float32 [batch, image column, image row].
        rays: The camera's rays.
        dark: The `Scene.dark` of each row of the batch.
        ceilings_m: The `Scene.ceiling_m` of each row, [batch].
        poses: The robots' poses, [batch, (x, y, yaw)], in the grid frame.
        rows: The rows to work on.

    Returns:
        A mask in the shape of `columns`, which is false outside `rows`.
    """
    is_dark = np.zeros(columns.shape, bool)
    parallel_for(_find_dark_pixels, rows, columns, rays, dark.packed, ceilings_m, poses, is_dark)
    return is_dark


def dark_beams(ranges_m: np.ndarray, lidar: Lidar, dark: Ragged, poses: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return which beams of some scans [batch, beam, 1] hit a dark obstacle. `dark_pixels` describes the rest."""
    is_dark = np.zeros(ranges_m.shape, bool)
    directions = lidar.directions()
    for row in rows:
        hits = np.flatnonzero(ranges_m[row] < np.float32(lidar.max_depth_m))
        points = from_frame(poses[row], directions[hits] * (ranges_m[row, hits].astype(float) + INTO_SURFACE_M))
        cell_xs, cell_ys = cell_of(points, CELL_M).T
        is_dark[row, hits, 0] = dark[row][cell_ys, cell_xs]
    return is_dark


@kernel
def _find_dark_pixels(
    rows: np.ndarray,
    columns: np.ndarray,
    rays: CameraRays,
    dark_by_row: Sequence[np.ndarray],
    ceilings_m: np.ndarray,
    poses: np.ndarray,
    is_dark: np.ndarray,
) -> None:
    """Fill in `is_dark` for some rows."""
    for row in rows:
        dark = dark_by_row[row]
        cos, sin = np.cos(poses[row, 2]), np.sin(poses[row, 2])
        for column, left_slope in enumerate(rays.left_slopes):
            for pixel, ahead_slope in enumerate(rays.ahead_slopes):
                depth = columns[row, column, pixel]
                z = rays.height_m + depth * rays.up_slopes[pixel]
                if depth > 0 and ON_PLANE_M < z < ceilings_m[row] - ON_PLANE_M:
                    dx, dy = floor_direction(cos, sin, ahead_slope, left_slope)
                    x = poses[row, 0] + dx * (depth + INTO_SURFACE_M)
                    y = poses[row, 1] + dy * (depth + INTO_SURFACE_M)
                    cell_y = min(np.uint32(max(y / CELL_M, 0)), dark.shape[0] - 1)
                    cell_x = min(np.uint32(max(x / CELL_M, 0)), dark.shape[1] - 1)
                    is_dark[row, column, pixel] = dark[cell_y, cell_x]
