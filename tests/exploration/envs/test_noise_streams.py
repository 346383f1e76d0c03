"""One kind of noise never shifts the draws of another, so that evaluations stay paired."""

import numpy as np
import pytest

from exploration.builders.environments import build_environments
from exploration.config import load_config
from exploration.envs.datasets.episodes import Episode, EpisodeQueue
from mapper.robot import FORWARD, LEFT
from tests.support.worlds import Fixed, build

IMAGES = ["ENV.SENSORS", "[rgb, semantic]", "NOISE.RGB", 0.1, "NOISE.LABELS", 0.5, "SEMANTIC.CLASSES", "[wall, floor]"]


def drive(*overrides):
    """Return the true poses and the readings after a fixed list of actions, under rough noise."""
    config = load_config("frontier", ["ENV.NUM_ENVS", 1, "ENV.NOISE", "rough", *overrides])
    envs = build_environments(config, EpisodeQueue([Episode(Fixed(build(9, 9)), 0, 0)]), 50)
    envs.reset()
    for action in [FORWARD, LEFT, FORWARD] * 3:
        envs.send(np.full(config.ENV.NUM_AGENTS, action))
        step = envs.receive()
    return {"poses": step.truth.poses, **step.observation}


@pytest.mark.parametrize(
    ("change", "unchanged"),
    [
        (["ENV.SENSORS", "[]"], ["poses", "odometry", "depth"]),
        (["NOISE.RGB", 0], ["poses", "odometry", "depth", "semantic"]),
        (["NOISE.LABELS", 0], ["poses", "odometry", "depth", "rgb"]),
        (["NOISE.DEPTH", 0], ["poses", "odometry", "rgb", "semantic"]),
        (["NOISE.ODOMETRY", 0], ["poses", "depth", "rgb", "semantic"]),
        (["ENV.NOISE", "locobot"], ["poses", "rgb", "semantic"]),
        (["ENV.SENSORS", "[]", "ENV.RANGE_SENSOR", "lidar"], ["poses", "odometry"]),
        (["ENV.RANGE_SENSOR", "camera_and_lidar"], ["poses", "odometry", "depth", "rgb", "semantic"]),
        (["ENV.DARK_SHARE", 0.5, "ENV.GLASS_SHARE", 0.5], ["poses", "odometry"]),
    ],
)
def test_changing_one_sensor_or_its_noise_leaves_the_true_path_and_the_other_readings(change, unchanged):
    before = drive(*IMAGES)
    after = drive(*IMAGES, *change)
    assert [name for name in unchanged if not np.array_equal(before[name], after[name])] == []


def test_a_lidar_beside_a_camera_reads_what_it_would_alone():
    alone = drive("ENV.RANGE_SENSOR", "lidar")["depth"]
    assert np.array_equal(drive("ENV.RANGE_SENSOR", "camera_and_lidar")["scan"], alone[:, 0])


def test_no_two_kinds_of_noise_robots_or_episodes_share_a_stream():
    episodes = [Episode(Fixed(build(4, 4)), number, 0) for number in range(2)]
    draws = [stream.random() for episode in episodes for robot in range(2) for stream in episode.noise_streams(robot)]
    assert len(set(draws)) == 2 * 2 * 6
