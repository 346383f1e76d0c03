"""From a log to its map and its trajectory."""

import runpy

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import mapper
from exploration.cli import main
from exploration.viz import maps
from mapper.errors import InputError
from mapper.frames import relative
from mapper.grid.occupancy import FREE, OCCUPIED, UNKNOWN
from mapper.io.ros_map import read_ros_map
from mapper.recordings.carmen import CarmenLog
from mapper.recordings.layouts import read_recording
from mapper.recordings.planar_points import points_of_depth
from mapper.recordings.self_filter import SelfFilteredLog
from mapper.recordings.trajectory import Trajectory
from tests.support.logs import (
    BAG_FORMATS,
    START_S,
    assert_shows_the_hall,
    carmen_lines,
    drifted,
    drive,
    ranges_from,
    transform,
    transform_of_pose,
    writing_bag,
)
from tests.support.recordings import LENS, ROOM, TILTED_WORLD, assert_shows_the_room, camera_poses, depth_from, record
from tests.support.worlds import ROOT, class_at

TIMES_S, POSES = drive()
OPTICAL_TO_BODY = transform(roll_deg=-90, yaw_deg=-90)
BEARINGS = np.radians(np.arange(-180, 180))


@pytest.fixture
def carmen_log(tmp_path):
    path = tmp_path / "run.clf"
    path.write_text("".join(carmen_lines(offset=(0.2, 0, 0), odometry=drifted(POSES))))
    return path


def largest_errors(poses, true_poses):
    """Return the largest error in metres, and the largest in degrees."""
    errors = relative(true_poses, poses)
    return np.hypot(errors[:, 0], errors[:, 1]).max(), np.degrees(np.abs(errors[:, 2])).max()


def test_the_command_corrects_a_logs_odometry_and_writes_the_map_and_the_trajectory(carmen_log, tmp_path, capsys):
    assert main(["map", str(carmen_log), "--out", str(tmp_path / "out")]) == 0
    assert "from 60 scans" in capsys.readouterr().out
    rows = np.loadtxt(tmp_path / "out/trajectory.txt")
    assert rows[:, 0] == pytest.approx(TIMES_S, abs=1e-6)
    yaws = Rotation.from_quat(rows[:, 4:]).as_euler("ZYX")[:, 0]
    assert np.less(largest_errors(np.column_stack([rows[:, 1:3], yaws]), POSES), (0.05, 0.5)).all()
    assert read_ros_map(tmp_path / "out/map.yaml").free.sum() * 0.05**2 == pytest.approx(80, abs=8)
    assert cv2.imread(str(tmp_path / "out/map.png")).std() > 10


def test_the_map_is_drawn_from_the_final_poses(carmen_log):
    passes = []
    result = mapper.map_recording(
        carmen_log, on_correction=lambda *done: passes.append(done), on_frame=lambda *done: passes.append(done)
    )
    assert_shows_the_hall(result.map)
    assert passes == 2 * [(done, 60) for done in range(1, 61)]


def test_trusted_odometry_is_left_as_it_is(carmen_log):
    poses = mapper.map_recording(carmen_log, trust_poses=True).trajectory.poses
    assert np.less(largest_errors(poses, drifted(POSES)), 1e-3).all()
    assert largest_errors(poses, POSES)[0] > 0.4


def test_odometry_that_the_scans_confirm_is_left_as_it_is(tmp_path):
    (tmp_path / "run.clf").write_text("".join(carmen_lines(poses=POSES[:20])))
    assert np.allclose(mapper.map_recording(tmp_path / "run.clf").trajectory.poses, POSES[:20], rtol=0, atol=1e-6)


def test_beams_are_mapped_up_to_the_range_that_is_asked_for(carmen_log):
    occupancy_map = mapper.map_recording(carmen_log, max_range_m=2.5).map
    assert [class_at(occupancy_map, x, 2) for x in (3, 5.5)] == [FREE, UNKNOWN]


def test_two_lidars_back_to_back_and_one_upside_down_make_one_map(tmp_path):
    half = BEARINGS[90:270]
    with writing_bag(tmp_path, "mcap") as bag:
        bag.static("base_link", "front", transform(z=0.1, roll_deg=180))
        bag.static("base_link", "rear", transform(z=0.1, yaw_deg=180))
        for time_s, pose, odometry in zip(TIMES_S, POSES, drifted(POSES)):
            bag.odometry(time_s, transform_of_pose(odometry))
            bag.scan(time_s, ranges_from(pose, -half), half, topic="/front", frame="front")
            bag.scan(time_s, ranges_from(pose, half + np.pi), half, topic="/rear", frame="rear")
    result = mapper.map_recording(bag.path, topics=mapper.BagTopics(scan=["/front", "/rear"]))
    assert_shows_the_hall(result.map)
    assert np.less(largest_errors(result.trajectory.poses, POSES), (0.05, 0.5)).all()


