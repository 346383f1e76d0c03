"""Finding, on this computer, the files that an episode file names by the paths on its author's."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath

from exploration.sim.meshes.formats.scene_dataset import INSTANCE_ENDING, SceneDataset
from mapper.errors import InputError

# Habitat drops this from the start of a scene id, and looks for the rest in its folder of scenes.
_HABITAT_PREFIX = "data/scene_datasets/"
_MAX_MISSING_SHOWN = 100


def locate_scenes(scene_ids: Collection[str], episode_file: Path, scenes_dir: Path) -> dict[str, Path]:
    """Return the file of each scene id, which is looked for in `scenes_dir` and beside the episode file.

    Raises:
        InputError: If any is missing.
    """
    # Where scenes in different folders have one file name, the name alone could find the wrong one.
    folders_and_names = {(path.parent.name, path.name) for path in map(PurePosixPath, scene_ids)}
    folders_by_name = Counter(name for _, name in folders_and_names)

    files = {}
    missing = []
    for scene_id in scene_ids:
        is_name_ambiguous = folders_by_name[PurePosixPath(scene_id).name] > 1
        file = _find_file(scene_id, [scenes_dir, episode_file.parent], keep_folder=is_name_ambiguous)
        if file is None:
            missing.append(scene_id)
        else:
            files[scene_id] = file
    if missing:
        shown = ", ".join(sorted(missing)[:_MAX_MISSING_SHOWN])
        if len(missing) > _MAX_MISSING_SHOWN:
            shown += f" and {len(missing) - _MAX_MISSING_SHOWN} more"
        raise InputError(
            f"{episode_file}: {len(missing)} of its {len(scene_ids)} scenes are not in {scenes_dir}, which "
            f"ENV.SCENES_DIR sets: {shown}."
        )
    return files


def locate_scene_instance(scene_id: str, scene_dataset: str, episode_file: Path, scenes_dir: Path) -> Path | None:
    """Return the scene instance that an episode names without a suffix, as HSSD's do, or None if there is none."""
    if PurePosixPath(scene_id).suffix:
        return None
    written = scene_dataset.replace("\\", "/").removeprefix("./")
    # HSSD's task config gives the folder of the scene instances, which lies beside the dataset's config.
    config = _find_file(written, [scenes_dir, scenes_dir.parent, episode_file.parent], keep_folder=False)
    instances = SceneDataset(config).scene_instances() if config else []
    return next((file for file in instances if file.name == PurePosixPath(scene_id).name + INSTANCE_ENDING), None)


def locate_scene_dataset(name: str, scene_file: Path, episode_file: Path, scenes_dir: Path) -> str:
    """Return the absolute path of the scene dataset config that an episode names, or that name if it is not found."""
    # habitat-sim looks for the scene's path among those that it builds from the config's. The folders above the scene
    # come first, so that both paths go through the same links.
    folders = [*scene_file.absolute().parents, scenes_dir, episode_file.parent]
    file = _find_file(name.replace("\\", "/"), folders, keep_folder=False) or Path(name)
    return str(file.absolute()) if file.is_file() else name


def _find_file(written_path: str, folders: Sequence[Path], keep_folder: bool) -> Path | None:
    """Return the first file that a path from an episode file stands for in any of some folders, or None.

    Habitat's own rule comes first. Then ever shorter ends of the path are tried, since files name their authors'
    folders. The shortest is the file's name, with its folder before it if `keep_folder` is set.
    """
    parts = PurePosixPath(written_path.removeprefix(_HABITAT_PREFIX)).parts
    min_parts = 2 if keep_folder else 1
    max_dropped = max(len(parts) - min_parts, 0)
    for dropped in range(max_dropped + 1):
        for folder in folders:
            file = folder.joinpath(*parts[dropped:])
            if file.is_file():
                return file
    return None
