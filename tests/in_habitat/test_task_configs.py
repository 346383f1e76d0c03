"""habitat-lab's own task configs, which give the task, the robot, its sensors and the dataset."""

from argparse import ArgumentParser

import pytest

from exploration.builders.stored import find_agent
from exploration.cli import evaluate
from exploration.cli.options import episode_overrides
from exploration.config import load_config
from exploration.config.defaults import OBJECTNAV_BENCHMARK_ROBOT
from exploration.config.loader import value_of
from mapper.errors import InputError

HM3D = "benchmark/nav/objectnav/objectnav_hm3d.yaml"
GIBSON = "benchmark/nav/pointnav/pointnav_gibson.yaml"
SENSORS = "habitat.simulator.agents.main_agent.sim_sensors"


def test_a_benchmark_gives_its_robot_and_the_split_that_suits_the_command():
    config = load_config(HM3D)
    assert {key: value_of(config, key) for key in OBJECTNAV_BENCHMARK_ROBOT} == OBJECTNAV_BENCHMARK_ROBOT
    assert (config.ENV.BACKEND, config.ENV.TASK, config.EVAL.EPISODE_STEPS) == ("habitat", "objectnav", 500)
    assert config.ENV.SCENES == ["data/datasets/objectnav/hm3d/v1/train/train.json.gz"]
    assert config.ROBOT.STAIRS
    assert config.ENV.SENSORS == ["depth", "rgb"]
    assert find_agent(HM3D).config.ENV.SCENES == ["data/datasets/objectnav/hm3d/v1/val/val.json.gz"]


def test_a_users_file_is_composed_with_overrides_in_both_kinds_of_name(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text(
        "# @package _global_\ndefaults: [/benchmark/nav/objectnav/objectnav_hssd-hab, _self_]\n"
        "habitat: {simulator: {forward_step_size: 0.4}}\n"
    )
    overrides = ["habitat.dataset.split=minival", "habitat.simulator.turn_angle", 15, "ROBOT.RADIUS_M", 0.3]
    config = find_agent(str(path), overrides).config
    assert (config.ROBOT.FORWARD_M, config.ROBOT.TURN_DEG, config.ROBOT.RADIUS_M) == (0.4, 15, 0.3)
    assert config.ENV.SCENES == ["data/datasets/objectnav/hssd-hab/minival/minival.json.gz"]
    assert "habitat.simulator.navmesh_include_static_objects=True" in config.HABITAT.OVERRIDES


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("benchmark/nav/imagenav/imagenav_gibson.yaml", [], "lacks: the sensor ImageGoalSensor"),
        (GIBSON, [f"{SENSORS}.rgb_sensor.hfov=60"], "lacks: sensors of different"),
        (GIBSON, ["habitat.simulator.turn_angel=5"], "cannot compose.*turn_angel"),
        ("benchmark/nav/none.yaml", [], "cannot compose"),
    ],
)
def test_what_is_lacking_or_misspelt_is_named(name, overrides, message):
    with pytest.raises(InputError, match=message):
        load_config(name, overrides)


def test_an_option_sets_any_agent_to_a_task_and_the_other_options_win_over_it():
    parser = ArgumentParser()
    evaluate.add_arguments(parser)
    words = ["frontier", "habitat.simulator.turn_angle=15", "--out", "x", "--habitat-task", GIBSON, "--steps", "7"]
    config = find_agent("frontier", episode_overrides(parser.parse_args(words))).config
    assert (config.ENV.BACKEND, config.ENV.TASK, config.CAMERA.WIDTH) == ("habitat", "pointnav", 256)
    assert (config.ROBOT.TURN_DEG, config.EVAL.EPISODE_STEPS) == (15, 7)
    assert config.ENV.SCENES == ["data/datasets/pointnav/gibson/v1/val/val.json.gz"]
