"""Reading PLY files, through trimesh."""

from __future__ import annotations

import os
import re
from functools import partial
from pathlib import Path

import numpy as np

from exploration.sim.meshes.formats.model import Geometry, Model, Part
from exploration.sim.meshes.formats.named_files import named_image
from exploration.sim.meshes.formats.textures import NO_TINT, MaterialSource, from_top_left, to_bytes
from exploration.sim.meshes.mesh import Material
from mapper.errors import InputError

_MAX_HEADER_BYTES = 100_000
_FACES = re.compile(rb"element\s+face\s+(\d+)")
_TEXTURE = re.compile(rb"comment\s+TextureFile\s+([^\r\n]+)", re.IGNORECASE)
_COLOUR = re.compile(rb"property\s+\w+\s+red\b")


def open_ply(path: Path) -> Model:
    """Return a PLY file as one part. Its colours are taken to be a scan's, which hold their own light."""
    with path.open("rb") as file:
        header, end, _ = file.read(_MAX_HEADER_BYTES).partition(b"end_header")
    if not end:
        raise ValueError("it has no header")
    faces = _FACES.search(header)
    textures = _TEXTURE.findall(header)
    # trimesh does not say which of several textures a face has.
    image = named_image(os.fsdecode(textures[0]), path.parent) if len(textures) == 1 else None
    is_coloured = image is not None or _COLOUR.search(header) is not None
    material = MaterialSource(Material(colour=NO_TINT, unlit=True), image) if is_coloured else MaterialSource()
    num_faces = int(faces[1]) if faces else 0
    part = Part(path, num_faces, partial(_unpack, path, num_faces, image is not None), (material,))
    return Model([part], named_files=[image] if isinstance(image, Path) else [])


def _unpack(path: Path, num_faces: int, is_textured: bool) -> Geometry:
    from trimesh.exchange.ply import load_ply
    from trimesh.geometry import triangulate_quads

    with path.open("rb") as file:
        try:
            loaded = load_ply(file, fix_texture=is_textured, skip_materials=True)
        except ValueError as error:
            if "length" not in str(error):
                raise
            raise InputError(
                f"{path}: cut short, or it mixes kinds of polygon. Export it with triangles only."
            ) from None
    vertices = np.asarray(loaded["vertices"], np.float64)
    polygons = loaded["faces"]
    if len(polygons) < num_faces:  # trimesh reads a text file as far as it goes.
        raise InputError(f"{path}: cut short, after {len(polygons):,} of its {num_faces:,} faces.")
    faces = np.asarray(triangulate_quads(polygons), np.int32).reshape(-1, 3)

    if is_textured and "visual" in loaded:
        return Geometry(vertices, faces, uvs=from_top_left(loaded["visual"].uv))
    if loaded.get("vertex_colors") is not None and len(loaded["vertex_colors"]) == len(vertices):
        return Geometry(vertices, faces, vertex_colours=_as_bytes(loaded["vertex_colors"]))
    if loaded.get("face_colors") is not None and len(loaded["face_colors"]) == len(faces):
        corners = np.arange(faces.size, dtype=np.int32).reshape(-1, 3)
        colours = _as_bytes(loaded["face_colors"]).repeat(3, axis=0)
        return Geometry(vertices[faces.ravel()], corners, vertex_colours=colours)
    return Geometry(vertices, faces)


def _as_bytes(colours: np.ndarray) -> np.ndarray:
    """Return (red, green, blue) as uint8, from bytes or from floats between 0 and 1."""
    return to_bytes(colours[:, :3]) if colours.dtype.kind == "f" else colours[:, :3].astype(np.uint8)
