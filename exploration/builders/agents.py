"""Building an agent from a config.

Each registry below is a plain dict from a name in the config to a function that builds the part. To add a part of your
own, put a function into its registry.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Callable

import torch
from yacs.config import CfgNode

from exploration.agents.acting import Actor
from exploration.agents.flat import FlatAgent
from exploration.agents.goal_sources import GoalSource, ObjectGoalSource, PointGoalSource
from exploration.agents.gym import GymAgent
from exploration.agents.hierarchical import Agent
from exploration.agents.joint import JointAgent
from exploration.agents.policy_checks import check_policy_attributes
from exploration.agents.traffic import NoTraffic, TrafficRules
from exploration.builders import anticipators, global_policies, routes
from exploration.builders.coverage import build_coverage_estimator, build_stop_rule
from exploration.builders.environments import (
    BACKENDS,
    TASKS,
    backend_offers,
    build_noise,
    build_range_sensor,
    build_robot,
    build_second_lidar,
    ego_cells,
    maps_by_rays,
)
from exploration.builders.flat import build_array_network, build_joint_network, build_robot_network
from exploration.builders.floors import with_climber
from exploration.builders.lookahead import LAYOUT_MODELS, build_lookahead_policy
from exploration.builders.transfer import check_same_view, with_range_sensor
from exploration.config.combinations import check_combinations
from exploration.config.loader import value_of
from exploration.config.tasks import task_needs
from exploration.runtime.user_modules import unregistered_name_error
from mapper.anticipation import Anticipator
from mapper.anticipation.variants import OracleAnticipator
from mapper.completion import Completer
from mapper.completion.layout import LayoutPredictor
from mapper.errors import InputError
from mapper.grid.fusion import Fusion
from mapper.grid.semantics import Segmenter, SemanticMapper
from mapper.mapping import Mapper
from mapper.pose.learned import PoseEstimator
from mapper.pose.scans import CameraScanner, LidarScanner
from mapper.pose.tracking import PoseTracker
from mapper.robot import Robot
from mapper.sensors.camera import Camera
from mapper.sensors.camera_rays import CameraTracer
from mapper.sensors.lidar import Lidar, LidarProjector
from mapper.sensors.lidar_rays import LidarTracer
from mapper.sensors.projection import CameraProjector
from mapper.sensors.rays import RayTracer
from policies.goals import GlobalPolicy
from policies.goals.approach import Approach
from policies.goals.given import GivenGoal
from policies.goals.second_look import SecondLook
from policies.local import Follower, LearnedLocalPolicy, LocalNetwork, LocalPolicy
from policies.networks.encoders import ENCODERS, TIMM_PREFIX
from policies.planning.planner import Planner
from policies.planning.recovery import Recovery
from policies.planning.traffic import Traffic

_SLIPPING_COURSE_SLACK_RAD = math.radians(18)  # where wheels slip, each turn adds path, so small ones are left out


@dataclass(frozen=True)
class RobotSetup:
    """The robot that an agent is built for. A real robot may differ from the simulated one in the config.

    Attributes:
        robot: The robot's body and motion model.
        sensor: Its depth camera or lidar.
        wheels_slip: Whether an action may move the robot by more or less than it should.
        odometry_drifts: Whether the odometry has errors, so that it is worth correcting.
    """

    robot: Robot
    sensor: Camera | Lidar
    wheels_slip: bool
    odometry_drifts: bool


def build_hierarchical_agent(config: CfgNode, setup: RobotSetup) -> Agent:
    """Return the agent that maps, chooses goals and plans, with the goal sources that its task needs."""
    mapper = build_mapper(config, setup)
    needs = task_needs(config)
    goal_sources: list[GoalSource] = []
    if needs.has_object_goal:
        goal_sources.append(ObjectGoalSource(Approach(config.OBJECTNAV.SUCCESS_M, config.SEMANTIC.SIGHTINGS)))

    given_goal = GivenGoal(config.POINTNAV.SUCCESS_M)
    global_policy: GlobalPolicy
    if needs.has_point_goal:
        global_policy = given_goal  # there is nothing to explore for, so GLOBAL.POLICY and its weights are left out
    else:
        goal_sources.append(PointGoalSource(given_goal))  # a program may still give a loaded explorer a goal
        with _seeded(config.SEED):
            global_policy = GLOBAL_POLICIES[config.GLOBAL.POLICY](config)
    with _seeded(config.SEED):
        local_policy = LOCAL_POLICIES[config.LOCAL.POLICY](config)
    check_policy_attributes(global_policy, local_policy)

    planner = Planner(
        setup.robot,
        clearance_m=config.PLANNER.CLEARANCE_M,
        waypoint_m=config.PLANNER.WAYPOINT_M,
        course_slack=_SLIPPING_COURSE_SLACK_RAD if setup.wheels_slip else 0.0,
    )
    coverage = None if needs.has_point_goal else build_coverage_estimator(config, setup.sensor)
    explores = not (needs.has_point_goal or needs.has_object_goal)  # an object may lie in the smallest scrap
    return Agent(
        mapper=mapper,
        global_policy=global_policy,
        planner=planner,
        local_policy=local_policy,
        traffic=build_traffic(config, setup),
        goal_sources=goal_sources,
        recovery=Recovery(planner) if config.PLANNER.RECOVERY else None,
        coverage=coverage,
        stop_rule=build_stop_rule(config) if explores and config.GLOBAL.LEFTOVER_SHARE else None,
        second_look=SecondLook(setup.robot) if coverage and config.PLANNER.RECOVERY else None,
    )


def build_flat_agent(config: CfgNode, setup: RobotSetup) -> FlatAgent | GymAgent:
    """Return an agent of one network: for each robot, for a whole team, or for a Gymnasium environment."""
    if not backend_offers(config).has_scenes:
        with _seeded(config.SEED):
            return GymAgent(build_array_network(config))
    mapper = build_mapper(config, setup, allow_semantic_map=False)  # the network is not shown the map
    traffic = build_traffic(config, setup)
    with _seeded(config.SEED):
        if config.TEAM.JOINT:
            return JointAgent(build_joint_network(config), traffic, mapper)
        return FlatAgent(build_robot_network(config), traffic, mapper)


def _build_learned_local_policy(config: CfgNode) -> LearnedLocalPolicy:
    return LearnedLocalPolicy(LocalNetwork(config.LOCAL.IMAGE_SIZE, config.LOCAL.HIDDEN), config.LOCAL.IMAGE)


#: The choices for MODE. Each function is given the config and the robot, and returns a whole agent.
AGENTS: dict[str, Callable[[CfgNode, RobotSetup], Actor]] = {
    "hierarchical": build_hierarchical_agent,
    "flat": build_flat_agent,
}
#: The choices for MAPPER.ANTICIPATOR.
ANTICIPATORS: dict[str, Callable[[CfgNode], Anticipator | Completer | LayoutPredictor | None]] = {
    "none": lambda config: None,
    "completion": anticipators.build_completer,
    "layout": anticipators.build_layout_predictor,
    "depth": anticipators.build_depth_anticipator,
    "rgbd": anticipators.build_rgbd_anticipator,
    "rgb": anticipators.build_rgb_anticipator,
    "rgb_visible": anticipators.build_rgb_visible_estimator,
    "oracle": lambda config: OracleAnticipator(),
    "dilated": anticipators.build_dilating_anticipator,
}
#: The choices for GLOBAL.POLICY.
GLOBAL_POLICIES: dict[str, Callable[[CfgNode], GlobalPolicy]] = {
    "learned": global_policies.build_learned_policy,
    "frontier": global_policies.build_frontier_policy,
    "lookahead": build_lookahead_policy,
    "ranked": global_policies.build_ranked_policy,
    "semantic": global_policies.build_semantic_policy,
    "oracle": global_policies.build_oracle_policy,
    "nearest_frontier": global_policies.build_nearest_frontier_policy,
    "watchman": routes.build_watchman_policy,
    "tour": routes.build_tour_policy,
    "visibility": routes.build_visibility_policy,
    "random": global_policies.build_random_policy,
}
#: The choices for LOCAL.POLICY.
LOCAL_POLICIES: dict[str, Callable[[CfgNode], LocalPolicy]] = {
    "learned": _build_learned_local_policy,
    "follower": lambda config: Follower(build_robot(config)),
}
#: The choices for SEMANTIC.SEGMENTER. With None for a segmenter, the labels are read from the observation.
SEGMENTERS: dict[str, Callable[[CfgNode], Segmenter | None]] = {"simulator": lambda config: None}

_REGISTRY_OF_KEY: dict[str, Mapping[str, Any]] = {
    "MODE": AGENTS,
    "SEMANTIC.SEGMENTER": SEGMENTERS,
    "MAPPER.ANTICIPATOR": ANTICIPATORS,
    "GLOBAL.POLICY": GLOBAL_POLICIES,
    "LOOKAHEAD.LAYOUT": LAYOUT_MODELS,
    "LOCAL.POLICY": LOCAL_POLICIES,
    "FLAT.ENCODER": ENCODERS,
    "ENV.BACKEND": BACKENDS,
    "ENV.TASK": TASKS,
}


def check_registered_names(config: CfgNode) -> None:
    """Raise an InputError if the config names a part that is not registered, or parts that do not go together."""
    for key, registry in _REGISTRY_OF_KEY.items():
        name = value_of(config, key)
        is_timm_model = registry is ENCODERS and name.startswith(TIMM_PREFIX)
        if name not in registry and not is_timm_model:
            raise unregistered_name_error(key, name, registry)
    check_combinations(config, backend_offers(config))


def build_agent(
    config: CfgNode, camera: Camera | Lidar | None = None, real_robot: bool = False, may_climb: bool = True
) -> Actor:
    """Build the agent that the config's MODE names.

    Args:
        config: Describes the agent and its robot.
        camera: A depth camera or lidar to use in place of the config's.
        real_robot: Whether to expect slipping wheels and drifting odometry, whatever ENV.NOISE says.
        may_climb: Whether ROBOT.STAIRS gives the agent a climber. Training has none, since it overrules the policies.

    Returns:
        An agent on the config's DEVICE. Its weights are fresh, and depend on SEED alone.

    Raises:
        InputError: If the config is inconsistent, or the agent cannot work with this camera.
    """
    configured_sensor = build_range_sensor(config)
    if camera is not None:
        config = with_range_sensor(config, camera)
    check_registered_names(config)
    noise = build_noise(config)
    setup = RobotSetup(
        robot=build_robot(config),
        sensor=camera or configured_sensor,
        wheels_slip=real_robot or noise.actuation > 0,
        odometry_drifts=real_robot or noise.odometry > 0,
    )
    with _seeded(config.SEED):
        agent = AGENTS[config.MODE](config, setup)
    if config.ROBOT.STAIRS and may_climb:
        agent = with_climber(agent, config, setup.sensor, setup.wheels_slip)
    check_same_view(agent, setup.sensor, configured_sensor)
    for network in agent.networks.values():
        network.to(pick_device(config.DEVICE))
    return agent


def build_mapper(config: CfgNode, setup: RobotSetup, allow_semantic_map: bool = True) -> Mapper:
    """Build the mapper that the config's MAPPER section describes.

    Args:
        config: The agent's config.
        setup: The robot whose readings are mapped.
        allow_semantic_map: Whether to map object classes too, if the task needs that.

    Returns:
        The mapper, with fresh weights in any networks that it has.
    """
    if not backend_offers(config).has_scenes:
        raise InputError(f"ENV.BACKEND {config.ENV.BACKEND} needs MODE flat: it has no robot whose readings to map.")
    if build_second_lidar(config) and not maps_by_rays(config):
        raise InputError(
            "ENV.RANGE_SENSOR camera_and_lidar needs MAPPER.METHOD rays, with MAPPER.ANTICIPATOR layout, none or "
            "completion. The egocentric window takes only one sensor."
        )
    section = config.MAPPER
    projector = _build_projector(config, setup.sensor)
    class_mapper = None
    if allow_semantic_map and task_needs(config).semantic_map:
        assert isinstance(projector, CameraProjector)  # `check_combinations` refuses a lidar
        segmenter = SEGMENTERS[config.SEMANTIC.SEGMENTER](config)
        class_mapper = SemanticMapper(projector, tuple(config.SEMANTIC.CLASSES), config.SEMANTIC.SIGHTINGS, segmenter)
    with _seeded(config.SEED):
        predictor = ANTICIPATORS[section.ANTICIPATOR](config)
    # Only rays can be drawn again after a loop closure. Object classes would stay behind.
    tracker = _build_pose_tracker(config, setup, can_redraw=maps_by_rays(config) and class_mapper is None)
    return Mapper(
        projector=projector,
        anticipator=None if isinstance(predictor, (Completer, LayoutPredictor)) else predictor,
        completer=predictor if isinstance(predictor, Completer) else None,
        fusion=Fusion(section.FUSION, section.MOMENTUM, section.MAX_ENTROPY),
        anticipation_fusion=Fusion(section.ANTICIPATION_FUSION, section.MOMENTUM, section.MAX_ENTROPY),
        threshold=section.THRESHOLD,
        robot_radius_m=setup.robot.radius_m,
        tracker=tracker,
        pushes_per_bump=2 if setup.wheels_slip else 1,  # one short step may be a slip, and not an obstacle
        anticipate_every=section.ANTICIPATE_EVERY,
        always_use_depth=section.ALWAYS_USE_DEPTH,
        device=pick_device(config.DEVICE),
        classes=class_mapper,
        team_size=config.ENV.NUM_AGENTS,
        shared_map=config.TEAM.SHARED_MAP,
        tracers=_build_tracers(config, setup) if maps_by_rays(config) else {},
        obstacle_band_m=section.OBSTACLE_BAND_M,
        keeps_keyframes=tracker.close_loops,
        layout_predictor=predictor if isinstance(predictor, LayoutPredictor) else None,
    )


def build_traffic(config: CfgNode, setup: RobotSetup) -> TrafficRules:
    """Return the rules by which the config's robots get past each other."""
    team_size = config.ENV.NUM_AGENTS
    if team_size == 1:
        return NoTraffic(setup.robot)
    # Rays draw thinner walls than the window does, which leaves a lane beside a teammate that no robot fits through.
    keep_off_m = 2 * setup.robot.radius_m if maps_by_rays(config) else 0.0
    return Traffic(setup.robot, team_size, keep_off_m)


