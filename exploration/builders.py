"""Config to agents and environments. To add a part, put a function into one of the registries here."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Mapping
from typing import Any, Callable

import cv2
import torch
from torch import nn
from yacs.config import CfgNode

from exploration.agent import Agent
from exploration.config.loader import value_of
from exploration.envs.coverage import View
from exploration.envs.embedded import EmbeddedBackend
from exploration.envs.episodes import Episode
from exploration.envs.explore import ExploreTask
from exploration.envs.records import Backend
from mapper.anticipation import DepthAnticipator
from mapper.camera import Camera
from mapper.errors import InputError, did_you_mean
from mapper.kernels import set_kernel_threads
from mapper.mapping import Mapper
from mapper.projection import Projector
from mapper.registration import Fusion
from policies.goals import GlobalPolicy
from policies.goals.frontier import FrontierGoals, FrontierSettings
from policies.goals.learned import GlobalNetwork, LearnedGoals
from policies.goals.random import RandomGoals
from policies.local import Follower, LearnedLocalPolicy, LocalNetwork, LocalPolicy
from policies.planner import Planner
from policies.robot import Robot

_MAX_AUTOMATIC_THREADS = 4  # the networks and batches are too small to gain from more


def build_robot(config: CfgNode) -> Robot:
    return Robot(config.ROBOT.RADIUS_M, config.ROBOT.FORWARD_M, math.radians(config.ROBOT.TURN_DEG))


def build_camera(config: CfgNode) -> Camera:
    camera = config.CAMERA
    return Camera(camera.WIDTH, camera.HEIGHT, camera.HFOV_DEG, camera.MOUNT_HEIGHT_M, camera.MAX_DEPTH_M)


def build_view(config: CfgNode) -> View:
    return View(config.METRICS.FOV_DEG, config.METRICS.AHEAD_M, config.METRICS.SIDE_M, config.METRICS.EYE_HEIGHT_M)


def _frontier(config: CfgNode, nearest: bool) -> FrontierGoals:
    # The egocentric map is half as wide on each side as it is deep, so only this much of the view has its full range.
    half_angle = min(math.atan(0.5), math.radians(config.CAMERA.HFOV_DEG) / 2 - 0.1)
    range_m = min(config.MAPPER.EGO_CELLS * config.MAPPER.CELL_SIZE_M, config.CAMERA.MAX_DEPTH_M)
    return FrontierGoals(build_robot(config), range_m, half_angle, FrontierSettings(nearest=nearest))


def _goal_settings(config: CfgNode) -> tuple[float, int, int]:
    return config.GLOBAL.CROP_M, config.GLOBAL.GOAL_STEPS, config.GLOBAL.MIN_GOAL_STEPS


ANTICIPATORS: dict[str, Callable[[CfgNode], nn.Module | None]] = {
    "none": lambda config: None,
    "depth": lambda config: DepthAnticipator(config.MAPPER.WIDTH),
}
GLOBAL_POLICIES: dict[str, Callable[[CfgNode], GlobalPolicy]] = {
    "learned": lambda config: LearnedGoals(
        GlobalNetwork(config.GLOBAL.VIEW_CELLS, config.GLOBAL.WIDTH), *_goal_settings(config)
    ),
    "frontier": lambda config: _frontier(config, nearest=False),
    "nearest_frontier": lambda config: _frontier(config, nearest=True),
    "random": lambda config: RandomGoals(*_goal_settings(config)),
}
LOCAL_POLICIES: dict[str, Callable[[CfgNode], LocalPolicy]] = {
    "learned": lambda config: LearnedLocalPolicy(LocalNetwork(config.LOCAL.IMAGE_SIZE, config.LOCAL.HIDDEN)),
    "follower": lambda config: Follower(build_robot(config)),
}
BACKENDS: dict[str, Callable[[CfgNode], Backend]] = {
    "embedded": lambda config: EmbeddedBackend(config.ENV.NUM_ENVS, build_robot(config), build_camera(config)),
}
_REGISTRIES: dict[str, Mapping[str, Any]] = {
    "MAPPER.ANTICIPATOR": ANTICIPATORS,
    "GLOBAL.POLICY": GLOBAL_POLICIES,
    "LOCAL.POLICY": LOCAL_POLICIES,
    "ENV.BACKEND": BACKENDS,
}


def check_registered_names(config: CfgNode) -> None:
    for key, registry in _REGISTRIES.items():
        name = value_of(config, key)
        if name not in registry:
            raise InputError(f"{key} must be {' or '.join(registry)}, not {name!r}.{did_you_mean(name, registry)}")


def build_agent(config: CfgNode, camera: Camera | None = None) -> Agent:
    """An agent with fresh weights, which depend on SEED alone."""
    check_registered_names(config)
    robot, settings = build_robot(config), config.MAPPER
    with torch.random.fork_rng(devices=[]):
        anticipator, global_policy, local_policy = (
            _seeded(config, ANTICIPATORS[settings.ANTICIPATOR]),
            _seeded(config, GLOBAL_POLICIES[config.GLOBAL.POLICY]),
            _seeded(config, LOCAL_POLICIES[config.LOCAL.POLICY]),
        )
    mapper = Mapper(
        Projector(camera or build_camera(config), settings.EGO_CELLS, settings.CELL_SIZE_M, settings.OBSTACLE_BAND_M),
        anticipator,
        Fusion(settings.FUSION, settings.MOMENTUM, settings.MAX_ENTROPY),
        Fusion(settings.ANTICIPATION_FUSION, settings.MOMENTUM, settings.MAX_ENTROPY),
        settings.THRESHOLD,
        robot.radius_m,
    )
    planner = Planner(robot, config.PLANNER.CLEARANCE_M, config.PLANNER.WAYPOINT_M)
    agent, device = Agent(mapper, global_policy, planner, local_policy), pick_device(config.DEVICE)
    for network in agent.networks.values():
        network.to(device)
    return agent


def build_environments(config: CfgNode, episodes: Iterator[Episode], max_steps: int) -> ExploreTask:
    return ExploreTask(BACKENDS[config.ENV.BACKEND](config), episodes, max_steps, build_view(config))


def pick_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    known = ["auto", "cpu", *(["cuda", *gpus] if gpus else [])]
    if name not in known:
        raise InputError(f"DEVICE must be {' or '.join(known)} on this machine, not {name!r}.")
    return torch.device(name)


def limit_threads(threads: int) -> None:
    """Cap the kernels, torch and OpenCV, for the whole process. 0 picks a number."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = threads or min(cores, _MAX_AUTOMATIC_THREADS)
    set_kernel_threads(threads)
    torch.set_num_threads(threads)
    cv2.setNumThreads(1)


def _seeded(config: CfgNode, build: Callable[[CfgNode], Any]) -> Any:
    """So that a part starts from the same weights whichever other parts there are."""
    torch.default_generator.manual_seed(config.SEED)
    return build(config)
