"""Evaluating a run as it trains: from within, and from outside."""

import shutil

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from exploration.cli import main
from exploration.config import load_config
from exploration.runtime.checkpoints import BEST, load_checkpoint
from exploration.training.run import train
from exploration.training.validation import Validation
from tests.support.evaluating import evaluate
from tests.support.worlds import TINY, logged

VALIDATED = [*TINY, "VALIDATION.PERIOD", 1, "VALIDATION.SCENES", "generated:val:3", "EVAL.EPISODE_STEPS", 12]


def tensorboard_events(folder):
    return EventAccumulator(str(folder)).Reload()


def test_validation_scores_as_an_evaluation_does_and_leaves_the_training_as_it_was(tmp_path, tiny_run):
    train(load_config("occant_depth", VALIDATED), tmp_path / "run")
    summary = evaluate(tmp_path / "out", "--scenes", "generated:val:3", "--episodes", 1, agent=tmp_path / "run")[1]
    last = logged(tmp_path / "run")[-1]
    for name, entry in summary["metrics"].items():
        assert last[f"validation/{name}"] == pytest.approx(entry["mean"])
    plain = load_checkpoint(tiny_run).weights
    validated = load_checkpoint(tmp_path / "run").weights
    assert all(torch.equal(plain[part][name], validated[part][name]) for part in plain for name in plain[part])


def test_the_best_checkpoint_is_the_best_validated_one_also_after_a_resume(tmp_path, monkeypatch):
    scores = iter([1.0, 3.0, 2.0, 2.5])
    monkeypatch.setattr(Validation, "run", lambda self: {"return": next(scores)})
    keys = [*VALIDATED, "VALIDATION.PERIOD", 2, "TRAIN.CHECKPOINT_PERIOD", 1, "TRAIN.LOG_PERIOD", 3]
    for steps in (120, 160):
        train(load_config("explore_flat", [*keys, "TRAIN.TOTAL_STEPS", steps]), tmp_path)
    assert [load_checkpoint(tmp_path / BEST).training[name] for name in ("steps", "score")] == [80, 3.0]
    assert [entry["step"] for entry in logged(tmp_path) if "validation/return" in entry] == [40, 80, 120, 160]


def test_workers_share_the_validation_even_if_one_has_no_episode(tmp_path):
    keys = [*VALIDATED, "VALIDATION.SCENES", "generated:val:1", "TRAIN.TOTAL_STEPS", 80]
    assert main(["train", "explore_flat", "--out", str(tmp_path / "run"), "--workers", "2", *map(str, keys)]) == 0
    summary = evaluate(tmp_path / "out", "--scenes", "generated:val:1", "--episodes", 1, agent=tmp_path / "run")[1]
    assert logged(tmp_path / "run")[-1]["validation/coverage"] == pytest.approx(summary["metrics"]["coverage"]["mean"])


def test_following_waits_for_the_run_and_evaluates_each_checkpoint_once_into_tensortensorboard_events(
    tmp_path, monkeypatch, capsys
):
    run = tmp_path / "run"
    whole = tmp_path / "whole"
    train(load_config("occant_depth", [*TINY, "TRAIN.CHECKPOINT_PERIOD", 1]), whole)
    # Each time that the evaluation sleeps, the checkpoints of these steps appear.
    arrivals = [[20], [], [40, 60], [80]]

    def train_on(_):
        (run / "checkpoints").mkdir(parents=True, exist_ok=True)
        for step in arrivals.pop(0):
            for name in (f"step-{step:012d}.pt", "latest.pt"):
                shutil.copy(whole / f"checkpoints/step-{step:012d}.pt", run / "checkpoints" / name)

    monkeypatch.setattr("exploration.evaluation.follow.sleep", train_on)
    episodes = ["--scenes", "generated:val:1", "--steps", "9"]
    words = ["eval", str(run), "--out", str(tmp_path / "val"), "--follow", *episodes]
    assert main(words) == 0
    points = tensorboard_events(run / "tensorboard/val").Scalars("evaluation/coverage")
    assert [point.step for point in points] == [20, 40, 60, 80]
    direct = evaluate(tmp_path / "direct", *episodes, agent=whole / "checkpoints/step-000000000040.pt")[1]
    assert points[1].value == pytest.approx(direct["metrics"]["coverage"]["mean"])
    written = [file.stat().st_mtime_ns for file in sorted(tmp_path.glob("val/*/summary.json"))]
    assert main(words) == 0
    assert [file.stat().st_mtime_ns for file in sorted(tmp_path.glob("val/*/summary.json"))] == written


def test_training_logs_a_map_for_each_window_in_which_an_episode_ended(tmp_path):
    assert main(["train", "occant_depth", "--out", str(tmp_path), *map(str, TINY)]) == 0
    steps = [image.step for image in tensorboard_events(tmp_path / "tensorboard").Images("episode/map")]
    assert steps == [entry["step"] for entry in logged(tmp_path) if "episodes" in entry] != []
