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
from exploration.metrics.scorer import Scorer
from exploration.sim.layout import find_layout
from mapper.grid.occupancy import FREE, OCCUPIED, PREDICTED_FREE, OccupancyMap
from tests.support.evaluating import AGENTS, evaluate
from tests.support.worlds import Fixed, Watcher, build

CELL = 0.05
TWO_ROOMS = build(6, 5, blocks=[(3, 0, 3.3, 3.2, 3), (1, 3.5, 2, 4, 0.6)])


def score_of(name, scene, start, steps, *overrides, watch=lambda transition: None):
    (config, agent), scores = open_agent(name, ["EVAL.EPISODE_STEPS", steps, *overrides]), []
    scorer = Scorer(lambda score, row: scores.append(score))
    run_episodes(config, agent, [Episode(Fixed(scene, start), 0, 0)], [scorer, Watcher(watch)])
    return scores[0]


def slow_map_metrics(made, scene):
    """For a scene whose free cells are all explorable."""
    pad = 120
    free = np.pad(scene.height_cm == 0, pad)
    walls = ~free & (ndimage.distance_transform_edt(~free) <= 3)
    y, x = (np.indices(free.shape) - pad + 0.5) * CELL - made.origin[1::-1, None, None]
    cos, sin = math.cos(made.origin[2]), math.sin(made.origin[2])
    places = np.floor(np.array([cos * y - sin * x, cos * x + sin * y]) / made.cell_m + 1e-6)
    classes = ndimage.map_coordinates(made.cells, places, order=0)
    says_free, says_wall = np.isin(classes, [1, 3]), np.isin(classes, [2, 4])
    ious = [(says & true).sum() / (says | true).sum() for says, true in [(says_free, free), (says_wall, walls)]]
    return {
        "map_accuracy_m2": ((says_free & free) | (says_wall & walls)).sum() * CELL**2,
        "map_error_m2": ((says_free & ~free) | (says_wall & free)).sum() * CELL**2,
        **dict(zip(("iou_free", "iou_occupied", "iou"), [*ious, np.mean(ious)])),
    }


def slow_seen(scene, x, y, yaw):
    """A cell is seen if no other cell that is as tall as the eye lies on the line to its centre."""
    cell_y, cell_x = np.indices(scene.height_cm.shape)
    dx, dy = (cell_x + 0.5) * CELL - x, (cell_y + 0.5) * CELL - y
    ahead, side = dx * math.cos(yaw) + dy * math.sin(yaw), abs(dy * math.cos(yaw) - dx * math.sin(yaw))
    seen = (ahead <= 3.25) & (side <= 1.625) & (side <= ahead)
    shares = np.linspace(0, 1, 120)[:, None]
    on_y, on_x = (((start + shares * way[seen]) / CELL).astype(int) for start, way in [(y, dy), (x, dx)])
    itself = (on_y == cell_y[seen]) & (on_x == cell_x[seen])
    seen[seen] = ((scene.height_cm[on_y, on_x] < 125) | itself).all(axis=0)
    return seen


def test_map_metrics_of_a_map_made_by_hand():
    layout = find_layout(build(5, 5), 0.1)  # 80 × 80 free cells, from cell 10 on
    cells = np.zeros((10, 140), np.uint8)  # a strip from cell -20 on, which sticks out of the scene
    cells[:, :10], cells[:, 27:32], cells[:, 32:52], cells[:, 52:112] = FREE, OCCUPIED, FREE, PREDICTED_FREE
    metrics = map_metrics(OccupancyMap(cells, 0.05, np.array([-1.0, 2, 0])), layout)
    walls = 4 * 80 * 3 + 4 * 4  # three deep, and four cells at each corner
    free, occupied = 780 / (6400 + 100 + 20), 30 / (walls + 20)
    assert metrics["map_accuracy_m2"] == pytest.approx((30 + 780) * CELL**2)
    assert metrics["map_error_m2"] == pytest.approx((100 + 20 + 20) * CELL**2)
    assert [metrics[name] for name in ("iou_free", "iou_occupied", "iou")] == pytest.approx(
        [free, occupied, (free + occupied) / 2]
    )


@given(st.integers(0, 2**32), st.sampled_from([0.02, 0.05, 0.1]), st.sampled_from([0, math.pi / 2, 0.3, -2.0]))
def test_map_metrics_of_any_map_are_those_of_the_slow_way(seed, cell_m, yaw):
    rng = np.random.default_rng(seed)
    origin = np.array([*rng.integers(0, 200, 2) * CELL / 2, yaw])  # so that cells' centres also fall on borders
    made = OccupancyMap(rng.integers(5, size=(30, 40), dtype=np.uint8), cell_m, origin)
    assert map_metrics(made, find_layout(TWO_ROOMS, 0.1)) == pytest.approx(slow_map_metrics(made, TWO_ROOMS))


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
        "path_m": 8 - 0.2,
        "collisions": 3,  # 31 whole steps fit
        "return": 4 - behind + walls - score.by_step["area_seen_m2"][0],
        "steps": 34,
        "stalled": 0,
    }
    assert {name: score.metrics[name] for name in expected} == pytest.approx(expected, rel=0.006)
    assert math.isnan(score.metrics["steps_to_99"])


