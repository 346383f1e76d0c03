"""Working out a hierarchical agent's keys from a config of OccupancyAnticipation."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from exploration.config.habitat.reading import SettingsReader
from exploration.config.habitat.sensors import camera_keys, has_noisy_odometry
from exploration.config.habitat.table import MAPPER, TASK
from exploration.config.habitat.training import MAX_CHECKPOINT_PERIOD, discount_keys, total_steps
from exploration.envs.capabilities import TaskNeeds

#: MAPPER.LABELS for each kind of ground truth that the sensor GT_EGO_MAP_ANTICIPATED can give.
_LABELS_OF_GROUND_TRUTH = {"grown_occupancy": "grown", "full_occupancy": "full", "wall_occupancy": "full"}


def hierarchical_agent_keys(settings: SettingsReader, known: Mapping[str, Any], needs: TaskNeeds) -> dict[str, Any]:
    """Return the keys for a hierarchical agent, its camera and its training.

    Args:
        settings: The Habitat config.
        known: The value of every key so far.
        needs: What the config's task needs.
    """
    anticipator = known["MAPPER.ANTICIPATOR"]
    cell_m = known["MAPPER.CELL_SIZE_M"]
    trainer_limit = settings.get("T_MAX" if needs.has_point_goal else "T_EXP", 1)
    episode_steps = min(trainer_limit, settings.get("TASK_CONFIG.ENVIRONMENT.MAX_EPISODE_STEPS", 1))
    estimates_pose = has_noisy_odometry(settings) and not settings.get(MAPPER + "ignore_pose_estimator", False)
    keys = {
        **camera_keys(settings, ["depth", "rgb"] if "rgb" in anticipator else ["depth"]),
        **discount_keys(settings, "GLOBAL", steps_per_decision=known["GLOBAL.GOAL_STEPS"]),
        "TRAIN.TOTAL_STEPS": total_steps(settings, "NUM_EPISODES", episode_steps),
        "TRAIN.EPISODE_STEPS": episode_steps,
        "EVAL.EPISODE_STEPS": episode_steps,
        "MAPPER.EGO_SIZE_M": round(settings.get(MAPPER + "map_size", 1) * cell_m, 6),
        "MAPPER.LABELS": _labels(settings),
        "MAPPER.POSE": "learned" if estimates_pose else "odometry",
        "MAPPER.PERIOD": max(settings.get(MAPPER + "num_mapper_steps", 100) // known["TRAIN.ROUND_STEPS"], 1),
        "LOCAL.IMAGE": "rgb" if anticipator in ("rgb", "rgb_visible") else "depth",
    }
    if "RL.PPO.global_reward_scale" in settings:
        # OccupancyAnticipation's reward is in cells, and this project's is in square metres.
        keys["GLOBAL.REWARD_SCALE"] = settings.get("RL.PPO.global_reward_scale", 1.0) / cell_m**2
    if "CHECKPOINT_INTERVAL" in settings:
        global_updates = max(settings.get("CHECKPOINT_INTERVAL", 1), 1)
        keys["TRAIN.CHECKPOINT_PERIOD"] = min(global_updates * known["GLOBAL.PERIOD"], MAX_CHECKPOINT_PERIOD)
    return keys


def _labels(settings: SettingsReader) -> str:
    """Return MAPPER.LABELS, from the sensor that the mapper's labels come from and that sensor's ground truth."""
    anticipated = "full"
    if "GT_EGO_MAP_ANTICIPATED" in settings.get(TASK + "SENSORS", []):
        kind_setting = TASK + "GT_EGO_MAP_ANTICIPATED.GT_TYPE"
        anticipated = settings.look_up(kind_setting, "grown_occupancy", _LABELS_OF_GROUND_TRUTH)
    labels_of_sensor = {"ego_map_gt": "visible", "ego_map_gt_anticipated": anticipated}
    return settings.look_up(MAPPER + "label_id", "ego_map_gt_anticipated", labels_of_sensor)
