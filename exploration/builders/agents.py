"""Config to agents. To add a part, put a function into one of the registries here."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, Callable

import torch
from yacs.config import CfgNode

from exploration.agents.acting import Actor
from exploration.agents.flat import FlatAgent
from exploration.agents.goal_sources import GoalSource, ObjectGoalSource, PointGoalSource
from exploration.agents.gym import GymAgent
from exploration.agents.hierarchical import Agent
from exploration.agents.joint import JointAgent
from exploration.agents.traffic import NoTraffic, TrafficRules
from exploration.builders.environments import (
    BACKENDS,
    TASKS,
    backend_offers,
    build_camera,
    build_noise,
    build_range_sensor,
    build_robot,
    ego_cells,
)
from exploration.builders.flat import build_array_network, build_joint_network, build_robot_network, teammates_read
from exploration.config.combinations import check_combinations
from exploration.config.loader import value_of, with_overrides
from exploration.config.tasks import task_needs
from mapper.anticipation import Anticipator
from mapper.anticipation.images import ImageToMap
from mapper.anticipation.unet import UNet
from mapper.anticipation.variants import DepthAnticipator, DilatingAnticipator, OracleAnticipator, RgbAnticipator
from mapper.completion import Completer
from mapper.completion.network import CompletionNetwork
from mapper.errors import InputError, did_you_mean
from mapper.grid.registration import Fusion
from mapper.grid.semantics import ClassMapper, Segmenter
from mapper.mapping import Mapper
from mapper.pose.learned import PoseEstimator
from mapper.pose.scans import LidarScanner, Scanner
from mapper.pose.tracking import PoseTracker
from mapper.sensors.camera import Camera
from mapper.sensors.lidar import Lidar, LidarProjector
from mapper.sensors.projection import Projector
from policies.goals import GlobalPolicy
from policies.goals.approach import Approach
from policies.goals.frontier import FrontierGoals
from policies.goals.given import GivenGoal
from policies.goals.learned import GlobalNetwork, LearnedGoals
from policies.goals.oracle import CERTAIN_PREDICTIONS_M, OracleGoals
from policies.goals.random import RandomGoals
from policies.goals.ranked import RankedGoals, RankingNetwork
from policies.goals.semantic import SemanticGoals, SemanticNetwork
from policies.goals.viewpoints.features import ViewpointFeatures
from policies.goals.viewpoints.finder import ViewpointFinder, ViewpointSettings
from policies.goals.viewpoints.team_features import TeamFeatureEncoder
from policies.local import Follower, LearnedLocalPolicy, LocalNetwork, LocalPolicy
from policies.networks.encoders import ENCODERS, TIMM_PREFIX
from policies.planning.planner import Planner
from policies.planning.recovery import Recovery
from policies.planning.traffic import Traffic

_SLIPPING_COURSE_SLACK = math.radians(18)
_PREVIEWED_SEARCH_M = 6.0  # a network is also told of the frontiers beyond the best viewpoints
_TILE_WINDOWS = 4  # a tile's side, in egocentric maps


def _view_range_m(config: CfgNode) -> float:
    return min(config.MAPPER.EGO_SIZE_M, build_range_sensor(config).max_depth_m)


def _viewpoints(config: CfgNode, **settings: Any) -> ViewpointFinder:
    sensor, section = build_range_sensor(config), config.GLOBAL
    half_angle = math.radians(sensor.hfov_deg) / 2 - 0.1
    if isinstance(sensor, Camera):
        # Its map is half as wide on each side as it is deep, so only this angle has its full range.
        half_angle = min(math.atan(0.5), half_angle)
    own = ViewpointSettings(section.OVERHEAD_STEPS, turn_weight=section.TURN_WEIGHT, assign=config.TEAM.ASSIGN)
    return ViewpointFinder(build_robot(config), _view_range_m(config), half_angle, own._replace(**settings))


def _previewed(config: CfgNode, min_utility_ratio: float) -> tuple[ViewpointFinder, ViewpointFeatures]:
    viewpoints = _viewpoints(config, min_utility_ratio=min_utility_ratio, first_search_m=_PREVIEWED_SEARCH_M)
    view_deg = min(build_range_sensor(config).hfov_deg, 160)
    return viewpoints, ViewpointFeatures(viewpoints, _view_range_m(config), math.radians(view_deg) / 2)


def _ranked(config: CfgNode) -> RankedGoals:
    aspect = None if (mates := teammates_read(config)) is None else TeamFeatureEncoder(mates)
    return RankedGoals(
        RankingNetwork(config.GLOBAL.VIEWPOINTS, config.GLOBAL.HIDDEN, aspect), *_previewed(config, 0.45)
    )


def _semantic(config: CfgNode) -> SemanticGoals:
    network = SemanticNetwork(len(config.SEMANTIC.CLASSES), config.GLOBAL.VIEWPOINTS, config.GLOBAL.HIDDEN)
    return SemanticGoals(network, *_previewed(config, 0.3), config.GLOBAL.GOAL_STEPS, config.GLOBAL.MIN_GOAL_STEPS)


def _goal_settings(config: CfgNode) -> tuple[float, int, int]:
    return config.GLOBAL.CROP_M, config.GLOBAL.GOAL_STEPS, config.GLOBAL.MIN_GOAL_STEPS


def _unet(config: CfgNode) -> UNet:
    return UNet(config.MAPPER.WIDTH, config.MAPPER.PATCH, config.MAPPER.LEVELS)


def _image_to_map(config: CfgNode) -> ImageToMap:
    section, slope = config.MAPPER, build_camera(config).half_width_slope
    return ImageToMap(section.IMAGE_ENCODER, section.WIDTH, ego_cells(config), section.PATCH, slope)


def _rgb_anticipator(config: CfgNode, unet: UNet | None) -> RgbAnticipator:
    section = config.MAPPER
    return RgbAnticipator(_image_to_map(config), section.WIDTH, ego_cells(config), section.PATCH, unet)


def _completer(config: CfgNode) -> Completer:
    section, window_cells = config.MAPPER, ego_cells(config) * (2 if config.ENV.RANGE_SENSOR == "lidar" else 1)
    tile_cells = _TILE_WINDOWS * window_cells // section.PATCH * section.PATCH
    return Completer(CompletionNetwork(section.WIDTH, section.PATCH, section.LEVELS), tile_cells, section.CAUTION)


ANTICIPATORS: dict[str, Callable[[CfgNode], Anticipator | Completer | None]] = {
    "none": lambda config: None,
    "completion": _completer,
    "depth": lambda config: DepthAnticipator(_unet(config)),
    "rgbd": lambda config: DepthAnticipator(_unet(config), _image_to_map(config)),
    "rgb": lambda config: _rgb_anticipator(config, _unet(config)),
    "rgb_visible": lambda config: _rgb_anticipator(config, None),
    "oracle": lambda config: OracleAnticipator(),
    "dilated": lambda config: DilatingAnticipator(round(config.MAPPER.GROW_M / config.MAPPER.CELL_SIZE_M)),
}
GLOBAL_POLICIES: dict[str, Callable[[CfgNode], GlobalPolicy]] = {
    "learned": lambda config: LearnedGoals(
        GlobalNetwork(config.GLOBAL.VIEW_CELLS, config.GLOBAL.WIDTH, teammates_read(config)), *_goal_settings(config)
    ),
    "frontier": lambda config: FrontierGoals(_viewpoints(config)),
    "ranked": _ranked,
    "semantic": _semantic,
    "oracle": lambda config: OracleGoals(_viewpoints(config, see_through_predictions_m=CERTAIN_PREDICTIONS_M)),
    "nearest_frontier": lambda config: FrontierGoals(_viewpoints(config, nearest=True)),
    "random": lambda config: RandomGoals(*_goal_settings(config)),
}
LOCAL_POLICIES: dict[str, Callable[[CfgNode], LocalPolicy]] = {
    "learned": lambda config: LearnedLocalPolicy(
        LocalNetwork(config.LOCAL.IMAGE_SIZE, config.LOCAL.HIDDEN), config.LOCAL.IMAGE
    ),
    "follower": lambda config: Follower(build_robot(config)),
}
SEGMENTERS: dict[str, Callable[[CfgNode], Segmenter | None]] = {"simulator": lambda config: None}
AGENTS: dict[str, Callable[[CfgNode, Mapper, bool], Actor]] = {
    "hierarchical": lambda *arguments: _hierarchical_agent(*arguments),
    "flat": lambda *arguments: _flat_agent(*arguments),
}
_REGISTRIES: dict[str, Mapping[str, Any]] = {
    "MODE": AGENTS,
    "SEMANTIC.SEGMENTER": SEGMENTERS,
    "MAPPER.ANTICIPATOR": ANTICIPATORS,
    "GLOBAL.POLICY": GLOBAL_POLICIES,
    "LOCAL.POLICY": LOCAL_POLICIES,
    "FLAT.ENCODER": ENCODERS,
    "ENV.BACKEND": BACKENDS,
    "ENV.TASK": TASKS,
}


def check_registered_names(config: CfgNode) -> None:
    for key, registry in _REGISTRIES.items():
        name = value_of(config, key)
        if name not in registry and not (registry is ENCODERS and name.startswith(TIMM_PREFIX)):
            raise InputError(f"{key} must be {' or '.join(registry)}, not {name!r}.{did_you_mean(name, registry)}")
    check_combinations(config, backend_offers(config))


def build_agent(config: CfgNode, camera: Camera | Lidar | None = None, real_robot: bool = False) -> Actor:
    """An agent with fresh weights, which depend on SEED alone. A real robot is noisy whatever ENV.NOISE says."""
    if camera is not None and not isinstance(camera, (Camera, Lidar)):
        raise InputError("camera must be a mapper.Camera or Lidar; `Camera.from_intrinsics` reads a calibration.")
    trained_with = build_range_sensor(config)
    if isinstance(camera, Lidar):
        lidar = {"BEAMS": camera.width, "FOV_DEG": camera.hfov_deg, "RANGE_M": min(camera.max_depth_m, 100)}
        config = with_overrides(
            config, ["ENV.RANGE_SENSOR", "lidar", *(f"LIDAR.{key}={one}" for key, one in lidar.items())]
        )
    elif camera is not None:
        config = with_overrides(config, ["ENV.RANGE_SENSOR", "camera"])
    check_registered_names(config)
    if not backend_offers(config).scenes:
        if config.MODE != "flat":
            raise InputError("ENV.BACKEND gymnasium needs MODE flat: the hierarchy runs on our own tasks alone.")
        return GymAgent(_seeded(config, build_array_network).to(pick_device(config.DEVICE)))
    build = AGENTS[config.MODE]
    agent: Actor = build(config, _mapper(config, camera, real_robot), _slips(config, real_robot))
    if camera and ("rgb" in agent.sensors or config.MODE == "flat") and _view_of(camera) != _view_of(trained_with):
        raise InputError(
            f"A flat agent, or one that reads RGB, needs the view that it was trained with: {trained_with}."
        )
    for network in agent.networks.values():
        network.to(pick_device(config.DEVICE))
    return agent


def _hierarchical_agent(config: CfgNode, mapper: Mapper, slips: bool) -> Actor:
    navigates, given_goal = task_needs(config).has_point_goal, GivenGoal(config.POINTNAV.SUCCESS_M)
    global_policy = given_goal if navigates else _seeded(config, GLOBAL_POLICIES[config.GLOBAL.POLICY])
    slack = _SLIPPING_COURSE_SLACK if slips else 0.0
    planner = Planner(build_robot(config), config.PLANNER.CLEARANCE_M, config.PLANNER.WAYPOINT_M, course_slack=slack)
    local_policy = _seeded(config, LOCAL_POLICIES[config.LOCAL.POLICY])
    approach = (
        Approach(config.OBJECTNAV.SUCCESS_M, config.SEMANTIC.SIGHTINGS) if task_needs(config).has_object_goal else None
    )
    recovery = Recovery(planner) if config.PLANNER.RECOVERY else None
    sources: list[GoalSource] = [ObjectGoalSource(approach)] if approach else []
    if not navigates:
        sources.append(PointGoalSource(given_goal))
    return Agent(mapper, global_policy, planner, local_policy, _traffic(config), sources, recovery)


def _traffic(config: CfgNode) -> TrafficRules:
    robot, team_size = build_robot(config), config.ENV.NUM_AGENTS
    return Traffic(robot, team_size) if team_size > 1 else NoTraffic(robot)


def _flat_agent(config: CfgNode, mapper: Mapper, slips: bool) -> Actor:
    kind, build = (JointAgent, build_joint_network) if config.TEAM.JOINT else (FlatAgent, build_robot_network)
    return kind(_seeded(config, build), _traffic(config), mapper)


def _view_of(camera: Camera | Lidar) -> tuple[float, ...]:
    """All but the resolution and the range."""
    if isinstance(camera, Lidar):
        return (round(camera.hfov_deg),)
    return round(camera.hfov_deg), camera.width / camera.height, camera.mount_height_m, camera.pitch_down_deg


def _slips(config: CfgNode, real_robot: bool) -> bool:
    return real_robot or build_noise(config).actuation > 0


def _mapper(config: CfgNode, camera: Camera | Lidar | None, real_robot: bool) -> Mapper:
    section, noise, lens = config.MAPPER, build_noise(config), camera or build_range_sensor(config)
    projector: Projector | LidarProjector
    tracker, classes = PoseTracker(), None
    if isinstance(lens, Lidar):
        projector = LidarProjector(lens, ego_cells(config), section.CELL_SIZE_M)
    else:
        projector = Projector(lens, ego_cells(config), section.CELL_SIZE_M, section.OBSTACLE_BAND_M)
        if task_needs(config).semantic_map and config.MODE != "flat":
            segmenter = SEGMENTERS[config.SEMANTIC.SEGMENTER](config)
            classes = ClassMapper(projector, tuple(config.SEMANTIC.CLASSES), config.SEMANTIC.SIGHTINGS, segmenter)
    if section.POSE != "odometry" and (real_robot or noise.odometry):
        estimator = _seeded(config, lambda _: PoseEstimator()) if "learned" in section.POSE else None
        scanner = LidarScanner(lens) if isinstance(lens, Lidar) else Scanner(lens)
        tracker = PoseTracker(scanner, estimator, match_scans="scan" in section.POSE)
    guesser = _seeded(config, ANTICIPATORS[section.ANTICIPATOR])
    return Mapper(
        projector=projector,
        anticipator=None if isinstance(guesser, Completer) else guesser,
        completer=guesser if isinstance(guesser, Completer) else None,
        fusion=Fusion(section.FUSION, section.MOMENTUM, section.MAX_ENTROPY),
        anticipation_fusion=Fusion(section.ANTICIPATION_FUSION, section.MOMENTUM, section.MAX_ENTROPY),
        threshold=section.THRESHOLD,
        robot_radius_m=config.ROBOT.RADIUS_M,
        tracker=tracker,
        pushes_per_bump=2 if _slips(config, real_robot) else 1,
        anticipate_every=section.ANTICIPATE_EVERY,
        always_use_depth=section.ALWAYS_USE_DEPTH,
        device=pick_device(config.DEVICE),
        classes=classes,
        team_size=config.ENV.NUM_AGENTS,
        shared_map=config.TEAM.SHARED_MAP,
    )


def pick_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    known = ["auto", "cpu", *(["cuda", *gpus] if gpus else [])]
    if name not in known:
        raise InputError(f"DEVICE must be {' or '.join(known)} on this machine, not {name!r}.")
    return torch.device(name)


def _seeded(config: CfgNode, build: Callable[[CfgNode], Any]) -> Any:
    """So that a part starts from the same weights whichever other parts there are."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(config.SEED)
        return build(config)
