"""Defaults suit the other keys, and a run that was started under former defaults still resumes."""

from dataclasses import replace

import pytest
import torch

from exploration.builders.stored import find_agent
from exploration.cli import main
from exploration.config import config_from_text, dump_config, load_config
from exploration.runtime.checkpoints import LATEST, load_checkpoint
from exploration.training.checkpointing.resuming import values_to_keep
from exploration.training.run import train
from mapper.anticipation import anticipation_loss
from mapper.errors import InputError
from tests.support.worlds import TINY, couch_episodes


def robot_of(config):
    """Return the robot's radius, height, turn and sliding."""
    return config.ROBOT.RADIUS_M, config.ROBOT.HEIGHT_M, config.ROBOT.TURN_DEG, config.ROBOT.SLIDING


OUR_ROBOT = (0.1, 1.5, 10, True)
BENCHMARK_ROBOT = (0.18, 0.88, 30, False)


def test_completion_gets_the_settings_that_its_shipped_weights_were_trained_with():
    completing = load_config("frontier", ["MAPPER.METHOD", "window", "MAPPER.ANTICIPATOR", "completion"])
    assert completing.MAPPER == load_config("occant_depth").MAPPER


def test_a_key_that_is_given_wins_over_a_dependent_default(tmp_path):
    (tmp_path / "mine.yaml").write_text("MAPPER: {PATCH: 4}")
    mapper = load_config(tmp_path / "mine.yaml", ["MAPPER.ANTICIPATOR", "completion", "MAPPER.LEVELS", 2]).MAPPER
    assert (mapper.PATCH, mapper.LEVELS, mapper.BATCH_SIZE) == (4, 2, 8)


def test_the_default_loss_is_least_at_the_true_probability():
    layouts = torch.tensor([1, 1, 1, 2]).reshape(1, 2, 2)  # one cell in four is occupied
    logits = torch.full((1, 2, 1, 1), 0.25).logit().requires_grad_()
    anticipation_loss(logits.expand(1, 2, 2, 2), layouts, load_config("heat_map").MAPPER.OCCUPIED_WEIGHT).backward()
    assert logits.grad[0, 0].item() == pytest.approx(0, abs=1e-6)


def test_only_the_mappers_that_find_walls_from_rgb_alone_get_a_lower_threshold():
    thresholds = [load_config(name).MAPPER.THRESHOLD for name in ("ans_rgb", "occant_rgb", "occant_rgbd", "frontier")]
    assert thresholds == [0.35, 0.35, 0.6, 0.6]


@pytest.mark.parametrize(("sensors", "corrector"), [("[depth]", "scan"), ("[rgb]", "odometry"), ("[]", "odometry")])
def test_only_a_flat_policy_that_sees_depth_has_its_pose_corrected_by_depth(sensors, corrector):
    assert corrector == load_config("pointnav_ddppo", ["FLAT.SENSORS", sensors]).MAPPER.POSE


@pytest.mark.parametrize("name", ["objectnav_frontier", "objectnav_semantic"])
def test_objectnav_episode_files_run_with_the_robot_of_the_benchmark(name, tmp_path):
    listed = couch_episodes(tmp_path)
    config = find_agent(name, listed).config
    assert robot_of(config) == BENCHMARK_ROBOT
    assert (config.CAMERA.WIDTH, config.CAMERA.HFOV_DEG, config.CAMERA.MOUNT_HEIGHT_M) == (640, 79, 0.88)
    assert robot_of(find_agent(name, [*listed, "ROBOT.TURN_DEG", 10]).config) == (0.18, 0.88, 10, False)
    assert robot_of(find_agent(name).config) == OUR_ROBOT


@pytest.mark.parametrize("name", ["frontier", "occant_depth"])
@pytest.mark.parametrize(
    ("height_m", "band_m", "camera_m", "lidar_m"),
    [
        (0.1, [0.04, 0.1], 0.08, 0.08),
        (0.45, [0.18, 0.45], 0.36, 0.2),
        (1.5, [0.2, 1.5], 1.25, 0.2),
        (2, [0.2, 2], 1.25, 0.2),
    ],
)
def test_the_obstacle_band_and_the_sensors_follow_the_robots_height(name, height_m, band_m, camera_m, lidar_m):
    config = find_agent(name, ["ROBOT.HEIGHT_M", height_m]).config
    assert band_m == config.MAPPER.OBSTACLE_BAND_M
    assert (band_m[0], camera_m, lidar_m) == (config.MESH.STEP_M, config.CAMERA.MOUNT_HEIGHT_M, config.LIDAR.HEIGHT_M)
    given = find_agent(name, ["ROBOT.HEIGHT_M", height_m, "CAMERA.MOUNT_HEIGHT_M", 0.3]).config
    assert given.CAMERA.MOUNT_HEIGHT_M == 0.3


