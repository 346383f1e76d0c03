"""Each metric against a case worked out by hand, and against a slow implementation that shares no code with it."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from exploration.builders.stored import open_agent
from exploration.envs.datasets.episodes import Episode
from exploration.envs.tasks.stalls import stalled
from exploration.evaluation.running import run_episodes
from exploration.metrics.maps import agent_map, map_metrics, pose_errors
from exploration.metrics.scorer import ESTIMATED_POSE, TRUE_POSE, Scorer
from exploration.sim.layout import find_layout
from mapper.grid.occupancy import FREE, OCCUPIED, PREDICTED_FREE, PREDICTED_OCCUPIED, OccupancyMap
from mapper.robot import FORWARD, STOP
from tests.support.evaluating import AGENTS, evaluate, table
from tests.support.worlds import Fixed, Watcher, build

CELL = 0.05
TWO_ROOMS = build(6, 5, blocks=[(3, 0, 3.3, 3.2, 3), (1, 3.5, 2, 4, 0.6)])


def score_of(name, scene, start, steps, *overrides, watch=lambda transition: None):
    """Run an agent for one episode from the pose `start`, show each step to `watch`, and return the score."""
    config, agent = open_agent(name, ["EVAL.EPISODE_STEPS", steps, *overrides])
    scores = []
    scorer = Scorer(on_end=lambda score, row: scores.append(score))
    run_episodes(config, agent, [Episode(Fixed(scene, start), 0, 0)], [scorer, Watcher(watch)])
    return scores[0]


def slow_map_metrics(occupancy_map, scene):
    """Return a map's metrics in a scene whose free cells are all explorable."""
    padding = 120
    is_free = np.pad(scene.height_cm == 0, padding)
    is_wall = ~is_free & (ndimage.distance_transform_edt(~is_free) <= 3)

    # Look up the map's class at the centre of each of the scene's cells.
    origin_x, origin_y, yaw = occupancy_map.origin
    centres_y, centres_x = (np.indices(is_free.shape) - padding + 0.5) * CELL
    dx = centres_x - origin_x
    dy = centres_y - origin_y
    map_x = math.cos(yaw) * dx + math.sin(yaw) * dy
    map_y = math.cos(yaw) * dy - math.sin(yaw) * dx
    map_cells = np.floor(np.array([map_y, map_x]) / occupancy_map.cell_m + 1e-6)
    classes = ndimage.map_coordinates(occupancy_map.cells, map_cells, order=0)

    says_free = np.isin(classes, [FREE, PREDICTED_FREE])
    says_wall = np.isin(classes, [OCCUPIED, PREDICTED_OCCUPIED])
    iou_free = (says_free & is_free).sum() / (says_free | is_free).sum()
    iou_occupied = (says_wall & is_wall).sum() / (says_wall | is_wall).sum()
    return {
        "map_accuracy_m2": ((says_free & is_free) | (says_wall & is_wall)).sum() * CELL**2,
        "map_error_m2": ((says_free & ~is_free) | (says_wall & is_free)).sum() * CELL**2,
        "iou_free": iou_free,
        "iou_occupied": iou_occupied,
        "iou": (iou_free + iou_occupied) / 2,
    }


def slow_seen(scene, pose):
    """Return the cells in view from a pose: those with no other cell as tall as the eye on the line to their centre."""
    x, y, yaw = pose
    cell_y, cell_x = np.indices(scene.height_cm.shape)
    dx = (cell_x + 0.5) * CELL - x
    dy = (cell_y + 0.5) * CELL - y
    ahead = dx * math.cos(yaw) + dy * math.sin(yaw)
    side = abs(dy * math.cos(yaw) - dx * math.sin(yaw))
    seen = (ahead <= 3.25) & (side <= 1.625) & (side <= ahead)

    fractions = np.linspace(0, 1, 120)[:, None]
    line_x = ((x + fractions * dx[seen]) / CELL).astype(int)
    line_y = ((y + fractions * dy[seen]) / CELL).astype(int)
    is_the_cell_itself = (line_y == cell_y[seen]) & (line_x == cell_x[seen])
    seen[seen] = ((scene.height_cm[line_y, line_x] < 125) | is_the_cell_itself).all(axis=0)
    return seen


def test_map_metrics_of_a_map_made_by_hand():
    layout = find_layout(build(5, 5), 0.1)  # 80 × 80 free cells, from cell 10 on
    cells = np.zeros((10, 140), np.uint8)  # a strip from cell -20 on, which sticks out of the scene
    cells[:, :10] = FREE
    cells[:, 27:32] = OCCUPIED
    cells[:, 32:52] = FREE
    cells[:, 52:112] = PREDICTED_FREE
    metrics = map_metrics(OccupancyMap(cells, 0.05, np.array([-1.0, 2, 0])), layout)

    wall_cells = 4 * 80 * 3 + 4 * 4  # three deep, and four cells at each corner
    iou_free = 780 / (6400 + 100 + 20)
    iou_occupied = 30 / (wall_cells + 20)
    assert metrics["map_accuracy_m2"] == pytest.approx((30 + 780) * CELL**2)
    assert metrics["map_error_m2"] == pytest.approx((100 + 20 + 20) * CELL**2)
    assert metrics["iou_free"] == pytest.approx(iou_free)
    assert metrics["iou_occupied"] == pytest.approx(iou_occupied)
    assert metrics["iou"] == pytest.approx((iou_free + iou_occupied) / 2)


