"""An agent that is driven round a loop with slipping wheels closes it, and all that it remembers follows."""

from types import SimpleNamespace

import numpy as np
import pytest

from exploration.builders.agents import build_agent
from exploration.config import load_config
from exploration.runtime.stopwatch import Stopwatch
from mapper.frames import cell_of, crop_to_window
from mapper.grid.grids import BUMPED
from mapper.robot import LEFT
from policies.planning.layers import PENALTY
from tests.support.laser_worlds import box, drive, errors_m, odometry_of, ranges_at, ring
from tests.support.worlds import ONE

RANGE_M = 5.0
CUPBOARDS = [box(2, 0.7, 2.6, 1.2), box(5, -1.2, 5.5, -0.7), box(8.5, 0.7, 9.5, 1.2), box(-1.2, 3, -0.7, 3.5)]


@pytest.fixture(scope="module")
def closure():
    """The agent just after the step at which it has closed the loop, and its maps before that step."""
    agent = build_agent(load_config("frontier_lidar", ["LIDAR.RANGE_M", RANGE_M]), real_robot=True)
    state = agent.new_state(1)
    agent.reset(state, ONE, [np.random.default_rng(0)])
    walls = np.concatenate([ring(30, 12), *CUPBOARDS])
    true_poses = drive([(0, 0), (30, 0), (30, 12), (0, 12), (0, 0), (14, 0)], step_m=0.4)
    odometry = odometry_of(true_poses, np.random.default_rng(0), np.where(true_poses[1:, 1] > 11.9, 1.1, 1))
    grids = state.maps.grids

    for step, (true_pose, reported) in enumerate(zip(true_poses, odometry)):
        ranges_m = ranges_at(walls, true_pose, agent.mapper.projector.sensor.bearings()).clip(max=RANGE_M)
        observation = {"depth": ranges_m[None, None].astype(np.float32), "odometry": reported[None]}
        old_pose, old_extent = state.poses[0], grids.extents[0].copy()
        old_layers = grids.layers[0].copy() if true_pose[0] < 14 and step > 150 else None
        update = agent.perceive(state, observation, ONE)
        if state.maps.track.slams[0].num_closures:
            return SimpleNamespace(
                agent=agent,
                state=state,
                grids=grids,
                update=update,
                true_poses=true_poses[: step + 1],
                old_pose=old_pose,
                old_extent=old_extent,
                old_layers=old_layers,
            )
        if true_pose[0] < 1 and step > 150 and not state.recovery.histories[0].closed:
            state.recovery.histories[0].closed.append(state.costmap.close(0, np.array([20, 0.6]), 0.4))
            agent.decide(state, observation, ONE, Stopwatch())
            state.last_actions[:] = LEFT
    pytest.fail("The loop was not closed.")


def test_the_pose_is_corrected(closure):
    assert errors_m(closure.old_pose, closure.true_poses[-2]) > 1.5
    assert errors_m(closure.state.poses[0], closure.true_poses[-1]) < 0.1


def test_the_map_is_redrawn_with_one_corridor_where_drift_had_made_two(closure):
    occupancy = closure.grids.snapshot(0)
    across = np.column_stack([np.arange(-5, 5, 0.05), np.full(200, 1.8)])
    cells = cell_of(across - occupancy.origin[:2], occupancy.cell_m)
    known_x = across[occupancy.cells[cells[:, 1], cells[:, 0].clip(0)] > 0, 0]
    assert [known_x.min(), known_x.max()] == pytest.approx([-1.2, 1.2], abs=0.15)
    assert not closure.grids.layers[0][BUMPED].any()


def test_the_window_that_the_metrics_recount_holds_every_change(closure):
    changes = (
        crop_to_window(closure.grids.layers[0], closure.grids.extents[0], closure.old_extent) != closure.old_layers
    )
    y, x = np.nonzero(changes.any(axis=0))
    changed_cells = np.column_stack([x, y]) + closure.old_extent[:2]
    window = closure.update.windows[0]
    assert np.ptp(changed_cells[:, 0]) * closure.grids.cell_m > 20
    assert ((window[:2] <= changed_cells) & (changed_cells < window[2:])).all()


def test_the_costmap_is_that_of_the_new_map_without_the_places_that_recovery_had_closed(closure):
    fresh = closure.agent.new_state(1).costmap
    fresh.update(closure.grids, closure.grids.written, ONE)
    assert np.array_equal(closure.state.costmap.layers[0][PENALTY], fresh.layers[0][PENALTY])


def test_the_goal_is_chosen_anew(closure):
    assert closure.state.schedule.is_due(closure.state.steps, reached=np.array([False]))[0]


@pytest.mark.parametrize(
    ("name", "closes_loops"), [("frontier", True), ("occant_depth", False), ("objectnav_semantic", False)]
)
def test_only_an_agent_that_can_redraw_all_of_its_map_closes_loops(name, closes_loops):
    assert build_agent(load_config(name), real_robot=True).mapper.tracker.close_loops == closes_loops