def test_a_lidars_echoes_from_its_own_robot_neither_hold_the_robot_back_nor_leave_a_trail(tmp_path):
    rng = np.random.default_rng(0)
    is_behind = np.abs(BEARINGS) > 2.4
    with writing_bag(tmp_path, "mcap") as bag:
        for time_s, pose, odometry in zip(TIMES_S, POSES, drifted(POSES)):
            to_battery_m = -0.2 / np.cos(BEARINGS) + rng.normal(0, 0.01, len(BEARINGS))
            to_battery_m[rng.random(len(BEARINGS)) < 0.3] = np.inf
            bag.odometry(time_s, transform_of_pose(odometry))
            ranges_m = np.where(is_behind, to_battery_m, ranges_from(pose, BEARINGS))
            bag.scan(time_s, ranges_m, BEARINGS, frame="base_link")
    result = mapper.map_recording(bag.path)
    assert_shows_the_hall(result.map)
    assert np.less(largest_errors(result.trajectory.poses, POSES), (0.05, 0.5)).all()


def test_a_wall_that_the_robot_follows_closely_is_not_taken_for_the_robot(tmp_path):
    poses = np.column_stack([np.linspace(0, 4, 20), np.full(20, -1.7), np.zeros(20)])
    (tmp_path / "run.clf").write_text("".join(carmen_lines(poses=poses)))
    log = SelfFilteredLog(CarmenLog(tmp_path / "run.clf"))
    assert [reading.measurement.ranges_m[0] for reading in log.readings(log.sensors)] == pytest.approx([0.3] * 20)


def bag_of_folder(folder, tmp_path, bag_format, world_frame):
    """Write the images and the poses of a folder into a bag, and return its path."""
    recording = read_recording(folder)
    with writing_bag(tmp_path, bag_format) as bag:
        bag.camera_info(recording.intrinsics)
        bag.static("base_link", "optical", OPTICAL_TO_BODY)
        for index, (file, pose) in enumerate(zip(recording.files, recording.poses)):
            bag.tf(START_S + index, world_frame, "base_link", pose @ OPTICAL_TO_BODY.T)
            bag.image(START_S + index, cv2.imread(str(file), cv2.IMREAD_UNCHANGED))
    return bag.path


@pytest.mark.parametrize("bag_format", BAG_FORMATS)
def test_a_bag_gives_the_same_map_as_the_same_data_in_a_folder(tmp_path, bag_format):
    folder = record(tmp_path / "folder", world=TILTED_WORLD)
    from_folder = mapper.map_recording(folder, trust_poses=True)
    from_bag = mapper.map_recording(bag_of_folder(folder, tmp_path, bag_format, "world"))
    assert np.array_equal(from_bag.map.cells, from_folder.map.cells)
    assert np.allclose(from_bag.map.origin, from_folder.map.origin)
    assert np.allclose(from_bag.trajectory.positions_m, from_folder.trajectory.positions_m)
    assert np.allclose(np.abs((from_bag.trajectory.quaternions * from_folder.trajectory.quaternions).sum(axis=1)), 1)


def test_a_cameras_odometry_that_is_right_stays_right(tmp_path):
    result = mapper.map_recording(bag_of_folder(record(tmp_path / "folder"), tmp_path, "ros1", "odom"))
    assert_shows_the_room(result.map, np.eye(4))
    assert np.abs(result.trajectory.positions_m - camera_poses()[:, :3, 3]).max() < 0.03


@pytest.mark.parametrize(
    ("layout", "lens", "first_time_s"), [("tum", LENS, 1000.003), ("list", mapper.Intrinsics(110, -112, 81, 58), 0)]
)
def test_a_folders_trajectory_is_that_of_the_cameras_body(tmp_path, layout, lens, first_time_s):
    folder = record(tmp_path, layout, lens=lens)
    trajectory = mapper.map_recording(folder, trust_poses=True).trajectory
    assert trajectory.times_s == pytest.approx(first_time_s + np.arange(12))
    assert np.allclose(trajectory.positions_m, camera_poses()[:, :3, 3], atol=0.01)
    body_to_room = (camera_poses() @ OPTICAL_TO_BODY.T)[:, :3, :3]
    assert np.allclose(Rotation.from_quat(trajectory.quaternions).as_matrix(), body_to_room, atol=0.01)


def room_ranges(pose, bearings):
    rays = np.column_stack([np.cos(pose[2] + bearings), np.sin(pose[2] + bearings)]) + 1e-12
    return ((ROOM[:, None, :2] - pose[:2]) / rays).max(axis=0).min(axis=1)


def write_turning_robot(tmp_path, has_lidar):
    """Return the bag and the true poses of a robot whose base is 0.3 m above the floor. Its lidar misses the table."""
    poses = np.column_stack([np.linspace(0.5, 1.3, 37), np.full(37, 0.2), np.radians(np.arange(0, 370, 10))])
    optical_to_base = transform(0.1, 0, 1.0, pitch_deg=20) @ OPTICAL_TO_BODY
    with writing_bag(tmp_path) as bag:
        bag.camera_info(LENS)
        bag.static("base_link", "optical", optical_to_base)
        for index, (pose, odometry) in enumerate(zip(poses, drifted(poses))):
            bag.odometry(START_S + index, transform_of_pose(odometry))
            depth_m = depth_from(transform(z=0.3) @ transform_of_pose(pose) @ optical_to_base)
            bag.image(START_S + index, depth_m.astype("f4"), "32FC1")
            if has_lidar:
                bag.scan(START_S + index, room_ranges(pose, BEARINGS), BEARINGS, frame="base_link")
    return bag.path, poses


