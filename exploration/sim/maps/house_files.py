"""HouseExpo's JSON files (Li et al.), whose "verts" are the outline of a house's free space, in metres."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from mapper.errors import InputError
from mapper.io.ros_map import RosMap, check_map_size
from mapper.io.text_files import MAX_TEXT_BYTES, parse_json, read_bytes

_MIN_CORNERS = 3
_MAX_CORNERS = 20_000

# A house is drawn with the fine pixels, unless it is so large that those would take too much memory.
_FINE_RESOLUTION_M = 0.01
_COARSE_RESOLUTION_M = 0.05
_MAX_FINE_SIZE_M = 100
# A solid border keeps the house's free space from being taken for the outdoors.
_BORDER_M = 0.1


def is_house_file(path: Path) -> bool:
    """Return whether a file is meant to be a HouseExpo house.

    This looks at the text without parsing it, so that a damaged house is reported later, and another program's JSON is
    passed over.
    """
    if path.suffix.lower() != ".json" or not path.is_file():
        return False
    with path.open("rb") as file:
        return b'"verts"' in file.read(MAX_TEXT_BYTES).replace(b"\0", b"")  # without its zeros, UTF-16 reads as ASCII


def read_house(path: Path) -> RosMap:
    """Return a HouseExpo house as a map in the file's own frame, which is free inside the house's outline."""
    corners_m = _read_outline(path)
    size_m = np.ptp(corners_m, axis=0)
    check_map_size(path, size_m, "Are its points in metres?")
    resolution_m = _FINE_RESOLUTION_M if size_m.max() <= _MAX_FINE_SIZE_M else _COARSE_RESOLUTION_M
    origin_m = corners_m.min(axis=0) - _BORDER_M
    width, height = np.ceil((size_m + 2 * _BORDER_M) / resolution_m).astype(int)
    free = _fill_polygon((corners_m - origin_m) / resolution_m, (height, width))
    return RosMap(free, resolution_m, np.append(origin_m, 0))


def _read_outline(path: Path) -> np.ndarray:
    """Return the corners [corner, (x, y)] of a house's outline."""
    content = parse_json(read_bytes(path), path)
    message = f'{path}: its "verts" are not {_MIN_CORNERS} to {_MAX_CORNERS:,} points [x, y].'
    try:
        corners = np.array(content["verts"], float)
    except (ValueError, KeyError, TypeError, OverflowError):
        raise InputError(message) from None
    if corners.shape[1:] != (2,) or not _MIN_CORNERS <= len(corners) <= _MAX_CORNERS or not np.isfinite(corners).all():
        raise InputError(message)
    return corners


def _fill_polygon(corners: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Return a mask of the pixels whose centres lie inside a polygon, by the even-odd rule. Corners are in pixels.

    OpenCV would fill every pixel that the outline touches, and so make the walls thinner.
    """
    from_centres = corners - 0.5
    crossings = np.zeros(shape, bool)
    for (x0, y0), (x1, y1) in zip(from_centres, np.roll(from_centres, 1, axis=0)):
        rows = np.arange(np.ceil(min(y0, y1)), max(y0, y1), dtype=int)
        if len(rows):
            columns = np.ceil(x0 + (rows - y0) * (x1 - x0) / (y1 - y0)).astype(int)
            crossings[rows, columns] ^= True
    return np.logical_xor.accumulate(crossings, axis=1)
