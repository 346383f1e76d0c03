"""Writing a scene as a mesh file that Habitat can render."""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from exploration.sim.meshes.formats.glb_writer import FULL_BYTE, Piece, write_glb
from exploration.sim.meshes.light import brightness
from exploration.sim.meshes.mesh import NO_CLASS, Mesh
from exploration.sim.meshes.triangles import area_vectors
from exploration.sim.rectangles import QUAD_AS_TRIANGLES, find_runs, rectangles
from exploration.sim.scene import CELL_M, CM_PER_M, WALL_CM, Scene, Thing
from mapper.frames import from_frame
from mapper.io.atomic import write_atomically

# A fixed, arbitrary RGB colour for each class.
_COLOURS = np.random.default_rng(0).uniform(90, 230, (len(Thing), 3))
# The mesh is not lit, so faces of different directions are told apart by these factors on their colour.
_LEVEL_SHADE = 1.0
_ALONG_X_SHADE = 0.85
_ALONG_Y_SHADE = 0.65

# Several uint8 values are made into one key as digits in this base.
_BASE = 256

# A mesh's light is painted on as it is at this depth, since Habitat's does not fade.
_TYPICAL_DEPTH_M = 2.0
# habitat-sim knows the format of a list of objects by its first line.
_OBJECT_LIST_HEADER = "HM3D Semantic Annotations"
# It turns a PLY file of annotations from z up to y up by itself, and would do so again if that had the GLB's frame.
_FRAMES = {"up": [0, 0, 1], "front": [0, 1, 0], "semantic_up": [0, 1, 0], "semantic_front": [0, 0, -1]}


class _Quad(NamedTuple):
    """A flat face. Its four corners (x, y, z) run counter-clockwise as seen from its front; x and y are in cells."""

    corners: list[tuple[float, float, float]]
    thing: int
    shade: float


def export_scene(scene: Scene, path: Path) -> None:
    """Write a scene as a GLB file, in metres in the scene's own frame, with z up.

    Every face looks into the open, and has the plain colour of its class.
    """
    height_cm = scene.height_cm.astype(np.int64)
    things = scene.things.astype(np.int64)
    # The z, above the floor, that each value of `height_cm` stands for.
    tops_m = np.append(np.arange(WALL_CM) / CM_PER_M, scene.ceiling_m).clip(max=scene.ceiling_m)

    quads = _top_faces(height_cm, things, tops_m)
    quads.append(_ceiling(scene))
    quads += _faces_between_rows(height_cm, things, tops_m, _ALONG_X_SHADE)
    quads += [_transposed(quad) for quad in _faces_between_rows(height_cm.T, things.T, tops_m, _ALONG_Y_SHADE)]

    corners = np.array([quad.corners for quad in quads], np.float64)
    corners[..., :2] = from_frame(scene.origin, corners[..., :2] * CELL_M)
    corners[..., 2] += scene.floor_m
    colours = np.array([_COLOURS[quad.thing] * quad.shade for quad in quads], np.uint8)
    first_corners = corners.shape[1] * np.arange(len(quads))
    faces = (first_corners[:, None, None] + QUAD_AS_TRIANGLES).reshape(-1, 3)
    write_glb(path, [Piece(corners.reshape(-1, 3), faces, colours.repeat(corners.shape[1], axis=0))])


def export_mesh(mesh: Mesh, path: Path) -> None:
    """Write a mesh as a GLB file, in metres with z up, which Habitat shows as our renderer shows the mesh.

    It keeps its textures and colours, and the light is painted on. Every triangle is there once for each side, because
    Habitat neither draws the back of a triangle nor drives on it, and files often wind them the wrong way round.
    """
    colours = _corner_colours(mesh)
    textures = [None if mesh.uvs is None else material.texture for material in mesh.materials]
    pieces = []
    for texture in {id(texture): texture for texture in textures}.values():
        has_texture = np.array([other is texture for other in textures])[mesh.material_ids]
        if has_texture.any():
            vertices, vertex_colours, faces = _two_sided(mesh.faces[has_texture], colours[has_texture])
            uvs = None if texture is None or mesh.uvs is None else mesh.uvs[vertices]
            pieces.append(Piece(mesh.vertices[vertices] + mesh.origin_m, faces, vertex_colours, texture, uvs))
    write_glb(path, pieces)


