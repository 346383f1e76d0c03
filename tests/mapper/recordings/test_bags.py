"""A bag's readings get the poses, the mountings and the calibration that ROS would give them."""

import builtins
import struct

import cv2
import numpy as np
import pytest

import mapper
from mapper.errors import InputError
from mapper.frames import compose
from mapper.recordings.bags import poses as bag_poses
from mapper.recordings.bags import storage
from mapper.recordings.opening import ReaderOptions, open_log
from tests.support.logs import (
    BAG_FORMATS,
    START_S,
    distances_to_walls,
    drive,
    echoes_in_world,
    ranges_from,
    transform,
    transform_of_pose,
    writing_bag,
)
from tests.support.recordings import LENS

TIMES_S, POSES = (values[:6] for values in drive())
BEARINGS = np.radians(np.arange(-120, 121, 4))
LASER_OFFSET = np.array([0.2, -0.1, np.radians(30)])
LASER_TO_BASE = transform(0.2, -0.1, 0.15, yaw_deg=30)
OPTICAL_TO_BASE = transform(0.1, 0, 1, roll_deg=-90, yaw_deg=-90)
DEPTH_MM = np.random.default_rng(0).integers(0, 5000, (120, 160)).astype(np.uint16)


def read(path, mounting=None, **topics):
    with open_log(path, ReaderOptions(topics=mapper.BagTopics(**topics), mounting=mounting)) as log:
        return list(log.readings(log.sensors))


def add_scans(bag, bearings=BEARINGS, is_upside_down=False, **names):
    for time_s, pose in zip(TIMES_S, POSES):
        ranges_m = ranges_from(compose(pose, LASER_OFFSET), -bearings if is_upside_down else bearings)
        bag.scan(time_s, ranges_m, bearings, **names)


def add_tf(bag, parent="odom", child="base_link", **options):
    for time_s, pose in zip(TIMES_S, POSES):
        bag.tf(time_s, parent, child, transform_of_pose(pose), **options)


def add_odometry(bag, **names):
    for time_s, pose in zip(TIMES_S, POSES):
        bag.odometry(time_s, transform_of_pose(pose), **names)


def add_lidar_robot(bag):
    bag.static("base_link", "laser", LASER_TO_BASE)
    add_tf(bag)
    add_scans(bag)


def add_camera(bag):
    bag.static("base_link", "optical", OPTICAL_TO_BASE)
    bag.camera_info(LENS)
    add_tf(bag)


def assert_on_the_walls(readings):
    assert [reading.time_s for reading in readings] == pytest.approx(TIMES_S, abs=1e-6)
    assert np.allclose([reading.robot_to_world for reading in readings], [*map(transform_of_pose, POSES)])
    assert distances_to_walls(np.vstack([echoes_in_world(reading) for reading in readings])).max() < 1e-4


@pytest.mark.parametrize("bag_format", BAG_FORMATS)
@pytest.mark.parametrize("add_poses", [add_tf, add_odometry])
def test_scans_land_on_the_walls_by_tf_or_by_odometry(tmp_path, bag_format, add_poses):
    with writing_bag(tmp_path, bag_format) as bag:
        bag.static("base_link", "plate", transform(z=0.15))
        bag.static("plate", "laser", transform(0.2, -0.1, yaw_deg=30))
        add_poses(bag)
        add_scans(bag)
    assert_on_the_walls(read(bag.path))
    if bag_format != "ros1":
        assert_on_the_walls(read(next(bag.path.glob("run*"))))


@pytest.mark.parametrize("is_upside_down", [False, True])
@pytest.mark.parametrize("bearings", [BEARINGS, BEARINGS[::-1]], ids=["counter-clockwise", "clockwise"])
def test_a_lidar_may_be_upside_down_and_turn_either_way(tmp_path, is_upside_down, bearings):
    with writing_bag(tmp_path) as bag:
        bag.static("base_link", "laser", LASER_TO_BASE @ transform(roll_deg=180 * is_upside_down))
        add_tf(bag)
        add_scans(bag, bearings, is_upside_down)
    assert_on_the_walls(read(bag.path))


def test_an_old_bag_has_slashes_the_first_tf_type_and_its_mounting_once_on_tf(tmp_path):
    with writing_bag(tmp_path) as bag:
        bag.tf(TIMES_S[-1] + 60, "/base_link", "/laser", LASER_TO_BASE, type_name="tf/tfMessage")
        add_tf(bag, "/odom", "base_link", type_name="tf/tfMessage")
        add_scans(bag, topic="scan", frame="/laser")
    assert_on_the_walls(read(bag.path, scan="scan"))


