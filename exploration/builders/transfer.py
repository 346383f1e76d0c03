"""Putting trained networks on a robot that differs from the one that they were trained on."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from yacs.config import CfgNode

from exploration.agents.acting import Actor
from exploration.agents.flat import FlatAgent
from exploration.agents.hierarchical import Agent
from exploration.builders.environments import build_robot, maps_by_rays
from exploration.config.keys import KEYS
from exploration.config.loader import config_differences, value_of, with_overrides
from mapper.errors import InputError
from mapper.sensors.camera import Camera
from mapper.sensors.lidar import Lidar
from policies.local import LearnedLocalPolicy

logger = logging.getLogger(__name__)


class WorkingRange(NamedTuple):
    """The lowest and the highest value of a config key with which an agent works. They are equal if only one does."""

    low: Any
    high: Any


#: The ranges within which a shipped flat policy still reaches most of its goals. A flat policy has no planner and no
#: recovery to make up for another robot. The manual says how these were measured.
WORKING_RANGES: dict[str, dict[str, WorkingRange]] = {
    "pointnav_ddppo": {
        "ENV.RANGE_SENSOR": WorkingRange("camera", "camera"),
        "ROBOT.SLIDING": WorkingRange(True, True),
        "ROBOT.TURN_DEG": WorkingRange(5, 30),
        "ROBOT.FORWARD_M": WorkingRange(0.1, 0.4),
        "ROBOT.RADIUS_M": WorkingRange(0.05, 0.3),
        "CAMERA.HFOV_DEG": WorkingRange(60, 90),
        "CAMERA.MOUNT_HEIGHT_M": WorkingRange(1.0, 1.7),
        "CAMERA.PITCH_DOWN_DEG": WorkingRange(0, 0),
        "CAMERA.MIN_DEPTH_M": WorkingRange(0, 0.1),
        "CAMERA.MAX_DEPTH_M": WorkingRange(3, 100),
    }
}
_IMAGE_SIZE_KEYS = ("CAMERA.WIDTH", "CAMERA.HEIGHT")  # these may change, since images are scaled for the networks
_MAX_LIDAR_RANGE_M = 100  # the most that LIDAR.RANGE_M accepts
_CAMERA_FOV_LIMITS_DEG = (20, 160)  # what CAMERA.HFOV_DEG accepts
_CAMERA_RANGE_LIMITS_M = (2, 100)  # what CAMERA.MAX_DEPTH_M accepts


def with_range_sensor(config: CfgNode, sensor: Camera | Lidar) -> CfgNode:
    """Return the config for a robot that has this kind of sensor. A lidar also replaces the LIDAR section's."""
    if isinstance(sensor, Camera):
        overrides = ["ENV.RANGE_SENSOR=camera"] if config.ENV.RANGE_SENSOR == "lidar" else []
        if maps_by_rays(config):  # viewpoints are then scored with the camera's whole view
            overrides.append(f"CAMERA.HFOV_DEG={np.clip(sensor.hfov_deg, *_CAMERA_FOV_LIMITS_DEG)}")
            overrides.append(f"CAMERA.MAX_DEPTH_M={np.clip(sensor.max_depth_m, *_CAMERA_RANGE_LIMITS_M)}")
        return with_overrides(config, overrides)
    if not isinstance(sensor, Lidar):
        raise InputError("camera must be a mapper.Camera or Lidar; `Camera.from_intrinsics` reads a calibration.")
    overrides = ["ENV.RANGE_SENSOR=lidar", *lidar_overrides(sensor)]
    has_default_window = all(
        value_of(config, key) == KEYS[key].default for key in ("METRICS.FOV_DEG", "METRICS.SIDE_M")
    )
    if config.ENV.RANGE_SENSOR == "camera" and has_default_window:
        # That window is a camera's. It would have the robot turn to face what its lidar has already seen.
        overrides += ["METRICS.FOV_DEG=360", f"METRICS.SIDE_M={config.METRICS.AHEAD_M}"]
    return with_overrides(config, overrides)


def lidar_overrides(lidar: Lidar) -> list[str]:
    """Return the overrides under which the LIDAR section describes this lidar's scans."""
    return [
        f"LIDAR.BEAMS={lidar.width}",
        f"LIDAR.FOV_DEG={lidar.hfov_deg}",
        f"LIDAR.RANGE_M={min(lidar.max_depth_m, _MAX_LIDAR_RANGE_M)}",
    ]


def check_same_view(agent: Actor, sensor: Camera | Lidar, trained_with: Camera | Lidar) -> None:
    """Raise an InputError if the agent depends on the sensor's view, and that is not the view it was trained with."""
    if _depends_on_view(agent) and _view_of(sensor) != _view_of(trained_with):
        raise InputError(
            f"A flat agent, or one that reads RGB, needs the view that it was trained with: {trained_with}."
        )


def check_shipped_agent(name: str, weights: Path, config: CfgNode, camera: Camera | Lidar | None) -> None:
    """Raise an InputError if a shipped agent is known not to work on the config's robot.

    Args:
        name: The shipped agent's name.
        weights: The file of its weights, which the error offers as a way to run it all the same.
        config: Describes the robot.
        camera: The sensor that replaces the config's, if any.
    """
    for key, (low, high) in WORKING_RANGES.get(name, {}).items():
        # In all but its range, `check_same_view` holds a flat agent's camera to what its config describes.
        value = camera.max_depth_m if camera and key == "CAMERA.MAX_DEPTH_M" else value_of(config, key)
        if not low <= value <= high:
            allowed = low if low == high else f"from {low} to {high}"
            raise InputError(
                f"The shipped {name} does not work with {key} {value}: it needs {key} {allowed}. Train it for this "
                f"robot with `explore train {name} --out RUN {key} {value}`, or use a hierarchical agent. To measure "
                f"it there all the same, name its file, {weights}."
            )


def fit_to_robot(agent: Actor, name: str, trained_with: CfgNode, config: CfgNode) -> None:
    """Adapt a trained agent to another robot, in place, and warn of the differences that it cannot be adapted to.

    Args:
        agent: The agent, with its trained weights.
        name: Its name, for the warning.
        trained_with: The config under which it was trained.
        config: The config of the robot that it is to drive.
    """
    if isinstance(agent, Agent) and isinstance(agent.local_policy, LearnedLocalPolicy):
        agent.local_policy = agent.local_policy.transferred(build_robot(trained_with), build_robot(config))
    learned_sections = []
    if isinstance(agent, FlatAgent):
        learned_sections.append("ROBOT.")
    if _depends_on_view(agent):
        learned_sections.append("CAMERA.")
    changes = [
        f"{key} {old}, not {new}"
        for key, (old, new) in config_differences(trained_with, config).items()
        if key.startswith(tuple(learned_sections)) and key not in _IMAGE_SIZE_KEYS
    ]
    if changes:
        logger.warning("%s was trained on another robot, with %s.", name, "; ".join(changes))


def _depends_on_view(agent: Actor) -> bool:
    """Return whether the agent has learned what its camera's images mean, and does not just project them to a map."""
    return isinstance(agent, FlatAgent) or "rgb" in agent.sensors


def _view_of(sensor: Camera | Lidar) -> tuple[float, ...]:
    """Return all that determines what a sensor sees, apart from its resolution and its range."""
    if isinstance(sensor, Lidar):
        return (round(sensor.hfov_deg),)
    aspect_ratio = sensor.width / sensor.height
    return round(sensor.hfov_deg), aspect_ratio, sensor.mount_height_m, sensor.pitch_down_deg
