import numpy as np
import pytest

from mapper.grid.grids import OBSERVED, Grids
from mapper.robot import Robot
from policies.goals.frontier import FrontierGoals
from policies.goals.viewpoints.finder import ViewpointFinder, ViewpointSettings
from policies.planning.layers import PENALTY
from policies.planning.planner import Plans
from policies.planning.search import search
from tests.support.costmaps import PLANNER, inside
from tests.support.situations import partly_mapped_building, situation_of, situation_on
from tests.support.worlds import ONE


def finder_with(range_m=3.25, half_angle=0.46, **settings):
    return ViewpointFinder(Robot(), range_m, half_angle, ViewpointSettings(**settings))


def best_viewpoint(situation, **settings):
    """Return one robot's best viewpoint, and the search tree in which it was found."""
    viewpoints, trees = finder_with(**settings).find(situation, ONE)
    return viewpoints[0, 0], trees[0]


@pytest.mark.parametrize("number", range(6))
def test_the_search_stops_early_only_where_nothing_further_could_win(number):
    overall_best, _ = best_viewpoint(partly_mapped_building(number), first_search_m=1e3)
    situation = partly_mapped_building(number)
    for _ in range(2):  # the second time, with the gain cache that the first has left
        best, _ = best_viewpoint(situation, distant_gain_m2=20)
        assert best["utility"] == pytest.approx(overall_best["utility"])


@pytest.mark.parametrize(("range_m", "half_angle", "turn_weight"), [(5, 0.46, 0.3), (3.25, 3.0, 1.8)])
def test_a_robot_that_sees_more_from_a_place_looks_further_for_one(range_m, half_angle, turn_weight):
    # A corridor has an unknown patch near the robot, and opens into the unknown at its far end.
    solid = np.zeros((300, 500), bool)
    solid[[130, 170], :200] = True
    solid[130:170, 0] = True
    unknown = np.ones((300, 500), bool)
    unknown[130:171, :206] = False
    unknown[135:165, 20:52] = True

    def best_utility(first_search_m):
        situation = situation_of(solid, unknown, (4, 7.5, np.pi / 2))
        best, _ = best_viewpoint(
            situation, range_m=range_m, half_angle=half_angle, turn_weight=turn_weight, first_search_m=first_search_m
        )
        return best["utility"]

    assert best_utility(first_search_m=3) == best_utility(first_search_m=100)


def test_with_only_tiny_frontiers_left_the_whole_building_is_searched_just_once():
    solid = np.ones((60, 1600), bool)
    solid[4:-4, 4:-4] = False
    unknown = np.zeros((60, 1600), bool)
    unknown[26:32, 60:66] = True
    situation = situation_of(solid, unknown, (1, 1.5, np.pi))

    first_best, first_tree = best_viewpoint(situation)
    second_best, second_tree = best_viewpoint(situation)
    assert first_best["utility"] == second_best["utility"] > 0
    assert first_tree.complete
    assert len(second_tree.cells) < len(first_tree.cells) / 3


def test_a_teammate_in_a_sealed_room_does_not_shorten_the_others_search():
    solid = np.ones((60, 600), bool)
    solid[4:-4, 4:60] = False  # the sealed room
    solid[4:-4, 70:-4] = False
    unknown = np.zeros((60, 600), bool)
    unknown[26:32, 130:136] = True
    unknown[4:-4, 420:-4] = True
    sealed_pose = (1.5, 1.5, 0)
    free_pose = (4.5, 1.5, np.pi)

    rows = np.arange(2)
    grids = Grids(2, 0.05, sharing=2)
    grids.make_room(rows, np.array([[0, 0, 600, 60]] * 2))
    inside(grids)[OBSERVED] = np.where(solid, 255, 0)
    inside(grids)[OBSERVED + 1] = np.where(unknown, 0, 255)
    costmap = PLANNER.new_costmap(2, 0.05)
    costmap.update(grids, grids.written, rows)

    in_team, _ = finder_with().find(situation_on(costmap, [sealed_pose, free_pose], sharing=2), rows)
    alone, _ = best_viewpoint(situation_of(solid, unknown, free_pose))
    assert in_team[1, 0]["gain_m2"] == alone["gain_m2"] > 1


@pytest.mark.parametrize("number", range(3))
def test_the_path_that_comes_with_a_goal_is_as_cheap_as_the_planners_own(number):
    situation = partly_mapped_building(number)
    costmap = situation.costmap
    goals = FrontierGoals(finder_with()).choose(situation, ONE)
    plans = Plans(1)
    PLANNER.set_goals(plans, costmap, situation.poses, goals)

    path = np.array([costmap.index_of(0, point) for point in plans.paths[0]])
    is_diagonal = np.linalg.norm(np.diff(plans.paths[0], axis=0), axis=1) > 0.11
    move_costs = np.where(is_diagonal, 7, 5) * (2 + costmap.layers[0][PENALTY].flat[path[1:]].astype(int))
    tree = search(costmap, 0, costmap.index_of(0, situation.poses[0]), costmap.index_of(0, goals.points[0]))
    assert (path[0], path[-1]) == (tree.cells[0], tree.cells[-1])
    assert move_costs.sum() == tree.costs[-1]