def test_a_pose_is_interpolated_to_the_readings_stamp_by_the_shorter_turn(tmp_path):
    with writing_bag(tmp_path) as bag:
        bag.tf(START_S, "odom", "base_link", transform(1, 0, yaw_deg=-60))
        bag.tf(START_S + 1, "odom", "base_link", transform(2, 4, yaw_deg=-160))
        bag.scan(START_S + 0.25, [1, 1], [0, 1], frame="base_link")
    (reading,) = read(bag.path)
    assert np.allclose(reading.robot_to_world, transform(1.25, 1, yaw_deg=-85))


def test_readings_outside_the_poses_or_in_a_long_gap_are_left_out_and_counted(tmp_path, caplog):
    with writing_bag(tmp_path) as bag:
        for second in (0, 1, 10):
            bag.tf(START_S + second, "odom", "base_link", transform(second))
        for second in (-1, 0.5, 5, 10.05, 11):
            bag.scan(START_S + second, [1, 1], [0, 1], frame="base_link")
    assert [reading.robot_to_world[0, 3] for reading in read(bag.path)] == [0.5, 10]
    assert "3 of 5 messages on /scan have no pose" in caplog.text


def test_the_poses_are_taken_in_odom_and_are_odometry_unless_the_map_is_chosen(tmp_path):
    with writing_bag(tmp_path) as bag:
        add_lidar_robot(bag)
        bag.tf(START_S, "map", "odom", transform(7))
    assert_on_the_walls(read(bag.path))
    assert np.allclose(read(bag.path, world_frame="map")[0].robot_to_world, transform(7))
    for world_frame, has_odometry in [(None, True), ("map", False)]:
        with open_log(bag.path, ReaderOptions(topics=mapper.BagTopics(world_frame=world_frame))) as log:
            assert log.has_odometry == has_odometry


def test_odom_may_be_a_child_of_the_robot(tmp_path):
    with writing_bag(tmp_path) as bag:
        bag.static("body", "laser", LASER_TO_BASE)
        for time_s, pose in zip(TIMES_S, POSES):
            bag.tf(time_s, "body", "odom", np.linalg.inv(transform_of_pose(pose)))
        add_scans(bag)
    assert_on_the_walls(read(bag.path))


def test_another_robots_tf_is_not_mixed_in(tmp_path):
    with writing_bag(tmp_path) as bag:
        bag.static("base_link", "laser", LASER_TO_BASE)
        add_tf(bag, topic="/robot1/tf")
        bag.tf(TIMES_S[2] - 1e-3, "odom", "base_link", transform(50), topic="/robot2/tf")
        bag.tf(TIMES_S[2], "odom", "base_link", transform(50), topic="/robot2/tf")
        add_scans(bag, topic="/robot2x/scan")
        add_scans(bag, topic="/robot1/scan")
    assert_on_the_walls(read(bag.path, scan="/robot1/scan"))


def test_frames_that_do_not_matter_are_dropped_from_a_long_bag(tmp_path, monkeypatch):
    monkeypatch.setattr(bag_poses, "_TRANSFORMS_BEFORE_PRUNING", 5)
    monkeypatch.setattr(bag_poses, "MAX_POSES", 10)
    with writing_bag(tmp_path) as bag:
        add_lidar_robot(bag)
        add_tf(bag, "base_link", "arm")
    assert_on_the_walls(read(bag.path))
    monkeypatch.setattr(bag_poses, "MAX_POSES", 6)
    with pytest.raises(InputError, match="more than the 6 poses"):
        read(bag.path)


@pytest.mark.parametrize("add_poses", [add_tf, add_odometry])
def test_a_missing_mounting_is_announced_and_can_be_given(tmp_path, caplog, add_poses):
    with writing_bag(tmp_path) as bag:
        add_poses(bag)
        add_scans(bag)
    assert_on_the_walls(read(bag.path, mounting=(0.2, -0.1, 0.15, 0, 0, 30)))
    assert "WARNING" not in caplog.text
    assert np.allclose(read(bag.path)[0].sensor_to_robot, np.eye(4))
    assert "does not say where 'laser' is" in caplog.text


