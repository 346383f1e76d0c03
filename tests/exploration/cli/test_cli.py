"""The `explore` command: its help, its answers to mistakes, and its smaller subcommands."""

import argparse
import json
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
import yaml

from exploration.builders import agents as builders
from exploration.cli import COMMANDS, main
from mapper.io.ros_map import write_ros_map
from tests.support.worlds import TINY


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("evl", "Did you mean eval?"),
        ("eval frontier", "--out"),
        ("eval fronteir --out out", "Did you mean frontier?"),
        ("eval occant_rgb --out out", "explore train occant_rgb"),
        ("eval missing.pt --out out", "missing.pt: no such checkpoint"),
        ("eval runs/typo --out out", "not a run folder"),
        ("config ~draft.yaml", "neither a config file"),
        ("config frontier --import ../nowhere.py", "No module named 'nowhere'"),
        ("eval . --out out", "not a run folder"),
        ("eval frontier --out out --scenes nowhere", "nowhere: no such scene"),
        ("eval frontier --out out --scenes generated:dev", "train, val, test"),
        ("eval frontier --out out --scenes generated:val SEDE 1", "Did you mean SEED?"),
        ("eval frontier --out out --steps 0", "--steps must be"),
        ("eval frontier --out out --episodes many", "EVAL.EPISODES must be"),
        ("eval frontier --out out SEED", "SEED has no value"),
        ("eval frontier --out out --import no_such_module", "no_such_module"),
        ("train frontier --out out", "nothing to learn"),
        ("config random GLOBAL.POLICY frontiers", "Did you mean frontier?"),
        ("scene generated:val", "16 scenes"),
        ("config frontier TRAIN.CHECKPOINT_STEPS 100,000", "must be a list such as"),
        ("viz .", "summary.json is missing"),
        ("compare a", "two evaluations or more"),
        ("compare a b", "a is not a folder written by"),
        ("eval frontier --out out --workers 0", "--workers must be"),
        ("eval frontier --out out --follow", "needs a run folder"),
        ("eval my:Agent --out out --follow", "needs a run folder"),
        ("train explore_flat --out out FLAT.ENCODER resnet18 FLAT.IMAGE_SIZE 1", "too small for resnet18"),
        ("eval nowhere:Agent --out out", "No module named 'nowhere'"),
        ("eval json:JSONDecodr --out out", "Did you mean JSONDecoder?"),
        ("play frontier --speed 0", "--speed must be"),
        ("play frontier --port 70000", "--port 70000"),
    ],
)
def test_a_mistake_gives_status_2_and_one_message_and_writes_nothing(tmp_path, monkeypatch, capsys, command, message):
    monkeypatch.chdir(tmp_path)
    assert main(command.split()) == 2
    output = capsys.readouterr()
    assert message in output.err
    assert output.err.count("\n") == 1
    assert output.out == ""
    assert list(tmp_path.iterdir()) == []


def test_an_override_that_does_not_fit_the_weights_is_refused_by_name(tiny_run, tmp_path, capsys):
    assert main(["eval", str(tiny_run), "--out", str(tmp_path), "LOCAL.HIDDEN", "9"]) == 2
    assert "local weight" in capsys.readouterr().err


def test_config_prints_the_resolved_config(capsys):
    assert main(["config", "occant_depth", "TRAIN.TOTAL_STEPS", "1e7"]) == 0
    config = yaml.safe_load(capsys.readouterr().out)
    assert config["TRAIN"]["TOTAL_STEPS"] == 10_000_000
    assert config["GLOBAL"]["REWARD"] == "task"


def test_scene_reports_sizes_and_areas_at_the_resolution_given(tmp_path, capsys):
    free = np.zeros((30, 50), bool)
    free[5:25, 5:35] = True
    free[5:15, 40:45] = True  # a room that cannot be reached
    write_ros_map(tmp_path / "a.yaml", free, ~free, 0.05, np.zeros(3))
    picture = tmp_path / "a.png"
    assert main(["scene", str(tmp_path / "a.yaml"), "--json", "--resolution", "0.1", "--png", str(picture)]) == 0
    expected = {"resolution_m": 0.1, "width_m": 5, "height_m": 3, "free_m2": 6.5, "explorable_m2": 6}
    expected.update(up="z", unit_m=1, floors=[{"level_m": 0, "explorable_m2": 6}])
    assert json.loads(capsys.readouterr().out) == expected
    assert cv2.imread(str(picture)).std() > 10


def test_a_module_named_on_the_command_line_can_register_a_policy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setitem(builders.GLOBAL_POLICIES, "mine", None)
    (tmp_path / "my_parts.py").write_text(
        "from exploration.builders.agents import GLOBAL_POLICIES\nGLOBAL_POLICIES['mine'] = GLOBAL_POLICIES['random']"
    )
    command = "eval frontier --import ./my_parts.py --out out --steps 2 --scenes generated:val:1 GLOBAL.POLICY mine"
    assert main(command.split()) == 0


def test_help_needs_neither_torch_nor_numba():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "exploration", "--help"], capture_output=True, text=True, check=True
    )
    assert "train" in result.stdout
    assert "torch" not in result.stderr
    assert "numba" not in result.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_every_argument_has_a_help_text_in_full_sentences(command):
    parser = argparse.ArgumentParser(add_help=False)
    COMMANDS[command].add_arguments(parser)
    assert parser.format_help()
    for action in parser._actions:
        assert action.help[0].isupper()
        assert action.help.endswith(".")


@pytest.mark.skipif(sys.platform != "linux", reason="limits the size of files")
@pytest.mark.parametrize("command", ["train", "eval"])
def test_a_full_disk_gives_one_message_damages_nothing_and_the_command_then_goes_on(tiny_run, tmp_path, command):
    out = tmp_path / "out"
    if command == "train":
        shutil.copytree(tiny_run, out)
        words = ["train", "occant_depth", *map(str, TINY), "TRAIN.TOTAL_STEPS", "120", "--out", str(out)]
        result_file = out / "checkpoints/latest.pt"
    else:
        words = ["eval", "frontier", "--overwrite", "ENV.SCENES", "generated:val/0", "--steps", "9", "--out", str(out)]
        result_file = out / "summary.json"
        assert main([*words, "--seed", "1"]) == 0
    earlier_result = result_file.read_bytes()

    program = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (12_000, 12_000)); import exploration.__main__"
    failed = subprocess.run([sys.executable, "-B", "-c", program, *words], capture_output=True, text=True, check=False)
    assert failed.returncode == 2
    assert "Traceback" not in failed.stderr
    assert failed.stderr.splitlines()[-1].startswith(str(out))
    assert result_file.read_bytes() == earlier_result

    assert main(words) == 0
    assert result_file.read_bytes() != earlier_result
