"""The region graph, the order of the stops, and the tour that is made of them."""

from itertools import permutations

import numpy as np
import pytest

from mapper.grid.occupancy import FREE, OCCUPIED, UNKNOWN
from policies.goals.tour.ordering import improve_tour, nearest_neighbour_tour
from policies.goals.tour.planner import TourPlanner
from policies.goals.tour.regions import RegionGraph
from policies.planning.layers import BLOCKED, COVERED, PENALTY, SEEN
from policies.planning.search import COST_PER_CELL
from tests.support.costmaps import scipy_costs
from tests.support.situations import partly_mapped_building, situation_of


def regions_of(layers, graph=None):
    return (graph or RegionGraph(block_m=1.2)).update(layers, 0.1, np.zeros(layers.shape[1:], bool))


@pytest.mark.parametrize("number", range(2))
def test_distances_between_regions_are_close_to_those_between_cells(number):
    layers = partly_mapped_building(number).costmap.layers[0]
    regions = regions_of(layers)
    start = len(regions.centres) // 2
    closed = (layers[PENALTY] == BLOCKED) | (layers[SEEN] != FREE)
    costs = scipy_costs(np.where(closed, BLOCKED, 0), regions.centres[start])
    expected_m = costs[regions.centres] / COST_PER_CELL * 0.1
    distances_m = regions.distances_from(start)
    assert np.isfinite(expected_m).sum() > 20
    assert distances_m == pytest.approx(expected_m, rel=0.2, abs=2.4)
    is_reached = np.isfinite(expected_m)
    assert distances_m[is_reached].mean() == pytest.approx(expected_m[is_reached].mean(), rel=0.1)


def test_an_updated_graph_equals_one_that_is_made_from_scratch():
    layers = partly_mapped_building(0).costmap.layers[0]
    graph = RegionGraph(block_m=1.2)
    rng = np.random.default_rng(0)
    for seen, penalty in [(UNKNOWN, 0), (OCCUPIED, BLOCKED), (FREE, 0)] * 5:
        regions_of(layers, graph)
        y, x = rng.choice(np.argwhere(layers[SEEN] == FREE))
        patch = layers[:, y : y + rng.integers(1, 15), x : x + rng.integers(1, 15)]
        patch[SEEN], patch[PENALTY], patch[COVERED] = seen, penalty, 0
        for updated, fresh in zip(regions_of(layers, graph), regions_of(layers)):
            assert np.array_equal(updated, fresh)


@pytest.mark.parametrize("urgency", [0, 1])
def test_tours_are_nearly_as_good_as_the_best_of_all_orders(urgency):
    rng = np.random.default_rng(0)
    orders = np.array(list(permutations(range(7))))
    ratios = []
    for _ in range(20):
        places = rng.random(7) + 1j * rng.random(7)
        first_legs_m, legs_m = np.abs(places - 0.5), np.abs(places[:, None] - places)
        shares = rng.dirichlet(np.ones(7))
        arrivals_m = np.abs(np.diff(places[orders], prepend=0.5)).cumsum(axis=1)
        costs_m = (arrivals_m * shares[orders]).sum(axis=1) if urgency else arrivals_m[:, -1]

        order = nearest_neighbour_tour(first_legs_m, legs_m)
        cost_m = improve_tour(order, first_legs_m, legs_m, urgency * shares)
        assert cost_m == pytest.approx(costs_m[(orders == order).all(axis=1)].item())
        ratios.append(cost_m / costs_m.min())
    assert np.mean(ratios) < 1.02


def corridor_with_doors(doors_x_m, robot_x_m):
    """Return the situation in a corridor of 30 m × 2 m, from which doors of 1 m lead into the unknown."""
    solid = np.zeros((60, 600), bool)
    solid[[0, 40]] = True
    solid[:40, [0, -1]] = True
    for x_m in doors_x_m:
        solid[40, 20 * x_m - 10 : 20 * x_m + 10] = False
    unknown = np.zeros_like(solid)
    unknown[41:] = True
    return situation_of(solid, unknown, (robot_x_m, 1, 0))


def test_the_tour_finishes_the_short_end_of_a_corridor_first_although_another_door_is_nearer():
    situation = corridor_with_doors([2, 12, 20, 28], robot_x_m=9)
    tour = TourPlanner().plan(situation, 0)
    stops = situation.costmap.centres_of(0, tour.regions.targets[tour.clusters.seeds])
    assert stops[:, 0] == pytest.approx([2, 12, 20, 28], abs=0.6)
    assert tour.clusters.areas_m2 == pytest.approx(1, abs=0.25)
    assert tour.costs_to_go_m()[tour.from_robot_m.argmin()] == pytest.approx(7 + 26, abs=2.5)


def test_the_tour_is_empty_where_nothing_is_left():
    tour = TourPlanner().plan(corridor_with_doors([], robot_x_m=9), 0)
    assert len(tour.clusters.seeds) == 0
    assert np.isinf(tour.costs_to_go_m()).all()
