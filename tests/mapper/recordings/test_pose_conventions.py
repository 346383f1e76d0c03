"""Poses in another program's convention are refused by name, and right ones pass however rough the recording is."""

import re
import shutil

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import mapper
from exploration.cli import main
from mapper.errors import InputError
from mapper.recordings.agreement import check_agreement
from mapper.recordings.layouts import read_recording
from tests.support.recordings import (
    LENS,
    TILTED_WORLD,
    assert_shows_the_room,
    camera_poses,
    depth_from,
    record,
)
from tests.support.worlds import DATA, needs_data

CONVENTIONS = [
    {"camera_axes": "opengl"},
    {"camera_axes": "ros-body"},
    {"camera_axes": "unity"},
    {"quaternion_order": "wxyz"},
    {"pose_direction": "world-to-camera"},
    {"camera_axes": "opengl", "quaternion_order": "wxyz"},
    {"quaternion_order": "wxyz", "pose_direction": "world-to-camera"},
    {"camera_axes": "opengl", "quaternion_order": "wxyz", "pose_direction": "world-to-camera"},
]


def write_poses(folder, poses, camera_axes="opencv", quaternion_order="xyzw", pose_direction="camera-to-world"):
    """Write pose.txt as a program with this convention would."""
    right, down, forward = poses[:, :3, :3].transpose(2, 0, 1)
    axes = {
        "opencv": [right, down, forward],
        "opengl": [right, -down, -forward],
        "ros-body": [forward, -right, -down],
        "unity": [right, -down, forward],
    }
    world_signs = np.array([1, -1, 1] if camera_axes == "unity" else [1, 1, 1])  # Unity's world is left-handed too
    rotations = Rotation.from_matrix(np.stack([axis * world_signs for axis in axes[camera_axes]], axis=2))
    positions = poses[:, :3, 3] * world_signs
    if pose_direction == "world-to-camera":
        rotations = rotations.inv()
        positions = -rotations.apply(positions)
    quaternions = rotations.as_quat()[:, ["xyzw".index(part) for part in quaternion_order]]
    np.savetxt(folder / "pose.txt", np.hstack([positions, quaternions]))


def check(folder):
    check_agreement(read_recording(folder), folder, max_depth_m=6.0)


def advised_keywords(error):
    return dict(re.findall(r'(\w+)="([\w-]+)"', str(error.value).splitlines()[0]))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return record(tmp_path_factory.mktemp("recording"))


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "recording")


@pytest.mark.parametrize("convention", CONVENTIONS, ids=lambda convention: " ".join(convention.values()))
def test_another_convention_is_refused_by_name_and_its_option_gives_the_room(folder, convention):
    write_poses(folder, camera_poses(), **convention)
    with pytest.raises(InputError, match="do not agree") as error:
        mapper.map_recording(folder)
    assert advised_keywords(error) == convention
    assert_shows_the_room(mapper.map_recording(folder, up=(0, 0, 1), floor_m=0, **convention).map, np.eye(4))


def test_the_options_that_the_command_advises_work(folder, tmp_path, capsys):
    write_poses(folder, TILTED_WORLD @ camera_poses(), **CONVENTIONS[-1])
    words = ["map", str(folder), "--out", str(tmp_path / "out")]
    assert main(words) == 2
    assert not (tmp_path / "out/map.yaml").exists()
    advised = re.search(r"Give (.*?) \(in Python", capsys.readouterr().err)[1]
    assert main([*words, *advised.split()]) == 0
    assert "1.30 to 1.30 m above the floor" in capsys.readouterr().out


def test_a_wrong_option_for_right_poses_is_refused(folder):
    with pytest.raises(InputError, match="Give --camera-axes opencv "):
        mapper.map_recording(folder, camera_axes="opengl")
    with pytest.raises(InputError, match="camera_axes must be one of opencv"):
        mapper.map_recording(folder, camera_axes="blender")


def test_inverted_matrices_are_named_and_have_no_quaternion_order(tmp_path):
    for file in (record(tmp_path, "scannet") / "pose").iterdir():
        np.savetxt(file, np.linalg.inv(np.loadtxt(file)))
    with pytest.raises(InputError, match="Give --pose-direction world-to-camera "):
        mapper.map_recording(tmp_path)
    with pytest.raises(InputError, match="matrices"):
        mapper.map_recording(tmp_path, quaternion_order="wxyz")


