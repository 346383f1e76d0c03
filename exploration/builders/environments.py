"""Config to scenes, episodes and environments. To add a backend or a task, put a function into its registry."""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Callable

import numpy as np
from yacs.config import CfgNode

from exploration.builders.gym import GYMNASIUM, build_gym_environments, gym_scene, gym_steps
from exploration.config import with_overrides
from exploration.config.defaults import is_objectnav_benchmark
from exploration.distributed.placement import Placement, find_placement
from exploration.envs.datasets.episodes import Episode, EpisodeSource, evaluation_episodes
from exploration.envs.datasets.layouts import checked_scenes
from exploration.envs.datasets.scene_datasets import overridden_scene_dataset
from exploration.envs.datasets.scenes import SceneSource, find_scenes
from exploration.envs.embedded import EmbeddedBackend
from exploration.envs.explore import Explore
from exploration.envs.habitat.backend import HabitatBackend
from exploration.envs.habitat.library import HabitatSettings, import_habitat
from exploration.envs.habitat.reachability import plan_reachable_episodes
from exploration.envs.objectives import Objective
from exploration.envs.records import Backend, Environments
from exploration.envs.sensors import Sensors
from exploration.envs.task import Task
from exploration.envs.tasks.coverage import View
from exploration.envs.tasks.objectnav import HasTarget, ObjectNav, ObjectNavRules
from exploration.envs.tasks.pointnav import PointNav
from exploration.sim.meshes.building import MeshOptions
from exploration.sim.noise import Noise
from mapper.errors import InputError
from mapper.io.ros_map import is_image
from mapper.robot import Robot
from mapper.sensors.camera import Camera
from mapper.sensors.lidar import Lidar

logger = logging.getLogger(__name__)


def build_robot(config: CfgNode) -> Robot:
    return Robot(config.ROBOT.RADIUS_M, config.ROBOT.FORWARD_M, math.radians(config.ROBOT.TURN_DEG))


def build_camera(config: CfgNode) -> Camera:
    camera = config.CAMERA
    return Camera(camera.WIDTH, camera.HEIGHT, camera.HFOV_DEG, camera.MOUNT_HEIGHT_M, camera.MAX_DEPTH_M)


def build_range_sensor(config: CfgNode) -> Camera | Lidar:
    lidar = config.LIDAR
    if config.ENV.RANGE_SENSOR == "lidar":
        return Lidar(lidar.BEAMS, lidar.FOV_DEG, lidar.HEIGHT_M, lidar.RANGE_M)
    return build_camera(config)


def batch_rows(config: CfgNode) -> int:
    return config.ENV.NUM_ENVS * config.ENV.NUM_AGENTS


def build_view(config: CfgNode) -> View:
    return View(config.METRICS.FOV_DEG, config.METRICS.AHEAD_M, config.METRICS.SIDE_M, config.METRICS.EYE_HEIGHT_M)


def build_noise(config: CfgNode) -> Noise:
    scales, on, rough = config.NOISE, config.ENV.NOISE != "none", config.ENV.NOISE == "rough"
    depth = scales.DEPTH * (rough or scales.ALWAYS_DEPTH)
    return Noise(
        scales.ACTUATION * on, scales.ODOMETRY * on, rough, depth, scales.RGB, scales.CONTROLLER, scales.LABELS
    )


def build_mesh_options(config: CfgNode) -> MeshOptions:
    return MeshOptions(config.MESH.UP, config.MESH.UNIT_M, config.MESH.FLOOR, config.MESH.STEP_M, config.ROBOT.HEIGHT_M)


def ego_cells(config: CfgNode) -> int:
    return round(config.MAPPER.EGO_SIZE_M / config.MAPPER.CELL_SIZE_M)


def build_sensors(config: CfgNode, names: frozenset[str]) -> Sensors:
    sensor, ego_map = build_range_sensor(config), (ego_cells(config), config.MAPPER.CELL_SIZE_M)
    if isinstance(sensor, Lidar) and (images := sorted(names & {"rgb", "semantic"})):
        raise InputError(f"ENV.RANGE_SENSOR lidar takes the camera's place, and this config needs {images[0]} images.")
    min_depth_m = config.CAMERA.MIN_DEPTH_M * isinstance(sensor, Camera)
    return Sensors(sensor, names, *ego_map, min_depth_m, tuple(config.SEMANTIC.CLASSES))


