"""Reading and writing Habitat's PointNav, ObjectNav and exploration episode files.

Such a file is JSON, usually compressed with gzip. A large dataset keeps its episodes in a `content` folder beside it,
in one further file for each scene.
"""

from __future__ import annotations

import gzip
import json
import logging
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from exploration.envs.datasets.habitat_axes import Point, from_world, rotation_of, to_world, yaw_of
from exploration.envs.datasets.scene_datasets import NO_SCENE_DATASET
from exploration.envs.datasets.scene_paths import locate_scene_dataset, locate_scene_instance, locate_scenes
from exploration.sim.meshes.formats.scene_dataset import DATASET_ENDING, INSTANCE_ENDING
from mapper.errors import InputError
from mapper.io.atomic import write_atomically
from mapper.io.text_files import parse_json

logger = logging.getLogger(__name__)

MAX_UNPACKED_BYTES = 1_000_000_000
_GZIP_MAGIC = b"\x1f\x8b"
_MAX_COORDINATE = 1e6


class ListedEpisode(NamedTuple):
    """An episode as a file lists it. Points are (x, y, z) in metres, in the scene's own frame.

    Attributes:
        id: Its name in the file.
        start: Where the robot starts.
        yaw: The robot's heading at the start, in radians.
        goal: The goal of a PointNav episode.
        target: The class of object that an ObjectNav episode looks for.
        view_points: The places from which an object of that class can be seen.
        scene_dataset: The absolute path of its scene dataset config. If that config was not found, this is the path
            as the episode file spells it.
    """

    id: str
    start: Point
    yaw: float
    goal: Point | None = None
    target: str = ""
    view_points: tuple[Point, ...] = ()
    scene_dataset: str = NO_SCENE_DATASET


def is_episode_file(path: Path) -> bool:
    """Return whether a path has the suffix of an episode file, and not that of one of Habitat's scene files."""
    is_scene_file = path.name.endswith((INSTANCE_ENDING, DATASET_ENDING))
    return path.name.lower().endswith((".json.gz", ".json")) and not is_scene_file


def content_files(path: Path) -> list[Path]:
    """Return the episode files in the `content` folder beside an episode file."""
    files_by_name = {}
    for file in sorted(path.parent.glob("content/*.json*")):
        if is_episode_file(file) and not file.name.startswith("."):
            # A file that was unpacked beside its archive is the same file.
            files_by_name[file.name.lower().removesuffix(".gz")] = file
    return list(files_by_name.values())


def read_episode_file(path: Path, scenes_dir: Path, rank: int = 0, workers: int = 1) -> dict[Path, list[ListedEpisode]]:
    """Read the episodes of a file, with those of the `content` folder beside it.

    Args:
        path: The episode file.
        scenes_dir: Where its scenes are looked for. They may also lie beside it.
        rank: The worker whose share of the `content` folder is read. Worker 0 also gets the file's own episodes.
        workers: How many share that folder. If there are more workers than files, several read the same one.

    Returns:
        The episodes of each scene file.

    Raises:
        InputError: If a file is damaged, there are no episodes, or a scene is missing.
    """
    by_scene_id = _read_share(path, rank, workers)
    if not by_scene_id and workers > 1:  # this worker's files are all empty
        by_scene_id = _read_share(path, rank=0, workers=1)
    if not by_scene_id:
        raise InputError(f"{path}: it lists no episodes, and there are none in a `content` folder beside it.")

    instances = {
        scene_id: locate_scene_instance(scene_id, episodes[0].scene_dataset, path, scenes_dir)
        for scene_id, episodes in by_scene_id.items()
    }
    files = locate_scenes([scene_id for scene_id, file in instances.items() if file is None], path, scenes_dir)
    by_scene_file: dict[Path, list[ListedEpisode]] = defaultdict(list)
    for scene_id, instance in instances.items():
        scene_file = instance or files[scene_id]
        by_scene_file[scene_file] += _with_located_scene_datasets(by_scene_id[scene_id], scene_file, path, scenes_dir)
    return by_scene_file


def write_episode_file(path: Path, by_scene: Mapping[str, Sequence[ListedEpisode]], goal_radius_m: float) -> None:
    """Write exploration or PointNav episodes to a file that Habitat can read.

    Args:
        path: The file to write. It is compressed if its name ends in ".gz".
        by_scene: The episodes of each scene id.
        goal_radius_m: How near to a goal counts as reaching it.
    """
    entries = [
        {
            "episode_id": episode.id,
            "scene_id": scene_id,
            "start_position": to_world(episode.start),
            "start_rotation": rotation_of(episode.yaw),
            "goals": [{"position": to_world(episode.goal), "radius": goal_radius_m}] if episode.goal else [],
            "scene_dataset_config": episode.scene_dataset,
        }
        for scene_id, episodes in by_scene.items()
        for episode in episodes
    ]
    content = json.dumps({"episodes": entries}).encode()
    if path.suffix.lower() == ".gz":
        content = gzip.compress(content, mtime=0)  # without a time, the same episodes give the same bytes
    write_atomically(path, content)


