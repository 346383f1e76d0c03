"""Which scenes there are, and which episodes are run in them."""

from __future__ import annotations

import hashlib
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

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


class TrainingEpisodes(Iterator[Episode]):
    """Endless passes over the scenes, each in a new order. `count` is all the state there is."""

    def __init__(self, scenes: Sequence[SceneSource], seed: int) -> None:
        self._scenes, self._seed, self.count = scenes, seed, 0

    def __next__(self) -> Episode:
        number, place = divmod(self.count, len(self._scenes))
        self.count += 1
        order = np.random.default_rng([self._seed, number]).permutation(len(self._scenes))
        return Episode(self._scenes[order[place]], number, self._seed)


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
