"""Reading image files. Their size is known, and can be refused, before any pixel is unpacked."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from mapper.errors import InputError

IMAGE_SUFFIXES = (".pgm", ".png", ".bmp", ".ppm", ".pbm", ".jpg", ".jpeg", ".gif", ".tif", ".tiff")
MAX_MAP_PIXELS, MAX_DEPTH_PIXELS = 1_000_000_000, 50_000_000
_FORMATS = ("PPM", "PNG", "BMP", "JPEG", "GIF", "TIFF")  # others of Pillow's start programs
_STRIP_PIXELS = 4_000_000


def image_size(path: Path) -> tuple[int, int]:
    """Return the width and height, without unpacking any pixel."""
    with _opened(path, MAX_MAP_PIXELS) as image:
        return image.size


def has_exif_rotation(path: Path) -> bool:
    """Return whether a viewer shows the image turned or mirrored, compared with `read_greys(path, as_stored=True)`."""
    with _opened(path, MAX_MAP_PIXELS) as image:
        # Pillow turns a TIFF in any case. And it would unpack all of a PNG to look for EXIF data at its end.
        if image.format == "TIFF" or "exif" not in image.info:
            return False
        return image.getexif().get(ExifTags.Base.Orientation) in range(2, 9)


def read_greys(path: Path, as_stored: bool = False) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield levels from 0 to 255 and which pixels are opaque, in strips from the top, so that a large map stays small.

    The image is turned as its EXIF orientation says, which is how viewers show it, unless `as_stored` is set.
    """
    with _opened(path, MAX_MAP_PIXELS) as image:
        image.load()
        if not as_stored:
            ImageOps.exif_transpose(image, in_place=True)
        rows = max(_STRIP_PIXELS // image.width, 1)
        for top in range(0, image.height, rows):
            strip = image.crop((0, top, image.width, min(top + rows, image.height)))
            if strip.mode == "F":
                raise InputError(f"{path}: its pixels are floating-point numbers. Save it with 8 or 16 bits.")
            if strip.mode.startswith("I") or (strip.mode == "L" and not strip.has_transparency_data):
                levels = np.asarray(strip)
                yield levels >> 8 * (strip.mode != "L"), levels != strip.info.get("transparency", -1)
            else:
                channels = np.asarray(strip.convert("RGBA"))
                yield channels[..., :3].mean(axis=2, dtype=np.float32), channels[..., 3] == 255


def read_depth_image(path: Path) -> np.ndarray:
    """Return uint16 [height, width]. EXIF orientation is not applied, since intrinsics describe the stored pixels."""
    # OpenCV decodes it, because Pillow would stretch a PGM to its full range.
    with _opened(path, MAX_DEPTH_PIXELS):
        pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None or pixels.dtype != np.uint16 or pixels.ndim != 2:
        raise InputError(f"{path}: not a whole 16-bit image with one channel, as a depth image must be.")
    return pixels


@contextmanager
def _opened(path: Path, most_pixels: int) -> Iterator[Image.Image]:
    usual, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        with path.open("rb") as file:
            try:
                image = Image.open(file, formats=_FORMATS)
                if image.width * image.height > most_pixels:
                    raise InputError(f"{path}: {image.width:,} × {image.height:,} pixels; it may have {most_pixels:,}.")
                yield image
            except InputError:
                raise
            except (OSError, ValueError, SyntaxError, EOFError, cv2.error):
                raise InputError(f"{path}: not a whole image (PGM, PNG, BMP, JPEG, GIF or TIFF).") from None
    finally:
        Image.MAX_IMAGE_PIXELS = usual
