"""The config keys that define each metric. Two numbers of the same name are comparable only if these keys agree."""

from __future__ import annotations

from typing import Any

from yacs.config import CfgNode

from exploration.builders.environments import backend_offers
from exploration.config.keys import KEYS
from exploration.config.loader import value_of
from exploration.config.tasks import is_shipped_task, task_needs

#: The keys that say which cells count as seen: under METRICS.VIEW window, and under `sensor` for each kind of sensor.
_WINDOW_KEYS = tuple(key for key in KEYS if key.startswith("METRICS."))
_CAMERA_VIEW_KEYS = ("CAMERA.HFOV_DEG", "CAMERA.MAX_DEPTH_M", "CAMERA.MOUNT_HEIGHT_M")
_LIDAR_VIEW_KEYS = ("LIDAR.FOV_DEG", "LIDAR.RANGE_M", "LIDAR.HEIGHT_M")
#: The keys that enter the reward of any shipped task, apart from the view's.
_ALL_REWARD_KEYS = tuple(key for key in KEYS if key.startswith(("POINTNAV.", "OBJECTNAV.", "TEAM.OVERLAP_PENALTY")))
#: The keys that decide which other keys define a metric.
_SELECTING_KEYS = ("ENV.NUM_AGENTS", "ENV.TASK", "ENV.BACKEND")

_METRICS_OF_THE_VIEW = (
    "explored_m2",
    "area_seen_m2",
    "coverage",
    "coverage_auc",
    "overlap",
    "area_spread_m2",
    "steps_to_90",
    "steps_to_99",
    "path_to_90_m",
    "path_to_99_m",
    "reached_90",
    "reached_99",
)
_METRICS_WITHOUT_KEYS = (
    "map_accuracy_m2",
    "map_error_m2",
    "iou_free",
    "iou_occupied",
    "iou",
    "pose_error_m",
    "pose_error_deg",
    "collisions",
    "path_m",
    "steps",
)


def definition(metric: str, config: CfgNode) -> dict[str, Any]:
    """Return the keys that say what `metric` measures in an evaluation with this config, and their values."""
    return {key: value_of(config, key) for key in _defining_keys(metric, config)}


def definition_change(metric: str, first: CfgNode, other: CfgNode) -> str | None:
    """Return a phrase that names a key by which `metric` differs between two configs, or None if it does not."""
    first_definition = definition(metric, first)
    other_definition = definition(metric, other)
    if first_definition == other_definition:
        return None
    for key in (*first_definition, *other_definition, *_SELECTING_KEYS):
        if value_of(first, key) != value_of(other, key):
            return f"{key} is {value_of(first, key)} and {value_of(other, key)}"
    return None


def _defining_keys(metric: str, config: CfgNode) -> list[str]:
    if metric in _METRICS_WITHOUT_KEYS:
        return []
    if not backend_offers(config).has_scenes:
        return ["GYM.ID"]
    if metric in _METRICS_OF_THE_VIEW:
        return _view_keys(config)
    if metric == "return":
        return ["ENV.TASK", *_success_keys(config), *_reward_keys(config)]
    if metric in ("soft_spl", "distance_to_goal_m") and task_needs(config).has_point_goal:
        return ["ENV.TASK"]  # These measure the path to a point, however near the robot must come.
    if metric == "stalled":
        return _success_keys(config)  # A robot can stall only before its task is done.
    # What is left are the navigation metrics, and those that a user's task adds.
    return ["ENV.TASK", *_success_keys(config)]


def _success_keys(config: CfgNode) -> list[str]:
    """Return the keys that say when the task is done. A task without a goal is done when exploration would be."""
    needs = task_needs(config)
    if needs.has_point_goal:
        return ["POINTNAV.SUCCESS_M"]
    if needs.has_object_goal:
        return ["OBJECTNAV.SUCCESS_M", "OBJECTNAV.VIEW_POINT_M", "METRICS.EYE_HEIGHT_M"]
    return _view_keys(config)


def _view_keys(config: CfgNode) -> list[str]:
    """Return the keys that say which cells count as seen."""
    if config.METRICS.VIEW == "window":
        return list(_WINDOW_KEYS)
    sensor_keys = _CAMERA_VIEW_KEYS if config.ENV.RANGE_SENSOR == "camera" else _LIDAR_VIEW_KEYS
    return ["METRICS.VIEW", "ENV.RANGE_SENSOR", *sensor_keys]


def _reward_keys(config: CfgNode) -> list[str]:
    """Return the keys that enter the task's reward, beyond those that say when the task is done."""
    if not is_shipped_task(config):
        return list(_ALL_REWARD_KEYS)  # A user's task may build on any shipped one.
    needs = task_needs(config)
    if needs.has_point_goal:
        return ["POINTNAV.SUCCESS_REWARD", "POINTNAV.SLACK_REWARD"]
    if needs.has_object_goal:
        keys = ["OBJECTNAV.SUCCESS_REWARD", "OBJECTNAV.SLACK_REWARD", "OBJECTNAV.AREA_REWARD", "OBJECTNAV.PATH_PENALTY"]
        if config.OBJECTNAV.AREA_REWARD:
            keys += _view_keys(config)
        return keys
    if config.ENV.NUM_AGENTS > 1:
        # TEAM.OWN_SHARE only moves reward between the robots, and the return is the sum over all of them.
        return ["TEAM.OVERLAP_PENALTY"]
    return []
