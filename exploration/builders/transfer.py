"""Putting trained networks on a robot that differs from the one that they were trained on."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any

from yacs.config import CfgNode

from exploration.agents.acting import Actor
from exploration.agents.hierarchical import Agent
from exploration.builders.environments import build_robot
from exploration.config.loader import config_differences, value_of
from mapper.errors import InputError
from mapper.sensors.camera import Camera
from mapper.sensors.lidar import Lidar
from policies.local import LearnedLocalPolicy

logger = logging.getLogger(__name__)

#: The least and greatest values with which a shipped flat policy still reaches most of its goals. A flat policy has
#: no planner and no recovery to make up for another robot. docs/agent.md says how these were measured.
WORKING_RANGES: dict[str, dict[str, tuple[Any, Any]]] = {
    "pointnav_ddppo": {
        "ENV.RANGE_SENSOR": ("camera", "camera"),
        "ROBOT.SLIDING": (True, True),
        "ROBOT.TURN_DEG": (5, 30),
        "ROBOT.FORWARD_M": (0.1, 0.4),
        "ROBOT.RADIUS_M": (0.05, 0.3),
        "CAMERA.HFOV_DEG": (60, 90),
        "CAMERA.MOUNT_HEIGHT_M": (1.0, 1.7),
        "CAMERA.MIN_DEPTH_M": (0, 0.1),
        "CAMERA.MAX_DEPTH_M": (3, 100),
    }
}
_IMAGE_SIZE_KEYS = ("CAMERA.WIDTH", "CAMERA.HEIGHT")  # images are scaled for the networks


def check_shipped_agent(name: str, weights: Path, config: CfgNode, camera: Camera | Lidar | None) -> None:
    """Refuse a robot on which the shipped agent of this name is known not to work. `camera` replaces the config's."""
    for key, (least, greatest) in WORKING_RANGES.get(name, {}).items():
        # In all else, a flat agent's camera must have the view that its config describes.
        value = camera.max_depth_m if camera and key == "CAMERA.MAX_DEPTH_M" else value_of(config, key)
        if not least <= value <= greatest:
            allowed = least if least == greatest else f"from {least} to {greatest}"
            raise InputError(
                f"The shipped {name} does not work with {key} {value}: it needs {key} {allowed}. Train it for this "
                f"robot with `explore train {name} --out RUN {key} {value}`, or use a hierarchical agent. To measure "
                f"it there all the same, name its file, {weights}."
            )


def fit_to_robot(agent: Actor, name: str, trained_with: CfgNode, config: CfgNode) -> None:
    """Adapt an agent that was trained under one config to the robot of another, and warn of what cannot be adapted."""
    if isinstance(agent, Agent) and isinstance(agent.local_policy, LearnedLocalPolicy):
        agent.local_policy = agent.local_policy.transferred(build_robot(trained_with), build_robot(config))
    if config.MODE == "flat":
        sections: tuple[str, ...] = ("ROBOT.", "CAMERA.")
    else:
        sections = ("CAMERA.",) if "rgb" in agent.sensors else ()
    changes = [
        f"{key} {old}, not {new}"
        for key, (old, new) in config_differences(trained_with, config).items()
        if key.startswith(sections) and key not in _IMAGE_SIZE_KEYS
    ]
    if changes:
        logger.warning("%s was trained on another robot, with %s.", name, "; ".join(changes))
