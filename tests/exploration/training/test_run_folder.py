"""A run's folder: who may use it, and what is recorded in it."""

import json
import os
import socket
import subprocess
import sys

import pytest
import torch

from exploration.config import load_config
from exploration.distributed.placement import Placement
from exploration.training.run import open_run, train
from mapper.errors import InputError
from tests.support.meshes import house
from tests.support.worlds import TINY


def flat(*overrides):
    return load_config("explore_flat", [*TINY, *overrides])


def test_two_runs_cannot_share_a_folder(tmp_path):
    with open_run(flat(), tmp_path), pytest.raises(InputError, match="in use by another process"):
        train(flat(), tmp_path)
    train(flat(), tmp_path)


def test_a_read_only_folder_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # since root may write anywhere
    with pytest.raises(InputError, match="is read-only"):
        train(load_config("occant_depth", TINY), tmp_path)


def test_a_run_of_no_steps_is_kept_like_any_other(tmp_path):
    train(flat("TRAIN.TOTAL_STEPS", 0), tmp_path)
    with pytest.raises(InputError, match="SEED was 0 and is now 9"):
        train(flat("SEED", 9), tmp_path)


def test_what_is_said_of_the_scenes_reaches_the_log_file(tmp_path, caplog):
    caplog.set_level("INFO")
    train(flat("ENV.SCENES", house(tmp_path / "house.glb")), tmp_path / "run")
    assert "taken to be a mesh" in (tmp_path / "run/logs/worker-0.log").read_text()


def test_a_run_records_its_command_packages_commit_and_changes(tmp_path, monkeypatch):
    def git(*words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        return subprocess.run(["git", *identity, *words], check=True, capture_output=True, text=True).stdout.strip()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["explore", "train", "mine"])
    (tmp_path / "idea.py").write_text("old\n")
    git("init")
    git("add", ".")
    git("commit", "-m", "First")
    (tmp_path / "idea.py").write_text("new\n")
    train(flat(), tmp_path / "run")
    record = json.loads((tmp_path / "run/launches/001.json").read_text())
    assert record["command"] == sys.argv
    assert record["packages"]["torch"] == torch.__version__
    assert record["repositories"][-1]["commit"] == git("rev-parse", "HEAD")
    assert "-old\n+new\n" in (tmp_path / "run/launches" / record["repositories"][-1]["diff"]).read_text()


def test_a_worker_gives_up_on_peers_that_never_come(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with pytest.raises(InputError, match=f"could not meet the others at 127.0.0.1:{port}"):
        train(flat("WORKERS.TIMEOUT_S", 1), tmp_path, Placement(size=2, address="127.0.0.1", port=port))
