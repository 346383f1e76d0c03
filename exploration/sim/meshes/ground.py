"""The height of the surface under a robot, anywhere in a mesh.

Habitat reports positions on its navigation mesh, which floats up to 0.2 m above the surfaces that its cameras see.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from exploration.runtime.cache import Arrays
from exploration.sim.meshes.rasterise import highest_points
from exploration.sim.meshes.triangles import Z, area_vectors
from exploration.sim.scene import CELL_M

# Each cell keeps one surface for each slab of this thickness: the highest.
_SLAB_M = 0.25
# The ground is looked for this far above and below a position. On stairs, a navigation mesh cuts through the steps.
_ABOVE_M = 0.2
_BELOW_M = 0.45
# Surfaces steeper than 60 degrees are not ground.
_MIN_SLOPE_COSINE = 0.5
_TOLERANCE_M = 1e-3


@dataclass(frozen=True)
class Ground:
    """All surfaces of a mesh that a robot could stand on. Points are (x, y, z) in metres, in the scene's own frame.

    Attributes:
        corner_m: The (x, y) of the outer corner of the grid on which the surfaces are sampled.
        shape: That grid's (rows, columns).
        cells: The flat index of each surface's cell, in ascending order. A cell may have several surfaces.
        heights_m: The z of each surface.
        storeys_m: The levels of the building's storeys.
        step_m: A surface that is at most this far above or below a storey still belongs to it.
    """

    corner_m: np.ndarray
    shape: tuple[int, int]
    cells: np.ndarray
    heights_m: np.ndarray
    storeys_m: Sequence[float]
    step_m: float

    def height_under(self, point: Sequence[float]) -> float | None:
        """Return the height of the surface that a robot at `point` stands on, or None where the mesh has a hole."""
        column, row = np.floor((np.asarray(point[:Z]) - self.corner_m) / CELL_M).astype(int)
        num_rows, num_columns = self.shape
        if not (0 <= row < num_rows and 0 <= column < num_columns):
            return None
        cell = row * num_columns + column
        first, end = self.cells.searchsorted([cell, cell + 1])
        heights_m = self.heights_m[first:end]
        nearby_m = heights_m[(heights_m >= point[Z] - _BELOW_M) & (heights_m <= point[Z] + _ABOVE_M)]
        return float(nearby_m.max()) if len(nearby_m) else None

    def nearest_storey(self, height_m: float) -> float:
        """Return the level of the storey that is nearest to a height."""
        return min(self.storeys_m, key=lambda level_m: abs(level_m - height_m))

    def level_at(self, point: Sequence[float]) -> float:
        """Return the level that a robot at `point` stands on: a storey's, or that of a platform, landing or pit."""
        ground_m = self.height_under(point)
        if ground_m is None:
            return self.nearest_storey(point[Z])
        storey_m = self.nearest_storey(ground_m)
        if abs(ground_m - storey_m) <= self.step_m + _TOLERANCE_M:
            return storey_m
        return round(ground_m, 2)  # to the centimetre, so that starts on one platform share its layout


def find_surfaces(triangles: np.ndarray, corner_m: np.ndarray, shape: tuple[int, int]) -> Arrays:
    """Return the `cells` and `heights_m` of a `Ground` with this grid, from a z-up mesh in metres."""
    normals = area_vectors(triangles)
    # Which way a triangle faces is ignored, since files get that wrong.
    walkable = triangles[np.abs(normals[:, Z]) > _MIN_SLOPE_COSINE * np.linalg.norm(normals, axis=1)]
    in_cells = (walkable - np.append(corner_m, 0)) / np.array([CELL_M, CELL_M, 1])

    cells_by_slab = [np.zeros(0, np.int64)]
    heights_by_slab = [np.zeros(0, np.float32)]
    for slab in _occupied_slabs(walkable):
        tops_m = highest_points(in_cells, shape, slab * _SLAB_M, (slab + 1) * _SLAB_M).ravel()
        slab_cells = np.flatnonzero(np.isfinite(tops_m))
        cells_by_slab.append(slab_cells)
        heights_by_slab.append(tops_m[slab_cells])

    cells = np.concatenate(cells_by_slab)
    heights_m = np.concatenate(heights_by_slab)
    order = cells.argsort(kind="stable")
    return {"cells": cells[order], "heights_m": heights_m[order]}


def _occupied_slabs(triangles: np.ndarray) -> list[int]:
    """Return the numbers of the slabs that any triangle reaches into, from the lowest up. Slab 0 starts at z = 0."""
    corner_slabs = np.floor(triangles[..., Z] / _SLAB_M).astype(np.int64)
    spans = np.unique(np.column_stack([corner_slabs.min(axis=1), corner_slabs.max(axis=1)]), axis=0)
    slabs: set[int] = set()
    for lowest, highest in spans.tolist():
        slabs.update(range(lowest, highest + 1))
    return sorted(slabs)
