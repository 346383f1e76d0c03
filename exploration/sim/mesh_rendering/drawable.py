"""A mesh in the form that the renderer draws, and its cache on disk."""

from __future__ import annotations

from pathlib import Path
from typing import Callable, NamedTuple

import numpy as np

from exploration.runtime.cache import Arrays
from exploration.runtime.mapped_cache import cached_mapped
from exploration.sim.mesh_rendering.bvh import Bvh, build_bvh
from exploration.sim.mesh_rendering.mipmaps import Mipmaps
from exploration.sim.mesh_rendering.shading import Paint, make_paint
from exploration.sim.meshes.mesh import NO_CLASS, Mesh

# Raise this whenever the same file would give other arrays, so that older ones in the cache are not used.
_CACHE_VERSION = 2


class DrawableMesh(NamedTuple):
    """Everything that drawing a mesh needs, as plain arrays. Any number of rows and threads can share one.

    Attributes:
        tree: The triangles, relative to `origin_m`.
        paint: Their colours and texture coordinates.
        mipmaps: The textures.
        class_ids: The index into `class_names` of the triangle in each slot, or `NO_CLASS`, int32 [slot].
        class_names: The classes, as the mesh names them.
        origin_m: The mesh's `origin_m`.
    """

    tree: Bvh
    paint: Paint
    mipmaps: Mipmaps
    class_ids: np.ndarray
    class_names: tuple[str, ...]
    origin_m: np.ndarray


def make_drawable(mesh: Mesh) -> DrawableMesh:
    """Prepare a mesh for drawing. It must have a triangle."""
    tree, triangles = build_bvh(mesh.vertices, mesh.faces)
    paint, mipmaps = make_paint(mesh, triangles)
    class_ids = np.full(len(triangles), NO_CLASS) if mesh.class_ids is None else mesh.class_ids[triangles]
    return DrawableMesh(tree, paint, mipmaps, class_ids.astype(np.int32), mesh.class_names, mesh.origin_m)


def cached_drawable(source: Path, recipe: str, read: Callable[[], Mesh]) -> DrawableMesh:
    """Return a mesh file prepared for drawing, from the cache if it is there.

    The arrays are mapped from the cache's file, so processes share their memory, and it is freed with the result.

    Args:
        source: The file.
        recipe: A text that names everything else that the mesh depends on, such as its up axis and its unit.
        read: Reads the mesh. It is called only if the cache does not have it.
    """
    arrays = cached_mapped(source, f"drawable {_CACHE_VERSION} {recipe}", lambda: _to_arrays(make_drawable(read())))
    return DrawableMesh(
        tree=Bvh._make(arrays[name] for name in Bvh._fields),
        paint=Paint._make(arrays[name] for name in Paint._fields),
        mipmaps=Mipmaps._make(arrays[name] for name in Mipmaps._fields),
        class_ids=arrays["class_ids"],
        class_names=tuple(arrays["class_names"].tolist()),
        origin_m=np.array(arrays["origin_m"]),
    )


def _to_arrays(drawable: DrawableMesh) -> Arrays:
    return {
        **drawable.tree._asdict(),
        **drawable.paint._asdict(),
        **drawable.mipmaps._asdict(),
        "class_ids": drawable.class_ids,
        "class_names": np.array(drawable.class_names, str),
        "origin_m": drawable.origin_m,
    }
