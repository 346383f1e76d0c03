"""A robot that is stuck gets going again, or stops for a true reason."""

import math

import numpy as np
import pytest

from exploration import load_agent
from exploration.config import load_config
from exploration.training.run import open_run
from mapper.robot import FORWARD, LEFT, RIGHT, Robot
from mapper.sensors.camera import Camera
from policies.planning.escape import Escape
from policies.planning.recovery import Recovery
from tests.support.own_robot import Box, drive, free_m2, room
from tests.support.worlds import DATA, TINY, build, metrics_of, run

CAMERA = Camera(64, 64)
LIVELOCK = DATA.parent / "cases" / "files" / "livelock.json"
#: 32 m² in two rooms, with a door of 1 m between them.
TWO_ROOMS = [*room(8, 4), Box(4, 0, 4.1, 1.5), Box(4, 2.5, 4.1, 4)]


def explorer(*overrides):
    return load_agent("frontier", CAMERA, ["MAPPER.POSE", "odometry", *overrides])


def blind_within_half_a_metre(depth, step):
    return np.where(depth < 0.5, 0, depth)


@pytest.mark.parametrize("start", [(0.35, 2, math.pi), (2, 3.6, math.pi / 2), (3.62, 3.2, 0.2)])
def test_a_robot_that_starts_too_near_to_see_the_wall_maps_both_rooms(start):
    agent = explorer()
    trip = drive(agent, TWO_ROOMS, start, 400, sense=blind_within_half_a_metre)
    assert trip.stopped
    assert free_m2(agent) == pytest.approx(31.7, rel=0.05)


@pytest.mark.parametrize("start", [(5.5, 2, 0), (1, 1, 2), (5.7, 3.5, 0.5)])
def test_a_black_wall_holds_no_robot_up(start):
    agent = explorer()
    trip = drive(agent, room(6, 4, east="black"), start, 1000)
    assert trip.stopped
    assert free_m2(agent) > 0.9 * 24


@pytest.mark.parametrize("start", [(2, 2, 0), (3, 1, 2), (1, 3, 4)])
def test_a_shut_glass_door_is_given_up_after_a_few_bumps(start):
    trip = drive(explorer(), [*TWO_ROOMS, Box(4, 1.5, 4.1, 2.5, surface="glass")], start, 500)
    assert trip.stopped
    assert trip.collisions < 40


@pytest.mark.parametrize(("goal", "nearest"), [((5.05, 0), (5.9, 2)), ((2.2, -1.2), (2.9, 0.8))])
def test_a_goal_inside_an_obstacle_ends_beside_it(goal, nearest):
    table = Box(3, 0.2, 3.8, 1.4, height_m=0.75)
    trip = drive(explorer(), [*room(6, 4), table], (1, 2, 0), 200, goal=goal)
    assert trip.stopped
    assert trip.collisions < 10
    assert math.dist(trip.pose[:2], nearest) < 0.3


def test_without_recovery_that_goal_is_rammed_without_end():
    trip = drive(explorer("PLANNER.RECOVERY", False), room(6, 4), (1, 2, 0), 100, goal=(5.05, 0))
    assert not trip.stopped
    assert trip.collisions > 50


class Swinging:
    """A local policy that turns left and right for ever."""

    sensors = frozenset()
    network = None

    def act(self, situation, rows):
        return np.where(situation.steps[rows] % 2, LEFT, RIGHT), None


class Spinning(Swinging):
    def act(self, situation, rows):
        return np.full(len(rows), LEFT), None


class Ramming(Swinging):
    def act(self, situation, rows):
        return np.full(len(rows), FORWARD), None


@pytest.mark.parametrize("policy", [Swinging, Spinning, Ramming])
@pytest.mark.parametrize("recovers", [True, False])
def test_recovery_moves_a_robot_on_whatever_its_local_policy_does(policy, recovers):
    def with_policy(agent):
        agent.local_policy = policy()
        return agent

    overrides = ["ROBOT.SLIDING", False, "PLANNER.RECOVERY", recovers]
    result = run(build(14, 14), (7, 7, 0), 250, overrides, change_agent=with_policy)
    assert result["stalled"] == (not recovers)


class SpinningAndSwingingOnce(Swinging):
    """A local policy that brings about a short escape just before the robot has stayed too long in one place."""

    def act(self, situation, rows):
        return np.where(np.isin(situation.steps[rows], (61, 63)), RIGHT, LEFT), None


def test_a_short_escape_does_not_put_off_the_long_one():
    def with_policy(agent):
        agent.local_policy = SpinningAndSwingingOnce()
        return agent

    assert not run(build(14, 14), (7, 7, 0), 130, change_agent=with_policy)["stalled"]


@pytest.mark.parametrize(("suspect_yaws", "turns"), [([], False), ([-1.2, -0.6, 0.3], True)])
def test_an_escape_turns_away_from_where_steps_have_failed_however_open_it_looks(suspect_yaws, turns):
    agent = explorer()
    drive(agent, room(8, 8), (2, 4, 0), 1)
    pose, rng = np.array([5.0, 4, 0]), np.random.default_rng(0)
    escape = Escape(Robot(), pose[:2], 1.5, failed_yaws=[], suspect_yaws=suspect_yaws)
    while (action := escape.act(agent._state.costmap, 0, pose, 0.0, False, rng)) != FORWARD:
        pose = Robot().poses_after(pose[None], np.array([action]))[0]
    assert (abs(pose[2]) > math.pi / 2) == turns


def test_recovery_does_not_interfere_with_a_robot_that_makes_progress():
    with_recovery = run(build(14, 8), (3, 3, 0), 120, ["PLANNER.RECOVERY", True])
    without_recovery = run(build(14, 8), (3, 3, 0), 120, ["PLANNER.RECOVERY", False])
    assert with_recovery["actions"] == without_recovery["actions"]


@pytest.mark.parametrize(("local_policy", "takes_part"), [("learned", False), ("follower", True)])
def test_a_local_policy_that_is_learning_is_not_overruled(local_policy, takes_part, tmp_path, monkeypatch):
    calls = []
    revise = Recovery.revise

    def counted_revise(*arguments):
        calls.append(arguments)
        return revise(*arguments)

    monkeypatch.setattr(Recovery, "revise", counted_revise)
    with open_run(load_config("ans_depth", [*TINY, "LOCAL.POLICY", local_policy]), tmp_path) as trainer:
        trainer.run_round()
    assert bool(calls) == takes_part


@pytest.mark.skipif(not LIVELOCK.is_file(), reason="the map is not in ../shared/cases")
def test_a_short_lidar_explores_to_the_end_where_two_viewpoints_take_turns_at_being_best():
    ranges = [f"{key}=2.5" for key in ("LIDAR.RANGE_M", "MAPPER.EGO_SIZE_M", "METRICS.AHEAD_M", "METRICS.SIDE_M")]
    overrides = ["ENV.SCENES", str(LIVELOCK), "LIDAR.BEAMS", 720, "EVAL.EPISODE_STEPS", 3000, *ranges]
    (metrics,) = metrics_of("frontier_lidar", *overrides)
    assert not metrics["stalled"]
    assert metrics["coverage"] > 0.99
