"""For any scene, a file that habitat-sim reads in the same frame as we do."""

from __future__ import annotations

import logging
from pathlib import Path

from exploration.envs.scenes import SceneSource
from exploration.sim.meshes.export import export_scene
from exploration.sim.meshes.files import write_glb

logger = logging.getLogger(__name__)


def file_for_habitat(source: SceneSource, copy: Path) -> Path:
    """The scene's own file if it is a z-up GLB in metres. Any other is written to `copy`."""
    building = source.building()
    if building is None or (source.furniture_seed is not None and not source.listed):
        export_scene(source.read()[0], copy)
    elif Path(source.path).suffix.lower() == ".glb" and (building.up, building.unit_m) == ("z", 1):
        return Path(source.path).absolute()
    else:
        logger.warning("%s is not a z-up GLB in metres, so Habitat gets a copy that is, with no textures.", source.path)
        write_glb(copy, building.triangles())
    return copy
