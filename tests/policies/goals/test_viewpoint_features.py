import numpy as np
import pytest

from mapper.grid.grids import OBSERVED
from mapper.robot import Robot
from policies.goals import GlobalSituation
from policies.goals.state import GlobalPolicyStates
from policies.goals.viewpoints.features import FEATURES, ViewpointFeatures
from policies.goals.viewpoints.finder import ViewpointFinder, ViewpointSettings
from policies.goals.viewpoints.frontier_features import PROSPECTS, frontier_features
from policies.goals.viewpoints.scoring import VIEWPOINT
from policies.planning.search import search
from tests.support.costmaps import costmap_of, grids_of, inside
from tests.support.worlds import ONE

DRIVE_GAINS, TRIP_STEPS = [15, 16], 21


def corridor(unknown_from_m):
    """4 m wide and 20 m long, along y = 2.05. It is unknown from this x on."""
    solid = np.ones((82, 400), bool)
    solid[2:-2, 2:] = False
    grids = grids_of(solid)
    inside(grids)[OBSERVED + 1, :, round(unknown_from_m / 0.05) :] = 0
    return costmap_of(grids)


def preview(costmap, yaw, start_m, end_m):
    start, end = (costmap.index_of(0, np.array([x, 2.05])) for x in (start_m, end_m))
    tree, found = search(costmap, 0, start), np.zeros((1, 1), VIEWPOINT)
    found["node"], found["corners"] = np.flatnonzero(tree.cells == end)[0], [start, end, end, end]
    found["worth"], found["gain_m2"], found["travel_steps"] = 1, 1, (end_m - start_m) / 0.25
    previews = ViewpointFeatures(
        ViewpointFinder(Robot(), 3.25, 0.4, ViewpointSettings(see_through_m=1e6)), 3.25, np.pi / 4
    )
    poses, last_goals = np.array([[start_m, 2.05, yaw]]), np.array([[end_m, 2.05]])
    situation = GlobalSituation(costmap, poses, None, [], False, None, None, last_goals, {}, GlobalPolicyStates(1))
    return previews.describe(found, [tree], situation, ONE)[0, 0]


@pytest.mark.parametrize("end_m", [7.55, 8.05])
def test_a_straight_trip_is_credited_with_its_steps_and_the_strip_that_it_uncovers(end_m):
    features = preview(corridor(10), 0, 5.05, end_m)
    roots = features + 0.7
    assert len(features) == FEATURES
    assert 8 * roots[TRIP_STEPS] ** 2 == pytest.approx((end_m - 5.05) / 0.25)
    # Areas are counted in patches of 0.2 m, any touch of which counts.
    assert 1 <= (roots[DRIVE_GAINS] ** 2).sum() / (3.25 * (end_m + 3.25 - 10)) < 1.3


def test_a_trip_that_begins_with_a_turn_to_the_right_looks_like_its_mirror_image():
    left, right = (preview(corridor(8), yaw, 6.05, 7.05) for yaw in (-1.0, 1.0))
    np.testing.assert_allclose(left, right, atol=0.2)  # patches are not symmetric about the robot


def test_prospects_measure_the_frontier_from_each_viewpoint():
    costmap = corridor(12)
    start, away, near = (costmap.index_of(0, np.array([x, 2.05])) for x in (6.05, 4.05, 10.55))
    tree, features = search(costmap, 0, start), np.zeros((2, PROSPECTS), np.float32)
    nodes = np.array([np.flatnonzero(tree.cells == cell)[0] for cell in (away, near)])
    frontier_features(
        features, nodes, costmap.layers[0], np.zeros(costmap.layers[0].shape[1:], bool), *tree[:3], 0.1, 3.25
    )
    np.testing.assert_allclose(np.expm1(features[:, :2] + 1.5), [[0, 3.8], [3.8, 0]], atol=0.3)
    assert np.expm1((features[0, 3] + 2.5) / 1.5) == pytest.approx(7.9, abs=0.1)
    assert features[0, 2] < 0
