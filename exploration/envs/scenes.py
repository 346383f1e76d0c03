"""Which scenes a list of files, folders and generated sets stands for."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from exploration.envs.habitat.episode_files import ListedEpisode, is_episode_file, read_episode_file
from exploration.sim.generator import SPLITS, generate, planned_area_m2
from exploration.sim.house_files import is_house_file, read_house
from exploration.sim.layout import Layout, find_layout
from exploration.sim.meshes.building import Building, MeshOptions
from exploration.sim.meshes.files import is_mesh
from exploration.sim.rooms import furnished
from exploration.sim.scene import CELL_M, Scene
from exploration.sim.scene_files import find_scene_files, scene_from_ros_map
from mapper.errors import InputError
from mapper.frames import into_frame
from mapper.ros_map import RosMap, is_image, read_ros_map
from mapper.yaml_files import user_path

_GENERATED = re.compile(rf"generated:({'|'.join(SPLITS)})(?::([1-9]\d{{0,4}})|/(\d{{1,9}}))?")
_GENERATED_COUNTS = dict(zip(SPLITS, (20_000, 16, 16, 20_000, 64, 64, 20_000)))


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
        return furnished(scene, np.random.default_rng([self.furniture_seed, *os.fsencode(self.name)]))[0]

    def load(self, robot_radius_m: float, start: np.ndarray | None = None) -> Layout:
        """The largest region, or the one around a `start` (x, y, z) in the scene's frame."""
        scene = self.read(standing_at_m=None if start is None else start[2])[0]
        layout = find_layout(scene, robot_radius_m, None if start is None else into_frame(scene.origin, start[:2]))
        if not layout.explorable_cells:
            raise InputError(f"{self.path}: a robot of radius {robot_radius_m} m fits nowhere in this scene.")
        return layout


def find_scenes(
    specs: Sequence[str], mesh: MeshOptions | None = None, scenes_dir: str = ".", bare_images: bool = False
) -> list[SceneSource]:
    """From scene files, episode files, folders, `generated:SPLIT`, `generated:SPLIT:COUNT` and `generated:SPLIT/N`."""
    scenes: dict[str, SceneSource] = {}
    for scene in itertools.chain.from_iterable(_expand(spec, scenes_dir, bare_images) for spec in dict.fromkeys(specs)):
        twin = scenes.setdefault(scene.name, scene)
        if twin is not scene and Path(twin.path).resolve() != Path(scene.path).resolve():
            raise InputError(f"{twin.path} and {scene.path} are both named {scene.name}. Rename one, or its folder.")
        if twin is not scene:
            scenes[scene.name] = replace(twin, listed=twin.listed + scene.listed)
    return [_with_options(scene, mesh or MeshOptions()) if is_mesh(scene.path) else scene for scene in scenes.values()]


def _with_options(scene: SceneSource, mesh: MeshOptions) -> SceneSource:
    if scene.listed:  # whose positions take the mesh as habitat-sim does, so nothing is left to guess
        mesh = replace(mesh, up="z" if mesh.up == "auto" else mesh.up, unit_m=mesh.unit_m or 1.0)
    return replace(scene, mesh=mesh)


def _expand(spec: str, scenes_dir: str, bare_images: bool) -> list[SceneSource]:
    if not spec.startswith("generated:"):
        path = user_path(spec)
        if is_episode_file(path) and not is_house_file(path):
            by_scene = read_episode_file(path, user_path(scenes_dir))
            # Datasets such as Replica give every scene the same file and folder name.
            folders = 1 + (len({_of_file(file).name for file in by_scene}) < len({file.resolve() for file in by_scene}))
            return [replace(_of_file(file, folders), listed=tuple(episodes)) for file, episodes in by_scene.items()]
        return [_of_file(file) for file in find_scene_files(path, bare_images)]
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
