"""Training and evaluating through the real habitat-lab, with `stand_in.py` in habitat-sim's place."""

import json
import os
import signal
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import psutil
import pytest

from exploration.builders.environments import build_environments, build_robot
from exploration.builders.episodes import plan_episodes
from exploration.builders.stored import open_agent
from exploration.cli import main
from exploration.config import load_config
from exploration.envs.datasets.episodes import EpisodeQueue
from exploration.envs.habitat.backend import HabitatBackend
from exploration.envs.habitat.library import HabitatSettings, hydra_config
from exploration.envs.habitat.pool import SimulatorPool
from exploration.envs.sensors import Sensors
from exploration.evaluation.running import run_episodes
from exploration.metrics.scorer import Scorer
from exploration.runtime.checkpoints import load_checkpoint
from exploration.sim.meshes.export import export_scene
from exploration.training.run import train
from mapper.errors import InputError
from mapper.robot import FORWARD, LEFT
from mapper.sensors.camera import Camera
from tests.support.worlds import DATA, TINY, Watcher, build, couch_episodes, logged, needs_data

HABITAT = ["ENV.BACKEND", "habitat"]


def scores(*overrides, observers=()):
    """Evaluate `frontier`, and return each metric as an array over the episodes."""
    config, agent = open_agent("frontier", ["ENV.NUM_ENVS", 3, "THREADS", 1, *overrides])
    scorer = Scorer()
    episodes = plan_episodes(config)
    run_episodes(config, agent, episodes, [scorer, *observers])
    by_episode = [scorer.metrics[episode] for episode in episodes]
    return {name: np.array([metrics[name] for metrics in by_episode]) for name in by_episode[0]}


def environments(*overrides):
    """Return two Habitat environments, as a context that closes them."""
    config = load_config("frontier", [*TINY, *HABITAT, *overrides])
    return closing(build_environments(config, EpisodeQueue(plan_episodes(config)), 50))


@pytest.mark.parametrize(
    ("name", "overrides", "learners"),
    [
        ("occant_rgbd", ["ENV.NOISE", "rough", "MAPPER.POSE", "learned"], {"mapper", "local", "global"}),
        ("pointnav_ddppo", ["TRAIN.DOUBLE_BUFFER", True], {"flat"}),
        ("occant_gt", [], {"local", "global"}),
    ],
)
def test_training_takes_updates(tmp_path, name, overrides, learners):
    train(load_config(name, [*TINY, *HABITAT, *overrides]), tmp_path)
    optimisers = load_checkpoint(tmp_path).training["optimisers"]
    assert {part for part, state in optimisers.items() if state["steps"]} == learners
    assert logged(tmp_path)[-1]["episode/coverage"] > 0


def test_frontier_gets_the_same_coverage_through_habitat_as_directly():
    same = ["ENV.SCENES", "generated:val:3", "EVAL.EPISODES", 2, "EVAL.EPISODE_STEPS", 250]
    direct = scores(*same)
    through = scores(*same, *HABITAT)
    assert through["coverage"].mean() == pytest.approx(direct["coverage"].mean(), abs=0.02)
    assert through["iou"].mean() == pytest.approx(direct["iou"].mean(), abs=0.02)
    assert through["coverage"].mean() > 0.25


def test_pointnav_metrics_on_both_backends_equal_habitat_labs_own_measures(tmp_path, monkeypatch):
    file = tmp_path / "val.json.gz"
    command = ["episodes", "pointnav_ddppo", "--out", str(file), "--scenes", "generated:val/0", "--episodes", "8"]
    assert main(command) == 0
    same = ["ENV.SCENES", file, "ENV.TASK", "pointnav", "EVAL.EPISODE_STEPS", 60]
    final_measures = {}
    move = HabitatBackend.move

    def move_and_keep_measures(backend, actions, rows):
        move(backend, actions, rows)
        for row in rows:
            final_measures[backend.truth.episodes[row].number] = backend.reports[row].measures

    monkeypatch.setattr(HabitatBackend, "move", move_and_keep_measures)
    through = scores(*same, *HABITAT)
    direct = scores(*same)
    assert 0 < through["success"].mean() < 1
    measure_of = {"success": "success", "spl": "spl", "soft_spl": "soft_spl", "distance_to_goal_m": "distance_to_goal"}
    for metric, measure in measure_of.items():
        expected = [final_measures[number][measure] for number in range(8)]
        assert through[metric] == pytest.approx(expected, abs=1e-5)
        assert direct[metric] == pytest.approx(expected, abs=1e-3)


