"""Reading and writing mesh files, as arrays of triangles [triangle, corner, (x, y, z)].

trimesh is imported inside the functions that need it, because importing it takes half a second.
"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from exploration.sim.meshes.axes import guess_unit_m, guess_up, turn_upright
from exploration.sim.meshes.mesh import Mesh
from mapper.errors import InputError
from mapper.io.atomic import write_atomically

MESH_SUFFIXES = (".glb", ".ply", ".obj")
MAX_MESH_BYTES = 2_000_000_000
MAX_TRIANGLES = 30_000_000

_DEFAULT_GREY = 180
_UNLIT_EXTENSION = "KHR_materials_unlit"


def is_mesh(path: str | Path) -> bool:
    """Return whether a path has the suffix of a mesh file."""
    return Path(path).suffix.lower() in MESH_SUFFIXES


def read_mesh(path: Path, up: str = "auto", unit_m: float = 0.0, *, colours: bool = True) -> Mesh:
    """Return the mesh in a file, in metres and with z up.

    Args:
        path: The file.
        up: The axis of the file that points up, a key of `TO_Z_UP`, or "auto" to work it out.
        unit_m: The file's unit of length in metres, or 0 to work it out.
        colours: Whether textures are wanted. The triangles and their order are the same without them.

    Raises:
        InputError: If the file is damaged, too large, or has no triangles.
    """
    triangles = read_triangles(path)
    up = guess_up(triangles) if up == "auto" else up
    upright = turn_upright(triangles, up)
    unit_m = unit_m or guess_unit_m(upright)
    return replace(Mesh.from_triangles(upright * unit_m), up=up, unit_m=unit_m)


def read_triangles(path: Path) -> np.ndarray:
    """Return the triangles of a mesh file, float32 [triangle, corner, (x, y, z)], in the file's own axes and unit.

    Raises:
        InputError: If the file is damaged, too large, or has no triangles.
    """
    import trimesh

    if path.stat().st_size > MAX_MESH_BYTES:
        raise InputError(f"{path}: larger than the {MAX_MESH_BYTES:,} bytes that a mesh may have.")
    file_type = path.suffix[1:].lower()
    try:
        instances = _instances(trimesh.load(path, file_type, force="scene", process=False, skip_materials=True))
        count = sum(len(mesh.faces) for mesh, _ in instances)
        # A small file can place one mesh very many times, so the triangles are counted before they are made.
        parts = [_transformed(mesh, transform) for mesh, transform in instances] if count <= MAX_TRIANGLES else []
    except Exception as error:  # trimesh's readers raise whatever their parsing trips over
        raise InputError(f"{path}: damaged, or not a {file_type.upper()} mesh ({error!r:.100}).") from None
    if count > MAX_TRIANGLES:
        raise InputError(f"{path}: {count:,} triangles, more than the {MAX_TRIANGLES:,} that a mesh may have.")

    triangles = np.concatenate(parts) if count else np.zeros((0, 3, 3), np.float32)
    triangles = triangles[np.isfinite(triangles).all(axis=(1, 2))]
    if not len(triangles) or not np.ptp(triangles, axis=1).any():
        raise InputError(f"{path}: no triangles could be read. It is a point cloud, compressed with Draco, or damaged.")
    return triangles


def write_glb(path: Path, triangles: np.ndarray, colours: np.ndarray | None = None) -> None:
    """Write triangles as a GLB file with an unlit material.

    Args:
        path: The file to write.
        triangles: The mesh, [triangle, corner, (x, y, z)], with z up, which is how habitat-sim reads a bare GLB file.
        colours: An RGB colour for each triangle, uint8 [triangle, 3]. By default they are grey.
    """
    import trimesh

    if colours is None:
        colours = np.full((len(triangles), 3), _DEFAULT_GREY, np.uint8)
    vertices = triangles.reshape(-1, 3)
    faces = np.arange(len(vertices)).reshape(-1, 3)
    mesh = trimesh.Trimesh(vertices, faces, vertex_colors=colours.repeat(3, axis=0), process=False)
    write_atomically(path, trimesh.exchange.gltf.export_glb(trimesh.Scene(mesh), tree_postprocessor=_make_unlit))


def _instances(scene_graph: Any) -> list[tuple[Any, np.ndarray]]:
    """Return each mesh that a `trimesh.Scene` places, with its 4 × 4 transform. Points and lines are left out."""
    instances = []
    for node in scene_graph.graph.nodes_geometry:
        transform, name = scene_graph.graph[node]
        geometry = scene_graph.geometry[name]
        if hasattr(geometry, "faces"):
            instances.append((geometry, transform))
    return instances


def _transformed(mesh: Any, transform: np.ndarray) -> np.ndarray:
    """Return the triangles of a `trimesh.Trimesh` after a transform. A mirrored one keeps its outside."""
    faces = mesh.faces if np.linalg.det(transform) >= 0 else mesh.faces[:, ::-1]
    vertices = mesh.vertices @ transform[:3, :3].T + transform[:3, 3]
    return np.asarray(vertices, np.float32)[faces]


def _make_unlit(gltf: dict[str, Any]) -> None:
    """Give every mesh of a glTF tree an unlit material. Lighting would make a software renderer ten times slower."""
    gltf["materials"] = [{"extensions": {_UNLIT_EXTENSION: {}}}]
    gltf["extensionsUsed"] = [_UNLIT_EXTENSION]
    for mesh in gltf["meshes"]:
        for primitive in mesh["primitives"]:
            primitive["material"] = 0
