"""Writing coloured and textured triangles as a GLB file that habitat-sim draws without light."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from exploration.sim.meshes.formats.gltf import UNLIT
from exploration.sim.meshes.mesh import nearby_origin_m
from mapper.io.atomic import write_atomically

#: The value of a colour's channel that leaves a texture as it is.
FULL_BYTE = 255


class Piece(NamedTuple):
    """Triangles that have the same texture, or none.

    Attributes:
        vertices: The corners, [vertex, (x, y, z)], with z up, which is how habitat-sim reads a bare GLB file.
        faces: The vertices of each triangle, [triangle, corner], counter-clockwise as seen from its front.
        colours: The sRGB colours, uint8 [vertex, (red, green, blue)]. By glTF's rules they would be linear, but
            habitat-sim shows them as they are.
        texture: An image, uint8 [row, column, (red, green, blue)], by which the colours are multiplied.
        uvs: The texture coordinates, [vertex, (u, v)], with (0, 0) at the top left.
    """

    vertices: np.ndarray
    faces: np.ndarray
    colours: np.ndarray
    texture: np.ndarray | None = None
    uvs: np.ndarray | None = None


def write_glb(path: Path, pieces: Sequence[Piece]) -> None:
    """Write the pieces of a mesh as one GLB file."""
    import trimesh
    from PIL import Image

    scene = trimesh.Scene()
    for number, piece in enumerate(pieces):
        image = None if piece.texture is None else Image.fromarray(piece.texture)
        material = trimesh.visual.material.PBRMaterial(baseColorTexture=image)
        uvs = None if piece.uvs is None else piece.uvs * [1, -1] + [0, 1]  # trimesh has its origin at the bottom left.
        visual = trimesh.visual.TextureVisuals(uvs, material)
        visual.vertex_attributes["color"] = np.insert(piece.colours, 3, FULL_BYTE, axis=1)
        # The format keeps corners as float32, but a node's translation in full.
        origin_m = nearby_origin_m(piece.vertices)
        mesh = trimesh.Trimesh(piece.vertices - origin_m, piece.faces, visual=visual, process=False)
        translation = trimesh.transformations.translation_matrix(origin_m)
        scene.add_geometry(mesh, transform=translation, node_name=f"piece_{number}", geom_name=f"piece_{number}")
    glb = trimesh.exchange.gltf.export_glb(scene, include_normals=False, tree_postprocessor=_make_unlit)
    write_atomically(path, glb)


def _make_unlit(gltf: dict[str, Any]) -> None:
    """Make every material of a glTF tree unlit. Lighting would make a software renderer ten times slower."""
    gltf["extensionsUsed"] = [UNLIT]
    for material in gltf["materials"]:
        material["extensions"] = {UNLIT: {}}
