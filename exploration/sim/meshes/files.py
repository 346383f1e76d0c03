"""Reading mesh files. The readers of the single formats are in `formats`."""

from __future__ import annotations

import hashlib
import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from exploration.runtime.cache import Arrays, cached
from exploration.sim.meshes.axes import TO_Z_UP, Frame, infer_frame
from exploration.sim.meshes.formats.by_suffix import MESH_SUFFIXES, open_mesh_file
from exploration.sim.meshes.formats.model import Model, lay_out
from exploration.sim.meshes.formats.scene_dataset import INSTANCE_ENDING, dataset_of
from exploration.sim.meshes.formats.scene_instance import open_scene_instance
from exploration.sim.meshes.mesh import Mesh, nearby_origin_m
from exploration.sim.meshes.strays import stray_distances
from mapper.errors import InputError

logger = logging.getLogger(__name__)

#: Beyond this distance from the origin, float32 rounds a position by more than 0.01 m.
FLOAT32_REACH_M = 131_072.0
# Triangles that stray less far than this stay in the scene, since they may be the view from a window.
_MAX_STRAY_M = 100.0


def is_mesh(path: str | Path) -> bool:
    """Return whether a path has the name of a mesh file, or of one of Habitat's scene instances."""
    return Path(path).suffix.lower() in MESH_SUFFIXES or is_scene_instance(path)


def is_scene_instance(path: str | Path) -> bool:
    """Return whether a path has the name of one of Habitat's scene instances, which place many meshes."""
    return str(path).endswith(INSTANCE_ENDING)


def read_mesh(path: Path, up: str = "auto", unit_m: float = 0.0, *, colours: bool = True) -> Mesh:
    """Return the mesh in a file, in metres and with z up.

    Args:
        path: A GLB, glTF, OBJ, PLY, Collada or STL file, or one of Habitat's scene instances.
        up: The axis of the file that points up, a key of `TO_Z_UP`, or "auto" to work it out.
        unit_m: The file's unit of length in metres, or 0 to work it out.
        colours: Whether textures are wanted. The triangles and their order are the same without them.

    Raises:
        InputError: If the file is damaged, too large or without triangles, or if its axis or its unit is in doubt.
    """
    model = _open(path)
    mesh = lay_out(path, model.parts, textures=colours)
    stated_up, stated_unit_m = model.stated_up, model.stated_unit_m
    del model  # It holds the file's bytes.

    triangles = mesh.triangles()
    strays = stray_distances(triangles)
    frame = Frame(up, unit_m)
    if is_scene_instance(path):
        frame = Frame("y" if up == "auto" else up, unit_m or 1.0)
    elif up == "auto" or not unit_m:
        frame = infer_frame(
            path, triangles[strays == 0] if strays.any() else triangles, frame, stated_up, stated_unit_m
        )
    del triangles
    mesh = _without_strays(path, mesh, strays * frame.unit_m > _MAX_STRAY_M)

    vertices_m = mesh.vertices @ np.array(TO_Z_UP[frame.up], float).T * frame.unit_m
    _check_precision(path, mesh.vertices, vertices_m, frame)
    origin_m = nearby_origin_m(vertices_m)
    vertices_m = (vertices_m - origin_m).astype(np.float32)
    return replace(mesh, vertices=vertices_m, origin_m=origin_m, up=frame.up, unit_m=frame.unit_m)


def named_files(path: Path) -> list[Path]:
    """Return the other files that a mesh is made from, such as buffers, textures and objects. Some may be missing."""

    def list_files() -> Arrays:
        files = _open(path).named_files
        return {"files": np.array([str(file) for file in files], str), "stamp": np.array(_stamp(files))}

    recipe = f"files named by {path.absolute()}"
    if is_scene_instance(path):
        recipe += _stamp(dataset_of(path).optional_files())  # They may be downloaded later than the scene.
    listing = cached(path, recipe, list_files)
    # A file that has changed may name further files, so each state of them has a list of its own.
    while (stamp := _stamp(listing["files"].tolist())) != str(listing["stamp"]):
        recipe += stamp
        listing = cached(path, recipe, list_files)
    return [Path(file) for file in listing["files"].tolist()]


def named_files_stamp(path: Path) -> str:
    """Return a text for a cache's recipe, which changes when one of a mesh's `named_files` does."""
    return _stamp(named_files(path))


def _open(path: Path) -> Model:
    return open_scene_instance(path) if is_scene_instance(path) else open_mesh_file(path)


def _without_strays(path: Path, mesh: Mesh, is_stray: np.ndarray) -> Mesh:
    """Return a mesh without some of its triangles, whose reach would make the scene's grid vast."""
    if not is_stray.any():
        return mesh
    logger.warning(
        "%s: %d of its triangles reach more than %g m beyond the rest, and are left out.",
        path,
        np.count_nonzero(is_stray),
        _MAX_STRAY_M,
    )
    used, corners = np.unique(mesh.faces[~is_stray], return_inverse=True)
    return replace(
        mesh,
        vertices=mesh.vertices[used],
        faces=corners.reshape(-1, 3).astype(np.int32),
        material_ids=mesh.material_ids[~is_stray],
        uvs=None if mesh.uvs is None else mesh.uvs[used],
        vertex_colours=None if mesh.vertex_colours is None else mesh.vertex_colours[used],
        class_ids=None if mesh.class_ids is None else mesh.class_ids[~is_stray],
    )


def _check_precision(path: Path, in_file: np.ndarray, vertices_m: np.ndarray, frame: Frame) -> None:
    """Refuse a mesh that is too high for float32, and warn of one that was rounded to that before it was saved."""
    *_, height_m = distances_m = np.abs(vertices_m[0])
    if height_m > FLOAT32_REACH_M:
        raise InputError(
            f"{path}: it lies {height_m / 1000:,.0f} km above or below its origin, given that {frame.up} is up and a "
            f"unit is {frame.unit_m:g} m. Correct that with the MESH keys, or export it with a nearer origin."
        )
    if distances_m.max() > FLOAT32_REACH_M and (in_file == in_file.astype(np.float32)).all():
        logger.warning(
            "%s: it lies %.0f km from its origin, and its corners seem to have been saved as float32, which rounds "
            "them to %.2f m. Export it with a nearer origin, or in double precision.",
            path,
            distances_m.max() / 1000,
            np.spacing(np.abs(in_file[0]).max().astype(np.float32)) * frame.unit_m,
        )


def _stamp(files: Sequence[Path | str]) -> str:
    """Return a digest of the names, sizes and times of those of some files that exist."""
    statuses = {file: file.stat() for file in map(Path, files) if file.is_file()}
    states = [f"{file} {status.st_size} {status.st_mtime_ns}" for file, status in statuses.items()]
    return hashlib.sha256(os.fsencode(" ".join(states))).hexdigest()
