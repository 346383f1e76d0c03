"""Scenes from files: ROS maps, in which all that is not free is solid."""

from __future__ import annotations

import math
import re
from pathlib import Path

import numpy as np

from exploration.sim.meshes.files import is_mesh
from exploration.sim.scene import CELL_M, WALL_CM, Scene, check_scene_size
from mapper.errors import InputError
from mapper.ros_map import YAML_SUFFIXES, RosMap
from mapper.yaml_files import MAX_YAML_BYTES

_SLACK = 1e-6  # in pixels: a cell that only shares an edge with a pixel does not hold it


def scene_from_ros_map(ros_map: RosMap, path: Path) -> Scene:
    """Resample to the simulator's cells. A cell is solid if any pixel in it is, so thin walls survive."""
    check_scene_size(
        path, np.array(ros_map.free.shape[::-1]) * ros_map.resolution_m, "Is its resolution in metres a pixel?"
    )
    pixels_per_cell = CELL_M / ros_map.resolution_m
    free = _all_in_cell(_all_in_cell(ros_map.free, pixels_per_cell).T, pixels_per_cell).T
    if not free.any():
        raise InputError(f"{path}: the map has no free space. Check its resolution, negate and free_thresh.")
    return Scene.enclosing(np.ascontiguousarray(~free) * np.uint8(WALL_CM), origin=ros_map.origin)


def find_scene_files(path: Path) -> list[Path]:
    """The file itself, or the ROS maps and meshes in a folder and all below it, in order of their paths."""
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise InputError(f"{path}: no such scene file or folder.")
    # macOS leaves a binary ._NAME beside each file that it copies to a foreign disk.
    files = [file for file in sorted(path.rglob("*")) if file.is_file() and not file.name.startswith("._")]
    # Scans come with a second, labelled mesh, which habitat-sim finds by itself.
    meshes = {file for file in files if is_mesh(file) and not file.stem.lower().endswith("semantic")}
    if not (scenes := [file for file in files if file in meshes or _is_map(file)]):
        raise InputError(f"{path}: no ROS map (a .yaml file that names an image) and no mesh in or below this folder.")
    return scenes


def _is_map(path: Path) -> bool:
    # A map beside a trajectory is one that an agent made.
    return (
        path.suffix.lower() in YAML_SUFFIXES and _names_an_image(path) and not (path.parent / "trajectory.csv").exists()
    )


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