def export_annotations(mesh: Mesh, glb: Path) -> None:
    """Write a mesh's classes beside its exported GLB file, where habitat-sim finds them.

    They are a list of objects in HM3D's format, with one object for each class, a copy of the mesh in which each
    triangle has the colour of its object, and a stage config that names both.
    """
    import trimesh

    assert mesh.class_ids is not None
    # An object's colour is its number. Black is for a triangle without a class.
    numbers = mesh.class_ids - NO_CLASS
    colours = numbers.astype(">u4")[:, None].view(np.uint8)[:, 1:]
    vertices, vertex_colours, faces = _two_sided(mesh.faces, colours[:, None].repeat(3, axis=1))
    labelled = trimesh.Trimesh(
        mesh.vertices[vertices] + mesh.origin_m, faces, vertex_colors=vertex_colours, process=False
    )
    labelled_file = glb.with_name(f"{glb.stem}_semantic.ply")
    write_atomically(labelled_file, trimesh.exchange.ply.export_ply(labelled))

    lines = [_OBJECT_LIST_HEADER]
    for number, name in enumerate(mesh.class_names, start=1):
        # The format has no escapes, and no empty name.
        plain_name = " ".join(name.replace('"', " ").split()) or "unknown"
        lines.append(f'{number},{number:06X},"{plain_name}",0')
    list_file = labelled_file.with_suffix(".txt")
    write_atomically(list_file, "\n".join(lines).encode())

    files = {
        "render_asset": glb.name,
        "semantic_asset": labelled_file.name,
        "semantic_descriptor_filename": list_file.name,
    }
    write_atomically(glb.with_suffix(".stage_config.json"), json.dumps({**files, **_FRAMES}).encode())


def _corner_colours(mesh: Mesh) -> np.ndarray:
    """Return the factors on the texture, with the light in them, as uint8 [triangle, corner, (red, green, blue)]."""
    tints = np.array([material.colour for material in mesh.materials], np.float32).clip(0, 1)[mesh.material_ids]
    is_unlit = np.array([material.unlit for material in mesh.materials])[mesh.material_ids]
    tints[~is_unlit] *= brightness(area_vectors(mesh.triangles()[~is_unlit]), _TYPICAL_DEPTH_M)[:, None]
    vertex_colours = np.full((3, 1), FULL_BYTE) if mesh.vertex_colours is None else mesh.vertex_colours[mesh.faces]
    return np.rint(tints[:, None] * vertex_colours.astype(np.float32)).astype(np.uint8)


def _two_sided(faces: np.ndarray, colours: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give triangles a back, and vertices of their own wherever their colours [triangle, corner, 3] differ.

    Returns:
        The index of the old vertex that each new one is, the colours of the new ones, and the faces that use them.
    """
    colours = colours.reshape(-1, 3)
    keys = np.ravel_multi_index((faces.ravel(), *colours.T), (faces.max() + 1, _BASE, _BASE, _BASE))
    _, first_corners, new_vertices = np.unique(keys, return_index=True, return_inverse=True)
    fronts = new_vertices.reshape(-1, 3)
    # A back follows its front, so that a renderer still has their vertices in its cache.
    both = np.column_stack([fronts, fronts[:, ::-1]]).reshape(-1, 3)
    return faces.ravel()[first_corners], colours[first_corners], both


def _top_faces(height_cm: np.ndarray, things: np.ndarray, tops_m: np.ndarray) -> list[_Quad]:
    """Return the floor and the tops of the furniture, with neighbouring cells that are alike merged into rectangles."""
    keys = np.where(height_cm < WALL_CM, 1 + height_cm + _BASE * things, 0)
    quads = []
    for x0, y0, x1, y1 in rectangles(keys):
        z = tops_m[height_cm[y0, x0]]
        quads.append(_Quad([(x0, y0, z), (x1, y0, z), (x1, y1, z), (x0, y1, z)], things[y0, x0], _LEVEL_SHADE))
    return quads


def _ceiling(scene: Scene) -> _Quad:
    """Return one face over the whole grid, which looks down."""
    height, width = scene.height_cm.shape
    z = scene.ceiling_m
    return _Quad([(0, 0, z), (0, height, z), (width, height, z), (width, 0, z)], Thing.CEILING, _LEVEL_SHADE)


def _faces_between_rows(height_cm: np.ndarray, things: np.ndarray, tops_m: np.ndarray, shade: float) -> list[_Quad]:
    """Return the upright faces where the height changes from one row of a grid to the next."""
    before_cm, after_cm = height_cm[:-1], height_cm[1:]
    taller_things = np.where(before_cm > after_cm, things[:-1], things[1:])
    keys = np.where(before_cm != after_cm, before_cm + _BASE * (after_cm + _BASE * taller_things), 0)
    quads = []
    for row, x0, x1, _ in find_runs(keys):
        y = row + 1
        z0, z1 = tops_m[before_cm[row, x0]], tops_m[after_cm[row, x0]]
        # With its corners in this order, it faces the lower side, whichever that is.
        quads.append(_Quad([(x0, y, z0), (x1, y, z0), (x1, y, z1), (x0, y, z1)], taller_things[row, x0], shade))
    return quads


def _transposed(quad: _Quad) -> _Quad:
    """Return a face with x and y exchanged. That mirrors it, so its corners are reversed to keep its front."""
    return quad._replace(corners=[(y, x, z) for x, y, z in reversed(quad.corners)])
