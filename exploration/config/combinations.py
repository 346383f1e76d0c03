"""Keys that are each valid, and do not go together."""

from __future__ import annotations

from yacs.config import CfgNode

from mapper.errors import InputError, did_you_mean

_MOST_JOINT_ROBOTS = 6  # their 3 ** 6 joint actions are the outputs of one layer


def check_combinations(config: CfgNode) -> None:
    env, robots, lidar = config.ENV, config.ENV.NUM_AGENTS, config.ENV.RANGE_SENSOR == "lidar"
    hierarchical, finds_objects = config.MODE != "flat", env.TASK == "objectnav"
    faults = {
        f"ENV.NUM_AGENTS {robots} needs ENV.TASK explore and ENV.BACKEND embedded.": robots > 1
        and (env.TASK != "explore" or env.BACKEND in ("habitat", "gymnasium")),
        f"TEAM.JOINT needs MODE flat and ENV.NUM_AGENTS from 2 to {_MOST_JOINT_ROBOTS}.": config.TEAM.JOINT
        and (hierarchical or not 2 <= robots <= _MOST_JOINT_ROBOTS),
        "ENV.RANGE_SENSOR lidar needs ENV.BACKEND embedded.": lidar and env.BACKEND in ("habitat", "gymnasium"),
        "ENV.TASK objectnav needs ENV.RANGE_SENSOR camera.": lidar and finds_objects,
        "With a lidar, MAPPER.ANTICIPATOR must be none or completion.": lidar
        and config.MAPPER.ANTICIPATOR not in ("none", "completion"),
        "With a lidar, MAPPER.POSE must be scan or odometry.": lidar and "learned" in config.MAPPER.POSE,
        "Validation cannot share GYM.ARGUMENTS_EACH with training. Set VALIDATION.PERIOD 0.": config.VALIDATION.PERIOD
        and config.GYM.ARGUMENTS_EACH,
        "TRAIN.CURRICULUM building_size needs scenes, and Gymnasium has none.": env.BACKEND == "gymnasium"
        and config.TRAIN.CURRICULUM == "building_size",
        "GLOBAL.POLICY semantic needs ENV.TASK objectnav.": hierarchical
        and config.GLOBAL.POLICY == "semantic"
        and env.TASK not in ("objectnav", "pointnav"),
    }
    for message, holds in faults.items():
        if holds:
            raise InputError(message)
    for name in config.OBJECTNAV.TARGETS if finds_objects else ():
        if name not in (classes := config.SEMANTIC.CLASSES):
            raise InputError(
                f"OBJECTNAV.TARGETS has {name}, which SEMANTIC.CLASSES lacks." + did_you_mean(name, classes)
            )
