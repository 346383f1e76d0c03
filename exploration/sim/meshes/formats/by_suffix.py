"""Choosing the reader of a mesh file by its suffix."""

from __future__ import annotations

from pathlib import Path

from exploration.sim.meshes.formats.dae import open_dae
from exploration.sim.meshes.formats.gltf import open_gltf
from exploration.sim.meshes.formats.model import MAX_MESH_BYTES, Model, reporting_damage
from exploration.sim.meshes.formats.obj import open_obj
from exploration.sim.meshes.formats.ply import open_ply
from exploration.sim.meshes.formats.stl import open_stl
from mapper.errors import InputError

_READERS = {
    ".glb": open_gltf,
    ".gltf": open_gltf,
    ".obj": open_obj,
    ".ply": open_ply,
    ".dae": open_dae,
    ".stl": open_stl,
}
MESH_SUFFIXES = tuple(_READERS)

_GIT_LFS_POINTER = b"version https://git-lfs"


def open_mesh_file(path: Path) -> Model:
    """Return the parts of a file that has one of the `MESH_SUFFIXES`.

    Raises:
        InputError: If the file is missing, damaged or too large.
    """
    if not path.is_file():
        raise InputError(f"{path}: no such mesh file.")
    if path.stat().st_size > MAX_MESH_BYTES:
        raise InputError(f"{path}: larger than the {MAX_MESH_BYTES:,} bytes that a mesh may have.")
    with reporting_damage(path):
        with path.open("rb") as file:
            if file.read(len(_GIT_LFS_POINTER)) == _GIT_LFS_POINTER:
                raise InputError(f"{path}: only a Git LFS pointer. Run `git lfs pull` to get the mesh.")
        return _READERS[path.suffix.lower()](path)
