"""What an agent is told of how far it maps, and of how much of that its task counts as covered."""

from __future__ import annotations

import math
from dataclasses import replace

from yacs.config import CfgNode

from exploration.builders.environments import build_range_sensor, build_second_lidar, maps_by_rays
from exploration.config.tasks import task_needs
from mapper.sensors.camera import Camera
from mapper.sensors.lidar import Lidar
from policies.goals.coverage import CoverageEstimator, CoverageWindow, Sector
from policies.goals.stopping import StopRule

_VIEW_MARGIN_RAD = 0.1  # the agent does not count on this much at each edge of the sensor's field of view
# A camera's egocentric map is half as wide on each side as it is deep, so only this angle has the map's full range.
_FULL_RANGE_HALF_ANGLE_RAD = math.atan(0.5)
_MAX_VIEWPOINT_RANGE_M = 8.0  # longer rays make the search slower, and the goals no better
# A missing reading says that a surface is dark only this near, and only well within the sensor's reach.
_MAX_MISS_RANGE_M = 3.0
_MISS_RANGE_SHARE = 0.8
_MIN_SLOPE = 1e-6


def build_coverage_estimator(config: CfgNode, sensor: Camera | Lidar) -> CoverageEstimator | None:
    """Return the agent's estimator of what it has covered, or None if it maps no more than an egocentric window.

    Args:
        config: The agent's config.
        sensor: The robot's depth camera or lidar.
    """
    if not maps_by_rays(config):
        return None
    reach_m = min(_mapped_range_m(config, sensor), _floor_range_m(sensor))
    sensed = Sector(min(_MISS_RANGE_SHARE * reach_m, _MAX_MISS_RANGE_M), _half_angle_rad(sensor))
    window = _task_window(config)
    if window is not None:
        return CoverageEstimator(window, sensed)
    all_round = CoverageWindow(fov_deg=360, ahead_m=sensed.range_m, side_m=sensed.range_m)
    return CoverageEstimator(all_round, sensed, covers_all_mapped=True)


def viewpoint_sector(config: CfgNode) -> Sector:
    """Return the sector that a robot covers from a viewpoint, which the sensor, the mapper and the task all limit."""
    sensor = build_second_lidar(config) or build_range_sensor(config)
    half_angle_rad = _half_angle_rad(sensor)
    if not maps_by_rays(config):
        if isinstance(sensor, Camera):
            half_angle_rad = min(_FULL_RANGE_HALF_ANGLE_RAD, half_angle_rad)
        return Sector(min(config.MAPPER.EGO_SIZE_M, sensor.max_depth_m), half_angle_rad)

    range_m = min(_mapped_range_m(config, sensor), _MAX_VIEWPOINT_RANGE_M)
    window = _task_window(config)
    if window is None:
        return Sector(range_m, half_angle_rad)
    counted = window.inner_sector()
    return Sector(min(range_m, counted.range_m), min(half_angle_rad, counted.half_angle_rad))


def covered_region(config: CfgNode) -> tuple[CoverageWindow, float]:
    """Return the region that a robot covers from a pose, and the distance in metres at which it ends in any case."""
    sensor = build_second_lidar(config) or build_range_sensor(config)
    range_m = _mapped_range_m(config, sensor)
    if not maps_by_rays(config):
        size_m = config.MAPPER.EGO_SIZE_M
        side_m = size_m if isinstance(sensor, Lidar) else size_m / 2
        return CoverageWindow(sensor.hfov_deg, ahead_m=size_m, side_m=side_m), range_m
    window = _task_window(config) or CoverageWindow(sensor.hfov_deg, ahead_m=range_m, side_m=range_m)
    return replace(window, fov_deg=min(window.fov_deg, sensor.hfov_deg)), range_m


def build_stop_rule(config: CfgNode) -> StopRule:
    """Return the rule for what an explorer may leave unexplored, scaled to what the config's robot covers."""
    window, range_m = covered_region(config)
    view = window.inner_sector()
    range_m = min(range_m, view.range_m)
    return StopRule(range_m, view_area_m2=view.half_angle_rad * range_m**2, max_share=config.GLOBAL.LEFTOVER_SHARE)


def _task_window(config: CfgNode) -> CoverageWindow | None:
    """Return the region that the task counts as seen from a pose, or None if that is all that the sensor sees."""
    if task_needs(config).semantic_map:  # objects are recognised only within the egocentric map
        size_m = config.MAPPER.EGO_SIZE_M
        return CoverageWindow(fov_deg=config.CAMERA.HFOV_DEG, ahead_m=size_m, side_m=size_m / 2)
    section = config.METRICS
    if section.VIEW == "sensor":
        return None
    return CoverageWindow(fov_deg=section.FOV_DEG, ahead_m=section.AHEAD_M, side_m=section.SIDE_M)


def _half_angle_rad(sensor: Camera | Lidar) -> float:
    return math.radians(sensor.hfov_deg) / 2 - _VIEW_MARGIN_RAD


def _mapped_range_m(config: CfgNode, sensor: Camera | Lidar) -> float:
    return min(config.MAPPER.RANGE_M or math.inf, sensor.max_depth_m)


def _floor_range_m(sensor: Camera | Lidar) -> float:
    """Return how far ahead the top of the image meets the floor, which is far off unless the camera looks down."""
    if isinstance(sensor, Lidar):
        return math.inf
    ahead_slopes, up_slopes = sensor.row_slopes()
    return float(sensor.mount_height_m * max(ahead_slopes[0], _MIN_SLOPE) / max(-up_slopes[0], _MIN_SLOPE**2))
