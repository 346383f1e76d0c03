"""The region graph, the order of the stops, and the routes that are made of them."""

from dataclasses import replace
from itertools import combinations, permutations

import numpy as np
import pytest

from exploration.builders.global_policies import build_frontier_policy
from exploration.builders.routes import build_tour_policy, build_watchman_policy
from exploration.builders.stored import open_agent
from exploration.config import load_config
from mapper.grid.occupancy import FREE, OCCUPIED, UNKNOWN
from mapper.robot import STOP
from policies.goals.tour.ordering import short_order
from policies.goals.tour.regions import RegionGraph
from policies.goals.tour.survey import SurveyState
from policies.goals.tour.visibility import information_gain
from policies.goals.viewpoints.rays import cast_rays
from policies.planning.layers import BLOCKED, COVERED, PENALTY, SEEN
from policies.planning.search import COST_PER_CELL
from tests.support.costmaps import scipy_costs
from tests.support.situations import partly_mapped_building, situation_of, with_teammate
from tests.support.worlds import ONE, build, run

SHORT_LIDAR = ["LIDAR.RANGE_M", 6, "LIDAR.BEAMS", 240]


@pytest.mark.parametrize("number", range(2))
def test_distances_between_regions_are_close_to_those_between_cells(number):
    layers = partly_mapped_building(number).costmap.layers[0]
    regions = RegionGraph(block_m=1.2).update(layers, 0.1)
    start = len(regions.centres) // 2
    closed = (layers[PENALTY] == BLOCKED) | (layers[SEEN] != FREE)
    costs = scipy_costs(np.where(closed, BLOCKED, 0), regions.centres[start])
    expected_m = costs[regions.centres] / COST_PER_CELL * 0.1
    distances_m = regions.distances_from(start)
    is_reached = np.isfinite(expected_m)
    assert is_reached.sum() > 20
    assert distances_m == pytest.approx(expected_m, rel=0.2, abs=2.4)
    assert distances_m[is_reached].mean() == pytest.approx(expected_m[is_reached].mean(), rel=0.1)


def test_an_updated_graph_equals_one_that_is_made_from_scratch():
    layers = partly_mapped_building(0).costmap.layers[0]
    graph = RegionGraph(block_m=1.2)
    graph.update(layers, 0.1)
    rng = np.random.default_rng(0)
    for seen, penalty in [(UNKNOWN, 0), (OCCUPIED, BLOCKED), (FREE, 0)] * 5:
        y, x = rng.choice(np.argwhere(layers[SEEN] == FREE))
        patch = layers[:, y : y + rng.integers(1, 15), x : x + rng.integers(1, 15)]
        patch[SEEN], patch[PENALTY] = seen, penalty
        for updated, fresh in zip(graph.update(layers, 0.1), RegionGraph(block_m=1.2).update(layers, 0.1)):
            assert np.array_equal(updated, fresh)


def test_tours_are_nearly_as_short_as_the_best_of_all_orders():
    rng = np.random.default_rng(0)
    orders = np.array(list(permutations(range(7))))
    ratios = []
    for _ in range(20):
        places = rng.random(7) + 1j * rng.random(7)
        lengths = np.abs(np.diff(places[orders], prepend=0.5, append=1j)).sum(axis=1)
        order = short_order(np.abs(places - 0.5), np.abs(places[:, None] - places), np.abs(places - 1j))
        ratios.append(lengths[(orders == order).all(axis=1)].item() / lengths.min())
    assert np.mean(ratios) < 1.01


def test_no_reversal_or_move_of_a_few_stops_shortens_a_tour():
    rng = np.random.default_rng(0)
    places = rng.random(30) + 1j * rng.random(30)
    order = short_order(np.abs(places - 0.5), np.abs(places[:, None] - places), np.abs(places - 1j))
    assert sorted(order) == list(range(30))

    def length(order):
        return np.abs(np.diff(places[order], prepend=0.5, append=1j)).sum()

    for first, end in combinations(range(31), 2):
        stretch = order[first:end]
        for changed in [stretch[::-1], *(np.roll(stretch, shift) for shift in (-3, -2, -1, 1, 2, 3))]:
            assert length(np.concatenate([order[:first], changed, order[end:]])) > length(order) - 1e-5


def corridor_with_doors(doors_x_m, robot_x_m):
    """Return the situation in a corridor of 50 m × 2 m, from which doors of 1.5 m lead into the unknown."""
    solid = np.zeros((100, 1000), bool)
    solid[[0, 40]] = True
    solid[:40, [0, -1]] = True
    for x_m in doors_x_m:
        solid[40, 20 * x_m - 15 : 20 * x_m + 15] = False
    unknown = np.zeros_like(solid)
    unknown[41:] = True
    return situation_of(solid, unknown, (robot_x_m, 1, 0))


@pytest.mark.parametrize("build_policy", [build_watchman_policy, build_tour_policy])
def test_the_short_end_of_a_corridor_is_finished_first_although_another_door_is_nearer(build_policy):
    policy = replace(build_policy(load_config("lookahead_lidar", SHORT_LIDAR)), fallback=None)
    goals = policy.choose(corridor_with_doors([2, 22, 35, 48], robot_x_m=14), ONE)
    assert goals.points[0, 0] == pytest.approx(2, abs=2)
    assert policy.choose(corridor_with_doors([], robot_x_m=14), ONE).nothing_left.all()


