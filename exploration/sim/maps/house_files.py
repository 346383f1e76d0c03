"""HouseExpo's JSON files (Li et al.), whose "verts" are the outline of a house's free space, in metres."""

from __future__ import annotations

import json
from pathlib import Path

import numpy as np

from mapper.errors import InputError
from mapper.io.ros_map import RosMap, check_map_size
from mapper.io.text_files import MAX_TEXT_BYTES, read_bytes

_MOST_CORNERS = 20_000
_FINE_M, _COARSE_M, _FINE_UP_TO_M = 0.01, 0.05, 100


def is_house_file(path: Path) -> bool:
    """Judged by the text, so that a damaged one is reported and another program's JSON is passed over."""
    if path.suffix.lower() != ".json" or not path.is_file():
        return False
    with path.open("rb") as file:
        return b'"verts"' in file.read(MAX_TEXT_BYTES).replace(b"\0", b"")


def read_house(path: Path) -> RosMap:
    content = read_bytes(path)
    try:
        corners = np.array(json.loads(content)["verts"], float)
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
        corners = np.zeros(0)
    if corners.shape[1:] != (2,) or not 3 <= len(corners) <= _MOST_CORNERS or not np.isfinite(corners).all():
        raise InputError(f'{path}: damaged, or its "verts" are not 3 to {_MOST_CORNERS:,} points [x, y].')
    size_m = np.ptp(corners, axis=0)
    check_map_size(path, size_m, "Are its points in metres?")
    resolution_m = _FINE_M if size_m.max() <= _FINE_UP_TO_M else _COARSE_M
    origin = corners.min(axis=0) - 2 * _COARSE_M  # with a border, so that no free space is taken for the outdoors
    shape = np.ceil((size_m + 4 * _COARSE_M) / resolution_m).astype(int)[::-1]
    return RosMap(_inside((corners - origin) / resolution_m, shape), resolution_m, np.append(origin, 0))


def _inside(corners: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """The pixels whose centres are. OpenCV would fill all that the outline touches, and so thin the walls."""
    crossings = np.zeros(shape, bool)
    for (x0, y0), (x1, y1) in zip(corners - 0.5, np.roll(corners - 0.5, 1, axis=0)):
        if len(rows := np.arange(np.ceil(min(y0, y1)), max(y0, y1), dtype=int)):
            crossings[rows, np.ceil(x0 + (rows - y0) * (x1 - x0) / (y1 - y0)).astype(int)] ^= True
    return np.logical_xor.accumulate(crossings, axis=1)
