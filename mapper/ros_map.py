"""ROS map_server files: a YAML description and the image that it names."""

from __future__ import annotations

import logging
import math
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import cv2
import numpy as np
import yaml

from mapper.errors import InputError
from mapper.image_files import decode_image
from mapper.yaml_files import read_yaml_mapping

logger = logging.getLogger(__name__)

YAML_SUFFIXES = (".yaml", ".yml")
IMAGE_SUFFIXES = (".pgm", ".png", ".bmp", ".ppm", ".jpg", ".jpeg", ".tif", ".tiff")
_OCCUPIED_GREY, _UNKNOWN_GREY, _FREE_GREY = 0, 205, 254
# Unknown, 205, is an occupancy of 0.19608: any rounder threshold would turn it into free space.
_FREE_THRESHOLD = 0.196
_FLAGS = {"0": False, "false": False, "no": False, "1": True, "true": True, "yes": True}


@dataclass(frozen=True)
class RosMap:
    """`free` [y, x] at the file's own resolution; `origin` is the pose of the outer corner of pixel [0, 0]."""

    free: np.ndarray
    resolution_m: float
    origin: np.ndarray


def read_ros_map(path: Path, resolution_m: float | None = None) -> RosMap:
    """Read what a map marks free. `resolution_m` replaces the file's own."""
    if path.suffix.lower() not in YAML_SUFFIXES:
        raise InputError(f"{path}: not a ROS map. Name the map's .yaml file.")
    fields = {key.strip().lower(): value for key, value in read_yaml_mapping(path).items()}
    if not isinstance(fields.get("image"), str):
        raise InputError(f"{path}: not a ROS map, since it has no `image: FILE` line.")
    if resolution_m is None:
        resolution_m = _number(path, "resolution", fields.get("resolution"))
    if not 0 < resolution_m < math.inf:
        raise InputError(f"{path}: the resolution must be a positive number of metres a pixel, not {resolution_m}.")
    origin = fields.get("origin", [0, 0, 0])
    if not isinstance(origin, list) or len(origin) != 3:
        raise InputError(f"{path}: origin must be [x, y, yaw], not {origin!r:.60}.")
    free = _free_pixels(path, fields, _find_image(path, fields["image"]))
    return RosMap(free[::-1], resolution_m, np.array([_number(path, "origin", value) for value in origin]))


def write_ros_map(path: Path, free: np.ndarray, occupied: np.ndarray, resolution_m: float, origin: np.ndarray) -> None:
    """Write masks [y, x] as `path` and a PGM image of the same stem, in map_saver's greys."""
    if path.suffix.lower() not in YAML_SUFFIXES:
        raise InputError(f"{path}: a map's name must end in .yaml; its image is written beside it.")
    grey = np.full(free.shape, _UNKNOWN_GREY, np.uint8)
    grey[free], grey[occupied] = _FREE_GREY, _OCCUPIED_GREY
    image = path.with_suffix(".pgm")
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imencode(".pgm", grey[::-1])[1].tofile(image)
    fields = {
        "image": image.name,
        "resolution": float(resolution_m),
        "origin": [round(float(value), 6) for value in origin],
        "negate": 0,
        "occupied_thresh": 0.65,
        "free_thresh": _FREE_THRESHOLD,
    }
    text = yaml.safe_dump(fields, sort_keys=False, default_flow_style=None, allow_unicode=True)
    path.write_text(text, encoding="utf-8")


def _number(path: Path, key: str, text: Any) -> float:
    if text is None:
        raise InputError(f"{path}: the `{key}` line is missing.")
    try:
        value = float(text)
    except (TypeError, ValueError):
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{path}: {key} must be a number such as 0.05, not {text!r:.60}.")
    return value


def _find_image(path: Path, named: str) -> Path:
    if (path.parent / named).is_file():
        return path.parent / named
    # Maps get renamed and moved without their YAML being edited.
    for image in [*map(path.with_suffix, IMAGE_SUFFIXES), path.parent / PureWindowsPath(named).name]:
        if image.is_file():
            logger.warning("%s: its image %s is missing; using %s, which lies beside it.", path, named, image.name)
            return image
    raise InputError(f"{path}: its image {named} is missing, and no image named {path.stem} lies beside it.")


def _free_pixels(path: Path, fields: dict[str, Any], image: Path) -> np.ndarray:
    mode, negate = str(fields.get("mode", "trinary")).lower(), _FLAGS.get(str(fields.get("negate", 0)).lower())
    if mode not in ("trinary", "scale", "raw"):
        raise InputError(f"{path}: mode must be trinary, scale or raw, not {mode!r:.60}.")
    if negate is None:
        raise InputError(f"{path}: negate must be 0 or 1, not {fields['negate']!r:.60}.")
    threshold = _number(path, "free_thresh", fields.get("free_thresh", _FREE_THRESHOLD))
    if not 0 <= threshold <= 1:
        raise InputError(f"{path}: free_thresh must be between 0 and 1, not {threshold}.")
    grey, opaque = _read_grey(image)
    occupancy = grey / 100 if mode == "raw" else grey / 255 if negate else 1 - grey / 255
    return ((occupancy < threshold) | (occupancy == 0)) & (grey != _UNKNOWN_GREY) & opaque


def _read_grey(image: Path) -> tuple[np.ndarray, np.ndarray]:
    """Grey levels from 0 to 255, and which pixels are opaque."""
    pixels = decode_image(image)
    if pixels is None or pixels.dtype not in (np.uint8, np.uint16):
        raise InputError(f"{image}: not a whole 8-bit or 16-bit image (PGM or PNG).")
    if pixels.dtype == np.uint16:
        pixels = (pixels // 256).astype(np.uint8)
    channels = np.atleast_3d(pixels)
    return channels[..., :3].mean(axis=2, dtype=np.float32), (channels[..., 3:] == 255).all(axis=2)
