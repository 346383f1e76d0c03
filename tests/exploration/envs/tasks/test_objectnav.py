"""ObjectNav: its starts, what counts as a success, its reward, and the agents that do it."""

import functools
import math

import numpy as np
import pytest
import scipy.ndimage
import skfmm

import exploration
from exploration.builders import agents as builders
from exploration.builders.environments import build_environments
from exploration.builders.episodes import named_scenes, plan_episodes, scene_filter
from exploration.cli import main
from exploration.config import load_config
from exploration.envs.datasets.episodes import Episode, EpisodeQueue, TrainingEpisodes
from exploration.evaluation.recording import read_episode_recording
from exploration.sim.scene import WALL_CM, Scene, Thing
from exploration.training.run import train
from mapper.errors import InputError
from mapper.robot import FORWARD, LEFT, RIGHT, STOP
from tests.support.evaluating import evaluate
from tests.support.worlds import TINY, Fixed, build, class_at, couch_episodes, logged, metrics_of, run

CLASSES = load_config("objectnav_frontier").SEMANTIC.CLASSES
BED = CLASSES.index("bed") + 1


def two_rooms():
    """A bed stands against the wall between them, in the right one. The door is at the bottom."""
    scene = build(12, 6, blocks=[(7, 1.5, 7.1, 6, 9), (7.1, 4, 9, 5.5, 0.5)])
    scene.things[scene.height_cm == 50] = Thing.BED
    return scene


def environment(*keys, scene=None, number=0):
    """Return a batch of one ObjectNav environment, and the step of its reset."""
    config = load_config("objectnav_frontier", ["ENV.NUM_ENVS", 1, "ENV.SENSORS", "[semantic]", *keys])
    episodes = plan_episodes(config) if "ENV.SCENES" in keys else [Episode(Fixed(scene or two_rooms()), number, 0)]
    envs = build_environments(config, EpisodeQueue(episodes), 50)
    return envs, envs.reset()


def act(envs, action, at=None):
    """Take an action and return the step. If a pose is given, the robot first arrives there by a step forward."""
    if at is not None:
        envs._backend.truth.poses[0] = np.subtract(at, [0.25 * math.cos(at[2]), 0.25 * math.sin(at[2]), 0])
        act(envs, FORWARD)
    envs.send(np.array([action]))
    return envs.receive()


@pytest.mark.parametrize(
    ("pose", "keys", "succeeds"),
    [
        ((8, 3.05, 0), [], True),
        ((8, 2.95, 0), [], False),
        ((8, 2.95, 0), ["OBJECTNAV.SUCCESS_M", 1.2], True),
        ((6.7, 4.5, 0), [], False),  # 0.4 m away, through the wall
    ],
)
def test_success_is_a_stop_near_an_instance_that_can_be_seen(pose, keys, succeeds):
    step = act(environment(*keys)[0], STOP, pose)
    assert step.results[0].metrics["success"] == succeeds
    assert step.reward[0] == pytest.approx(2.5 * succeeds - 0.01)


@pytest.mark.parametrize("min_start_m", [4, 6])
def test_starts_are_far_away_and_out_of_sight_and_only_a_class_that_is_there_is_asked_for(min_start_m):
    scene = two_rooms()
    y, x = (np.mgrid[:120, :240] + 0.5) * 0.05
    gap_m = np.hypot(np.maximum(x - 8.975, 0), np.maximum(4.025 - y, 0))
    for number in range(6):
        envs, step = environment("OBJECTNAV.LEAST_START_M", min_start_m, number=number)
        start = step.truth.poses[0]
        fits = step.truth.layouts[0].fits
        geodesic_m = skfmm.distance(np.ma.masked_array(np.where(x > 7.1, gap_m - 1, 1), ~fits), 0.05)
        to_goal_m = act(envs, STOP).results[0].metrics["distance_to_goal_m"]
        assert to_goal_m == pytest.approx(geodesic_m[int(start[1] / 0.05), int(start[0] / 0.05)], abs=0.15)
        assert step.observation["target"][0] == BED
        assert to_goal_m >= min_start_m
        for corner in ((7.15, 4.05), (8.95, 4.05), (8.95, 5.45)):
            columns, rows = (np.linspace(start[:2], corner, 500) / 0.05).astype(int).T
            assert (scene.height_cm[rows, columns] == WALL_CM).any()
    with pytest.raises(InputError, match=r"none of OBJECTNAV\.TARGETS \(sofa\).* here\.$"):
        environment("OBJECTNAV.TARGETS", "sofa")


