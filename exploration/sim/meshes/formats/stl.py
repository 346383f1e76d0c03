"""Reading STL files, through trimesh."""

from __future__ import annotations

from functools import partial
from pathlib import Path

import numpy as np

from exploration.sim.meshes.formats.model import MAX_MESH_BYTES, Geometry, Model, Part
from mapper.io.text_files import read_bytes

# A binary file's header ends with the number of its triangles.
_HEADER_BYTES = 84
_COUNT_BYTES = 4
_TRIANGLE_BYTES = 50


def open_stl(path: Path) -> Model:
    """Return an STL file, binary or text, as one grey part."""
    with path.open("rb") as file:
        count = int.from_bytes(file.read(_HEADER_BYTES)[-_COUNT_BYTES:], "little")
    if path.stat().st_size != _HEADER_BYTES + count * _TRIANGLE_BYTES:
        text = read_bytes(path, MAX_MESH_BYTES)
        count = text.count(b"endfacet") + text.count(b"ENDFACET")
    return Model([Part(path, count, partial(_unpack, path))])


def _unpack(path: Path) -> Geometry:
    from trimesh.exchange.stl import load_stl

    with path.open("rb") as file:
        loaded = load_stl(file)
    solids = loaded["geometry"].values() if "geometry" in loaded else [loaded]
    vertices = np.concatenate([solid["vertices"] for solid in solids])
    return Geometry(vertices, faces=np.arange(len(vertices), dtype=np.int32).reshape(-1, 3))
