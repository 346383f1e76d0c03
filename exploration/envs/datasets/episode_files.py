"""Habitat's PointNav, ObjectNav and exploration episode files."""

from __future__ import annotations

import gzip
import json
import logging
import math
import sys
import zlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from exploration.envs.datasets.habitat_axes import Point, from_world, rotation_of, to_world, yaw_of
from exploration.envs.datasets.scene_datasets import NO_SCENE_DATASET
from mapper.errors import InputError
from mapper.io.atomic import write_atomically

logger = logging.getLogger(__name__)

MAX_UNPACKED_BYTES = 1_000_000_000
_USUAL_PREFIX = "data/scene_datasets/"
_MISSING_SHOWN = 100


class ListedEpisode(NamedTuple):
    """In the scene's frame. PointNav episodes have a goal; ObjectNav's have a class, and places to see it from."""

    id: str
    start: Point
    yaw: float
    goal: Point | None = None
    target: str = ""
    view_points: tuple[Point, ...] = ()
    #: Its scene dataset config: an absolute path, or the episode's own words for a file that was not found.
    scene_dataset: str = NO_SCENE_DATASET


def is_episode_file(path: Path) -> bool:
    return path.name.lower().endswith((".json.gz", ".json"))


def content_files(path: Path) -> list[Path]:
    """Return the episode files in the `content` folder beside an episode file. Datasets have one for each scene."""
    contents = [file for file in sorted(path.parent.glob("content/*.json*")) if not file.name.startswith(".")]
    # A file that was unpacked beside its archive is the same file.
    by_name = {file.name.lower().removesuffix(".gz"): file for file in contents if is_episode_file(file)}
    return list(by_name.values())


def read_episode_file(path: Path, scenes_dir: Path, rank: int = 0, workers: int = 1) -> dict[Path, list[ListedEpisode]]:
    """Return the episodes by scene file, with those of a `content` folder beside the file.

    Of that folder, worker number `rank` reads only its share. If there are more workers than files, several read the
    same one. The episodes in the file itself go to the first worker.
    """
    contents = content_files(path)
    by_id: dict[str, list[ListedEpisode]] = defaultdict(list)
    if rank == 0 or not contents:
        _add_episodes(path, by_id)
        if by_id and contents:
            logger.warning(
                "%s: as in Habitat, the episodes of the `content` folder beside it are added to its own.", path
            )
    if contents:
        for file in contents[rank % len(contents) :: workers]:
            _add_episodes(file, by_id)
    if not by_id and workers > 1:  # this worker's files are all empty
        return read_episode_file(path, scenes_dir)
    if not by_id:
        raise InputError(f"{path}: it lists no episodes, and there are none in a `content` folder beside it.")
    namesakes = Counter(name for *_, name in {PurePosixPath(scene_id).parts[-2:] or ("",) for scene_id in by_id})
    files = {one: _find_scene(one, (scenes_dir, path.parent), namesakes[PurePosixPath(one).name] > 1) for one in by_id}
    if missing := sorted(scene_id for scene_id, file in files.items() if file is None):
        more = f" and {len(missing) - _MISSING_SHOWN} more" * (len(missing) > _MISSING_SHOWN)
        raise InputError(
            f"{path}: {len(missing)} of its {len(files)} scenes are not in {scenes_dir}, which ENV.SCENES_DIR sets: "
            f"{', '.join(missing[:_MISSING_SHOWN])}{more}."
        )
    by_file: dict[Path, list[ListedEpisode]] = defaultdict(list)
    for scene_id, scene_file in files.items():
        assert scene_file is not None
        by_file[scene_file] += _with_scene_datasets(by_id[scene_id], scene_file, (scenes_dir, path.parent))
    return by_file


def write_episode_file(path: Path, by_scene: Mapping[str, Sequence[ListedEpisode]], goal_radius_m: float) -> None:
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
    text = json.dumps({"episodes": entries}).encode()
    write_atomically(path, gzip.compress(text, mtime=0) if path.suffix.lower() == ".gz" else text)


