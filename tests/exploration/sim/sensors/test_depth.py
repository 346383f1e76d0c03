"""Depth images, and the empty-space skipping that speeds them up."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from exploration.sim.sensors.rays import skippable_depths
from mapper.frames import cell_of, from_frame
from mapper.kernels import Ragged
from mapper.sensors.camera import Camera
from tests.support.worlds import build, depth_at


def exact_depth(pose, camera, room, boxes):
    """Return a depth image from rays against boxes (x0, y0, x1, y1, height) in three dimensions, with no grid."""
    x, y, yaw = pose
    focal_pixels = camera.width / 2 / np.tan(np.radians(camera.hfov_deg) / 2)
    v, u = np.mgrid[: camera.height, : camera.width] + 0.5
    left = (camera.width / 2 - u) / focal_pixels
    up = (camera.height / 2 - v) / focal_pixels
    turn = Rotation.from_euler("ZY", [yaw, np.radians(camera.pitch_down_deg)]).as_matrix()
    rays = np.dstack([np.ones_like(left), left, up]) @ turn.T
    eye = np.array([x, y, camera.mount_height_m])

    def entry_and_exit_depths(box):
        x0, y0, x1, y1, height = box
        low = (np.array([x0, y0, 0]) - eye) / rays
        high = (np.array([x1, y1, height]) - eye) / rays
        return np.minimum(low, high).max(axis=2), np.maximum(low, high).min(axis=2)

    _, depth = entry_and_exit_depths(room)
    for box in boxes:
        entry_depth, exit_depth = entry_and_exit_depths(box)
        is_hit = (entry_depth > 0) & (entry_depth < exit_depth)
        depth = np.where(is_hit, np.minimum(depth, entry_depth), depth)
    return np.where(depth < camera.max_depth_m, depth, 0)


@pytest.mark.parametrize(
    "camera",
    [
        Camera(),
        Camera(width=64, height=48, hfov_deg=79, mount_height_m=0.88, max_depth_m=5.0),
        Camera(width=30, height=90, hfov_deg=120, mount_height_m=1.5),
        Camera(width=48, height=48, mount_height_m=0.08),
        Camera(width=64, height=48, hfov_deg=79, mount_height_m=0.88, max_depth_m=5.0, pitch_down_deg=20),
        Camera(width=48, height=48, mount_height_m=0.08, max_depth_m=30, pitch_down_deg=-15),
        Camera(width=30, height=60, hfov_deg=120, mount_height_m=2.0, pitch_down_deg=70),
        Camera(width=32, height=32, pitch_down_deg=90),
    ],
    ids=["standard", "low", "wide", "vacuum cleaner", "down", "up", "partly backwards", "straight down"],
)
def test_depth_equals_an_exact_ray_cast(camera):
    room = (0.5, 0.5, 13.5, 7.5, 2.6)
    boxes = [(4, 2, 5, 3, 0.45), (5, 2, 5.5, 3, 0.9), (6, 4, 6.5, 6, 1.8), (3, 5, 3.5, 5.5, 2.4), (8, 1, 9, 7, 0.1)]
    scene = build(14, 8, blocks=boxes)
    rng = np.random.default_rng(0)
    for _ in range(12):
        pose = (rng.uniform(0.7, 2.8), rng.uniform(0.7, 7.3), rng.uniform(-1.5, 1.5))
        assert np.allclose(depth_at(scene, pose, camera)[0], exact_depth(pose, camera, room, boxes), atol=1e-4)


def test_a_tilted_camera_misses_no_post_however_thin_or_far():
    rng = np.random.default_rng(0)
    corners = np.round(rng.uniform([2, 0.6], [13, 7.3], (60, 2)) / 0.05) * 0.05
    posts = [(x, y, x + 0.05, y + 0.05, height) for (x, y), height in zip(corners, rng.integers(5, 240, 60) / 100)]
    camera = Camera(width=160, height=16, hfov_deg=60, mount_height_m=0.6, max_depth_m=20, pitch_down_deg=1)
    scene = build(14, 8, blocks=posts)
    for yaw in np.linspace(-0.6, 0.6, 5):
        pose = (1.01, 4.02, yaw)
        expected = exact_depth(pose, camera, (0.5, 0.5, 13.5, 7.5, 2.6), posts)
        assert np.allclose(depth_at(scene, pose, camera)[0], expected, atol=1e-4)


def first_obstacle_depths(grid, pose, slopes, max_depth):
    """Return the depth in cells at which each ray first enters a nonzero cell, by sampling it densely."""
    depths = np.arange(0, max_depth, 0.02)
    directions = np.column_stack([np.ones(len(slopes)), slopes])
    cells = cell_of(from_frame(pose, 0.05 * depths[:, None, None] * directions), 0.05).clip(0, len(grid) - 1)
    is_hit = grid[cells[..., 1], cells[..., 0]]
    return np.where(is_hit.any(axis=0), depths[is_hit.argmax(axis=0)], max_depth)


@pytest.mark.parametrize("num_rays", [1, 2, 37, 128, 400])
def test_a_ray_skips_only_empty_cells_and_nearly_all_of_them(num_rays):
    rng = np.random.default_rng(num_rays)
    grid = np.pad((rng.random((200, 200)) < 0.004).astype(np.uint8), 1, constant_values=1)
    poses = np.column_stack([rng.uniform(3, 7, (12, 2)), rng.uniform(-np.pi, np.pi, 12)])
    robot_xs, robot_ys = cell_of(poses, 0.05).T
    grid[robot_ys, robot_xs] = 0
    slopes = np.linspace(1, -1, num_rays)

    skipped_by_pose = skippable_depths(Ragged(12, grid), 0, poses, np.arange(12), slopes, np.full(num_rays, 90.0))
    for pose, skipped in zip(poses, skipped_by_pose):
        obstacle_depths = first_obstacle_depths(grid, pose, slopes, max_depth=90)
        assert (skipped <= obstacle_depths).all()
        assert np.mean(skipped > obstacle_depths - 3) > 0.95