def test_ranges_outside_the_lidars_limits_are_no_readings(tmp_path):
    with writing_bag(tmp_path) as bag:
        add_tf(bag)
        bag.scan(START_S, [0, 0.05, 3, 20, np.inf, -np.inf, np.nan], np.arange(7) / 10, frame="base_link")
    assert np.isfinite(read(bag.path)[0].measurement.ranges_m).tolist() == [0, 0, 1, 0, 0, 0, 0]


def png(pixels):
    return cv2.imencode(".png", pixels)[1].tobytes()


def compressed_floats(depth_m, max_depth_m=10.0, quantization=100.0):
    """Encode depth as compressedDepth does: the constants a and b, and then the PNG of a / depth + b."""
    a = quantization * (quantization + 1)
    b = 1 - a / max_depth_m
    inverse = np.where(depth_m > 0.2, a / np.maximum(depth_m, 0.2) + b, 0)
    return struct.pack("<iff", 0, a, b) + png(inverse.round().astype(np.uint16))


@pytest.mark.parametrize(
    "add_image",
    [
        lambda bag: bag.image(START_S, DEPTH_MM),
        lambda bag: bag.image(START_S, DEPTH_MM, "mono16"),
        lambda bag: bag.image(START_S, DEPTH_MM.astype(">u2"), padding=3),
        lambda bag: bag.image(START_S, np.where(DEPTH_MM, DEPTH_MM / 1000, np.inf).astype("f4"), "32FC1"),
        lambda bag: bag.compressed(START_S, bytes(12) + png(DEPTH_MM), "16UC1; compressedDepth"),
        lambda bag: bag.compressed(START_S, compressed_floats(DEPTH_MM / 1000), "32FC1; compressedDepth png"),
        lambda bag: bag.compressed(START_S, png(DEPTH_MM), "16UC1; png compressed", "/camera/depth/image/compressed"),
    ],
)
def test_depth_is_found_among_other_images_and_decoded_to_metres(tmp_path, add_image):
    with writing_bag(tmp_path, "mcap") as bag:
        add_camera(bag)
        add_image(bag)
        bag.image(START_S, DEPTH_MM, "mono16", topic="/camera/ir/image_raw")
        bag.image(START_S, DEPTH_MM.astype("u1"), "mono8", topic="/camera/color/image_raw")
        bag.camera_info(mapper.Intrinsics(50, 50, 80, 60), topic="/camera/color/camera_info", frame="color")
    (reading,) = read(bag.path)
    depth_m = reading.measurement.read_depth_m()
    assert np.allclose(depth_m[DEPTH_MM > 200], DEPTH_MM[DEPTH_MM > 200] / 1000, atol=0.002)
    assert not depth_m[DEPTH_MM == 0].any()
    assert reading.measurement.intrinsics == LENS
    assert np.allclose(reading.sensor_to_robot, OPTICAL_TO_BASE)


def test_a_calibration_is_scaled_to_images_that_were_made_smaller(tmp_path):
    with writing_bag(tmp_path) as bag:
        bag.static("base_link", "optical", OPTICAL_TO_BASE)
        bag.camera_info(mapper.Intrinsics(400, 400, 319.5, 239.5), width=640, height=480)
        add_tf(bag)
        bag.image(START_S, DEPTH_MM)
    assert read(bag.path)[0].measurement.intrinsics == mapper.Intrinsics(100, 100, 79.5, 59.5)


def test_images_that_name_the_cameras_body_get_its_optical_axes(tmp_path, caplog):
    with writing_bag(tmp_path) as bag:
        add_camera(bag)
        bag.static("base_link", "camera_link", transform(0.1, 0, 1))
        bag.image(START_S, DEPTH_MM, frame="camera_link")
    assert np.allclose(read(bag.path)[0].sensor_to_robot, OPTICAL_TO_BASE)
    assert "taken to look along x" in caplog.text
    assert np.allclose(read(bag.path, mounting=(0.1, 0, 1, 0, 0, 0))[0].sensor_to_robot, OPTICAL_TO_BASE)


def test_a_camera_that_cannot_be_used_does_not_keep_the_lidar_from_being_mapped(tmp_path, caplog):
    with writing_bag(tmp_path) as bag:
        add_lidar_robot(bag)
        bag.image(START_S, DEPTH_MM)
    assert_on_the_walls(read(bag.path))
    assert "/camera/depth/image_raw is left out" in caplog.text
    with pytest.raises(InputError, match="no CameraInfo"):
        read(bag.path, depth="/camera/depth/image_raw")


