"""The task configs of habitat-lab 0.3, which it composes with Hydra, as overrides of this project's keys.

Such a config describes a task, a robot, its sensors and a dataset, but no agent.
"""

from __future__ import annotations

import importlib
import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any

from exploration.config.keys import KEYS
from exploration.config.overrides import as_overrides, override_pairs
from mapper.errors import InputError
from mapper.io.paths import user_path
from mapper.io.yaml_files import read_yaml_mapping

logger = logging.getLogger(__name__)

_Section = Mapping[str, Any]

#: The names of the configs that come with habitat-lab start with this.
_BENCHMARKS = "benchmark/"
_TASKS = {"Nav-v0": "pointnav", "ObjectNav-v1": "objectnav"}
_IMAGES = {"HabitatSimDepthSensor": "depth", "HabitatSimRGBSensor": "rgb", "HabitatSimSemanticSensor": "semantic"}
_NOISE_MODELS = {"depth": "RedwoodDepthNoiseModel", "rgb": "GaussianNoiseModel"}
_DEFAULT_RGB_NOISE = 0.2
_VIEW_SETTINGS = ("width", "height", "hfov", "position", "orientation", "sensor_subtype")
_ACTIONS = {"StopAction", "MoveForwardAction", "TurnLeftAction", "TurnRightAction"}
_DROPPED_ACTIONS = {"LookUpAction", "LookDownAction"}
#: Settings of the simulator that have no key, with their defaults. Other values become `HABITAT.OVERRIDES`.
_PASSED_ON = {"scene_dataset": "default", "navmesh_include_static_objects": False, "default_agent_navmesh": True}


def is_hydra_task(name: str) -> bool:
    """Return whether a name is that of one of habitat-lab's benchmarks, or of a file with a Hydra defaults list."""
    path = user_path(name)
    if path.is_file():
        return "defaults" in read_yaml_mapping(path)
    return name.startswith(_BENCHMARKS) and not path.exists()


def with_hydra_task(name: str, overrides: Sequence[object], evaluating: bool) -> list[object]:
    """Return the overrides that a task config stands for, followed by the user's own.

    Args:
        name: The config's file, or its name in habitat-lab, such as benchmark/nav/objectnav/objectnav_hm3d.yaml.
        overrides: Overrides of this project's keys, and of the config's settings, whose names start with "habitat.".
        evaluating: Whether to use the split "val" in place of "train", unless an override names the split.

    Raises:
        InputError: If habitat-lab is missing or cannot compose the config, or if it asks for what this project lacks.
    """
    settings = {}
    own_overrides: list[object] = []
    for key, value in override_pairs(overrides):
        if key.lstrip("+~").startswith("habitat.") and key.upper() not in KEYS:
            settings[key] = value
        else:
            own_overrides += [key, value]

    config = _compose(name, [f"{key}={value}" for key, value in settings.items()])
    unsupported = _unsupported(config)
    if unsupported:
        raise InputError(f"{name} asks for what this project lacks: {'; '.join(unsupported)}.")
    split = config["dataset"]["split"]
    if evaluating and split == "train" and "habitat.dataset.split" not in settings:
        split = "val"
    keys = {**_task_keys(config, split), **_robot_keys(config["simulator"]), **_sensor_keys(config["simulator"])}

    logger.info("%s gives %s.", name, ", ".join(f"{key} {value}" for key, value in keys.items()))
    if _DROPPED_ACTIONS & _action_types(config):
        logger.info("Its actions for looking up and down are left out.")
    return [*as_overrides(keys), *own_overrides]


def _compose(name: str, overrides: list[str]) -> _Section:
    """Return the section `habitat` of a config, as habitat-lab composes it."""
    path = user_path(name)
    if path.is_file() and "hydra" in read_yaml_mapping(path):
        raise InputError(f"{name}: it has a section `hydra`, through which a config can import code. Remove that.")
    try:
        habitat = importlib.import_module("habitat")
    except ImportError as error:
        raise InputError(
            f'{name}: only habitat-lab can compose this config. It needs `pip install ".[habitat]"` and habitat-sim '
            f"({error})."
        ) from None
    omegaconf = importlib.import_module("omegaconf")
    try:
        config = habitat.get_config(str(path.with_suffix(".yaml") if not path.suffix else path), overrides)
        return omegaconf.OmegaConf.to_container(config.habitat, resolve=True)
    except Exception as error:  # Hydra, OmegaConf and habitat-lab each have their own kinds.
        raise InputError(f"{name}: habitat-lab cannot compose it: {' '.join(str(error).split()):.300}") from None


def _agent(simulator: _Section) -> _Section:
    return simulator["agents"][simulator["agents_order"][0]]


def _action_types(config: _Section) -> set[str]:
    return {action["type"] for action in config["task"]["actions"].values()}


