from dataclasses import replace

import numpy as np
import pytest
import torch

from exploration.sim.generation.generator import generate
from mapper.robot import STOP
from policies.goals import GlobalSituation
from policies.goals.learned import GlobalNetwork, LearnedGoals
from policies.local import LocalNetwork
from tests.support.anticipators import WallsEverywhere
from tests.support.costmaps import costmap_of, grids_of
from tests.support.worlds import ONE, Fixed, build, run, run_each

TWO_ROOMS = [(0.5, 0.5, 4, 4.5), (4.2, 0.5, 9.5, 4.5)]


@pytest.mark.parametrize("policy", ["frontier", "nearest_frontier", "random", "learned", "ranked", "oracle"])
def test_in_a_sealed_room_the_agent_stops_without_ramming_the_walls(policy):
    result = run(build(4, 4.5), (2, 2, 0.3), steps=600, overrides=["GLOBAL.POLICY", policy])
    assert result["actions"][-1] == STOP
    assert result["coverage"] > 0.99
    assert result["collisions"] <= (0 if "frontier" in policy else 3)


@pytest.mark.parametrize("yaw", np.linspace(0, 1.5, 7))
@pytest.mark.parametrize("door_y", [1.0, 2.55])
def test_the_room_behind_a_door_10_cm_wider_than_the_robot_is_explored(yaw, door_y):
    result = run(build(10, 5, [*TWO_ROOMS, (4, door_y, 4.2, door_y + 0.3)]), (2.02, 2 + yaw / 7, yaw), steps=600)
    assert result["coverage"] > 0.99


def test_a_gap_narrower_than_the_robot_is_given_up_on():
    result = run(build(10, 5, [*TWO_ROOMS, (4, 2, 4.2, 2.15)]), (7, 2, 0.2), steps=600)
    assert result["actions"][-1] == STOP
    assert result["collisions"] <= 10


def test_an_anticipator_that_guesses_walls_everywhere_seals_nothing():
    scene = build(10, 5, [*TWO_ROOMS, (4, 2, 4.2, 2.8)])
    result = run(
        scene,
        (2, 2, 0),
        500,
        change_agent=lambda a: replace(a, mapper=replace(a.mapper, anticipator=WallsEverywhere())),
    )
    assert result["coverage"] > 0.99


def test_frontier_beats_the_nearest_frontier_which_beats_random_goals():
    scenes = [Fixed(generate("val", number)) for number in range(6)]
    frontier, nearest, random = (
        sum(result["explored_m2"] for result in run_each(scenes, 400, ["GLOBAL.POLICY", policy]))
        for policy in ("frontier", "nearest_frontier", "random")
    )
    assert frontier > 1.1 * nearest
    assert frontier > 1.2 * random


@pytest.mark.parametrize(
    "overrides", [["ROBOT.TURN_DEG", 30], ["ROBOT.RADIUS_M", 0.18], ["CAMERA.HFOV_DEG", 60]], ids=str
)
def test_frontier_finishes_with_other_robots(overrides):
    result = run(build(10, 5, [*TWO_ROOMS, (4, 2, 4.2, 2.8)]), (2, 2, 0.4), 800, overrides)
    assert (result["actions"][-1], result["coverage"] > 0.99) == (STOP, True)


@pytest.mark.parametrize("view", [0, 1])
def test_the_cell_that_the_network_picks_is_the_place_that_it_was_shown(view):
    class PicksTheWall(GlobalNetwork):
        def forward(self, inputs, memory, starts):
            walls = torch.nn.functional.avg_pool2d(inputs["views"][0, :, :, 1].float(), 2)
            walls[:, 1 - view] = 0
            return walls.flatten(1)[None], torch.zeros(1, 1), memory

    solid = np.zeros((200, 200), bool)
    solid[130:150, 20:40] = True
    corners = np.array([[[0, 0], [10, 0], [10, 10], [0, 10]]])
    situation = GlobalSituation(costmap_of(grids_of(solid)), np.array([[5, 4, 1.0]]), corners, [], False, *[None] * 5)
    assert np.allclose(LearnedGoals(PicksTheWall()).choose(situation, ONE).points, [[1.5, 7]], atol=0.6)


def test_actions_are_drawn_with_the_networks_probabilities():
    network, rows = LocalNetwork(4, 4), np.arange(4000)
    network.actor.weight.data[:], network.actor.bias.data = 0, torch.tensor([0.1, 0.6, 0.3]).log()
    inputs = {name: np.zeros((len(rows), *shape), dtype) for name, (shape, dtype) in network.input_spec.items()}
    choice = network.choose(rows, inputs, rngs=[np.random.default_rng(0)] * len(rows))
    assert np.allclose(np.bincount(choice.actions) / len(rows), [0.1, 0.6, 0.3], atol=0.025)
    assert np.allclose(np.exp(choice.log_probabilities), np.array([0.1, 0.6, 0.3])[choice.actions])
    assert (network.choose(rows, inputs).actions == 1).all()
