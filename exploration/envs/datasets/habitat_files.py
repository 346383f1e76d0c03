"""Giving habitat-sim, for any kind of scene, a mesh file that it reads in the same frame as this project does."""

from __future__ import annotations

import logging
import shutil
import tempfile
from pathlib import Path

from exploration.envs.datasets.scene_datasets import NO_SCENE_DATASET, habitat_up_axis
from exploration.envs.datasets.scenes import SceneSource
from exploration.sim.meshes.building import Building
from exploration.sim.meshes.export import export_annotations, export_mesh, export_scene
from exploration.sim.meshes.files import FLOAT32_REACH_M
from exploration.sim.meshes.formats.gltf_buffers import DRACO, MESHOPT, GltfFile
from mapper.errors import InputError
from mapper.robot import Robot

logger = logging.getLogger(__name__)

#: The extensions of glTF that we read and habitat-sim does not.
_UNREADABLE_EXTENSIONS = frozenset([DRACO, *MESHOPT, "EXT_texture_webp", "EXT_mesh_gpu_instancing"])


def is_built_from_grid(source: SceneSource) -> bool:
    """Return whether Habitat gets a mesh that is made from the scene's grid, and so has one flat floor."""
    may_be_furnished = source.furniture_seed is not None and not source.listed
    return not source.is_mesh or (may_be_furnished and source.load(Robot().radius_m).region is None)


def file_for_habitat(source: SceneSource, copy: Path, textures: bool = True, annotations: bool = False) -> Path:
    """Return the scene's own file if habitat-sim reads it in the same frame, or else write a copy and return that.

    Args:
        source: The scene.
        copy: The GLB file to write, if need be.
        textures: Whether a copy of a mesh gets its textures.
        annotations: Whether the classes of a mesh are written beside its copy.
    """
    building = source.building()
    if building is not None and abs(building.bounds_m).max() > FLOAT32_REACH_M:
        raise InputError(
            f"{source.path}: it lies too far from its origin for habitat-sim, which keeps positions as float32. "
            "Export it with a nearer origin, or use the embedded backend."
        )
    if building is None or is_built_from_grid(source):
        export_scene(source.read()[0], copy)
        return copy
    if not needs_copy(source, building):
        return Path(source.path).absolute()
    if not source.generated:
        logger.info("%s: habitat-sim would not read it as we do, so it gets a copy.", source.path)
    mesh = building.mesh(colours=textures)
    export_mesh(mesh, copy)
    if annotations and mesh.class_names:
        export_annotations(mesh, copy)
    return copy


def needs_copy(source: SceneSource, building: Building) -> bool:
    """Return whether a mesh has no file that habitat-sim can be trusted to read, and in the same frame as we do."""
    path = Path(source.path)
    if source.generated or building.unit_m != 1 or building.up != habitat_up_axis(path, source.scene_dataset):
        return True
    suffix = path.suffix.lower()
    if suffix in (".glb", ".gltf"):
        extensions = GltfFile(path).tree.get("extensionsUsed", [])
        if not isinstance(extensions, list) or any(name in extensions for name in _UNREADABLE_EXTENSIONS):
            return True
    # Not every build of habitat-sim reads OBJ and PLY, so those are passed on only when they were made for it.
    made_for_habitat = bool(source.listed) or source.scene_dataset != NO_SCENE_DATASET
    return suffix != ".glb" and not made_for_habitat


class SceneFiles:
    """The mesh files of the scenes that are in use. Those that must be exported are kept in a temporary folder.

    Args:
        textures: Whether exported meshes need their textures.
        annotations: Whether they need their classes.
    """

    def __init__(self, textures: bool, annotations: bool) -> None:
        self._textures = textures
        self._annotations = annotations
        self._export_folder = tempfile.TemporaryDirectory(prefix="explore-")
        self._files: dict[SceneSource, Path] = {}
        self._num_requested = 0

    def file_of(self, source: SceneSource) -> Path:
        """Return the file to give to Habitat for a scene, and export it first if need be."""
        if source not in self._files:
            # Habitat recognises a scene by its file's path, so a path is never used twice.
            self._num_requested += 1
            copy = Path(self._export_folder.name, str(self._num_requested), "scene.glb")
            self._files[source] = file_for_habitat(source, copy, self._textures, self._annotations)
        return self._files[source]

    def scene_dataset_of(self, source: SceneSource) -> str:
        """Return the scene dataset config to give to Habitat together with a scene's file."""
        # habitat-sim aborts on a config that does not exist, and no config describes an exported copy.
        if self.is_exported(source) or not Path(source.scene_dataset).is_file():
            return NO_SCENE_DATASET
        return source.scene_dataset

    def is_exported(self, source: SceneSource) -> bool:
        """Return whether Habitat gets a copy of a scene, and not its own file."""
        return self.file_of(source).is_relative_to(self._export_folder.name)

    def keep_only(self, in_use: set[SceneSource]) -> None:
        """Forget all other scenes, and delete their exported copies."""
        for source in self._files.keys() - in_use:
            if self.is_exported(source):
                shutil.rmtree(self._files[source].parent)
            del self._files[source]

    def close(self) -> None:
        """Delete all exported copies."""
        self._export_folder.cleanup()