def _unsupported(config: _Section) -> list[str]:
    """Return a description of each thing that a config asks for and this project lacks."""
    task = config.get("task", {})
    if task.get("type") not in _TASKS:
        return [f"the task {task.get('type')}"]
    if "dataset" not in config or len(config["simulator"]["agents"]) != 1:
        return ["a task with no dataset, or with other than one agent"]

    lacking = [f"the action {action}" for action in sorted(_action_types(config) - _ACTIONS - _DROPPED_ACTIONS)]
    lacking += [f"the sensor {s['type']}" for s in task["lab_sensors"].values() if "ImageGoal" in s["type"]]
    if config["dataset"]["content_scenes"] != ["*"]:
        lacking.append("a choice of content_scenes")
    agent = _agent(config["simulator"])
    if agent["articulated_agent_urdf"]:
        lacking.append("an articulated robot")
    return lacking + _unsupported_cameras(list(agent["sim_sensors"].values()))


def _unsupported_cameras(sensors: Sequence[_Section]) -> list[str]:
    """Return what keeps Habitat's sensors from being one pinhole camera above the robot's middle."""
    lacking = [f"the sensor {sensor['type']}" for sensor in sensors if sensor["type"] not in _IMAGES]
    if lacking or not sensors:
        return lacking or ["a robot without a camera"]
    camera = sensors[0]
    if any(sensor[setting] != camera[setting] for sensor in sensors for setting in _VIEW_SETTINGS):
        lacking.append("sensors of different sizes, views or positions")
    right, _, back = camera["position"]
    _, yaw, roll = camera["orientation"]
    if right or back or yaw or roll or camera["sensor_subtype"] != "PINHOLE":
        lacking.append("a camera other than a pinhole above the robot's middle that looks ahead")
    for sensor in sensors:
        if sensor["noise_model"] not in ("None", _NOISE_MODELS.get(_IMAGES[sensor["type"]])):
            lacking.append(f"the noise model {sensor['noise_model']}")
    return lacking


def _task_keys(config: _Section, split: str) -> dict[str, Any]:
    task = config["task"]
    name = _TASKS[task["type"]]
    keys = {
        "ENV.BACKEND": "habitat",
        "ENV.TASK": name,
        "ENV.SCENES": [config["dataset"]["data_path"].replace("{split}", split)],
        "ENV.SCENES_DIR": config["dataset"]["scenes_dir"],
        "TRAIN.EPISODE_STEPS": config["environment"]["max_episode_steps"],
        "EVAL.EPISODE_STEPS": config["environment"]["max_episode_steps"],
        f"{name.upper()}.SUCCESS_REWARD": task["success_reward"],
        f"{name.upper()}.SLACK_REWARD": task["slack_reward"],
    }
    if "success" in task["measurements"]:
        key = "POINTNAV.SUCCESS_M" if name == "pointnav" else "OBJECTNAV.VIEW_POINT_M"
        keys[key] = task["measurements"]["success"]["success_distance"]
    return keys


def _robot_keys(simulator: _Section) -> dict[str, Any]:
    changed = [setting for setting, default in _PASSED_ON.items() if simulator[setting] != default]
    return {
        "ROBOT.RADIUS_M": _agent(simulator)["radius"],
        "ROBOT.HEIGHT_M": _agent(simulator)["height"],
        "ROBOT.FORWARD_M": simulator["forward_step_size"],
        "ROBOT.TURN_DEG": simulator["turn_angle"],
        "ROBOT.SLIDING": simulator["habitat_sim_v0"]["allow_sliding"],
        "ROBOT.STAIRS": True,
        "HABITAT.OVERRIDES": [f"habitat.simulator.{setting}={simulator[setting]}" for setting in changed],
    }


def _sensor_keys(simulator: _Section) -> dict[str, Any]:
    """Return the keys of the camera, its images and its noise."""
    sensors = {_IMAGES[sensor["type"]]: sensor for sensor in _agent(simulator)["sim_sensors"].values()}
    camera = next(iter(sensors.values()))
    _, mount_height_m, _ = camera["position"]
    pitch_up, _, _ = camera["orientation"]
    keys = {
        "CAMERA.WIDTH": camera["width"],
        "CAMERA.HEIGHT": camera["height"],
        "CAMERA.HFOV_DEG": camera["hfov"],
        "CAMERA.MOUNT_HEIGHT_M": mount_height_m,
        "CAMERA.PITCH_DOWN_DEG": -math.degrees(pitch_up) if pitch_up else 0.0,
        "ENV.SENSORS": sorted(sensors),
        "ENV.NOISE": "none",
    }
    if "depth" in sensors:
        depth = sensors["depth"]
        keys["CAMERA.MIN_DEPTH_M"] = depth["min_depth"]
        keys["CAMERA.MAX_DEPTH_M"] = depth["max_depth"]
        keys["NOISE.ALWAYS_DEPTH"] = depth["noise_model"] != "None"
        keys["NOISE.DEPTH"] = depth["noise_model_kwargs"].get("noise_multiplier", 1.0)
    if "rgb" in sensors:
        intensity = sensors["rgb"]["noise_model_kwargs"].get("intensity_constant", _DEFAULT_RGB_NOISE)
        keys["NOISE.RGB"] = 0.0 if sensors["rgb"]["noise_model"] == "None" else intensity
    return keys