def _add_episodes(file: Path, by_id: dict[str, list[ListedEpisode]]) -> None:
    """Append the episodes of one file to the lists of their scene ids."""
    content = _content(file)
    shared_views: dict[str, tuple[Point, ...]] = {}
    for index, entry in enumerate(content["episodes"]):
        try:
            scene_id = entry["scene_id"].replace("\\", "/")
            listed = _listed(entry, index)
            if listed.target:
                key = f"{PurePosixPath(scene_id).name}_{listed.target}"
                if key not in shared_views:
                    shared_views[key] = _view_points(content.get("goals_by_category", {}).get(key) or entry["goals"])
                listed = listed._replace(view_points=shared_views[key])
            by_id[scene_id].append(listed)
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
            fault = f"has no {error}" if isinstance(error, KeyError) else "has a position or rotation that is not one"
            raise InputError(f"{file}: episode number {index} {fault}.") from None


def _with_scene_datasets(episodes: list[ListedEpisode], scene: Path, folders: Sequence[Path]) -> list[ListedEpisode]:
    """Return the episodes of a scene with the absolute paths of their scene dataset configs, where those exist."""
    found = {}
    for name in {episode.scene_dataset for episode in episodes} - {NO_SCENE_DATASET}:
        # habitat-sim looks for the scene's path among those that it builds from the config's. The folders above the
        # scene come first, so that both paths go through the same links.
        places = (*scene.absolute().parents, *folders)
        file = _find_scene(name.replace("\\", "/"), places, needs_folder=False) or Path(name)
        if file.is_file():
            found[name] = str(file.absolute())
    return [
        episode._replace(scene_dataset=found[episode.scene_dataset]) if episode.scene_dataset in found else episode
        for episode in episodes
    ]


def _content(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as raw:
            # By content, since a browser may unpack a download and keep its name.
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            # Skipping ahead measures the size without taking the memory.
            file.seek(MAX_UNPACKED_BYTES)
            too_large = bool(file.read(1))
            file.seek(0)
            content = None if too_large else json.loads(file.read())
    except FileNotFoundError:
        raise InputError(f"{path}: no such episode file.") from None
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error, RecursionError):
        raise InputError(f"{path}: damaged, or not JSON.") from None
    if too_large:
        raise InputError(f"{path}: unpacked, it is larger than the {MAX_UNPACKED_BYTES:,} bytes that it may have.")
    if not isinstance(content, dict) or not isinstance(content.get("episodes"), list):
        raise InputError(f'{path}: not a Habitat episode file, which has a list of "episodes".')
    return content


def _listed(entry: Mapping[str, Any], index: int) -> ListedEpisode:
    goals = [] if entry.get("object_category") else entry.get("goals") or []
    goal = from_world(goals[0]["position"]) if goals else None
    start, yaw = from_world(entry["start_position"]), yaw_of(entry["start_rotation"])
    if not all(math.fabs(number) < 1e6 for number in (*start, yaw, *(goal or ()))):
        raise ValueError
    return ListedEpisode(
        id=str(entry.get("episode_id", index)),
        start=start,
        yaw=yaw,
        goal=goal,
        target=str(entry.get("object_category") or ""),
        # Millions of episodes can share this one string.
        scene_dataset=sys.intern(str(entry.get("scene_dataset_config") or NO_SCENE_DATASET)),
    )


def _view_points(goals: Sequence[Mapping[str, Any]]) -> tuple[Point, ...]:
    points = tuple(
        from_world(view["agent_state"]["position"]) for goal in goals for view in goal.get("view_points") or ()
    )
    if not all(math.fabs(number) < 1e6 for point in points for number in point):
        raise ValueError
    return points


def _find_scene(scene_id: str, folders: Sequence[Path], needs_folder: bool) -> Path | None:
    """Habitat's rule comes first. Then ever shorter ends of the path, since files name their author's folders."""
    parts = PurePosixPath(scene_id.removeprefix(_USUAL_PREFIX)).parts
    tails = [Path(*parts[first:]) for first in range(max(len(parts) - needs_folder, 1))]
    return next((folder / tail for tail in tails for folder in folders if (folder / tail).is_file()), None)
