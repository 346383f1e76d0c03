"""Going from floor to floor through the real habitat-lab, with `climbing_stand_in.py` in habitat-sim's place."""

import csv
import importlib
from contextlib import closing

import numpy as np
import pytest

from exploration.builders.environments import build_environments
from exploration.builders.episodes import plan_episodes
from exploration.cli import main
from exploration.config import load_config
from exploration.envs.datasets.episodes import EpisodeQueue
from mapper.errors import InputError
from mapper.robot import FORWARD
from tests.support.episode_files import entry, write
from tests.support.meshes import flight, hall_with_mezzanine, written

CLIMBING = ["ENV.BACKEND", "habitat", "HABITAT.OVERRIDES", "[habitat.simulator.type=Climbing-v0]", "MESH.UP", "z"]
FACING_X = [0, -np.sqrt(0.5), 0, np.sqrt(0.5)]


def test_the_agent_climbs_to_a_goal_upstairs_and_maps_both_floors(tmp_path):
    written(tmp_path / "hall.glb", hall_with_mezzanine(*flight(10, 0.25)))
    episode = entry(0, (1, 0.2, -2), scene="hall.glb", start_rotation=FACING_X, goal=(9, 2.2, -3))
    options = ["--import", "climbing_stand_in", "--workers", "1", "--out", str(tmp_path / "out")]
    keys = [*CLIMBING, "ENV.TASK", "pointnav", "ROBOT.STAIRS", "true"]
    assert main(["eval", "frontier", "--scenes", str(write(tmp_path / "up.json.gz", episode)), *options, *keys]) == 0

    with (tmp_path / "out/episodes.csv").open() as file:
        (metrics,) = csv.DictReader(file)
    assert float(metrics["success"]) == 1
    assert float(metrics["map_error_m2"]) < 0.1 * float(metrics["map_accuracy_m2"])
    assert len(list(tmp_path.glob("out/episodes/*/map_floor_*.yaml"))) == 2


def config_without_stairs(folder, episode, *overrides):
    written(folder / "hall.glb", hall_with_mezzanine(*flight(10, 0.25)))
    keys = [*CLIMBING, "ENV.NUM_ENVS", 1, "ENV.SCENES", write(folder / "val.json.gz", episode), *overrides]
    importlib.import_module("climbing_stand_in")
    return load_config("frontier", keys)


def test_a_robot_that_takes_no_stairs_collides_with_the_first_step(tmp_path):
    config = config_without_stairs(tmp_path, entry(0, (3.6, 0.2, -0.5), None, "hall.glb", start_rotation=FACING_X))
    with closing(build_environments(config, EpisodeQueue(plan_episodes(config)), 50)) as envs:
        envs.reset()
        steps = []
        for _ in range(6):
            envs.send(np.array([FORWARD]))
            steps.append(envs.receive())
    # The flight begins at x = 4.75 m.
    assert [bool(step.truth.collided[0]) for step in steps] == [False] * 4 + [True] * 2
    assert steps[-1].observation["odometry"][0] == pytest.approx([1, 0, 0], abs=1e-4)
    assert steps[-1].observation["elevation_m"] == pytest.approx([0], abs=1e-4)
    assert steps[-1].observation["depth"] == pytest.approx(steps[3].observation["depth"], abs=1e-4)


def test_a_goal_upstairs_is_out_of_reach_for_a_robot_that_takes_no_stairs(tmp_path):
    episode = entry("up", (1, 0.2, -2), (9, 2.2, -3), "hall.glb")
    with pytest.raises(InputError, match=r"up of .*hall\..* It takes stairs only with ROBOT\.STAIRS true"):
        plan_episodes(config_without_stairs(tmp_path, episode, "ENV.TASK", "pointnav"))


def test_a_navigation_mesh_that_leaves_the_floors_apart_is_made_finer(tmp_path):
    importlib.import_module("climbing_stand_in")
    hall = written(tmp_path / "hall.glb", hall_with_mezzanine(*flight(10, 0.25)))
    keys = [*CLIMBING, "HABITAT.OVERRIDES", "[habitat.simulator.type=Spiral-v0]", "ENV.NUM_ENVS", 1]
    config = load_config("frontier", [*keys, "ENV.SCENES", hall, "ENV.TASK", "pointnav", "ROBOT.STAIRS", True])
    with closing(build_environments(config, EpisodeQueue(plan_episodes(config)), 50)) as envs:
        truth = envs.reset().truth
    assert abs(truth.goal_heights_m[0] - truth.heights_m[0]) == pytest.approx(2, abs=0.01)
    assert np.isfinite(truth.to_goal_m[0])
