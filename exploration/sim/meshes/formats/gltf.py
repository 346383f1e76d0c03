"""Reading glTF and GLB files: where their nodes place their primitives, and what those look like.

trimesh's reader is not used, because it unpacks all before anything can be counted, and leaves out meshopt, normalised
integers, texture transforms and instancing.
"""

from __future__ import annotations

from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

from exploration.sim.meshes.formats.gltf_buffers import DRACO, GltfFile, Json, extension
from exploration.sim.meshes.formats.model import Geometry, Model, Part, check_placements, transform_of
from exploration.sim.meshes.formats.textures import (
    NO_TINT,
    EncodedImage,
    MaterialSource,
    to_bytes,
    to_colour,
    to_srgb,
)
from exploration.sim.meshes.mesh import Material
from mapper.errors import InputError

UNLIT = "KHR_materials_unlit"

# A primitive's modes. The others are points and lines.
_TRIANGLES = 4
_STRIP = 5
_FAN = 6
_ALPHA = 3
_TEXTURE_TRANSFORM = "KHR_texture_transform"
_VERTEX_COLOURS_ALONE = MaterialSource(Material(colour=NO_TINT))


def open_gltf(path: Path) -> Model:
    """Return the parts of a glTF or GLB file's scene. The format states that lengths are in metres."""
    file = GltfFile(path)
    tree = file.tree
    if not str(tree["asset"].get("version", 2)).startswith("2"):
        raise InputError(f"{path}: it is glTF {tree['asset']['version']}, and only glTF 2 is read. Export it again.")
    images = [file.image(index) for index in range(len(tree.get("images", [])))]
    materials = [_material(tree, entry, images) for entry in tree.get("materials", [])]

    parts = []
    for mesh, placements in _placements(file).items():
        for primitive in tree["meshes"][mesh]["primitives"]:
            if "material" in primitive:
                material = materials[primitive["material"]]
            else:
                material = _VERTEX_COLOURS_ALONE if "COLOR_0" in primitive["attributes"] else MaterialSource()
            unpack = partial(_unpack, file, primitive)
            parts.append(Part(path, _count_triangles(file, primitive), unpack, (material,), placements))
    # The format also states that y is up, but the scans that Habitat uses are z-up, so that says nothing.
    return Model(parts, file.named_files(), stated_unit_m=1.0)


def _placements(file: GltfFile) -> dict[int, np.ndarray]:
    """Return the transforms with which the scene places each of its meshes, [placement, 4, 4]."""
    nodes = file.tree.get("nodes", [])
    if file.tree.get("scenes"):
        roots = file.tree["scenes"][file.tree.get("scene", 0)].get("nodes", [])
    else:
        roots = sorted(set(range(len(nodes))) - {child for node in nodes for child in node.get("children", [])})

    placements = defaultdict(list)
    num_placements = 0
    visited = set()
    pending = [(root, np.eye(4)) for root in reversed(roots)]
    while pending:
        index, parent_transform = pending.pop()
        if index in visited:
            raise ValueError("its nodes do not form a tree")
        visited.add(index)
        node = nodes[index]
        transform = parent_transform @ _node_transform(node)
        pending += [(child, transform) for child in reversed(node.get("children", []))]
        if "mesh" in node:
            instances = (extension(node, "EXT_mesh_gpu_instancing") or {}).get("attributes", {})
            num_placements += max(map(file.count, instances.values()), default=1)
            check_placements(file.path, num_placements)
            placements[node["mesh"]].append(transform @ _instance_transforms(file, instances))
    return {mesh: np.concatenate(transforms) for mesh, transforms in placements.items()}


def _node_transform(node: Json) -> np.ndarray:
    if "matrix" in node:
        return np.array(node["matrix"], float).reshape(4, 4).T
    if node.keys().isdisjoint(("translation", "rotation", "scale")):
        return np.eye(4)
    return transform_of(
        node.get("translation", (0, 0, 0)), node.get("rotation", (0, 0, 0, 1)), node.get("scale", (1, 1, 1))
    )


def _instance_transforms(file: GltfFile, accessors: dict[str, int]) -> np.ndarray:
    """Return the transforms of a node's instances, [instance, 4, 4]. A node that lists none has one."""
    arguments = {"TRANSLATION": "translation", "ROTATION": "xyzw", "SCALE": "scale"}
    given = {arguments[name]: file.array(accessor) for name, accessor in accessors.items() if name in arguments}
    return transform_of(**given) if given else np.eye(4)[None]