def test_habitat_lab_reads_the_episode_files_that_we_write(tmp_path):
    import habitat

    file = tmp_path / "val.json.gz"
    main(["episodes", "pointnav_ddppo", "--out", str(file), "--scenes", "generated:val:2", "--episodes", "3"])
    settings = habitat.config.default_structured_configs.DatasetConfig(data_path=str(file), scenes_dir=str(tmp_path))
    episodes = habitat.make_dataset("PointNav-v1", config=settings).episodes
    assert [episode.scene_id for episode in episodes] == [f"{tmp_path}/scenes/val/{n}.glb" for n in (0, 0, 0, 1, 1, 1)]


@pytest.mark.parametrize("noise", ["locobot", "rough"])
def test_noise_reaches_wheels_and_odometry_in_every_episode_and_is_seeded(noise):
    turns = []
    noisy = ["ENV.NOISE", noise, "MAPPER.POSE", "odometry", "ENV.SCENES", "generated:val:2"]

    def observe(transition):
        turned = transition.step.final_truth.poses[0, 2] - transition.truth.poses[0, 2]
        turns.append(abs(np.sin(turned)))

    short = [*HABITAT, *noisy, "EVAL.EPISODES", 1, "EVAL.EPISODE_STEPS", 20]
    first = scores(*short, "ENV.NUM_ENVS", 1, observers=[Watcher(observe)])
    second = scores(*short)
    assert len(np.unique(np.round(turns, 5))) > 35
    assert first["pose_error_deg"].min() > 0.1
    assert first["pose_error_m"] == pytest.approx(second["pose_error_m"])


def test_adding_a_noisy_camera_changes_neither_the_true_path_nor_the_other_readings():
    def last_step(*overrides):
        with environments("ENV.NUM_ENVS", 1, "ENV.NOISE", "rough", *overrides) as envs:
            envs.reset()
            for action in [FORWARD, LEFT] * 3:
                envs.send(np.array([action]))
                step = envs.receive()
        return step

    without = last_step()
    with_rgb = last_step("ENV.SENSORS", "[rgb]", "NOISE.RGB", 0.1)
    assert np.array_equal(with_rgb.truth.poses, without.truth.poses)
    for name in ("odometry", "depth"):
        assert np.array_equal(with_rgb.observation[name], without.observation[name])


def test_our_config_becomes_its_hydra_config():
    robot = build_robot(load_config("frontier", ["ROBOT.RADIUS_M", 0.18, "ROBOT.TURN_DEG", 30]))
    sensors = Sensors(Camera(64, 48, 79, 0.88, 5, pitch_down_deg=30), frozenset(["semantic"]))
    settings = HabitatSettings(
        robot_height_m=0.88, sliding=False, overrides=["habitat.simulator.agents.main_agent.max_climb=0.1"]
    )
    simulator = hydra_config(robot, sensors, settings).simulator
    agent = simulator.agents.main_agent
    assert (simulator.turn_angle, simulator.habitat_sim_v0.allow_sliding) == (30, False)
    assert (agent.radius, agent.height, agent.max_climb) == (0.18, 0.88, 0.1)
    lenses = {name: (lens.width, lens.height, lens.hfov, lens.position[1]) for name, lens in agent.sim_sensors.items()}
    assert lenses == dict.fromkeys(["depth_sensor", "semantic_sensor"], (64, 48, 79, 0.88))
    assert all(list(lens.orientation) == pytest.approx([-np.pi / 6, 0, 0]) for lens in agent.sim_sensors.values())
    with pytest.raises(InputError, match=r"HABITAT\.OVERRIDES habitat\.simulator\.turn=5"):
        hydra_config(robot, sensors, replace(settings, overrides=["habitat.simulator.turn=5"]))


