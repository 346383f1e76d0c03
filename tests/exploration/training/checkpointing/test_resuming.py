"""Resuming a run from its latest checkpoint."""

import os
import shutil
from pathlib import Path

import pytest
import torch

from exploration.config import load_config
from exploration.runtime.checkpoints import LATEST, load_checkpoint
from exploration.training.run import open_run, train
from mapper.errors import InputError
from tests.support.worlds import TINY, logged


def tiny(*overrides):
    return load_config("occant_depth", [*TINY, *overrides])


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
