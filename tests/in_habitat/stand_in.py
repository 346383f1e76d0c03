"""Our renderer in habitat-sim's place, under the real habitat-lab. Load it with `--import`.

It converts axes by itself, from Habitat's documented conventions, so that it does not share the backend's mistakes.
As in habitat-sim, the navigation mesh floats above the floor and lifts the camera, only a GLB is read with z up, and an
HM3D scene has annotations only if it is loaded through a scene dataset config.
"""

import dataclasses
import importlib
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from exploration.envs.datasets.episode_files import ListedEpisode
from exploration.envs.datasets.episodes import Episode
from exploration.envs.datasets.layouts import LayoutCache, standing_place
from exploration.envs.datasets.scenes import SceneSource
from exploration.sim.meshes.building import MeshOptions
from exploration.sim.motion.driving import move
from exploration.sim.motion.geodesic import DistanceField
from exploration.sim.noise import Noise, NoiseModel, NoiseStreams
from exploration.sim.scene import WALL_CM, Thing
from exploration.sim.sensors.appearance import ColourRenderer
from exploration.sim.sensors.labels import LabelRenderer
from exploration.sim.sensors.renderer import depth_renderer_for
from mapper.kernels import Ragged
from mapper.robot import Robot
from mapper.sensors.camera import Camera

# The simulators' processes start afresh, and must find this file too.
sys.path.insert(0, str(Path(__file__).parent))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [sys.path[0], os.environ.get("PYTHONPATH")]))
importlib.import_module("placeholders")
habitat = importlib.import_module("habitat")
quaternion = importlib.import_module("quaternion")

ONE = np.arange(1)
#: The instance number that all furniture has in semantic images.
COUCH = 7
NAVMESH_LIFT_M = 0.2


def _episode_at(path, start):
    """Return an episode in a mesh file that starts at a position in Habitat's axes."""
    x, y, z = start
    up = "z" if path.endswith(".glb") else "y"
    return Episode(SceneSource("", path, MeshOptions(up, 1.0), (ListedEpisode("", (x, -z, y), 0),)), 0, 0)


