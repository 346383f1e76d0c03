"""Driving on a floor plan: free motion, collisions and sliding."""

import numpy as np
import pytest

from exploration.sim.generation.generator import generate
from exploration.sim.layout import find_layout
from exploration.sim.motion.surface import FloorPlanSurface
from mapper.robot import FORWARD, LEFT, RIGHT, STOP, Robot
from mapper.sensors.camera import Camera
from tests.support.worlds import ONE, build, depth_at, diagonal_wall


def act(scene, pose, action, sliding=True):
    """Return the standard robot's pose after one action, and whether it collided."""
    surface = FloorPlanSurface(1, Robot(), sliding)
    surface.load(0, scene)
    poses, collided = surface.move(np.array([pose], float), np.array([action]), ONE)
    return poses[0], collided[0]


@pytest.mark.parametrize(
    ("pose", "action", "expected", "collides"),
    [
        ((3, 3, np.pi / 2), FORWARD, (3, 3.25, np.pi / 2), False),
        ((3, 3, 0), LEFT, (3, 3, np.radians(10)), False),
        ((3, 3, 0), RIGHT, (3, 3, np.radians(-10)), False),
        ((3, 3, 0), STOP, (3, 3, 0), False),
        ((5.3, 3, 0), FORWARD, (5.4, 3, 0), True),
        ((5.39, 3, np.pi / 6), FORWARD, (5.4, 3.125, np.pi / 6), True),
        ((5.35, 5.35, np.pi / 4), FORWARD, (5.4, 5.4, np.pi / 4), True),
    ],
)
def test_the_robot_drives_turns_stops_at_walls_and_slides_along_them(pose, action, expected, collides):
    result, collided = act(build(6, 6), pose, action)
    assert np.allclose(result, expected, atol=1e-3)
    assert collided == collides


@pytest.mark.parametrize(
    "actions", [np.array([STOP, FORWARD, LEFT, RIGHT]), np.array([[1, 1], [0.5, -0.3], [0, 0.7], [0.2, 0]])]
)
def test_an_unobstructed_robot_moves_as_its_motion_model_predicts(actions):
    robot = Robot(radius_m=0.2, forward_m=0.4, turn_rad=0.5)
    rows = np.arange(len(actions))
    surface = FloorPlanSurface(len(rows), robot)
    for row in rows:
        surface.load(row, build(6, 6))
    starts = np.tile([3.0, 2.0, 2.9], (len(rows), 1))
    poses, collided = surface.move(starts, actions, rows)
    assert np.allclose(poses, robot.poses_after(starts, actions))
    assert not collided.any()


def test_without_sliding_the_robot_stops_where_it_meets_the_wall():
    result, collided = act(build(6, 6), (5.3, 3, np.pi / 4), FORWARD, sliding=False)
    assert np.allclose(result[:2], (5.4, 3.1), atol=0.02)
    assert collided


def test_a_robot_that_drives_at_random_never_overlaps_anything():
    scene = generate("val", 0)
    rng = np.random.default_rng(0)
    pose = find_layout(scene, 0.1).random_pose(rng)
    obstacle_centres = (np.argwhere(scene.height_cm)[:, ::-1] + 0.5) * 0.05
    obstacle_xs, obstacle_ys = obstacle_centres.T.copy()
    collisions = 0
    for _ in range(1500):
        start = pose + np.array([0, 0, rng.normal(0, 0.4)])
        pose, collided = act(scene, start, FORWARD)
        collisions += collided
        gaps_x = np.maximum(np.abs(obstacle_xs - pose[0]) - 0.025, 0)
        gaps_y = np.maximum(np.abs(obstacle_ys - pose[1]) - 0.025, 0)
        assert np.hypot(gaps_x, gaps_y).min() >= 0.1
        assert np.linalg.norm(pose[:2] - start[:2]) <= 0.2501
    assert collisions > 200


@pytest.mark.parametrize("pose", [(3.5, 2.5, 3 * np.pi / 4), (3.525, 2.525, 3 * np.pi / 4), (3.51, 2.5, 2.4)])
def test_neither_robot_nor_ray_passes_a_wall_one_cell_thick_at_45_degrees(pose):
    scene = diagonal_wall()
    camera = Camera(width=129, height=9)  # the middle ray runs exactly through the cells' corners
    level_depths_m = depth_at(scene, pose, camera)[0, 4]
    assert 0.5 < level_depths_m.min() <= level_depths_m.max() < 0.8
    for _ in range(20):
        pose, _ = act(scene, pose, FORWARD)
        assert pose[0] - pose[1] > 0.14
