"""What a reader makes of a file: parts that can be counted before they are unpacked, and laid out as one mesh."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Callable, NamedTuple

import numpy as np

from exploration.sim.meshes.formats.textures import MaterialSource, decode_materials
from exploration.sim.meshes.mesh import NO_CLASS, Mesh
from mapper.errors import InputError

MAX_MESH_BYTES = 2_000_000_000
MAX_TRIANGLES = 30_000_000
MAX_PLACEMENTS = 1_000_000

#: The placements of a part that lies once, where it is.
IN_PLACE = np.eye(4)[None]
WHITE = 255


class Geometry(NamedTuple):
    """The arrays of one part, with the meanings that `Mesh` gives them. `material_ids` index the part's materials.

    The vertices keep the precision that the file has.
    """

    vertices: np.ndarray
    faces: np.ndarray
    uvs: np.ndarray | None = None
    vertex_colours: np.ndarray | None = None
    material_ids: np.ndarray | None = None


class Part(NamedTuple):
    """Some triangles that a file places once or many times.

    Attributes:
        path: The file that holds the triangles.
        num_triangles: How many the file announces, for one placement.
        unpack: Decodes them.
        materials: Their materials.
        placements: The transforms from the part's frame to the model's, [placement, 4, 4].
        class_name: The class of the object that the part belongs to, if the file gives one.
    """

    path: Path
    num_triangles: int
    unpack: Callable[[], Geometry]
    materials: tuple[MaterialSource, ...] = (MaterialSource(),)
    placements: np.ndarray = IN_PLACE
    class_name: str | None = None

    def placed(self, transforms: np.ndarray) -> Part:
        """Return the part with each of its placements repeated under each of some transforms, [transform, 4, 4]."""
        check_placements(self.path, len(transforms) * len(self.placements))
        return self._replace(placements=(transforms[:, None] @ self.placements).reshape(-1, 4, 4))


class Model(NamedTuple):
    """The content of a file, in the file's own axes and unit.

    Attributes:
        parts: Its parts.
        named_files: The other files that it is made from, including those that are missing.
        stated_up: The axis that the file says is up, if it says so.
        stated_unit_m: The unit that the file or its format states, in metres.
    """

    parts: Sequence[Part]
    named_files: Sequence[Path] = ()
    stated_up: str | None = None
    stated_unit_m: float | None = None


@contextmanager
def reporting_damage(path: Path) -> Iterator[None]:
    """Turn whatever parsing a file trips over into an `InputError`. The libraries raise errors of every kind."""
    try:
        with np.errstate(all="ignore"):
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"{path}: damaged, or not a {path.suffix[1:].upper()} file ({error!r:.100}).") from None


def check_triangles(path: Path, count: int) -> None:
    """Raise an `InputError` if a file has too many triangles."""
    if count > MAX_TRIANGLES:
        raise InputError(f"{path}: {count:,} triangles, more than the {MAX_TRIANGLES:,} that a mesh may have.")


def check_placements(path: Path, count: int) -> None:
    """Raise an `InputError` if a file places its parts too many times."""
    if count > MAX_PLACEMENTS:
        raise InputError(f"{path}: it places its parts more than the {MAX_PLACEMENTS:,} times that a mesh may.")


def transform_of(
    translation: np.ndarray | Sequence[float] = (0, 0, 0),
    xyzw: np.ndarray | Sequence[float] = (0, 0, 0, 1),
    scale: np.ndarray | Sequence[float] = (1, 1, 1),
) -> np.ndarray:
    """Return the transforms [..., 4, 4] that scale, then turn by a quaternion, and then translate."""
    from scipy.spatial.transform import Rotation

    linear = Rotation.from_quat(np.array(xyzw, float)).as_matrix() * np.array(scale, float)[..., None, :]
    shape = np.broadcast_shapes(linear.shape[:-2], np.shape(translation)[:-1])
    transform = np.tile(np.eye(4), (*shape, 1, 1))
    transform[..., :3, :3] = linear
    transform[..., :3, 3] = translation
    return transform


def lay_out(path: Path, parts: Sequence[Part], textures: bool) -> Mesh:
    """Unpack the parts of a file, and return them as one mesh in the file's axes and unit.

    Its vertices are still float64, since they may be map coordinates.

    Raises:
        InputError: If there are too many triangles or none, or if a part is damaged.
    """
    # A small file can place one part very many times, so the triangles are counted before they are made.
    check_triangles(path, sum(part.num_triangles * len(part.placements) for part in parts))
    parts = [part for part in parts if part.num_triangles and len(part.placements)]
    pieces = [_unpack_and_place(part) for part in parts]
    if not any(len(piece.faces) and np.ptp(piece.vertices, axis=0).any() for piece in pieces):
        raise InputError(f"{path}: no triangles could be read. It is a point cloud, or damaged.")

    sources = list(dict.fromkeys(source for part in parts for source in part.materials))
    numbers = {source: number for number, source in enumerate(sources)}
    material_ids = []
    for part, piece in zip(parts, pieces):
        numbers_in_mesh = np.array([numbers[source] for source in part.materials], np.int32)
        material_ids.append(numbers_in_mesh[piece.material_ids])

    first_vertices = np.cumsum([0] + [len(piece.vertices) for piece in pieces]).tolist()
    mesh = Mesh(
        vertices=np.concatenate([piece.vertices for piece in pieces]),
        faces=np.concatenate([piece.faces + first for piece, first in zip(pieces, first_vertices)]),
        material_ids=np.concatenate(material_ids),
        materials=decode_materials(path, sources) if textures else tuple(source.material for source in sources),
        uvs=_join([piece.uvs for piece in pieces], first_vertices, fill=np.zeros(2, np.float32)),
        vertex_colours=_join([piece.vertex_colours for piece in pieces], first_vertices, np.full(3, WHITE, np.uint8)),
    )
    return _with_classes(mesh, [part.class_name for part in parts], [len(piece.faces) for piece in pieces])


def _unpack_and_place(part: Part) -> Geometry:
    """Return all the copies of a part in the model's frame. A mirrored copy keeps its outside."""
    with reporting_damage(part.path):
        geometry = _without_waste(part.unpack())
        copies = len(part.placements)
        check_triangles(part.path, copies * len(geometry.faces))
        linear = part.placements[:, :3, :3]
        vertices = geometry.vertices @ linear.transpose(0, 2, 1) + part.placements[:, None, :3, 3]
        if not _is_finite(vertices).all():
            raise ValueError("a transform is not finite")
        faces = geometry.faces + len(geometry.vertices) * np.arange(copies, dtype=np.int32)[:, None, None]
        is_mirrored = np.linalg.det(linear) < 0
        faces[is_mirrored] = faces[is_mirrored, :, ::-1]

    def repeated(values: np.ndarray | None) -> np.ndarray | None:
        return None if values is None else np.concatenate([values] * copies)

    return Geometry(
        vertices=vertices.reshape(-1, 3),
        faces=faces.reshape(-1, 3),
        uvs=repeated(geometry.uvs),
        vertex_colours=repeated(geometry.vertex_colours),
        material_ids=repeated(geometry.material_ids),
    )


