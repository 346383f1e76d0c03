import logging
import os
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from exploration.builders.environments import build_environments
from exploration.builders.stored import open_agent
from exploration.config import load_config
from exploration.envs.datasets.episodes import EpisodeQueue, evaluation_episodes
from exploration.envs.datasets.scenes import find_scenes
from exploration.envs.records import Truth
from exploration.metrics.map_confusion import MapTracker, right_m2
from exploration.metrics.maps import episode_metrics
from exploration.rollout.loop import Rollout
from exploration.runtime.checkpoints import LATEST, load_checkpoint
from exploration.runtime.stopwatch import Stopwatch
from exploration.sim.layout import find_layout
from exploration.training.algorithms.rollout_storage import RolloutStorage
from exploration.training.learners.global_learner import accuracy_gains_m2
from exploration.training.learners.teacher import Teacher
from exploration.training.run import open_run, train
from mapper.errors import InputError
from mapper.robot import FORWARD, LEFT, Robot
from tests.support.worlds import ONE, TINY, build, logged


def tiny(*overrides):
    return load_config("occant_depth", [*TINY, *overrides])


def test_each_learner_is_logged_on_its_own_period_and_an_empty_window_logs_nothing(tiny_run):
    groups = {
        entry["step"]: {name.split("/")[0] for name in entry} - {"step", "fps", "episodes", "time_ms"}
        for entry in logged(tiny_run)
    }
    always, sometimes = {"mapper", "local"}, {"global", "episode"}
    assert groups == {20: always, 40: always | sometimes, 60: always, 80: always | sometimes}
    board = EventAccumulator(str(tiny_run / "tensorboard")).Reload()
    written = [(entry["step"], pytest.approx(entry["global/entropy"])) for entry in logged(tiny_run)[1::2]]
    assert [(event.step, event.value) for event in board.Scalars("global/entropy")] == written


