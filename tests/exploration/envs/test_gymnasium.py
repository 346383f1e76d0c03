"""Gymnasium environments in our trainer, and our tasks in other trainers."""

import json
import os
import signal
from contextlib import closing

import cv2
import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import exploration
import exploration.gym
from exploration.builders.environments import build_environments
from exploration.builders.episodes import plan_episodes
from exploration.cli import main
from exploration.config import load_config
from exploration.envs.datasets.episodes import EpisodeQueue
from exploration.training.run import train
from mapper.errors import InputError
from tests.support.toys import toy_config
from tests.support.worlds import logged

SMALL = ["ENV.SCENES", "generated:val/0", "CAMERA.WIDTH", 16, "CAMERA.HEIGHT", 16, "EVAL.EPISODE_STEPS", 30]


@pytest.mark.parametrize("processes", [False, True])
def test_an_episode_ends_on_its_own_last_observation_and_the_next_starts_in_the_same_step(processes):
    each = ["{port: 7, length: 2}", "{port: 8, length: 9}"]
    keys = ["ENV.NUM_ENVS", 2, "EVAL.EPISODES", 3, "GYM.ARGUMENTS_EACH", each, "GYM.PROCESSES", processes]
    config = toy_config("Counter", *keys)
    steps = []
    with closing(build_environments(config, EpisodeQueue(plan_episodes(config)), 3)) as envs:
        _, ports, process_ids = envs.reset().observation["observation"].T
        if processes:
            for child in process_ids:  # A scheduler sends these to the whole job, when it asks the trainer to save.
                os.kill(int(child), signal.SIGTERM)
                os.kill(int(child), signal.SIGUSR1)
        for _ in range(4):
            envs.send(np.zeros(2, int))
            steps.append(envs.receive())
    assert ports.tolist() == [7, 8]
    assert len({os.getpid(), *process_ids.tolist()}) == (3 if processes else 1)
    assert [step.final_observation["observation"][0, 0] for step in steps] == [1, 2, 1, 2]
    assert [step.observation["observation"][0, 0] for step in steps] == [1, 0, 1, 0]
    assert [np.flatnonzero(step.terminated).tolist() for step in steps] == [[], [0], [], [0]]
    assert [np.flatnonzero(step.truncated).tolist() for step in steps] == [[], [], [1], []]
    assert [step.rows.tolist() for step in steps] == [[0, 1], [0, 1], [0], []]
    assert [result.metrics["return"] for step in steps for result in step.results.values()] == [2, 3, 2]


@pytest.fixture(scope="module")
def pendulum(tmp_path_factory):
    run = tmp_path_factory.mktemp("pendulum")
    keys = ["TRAIN.ROUND_STEPS", 8, "FLAT.STACKED_FRAMES", 2]
    train(load_config("gym_pendulum", [*keys, "TRAIN.TOTAL_STEPS", 128, "TRAIN.DOUBLE_BUFFER", True]), run)
    return run


def mean_return(run, out, *words):
    """Evaluate a run on five short episodes, and return their mean return."""
    assert main(["eval", str(run), "--out", str(out), "--episodes", "5", "--steps", "20", *map(str, words)]) == 0
    return json.loads((out / "summary.json").read_text())["metrics"]["return"]["mean"]


def test_an_evaluation_is_a_plain_gymnasium_loop_whatever_the_batch(pendulum, tmp_path):
    agent = exploration.load_agent(pendulum)
    env = gymnasium.make("Pendulum-v1")
    rewards = []
    for episode in plan_episodes(load_config("gym_pendulum", ["EVAL.EPISODES", 5])):
        observation, _ = env.reset(seed=int(episode.rng("start").integers(2**31)))
        agent.reset()
        for _ in range(20):
            observation, reward, *_ = env.step(agent.act(observation))
            rewards.append(reward)
    for batch in (1, 3):
        measured = mean_return(pendulum, tmp_path / str(batch), "ENV.NUM_ENVS", batch)
        assert measured == pytest.approx(sum(rewards) / 5, 1e-4)
    assert main(["compare", str(tmp_path / "1"), str(tmp_path / "3")]) == 0
    assert main(["viz", str(tmp_path / "1")]) == 0
    assert "5 episodes of Pendulum-v1" in (tmp_path / "1" / "report.html").read_text()