@given(st.integers(0, 2**32), st.sampled_from([0.02, 0.05, 0.1]), st.sampled_from([0, math.pi / 2, 0.3, -2.0]))
def test_map_metrics_of_any_map_are_those_of_the_slow_way(seed, cell_m, yaw):
    rng = np.random.default_rng(seed)
    origin = np.array([*rng.integers(0, 200, 2) * CELL / 2, yaw])  # so that cells' centres also fall on borders
    random_map = OccupancyMap(rng.integers(5, size=(30, 40), dtype=np.uint8), cell_m, origin)
    assert map_metrics(random_map, find_layout(TWO_ROOMS, 0.1)) == pytest.approx(
        slow_map_metrics(random_map, TWO_ROOMS)
    )


def test_a_walk_down_a_corridor_by_hand(tmp_path):
    """A corridor 8 m by 0.5 m, from 0.525 m inside one end. Within 0.25 m of the robot the view is a triangle."""
    (tmp_path / "walker.py").write_text("class Walker:\n def reset(self): pass\n def act(self, seen): return 1")
    corridor = build(9, 1.5)
    score = score_of(f"{tmp_path / 'walker.py'}:Walker", corridor, (0.601, 0.75, 0), 34)
    behind = 0.1 * 0.5 + 0.25**2  # the floor behind the start, and the two corners beside the first view
    explored = np.minimum(0.1 + 0.25 * np.arange(35) + 3.25, 8) * 0.5 - behind
    assert score.by_step["explored_m2"] == pytest.approx(explored, abs=0.015)
    walls = (2 * (8 - 0.35) + 0.5) * CELL  # the first cell of both sides, and of the far end
    expected = {
        "explored_m2": 4 - behind,
        "area_seen_m2": 4 - behind + walls,
        "coverage": 1 - behind / 4,
        "coverage_auc": explored.mean() / 4,
        "steps_to_90": 17,  # 3.6 m² are seen from 4.075 m on
        "path_to_90_m": 17 * 0.25,
        "path_m": 8 - 0.2,
        "collisions": 3,  # 31 whole steps fit
        "return": 4 - behind + walls - score.by_step["area_seen_m2"][0],
        "steps": 34,
        "stalled": 0,
    }
    assert {name: score.metrics[name] for name in expected} == pytest.approx(expected, rel=0.006)
    assert math.isnan(score.metrics["steps_to_99"])
    assert math.isnan(score.metrics["path_to_99_m"])


def test_every_metric_at_every_step_is_that_of_the_slow_way():
    budget = 150
    maps = []

    def keep_map(transition):
        maps.append(agent_map(transition, 0))

    keys = ["ENV.NOISE", "locobot", "MAPPER.POSE", "odometry", "MAPPER.ANTICIPATOR", "dilated"]
    score = score_of("frontier", TWO_ROOMS, (1.5, 1.5, 0.4), budget, *keys, watch=keep_map)
    by_step = score.by_step
    true = score.poses[:, 0, TRUE_POSE]
    estimated = score.poses[:, 0, ESTIMATED_POSE]

    free = TWO_ROOMS.height_cm == 0
    seen = np.logical_or.accumulate([slow_seen(TWO_ROOMS, pose) for pose in true])
    coverage = (seen & free).sum(axis=(1, 2)) / free.sum()
    # A cell on a shadow's edge is seen when a part of it is, and here only when its centre is.
    assert by_step["coverage"] == pytest.approx(coverage, abs=0.01)
    assert by_step["explored_m2"] == pytest.approx(by_step["coverage"] * free.sum() * CELL**2)
    assert by_step["area_seen_m2"] == pytest.approx(seen.sum(axis=(1, 2)) * CELL**2, rel=0.025)
    assert by_step["return"] == pytest.approx(by_step["area_seen_m2"] - by_step["area_seen_m2"][0])
    running_means = [coverage[: step + 1].mean() for step in range(len(true))]
    assert by_step["coverage_auc"] == pytest.approx(running_means, abs=0.01)
    coverage_up_to_budget = np.pad(coverage, (0, budget + 1 - len(coverage)), mode="edge")
    assert score.metrics["coverage_auc"] == pytest.approx(coverage_up_to_budget.mean(), abs=0.01)
    for level in (90, 99):
        steps_at_level = np.flatnonzero(by_step["coverage"] >= level / 100)
        first_step = steps_at_level[0] if len(steps_at_level) else math.nan
        assert score.metrics[f"steps_to_{level}"] == pytest.approx(first_step, nan_ok=True)
    assert score.metrics["steps_to_90"] > 0

    moves_m = [math.dist(before[:2], after[:2]) for before, after in zip(true, true[1:])]
    assert by_step["path_m"] == pytest.approx(np.cumsum([0, *moves_m]))
    assert by_step["pose_error_m"] == pytest.approx(list(map(math.dist, true[:, :2], estimated[:, :2])))
    yaw_errors_deg = [math.degrees(math.acos(math.cos(difference))) for difference in (true - estimated)[:, 2]]
    assert by_step["pose_error_deg"] == pytest.approx(yaw_errors_deg, abs=1e-4)

    for step in [*range(1, len(maps), 10), len(maps)]:
        expected = slow_map_metrics(maps[step - 1], TWO_ROOMS)
        assert {name: by_step[name][step] for name in expected} == pytest.approx(expected)
    assert {name: score.metrics[name] for name in expected} == pytest.approx(expected)


