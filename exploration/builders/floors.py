"""Building the agent for a robot that takes stairs."""

from __future__ import annotations

import logging
from dataclasses import replace

from yacs.config import CfgNode

from exploration.agents.acting import Actor
from exploration.agents.floors.agent import MultiFloorAgent
from exploration.agents.floors.climber import ClimberSettings
from exploration.agents.goal_sources import PointGoalSource
from exploration.agents.hierarchical import Agent
from exploration.builders.global_policies import build_frontier_policy
from exploration.config.tasks import task_needs
from mapper.sensors.camera import Camera
from mapper.sensors.lidar import Lidar
from policies.planning.stairs.graph import Body

logger = logging.getLogger(__name__)

_RISER_MARGIN = 1.15  # flooring adds to the last riser of a flight


def with_climber(agent: Actor, config: CfgNode, sensor: Camera | Lidar, wheels_slip: bool) -> Actor:
    """Return an agent that goes from floor to floor, and is `agent` on each. If it cannot be one, return `agent`.

    Args:
        agent: The agent for one floor.
        config: Its config.
        sensor: The robot's depth camera or lidar.
        wheels_slip: Whether an action may move the robot by more or less than it should.
    """
    if type(agent) is not Agent:  # any other kind of agent chooses its actions in a way of its own
        return agent
    if config.ENV.NUM_AGENTS > 1 or not isinstance(sensor, Camera):
        logger.warning("Only a single robot with a depth camera looks for stairs. This agent keeps to one floor's map.")
        return agent
    if task_needs(config).has_point_goal:  # while its goal is on another floor, the robot explores to find the stairs
        goal_sources = [*agent.goal_sources, PointGoalSource(agent.global_policy)]
        agent = replace(agent, goal_sources=goal_sources, global_policy=build_frontier_policy(config))
    robot = agent.planner.robot
    body = Body(radius_m=robot.radius_m, height_m=config.ROBOT.HEIGHT_M, step_m=_RISER_MARGIN * config.MESH.STEP_M)
    return MultiFloorAgent(agent, ClimberSettings(robot, body, sensor, wheels_slip))
