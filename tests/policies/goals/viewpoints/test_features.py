from dataclasses import replace

import numpy as np
import pytest

from mapper.grid.grids import OBSERVED
from mapper.robot import Robot
from policies.goals.viewpoints import columns
from policies.goals.viewpoints.candidates import VIEWPOINT
from policies.goals.viewpoints.features import ViewpointFeatures
from policies.goals.viewpoints.finder import ViewpointFinder, ViewpointSettings
from policies.goals.viewpoints.frontier_features import fill_frontier_features
from policies.planning.search import search
from tests.support.costmaps import costmap_of, grids_of, inside
from tests.support.situations import situation_on
from tests.support.worlds import ONE

MIDDLE_Y = 2.05
RANGE_M = 3.25
STEP_M = 0.25


def corridor(unknown_from_m):
    """Return the costmap of a corridor along x, 4 m wide and 20 m long, which is unknown from this x on."""
    solid = np.ones((82, 400), bool)
    solid[2:-2, 2:] = False
    grids = grids_of(solid)
    inside(grids)[OBSERVED + 1, :, round(unknown_from_m / 0.05) :] = 0
    return costmap_of(grids)


def cell_at(costmap, x_m):
    return costmap.index_of(0, np.array([x_m, MIDDLE_Y]))


def node_of(tree, cell):
    return np.flatnonzero(tree.cells == cell)[0]


def features_of_trip(costmap, yaw, start_m, end_m):
    """Return the features of a viewpoint straight down the corridor."""
    start = cell_at(costmap, start_m)
    end = cell_at(costmap, end_m)
    tree = search(costmap, 0, start)
    viewpoints = np.zeros((1, 1), VIEWPOINT)
    viewpoints["node"] = node_of(tree, end)
    viewpoints["corners"] = [start, end, end, end]
    viewpoints["utility"] = 1
    viewpoints["gain_m2"] = 1
    viewpoints["travel_steps"] = (end_m - start_m) / STEP_M

    finder = ViewpointFinder(Robot(), RANGE_M, 0.4, ViewpointSettings(see_through_m=1e6))
    situation = replace(situation_on(costmap, [(start_m, MIDDLE_Y, yaw)]), last_goals=np.array([[end_m, MIDDLE_Y]]))
    return ViewpointFeatures(finder, RANGE_M, np.pi / 4).describe(viewpoints, [tree], situation, ONE)[0, 0]


def test_the_columns_are_where_trained_weights_expect_them():
    assert (columns.FIRST_LOOK_GAIN, columns.TRIP_STEPS, columns.FRONTIER_IN_VIEW) == (15, 21, 58)
    assert columns.NUM_FEATURES == 66


@pytest.mark.parametrize("end_m", [7.55, 8.05])
def test_a_straight_trip_is_credited_with_its_steps_and_the_strip_that_it_uncovers(end_m):
    features = features_of_trip(corridor(unknown_from_m=10), yaw=0, start_m=5.05, end_m=end_m)
    assert len(features) == columns.NUM_FEATURES
    unscaled = (features + 0.7) ** 2
    assert 8 * unscaled[columns.TRIP_STEPS] == pytest.approx((end_m - 5.05) / STEP_M)
    # Areas are counted in patches of 0.2 m, any touch of which counts.
    gain_m2 = unscaled[columns.FIRST_LOOK_GAIN] + unscaled[columns.LATER_LOOKS_GAIN]
    strip_m2 = RANGE_M * (end_m + RANGE_M - 10)
    assert 1 <= gain_m2 / strip_m2 < 1.3


def test_a_trip_that_begins_with_a_turn_to_the_right_looks_like_its_mirror_image():
    left = features_of_trip(corridor(unknown_from_m=8), yaw=-1.0, start_m=6.05, end_m=7.05)
    right = features_of_trip(corridor(unknown_from_m=8), yaw=1.0, start_m=6.05, end_m=7.05)
    np.testing.assert_allclose(left, right, atol=0.2)  # patches are not symmetric about the robot


def test_frontier_features_measure_the_frontier_from_each_viewpoint():
    costmap = corridor(unknown_from_m=12)
    layers = costmap.layers[0]
    tree = search(costmap, 0, cell_at(costmap, 6.05))
    nodes = np.array([node_of(tree, cell_at(costmap, x_m)) for x_m in (4.05, 10.55)])
    features = np.zeros((2, columns.NUM_FEATURES), np.float32)
    unobservable = np.zeros(layers.shape[1:], bool)
    fill_frontier_features(features, nodes, tree, layers, unobservable, costmap.cell_m, RANGE_M)

    lengths_m = np.expm1(features[:, [columns.FRONTIER_IN_VIEW, columns.FRONTIER_ELSEWHERE]] + 1.5)
    np.testing.assert_allclose(lengths_m, [[0, 3.8], [3.8, 0]], atol=0.3)
    far_viewpoint = features[0]
    assert np.expm1((far_viewpoint[columns.NEAREST_FRONTIER] + 2.5) / 1.5) == pytest.approx(7.9, abs=0.1)
    assert far_viewpoint[columns.FRONTIER_APPROACHED] < 0