def _embedded(config: CfgNode, sensors: frozenset[str]) -> Backend:
    body = build_robot(config), build_sensors(config, sensors), build_noise(config), config.ROBOT.SLIDING
    return EmbeddedBackend(batch_rows(config), *body, config.ENV.NUM_AGENTS)


def _habitat(config: CfgNode, sensors: frozenset[str]) -> Backend:
    import torch  # late, so that `explore scene` does without it

    gpus = config.HABITAT.GPUS or [torch.cuda.current_device() if torch.cuda.is_available() else -1]
    # Each worker goes on round the list from where the one before it stopped.
    gpus = np.roll(gpus, -(find_placement() or Placement()).local_rank * config.ENV.NUM_ENVS).tolist()
    success_m = {"pointnav": config.POINTNAV.SUCCESS_M, "objectnav": config.OBJECTNAV.VIEW_POINT_M}.get(config.ENV.TASK)
    settings = HabitatSettings(
        gpus,
        config.ROBOT.HEIGHT_M,
        config.ROBOT.SLIDING,
        success_m,
        config.HABITAT.OVERRIDES,
        config.ENV.TASK == "objectnav",
    )
    return HabitatBackend(
        config.ENV.NUM_ENVS, build_robot(config), build_sensors(config, sensors), build_noise(config), settings
    )


def _pointnav(config: CfgNode) -> Objective:
    section = config.POINTNAV
    return PointNav(config.ENV.NUM_ENVS, section.SUCCESS_M, section.SUCCESS_REWARD, section.SLACK_REWARD)


def _explore(config: CfgNode) -> Objective:
    team = config.TEAM
    return Explore(config.ENV.NUM_AGENTS, team.START == "together", team.OWN_SHARE, team.OVERLAP_PENALTY)


def _objectnav(config: CfgNode) -> Objective:
    return ObjectNav(config.ENV.NUM_ENVS, _objectnav_rules(config))


def _objectnav_rules(config: CfgNode) -> ObjectNavRules:
    own = {name.lower(): value for name, value in config.OBJECTNAV.items()}
    return ObjectNavRules(config.SEMANTIC.CLASSES, eye_height_m=config.METRICS.EYE_HEIGHT_M, **own)


#: Each is also given the names of the sensors that are wanted.
BACKENDS: dict[str, Callable[[CfgNode, frozenset[str]], Backend]] = {"embedded": _embedded, "habitat": _habitat}
TASKS: dict[str, Callable[[CfgNode], Objective]] = {"explore": _explore, "pointnav": _pointnav, "objectnav": _objectnav}


def build_scenes(config: CfgNode, rank: int = 0, workers: int = 1) -> list[SceneSource]:
    """Return one worker's share of the scenes, checked."""
    if config.ENV.BACKEND == GYMNASIUM:
        return [gym_scene(config)]
    in_habitat, navigates = config.ENV.BACKEND == "habitat", config.ENV.TASK in ("pointnav", "objectnav")
    if in_habitat:
        import_habitat()
    scenes = named_scenes(config, config.ENV.SCENES, rank, workers)
    for scene in scenes:
        _check_listed(config, scene)
    # Habitat's own episodes suit it, stairs and all, and a dataset's scans would take long to read beforehand.
    trusted = [scene for scene in scenes if in_habitat and scene.listed]
    others = [scene for scene in scenes if not (in_habitat and scene.listed)]
    return trusted + checked_scenes(others, config.ROBOT.RADIUS_M, navigates, config.ENV.SKIP_UNREACHABLE)


def named_scenes(config: CfgNode, specs: Sequence[str], rank: int = 0, workers: int = 1) -> list[SceneSource]:
    """Return the scenes that `specs` stand for, or one worker's share of them, to be read as the config says."""
    env = config.ENV
    scenes = find_scenes(
        specs,
        mesh=build_mesh_options(config),
        scenes_dir=env.SCENES_DIR,
        bare_images=env.RESOLUTION_M > 0,
        scene_dataset=overridden_scene_dataset(config.HABITAT.OVERRIDES),
        rank=rank,
        workers=workers,
    )
    # Of several workers, one may well have no image in its share.
    if env.RESOLUTION_M and workers == 1 and not any(is_image(one.path) or one.generated for one in scenes):
        logger.warning("The resolution is for bare images, and no scene is one. A map keeps its own.")
    seed, resolution_m = env.FURNITURE_SEED if env.FURNISH else None, env.RESOLUTION_M or None
    return [replace(one, furniture_seed=seed, resolution_m=resolution_m, outdoors=env.OUTDOORS) for one in scenes]


