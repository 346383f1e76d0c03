"""The learners of the mapper, the local policy and the global policy."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from exploration.builders.environments import build_environments
from exploration.builders.stored import open_agent
from exploration.config import load_config
from exploration.envs.datasets.episodes import EpisodeQueue, evaluation_episodes
from exploration.envs.datasets.scenes import find_scenes
from exploration.envs.records import Truth
from exploration.metrics.map_confusion import MapTracker, correct_area_m2
from exploration.metrics.maps import episode_metrics
from exploration.rollout.loop import Rollout
from exploration.runtime.stopwatch import Stopwatch
from exploration.sim.layout import find_layout
from exploration.training.algorithms.rollout_storage import RolloutStorage
from exploration.training.learners.teacher import Teacher
from exploration.training.rewards import accuracy_gains_m2
from exploration.training.run import train
from mapper.errors import InputError
from mapper.robot import FORWARD, LEFT, Robot
from tests.support.worlds import ONE, TINY, build, logged


def tiny(*overrides):
    return load_config("occant_depth", [*TINY, *overrides])


def test_a_replay_larger_than_the_memory_is_refused_with_both_sizes_before_the_start(tmp_path):
    with pytest.raises(InputError, match=r"REPLAY_SIZE asks for a store of 131,072\.0 GB, and this machine has"):
        train(tiny("MAPPER.REPLAY_SIZE", 1e9), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_both_policies_bootstrap_at_a_time_limit_and_get_the_reward_of_every_step(tmp_path, monkeypatch):
    bootstrap_values_given = []
    reward_sums = []
    end_episodes = RolloutStorage.end_episodes
    add_rewards = RolloutStorage.add_rewards

    def recording_end_episodes(storage, rows, bootstrap_values):
        bootstrap_values_given.extend(np.broadcast_to(bootstrap_values, len(rows)))
        end_episodes(storage, rows, bootstrap_values)

    def recording_add_rewards(storage, rows, rewards):
        reward_sums.append(rewards.sum())
        add_rewards(storage, rows, rewards)

    monkeypatch.setattr(RolloutStorage, "end_episodes", recording_end_episodes)
    monkeypatch.setattr(RolloutStorage, "add_rewards", recording_add_rewards)
    train(tiny("GLOBAL.REWARD", "area_seen", "TRAIN.EPISODE_STEPS", 40), tmp_path)

    num_robots = 2
    assert np.count_nonzero(bootstrap_values_given) == len(bootstrap_values_given) == 2 * num_robots
    global_reward_sums = reward_sums[1::2]  # At each step the local learner comes first.
    reward_scale = 0.025
    assert sum(global_reward_sums) == pytest.approx(reward_scale * num_robots * logged(tmp_path)[-1]["episode/return"])


@pytest.mark.parametrize("cell_m", [0.05, 0.1])
def test_the_accuracy_rewards_add_up_to_the_final_map_accuracy(tiny_run, cell_m):
    mapper_keys = ["MAPPER.THRESHOLD", 0.45, "MAPPER.MAX_ENTROPY", 0.7, "MAPPER.CELL_SIZE_M", cell_m]
    config, agent = open_agent(str(tiny_run), ["LOCAL.POLICY", "follower", *mapper_keys])
    tracker = MapTracker(2)
    running_sums_m2 = np.zeros(2)
    final_sums_m2 = []
    final_accuracies_m2 = []

    def begin(context):
        tracker.begin(context.truth, context.rows)
        tracker.follow(context)
        running_sums_m2[context.rows] = correct_area_m2(tracker.confusion_matrices)[context.rows]

    def observe(transition):
        running_sums_m2[:] += accuracy_gains_m2(tracker, transition)
        for row in transition.step.results:
            final_sums_m2.append(running_sums_m2[row])
            final_accuracies_m2.append(episode_metrics(transition, row)["map_accuracy_m2"])

    envs = build_environments(config, EpisodeQueue(evaluation_episodes(find_scenes(["generated:val:3"]), 1, 0)), 80)
    rollout = Rollout(agent, envs, [SimpleNamespace(name="sums", begin=begin, observe=observe)], Stopwatch())
    while rollout.running:
        rollout.advance()
    assert len(final_sums_m2) == 3
    assert np.allclose(final_sums_m2, final_accuracies_m2, rtol=1e-9)


@pytest.mark.parametrize(("blocks", "expected"), [([], FORWARD), ([(2.5, 1, 2.7, 3.2, 0.1)], LEFT)])
def test_the_teacher_steers_round_what_only_the_truth_shows(blocks, expected):
    poses = np.array([[2.0, 3, 0]])
    truth = replace(Truth.blank(1), layouts={0: find_layout(build(6, 6, blocks=blocks), 0.1)}, poses=poses)
    assert Teacher(1, Robot(), 1.25).actions(truth, np.array([[3.2, 3]]), np.ones(1, bool), ONE) == [expected]


def test_the_anticipator_and_the_imitating_local_policy_learn_within_seconds(tmp_path):
    small = ["MAPPER.ANTICIPATOR", "depth", "MAPPER.ANTICIPATE_EVERY", 4, "MAPPER.WIDTH", 12, "MAPPER.PERIOD", 1]
    small += ["MAPPER.BATCH_SIZE", 8, "MAPPER.BATCHES", 12, "MAPPER.ADAM.LR", 3e-3, "MAPPER.ADAM.MUON", 3]
    short = ["ENV.NUM_ENVS", 8, "TRAIN.TOTAL_STEPS", 6000, "TRAIN.LOG_PERIOD", 10, "THREADS", 1]
    train(load_config("ans_depth", [*small, *short]), tmp_path)
    last = logged(tmp_path)[-1]
    assert last["mapper/iou"] > last["mapper/projection_iou"] + 0.05
    assert last["local/agreement"] > 0.9