def test_a_run_starts_by_stating_its_networks_and_stores_and_an_eta(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("exploration.runtime.progress._SECONDS_TO_FIRST_LINE", 0)
    caplog.set_level(logging.INFO)
    train(tiny("GLOBAL.FROZEN", True), tmp_path)
    for text in ("8.4 MB", "frozen with random weights", "ETA"):  # 64 tiles of 2 × 256 × 256 bytes
        assert text in caplog.text


def test_the_same_command_resumes_weights_optimisers_and_counters(tiny_run, tmp_path):
    run = Path(shutil.copytree(tiny_run, tmp_path / "run"))
    with (run / "metrics.jsonl").open("a") as file:
        file.write('{"step": 100, "fps": 1}\n{"step": 12')  # as a kill would leave it
    before = torch.load(run / LATEST, weights_only=True)
    with open_run(tiny(), run) as trainer:
        trainer.hooks["checkpoint"].callback()
    after = torch.load(run / LATEST, weights_only=True)
    torch.testing.assert_close(after["weights"], before["weights"], rtol=0, atol=0)
    for name, state in before["training"]["optimisers"].items():
        resumed = after["training"]["optimisers"][name]
        torch.testing.assert_close(resumed["adam"]["state"], state["adam"]["state"], rtol=0, atol=0)
        assert resumed["rng"] == state["rng"]
    train(tiny("TRAIN.TOTAL_STEPS", 120), run)
    state = load_checkpoint(run).training
    assert [entry["step"] for entry in logged(run)] == [20, 40, 60, 80, 100, 120]
    assert (state["rounds"], state["optimisers"]["mapper"]["steps"]) == (6, 6)
    assert state["episodes"] > before["training"]["episodes"]


def test_a_changed_key_is_shown_and_nothing_is_overwritten(tiny_run):
    before = {path: path.read_bytes() for path in tiny_run.rglob("*") if path.is_file()}
    with pytest.raises(InputError, match=r"MAPPER\.ADAM\.LR was 0\.003 and is now 0\.5"):
        train(tiny("MAPPER.ADAM.LR", 0.5), tiny_run)
    assert before == {path: path.read_bytes() for path in tiny_run.rglob("*") if path.is_file()}


def test_a_failed_save_leaves_the_last_checkpoint_whole(tiny_run, tmp_path, monkeypatch):
    def disk_full(_):
        raise OSError(28, "No space left on device")

    run = Path(shutil.copytree(tiny_run, tmp_path / "run"))
    with open_run(tiny("TRAIN.TOTAL_STEPS", 100), run) as trainer:
        monkeypatch.setattr(os, "fsync", disk_full)
        with pytest.raises(OSError, match=r"No space.*latest\.pt"):
            trainer.train()
    assert load_checkpoint(run).training["steps"] == 80
    assert [path.name for path in run.glob("checkpoints/.*")] == [".explore-written"]


class RunsCode:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_damaged_foreign_and_newer_checkpoints_are_refused_and_run_nothing(tiny_run, tmp_path):
    path, whole = tmp_path / "a.pt", (tiny_run / LATEST).read_bytes()
    for data in (b"", b"GIF89a", whole[: len(whole) // 2], whole[:-20_000] + bytes(4096) + whole[-15_904:]):
        path.write_bytes(data)
        with pytest.raises(InputError, match="damaged"):
            load_checkpoint(path)
    for content, message in [
        (RunsCode(tmp_path / "ran"), "damaged"),
        ({"a": 1}, "not a"),
        ({"format_version": 1, "config": "{}", "weights": {"mapper": [1]}, "training": {}}, "not a"),
        ({"format_version": 9}, "format 9"),
    ]:
        torch.save(content, path)
        with pytest.raises(InputError, match=message):
            load_checkpoint(path)
    assert not (tmp_path / "ran").exists()


def test_a_replay_larger_than_the_memory_is_refused_with_both_sizes_before_the_start(tmp_path):
    with pytest.raises(InputError, match=r"REPLAY_SIZE asks for a store of 131,072\.0 GB, and this machine has"):
        train(tiny("MAPPER.REPLAY_SIZE", 1e9), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_both_policies_bootstrap_at_a_time_limit_and_credit_every_step(tmp_path, monkeypatch):
    values, credited, end, credit = [], [], RolloutStorage.end_episodes, RolloutStorage.add_rewards
    monkeypatch.setattr(
        RolloutStorage, "end_episodes", lambda s, rows, v: (values.extend(np.resize(v, len(rows))), end(s, rows, v))
    )
    monkeypatch.setattr(
        RolloutStorage, "add_rewards", lambda s, rows, r: (credited.append(r.sum()), credit(s, rows, r))
    )
    train(tiny("GLOBAL.REWARD", "area_seen", "TRAIN.EPISODE_STEPS", 40), tmp_path)
    assert np.count_nonzero(values) == len(values) == 4
    assert sum(credited[1::2]) == pytest.approx(0.025 * 2 * logged(tmp_path)[-1]["episode/return"])


@pytest.mark.parametrize("cell_m", [0.05, 0.1])
def test_the_accuracy_rewards_add_up_to_the_final_map_accuracy(tiny_run, cell_m):
    overrides = [
        "LOCAL.POLICY",
        "follower",
        "MAPPER.THRESHOLD",
        0.45,
        "MAPPER.MAX_ENTROPY",
        0.7,
        "MAPPER.CELL_SIZE_M",
        cell_m,
    ]
    (config, agent), tracker, sums, pairs = open_agent(str(tiny_run), overrides), MapTracker(2), np.zeros(2), []

    def observe(transition):
        sums[:] = sums + accuracy_gains_m2(tracker, transition)
        pairs.extend(
            (sums[row], episode_metrics(transition, row)["map_accuracy_m2"]) for row in transition.step.results
        )

    def begin(context):
        tracker.begin(context.truth, context.rows)
        tracker.follow(context)
        sums[context.rows] = right_m2(tracker.tallies)[context.rows]

    envs = build_environments(config, EpisodeQueue(evaluation_episodes(find_scenes(["generated:val:3"]), 1, 0)), 80)
    rollout = Rollout(agent, envs, [SimpleNamespace(name="sums", begin=begin, observe=observe)], Stopwatch())
    while rollout.running:
        rollout.advance()
    assert len(pairs) == 3
    assert np.allclose(*zip(*pairs), rtol=1e-9)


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
