"""An evaluation is resumed, or run again, only if nothing that its results depend on has changed."""

import gzip
import json
import os
import runpy
import shutil
import sys
import tempfile
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from exploration.cli import main
from exploration.runtime.user_files import UserFiles
from mapper.io.ros_map import write_ros_map
from tests.support.evaluating import L_SHAPE, table

AGENT = """
import os
from pathlib import Path

from my_base import Base


class Agent(Base):
    episodes = 0

    def __init__(self):
        self.checkpoint = max(Path().glob("epoch-*.txt")).read_text()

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
    "epoch-1.txt": "1\n",
}
ENVIRONMENT = """
from gymnasium.envs.classic_control import CartPoleEnv


class Pole(CartPoleEnv):
    pass
"""
COMMAND = "eval my_agent:Agent --import my_parts.py --out out --steps 2 --episodes 2"


def forget_modules():
    for name in FILES:
        sys.modules.pop(Path(name).stem, None)


def explore(*words, scenes="lab"):
    """Run the command as a new process would, which has not yet imported the user's modules."""
    forget_modules()
    return main([*COMMAND.split(), "--scenes", scenes, *words])


def interrupted(**options):
    """Run the command, and interrupt it after its first episode."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("INTERRUPT_AFTER", "1")
        assert explore(**options) == 130


def change(name):
    """Edit one of the project's files."""
    if name == "lab/map":  # only its image differs
        write_ros_map(Path("lab/map.yaml"), L_SHAPE[::-1], ~L_SHAPE[::-1], 0.05, np.zeros(3))
    else:
        Path(name).write_text(Path(name).read_text() + "\n")


def as_left_by_the_first_release():
    """Remove from the unfinished evaluation all that the first release did not write."""
    stored = json.loads(Path("out/unfinished.json").read_text())
    Path("out/unfinished.json").write_text(json.dumps({key: stored[key] for key in ("config", "weights")}))
    for record in Path("out").rglob(".explore-written"):
        record.unlink()


def as_left_by_other_source_code():
    stored = json.loads(Path("out/unfinished.json").read_text())
    stored["inputs"]["program"] = "0123456789abcdef"
    Path("out/unfinished.json").write_text(json.dumps(stored))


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


@pytest.mark.parametrize("script", ["launcher.py", "my_parts.py"])
def test_the_script_that_starts_the_command_does_not_make_its_results_into_inputs(script):
    Path("my_parts.py").write_text("import inspect\ninspect.stack()\n")  # as importing torch does
    with Path(script).open("a") as file:
        file.write("if __name__ == '__main__':\n    status = explore()\n")
    assert runpy.run_path(str(Path(script).resolve()), {"explore": explore}, "__main__")["status"] == 0
    user_files = json.loads(Path("out/summary.json").read_text())["inputs"]["user_files"]
    assert {Path(path).name for path in user_files} == set(FILES)


@pytest.mark.parametrize("first_try", [interrupted, explore])
def test_a_class_that_now_loads_another_file_is_another_agent(capsys, first_try):
    first_try()
    Path("epoch-2.txt").write_text("2")
    assert explore() == 2
    assert "epoch-2.txt" in capsys.readouterr().err


def test_a_project_that_has_moved_resumes(tmp_path, tmp_path_factory, monkeypatch, capsys):
    interrupted()
    monkeypatch.chdir(shutil.copytree(tmp_path, tmp_path_factory.mktemp("moved") / "project"))
    for name in FILES:
        (tmp_path / name).unlink()
    assert explore() == 0
    assert "1 of 2 episodes are done already" in capsys.readouterr().err


def test_a_change_in_a_copy_of_the_project_is_noticed(tmp_path, tmp_path_factory, monkeypatch, capsys):
    interrupted()
    monkeypatch.chdir(shutil.copytree(tmp_path, tmp_path_factory.mktemp("copy") / "project"))
    change("my_weights.txt")
    assert explore() == 2
    assert "my_weights.txt has changed" in capsys.readouterr().err


def test_a_change_to_an_environment_that_gymnasium_imports_is_noticed(monkeypatch, capsys):
    Path("my_pole.py").write_text(ENVIRONMENT)
    monkeypatch.setitem(gymnasium.registry, "Pole-v0", gymnasium.envs.registration.EnvSpec("Pole-v0", "my_pole:Pole"))
    options = ["--import", "my_parts.py", "GYM.ID", "Pole-v0", "EVAL.VIEWS", "0"]
    assert main(["train", "gym_cartpole", "--out", "run", "TRAIN.TOTAL_STEPS", "0", *options]) == 0
    command = ["eval", "run", "--out", "out", "--episodes", "1", "--steps", "2", *options]
    assert main(command) == 0
    assert main(command) == 0
    change("my_pole.py")
    assert main(command) == 2
    assert "my_pole.py has changed" in capsys.readouterr().err


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="no /dev/shm")
def test_weights_on_a_ram_disk_are_the_users():
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as weights, UserFiles(everything=True).watching() as used:
        Path(weights.name).read_bytes()
    assert weights.name in used.digests()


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
    as_left_by_the_first_release()
    if has_finished_episodes:
        assert explore() == 2
        assert "an earlier release made it" in capsys.readouterr().err
        assert explore("--overwrite") == 0
    else:
        shutil.rmtree("out/episodes")
        assert explore() == 0
    assert len(table(Path("out/episodes.csv"))) == 2


@pytest.mark.parametrize("command", [["viz", "out"], ["compare", "out", "again=out"]], ids=["viz", "compare"])
@pytest.mark.parametrize(
    ("make_unresumable", "reason"),
    [
        (as_left_by_the_first_release, "an earlier release began it"),
        (as_left_by_other_source_code, "the source code of this program has changed"),
        (lambda: Path("out/unfinished.json").write_text("{"), "its unfinished.json is damaged"),
    ],
    ids=["first release", "other source code", "damaged"],
)
def test_the_advice_on_an_unfinished_evaluation_is_to_repeat_its_command_only_if_that_works(
    capsys, command, make_unresumable, reason
):
    interrupted()
    assert main(command) == 2
    assert "given again, finishes it" in capsys.readouterr().err

    make_unresumable()
    assert main(command) == 2
    message = capsys.readouterr().err
    assert f"cannot be resumed, because {reason}" in message
    assert "--overwrite" in message
    assert "given again" not in message
    assert explore() == 2
    assert explore("--overwrite") == 0
