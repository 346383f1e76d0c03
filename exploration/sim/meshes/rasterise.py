"""Conservative rasterisation of triangles onto a grid, seen from above.

Each triangle is clipped to every cell that it touches (Sutherland and Hodgman), so even a wall without thickness leaves
no gap. A polygon is a buffer [corner, (x, y, z)] together with the number of its corners that are in use.
"""

from __future__ import annotations

import numpy as np

from exploration.sim.meshes.triangles import X, Y, Z
from mapper.kernels import kernel

#: A face that reaches less than about this far into a cell only shares an edge with it, and is not in it.
EDGE_TOLERANCE_CELLS = 0.01

# A triangle that is clipped by six planes has nine corners at most. The rest is spare, for rounding.
_MAX_CORNERS = 12
_KEEP_ABOVE = 1.0
_KEEP_BELOW = -1.0
_EPSILON = 1e-9


def highest_points(triangles: np.ndarray, shape: tuple[int, int], low: float, high: float) -> np.ndarray:
    """Return the height of the highest point in each cell, among the parts of a mesh that lie between two heights.

    Args:
        triangles: The mesh, [triangle, corner, (x, y, z)]. x and y are in cells from the grid's corner.
        shape: The grid's (rows, columns).
        low: The lowest z that counts.
        high: The highest z that counts.

    Returns:
        The heights, float32 [y, x], with -inf where nothing lies between the two.
    """
    in_band = (triangles[..., Z].max(axis=1) >= low) & (triangles[..., Z].min(axis=1) <= high)
    tops = np.full(shape, -np.inf, np.float32)
    _rasterise(triangles[in_band], low, high, tops)
    return tops


@kernel
def _rasterise(triangles: np.ndarray, low: float, high: float, tops: np.ndarray) -> None:
    """Raise `tops` to the triangles, each of which is clipped to the band of heights, then to rows, then to cells."""
    in_band = np.empty((_MAX_CORNERS, 3))
    in_row = np.empty((_MAX_CORNERS, 3))
    in_cell = np.empty((_MAX_CORNERS, 3))
    scratch = np.empty((_MAX_CORNERS, 3))
    margin = EDGE_TOLERANCE_CELLS / 2
    for triangle in triangles:
        band_corners = _clip_between(triangle, 3, Z, low, high, scratch, in_band)
        first_y, end_y = _cell_range(in_band, band_corners, Y, tops.shape[0])
        for y in range(first_y, end_y):
            row_corners = _clip_between(in_band, band_corners, Y, y - margin, y + 1 + margin, scratch, in_row)
            first_x, end_x = _cell_range(in_row, row_corners, X, tops.shape[1])
            for x in range(first_x, end_x):
                cell_corners = _clip_between(in_row, row_corners, X, x - margin, x + 1 + margin, scratch, in_cell)
                for corner in range(cell_corners):
                    tops[y, x] = max(tops[y, x], in_cell[corner, Z])


@kernel
def _cell_range(polygon: np.ndarray, num_corners: int, axis: int, num_cells: int) -> tuple[int, int]:
    """Return the first and the end of the cells that a polygon reaches into along an axis.

    That is at least one cell, however thin the polygon is.
    """
    if not num_corners:
        return 0, 0
    low = polygon[:num_corners, axis].min()
    high = polygon[:num_corners, axis].max()
    trim = min(2 * EDGE_TOLERANCE_CELLS, (high - low) / 2)
    first = int(np.floor(low + trim))
    last = int(np.floor(high - trim + _EPSILON))
    return max(first, 0), min(last + 1, num_cells)


@kernel
def _clip_between(
    polygon: np.ndarray, num_corners: int, axis: int, low: float, high: float, scratch: np.ndarray, out: np.ndarray
) -> int:
    """Write to `out` the part of a convex polygon between two values of an axis, and return its number of corners."""
    num_corners_above = _clip(polygon, num_corners, axis, low, _KEEP_ABOVE, scratch)
    return _clip(scratch, num_corners_above, axis, high, _KEEP_BELOW, out)


@kernel
def _clip(polygon: np.ndarray, num_corners: int, axis: int, limit: float, side: float, out: np.ndarray) -> int:
    """Write to `out` the part of a convex polygon on one side of a plane, and return its number of corners."""
    count = 0
    for corner in range(num_corners):
        next_corner = corner + 1 if corner + 1 < num_corners else 0
        # These signed distances from the plane are positive on the side that is kept.
        distance = side * (polygon[corner, axis] - limit)
        next_distance = side * (polygon[next_corner, axis] - limit)
        if distance >= 0 and count < len(out):
            for component in range(3):
                out[count, component] = polygon[corner, component]
            count += 1
        if distance * next_distance < 0 and count < len(out):  # the edge crosses the plane
            share = distance / (distance - next_distance)
            for component in range(3):
                start = polygon[corner, component]
                out[count, component] = start + share * (polygon[next_corner, component] - start)
            count += 1
    return count