def test_simulators_take_the_listed_gpus_in_turn_across_workers(monkeypatch):
    import habitat

    gpus = []
    vector_env = habitat.VectorEnv

    def note_gpus(make_simulator, arguments, **options):
        gpus.extend(gpu for _, gpu, *_ in arguments)
        return vector_env(make_simulator, arguments, **options)

    monkeypatch.setattr(habitat, "VectorEnv", note_gpus)
    second_worker = {"RANK": 1, "LOCAL_RANK": 1, "WORLD_SIZE": 2, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": 1}
    for name, value in second_worker.items():
        monkeypatch.setenv(name, str(value))
    with environments("HABITAT.GPUS", [4, 5, 6], "HABITAT.OVERRIDES", "habitat.simulator.turn_angle=90") as envs:
        envs.reset()
        envs.send(np.full(2, LEFT))
        assert envs.receive().observation["odometry"][:, 2] == pytest.approx(np.pi / 2)
    assert gpus == [6, 4]


def test_a_robot_that_climbs_a_storey_is_announced_and_sees_nothing_more_of_its_floor(tmp_path, monkeypatch, caplog):
    export_scene(build(8, 8), tmp_path / "room.glb")
    with environments("ENV.SCENES", tmp_path / "room.glb") as envs:
        envs.reset()
        receive = SimulatorPool.receive

        def with_second_robot_upstairs(pool, row, scene_path):
            return receive(pool, row, scene_path)._replace(position=(4, 4, 3 * row))

        monkeypatch.setattr(SimulatorPool, "receive", with_second_robot_upstairs)
        envs.send(np.full(2, LEFT))
        reward = envs.receive().reward
    assert reward[0] > 0
    assert reward[1] == 0
    assert "left its floor" in caplog.text


def test_a_simulator_that_fails_or_dies_is_named_and_the_others_end():
    def simulators():
        # They are children of the fork server, and so grandchildren of this process.
        descendants = psutil.Process().children(recursive=True)
        return [process for process in descendants if process.ppid() != os.getpid() and process.status() != "zombie"]

    with environments() as envs:
        envs.reset()
        envs.send(np.array([FORWARD, 9]))
        with pytest.raises(RuntimeError, match=r"(?s)Habitat failed in generated:train/0.*IndexError"):
            envs.receive()
    with environments() as envs:
        envs.reset()
        running = simulators()
        running[0].send_signal(signal.SIGKILL)
        with pytest.raises(InputError, match="simulator died in generated:train/0"):
            envs.receive()
    assert len(running) == 2
    _, still_alive = psutil.wait_procs(running, timeout=30)
    assert not still_alive


def test_run_py_trains_and_evaluates_a_habitat_config_on_its_episode_files(tmp_path, monkeypatch):
    from tools.run import run

    monkeypatch.chdir(tmp_path)
    for split in ("train", "val"):
        main(["episodes", "pointnav_ddppo", "--out", f"data/{split}.json.gz", "--scenes", f"generated:{split}/0"])
    sizes = "{WIDTH: 48, HEIGHT: 48}"
    (tmp_path / "task.yaml").write_text(
        f"ENVIRONMENT: {{MAX_EPISODE_STEPS: 9}}\nSIMULATOR: {{DEPTH_SENSOR: {sizes}}}\n"
        "DATASET:\n  DATA_PATH: data/{split}.json.gz"
    )
    (tmp_path / "ppo.yaml").write_text(
        "BASE_TASK_CONFIG_PATH: task.yaml\nNUM_PROCESSES: 2\nSENSORS: [DEPTH_SENSOR]\nTEST_EPISODE_COUNT: 3\n"
        "RL: {POLICY: {name: PointNavBaselinePolicy}, PPO: {hidden_size: 8}}"
    )
    assert run("ppo.yaml", "train", flags=[], overrides=["NUM_UPDATES", "3"]) == 0
    assert run("ppo.yaml", "eval", flags=[], overrides=[]) == 0
    assert load_checkpoint(tmp_path / "data/checkpoints").training["steps"] == 3 * 5 * 2
    assert json.loads((tmp_path / "data/checkpoints-ppo-val/summary.json").read_text())["episodes"] == 3


def test_a_program_that_does_not_close_its_environment_still_ends():
    program = (
        "import gymnasium, stand_in\n"
        "keys = ['ENV.BACKEND', 'habitat', 'ENV.SCENES', 'generated:val/0']\n"
        "env = gymnasium.make('exploration.gym:exploration/Explore-v0', overrides=keys)\n"
        "env.reset()\n"
    )
    assert subprocess.run([sys.executable, "-c", program], timeout=180, check=False).returncode == 0


def test_the_check_passes_on_a_faithful_simulator_and_fails_on_one_that_turns_too_far():
    scenes = ["--scenes", "generated:val/0"]
    assert main(["check-habitat", *scenes]) == 0
    assert main(["check-habitat", "HABITAT.OVERRIDES", "habitat.simulator.turn_angle=12", *scenes]) == 1


def test_a_listed_objectnav_episode_is_solved_from_habitats_own_labels_and_distances(tmp_path):
    keys = [*HABITAT, "ENV.TASK", "objectnav", *couch_episodes(tmp_path)]
    metrics = scores(*keys, "OBJECTNAV.SUCCESS_M", 0.9)
    assert metrics["success"] == 1
    assert metrics["spl"] > 0.3
    assert metrics["distance_to_goal_m"] < 0.1


def test_an_exported_home_has_the_labels_of_the_embedded_simulator():
    keys = ["ENV.TASK", "objectnav", "ENV.SCENES", "generated:val_homes:2", "ENV.SENSORS", "[semantic]"]
    lifted = ["ENV.BACKEND", "embedded", "CAMERA.MOUNT_HEIGHT_M", 1.25 + 0.2]  # by the navigation mesh
    with environments(*keys) as habitat_envs, environments(*keys, *lifted) as embedded_envs:
        in_habitat = habitat_envs.reset().observation
        embedded = embedded_envs.reset().observation
    labelled = (in_habitat["semantic"] > 0) | (embedded["semantic"] > 0)
    assert (in_habitat["target"] == embedded["target"]).all()
    assert (in_habitat["semantic"] == embedded["semantic"])[labelled].mean() > 0.97


@needs_data
def test_habitats_objectnav_config_trains_with_only_its_sizes_changed(tmp_path):
    file = DATA / "habitat_configs/habitat-lab-v0.2.2/habitat_baselines/config/objectnav/ddppo_objectnav_hm3d.yaml"
    sizes = ["ENV.NUM_ENVS", 1, "TRAIN.TOTAL_STEPS", 8, "TRAIN.ROUND_STEPS", 4, "FLAT.HIDDEN", 8, "THREADS", 1]
    sizes += ["FLAT.ENCODER", "small", "FLAT.IMAGE_SIZE", 32, "CAMERA.WIDTH", 64, "CAMERA.HEIGHT", 48]
    config = load_config(file, [*sizes, *couch_episodes(tmp_path)])
    train(config, tmp_path / "run")
    assert (config.ENV.BACKEND, config.ENV.TASK, config.OBJECTNAV.VIEW_POINT_M) == ("habitat", "objectnav", 0.1)
    assert "target.weight" in load_checkpoint(tmp_path / "run").weights["flat"]
