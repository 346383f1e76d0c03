"""The agent's estimate of what it has covered, against the task's own count in the true scene."""

import numpy as np
import pytest

from exploration.envs.tasks.coverage import Coverage, View
from exploration.sim.layout import find_layout
from policies.goals.coverage import CoverageEstimator, CoverageWindow, Sector
from policies.planning.layers import COVERED
from tests.support.costmaps import PLANNER, grids_of
from tests.support.worlds import ONE, build

SCENE = build(12, 9, blocks=[(5, 0, 5.2, 5, 3), (8, 5, 8.6, 5.6, 3)])
POSES = np.array([[3.02, 3.03, 0.3], [4.51, 6.07, -0.4], [7.04, 6.52, 4.0]])


def estimator_and_costmap(fov_deg=90, side_m=1.625):
    grids = grids_of(SCENE.height_cm > 0)
    costmap = PLANNER.new_costmap(1, 0.05, covers_all_mapped=False)
    costmap.update(grids, grids.written, ONE)
    return CoverageEstimator(CoverageWindow(fov_deg, 3.25, side_m), Sector(3.0, 0.6)), costmap


def estimated(costmap):
    """Return the costmap's covered cells as a mask over the scene's grid."""
    y, x = np.indices(SCENE.height_cm.shape)
    return costmap.cells_at(0, (np.stack([x, y], axis=-1) + 0.5) * 0.05)[COVERED] > 0


@pytest.mark.parametrize(("fov_deg", "side_m"), [(90, 1.625), (40, 3), (360, 3.25), (360, 1)])
def test_the_estimate_is_nearly_all_that_the_task_counts_and_hardly_more(fov_deg, side_m):
    estimator, costmap = estimator_and_costmap(fov_deg, side_m)
    coverage = Coverage(1, View(fov_deg, 3.25, side_m))
    coverage.begin(0, find_layout(SCENE, 0.1))
    for pose in POSES:
        estimator.update(costmap, pose[None], np.array([False]), ONE)
        coverage.look(pose[None], ONE)
    counted = coverage.seen(0) & (SCENE.height_cm == 0)
    assert (estimated(costmap) & counted).sum() > 0.9 * counted.sum()
    assert (estimated(costmap) & ~counted).sum() < 0.05 * counted.sum()


def test_a_redrawn_estimate_is_that_of_the_corrected_poses():
    estimator, drifted = estimator_and_costmap()
    _, exact = estimator_and_costmap()
    for pose in POSES:
        estimator.update(drifted, pose[None] + 0.5, np.array([False]), ONE)
        estimator.update(exact, pose[None], np.array([False]), ONE)
    assert (estimated(drifted) != estimated(exact)).any()
    estimator.redraw(drifted, 0, POSES)
    assert (estimated(drifted) == estimated(exact)).all()
