"""A task or a backend of the user's gets all that a shipped one gets, by what it declares."""

import runpy
from contextlib import closing

import numpy as np
import pytest

from exploration.builders.agents import build_agent
from exploration.builders.environments import (
    BACKENDS,
    TASKS,
    DeclaredBackend,
    batch_rows,
    build_environments,
    build_robot,
    build_sensors,
)
from exploration.builders.episodes import plan_episodes
from exploration.builders.stored import find_agent
from exploration.config import load_config
from exploration.config.tasks import objectnav_rules
from exploration.envs.capabilities import BackendOffers, GoalKind, TaskNeeds
from exploration.envs.datasets.episodes import EpisodeQueue
from exploration.envs.embedded import EmbeddedBackend
from exploration.envs.explore import Explore
from exploration.envs.objectives import Objective
from exploration.envs.records import Start
from exploration.envs.tasks.objectnav import ObjectNav
from exploration.envs.tasks.pointnav import PointNav
from exploration.gym import TaskEnv
from mapper.errors import InputError
from mapper.robot import LEFT
from tests.support.evaluating import evaluate
from tests.support.toys import toy_config
from tests.support.worlds import ROOT

ONE_BUILDING = ["ENV.SCENES", "generated:val/0", "ENV.NUM_ENVS", 1]
ONE_EPISODE = ["--episodes", 1, "--steps", 30, "EVAL.VIEWS", 0]


class OwnObjectNav(ObjectNav):
    pass


class OwnPointNav(PointNav):
    pass


@pytest.fixture(autouse=True)
def own_parts():
    """Register two variants and the examples' parts for one test."""
    tasks_before = dict(TASKS)
    backends_before = dict(BACKENDS)
    TASKS["own_objectnav"] = lambda config: OwnObjectNav(batch_rows(config), objectnav_rules(config))
    TASKS["own_pointnav"] = lambda config: OwnPointNav(batch_rows(config))
    for example in ("own_reward", "own_backend", "own_task"):
        runpy.run_path(str(ROOT / "examples" / f"{example}.py"))
    yield
    for registry, before in ((TASKS, tasks_before), (BACKENDS, backends_before)):
        registry.clear()
        registry.update(before)


def environments(config, max_steps=5):
    return closing(build_environments(config, EpisodeQueue(plan_episodes(config)), max_steps))


def turn(envs, robots=1):
    envs.send(np.full(robots, LEFT))
    return envs.receive()


@pytest.mark.parametrize(
    ("agent", "task", "scenes"),
    [("objectnav_frontier", "objectnav", "generated:val_homes/0"), ("frontier", "pointnav", "generated:val/0")],
)
def test_a_subclass_of_a_navigation_task_is_run_exactly_as_that_task_is(tmp_path, agent, task, scenes):
    words = ["--scenes", scenes, *ONE_EPISODE, "ENV.TASK"]
    shipped_rows, _ = evaluate(tmp_path / "shipped", *words, task, agent=agent)
    own_rows, _ = evaluate(tmp_path / "own", *words, f"own_{task}", agent=agent)
    assert own_rows == shipped_rows


def test_an_objectnav_variant_gets_a_semantic_map_and_homes_to_search():
    config = find_agent("frontier", ["ENV.TASK", "own_objectnav"]).config
    assert config.ENV.SCENES == ["generated:test_homes"]
    assert "semantic" in build_agent(config).sensors


def test_an_objectnav_variant_gets_the_benchmarks_robot_for_an_episode_file(tmp_path):
    config = load_config("frontier", ["ENV.TASK", "own_objectnav", "ENV.SCENES", tmp_path / "val.json.gz"])
    assert config.ROBOT.RADIUS_M == 0.18


def test_a_pointnav_variant_has_a_goal_and_a_stop_action_in_gymnasium():
    env = TaskEnv("own_pointnav", ONE_BUILDING)
    assert "goal" in env.reset(seed=0)[0]
    assert env.action_space.n == 4


def test_the_examples_task_and_backend_place_a_team_as_the_shipped_ones_do():
    poses = []
    for keys in ([], ["ENV.TASK", "careful", "ENV.BACKEND", "fog"]):
        config = load_config("frontier", [*ONE_BUILDING, "ENV.NUM_AGENTS", 3, "TEAM.START", "together", *keys])
        build_agent(config)
        with environments(config) as envs:
            poses.append(envs.reset().truth.poses)
    assert len(np.unique(poses[0], axis=0)) == 3
    assert (poses[0] == poses[1]).all()


@pytest.mark.parametrize("start", ["apart", "together"])
def test_a_new_task_for_teams_starts_its_robots_where_exploration_does(start):
    class Gather(Objective):
        needs = TaskNeeds(teams=True)

    TASKS["own"] = lambda config: Gather()
    poses = []
    for task in ("explore", "own"):
        config = load_config("frontier", [*ONE_BUILDING, "ENV.NUM_AGENTS", 3, "TEAM.START", start, "ENV.TASK", task])
        with environments(config) as envs:
            poses.append(envs.reset().truth.poses)
    assert len(np.unique(poses[1], axis=0)) == 3
    assert (poses[0] == poses[1]).all()


