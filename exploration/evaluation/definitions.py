"""The config keys that define each metric. Two numbers of the same name are comparable only if these agree."""

from __future__ import annotations

from typing import Any

from yacs.config import CfgNode

from exploration.builders.environments import backend_offers
from exploration.config.keys import KEYS
from exploration.config.loader import value_of
from exploration.config.tasks import is_shipped_task, task_needs

_VIEW = tuple(key for key in KEYS if key.startswith("METRICS."))
_OF_ANY_REWARD = tuple(key for key in KEYS if key.startswith(("POINTNAV.", "OBJECTNAV.", "TEAM.OVERLAP_PENALTY")))
_OF_THE_VIEW = (
    *("explored_m2", "area_seen_m2", "coverage", "coverage_auc", "overlap", "area_spread_m2"),
    *("steps_to_90", "steps_to_99", "reached_90", "reached_99"),
)
_OF_NO_KEY = (
    *("map_accuracy_m2", "map_error_m2", "iou_free", "iou_occupied", "iou", "pose_error_m", "pose_error_deg"),
    *("collisions", "path_m", "steps"),
)


def definition(metric: str, config: CfgNode) -> dict[str, Any]:
    """Return the keys that say what `metric` measures in an evaluation with this config, and their values."""
    if metric in _OF_NO_KEY:
        keys = []
    elif not backend_offers(config).scenes:
        keys = ["GYM.ID"]
    elif metric in _OF_THE_VIEW:
        keys = list(_VIEW)
    elif metric == "return":
        keys = ["ENV.TASK", *_reward_keys(config)]
    elif metric in ("soft_spl", "distance_to_goal_m") and task_needs(config).has_point_goal:
        keys = ["ENV.TASK"]  # they measure the way to a point, however near the robot must come
    elif metric == "stalled":
        # It asks whether the task was done, and a task of the user's that has no goal is done as exploration is.
        keys = _success_keys(config)
    else:  # the navigation metrics, and those of a task of the user's
        keys = ["ENV.TASK", *_success_keys(config)]
    return {key: value_of(config, key) for key in keys}


def definition_change(metric: str, first: CfgNode, other: CfgNode) -> str | None:
    """Return a phrase that names a key by which `metric` differs between two configs, or None."""
    definitions = [definition(metric, config) for config in (first, other)]
    if definitions[0] == definitions[1]:
        return None
    # If the two have different lists of keys, the last three say why.
    for key in (*definitions[0], *definitions[1], "ENV.NUM_AGENTS", "ENV.TASK", "ENV.BACKEND"):
        if value_of(first, key) != value_of(other, key):
            return f"{key} is {value_of(first, key)} and {value_of(other, key)}"
    return None


def _success_keys(config: CfgNode) -> list[str]:
    if task_needs(config).has_point_goal:
        return ["POINTNAV.SUCCESS_M"]
    if task_needs(config).has_object_goal:
        return ["OBJECTNAV.SUCCESS_M", "OBJECTNAV.VIEW_POINT_M", "METRICS.EYE_HEIGHT_M"]
    return list(_VIEW)


def _reward_keys(config: CfgNode) -> list[str]:
    keys = _success_keys(config)
    if not is_shipped_task(config):  # a task of the user's may build on any of ours
        keys += _OF_ANY_REWARD
    elif task_needs(config).has_point_goal:
        keys += ["POINTNAV.SUCCESS_REWARD", "POINTNAV.SLACK_REWARD"]
    elif task_needs(config).has_object_goal:
        keys += [f"OBJECTNAV.{name}" for name in ("SUCCESS_REWARD", "SLACK_REWARD", "AREA_REWARD", "PATH_PENALTY")]
        if config.OBJECTNAV.AREA_REWARD:
            keys += _VIEW
    elif config.ENV.NUM_AGENTS > 1:  # TEAM.OWN_SHARE only moves reward between the robots, whose sum is the return
        keys.append("TEAM.OVERLAP_PENALTY")
    return keys
