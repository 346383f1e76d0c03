"""What one frame's point cloud says about each cell of a map: an obstacle, floor that was seen, or space crossed."""

from __future__ import annotations

import cv2
import numpy as np

from mapper.frames import HIGH_CORNER, LOW_CORNER, X, Y, cell_of

#: The kinds of evidence: the cell holds an obstacle, its floor was seen, or the camera looked across it.
HIT, FLOOR_SEEN, CROSSED = range(3)
NUM_EVIDENCE_KINDS = 3
#: The column of a point's height above the floor.
Z = 2

# Fewer points in a cell are the flying pixels that depth cameras give at an edge.
_MIN_OBSTACLE_POINTS = 3
_NUM_SECTORS = 360
# OpenCV takes a polygon's corners as fixed-point numbers with this many fractional bits.
_SUBPIXEL_BITS = 4


def frame_evidence(
    points: np.ndarray, camera_position: np.ndarray, window: np.ndarray, cell_m: float, lowest_obstacle_m: float
) -> np.ndarray:
    """Return one frame's evidence as 0 or 1, uint8 [kind, y, x].

    Args:
        points: The frame's points [n, (x, y, z)] in the map's frame, without those that are too high to be obstacles.
        camera_position: The camera's position (x, y, z) in the map's frame.
        window: The window that the result covers. It holds the points and the camera.
        cell_m: The side of a cell.
        lowest_obstacle_m: Lower points are floor.
    """
    width, height = window[HIGH_CORNER] - window[LOW_CORNER]
    cell_x, cell_y = (cell_of(points, cell_m) - window[LOW_CORNER]).T
    cell_of_point = cell_y * width + cell_x
    is_floor = points[:, Z] < lowest_obstacle_m
    is_cell_hit = np.bincount(cell_of_point[~is_floor], minlength=height * width) >= _MIN_OBSTACLE_POINTS

    evidence = np.zeros((NUM_EVIDENCE_KINDS, height, width), np.uint8)
    evidence[HIT].flat[is_cell_hit] = 1
    evidence[FLOOR_SEEN].flat[cell_of_point[is_floor]] = 1
    evidence[FLOOR_SEEN].flat[is_cell_hit] = 0

    offsets_m = points[:, :Z] - camera_position[:Z]
    free_ranges_m = _free_ranges_m(offsets_m, is_floor, is_cell_hit[cell_of_point], cell_m)
    outline_cells = (camera_position[:Z] + _sector_outline_m(free_ranges_m)) / cell_m
    # OpenCV puts a pixel's centre, and not its corner, at whole coordinates.
    polygon = ((outline_cells - window[LOW_CORNER] - 0.5) * 2**_SUBPIXEL_BITS).round().astype(np.int32)
    cv2.fillPoly(evidence[CROSSED], [polygon], color=(1,), shift=_SUBPIXEL_BITS)
    return evidence


def _free_ranges_m(offsets_m: np.ndarray, is_floor: np.ndarray, is_obstacle: np.ndarray, cell_m: float) -> np.ndarray:
    """Return how far each sector around the camera is free, given the points' offsets [n, (x, y)] from it.

    A sector is free up to a cell before its nearest obstacle or, if it has none, as far as its floor was seen.
    """
    bearings = np.arctan2(offsets_m[:, Y], offsets_m[:, X]) % (2 * np.pi)
    sectors = (bearings * _NUM_SECTORS / (2 * np.pi)).astype(int) % _NUM_SECTORS
    ranges_m = np.hypot(offsets_m[:, X], offsets_m[:, Y])

    nearest_obstacle_m = np.full(_NUM_SECTORS, np.inf)
    np.minimum.at(nearest_obstacle_m, sectors[is_obstacle], ranges_m[is_obstacle])
    furthest_floor_m = np.zeros(_NUM_SECTORS)
    np.maximum.at(furthest_floor_m, sectors[is_floor], ranges_m[is_floor])
    return np.maximum(np.where(nearest_obstacle_m < np.inf, nearest_obstacle_m - cell_m, furthest_floor_m), 0)


def _sector_outline_m(ranges_m: np.ndarray) -> np.ndarray:
    """Return the polygon [corner, (x, y)] around sectors of these lengths. Each sector has a corner on either edge."""
    edges = (np.arange(2 * _NUM_SECTORS) + 1) // 2  # 0, 1, 1, 2, 2, ...
    angles = edges * 2 * np.pi / _NUM_SECTORS
    return ranges_m.repeat(2)[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