def _without_waste(geometry: Geometry) -> Geometry:
    """Return a part without the triangles that are not finite, and without the vertices that no triangle uses."""
    faces = geometry.faces
    if faces.size and (faces.min() < 0 or faces.max() >= len(geometry.vertices)):
        raise ValueError("a face names a vertex that is not there")
    is_finite = _is_finite(geometry.vertices)[faces].all(axis=1)
    faces = faces[is_finite]
    is_used = np.zeros(len(geometry.vertices), bool)
    is_used[faces] = True
    new_numbers = np.cumsum(is_used, dtype=np.int32) - 1
    material_ids = np.zeros(len(is_finite), np.int32) if geometry.material_ids is None else geometry.material_ids
    return Geometry(
        vertices=geometry.vertices[is_used],
        faces=new_numbers[faces],
        uvs=None if geometry.uvs is None else np.nan_to_num(geometry.uvs[is_used], posinf=0, neginf=0),
        vertex_colours=None if geometry.vertex_colours is None else geometry.vertex_colours[is_used],
        material_ids=material_ids[is_finite],
    )


def _is_finite(points: np.ndarray) -> np.ndarray:
    """Return whether each point [..., (x, y, z)] is finite, and would be as a float32."""
    return np.asarray((np.abs(points) <= np.finfo(np.float32).max).all(axis=-1))


def _join(pieces: Sequence[np.ndarray | None], first_vertices: Sequence[int], fill: np.ndarray) -> np.ndarray | None:
    """Return one attribute of all vertices, with `fill` where a piece lacks it, or None if they all do."""
    if all(piece is None for piece in pieces):
        return None
    joined = np.tile(fill, (first_vertices[-1], 1))
    for piece, first in zip(pieces, first_vertices):
        if piece is not None:
            joined[first : first + len(piece)] = piece
    return joined


def _with_classes(mesh: Mesh, part_classes: Sequence[str | None], part_triangles: Sequence[int]) -> Mesh:
    """Return a mesh with the classes of its parts, if any has one."""
    names = sorted({name for name in part_classes if name is not None})
    if not names:
        return mesh
    ids = np.array([NO_CLASS if name is None else names.index(name) for name in part_classes], np.int32)
    return replace(mesh, class_ids=ids.repeat(part_triangles), class_names=tuple(names))
