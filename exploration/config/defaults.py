"""Defaults that depend on other keys. Each applies only if no file and no override gives that key."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from yacs.config import CfgNode

from exploration.config.keys import KEYS
from exploration.config.tasks import task_needs, task_needs_for
from exploration.envs.datasets.episode_files import is_episode_file
from exploration.sim.maps.house_files import is_house_file
from mapper.io.paths import user_path

#: The defaults for map completion. The plain ones suit a U-Net over one frame, and completion reads tiles that are
#: sixteen times as large.
COMPLETION_SETTINGS = {
    "MAPPER.ANTICIPATE_EVERY": 20,
    "MAPPER.PATCH": 8,
    "MAPPER.LEVELS": 3,
    "MAPPER.REPLAY_SIZE": 3000,
    "MAPPER.REPLAY_EVERY": 50,
    "MAPPER.BATCH_SIZE": 8,
    "MAPPER.ADAM.LR": 0.003,
    "MAPPER.ADAM.MUON": 3.0,
    "MAPPER.ADAM.WEIGHT_DECAY": 0.1,
    "MAPPER.ADAM.EPS": 1e-8,
    "MAPPER.ADAM.SCHEDULE": "linear",
}
#: The robot of Habitat's ObjectNav benchmarks, for which their episodes and view points were made.
OBJECTNAV_BENCHMARK_ROBOT = {
    "ROBOT.RADIUS_M": 0.18,
    "ROBOT.HEIGHT_M": 0.88,
    "ROBOT.TURN_DEG": 30.0,
    "ROBOT.SLIDING": False,
    "CAMERA.WIDTH": 640,
    "CAMERA.HEIGHT": 480,
    "CAMERA.HFOV_DEG": 79.0,
    "CAMERA.MOUNT_HEIGHT_M": 0.88,
    "CAMERA.MIN_DEPTH_M": 0.5,
    "CAMERA.MAX_DEPTH_M": 5.0,
}
# RGB places a wall only roughly, so a calibrated probability is spread over several cells and seldom reaches the plain
# default of 0.6. This value was chosen on generated:val.
_RGB_THRESHOLD = 0.35
# A robot gets over no step that is higher than this share of its own height.
_MAX_STEP_SHARE = 0.4
# A robot that is lower than this has no mast, and carries its sensors at this share of its height.
_LOW_ROBOT_M = 0.55
_SENSOR_HEIGHT_SHARE = 0.8
_MILLIMETRE_DIGITS = 3


def defaults_for(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the default of every key by its dotted name, for a config whose files and overrides give `values`."""
    defaults = {name: key.default for name, key in KEYS.items()}
    settings = {**defaults, **values}
    if settings["MAPPER.ANTICIPATOR"] == "completion":
        defaults.update(COMPLETION_SETTINGS)
    if settings["MAPPER.ANTICIPATOR"] in ("rgb", "rgb_visible"):
        defaults["MAPPER.THRESHOLD"] = _RGB_THRESHOLD
    if settings["MODE"] == "flat" and "depth" not in settings["FLAT.SENSORS"]:
        # Pose correction reads depth, which this agent is meant to do without.
        defaults["MAPPER.POSE"] = "odometry"
    defaults.update(defaults_for_height(settings["ROBOT.HEIGHT_M"]))
    if _has_episode_file(settings["ENV.SCENES"]) and task_needs_for(settings).has_object_goal:
        defaults.update(OBJECTNAV_BENCHMARK_ROBOT)
    return defaults


def defaults_for_height(robot_height_m: float) -> dict[str, Any]:
    """Return the defaults that follow the robot's height, so that it senses and maps what would stop it."""
    step_m = min(KEYS["MESH.STEP_M"].default, round(_MAX_STEP_SHARE * robot_height_m, _MILLIMETRE_DIGITS))
    defaults = {"MESH.STEP_M": step_m, "MAPPER.OBSTACLE_BAND_M": [step_m, robot_height_m]}
    max_sensor_height_m = math.inf
    if robot_height_m < _LOW_ROBOT_M:
        max_sensor_height_m = round(_SENSOR_HEIGHT_SHARE * robot_height_m, _MILLIMETRE_DIGITS)
    for key in ("CAMERA.MOUNT_HEIGHT_M", "LIDAR.HEIGHT_M"):
        defaults[key] = min(KEYS[key].default, max_sensor_height_m)
    return defaults


def is_objectnav_benchmark(config: CfgNode) -> bool:
    """Return whether the config's task is to find objects, in the episodes of a Habitat file."""
    return _has_episode_file(config.ENV.SCENES) and task_needs(config).has_object_goal


def _has_episode_file(scenes: Sequence[str]) -> bool:
    paths = [user_path(scene) for scene in scenes]
    return any(is_episode_file(path) and not is_house_file(path) for path in paths)
