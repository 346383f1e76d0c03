"""An ordinary mistake in a user's task or policy gives one message, which names the class and the method."""

import numpy as np
import pytest

from exploration.builders.agents import GLOBAL_POLICIES, LOCAL_POLICIES, build_agent
from exploration.builders.environments import TASKS
from exploration.cli import main
from exploration.config import load_config
from exploration.envs.objective_checks import RESERVED_METRIC_NAMES
from exploration.envs.objectives import Objective
from exploration.envs.records import Start
from exploration.training.curricula import find_curriculum
from mapper.errors import InputError
from policies.goals import Goals
from tests.support.evaluating import evaluate, table

TWO_STEPS = ["--scenes", "generated:val/0", "--episodes", "1", "--steps", "2", "--workers", "1", "EVAL.VIEWS", "0"]


class MyTask(Objective):
    def rewards(self, truth, rows, stopped, gains):
        return np.zeros(len(stopped))


class MyPolicy:
    network = None


def refusal(out, capsys, *keys):
    assert main(["eval", "frontier", "--out", str(out), *TWO_STEPS, *keys]) == 2
    return capsys.readouterr().err


@pytest.mark.parametrize(
    ("method", "returned", "message"),
    [
        ("place", Start(np.ones(3), goal=np.ones(3)), "MyTask.place must return a goal of shape (2,)"),
        ("place", Start(np.ones(2)), "MyTask.place must return a pose of shape (3,)"),
        ("place", np.ones(3), "MyTask.place must return a Start, not ndarray"),
        ("observe", {"goal": np.ones((1, 3))}, "MyTask.observe must return goal of shape (1, 2)"),
        ("observe", {"battery": np.ones(5)}, "MyTask.observe must return battery of shape (1,)"),
        ("observe", {"goal": np.full((1, 2), np.nan)}, "gave the goal [nan, nan]. Check that MyTask.place returns"),
        ("rewards", np.ones((1, 1)), "MyTask.rewards must return rewards of shape (1,)"),
        ("rewards", None, "MyTask.rewards must return rewards of shape (1,)"),
        ("finished", False, "MyTask.finished must return booleans of shape (1,)"),
        ("by_step", {"knocks": np.ones(2)}, "MyTask.by_step must return knocks of shape (3,)"),
        ("by_step", {"speed": np.array([0, 1, np.nan])}, 'MyTask.by_step ends the metric "speed" on NaN'),
        ("by_step", None, "MyTask.by_step must return a dict, not None"),
        ("by_step", {"coverage": np.ones(3)}, 'MyTask.by_step returns a metric "coverage"'),
    ],
)
def test_a_task_that_returns_the_wrong_thing_is_named(tmp_path, monkeypatch, capsys, method, returned, message):
    monkeypatch.setattr(MyTask, method, lambda *_: returned)
    monkeypatch.setitem(TASKS, "mine", lambda config: MyTask())
    assert message in refusal(tmp_path, capsys, "ENV.TASK", "mine")


def test_an_event_that_never_happens_counts_at_the_budget(tmp_path, monkeypatch):
    never = np.full(3, np.nan)
    monkeypatch.setattr(MyTask, "by_step", lambda *_: {"steps_to_door": never, "path_to_door_m": never})
    monkeypatch.setitem(TASKS, "mine", lambda config: MyTask())
    _, summary = evaluate(tmp_path, *TWO_STEPS, "ENV.TASK", "mine")
    assert summary["metrics"]["steps_to_door"]["mean"] == 2
    assert summary["metrics"]["path_to_door_m"]["mean"] == 2 * 0.25
    assert summary["metrics"]["steps_to_door"]["reached"] == 0


def test_every_column_that_all_tasks_share_is_reserved(tmp_path):
    [episode], _ = evaluate(tmp_path, *TWO_STEPS, "ENV.NUM_AGENTS", 2)
    [steps_file] = tmp_path.glob("episodes/*/steps.csv")
    assert {*episode, *table(steps_file)[0], "target"} == RESERVED_METRIC_NAMES


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (Goals(np.arange(1), np.ones(2), 5), "Goals.points of shape (1, 2)"),
        (Goals(np.arange(1), np.ones((1, 3)), 5), "Goals.points of shape (1, 2)"),
        (Goals(np.arange(2), np.ones((1, 2)), 5), "Goals.rows of shape (1,)"),
        (Goals(np.arange(1), np.ones((1, 2)), np.ones(4)), "Goals.max_steps of shape (1,)"),
        (np.ones((1, 2)), "a Goals, not ndarray"),
    ],
)
def test_a_global_policy_that_returns_the_wrong_thing_is_named(tmp_path, monkeypatch, capsys, returned, message):
    monkeypatch.setattr(MyPolicy, "choose", lambda *_: returned, raising=False)
    monkeypatch.setitem(GLOBAL_POLICIES, "mine", lambda config: MyPolicy())
    assert f"MyPolicy.choose must return {message}" in refusal(tmp_path, capsys, "GLOBAL.POLICY", "mine")


@pytest.mark.parametrize(("key", "registry"), [("GLOBAL.POLICY", GLOBAL_POLICIES), ("LOCAL.POLICY", LOCAL_POLICIES)])
def test_a_policy_without_a_network_is_told_what_to_add(monkeypatch, key, registry):
    monkeypatch.delattr(MyPolicy, "network")
    monkeypatch.setitem(registry, "mine", lambda config: MyPolicy())
    with pytest.raises(InputError, match=r"MyPolicy has no attribute `network`.*network = None"):
        build_agent(load_config("frontier", [key, "mine"]))


def test_an_unregistered_name_suggests_importing_its_module(tmp_path, capsys):
    assert "--import" in refusal(tmp_path, capsys, "GLOBAL.POLICY", "mine")
    with pytest.raises(InputError, match="--import"):
        find_curriculum("mine")
