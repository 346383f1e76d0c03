"""Writing a scene as a mesh file that Habitat can render."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np

from exploration.sim.meshes.files import write_glb
from exploration.sim.meshes.mesh import Mesh
from exploration.sim.meshes.triangles import area_vectors
from exploration.sim.rectangles import QUAD_AS_TRIANGLES, find_runs, rectangles
from exploration.sim.scene import CELL_M, CM_PER_M, WALL_CM, Scene, Thing
from mapper.frames import from_frame

# A fixed, arbitrary RGB colour for each class.
_COLOURS = np.random.default_rng(0).uniform(90, 230, (len(Thing), 3))
# The mesh is not lit, so faces of different directions are told apart by these factors on their colour.
_LEVEL_SHADE = 1.0
_ALONG_X_SHADE = 0.85
_ALONG_Y_SHADE = 0.65

# Several uint8 values are made into one key as digits in this base.
_BASE = 256
_MAX_BYTE = 255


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
    write_glb(path, corners[:, QUAD_AS_TRIANGLES].reshape(-1, 3, 3), colours.repeat(2, axis=0))


def export_mesh(mesh: Mesh, path: Path) -> None:
    """Write a mesh as a GLB file, in metres with z up. Every face has the plain, shaded colour of its material."""
    triangles = mesh.triangles()
    shades = np.array([_ALONG_Y_SHADE, _ALONG_X_SHADE, _LEVEL_SHADE])[np.abs(area_vectors(triangles)).argmax(axis=1)]
    colours = np.array([material.colour for material in mesh.materials])[mesh.material_ids] * shades[:, None]
    write_glb(path, triangles, np.rint(_MAX_BYTE * colours).astype(np.uint8))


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
