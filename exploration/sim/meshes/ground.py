"""The height of the surface under a robot, anywhere in a mesh.

Habitat reports positions on its navigation mesh, which floats up to 0.2 m above the surfaces that its cameras see.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from exploration.runtime.cache import Arrays
from exploration.sim.meshes.heights import area_vectors, highest_points
from exploration.sim.scene import CELL_M

# Each cell keeps one surface for each slab of this thickness: the highest.
_SLAB_M = 0.25
# The ground is looked for this far above and below a position. On stairs, a navigation mesh cuts through the steps.
_ABOVE_M = 0.2
_BELOW_M = 0.45
# Surfaces steeper than 60 degrees are not ground.
_LEAST_SLOPE_COSINE = 0.5


@dataclass(frozen=True)
class Ground:
    """All surfaces of a mesh that a robot could stand on. Points are (x, y, z) in metres, in the scene's z-up frame."""

    #: The (x, y) of the grid's outer corner, and the grid's (rows, columns).
    corner_m: np.ndarray
    shape: tuple[int, int]
    #: For each surface, the flat index of its cell, in ascending order, and its height.
    cells: np.ndarray
    heights_m: np.ndarray
    #: The levels of the building's storeys, and the height up to which a step still belongs to its storey.
    storeys_m: Sequence[float]
    step_m: float

    def height_under(self, point: Sequence[float]) -> float | None:
        """Return the height of the surface that a robot at `point` stands on, or None where the mesh has a hole."""
        column, row = np.floor((np.asarray(point[:2]) - self.corner_m) / CELL_M).astype(int)
        if not (0 <= row < self.shape[0] and 0 <= column < self.shape[1]):
            return None
        cell = row * self.shape[1] + column
        first, end = self.cells.searchsorted([cell, cell + 1])
        heights_m = self.heights_m[first:end]
        near_m = heights_m[(heights_m >= point[2] - _BELOW_M) & (heights_m <= point[2] + _ABOVE_M)]
        return float(near_m.max()) if len(near_m) else None

    def nearest_storey(self, height_m: float) -> float:
        """Return the level of the storey that is nearest to a height."""
        return min(self.storeys_m, key=lambda level_m: abs(level_m - height_m))

    def level_at(self, point: Sequence[float]) -> float:
        """Return the level that a robot at `point` stands on: a storey's, or that of a platform, landing or pit."""
        ground_m = self.height_under(point)
        if ground_m is None:
            return self.nearest_storey(point[2])
        storey_m = self.nearest_storey(ground_m)
        if abs(ground_m - storey_m) <= self.step_m + 1e-3:
            return storey_m
        return round(ground_m, 2)  # so that starts on one platform share its layout


def find_surfaces(triangles: np.ndarray, corner_m: np.ndarray, shape: tuple[int, int]) -> Arrays:
    """Return the `cells` and `heights_m` of a `Ground`, from upright triangles in metres."""
    normals = area_vectors(triangles)
    # Which way a triangle faces is ignored, since files get that wrong.
    gentle = triangles[np.abs(normals[:, 2]) > _LEAST_SLOPE_COSINE * np.linalg.norm(normals, axis=1)]
    in_cells = (gentle - np.array([*corner_m, 0])) / np.array([CELL_M, CELL_M, 1])
    corner_slabs = np.floor(gentle[..., 2] / _SLAB_M).astype(np.int64)
    spans = np.unique(np.column_stack([corner_slabs.min(axis=1), corner_slabs.max(axis=1)]), axis=0)
    cells = [np.zeros(0, np.int64)]
    heights_m = [np.zeros(0, np.float32)]
    for slab in sorted({slab for lowest, highest in spans.tolist() for slab in range(lowest, highest + 1)}):
        tops_m = highest_points(in_cells, shape, slab * _SLAB_M, (slab + 1) * _SLAB_M).ravel()
        cells.append(np.flatnonzero(np.isfinite(tops_m)))
        heights_m.append(tops_m[cells[-1]])
    order = np.concatenate(cells).argsort(kind="stable")
    return {"cells": np.concatenate(cells)[order], "heights_m": np.concatenate(heights_m)[order]}
