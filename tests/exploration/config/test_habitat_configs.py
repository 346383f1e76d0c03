"""Translating the configs of habitat-baselines, habitat-pointnav-aux and OccupancyAnticipation."""

import logging
import re
import subprocess
import sys

import pytest

from exploration.builders.agents import check_registered_names
from exploration.builders.stored import find_agent
from exploration.cli import main
from exploration.config import config_from_text, dump_config, load_config
from exploration.config.habitat.rules import Direct
from exploration.config.habitat.table import TABLE
from exploration.config.keys import KEYS
from exploration.config.loader import value_of
from exploration.runtime.checkpoints import load_checkpoint
from mapper.errors import InputError
from tests.support.worlds import DATA, ROOT, needs_data

PUBLISHED = DATA / "habitat_configs"
OCCANT = PUBLISHED / "occant/configs/model_configs/occant_depth"


def assert_has(config, expected):
    """Assert that a config has the `expected` values, by dotted name."""
    assert {key: value_of(config, key) for key in expected} == expected


@pytest.fixture
def experiment(tmp_path):
    """Write a small habitat-baselines experiment, two folders below its task file, and return its path."""
    (tmp_path / "tasks").mkdir()
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "tasks/mine.yaml").write_text(
        "SIMULATOR:\n  TURN_ANGLE: 30\nDATASET:\n  DATA_PATH: x/{split}.json.gz\n"
    )
    (tmp_path / "a/b/ppo.yaml").write_text(
        "BASE_TASK_CONFIG_PATH: tasks/mine.yaml\nNUM_PROCESSES: 4\nNUM_UPDATES: 100\n"
        "VIDEO_DIR: v\nRL:\n  PPO:\n    num_steps: 8\n"
    )
    return tmp_path / "a/b/ppo.yaml"


def test_the_task_file_is_looked_for_in_the_working_folder_and_then_above_the_file(experiment, tmp_path, monkeypatch):
    assert load_config(experiment).ROBOT.TURN_DEG == 30
    (tmp_path / "work/tasks").mkdir(parents=True)
    (tmp_path / "work/tasks/mine.yaml").write_text("SIMULATOR: {TURN_ANGLE: 20}")
    monkeypatch.chdir(tmp_path / "work")
    assert load_config(experiment).ROBOT.TURN_DEG == 20
    with pytest.raises(InputError, match=r"BASE_TASK_CONFIG_PATH, other\.yaml, is neither"):
        load_config(experiment, ["BASE_TASK_CONFIG_PATH", "other.yaml"])


def test_an_empty_task_file_is_not_taken_for_the_default_task(experiment, tmp_path):
    (tmp_path / "tasks/mine.yaml").write_text("")
    with pytest.raises(InputError, match=r"mine\.yaml: it is empty"):
        load_config(experiment)


def test_updates_become_steps_and_overrides_may_name_habitats_settings_or_our_keys(experiment):
    plain = {
        "TRAIN.TOTAL_STEPS": 100 * 8 * 4,
        "ENV.BACKEND": "habitat",
        "ENV.SCENES": ["x/train.json.gz"],
        "ROBOT.TURN_DEG": 30,
        "FLAT.ADAM.LR": 2.5e-4,
    }
    assert_has(load_config(experiment), plain)
    overrides = ["RL.PPO.lr", "1e-3", "TASK_CONFIG.SIMULATOR.TURN_ANGLE", "15", "NUM_PROCESSES=2"]
    overrides += ["ENV.BACKEND", "embedded"]
    overridden = {
        "TRAIN.TOTAL_STEPS": 100 * 8 * 2,
        "ENV.BACKEND": "embedded",
        "ENV.SCENES": ["generated:train"],
        "ROBOT.TURN_DEG": 15,
        "FLAT.ADAM.LR": 1e-3,
    }
    assert_has(load_config(experiment, overrides), overridden)


def test_it_says_what_it_mapped_and_what_has_no_effect(experiment, caplog):
    caplog.set_level(logging.INFO)
    load_config(experiment)
    for line in ("NUM_PROCESSES -> ENV.NUM_ENVS 4", "VIDEO_DIR -> no effect", "TRAIN.TOTAL_STEPS 3200"):
        assert line in caplog.text


def test_the_command_line_wins_and_what_is_then_not_read_is_said_to_have_no_effect(experiment, caplog):
    caplog.set_level(logging.INFO)
    experiment.write_text(experiment.read_text() + "TOTAL_NUM_STEPS: 7e6\nT_EXP: 9\n")
    overrides = ["NUM_UPDATES", 10, "NUM_ENVIRONMENTS", 2, "ENV.BACKEND", "embedded"]
    assert load_config(experiment, overrides).TRAIN.TOTAL_STEPS == 10 * 8 * 2
    assert "DATASET.DATA_PATH, TOTAL_NUM_STEPS, T_EXP -> no effect" in caplog.text
    assert "NUM_PROCESSES -> no effect: another key sets ENV.NUM_ENVS" in caplog.text
    named = load_config(experiment, [*overrides, "TASK_CONFIG.DATASET.DATA_PATH", "my/{split}.json"])
    assert named.ENV.SCENES == ["my/train.json"]


