"""Whole episodes of the explorer that looks ahead."""

import math

import numpy as np
import pytest

from exploration import load_agent
from exploration.config.keys import KEYS
from mapper.robot import FORWARD, LEFT, STOP, Robot
from mapper.sensors.camera import Camera
from policies.planning.sequences import ActionSequence
from tests.support.costmaps import costmap_of, grids_of
from tests.support.own_robot import depth_of, room
from tests.support.worlds import build, run

SMALL_SEARCH = ["LOOKAHEAD.BEAMS", 16]


def two_rooms(door_width_m=0.8):
    return build(10, 5, [(0.5, 0.5, 4, 4.5), (4.2, 0.5, 9.5, 4.5), (4, 2, 4.2, 2 + door_width_m)])


def explore(scene, *overrides, steps=500):
    return run(scene, (2, 2, 0.4), steps=steps, overrides=[*SMALL_SEARCH, *overrides], config="lookahead")


@pytest.mark.parametrize(
    ("door_width_m", "overrides"),
    [
        (0.3, []),
        (0.8, ["ROBOT.TURN_DEG", 30, "ROBOT.RADIUS_M", 0.18, "ROBOT.SLIDING", False]),
        (0.8, ["NOISE.ODOMETRY", 0, "ENV.NOISE", "locobot"]),
        (0.8, ["METRICS.VIEW", "sensor", "LOOKAHEAD.MINIMISE", "distance"]),
    ],
    ids=["narrow door", "coarse robot", "slipping wheels", "distance"],
)
def test_it_covers_two_rooms_and_stops(door_width_m, overrides):
    result = explore(two_rooms(door_width_m), *overrides)
    assert result["actions"][-1] == STOP
    assert result["coverage"] > 0.98


def test_every_key_of_the_search_changes_the_actions():
    def actions(*overrides):
        return list(explore(two_rooms(), *overrides, steps=45)["actions"])

    usual = actions()
    other_values = {
        "BEAMS": 1,
        "HORIZON_MOVES": 3,
        "REPLAN_MOVES": 30,
        "DISCOUNT": 0.5,
        "CROWDING_M2": 0.0,
        "VALUE_WEIGHT": 10.0,
        "DRIVE_CHANCE": 0.01,
        "MINIMISE": "distance",
        "SAMPLE_M": 1.0,
        "LAYOUT": "truth",
        **{key.removeprefix("LOOKAHEAD."): 20.0 for key in KEYS if key.startswith("LOOKAHEAD.PRIOR.")},
    }
    assert {f"LOOKAHEAD.{key}" for key in other_values} == {key for key in KEYS if key.startswith("LOOKAHEAD.")}
    for key, value in other_values.items():
        assert actions(f"LOOKAHEAD.{key}", value) != usual, key


def test_a_loaded_agent_drives_along_the_path_that_it_shows():
    camera = Camera(64, 64)
    agent = load_agent("lookahead", camera, ["MAPPER.POSE", "odometry", *SMALL_SEARCH])
    pose = np.array([1, 1, 0.3])
    num_forwards = 0
    for _ in range(20):
        action = agent.act({"depth": depth_of(room(9, 4), pose, camera), "odometry": pose})
        assert agent.path[0] == pytest.approx(pose[:2])
        assert agent.path[-1] == pytest.approx(agent.goal)
        pose = Robot().poses_after(pose[None], np.array([action]))[0]
        if action == FORWARD:
            num_forwards += 1
            assert math.dist(agent.path[1], pose[:2]) < 0.08
    assert num_forwards > 3


def test_a_sequence_ends_when_the_robot_is_off_course_or_about_to_meet_a_wall():
    solid = np.zeros((60, 60), bool)
    solid[:, 40] = True
    costmap = costmap_of(grids_of(solid))
    start = np.array([1.5, 1.5, 0])
    sequence = ActionSequence(Robot(), start, [FORWARD, FORWARD, LEFT])
    assert sequence.can_go_on(costmap, 0, start + np.array([0.02, 0.02, 2 * np.pi]))
    assert not sequence.can_go_on(costmap, 0, start + np.array([0, 0.2, 0]))
    assert not sequence.can_go_on(costmap, 0, start + np.array([0, 0, 0.2]))
    sequence.num_taken = 1
    assert not sequence.can_go_on(costmap, 0, np.array([1.75, 1.5, 0]))
