"""`frontier` explores among people, dark surfaces and glass, and with the bodies and the sensors of real robots."""

from dataclasses import replace

import numpy as np
import pytest

from exploration import load_agent
from mapper.errors import InputError
from mapper.frames import from_frame
from mapper.grid.occupancy import FREE, OCCUPIED, UNKNOWN
from mapper.robot import STOP, Robot
from mapper.sensors.camera import Camera
from mapper.sensors.lidar import Lidar
from tests.support.laser_worlds import box, ranges_at
from tests.support.own_robot import Box, depth_of, room
from tests.support.worlds import ONE, begun, build, cells_in, class_at, run

#: A wall between two rooms, which leaves a door of 1 m at its upper end.
PARTITION = (4, 0.5, 4.2, 3.5)
SOFA = (6, 1.5, 7, 2.5)
START = (2, 2, 0)
BOTH_SENSORS = ["ENV.RANGE_SENSOR", "camera_and_lidar"]
VACUUM_CLEANER = ["ROBOT.HEIGHT_M", 0.1, "ROBOT.RADIUS_M", 0.17]


def flat(*more_blocks):
    return build(9, 5, blocks=[(*PARTITION, 9), (*SOFA, 0.7), *more_blocks])


def classes_in(occupancy_map, rectangle_m):
    """Return the map's class at the centre of each of the scene's cells in a rectangle (x0, y0, x1, y1)."""
    x0, y0, x1, y1 = rectangle_m
    xs, ys = np.arange(x0 + 0.025, x1, 0.05), np.arange(y0 + 0.025, y1, 0.05)
    return np.array([[class_at(occupancy_map, x, y) for x in xs] for y in ys])


def occupied_points(occupancy_map, rectangle_m):
    """Return the centres [n, (x, y)] of the map's occupied cells that lie in a rectangle (x0, y0, x1, y1)."""
    cells = np.argwhere(occupancy_map.cells == OCCUPIED)[:, ::-1]
    points = from_frame(occupancy_map.origin, (cells + 0.5) * occupancy_map.cell_m)
    return points[((points > rectangle_m[:2]) & (points < rectangle_m[2:])).all(axis=1)]


def explored(scene, *overrides, steps=600):
    """Return the result of an episode, after checking that the agent saw the whole flat and then stopped."""
    result = run(scene, START, steps, overrides)
    assert result["coverage"] > 0.97
    assert result["steps"] < steps
    return result


@pytest.mark.parametrize(
    "overrides",
    [
        ["CAMERA.MOUNT_HEIGHT_M", 0.6, "CAMERA.PITCH_DOWN_DEG", 25],
        ["CAMERA.MOUNT_HEIGHT_M", 0.3, "CAMERA.PITCH_DOWN_DEG", -15],
        BOTH_SENSORS,
    ],
    ids=["tilted down", "tilted up", "camera and lidar"],
)
def test_another_sensor_explores_and_maps_a_flat(overrides):
    result = explored(flat(), *overrides)
    assert result["iou_free"] > 0.93
    assert result["collisions"] <= 1


@pytest.mark.parametrize("sensor", ["camera", "lidar"])
def test_a_vacuum_cleaner_maps_a_low_box_that_would_stop_it(sensor):
    box = (2.5, 3, 3, 3.5)
    result = explored(flat((*box, 0.1)), *VACUUM_CLEANER, "ENV.RANGE_SENSOR", sensor)
    assert result["iou_free"] > 0.93
    assert result["collisions"] <= 1
    assert OCCUPIED in classes_in(result["map"], box)


@pytest.mark.parametrize("sensor", ["camera", "lidar"])
def test_a_person_who_has_walked_on_leaves_no_mark_where_the_robot_looks(sensor):
    overrides = ["ENV.RANGE_SENSOR", sensor, "MAPPER.POSE", "odometry"]
    backend = begun(build(9, 5), (1, 2.5, 0), *overrides, "ENV.PEOPLE", 1)
    agent = load_agent("frontier", overrides=overrides)
    # The robot stands still, and sees this part of the floor down to a person's shins.
    watched = (3, 0.75, 8.25, 4.25)
    ever_marked = set()
    places = []
    for _ in range(100):
        backend.move(np.array([STOP]), ONE)
        agent.act({"depth": backend.observe(ONE)["depth"][0], "odometry": backend.truth.poses[0]})
        places.append(backend.people[0, 0].copy())
        marks = occupied_points(agent.map, watched)
        ever_marked.update(map(tuple, marks.round(3)))
    assert len(ever_marked) > 300
    to_recent_places_m = np.linalg.norm(marks[:, None] - places[-15:], axis=2)
    assert (to_recent_places_m.min(axis=1) < 0.3).all()


