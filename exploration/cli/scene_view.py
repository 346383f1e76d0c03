"""The files of `explore scene --view`: what the robot's camera shows from one place in a scene."""

from __future__ import annotations

import logging
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from exploration.envs.datasets.episodes import Episode
from exploration.envs.datasets.scenes import SceneSource
from exploration.runtime.outputs import Output
from exploration.sim.layout import Layout
from exploration.sim.mesh_rendering.renderer import MeshRenderer
from exploration.sim.scene import CELL_M, Scene
from exploration.sim.sensors.renderer import FloorPlanRenderer, Rendering
from mapper.errors import InputError
from mapper.frames import relative
from mapper.sensors.camera import Camera

logger = logging.getLogger(__name__)

DEPTH_FILE = "depth.npy"
RGB_FILE = "rgb.png"

# Coordinates on the earth are smaller than this, in metres.
_MAX_NUMBER = 100_000_000
_ONLY_ROW = np.array([0])


class Stance(NamedTuple):
    """Where the robot stands, in metres in the scene's own frame, and its heading anticlockwise from the x axis."""

    x: float
    y: float
    z: float
    yaw_deg: float

    def pose(self) -> np.ndarray:
        """Return (x, y, yaw in radians)."""
        return np.array([self.x, self.y, math.radians(self.yaw_deg)])


def write_view(
    source: SceneSource, layout: Layout, camera: Camera, stance: Stance, folder: Path, output: Output
) -> None:
    """Write the camera's depth, float32 [image row, image column] in metres, and its colour image, without noise.

    Raises:
        InputError: If the robot cannot stand there in a floor plan.
    """
    if not all(abs(number) < _MAX_NUMBER for number in stance):
        raise InputError(f"--view takes four numbers between {-_MAX_NUMBER:,} and {_MAX_NUMBER:,}.")
    if layout.region is None:
        rendering = _render_floor_plan(source, layout.scene, camera, stance)
    else:
        rendering = _render_mesh(source, camera, stance)

    with output.staging(folder) as staging:
        np.save(staging / DEPTH_FILE, np.ascontiguousarray(rendering.columns[0].T))
        Image.fromarray(rendering.images["rgb"][0]).save(staging / RGB_FILE)


def _render_mesh(source: SceneSource, camera: Camera, stance: Stance) -> Rendering:
    renderer = MeshRenderer(1, camera, ["rgb"])
    renderer.load(0, source.drawable())
    rendering = renderer.render(stance.pose()[None], _ONLY_ROW, np.array([stance.z]))
    building = None if rendering.columns.any() else source.building()
    if building:
        low, high = (tuple(corner) for corner in building.bounds_m.round(2).tolist())
        logger.warning(f"Nothing is within the camera's range. With z up, the mesh reaches from {low} to {high} m.")
    return rendering


def _render_floor_plan(source: SceneSource, scene: Scene, camera: Camera, stance: Stance) -> Rendering:
    if abs(stance.z - scene.floor_m) > CELL_M:
        raise InputError(f"--view: Z must be {scene.floor_m:g}, which is the height of this floor plan's only floor.")
    pose = relative(scene.origin, stance.pose())
    column, row = pose[:2] / CELL_M
    num_rows, num_columns = scene.height_cm.shape
    if not (0 <= column < num_columns and 0 <= row < num_rows) or scene.height_cm[int(row), int(column)]:
        raise InputError(f"--view: there is no free floor at ({stance.x:g}, {stance.y:g}). --png shows where there is.")

    renderer = FloorPlanRenderer(1, camera, ["rgb"])
    renderer.load(0, scene, Episode(source, number=0, seed=0).rng("appearance"))  # as in the scene's episodes
    return renderer.render(pose[None], _ONLY_ROW)
