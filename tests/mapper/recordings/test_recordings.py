"""Recordings in every layout give the map of the room, and damaged ones are refused with the cause."""

import cv2
import numpy as np
import pytest

import mapper
from exploration.cli import main
from mapper.errors import InputError
from mapper.grid.occupancy import FREE, OCCUPIED
from mapper.io.ros_map import read_ros_map
from mapper.recordings.layouts import read_recording
from tests.support.recordings import LENS, TILTED_WORLD, assert_shows_the_room, camera_poses, depth_from, record
from tests.support.worlds import DATA, class_at, needs_data


def test_a_map_in_a_few_lines(tmp_path):
    builder = mapper.MapBuilder(LENS)
    for pose in camera_poses():
        builder.add(depth_from(pose), pose)
    builder.map.save(tmp_path / "map.yaml")
    assert_shows_the_room(builder.map, np.eye(4))
    assert 12 < read_ros_map(tmp_path / "map.yaml").free.sum() * 0.05**2 < 5 * 3.5 - 1.5**2


@pytest.mark.parametrize(("layout", "pitch_deg"), [("list", 25), ("tum", 10), ("scannet", 45), ("7scenes", 25)])
def test_every_layout_gives_the_room_and_its_floor_in_a_world_at_any_angle(tmp_path, layout, pitch_deg):
    result = mapper.map_recording(record(tmp_path, layout, TILTED_WORLD, pitch_deg))
    assert np.allclose(result.floor.up, TILTED_WORLD[:3, 2], atol=0.005)
    assert np.allclose(result.path[:, 2], 1.3, atol=0.01)
    assert_shows_the_room(result.map, result.floor.world_to_map() @ TILTED_WORLD)


def test_a_negative_fy_gives_the_same_map_and_not_its_mirror_image(tmp_path):
    plain = mapper.map_recording(record(tmp_path / "a"))
    flipped = mapper.map_recording(record(tmp_path / "b", lens=mapper.Intrinsics(110, -112, 81, 58)))
    assert_shows_the_room(plain.map, np.eye(4))
    assert_shows_the_room(flipped.map, np.eye(4))


def test_a_floor_that_is_given_is_not_looked_for(tmp_path):
    assert np.allclose(mapper.map_recording(record(tmp_path), up=(0, 0, 1), floor_m=0.1).path[:, 2], 1.2)
    assert mapper.map_recording(tmp_path, up=(0, 0, 1)).floor.level_m == pytest.approx(0, abs=0.005)


def test_wrong_units_are_refused_and_foreign_intrinsics_can_be_replaced(tmp_path):
    (record(tmp_path) / "intrinsics.json").write_text('{"intrinsic_matrix": []}')
    assert len(mapper.map_recording(tmp_path, LENS).path) == 12
    with pytest.raises(InputError, match="must be in metres"):
        mapper.map_recording(tmp_path, LENS, units_per_m=0.001, up=np.array([0, 0, 1]), floor_m=0)


def test_something_that_passes_by_leaves_no_mark():
    builder = mapper.MapBuilder(LENS)
    pose = camera_poses()[0]
    builder.add(depth_from(pose, table=np.array([[2.5, 0.4, 0], [2.8, 0.8, 1.7]])), pose)
    assert OCCUPIED in {class_at(builder.map, x, 0.6) for x in (2.48, 2.52)}
    for _ in range(3):
        builder.add(depth_from(pose), pose)
    assert {class_at(builder.map, x, 0.6) for x in (2.48, 2.52)} == {FREE}


def test_frames_on_another_storey_are_left_out_with_a_warning(tmp_path, caplog):
    rows = np.loadtxt(record(tmp_path) / "pose.txt")
    rows[8:, 2] += 3
    np.savetxt(tmp_path / "pose.txt", rows)
    assert np.allclose(mapper.map_recording(tmp_path).path[:, 2], [1.3] * 8, atol=0.01)
    assert "another storey" in caplog.text


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"),
        lambda text: "tx,ty,tz,qx,qy,qz,qw\n" + text.replace(" ", ", "),
        lambda text: (
            "Frame;X;Y;Z;QX;QY;QZ;QW\n" + "".join(f"7 {line}\n" for line in text.splitlines()).replace(" ", ";")
        ),
        lambda text: (
            "image,x,y,z,qx,qy,qz,qw,state\n"
            + "".join(f"depth/a.png {line} tracked\n" for line in text.splitlines()).replace(" ", ",")
        ),
        lambda text: "# each row is tx ty tz qx qy qz qw as usual\n" + text,
        lambda text: "My poses\n# made on Monday\n" + text.replace(" ", "\t").replace("\n", " # a frame\n"),
        lambda text: (
            "# format: q_w x [m] y [m] z [m] q_x q_y q_z\n"
            + "\n".join(" ".join(np.roll(line.split(), 1)) for line in text.splitlines())
        ),
    ],
)
def test_a_pose_list_reads_the_same_however_it_was_saved(tmp_path, rewrite):
    path = record(tmp_path) / "pose.txt"
    path.write_bytes(rewrite(path.read_text()).encode())
    assert np.allclose(read_recording(tmp_path).poses, camera_poses(), atol=1e-5)