def test_episodes_are_filmed_in_training_and_in_evaluation(tmp_path):
    train(toy_config("Picture", "GYM.VIDEO_EVERY", 100, "TRAIN.TOTAL_STEPS", 1), tmp_path / "run")
    assert sorted(path.name for path in tmp_path.glob("run/videos/*")) == [
        f"worker-0-episode-{n}.webm" for n in (0, 100)
    ]
    for _ in range(2):
        mean_return(tmp_path / "run", tmp_path / "out", "GYM.VIDEO_EVERY", 3)
    films = sorted(tmp_path.glob("out/episodes/*/video.webm"))
    assert [film.parent.name[-1] for film in films] == ["0", "3"]
    video = cv2.VideoCapture(str(films[0]))
    assert [video.read()[1].mean() for _ in range(2)] == pytest.approx([0, 200], abs=5)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["GYM.ID", "Cartpole-v1"], "Did you mean CartPole-v1"),
        (["GYM.ID", "os:Thing-v0"], "cannot name a module"),
        (["GYM.ID", "toys/Levers-v0"], "must be Discrete, or a Box"),
        (["GYM.ID", "toys/Broken-v0"], "toys/Broken-v0 gave an observation"),
        (["GYM.ARGUMENTS", "{colour: red}"], "cannot be made with {'colour': 'red'}"),
        (["GYM.ARGUMENTS", "{a: !!python/name:os.system }"], "GYM.ARGUMENTS must be"),
        (["GYM.ARGUMENTS", "{a: &x [1, *x]}"], "GYM.ARGUMENTS must be"),
        (["GYM.ARGUMENTS_EACH", ["{}"]], "has 1 entries"),
        (["GYM.ARGUMENTS_EACH", ["{}"] * 64, "VALIDATION.PERIOD", 1], "Set VALIDATION.PERIOD 0"),
        (["GYM.ID", "FrozenLake-v1", "GYM.ARGUMENTS", "{map_name: 5x5}"], "cannot be made with"),
        (["GYM.ID", "FrozenLake-v1", "GYM.ARGUMENTS_EACH", ["{}", "{map_name: 8x8}"] * 32], "has other spaces"),
        (["GYM.ARGUMENTS_EACH", ["{}", "{colour: red}"] * 32, "GYM.PROCESSES", True], "cannot be made with"),
        (["TRAIN.CURRICULUM", "building_size"], "needs scenes"),
        (["MODE", "hierarchical"], "needs MODE flat"),
        (["TRAIN.BEST_METRIC", "spl"], "not measured in Gymnasium"),
    ],
    ids=str,
)
def test_what_cannot_be_run_is_refused_by_name(keys, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train(load_config("gym_cartpole", keys), tmp_path)


@pytest.mark.filterwarnings("ignore:.*(unconventional shape|symmetric)")
@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize("task", ["Explore", "PointNav", "ObjectNav"])
def test_our_tasks_pass_gymnasiums_and_stable_baselines_checks(task, continuous):
    from stable_baselines3.common import env_checker

    overrides = [*SMALL, "ENV.SCENES", "generated:val_homes:2", "ENV.NOISE", "locobot"]
    env = gymnasium.make(f"exploration.gym:exploration/{task}-v0", overrides=overrides, continuous=continuous)
    check_env(env.unwrapped)
    env_checker.check_env(env)


def test_a_lidar_beside_the_camera_has_a_space_of_its_own():
    overrides = [*SMALL, "ENV.RANGE_SENSOR", "camera_and_lidar", "LIDAR.BEAMS", 90, "LIDAR.RANGE_M", 5]
    env = gymnasium.make("exploration/Explore-v0", overrides=overrides)
    observation, _ = env.reset(seed=0)
    assert env.observation_space["scan"] == gymnasium.spaces.Box(0, 5, (90,), np.float32)
    assert observation["depth"].shape == (16, 16)
    assert observation in env.observation_space


def test_stable_baselines_trains_on_our_exploration_task():
    from stable_baselines3 import PPO

    model = PPO("MultiInputPolicy", gymnasium.make("exploration/Explore-v0", overrides=SMALL), n_steps=64, seed=0)
    before = model.policy.action_net.weight.clone()
    model.learn(128)
    assert [(episode["l"], episode["r"] > 0) for episode in model.ep_info_buffer] == [(30, True)] * 4
    assert (before != model.policy.action_net.weight).any()


def test_velocities_are_shares_of_a_step_and_a_turn_and_standing_still_stops_in_pointnav():
    env = gymnasium.make("exploration/PointNav-v0", overrides=SMALL, continuous=True)
    range_m, bearing = env.reset(seed=3)[0]["goal"]
    observation, _, stopped, *_ = env.step(np.float32([-0.2, 0.5]))
    assert observation["odometry"].tolist() == pytest.approx([-0.05, 0, np.radians(5)], abs=1e-6)
    assert stopped is False
    moved = range_m * np.exp(1j * bearing) + 0.05
    assert observation["goal"].tolist() == pytest.approx(
        [abs(moved), np.angle(moved / np.exp(1j * np.radians(5)))], 1e-4
    )
    *_, stopped, _, info = env.step(np.float32([0.05, -0.05]))
    assert stopped is True
    assert info["is_success"] is False


@pytest.mark.parametrize(("continuous", "action"), [(True, [np.nan, 0]), (True, [1]), (False, -1), (False, 1.5)])
def test_an_action_outside_the_space_is_refused(continuous, action):
    env = gymnasium.make("exploration/Explore-v0", overrides=SMALL, continuous=continuous).unwrapped
    env.reset(seed=0)
    with pytest.raises(InputError, match="An action is"):
        env.step(action)


def test_a_training_episode_lasts_as_long_as_the_environment_says(tmp_path):
    keys = ["GYM.ID", "MountainCarContinuous-v0", "ENV.NUM_ENVS", 1, "TRAIN.ROUND_STEPS", 1000, "FLAT.PPO.EPOCHS", 1]
    train(load_config("gym_pendulum", [*keys, "TRAIN.TOTAL_STEPS", 1, "FLAT.ACTIONS.INITIAL_STD", 0.01]), tmp_path)
    assert logged(tmp_path)[0]["episode/steps"] == 999


def test_our_trainer_drives_our_robot_by_velocities(tmp_path):
    keys = ["GYM.ID", "exploration/Explore-v0", "GYM.ARGUMENTS", json.dumps({"continuous": True, "overrides": SMALL})]
    train(
        load_config("gym_pendulum", [*keys, "ENV.NUM_ENVS", 2, "TRAIN.ROUND_STEPS", 30, "TRAIN.TOTAL_STEPS", 1]),
        tmp_path,
    )
    assert logged(tmp_path)[0]["episode/return"] > 0


def test_the_driving_config_trains(tmp_path):
    keys = ["ENV.NUM_ENVS", "2", "TRAIN.BATCH_SIZE", "8", "TRAIN.TOTAL_STEPS", "8"]
    assert main(["train", "gym_highway", "--import", "highway_env", "--out", str(tmp_path), *keys]) == 0
    assert logged(tmp_path)[0]["flat/value_loss"] == pytest.approx(np.log(51), abs=1)
