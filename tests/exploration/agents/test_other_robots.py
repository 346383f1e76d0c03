"""Shipped agents work on another robot or refuse it, and a camera that is not as described is refused."""

from dataclasses import replace

import numpy as np
import pytest

from exploration import load_agent
from exploration.builders.stored import SHIPPED_WEIGHTS, open_agent
from mapper.errors import InputError
from mapper.robot import FORWARD
from mapper.sensors.camera import Camera
from mapper.sensors.lidar import Lidar
from tests.support.own_robot import Box, depth_of, drive, free_m2, room
from tests.support.worlds import metrics_of

CAMERA = Camera(64, 64)
ROOM = room(6, 4)
START = (2, 2, 0.3)


@pytest.mark.parametrize("turn_deg", [5, 30, 45])
def test_a_learned_local_policy_drives_a_robot_with_another_turn_without_help(turn_deg):
    overrides = [
        "ENV.SCENES",
        "generated:val:3",
        "EVAL.EPISODES",
        1,
        "EVAL.EPISODE_STEPS",
        200,
        "ROBOT.TURN_DEG",
        turn_deg,
    ]
    learned = metrics_of("ans_depth", *overrides, "PLANNER.RECOVERY", False)
    followed = metrics_of("ans_depth", *overrides, "LOCAL.POLICY", "follower")
    assert not any(episode["stalled"] for episode in learned)
    assert sum(episode["coverage"] for episode in learned) > 0.8 * sum(episode["coverage"] for episode in followed)


@pytest.mark.parametrize(
    ("key", "value"), [("ROBOT.SLIDING", False), ("CAMERA.MOUNT_HEIGHT_M", 0.88), ("ENV.RANGE_SENSOR", "lidar")]
)
def test_the_shipped_flat_policy_refuses_a_robot_on_which_it_fails(key, value):
    with pytest.raises(InputError, match=f"shipped pointnav_ddppo does not work with {key} {value}"):
        open_agent("pointnav_ddppo", [key, value])


def test_a_flat_policy_that_is_named_by_its_file_runs_on_any_robot_with_a_warning(caplog):
    open_agent(str(SHIPPED_WEIGHTS / "pointnav_ddppo.pt"), ["ROBOT.SLIDING", False])
    assert "trained on another robot, with ROBOT.SLIDING True, not False" in caplog.text


def test_the_shipped_flat_policy_reaches_its_goals_under_noise():
    episodes = metrics_of("pointnav_ddppo", "ENV.SCENES", "generated:val:3", "ENV.NOISE", "locobot")
    assert np.mean([episode["success"] for episode in episodes]) > 0.7


@pytest.mark.parametrize("max_depth_m", [5, 10])
def test_depth_that_is_scaled_from_0_to_1_is_refused(max_depth_m):
    with pytest.raises(InputError, match="not scaled from 0 to 1"):
        drive(
            load_agent("frontier", CAMERA),
            ROOM,
            START,
            100,
            sense=lambda depth, step: (depth / max_depth_m).clip(max=1),
        )


def test_frames_with_one_reading_are_not_taken_for_a_finished_map(caplog):
    def one_pixel(depth, step):
        return np.pad(depth[32:33, 32:33], (32, 31))

    trip = drive(load_agent("frontier", CAMERA), ROOM, START, 100, sense=one_pixel)
    assert not trip.stopped
    assert FORWARD not in trip.actions
    assert "next to none" in caplog.text


def test_a_camera_that_fails_for_a_while_loses_nothing_of_the_map():
    agent = load_agent("frontier", CAMERA)
    trip = drive(agent, ROOM, START, 400, sense=lambda depth, step: np.zeros_like(depth) if 10 <= step < 60 else depth)
    assert trip.stopped
    assert free_m2(agent) == pytest.approx(24, rel=0.04)