@pytest.mark.parametrize(
    "heading",
    [
        "pos_x,pos_y,pos_z,quat_w,quat_x,quat_y,quat_z",
        ",".join([*(f"pose.position.{axis}" for axis in "xyz"), *(f"pose.orientation.{axis}" for axis in "wxyz")]),
        "x y z w x y z",
        "tx ty tz rw rx ry rz",
        "#p_RS_R_x [m],p_RS_R_y [m],p_RS_R_z [m],q_RS_w [],q_RS_x [],q_RS_y [],q_RS_z []",
    ],
)
def test_a_heading_that_puts_w_first_is_followed_however_it_spells_that(tmp_path, heading):
    path = record(tmp_path) / "pose.txt"
    np.savetxt(path, np.loadtxt(path)[:, [0, 1, 2, 6, 3, 4, 5]], delimiter=",", header=heading, comments="")
    assert np.allclose(read_recording(tmp_path).poses, camera_poses(), atol=1e-5)


def test_frames_without_a_pose_are_left_out_and_counted(tmp_path, caplog):
    np.savetxt(record(tmp_path, "scannet") / "pose/3.txt", np.full((4, 4), -np.inf))
    assert len(read_recording(tmp_path).files) == 11
    assert "1 of 12 frames have no pose" in caplog.text


@pytest.mark.parametrize(
    ("layout", "file", "content", "message"),
    [
        ("list", "depth/3.png", None, "12 poses, but there are 11 depth images"),
        ("tum", "depth/3.png", None, r"line 5: .*3\.png is missing"),
        ("tum", "groundtruth.txt", "5 0 0 0 0 0 0 1", "same clock"),
        ("scannet", "pose/3.txt", None, r"3\.png has no pose file"),
        ("scannet", "pose/3.txt", "1 0 0 0 0 1 0 0 0 0 1 0 4 5 6 1", "last column"),
        ("list", "pose.txt", "a b c qw qx qy qz\n0 0 0 1 0 0 0", "puts qw first"),
        ("list", "pose.txt", "x y z q0 q1 q2 q3\n0 0 0 1 0 0 0", "puts qw first"),
        ("list", "pose.txt", "N/A 0 0 0 0 0 1", "line 1: expected numbers"),
        ("list", "pose.txt", "frame,x,y,z,qx,qy,qz,qw\n0,1,2,3,0,0,0,1\n1,,2,3,0,0,0,1", "line 3.*not 7 values"),
        ("list", "pose.txt", None, "no poses"),
        ("list", "pose.txt", "0,5 0 0 0 0 0 1", "line 1.*decimal points"),
        ("list", "pose.txt", "0 0 0 1 5 2 3", "unit quaternion"),
        ("list", "intrinsics.json", None, "--intrinsics"),
        ("list", "intrinsics.json", '{"fx": 525, "fy": 525, "cx": 320, "cy": 240}', "160×120.*another resolution"),
        ("list", "depth/3.png", np.zeros((120, 160), np.uint8), r"3\.png: not a whole 16-bit"),
        ("list", "depth/3.png", np.zeros((121, 160), np.uint16), r"3\.png is \(121, 160\)"),
    ],
)
def test_missing_and_mismatched_frames_are_refused_with_their_cause(tmp_path, layout, file, content, message):
    path = record(tmp_path, layout) / file
    path.unlink()
    if isinstance(content, str):
        path.write_text(content)
    elif content is not None:
        cv2.imwrite(str(path), content)
    with pytest.raises(InputError, match=message):
        mapper.map_recording(tmp_path)


def test_the_command_writes_a_map_and_a_picture_and_spares_another_map(tmp_path):
    out = ["--out", str(tmp_path / "out"), "--resolution", "0.1"]
    first = record(tmp_path / "a")
    second = record(tmp_path / "b")
    assert main(["map", str(first), *out]) == 0
    assert main(["map", str(first), *out]) == 0
    assert main(["map", str(second), *out]) == 2
    assert read_ros_map(tmp_path / "out/map.yaml").resolution_m == 0.1
    assert cv2.imread(str(tmp_path / "out/map.png")).std() > 10


@needs_data
def test_the_kinects_frames_agree_on_floor_and_walls():
    folder = DATA / "rgbd/kinect_slambook"
    recording = read_recording(folder)
    floor = mapper.map_recording(folder).floor
    maps = []
    for index, pose in enumerate(recording.poses):
        heights = recording.intrinsics.points(recording.depth_m(index), floor.world_to_map() @ pose, 4)[..., 2]
        assert abs(np.median(heights[heights < 0.15])) < 0.03
        builder = mapper.MapBuilder(recording.intrinsics, floor)
        builder.add(recording.depth_m(index), pose)
        maps.append(builder.map.resampled(np.array([-200, -200, 200, 200]), 0.05).cells)
    for index, cells in enumerate(maps):
        others = np.array(maps[:index] + maps[index + 1 :])
        near_a_wall = cv2.dilate((others == OCCUPIED).any(axis=0).astype(np.uint8), np.ones((5, 5), np.uint8))
        assert near_a_wall[(cells == OCCUPIED) & others.any(axis=0)].mean() > 0.9