def test_a_cameras_odometry_is_corrected_and_the_floor_is_found_below_the_robots_base(tmp_path):
    path, poses = write_turning_robot(tmp_path, has_lidar=False)
    result = mapper.map_recording(path)
    assert result.floor.level_m == pytest.approx(-0.3, abs=0.01)
    assert largest_errors(drifted(poses), poses)[1] > 14
    assert np.less(largest_errors(result.trajectory.poses, poses), (0.1, 1.5)).all()


def test_a_camera_adds_what_the_lidar_misses_at_the_poses_that_the_lidar_gives(tmp_path):
    path, _ = write_turning_robot(tmp_path, has_lidar=True)
    assert_shows_the_room(mapper.map_recording(path).map, np.eye(4))
    lidar_only = mapper.map_recording(path, topics=mapper.BagTopics(depth="none"))
    assert class_at(lidar_only.map, 2.3, -0.4) == FREE


def test_a_folders_poses_are_corrected_only_on_request(tmp_path):
    rows = np.loadtxt(record(tmp_path) / "pose.txt")
    turns = Rotation.from_euler("z", 0.5 * np.arange(12)[:, None], degrees=True)
    rows[:, 3:] = (turns * Rotation.from_quat(rows[:, 3:])).as_quat()
    np.savetxt(tmp_path / "pose.txt", rows)
    last_yaws = [mapper.map_recording(tmp_path, correct_poses=flag).trajectory.poses[-1, 2] for flag in (False, True)]
    assert np.degrees(last_yaws) == pytest.approx([-24.5, -30], abs=1)


@pytest.mark.parametrize(
    ("height_m", "pitch_deg", "roll_deg"), [(1.3, 0, 0), (1.3, 35, 0), (1.3, 10, 90), (1.3, 0, 180), (0.08, 0, 0)]
)
def test_a_depth_image_gives_points_on_the_walls_however_the_camera_is_held(height_m, pitch_deg, roll_deg):
    camera_to_room = transform(0.5, 0, height_m, roll_deg, pitch_deg, yaw_deg=140) @ OPTICAL_TO_BODY
    points = points_of_depth(depth_from(camera_to_room), LENS, camera_to_room, max_depth_m=6)
    assert len(points) > 80
    assert np.abs(points[:, None] - ROOM[:, :2]).min(axis=(1, 2)).max() < 1e-6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--scan-topic", "/scan"], "read as a CARMEN log, which does not take a topic"),
        (["--camera-axes", "opengl"], "does not take --camera-axes"),
        (["--trust-poses", "--correct-poses"], "Give only one"),
        (["--mounting", "0", "0", "0", "0", "90", "0"], "60 of 60 scans of FLASER are tilted"),
        (["--mounting", "200", "0", "0", "0", "0", "0"], "each within 10 m"),
        (["--max-range", "0"], "range must be"),
    ],
)
def test_options_that_cannot_be_followed_are_refused_and_nothing_is_written(carmen_log, options, message, capsys):
    out = carmen_log.parent / "out"
    assert main(["map", str(carmen_log), "--out", str(out), *options]) == 2
    assert message in capsys.readouterr().err
    assert not list(out.glob("[!.]*"))


def test_a_bags_folder_without_its_metadata_is_pointed_to_its_file(tmp_path):
    (tmp_path / "run_0.mcap").touch()
    with pytest.raises(InputError, match=r"Name a file in it, such as .*run_0\.mcap"):
        mapper.map_recording(tmp_path)


def test_a_relations_error_is_measured_in_the_frame_of_its_first_pose():
    relation_errors = runpy.run_path(str(ROOT / "tools/experiments/score_laser_logs.py"))["relation_errors"]
    trajectory = Trajectory(
        times_s=np.array([2.0, 1.0]),
        positions_m=np.array([[4.7, 7.4, 0], [5, 5, 0]]),
        quaternions=Rotation.from_euler("z", [[92], [90]], degrees=True).as_quat(),
    )
    errors_m, errors_deg = relation_errors(trajectory, np.array([[1, 2, 2, 0, 0, 0, 0, 0], [1, 1.5, 9, 9, 0, 0, 0, 0]]))
    assert (*errors_m, *errors_deg) == pytest.approx((0.5, 2))


def test_the_picture_of_a_large_map_is_coarser_but_keeps_a_wall_of_one_cell(monkeypatch):
    monkeypatch.setattr(maps, "_MAX_DRAWN_CELLS", 100)
    cells = np.full((29, 30), FREE, np.uint8)
    cells[:, 13] = OCCUPIED
    coarse = maps._coarsened(mapper.OccupancyMap(cells, 0.1))
    assert coarse.cells.shape == (10, 10)
    assert [class_at(coarse, x, 2.85) for x in (1.05, 1.35, 1.65)] == [FREE, OCCUPIED, FREE]
