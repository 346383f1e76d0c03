"""One floor of a mesh, as a height for each cell."""

from __future__ import annotations

from functools import partial

import cv2
import numpy as np

from exploration.sim.scene import CELL_M, WALL_CM
from mapper.kernels import kernel

_WALL_M = 2.0  # what reaches this high is taken to reach the ceiling
_SLACK = 0.01  # in cells: a face that only shares an edge with a cell is not in it
_HOLE_CELLS, _DOOR_CELLS = 7, 41


def area_vectors(triangles: np.ndarray) -> np.ndarray:
    """Normals, each as long as its triangle's area."""
    return np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]) / 2


def floor_heights(
    triangles: np.ndarray, shape: tuple[int, int], step_m: float, robot_height_m: float, is_storey: bool = True
) -> np.ndarray:
    """`height_cm` from triangles in metres, measured from the floor and from the grid's corner.

    A cell is free if there is floor within `step_m` of 0, and nothing above that up to the robot's height. A storey
    without any floor is taken for a model of walls alone. Any other level has only the floor that the mesh shows.
    """
    normals = area_vectors(triangles)
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-20)
    # A wall's face on the edge between two cells belongs to the one behind it.
    cells = triangles / np.array([CELL_M, CELL_M, 1]) - (normals * [_SLACK, _SLACK, 0])[:, None]

    tops = partial(highest_points, cells, shape)
    lowest = step_m + 1e-3
    blocked, top_m = tops(lowest, robot_height_m - 1e-3) > 0, tops(lowest, max(_WALL_M, robot_height_m))
    height_cm = (
        np.where(top_m >= _WALL_M - 1e-3, WALL_CM, np.rint(100 * np.maximum(top_m, 0))).astype(np.uint8) * blocked
    )
    ground = np.isfinite(tops(-step_m, step_m))
    faces_up = np.isfinite(highest_points(cells[normals[:, 2] > 0.5], shape, -step_m, step_m))
    # A model of walls alone has no floor, only the undersides of its solids.
    if is_storey and 10 * faces_up.sum() <= ground.sum() and 2 * ground.sum() < (indoors := _indoors(blocked)).sum():
        ground = indoors & ~cv2.morphologyEx(ground.view(np.uint8), cv2.MORPH_OPEN, np.ones((9, 9), np.uint8)).view(
            bool
        )
    else:
        ground = _closed(ground | blocked, _HOLE_CELLS)
    height_cm[~(ground | blocked)] = WALL_CM
    return height_cm


def highest_points(triangles: np.ndarray, shape: tuple[int, int], low: float, high: float) -> np.ndarray:
    """In each cell, of what lies between two heights; -inf if nothing does. x and y are in cells."""
    crossing = (triangles[..., 2].max(axis=1) >= low) & (triangles[..., 2].min(axis=1) <= high)
    return _tops(triangles[crossing], low, high, np.full(shape, -np.inf, np.float32))


def _closed(mask: np.ndarray, cells: int) -> np.ndarray:
    """Scans have small holes."""
    padded = np.pad(mask, cells).view(np.uint8)
    return cv2.morphologyEx(padded, cv2.MORPH_CLOSE, np.ones((cells, cells), np.uint8))[cells:-cells, cells:-cells] > 0


def _indoors(blocked: np.ndarray) -> np.ndarray:
    """What the walls enclose once their doors are shut."""
    regions = cv2.connectedComponents(np.pad(~_closed(blocked, _DOOR_CELLS), 1, constant_values=True).view(np.uint8))[1]
    return regions[1:-1, 1:-1] != regions[0, 0]


@kernel
def _tops(triangles: np.ndarray, low: float, high: float, tops: np.ndarray) -> np.ndarray:
    slab, strip, piece, spare = np.empty((12, 3)), np.empty((12, 3)), np.empty((12, 3)), np.empty((12, 3))
    for triangle in triangles:
        corners = _between(triangle, 3, 2, low, high, spare, slab)
        first_y, end_y = _span(slab, corners, 1, tops.shape[0])
        for y in range(first_y, end_y):
            in_strip = _between(slab, corners, 1, y - _SLACK / 2, y + 1 + _SLACK / 2, spare, strip)
            first_x, end_x = _span(strip, in_strip, 0, tops.shape[1])
            for x in range(first_x, end_x):
                for corner in range(_between(strip, in_strip, 0, x - _SLACK / 2, x + 1 + _SLACK / 2, spare, piece)):
                    tops[y, x] = max(tops[y, x], piece[corner, 2])
    return tops


@kernel
def _span(polygon: np.ndarray, corners: int, axis: int, cells: int) -> tuple[int, int]:
    """The cells that a polygon reaches into along an axis; at least one, however thin it is."""
    if not corners:
        return 0, 0
    least, most = polygon[:corners, axis].min(), polygon[:corners, axis].max()
    trim = min(2 * _SLACK, (most - least) / 2)
    return max(int(np.floor(least + trim)), 0), min(int(np.floor(most - trim + 1e-9)) + 1, cells)


@kernel
def _between(
    polygon: np.ndarray, corners: int, axis: int, low: float, high: float, spare: np.ndarray, out: np.ndarray
) -> int:
    return _clip(spare, _clip(polygon, corners, axis, low, 1.0, spare), axis, high, -1.0, out)


@kernel
def _clip(polygon: np.ndarray, corners: int, axis: int, limit: float, side: float, out: np.ndarray) -> int:
    """Write the part of a convex polygon on one side of a plane. Returns its number of corners."""
    count = 0
    for here in range(corners):
        after = here + 1 if here + 1 < corners else 0
        gap, next_gap = side * (polygon[here, axis] - limit), side * (polygon[after, axis] - limit)
        if gap >= 0 and count < len(out):
            for part in range(3):
                out[count, part] = polygon[here, part]
            count += 1
        if gap * next_gap < 0 and count < len(out):
            for part in range(3):
                out[count, part] = polygon[here, part] + gap / (gap - next_gap) * (
                    polygon[after, part] - polygon[here, part]
                )
            count += 1
    return count
