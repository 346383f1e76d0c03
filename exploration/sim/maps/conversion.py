"""A two-dimensional map as a scene, in which everything that is not free is wall up to the ceiling."""

from __future__ import annotations

import math
from pathlib import Path

import cv2
import numpy as np

from exploration.sim.maps.outside import without_outside
from exploration.sim.scene import CELL_M, WALL_CM, Scene
from mapper.errors import InputError
from mapper.io.ros_map import RosMap

# A cell that only shares an edge with a pixel does not overlap it, in spite of rounding.
_TOLERANCE_PIXELS = 1e-6


def scene_from_ros_map(ros_map: RosMap, path: Path, outdoors: bool = False) -> Scene:
    """Resample a map to the simulator's cells. A cell is solid if any pixel in it is, so thin walls survive.

    Args:
        ros_map: The map.
        path: The file that it was read from, for messages.
        outdoors: Whether the free space round the building belongs to the scene.

    Returns:
        A scene whose own frame is the map's frame.
    """
    pixels_per_cell = CELL_M / ros_map.resolution_m
    rows_resampled = _resample_rows(ros_map.free, pixels_per_cell)
    free = _transposed(_resample_rows(_transposed(rows_resampled), pixels_per_cell))
    # A last cell that the image covers only in part may hold the outer wall, so it counts in the search for the
    # outside. It is never floor, because the rest of it is unknown.
    height, width = (int(pixels / pixels_per_cell + _TOLERANCE_PIXELS) for pixels in ros_map.free.shape)
    if not free[:height, :width].any():
        raise InputError(f"{path}: the map has no free space. Check its resolution, negate and free_thresh.")
    if not outdoors:
        free = without_outside(free, path)
    return Scene.enclosing(~free[:height, :width] * np.uint8(WALL_CM), origin=ros_map.origin)


def _transposed(mask: np.ndarray) -> np.ndarray:
    """Return a contiguous copy of a mask's transpose, which OpenCV makes far faster than NumPy."""
    return cv2.transpose(mask.view(np.uint8)).view(bool) if mask.size else mask.T


def _resample_rows(free: np.ndarray, pixels_per_cell: float) -> np.ndarray:
    """Resample a mask along its first axis, so that a cell is free if every pixel that it overlaps is."""
    num_cells = math.ceil(len(free) / pixels_per_cell - _TOLERANCE_PIXELS)
    if not num_cells:
        return free[:0]
    edges = np.arange(num_cells + 1) * pixels_per_cell
    first_pixels = np.minimum(np.floor(edges[:-1] + _TOLERANCE_PIXELS).astype(int), len(free) - 1)
    last_pixels = np.minimum(np.ceil(edges[1:] - _TOLERANCE_PIXELS).astype(int), len(free)) - 1
    resampled = free[first_pixels]
    for offset in range(1, math.ceil(pixels_per_cell) + 1):
        resampled &= free[np.minimum(first_pixels + offset, last_pixels)]
    return resampled
