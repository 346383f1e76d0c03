"""A stand-in for habitat-sim whose robot takes stairs. Select it with `habitat.simulator.type=Climbing-v0`.

It renders depth from the mesh itself. Unlike Habitat's, its navigation mesh follows the treads, at a constant lift.
"""

import dataclasses
from types import SimpleNamespace

import numpy as np
from stand_in import NAVMESH_LIFT_M, ONE, StandIn, _episode_at, habitat

from exploration.sim.mesh_rendering.renderer import MeshRenderer
from exploration.sim.motion.layered import MeshSurface
from exploration.sim.motion.surface_geodesic import SurfaceField


@habitat.registry.register_simulator(name="Climbing-v0")
class ClimbingStandIn(StandIn):
    def reconfigure(self, config, episode=None):
        agent = config.agents.main_agent
        placed = _episode_at(config.scene, agent.start_position)
        scene = dataclasses.replace(placed.scene, mesh=dataclasses.replace(placed.scene.mesh, stairs=True))
        self._layout = self._layouts.load(0, dataclasses.replace(placed, scene=scene))
        self._surface = MeshSurface(1, self._robot, self._sliding)
        self._surface.load(0, self._layout.region.surface)
        self._renderer = MeshRenderer(1, self._camera)
        self._renderer.load(0, scene.drawable(False), self._layout.scene.origin)
        self._field = None
        _, y, _, w = agent.start_rotation
        *place, height_m = self._nearest_place(agent.start_position)
        self._poses = np.array([[*place, 2 * np.arctan2(y, w) + np.pi / 2]])
        self._heights_m = np.array([height_m])

    def step(self, action):
        if action is not None:
            no_slip, nobody = np.zeros((1, 3)), np.zeros((1, 0, 2))
            moved = self._surface.move(self._poses, self._heights_m, np.array([action]), ONE, no_slip, nobody)
            self._poses, self._heights_m, (self.previous_step_collided,) = moved
        columns = self._renderer.render(self._poses, ONE, self._heights_m + NAVMESH_LIFT_M).columns
        return self._suite.get_observations({"depth": np.ascontiguousarray(columns[0].T)})

    def get_observations_at(self, position, rotation, keep_agent_at_new_pose):
        self._heights_m = np.array([position[1] - NAVMESH_LIFT_M])
        return super().get_observations_at(position, rotation, keep_agent_at_new_pose)

    @property
    def _lift_m(self):
        return self._heights_m[0] + NAVMESH_LIFT_M - self._layout.scene.floor_m

    def geodesic_distance(self, position, goals, episode=None):
        if self._field is None:
            self._field = SurfaceField(self._layout.region, self._nearest_place(goals[0]))
        return self._field.at(self._nearest_place(position))

    def snap_point(self, point):
        place = self._nearest_place(point)
        return self._in_world(place, place[2] + NAVMESH_LIFT_M - self._layout.scene.floor_m)

    def _nearest_place(self, position):
        """Return a point (x, y, z) of the grid frame where the robot fits, near a position in Habitat's axes."""
        region = self._layout.region
        patch = region.nearest_patch(np.append(self._on_grid(position), position[1] - NAVMESH_LIFT_M))
        return region.surface.points_of(patch)


@habitat.registry.register_simulator(name="Spiral-v0")
class SpiralStandIn(ClimbingStandIn):
    """As on a tight spiral staircase in habitat-sim, only a navigation mesh with low cells joins the floors."""

    cell_height_m = 0.2

    @property
    def nav_mesh_settings(self):
        return SimpleNamespace(cell_height=self.cell_height_m)

    def recompute_navmesh(self, pathfinder, settings):
        self.cell_height_m = settings.cell_height

    def geodesic_distance(self, position, goals, episode=None):
        is_cut = self.cell_height_m > 0.1 and abs(position[1] - goals[0][1]) > 1
        return np.inf if is_cut else super().geodesic_distance(position, goals, episode)
