"""The renderer of floor plans: everything that a batch of robots senses in them, without noise."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from exploration.sim.scene import Scene
from exploration.sim.sensors.appearance import ColourRenderer
from exploration.sim.sensors.depth import DepthRenderer
from exploration.sim.sensors.labels import LabelRenderer
from exploration.sim.sensors.lidar import scan
from mapper.kernels import Ragged
from mapper.sensors.camera import Camera
from mapper.sensors.lidar import Lidar

# A colour camera sees further than the depth sensor measures, so its rays have a range that no building reaches.
_UNLIMITED_RANGE_M = 1e4


class Rendering(NamedTuple):
    """What a batch of robots senses at one step.

    Attributes:
        columns: A camera's depth along its optical axis, [batch, image column, image row], which is 0 beyond its
            range; or a lidar's ranges, [batch, beam, 1]. Both are float32, in metres.
        images: The other images by name: "rgb", uint8 [batch, image row, image column, 3], and "semantic", uint8
            [batch, image row, image column].
    """

    columns: np.ndarray
    images: dict[str, np.ndarray]


class FloorPlanRenderer:
    """Renders a `Scene` for each row of a batch. It knows nothing of how robots move.

    Args:
        num_rows: The size of the batch.
        sensor: The depth camera or the lidar that each robot carries.
        image_names: The images to render besides depth. "rgb" and "semantic" are known, and need a camera.
        classes: The names of the classes that "semantic" labels, from label 1 on.
    """

    def __init__(
        self, num_rows: int, sensor: Camera | Lidar, image_names: Collection[str] = (), classes: Sequence[str] = ()
    ) -> None:
        self._sensor = sensor
        self._heights_cm = Ragged(num_rows, np.zeros((0, 0), np.uint8))
        self._ceilings_m = np.zeros(num_rows)
        self._colour_renderer: ColourRenderer | None = None
        self._label_renderer: LabelRenderer | None = None
        if isinstance(sensor, Camera):
            depth_camera = sensor
            if "rgb" in image_names:
                self._colour_renderer = ColourRenderer(num_rows, sensor)
                depth_camera = replace(sensor, max_depth_m=_UNLIMITED_RANGE_M)
            if "semantic" in image_names:
                self._label_renderer = LabelRenderer(num_rows, sensor, classes)
            self._depth_renderer = DepthRenderer(depth_camera)

    def load(self, row: int, scene: Scene, appearance_rng: np.random.Generator) -> None:
        """Put a scene in a row of the batch. Its colours and textures are drawn from `appearance_rng`."""
        self._heights_cm[row] = scene.height_cm
        self._ceilings_m[row] = scene.ceiling_m
        if self._colour_renderer:
            self._colour_renderer.begin(row, scene, appearance_rng)
        if self._label_renderer:
            self._label_renderer.begin(row, scene)

    def render(self, poses: np.ndarray, rows: np.ndarray) -> Rendering:
        """Return what the robots sense.

        Args:
            poses: The robots' poses, [batch, (x, y, yaw)], each in the grid frame of its scene.
            rows: The rows of the batch to render.

        Returns:
            The depth and the other images of the whole batch. They are 0 outside `rows`.
        """
        if isinstance(self._sensor, Lidar):
            return Rendering(columns=scan(self._sensor, self._heights_cm, poses, rows), images={})

        columns = self._depth_renderer.columns(self._heights_cm, self._ceilings_m, poses, rows)
        images = {}
        if self._colour_renderer:
            images["rgb"] = self._colour_renderer(columns, self._heights_cm, self._ceilings_m, poses, rows)
            columns *= columns < self._sensor.max_depth_m  # from here on, the depth sensor's own range holds
        if self._label_renderer:
            images["semantic"] = self._label_renderer(columns, poses, rows)
        return Rendering(columns=columns, images=images)