def test_homes_without_a_target_are_left_out_unless_all_are(caplog):
    keys = ["ENV.SCENES", "generated:val_homes:6", "OBJECTNAV.TARGETS", "fireplace"]
    config = load_config("objectnav_frontier", keys)
    scenes = named_scenes(config, config.ENV.SCENES)
    with_fireplace = {scene for scene in scenes if (scene.read()[0].things == Thing.FIREPLACE).any()}
    training = TrainingEpisodes(scenes, 0, suits=scene_filter(config, len(scenes)))
    assert {episode.scene for episode in plan_episodes(config)} == with_fireplace
    assert {training.next_for(0).scene for _ in range(12)} == with_fireplace
    assert "is left out" in caplog.text
    with pytest.raises(InputError, match="none of OBJECTNAV"):
        plan_episodes(load_config("objectnav_frontier", [*keys, "OBJECTNAV.TARGETS", "towel"]))


def test_only_a_scene_of_nothing_but_walls_is_bare():
    low, high = (build(4, 4, blocks=[(1, 1, 2, 2, height_m)]).height_cm for height_m in (0.5, 9))
    assert not Scene.enclosing(low).bare
    assert Scene.enclosing(high).bare


def test_the_reward_is_progress_and_area_less_path_and_slack():
    keys = {"AREA_REWARD": 0.3, "PATH_PENALTY": 0.7, "SLACK_REWARD": -0.2, "SUCCESS_REWARD": 9}
    envs, _ = environment(*(f"OBJECTNAV.{key}={value}" for key, value in keys.items()))
    for action in (LEFT, FORWARD, FORWARD, LEFT):
        act(envs, action)
    by_step = act(envs, STOP, (8, 3.3, 0)).results[0].by_step
    change = {name: values[-1] - values[0] for name, values in by_step.items()}
    expected = -change["distance_to_goal_m"] + 0.3 * change["area_seen_m2"] - 0.7 * change["path_m"] - 0.2 * 6 + 9
    assert change["return"] == pytest.approx(expected)


def test_label_noise_mistakes_a_whole_object_at_the_stated_rate():
    envs, _ = environment("NOISE.LABELS", 0.4)
    act(envs, LEFT, (8, 2.5, math.pi / 2))
    frames = [set(act(envs, turn).observation["semantic"].ravel()) - {0} for turn in (LEFT, RIGHT) * 22]
    assert max(map(len, frames)) == 1
    assert np.mean([labels != {BED} for labels in frames]) == pytest.approx(0.4, abs=0.2)


@pytest.mark.parametrize("keys", [[], ["NOISE.LABELS", 0.2], ["SEMANTIC.CLASSES", "[sofa, bed]"]], ids=str)
def test_the_agent_explores_until_it_sees_the_object_and_then_stops_there(keys):
    result = run(two_rooms(), None, 500, ["OBJECTNAV.TARGETS", "bed", *keys], "objectnav_frontier")
    assert result["success"] == 1
    assert result["spl"] > 0.25


def test_a_registered_segmenter_takes_the_simulators_place(monkeypatch):
    def low_things_are_beds(rgb, depth):
        assert rgb.shape == (*depth.shape, 3)
        heights = 1.25 + depth * ((63.5 - np.arange(128)) / 64)[:, None]
        return np.where(np.abs(heights - 0.5) < 1e-4, BED, 0)

    monkeypatch.setitem(builders.SEGMENTERS, "mine", lambda config: low_things_are_beds)
    monkeypatch.setitem(builders.SEGMENTERS, "blind", lambda config: lambda rgb, depth: np.zeros(depth.shape, int))
    monkeypatch.setitem(builders.SEGMENTERS, "wild", lambda config: lambda rgb, depth: np.full(depth.shape, 99))
    found = functools.partial(run, two_rooms(), None, 250, config="objectnav_frontier")
    assert [found(["SEMANTIC.SEGMENTER", name])["success"] for name in ("mine", "blind")] == [1, 0]
    with pytest.raises(InputError, match=r"from 0 \(none\) to 21"):
        found(["SEMANTIC.SEGMENTER", "wild"])


