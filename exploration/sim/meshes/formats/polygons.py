"""Cutting the polygons of a mesh file into triangles."""

from __future__ import annotations

import numpy as np

from exploration.sim.meshes.triangles import area_vectors


def triangulate(vertices: np.ndarray, corners: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cut polygons into triangles. A concave one, such as a wall round a doorway, keeps its shape.

    Args:
        vertices: The points, [vertex, (x, y, z)].
        corners: The vertex at each corner of each polygon in turn, [corner].
        sizes: The number of corners of each polygon, [polygon].

    Returns:
        The triangles as indices into `corners`, [triangle, 3], and the polygon of each, [triangle].
    """
    first_corners = (np.cumsum(sizes) - sizes).astype(np.int32)
    counts = np.maximum(sizes - 2, 0)
    first_triangles = np.cumsum(counts) - counts
    polygons = np.arange(len(sizes), dtype=np.int32).repeat(counts)
    hubs = first_corners[polygons]
    rims = hubs + 1 + (np.arange(len(polygons)) - first_triangles[polygons]).astype(np.int32)
    triangles = np.column_stack([hubs, rims, rims + 1])
    if counts.max(initial=0) <= 1:
        return triangles, polygons

    # A fan from the first corner is right unless one of its triangles faces against the polygon.
    normals = area_vectors(vertices[corners[triangles]])
    polygon_normals = np.column_stack([np.bincount(polygons, component) for component in normals.T])
    is_folded = np.einsum("ij,ij->i", normals, polygon_normals[polygons]) < 0
    for polygon in np.unique(polygons[is_folded]):
        first = first_corners[polygon]
        ears = _clip_ears(vertices[corners[first : first + sizes[polygon]]], polygon_normals[polygon])
        fan = triangles[first_triangles[polygon] :][: counts[polygon]]
        fan[:] = first  # Corners in a straight line give fewer triangles, and those left over have no area.
        fan[: len(ears)] = first + ears
    return triangles, polygons


def _clip_ears(outline: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Return the triangles of one polygon, [triangle, 3], as indices into its outline, [corner, (x, y, z)]."""
    import mapbox_earcut

    flat = np.ascontiguousarray(np.delete(outline, np.abs(normal).argmax(), axis=1), np.float64)
    ears = mapbox_earcut.triangulate_float64(flat, np.array([len(flat)], np.uint32)).reshape(-1, 3)
    return ears[:, ::-1] if area_vectors(outline[ears]).sum(axis=0) @ normal < 0 else ears
