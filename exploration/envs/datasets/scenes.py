"""Which scenes a list of files, folders and generated sets stands for."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from exploration.envs.datasets.episode_files import ListedEpisode, content_files, is_episode_file, read_episode_file
from exploration.envs.datasets.scene_datasets import NO_SCENE_DATASET, habitat_up_axis
from exploration.sim.generation.generator import SPLITS, generate, planned_area_m2
from exploration.sim.generation.room_furniture import furnish_rooms
from exploration.sim.layout import Layout, find_layout, nearest_cell
from exploration.sim.maps.conversion import scene_from_ros_map
from exploration.sim.maps.house_files import is_house_file, read_house
from exploration.sim.meshes.building import Building, MeshOptions
from exploration.sim.meshes.files import is_mesh
from exploration.sim.scene import CELL_M, Scene
from exploration.sim.scene_files import find_scene_files
from mapper.errors import InputError
from mapper.frames import into_frame
from mapper.io.paths import user_path
from mapper.io.ros_map import RosMap, is_image, read_ros_map

_GENERATED = re.compile(rf"generated:({'|'.join(SPLITS)})(?::([1-9]\d{{0,4}})|/(\d{{1,9}}))?")
_GENERATED_COUNTS = dict(zip(SPLITS, (20_000, 16, 16, 20_000, 64, 64, 20_000)))
# Three treads lie within MESH.STEP_M of a start on a staircase. This is their area if it is 3.5 m wide.
_SMALLEST_LEVEL_M2 = 3.0


@dataclass(frozen=True)
class SceneSource:
    """`path` is a file, or `generated:SPLIT/NUMBER`. `listed` are its episodes, if they come from a file."""

    name: str
    path: str
    mesh: MeshOptions = field(default_factory=MeshOptions)
    listed: tuple[ListedEpisode, ...] = field(default=(), compare=False, repr=False)
    #: If there is one, a bare floor plan is furnished from it and the scene's name.
    furniture_seed: int | None = None
    #: Of a bare image.
    resolution_m: float | None = None
    #: Whether free space around a map's walls belongs to the scene.
    outdoors: bool = False
    #: The scene dataset config through which Habitat loads a mesh, and finds its annotations.
    scene_dataset: str = field(default=NO_SCENE_DATASET, repr=False)

    @property
    def generated(self) -> bool:
        return _GENERATED.fullmatch(self.path) is not None

    def building(self) -> Building | None:
        return Building(Path(self.path), self.mesh) if is_mesh(self.path) else None

    def rough_area_m2(self, robot_radius_m: float) -> float:
        generated = _GENERATED.fullmatch(self.path)
        return (
            planned_area_m2(generated[1], int(generated[3])) if generated else self.load(robot_radius_m).explorable_m2
        )

    def read(self, resolution_m: float | None = None, standing_at_m: float | None = None) -> tuple[Scene, RosMap]:
        """The scene, and its free space before any resampling. `resolution_m` replaces a map's own."""
        path = Path(self.path)
        is_house = not self.generated and is_house_file(path)
        if resolution_m is not None and (self.generated or is_house or is_mesh(path)):
            raise InputError(f"{path}: only a map or an image has a resolution to set; a mesh has MESH.UNIT_M.")
        if generated := _GENERATED.fullmatch(self.path):
            scene = generate(generated[1], int(generated[3]))
        elif building := self.building():
            scene = building.scene(standing_at_m)
        else:
            resolution_m = self.resolution_m if resolution_m is None and is_image(path) else resolution_m
            ros_map = read_house(path) if is_house else read_ros_map(path, resolution_m)
            return self._furnished(scene_from_ros_map(ros_map, path, self.outdoors)), ros_map
        return self._furnished(scene), RosMap(scene.height_cm == 0, CELL_M, scene.origin)

    def _furnished(self, scene: Scene) -> Scene:
        if self.furniture_seed is None or self.listed or not scene.bare:
            return scene
        return furnish_rooms(scene, np.random.default_rng([self.furniture_seed, *os.fsencode(self.name)]))[0]

    def load(self, robot_radius_m: float, start: np.ndarray | None = None) -> Layout:
        """Return the largest region, or the one around a `start` (x, y, z) in the scene's frame, on its level."""
        if start is None or (building := self.building()) is None:
            return self._region(robot_radius_m, start)
        ground = building.ground()
        level_m = ground.level_at(start.tolist())
        if level_m not in ground.storeys_m:
            # A few treads of a staircase are no level. An episode that starts on them gets the nearest storey.
            with suppress(InputError):
                layout = self._region(robot_radius_m, start, level_m)
                holds_start = nearest_cell(layout.fits, into_frame(layout.scene.origin, start[:2])) is not None
                if holds_start and layout.explorable_m2 >= _SMALLEST_LEVEL_M2:
                    return layout
        return self._region(robot_radius_m, start, ground.nearest_storey(level_m))

    def _region(self, robot_radius_m: float, start: np.ndarray | None, level_m: float | None = None) -> Layout:
        scene = self.read(standing_at_m=level_m)[0]
        layout = find_layout(scene, robot_radius_m, None if start is None else into_frame(scene.origin, start[:2]))
        if not layout.explorable_cells:
            raise InputError(f"{self.path}: a robot of radius {robot_radius_m} m fits nowhere in this scene.")
        return layout