def test_the_example_task_has_its_own_reward_end_and_metric(tmp_path):
    words = ["--scenes", "generated:val/0", "--episodes", 1, "ENV.TASK", "leave"]
    [row], summary = evaluate(tmp_path / "leave", *words)
    distance_m = float(row["distance_from_start_m"])
    assert 5 <= distance_m <= 5.25  # within one step of the finish
    assert float(row["return"]) == pytest.approx(distance_m, abs=0.001)
    assert float(row["steps"]) < 300
    assert summary["metrics"]["distance_from_start_m"]["mean"] == pytest.approx(distance_m, abs=0.001)


def test_an_end_condition_of_one_robot_terminates_its_whole_team():
    class SecondRobotFinishes(Explore):
        def finished(self, truth, rows):
            return np.array([False, True])

    TASKS["own"] = lambda config: SecondRobotFinishes()
    with environments(load_config("frontier", [*ONE_BUILDING, "ENV.NUM_AGENTS", 2, "ENV.TASK", "own"]), 1) as envs:
        envs.reset()
        step = turn(envs, robots=2)
    assert step.terminated.all()
    assert not step.truncated.any()


def test_a_task_gets_the_images_that_it_declares():
    class InColour(Explore):
        needs = TaskNeeds(sensors=frozenset({"rgb"}))

    TASKS["own"] = lambda config: InColour()
    assert "rgb" in TaskEnv("own", ONE_BUILDING).reset(seed=0)[0]


def test_a_task_and_a_backend_need_not_inherit_or_declare_anything():
    class Plain:
        default_steps = 3

        def place(self, row, episode, layout):
            return Start(layout.random_pose(episode.rng("start")))

        def begin(self, truth, rows):
            pass

        def observe(self):
            return {}

        def rewards(self, truth, rows, stopped, gains):
            return np.ones(len(stopped))

        def by_step(self, row, stopped, path_m):
            return {}

    TASKS["own"] = lambda config: Plain()
    BACKENDS["own"] = lambda config, sensors: EmbeddedBackend(1, build_robot(config), build_sensors(config, sensors))
    config = load_config("frontier", [*ONE_BUILDING, "ENV.TASK", "own", "ENV.BACKEND", "own"])
    build_agent(config)
    with environments(config, max_steps=1) as envs:
        envs.reset()
        assert turn(envs).results[0].metrics["return"] == 1


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["ENV.TASK", "leave", "ENV.NUM_AGENTS", 2], r"another task for teams, not leave.*TaskNeeds\(teams=True\)"),
        (["ENV.TASK", "own_objectnav", "ENV.RANGE_SENSOR", "lidar"], "own_objectnav needs ENV.RANGE_SENSOR camera"),
        (["ENV.BACKEND", "limited", "ENV.NUM_AGENTS", 2], "another backend for teams, not limited"),
        (["ENV.BACKEND", "limited", "ENV.RANGE_SENSOR", "lidar"], "limited has no lidar"),
        (["ENV.BACKEND", "limited", "ENV.RANGE_SENSOR", "camera_and_lidar"], "limited has no lidar beside"),
        (["ENV.BACKEND", "limited", "CAMERA.PITCH_DOWN_DEG", 20], "PITCH_DOWN_DEG 20.0 .* limited cannot tilt"),
        (["ENV.BACKEND", "habitat", "ENV.PEOPLE", 2], "ENV.PEOPLE 2 .* habitat has no people"),
        (["ENV.BACKEND", "habitat", "ENV.DARK_SHARE", 0.1], "ENV.DARK_SHARE 0.1 .* habitat has no dark surfaces"),
        (["ENV.BACKEND", "limited", "ENV.GLASS_SHARE", 0.1], "ENV.GLASS_SHARE 0.1 .* limited has no glass"),
    ],
)
def test_what_a_part_does_not_declare_is_refused(keys, message):
    BACKENDS["limited"] = DeclaredBackend(BACKENDS["embedded"], BackendOffers(teams=False, lidar=False))
    with pytest.raises(InputError, match=message):
        build_agent(load_config("frontier", keys))


def test_a_backend_that_was_not_built_for_the_team_is_refused():
    BACKENDS["own"] = lambda config, sensors: EmbeddedBackend(2, build_robot(config), build_sensors(config, sensors))
    with pytest.raises(InputError, match="built for teams of 1"):
        environments(load_config("frontier", [*ONE_BUILDING, "ENV.BACKEND", "own", "ENV.NUM_AGENTS", 2]))


@pytest.mark.parametrize(("goal", "message"), [(GoalKind.OBJECT, "semantic_map=True"), ("point", "must be a GoalKind")])
def test_needs_that_no_agent_could_meet_are_refused(goal, message):
    with pytest.raises(ValueError, match=message):
        TaskNeeds(goal=goal)


def test_a_gymnasium_environment_has_no_truth_and_no_trajectory():
    with environments(toy_config("Counter", "ENV.NUM_ENVS", 1), max_steps=1) as envs:
        assert envs.reset().ground_truth is None
        envs.send(np.zeros(1, int))
        step = envs.receive()
    assert step.ground_truth is None
    assert step.results[0].trajectory is None
    assert step.results[0].steps == 1
