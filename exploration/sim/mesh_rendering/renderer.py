"""The renderer of meshes: everything that a batch of robots senses in them, without noise."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from einops import rearrange

from exploration.sim.categories import label_of_category
from exploration.sim.mesh_rendering.bvh import NO_TRIANGLE
from exploration.sim.mesh_rendering.drawable import DrawableMesh
from exploration.sim.mesh_rendering.framebuffer import untile
from exploration.sim.mesh_rendering.person import person_mesh
from exploration.sim.mesh_rendering.rasteriser import Rasteriser
from exploration.sim.mesh_rendering.ray_casting import cast_rays
from exploration.sim.mesh_rendering.shading import shade
from exploration.sim.mesh_rendering.view import camera_view
from exploration.sim.sensors.renderer import UNLIMITED_RANGE_M, Rendering
from mapper.frames import compose, from_frame
from mapper.kernels import parallel_for
from mapper.sensors.camera import Camera
from mapper.sensors.lidar import Lidar


class _Model(NamedTuple):
    """A mesh, with the label of each of its classes and a last one for `NO_CLASS`, uint8 [class + 1]."""

    mesh: DrawableMesh
    labels: np.ndarray


class MeshRenderer:
    """Renders a `DrawableMesh` for each row of a batch, as `FloorPlanRenderer` does a floor plan.

    Both sides of every triangle are opaque. Where a pixel shows nothing, its depth and its label are 0 and it is black.

    Args:
        num_rows: The size of the batch.
        sensor: The depth camera or the lidar that each robot carries.
        image_names: The images to render besides depth. "rgb" and "semantic" are known, and need a camera.
        classes: The names of the classes that "semantic" labels, from label 1 on.
        second_lidar: A lidar that each robot carries beside its camera.
    """

    def __init__(
        self,
        num_rows: int,
        sensor: Camera | Lidar,
        image_names: Collection[str] = (),
        classes: Sequence[str] = (),
        second_lidar: Lidar | None = None,
    ) -> None:
        self._sensor = sensor
        self._second_lidar = second_lidar
        self._has_colours = "rgb" in image_names
        self._has_labels = "semantic" in image_names
        self._classes = classes
        self._scenes: dict[int, _Model] = {}
        self._origins = np.zeros((num_rows, 3))
        self._people: dict[int, np.ndarray] = {}
        # A thread takes a rasteriser from here and puts it back, so there are as many as there have been threads.
        self._idle_rasterisers: list[Rasteriser] = []

    def load(self, row: int, mesh: DrawableMesh, origin: Sequence[float] | np.ndarray = (0.0, 0.0, 0.0)) -> None:
        """Put a mesh in a row of the batch, without people.

        Args:
            row: The row.
            mesh: The mesh.
            origin: The pose (x, y, yaw), in the mesh's frame, of the frame in which robots and people will be placed.
        """
        self._scenes[row] = self._model(mesh)
        self._origins[row] = origin
        self._people.pop(row, None)

    def place_people(self, row: int, people: np.ndarray) -> None:
        """Show people with their feet at these places, [person, (x, y, z)] in metres, and no longer where they were."""
        self._people[row] = np.column_stack([from_frame(self._origins[row], people[:, :2]), people[:, 2]])

    def render(self, poses: np.ndarray, rows: np.ndarray, floors_m: np.ndarray) -> Rendering:
        """Return what the robots sense.

        Args:
            poses: The robots' poses, [batch, (x, y, yaw)], each in the frame that `load` was given.
            rows: The rows of the batch to render.
            floors_m: The z of the floor under each robot, [batch]. The robot stands upright, also on a slope.

        Returns:
            The depth and the other images of the whole batch. They are 0 outside `rows`.
        """
        poses = compose(self._origins, poses)
        positions = np.column_stack([poses[:, :2], floors_m])
        yaws = poses[:, 2]
        if isinstance(self._sensor, Lidar):
            return Rendering(columns=self._scan(self._sensor, positions, yaws, rows), images={})

        shape = (len(poses), self._sensor.width, self._sensor.height)
        columns = np.zeros(shape, np.float32)
        images = {}
        if self._has_colours:
            images["rgb"] = rearrange(np.zeros((*shape, 3), np.uint8), "batch column row rgb -> batch row column rgb")
        if self._has_labels:
            images["semantic"] = rearrange(np.zeros(shape, np.uint8), "batch column row -> batch row column")
        rendering = Rendering(columns=columns, images=images)
        parallel_for(self._draw_rows, rows, self._sensor, positions, yaws, rendering)
        if self._second_lidar:
            images["scan"] = self._scan(self._second_lidar, positions, yaws, rows)
        return rendering

    @cached_property
    def _person(self) -> _Model:
        return self._model(person_mesh())

    def _model(self, mesh: DrawableMesh) -> _Model:
        labels = [label_of_category(name, self._classes) for name in mesh.class_names]
        return _Model(mesh, np.array([*labels, 0], np.uint8))

    def _models_around(self, row: int, position: np.ndarray) -> Iterator[tuple[_Model, np.ndarray]]:
        """Yield a row's scene and then its people, each with the robot's position (x, y, z) in that model's frame."""
        scene = self._scenes[row]
        yield scene, position - scene.mesh.origin_m
        for feet in self._people.get(row, ()):
            yield self._person, position - feet

    def _draw_rows(
        self, rows: np.ndarray, camera: Camera, positions: np.ndarray, yaws: np.ndarray, rendering: Rendering
    ) -> None:
        """Fill in the camera's images of some rows."""
        try:
            rasteriser = self._idle_rasterisers.pop()
        except IndexError:
            rasteriser = Rasteriser(camera.width, camera.height)
        for row in rows.tolist():
            self._draw(row, camera, positions[row], yaws[row], rasteriser, rendering)
        self._idle_rasterisers.append(rasteriser)

    def _draw(
        self, row: int, camera: Camera, position: np.ndarray, yaw: float, rasteriser: Rasteriser, rendering: Rendering
    ) -> None:
        """Fill in the camera's images of one row."""
        frame = rasteriser.frame
        size = camera.width, camera.height
        rasteriser.clear(far_m=max(UNLIMITED_RANGE_M, camera.max_depth_m) if self._has_colours else camera.max_depth_m)
        if self._has_colours:
            frame.colours.fill(0)

        for (mesh, labels), position_in_mesh in self._models_around(row, position):
            view = camera_view(camera, position_in_mesh.tolist(), yaw)
            if not rasteriser.draw(mesh.tree, view, with_slots=self._has_colours or self._has_labels):
                continue
            if self._has_colours:
                shade(mesh.tree.corners, mesh.paint, mesh.mipmaps, view, frame)
            if self._has_labels:
                slots = untile(frame.slots, *size)
                shown = labels.take(mesh.class_ids.take(slots))
                np.copyto(rendering.images["semantic"][row].T, shown, where=slots != NO_TRIANGLE)

        inverse_depths = untile(frame.inverse_depths, *size)
        is_in_range = inverse_depths > np.float32(1 / camera.max_depth_m)
        np.divide(is_in_range, inverse_depths, out=rendering.columns[row])
        if self._has_colours:
            rgba = untile(frame.colours, *size)[..., None].view(np.uint8)
            rendering.images["rgb"][row].swapaxes(0, 1)[:] = cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB)
        if self._has_labels:
            rendering.images["semantic"][row] *= is_in_range.T

    def _scan(self, lidar: Lidar, positions: np.ndarray, yaws: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the lidar's ranges [batch, beam, 1]. A beam that hits nothing has the lidar's full range."""
        ranges_m = np.zeros((len(positions), lidar.width, 1), np.float32)
        parallel_for(self._scan_rows, rows, lidar, positions, yaws, ranges_m)
        return ranges_m

    def _scan_rows(
        self, rows: np.ndarray, lidar: Lidar, positions: np.ndarray, yaws: np.ndarray, ranges_m: np.ndarray
    ) -> None:
        """Fill in `ranges_m` for some rows."""
        for row in rows.tolist():
            angles = yaws[row] + lidar.bearings()
            directions = np.column_stack([np.cos(angles), np.sin(angles), np.zeros(lidar.width)])
            ranges_by_model = [
                cast_rays(model.mesh.tree, (x, y, z + lidar.mount_height_m), directions, lidar.max_depth_m)
                for model, (x, y, z) in self._models_around(row, positions[row])
            ]
            ranges_m[row, :, 0] = np.min(ranges_by_model, axis=0)