def find_scenes(
    specs: Sequence[str],
    mesh: MeshOptions | None = None,
    scenes_dir: str = ".",
    bare_images: bool = False,
    scene_dataset: str | None = None,
    rank: int = 0,
    workers: int = 1,
) -> list[SceneSource]:
    """Return the scenes that `specs` stand for, or one worker's share of them.

    Args:
        specs: Scene files, episode files, folders, `generated:SPLIT`, `generated:SPLIT:COUNT` and `generated:SPLIT/N`.
        mesh: How meshes are read.
        scenes_dir: Where the scenes of episode files are looked for.
        bare_images: Whether the images in a folder count as scenes.
        scene_dataset: A scene dataset config that replaces those that episodes name.
        rank: The worker whose share is wanted.
        workers: How many share the scenes. A dataset with a `content` folder is shared out by its files, so that a
            worker reads only its own. If the other scenes are too few to share out, each worker gets them all.
    """
    specs = list(dict.fromkeys(specs))
    datasets = [spec for spec in specs if workers > 1 and _is_episode_spec(spec) and content_files(user_path(spec))]
    others = _joined(_expand(spec, scenes_dir, bare_images) for spec in specs if spec not in datasets)
    if len(others) >= workers:
        others = others[rank::workers]
    scenes = _joined([*(_listed_scenes(spec, scenes_dir, rank, workers) for spec in datasets), others])
    options = mesh or MeshOptions()
    return [_with_options(scene, options, scene_dataset) if is_mesh(scene.path) else scene for scene in scenes]


def _joined(groups: Iterable[Sequence[SceneSource]]) -> list[SceneSource]:
    """Return each scene once, with the listed episodes of all its mentions."""
    scenes: dict[str, SceneSource] = {}
    for scene in itertools.chain.from_iterable(groups):
        twin = scenes.setdefault(scene.name, scene)
        if twin is not scene and Path(twin.path).resolve() != Path(scene.path).resolve():
            raise InputError(f"{twin.path} and {scene.path} are both named {scene.name}. Rename one, or its folder.")
        if twin is not scene:
            scenes[scene.name] = replace(twin, listed=twin.listed + scene.listed)
    return list(scenes.values())


def _with_options(scene: SceneSource, mesh: MeshOptions, scene_dataset: str | None) -> SceneSource:
    if scene_dataset is None:
        named = (listed.scene_dataset for listed in scene.listed if listed.scene_dataset != NO_SCENE_DATASET)
        scene_dataset = next(named, NO_SCENE_DATASET)
    if scene.listed:  # whose positions take the mesh as habitat-sim does, so nothing is left to guess
        up = habitat_up_axis(Path(scene.path), scene_dataset) if mesh.up == "auto" else mesh.up
        if up is None:
            raise InputError(
                f'{scene.path}: its stage or scene dataset config gives an "up" and a "front" that are neither y and '
                "-z nor z and y, so its episodes' positions cannot be placed in it. Turn the mesh to one of those."
            )
        mesh = replace(mesh, up=up, unit_m=mesh.unit_m or 1.0)
    return replace(scene, mesh=mesh, scene_dataset=scene_dataset)


def _is_episode_spec(spec: str) -> bool:
    return not spec.startswith("generated:") and is_episode_file(path := user_path(spec)) and not is_house_file(path)


def _listed_scenes(spec: str, scenes_dir: str, rank: int = 0, workers: int = 1) -> list[SceneSource]:
    by_scene = read_episode_file(user_path(spec), user_path(scenes_dir), rank, workers)
    # Datasets such as Replica give every scene the same file and folder name.
    folders = 1 + (len({_of_file(file).name for file in by_scene}) < len({file.resolve() for file in by_scene}))
    return [replace(_of_file(file, folders), listed=tuple(episodes)) for file, episodes in by_scene.items()]


def _expand(spec: str, scenes_dir: str, bare_images: bool) -> list[SceneSource]:
    if _is_episode_spec(spec):
        return _listed_scenes(spec, scenes_dir)
    if not spec.startswith("generated:"):
        return [_of_file(file) for file in find_scene_files(user_path(spec), bare_images)]
    match = _GENERATED.fullmatch(spec)
    if match is None:
        raise InputError(f"{spec}: expected generated:SPLIT or generated:SPLIT:COUNT, with one of {', '.join(SPLITS)}.")
    split, count, number = match.groups()
    numbers = [int(number)] if number else range(int(count or _GENERATED_COUNTS[split]))
    return [SceneSource(f"{split}/{number}", f"generated:{split}/{number}") for number in numbers]


def _of_file(file: Path, folders: int = 1) -> SceneSource:
    # Not resolve(): a link's own name and folder are the ones that the user sees.
    full = Path(os.path.normpath(file.absolute()))
    return SceneSource("/".join([*(full.parent.parts[1:][-folders:] or [""]), full.stem]), str(file))
