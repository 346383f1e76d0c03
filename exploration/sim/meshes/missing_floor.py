"""Giving a floor to a model that has only walls."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from exploration.sim.meshes.floors import enclosed_by
from exploration.sim.meshes.mesh import NO_CLASS, Material, Mesh
from exploration.sim.meshes.spans import Spans
from exploration.sim.rectangles import QUAD_AS_TRIANGLES, rectangles
from exploration.sim.scene import CELL_M

# A span of this height is a wall. A floor lies at least as far below the walls' tops.
_MIN_WALL_M = 1.0


def missing_floor(spans: Spans, corner_m: np.ndarray) -> np.ndarray:
    """Return the floor that a mesh lacks, as triangles [triangle, corner, (x, y, z)] in the scene's own frame.

    There are none unless most of what the walls enclose has nothing to stand on. The floor then covers all of that, at
    the foot of the walls.

    Args:
        spans: The mesh.
        corner_m: The (x, y) of the outer corner of the spans' grid.
    """
    none = np.zeros((0, 3, 3), np.float32)
    is_wall = spans.tops_m - spans.bottoms_m >= _MIN_WALL_M
    if not is_wall.any():
        return none
    foot_m = float(np.median(spans.bottoms_m[is_wall]))
    highest_floor_m = float(np.median(spans.tops_m[is_wall])) - _MIN_WALL_M
    walls = np.zeros(spans.shape, bool)
    walls.put(spans.cells[is_wall], True)
    inside = enclosed_by(walls)
    is_empty = inside & ~spans.solid_between(-np.inf, highest_floor_m)
    if 2 * np.count_nonzero(is_empty) <= np.count_nonzero(inside & ~walls):
        return none
    corners_m = np.array([box.corners() for box in rectangles((is_empty | walls).view(np.uint8))]) * CELL_M + corner_m
    quads = np.pad(corners_m, ((0, 0), (0, 0), (0, 1)), constant_values=foot_m)
    return quads[:, QUAD_AS_TRIANGLES].reshape(-1, 3, 3)


def with_triangles(mesh: Mesh, triangles: np.ndarray) -> Mesh:
    """Return a mesh with some more triangles [triangle, corner, (x, y, z)], which are grey and have no class."""
    if not len(triangles):
        return mesh
    more = Mesh.from_triangles(triangles - mesh.origin_m)
    more_vertices = ((0, len(more.vertices)), (0, 0))
    more_faces = (0, len(more.faces))
    colours = mesh.vertex_colours
    return replace(
        mesh,
        vertices=np.concatenate([mesh.vertices, more.vertices]),
        faces=np.concatenate([mesh.faces, more.faces + len(mesh.vertices)]),
        material_ids=np.pad(mesh.material_ids, more_faces, constant_values=len(mesh.materials)),
        materials=(*mesh.materials, Material()),
        uvs=None if mesh.uvs is None else np.pad(mesh.uvs, more_vertices),
        vertex_colours=None if colours is None else np.pad(colours, more_vertices, constant_values=255),
        class_ids=None if mesh.class_ids is None else np.pad(mesh.class_ids, more_faces, constant_values=NO_CLASS),
    )
