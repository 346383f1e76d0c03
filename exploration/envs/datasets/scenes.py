"""The scenes that a list of files, folders and generated splits stands for, and how each of them is loaded."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from exploration.envs.datasets.episode_files import ListedEpisode, content_files, is_episode_file, read_episode_file
from exploration.envs.datasets.generated_specs import GENERATED_PREFIX, generated_building, generated_buildings
from exploration.envs.datasets.scene_datasets import NO_SCENE_DATASET, habitat_up_axis
from exploration.sim.generation.generator import generate, planned_area_m2
from exploration.sim.generation.room_furniture import furnish_rooms
from exploration.sim.generation.storeys import generate_storeys, planned_storeys_m2
from exploration.sim.layout import Layout, find_layout
from exploration.sim.maps.conversion import scene_from_ros_map
from exploration.sim.maps.house_files import is_house_file, read_house
from exploration.sim.mesh_rendering.drawable import DrawableMesh, cached_drawable, make_drawable
from exploration.sim.meshes.building import Building, MeshOptions
from exploration.sim.meshes.files import is_mesh, is_scene_instance
from exploration.sim.meshes.formats.scene_dataset import INSTANCE_ENDING, dataset_of
from exploration.sim.scene import CELL_M, WALL_CM, Scene
from exploration.sim.scene_files import find_scene_files
from mapper.errors import InputError
from mapper.frames import into_frame
from mapper.io.paths import user_path
from mapper.io.ros_map import RosMap, is_image, read_ros_map
from mapper.robot import Robot

_GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass(frozen=True)
class SceneSource:
    """Where a scene comes from and how it is read. It holds no grid: `read` and `load` make one at each call.

    Attributes:
        name: The scene's name in results. Its episodes' random streams depend on it.
        path: Its file, or `generated:SPLIT/NUMBER`.
        mesh: How it is read if it is a mesh.
        listed: Its episodes, if they come from an episode file.
        furniture_seed: If there is one, a bare floor plan without listed episodes is furnished from it and the name.
        resolution_m: The side of a pixel, if the file is a bare image.
        outdoors: Whether the free space round a building belongs to the scene.
        scene_dataset: The scene dataset config through which Habitat loads a mesh, and finds its annotations.
    """

    name: str
    path: str
    mesh: MeshOptions = field(default_factory=MeshOptions)
    listed: tuple[ListedEpisode, ...] = field(default=(), compare=False, repr=False)
    furniture_seed: int | None = None
    resolution_m: float | None = None
    outdoors: bool = False
    scene_dataset: str = field(default=NO_SCENE_DATASET, repr=False)

    @property
    def generated(self) -> bool:
        """Whether the scene is a generated building, which has no file."""
        return generated_building(self.path) is not None

    @property
    def is_mesh(self) -> bool:
        """Whether the scene is a mesh, from a file or generated, and not a floor plan."""
        generated = generated_building(self.path)
        return is_mesh(self.path) if generated is None else generated.has_storeys

    def building(self) -> Building | None:
        """Return the scene as a building if it is a mesh, and else None."""
        if not self.is_mesh:
            return None
        generated = generated_building(self.path)
        mesh = None if generated is None else generate_storeys(generated.split, generated.number)
        return Building(Path(self.path), self.mesh, self.outdoors, mesh)

    def drawable(self, colours: bool = True) -> DrawableMesh:
        """Return the scene, which must be a mesh, as `MeshRenderer` takes it. Without colours, no texture is read."""
        building = self.building()
        assert building is not None
        if self.generated:
            return make_drawable(building.mesh(colours))
        return cached_drawable(Path(self.path), f"{building.recipe} {colours}", lambda: building.mesh(colours))

    def rough_area_m2(self, robot_radius_m: float) -> float:
        """Return about how much a robot can explore. A file is loaded for this, but a building is not generated."""
        generated = generated_building(self.path)
        if generated is None:
            return self.load(robot_radius_m).total_explorable_m2
        if generated.has_storeys:
            return planned_storeys_m2(generated.split, generated.number, self.mesh.stairs)
        return planned_area_m2(generated.split, generated.number)

    def read(self, resolution_m: float | None = None) -> tuple[Scene, RosMap]:
        """Read or generate the scene's floor plan. That of a mesh is of one floor, as the standard robot finds it.

        Args:
            resolution_m: The side of a pixel of a ROS map or a bare image, in place of its own.

        Returns:
            The floor plan, and a map of its free space as it was before any resampling or furnishing.
        """
        path = Path(self.path)
        if resolution_m is not None and (self.generated or is_house_file(path) or self.is_mesh):
            raise InputError(f"{path}: only a map or an image has a resolution to set; a mesh has MESH.UNIT_M.")

        generated = generated_building(self.path)
        building = self.building()
        if building is not None:
            scene = building.layout(Robot().radius_m).scene
            free_space = free_space_of(scene)
        elif generated is not None:
            scene = generate(generated.split, generated.number)
            free_space = free_space_of(scene)
        else:
            free_space = self.read_map(resolution_m)
            scene = scene_from_ros_map(free_space, path, self.outdoors)
        return self._furnish(scene), free_space

    def load(self, robot_radius_m: float, start: np.ndarray | None = None) -> Layout:
        """Load a region of the scene that a robot can explore.

        Args:
            robot_radius_m: The radius of the robot.
            start: A point (x, y, z) in the scene's own frame.

        Returns:
            The region round `start`, or the largest region if there is no start. Of a region with several floors, this
            is the floor of `start`, or else the one that `mesh` names. A mesh that is furnished becomes a floor plan.

        Raises:
            InputError: If the file cannot be read, or the robot fits nowhere.
        """
        building = self.building()
        if building is None:
            scene, _ = self.read()
        else:
            layout = building.layout(robot_radius_m, start)
            scene = self._furnish(layout.scene) if len(layout.floors) == 1 else layout.scene
            if scene is layout.scene:
                return layout
        layout = find_layout(scene, robot_radius_m, None if start is None else into_frame(scene.origin, start[:2]))
        if not layout.explorable_cells:
            raise InputError(f"{self.path}: a robot of radius {robot_radius_m} m fits nowhere in this scene.")
        return layout

    def read_map(self, resolution_m: float | None = None) -> RosMap:
        """Read the scene's file, which is a HouseExpo house, a ROS map or a bare image."""
        path = Path(self.path)
        if is_house_file(path):
            return read_house(path)
        if resolution_m is None and is_image(path):
            resolution_m = self.resolution_m
        return read_ros_map(path, resolution_m)

    def _furnish(self, scene: Scene) -> Scene:
        """Return the scene with furniture if `furniture_seed` asks for that, and else as it is."""
        if self.furniture_seed is None or self.listed or not scene.bare:
            return scene
        rng = np.random.default_rng([self.furniture_seed, *os.fsencode(self.name)])
        # A drop in a mesh becomes a wall, since the sensors could not see it in a floor plan.
        walled = replace(scene, height_cm=np.where(scene.height_cm > 0, np.uint8(WALL_CM), np.uint8(0)))
        furnished, _ = furnish_rooms(walled, rng)
        return furnished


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

    Returns:
        Each scene once, with the listed episodes of all the files that mention it.
    """
    dataset_scenes = []
    other_scenes = []
    for spec in dict.fromkeys(specs):
        if workers > 1 and _is_episode_spec(spec) and content_files(user_path(spec)):
            dataset_scenes += _listed_scenes(spec, scenes_dir, rank, workers)
        else:
            other_scenes += _expand_spec(spec, scenes_dir, bare_images)
    other_scenes = _merge_duplicates(other_scenes)
    if len(other_scenes) >= workers:
        other_scenes = _dealt_to(rank, workers, other_scenes)

    scenes = _merge_duplicates(dataset_scenes + other_scenes)
    options = mesh or MeshOptions()
    return [_with_mesh_options(scene, options, scene_dataset) if scene.is_mesh else scene for scene in scenes]


def free_space_of(scene: Scene) -> RosMap:
    """Return a map of the cells of a floor plan that nothing stands on."""
    return RosMap(scene.height_cm == 0, CELL_M, scene.origin)


def _dealt_to(rank: int, workers: int, scenes: Sequence[SceneSource]) -> list[SceneSource]:
    """Return a worker's share, which is one of every `workers` consecutive scenes.

    Generated buildings take their styles in turn. A worker that always got the same place in the deal would get only
    some styles, and be slower or faster than the others in every round. So the place moves on by an irrational step.
    """
    share = []
    for deal, first in enumerate(range(0, len(scenes), workers)):
        index = first + (rank + int(workers * deal * _GOLDEN_RATIO)) % workers
        if index < len(scenes):
            share.append(scenes[index])
    return share


def _is_episode_spec(spec: str) -> bool:
    """Return whether a spec names an episode file. A HouseExpo house has the same suffix."""
    if spec.startswith(GENERATED_PREFIX):
        return False
    path = user_path(spec)
    return is_episode_file(path) and not is_house_file(path)


def _expand_spec(spec: str, scenes_dir: str, bare_images: bool) -> list[SceneSource]:
    """Return all the scenes that one spec stands for."""
    if spec.startswith(GENERATED_PREFIX):
        names = [building.name for building in generated_buildings(spec)]
        return [SceneSource(name=name, path=GENERATED_PREFIX + name) for name in names]
    if _is_episode_spec(spec):
        return _listed_scenes(spec, scenes_dir)
    files = find_scene_files(user_path(spec), bare_images)
    return [SceneSource(name=_scene_name(file), path=str(file)) for file in files]


def _listed_scenes(spec: str, scenes_dir: str, rank: int = 0, workers: int = 1) -> list[SceneSource]:
    """Return the scenes of an episode file, or one worker's share of them, each with its episodes."""
    episodes_by_file = read_episode_file(user_path(spec), user_path(scenes_dir), rank, workers)
    # Datasets such as Replica give every scene the same file and folder name, so their names need a second folder.
    names = {_scene_name(file) for file in episodes_by_file}
    distinct_files = {file.resolve() for file in episodes_by_file}
    num_folders = 2 if len(names) < len(distinct_files) else 1
    return [
        SceneSource(name=_scene_name(file, num_folders), path=str(file), listed=tuple(episodes))
        for file, episodes in episodes_by_file.items()
    ]


