from dataclasses import replace

import numpy as np
import pytest

from exploration.sim.generation.generator import generate
from mapper.grid.grids import OBSERVED, Grids
from mapper.grid.occupancy import UNKNOWN
from mapper.robot import Robot
from policies.goals import GlobalSituation
from policies.goals.frontier import FrontierGoals
from policies.goals.state import GlobalPolicyStates
from policies.goals.viewpoints.finder import ViewpointFinder, ViewpointSettings
from policies.planning.costmap import BLOCKED, PENALTY, SEEN
from policies.planning.dijkstra import begin_flood, end_flood, widen_flood
from policies.planning.planner import Plans
from policies.planning.search import search
from tests.support.costmaps import PLANNER, costmap_of, grids_of, inside, scipy_costs
from tests.support.worlds import ONE


def situation_of(solid, unknown, pose):
    grids = grids_of(solid)
    inside(grids)[OBSERVED + 1][unknown] = 0
    return GlobalSituation(
        costmap_of(grids), np.array([pose], float), None, [], False, *[None] * 4, GlobalPolicyStates(1)
    )


def best(situation, **settings):
    found, trees = ViewpointFinder(Robot(), 3.25, 0.46, ViewpointSettings(**settings)).find(situation, ONE)
    return found[0, 0], trees[0]


def half_mapped(number):
    solid, rng = generate("val", number).height_cm > 0, np.random.default_rng(number)
    unknown = np.kron(rng.random(-(-np.array(solid.shape) // 30)) < 0.04, np.ones((30, 30), bool))
    unknown = unknown[: len(solid), : solid.shape[1]]
    y, x = rng.choice(np.argwhere(~solid & ~unknown))
    return situation_of(solid, unknown, (x * 0.05, y * 0.05, 0))


@pytest.mark.parametrize("seed", range(6))
def test_a_flood_that_is_widened_in_stages_has_scipys_costs_and_leaves_no_trace(seed):
    rng, layers, start = np.random.default_rng(seed), np.ones((4, 60, 70), np.uint8), 30 * 70 + 35
    layers[PENALTY] = rng.choice([1, 4, 40, BLOCKED], (60, 70)) * (rng.random((60, 70)) < 0.01 * 2**seed)
    layers[SEEN] = np.pad(rng.random((58, 68)) > 0.01, 1)
    layers[PENALTY].flat[start], layers[SEEN].flat[start] = 0, 1
    closed = (layers[SEEN] == UNKNOWN).ravel()
    expected = scipy_costs(layers[PENALTY], start, closed)
    margins = np.zeros(60 * 70, np.int32)
    flood = begin_flood(margins, np.empty((8 * 60 * 70, 4), np.int32), start)
    for limit in (0, 95, 200):
        assert widen_flood(flood, layers, limit) == ((expected <= limit).sum(), False)
    assert widen_flood(flood, layers, 10**6) == (np.isfinite(expected).sum(), True)
    cells, costs, parents = end_flood(flood)
    assert (costs == expected[cells]).all()
    step_costs = np.where(np.isin(abs(cells - cells[parents]), [1, 70]), 5, 7) * (2.0 + layers[PENALTY].flat[cells])
    assert (costs - costs[parents] == step_costs)[1:].all()
    assert not margins.any()


@pytest.mark.parametrize("number", range(6))
def test_the_search_stops_early_only_where_nothing_further_could_win(number):
    situation = half_mapped(number)
    everywhere, _ = best(half_mapped(number), first_search_m=1e3)
    for _ in range(2):  # the second time, with the bounds that the first has left
        assert best(situation, distant_gain_m2=20)[0]["worth"] == pytest.approx(everywhere["worth"])


@pytest.mark.parametrize(("range_m", "half_angle", "turn_weight"), [(5, 0.46, 0.3), (3.25, 3.0, 1.8)])
def test_a_robot_that_sees_more_from_a_place_looks_further_for_one(range_m, half_angle, turn_weight):
    solid, unknown = np.zeros((300, 500), bool), np.ones((300, 500), bool)
    solid[[130, 170], :200] = solid[130:170, 0] = True
    unknown[130:171, :206], unknown[135:165, 20:52] = False, True
    worths = [
        ViewpointFinder(
            Robot(), range_m, half_angle, ViewpointSettings(turn_weight=turn_weight, first_search_m=first_m)
        ).find(situation_of(solid, unknown, (4, 7.5, np.pi / 2)), ONE)[0][0, 0]["worth"]
        for first_m in (3, 100)
    ]
    assert worths[0] == worths[1]


def test_with_only_scraps_left_the_whole_building_is_searched_just_once():
    solid, unknown = np.ones((60, 1600), bool), np.zeros((60, 1600), bool)
    solid[4:-4, 4:-4], unknown[26:32, 60:66] = False, True
    situation = situation_of(solid, unknown, (1, 1.5, np.pi))
    (first, whole), (second, near) = best(situation), best(situation)
    assert first["worth"] == second["worth"] > 0
    assert whole.complete
    assert len(near.cells) < len(whole.cells) / 3


def test_a_teammate_in_a_sealed_room_does_not_shorten_the_others_search():
    solid, unknown = np.ones((60, 600), bool), np.zeros((60, 600), bool)
    solid[4:-4, 4:60] = solid[4:-4, 70:-4] = False
    unknown[26:32, 130:136] = unknown[4:-4, 420:-4] = True
    alone, grids, rows = situation_of(solid, unknown, (4.5, 1.5, np.pi)), Grids(2, 0.05, sharing=2), np.arange(2)
    grids.make_room(rows, np.array([[0, 0, 600, 60]] * 2))
    inside(grids)[OBSERVED], inside(grids)[OBSERVED + 1] = solid * 255, ~unknown * 255
    costmap = PLANNER.new_costmap(2, 0.05)
    costmap.update(grids, grids.written, rows)
    team = replace(
        alone, states=GlobalPolicyStates(2, sharing=2), costmap=costmap, poses=np.array([[1.5, 1.5, 0], *alone.poses])
    )
    found, _ = ViewpointFinder(Robot(), 3.25, 0.46, ViewpointSettings()).find(team, rows)
    assert found[1, 0]["gain_m2"] == best(alone)[0]["gain_m2"] > 1


@pytest.mark.parametrize("number", range(3))
def test_the_path_that_comes_with_a_goal_is_as_cheap_as_the_planners_own(number):
    situation, plans = half_mapped(number), Plans(1)
    costmap, (pose,) = situation.costmap, situation.poses
    goals = FrontierGoals(ViewpointFinder(Robot(), 3.25, 0.46, ViewpointSettings())).choose(situation, ONE)
    PLANNER.set_goals(plans, costmap, situation.poses, goals)
    path = np.array([costmap.index_of(0, point) for point in plans.paths[0]])
    lengths = np.where(np.hypot(*np.diff(plans.paths[0], axis=0).T) > 0.11, 7, 5)
    own = search(costmap, 0, costmap.index_of(0, pose), costmap.index_of(0, goals.points[0]))
    assert (path[0], path[-1]) == (own.cells[0], own.cells[-1])
    assert (lengths * (2 + costmap.layers[0][PENALTY].flat[path[1:]].astype(int))).sum() == own.costs[-1]
