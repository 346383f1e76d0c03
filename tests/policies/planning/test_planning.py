from dataclasses import replace

import numpy as np
import pytest
import skfmm
from scipy import ndimage

from exploration.sim.generation.generator import generate
from mapper.grid.grids import ANTICIPATED, OBSERVED
from mapper.robot import FORWARD, LEFT, RIGHT, Robot
from policies.goals import Goals
from policies.local import Follower
from policies.planning.costmap import BLOCKED, PENALTY, SQUEEZE
from policies.planning.planner import Plans
from policies.planning.search import COST_PER_CELL, path_towards, search
from tests.support.costmaps import PLANNER, costmap_of, grids_of, inside, scipy_costs
from tests.support.worlds import ONE, build, diagonal_wall, run


def plan(costmap, start, goal):
    plans, poses = Plans(1), np.array([[*start, 0.0]])
    PLANNER.set_goals(plans, costmap, poses, Goals(ONE, np.array([goal], float), 25))
    assert np.isfinite(PLANNER.waypoints(plans, costmap, poses, ONE).bearing).all()
    return plans


@pytest.mark.parametrize("number", [0, 2, 4])
def test_the_distance_field_and_a_star_agree_with_scipy(number):
    scene, rng = generate("val", number), np.random.default_rng(0)
    costmap, (y, x) = (
        costmap_of(grids_of(scene.height_cm > 0)),
        np.nonzero(ndimage.distance_transform_edt(scene.height_cm == 0) > 8),
    )
    start = costmap.index_of(0, np.array([x[0], y[0]]) * 0.05)
    tree, expected = search(costmap, 0, start), scipy_costs(costmap.layers[0][PENALTY], start)
    assert sorted(tree.cells) == np.flatnonzero(np.isfinite(expected)).tolist()
    assert (tree.costs == expected[tree.cells]).all()
    for goal in rng.choice(tree.cells, 10):
        aimed = search(costmap, 0, start, int(goal))
        assert (aimed.cells[-1], aimed.costs[-1]) == (goal, expected[goal])


def test_distances_agree_with_fast_marching_within_the_error_of_eight_directions():
    costmap = costmap_of(grids_of(build(14, 10, blocks=[(4, 0, 4.2, 7, 3), (9, 3, 9.2, 10, 3)]).height_cm > 0))
    penalty, start = costmap.layers[0][PENALTY], costmap.index_of(0, np.array([2.0, 2.0]))
    penalty[penalty < BLOCKED] = 0
    level = np.ones(penalty.shape)
    level.flat[start] = 0
    tree, marched = search(costmap, 0, start), skfmm.distance(np.ma.masked_array(level, penalty == BLOCKED))
    far = marched.flat[tree.cells] > 20
    ratios = tree.costs[far] / COST_PER_CELL / marched.flat[tree.cells][far]
    assert 0.97 < ratios.min() < ratios.max() < 1.09


def test_a_costmap_updated_in_windows_has_the_penalties_of_a_distance_transform():
    rng = np.random.default_rng(0)
    grids = grids_of(rng.random((120, 120)) < 0.01)
    costmap = costmap_of(grids)
    for x, y in rng.integers(0, 90, (30, 2)):
        inside(grids)[OBSERVED, y : y + 27, x : x + 29] = 255 * (rng.random((27, 29)) < 0.01)
        costmap.update(grids, np.array([[x, y, x + 29, y + 27]]), ONE)
    # On a lattice of half cells, both the map's and the costmap's centres are points.
    clear = np.ones(np.array(grids.layers[0].shape[1:]) * 2, bool)
    clear[1::2, 1::2] = grids.layers[0][OBSERVED] == 0
    gap_m = ndimage.distance_transform_edt(clear, 0.025)[2::4, 2::4] - 0.025
    expected = np.select([gap_m < 0.04, gap_m < 0.085, gap_m < 0.14, gap_m < 0.21], [BLOCKED, SQUEEZE, 4, 1])
    assert (costmap.layers[0][PENALTY] == expected).all()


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
    path = plan(costmap_of(grids_of(build(6, 6).height_cm > 0)), start, goal).paths[0]
    assert np.allclose(path[[0, -1]], [start, end], atol=0.11)