@pytest.mark.parametrize(
    ("height_m", "pitch_deg"), [(1.25, 10), (1.25, 30), (1.25, -8), (0.6, 0), (0.9, 20), (1.15, 2)]
)
def test_an_undeclared_tilt_or_height_is_refused_with_the_one_that_fits(height_m, pitch_deg):
    mounted = Camera(64, 64, mount_height_m=height_m, pitch_down_deg=pitch_deg)
    with pytest.raises(InputError, match=rf"mount_height_m={height_m:.2f}, pitch_down_deg=-?{abs(pitch_deg)}\)"):
        drive(load_agent("frontier", CAMERA), ROOM, START, 100, mounted)

    agent = load_agent("frontier", mounted)
    assert drive(agent, ROOM, START, 400, mounted).stopped
    assert free_m2(agent) == pytest.approx(24, rel=0.04)


def test_a_camera_that_is_higher_than_declared_sees_drops_all_round_and_is_told_why(caplog):
    drive(load_agent("frontier", CAMERA), ROOM, START, 60, Camera(64, 64, mount_height_m=1.45))
    assert "mount_height_m=1.45" in caplog.text
    assert "mapped as a drop" in caplog.text


def test_a_noisy_camera_that_first_sees_only_a_table_is_not_refused():
    rng = np.random.default_rng(0)
    table = Box(2.3, 0.5, 6, 3.5, height_m=0.75)

    def noisy(depth, step):
        return depth * (1 + 0.01 * depth * rng.standard_normal(depth.shape))

    trip = drive(load_agent("frontier", CAMERA), [*ROOM, table], (2, 2, 0), 60, sense=noisy)
    assert FORWARD in trip.actions


@pytest.mark.parametrize(
    ("camera", "boxes", "start"),
    [
        (Camera(64, 48, hfov_deg=58), [*room(5, 4), Box(2.5, 1.2, 4.1, 2.8, height_m=0.75)], (1.5, 2, 0)),
        (Camera(64, 48, hfov_deg=58), [*room(4, 4), Box(2.2, 1, 4, 3, height_m=0.55)], (1.2, 2, 0)),
        (Camera(64, 64, mount_height_m=0.3, pitch_down_deg=-25), ROOM, START),
        (Camera(64, 64, mount_height_m=0.5, pitch_down_deg=75), ROOM, START),
    ],
)
def test_a_table_a_bed_or_a_wall_is_not_taken_for_the_floor_of_a_camera_that_is_as_declared(camera, boxes, start):
    agent = load_agent("frontier", camera)
    assert FORWARD in drive(agent, boxes, start, 100, camera).actions


def test_a_camera_that_sees_only_a_strip_of_floor_explores_a_hall():
    camera = Camera(128, 72, hfov_deg=69, mount_height_m=1.1, max_depth_m=3)
    trip = drive(load_agent("frontier", camera), room(20, 20), (10, 10, 0), 100, camera)
    assert trip.actions.count(FORWARD) > 50


def test_a_camera_that_sees_no_floor_within_the_map_does_not_call_a_hall_explored():
    camera = Camera(64, 48, hfov_deg=60, mount_height_m=1.5, max_depth_m=3.5)
    ceiling = depth_of([], START, replace(camera, mount_height_m=1.1))[::-1]
    with pytest.raises(InputError, match=r"sees the floor within 3\.5 m"):
        drive(load_agent("frontier", camera), [], START, 100, camera, sense=lambda depth, step: ceiling)


@pytest.mark.parametrize(("range_m", "message"), [(0.3, "scaled from 0 to 1"), (3000.0, "divide millimetres")])
def test_the_ranges_of_a_lidar_must_be_in_metres_too(range_m, message):
    agent = load_agent("frontier", Lidar(360))
    with pytest.raises(InputError, match=message):
        agent.act({"depth": np.full(360, range_m), "odometry": (0, 0, 0)})


def test_a_given_camera_is_held_to_the_range_of_the_shipped_flat_policy():
    with pytest.raises(InputError, match=r"does not work with CAMERA\.MAX_DEPTH_M 1\.5"):
        load_agent("pointnav_ddppo", Camera(max_depth_m=1.5))
