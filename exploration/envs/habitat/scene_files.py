"""For any scene, a file that habitat-sim reads in the same frame as we do."""

from __future__ import annotations

import logging
from pathlib import Path

from exploration.envs.datasets.scene_datasets import NO_SCENE_DATASET, habitat_up_axis
from exploration.envs.datasets.scenes import SceneSource
from exploration.sim.meshes.export import export_scene
from exploration.sim.meshes.files import is_mesh, write_glb

logger = logging.getLogger(__name__)


def is_built_from_grid(source: SceneSource) -> bool:
    """Return whether Habitat gets a mesh that is made from our grid of the scene, and so has one flat floor."""
    return not is_mesh(source.path) or (source.furniture_seed is not None and not source.listed)


def file_for_habitat(source: SceneSource, copy: Path) -> Path:
    """Return the scene's own file if habitat-sim reads it as we do. Any other scene is written to `copy`, a GLB."""
    building = source.building()
    if building is None or is_built_from_grid(source):
        export_scene(source.read()[0], copy)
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
    write_glb(copy, building.triangles())
    return copy
