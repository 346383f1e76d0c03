"""Casting a level ray through a floor plan's grid, with the voxel traversal of Amanatides and Woo."""

from __future__ import annotations

import numpy as np

from mapper.kernels import kernel

#: Stands in for a component of a ray's direction that is 0, so that one can divide by it.
MIN_COMPONENT = 1e-12
#: More than a cell spans in any direction, in cells.
CELL_SPAN = 1.5


@kernel
def cast_ray(
    height_cm: np.ndarray, ray_height_cm: int, x: float, y: float, dx: float, dy: float, max_range_cells: float
) -> float:
    """Return the distance, in cells, to the first cell that blocks a ray, or `max_range_cells` if none does.

    The ray crosses one cell edge at a time, so it cannot slip between two cells that touch at a corner.

    Args:
        height_cm: The height of each cell, [y, x]. The outermost cells must block the ray.
        ray_height_cm: A cell blocks the ray if it is at least this high.
        x: The x of the ray's origin, in cells, in the grid frame.
        y: The y of the ray's origin.
        dx: The x of the ray's direction, which is a unit vector.
        dy: The y of the ray's direction.
        max_range_cells: How far to follow the ray.
    """
    cell_x, cell_y = int(x), int(y)
    # The lengths of ray between two successive cell edges along each axis, and up to the next such edge.
    edge_spacing_x = 1 / max(abs(dx), MIN_COMPONENT)
    edge_spacing_y = 1 / max(abs(dy), MIN_COMPONENT)
    next_edge_x = (cell_x + 1 - x if dx > 0 else x - cell_x) * edge_spacing_x
    next_edge_y = (cell_y + 1 - y if dy > 0 else y - cell_y) * edge_spacing_y
    while min(next_edge_x, next_edge_y) < max_range_cells:
        range_cells = min(next_edge_x, next_edge_y)
        if next_edge_x < next_edge_y:
            cell_x += 1 if dx > 0 else -1
            next_edge_x += edge_spacing_x
        else:
            cell_y += 1 if dy > 0 else -1
            next_edge_y += edge_spacing_y
        if height_cm[np.uint64(cell_y), np.uint64(cell_x)] >= ray_height_cm:
            return range_cells
    return max_range_cells