def pick_device(name: str) -> torch.device:
    """Return the torch device for a value of DEVICE. "auto" is the GPU if there is one, and otherwise the CPU."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    known_names = ["auto", "cpu"]
    num_gpus = torch.cuda.device_count()
    if num_gpus:
        known_names += ["cuda", *(f"cuda:{index}" for index in range(num_gpus))]
    if name not in known_names:
        raise InputError(f"DEVICE must be {' or '.join(known_names)} on this machine, not {name!r}.")
    return torch.device(name)


def _build_projector(config: CfgNode, sensor: Camera | Lidar) -> CameraProjector | LidarProjector:
    section = config.MAPPER
    if isinstance(sensor, Lidar):
        return LidarProjector(sensor, ego_cells(config), section.CELL_SIZE_M)
    return CameraProjector(sensor, ego_cells(config), section.CELL_SIZE_M, section.OBSTACLE_BAND_M)


def _build_tracers(config: CfgNode, setup: RobotSetup) -> dict[str, RayTracer]:
    """Return the tracer of each range sensor, by the name of its reading in an observation."""
    sensors = {"depth": setup.sensor, "scan": build_second_lidar(config)}
    return {name: _build_tracer(config, sensor) for name, sensor in sensors.items() if sensor is not None}


def _build_tracer(config: CfgNode, sensor: Camera | Lidar) -> RayTracer:
    section = config.MAPPER
    range_m = section.RANGE_M or math.inf
    if isinstance(sensor, Lidar):
        return LidarTracer(sensor.bearings(), sensor.max_depth_m, section.CELL_SIZE_M, range_m)
    return CameraTracer.for_camera(sensor, section.CELL_SIZE_M, section.OBSTACLE_BAND_M, range_m)


def _build_pose_tracker(config: CfgNode, setup: RobotSetup, can_redraw: bool) -> PoseTracker:
    """Return a tracker that corrects the odometry as MAPPER.POSE says, or trusts it if it has no errors."""
    method = config.MAPPER.POSE
    if method == "odometry" or not setup.odometry_drifts:
        return PoseTracker()
    second_lidar = build_second_lidar(config)
    if second_lidar and method == "scan":  # It sees more than the camera does. The learned estimator needs the camera.
        return PoseTracker(LidarScanner(second_lidar), match_scans=True, close_loops=can_redraw, reading="scan")
    with _seeded(config.SEED):
        estimator = PoseEstimator() if "learned" in method else None
    scanner = LidarScanner(setup.sensor) if isinstance(setup.sensor, Lidar) else CameraScanner(setup.sensor)
    match_scans = "scan" in method
    return PoseTracker(scanner, estimator, match_scans, close_loops=match_scans and can_redraw)


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seed torch's generator for a block only, so that a part's first weights do not depend on the other parts."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
