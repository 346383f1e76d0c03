"""Going from floor to floor through the real habitat-lab, with `climbing_stand_in.py` in habitat-sim's place."""

import csv

import numpy as np

from exploration.cli import main
from tests.support.episode_files import entry, write
from tests.support.meshes import flight, hall_with_mezzanine, written


def test_the_agent_climbs_to_a_goal_upstairs_and_maps_both_floors(tmp_path):
    written(tmp_path / "hall.glb", hall_with_mezzanine(*flight(10, 0.25)))
    facing_x = [0, -np.sqrt(0.5), 0, np.sqrt(0.5)]
    episode = entry(0, (1, 0.2, -2), scene="hall.glb", start_rotation=facing_x, goal=(9, 2.2, -3))
    options = ["--import", "climbing_stand_in", "--workers", "1", "--out", str(tmp_path / "out")]
    keys = ["ENV.BACKEND", "habitat", "HABITAT.OVERRIDES", "[habitat.simulator.type=Climbing-v0]"]
    keys += ["ENV.TASK", "pointnav", "ROBOT.STAIRS", "true", "MESH.UP", "z"]
    assert main(["eval", "frontier", "--scenes", str(write(tmp_path / "up.json.gz", episode)), *options, *keys]) == 0

    with (tmp_path / "out/episodes.csv").open() as file:
        (metrics,) = csv.DictReader(file)
    assert float(metrics["success"]) == 1
    assert float(metrics["map_error_m2"]) < 0.1 * float(metrics["map_accuracy_m2"])
    assert len(list(tmp_path.glob("out/episodes/*/map_floor_*.yaml"))) == 2
