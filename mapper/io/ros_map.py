"""Reading and writing the maps of ROS's map_server: a YAML description, and the image that it names."""

from __future__ import annotations

import logging
import math
import os
import unicodedata
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import cv2
import numpy as np
import yaml

from mapper.errors import InputError
from mapper.io.atomic import write_together
from mapper.io.image_files import IMAGE_SUFFIXES, has_exif_rotation, image_size, read_greys
from mapper.io.yaml_files import read_yaml_mapping

logger = logging.getLogger(__name__)

YAML_SUFFIXES = (".yaml", ".yml")
MAX_MAP_M2 = 250_000
MAX_MAP_SIDE_M = 2000

# The grey levels that ROS's map_saver writes. Occupied is 0.
_UNKNOWN_GREY = 205
_FREE_GREY = 254
# The unknown grey is an occupancy of 0.19608, so any rounder threshold would turn it into free space.
_FREE_THRESHOLD = 0.196
_OCCUPIED_THRESHOLD = 0.65
_MODES = ("trinary", "scale", "raw")
_BOOLEANS = {"0": False, "false": False, "no": False, "1": True, "true": True, "yes": True}


@dataclass(frozen=True)
class RosMap:
    """The free space of a map file, at the file's own resolution.

    Attributes:
        free: Which pixels [y, x] are free. Row 0 is the bottom row of the image.
        resolution_m: The side of a pixel.
        origin: The pose (x, y, yaw) of the outer corner of pixel [0, 0].
        image: The image file that the pixels came from, if there is one.
    """

    free: np.ndarray
    resolution_m: float
    origin: np.ndarray
    image: Path | None = None


class _PixelRule(NamedTuple):
    """The fields of a map's description that say which grey levels are free."""

    mode: str
    negate: bool
    free_threshold: float

    def is_free(self, grey: np.ndarray) -> np.ndarray:
        """Return which grey levels are free. The unknown grey never is, whatever the threshold says."""
        if grey.dtype == np.uint8:
            return cv2.LUT(grey, self.is_free(np.arange(256)).view(np.uint8)).view(bool)
        if self.mode == "raw":
            occupancy = grey / 100
        elif self.negate:
            occupancy = grey / 255
        else:
            occupancy = 1 - grey / 255
        return ((occupancy < self.free_threshold) | (occupancy == 0)) & (grey != _UNKNOWN_GREY)


def is_image(path: str | Path) -> bool:
    """Return whether a file's name ends like that of an image."""
    return Path(path).suffix.lower() in IMAGE_SUFFIXES


def check_map_size(path: Path, size_m: np.ndarray, hint: str) -> None:
    """Raise an InputError, which ends with `hint`, if a map of `size_m` (width, height) is too large for a scene."""
    width_m, height_m = size_m.tolist()
    if width_m * height_m > MAX_MAP_M2 or max(width_m, height_m) > MAX_MAP_SIDE_M:
        raise InputError(
            f"{path}: it measures {width_m:,.0f} × {height_m:,.0f} m, and a scene may have {MAX_MAP_M2:,} m² and "
            f"{MAX_MAP_SIDE_M:,} m a side. {hint}"
        )


def read_ros_map(path: Path, resolution_m: float | None = None) -> RosMap:
    """Read the free space of a ROS map, or the white pixels of an image that has no description.

    Args:
        path: A map's YAML file, or an image.
        resolution_m: The side of a pixel. It replaces the description's own, and an image alone needs it.

    Returns:
        The free pixels, and where they lie.

    Raises:
        InputError: If the description or the image is missing, damaged or too large.
    """
    if is_image(path) and resolution_m is None:
        raise InputError(f"{path}: an image needs its metres a pixel: --resolution or ENV.RESOLUTION_M.")
    description = _read_description(path)

    if resolution_m is None:
        resolution_m = _parse_number(path, "resolution", description.get("resolution"))
    if not 0 < resolution_m < math.inf:
        raise InputError(f"{path}: the resolution must be a positive number of metres a pixel, not {resolution_m}.")
    origin = _parse_origin(path, description.get("origin", [0, 0, 0]))

    image = _find_image(path, description["image"])
    check_map_size(path, resolution_m * np.array(image_size(image)), "Is its resolution in metres a pixel?")
    free = _read_free_pixels(image, _parse_pixel_rule(path, description), has_description=not is_image(path))
    return RosMap(free=free[::-1], resolution_m=resolution_m, origin=origin, image=image)


def write_ros_map(path: Path, free: np.ndarray, occupied: np.ndarray, resolution_m: float, origin: np.ndarray) -> None:
    """Write a ROS map, in the grey levels that map_saver uses. Either both of its files are replaced or neither is.

    Args:
        path: The YAML file. A PGM image with the same stem is written beside it.
        free: Which cells [y, x] are free.
        occupied: Which cells [y, x] are occupied. Those in neither mask are unknown.
        resolution_m: The side of a cell.
        origin: The pose (x, y, yaw) of the outer corner of cell [0, 0].
    """
    write_together(ros_map_files(path, free, occupied, resolution_m, origin))


