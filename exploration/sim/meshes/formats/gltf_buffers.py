"""The bytes of a glTF or GLB file: its JSON tree, and the arrays in its buffers, whether compressed or not."""

from __future__ import annotations

import base64
import json
import struct
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from exploration.sim.meshes.formats.model import MAX_MESH_BYTES, check_triangles
from exploration.sim.meshes.formats.named_files import named_file, named_image
from exploration.sim.meshes.formats.textures import EncodedImage
from mapper.errors import InputError
from mapper.io.text_files import read_bytes

#: An object of the JSON tree.
Json = dict[str, Any]

DRACO = "KHR_draco_mesh_compression"
MESHOPT = ("EXT_meshopt_compression", "KHR_meshopt_compression")

_GLB_MAGIC = b"glTF"
_GLB_HEADER = struct.Struct("<4sII")  # magic, version, length
_CHUNK_HEADER = struct.Struct("<I4s")  # length, type
_BUFFER_SUFFIXES = (".bin", ".glbin", ".glbuf")
_COMPONENT_TYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_NUM_COMPONENTS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4}
# Neighbouring primitives share their compressed views: one for each attribute, and one for the indices.
_KEPT_VIEWS = 8


def extension(owner: Json, *names: str) -> Json | None:
    """Return the first of some extensions that an object of the tree has, or None."""
    extensions = owner.get("extensions", {})
    return next((extensions[name] for name in names if name in extensions), None)


