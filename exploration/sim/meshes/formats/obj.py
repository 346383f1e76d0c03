"""Reading Wavefront OBJ files and their MTL files.

The text is parsed with NumPy, a few megabytes at a time. trimesh's reader needs several times the memory, and misplaces
the faces of files that count their vertices backwards.
"""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from exploration.sim.meshes.formats.model import MAX_MESH_BYTES, Geometry, Model, Part, check_triangles
from exploration.sim.meshes.formats.mtl import read_mtl, without_comments
from exploration.sim.meshes.formats.named_files import named_file, normalised
from exploration.sim.meshes.formats.polygons import triangulate
from exploration.sim.meshes.formats.textures import NO_TINT, MaterialSource, from_top_left, to_bytes
from exploration.sim.meshes.mesh import Material
from mapper.io.text_files import read_bytes

_CHUNK_BYTES = 4_000_000
_INDENT = re.compile(rb"\n +")
_LIBRARY = re.compile(rb"\nmtllib ([^\n]*)")
_USE_MATERIAL = re.compile(rb"\nusemtl ([^\n]*)")
_COLOURED_VERTEX = re.compile(rb"\nv(?: +[^ \n]+){6}")
_FIRST_VERTEX = re.compile(rb"\nv [^\n]*")
_PLAIN_BLANKS = bytes.maketrans(b"\t\r", b" \n")
_SPACE = ord(" ")
_NEWLINE = ord("\n")
_SLASH = ord("/")
_NONE = -1


class _Lines:
    """Whole lines of an OBJ file, from which those with one keyword can be taken."""

    def __init__(self, text: bytes) -> None:
        self._characters = np.frombuffer(text, np.uint8)
        self._starts = np.flatnonzero(self._characters == _NEWLINE)  # Each line starts with a newline.
        self._lengths = np.diff(self._starts, append=len(text))

    def have(self, keyword: bytes) -> np.ndarray:
        """Return whether each line has a keyword."""
        found = np.ones(len(self._starts), bool)
        for offset, character in enumerate(keyword + b" ", start=1):
            found &= self._characters.take(self._starts + offset, mode="clip") == character
        return found

    def text_after(self, keyword: bytes) -> bytes:
        """Return the lines that have a keyword, without it."""
        lines = self._characters[self.have(keyword).repeat(self._lengths)]
        return lines.tobytes().replace(b"\n" + keyword, b"\n")


class _Polygons(NamedTuple):
    """Faces as they are written: each one's size and material, and each corner's vertex and texture coordinate."""

    sizes: np.ndarray
    material_ids: np.ndarray
    vertex_ids: np.ndarray
    uv_ids: np.ndarray


def open_obj(path: Path) -> Model:
    """Return an OBJ file as one part."""
    text = _plain_text(read_bytes(path, MAX_MESH_BYTES))
    libraries = _libraries(text, path.parent)
    root = normalised(path.parent).parent
    defined = {name: source for library in libraries for name, source in read_mtl(library, root).items()}

    first_vertex = _FIRST_VERTEX.search(text)
    has_colours = first_vertex is not None and _COLOURED_VERTEX.match(first_vertex[0]) is not None
    default = MaterialSource(Material(colour=NO_TINT)) if has_colours else MaterialSource()
    used = list(dict.fromkeys(name.strip() for name in _USE_MATERIAL.findall(text)))
    materials = (default, *(defined.get(name, default) for name in used))
    numbers = {name: number for number, name in enumerate(used, start=1)}

    # Each face has a triangle at least. Those of larger polygons are counted as they are parsed.
    part = Part(path, text.count(b"\nf "), partial(_unpack, path, text, numbers, has_colours), materials)
    images = [source.image for source in materials if isinstance(source.image, Path)]
    return Model([part], named_files=[*libraries, *images])


def _plain_text(content: bytes) -> bytes:
    """Return a file's text with a newline before each line, and without tabs, indents, comments or continued lines."""
    text = b"\n" + content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").translate(_PLAIN_BLANKS)
    return _INDENT.sub(b"\n", without_comments(text).replace(b"\\\n", b" "))


def _libraries(text: bytes, folder: Path) -> list[Path]:
    """Return the MTL files that an OBJ file names. A line may name several, and a name may have spaces in it."""
    names = [name for line in _LIBRARY.findall(text) for name in re.split(rb"(?<=\.mtl) ", line)]
    files = [named_file(os.fsdecode(name), folder, (".mtl",)) for name in dict.fromkeys(names)]
    return [file for file in files if file is not None]


