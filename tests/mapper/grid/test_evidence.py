"""Rays map the sensor's whole range, and what is on the map follows the weight of the evidence."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from mapper.frames import crop_to_window
from mapper.grid.occupancy import FREE, OCCUPIED, UNKNOWN
from mapper.sensors.camera import Camera
from mapper.sensors.lidar import Lidar
from tests.support.boxes import Robot, box, classes_in, ground, walls

ROOM = [ground(), *walls((-2, 8), (-3, 3))]
CAMERAS = {
    "level": Camera(),
    "pitched": Camera(width=160, height=120, hfov_deg=70, mount_height_m=1.0, pitch_down_deg=20),
    "pitched up": Camera(mount_height_m=0.4, pitch_down_deg=-10),
    "above the band": Camera(mount_height_m=1.9, pitch_down_deg=10),
    "below the band": Camera(mount_height_m=0.08),
}
every_camera = pytest.mark.parametrize("camera", CAMERAS.values(), ids=CAMERAS)
both_sensors = pytest.mark.parametrize("sensor", [{"camera": Camera()}, {"lidar": Lidar()}], ids=["camera", "lidar"])


def all_are(kind, robot, x, y):
    return (classes_in(robot.map, x, y) == kind).all()


def any_is(kind, robot, x, y):
    return (classes_in(robot.map, x, y) == kind).any()


def table(x, y, top_m=0.74, leg_m=0.03):
    """Return a thin top on four thin legs."""
    legs = [box((a, a + leg_m), (b, b + leg_m), (0, top_m)) for a in (x[0], x[1] - leg_m) for b in (y[0], y[1] - leg_m)]
    return [box(x, y, (top_m - 0.02, top_m)), *legs]


@every_camera
def test_one_frame_maps_the_room_up_to_a_far_wall_without_gaps(camera):
    robot = Robot(camera)
    robot.look(ROOM)
    assert all_are(FREE, robot, (0.5, 8), (-0.25, 0.25))
    assert all_are(FREE, robot, (4.5, 7.9), (-2.5, 2.5))
    assert all_are(OCCUPIED, robot, (8, 8.05), (-2.8, 2.8))
    assert all_are(UNKNOWN, robot, (8.1, 10), (-4, 4))


def test_a_camera_that_looks_straight_down_maps_all_round():
    robot = Robot(Camera(pitch_down_deg=90))
    robot.look([ground(), box((-0.8, -0.5), (-0.3, 0.3), (0, 0.4))])
    assert all_are(FREE, robot, (-0.4, 1), (-1, 1))
    assert all_are(OCCUPIED, robot, (-0.75, -0.55), (-0.25, 0.25))


def test_a_wall_is_found_though_its_pixels_straddle_a_vacuum_cleaners_band():
    robot = Robot(Camera(mount_height_m=0.08), band_m=(0.04, 0.1))
    robot.look([*ROOM, box((2, 3), (-1, 1), (0.3, 0.5)), box((1, 1.2), (0.4, 0.6), (0, 0.06))])
    assert all_are(OCCUPIED, robot, (8, 8.05), (-1, 1))
    assert all_are(FREE, robot, (2, 3), (-0.3, 0.3))
    assert any_is(OCCUPIED, robot, (1, 1.1), (0.4, 0.6))


def test_a_lidar_maps_thirty_metres_all_round():
    robot = Robot(lidar=Lidar(width=720, max_depth_m=30))
    robot.look(walls((-25, 100), (-10, 10)), (0, 0, 0.3))
    assert all_are(FREE, robot, (-20, 28), (-7, 7))
    assert all_are(OCCUPIED, robot, (-25.05, -25), (-9, 9))
    assert all_are(UNKNOWN, robot, (30.05, 31), (-7, 7))


@both_sensors
def test_nothing_is_mapped_beyond_the_range_that_is_asked_for(sensor):
    robot = Robot(**sensor, range_m=4)
    robot.look(ROOM)
    assert robot.mapper.range_m == 4
    assert all_are(FREE, robot, (1, 3.9), (-0.5, 0.5))
    assert all_are(UNKNOWN, robot, (4.05, 9), (-4, 4))


@both_sensors
def test_the_window_holds_the_changed_cells_and_little_else(sensor):
    robot = Robot(**sensor)
    robot.look(ROOM)
    grids = robot.state.grids
    before = grids.layers[0].copy()
    window = robot.look([*ROOM, box((2, 2.3), (0, 0.3))]).windows[0]
    has_changed = (grids.layers[0] != before).any(axis=0)
    assert crop_to_window(has_changed, grids.extents[0], window).sum() == has_changed.sum() > 0
    assert (np.abs(window) < 50).all()


@every_camera
@pytest.mark.parametrize("distance_m", [1.0, 2.5, 6.0])
def test_a_person_is_on_the_map_at_once_and_leaves_no_mark(camera, distance_m):
    robot = Robot(camera)
    x = (distance_m, distance_m + 0.3)
    person = [box(x, (-0.2, 0.2), (0, 1.75)), box(x, (-0.3, 0.3), (0.9, 1.45))]
    robot.look(ROOM + person)
    assert all_are(OCCUPIED, robot, (distance_m, distance_m + 0.05), (-0.15, 0.15))
    robot.look(ROOM + person, times=10)
    robot.look(ROOM, times=6)
    assert all_are(FREE, robot, (distance_m - 0.1, distance_m + 0.4), (-0.4, 0.4))


@both_sensors
def test_a_person_leaves_no_mark_where_there_is_no_wall_within_range(sensor):
    robot = Robot(**sensor)
    robot.look([ground(), box((3, 3.3), (-0.2, 0.2), (0, 1.75))], times=3)
    robot.look([ground()], times=6)
    assert all_are(FREE, robot, (2.9, 3.4), (-0.4, 0.4))


def test_specks_leave_no_mark():
    rng = np.random.default_rng(0)

    def add_speck(depth_m):
        row, column = rng.integers(2, 124, 2)
        depth_m[row : row + 2, column : column + 2] = rng.uniform(0.5, 1.9)
        return depth_m

    robot = Robot(Camera())
    for yaw in np.arange(4) * np.pi / 2:
        robot.look(ROOM, (0, 0, yaw), times=10, spoil=add_speck)
    assert not any_is(OCCUPIED, robot, (-1.9, 2), (-2, 2))


def test_thin_legs_and_a_table_top_stay_though_the_floor_is_seen_beneath_them():
    world = ROOM + table((1.01, 2.19), (-0.39, 0.39))
    robot = Robot(Camera())
    for x in (-1, -0.75, -0.5, -0.25):
        robot.look(world, (x, 0, 0))
    seen_near = classes_in(robot.map, (1, 2.2), (-0.4, 0.4)) == OCCUPIED
    assert seen_near[1:-1, 2:-2].all()
    for x in np.arange(4.5, 8, 0.5):
        robot.look(world, (x, 0.1, np.pi), times=8)
    assert (classes_in(robot.map, (1, 2.2), (-0.4, 0.4))[seen_near] == OCCUPIED).all()


@both_sensors
def test_a_thin_pole_stays_when_far_rays_slip_past_it(sensor):
    world = [*ROOM, box((1.51, 1.54), (0.01, 0.04))]
    robot = Robot(**sensor)
    robot.look(world, times=2)
    for y in np.linspace(-0.5, 0.5, 7):
        robot.look(world, (6, y, np.pi), times=8)
        assert any_is(OCCUPIED, robot, (1.5, 1.6), (0, 0.05))


@pytest.mark.parametrize("height_m", [0.25, 0.45])
def test_low_furniture_is_not_erased_by_the_rays_above_it(height_m):
    world = [*ROOM, box((2, 2.1), (-0.5, 0.5), (0, height_m))]
    robot = Robot(Camera())
    for x in np.arange(0, 1.8, 0.07):
        robot.look(world, (x, 0, 0), times=7)
    assert all_are(OCCUPIED, robot, (2, 2.05), (-0.45, 0.45))


@pytest.mark.parametrize("height_m", [0.25, 0.45, 0.75])
def test_a_far_bed_is_never_free(height_m):
    world = [*ROOM, box((5, 7), (-1, 1), (0, height_m))]
    robot = Robot(Camera())
    for x in np.arange(-1.9, 2, 0.3):
        robot.look(world, (x, x / 3, 0), times=2)
        assert not any_is(FREE, robot, (5.05, 6.95), (-0.95, 0.95))


def test_a_lidar_does_not_erase_what_only_the_camera_sees_nor_the_camera_what_only_the_lidar_does():
    shelf, low_box = box((2, 2.6), (-0.5, 0.5), (0.7, 0.75)), box((2, 2.3), (1, 1.4), (0, 0.25))
    robot = Robot(Camera(), Lidar(mount_height_m=0.3))
    robot.look([*ROOM, shelf, low_box])
    robot.look([*ROOM, shelf, low_box], (0, 0, np.pi), times=10)
    assert all_are(OCCUPIED, robot, (2.1, 2.5), (-0.4, 0.4))
    assert all_are(OCCUPIED, robot, (2, 2.05), (1.05, 1.35))

    robot = Robot(Camera(), Lidar(width=180, hfov_deg=180, mount_height_m=0.1))
    robot.look([*ROOM, box((3, 3.2), (-0.5, 0.5), (0, 0.15))], times=10)
    assert all_are(OCCUPIED, robot, (3, 3.05), (-0.4, 0.4))


@every_camera
def test_what_gives_no_reading_stays_unknown(camera):
    robot = Robot(camera)
    for x in np.arange(0, 2.6, 0.25):
        robot.look(ROOM, (x, 0, 0), dark=[box((3, 3.6), (-0.5, 0.5), (0, 0.8))])
    assert all_are(UNKNOWN, robot, (3.05, 3.55), (-0.45, 0.45))


@pytest.mark.parametrize("value", [0, np.nan, np.inf, -1, 10])
def test_a_frame_without_readings_changes_nothing(value):
    robot = Robot(Camera())
    robot.look(ROOM, spoil=lambda depth_m: np.full_like(depth_m, value))
    assert all_are(UNKNOWN, robot, (0.2, 9), (-4, 4))
    robot.look(ROOM)
    before = robot.map.cells
    robot.look(ROOM, times=10, spoil=lambda depth_m: np.full_like(depth_m, value))
    assert (robot.map.cells == before).all()


def test_a_frame_full_of_holes_adds_nothing_false():
    rng = np.random.default_rng(0)
    robot = Robot(Camera())
    robot.look(ROOM, times=3, spoil=lambda depth_m: depth_m * (rng.random(depth_m.shape) > 0.3))
    assert not any_is(OCCUPIED, robot, (0, 7.95), (-2.95, 2.95))
    assert not any_is(FREE, robot, (8.05, 10), (-4, 4))
    assert (classes_in(robot.map, (3, 7), (-2, 2)) == FREE).mean() > 0.9


def test_a_camera_with_a_least_range_still_frees_the_floor_at_its_feet():
    robot = Robot(CAMERAS["below the band"])
    robot.look(ROOM, spoil=lambda depth_m: depth_m * (depth_m > 0.4))
    assert all_are(FREE, robot, (0.2, 5), (-0.1, 0.1))


STAIRS = [ground(x=(-9, 3))] + [ground((3, 3.28 + 0.28 * step), level_m=-0.17 * (step + 1)) for step in range(18)]
HOLE = [ground(x=(-9, 3)), ground(x=(4, 9)), ground(y=(-9, -1)), ground(y=(1, 9)), ground(level_m=-0.5)]


@every_camera
@pytest.mark.parametrize("floors", [STAIRS, HOLE], ids=["stairs", "hole"])
def test_a_drop_is_never_free_and_its_edge_is_closed(camera, floors):
    world = floors + walls((-2, 8), (-3, 3), z=(-5, 2.5))
    robot = Robot(camera, Lidar())
    for x in np.arange(0, 2.8, 0.25):
        robot.look(world, (x, 0, 0))
    assert (classes_in(robot.map, (2.9, 3.1), (-0.1, 0.1)) == OCCUPIED).any(axis=1).all()
    assert all_are(OCCUPIED, robot, (3.05, 3.9), (-0.1, 0.1))
    assert all_are(FREE, robot, (0.5, 2.85), (-0.2, 0.2))


@pytest.mark.parametrize("floors", [STAIRS, HOLE], ids=["stairs", "hole"])
@pytest.mark.parametrize("x", [0, 1, 1.6, 1.9, 2.2])
def test_the_egocentric_window_calls_no_drop_free(floors, x):
    robot = Robot(Camera())
    robot.mapper.tracers = {}
    robot.look(floors + walls((-2, 8), (-3, 3), z=(-5, 2.5)), (x, 0, 0))
    assert not any_is(FREE, robot, (3.05, 3.9), (-0.3, 0.3))


def test_an_edge_that_is_too_near_to_be_in_view_is_closed_too():
    robot = Robot(Camera())
    robot.look(STAIRS, (2.5, 0, 0))
    assert all_are(OCCUPIED, robot, (3, 3.5), (-0.3, 0.3))
    robot.look(STAIRS, (0.5, 0, 0))
    assert all_are(FREE, robot, (2.75, 2.9), (-0.3, 0.3))


@pytest.mark.parametrize("error_deg", [-4, 2])
def test_a_small_error_in_the_tilt_makes_neither_walls_nor_drops(error_deg):
    robot = Robot(Camera())
    robot.true_camera = replace(robot.camera, pitch_down_deg=error_deg)
    robot.look(ROOM)
    assert all_are(FREE, robot, (3, 7.6), (-2, 2))


@both_sensors
def test_grazing_rays_do_not_wear_a_wall_away(sensor):
    rng = np.random.default_rng(0)
    world = [ground(), *walls((-1, 20), (-2, 0.31))]
    robot = Robot(**sensor)
    robot.look(world, (4, -1.5, np.pi / 2))
    for _ in range(20):
        pose = np.array([rng.uniform(0, 2), 0.15, 0])
        robot.look(world, pose, odometry=pose + rng.normal(0, [0.01, 0.01, 0.002]))
    assert (classes_in(robot.map, (2.5, 5.5), (0.25, 0.4)) == OCCUPIED).any(axis=0).all()


def test_far_scans_with_a_wrong_heading_do_not_wipe_out_a_wall_that_was_mapped_close_by():
    corridor = walls((-1, 20), (-1, 1))
    robot = Robot(lidar=Lidar(max_depth_m=30))
    for x in (12, 13, 14):
        robot.look(corridor, (x, 0, 0), times=4)
    robot.look(corridor, odometry=(0, 0, 0.06), times=20)
    assert all_are(OCCUPIED, robot, (11, 15), (1, 1.05))


@both_sensors
@pytest.mark.parametrize("yaw", [np.pi / 4, 0.5, 2.0])
def test_no_ray_leaks_through_a_thin_wall_at_an_angle_to_the_grid(sensor, yaw):
    """The map's frame is turned by `yaw` against the world, in which the wall is 5 cm thick and runs along x."""
    world = [ground(), box((-20, 20), (1, 1.05))]
    robot = Robot(**sensor)
    for heading in np.arange(0, np.pi, 0.3):
        robot.look(world, (0, 0, heading), odometry=(0, 0, heading + yaw))
    made = robot.map
    y, x = (np.indices(made.cells.shape) + 0.5) * made.cell_m + made.origin[1::-1, None, None]
    along_m, across_m = x * np.cos(yaw) + y * np.sin(yaw), y * np.cos(yaw) - x * np.sin(yaw)
    assert not (made.cells[across_m > 1.01] == FREE).any()
    _, regions = cv2.connectedComponents(((made.cells != OCCUPIED) & (np.abs(along_m) < 3)).astype(np.uint8), None, 4)
    assert not set(regions[across_m > 1.2]) & set(regions[across_m < 0.8]) - {0}


def test_rays_leave_the_egocentric_map_to_be_made_on_demand():
    frame = Robot(Camera()).look(ROOM).frame
    assert "projection" not in vars(frame)
    assert frame.projection.any()
