"""Building the explorers that follow a route over all that is left: `watchman`, and its two baselines."""

from __future__ import annotations

import logging

from yacs.config import CfgNode

from exploration.builders.coverage import build_stop_rule, covered_region
from exploration.builders.environments import build_robot
from exploration.builders.global_policies import build_frontier_policy
from exploration.config.keys import KEYS
from exploration.config.loader import value_of
from mapper.errors import InputError
from policies.goals.tour.following import RouteGoals, RoutePlanner
from policies.goals.tour.route import RouteSettings
from policies.goals.tour.survey import Surveyor
from policies.goals.tour.tare import TwoLevelPlanner
from policies.goals.tour.visibility import VisibilityPlanner
from policies.goals.tour.watchman import WatchmanPlanner

logger = logging.getLogger(__name__)

# The settings were chosen for a range of 20 m, on mazes and on enlarged generated buildings and KTH plans. Lengths are
# shares of the range, so that they carry over to other sensors.
_USABLE_RANGE = 0.8
_PROBE_SPACING = 0.15
_PROBE_DEPTH = 0.15
_MAX_UNKNOWN = 0.2
_REPLAN = 0.075
_SWITCH_SAVING = 0.15
_AIM_PAST = 0.4
_ON_THE_WAY = 0.1
_CLUSTER_RADIUS = 0.5
_BLOCK = 0.2
_MAX_BLOCK_M = 1.2
_PROBE_DEPTH_PER_FRONTIER = 0.4
_ONWARD_WEIGHT = 0.8
_RETURN_WEIGHT = 0.4
_HOME_WEIGHT = 0.5


def build_watchman_policy(config: CfgNode) -> RouteGoals:
    """Return the policy that follows a short route from which all that is left will be seen."""
    # The name `lookahead_lidar` suggests that these keys apply.
    changed = [key for key in KEYS if key.startswith("LOOKAHEAD.") and value_of(config, key) != KEYS[key].default]
    if changed:
        logger.warning("GLOBAL.POLICY watchman does not search over actions, so it ignores %s.", ", ".join(changed))
    range_m = build_stop_rule(config).view_range_m
    settings = RouteSettings(
        onward_weight=_ONWARD_WEIGHT,
        return_weight=_RETURN_WEIGHT,
        home_weight=_HOME_WEIGHT,
        switch_saving_m=_SWITCH_SAVING * range_m,
        scrap_reach_m=range_m,
    )
    planner = WatchmanPlanner(settings, aim_past_m=_AIM_PAST * range_m, on_the_way_m=_ON_THE_WAY * range_m)
    return _build_route_goals(config, planner)


def build_tour_policy(config: CfgNode) -> RouteGoals:
    """Return the baseline that plans a coarse tour far from the robot, and a fine one near it."""
    range_m = build_stop_rule(config).view_range_m
    planner = TwoLevelPlanner(
        horizon_m=range_m, cluster_radius_m=_CLUSTER_RADIUS * range_m, switch_saving_m=_SWITCH_SAVING * range_m
    )
    return _build_route_goals(config, planner)


def build_visibility_policy(config: CfgNode) -> RouteGoals:
    """Return the baseline that drives to the frontier from which most of the uncertain prediction is in view."""
    if config.MAPPER.ANTICIPATOR != "layout":
        raise InputError("GLOBAL.POLICY visibility needs MAPPER.ANTICIPATOR layout, as in `visibility_lidar`.")
    return _build_route_goals(config, VisibilityPlanner(build_stop_rule(config).view_range_m))


def _build_route_goals(config: CfgNode, planner: RoutePlanner) -> RouteGoals:
    robot = build_robot(config)
    stop_rule = build_stop_rule(config)
    range_m = stop_rule.view_range_m
    surveyor = Surveyor(
        stop_rule=stop_rule,
        forward_m=robot.forward_m,
        assign=config.TEAM.ASSIGN,
        range_m=_USABLE_RANGE * range_m,
        block_m=min(_BLOCK * range_m, _MAX_BLOCK_M),
        spacing_m=_PROBE_SPACING * range_m,
        max_depth_m=_PROBE_DEPTH * range_m,
        depth_per_length=_PROBE_DEPTH_PER_FRONTIER,
        max_unknown_m=_MAX_UNKNOWN * range_m,
    )
    window, _ = covered_region(config)
    return RouteGoals(
        surveyor,
        planner,
        robot,
        replan_m=_REPLAN * range_m,
        sees_all_round=window.fov_deg == 360,
        fallback=build_frontier_policy(config),
    )
