"""Each example is run by the command in its docstring, cut short where that would take long."""

import runpy
import sys

import numpy as np
import pytest

from exploration.builders import agents, environments
from exploration.cli import main
from exploration.envs.datasets.scenes import find_scenes
from mapper.io.ros_map import read_ros_map
from tests.support.evaluating import evaluate, table
from tests.support.toys import QUICK
from tests.support.worlds import ROOT, TINY, logged

BRIEF = ["--scenes", "generated:val/0", "--episodes", 1, "--steps", 100]


@pytest.fixture
def example(tmp_path, monkeypatch):
    """Return a function that runs an example by name, with more arguments, and returns the folder that it wrote."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    registries = [agents.AGENTS, agents.GLOBAL_POLICIES, agents.ANTICIPATORS, environments.TASKS, environments.BACKENDS]
    before = [dict(registry) for registry in registries]

    def run(name, *more):
        lines = (ROOT / "examples" / f"{name}.py").read_text(encoding="utf-8").splitlines()
        command = next(line.strip() for line in lines if line.strip().startswith(("explore ", "python ")))
        assert any(f"\n{command}\n" in page.read_text(encoding="utf-8") for page in ROOT.glob("docs/*.md"))
        program, *words = (str(ROOT / word) if word.startswith("examples/") else word for word in command.split())
        if program == "python":
            monkeypatch.setattr(sys, "argv", words)
            runpy.run_path(words[0], run_name="__main__")
        else:
            assert main([*words, *map(str, more)]) == 0
        return next(tmp_path.glob("runs/*"))

    yield run
    for registry, entries in zip(registries, before):
        for name in registry.keys() - entries.keys():
            del registry[name]


def test_the_spiral_drives_the_robot_in_place_of_the_frontier(example, tmp_path):
    [spiral] = table(example("own_global_policy", *BRIEF) / "episodes.csv")
    [frontier], _ = evaluate(tmp_path / "frontier", *BRIEF)
    assert float(spiral["path_m"]) > 3
    assert float(spiral["path_m"]) != float(frontier["path_m"])


def test_the_wanderer_is_scored_and_mapped_without_ever_having_a_goal(example):
    run = example("own_agent", *BRIEF)
    [episode] = table(run / "episodes.csv")
    assert float(episode["path_m"]) > 5
    assert float(episode["map_accuracy_m2"]) > 10
    assert read_ros_map(next(run.glob("episodes/*/map.yaml"))).free.any()
    assert main(["viz", str(run), "--no-video"]) == 0


def test_the_reward_is_the_area_less_the_price_of_collisions(example):
    run = example("own_reward", *TINY)
    rows, _ = evaluate(run / "test", *BRIEF, "--steps", 400, agent=run)
    by_step = table(next(run.glob("test/episodes/*/steps.csv")))
    area_m2 = float(by_step[-1]["area_seen_m2"]) - float(by_step[0]["area_seen_m2"])
    assert float(rows[0]["return"]) == pytest.approx(area_m2 - 0.5 * float(rows[0]["collisions"]), abs=0.01)
    assert float(rows[0]["collisions"]) > 0


def test_the_anticipator_learns(example):
    entries = logged(example("own_anticipator", *TINY, "MAPPER.BATCHES", 10, "MAPPER.ADAM.LR", 0.01))
    assert entries[-1]["mapper/loss"] < 0.8 * entries[0]["mapper/loss"]


def test_the_environment_is_solved(example):
    run = example("own_environment", *QUICK)
    assert evaluate(run / "test", agent=run)[1]["metrics"]["success"]["mean"] > 0.9


def test_less_is_mapped_in_the_fog(example, tmp_path):
    foggy = table(example("own_backend", *BRIEF, "--steps", 5) / "episodes.csv")[0]
    clear = evaluate(tmp_path / "clear", *BRIEF, "--steps", 5)[0][0]
    assert 0 < float(foggy["map_accuracy_m2"]) < float(clear["map_accuracy_m2"])


def test_the_camera_maps_its_room(example):
    room = read_ros_map(example("own_camera") / "map.yaml")
    assert np.ptp(np.argwhere(room.free), axis=0) * 0.05 == pytest.approx([4, 6], abs=0.2)
    assert room.free.sum() * 0.05**2 == pytest.approx(24, rel=0.07)


def test_the_robot_maps_most_of_its_building(example):
    mapped_m2 = read_ros_map(example("own_robot") / "map.yaml").free.sum() * 0.05**2
    assert 0.6 < mapped_m2 / find_scenes(["generated:val/0"])[0].load(0.17).explorable_m2 < 1.1


def test_the_task_ends_once_the_robot_is_far_enough_away(example):
    [episode] = table(example("own_task", *BRIEF, "--steps", 400) / "episodes.csv")
    assert 5 <= float(episode["distance_from_start_m"]) <= 5.25
    assert int(episode["steps"]) < 400


def test_the_global_policy_that_the_manual_prints_explores(example, tmp_path):
    page = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
    source = page.partition("```python\n# my_policy.py\n")[2].partition("```")[0]
    (tmp_path / "my_policy.py").write_text(source, encoding="utf-8")
    [episode], _ = evaluate(tmp_path / "out", *BRIEF, "--import", "my_policy.py", "GLOBAL.POLICY", "furthest")
    assert float(episode["path_m"]) > 3


def test_the_point_goal_task_that_the_manual_prints_is_solved(example, tmp_path):
    page = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
    source = page.partition("```python\n# my_task.py\n")[2].partition("```")[0]
    (tmp_path / "my_task.py").write_text(source, encoding="utf-8")
    [episode], _ = evaluate(tmp_path / "out", *BRIEF, "--steps", 300, "--import", "my_task.py", "ENV.TASK", "deliver")
    assert float(episode["path_m"]) > 1
    assert float(episode["return"]) == 1
