"""ROS map_server files: a YAML description and the image that it names."""

from __future__ import annotations

import logging
import math
import os
import unicodedata
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import cv2
import numpy as np
import yaml

from mapper.errors import InputError
from mapper.io.atomic import write_together
from mapper.io.image_files import IMAGE_SUFFIXES, has_exif_rotation, image_size, read_greys
from mapper.io.yaml_files import read_yaml_mapping

logger = logging.getLogger(__name__)

YAML_SUFFIXES = (".yaml", ".yml")
MAX_MAP_M2, MAX_MAP_SIDE_M = 250_000, 2000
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
    image: Path | None = None


def is_image(path: str | Path) -> bool:
    return Path(path).suffix.lower() in IMAGE_SUFFIXES


def check_map_size(path: Path, size_m: np.ndarray, hint: str) -> None:
    width_m, height_m = size_m.tolist()
    if width_m * height_m > MAX_MAP_M2 or max(width_m, height_m) > MAX_MAP_SIDE_M:
        raise InputError(
            f"{path}: it measures {width_m:,.0f} × {height_m:,.0f} m, and a scene may have {MAX_MAP_M2:,} m² and "
            f"{MAX_MAP_SIDE_M:,} m a side. {hint}"
        )


def read_ros_map(path: Path, resolution_m: float | None = None) -> RosMap:
    """Read what a map marks free, or what is white in a bare image. `resolution_m` replaces the file's own."""
    if is_image(path):
        if resolution_m is None:
            raise InputError(f"{path}: an image needs its metres a pixel: --resolution or ENV.RESOLUTION_M.")
        fields: dict[str, Any] = {"image": path.name}
    elif path.suffix.lower() in YAML_SUFFIXES:
        fields = {key.strip().lower(): value for key, value in read_yaml_mapping(path).items()}
    else:
        raise InputError(f"{path}: not a scene. Name a ROS map's .yaml file, an image, a mesh or a HouseExpo file.")
    if not isinstance(fields.get("image"), str):
        raise InputError(f"{path}: not a ROS map, since it has no `image: FILE` line.")
    if resolution_m is None:
        resolution_m = _number(path, "resolution", fields.get("resolution"))
    if not 0 < resolution_m < math.inf:
        raise InputError(f"{path}: the resolution must be a positive number of metres a pixel, not {resolution_m}.")
    origin = fields.get("origin", [0, 0, 0])
    if not isinstance(origin, list) or len(origin) != 3:
        raise InputError(f"{path}: origin must be [x, y, yaw], not {origin!r:.60}.")
    image = _find_image(path, fields["image"])
    check_map_size(path, resolution_m * np.array(image_size(image)), "Is its resolution in metres a pixel?")
    free = _free_pixels(path, fields, image)
    return RosMap(free[::-1], resolution_m, np.array([_number(path, "origin", value) for value in origin]), image)


def write_ros_map(path: Path, free: np.ndarray, occupied: np.ndarray, resolution_m: float, origin: np.ndarray) -> None:
    """Write masks [y, x] as `path` and a PGM image of the same stem, in map_saver's greys."""
    if path.suffix.lower() not in YAML_SUFFIXES:
        raise InputError(f"{path}: a map's name must end in .yaml; its image is written beside it.")
    grey = np.full(free.shape, _UNKNOWN_GREY, np.uint8)
    grey[free], grey[occupied] = _FREE_GREY, _OCCUPIED_GREY
    image = path.with_suffix(".pgm")
    fields = {
        "image": image.name,
        "resolution": float(resolution_m),
        "origin": [round(float(value), 6) for value in origin],
        "negate": 0,
        "occupied_thresh": 0.65,
        "free_thresh": _FREE_THRESHOLD,
    }
    text = yaml.safe_dump(fields, sort_keys=False, default_flow_style=None, allow_unicode=True)
    write_together({image: cv2.imencode(".pgm", grey[::-1])[1].tobytes(), path: text})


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
    for image in (path.parent / named, path.parent / named.replace("\\", "/")):
        if os.path.isfile(image):  # noqa: PTH113  (which a name that is too long does not trip)
            return image
    # Maps get renamed and moved without their YAML being edited, and come from systems that ignore letter case.
    beside = {_plain(file.name): file for file in path.parent.iterdir()}
    for name in [*(path.stem + suffix for suffix in IMAGE_SUFFIXES), PureWindowsPath(named).name]:
        if (image := beside.get(_plain(name), path.parent)).is_file():
            logger.warning("%s: its image %s is missing; using %s, which lies beside it.", path, named, image.name)
            return image
    raise InputError(f"{path}: its image {named} is missing, and no image named {path.stem} lies beside it.")


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()


def _free_pixels(path: Path, fields: dict[str, Any], image: Path) -> np.ndarray:
    mode, negate = str(fields.get("mode", "trinary")).lower(), _FLAGS.get(str(fields.get("negate", 0)).lower())
    if mode not in ("trinary", "scale", "raw"):
        raise InputError(f"{path}: mode must be trinary, scale or raw, not {mode!r:.60}.")
    if negate is None:
        raise InputError(f"{path}: negate must be 0 or 1, not {fields['negate']!r:.60}.")
    threshold = _number(path, "free_thresh", fields.get("free_thresh", _FREE_THRESHOLD))
    if not 0 <= threshold <= 1:
        raise InputError(f"{path}: free_thresh must be between 0 and 1, not {threshold}.")
    has_yaml = not is_image(path)
    if has_yaml and has_exif_rotation(image):
        logger.warning("%s: its EXIF orientation is not applied, since ROS's map servers do not apply it.", image)
    strips, hidden = [], False
    for grey, opaque in read_greys(image, as_stored=has_yaml):
        occupancy = grey / 100 if mode == "raw" else grey / 255 if negate else 1 - grey / 255
        strips.append(((occupancy < threshold) | (occupancy == 0)) & (grey != _UNKNOWN_GREY) & opaque)
        hidden |= not opaque.all()
    if hidden and not any(strip.any() for strip in strips):
        raise InputError(f"{image}: it has no free space, since transparent pixels are unknown. Make its floor white.")
    return np.vstack(strips)
