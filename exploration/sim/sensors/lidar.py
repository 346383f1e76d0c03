"""Lidar scans of floor plans, from one ray through the grid for each beam."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from exploration.sim.scene import CELL_M, to_height_cm
from exploration.sim.sensors.ray_casting import cast_ray
from mapper.kernels import Ragged, kernel, parallel_for
from mapper.sensors.lidar import Lidar


def scan(lidar: Lidar, heights_cm: Ragged, poses: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the range of each beam. A beam passes over whatever is lower than the lidar.

    Args:
        lidar: The lidar that each robot carries.
        heights_cm: The `Scene.height_cm` of each row of the batch.
        poses: The robots' poses, [batch, (x, y, yaw)], in the grid frame.
        rows: The rows of the batch to scan.

    Returns:
        Ranges in metres, float32 [batch, beam, 1]. A beam that hits nothing has the lidar's full range, and the rows
        that were not scanned are 0.
    """
    ranges_m = np.zeros((len(poses), lidar.width, 1), np.float32)
    beam_height_cm = to_height_cm(lidar.mount_height_m)
    max_range_cells = lidar.max_depth_m / CELL_M
    parallel_for(_scan, rows, heights_cm.packed, poses, lidar.bearings(), beam_height_cm, max_range_cells, ranges_m)
    return ranges_m


@kernel
def _scan(
    rows: np.ndarray,
    heights_cm: Sequence[np.ndarray],
    poses: np.ndarray,
    bearings: np.ndarray,
    beam_height_cm: int,
    max_range_cells: float,
    ranges_m: np.ndarray,
) -> None:
    """Fill in `ranges_m` for some rows."""
    for row in rows:
        height_cm = heights_cm[row]
        x, y = poses[row, 0] / CELL_M, poses[row, 1] / CELL_M
        for beam, yaw in enumerate(poses[row, 2] + bearings):
            range_cells = cast_ray(height_cm, beam_height_cm, x, y, np.cos(yaw), np.sin(yaw), max_range_cells)
            ranges_m[row, beam, 0] = CELL_M * range_cells
