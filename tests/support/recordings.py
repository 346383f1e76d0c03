"""Synthetic depth recordings of a room with a table, in each of the folder layouts that the mapper reads."""

import json

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

import mapper
from mapper.grid.occupancy import FREE, OCCUPIED, UNKNOWN
from tests.support.worlds import class_at

LENS = mapper.Intrinsics(fx=110, fy=112, cx=81, cy=58)
#: The lowest and the highest corner of each box, in metres in the room's frame, where z is up.
ROOM = np.array([[-1, -2, 0], [4, 1.5, 2.5]])
TABLE = np.array([[2, -1.5, 0], [3.5, 0, 0.75]])
#: A transform from the room's frame into a world in which no axis is vertical.
TILTED_WORLD = np.eye(4)
TILTED_WORLD[:3, :3] = Rotation.from_euler("xyz", [100, 15, 40], degrees=True).as_matrix()
TILTED_WORLD[:3, 3] = [5, -3, 2]

_FRAMES = 12
_OPTICAL_TO_BODY = [[0, 0, 1], [-1, 0, 0], [0, -1, 0]]


def camera_poses(pitch_deg=25):
    """Return the camera-to-room transforms, [12, 4, 4], of a hand-held camera that turns once round."""
    poses = np.tile(np.eye(4), (_FRAMES, 1, 1))
    for index, pose in enumerate(poses):
        yaw_deg = 30 * index
        roll_deg = 5 * (-1) ** index
        body = Rotation.from_euler("ZYX", [yaw_deg, pitch_deg, roll_deg], degrees=True).as_matrix()
        pose[:3, :3] = body @ _OPTICAL_TO_BODY
        pose[:3, 3] = [1 + index / 30, 0.2, 1.3]
    return poses


def depth_from(pose, lens=LENS, table=TABLE):
    """Return the depth image, [120, 160] in metres, from a camera-to-room pose. A fifth of its pixels read 0."""
    v, u = np.mgrid[:120, :160]
    rays = np.dstack([(u - lens.cx) / lens.fx, (v - lens.cy) / lens.fy, np.ones(u.shape)]) @ pose[:3, :3].T + 1e-12

    def depths_of_faces(box):
        return (box[:, None, None] - pose[:3, 3]) / rays

    leaves_room = depths_of_faces(ROOM).max(axis=0).min(axis=2)
    enters_table = depths_of_faces(table).min(axis=0).max(axis=2)
    leaves_table = depths_of_faces(table).max(axis=0).min(axis=2)
    depth = np.where((enters_table > 0) & (enters_table < leaves_table), enters_table, leaves_room)
    return np.where(np.random.default_rng(0).random(depth.shape) > 0.2, depth, 0.0)


def record(folder, layout="list", world=None, pitch_deg=25, lens=LENS):
    """Write a recording of the room, and return its folder.

    Args:
        folder: Where to write.
        layout: "list", "tum", "scannet" or "7scenes".
        world: The transform from the room's frame to the frame of the written poses. The default is the identity.
        pitch_deg: How far the camera looks down.
        lens: The camera's intrinsics. A negative `fy` makes a camera whose y points up.
    """
    (folder / "depth").mkdir(parents=True)
    (folder / "intrinsics.json").write_text(json.dumps(vars(lens)))
    world = np.eye(4) if world is None else world
    flip_y = np.diag([1, np.sign(lens.fy), 1, 1])
    units_per_m = 5000 if layout == "tum" else 1000
    pose_rows = []
    listing = []
    for index, pose in enumerate(camera_poses(pitch_deg)):
        pose = pose @ flip_y
        name = f"frame-{index:06}.depth.png" if layout == "7scenes" else f"depth/{index}.png"
        cv2.imwrite(str(folder / name), (depth_from(pose, lens) * units_per_m).astype(np.uint16))
        # A camera whose y points up is left-handed, and so is the world in which its poses are rotations.
        pose = world @ flip_y @ pose
        pose_rows.append([*pose[:3, 3], *Rotation.from_matrix(pose[:3, :3]).as_quat()])
        listing.append(f"{1000.003 + index} {name}")
        if layout in ("scannet", "7scenes"):
            (folder / "pose").mkdir(exist_ok=True)
            np.savetxt(folder / (f"pose/{index}.txt" if layout == "scannet" else f"frame-{index:06}.pose.txt"), pose)
    if layout == "list":
        np.savetxt(folder / "pose.txt", pose_rows, "%.7f")
    if layout == "tum":
        (folder / "depth.txt").write_text("# depth maps\n" + "\n".join(listing))
        stamped_rows = np.column_stack([1000 + np.arange(_FRAMES), pose_rows])
        np.savetxt(folder / "groundtruth.txt", stamped_rows[::-1], header="ground truth")
    if layout == "7scenes":
        (folder / "intrinsics.json").unlink()
        np.savetxt(folder / "camera-intrinsics.txt", [[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1]])
    return folder


def assert_shows_the_room(occupancy_map, room_to_map):
    """Assert that a map has the walls and the table occupied, the floor free, and the outside unknown."""

    def classes_near(x, y):
        x, y = (room_to_map @ [x, y, 0, 1])[:2]
        return {class_at(occupancy_map, x + dx, y + dy) for dx in (-0.04, 0, 0.04) for dy in (-0.04, 0, 0.04)}

    assert all(OCCUPIED in classes_near(*point) for point in [(4, 1), (-1, -1), (0, 1.5), (0, -2), (2.3, -0.4)])
    assert all(classes_near(*point) == {FREE} for point in [(1.3, 0.6), (3, 0.8), (-0.5, -1.5), (1.7, -1)])
    assert all(classes_near(*point) == {UNKNOWN} for point in [(4.3, 1), (0, 1.8)])
