"""Small glTF files, written field by field so that the tests do not depend on any exporter."""

import io
import json
import struct

import numpy as np
from PIL import Image

SQUARE = np.array([(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0)], np.float32)
SQUARE_FACES = np.array([(0, 1, 2), (0, 2, 3)], np.uint16)

_COMPONENT_TYPES = {"int8": 5120, "uint8": 5121, "int16": 5122, "uint16": 5123, "uint32": 5125, "float32": 5126}


def image_bytes(pixels, image_format="PNG"):
    buffer = io.BytesIO()
    Image.fromarray(np.array(pixels, np.uint8)).save(buffer, image_format, lossless=True)
    return buffer.getvalue()


class Gltf:
    """A glTF tree with one buffer. Each method that adds something returns its index."""

    def __init__(self):
        self.tree = {"asset": {"version": "2.0"}}
        self.buffer = b""

    def add(self, section, **entry):
        self.tree.setdefault(section, []).append(entry)
        return len(self.tree[section]) - 1

    def view(self, content, **more):
        index = self.add("bufferViews", buffer=0, byteOffset=len(self.buffer), byteLength=len(content), **more)
        self.buffer += content + b"\0" * (-len(content) % 4)
        return index

    def accessor(self, values, **more):
        values = values.reshape(len(values), -1)
        kind = "SCALAR" if values.shape[1] == 1 else f"VEC{values.shape[1]}"
        entry = {"componentType": _COMPONENT_TYPES[values.dtype.name], "count": len(values), "type": kind, **more}
        return self.add("accessors", **{"bufferView": self.view(values.tobytes()), **entry})

    def mesh(self, vertices=SQUARE, faces=SQUARE_FACES, attributes=None, **more):
        attributes = {"POSITION": self.accessor(vertices), **(attributes or {})}
        primitive = {"attributes": attributes, "indices": self.accessor(faces.ravel()), **more}
        return self.add("meshes", primitives=[primitive])

    def textured_square(self, texture, **reference):
        """Add a node with a square whose texture coordinates are its x and y."""
        base_colour = {"baseColorTexture": {"index": self.add("textures", **texture), **reference}}
        material = self.add("materials", pbrMetallicRoughness=base_colour)
        self.add("nodes", mesh=self.mesh(attributes={"TEXCOORD_0": self.accessor(SQUARE[:, :2])}, material=material))

    def write(self, path, uri=None):
        """Write a GLB file, or with a `uri` a glTF file whose buffer the caller provides, and return the path."""
        path.parent.mkdir(parents=True, exist_ok=True)
        buffer = {"byteLength": len(self.buffer), **({"uri": uri} if uri else {})}
        text = json.dumps({**self.tree, "buffers": [buffer]}).encode()
        if uri:
            path.write_bytes(text)
            return path
        text += b" " * (-len(text) % 4)
        chunks = (
            struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(self.buffer), b"BIN") + self.buffer
        )
        path.write_bytes(struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks)
        return path
