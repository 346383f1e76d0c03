"""The codebases whose configs are translated: how each is recognised, and the defaults that its files rely on."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from exploration.config.habitat.table import ANS, MAPPER, SIMULATOR, TASK

_SHARED = {
    "SENSORS": ["RGB_SENSOR", "DEPTH_SENSOR"],
    "CHECKPOINT_FOLDER": "data/checkpoints",
    "EVAL_CKPT_PATH_DIR": "data/checkpoints",
    "EVAL.SPLIT": "val",
    "TASK_CONFIG.ENVIRONMENT.MAX_EPISODE_STEPS": 1000,
    "TASK_CONFIG.DATASET.SPLIT": "train",
    "TASK_CONFIG.DATASET.DATA_PATH": "data/datasets/pointnav/habitat-test-scenes/v1/{split}/{split}.json.gz",
    TASK + "TYPE": "Nav-v0",
    SIMULATOR + "RGB_SENSOR.WIDTH": 640,
    SIMULATOR + "DEPTH_SENSOR.WIDTH": 640,
    SIMULATOR + "RGB_SENSOR.HEIGHT": 480,
    SIMULATOR + "DEPTH_SENSOR.HEIGHT": 480,
}
_BASELINES = {
    **_SHARED,
    "BASE_TASK_CONFIG_PATH": "configs/tasks/pointnav.yaml",
    "TRAINER_NAME": "ppo",
    "TASK_CONFIG.SEED": 100,
    "NUM_UPDATES": 10_000,
    "RL.PPO.lr": 2.5e-4,
    "RL.PPO.ppo_epoch": 4,
    "RL.PPO.num_mini_batch": 2,
    "RL.PPO.num_steps": 5,
    "RL.PPO.hidden_size": 512,
    "RL.PPO.use_normalized_advantage": False,
}
#: Each codebase's defaults, as far as they differ from this project's. The networks and optimisers of the hierarchical
#: agent are left out, and so keep this project's defaults.
DEFAULTS: dict[str, dict[str, Any]] = {
    "habitat-baselines": _BASELINES,
    "habitat-pointnav-aux": {
        **_BASELINES,
        "RL.PPO.lr": 7e-4,
        "RL.PPO.num_mini_batch": 16,
        "RL.PPO.use_normalized_advantage": True,
    },
    "OccupancyAnticipation": {
        **_SHARED,
        "BASE_TASK_CONFIG_PATH": "habitat_extensions/config/exploration_gibson.yaml",
        "TRAINER_NAME": "occant_exp",
        "PYT_RANDOM_SEED": 123,
        "NUM_PROCESSES": 36,
        "NUM_EPISODES": 20_000,
        "T_EXP": 1000,
        "T_MAX": 500,
        "RL.SUCCESS_REWARD": 10.0,
        SIMULATOR + "ACTION_SPACE_CONFIG": "pyrobotnoisy",
        TASK + "GT_EGO_MAP_ANTICIPATED.GT_TYPE": "grown_occupancy",
        ANS + "reward_type": "area_seen",
        ANS + "LOCAL_POLICY.learning_algorithm": "rl",
        ANS + "OCCUPANCY_ANTICIPATOR.type": "occant_depth",
        MAPPER + "map_size": 101,
    },
}


def detect_codebase(stated: Mapping[str, Any]) -> str:
    """Return the name of the codebase that an experiment file was written for, given its settings."""
    clues = " ".join([*stated, str(stated.get("TRAINER_NAME")), str(stated.get(TASK + "TYPE"))])
    if any(mark in clues for mark in ("occant_", ANS, "Exp-v0")):
        return "OccupancyAnticipation"
    if any(mark in clues for mark in ("RL.AUX_TASKS.", "RL.PPO.policy", "belief-ddppo")):
        return "habitat-pointnav-aux"
    return "habitat-baselines"