def _check_listed(config: CfgNode, scene: SceneSource) -> None:
    for listed in scene.listed:
        suited = "objectnav" if listed.view_points else "pointnav" if listed.goal else "explore"
        if config.ENV.TASK in ("pointnav", "objectnav") and suited != config.ENV.TASK:
            lacking = "goal position" if config.ENV.TASK == "pointnav" else "object with view points"
            raise InputError(f"The episodes listed for {scene.path} have no {lacking}. Set ENV.TASK {suited}.")
        if config.ENV.TASK == "objectnav" and listed.target not in config.SEMANTIC.CLASSES:
            raise InputError(
                f"Episode {listed.id} of {scene.path} asks for a {listed.target}. Add it to SEMANTIC.CLASSES."
            )


def scene_filter(config: CfgNode, count: int) -> Callable[[SceneSource], bool]:
    """Whether the task can take place in a scene, which is one of `count`."""
    if config.ENV.TASK == "objectnav" and config.ENV.BACKEND != GYMNASIUM:
        return HasTarget(_objectnav_rules(config), config.ROBOT.RADIUS_M, count)
    return lambda scene: True


def plan_episodes(config: CfgNode) -> list[Episode]:
    """Return the episodes of an evaluation. Those that cannot be done are refused, or left out, before any is run."""
    scenes = build_scenes(config)
    scenes = list(filter(scene_filter(config, len(scenes)), scenes))
    plan = partial(evaluation_episodes, per_scene=config.EVAL.EPISODES, seed=config.SEED, most=config.EVAL.MAX_EPISODES)
    if config.ENV.BACKEND != "habitat" or config.ENV.TASK not in ("pointnav", "objectnav"):
        return plan(scenes)
    # Only Habitat's navigation mesh can tell, and its simulator starts with the first listed episode.
    # It has only a depth sensor, so it would refuse an override of another. Sensors have no bearing on a way.
    overrides = [override for override in config.HABITAT.OVERRIDES if ".sim_sensors." not in override]
    single = with_overrides(config, ["ENV.NUM_ENVS", 1, "HABITAT.OVERRIDES", overrides])
    with closing(_habitat(single, frozenset())) as backend:
        place = TASKS[config.ENV.TASK](single).place
        return plan_reachable_episodes(scenes, plan, backend, place, config.ENV.SKIP_UNREACHABLE)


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
    """`sensors` are those that the agent needs. `rows` are those of the batch to use, if not all."""
    if config.ENV.BACKEND == GYMNASIUM:
        return build_gym_environments(config, episodes, max_steps, rows)
    if config.ENV.TASK == "explore" and config.MAPPER.EGO_SIZE_M > config.METRICS.AHEAD_M:
        logger.warning("MAPPER.EGO_SIZE_M reaches past METRICS.AHEAD_M: the agent may finish before coverage does.")
    if (
        config.ENV.TASK == "explore"
        and config.ENV.RANGE_SENSOR == "lidar"
        and config.METRICS.FOV_DEG < config.LIDAR.FOV_DEG
    ):
        logger.warning("The lidar sees more than METRICS.FOV_DEG: the agent may finish before coverage does.")
    has_no_labels = config.ENV.BACKEND == "embedded" and is_objectnav_benchmark(config.ENV.TASK, config.ENV.SCENES)
    if has_no_labels and "semantic" in sensors:
        raise InputError(
            "This agent reads the simulator's labels, and the embedded simulator has none for the scenes of an episode "
            "file, so it would never see its target. Set ENV.BACKEND habitat."
        )
    backend = BACKENDS[config.ENV.BACKEND](config, sensors.union(config.ENV.SENSORS))
    objective = TASKS[config.ENV.TASK](config)
    return Task(backend, objective, episodes, max_steps, build_view(config), rows, config.ENV.SKIP_UNREACHABLE)
