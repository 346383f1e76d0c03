"""`MapBuilder` copes with what real recordings hold: rolled cameras, drift in height, shiny floors and odd scans."""

from types import SimpleNamespace

import numpy as np
import pytest

from mapper import Intrinsics, MapBuilder
from mapper.errors import InputError
from mapper.grid.occupancy import FREE, OCCUPIED, UNKNOWN
from mapper.recordings.floor import find_floor
from mapper.sensors.camera import Camera
from tests.support.boxes import Robot, box, classes_in, depth_image, ground, optical_pose, scan, walls

CAMERA = Camera(width=96, height=72, hfov_deg=90, mount_height_m=1.0, pitch_down_deg=20)
LENS = Intrinsics(fx=48, fy=48, cx=47.5, cy=35.5)
WALLS = walls((-2, 4), (-2, 2))
ROOM = [ground(), *WALLS]
TURN = [(0.3, 0.1, yaw) for yaw in np.arange(12) * np.pi / 6]


def test_the_builder_draws_the_map_that_an_agent_does():
    world = [*ROOM, box((2, 3), (-1, 0), (0, 0.6))]
    builder = MapBuilder(LENS, max_depth_m=10)
    robot = Robot(CAMERA)
    for pose in TURN:
        builder.add(depth_image(world, pose, CAMERA), optical_pose(pose, CAMERA))
        robot.look(world, pose)
    built, expected = (classes_in(made, (-3, 5), (-3, 3)) for made in (builder.map, robot.map))
    assert (built != expected).sum() < 10


@pytest.mark.parametrize("roll_deg", [20, 90, 180])
def test_a_rolled_camera_maps_the_same_wall(roll_deg):
    builder = MapBuilder(LENS)
    builder.add(depth_image(ROOM, (0, 0, 0), CAMERA, roll_deg=roll_deg), optical_pose((0, 0, 0), CAMERA, roll_deg))
    assert (classes_in(builder.map, (1.5, 3.95), (-0.5, 0.5)) == FREE).all()
    assert (classes_in(builder.map, (4, 4.05), (-1.5, 1.5)) == OCCUPIED).all()


@pytest.mark.parametrize(
    "errors_m",
    [np.linspace(0, 0.6, 12), np.linspace(0.3, -0.4, 12), np.repeat([0, 0.5], 6)],
    ids=["rising", "sinking", "jumping"],
)
def test_drift_in_height_makes_neither_walls_nor_drops(errors_m):
    builder = MapBuilder(LENS)
    for pose, error_m in zip(TURN, errors_m):
        camera_to_world = optical_pose(pose, CAMERA)
        camera_to_world[2, 3] += error_m
        builder.add(depth_image(ROOM, pose, CAMERA), camera_to_world)
    assert (classes_in(builder.map, (-1.85, 3.85), (-1.85, 1.85)) == FREE).all()


def test_a_table_that_fills_the_view_is_not_taken_for_drift():
    world = [*ROOM, box((0.5, 3.9), (-1.9, 1.9), (0, 0.6))]
    builder = MapBuilder(LENS)
    for pose in [(0, 0, np.pi), (0.3, 0, 0)]:
        builder.add(depth_image(world, pose, CAMERA), optical_pose(pose, CAMERA))
    assert (classes_in(builder.map, (0.8, 1.5), (-0.2, 0.2)) == OCCUPIED).all()


@pytest.mark.parametrize("shines", ["at random", "at flat angles"])
def test_a_shiny_floor_is_found_and_stays_free(shines):
    rng = np.random.default_rng(0)
    mirrored_room = [ground(level_m=-2.5), *walls((-2, 4), (-2, 2), z=(-2.5, 2.5))]
    poses = TURN + [(2, 0, yaw) for _, _, yaw in TURN]
    images = []
    for pose in poses:
        true_m = depth_image(ROOM, pose, CAMERA)
        is_mirror = rng.random(true_m.shape) < 0.3 if shines == "at random" else true_m > 2.8
        images.append(np.where(is_mirror, depth_image(mirrored_room, pose, CAMERA), true_m))
    transforms = np.array([optical_pose(pose, CAMERA) for pose in poses])
    floor = find_floor(SimpleNamespace(intrinsics=LENS, poses=transforms, depth_m=images.__getitem__), 6.0)
    assert floor.level_m == pytest.approx(0, abs=0.02)
    assert floor.up == pytest.approx((0, 0, 1), abs=0.01)

    builder = MapBuilder(LENS, floor)
    for image, transform in zip(images, transforms):
        builder.add(image, transform)
    classes = classes_in(builder.map, (-1.8, 3.8), (-1.8, 1.8))
    assert (classes == FREE).mean() > 0.9
    assert (classes == OCCUPIED).mean() < 0.02


def test_a_scan_without_any_echo_adds_nothing():
    builder = MapBuilder()
    builder.add_scan(np.full(90, np.inf), np.radians(np.arange(90)), (0, 0, 0))
    assert (builder.map.cells == UNKNOWN).all()


def test_a_scan_may_have_any_bearings_in_any_order():
    bearings = np.random.default_rng(0).permutation(np.radians(np.r_[100:200, 230:300]))
    ranges_m = scan(WALLS, (1, 0, 0), bearings)
    ranges_m[np.abs(bearings - np.radians(150)) < 0.1] = np.nan
    builder = MapBuilder()
    builder.add_scan(ranges_m, bearings, (1, 0, 0))
    made = builder.map
    assert (classes_in(made, (-2.05, -2), (-0.5, 0.5)) == OCCUPIED).all()
    assert (classes_in(made, (0.8, 1.2), (-1.95, -1)) == FREE).all()
    for degrees in (0, 150, 215):
        x, y = 1 + 1.5 * np.cos(np.radians(degrees)), 1.5 * np.sin(np.radians(degrees))
        assert (classes_in(made, (x, x + 0.05), (y, y + 0.05)) == UNKNOWN).all()


@pytest.mark.parametrize(
    ("ranges_m", "bearings", "pose", "message"),
    [
        ([1, 2], [0], (0, 0, 0), "one bearing for each range"),
        ([], [], (0, 0, 0), "one bearing for each range"),
        ([1, 2], [0, 90], (0, 0, 0), "radians"),
        ([1, 2], [0, 1], (0, np.nan, 0), "three finite numbers"),
        ([1, 2], [0, 1], (1e6, 1e6, 0), "in metres"),
    ],
)
def test_a_bad_scan_is_refused_and_the_map_is_kept(ranges_m, bearings, pose, message):
    builder = MapBuilder()
    builder.add_scan([1, 1, 1], [0, 0.1, 0.2], (0, 0, 0))
    before = builder.map.cells
    with pytest.raises(InputError, match=message):
        builder.add_scan(ranges_m, bearings, pose)
    assert (builder.map.cells == before).all()


def test_a_builder_without_intrinsics_refuses_an_image():
    with pytest.raises(InputError, match="only scans"):
        MapBuilder().add(np.ones((4, 4)), np.eye(4))