def _read_share(path: Path, rank: int, workers: int) -> dict[str, list[ListedEpisode]]:
    """Return one worker's share of a dataset's episodes, by scene id."""
    contents = content_files(path)
    by_scene_id: dict[str, list[ListedEpisode]] = defaultdict(list)
    if rank == 0 or not contents:
        for scene_id, episode in _read_episodes(path):
            by_scene_id[scene_id].append(episode)
    if not contents:
        return by_scene_id

    if by_scene_id:
        logger.warning("%s: as in Habitat, the episodes of the `content` folder beside it are added to its own.", path)
    for file in contents[rank % len(contents) :: workers]:
        for scene_id, episode in _read_episodes(file):
            by_scene_id[scene_id].append(episode)
    return by_scene_id


def _read_episodes(path: Path) -> Iterator[tuple[str, ListedEpisode]]:
    """Yield a pair (scene id, episode) for each episode of one file."""
    document = _read_json(path)
    # ObjectNav files list the goals once for each scene and class, and all such episodes share their view points.
    view_points_by_key: dict[str, tuple[Point, ...]] = {}
    for index, entry in enumerate(document["episodes"]):
        try:
            scene_id = entry["scene_id"].replace("\\", "/")
            episode = _parse_episode(entry, index)
            if episode.target:
                key = f"{PurePosixPath(scene_id).name}_{episode.target}"
                if key not in view_points_by_key:
                    goals = document.get("goals_by_category", {}).get(key) or entry["goals"]
                    view_points_by_key[key] = _parse_view_points(goals)
                episode = episode._replace(view_points=view_points_by_key[key])
        except KeyError as error:
            raise InputError(f"{path}: episode number {index} has no {error}.") from None
        except (TypeError, ValueError, AttributeError, OverflowError):
            raise InputError(f"{path}: episode number {index} has an invalid position or rotation.") from None
        yield scene_id, episode


def _read_json(path: Path) -> dict[str, Any]:
    """Return the JSON of an episode file, which is certain to have a list of "episodes"."""
    try:
        with path.open("rb") as raw_file:
            # The name does not tell, since a browser may unpack a download and keep its name.
            is_compressed = raw_file.peek(len(_GZIP_MAGIC)).startswith(_GZIP_MAGIC)
            file = gzip.GzipFile(fileobj=raw_file) if is_compressed else raw_file
            # Skipping ahead measures the size without taking the memory.
            file.seek(MAX_UNPACKED_BYTES)
            is_too_large = bool(file.read(1))
            file.seek(0)
            content = b"" if is_too_large else file.read()
    except FileNotFoundError:
        raise InputError(f"{path}: no such episode file.") from None
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError(f"{path}: its gzip data is damaged or cut short.") from None
    if is_too_large:
        raise InputError(f"{path}: unpacked, it is larger than the {MAX_UNPACKED_BYTES:,} bytes that it may have.")
    document = parse_json(content, path)
    if not isinstance(document, dict) or not isinstance(document.get("episodes"), list):
        raise InputError(f'{path}: not a Habitat episode file, which has a list of "episodes".')
    return document


def _parse_episode(entry: Mapping[str, Any], index: int) -> ListedEpisode:
    """Return an entry of a file's "episodes", without its view points."""
    target = str(entry.get("object_category") or "")
    goal = None
    if not target and entry.get("goals"):
        goal = from_world(entry["goals"][0]["position"])
        _check_numbers(goal)
    start = from_world(entry["start_position"])
    yaw = yaw_of(entry["start_rotation"])
    _check_numbers([*start, yaw])
    return ListedEpisode(
        id=str(entry.get("episode_id", index)),
        start=start,
        yaw=yaw,
        goal=goal,
        target=target,
        # Interning lets millions of episodes share this one string.
        scene_dataset=sys.intern(str(entry.get("scene_dataset_config") or NO_SCENE_DATASET)),
    )


def _parse_view_points(goals: Sequence[Mapping[str, Any]]) -> tuple[Point, ...]:
    """Return the view points of all of an ObjectNav episode's goals."""
    points = []
    for goal in goals:
        for view_point in goal.get("view_points") or ():
            points.append(from_world(view_point["agent_state"]["position"]))
    _check_numbers(coordinate for point in points for coordinate in point)
    return tuple(points)


def _check_numbers(numbers: Iterable[float]) -> None:
    """Raise ValueError if any number is NaN, or too large to be a position in a building."""
    if not all(abs(number) < _MAX_COORDINATE for number in numbers):
        raise ValueError("A coordinate is out of range.")


def _with_located_scene_datasets(
    episodes: list[ListedEpisode], scene_file: Path, episode_file: Path, scenes_dir: Path
) -> list[ListedEpisode]:
    """Return the episodes of one scene with the absolute paths of their scene dataset configs, where those exist."""
    names = {episode.scene_dataset for episode in episodes} - {NO_SCENE_DATASET}
    paths = {name: locate_scene_dataset(name, scene_file, episode_file, scenes_dir) for name in names}
    return [
        episode._replace(scene_dataset=paths[episode.scene_dataset]) if episode.scene_dataset in paths else episode
        for episode in episodes
    ]