def test_an_evaluation_takes_the_settings_that_it_can_and_warns_of_those_that_the_checkpoint_fixes(
    experiment, tiny_run, caplog
):
    keys = ["TRAINER_NAME", "occant_exp", "EVAL_CKPT_PATH_DIR", tiny_run, "RL.ANS.goal_interval", 50]
    config = find_agent(str(experiment), [*keys, "RL.ANS.LOCAL_POLICY.hidden_size", 99]).config
    assert_has(config, {"GLOBAL.GOAL_STEPS": 50, "LOCAL.HIDDEN": 8})
    assert re.search("these hold: .*LOCAL.HIDDEN 8", caplog.text)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (
            ["TASK_CONFIG.TASK.SENSORS", "['IMAGEGOAL_SENSOR']", "RL.DDPPO.backbone", "se_resneXt50"],
            "IMAGEGOAL_SENSOR; .*se_resneXt50",
        ),
        (["TASK_CONFIG.TASK.POSSIBLE_ACTIONS", "[STOP, LOOK_UP]"], "POSSIBLE_ACTIONS without MOVE_FORWARD"),
        (["TASK_CONFIG.SIMULATOR.DEPTH_SENSOR.ORIENTATION", "[0, 0.3, 0]"], "ORIENTATION other than a tilt"),
        (["TASK_CONFIG.SIMULATOR.RGB_SENSOR.WIDTH", "64"], "different sizes"),
        (["TASK_CONFIG.TASK.POSSIBLE_ACTIONS", "[STOP, MOVE_FORWARD, TURN_LEFT]"], "without TURN_RIGHT"),
        (["TASK_CONFIG.TASK.SENSORS", "[GPS_SENSOR]"], "SENSORS without a goal"),
        (["RL.PPO.policy", "BASELINE", "RL.DDPPO.backbone", "se_resneXt50"], "se_resneXt50"),
        (["RL.ANS.thresh_obstacle", "0.9", "RL.ANS.thresh_explored", "0.3"], "different values"),
        (["TRAINER_NAME", "occant_exp", "SENSORS", "[SEMANTIC_SENSOR]"], "SENSORS SEMANTIC_SENSOR"),
        (["RL.PPO.clip", "0.1"], r"the key RL.PPO.clip \(Did you mean"),
        (["RL.PPO.lr", "fast"], "RL.PPO.lr: FLAT.ADAM.LR must be a number"),
        (["NUM_UPDATES", "many"], "NUM_UPDATES must be a value such as"),
    ],
)
def test_what_we_lack_is_refused_by_name(experiment, overrides, message):
    with pytest.raises(InputError, match=message):
        load_config(experiment, overrides)


def test_the_table_names_only_keys_that_we_have():
    named = {key for rule in TABLE.values() if isinstance(rule, Direct) for key in rule.keys}
    assert {re.sub("^POLICY", section, key) for key in named for section in ("FLAT", "GLOBAL")} <= KEYS.keys()


@needs_data
def test_every_published_experiment_resolves_or_is_refused_by_the_name_of_what_we_lack():
    files = [file for file in PUBLISHED.rglob("*.yaml") if "BASE_TASK_CONFIG_PATH" in file.read_text()]
    assert len(files) == 69
    # What the error must name, by a text that marks the files which need it.
    unsupported = {"imagenav": "IMAGEGOAL_SENSOR", '"MIDLEVEL"': "MIDLEVEL"}
    for file in files:
        names = [name for mark, name in unsupported.items() if mark in file.read_text()]
        if names:
            with pytest.raises(InputError, match=f"lacks: .*{names[0]}"):
                load_config(file)
        else:
            config = load_config(file)
            check_registered_names(config)
            assert config_from_text(dump_config(config), "") == config


@needs_data
def test_the_auxiliary_tasks_of_habitat_pointnav_aux_are_translated():
    (file,) = PUBLISHED.glob("pointnav-aux/*/config/official_gc/cpca-id-td_attn-2e.pn.yaml")
    assert dict(load_config(file).FLAT.AUX) == {
        "TASKS": [*(f"cpc_{steps}" for steps in (1, 2, 4, 8, 16)), "inverse_dynamics", "temporal_distance"],
        "WEIGHTS": [0.1] * 6 + [0.4],
        "SUBSAMPLE": 0.2,
        "FUSION": "attention",
        "ENTROPY_WEIGHT": 0.01,
    }
    with pytest.raises(InputError, match=r"lacks: RL\.AUX_TASKS\.tasks GID"):
        load_config(file, ["RL.AUX_TASKS.tasks", "[CPCA, GID]"])