def ros_map_files(
    path: Path, free: np.ndarray, occupied: np.ndarray, resolution_m: float, origin: np.ndarray
) -> dict[Path, bytes]:
    """Return the content of the two files that `write_ros_map` writes, by their paths."""
    if path.suffix.lower() not in YAML_SUFFIXES:
        raise InputError(f"{path}: a map's name must end in .yaml; its image is written beside it.")
    # Arithmetic is several times faster than assigning through the masks.
    grey = (_UNKNOWN_GREY + free * np.uint8(_FREE_GREY - _UNKNOWN_GREY)) * ~occupied
    _, encoded = cv2.imencode(".pgm", grey[::-1])

    image = path.with_suffix(".pgm")
    description = {
        "image": image.name,
        "resolution": float(resolution_m),
        "origin": [round(float(value), 6) for value in origin],
        "negate": 0,
        "occupied_thresh": _OCCUPIED_THRESHOLD,
        "free_thresh": _FREE_THRESHOLD,
    }
    text = yaml.safe_dump(description, sort_keys=False, default_flow_style=None, allow_unicode=True)
    return {image: encoded.tobytes(), path: text.encode()}


def _read_description(path: Path) -> dict[str, Any]:
    """Return the fields of a map's YAML file by their lower-case names. An image alone describes only itself."""
    if is_image(path):
        return {"image": path.name}
    if path.suffix.lower() not in YAML_SUFFIXES:
        raise InputError(f"{path}: not a scene. Name a ROS map's .yaml file, an image, a mesh or a HouseExpo file.")
    description = {key.strip().lower(): value for key, value in read_yaml_mapping(path).items()}
    if not isinstance(description.get("image"), str):
        raise InputError(f"{path}: not a ROS map, since it has no `image: FILE` line.")
    return description


def _parse_number(path: Path, key: str, text: Any) -> float:
    if text is None:
        raise InputError(f"{path}: the `{key}` line is missing.")
    try:
        value = float(text)
    except (TypeError, ValueError):
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{path}: {key} must be a number such as 0.05, not {text!r:.60}.")
    return value


def _parse_origin(path: Path, origin: Any) -> np.ndarray:
    if not isinstance(origin, list) or len(origin) != 3:
        raise InputError(f"{path}: origin must be [x, y, yaw], not {origin!r:.60}.")
    return np.array([_parse_number(path, "origin", value) for value in origin])


def _parse_pixel_rule(path: Path, description: dict[str, Any]) -> _PixelRule:
    mode = str(description.get("mode", "trinary")).lower()
    if mode not in _MODES:
        raise InputError(f"{path}: mode must be trinary, scale or raw, not {mode!r:.60}.")
    negate = _BOOLEANS.get(str(description.get("negate", 0)).lower())
    if negate is None:
        raise InputError(f"{path}: negate must be 0 or 1, not {description['negate']!r:.60}.")
    free_threshold = _parse_number(path, "free_thresh", description.get("free_thresh", _FREE_THRESHOLD))
    if not 0 <= free_threshold <= 1:
        raise InputError(f"{path}: free_thresh must be between 0 and 1, not {free_threshold}.")
    return _PixelRule(mode=mode, negate=negate, free_threshold=free_threshold)


def _find_image(path: Path, image_name: str) -> Path:
    """Return the image that the description at `path` names or, with a warning, the likeliest one beside it."""
    for name in (image_name, image_name.replace("\\", "/")):
        # `Path.is_file` would raise on a name that is too long.
        if os.path.isfile(path.parent / name):  # noqa: PTH113
            return path.parent / name

    # Maps get renamed and moved without their YAML being edited, and come from systems that ignore letter case.
    neighbours = {_comparable_name(file.name): file for file in path.parent.iterdir()}
    candidates = [path.stem + suffix for suffix in IMAGE_SUFFIXES]
    candidates.append(PureWindowsPath(image_name).name)
    for name in candidates:
        image = neighbours.get(_comparable_name(name))
        if image is not None and image.is_file():
            logger.warning("%s: its image %s is missing; using %s, which lies beside it.", path, image_name, image.name)
            return image
    raise InputError(f"{path}: its image {image_name} is missing, and no image named {path.stem} lies beside it.")


def _comparable_name(name: str) -> str:
    """Return a file name without the differences in letter case and accents' encoding that file systems make."""
    return unicodedata.normalize("NFC", name).lower()


def _read_free_pixels(image: Path, rule: _PixelRule, has_description: bool) -> np.ndarray:
    """Return which pixels [row, column] are free, from the top row down. Transparent pixels are unknown."""
    if has_description and has_exif_rotation(image):
        logger.warning("%s: its EXIF orientation is not applied, since ROS's map servers do not apply it.", image)
    free_strips = []
    has_transparency = False
    for strip in read_greys(image, as_stored=has_description):
        free_strips.append(rule.is_free(strip.grey) & strip.opaque)
        has_transparency |= not strip.opaque.all()
    free = np.vstack(free_strips)
    if has_transparency and not free.any():
        raise InputError(f"{image}: it has no free space, since transparent pixels are unknown. Make its floor white.")
    return free
