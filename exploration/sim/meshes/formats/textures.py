"""Decoding the textures of a mesh's materials. One that cannot be decoded costs its colour, and not the scene."""

from __future__ import annotations

import io
import logging
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Union

import numpy as np
from PIL import Image

from exploration.sim.meshes.mesh import DEFAULT_COLOUR, Material

logger = logging.getLogger(__name__)

#: A texture with more pixels than this is not decoded.
MAX_TEXTURE_PIXELS = 8192 * 16384
#: Of all the textures of a mesh, no more pixels than this are decoded,
MAX_DECODED_PIXELS = 4_000_000_000
#: and they are shrunk until no more than this are kept.
MAX_KEPT_PIXELS = 128_000_000

NO_TINT = (1.0, 1.0, 1.0)

#: An image that is not decoded yet: its file, or its bytes. Empty bytes stand for one that is out of reach.
EncodedImage = Union[Path, bytes]

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TGA", "TIFF", "GIF", "PPM", "DDS")
_UNDECODABLE = (OSError, ValueError, TypeError, SyntaxError, EOFError, RuntimeError, Image.DecompressionBombError)


class MaterialSource(NamedTuple):
    """A material whose texture is not decoded yet.

    Attributes:
        material: The material without its texture.
        image: The texture, if it has one.
    """

    material: Material = Material()
    image: EncodedImage | None = None


def to_srgb(linear: np.ndarray) -> np.ndarray:
    """Return the sRGB values, from 0 to 1, of linear intensities."""
    linear = np.clip(np.nan_to_num(linear), 0, 1)
    return np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def to_bytes(colours: np.ndarray) -> np.ndarray:
    """Return colours from 0 to 1 as uint8."""
    return np.rint(255 * np.clip(np.nan_to_num(colours), 0, 1)).astype(np.uint8)


def to_colour(values: np.ndarray | Sequence[float]) -> tuple[float, float, float]:
    """Return the first three of some numbers as the colour of a `Material`."""
    red, green, blue = np.clip(np.nan_to_num(values[:3]), 0, 1).round(6).tolist()
    return (red, green, blue)


def from_top_left(uvs: np.ndarray) -> np.ndarray:
    """Return texture coordinates [vertex, (u, v)] as a `Mesh` has them, from ones whose v runs upwards."""
    return np.column_stack([uvs[:, 0], 1 - uvs[:, 1]]).astype(np.float32)


def decode_materials(path: Path, sources: Sequence[MaterialSource]) -> tuple[Material, ...]:
    """Return the materials of the mesh file at `path` with their textures, and warn of those that are lost."""
    images = list(dict.fromkeys(source.image for source in sources if source.image is not None))
    textures = _decode_all(images)
    if len(textures) < len(images):
        logger.warning(
            "%s: %d of its %d textures are missing, damaged, too large, or in a format such as Basis or KTX2 that is "
            "not read. Their surfaces get plain colours.",
            path,
            len(images) - len(textures),
            len(images),
        )

    materials = []
    for material, image in sources:
        if image in textures:
            material = replace(material, texture=textures[image])
        elif image is not None:
            # Without the light that its texture held, an unlit room would be one even colour.
            colour = DEFAULT_COLOUR if material.colour == NO_TINT else material.colour
            material = replace(material, colour=colour, unlit=False)
        materials.append(material)
    return tuple(materials)


def _decode_all(images: Sequence[EncodedImage]) -> dict[EncodedImage, np.ndarray]:
    """Return the pixels of the images that can be decoded. Their sizes are read from their headers first."""
    accepted = []
    total_pixels = 0
    for encoded in images:
        with suppress(*_UNDECODABLE), _opened(encoded) as image:
            pixels = image.width * image.height
            if pixels <= MAX_TEXTURE_PIXELS and total_pixels + pixels <= MAX_DECODED_PIXELS:
                accepted.append(encoded)
                total_pixels += pixels

    shrink_factor = max(math.ceil(math.sqrt(total_pixels / MAX_KEPT_PIXELS)), 1)
    textures = {}
    for encoded in accepted:
        with suppress(*_UNDECODABLE), _opened(encoded) as image:
            textures[encoded] = np.array(image.convert("RGB").reduce(shrink_factor))
    return textures


@contextmanager
def _opened(encoded: EncodedImage) -> Iterator[Image.Image]:
    """Open an image without decoding it."""
    if isinstance(encoded, Path) and not encoded.is_file():
        raise FileNotFoundError(encoded)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Pillow warns of large images, which have their own limit here.
        with Image.open(encoded if isinstance(encoded, Path) else io.BytesIO(encoded), formats=_FORMATS) as image:
            yield image
