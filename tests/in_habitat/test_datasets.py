"""What datasets ask of the Habitat backend: annotations, a floating navigation mesh, and goals out of reach."""

import json
from contextlib import closing

import numpy as np
import pytest

from exploration.builders.environments import build_environments
from exploration.builders.episodes import build_scenes, plan_episodes
from exploration.builders.stored import open_agent
from exploration.config import load_config
from exploration.envs.datasets.episodes import EpisodeQueue, evaluation_episodes
from exploration.evaluation.running import run_episodes
from exploration.metrics.scorer import Scorer
from exploration.sim.meshes.export import export_scene
from mapper.errors import InputError
from mapper.grid.occupancy import FREE, OCCUPIED
from mapper.robot import LEFT
from tests.support.episode_files import entry, write
from tests.support.meshes import split_level
from tests.support.worlds import ONE, build, class_at

HABITAT = ["ENV.BACKEND", "habitat", "ENV.NUM_ENVS", 1, "THREADS", 1]
FACING_X = [0, -np.sqrt(0.5), 0, np.sqrt(0.5)]
SOFA = 6  # its label among the default classes


def environments(*overrides):
    """Return environments that meet the listed episodes unchecked and in order, as training's do."""
    config = load_config("frontier", [*HABITAT, *overrides])
    return closing(build_environments(config, EpisodeQueue(evaluation_episodes(build_scenes(config), 0, 0)), 1))


def hm3d_episodes(folder, **more):
    """Write a scene with a sofa, and an episode that faces it, in HM3D's layout of folders. Return the overrides."""
    export_scene(build(6, 4, blocks=[(4, 1, 5, 3, 0.8)]), folder / "scenes/hm3d/val/00800-a/a.basis.glb")
    (folder / "scenes/hm3d/annotated.scene_dataset_config.json").write_text("{}")
    episode = entry(0, (2, 0, -2), None, "hm3d/val/00800-a/a.basis.glb", start_rotation=FACING_X, **more)
    file = write(folder / "val.json.gz", episode)
    return ["ENV.SCENES", file, "ENV.SCENES_DIR", folder / "scenes", "ENV.SENSORS", "[semantic]"]


@pytest.mark.parametrize("named_by", ["episode", "override"])
def test_hm3d_has_labels_through_its_scene_dataset_config(tmp_path, named_by):
    if named_by == "episode":
        keys = hm3d_episodes(
            tmp_path, scene_dataset_config="./data/scene_datasets/hm3d/annotated.scene_dataset_config.json"
        )
    else:
        override = f"habitat.simulator.scene_dataset={tmp_path}/scenes/hm3d/annotated.scene_dataset_config.json"
        keys = [*hm3d_episodes(tmp_path, scene_dataset_config="elsewhere.json"), "HABITAT.OVERRIDES", override]
    with environments(*keys) as envs:
        assert np.unique(envs.reset().observation["semantic"]).tolist() == [0, SOFA]


def test_each_scene_is_loaded_through_the_scene_dataset_config_of_its_own_episodes(tmp_path):
    keys = hm3d_episodes(tmp_path, scene_dataset_config="hm3d/annotated.scene_dataset_config.json")
    export_scene(build(6, 4), tmp_path / "scenes/plain.glb")
    first = write(tmp_path / "plain.json.gz", entry(0, (2, 0, -2), None, "plain.glb"))
    with environments(*keys, "ENV.SCENES", [str(first), str(tmp_path / "val.json.gz")]) as envs:
        envs.reset()
        envs.send(np.array([LEFT]))
        assert np.unique(envs.receive().observation["semantic"]).tolist() == [0, SOFA]


def test_a_scene_without_annotations_is_refused_when_labels_are_needed(tmp_path):
    keys = hm3d_episodes(tmp_path, scene_dataset_config="lost.json")
    message = r"a\.basis\.glb: .* no annotations .* lost\.json, which was not found"
    with environments(*keys) as envs, pytest.raises(InputError, match=message):
        envs.reset()


def test_a_low_obstacle_is_mapped_from_a_floating_navigation_mesh(tmp_path):
    export_scene(build(8, 4, blocks=[(4, 1.5, 4.5, 2.5, 0.3)]), tmp_path / "room.glb")
    file = write(tmp_path / "val.json.gz", entry(0, (2, 0.2, -2), None, "room.glb", start_rotation=FACING_X))
    with environments("ENV.SCENES", file) as envs:
        observation = envs.reset().observation
    mapper = open_agent("frontier", [])[1].mapper
    state = mapper.new_state()
    mapper.update(state, observation, np.zeros(1), ONE)
    assert [class_at(state.grids.snapshot(0), ahead_m, 0) for ahead_m in (1.8, 2.03)] == [FREE, OCCUPIED]
    assert observation["camera_height_m"] == pytest.approx([1.45])


