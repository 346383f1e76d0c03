"""The embedded simulator's work for those rows of its batch whose scene is a mesh."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from exploration.envs.datasets.episodes import Episode
from exploration.envs.datasets.scenes import SceneSource
from exploration.envs.records import Truth
from exploration.envs.sensors import Sensors
from exploration.sim.layout import Layout
from exploration.sim.mesh_rendering.drawable import DrawableMesh
from exploration.sim.mesh_rendering.renderer import MeshRenderer
from exploration.sim.motion.layered import MeshSurface
from exploration.sim.surface import NOWHERE
from mapper.errors import InputError
from mapper.robot import Robot


class MeshRows:
    """Drives the robots that are in meshes, and follows them from floor to floor. The arguments are the backend's.

    Attributes:
        is_mesh: [batch] whether each row's scene is a mesh.
        renderer: Renders those rows.
    """

    def __init__(self, rows: int, robot: Robot, sensors: Sensors, sliding: bool, team_size: int) -> None:
        self.is_mesh = np.zeros(rows, bool)
        self.renderer = MeshRenderer(rows, sensors.camera, sensors.names, sensors.classes, sensors.second_lidar)
        self._surface = MeshSurface(rows, robot, sliding, team_size)
        self._has_colours = "rgb" in sensors.names
        self._drawables: dict[int, tuple[SceneSource, DrawableMesh]] = {}

    def load(self, row: int, episode: Episode, layout: Layout, position: np.ndarray) -> Layout:
        """Put a robot at a point (x, y, z) of a layout's region, and return the layout of the floor that it is on."""
        region = layout.region
        assert region is not None
        patch = region.surface.patch_under(position)
        if patch == NOWHERE:
            raise InputError(
                f"{episode.scene.path}: the task starts the robot at {position.round(2).tolist()}, where it has no "
                "floor. On another floor than that of `layout`, give the Start a height_m."
            )
        self.is_mesh[row] = True
        self._surface.load(row, region.surface)
        self._drawables[row] = (episode.scene, self._drawable_of(episode.scene))
        self.renderer.load(row, self._drawables[row][1], layout.scene.origin)
        return region.layout(region.floor_numbers[patch])

    def move(self, truth: Truth, actions: np.ndarray, rows: np.ndarray, slips: np.ndarray, people: np.ndarray) -> Truth:
        """Return the truth with the poses, heights, collisions and floors of these rows after their actions."""
        poses, heights_m, collided = self._surface.move(truth.poses, truth.heights_m, actions, rows, slips, people)
        layouts = dict(truth.layouts)
        for row in np.flatnonzero(heights_m != truth.heights_m).tolist():
            region = layouts[row].region
            assert region is not None
            floor_number = region.floor_numbers[region.surface.patch_under(np.append(poses[row, :2], heights_m[row]))]
            if floor_number != layouts[row].floor_number:
                layouts[row] = region.layout(floor_number)
        return replace(truth, poses=poses, heights_m=heights_m, collided=truth.collided | collided, layouts=layouts)

    def _drawable_of(self, source: SceneSource) -> DrawableMesh:
        for loaded_source, drawable in self._drawables.values():
            if loaded_source == source:
                return drawable
        return source.drawable(self._has_colours)
