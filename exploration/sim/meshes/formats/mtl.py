"""Reading the MTL files that hold the materials of an OBJ file."""

from __future__ import annotations

import codecs
import os
import re
from pathlib import Path

import numpy as np

from exploration.sim.meshes.formats.named_files import named_image
from exploration.sim.meshes.formats.textures import NO_TINT, MaterialSource, to_colour
from exploration.sim.meshes.mesh import DEFAULT_COLOUR, Material
from mapper.io.text_files import read_bytes

_MAX_MTL_BYTES = 50_000_000
_COMMENT = re.compile(rb"#[^\n]*")
_SPACED_COMMENT = re.compile(rb"#(\s.*|$)")
_NAMING_STATEMENT = re.compile(rb"\s*(usemtl|newmtl|mtllib|map_\w+)\s", re.IGNORECASE)
# Options such as "-s 2 2 1" and "-clamp on" come before a texture's name.
_TEXTURE_OPTIONS = re.compile(rb"^(-[a-z]+(\s+([-+.\d]+|on|off))+\s+)*")


def without_comments(text: bytes) -> bytes:
    """Return the text of an OBJ or MTL file without its comments. A name such as "Material #25" keeps its number."""

    def kept(comment: re.Match[bytes]) -> bytes:
        line_start = text.rfind(b"\n", 0, comment.start()) + 1
        is_in_name = _NAMING_STATEMENT.match(text, line_start) is not None
        return _SPACED_COMMENT.sub(b"", comment[0]) if is_in_name else b""

    return _COMMENT.sub(kept, text)


def read_mtl(path: Path, root: Path) -> dict[bytes, MaterialSource]:
    """Return the materials of an MTL file by their names, or none if it is missing. No texture lies outside `root`."""
    if not path.is_file():
        return {}
    statements: dict[bytes, dict[bytes, bytes]] = {}
    current: dict[bytes, bytes] = {}
    for line in read_bytes(path, _MAX_MTL_BYTES).removeprefix(codecs.BOM_UTF8).splitlines():
        keyword, _, value = without_comments(line).replace(b"\t", b" ").strip().partition(b" ")
        if keyword == b"newmtl":
            current = statements.setdefault(value.strip(), {})
        else:
            current[keyword.lower()] = value.strip()
    return {name: _material(values, path.parent, root) for name, values in statements.items()}


def _material(statements: dict[bytes, bytes], folder: Path, root: Path) -> MaterialSource:
    image = None
    colour = to_colour(np.resize(_numbers(statements.get(b"kd", b"")) or DEFAULT_COLOUR, 3))
    if statements.get(b"map_kd"):
        image = named_image(os.fsdecode(_TEXTURE_OPTIONS.sub(b"", statements[b"map_kd"])), folder, root)
        # Exporters write a grey or a black beside a texture, and do not mean it to darken that.
        colour = NO_TINT
    return MaterialSource(Material(colour=colour, unlit=statements.get(b"illum") == b"0"), image)


def _numbers(value: bytes) -> list[float]:
    """Return the numbers of a statement, or none if it holds something else, such as a spectrum's file."""
    try:
        return [float(word) for word in value.split()]
    except ValueError:
        return []
