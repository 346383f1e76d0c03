"""One floor of a mesh as a floor plan's grid of heights."""

from __future__ import annotations

import cv2
import numpy as np

from exploration.sim.meshes.rasterise import EDGE_TOLERANCE_CELLS, highest_points
from exploration.sim.meshes.triangles import Z, area_vectors
from exploration.sim.scene import CELL_M, CM_PER_M, WALL_CM

# What reaches this high is taken to reach the ceiling.
_WALL_HEIGHT_M = 2.0
# A surface that lies exactly at a limit of height is on the harmless side of it, in spite of rounding.
_TOLERANCE_M = 1e-3
_MIN_NORMAL_LENGTH = 1e-20

# Scans have holes in their floor, which are closed up to this width.
_HOLE_CELLS = 7
# Openings up to this width count as doors, when the inside of a model of walls is told from its outside.
_DOOR_CELLS = 41
# A surface faces up if the z of its unit normal is above this.
_FACING_UP_COSINE = 0.5
# In a model of walls alone, at most one in so many cells with a surface at floor level has one that faces up.
_CELLS_PER_UPWARD_CELL = 10
# A patch that holds a square of this side is wider than the inside of a wall.
_WIDE_CELLS = 9
# A free region with fewer cells than this is a hollow, whatever its shape.
_MIN_REGION_CELLS = 400


def floor_heights(
    triangles: np.ndarray, shape: tuple[int, int], step_m: float, robot_height_m: float, is_storey: bool = True
) -> np.ndarray:
    """Return the `Scene.height_cm` of one level of a mesh.

    A cell is free if it has a surface within `step_m` of the level, and nothing above that up to the robot's height.

    Args:
        triangles: The z-up mesh, in metres from the grid's corner and from the level.
        shape: The grid's (rows, columns).
        step_m: The height of the highest step that the robot gets over.
        robot_height_m: The robot passes under whatever is higher than this.
        is_storey: Whether the level is a storey. A storey without any floor is taken for a model of walls alone, and
            is given the floor that those enclose. Any other level has only the floor that the mesh shows.

    Returns:
        The heights, uint8 [y, x]. A cell that has no floor is a wall.
    """
    normals = area_vectors(triangles)
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), _MIN_NORMAL_LENGTH)
    # A wall's face that lies on the edge between two cells belongs to the cell behind it, so each face is moved back.
    setback_cells = normals * [EDGE_TOLERANCE_CELLS, EDGE_TOLERANCE_CELLS, 0]
    in_cells = triangles / np.array([CELL_M, CELL_M, 1]) - setback_cells[:, None]

    height_cm, blocked = _obstacle_heights(in_cells, shape, step_m, robot_height_m)
    has_surface = np.isfinite(highest_points(in_cells, shape, -step_m, step_m))
    upward_triangles = in_cells[normals[:, Z] > _FACING_UP_COSINE]
    faces_up = np.isfinite(highest_points(upward_triangles, shape, -step_m, step_m))

    if is_storey and _is_walls_only(has_surface, faces_up, blocked):
        undersides = cv2.morphologyEx(has_surface.view(np.uint8), cv2.MORPH_OPEN, _square(_WIDE_CELLS)).view(bool)
        has_floor = _enclosed_by(blocked) & ~undersides
    else:
        has_floor = _close_gaps(has_surface | blocked, _HOLE_CELLS)
    height_cm[~(has_floor | blocked)] = WALL_CM
    return height_cm


def fill_hollows(height_cm: np.ndarray) -> np.ndarray:
    """Return a grid of heights in which the free regions that are tiny or thin are wall.

    A mesh has only surfaces, so the insides of its walls and its furniture look free.
    """
    free = (height_cm == 0).view(np.uint8)
    num_regions, regions, statistics, _ = cv2.connectedComponentsWithStats(free, connectivity=4)
    is_wide = np.zeros(num_regions, bool)
    is_wide[regions[cv2.erode(free, _square(_WIDE_CELLS), borderValue=(0,)) > 0]] = True
    is_room = is_wide & (statistics[:, cv2.CC_STAT_AREA] >= _MIN_REGION_CELLS)
    return np.where((free > 0) & ~is_room[regions], np.uint8(WALL_CM), height_cm)


def _obstacle_heights(
    in_cells: np.ndarray, shape: tuple[int, int], step_m: float, robot_height_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the height in centimetres of what is in the robot's way in each cell, and a mask of those cells."""
    above_step_m = step_m + _TOLERANCE_M
    blocked = highest_points(in_cells, shape, above_step_m, robot_height_m - _TOLERANCE_M) > 0
    top_m = highest_points(in_cells, shape, above_step_m, max(_WALL_HEIGHT_M, robot_height_m))
    is_wall = top_m >= _WALL_HEIGHT_M - _TOLERANCE_M
    height_cm = np.where(is_wall, WALL_CM, np.rint(CM_PER_M * np.maximum(top_m, 0))).astype(np.uint8)
    height_cm[~blocked] = 0
    return height_cm, blocked


def _is_walls_only(has_surface: np.ndarray, faces_up: np.ndarray, blocked: np.ndarray) -> bool:
    """Return whether a level has no floor, but only the undersides of its solids.

    Those face down, and cover less than half of what the walls enclose.
    """
    if _CELLS_PER_UPWARD_CELL * faces_up.sum() > has_surface.sum():
        return False
    return bool(2 * has_surface.sum() < _enclosed_by(blocked).sum())


def _enclosed_by(walls: np.ndarray) -> np.ndarray:
    """Return the cells that some walls cover or enclose once their doors are shut."""
    open_cells = np.pad(~_close_gaps(walls, _DOOR_CELLS), 1, constant_values=True)
    _, regions = cv2.connectedComponents(open_cells.view(np.uint8))
    outside = regions[0, 0]
    return regions[1:-1, 1:-1] != outside


def _close_gaps(mask: np.ndarray, gap_cells: int) -> np.ndarray:
    """Return a mask with its gaps of less than `gap_cells` filled, by a morphological closing."""
    padded = np.pad(mask, gap_cells).view(np.uint8)
    closed = cv2.morphologyEx(padded, cv2.MORPH_CLOSE, _square(gap_cells))
    return closed[gap_cells:-gap_cells, gap_cells:-gap_cells] > 0


def _square(side_cells: int) -> np.ndarray:
    return np.ones((side_cells, side_cells), np.uint8)
