"""Giving habitat-sim, for any kind of scene, a mesh file that it reads in the same frame as this project does."""

from __future__ import annotations

import logging
import tempfile
from pathlib import Path

from exploration.envs.datasets.scene_datasets import NO_SCENE_DATASET, habitat_up_axis
from exploration.envs.datasets.scenes import SceneSource
from exploration.sim.meshes.export import export_mesh, export_scene
from exploration.sim.meshes.files import FLOAT32_REACH_M, write_glb
from mapper.errors import InputError
from mapper.robot import Robot

logger = logging.getLogger(__name__)


def is_built_from_grid(source: SceneSource) -> bool:
    """Return whether Habitat gets a mesh that is made from the scene's grid, and so has one flat floor."""
    may_be_furnished = source.furniture_seed is not None and not source.listed
    return not source.is_mesh or (may_be_furnished and source.load(Robot().radius_m).region is None)


def file_for_habitat(source: SceneSource, copy: Path) -> Path:
    """Return the scene's own file if habitat-sim reads it in the same frame, or else write it to `copy`, a GLB."""
    building = source.building()
    if building is not None and abs(building.bounds_m).max() > FLOAT32_REACH_M:
        raise InputError(
            f"{source.path}: it lies too far from its origin for habitat-sim, which keeps positions as float32. "
            "Export it with a nearer origin, or use the embedded backend."
        )
    if building is None or is_built_from_grid(source):
        export_scene(source.read()[0], copy)
        return copy
    if source.generated:
        export_mesh(building.mesh(), copy)
        return copy
    path = Path(source.path)
    # Not every build of habitat-sim reads OBJ and PLY, so those are passed on only when they were made for it.
    made_for_habitat = bool(source.listed) or source.scene_dataset != NO_SCENE_DATASET
    same_frame = building.unit_m == 1 and building.up == habitat_up_axis(path, source.scene_dataset)
    if same_frame and (path.suffix.lower() == ".glb" or made_for_habitat):
        return path.absolute()
    logger.warning(
        "%s is not a z-up GLB in metres, so Habitat gets a copy that is, with no textures or annotations.", source.path
    )
    write_glb(copy, building.mesh(colours=False).triangles())
    return copy


class SceneFiles:
    """The mesh files of the scenes that are in use. Those that must be exported are kept in a temporary folder."""

    def __init__(self) -> None:
        self._export_folder = tempfile.TemporaryDirectory(prefix="explore-")
        self._files: dict[SceneSource, Path] = {}
        self._num_requested = 0

    def file_of(self, source: SceneSource) -> Path:
        """Return the file to give to Habitat for a scene, and export it first if need be."""
        if source not in self._files:
            # Habitat recognises a scene by its file's name, so a name is never used twice.
            self._num_requested += 1
            copy = Path(self._export_folder.name, f"{self._num_requested}.glb")
            self._files[source] = file_for_habitat(source, copy)
        return self._files[source]

    def scene_dataset_of(self, source: SceneSource) -> str:
        """Return the scene dataset config to give to Habitat together with a scene's file."""
        # habitat-sim aborts on a config that does not exist, and no config describes an exported copy.
        if self._is_exported(self.file_of(source)) or not Path(source.scene_dataset).is_file():
            return NO_SCENE_DATASET
        return source.scene_dataset

    def keep_only(self, in_use: set[SceneSource]) -> None:
        """Forget all other scenes, and delete their exported copies."""
        for source in self._files.keys() - in_use:
            file = self._files.pop(source)
            if self._is_exported(file):
                file.unlink()

    def close(self) -> None:
        """Delete all exported copies."""
        self._export_folder.cleanup()

    def _is_exported(self, file: Path) -> bool:
        return file.parent == Path(self._export_folder.name)