def test_a_choice_of_topics_is_listed_with_the_option_that_makes_it(tmp_path):
    with writing_bag(tmp_path, "sqlite3") as bag:
        bag.static("base_link", "laser", LASER_TO_BASE)
        for topic in ("/front", "/rear"):
            add_scans(bag, topic=topic)
            add_odometry(bag, topic=f"{topic}_wheels")
            bag.image(START_S, DEPTH_MM, topic=f"{topic}_depth")
    with pytest.raises(InputError, match=r"(?s)--scan-topic.*/front .*6 messages.*/rear "):
        read(bag.path)
    with pytest.raises(InputError, match="Did you mean /rear"):
        read(bag.path, scan="/reer")
    with pytest.raises(InputError, match=r"(?s)--depth-topic.*/front_depth.*/rear_depth"):
        read(bag.path, scan="/rear")
    with pytest.raises(InputError, match=r"(?s)--odom-topic.*/front_wheels.*/rear_wheels"):
        read(bag.path, scan="/rear", depth="none")
    assert_on_the_walls(read(bag.path, scan="/rear", depth="none", odom="/front_wheels"))
    assert len(read(bag.path, scan=["/rear", "/front"], depth="none", odom="/front_wheels")) == 12


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([add_tf], r"(?s)no laser scans or depth images.*/tf "),
        ([add_scans], "has no poses"),
        ([add_scans, lambda bag: bag.static("base_link", "laser", LASER_TO_BASE)], "has no poses.*base_link, laser"),
        ([add_tf, lambda bag: bag.scan(12.0, [1, 1], [0, 1])], "same clock"),
        ([add_tf, lambda bag: bag.scan(START_S, [1, 1], [0, np.nan])], "do not give its beams' angles"),
        ([add_camera, lambda bag: bag.image(START_S, DEPTH_MM, frame="elsewhere")], "--mounting"),
        ([add_camera, lambda bag: bag.image(START_S, DEPTH_MM[:60])], "is for images of 160×120"),
        ([add_camera, lambda bag: bag.image(START_S, DEPTH_MM, "32FC1")], "has 38,400 bytes"),
        ([add_camera, lambda bag: bag.compressed(START_S, bytes(99), "16UC1; compressedDepth rvl")], "holds no PNG"),
        ([add_camera, lambda bag: bag.compressed(START_S, png(DEPTH_MM)[:16] + b"\1" * 8, "16UC1")], "it may have"),
    ],
)
def test_a_bag_that_cannot_be_mapped_is_refused_with_the_cause(tmp_path, steps, message):
    with writing_bag(tmp_path) as bag:
        for step in steps:
            step(bag)
    with pytest.raises(InputError, match=message):
        read(bag.path)


@pytest.mark.parametrize("bag_format", BAG_FORMATS)
def test_a_bag_that_is_cut_short_is_refused_with_the_way_to_repair_it(tmp_path, bag_format):
    with writing_bag(tmp_path, bag_format) as bag:
        add_lidar_robot(bag)
    file = bag.path if bag_format == "ros1" else next(bag.path.glob("run*"))
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.raises(InputError, match=r"cannot be read as a bag.*reindex"):
        read(bag.path)


def test_a_ros1_bag_whose_index_would_fill_the_memory_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "MAX_ROS1_MESSAGES", 12)
    with writing_bag(tmp_path) as bag:
        add_lidar_robot(bag)
    with pytest.raises(InputError, match="more than the 12 messages"):
        read(bag.path)


@pytest.mark.parametrize("bag_format", BAG_FORMATS)
def test_nothing_of_a_bags_own_definitions_is_executed(tmp_path, bag_format, monkeypatch):
    with writing_bag(tmp_path, bag_format) as bag:
        bag.definitions["/scan"] = "float32 field_from_the_bag\nstring TEXT=constant_from_the_bag\n"
        add_lidar_robot(bag)
    executed = []
    real_exec = builtins.exec
    monkeypatch.setattr(builtins, "exec", lambda code, *scopes: (executed.append(str(code)), real_exec(code, *scopes)))
    storage._typestore.cache_clear()
    assert_on_the_walls(read(bag.path))
    assert any("angle_increment" in code or "deserialize" in code for code in executed)
    assert not any("from_the_bag" in code for code in executed)
