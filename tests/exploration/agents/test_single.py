"""The agent that `load_agent` returns, as a user's program drives it."""

import math

import numpy as np
import pytest

from exploration import load_agent
from exploration.config import load_config
from exploration.sim.motion.driving import move
from exploration.training.run import train
from mapper.errors import InputError
from mapper.frames import relative
from mapper.io.ros_map import read_ros_map
from mapper.kernels import Ragged
from mapper.robot import FORWARD, STOP, Robot
from mapper.sensors.camera import Camera
from tests.support.own_robot import Box, depth_of, drive, room
from tests.support.worlds import ONE, TINY, build, depth_at


def explore_a_room(agent, camera, odometry_frame):
    """Drive an agent through a room of 24 m², with odometry in the given frame, and return its actions."""
    scene = build(7, 5)
    poses = np.array([[2.0, 2.0, 0.4]])
    actions = []
    agent.reset()
    while STOP not in actions and len(actions) < 300:
        depth = depth_at(scene, poses[0], camera)[0].astype(np.float64, order="C")
        actions.append(agent.act({"depth": depth, "odometry": tuple(relative(odometry_frame, poses[0]))}))
        poses = move(Ragged(1, scene.height_cm), poses, np.array(actions[-1:]), ONE, Robot())[0]
    return actions


@pytest.mark.parametrize("camera", [None, Camera(160, 120, hfov_deg=79, mount_height_m=0.88)])
def test_a_loaded_agent_maps_a_room_from_depth_and_odometry_alone(tmp_path, camera):
    agent = load_agent("frontier", camera=camera)
    far_away = np.array([-1000.0, 2000.0, 0.0])
    actions = explore_a_room(agent, camera, far_away)
    assert actions[-1] == STOP

    agent.map.save(tmp_path / "map.yaml")
    saved = read_ros_map(tmp_path / "map.yaml")
    assert saved.free.sum() * 0.05**2 == pytest.approx(24, rel=0.03)
    centre_m = saved.origin[:2] + np.argwhere(saved.free).mean(axis=0)[::-1] * 0.05
    assert np.allclose(centre_m, [1003.5, -1997.5], atol=0.06)
    assert explore_a_room(agent, camera, far_away) == actions


def test_a_blind_camera_is_announced_and_not_taken_for_a_finished_map(caplog):
    agent = load_agent("frontier")
    blank = np.full((128, 128), np.nan)
    assert STOP not in [agent.act({"depth": blank, "odometry": (0, 0, step / 6)}) for step in range(60)]
    assert caplog.text.count("no reading") == 1


def test_a_goal_that_changes_is_refused():
    agent = load_agent("frontier")
    observation = {"depth": np.full((128, 128), 2.0), "odometry": (0, 0, 0)}
    for _ in range(2):
        agent.act({**observation, "goal": (2, 0)})
    with pytest.raises(InputError, match="relative to the start"):
        agent.act({**observation, "goal": (1.75, 0)})


def test_an_explorer_has_a_goal_and_a_path_only_while_it_explores():
    agent = load_agent("frontier", Camera(64, 64))
    assert agent.goal is None
    assert agent.path is None

    drive(agent, room(6, 4), start=(2, 2, 0.3), steps=30)
    x, y = agent.goal
    assert 0 < x < 6
    assert 0 < y < 4
    assert agent.path[0] == pytest.approx(agent.pose[:2])
    assert math.dist(agent.path[-1], agent.goal) < 0.1

    agent.reset()
    assert agent.goal is None
    assert agent.path is None

    assert drive(agent, room(6, 4), start=(2, 2, 0.3), steps=400).stopped
    assert agent.goal is None
    assert agent.path is None


def test_the_path_leads_round_an_obstacle_to_a_given_goal_in_the_maps_frame():
    agent = load_agent("frontier", Camera(64, 64), ["MAPPER.POSE", "odometry"])
    wall = Box(1.5, 3, 2.5, 3.2)
    # The robot faces +y, so 4 m ahead of it is (2, 5).
    trip = drive(agent, [*room(4, 6), wall], start=(2, 1, math.pi / 2), steps=4, goal=(4, 0))
    assert FORWARD in trip.actions
    assert agent.goal == pytest.approx([2, 5])

    path = agent.path
    assert path[0] == pytest.approx(agent.pose[:2])
    assert path[-1] == pytest.approx([2, 5], abs=0.1)
    points = np.linspace(path[:-1], path[1:], 50).reshape(-1, 2)
    assert min(wall.distance_m(x, y) for x, y in points) > 0


def test_changing_the_goal_or_the_path_that_was_returned_does_not_change_the_agent():
    agent = load_agent("frontier", Camera(64, 64))
    drive(agent, room(6, 4), start=(1, 2, 0), steps=1, goal=(3, 0))
    agent.goal[:] = 0
    agent.path[:] = 0
    assert agent.goal == pytest.approx([4, 2])
    assert agent.path[-1] == pytest.approx([4, 2], abs=0.1)


def test_a_flat_agent_has_the_goal_that_it_was_given_and_no_path():
    agent = load_agent("pointnav_ddppo")
    start = (2, 1, math.pi / 2)
    agent.act({"depth": depth_of(room(4, 6), start, Camera()), "odometry": start, "goal": (4, 0)})
    assert agent.goal == pytest.approx([2, 5])
    assert agent.path is None


def test_an_rgb_agent_needs_no_depth_but_the_view_that_it_was_trained_with(tmp_path):
    train(load_config("ans_rgb", [*TINY, "TRAIN.TOTAL_STEPS", 0]), tmp_path)
    agent = load_agent(tmp_path, Camera(256, 256))
    assert agent.act({"rgb": np.zeros((256, 256, 3), np.uint8), "odometry": (0, 0, 0)}) in (1, 2, 3)
    with pytest.raises(InputError, match="view that it was trained with"):
        load_agent(tmp_path, Camera(hfov_deg=60))


def test_a_checkpoint_alone_rebuilds_its_agent(tiny_run, tmp_path):
    (tmp_path / "only.pt").write_bytes((tiny_run / "checkpoints/latest.pt").read_bytes())
    from_run = explore_a_room(load_agent(tiny_run), None, np.zeros(3))
    from_checkpoint = explore_a_room(load_agent(tmp_path / "only.pt"), None, np.zeros(3))
    assert from_run == from_checkpoint


@pytest.mark.parametrize(
    ("observation", "message"),
    [
        ({"odometry": (0, 0, 0)}, 'no "depth"'),
        ({"depth": np.ones((128, 128), np.uint16), "odometry": (0, 0, 0)}, "metres, not uint16"),
        ({"depth": np.full((128, 128), 1500.0), "odometry": (0, 0, 0)}, "divide millimetres"),
        ({"depth": np.ones((128, 128)), "odometry": (0, 0)}, r"\(x, y, yaw\)"),
        ({"depth": np.ones((48, 64)), "odometry": (0, 0, 0)}, r"\(48, 64\)"),
    ],
)
def test_a_bad_observation_is_refused_with_its_cause(observation, message):
    with pytest.raises(InputError, match=message):
        load_agent("frontier").act(observation)
