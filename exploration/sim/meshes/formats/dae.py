"""Reading Collada files, through pycollada."""

from __future__ import annotations

import io
import zipfile
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from exploration.sim.meshes.formats.model import MAX_MESH_BYTES, Geometry, Model, Part, check_placements
from exploration.sim.meshes.formats.named_files import named_image
from exploration.sim.meshes.formats.polygons import triangulate
from exploration.sim.meshes.formats.textures import NO_TINT, MaterialSource, from_top_left, to_colour
from exploration.sim.meshes.mesh import DEFAULT_COLOUR, Material
from mapper.errors import InputError
from mapper.io.text_files import read_bytes

_UP_AXES = {"X_UP": "x", "Y_UP": "y", "Z_UP": "z"}
_MAX_FLOAT32_COORDINATE = 1000.0


def open_dae(path: Path) -> Model:
    """Return the parts of a Collada file's scene, with the axis and the unit that it states."""
    document = _parse(path)
    scene = document.scene or document.scenes[0]
    counts: dict[int, int] = {}
    check_placements(path, sum(_count_nodes(node, counts) for node in scene.nodes))

    placements = defaultdict(list)
    pending = [(node, np.eye(4)) for node in reversed(scene.nodes)]
    while pending:
        node, transform = pending.pop()
        if hasattr(node, "geometry"):
            bound = {binding.symbol: binding.target for binding in node.materials}
            for primitive in node.geometry.primitives:
                placements[primitive, bound.get(primitive.material)].append(transform)
        elif hasattr(node, "children"):
            pending += [(child, transform @ _transform(node)) for child in reversed(node.children)]

    sources = {material: _material(material.effect, path.parent) for _, material in placements if material is not None}
    parts = []
    for (primitive, material), transforms in placements.items():
        num_triangles = int(np.maximum(_polygon_sizes(primitive) - 2, 0).sum())
        source = sources.get(material, MaterialSource())
        unpack = partial(_unpack, primitive, is_textured=source.image is not None)
        parts.append(Part(path, num_triangles, unpack, (source,), np.array(transforms)))

    # pycollada gives an axis even if the file does not.
    up_axis = document.xmlnode.findtext(f"{document.tag('asset')}/{document.tag('up_axis')}", "")
    unit_m = document.assetInfo.unitmeter
    return Model(
        parts,
        named_files=[source.image for source in sources.values() if isinstance(source.image, Path)],
        stated_up=_UP_AXES.get(up_axis.strip()),
        stated_unit_m=unit_m if unit_m and 0 < unit_m < np.inf else None,
    )


def _parse(path: Path) -> Any:
    """Return the `collada.Collada` of a file. It is given bytes, so that it opens no other file."""
    import collada

    content = read_bytes(path, MAX_MESH_BYTES)
    # Either could unpack to any size.
    if zipfile.is_zipfile(io.BytesIO(content)) or b"<!ENTITY" in content.replace(b"\0", b""):
        raise InputError(f"{path}: a Collada file must be plain XML, not zipped and without entities.")
    document = collada.Collada(io.BytesIO(content), ignore=[collada.DaeError])
    if not document.errors:
        return document

    # A broken light or material must not cost the scene, but a broken geometry must not go unnoticed.
    root = document.xmlnode.getroot()
    for instance in root.iter(document.tag("instance_geometry")):
        if instance.get("url", "").removeprefix("#") not in document.geometries:
            raise document.errors[-1]
    # pycollada drops a geometry together with a broken material, so it reads the file again without those.
    for bindings in root.iter(document.tag("technique_common")):
        for binding in bindings.findall(document.tag("instance_material")):
            if binding.get("target", "").removeprefix("#") not in document.materials:
                bindings.remove(binding)
    repaired = io.BytesIO()
    document.xmlnode.write(repaired)
    return collada.Collada(io.BytesIO(repaired.getvalue()), ignore=[collada.DaeError])


def _count_nodes(node: Any, counts: dict[int, int]) -> int:
    """Return the size of the tree below a node. Nodes can be shared, so `counts` keeps the sizes that are known."""
    if id(node) not in counts:
        counts[id(node)] = 1 + sum(_count_nodes(child, counts) for child in getattr(node, "children", []))
    return counts[id(node)]


def _transform(node: Any) -> np.ndarray:
    """Return a node's transform [4, 4]. pycollada rounds shifts to float32, so those are read again."""
    product = np.eye(4)
    for step in getattr(node, "node", node).transforms:  # an instance stands for the node that it names
        matrix = np.array(step.matrix, float)
        if step.xmlnode.tag.endswith("translate"):
            matrix[:3, 3] = _numbers(step.xmlnode)
        elif step.xmlnode.tag.endswith("matrix"):
            matrix = _numbers(step.xmlnode).reshape(4, 4)
        product = product @ matrix
    return product


def _positions(primitive: Any) -> np.ndarray:
    """Return a primitive's vertices [vertex, (x, y, z)]. Those that pycollada's float32 may spoil are read again."""
    if np.abs(primitive.vertex).max(initial=0) < _MAX_FLOAT32_COORDINATE:
        return primitive.vertex
    *_, source = primitive.sources["VERTEX"][0]
    return _numbers(source.xmlnode.find("{*}float_array")).reshape(primitive.vertex.shape)


def _numbers(element: Any) -> np.ndarray:
    return np.fromstring(element.text, np.float64, sep=" ")


def _polygon_sizes(primitive: Any) -> np.ndarray:
    """Return the number of corners of each of a primitive's polygons. Lines have none."""
    if hasattr(primitive, "vcounts"):
        return np.asarray(primitive.vcounts, np.int64)
    return np.full(getattr(primitive, "ntriangles", 0), 3)


def _unpack(primitive: Any, is_textured: bool) -> Geometry:
    corners = primitive.vertex_index.ravel()
    vertices = _positions(primitive)
    triangles, _ = triangulate(vertices, corners, _polygon_sizes(primitive))
    if not (is_textured and primitive.texcoordset):
        return Geometry(vertices, corners[triangles])
    uvs = primitive.texcoordset[0][primitive.texcoord_indexset[0].ravel(), :2]
    return Geometry(vertices[corners], triangles, uvs=from_top_left(uvs))


def _material(effect: Any, folder: Path) -> MaterialSource:
    unlit = effect.shadingtype == "constant"
    paint = effect.emission if unlit else effect.diffuse
    if hasattr(paint, "sampler"):
        image = named_image(unquote(paint.sampler.surface.image.path or ""), folder)
        return MaterialSource(Material(colour=NO_TINT, unlit=unlit), image)
    return MaterialSource(Material(colour=to_colour(paint or DEFAULT_COLOUR), unlit=unlit))
