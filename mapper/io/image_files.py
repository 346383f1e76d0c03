"""Reading map images and depth images. An image that is too large is refused before any pixel is decoded."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from mapper.errors import InputError

IMAGE_SUFFIXES = (".pgm", ".png", ".bmp", ".ppm", ".pbm", ".jpg", ".jpeg", ".gif", ".tif", ".tiff")
MAX_MAP_PIXELS = 1_000_000_000
MAX_DEPTH_PIXELS = 50_000_000

# Some of Pillow's other formats start external programs.
_FORMATS = ("PPM", "PNG", "BMP", "JPEG", "GIF", "TIFF")
_PIXELS_PER_STRIP = 4_000_000
# The EXIF orientation 1 means "as stored". The others turn or mirror the image.
_TRANSFORMING_ORIENTATIONS = range(2, 9)
_OPAQUE_ALPHA = 255


class GreyStrip(NamedTuple):
    """Consecutive rows of an image.

    Attributes:
        grey: Grey levels [row, column] from 0 (black) to 255 (white).
        opaque: Which pixels [row, column] are fully opaque.
    """

    grey: np.ndarray
    opaque: np.ndarray


def image_size(path: Path) -> tuple[int, int]:
    """Return an image's width and height, without decoding any pixel."""
    with _open_image(path, MAX_MAP_PIXELS) as image:
        return image.size


def has_exif_rotation(path: Path) -> bool:
    """Return whether a viewer shows the image turned or mirrored, compared with `read_greys(path, as_stored=True)`."""
    with _open_image(path, MAX_MAP_PIXELS) as image:
        # Pillow turns a TIFF in any case. And it would decode all of a PNG to look for EXIF data at its end.
        if image.format == "TIFF" or "exif" not in image.info:
            return False
        return image.getexif().get(ExifTags.Base.Orientation) in _TRANSFORMING_ORIENTATIONS


def read_greys(path: Path, as_stored: bool = False) -> Iterator[GreyStrip]:
    """Yield an image's grey levels in strips from the top down, so that converting a large map takes little memory.

    The image is turned as its EXIF orientation says, which is how viewers show it, unless `as_stored` is set.
    """
    with _open_image(path, MAX_MAP_PIXELS) as image:
        image.load()
        if not as_stored:
            ImageOps.exif_transpose(image, in_place=True)
        if image.mode == "F":
            raise InputError(f"{path}: its pixels are floating-point numbers. Save it with 8 or 16 bits.")
        rows_per_strip = max(_PIXELS_PER_STRIP // image.width, 1)
        for top in range(0, image.height, rows_per_strip):
            bottom = min(top + rows_per_strip, image.height)
            yield _to_greys(image.crop((0, top, image.width, bottom)))


def read_depth_image(path: Path) -> np.ndarray:
    """Return a depth image as uint16 [height, width].

    Its EXIF orientation is not applied, since a camera's intrinsics describe the pixels as they are stored.
    """
    # Pillow only checks the size. OpenCV decodes the image, because Pillow would stretch a PGM to its full range.
    with _open_image(path, MAX_DEPTH_PIXELS):
        pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None or pixels.dtype != np.uint16 or pixels.ndim != 2:
        raise InputError(f"{path}: not a whole 16-bit image with one channel, as a depth image must be.")
    return pixels


def _to_greys(image: Image.Image) -> GreyStrip:
    """Convert an image of any mode. Colours are averaged, as ROS's map server does."""
    has_16_bits = image.mode.startswith("I")
    is_plain_grey = image.mode == "L" and not image.has_transparency_data
    if has_16_bits or is_plain_grey:
        levels = np.asarray(image)
        transparent_level = image.info.get("transparency", -1)
        return GreyStrip(grey=levels >> 8 if has_16_bits else levels, opaque=levels != transparent_level)
    rgba = np.asarray(image.convert("RGBA"))
    colours = rgba[..., :3]
    alpha = rgba[..., 3]
    return GreyStrip(grey=colours.mean(axis=2, dtype=np.float32), opaque=alpha == _OPAQUE_ALPHA)


@contextmanager
def _open_image(path: Path, max_pixels: int) -> Iterator[Image.Image]:
    """Open an image without decoding it. Decoding errors within the `with` block become an InputError."""
    # Pillow's own limit is too low for the map of a large building, so `max_pixels` takes its place.
    pillow_limit = Image.MAX_IMAGE_PIXELS
    Image.MAX_IMAGE_PIXELS = None
    try:
        with path.open("rb") as file:
            try:
                image = Image.open(file, formats=_FORMATS)
                if image.width * image.height > max_pixels:
                    raise InputError(f"{path}: {image.width:,} × {image.height:,} pixels; it may have {max_pixels:,}.")
                yield image
            except InputError:
                raise
            except (OSError, ValueError, SyntaxError, EOFError, cv2.error):
                raise InputError(f"{path}: not a whole image (PGM, PNG, BMP, JPEG, GIF or TIFF).") from None
    finally:
        Image.MAX_IMAGE_PIXELS = pillow_limit
