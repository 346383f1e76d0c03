import numpy as np
import pytest
import skfmm
from scipy import ndimage

from exploration.sim.generation.generator import generate
from policies.planning.layers import BLOCKED, PENALTY
from policies.planning.search import COST_PER_CELL, path_towards, search
from tests.support.costmaps import costmap_of, grids_of, scipy_costs
from tests.support.worlds import build


@pytest.mark.parametrize("number", [0, 2, 4])
def test_the_distance_field_and_a_star_agree_with_scipy(number):
    solid = generate("val", number).height_cm > 0
    costmap = costmap_of(grids_of(solid))
    y, x = np.argwhere(ndimage.distance_transform_edt(~solid) > 8)[0]
    start = costmap.index_of(0, np.array([x, y]) * 0.05)
    expected_costs = scipy_costs(costmap.layers[0][PENALTY], start)

    tree = search(costmap, 0, start)
    assert sorted(tree.cells) == np.flatnonzero(np.isfinite(expected_costs)).tolist()
    assert (tree.costs == expected_costs[tree.cells]).all()

    for goal in np.random.default_rng(0).choice(tree.cells, 10):
        a_star_tree = search(costmap, 0, start, int(goal))
        assert a_star_tree.cells[-1] == goal
        assert a_star_tree.costs[-1] == expected_costs[goal]


def test_distances_agree_with_fast_marching_within_the_error_of_eight_directions():
    scene = build(14, 10, blocks=[(4, 0, 4.2, 7, 3), (9, 3, 9.2, 10, 3)])
    costmap = costmap_of(grids_of(scene.height_cm > 0))
    penalty = costmap.layers[0][PENALTY]
    penalty[penalty < BLOCKED] = 0
    start = costmap.index_of(0, np.array([2.0, 2.0]))
    level_set = np.ones(penalty.shape)
    level_set.flat[start] = 0
    marched_cells = skfmm.distance(np.ma.masked_array(level_set, penalty == BLOCKED))

    tree = search(costmap, 0, start)
    far = marched_cells.flat[tree.cells] > 20
    ratios = tree.costs[far] / COST_PER_CELL / marched_cells.flat[tree.cells][far]
    assert 0.97 < ratios.min() < ratios.max() < 1.09


@pytest.mark.parametrize("side", [1, -1])
def test_with_a_cost_of_turning_the_path_round_a_pillar_is_the_one_that_the_robot_faces(side):
    costmap = costmap_of(grids_of(build(8, 8, blocks=[(3, 3, 5, 5, 3)]).height_cm > 0))
    start = costmap.index_of(0, np.array([2.0, 4.0]))
    goal = costmap.index_of(0, np.array([6.0, 4.0]))
    tree = search(costmap, 0, start, goal, yaw=side * 1.2, about_turn_m=3)
    path = costmap.centres_of(0, path_towards(tree, goal, width=costmap.layers[0].shape[2]))
    assert np.sign(path[:, 1].mean() - 4) == side
