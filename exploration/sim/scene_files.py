"""Scenes from files: ROS maps, in which all that is not free is solid."""

from __future__ import annotations

import math
import re
from pathlib import Path

import numpy as np

from exploration.sim.scene import CELL_M, WALL_CM, Scene
from mapper.errors import InputError
from mapper.ros_map import YAML_SUFFIXES, RosMap
from mapper.yaml_files import MAX_YAML_BYTES

MAX_SCENE_M2 = 250_000
_SLACK = 1e-6  # in pixels: a cell that only shares an edge with a pixel does not hold it


def scene_from_ros_map(ros_map: RosMap, path: Path) -> Scene:
    """Resample to the simulator's cells. A cell is solid if any pixel in it is, so thin walls survive."""
    height_m, width_m = np.array(ros_map.free.shape) * ros_map.resolution_m
    if height_m * width_m > MAX_SCENE_M2:
        raise InputError(
            f"{path}: the map measures {width_m:,.0f} × {height_m:,.0f} m, more than the {MAX_SCENE_M2:,} m² that a "
            "scene may have. Is its resolution in metres a pixel?"
        )
    pixels_per_cell = CELL_M / ros_map.resolution_m
    free = _all_in_cell(_all_in_cell(ros_map.free, pixels_per_cell).T, pixels_per_cell).T
    if not free.any():
        raise InputError(f"{path}: the map has no free space. Check its resolution, negate and free_thresh.")
    return Scene.enclosing(np.ascontiguousarray(~free) * np.uint8(WALL_CM), origin=ros_map.origin)


def find_scene_files(path: Path) -> list[Path]:
    """The file itself, or the ROS maps in a folder and all below it, in order of their paths."""
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise InputError(f"{path}: no such scene file or folder.")
    described = (file for file in sorted(path.rglob("*")) if file.suffix.lower() in YAML_SUFFIXES and file.is_file())
    # macOS leaves a binary ._NAME beside each file that it copies to a foreign disk.
    described = (file for file in described if not file.name.startswith("._"))
    # A map beside a trajectory is one that an agent made.
    files = [file for file in described if _names_an_image(file) and not (file.parent / "trajectory.csv").exists()]
    if not files:
        raise InputError(f"{path}: no ROS map (a .yaml file that names an image) in this folder or below it.")
    return files


def _names_an_image(path: Path) -> bool:
    """Judged by the text, so that a damaged map is reported and another program's YAML is passed over."""
    with path.open("rb") as file:
        text = file.read(MAX_YAML_BYTES).replace(b"\0", b"").lower()  # without its zeros, UTF-16 reads as ASCII
    return all(re.search(rb"\b%s\W*:" % keys, text) for keys in (b"image", b"(resolution|origin|free_thresh)"))


def _all_in_cell(free: np.ndarray, pixels_per_cell: float) -> np.ndarray:
    """Along the first axis: whether every pixel that a cell overlaps is free."""
    edges = np.arange(int(len(free) / pixels_per_cell + _SLACK) + 1) * pixels_per_cell
    first = np.floor(edges[:-1] + _SLACK).astype(int)
    last = np.minimum(np.ceil(edges[1:] - _SLACK).astype(int), len(free)) - 1
    result = free[first]
    for offset in range(1, math.ceil(pixels_per_cell) + 1 if len(first) else 0):
        result &= free[np.minimum(first + offset, last)]
    return result