def test_a_robot_that_would_get_over_or_under_everything_is_refused():
    with pytest.raises(InputError, match=r"MESH\.STEP_M 0\.2 must be less than ROBOT\.HEIGHT_M 0\.1"):
        find_agent("frontier", ["ROBOT.HEIGHT_M", 0.1, "MESH.STEP_M", 0.2]).build()


def test_a_house_file_is_no_benchmark(tmp_path):
    (tmp_path / "house.json").write_text('{"verts": [[0, 0], [5, 0], [5, 5], [0, 5]]}')
    assert robot_of(load_config("objectnav_frontier", ["ENV.SCENES", str(tmp_path / "house.json")])) == OUR_ROBOT


def test_an_agent_that_was_trained_on_a_benchmark_keeps_the_robot_that_it_was_given(tmp_path):
    listed = couch_episodes(tmp_path)
    trained_with = load_config("objectnav_semantic", [*listed, "ROBOT.RADIUS_M", 0.1])
    shipped = find_agent("objectnav_semantic").checkpoint
    replace(shipped, path=tmp_path / "mine.pt", config_text=dump_config(trained_with)).save()
    assert robot_of(find_agent(str(tmp_path / "mine.pt"), listed).config) == (0.1, 0.88, 30, False)


@pytest.mark.parametrize(
    "text", ["", "\n\n", "# TRAIN:\n#   TOTAL_STEPS: 5\n", "---\n", "{}", "MAPPER:\n  # PATCH: 2\n"]
)
def test_an_empty_config_is_refused(text, tmp_path):
    (tmp_path / "empty.yaml").write_text(text)
    (tmp_path / "child.yaml").write_text("_BASE_: empty.yaml")
    for name in ("empty.yaml", "child.yaml"):
        with pytest.raises(InputError, match=r"empty\.yaml: it is empty"):
            load_config(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "keys", "former"),
    [
        ("pointnav_ddppo", [], {"POSE": "odometry", "OCCUPIED_WEIGHT": 2.0}),
        ("ans_depth", ["MAPPER.ANTICIPATOR", "completion"], {"PATCH": 4, "LEVELS": 2, "OCCUPIED_WEIGHT": 2.0}),
    ],
)
def test_a_run_that_was_started_under_former_defaults_resumes_by_the_same_command(name, keys, former, tmp_path):
    former_overrides = [f"MAPPER.{key}={value}" for key, value in former.items()]
    train(load_config(name, [*TINY, *keys, *former_overrides, "TRAIN.TOTAL_STEPS", 20]), tmp_path)
    train(load_config(name, [*TINY, *keys, "TRAIN.TOTAL_STEPS", 40]), tmp_path)
    checkpoint = load_checkpoint(tmp_path)
    mapper = config_from_text(checkpoint.config_text, "the run").MAPPER
    assert checkpoint.training["steps"] == 40
    assert {key: mapper[key] for key in former} == former
    with pytest.raises(InputError, match="SEED was 0 and is now 1"):
        train(load_config(name, [*TINY, *keys, "SEED", 1]), tmp_path)


def test_a_run_that_is_older_than_the_choice_of_mapping_method_keeps_the_window(tmp_path):
    keys = [*TINY, "GLOBAL.POLICY", "ranked", "TRAIN.TOTAL_STEPS", 0]
    train(load_config("frontier", [*keys, "MAPPER.METHOD", "window"]), tmp_path)
    with pytest.raises(InputError, match="METHOD was window and is now rays"):
        train(load_config("frontier", keys), tmp_path)

    content = torch.load(tmp_path / LATEST)
    torch.save({**content, "config": content["config"].replace("  METHOD: window\n", "")}, tmp_path / LATEST)
    assert values_to_keep(load_config("frontier", keys), tmp_path, frozenset({"MAPPER.METHOD"})) == {
        "MAPPER.METHOD": "window"
    }


def test_a_key_that_the_user_changes_to_its_default_is_refused_like_any_other_change(tmp_path, capsys):
    command = ["train", "pointnav_ddppo", "--out", str(tmp_path), *map(str, TINY), "TRAIN.TOTAL_STEPS", "20"]
    assert main([*command, "MAPPER.POSE", "odometry"]) == 0
    assert main([*command, "MAPPER.POSE", "scan"]) == 2
    assert "MAPPER.POSE was odometry and is now scan" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("named", "evaluated"), [("train_varied", "test"), ("train_storeys", "test"), ("val_storeys", "val_storeys")]
)
def test_a_config_is_not_evaluated_on_a_whole_training_split(tmp_path, named, evaluated):
    (tmp_path / "mine.yaml").write_text(f"_BASE_: frontier\nENV:\n  SCENES: generated:{named}\n")
    scenes = find_agent(str(tmp_path / "mine.yaml")).config.ENV.SCENES
    assert scenes == [f"generated:{evaluated}"]
