"""Finding scene files, and scenes from flat maps, in which all that is not free is solid."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from exploration.sim.maps.house_files import is_house_file
from exploration.sim.maps.outside import without_outside
from exploration.sim.meshes.files import is_mesh
from exploration.sim.scene import CELL_M, WALL_CM, Scene
from mapper.errors import InputError
from mapper.io.ros_map import YAML_SUFFIXES, RosMap, is_image
from mapper.io.text_files import MAX_TEXT_BYTES
from mapper.io.yaml_files import read_yaml_mapping

_SLACK = 1e-6  # in pixels: a cell that only shares an edge with a pixel does not hold it


def scene_from_ros_map(ros_map: RosMap, path: Path, outdoors: bool = False) -> Scene:
    """Resample to the simulator's cells. A cell is solid if any pixel in it is, so thin walls survive."""
    pixels_per_cell = CELL_M / ros_map.resolution_m
    free = np.ascontiguousarray(_all_in_cell(_all_in_cell(ros_map.free, pixels_per_cell).T, pixels_per_cell).T)
    if not free.any():
        raise InputError(f"{path}: the map has no free space. Check its resolution, negate and free_thresh.")
    if not outdoors:
        free = without_outside(free, path)
    return Scene.enclosing(~free * np.uint8(WALL_CM), origin=ros_map.origin)


def find_scene_files(path: Path, bare_images: bool = False) -> list[Path]:
    """The file itself, or the scenes in a folder and all below it, in order of their paths.

    With `bare_images`, those count too, in folders that hold no ROS map and no results.
    """
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise InputError(f"{path}: no such scene file or folder.")
    files = list(_files_below(path, set()))
    # Scans come with a second, labelled mesh, which habitat-sim finds by itself.
    meshes = {file for file in files if is_mesh(file) and not file.stem.lower().endswith("semantic")}
    scenes = meshes | set(filter(_is_map, files)) | set(filter(is_house_file, files))
    if bare_images:
        taken, results = {one.parent for one in scenes}, {one.parent for one in files if one.name == "summary.json"}
        scenes |= {
            one for one in files if is_image(one) and one.parent not in taken and results.isdisjoint(one.parents)
        }
    if not scenes:
        hint = " Its images need --resolution, in metres a pixel." * (not bare_images and any(map(is_image, files)))
        hint += " An episode file must be named itself." * any(one.name.endswith(".json.gz") for one in files)
        raise InputError(
            f"{path}: no ROS map (a .yaml file that names an image), mesh or HouseExpo file is in or below it.{hint}"
        )
    return sorted(scenes)


def _files_below(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """Through links, but into no folder twice. What is hidden is passed over: macOS's ._NAME, and editors' copies."""
    visited.add(folder.resolve())
    for entry in sorted(folder.iterdir(), key=lambda one: (one.is_symlink(), one)):
        if entry.name.startswith("."):
            continue
        if entry.is_file():
            yield entry
        elif entry.is_dir() and entry.resolve() not in visited and not folder.resolve().is_relative_to(entry.resolve()):
            yield from _files_below(entry, visited)


def _is_map(path: Path) -> bool:
    # A map beside a trajectory is one that an agent made.
    return (
        path.suffix.lower() in YAML_SUFFIXES and _names_an_image(path) and not (path.parent / "trajectory.csv").exists()
    )


def _names_an_image(path: Path) -> bool:
    """Judged by the text, so that a damaged map is reported and another program's YAML is passed over."""
    with path.open("rb") as file:
        text = file.read(MAX_TEXT_BYTES).replace(b"\0", b"").lower()  # without its zeros, UTF-16 reads as ASCII
    if not all(re.search(rb"\b%s\W*:" % keys, text) for keys in (b"image", b"(resolution|origin|free_thresh)")):
        return False
    with suppress(InputError):
        return "image" in (key.strip().lower() for key in read_yaml_mapping(path))
    return True


def _all_in_cell(free: np.ndarray, pixels_per_cell: float) -> np.ndarray:
    """Along the first axis: whether every pixel that a cell overlaps is free."""
    edges = np.arange(int(len(free) / pixels_per_cell + _SLACK) + 1) * pixels_per_cell
    first = np.floor(edges[:-1] + _SLACK).astype(int)
    last = np.minimum(np.ceil(edges[1:] - _SLACK).astype(int), len(free)) - 1
    result = free[first]
    for offset in range(1, math.ceil(pixels_per_cell) + 1 if len(first) else 0):
        result &= free[np.minimum(first + offset, last)]
    return result