@needs_data
def test_occants_exploration_settings_are_translated():
    expected = {
        "TRAIN.TOTAL_STEPS": 1e7,
        "TRAIN.EPISODE_STEPS": 1000,
        "ENV.NOISE": "locobot",
        "MAPPER.POSE": "learned",
        "MAPPER.EGO_SIZE_M": 3.25,
        "MAPPER.ANTICIPATOR": "depth",
        "HABITAT.GPUS": [2, 3, 4, 5, 6, 7],
    }
    assert_has(load_config(OCCANT / "ppo_exploration.yaml"), expected)


@needs_data
def test_the_robot_and_noise_of_the_2020_challenge_are_translated():
    task_file = ["BASE_TASK_CONFIG_PATH", "configs/navigation/gibson_evaluate_hc2020.yaml"]
    expected = {
        "NOISE.CONTROLLER": "Proportional",
        "NOISE.ACTUATION": 0.5,
        "NOISE.ALWAYS_DEPTH": True,
        "NOISE.RGB": 0.1,
        "ROBOT.SLIDING": False,
        "CAMERA.MOUNT_HEIGHT_M": 0.88,
        "POINTNAV.SUCCESS_M": 0.36,
    }
    assert_has(load_config(OCCANT / "ppo_navigation_evaluate_noisy.yaml", task_file), expected)


@needs_data
def test_ddppos_network_and_optimiser_are_translated():
    file = PUBLISHED / "habitat-lab-v0.2.2/habitat_baselines/config/pointnav/ddppo_pointnav.yaml"
    expected = {
        "TRAIN.TOTAL_STEPS": 2.5e9,
        "FLAT.ENCODER": "resnet50",
        "FLAT.RECURRENCE": "lstm",
        "FLAT.LAYERS": 2,
        "FLAT.SENSORS": ["depth"],
        "CAMERA.WIDTH": 256,
        "FLAT.ADAM.MAX_GRAD_NORM": 0.2,
    }
    assert_has(load_config(file), expected)


@needs_data
def test_occants_own_config_trains_and_evaluates_on_our_buildings_with_only_its_sizes_changed(tmp_path, monkeypatch):
    sizes = "NUM_PROCESSES 2 NUM_EPISODES 2 T_EXP 100 RL.PPO.num_global_steps 2"
    sizes += " RL.ANS.MAPPER.map_batch_size 2 RL.ANS.MAPPER.replay_size 50"
    words = ["--exp-config", OCCANT / "ppo_exploration.yaml", "--run-type", "train"]
    words += ["ENV.BACKEND", "embedded", *sizes.split()]
    subprocess.run([sys.executable, ROOT / "tools/run.py", *words], cwd=tmp_path, check=True)
    state = load_checkpoint(tmp_path / "data/new_checkpoints").training
    assert state["steps"] == 200
    updated = [name for name, optimiser in state["optimisers"].items() if optimiser["steps"]]
    assert updated == ["mapper", "local", "global"]
    monkeypatch.chdir(tmp_path)
    for name in ("exploration_evaluate_noise_free", "navigation_evaluate_noisy"):
        few = ["--scenes", "generated:val:1", "--steps", "5", "ENV.BACKEND", "embedded"]
        assert main(["eval", str(OCCANT / f"ppo_{name}.yaml"), "--out", name, *few]) == 0
    assert "spl" in (tmp_path / name / "summary.json").read_text()


def test_a_sensor_that_habitat_turns_towards_the_floor_is_a_tilted_camera(experiment):
    overrides = [f"TASK_CONFIG.SIMULATOR.{image}_SENSOR.ORIENTATION=[-0.5236, 0, 0]" for image in ("RGB", "DEPTH")]
    assert pytest.approx(30, abs=0.01) == load_config(experiment, overrides).CAMERA.PITCH_DOWN_DEG


def test_an_objectnav_config_keeps_habitats_defaults_for_what_it_does_not_say_of_the_robot(experiment, tmp_path):
    (tmp_path / "tasks/mine.yaml").write_text(
        "SIMULATOR: {TURN_ANGLE: 15}\nTASK: {TYPE: ObjectNav-v1, DISTANCE_TO_GOAL: {DISTANCE_TO: VIEW_POINTS}}\n"
    )
    config = load_config(experiment, ["ROBOT.HEIGHT_M", 1.0])
    expected = {
        "ROBOT.TURN_DEG": 15,
        "ROBOT.HEIGHT_M": 1.0,
        "ROBOT.RADIUS_M": 0.1,
        "ROBOT.SLIDING": True,
        "CAMERA.MAX_DEPTH_M": 10,
    }
    assert_has(config, expected)