@pytest.mark.parametrize("heading", ["tx ty tz qw qx qy qz", "tx ty tz qx qy qz qw"])
def test_the_quaternion_order_overrules_a_wrong_heading_and_repeats_a_right_one(folder, heading):
    write_poses(folder, camera_poses(), quaternion_order="wxyz")
    (folder / "pose.txt").write_text(f"# {heading}\n" + (folder / "pose.txt").read_text())
    assert_shows_the_room(mapper.map_recording(folder, up=(0, 0, 1), floor_m=0, quaternion_order="wxyz").map, np.eye(4))


def test_positions_in_millimetres_are_named(folder):
    poses = camera_poses()
    poses[:, :3, 3] *= 1000
    write_poses(folder, poses)
    with pytest.raises(InputError, match="positions are in millimetres"):
        mapper.map_recording(folder)


def write_frames(folder, depths_m, poses):
    shutil.rmtree(folder / "depth")
    (folder / "depth").mkdir()
    for index, depth_m in enumerate(depths_m):
        cv2.imwrite(str(folder / f"depth/{index}.pgm"), (depth_m * 1000).astype(np.uint16))
    write_poses(folder, poses)


def test_a_wrong_depth_unit_is_named(folder):
    poses = camera_poses()[[0] * 6]
    poses[:, 0, 3] = np.linspace(-0.5, 1.5, 6)
    write_frames(folder, [depth_from(pose) for pose in poses], poses)
    with pytest.raises(InputError, match="Give --depth-units 1000 "):
        mapper.map_recording(folder, units_per_m=5000)


def test_frames_that_fit_no_convention_are_refused_unless_they_are_trusted(folder):
    poses = camera_poses(pitch_deg=0)
    write_frames(folder, [depth_from(pose) * (1 + index % 2) for index, pose in enumerate(poses)], poses)
    with pytest.raises(InputError, match=r"contradict each other.*--trust-poses"):
        mapper.map_recording(folder)
    assert len(mapper.map_recording(folder, up=(0, 0, 1), floor_m=0, trust_poses=True).path) == 12


@pytest.mark.parametrize("frames", [[0], [0, 0, 0], [0, 1], [0, 2, 4], [0, 6], range(12)], ids=str)
def test_right_poses_pass_with_drift_noise_and_people(folder, frames):
    rng = np.random.default_rng(0)
    poses = camera_poses()[list(frames)]
    depths_m = []
    for index, pose in enumerate(poses):
        depth_m = depth_from(pose)
        if index % 2:
            left = rng.integers(120)
            depth_m[:, left : left + 40] = 0.8  # someone hides a quarter of the view
        depths_m.append(depth_m * rng.normal(1, 0.02, depth_m.shape))
        pose[:3, :3] = Rotation.from_euler("z", index, degrees=True).as_matrix() @ pose[:3, :3]
        pose[:3, 3] += 0.02 * index
    write_frames(folder, depths_m, poses)
    assert len(mapper.map_recording(folder, up=(0, 0, 1), floor_m=0).path) == len(poses)


def test_frames_that_share_no_view_are_said_to_be_unchecked(folder, caplog):
    poses = camera_poses()[[0, 6]]
    write_frames(folder, [depth_from(pose) for pose in poses], poses)
    check(folder)
    assert "could not be checked" in caplog.text


def test_blank_frames_are_counted(folder, caplog):
    for index in (3, 7):
        cv2.imwrite(str(folder / f"depth/{index}.png"), np.zeros((120, 160), np.uint16))
    assert len(mapper.map_recording(folder).path) == 10
    assert re.search(r"2 of 12 frames are blank.* 3\.png", caplog.text)


def test_the_builder_announces_blank_frames_once(caplog):
    builder = mapper.MapBuilder(LENS)
    for _ in range(3):
        builder.add(np.zeros((120, 160)), camera_poses()[0])
    assert builder.blank_frames == 3
    assert caplog.text.count("no reading") == 1


@needs_data
def test_every_convention_is_recognised_in_the_kinects_frames(tmp_path):
    source = DATA / "rgbd/kinect_slambook"
    (tmp_path / "depth").symlink_to(source / "depth")
    shutil.copy(source / "intrinsics.json", tmp_path)
    for convention in CONVENTIONS:
        write_poses(tmp_path, read_recording(source).poses, **convention)
        with pytest.raises(InputError) as error:
            check(tmp_path)
        assert advised_keywords(error) == convention