def _scene_name(file: Path, num_folders: int = 1) -> str:
    """Return the name of a scene file without its suffix, after the names of the nearest folders above it."""
    # Links are not resolved, because a link's own name and folder are the ones that the user sees.
    path = Path(os.path.normpath(file.absolute()))
    stem = path.name.removesuffix(INSTANCE_ENDING) if is_scene_instance(path) else path.stem
    folders_below_root = path.parent.parts[1:]
    return "/".join(folders_below_root[-num_folders:]) + "/" + stem


def _merge_duplicates(scenes: Sequence[SceneSource]) -> list[SceneSource]:
    """Return each scene once, with the listed episodes of all its mentions. Two files may not share a name."""
    by_name: dict[str, SceneSource] = {}
    for scene in scenes:
        earlier = by_name.get(scene.name)
        if earlier is None:
            by_name[scene.name] = scene
        elif Path(earlier.path).resolve() == Path(scene.path).resolve():
            by_name[scene.name] = replace(earlier, listed=earlier.listed + scene.listed)
        else:
            raise InputError(f"{earlier.path} and {scene.path} are both named {scene.name}. Rename one, or its folder.")
    return list(by_name.values())


def _with_mesh_options(scene: SceneSource, mesh: MeshOptions, scene_dataset: str | None) -> SceneSource:
    """Return a mesh's source with its options and its scene dataset config, which is by default its episodes'."""
    if scene_dataset is None:
        named = (listed.scene_dataset for listed in scene.listed if listed.scene_dataset != NO_SCENE_DATASET)
        scene_dataset = next(named, NO_SCENE_DATASET)
    if is_scene_instance(scene.path) and not Path(scene_dataset).is_file():
        scene_dataset = str(dataset_of(Path(scene.path)).path)
    if scene.listed:
        # The episodes' positions assume that the mesh is read as habitat-sim reads it, so nothing is left to guess.
        up = habitat_up_axis(Path(scene.path), scene_dataset) if mesh.up == "auto" else mesh.up
        if up is None:
            raise InputError(
                f'{scene.path}: its stage or scene dataset config gives an "up" and a "front" that are neither y and '
                "-z nor z and y, so its episodes' positions cannot be placed in it. Turn the mesh to one of those."
            )
        mesh = replace(mesh, up=up, unit_m=mesh.unit_m or 1.0)
    return replace(scene, mesh=mesh, scene_dataset=scene_dataset)
