"""`explore scene --view`, in a mesh and in a floor plan."""

import os

import numpy as np
import pytest
from PIL import Image

from exploration.cli import main
from mapper.io.ros_map import write_ros_map

# A room of 6 × 5 × 3 m whose floor is at z = 2. The wall at x = 6 has a texture.
ROOM_OBJ = """mtllib room.mtl
v 0 0 2\nv 6 0 2\nv 6 5 2\nv 0 5 2\nv 0 0 5\nv 6 0 5\nv 6 5 5\nv 0 5 5
vt 0 0\nvt 1 0\nvt 1 1\nvt 0 1
usemtl plain
f 1 2 3 4\nf 8 7 6 5\nf 1 5 6 2\nf 4 3 7 8\nf 1 4 8 5
usemtl poster
f 3/1 2/2 6/3 7/4
"""
ROOM_MTL = "newmtl plain\nKd 0.5 0.5 0.5\nnewmtl poster\nKd 1 1 1\nmap_Kd poster.png\n"
RED, GREEN, BLUE = range(3)


def view(scene, stance, *words):
    out = scene.parent / "view"
    assert main(["scene", str(scene), "--view", *stance.split(), "--out", str(out), *words]) == 0
    return np.load(out / "depth.npy"), np.array(Image.open(out / "rgb.png"))


@pytest.fixture
def plan(tmp_path):
    """A room that reaches from -1 to 2 m along x, and from 10 to 14 m along y, in a map that is turned by 90°."""
    free = np.pad(np.ones((60, 80), bool), 10)
    write_ros_map(tmp_path / "plan.yaml", free, ~free, 0.05, np.array([2.5, 9.5, np.pi / 2]))
    return tmp_path / "plan.yaml"


def test_the_view_of_a_mesh_shows_its_texture_as_that_is_at_present(tmp_path):
    room = tmp_path / "room.obj"
    room.write_text(ROOM_OBJ)
    (tmp_path / "room.mtl").write_text(ROOM_MTL)
    keys = ["MESH.UP", "z", "MESH.UNIT_M", "1"]
    for top_left in (RED, GREEN):
        poster = np.full((16, 16, 3), [0, 0, 255], np.uint8)
        poster[:8, :8] = 255 * np.eye(3)[top_left]
        Image.fromarray(poster).save(tmp_path / "poster.png")
        os.utime(tmp_path / "poster.png", (top_left, top_left))
        depth_m, rgb = view(room, "3 2.5 2 0", *keys)
        assert rgb[[45, 45, 80], [40, 90, 40]].argmax(axis=1).tolist() == [top_left, BLUE, BLUE]
    assert depth_m.dtype == np.float32
    assert depth_m[[0, 64, 127], 64] == pytest.approx([1.75 * 64 / 63.5, 3, 1.25 * 64 / 63.5], abs=1e-3)

    depth_m, rgb = view(room, "3 1 2 90", *keys, "CAMERA.WIDTH", "40", "CAMERA.HEIGHT", "30")
    assert rgb.shape == (30, 40, 3)
    assert depth_m[15, 20] == pytest.approx(4)


def test_the_view_of_a_floor_plan_is_from_a_pose_in_the_maps_own_frame(plan):
    for yaw_deg, wall_m in [(0, 2.5), (90, 3), (180, 0.5), (-90, 1)]:
        depth_m, rgb = view(plan, f"-0.5 11 0 {yaw_deg}")
        assert depth_m[64, 64] == pytest.approx(wall_m, abs=1e-3)
        assert rgb.std() > 1


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--view 0 11 0 0", "go together"),
        ("--out OUT", "go together"),
        ("--view 50 11 0 0 --out OUT", "no free floor at (50, 11)"),
        ("--view 2.1 11 0 0 --out OUT", "no free floor at (2.1, 11)"),
        ("--view 0 11 3 0 --out OUT", "Z must be 0"),
        ("--view 0 11 0 nan --out OUT", "four numbers"),
    ],
)
def test_a_view_that_cannot_be_rendered_is_refused(plan, capsys, words, cause):
    out = plan.parent / "view"
    assert main(["scene", str(plan), *(str(out) if word == "OUT" else word for word in words.split())]) == 2
    assert cause in capsys.readouterr().err
    assert not out.exists()


def test_a_view_replaces_no_file_of_the_users(plan):
    (plan.parent / "rgb.png").write_text("mine")
    assert main(["scene", str(plan), "--view", "0", "11", "0", "0", "--out", str(plan.parent)]) == 2
    assert (plan.parent / "rgb.png").read_text() == "mine"
    assert not (plan.parent / "depth.npy").exists()
