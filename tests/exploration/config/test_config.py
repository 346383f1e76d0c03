"""Loading configs from files and overrides, and the errors for mistakes in them."""

import subprocess
import sys

import pytest

from exploration.builders.agents import build_agent
from exploration.config import config_from_text, dump_config, load_config
from exploration.config.keys import KEYS
from exploration.config.loader import shipped_configs, value_of
from exploration.config.overrides import as_overrides
from mapper.errors import InputError
from tests.support.worlds import ROOT


@pytest.mark.parametrize(
    ("key", "typed", "expected"),
    [
        ("MAPPER.ADAM.LR", "1", 1.0),
        ("MAPPER.ADAM.LR", "1e-4", 1e-4),
        ("TRAIN.TOTAL_STEPS", "1e6", 1_000_000),
        ("TRAIN.TOTAL_STEPS", "2_000", 2000),
        ("SEED", "010", 10),
        ("EVAL.SAMPLE_ACTIONS", "false", False),
        ("EVAL.SAMPLE_ACTIONS", "No", False),
        ("MAPPER.FROZEN", "1", True),
        ("MAPPER.OBSTACLE_BAND_M", "[1e-1, 2]", [0.1, 2.0]),
        ("MAPPER.OBSTACLE_BAND_M", "(0.1, 2)", [0.1, 2.0]),
        ("ENV.SCENES", "my maps, old", ["my maps, old"]),
        ("ENV.SCENES", "[a, 2024-01-02]", ["a", "2024-01-02"]),
        ("TRAIN.WANDB_PROJECT", "null", ""),
        ("TRAIN.INITIAL_WEIGHTS", "~", []),
        ("TRAIN.INITIAL_WEIGHTS", "123", ["123"]),
    ],
)
def test_what_people_type_is_understood_in_files_and_overrides(tmp_path, key, typed, expected):
    (tmp_path / "a.yaml").write_text(f"{key}: {typed}\r\n", encoding="utf-8-sig")
    from_file = load_config(tmp_path / "a.yaml")
    from_two_words = load_config("random", [key, typed])
    from_one_word = load_config("random", [f"{key.lower()}={typed}"])
    for config in (from_file, from_two_words, from_one_word):
        assert repr(value_of(config, key)) == repr(expected)
        assert config_from_text(dump_config(config), "dump") == config


def test_a_file_overrides_its_base_and_the_command_line_overrides_both(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "base.yaml").write_text("_BASE_: occant_depth\nSEED: 1\nROBOT:\n  TURN_DEG: 20\nENV: {NUM_ENVS: 3}")
    (tmp_path / "sub/a.yaml").write_text("_BASE_: ../base.yaml\nSEED: 2\nENV:\n  NUM_ENVS: 5\nLOCAL:\n  # HIDDEN: 3\n")
    config = load_config(tmp_path / "sub/a.yaml", ["SEED", "3"])
    assert config.MAPPER.ANTICIPATOR == "completion"
    assert config.ROBOT.TURN_DEG == 20
    assert config.ENV.NUM_ENVS == 5
    assert config.SEED == 3
    assert config.is_frozen()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("MAPPER:\n  CELL_SIZE: 1", r"unknown key MAPPER.CELL_SIZE. Did you mean MAPPER.CELL_SIZE_M\?"),
        ("NUM_ENVS: 2", "Did you mean ENV.NUM_ENVS"),
        ("ENV:\n  NUM_ENVS: 0", "ENV.NUM_ENVS must be from 1 to 4,096, not '0'"),
        ("SEED: 1.5", "SEED must be a whole number"),
        ("SEED: null", "SEED must be a whole number"),
        ("GLOBAL.ADAM.LR: .nan", "must be a number"),
        ("MAPPER.OBSTACLE_BAND_M: [2, 1]", "the lower first"),
        ("MAPPER.FUSION: mean", "max or overwrite"),
        ("MAPPER: 3", "MAPPER is a section"),
        ("SEED: 1\nSEED: 2", "line 2.*given twice"),
        ("SEED: 1\nseed: 2", "given twice"),
        ("_BASE_: a.yaml", "its own _BASE_"),
        ("_BASE_: fronteir", "Did you mean frontier"),
        ("SEED: !!python/object/apply:os.getpid []", "must be a whole number"),
    ],
)
def test_a_mistake_is_named_with_its_file(tmp_path, text, message):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(InputError, match=f"a.yaml.*{message}"):
        load_config(tmp_path / "a.yaml")


def test_the_shipped_configs_have_the_parts_that_their_names_promise():
    import highway_env  # noqa: F401

    agents = {name: build_agent(load_config(name)) for name in shipped_configs()}
    everything = ["mapper", "local", "global"]
    assert {name: [*agent.networks, *sorted(agent.sensors - {"depth"})] for name, agent in agents.items()} == {
        "ans_depth": ["local", "global"],
        "ans_rgb": [*everything, "rgb"],
        "explore_flat": ["flat"],
        "frontier": [],
        "gym_cartpole": ["flat"],
        "gym_highway": ["flat"],
        "gym_pendulum": ["flat"],
        "heat_map": everything,
        "mapper_only": ["mapper"],
        "mapper_ans_depth": [],
        "mapper_ans_rgb": ["mapper", "rgb"],
        "mapper_layout": ["mapper"],
        "mapper_occant_depth": ["mapper"],
        "mapper_occant_gt": ["true_layout"],
        "mapper_occant_rgb": ["mapper", "rgb"],
        "mapper_occant_rgb_resnet": ["mapper", "rgb"],
        "mapper_occant_rgbd": ["mapper", "rgb"],
        "mapper_occant_rgbd_resnet": ["mapper", "rgb"],
        "occant_depth": everything,
        "occant_gt": ["local", "global", "true_layout"],
        "occant_rgb": [*everything, "rgb"],
        "occant_rgbd": [*everything, "rgb"],
        "occant_rgbd_resnet": [*everything, "rgb"],
        "pointnav_ddppo": ["flat"],
        "oracle": ["true_floor"],
        "pointnav_aux": ["flat"],
        "random": [],
        "frontier_lidar": [],
        "lookahead": [],
        "lookahead_lidar": [],
        "tour_lidar": [],
        "visibility_lidar": ["mapper"],
        "lookahead_learned": ["mapper"],
        "objectnav_frontier": ["semantic", "target"],
        "objectnav_semantic": ["global", "semantic", "target"],
        "team": ["global"],
    }


def test_a_dict_of_keys_becomes_overrides():
    config = load_config("random", as_overrides({"SEED": 4, "ENV.SCENES": ["a", "b"]}))
    assert config.SEED == 4
    assert config.ENV.SCENES == ["a", "b"]


def test_every_key_allows_its_default_and_has_a_meaning_that_fits_a_table():
    for name, key in KEYS.items():
        assert key.rule is None or key.rule.holds(key.default), name
        assert key.meaning.endswith("."), name
        assert not {"|", "\n"} & set(key.meaning), name


def test_the_manual_lists_the_keys_as_they_are():
    table = subprocess.check_output(
        [sys.executable, "-X", "utf8", ROOT / "tools/maintenance/list_config_keys.py"], encoding="utf-8"
    )
    assert (ROOT / "docs/configuration.md").read_text(encoding="utf-8").endswith(table)
