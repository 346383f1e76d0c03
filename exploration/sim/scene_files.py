"""Finding the scene files in a folder: ROS maps, meshes, Habitat's scenes, HouseExpo houses and bare images."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from exploration.sim.maps.house_files import is_house_file
from exploration.sim.meshes.files import is_mesh, is_scene_instance
from exploration.sim.meshes.formats.scene_dataset import DATASET_ENDING, SceneDataset
from mapper.errors import InputError
from mapper.io.ros_map import YAML_SUFFIXES, is_image
from mapper.io.text_files import MAX_TEXT_BYTES
from mapper.io.yaml_files import read_yaml_mapping

_IMAGE_KEY = re.compile(rb"\bimage\W*:")
_OTHER_MAP_KEY = re.compile(rb"\b(resolution|origin|free_thresh)\W*:")

# These mark the folder of an evaluation and of one of its episodes, whose pictures and maps are not scenes.
_EVALUATION_FILE = "summary.json"
_EPISODE_FILE = "trajectory.csv"


def find_scene_files(path: Path, bare_images: bool = False) -> list[Path]:
    """Return the scene files that a path stands for.

    Args:
        path: A file, which stands for itself, or a folder, which stands for the scenes in it and below it. One of
            Habitat's scene dataset configs stands for the scenes that it lists.
        bare_images: Whether images count too, if they lie beside no other kind of scene and in no evaluation.

    Returns:
        The files, in the order of their paths.

    Raises:
        InputError: If there is none.
    """
    if path.is_file():
        return _dataset_scenes(path) if path.name.endswith(DATASET_ENDING) else [path]
    if not path.is_dir():
        raise InputError(f"{path}: no such scene file or folder.")
    files = list(_files_below(path, visited=set()))
    scenes = {file for file in files if _is_scene_mesh(file) or _is_scene_map(file) or is_house_file(file)}
    scenes -= _parts_of_scenes(files)
    if bare_images:
        scenes |= _bare_images(files, other_scenes=scenes)
    if not scenes:
        raise InputError(_no_scenes_message(path, files, bare_images))
    return sorted(scenes)


def _dataset_scenes(config: Path) -> list[Path]:
    """Return the scene instances that a scene dataset config lists, or else its stages, as a dataset of scans has."""
    dataset = SceneDataset(config)
    scenes = dataset.scene_instances() or [file for file in dataset.stage_meshes() if _is_scene_mesh(file)]
    if not scenes:
        raise InputError(f"{config}: its paths lead to no scene instance and to no mesh of a stage.")
    return scenes


def _parts_of_scenes(files: list[Path]) -> set[Path]:
    """Return the meshes of those scene datasets that have scene instances. They are only stages and furniture."""
    above_instances = {folder for file in files if is_scene_instance(file) for folder in file.parents}
    dataset_folders = {file.parent for file in files if file.name.endswith(DATASET_ENDING)} & above_instances
    meshes = [file for file in files if is_mesh(file) and not is_scene_instance(file)]
    return {mesh for mesh in meshes if not dataset_folders.isdisjoint(mesh.parents)}


def _files_below(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """Yield the files in a folder and below it, through links, but from no folder twice or from one further up.

    Hidden files are passed over, such as macOS's ._NAME files and the copies that editors keep.
    """
    visited.add(folder.resolve())
    # Links come last, so that a folder is found under its own name first.
    for entry in sorted(folder.iterdir(), key=lambda entry: (entry.is_symlink(), entry)):
        if entry.name.startswith("."):
            continue
        if entry.is_file():
            yield entry
        elif entry.is_dir():
            leads_up = folder.resolve().is_relative_to(entry.resolve())
            if entry.resolve() not in visited and not leads_up:
                yield from _files_below(entry, visited)


def _is_scene_mesh(path: Path) -> bool:
    """Return whether a file is a mesh, other than the second, labelled one that a scan comes with.

    habitat-sim finds that one by itself.
    """
    return is_mesh(path) and not path.stem.lower().endswith("semantic")


def _is_scene_map(path: Path) -> bool:
    """Return whether a file is a ROS map, other than one that an agent made, which lies beside its trajectory."""
    return path.suffix.lower() in YAML_SUFFIXES and _names_an_image(path) and not (path.parent / _EPISODE_FILE).exists()


def _names_an_image(path: Path) -> bool:
    """Return whether a YAML file is meant to be a ROS map.

    This looks at the text first, so that a damaged map is reported later, and another program's YAML is passed over.
    """
    with path.open("rb") as file:
        text = file.read(MAX_TEXT_BYTES).replace(b"\0", b"").lower()  # without its zeros, UTF-16 reads as ASCII
    if not (_IMAGE_KEY.search(text) and _OTHER_MAP_KEY.search(text)):
        return False
    try:
        keys = read_yaml_mapping(path)
    except InputError:
        return True
    return any(key.strip().lower() == "image" for key in keys)


def _bare_images(files: list[Path], other_scenes: set[Path]) -> set[Path]:
    """Return the images among some files that lie beside no other kind of scene, and in no evaluation."""
    scene_folders = {scene.parent for scene in other_scenes}
    evaluation_folders = {file.parent for file in files if file.name == _EVALUATION_FILE}
    images = [file for file in files if is_image(file) and file.parent not in scene_folders]
    return {image for image in images if evaluation_folders.isdisjoint(image.parents)}


def _no_scenes_message(folder: Path, files: list[Path], bare_images: bool) -> str:
    """Return the error for a folder without scenes, with a hint about any files that the user may have meant."""
    message = f"{folder}: no ROS map (a .yaml file that names an image), mesh or HouseExpo file is in or below it."
    if not bare_images and any(is_image(file) for file in files):
        message += " Its images need --resolution, in metres a pixel."
    if any(file.name.endswith(".json.gz") for file in files):
        message += " An episode file must be named itself."
    return message