@pytest.mark.parametrize(("assign", "door_x_m"), [(True, 4), (False, 26)])
def test_a_robot_leaves_the_door_to_which_its_teammate_is_nearer(assign, door_x_m):
    config = load_config("lookahead_lidar", [*SHORT_LIDAR, "TEAM.ASSIGN", assign])
    policy = replace(build_watchman_policy(config), fallback=None)
    team = with_teammate(corridor_with_doors([4, 26], robot_x_m=18), (23, 1, 0))
    assert policy.choose(team, ONE).points[0, 0] == pytest.approx(door_x_m, abs=3)


def test_a_key_of_the_search_is_not_ignored_in_silence(caplog):
    build_watchman_policy(load_config("lookahead_lidar"))
    assert not caplog.text
    build_watchman_policy(load_config("lookahead_lidar", ["LOOKAHEAD.BEAMS", 5]))
    assert "ignores LOOKAHEAD.BEAMS." in caplog.text


def test_a_frontier_that_never_shows_anything_is_given_up():
    policy = replace(build_watchman_policy(load_config("lookahead_lidar", SHORT_LIDAR)), fallback=None)
    situation = corridor_with_doors([10], robot_x_m=14)
    for _ in range(12):
        goals = policy.choose(situation, ONE)
        situation.poses[0, :2] = goals.points[0]
        situation.steps[0] += 100
    assert goals.nothing_left.all()


@pytest.mark.parametrize("build_policy", [build_watchman_policy, build_tour_policy])
def test_a_frontier_whose_middle_is_cut_off_still_gets_a_route(build_policy):
    # A small room has one open corner, from which a ray has mapped a diagonal line of floor, too thin to drive on.
    situation = situation_of(np.zeros((120, 120), bool), np.ones((120, 120), bool), (0.5, 0.5, 0))
    layers = situation.costmap.layers[0]
    y, x = np.array(divmod(situation.costmap.index_of(0, situation.poses[0]), layers.shape[2])) // 30 * 30 + 1
    patch = layers[:, y : y + 29, x : x + 29]
    situation.poses[0, :2] = situation.costmap.centres_of(0, np.array([(y + 3) * layers.shape[2] + x + 3]))[0]
    patch[SEEN, :14, :14], patch[PENALTY, :14, :14] = OCCUPIED, BLOCKED
    for floor in (np.s_[1:13, 1:13], np.s_[11:14, 11:14], (np.arange(14, 29), np.arange(14, 29))):
        patch[SEEN][floor], patch[PENALTY][floor], patch[COVERED][floor] = FREE, 0, 1
    policy = replace(build_policy(load_config("lookahead_lidar")), fallback=None)
    assert not policy.choose(situation, ONE).nothing_left.any()


@pytest.mark.parametrize("build_policy", [build_watchman_policy, build_tour_policy])
def test_a_robot_that_has_given_up_its_probes_is_not_done_while_frontier_would_go_on(build_policy):
    config = load_config("lookahead_lidar", SHORT_LIDAR)
    policy = build_policy(config)
    situation = corridor_with_doors([10], robot_x_m=14)
    situation.states.get(SurveyState).failures.over(situation.costmap, 0)[:] = 3  # every try has failed
    assert replace(policy, fallback=None).choose(situation, ONE).nothing_left.all()
    goals = policy.choose(situation, ONE)
    assert not goals.nothing_left.any()
    expected = build_frontier_policy(config).choose(corridor_with_doors([10], robot_x_m=14), ONE)
    assert goals.points == pytest.approx(expected.points)


@pytest.mark.parametrize(("occupancy", "radius_m"), [(0.0, 5.0), (0.021, 3.0)])
def test_information_gain_is_the_variance_over_the_area_that_rays_reach(occupancy, radius_m):
    # A ray enters 4 / pi cells for each cell of its length, on average, and ends when it has added up 0.8.
    rays = cast_rays(120, 5.0, 0.1, np.ones(0))
    gain = information_gain(np.full((121, 121), occupancy), np.full((121, 121), 0.2), 60 * 121 + 60, rays)
    assert gain == pytest.approx(0.2 * np.pi * radius_m**2, rel=0.06)


@pytest.mark.parametrize(
    ("config", "overrides"),
    [
        ("lookahead_lidar", SHORT_LIDAR),
        ("tour_lidar", SHORT_LIDAR),
        ("visibility_lidar", SHORT_LIDAR),
        ("lookahead_lidar", [*SHORT_LIDAR, "LIDAR.FOV_DEG", 120]),
        ("frontier", ["GLOBAL.POLICY", "watchman"]),
    ],
    ids=["watchman", "tour", "visibility", "narrow lidar", "camera"],
)
def test_three_rooms_are_explored_and_the_robot_stops(config, overrides):
    scene = build(12, 5, blocks=[(4, 1.5, 4.2, 5, 9), (8, 0, 8.2, 3.5, 9)])
    _, shipped = open_agent(config, ["DEVICE", "cpu", *overrides])
    result = run(scene, (6, 2, 0.3), 800, overrides, config, change_agent=lambda _: shipped)
    assert result["actions"][-1] == STOP
    assert result["coverage"] > 0.99
