"""The renderer of floor plans: everything that a batch of robots senses in them, without noise."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from einops import rearrange

from exploration.sim.scene import Scene
from exploration.sim.sensors.appearance import ColourRenderer
from exploration.sim.sensors.camera_rays import camera_rays
from exploration.sim.sensors.darkness import dark_beams, dark_pixels
from exploration.sim.sensors.depth import DepthRenderer
from exploration.sim.sensors.labels import LabelRenderer
from exploration.sim.sensors.lidar import scan
from exploration.sim.sensors.people import PeopledScene
from exploration.sim.sensors.tilted_depth import TiltedDepthRenderer
from mapper.kernels import Ragged
from mapper.sensors.camera import Camera
from mapper.sensors.lidar import Lidar

#: A colour camera sees further than the depth sensor measures, so its rays have a range that no building reaches.
UNLIMITED_RANGE_M = 1e4
# A dark surface has its usual colour, divided by this.
_DIMMING = 8


class Rendering(NamedTuple):
    """What a batch of robots senses at one step.

    Attributes:
        columns: A camera's depth along its optical axis, [batch, image column, image row], which is 0 beyond its
            range; or a lidar's ranges, [batch, beam, 1]. Both are float32, in metres, and 0 on a dark surface.
        images: The other images by name: "rgb", uint8 [batch, image row, image column, 3]; "semantic", uint8
            [batch, image row, image column]; and "scan", the ranges of a second lidar, in the form of `columns`.
    """

    columns: np.ndarray
    images: dict[str, np.ndarray]


class FloorPlanRenderer:
    """Renders a `Scene` for each row of a batch. It knows nothing of how robots and people move.

    Args:
        num_rows: The size of the batch.
        sensor: The depth camera or the lidar that each robot carries.
        image_names: The images to render besides depth. "rgb" and "semantic" are known, and need a camera.
        classes: The names of the classes that "semantic" labels, from label 1 on.
        second_lidar: A lidar that each robot carries beside its camera.
        has_people: Whether people will be placed in the scenes. Each row then needs a copy of its scene.
    """

    def __init__(
        self,
        num_rows: int,
        sensor: Camera | Lidar,
        image_names: Collection[str] = (),
        classes: Sequence[str] = (),
        second_lidar: Lidar | None = None,
        has_people: bool = False,
    ) -> None:
        self._sensor = sensor
        self._second_lidar = second_lidar
        self._has_people = has_people
        self._heights_cm = Ragged(num_rows, np.zeros((0, 0), np.uint8))
        self._ceilings_m = np.zeros(num_rows)
        self._dark = Ragged(num_rows, np.zeros((0, 0), bool))
        self._dark_rows: set[int] = set()
        self._peopled_scenes: dict[int, PeopledScene] = {}
        self._colour_renderer: ColourRenderer | None = None
        self._label_renderer: LabelRenderer | None = None
        if isinstance(sensor, Camera):
            depth_camera = sensor
            if "rgb" in image_names:
                self._colour_renderer = ColourRenderer(num_rows, sensor)
                depth_camera = replace(sensor, max_depth_m=UNLIMITED_RANGE_M)
            if "semantic" in image_names:
                self._label_renderer = LabelRenderer(num_rows, sensor, classes)
            self._rays = camera_rays(sensor)
            self._depth_renderer = depth_renderer_for(depth_camera)

    def load(self, row: int, scene: Scene, appearance_rng: np.random.Generator) -> None:
        """Put a scene in a row of the batch. Its colours and textures are drawn from `appearance_rng`."""
        if self._has_people:
            self._peopled_scenes[row] = PeopledScene(scene)
            scene = self._peopled_scenes[row].scene
        self._heights_cm[row] = scene.opaque_height_cm
        self._ceilings_m[row] = scene.ceiling_m
        if scene.dark is None:
            self._dark_rows.discard(row)
        else:
            self._dark_rows.add(row)
            self._dark[row] = scene.dark
        if self._colour_renderer:
            self._colour_renderer.begin(row, scene, appearance_rng)
        if self._label_renderer:
            self._label_renderer.begin(row, scene)

    def place_people(self, row: int, people: np.ndarray) -> None:
        """Show people at these places of a row's scene, [person, (x, y)] in metres, and no longer where they were."""
        self._peopled_scenes[row].draw(people)

    def render(self, poses: np.ndarray, rows: np.ndarray) -> Rendering:
        """Return what the robots sense.

        Args:
            poses: The robots' poses, [batch, (x, y, yaw)], each in the grid frame of its scene.
            rows: The rows of the batch to render.

        Returns:
            The depth and the other images of the whole batch. They are 0 outside `rows`.
        """
        if isinstance(self._sensor, Lidar):
            return Rendering(columns=self._scan(self._sensor, poses, rows), images={})

        columns = self._depth_renderer.columns(self._heights_cm, self._ceilings_m, poses, rows)
        is_dark = None
        if self._dark_rows:
            is_dark = dark_pixels(columns, self._rays, self._dark, self._ceilings_m, poses, self._with_dark(rows))
        images = {}
        if self._colour_renderer:
            images["rgb"] = self._colour_renderer(columns, self._heights_cm, self._ceilings_m, poses, rows)
            columns *= columns < self._sensor.max_depth_m  # from here on, the depth sensor's own range holds
        if self._label_renderer:
            images["semantic"] = self._label_renderer(columns, poses, rows)
        if is_dark is not None:
            columns *= ~is_dark
            if "rgb" in images:
                images["rgb"][rearrange(is_dark, "batch column row -> batch row column")] //= _DIMMING
        if self._second_lidar:
            images["scan"] = self._scan(self._second_lidar, poses, rows)
        return Rendering(columns=columns, images=images)

    def _scan(self, lidar: Lidar, poses: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the lidar's ranges [batch, beam, 1], with 0 for a beam that hits something dark."""
        ranges_m = scan(lidar, self._heights_cm, poses, rows)
        if self._dark_rows:
            ranges_m *= ~dark_beams(ranges_m, lidar, self._dark, poses, self._with_dark(rows))
        return ranges_m

    def _with_dark(self, rows: np.ndarray) -> np.ndarray:
        """Return those of `rows` whose scene has dark surfaces."""
        return np.array([row for row in rows if row in self._dark_rows], np.int64)


def depth_renderer_for(camera: Camera) -> DepthRenderer | TiltedDepthRenderer:
    """Return the fastest renderer of this camera's depth images."""
    return TiltedDepthRenderer(camera) if camera.pitch_down_deg else DepthRenderer(camera)
