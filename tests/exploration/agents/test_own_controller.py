"""A robot that follows the agent's path with a controller of its own, and ignores its actions."""

import math

import numpy as np
import pytest

from exploration import load_agent
from exploration.agents.driver import DriverMonitor
from exploration.sim.noise.actuation import CONTROLLERS, sample_slip
from mapper.errors import InputError
from mapper.frames import compose
from mapper.grid.occupancy import OCCUPIED
from mapper.robot import FORWARD, LEFT, STOP, Robot
from mapper.sensors.camera import Camera
from tests.support.own_robot import Box, depth_of, drive, free_m2, room

CAMERA = Camera(64, 64)
#: 23.7 m² in two rooms, with a door of 1 m between them.
TWO_ROOMS = [*room(6, 4), Box(3, 0, 3.1, 1.5), Box(3, 2.5, 3.1, 4)]


def explorer():
    return load_agent("frontier", CAMERA, ["MAPPER.POSE", "odometry"])


def follow_path(agent, pose, step_m, turn_rad):
    """Return the pose after one cycle of a controller that turns to the path, drives along it, and turns at its end."""
    x, y, yaw = pose
    ahead = [point for point in agent.path if math.dist(point, (x, y)) > 0.1]
    if ahead:
        wanted_yaw = math.atan2(ahead[0][1] - y, ahead[0][0] - x)
    else:
        wanted_yaw = yaw if agent.goal_yaw is None else agent.goal_yaw
    error_rad = math.remainder(wanted_yaw - yaw, 2 * math.pi)
    yaw += np.clip(error_rad, -turn_rad, turn_rad)
    length_m = min(step_m, math.dist(ahead[0], (x, y))) if ahead and abs(error_rad) <= turn_rad else 0
    return x + length_m * math.cos(yaw), y + length_m * math.sin(yaw), yaw


def phantom_cells(agent, boxes):
    """Return how many occupied cells of the map lie away from every box."""
    grid = agent.map
    centres = grid.origin[:2] + (np.argwhere(grid.cells == OCCUPIED)[:, ::-1] + 0.5) * grid.cell_m
    return sum(min(box.distance_m(x, y) for box in boxes) > 0.1 for x, y in centres)


@pytest.mark.parametrize(("step_m", "turn_deg", "pauses"), [(0.06, 10, False), (0.25, 10, True), (1.0, 60, False)])
def test_a_controller_of_any_pace_explores_to_the_end_and_leaves_no_bumps(step_m, turn_deg, pauses):
    agent = explorer()
    pose = (1, 1, 0.3)
    for call in range(1000):
        action = agent.act({"depth": depth_of(TWO_ROOMS, pose, CAMERA), "odometry": pose})
        if action == STOP:
            break
        if not (pauses and call % 20 >= 14):
            pose = follow_path(agent, pose, step_m, math.radians(turn_deg))
    assert action == STOP
    assert free_m2(agent) == pytest.approx(23.7, rel=0.05)
    assert phantom_cells(agent, TWO_ROOMS) == 0


def test_a_robot_that_waits_for_its_controller_keeps_its_goal_and_its_map():
    agent = explorer()
    pose = (1, 2, 0)
    observation = {"depth": depth_of(TWO_ROOMS, pose, CAMERA), "odometry": pose, "goal": (4, 0)}
    assert STOP not in [agent.act(observation) for _ in range(250)]
    assert phantom_cells(agent, TWO_ROOMS) == 0
    assert agent.path[:, 1] == pytest.approx(2, abs=0.1)
    assert agent.path[-1] == pytest.approx([5, 2], abs=0.1)


def test_a_robot_that_obeys_after_a_wait_still_learns_of_glass():
    class Waiting:
        """Shows the agent its first frame ten times."""

        def reset(self):
            agent.reset()
            self.calls = 10

        def act(self, observation):
            *_, action = [agent.act(observation) for _ in range(self.calls)]
            self.calls = 1
            return action

    agent = explorer()
    trip = drive(Waiting(), [*TWO_ROOMS, Box(3, 1.5, 3.1, 2.5, surface="glass")], (2.85, 2, 0), 600)
    assert trip.stopped
    assert trip.collisions < 40


@pytest.mark.parametrize("policy", ["frontier", "lookahead", "watchman", "tour", "visibility"])
def test_a_goal_that_is_given_up_is_replaced_by_one_elsewhere(policy):
    config = "mapper_layout" if policy == "visibility" else "frontier"
    agent = load_agent(config, CAMERA, ["MAPPER.POSE", "odometry", "GLOBAL.POLICY", policy])
    with pytest.raises(InputError, match="has none"):
        agent.give_up_goal()
    observation = {"depth": depth_of(TWO_ROOMS, (1, 2, 0), CAMERA), "odometry": (1, 2, 0)}
    for _ in range(5):
        agent.act(observation)
    first_goal = agent.goal
    agent.give_up_goal()
    agent.act(observation)
    assert math.dist(agent.goal, first_goal) > 0.4


@pytest.mark.parametrize("overrides", [["GLOBAL.POLICY", "oracle"], ["LOOKAHEAD.LAYOUT", "truth"]])
def test_an_agent_that_is_told_the_layout_is_refused(overrides):
    with pytest.raises(InputError, match="only the simulator knows"):
        load_agent("lookahead", CAMERA, overrides)


@pytest.mark.parametrize("controller", CONTROLLERS)
def test_slipping_wheels_and_bumps_are_not_taken_for_another_controller(controller):
    rng = np.random.default_rng(0)
    robot = Robot()
    monitor = DriverMonitor(robot)
    pose = np.zeros((1, 3))
    monitor.update(STOP, pose[0])
    for action in rng.choice([FORWARD, LEFT], 1000):
        is_blocked = action == FORWARD and rng.random() < 0.2
        if not is_blocked:
            slip = sample_slip(action, robot, CONTROLLERS[controller], rng)
            pose = compose(pose, robot.poses_after(np.zeros((1, 3)), np.array([action])) + slip)
        monitor.update(action, pose[0])
        assert monitor.follows_actions