def _count_triangles(file: GltfFile, primitive: Json) -> int:
    mode = primitive.get("mode", _TRIANGLES)
    if mode not in (_TRIANGLES, _STRIP, _FAN) or "POSITION" not in primitive["attributes"]:
        return 0
    corners = file.count(primitive.get("indices", primitive["attributes"]["POSITION"]))
    return corners // 3 if mode == _TRIANGLES else max(corners - 2, 0)


def _unpack(file: GltfFile, primitive: Json) -> Geometry:
    material = file.tree["materials"][primitive["material"]] if "material" in primitive else {}
    texture = _base_colour(material)[1]
    uv_transform = extension(texture, _TEXTURE_TRANSFORM) or {}
    uv_name = f"TEXCOORD_{uv_transform.get('texCoord', texture.get('texCoord', 0))}"

    if extension(primitive, DRACO):
        attributes, faces = file.draco_arrays(primitive)
    else:
        attributes = {}
        faces = _faces(file, primitive)
    for name in ("POSITION", "COLOR_0", uv_name):
        if name in primitive["attributes"] and name not in attributes:
            attributes[name] = file.array(primitive["attributes"][name])
    if "COLOR_0" in attributes and attributes["COLOR_0"].shape[1] < _ALPHA:
        raise ValueError("its vertex colours have too few channels")

    return Geometry(
        vertices=attributes["POSITION"].astype(np.float32),
        faces=faces,
        uvs=_transformed_uvs(attributes[uv_name], uv_transform) if texture and uv_name in attributes else None,
        vertex_colours=to_bytes(to_srgb(attributes["COLOR_0"][:, :_ALPHA])) if "COLOR_0" in attributes else None,
    )


def _faces(file: GltfFile, primitive: Json) -> np.ndarray:
    """Return the vertices of a primitive's triangles, [triangle, corner]."""
    if "indices" in primitive:
        indices = file.array(primitive["indices"])[:, 0]
    else:
        indices = np.arange(file.count(primitive["attributes"]["POSITION"]), dtype=np.int32)
    mode = primitive.get("mode", _TRIANGLES)
    if mode == _TRIANGLES:
        return indices[: len(indices) // 3 * 3].reshape(-1, 3)
    faces = np.column_stack([indices[:-2], indices[1:-1], indices[2:]])
    if mode == _FAN:
        faces[:, 0] = indices[0]
    else:
        faces[1::2] = faces[1::2, ::-1].copy()  # Every other triangle of a strip runs the other way round.
    return faces


def _transformed_uvs(uvs: np.ndarray, transform: Json) -> np.ndarray:
    """Return texture coordinates after a KHR_texture_transform, which scales, turns and then shifts them."""
    angle = transform.get("rotation", 0)
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    linear = rotation * transform.get("scale", (1, 1))
    return (uvs @ linear.T + transform.get("offset", (0, 0))).astype(np.float32)


def _base_colour(material: Json) -> tuple[np.ndarray, Json]:
    """Return a material's linear (red, green, blue, alpha), and its reference to a texture, which may be empty."""
    glossy = extension(material, "KHR_materials_pbrSpecularGlossiness")
    if glossy is not None:
        return np.array(glossy.get("diffuseFactor", np.ones(4)), float), glossy.get("diffuseTexture", {})
    metallic = material.get("pbrMetallicRoughness", {})
    return np.array(metallic.get("baseColorFactor", np.ones(4)), float), metallic.get("baseColorTexture", {})


def _material(tree: Json, entry: Json, images: list[EncodedImage]) -> MaterialSource:
    colour, texture = _base_colour(entry)
    material = Material(colour=to_colour(to_srgb(colour)), unlit=extension(entry, UNLIT) is not None)
    return MaterialSource(material, _image(tree, texture, images) if texture else None)


def _image(tree: Json, reference: Json, images: list[EncodedImage]) -> EncodedImage:
    """Return the image of a texture. One that is only there as Basis or KTX2 has no plain source, and is empty."""
    try:
        texture = tree["textures"][reference["index"]]
        return images[(extension(texture, "EXT_texture_webp") or texture)["source"]]
    except LookupError:
        return b""