@habitat.registry.register_simulator(name="Sim-v0")
class StandIn(habitat.Simulator):
    """The part of habitat-lab's simulator interface that the backend uses. It is also its own `pathfinder`."""

    previous_step_collided = False

    def __init__(self, config):
        self.habitat_config = config
        self.pathfinder = self
        agent = config.agents.main_agent
        sensors = [habitat.registry.get_sensor(sensor.type)(sensor) for sensor in agent.sim_sensors.values()]
        self._suite = habitat.SensorSuite(sensors)
        lens = agent.sim_sensors.depth_sensor
        # Habitat's cameras look along -z, which a positive turn about x lifts.
        pitch_down_deg = -np.degrees(lens.orientation[0])
        self._camera = Camera(lens.width, lens.height, lens.hfov, lens.position[1], 1e4, pitch_down_deg)
        self._robot = Robot(agent.radius, config.forward_step_size, np.radians(config.turn_angle))
        self._sliding = config.habitat_sim_v0.allow_sliding
        self._actions = {}
        self._layouts = LayoutCache(agent.radius)
        self.reconfigure(config)

    @property
    def sensor_suite(self):
        return self._suite

    def reconfigure(self, config, episode=None):
        agent = config.agents.main_agent
        assert config.scene_dataset == "default" or Path(config.scene_dataset).is_file(), "habitat-sim would abort"
        self._annotated = config.scene_dataset != "default" or not config.scene.endswith(".basis.glb")
        self._layout = self._layouts.load(0, _episode_at(config.scene, agent.start_position))
        self._distance_fields = None
        self._wheels = None
        # Before its first reset, habitat-lab gives no start.
        self._lift_m = agent.start_position[1] - self._layout.scene.floor_m if agent.is_set_start_state else 0.0
        camera = dataclasses.replace(self._camera, mount_height_m=self._camera.mount_height_m + self._lift_m)
        self._renderer = depth_renderer_for(camera)
        self._colours = ColourRenderer(1, camera) if len(self._suite.sensors) > 1 else None
        self._labeller = LabelRenderer(1, camera, ["sofa"])
        self._heights = Ragged(1, self._layout.scene.height_cm)
        self._ceilings = np.array([self._layout.scene.ceiling_m])
        _, y, _, w = agent.start_rotation
        self._poses = np.array([[*self._on_grid(agent.start_position), 2 * np.arctan2(y, w) + np.pi / 2]])
        self._actions.clear()  # habitat-sim too makes its agent anew for a new scene
        if self._colours:
            self._colours.begin(0, self._layout.scene, np.random.default_rng(0))
            scene = self._layout.scene
            furniture = (scene.height_cm > 0) & (scene.height_cm < WALL_CM)
            self._labeller.begin(
                0, dataclasses.replace(scene, things=np.where(furniture, np.uint8(Thing.SOFA), scene.things))
            )

    def semantic_annotations(self):
        """Return annotations in which all furniture is one instance, under one of HM3D's names for it."""
        couch = SimpleNamespace(id=f"0_0_{COUCH}", category=SimpleNamespace(name=lambda: "l-shaped sofa"))
        return SimpleNamespace(objects=[None, couch] if self._annotated else [])

    def reset(self):
        return self.step(None)

    def step(self, action):
        if action is not None:
            actions = np.array([action])
            self._poses, collided = move(
                self._heights, self._poses, actions, ONE, self._robot, self._slips(actions), self._sliding
            )
            self.previous_step_collided = collided[0]
        columns = self._renderer.columns(self._heights, self._ceilings, self._poses, ONE)
        images = {"depth": np.ascontiguousarray(columns[0].T)}
        if self._colours:
            images["rgb"] = self._colours(columns, self._heights, self._ceilings, self._poses, ONE)[0]
            np.random.random()  # as a sensor's noise model would
            images["semantic"] = self._labeller(columns, self._poses, ONE)[0].astype(np.int32) * COUCH
        return self._suite.get_observations(images)

    def get_observations_at(self, position, rotation, keep_agent_at_new_pose):
        assert keep_agent_at_new_pose
        self._poses[0] = [*self._on_grid(position), 2 * np.arctan2(rotation.y, rotation.w) + np.pi / 2]
        return self.step(None)

    def step_physics(self, seconds):
        pass

    def seed(self, seed):
        pass

    def get_agent(self, index):
        return SimpleNamespace(agent_config=SimpleNamespace(action_space=self._actions))

    def get_agent_state(self, index=0):
        half = (self._poses[0, 2] - np.pi / 2) / 2
        rotation = quaternion.quaternion(np.cos(half), 0, np.sin(half), 0)
        return SimpleNamespace(position=self._in_world(self._poses[0], self._lift_m), rotation=rotation)

    def geodesic_distance(self, position, goals, episode=None):
        if self._distance_fields is None:
            self._distance_fields = [DistanceField(self._layout, self._on_grid(goal), 8) for goal in goals]
        return min(field.at(self._on_grid(position)) for field in self._distance_fields)

    def snap_point(self, point):
        place = standing_place(self._layout, np.array([point[0], -point[2], point[1]], float))
        return np.full(3, np.nan) if place is None else self._in_world(place, NAVMESH_LIFT_M)

    def _slips(self, actions):
        if not self._actions:
            return None
        if self._wheels is None:
            name, actuation = self._actions[actions[0]].arguments
            assert name.startswith("pyrobot_noisy_")
            self._wheels = NoiseModel(
                1, Noise(actuation.noise_multiplier, controller=actuation.controller), self._robot
            )
            self._wheels.begin({0: NoiseStreams.by_kind(lambda kind: np.random)})  # as in habitat-sim
        return self._wheels.slips(actions, ONE)

    def _on_grid(self, position):
        return np.array([position[0], -position[2]]) - self._layout.scene.origin[:2]

    def _in_world(self, place, lift_m):
        x, y = place[:2] + self._layout.scene.origin[:2]
        return np.array([x, self._layout.scene.floor_m + lift_m, -y])
