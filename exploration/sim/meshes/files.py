"""Triangles [n, corner, (x, y, z)] from and to mesh files."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from mapper.errors import InputError
from mapper.io.atomic import write_atomically

MESH_SUFFIXES = (".glb", ".ply", ".obj")
MAX_MESH_BYTES = 2_000_000_000
MAX_TRIANGLES = 30_000_000


def is_mesh(path: str | Path) -> bool:
    return Path(path).suffix.lower() in MESH_SUFFIXES


def read_triangles(path: Path) -> np.ndarray:
    if path.stat().st_size > MAX_MESH_BYTES:
        raise InputError(f"{path}: larger than the {MAX_MESH_BYTES:,} bytes that a mesh may have.")
    trimesh = _trimesh()
    try:
        scene = trimesh.load(path, path.suffix[1:].lower(), force="scene", process=False, skip_materials=True)
        placed = [scene.graph[node] for node in scene.graph.nodes_geometry]
        parts = [(scene.geometry[name], to) for to, name in placed if hasattr(scene.geometry[name], "faces")]
        count = sum(len(part.faces) for part, _ in parts)
        corners = [_placed(part, transform) for part, transform in parts] if count <= MAX_TRIANGLES else []
    except Exception as error:  # its readers raise whatever their parsing trips over
        raise InputError(f"{path}: damaged, or not a {path.suffix[1:].upper()} mesh ({error!r:.100}).") from None
    if count > MAX_TRIANGLES:
        raise InputError(f"{path}: {count:,} triangles, more than the {MAX_TRIANGLES:,} that a mesh may have.")
    triangles = np.concatenate(corners) if count else np.zeros((0, 3, 3), np.float32)
    triangles = triangles[np.isfinite(triangles).all(axis=(1, 2))]
    if not len(triangles) or not np.ptp(triangles, axis=1).any():
        raise InputError(f"{path}: no triangles could be read. It is a point cloud, compressed with Draco, or damaged.")
    return triangles


def write_glb(path: Path, triangles: np.ndarray, colours: np.ndarray | None = None) -> None:
    """With z up, which is how habitat-sim reads a bare GLB. `colours` are RGB, one for each triangle."""
    trimesh, corners = _trimesh(), triangles.reshape(-1, 3)
    shades = np.full((len(corners), 3), 180, np.uint8) if colours is None else colours.repeat(3, axis=0)
    mesh = trimesh.Trimesh(corners, np.arange(len(corners)).reshape(-1, 3), vertex_colors=shades, process=False)
    write_atomically(path, trimesh.exchange.gltf.export_glb(trimesh.Scene(mesh), tree_postprocessor=_unlit))


def _placed(part: Any, transform: np.ndarray) -> np.ndarray:
    faces = part.faces if np.linalg.det(transform) >= 0 else part.faces[:, ::-1]
    return np.asarray(part.vertices @ transform[:3, :3].T + transform[:3, 3], np.float32)[faces]


def _unlit(tree: dict[str, Any]) -> None:
    """Lighting would make a software renderer ten times slower."""
    tree["materials"], tree["extensionsUsed"] = [{"extensions": {"KHR_materials_unlit": {}}}], ["KHR_materials_unlit"]
    for mesh in tree["meshes"]:
        for primitive in mesh["primitives"]:
            primitive["material"] = 0


def _trimesh() -> Any:
    import trimesh  # late, since it takes half a second

    return trimesh
