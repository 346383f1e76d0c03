"""Which scenes there are, and which episodes are run in them."""

from __future__ import annotations

import hashlib
import itertools
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import numpy as np

from exploration.sim.generator import SPLITS, generate
from exploration.sim.layout import Layout, find_layout
from exploration.sim.scene import CELL_M, Scene
from exploration.sim.scene_files import find_scene_files, scene_from_ros_map
from mapper.errors import InputError
from mapper.ros_map import RosMap, read_ros_map
from mapper.yaml_files import user_path

_GENERATED = re.compile(rf"generated:({'|'.join(SPLITS)})(?::([1-9]\d{{0,4}})|/(\d{{1,9}}))?")
_GENERATED_COUNTS = {"train": 20_000, "val": 16, "test": 16}


@dataclass(frozen=True)
class SceneSource:
    """`path` is a file, or `generated:SPLIT/NUMBER`."""

    name: str
    path: str

    def read(self, resolution_m: float | None = None) -> tuple[Scene, RosMap]:
        """The scene, and its free space before any resampling. `resolution_m` replaces a file's own."""
        if generated := _GENERATED.fullmatch(self.path):
            if resolution_m is not None:
                raise InputError(f"{self.path}: a generated building has no resolution to set.")
            scene = generate(generated[1], int(generated[3]))
            return scene, RosMap(scene.height_cm == 0, CELL_M, scene.origin)
        ros_map = read_ros_map(Path(self.path), resolution_m)
        return scene_from_ros_map(ros_map, Path(self.path)), ros_map

    def load(self, robot_radius_m: float) -> Layout:
        layout = find_layout(self.read()[0], robot_radius_m)
        if not layout.explorable_cells:
            raise InputError(f"{self.path}: a robot of radius {robot_radius_m} m fits nowhere in this scene.")
        return layout


@dataclass(frozen=True)
class Episode:
    scene: SceneSource
    number: int
    seed: int

    def rng(self, purpose: str) -> np.random.Generator:
        """A random stream that depends on nothing but the scene's name, the number, the seed and its purpose."""
        key = f"{self.scene.name}\n{self.number}\n{self.seed}\n{purpose}".encode(errors="surrogateescape")
        return np.random.default_rng(int.from_bytes(hashlib.sha256(key).digest(), "big"))


def find_scenes(specs: Sequence[str]) -> list[SceneSource]:
    """Scenes from files, folders, `generated:SPLIT`, `generated:SPLIT:COUNT` and `generated:SPLIT/NUMBER`."""
    scenes: dict[str, SceneSource] = {}
    for scene in itertools.chain.from_iterable(map(_expand, specs)):
        twin = scenes.setdefault(scene.name, scene)
        if twin is not scene and Path(twin.path).resolve() != Path(scene.path).resolve():
            raise InputError(f"{twin.path} and {scene.path} are both named {scene.name}. Rename one, or its folder.")
    return list(scenes.values())


def check_scenes(scenes: Sequence[SceneSource], robot_radius_m: float) -> None:
    """Load every file once, so that a bad one is named before any work starts."""
    for scene in scenes:
        if not _GENERATED.fullmatch(scene.path):
            scene.load(robot_radius_m)


def evaluation_episodes(scenes: Sequence[SceneSource], per_scene: int, seed: int) -> list[Episode]:
    return [Episode(scene, number, seed) for scene in scenes for number in range(per_scene)]


class EpisodeSource(Protocol):
    def next_for(self, row: int) -> Episode | None:
        """None once there are no more."""


class EpisodeQueue:
    """Hands out episodes in their order, to whichever row asks."""

    def __init__(self, episodes: Iterable[Episode]) -> None:
        self._episodes = iter(episodes)

    def next_for(self, row: int) -> Episode | None:
        return next(self._episodes, None)


class TrainingEpisodes:
    """Endless passes over one worker's scenes, each in a new order. A row stays in a scene for `per_visit` episodes.

    Workers share the scenes out if there are enough. `count`, of visits, is all that a resumed run needs.
    """

    def __init__(
        self, scenes: Sequence[SceneSource], seed: int, per_visit: int = 1, rank: int = 0, workers: int = 1
    ) -> None:
        self.scenes, self.count = scenes[rank::workers] if len(scenes) >= workers else scenes, 0
        self._seed, self._per_visit = seed + (rank << 32), per_visit
        self._last: dict[int, Episode] = {}

    def next_for(self, row: int) -> Episode:
        last = self._last.get(row)
        if last is not None and (last.number + 1) % self._per_visit:
            self._last[row] = replace(last, number=last.number + 1)
        else:
            passes, place = divmod(self.count, len(self.scenes))
            self.count += 1
            order = np.random.default_rng([self._seed, passes]).permutation(len(self.scenes))
            self._last[row] = Episode(self.scenes[order[place]], passes * self._per_visit, self._seed)
        return self._last[row]


def _expand(spec: str) -> list[SceneSource]:
    if not spec.startswith("generated:"):
        # Not resolve(): a link's own name and folder are the ones that the user sees.
        files = [(Path(os.path.normpath(file.absolute())), file) for file in find_scene_files(user_path(spec))]
        return [SceneSource(f"{full.parent.name}/{full.stem}", str(file)) for full, file in files]
    match = _GENERATED.fullmatch(spec)
    if match is None:
        raise InputError(f"{spec}: expected generated:SPLIT or generated:SPLIT:COUNT, with one of {', '.join(SPLITS)}.")
    split, count, number = match.groups()
    numbers = [int(number)] if number else range(int(count or _GENERATED_COUNTS[split]))
    return [SceneSource(f"{split}/{number}", f"generated:{split}/{number}") for number in numbers]