@pytest.mark.parametrize("side", [1, -1])
def test_with_a_price_on_turning_the_way_round_a_pillar_is_the_one_that_the_robot_faces(side):
    costmap = costmap_of(grids_of(build(8, 8, blocks=[(3, 3, 5, 5, 3)]).height_cm > 0))
    start, goal = (costmap.index_of(0, np.array([x, 4.0])) for x in (2, 6))
    tree = search(costmap, 0, start, goal, yaw=side * 1.2, about_turn_m=3)
    assert np.sign(costmap.centres_of(0, path_towards(tree, goal, costmap.layers[0].shape[2]))[:, 1].mean() - 4) == side


def test_a_path_keeps_its_distance_from_a_corner():
    path = plan(costmap_of(grids_of(build(6, 6, blocks=[(3, 0, 6, 3, 3)]).height_cm > 0)), (2, 1), (5, 4)).paths[0]
    assert 0.2 < np.hypot(*(path - 3).T).min() < 0.4


@pytest.mark.parametrize("shift", [0, 1])
def test_no_plan_passes_a_wall_one_cell_thick_at_45_degrees(shift):
    plans = plan(costmap_of(grids_of(np.roll(diagonal_wall().height_cm > 0, shift, 1))), (4, 2), (2, 4))
    assert (plans.paths[0][:, 0] > plans.paths[0][:, 1]).all()
    assert plans.enclosed[0]


def test_a_guessed_wall_is_avoided_where_it_can_be_but_seals_no_door():
    for second_door, expected_y in [(True, 3.5), (False, 2.5)]:
        walls = [(3, 0, 3.3, 2.2, 3), (3, 2.8, 3.3, 3.2, 3), (3, 3.9 if second_door else 3.2, 3.3, 6, 3)]
        grids = grids_of(build(6, 6, blocks=walls).height_cm > 0)
        door = inside(grids)[:, 44:56, 60:66]
        door[OBSERVED + 1], door[ANTICIPATED : ANTICIPATED + 2] = 0, 255
        path = plan(costmap_of(grids), (1, 2.5), (5, 2.5)).paths[0]
        assert np.allclose(path[-1], (5, 2.5), atol=0.1)
        assert path[np.abs(path[:, 0] - 3.15).argmin(), 1] == pytest.approx(expected_y, abs=0.2)


@pytest.mark.parametrize("turn_deg", [10, 30])
@pytest.mark.parametrize("turns", [0.5, -0.5, 1.5, 0.9, 1, 6, -6, 18, -18])
def test_the_follower_turns_one_way_only_and_then_drives(turn_deg, turns):
    robot, actions = Robot(turn_rad=np.radians(turn_deg)), []
    bearing = np.clip(turns * robot.turn_rad, -np.pi, np.pi)
    while FORWARD not in actions and len(actions) < 20:
        actions.append(Follower(robot).towards(np.array([bearing]))[0])
        bearing -= robot.turn_rad * (1 if actions[-1] == LEFT else -1)
    assert actions[-1] == FORWARD
    assert not {LEFT, RIGHT} <= set(actions)


class OneGoal:
    network = None

    def __init__(self, *point):
        self.point = point

    def choose(self, situation, rows):
        return Goals(rows, np.array([self.point], float), 25)


def drive(scene, start, goal, steps):
    """`goal` is in the start's frame."""
    return run(scene, start, steps, change_agent=lambda agent: replace(agent, global_policy=OneGoal(*goal)))


def test_a_goal_straight_behind_costs_an_about_turn_and_the_way_there():
    result = drive(build(8, 6), (6, 3, 0), (-3, 0), steps=18 + 12 + 2)
    assert np.hypot(*(result["poses"][-1, :2] - [3, 3])) < 0.3


def test_an_obstacle_below_the_height_band_is_remembered_and_the_robot_goes_round():
    result = drive(build(8, 6, blocks=[(3, 2.6, 3.4, 3.4, 0.1)]), (1, 3, 0), (5, 0), steps=150)
    assert 1 <= result["collisions"] <= 15
    assert np.hypot(*(result["poses"][-1, :2] - [6, 3])) < 0.3
