"""An evaluation is resumed, or run again, only if nothing that its results depend on has changed."""

import gzip
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from exploration.cli import main
from mapper.ros_map import write_ros_map
from tests.evaluating import L_SHAPE, table

AGENT = """
import os
from pathlib import Path

from my_base import Base


class Agent(Base):
    episodes = 0

    def reset(self):
        from my_settings import ACTION

        if str(self.episodes) == os.environ.get("INTERRUPT_AFTER"):
            raise KeyboardInterrupt
        self.episodes += 1
        self.action = ACTION + int(Path("my_weights.txt").read_text())
        with open("my_log.txt", "a") as log:
            log.write("reset")
        Path("my_log.txt").read_text()
"""
FILES = {
    "my_agent.py": AGENT,
    "my_base.py": "class Base:\n    def act(self, observation):\n        return self.action\n",
    "my_settings.py": "ACTION = 1\n",
    "my_parts.py": "REGISTERS = None\n",
    "my_weights.txt": "0\n",
}
COMMAND = "eval my_agent:Agent --import my_parts.py --out out --steps 2 --episodes 2"


def forget_modules():
    for name in FILES:
        sys.modules.pop(Path(name).stem, None)


def explore(*words, scenes="lab"):
    """Run the command as a new process would, which has not yet imported the user's modules."""
    forget_modules()
    return main([*COMMAND.split(), "--scenes", scenes, *words])


def interrupted(**options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("INTERRUPT_AFTER", "1")
        assert explore(**options) == 130


def change(name):
    if name == "lab/map":  # only its image differs
        write_ros_map(Path("lab/map.yaml"), L_SHAPE[::-1], ~L_SHAPE[::-1], 0.05, np.zeros(3))
    else:
        Path(name).write_text(Path(name).read_text() + "\n")


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name, text in FILES.items():
        Path(name).write_text(text)
    write_ros_map(Path("lab/map.yaml"), L_SHAPE, ~L_SHAPE, 0.05, np.zeros(3))
    yield
    forget_modules()


@pytest.mark.parametrize("name", [*FILES, "lab/map"])
def test_episodes_from_before_and_after_a_change_are_not_mixed(capsys, name):
    interrupted()
    change(name)
    assert explore() == 2
    assert name in capsys.readouterr().err.partition("holds part of another evaluation")[2]
    assert explore("--overwrite") == 0
    assert "done already" not in capsys.readouterr().err


@pytest.mark.parametrize("name", ["my_agent.py", "my_weights.txt", "lab/map"])
def test_finished_results_are_not_replaced_after_a_change(capsys, name):
    assert explore() == 0
    assert explore() == 0
    summary = Path("out/summary.json").read_text()
    change(name)
    assert explore() == 2
    assert name in capsys.readouterr().err.partition("holds another evaluation")[2]
    assert Path("out/summary.json").read_text() == summary


def test_it_resumes_after_changes_that_do_not_matter(capsys):
    interrupted()
    Path("my_plots.py").write_text("import matplotlib\n")
    Path("my_agent.py").touch()
    change("lab/map.yaml")
    assert explore() == 0
    assert "1 of 2 episodes are done already" in capsys.readouterr().err


def test_a_changed_episode_file_is_noticed(capsys):
    assert main(["episodes", "frontier", "--scenes", "lab", "--out", "list.json.gz"]) == 0
    interrupted(scenes="list.json.gz")
    content = json.loads(gzip.decompress(Path("list.json.gz").read_bytes()))
    content["episodes"][0]["start_rotation"] = [0, 1, 0, 0]
    Path("list.json.gz").write_bytes(gzip.compress(json.dumps(content).encode()))
    assert explore(scenes="list.json.gz") == 2
    assert "listed episodes have changed" in capsys.readouterr().err


def test_a_change_to_this_programs_source_is_noticed_unless_it_only_draws(tmp_path, monkeypatch, capsys):
    package = tmp_path / "source"
    (package / "viz").mkdir(parents=True)
    monkeypatch.setattr("exploration.evaluation.inputs.PACKAGES", [package])
    interrupted()
    (package / "planner.py").write_text("CLEARANCE_M = 0.2")
    assert explore() == 2
    assert "source code of this program has changed" in capsys.readouterr().err
    shutil.move(package / "planner.py", package / "viz")
    assert explore() == 0


@pytest.mark.parametrize("has_finished_episodes", [True, False])
def test_what_the_first_release_left_unfinished_gets_no_new_episodes_mixed_in(capsys, has_finished_episodes):
    interrupted()
    stored = json.loads(Path("out/unfinished.json").read_text())
    Path("out/unfinished.json").write_text(json.dumps({key: stored[key] for key in ("config", "weights")}))
    for record in Path("out").rglob(".explore-written"):
        record.unlink()
    if has_finished_episodes:
        assert explore() == 2
        assert "an earlier release made it" in capsys.readouterr().err
        assert explore("--overwrite") == 0
    else:
        shutil.rmtree("out/episodes")
        assert explore() == 0
    assert len(table(Path("out/episodes.csv"))) == 2
