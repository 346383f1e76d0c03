from dataclasses import replace

import numpy as np
import pytest

from mapper.grid.grids import ANTICIPATED, OBSERVED
from policies.goals import Goals
from policies.planning.planner import Plans
from tests.support.costmaps import PLANNER, costmap_of, grids_of, inside
from tests.support.worlds import ONE, build, diagonal_wall, run


def plan(grids, start, goal):
    """Return the plans of one robot that goes from `start` to `goal`."""
    costmap = costmap_of(grids)
    plans = Plans(1)
    poses = np.array([[*start, 0.0]])
    PLANNER.set_goals(plans, costmap, poses, Goals(ONE, np.array([goal], float), max_steps=25))
    assert np.isfinite(PLANNER.waypoints(plans, costmap, poses, ONE).bearing).all()
    return plans


@pytest.mark.parametrize(
    ("start", "goal", "end"),
    [
        ((2, 2), (500, 3), (5.4, 3)),
        ((2, 2), (5.7, 3), (5.4, 3)),
        ((2, 2), (2, 2), (2, 2)),
        ((0.6, 0.6), (4, 4), (4, 4)),
    ],
    ids=["outside the map", "in a wall", "at the start", "from within the margin"],
)
def test_an_awkward_goal_gets_the_nearest_sensible_plan(start, goal, end):
    path = plan(grids_of(build(6, 6).height_cm > 0), start, goal).paths[0]
    assert np.allclose(path[[0, -1]], [start, end], atol=0.11)


def test_a_path_keeps_its_distance_from_a_corner():
    scene = build(6, 6, blocks=[(3, 0, 6, 3, 3)])
    path = plan(grids_of(scene.height_cm > 0), start=(2, 1), goal=(5, 4)).paths[0]
    assert 0.2 < np.linalg.norm(path - [3, 3], axis=1).min() < 0.4


@pytest.mark.parametrize("shift_cells", [0, 1])
def test_no_plan_passes_a_wall_one_cell_thick_at_45_degrees(shift_cells):
    solid = np.roll(diagonal_wall().height_cm > 0, shift_cells, axis=1)
    plans = plan(grids_of(solid), start=(4, 2), goal=(2, 4))
    x, y = plans.paths[0].T
    assert (x > y).all()
    assert plans.enclosed[0]


@pytest.mark.parametrize(("has_second_door", "expected_y"), [(True, 3.5), (False, 2.5)])
def test_a_predicted_wall_is_avoided_where_it_can_be_but_seals_no_door(has_second_door, expected_y):
    walls = [(3, 0, 3.3, 2.2, 3), (3, 2.8, 3.3, 3.2, 3), (3, 3.9 if has_second_door else 3.2, 3.3, 6, 3)]
    grids = grids_of(build(6, 6, blocks=walls).height_cm > 0)
    first_door = inside(grids)[:, 44:56, 60:66]
    first_door[OBSERVED + 1] = 0
    first_door[ANTICIPATED : ANTICIPATED + 2] = 255

    path = plan(grids, start=(1, 2.5), goal=(5, 2.5)).paths[0]
    assert np.allclose(path[-1], (5, 2.5), atol=0.1)
    in_the_wall = np.abs(path[:, 0] - 3.15).argmin()
    assert path[in_the_wall, 1] == pytest.approx(expected_y, abs=0.2)


class FixedGoal:
    """A global policy that always gives the same goal."""

    network = None

    def __init__(self, point):
        self.point = point

    def choose(self, situation, rows):
        return Goals(rows, np.array([self.point], float), max_steps=25)


def drive(scene, start, goal, steps, overrides=()):
    """Run an episode in which the robot goes to `goal`, which is in the frame of its start."""
    return run(scene, start, steps, overrides, change_agent=lambda agent: replace(agent, global_policy=FixedGoal(goal)))


def test_a_goal_straight_behind_costs_an_about_turn_and_the_way_there():
    result = drive(build(8, 6), start=(6, 3, 0), goal=(-3, 0), steps=18 + 12 + 2)
    assert np.linalg.norm(result["poses"][-1, :2] - [3, 3]) < 0.3


def test_an_obstacle_below_the_height_band_is_remembered_and_the_robot_goes_round():
    scene = build(8, 6, blocks=[(3, 2.6, 3.4, 3.4, 0.1)])
    # Recovery would take a robot that waits at its goal for one that is stuck, and drive it away.
    result = drive(scene, start=(1, 3, 0), goal=(5, 0), steps=150, overrides=["PLANNER.RECOVERY", False])
    assert 1 <= result["collisions"] <= 15
    assert np.linalg.norm(result["poses"][-1, :2] - [6, 3]) < 0.3


def test_with_recovery_the_robot_also_gets_round_an_obstacle_below_the_height_band():
    scene = build(8, 6, blocks=[(3, 2.6, 3.4, 3.4, 0.1)])
    result = drive(scene, start=(1, 3, 0), goal=(5, 0), steps=150)
    assert 1 <= result["collisions"] <= 15
    assert np.linalg.norm(result["poses"][:, :2] - [6, 3], axis=1).min() < 0.3
