"""PointNav: its distances, its goals, its reward and its metrics."""

from dataclasses import replace

import numpy as np
import pytest
import skfmm

from exploration import load_agent
from exploration.envs.datasets.episodes import Episode
from exploration.envs.datasets.scenes import find_scenes
from exploration.envs.embedded import EmbeddedBackend
from exploration.envs.sensors import Sensors
from exploration.envs.tasks.pointnav import PointNav
from exploration.sim.generation.generator import generate
from exploration.sim.layout import find_layout
from exploration.sim.motion.driving import move
from exploration.sim.motion.geodesic import DistanceField
from mapper.errors import InputError
from mapper.frames import compose, from_frame
from mapper.kernels import Ragged
from mapper.robot import STOP, Robot
from tests.support.worlds import ONE, Fixed, build, depth_at, run_each

SCREEN = build(10, 8, blocks=[(4.9, 0, 5.1, 5, 3)])


def begin(task, episode):
    """Start the episode in a batch of one, and return the truth."""
    backend = EmbeddedBackend(1, Robot(), Sensors())
    backend.begin({0: episode}, task.place)
    task.begin(backend.truth, ONE)
    return backend.truth


def test_the_geodesic_round_a_wall_has_the_length_that_geometry_gives():
    field = DistanceField(find_layout(SCREEN, 0.1), np.array([2.9, 2]))
    # Two tangents to circles of the robot's radius, two arcs, and the wall's end between them.
    expected = 2 * (np.sqrt(13 - 0.01) + 0.1 * (np.arctan2(3, 2) + np.arcsin(0.1 / np.sqrt(13)))) + 0.2
    assert field.at(np.array([7.1, 2])) == pytest.approx(expected, rel=0.02)
    assert field.at(np.array([3.0, 2.1])) == pytest.approx(np.hypot(0.1, 0.1))


def test_distances_agree_with_scikit_fmm():
    layout = find_layout(generate("val", 0), 0.1)
    ours = DistanceField(layout, layout.random_pose(np.random.default_rng(0))).metres
    level = np.ones(layout.map.cells.shape)
    level.flat[ours.argmin()] = 0
    far = np.isfinite(ours) & (ours > 1)
    theirs = skfmm.distance(np.ma.masked_array(level, np.isinf(ours)), 0.05)
    assert np.allclose(ours[far], theirs[far], rtol=0.03)


def test_goals_are_1_to_10_m_away_round_a_corner_and_given_relative_to_the_start():
    for scene in find_scenes(["generated:val:3"]):
        layout = scene.load(0.1)
        task = PointNav(1)
        for number in range(4):
            start = begin(task, Episode(scene, number, 0)).starts[0]
            goal = task.observe()["goal"][0]
            geodesic_m = DistanceField(layout, start, 11).at(from_frame(start, goal))
            assert max(1, 1.1 * np.linalg.norm(goal)) - 0.01 <= geodesic_m <= 10.01


def test_a_room_with_no_corner_to_go_round_is_announced_and_a_tiny_one_refused(caplog):
    room = Fixed(build(4, 4))
    cupboard = Fixed(build(1.6, 1.6))
    PointNav(1).place(0, Episode(room, 0, 0), room.load(0.1))
    assert "in plain view" in caplog.text
    with pytest.raises(InputError, match="too small for PointNav"):
        PointNav(1).place(0, Episode(cupboard, 0, 0), cupboard.load(0.1))


@pytest.mark.parametrize(("off_m", "stopped", "success"), [(0.19, True, 1), (0.21, True, 0), (0.1, False, 0)])
def test_success_takes_a_stop_within_20_cm(off_m, stopped, success):
    task = PointNav(1)
    truth = begin(task, Episode(Fixed(SCREEN, (2.9, 2, 0)), 0, 0))
    start = truth.starts[0]
    shortest_m = task.by_step(0, False, np.zeros(1))["distance_to_goal_m"][0]
    poses = np.zeros((1, 3))
    poses[0, :2] = from_frame(start, task.observe()["goal"][0] + [0, off_m])
    reward = task.rewards(replace(truth, poses=poses), ONE, np.array([stopped]), None)
    assert reward == pytest.approx(shortest_m - off_m - 0.01 + 2.5 * success)
    expected = {
        "success": success,
        "spl": success / 2,
        "soft_spl": (1 - off_m / shortest_m) / 2,
        "distance_to_goal_m": off_m,
    }
    by_step = task.by_step(0, stopped, np.array([0, 2 * shortest_m]))
    assert {name: values[1] for name, values in by_step.items()} == pytest.approx(expected)
    assert [values[0] for values in by_step.values()] == [0, 0, 0, shortest_m]


@pytest.mark.parametrize(("path_m", "spl"), [(0, 1), (0.5, 0)])
def test_spl_is_defined_when_the_start_is_the_goal(path_m, spl):
    task = PointNav(1)
    truth = replace(begin(task, Episode(Fixed(SCREEN, (2.9, 2, 0)), 0, 0)), to_goal_m=np.zeros(1))
    task.begin(truth, ONE)
    task.rewards(truth, ONE, np.array([True]), None)
    by_step = task.by_step(0, True, np.array([0.0, path_m]))
    assert [by_step[name][-1] for name in ("success", "spl", "soft_spl")] == [1, spl, spl]


@pytest.mark.parametrize(("noise", "homes", "min_success"), [("none", 8, 1.0), ("locobot", 30, 0.9)])
def test_the_agent_without_weights_reaches_its_goals(noise, homes, min_success):
    scenes = [Fixed(generate("val", 4 * number)) for number in range(homes)]
    results = run_each(scenes, 500, ["ENV.TASK", "pointnav", "ENV.NOISE", noise])
    assert np.mean([result["success"] for result in results]) >= min_success
    assert np.median([result["steps"] for result in results]) < 150
    assert np.mean([result["spl"] for result in results]) > (0.7 if noise == "none" else 0.5)


def test_a_loaded_agent_goes_to_a_goal_that_it_was_given_once():
    agent = load_agent("frontier")
    pose = np.array([[3.0, 2, np.pi / 2]])
    extra = {"goal": (0, -4)}
    for _ in range(200):
        odometry = compose(np.array([7, -3, 1.0]), pose[0])
        action = agent.act({"depth": depth_at(SCREEN, pose[0])[0], "odometry": odometry, **extra})
        if action == STOP:
            break
        pose, _ = move(Ragged(1, SCREEN.height_cm), pose, np.array([action]), ONE, Robot())
        extra = {}
    assert action == STOP
    assert np.linalg.norm(pose[0, :2] - [7, 2]) < 0.2