def test_collisions_are_the_forward_steps_that_fell_short_or_slid():
    score = score_of(f"{AGENTS}:Dice", TWO_ROOMS, (1.5, 1.5, 0.4), 300)
    x, y, yaw = score.poses[:, 0, TRUE_POSE].T
    intended_x = x[:-1] + 0.25 * np.cos(yaw[:-1])
    intended_y = y[:-1] + 0.25 * np.sin(yaw[:-1])
    hindered = (score.actions[:, 0] == FORWARD) & (np.hypot(intended_x - x[1:], intended_y - y[1:]) > 1e-6)
    assert hindered.sum() > 10
    assert score.by_step["collisions"].tolist() == [0, *hindered.cumsum()]


def test_navigation_metrics_at_every_step_are_those_of_straight_lines_in_an_empty_room():
    goals = []

    def keep_goal(transition):
        goals.append(transition.truth.goals[0])

    score = score_of("frontier", build(8, 8), (1.5, 1.5, 2), 99, "ENV.TASK", "pointnav", watch=keep_goal)
    to_goal_m = np.linalg.norm(score.poses[:, 0, TRUE_POSE, :2] - goals[0], axis=1)
    efficiency = to_goal_m[0] / np.maximum(score.by_step["path_m"], to_goal_m[0])
    progress = np.maximum(1 - to_goal_m / to_goal_m[0], 0)
    assert score.by_step["distance_to_goal_m"] == pytest.approx(to_goal_m, rel=0.015, abs=0.01)
    assert score.by_step["soft_spl"] == pytest.approx(progress * efficiency, abs=0.015)
    assert to_goal_m[-1] < 0.2
    assert score.actions[-1, 0] == STOP
    assert np.flatnonzero(score.by_step["success"]).tolist() == [len(to_goal_m) - 1]
    assert score.metrics["spl"] == pytest.approx(efficiency[-1], abs=0.015)


def test_a_pose_error_by_hand_goes_the_short_way_round():
    errors = pose_errors(np.array([[1, 1, math.radians(170)]]), np.array([[4, -3, math.radians(-175)]]))
    assert errors == pytest.approx({"pose_error_m": 5, "pose_error_deg": 15})


@pytest.mark.parametrize("batch", [1, 3])
def test_the_mean_pose_error_is_that_of_each_episodes_distance_whatever_the_batch(tmp_path, batch):
    keys = ["ENV.NOISE", "locobot", "MAPPER.POSE", "odometry", "ENV.NUM_ENVS", batch]
    _, summary = evaluate(tmp_path, "--scenes", "generated:val:1", "--steps", 30, *keys)
    errors_m = []
    for path in tmp_path.glob("episodes/*/trajectory.csv"):
        last = table(path)[-1]
        errors_m.append(math.hypot(float(last["x"]) - float(last["est_x"]), float(last["y"]) - float(last["est_y"])))
    assert summary["metrics"]["pose_error_m"]["mean"] == pytest.approx(np.mean(errors_m), abs=1e-4)


@pytest.mark.parametrize(
    ("x_m", "done_from", "expected"),
    [
        ([0, 0], 9, True),
        ([0, 0], 0, False),
        ([0, 0.25], 9, False),
        ([0, 2, *[5, 5.9] * 50, 5, 8], 999, True),
        ([0, 2, *[5, 5.9] * 50, 8], 999, False),
        ([0, 2, *[5, 5.9] * 99], 50, False),
        ([5, 6.1] * 99, 999, False),
    ],
)
def test_a_stall_is_a_hundred_steps_within_a_metre_before_the_task_is_done(x_m, done_from, expected):
    assert stalled(np.outer(x_m, [1, 0, 0]), np.arange(len(x_m)) >= done_from) == expected
