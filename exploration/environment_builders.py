"""Config to scenes, episodes and environments. To add a backend or a task, put a function into its registry."""

from __future__ import annotations

import logging
import math
from typing import Callable

import numpy as np
from yacs.config import CfgNode

from exploration.distributed.placement import Placement, find_placement
from exploration.envs.coverage import View
from exploration.envs.embedded import EmbeddedBackend
from exploration.envs.episodes import Episode, EpisodeSource, evaluation_episodes
from exploration.envs.habitat.backend import HabitatBackend
from exploration.envs.habitat.library import HabitatSettings, import_habitat
from exploration.envs.layouts import checked_scenes
from exploration.envs.objectives import Explore, Objective, PointNav
from exploration.envs.records import Backend, Environments
from exploration.envs.scenes import SceneSource, find_scenes
from exploration.envs.sensors import Sensors
from exploration.envs.task import Task
from exploration.gym_builders import build_gym_environments, gym_scene, gym_steps
from exploration.sim.meshes.building import MeshOptions
from exploration.sim.noise import Noise
from mapper.camera import Camera
from mapper.errors import InputError
from policies.robot import Robot

logger = logging.getLogger(__name__)

GYMNASIUM = "gymnasium"


def build_robot(config: CfgNode) -> Robot:
    return Robot(config.ROBOT.RADIUS_M, config.ROBOT.FORWARD_M, math.radians(config.ROBOT.TURN_DEG))


def build_camera(config: CfgNode) -> Camera:
    camera = config.CAMERA
    return Camera(camera.WIDTH, camera.HEIGHT, camera.HFOV_DEG, camera.MOUNT_HEIGHT_M, camera.MAX_DEPTH_M)


def build_view(config: CfgNode) -> View:
    return View(config.METRICS.FOV_DEG, config.METRICS.AHEAD_M, config.METRICS.SIDE_M, config.METRICS.EYE_HEIGHT_M)


def build_noise(config: CfgNode) -> Noise:
    scales, on, rough = config.NOISE, config.ENV.NOISE != "none", config.ENV.NOISE == "rough"
    depth = scales.DEPTH * (rough or scales.ALWAYS_DEPTH)
    return Noise(scales.ACTUATION * on, scales.ODOMETRY * on, rough, depth, scales.RGB, scales.CONTROLLER)


def build_mesh_options(config: CfgNode) -> MeshOptions:
    return MeshOptions(config.MESH.UP, config.MESH.UNIT_M, config.MESH.FLOOR, config.MESH.STEP_M, config.ROBOT.HEIGHT_M)


def ego_cells(config: CfgNode) -> int:
    return round(config.MAPPER.EGO_SIZE_M / config.MAPPER.CELL_SIZE_M)


def _sensors(config: CfgNode, names: frozenset[str]) -> Sensors:
    return Sensors(build_camera(config), names, ego_cells(config), config.MAPPER.CELL_SIZE_M, config.CAMERA.MIN_DEPTH_M)


def _embedded(config: CfgNode, sensors: frozenset[str]) -> Backend:
    rig = _sensors(config, sensors)
    return EmbeddedBackend(config.ENV.NUM_ENVS, build_robot(config), rig, build_noise(config), config.ROBOT.SLIDING)


def _habitat(config: CfgNode, sensors: frozenset[str]) -> Backend:
    import torch  # late, so that `explore scene` does without it

    gpus = config.HABITAT.GPUS or [torch.cuda.current_device() if torch.cuda.is_available() else -1]
    # Each worker goes on round the list from where the one before it stopped.
    gpus = np.roll(gpus, -(find_placement() or Placement()).local_rank * config.ENV.NUM_ENVS).tolist()
    success_m = config.POINTNAV.SUCCESS_M if config.ENV.TASK == "pointnav" else None
    settings = HabitatSettings(gpus, config.ROBOT.HEIGHT_M, config.ROBOT.SLIDING, success_m, config.HABITAT.OVERRIDES)
    return HabitatBackend(
        config.ENV.NUM_ENVS, build_robot(config), _sensors(config, sensors), build_noise(config), settings
    )


def _pointnav(config: CfgNode) -> Objective:
    section = config.POINTNAV
    return PointNav(config.ENV.NUM_ENVS, section.SUCCESS_M, section.SUCCESS_REWARD, section.SLACK_REWARD)


#: Each is also given the names of the sensors that are wanted.
BACKENDS: dict[str, Callable[[CfgNode, frozenset[str]], Backend]] = {"embedded": _embedded, "habitat": _habitat}
TASKS: dict[str, Callable[[CfgNode], Objective]] = {"explore": lambda config: Explore(), "pointnav": _pointnav}


def build_scenes(config: CfgNode, rank: int = 0, workers: int = 1) -> list[SceneSource]:
    """One worker's share of the scenes, checked. If there are too few to share out, each gets all."""
    if config.ENV.BACKEND == GYMNASIUM:
        return [gym_scene(config)]
    in_habitat, navigates = config.ENV.BACKEND == "habitat", config.ENV.TASK == "pointnav"
    if in_habitat:
        import_habitat()
    scenes = find_scenes(config.ENV.SCENES, build_mesh_options(config), config.ENV.SCENES_DIR)
    scenes = scenes[rank::workers] if len(scenes) >= workers else scenes
    for scene in scenes:
        if navigates and not all(listed.goal for listed in scene.listed):
            raise InputError(f"The episodes listed for {scene.path} have no goal position. Set ENV.TASK explore.")
    # Habitat's own episodes suit it, stairs and all, and a dataset's scans would take long to read beforehand.
    trusted = [scene for scene in scenes if in_habitat and scene.listed]
    others = [scene for scene in scenes if not (in_habitat and scene.listed)]
    return trusted + checked_scenes(others, config.ROBOT.RADIUS_M, navigates, config.ENV.SKIP_UNREACHABLE)


def plan_episodes(config: CfgNode) -> list[Episode]:
    return evaluation_episodes(build_scenes(config), config.EVAL.EPISODES, config.SEED, config.EVAL.MAX_EPISODES)


def evaluation_steps(config: CfgNode) -> int:
    own = gym_steps(config) if config.ENV.BACKEND == GYMNASIUM else TASKS[config.ENV.TASK](config).default_steps
    return config.EVAL.EPISODE_STEPS or own


def build_environments(
    config: CfgNode,
    episodes: EpisodeSource,
    max_steps: int,
    sensors: frozenset[str] = frozenset(),
    rows: np.ndarray | None = None,
) -> Environments:
    """`sensors` are those that the agent needs. `rows` are those of ENV.NUM_ENVS to use, if not all."""
    if config.ENV.BACKEND == GYMNASIUM:
        return build_gym_environments(config, episodes, max_steps, rows)
    if config.ENV.TASK == "explore" and config.MAPPER.EGO_SIZE_M > config.METRICS.AHEAD_M:
        logger.warning("MAPPER.EGO_SIZE_M reaches past METRICS.AHEAD_M: the agent may finish before coverage does.")
    backend = BACKENDS[config.ENV.BACKEND](config, sensors.union(config.ENV.SENSORS))
    return Task(backend, TASKS[config.ENV.TASK](config), episodes, max_steps, build_view(config), rows)