@pytest.mark.parametrize("sightings", [1, 3])
def test_a_robot_of_ones_own_maps_a_class_once_enough_frames_have_shown_it(sightings):
    agent = exploration.load_agent("objectnav_frontier", overrides=["SEMANTIC.SIGHTINGS", sightings])
    envs, _ = environment()
    facing_bed = act(envs, LEFT, at=(8, 2.5, 1.396)).observation
    frame = {"depth": facing_bed["depth"][0], "semantic": facing_bed["semantic"][0], "odometry": (0, 0, 0)}
    shown = []
    with pytest.raises(InputError, match="Did you mean bed"):
        agent.act({**frame, "target": "beds"})
    for extra in ({"target": "bed"}, {}, {"target": BED}):
        agent.act({**frame, **extra})
        shown.append(class_at(agent.objects, 1.53, 0.02))
    assert shown == [0] * (sightings - 1) + [BED] * (4 - sightings)


def test_a_listed_episode_succeeds_at_a_view_point(tmp_path):
    keys = couch_episodes(tmp_path)
    envs, step = environment(*keys)
    at = np.array([6.85, 1, 0]) - step.truth.layouts[0].scene.origin
    result = act(envs, STOP, at).results[0]
    assert CLASSES[step.observation["target"][0] - 1] == "sofa"
    assert result.metrics["success"] == 0
    assert result.by_step["distance_to_goal_m"][0] == pytest.approx(5, abs=0.1)
    lenient_envs, _ = environment(*keys, "OBJECTNAV.VIEW_POINT_M", 0.3)
    assert act(lenient_envs, STOP, at).results[0].metrics["success"] == 1
    with pytest.raises(InputError, match=r"Add it to SEMANTIC\.CLASSES"):
        environment(*keys, "SEMANTIC.CLASSES", "[bed]", "OBJECTNAV.TARGETS", "[bed]")


def test_an_agent_that_needs_labels_is_refused_where_the_embedded_simulator_has_none(tmp_path):
    with pytest.raises(InputError, match="would never see its target"):
        metrics_of("objectnav_frontier", *couch_episodes(tmp_path))


def test_a_bare_plan_is_furnished_from_the_seed_and_a_furnished_one_is_left_alone():
    def things(name, *keys):
        return named_scenes(load_config("objectnav_frontier", keys), [name])[0].read()[0].things

    names = [f"generated:val/{number}" for number in range(20)]
    bare = next(name for name in names if things(name, "ENV.FURNISH", False).max() == 1)
    assert (things(bare) == Thing.BED).any()
    assert (things(bare) == things(bare)).all()
    assert (things(bare) != things(bare, "ENV.FURNITURE_SEED", 1)).any()
    assert (things("generated:val_homes/0") == things("generated:val_homes/0", "ENV.FURNISH", False)).all()


@pytest.mark.parametrize("mode", ["hierarchical", "flat"])
def test_objectnav_trains_one_policy_in_either_mode(tmp_path, mode):
    train(load_config("objectnav_semantic", [*TINY, "ENV.SCENES", "generated:train_homes:2", "MODE", mode]), tmp_path)
    learners = {name.split("/")[0] for name in logged(tmp_path)[-1] if name.endswith("/policy_loss")}
    assert learners == {"flat" if mode == "flat" else "global"}
    assert "episode/spl" in logged(tmp_path)[-1]


def test_the_shipped_agent_finds_objects_and_its_report_splits_and_draws_the_classes(tmp_path):
    rows, summary = evaluate(tmp_path, "--scenes", "generated:val_homes:2", "--episodes", 2, agent="objectnav_semantic")
    assert summary["metrics"]["success"]["mean"] >= 0.75
    for name, group in summary["by_class"].items():
        spls = [float(row["spl"]) for row in rows if row["target"] == name]
        assert group["episodes"] == len(spls)
        assert group["metrics"]["spl"]["mean"] == pytest.approx(np.mean(spls))
    row = next(row for row in rows if row["success"] == "1")
    recording = read_episode_recording(tmp_path / "episodes" / row["episode"])
    x, y, shown = np.concatenate(recording.changes).T
    things = named_scenes(load_config("frontier"), [row["scene"]])[0].read()[0].things
    marked = shown == 5 + CLASSES.index(row["target"])
    # A surface lies between two cells, so its points fall on either.
    beside = scipy.ndimage.maximum_filter(things == Thing[row["target"].upper()], 3)
    assert beside[y[marked], x[marked]].mean() > 0.95
    assert main(["viz", str(tmp_path), "--no-video"]) == 0
    assert f'"wanted":"{row["target"]}"' in (tmp_path / "report.html").read_text()
