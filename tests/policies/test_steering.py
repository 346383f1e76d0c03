from dataclasses import replace

import numpy as np
import pytest
import torch

from exploration.sim.generator import generate
from mapper.frames import wrap
from mapper.kernels import Ragged
from mapper.occupancy import FREE, OCCUPIED, UNKNOWN
from policies.goals.headings import DARK, HEADINGS, PULL, WALL, look_around
from policies.robot import FORWARD, LEFT, RIGHT, STOP
from policies.terrain import BLOCKED, PENALTY, SEEN
from tests.worlds import ONE, build, run

ANGLES = np.radians(10) * np.arange(HEADINGS)
STEERING = ["GLOBAL.POLICY", "steering"]


def room(width, height):
    seen = np.full((200, 200), UNKNOWN, np.uint8)
    seen[49 : 51 + height, 49 : 51 + width] = OCCUPIED
    seen[50 : 50 + height, 50 : 50 + width] = FREE
    return seen


def outlook(seen, pose, side=1):
    layers = np.zeros((4, *seen.shape), np.uint8)
    layers[SEEN], layers[PENALTY] = seen, BLOCKED * (seen == OCCUPIED)
    return look_around(Ragged(1, layers).packed, 0.1, ONE, np.array([pose], float), np.array([side]))


def share(features):
    return (features / 255) ** 2


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("yaw", [0.01, 1.0, -2.6])
def test_in_a_known_room_the_distances_are_those_to_its_walls(yaw, side):
    found, angles = outlook(room(50, 30), (70.5, 60.5, yaw), side), yaw + side * ANGLES
    cos, sin = np.cos(angles), np.sin(angles)
    wall_m = np.minimum(np.where(cos > 0, 2.95, -2.05) / cos, np.where(sin > 0, 1.95, -1.05) / sin)
    assert found.clear_m[0] == pytest.approx(wall_m - 0.03, abs=0.04)
    assert 6 * share(found.features[0, :, WALL]) == pytest.approx(wall_m, rel=0.12)
    assert (found.features[0, :, DARK] >= 254).all()
    assert found.unknown_m2[0] == 0


def test_the_unknown_around_a_corner_draws_towards_the_way_there():
    seen = room(60, 60)
    seen[70, 50:98], seen[71:110, 50:70] = OCCUPIED, UNKNOWN  # a partition, open at its east end
    found = outlook(seen, (60.5, 60.5, 0))
    pull = share(found.features[0, :, PULL])
    assert pull.sum() == pytest.approx(1, abs=0.05)
    assert np.abs(wrap(ANGLES[pull > 0] - np.arctan2(9.5, 37.5))).max() < np.radians(20)
    assert found.nearest_m[0] == pytest.approx(np.hypot(3.75, 1) + 2.8, rel=0.2)


def always(heading, drive):
    def change(agent):
        with torch.no_grad():
            agent.global_policy.network.actor.bias[2 * heading + drive] = 100
        return replace(agent, sample_actions=False)

    return change


@pytest.mark.parametrize(
    ("heading", "drive", "actions"),
    [
        (0, True, [FORWARD] * 6),
        (3, False, [LEFT] * 6),
        (1, True, [LEFT, FORWARD, FORWARD] * 2),
        (HEADINGS - 1, True, [RIGHT, FORWARD, FORWARD, LEFT, FORWARD, FORWARD]),  # against the last turn
    ],
)
def test_the_robot_makes_the_move_that_the_network_picks(heading, drive, actions):
    result = run(build(5, 12), (1, 6, 0.1), 6, STEERING, change_agent=always(heading, drive))
    assert result["actions"] == actions


def test_a_network_that_only_spins_is_led_through_the_building_and_stopped():
    scene = build(10, 5, [(0.5, 0.5, 4, 4.5), (4.2, 0.5, 9.5, 4.5), (4, 2, 4.2, 2.8)])
    result = run(scene, (2, 2, 0), 1500, STEERING, change_agent=always(3, False))
    assert (result["actions"][-1], result["coverage"] > 0.99) == (STOP, True)


@pytest.mark.parametrize("overrides", [[], ["ROBOT.TURN_DEG", 30], ["ROBOT.RADIUS_M", 0.18]], ids=str)
def test_even_an_untrained_network_seldom_drives_into_anything(overrides):
    result = run(generate("val", 1), steps=300, overrides=[*STEERING, *overrides])
    assert result["actions"].count(FORWARD) > 40
    assert result["collisions"] <= 4