def test_each_episode_is_scored_on_the_level_where_it_starts(tmp_path, caplog):
    split_level(tmp_path / "hall.glb", 1.0)
    starts = [(2, 0.2, -2), (8, 1.2, -2)]
    file = write(tmp_path / "val.json.gz", *(entry(0, start, None, "hall.glb") for start in starts))
    areas_m2 = []
    with environments("ENV.SCENES", file) as envs:
        envs.reset()
        for _ in starts:
            envs.send(np.array([LEFT]))
            metrics = envs.receive().results[0].metrics
            areas_m2.append(metrics["explored_m2"] / metrics["coverage"])
    assert areas_m2 == pytest.approx([7 * 4, 3 * 4], rel=0.03)
    assert "a robot" not in caplog.text


def episodes_with_one_out_of_reach(folder, task):
    """Write three episodes in a scene of two rooms with no door. The second one's goal is in the other room."""
    export_scene(build(8, 4, blocks=[(4, 0, 4.5, 4, 9)]), folder / "rooms.glb")
    episodes = []
    for name, goal, target in [("near", (3, 0, -2), "sofa"), ("shut", (6, 0, -2), "bed"), ("far", (3, 0, -3), "chair")]:
        episodes.append(entry(name, (1, 0, -2), goal, "rooms.glb"))
        if task == "objectnav":
            episodes[-1].update(object_category=target, goals=[{"view_points": [{"agent_state": {"position": goal}}]}])
    (folder / "val.json").write_text(json.dumps({"episodes": episodes}))
    return ["ENV.SCENES", folder / "val.json", "ENV.TASK", task]


def test_an_evaluation_refuses_an_unreachable_goal_before_it_starts(tmp_path):
    config = load_config("frontier", [*HABITAT, *episodes_with_one_out_of_reach(tmp_path, "objectnav")])
    with pytest.raises(InputError, match=r"1 episodes: shut of .*rooms\. ENV\.SKIP_UNREACHABLE true"):
        plan_episodes(config)


def test_goals_are_tried_also_when_an_override_names_a_sensor(tmp_path):
    override = "habitat.simulator.agents.main_agent.sim_sensors.rgb_sensor.noise_model=GaussianNoiseModel"
    keys = [*episodes_with_one_out_of_reach(tmp_path, "pointnav"), "ENV.SKIP_UNREACHABLE", True]
    config = load_config("frontier", [*HABITAT, *keys, "ENV.SENSORS", "[rgb]", "HABITAT.OVERRIDES", override])
    assert [episode.listed.id for episode in plan_episodes(config)] == ["near", "far"]


def test_an_objectnav_file_runs_with_the_benchmarks_robot(tmp_path):
    with environments(*episodes_with_one_out_of_reach(tmp_path, "objectnav"), "ENV.SKIP_UNREACHABLE", True) as envs:
        first = envs.reset().observation
        envs.send(np.array([LEFT]))
        turned = envs.receive().final_observation
    assert first["depth"].shape == (1, 480, 640)
    assert first["camera_height_m"] == pytest.approx([0.88], abs=1e-3)
    assert np.degrees(turned["odometry"][0, 2]) == pytest.approx(30)


def test_an_evaluation_puts_the_next_episode_in_the_place_of_an_unreachable_one(tmp_path, caplog):
    keys = [*episodes_with_one_out_of_reach(tmp_path, "pointnav"), "EVAL.EPISODES", 2, "EVAL.EPISODE_STEPS", 2]
    config, agent = open_agent("frontier", [*HABITAT, *keys, "ENV.SKIP_UNREACHABLE", True])
    scorer = Scorer()
    run_episodes(config, agent, plan_episodes(config), [scorer])
    assert [episode.listed.id for episode in scorer.metrics] == ["near", "far"]
    assert "shut of" in caplog.text


@pytest.mark.parametrize("task", ["pointnav", "objectnav"])
def test_training_goes_past_an_unreachable_goal(tmp_path, task, caplog):
    with environments(*episodes_with_one_out_of_reach(tmp_path, task), "ENV.SKIP_UNREACHABLE", True) as envs:
        first = envs.reset()
        envs.send(np.array([LEFT]))
        second = envs.receive()
    assert [step.truth.episodes[0].listed.id for step in (first, second)] == ["near", "far"]
    assert "episode shut" in caplog.text


@pytest.mark.parametrize(("has_egl", "device"), [(True, -1), (False, 0)])
def test_only_a_build_with_egl_is_asked_to_render_without_a_gpu(monkeypatch, has_egl, device):
    def refuse_to_start(make, arguments, **options):
        _, gpu, *_ = arguments[0]
        raise SystemExit(gpu)

    monkeypatch.setattr("magnum.TARGET_EGL", has_egl)
    monkeypatch.setattr("habitat.VectorEnv", refuse_to_start)
    with (
        environments("ENV.SCENES", "generated:val/0", "HABITAT.GPUS", [-1]) as envs,
        pytest.raises(SystemExit) as asked,
    ):
        envs.reset()
    assert asked.value.code == device