def _chunks(text: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(text):
        end = text.find(b"\n", start + _CHUNK_BYTES)
        end = len(text) if end < 0 else end
        yield text[start:end]
        start = end


def _unpack(path: Path, text: bytes, material_numbers: dict[bytes, int], has_colours: bool) -> Geometry:
    vertex_rows: list[np.ndarray] = []
    uv_rows: list[np.ndarray] = []
    polygons = []
    num_triangles = 0
    materials_in_turn = [0]
    for chunk in _chunks(text):
        lines = _Lines(chunk)
        is_face = lines.have(b"f")
        switches = [material_numbers[name.strip()] for name in _USE_MATERIAL.findall(chunk)]
        materials_in_turn = [materials_in_turn[-1], *switches]
        sizes, vertex_ids, uv_ids = _parse_faces(lines.text_after(b"f"))
        num_triangles += int(np.maximum(sizes - 2, 0).sum())
        check_triangles(path, num_triangles)
        vertices_before = sum(map(len, vertex_rows)) + lines.have(b"v").cumsum()[is_face]
        uvs_before = sum(map(len, uv_rows)) + lines.have(b"vt").cumsum()[is_face]
        polygons.append(
            _Polygons(
                sizes=sizes,
                material_ids=np.array(materials_in_turn, np.int32)[lines.have(b"usemtl").cumsum()[is_face]],
                vertex_ids=_from_zero(vertex_ids, vertices_before.repeat(sizes)),
                uv_ids=_from_zero(uv_ids, uvs_before.repeat(sizes)),
            )
        )
        vertex_rows.append(_parse_rows(lines.text_after(b"v"), needed=3, width=6 if has_colours else 3, fill=1))
        uv_rows.append(_parse_rows(lines.text_after(b"vt"), needed=1, width=2, fill=0))
    joined = _Polygons._make(map(np.concatenate, zip(*polygons)))
    return _geometry(np.concatenate(vertex_rows), np.concatenate(uv_rows), joined)


def _words(text: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Return where each word of some lines starts, and how many words each line has."""
    characters = np.frombuffer(text, np.uint8)
    is_blank = characters <= _SPACE
    starts = np.flatnonzero(is_blank[:-1] & ~is_blank[1:]) + 1
    first_words = starts.searchsorted(np.flatnonzero(characters == _NEWLINE))
    return starts, np.diff(first_words, append=len(starts))


def _parse_numbers(text: bytes, count: int, dtype: type) -> np.ndarray:
    numbers: np.ndarray = np.fromstring(text, dtype, sep=" ") if count else np.zeros(0, dtype)
    if len(numbers) != count:
        raise ValueError("a vertex or a face holds something that is no number")
    return numbers


def _parse_rows(text: bytes, needed: int, width: int, fill: float) -> np.ndarray:
    """Return the first `width` numbers of each line, [line, width]. Those past the `needed` may be missing."""
    starts, sizes = _words(text)
    if (sizes < needed).any():
        raise ValueError("a vertex has too few numbers")
    numbers = _parse_numbers(text, len(starts), np.float64)
    columns = np.arange(width)
    rows = numbers.take((sizes.cumsum() - sizes)[:, None] + columns, mode="clip")
    return np.where(columns < sizes[:, None], rows, fill)


def _parse_faces(text: bytes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each face's number of corners, and the v and the vt of each corner "v/vt/vn". A missing vt is 0."""
    text = text.replace(b"//", b"/0/")
    # Some exporters write the slash before a vn that is not there.
    text = text.replace(b"/ ", b" ").replace(b"/\n", b"\n").removesuffix(b"/")
    starts, sizes = _words(text)
    slashes_before = np.flatnonzero(np.frombuffer(text, np.uint8) == _SLASH).searchsorted(starts)
    num_slashes = text.count(b"/")
    numbers = _parse_numbers(text.replace(b"/", b" "), len(starts) + num_slashes, np.int64)
    firsts = np.arange(len(starts)) + slashes_before
    has_uv = np.diff(slashes_before, append=num_slashes) > 0
    return sizes, numbers[firsts], np.where(has_uv, numbers.take(firsts + 1, mode="clip"), 0)


def _from_zero(written: np.ndarray, num_before: np.ndarray) -> np.ndarray:
    """Return indices from 0 for those that count from 1, or backwards from the latest. One that is neither is none."""
    indices = np.where(written < 0, num_before + written, written - 1)
    return np.clip(indices, _NONE, np.iinfo(np.int32).max).astype(np.int32)


def _geometry(vertex_rows: np.ndarray, uvs: np.ndarray, polygons: _Polygons) -> Geometry:
    """Return the triangles, with one vertex for each pair of a position and a texture coordinate that is used."""
    if (polygons.vertex_ids == _NONE).any():
        raise ValueError("a face names a vertex that is not there")
    triangles, polygon_ids = triangulate(vertex_rows[:, :3], polygons.vertex_ids, polygons.sizes)
    corners = polygons.vertex_ids
    vertex_uvs = None
    if len(uvs):
        uv_ids = polygons.uv_ids.clip(0, len(uvs) - 1)
        # Most vertices have one texture coordinate. Only the corners that disagree with it need vertices of their own.
        uv_of_vertex = np.zeros(len(vertex_rows), np.int32)
        uv_of_vertex[corners] = uv_ids
        on_seam = np.flatnonzero(uv_of_vertex[corners] != uv_ids)
        vertex_uvs = from_top_left(uvs[np.concatenate([uv_of_vertex, uv_ids[on_seam]])])
        seam_rows = vertex_rows[corners[on_seam]]
        corners[on_seam] = len(vertex_rows) + np.arange(len(on_seam))
        vertex_rows = np.concatenate([vertex_rows, seam_rows])

    vertices, colours = np.hsplit(vertex_rows, [3])
    return Geometry(
        vertices=vertices,
        faces=corners[triangles],
        uvs=vertex_uvs,
        vertex_colours=to_bytes(colours / (255 if colours.max() > 1 else 1)) if colours.size else None,
        material_ids=polygons.material_ids[polygon_ids],
    )
