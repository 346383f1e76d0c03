"""Whole episodes with the shipped global policies."""

from dataclasses import replace

import numpy as np
import pytest

from exploration.sim.generation.generator import generate
from mapper.robot import STOP
from tests.support.anticipators import WallsEverywhere
from tests.support.worlds import Fixed, build, run, run_each


def two_rooms(door_y, door_width_m):
    """Return a scene of two rooms, with a door in the wall at x = 4."""
    return build(10, 5, [(0.5, 0.5, 4, 4.5), (4.2, 0.5, 9.5, 4.5), (4, door_y, 4.2, door_y + door_width_m)])


@pytest.mark.parametrize("policy", ["frontier", "nearest_frontier", "random", "learned", "ranked", "oracle"])
def test_in_a_sealed_room_the_agent_stops_without_ramming_the_walls(policy):
    result = run(build(4, 4.5), (2, 2, 0.3), steps=600, overrides=["GLOBAL.POLICY", policy])
    assert result["actions"][-1] == STOP
    assert result["coverage"] > 0.99
    assert result["collisions"] <= (0 if "frontier" in policy else 3)


@pytest.mark.parametrize("yaw", np.linspace(0, 1.5, 7))
@pytest.mark.parametrize("door_y", [1.0, 2.55])
def test_the_room_behind_a_door_10_cm_wider_than_the_robot_is_explored(yaw, door_y):
    result = run(two_rooms(door_y, door_width_m=0.3), (2.02, 2 + yaw / 7, yaw), steps=600)
    assert result["coverage"] > 0.99


def test_a_gap_narrower_than_the_robot_is_given_up_on():
    result = run(two_rooms(door_y=2, door_width_m=0.15), (7, 2, 0.2), steps=600)
    assert result["actions"][-1] == STOP
    assert result["collisions"] <= 10


def test_an_anticipator_that_predicts_walls_everywhere_seals_nothing():
    def predict_walls(agent):
        return replace(agent, mapper=replace(agent.mapper, anticipator=WallsEverywhere()))

    result = run(two_rooms(door_y=2, door_width_m=0.8), (2, 2, 0), steps=500, change_agent=predict_walls)
    assert result["coverage"] > 0.99


def test_frontier_explores_more_than_the_nearest_frontier_and_than_random_goals():
    scenes = [Fixed(generate("val", number)) for number in range(6)]

    def explored_m2(policy):
        results = run_each(scenes, steps=400, overrides=["GLOBAL.POLICY", policy])
        return sum(result["explored_m2"] for result in results)

    frontier_m2 = explored_m2("frontier")
    assert frontier_m2 > 1.1 * explored_m2("nearest_frontier")
    assert frontier_m2 > 1.2 * explored_m2("random")


@pytest.mark.parametrize(
    "overrides", [["ROBOT.TURN_DEG", 30], ["ROBOT.RADIUS_M", 0.18], ["CAMERA.HFOV_DEG", 60]], ids=str
)
def test_frontier_finishes_with_other_robots(overrides):
    result = run(two_rooms(door_y=2, door_width_m=0.8), (2, 2, 0.4), steps=800, overrides=overrides)
    assert result["actions"][-1] == STOP
    assert result["coverage"] > 0.99