class GltfFile:
    """A glTF or GLB file. The files of its buffers are read when they are first needed.

    Attributes:
        path: The file.
        tree: Its JSON.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._buffers: dict[int, memoryview] = {}
        self._views: dict[int, memoryview] = {}
        self._binary_chunk = memoryview(b"")
        content = read_bytes(path, MAX_MESH_BYTES)
        self.tree: Json = json.loads(self._split_glb(content) if content.startswith(_GLB_MAGIC) else content)

    def named_files(self) -> list[Path]:
        """Return the files of its buffers and images."""
        uris = [entry["uri"] for entry in self.tree.get("buffers", []) if "uri" in entry]
        buffers = [named_file(unquote(uri), self.path.parent, _BUFFER_SUFFIXES) for uri in uris if not _is_data(uri)]
        uris = [entry["uri"] for entry in self.tree.get("images", []) if "uri" in entry]
        images = [named_image(unquote(uri), self.path.parent) for uri in uris if not _is_data(uri)]
        return [file for file in (*buffers, *images) if isinstance(file, Path)]

    def count(self, accessor: int) -> int:
        """Return the number of rows that an accessor announces."""
        count = int(self.tree["accessors"][accessor]["count"])
        if count < 0:
            raise ValueError("an accessor has a negative count")
        check_triangles(self.path, count // 3)
        return count

    def array(self, accessor: int) -> np.ndarray:
        """Return an accessor's values, [row, component]. Normalised integers become floats from 0 or -1 to 1."""
        entry = self.tree["accessors"][accessor]
        shape = (self.count(accessor), _NUM_COMPONENTS[entry["type"]])
        component_type = entry["componentType"]
        if "bufferView" in entry:
            values = self._rows(entry, shape, component_type)
        else:
            values = np.zeros(shape, _COMPONENT_TYPES[component_type])
        if "sparse" in entry:
            sparse = entry["sparse"]
            rows = self._rows(sparse["indices"], (sparse["count"], 1), sparse["indices"]["componentType"])
            values = values.copy()
            values[rows[:, 0]] = self._rows(sparse["values"], (sparse["count"], shape[1]), component_type)
        return _dequantised(values, entry)

    def draco_arrays(self, primitive: Json) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Return the attributes, by name, and the faces of a primitive that Draco has compressed."""
        import DracoPy

        compressed = primitive["extensions"][DRACO]
        decoded = DracoPy.decode(bytes(self._view(compressed["bufferView"])))
        attributes = {}
        for name, unique_id in compressed["attributes"].items():
            entry = self.tree["accessors"][primitive["attributes"][name]]
            attributes[name] = _dequantised(decoded.get_attribute_by_unique_id(unique_id)["data"], entry)
        return attributes, np.asarray(decoded.faces).reshape(-1, 3)

    def image(self, index: int) -> EncodedImage:
        """Return one of its images, not yet decoded."""
        try:
            entry = self.tree["images"][index]
            if "uri" not in entry:
                return bytes(self._view(entry["bufferView"]))
            uri = entry["uri"]
            return _data_of(uri) if _is_data(uri) else named_image(unquote(uri), self.path.parent)
        except (LookupError, ValueError, InputError):
            return b""

    def _split_glb(self, content: bytes) -> bytes:
        """Return the JSON chunk of a GLB file, and keep its binary chunk as the first buffer."""
        _, version, length = _GLB_HEADER.unpack_from(content)
        if version != 2:
            raise InputError(f"{self.path}: it is glTF {version}, and only glTF 2 is read. Export it again.")
        if length > len(content):
            raise InputError(f"{self.path}: cut short, at {len(content):,} of its {length:,} bytes.")
        json_length, _ = _CHUNK_HEADER.unpack_from(content, _GLB_HEADER.size)
        json_start = _GLB_HEADER.size + _CHUNK_HEADER.size
        json_end = json_start + json_length
        self._binary_chunk = memoryview(content)[json_end + _CHUNK_HEADER.size :]
        return content[json_start:json_end]

    def _buffer(self, index: int) -> memoryview:
        uri = self.tree["buffers"][index].get("uri")
        if uri is None:
            return self._binary_chunk
        if index not in self._buffers:
            self._buffers[index] = memoryview(_data_of(uri) if _is_data(uri) else self._read_buffer_file(uri))
        return self._buffers[index]

    def _read_buffer_file(self, uri: str) -> bytes:
        file = named_file(unquote(uri), self.path.parent, _BUFFER_SUFFIXES)
        if file is None or not file.is_file():
            raise InputError(
                f"{self.path}: its triangles are in {uri!r:.100}, which is no .bin file that lies with it."
            )
        return read_bytes(file, MAX_MESH_BYTES - sum(len(buffer) for buffer in self._buffers.values()))

    def _view(self, index: int) -> memoryview:
        """Return the bytes of a buffer view, decompressed if meshopt has compressed them."""
        entry = self.tree["bufferViews"][index]
        compressed = extension(entry, *MESHOPT)
        if compressed is None:
            return self._slice(entry)
        if index not in self._views:
            if len(self._views) == _KEPT_VIEWS:
                del self._views[next(iter(self._views))]
            self._views[index] = self._decompress(compressed)
        return self._views[index]

    def _slice(self, entry: Json) -> memoryview:
        start = entry.get("byteOffset", 0)
        return self._buffer(entry["buffer"])[start : start + entry["byteLength"]]

    def _decompress(self, entry: Json) -> memoryview:
        try:
            import meshopt
        except ImportError:
            raise InputError(
                f"{self.path}: it is compressed with meshopt, whose decoder needs Python 3.11 or later. Use that, or "
                "export the file without compression."
            ) from None
        if entry["count"] * entry["byteStride"] > MAX_MESH_BYTES:
            raise InputError(f"{self.path}: it unpacks to more than the {MAX_MESH_BYTES:,} bytes that a mesh may have.")
        rows = meshopt.decode_gltf_buffer(
            bytes(self._slice(entry)), entry["count"], entry["byteStride"], entry["mode"], entry.get("filter", "NONE")
        )
        return rows.reshape(-1).view(np.uint8).data

    def _rows(self, entry: Json, shape: tuple[int, int], component_type: int) -> np.ndarray:
        """Return the array at an entry's place in its buffer view, within which it must lie."""
        dtype = np.dtype(_COMPONENT_TYPES[component_type])
        stride = self.tree["bufferViews"][entry["bufferView"]].get("byteStride") or shape[1] * dtype.itemsize
        view = self._view(entry["bufferView"])
        # NumPy's own check passes an empty view, and overflows with a huge stride.
        if shape[0] and not 0 <= stride * (shape[0] - 1) < len(view):
            raise ValueError("an accessor does not lie within its buffer view")
        return np.ndarray(shape, dtype, view, offset=entry.get("byteOffset", 0), strides=(stride, dtype.itemsize))


def _dequantised(values: np.ndarray, accessor: Json) -> np.ndarray:
    if not accessor.get("normalized") or values.dtype.kind == "f":
        return values
    return np.maximum(values / np.float32(np.iinfo(_COMPONENT_TYPES[accessor["componentType"]]).max), -1)


def _is_data(uri: str) -> bool:
    return uri.startswith("data:")


def _data_of(uri: str) -> bytes:
    return base64.b64decode(uri.partition(",")[2])
