"""Checks for keys that are each valid, but do not go together."""

from __future__ import annotations

from typing import NoReturn

from yacs.config import CfgNode

from exploration.config.loader import value_of
from exploration.config.tasks import task_needs
from exploration.envs.capabilities import BackendOffers, TaskNeeds
from mapper.errors import InputError, did_you_mean

#: A joint policy has one output for each combination of its robots' actions: 3 ** 6 for this many.
_MAX_JOINT_ROBOTS = 6
_DISTURBANCE_KEYS = {
    "ENV.PEOPLE": "people",
    "ENV.DARK_SHARE": "dark surfaces",
    "ENV.GLASS_SHARE": "glass",
    "ENV.DECORATED_SHARE": "decoration",
}


def check_combinations(config: CfgNode, offers: BackendOffers) -> None:
    """Raise an InputError that says what to change, if some of the config's keys do not go together.

    Args:
        config: The config to check.
        offers: What the config's backend can do.
    """
    needs = task_needs(config)
    _check_teams(config, needs, offers)
    _check_lidar(config, needs, offers)
    _check_simulator_options(config, offers)
    _check_robot_height(config)
    _check_training(config, offers)
    _check_goal(config, needs)


def _check_teams(config: CfgNode, needs: TaskNeeds, offers: BackendOffers) -> None:
    num_robots = config.ENV.NUM_AGENTS
    if num_robots > 1 and not needs.teams:
        raise InputError(
            f"ENV.NUM_AGENTS {num_robots} needs ENV.TASK explore, or another task for teams, not {config.ENV.TASK}. "
            "A task of your own declares that it suits teams with `needs = TaskNeeds(teams=True)`."
        )
    if num_robots > 1 and not offers.teams:
        raise InputError(
            f"ENV.NUM_AGENTS {num_robots} needs ENV.BACKEND embedded, or another backend for teams, "
            f"not {config.ENV.BACKEND}. A backend of your own declares that with `BackendOffers(teams=True)`."
        )
    suits_joint_policy = config.MODE == "flat" and 2 <= num_robots <= _MAX_JOINT_ROBOTS
    if config.TEAM.JOINT and not suits_joint_policy:
        raise InputError(f"TEAM.JOINT needs MODE flat and ENV.NUM_AGENTS from 2 to {_MAX_JOINT_ROBOTS}.")


def _check_lidar(config: CfgNode, needs: TaskNeeds, offers: BackendOffers) -> None:
    if config.ENV.RANGE_SENSOR != "lidar":
        return
    if not offers.lidar:
        raise InputError(f"ENV.RANGE_SENSOR lidar needs ENV.BACKEND embedded: {config.ENV.BACKEND} has no lidar.")
    if needs.semantic_map:
        raise InputError(f"ENV.TASK {config.ENV.TASK} needs ENV.RANGE_SENSOR camera.")
    if config.MAPPER.ANTICIPATOR not in ("none", "completion", "layout"):
        raise InputError("With a lidar, MAPPER.ANTICIPATOR must be layout, none or completion.")
    if "learned" in config.MAPPER.POSE:
        raise InputError("With a lidar, MAPPER.POSE must be scan or odometry.")


def _check_simulator_options(config: CfgNode, offers: BackendOffers) -> None:
    def refuse(key: str, lacking: str) -> NoReturn:
        raise InputError(f"{key} {value_of(config, key)} needs ENV.BACKEND embedded: {config.ENV.BACKEND} {lacking}.")

    if config.CAMERA.PITCH_DOWN_DEG and not offers.tilt:
        refuse("CAMERA.PITCH_DOWN_DEG", "cannot tilt the camera")
    if config.ENV.RANGE_SENSOR == "camera_and_lidar" and not offers.camera_and_lidar:
        refuse("ENV.RANGE_SENSOR", "has no lidar beside its camera")
    for key, disturbance in _DISTURBANCE_KEYS.items():
        if value_of(config, key) and not offers.disturbances:
            refuse(key, f"has no {disturbance}")


def _check_robot_height(config: CfgNode) -> None:
    if config.MESH.STEP_M >= config.ROBOT.HEIGHT_M:
        raise InputError(
            f"MESH.STEP_M {config.MESH.STEP_M} must be less than ROBOT.HEIGHT_M {config.ROBOT.HEIGHT_M}, or the robot "
            "would get over or under everything."
        )


def _check_training(config: CfgNode, offers: BackendOffers) -> None:
    if config.VALIDATION.PERIOD and config.GYM.ARGUMENTS_EACH:
        raise InputError("Validation cannot share GYM.ARGUMENTS_EACH with training. Set VALIDATION.PERIOD 0.")
    if config.TRAIN.CURRICULUM == "building_size" and not offers.has_scenes:
        raise InputError("TRAIN.CURRICULUM building_size needs scenes, and Gymnasium has none.")


def _check_goal(config: CfgNode, needs: TaskNeeds) -> None:
    # An agent that is given a point to go to uses no global policy, so any may be named.
    if config.MODE != "flat" and config.GLOBAL.POLICY == "semantic" and not needs.has_goal:
        raise InputError("GLOBAL.POLICY semantic needs ENV.TASK objectnav, or another task with an object to find.")
    if not needs.has_object_goal:
        return
    classes = config.SEMANTIC.CLASSES
    for target in config.OBJECTNAV.TARGETS:
        if target not in classes:
            hint = did_you_mean(target, classes)
            raise InputError(f"OBJECTNAV.TARGETS has {target}, which SEMANTIC.CLASSES lacks.{hint}")