def test_every_metric_at_every_step_is_that_of_the_slow_way():
    maps, steps = [], 150
    keys = ["ENV.NOISE", "locobot", "MAPPER.POSE", "odometry", "MAPPER.ANTICIPATOR", "dilated"]
    score = score_of(
        "frontier", TWO_ROOMS, (1.5, 1.5, 0.4), steps, *keys, watch=lambda one: maps.append(agent_map(one, 0))
    )
    by_step, (true, estimated), free = score.by_step, score.poses[:, 0].transpose(1, 0, 2), TWO_ROOMS.height_cm == 0
    seen = np.logical_or.accumulate([slow_seen(TWO_ROOMS, *pose) for pose in true])
    coverage = (seen & free).sum(axis=(1, 2)) / free.sum()
    # A cell on a shadow's edge is seen when a part of it is, and here only when its centre is.
    assert by_step["coverage"] == pytest.approx(coverage, abs=0.01)
    assert by_step["explored_m2"] == pytest.approx(by_step["coverage"] * free.sum() * CELL**2)
    assert by_step["area_seen_m2"] == pytest.approx(seen.sum(axis=(1, 2)) * CELL**2, rel=0.025)
    assert by_step["return"] == pytest.approx(by_step["area_seen_m2"] - by_step["area_seen_m2"][0])
    assert by_step["coverage_auc"] == pytest.approx([coverage[: n + 1].mean() for n in range(len(true))], abs=0.01)
    assert score.metrics["coverage_auc"] == pytest.approx(
        np.mean([*coverage, *coverage[[-1] * steps]][: steps + 1]), abs=0.01
    )
    for level in (90, 99):
        first = next((step for step, share in enumerate(by_step["coverage"]) if share >= level / 100), math.nan)
        assert score.metrics[f"steps_to_{level}"] == pytest.approx(first, nan_ok=True)
    assert score.metrics["steps_to_90"] > 0
    moves = [math.dist(before[:2], after[:2]) for before, after in zip(true, true[1:])]
    assert by_step["path_m"] == pytest.approx(np.cumsum([0, *moves]))
    assert by_step["pose_error_m"] == pytest.approx(list(map(math.dist, true[:, :2], estimated[:, :2])))
    turned = [math.degrees(math.acos(math.cos(difference))) for difference in (true - estimated)[:, 2]]
    assert by_step["pose_error_deg"] == pytest.approx(turned, abs=1e-4)
    for step in [*range(1, len(maps), 10), len(maps)]:
        slow = slow_map_metrics(maps[step - 1], TWO_ROOMS)
        assert {name: by_step[name][step] for name in slow} == pytest.approx(slow)
    assert {name: score.metrics[name] for name in slow} == pytest.approx(slow)


def test_collisions_are_the_forward_steps_that_fell_short_or_slid():
    score = score_of(f"{AGENTS}:Dice", TWO_ROOMS, (1.5, 1.5, 0.4), 300)
    true, forward = score.poses[:, 0, 0], score.actions[:, 0] == 1
    meant = true[:-1, :2] + 0.25 * np.column_stack([np.cos(true[:-1, 2]), np.sin(true[:-1, 2])])
    hindered = forward & (np.hypot(*(meant - true[1:, :2]).T) > 1e-6)
    assert hindered.sum() > 10
    assert score.by_step["collisions"].tolist() == [0, *hindered.cumsum()]


def test_navigation_metrics_at_every_step_are_those_of_straight_lines_in_an_empty_room():
    goals = []
    score = score_of(
        "frontier",
        build(8, 8),
        (1.5, 1.5, 2),
        99,
        "ENV.TASK",
        "pointnav",
        watch=lambda one: goals.append(one.truth.goals[0]),
    )
    left, path = np.hypot(*(score.poses[:, 0, 0, :2] - goals[0]).T), score.by_step["path_m"]
    efficiency = left[0] / np.maximum(path, left[0])
    assert score.by_step["distance_to_goal_m"] == pytest.approx(left, rel=0.015, abs=0.01)
    assert score.by_step["soft_spl"] == pytest.approx(np.maximum(1 - left / left[0], 0) * efficiency, abs=0.015)
    assert (left[-1] < 0.2, score.actions[-1], score.by_step["success"].nonzero()[0]) == (True, 0, len(left) - 1)
    assert score.metrics["spl"] == pytest.approx(efficiency[-1], abs=0.015)


def test_a_pose_error_by_hand_goes_the_short_way_round():
    errors = pose_errors(np.array([[1, 1, math.radians(170)]]), np.array([[4, -3, math.radians(-175)]]))
    assert errors == pytest.approx({"pose_error_m": 5, "pose_error_deg": 15})


@pytest.mark.parametrize("batch", [1, 3])
def test_the_mean_pose_error_is_that_of_each_episodes_distance_whatever_the_batch(tmp_path, batch):
    keys = ["ENV.NOISE", "locobot", "MAPPER.POSE", "odometry", "ENV.NUM_ENVS", batch]
    summary = evaluate(tmp_path, "--scenes", "generated:val:1", "--steps", 30, *keys)[1]
    lasts = [file.read_text().splitlines()[-1].split(",") for file in tmp_path.glob("episodes/*/trajectory.csv")]
    distances = [math.dist(map(float, last[2:4]), map(float, last[5:7])) for last in lasts]
    assert summary["metrics"]["pose_error_m"]["mean"] == pytest.approx(np.mean(distances), abs=1e-4)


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
