"""A map that is drawn again from its keyframes follows the corrected poses, and keyframes take bounded memory."""

import numpy as np

from mapper.frames import compose
from mapper.grid.grids import BUMPED, VISITED
from mapper.grid.keyframes import Keyframes
from mapper.grid.occupancy import FREE, OCCUPIED
from mapper.sensors.camera import Camera
from mapper.sensors.lidar import Lidar
from tests.support.boxes import Robot, classes_in, ground, scan, walls

ROOM = [ground(), *walls((-2, 6), (-2, 2))]
WINDOW = np.array([-100, -100, 200, 100])


def drive(poses, odometry, pushes_m, **settings):
    robot = Robot(Camera(width=64, height=64), Lidar(width=180), **settings)
    for pose, believed, pushed_m in zip(poses, odometry, pushes_m):
        robot.look(ROOM, pose, odometry=believed, pushed_m=pushed_m)
    return robot


def test_a_bent_map_is_redrawn_as_if_the_poses_had_been_right():
    poses = np.array([(0.25 * min(step, 12), 0, 0.1) for step in range(14)])
    pushes_m = [0.25] * len(poses)  # The last push fails.
    drifted = np.array([compose(np.array([0, 0, 0.02 * min(step, 12)]), pose) for step, pose in enumerate(poses)])
    right = drive(poses, poses, pushes_m)
    bent = drive(poses, drifted, pushes_m, keeps_keyframes=True)
    assert (classes_in(bent.map, (0, 5), (2.1, 3)) == FREE).any()

    window = bent.mapper.redraw(bent.state, 0, lambda row, frames: poses[frames])
    assert (window == bent.state.grids.written[0]).all()
    assert not classes_in(bent.map, (-4, 8), (2.1, 5)).any()
    redrawn, expected = (robot.map.resampled(WINDOW, 0.05).cells for robot in (bent, right))
    assert (redrawn != expected).sum() < 0.1 * (expected == OCCUPIED).sum()
    around_the_trail = np.array([-10, -10, 70, 10])
    contact = [robot.state.grids.part(0, around_the_trail)[[VISITED, BUMPED]] for robot in (bent, right)]
    assert contact[1][1].any()
    assert (contact[0] == contact[1]).all()


def test_without_keyframes_nothing_is_kept_or_redrawn():
    robot = drive([(0, 0, 0)], [(0, 0, 0)], [0])
    before = robot.map.cells
    robot.mapper.redraw(robot.state, 0, lambda row, frames: np.ones((len(frames), 3)))
    assert not robot.state.keyframes
    assert (robot.map.cells == before).all()


def test_a_team_that_shares_a_grid_is_redrawn_from_all_of_its_robots():
    lidar = Lidar(width=90, hfov_deg=90)
    mapper = Robot(lidar=lidar, keeps_keyframes=True, team_size=2).mapper
    poses = np.array([[0, 0, 0], [0, 0, np.pi]] * 2)
    observation = {
        "depth": np.zeros((4, 8, 8)),
        "scan": np.array([scan(ROOM, pose, lidar.bearings()) for pose in poses]),
        "odometry": poses,
    }
    state = mapper.new_state(4)
    mapper.update(state, observation, np.zeros(4), np.arange(4))
    mapper.redraw(state, 3, lambda row, frames: poses[[row]] + [-20 * (row == 3), 0, 0])
    for row, back_wall_m in ((1, -2), (2, -22)):
        assert (classes_in(state.grids.snapshot(row), (6, 6.05), (-1, 1)) == OCCUPIED).all()
        assert (classes_in(state.grids.snapshot(row), (back_wall_m - 0.05, back_wall_m), (-1, 1)) == OCCUPIED).all()


def test_when_memory_runs_out_repeated_views_go_before_a_place_that_was_seen_once():
    readings = list(drive([(0, 0, 0)], [(0, 0, 0)], [0]).state.rays.values())
    keyframes = Keyframes(max_bytes=1_000_000)
    keyframes.offer(0, (50, 50, 0), readings, row=0)
    for frame in range(1, 1000):
        keyframes.offer(frame, (0.5 * (frame % 8), 0, 0), readings, row=0)
        assert keyframes.num_bytes <= 1_000_000
    assert [keyframes.kept[0].frame, keyframes.kept[-1].frame] == [0, 999]
    for frame in range(1000, 2000):
        keyframes.offer(frame, (frame, 0, 0), readings, row=0)
        assert keyframes.num_bytes == sum(keyframe.num_bytes for keyframe in keyframes.kept) <= 1_000_000