def test_a_flat_is_explored_among_people():
    result = explored(flat(), "ENV.PEOPLE", 2)
    assert result["iou_free"] > 0.93


@pytest.mark.parametrize("sensor", ["camera", "lidar"])
def test_a_dark_sofa_stays_unknown(sensor):
    scene = flat()
    result = run(replace(scene, dark=cells_in(scene, SOFA)), START, 600, ["ENV.RANGE_SENSOR", sensor])
    assert result["coverage"] > 0.97
    inside = classes_in(result["map"], (6.1, 1.6, 6.9, 2.4))
    assert FREE not in inside
    assert (inside == UNKNOWN).mean() > 0.8


def test_glass_is_learned_by_bumping_and_the_room_behind_it_is_explored():
    scene = flat()
    result = explored(replace(scene, glass=cells_in(scene, PARTITION)))
    assert 1 <= result["collisions"] <= 30
    assert OCCUPIED in classes_in(result["map"], PARTITION)
    assert (result["poses"][:, 0] > 4.2).any()


def test_a_loaded_agent_maps_what_only_its_camera_sees_and_what_only_its_lidar_sees():
    camera = Camera(64, 64)
    lidar = Lidar(width=180)
    agent = load_agent("frontier", camera, lidar=lidar)
    depth_m = depth_of([*room(6, 4), Box(4, 1.5, 4.5, 2.5, height_m=0.5)], START, camera)
    # The lidar looks over the box. These are its ranges to the walls of the empty room.
    directions = lidar.directions()
    ranges_m = (np.where(directions > 0, [4, 2], 2) / np.abs(directions)).min(axis=1)
    for _ in range(2):
        agent.act({"depth": depth_m, "scan": ranges_m, "odometry": START})
    assert OCCUPIED in classes_in(agent.map, (3.95, 1.95, 4.1, 2.05))
    assert OCCUPIED in classes_in(agent.map, (-0.1, 1.95, 0.05, 2.05))
    assert class_at(agent.map, 1, 2) == FREE

    for wrong, message in [({}, 'no "scan"'), ({"scan": ranges_m[1:]}, "180"), ({"scan": 1000 * ranges_m}, "metres")]:
        with pytest.raises(InputError, match=message):
            agent.act({"depth": depth_m, "odometry": START, **wrong})


def test_a_robot_whose_camera_has_failed_explores_with_its_lidar_and_stops():
    lidar = Lidar(width=180)
    agent = load_agent("frontier", Camera(64, 64), lidar=lidar)
    pose = np.array(START, float)
    for _ in range(400):
        ranges_m = ranges_at(box(0, 0, 8, 4), pose, lidar.bearings())
        action = agent.act({"depth": np.zeros((64, 64)), "scan": ranges_m, "odometry": pose})
        if action == STOP:
            break
        pose = Robot().poses_after(pose[None], np.array([action]))[0]
    assert action == STOP
    assert class_at(agent.map, 7.5, 3.5) == FREE
    assert np.hypot(*(pose - START)[:2]) > 1


def test_a_lidar_that_sees_its_own_robot_keeps_the_pose_and_leaves_no_trail():
    lidar = Lidar(width=180)
    agent = load_agent("frontier", lidar, ["ROBOT.RADIUS_M", 0.2])
    bearings = lidar.bearings()
    for x in np.arange(2, 5, 0.15):
        pose = np.array([x, 2, 0])
        to_walls_m = ranges_at(box(0, 0, 8, 4), pose, bearings)
        agent.act({"depth": np.where(np.abs(bearings) > 2.4, -0.12 / np.cos(bearings), to_walls_m), "odometry": pose})
    assert agent.pose == pytest.approx(pose, abs=0.02)
    assert OCCUPIED not in [class_at(agent.map, x, 2.1) for x in np.arange(1.025, 6, 0.05)]


def test_scan_matching_reads_the_lidar_beside_a_camera_that_sees_no_wall():
    looking_down = ["CAMERA.PITCH_DOWN_DEG", 90, "CAMERA.WIDTH", 16, "CAMERA.HEIGHT", 16, "CAMERA.HFOV_DEG", 20]
    result = run(flat(), START, 100, [*BOTH_SENSORS, *looking_down, "ENV.NOISE", "locobot"])
    assert result["path_m"] > 5
    assert result["pose_error_m"] < 0.05


def test_two_sensors_are_refused_where_they_cannot_both_be_used():
    with pytest.raises(InputError, match=r"camera_and_lidar needs MAPPER\.METHOD rays"):
        load_agent("ans_depth", lidar=Lidar())
    with pytest.raises(InputError, match="Give a lidar alone as the camera"):
        load_agent("frontier", Lidar(), lidar=Lidar())
