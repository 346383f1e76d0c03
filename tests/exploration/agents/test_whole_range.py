"""An agent that maps its sensor's whole range stops when its task is done, and not before."""

import pytest

from exploration import load_agent
from mapper.sensors.camera import Camera
from tests.support.own_robot import Box, drive, free_m2, room
from tests.support.worlds import build, run

HALL = build(10, 9)
#: 31.7 m² in two rooms, with a door of 0.9 m between them.
TWO_ROOMS = [*room(8, 4), Box(4, 0, 4.1, 1.55), Box(4, 2.45, 4.1, 4)]
DOOR = Box(4, 1.55, 4.1, 2.45)
PERSON = Box(3.9, 1.7, 4.2, 2.3, height_m=1.75)


def explorer(*overrides):
    return load_agent("frontier", Camera(64, 64), ["MAPPER.POSE", "odometry", *overrides])


@pytest.mark.parametrize(
    ("config", "overrides"),
    [
        ("frontier", []),
        ("frontier", ["GLOBAL.POLICY", "ranked", "ENV.NUM_AGENTS", 2]),
        ("frontier", ["ENV.RANGE_SENSOR", "lidar"]),
        ("frontier_lidar", []),
    ],
)
def test_a_hall_that_is_mapped_at_a_glance_is_still_covered(config, overrides):
    result = run(HALL, None, 500, overrides, config)
    assert result["steps"] < 500
    assert result["coverage"] > 0.99


@pytest.mark.parametrize("config", ["frontier", "frontier_lidar"])
def test_under_the_sensors_view_that_glance_is_enough(config):
    result = run(HALL, (5, 4, 0), 500, ["METRICS.VIEW", "sensor"], config)
    assert result["coverage"] > 0.99
    assert result["path_m"] < 4


@pytest.mark.parametrize("start", [(3, 3, 1), (3.2, 2, 0)])
def test_the_room_behind_someone_who_stood_in_the_door_is_explored(start):
    agent = explorer()
    trip = drive(agent, lambda step: [*TWO_ROOMS, PERSON] if step < 20 else TWO_ROOMS, start, 400)
    assert trip.stopped
    assert free_m2(agent) == pytest.approx(31.7, rel=0.05)


def test_a_door_that_was_shut_for_a_while_is_tried_again():
    agent = explorer()
    trip = drive(agent, lambda step: [*TWO_ROOMS, DOOR] if 1 <= step < 15 else TWO_ROOMS, (2.5, 2, 0), 400)
    assert trip.stopped
    assert free_m2(agent) == pytest.approx(31.7, rel=0.05)


def test_a_door_that_stays_blocked_costs_one_short_look():
    def world(step):
        return [*TWO_ROOMS, DOOR] if step else TWO_ROOMS

    with_look = drive(explorer(), world, (1, 2, 0), 400)
    without_look = drive(explorer("PLANNER.RECOVERY", False), world, (1, 2, 0), 400)
    assert with_look.stopped
    assert 0 < len(with_look.actions) - len(without_look.actions) < 40


@pytest.mark.parametrize("start", [(4, 2, 0), (1, 1, 2)])
def test_a_black_wall_is_soon_given_up(start):
    trip = drive(explorer(), room(6, 4, east="black"), start, 200)
    assert trip.stopped
    assert trip.collisions < 5
