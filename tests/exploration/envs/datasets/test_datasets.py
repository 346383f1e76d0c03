"""Datasets of listed episodes: their order, each worker's share, and the frames and names of their scenes."""

import json
from unittest import mock

import gymnasium
import numpy as np
import pytest
import trimesh

from exploration.builders.episodes import build_scenes, named_scenes
from exploration.config import load_config
from exploration.envs.datasets import episode_files
from exploration.envs.datasets.episode_files import ListedEpisode
from exploration.envs.datasets.episodes import TrainingEpisodes
from exploration.envs.datasets.habitat_files import file_for_habitat
from exploration.envs.datasets.layouts import LayoutCache
from exploration.envs.datasets.scenes import SceneSource, find_scenes
from exploration.parallel_env import TeamEnv
from exploration.sim.categories import label_of_category
from exploration.sim.generation.styles import STYLES
from exploration.sim.meshes.export import export_scene
from mapper.errors import InputError
from tests.support.episode_files import entry, write
from tests.support.meshes import house
from tests.support.worlds import build

Z_UP = {"up": [0, 0, 1], "front": [0, 1, 0]}


@pytest.mark.parametrize("per_visit", [1, 7])
def test_training_shuffles_listed_episodes_anew_for_each_pass_and_worker(per_visit):
    scene = SceneSource("a", "a.glb", listed=tuple(ListedEpisode(str(number), (0, 0, 0), 0) for number in range(20)))

    def two_passes(rank):
        source = TrainingEpisodes([scene], 0, per_visit, rank)
        return np.reshape([int(source.next_for(0).listed.id) for _ in range(40)], (2, 20)).tolist()

    passes = [*two_passes(0), *two_passes(1)]
    assert [sorted(order) for order in passes] == [list(range(20))] * 4
    assert len({tuple(order) for order in [*passes, range(20)]}) == 5
    assert two_passes(0) == passes[:2]


@pytest.mark.parametrize("workers", [2, 3, 4, 8])
def test_each_scene_goes_to_one_worker_and_each_worker_gets_every_style_as_often(workers):
    shares = [find_scenes(["generated:train:801"], rank=rank, workers=workers) for rank in range(workers)]
    numbers = [np.array([int(scene.name.split("/")[1]) for scene in share]) for share in shares]
    assert sorted(np.concatenate(numbers)) == list(range(801))
    for share in numbers:
        assert np.bincount(share % len(STYLES)) == pytest.approx([200 / workers] * len(STYLES), abs=4)


def test_generating_ahead_changes_no_episode_and_no_building_is_generated_twice():
    scenes = find_scenes(["generated:val_homes:3"])
    plain, ahead = (TrainingEpisodes(scenes, 0, per_visit=2) for _ in range(2))
    assert [ahead.generate_ahead(0.1) for _ in range(4)] == [True, True, True, False]
    for _ in range(6):
        episode = ahead.next_for(0)
        assert episode == plain.next_for(0)
        with mock.patch.object(SceneSource, "load", side_effect=AssertionError):
            layout = LayoutCache(0.1).load(0, episode)
        assert np.array_equal(layout.map.cells, episode.scene.load(0.1).map.cells)
    assert LayoutCache(0.2).load(0, episode).radius_m == 0.2
    assert ahead.count == plain.count


def test_buildings_that_a_curriculum_has_dropped_are_not_kept():
    scenes = find_scenes(["generated:val_homes:2"])
    episodes = TrainingEpisodes(scenes[:1], 0)
    episodes.generate_ahead(0.1)
    episodes.scenes = scenes[1:]
    episodes.generate_ahead(0.1)
    episodes.scenes = scenes[:1]
    assert episodes.next_for(0).ready_layout is None


def test_a_gymnasium_environment_plays_every_listed_episode_in_an_order_that_its_seed_fixes(tmp_path):
    export_scene(build(10, 3), tmp_path / "hall.glb")
    file = write(tmp_path / "a.json.gz", *(entry(x, (1, 0, -1), (1 + x, 0, -1), "hall.glb") for x in range(1, 9)))
    env = gymnasium.make("exploration.gym:exploration/PointNav-v0", overrides=["ENV.SCENES", file])

    def goal_ranges_m(seed, count):
        ranges_m = []
        for reset_seed in [seed] + [None] * (count - 1):
            observation, _ = env.reset(seed=reset_seed)
            ranges_m.append(round(observation["goal"][0]))
        return ranges_m

    first = goal_ranges_m(0, 8)
    assert sorted(first) == list(range(1, 9))
    assert goal_ranges_m(1, 5) != first[:5]
    assert goal_ranges_m(0, 8) == first


def test_a_pettingzoo_team_starts_at_every_listed_start(tmp_path):
    export_scene(build(6, 8), tmp_path / "hall.glb")
    file = write(tmp_path / "a.json.gz", *(entry(y, (3, 0, -0.5 - y), None, "hall.glb") for y in (1, 2, 3, 4)))
    env = TeamEnv(2, ["ENV.SCENES", file])
    to_wall_m = [env.reset()[0]["robot_0"]["depth"][63, 63] for _ in range(4)]
    assert sorted(to_wall_m) == pytest.approx([1, 2, 3, 4], abs=0.01)


@pytest.mark.parametrize(("workers", "shares"), [(2, ["ac", "b"]), (4, ["a", "b", "c", "a"])])
def test_each_worker_reads_only_the_content_files_of_its_own_scenes(tmp_path, monkeypatch, workers, shares):
    for name in "abc":
        export_scene(build(3, 3), tmp_path / f"{name}.glb")
        write(tmp_path / f"train/content/{name}.json.gz", entry(0, (1, 0, -1), None, f"{name}.glb"))
    keys = ["ENV.SCENES", write(tmp_path / "train/train.json.gz"), "ENV.SCENES_DIR", tmp_path]
    reader = mock.Mock(wraps=episode_files._read_json)
    monkeypatch.setattr(episode_files, "_read_json", reader)
    for rank, share in enumerate(shares):
        reader.reset_mock()
        scenes = build_scenes(load_config("frontier", keys), rank, workers)
        assert "".join(scene.name[-1] for scene in scenes) == share
        opened = [call.args[0] for call in reader.call_args_list]
        assert "".join(path.name[0] for path in opened if path.parent.name == "content") == share


@pytest.mark.parametrize(
    ("file", "up", "configs"),
    [
        ("house.glb", "z", {}),
        ("house.obj", "y", {}),
        ("house.ply", "y", {}),
        ("house.ply", "z", {"house.stage_config.json": Z_UP}),
        ("house.ply", "z", {"set.json": {"stages": {"default_attributes": Z_UP}}}),
        ("house.glb", "y", {"set.json": {"stages": {"default_attributes": {"up": [0, 1, 0]}}}}),
    ],
)
def test_a_listed_scene_is_upright_as_in_habitat_sim_which_gets_its_own_file(tmp_path, file, up, configs):
    house(tmp_path / file, up)
    for name, settings in configs.items():
        (tmp_path / name).write_text(json.dumps(settings))
    episodes = write(tmp_path / "a.json.gz", entry(0, scene=file, scene_dataset_config="set.json"))
    (scene,) = find_scenes([str(episodes)])
    assert scene.load(0.1, np.array(scene.listed[0].start)).explorable_m2 == pytest.approx(6 * 5 - 1, rel=0.02)
    assert file_for_habitat(scene, tmp_path / "copy.glb") == tmp_path / file


@pytest.mark.parametrize(
    ("stage", "message"), [('{"up": [0, 0, 1], "front": [1, 0, 0]}', '"up" and a "front"'), ("{up", "damaged")]
)
def test_a_stage_config_that_we_cannot_follow_is_refused(tmp_path, stage, message):
    (tmp_path / "house.ply").touch()
    (tmp_path / "house.stage_config.json").write_text(stage)
    with pytest.raises(InputError, match=message):
        find_scenes([str(write(tmp_path / "a.json.gz", entry(0, scene="house.ply")))])


def test_an_override_that_names_no_scene_dataset_config_is_refused():
    config = load_config("frontier", ["HABITAT.OVERRIDES", "habitat.simulator.scene_dataset=lost.json"])
    with pytest.raises(InputError, match=r"lost\.json is not a file"):
        named_scenes(config, ["generated:val/0"])


@pytest.mark.parametrize(
    ("expected", "categories"),
    [
        ("chair", ["chair", "dining chair", "Office Chair ", "armchair", "folding chairs", "sofa chair"]),
        ("chest_of_drawers", ["chest_of_drawers", "small chest of drawers", "nightstand", "bedside table"]),
        ("sofa", ["couch", "l-shaped sofa"]),
        ("tv_monitor", ["tv_monitor", "tv", "wall tv", "computer monitor"]),
        ("plant", ["potted plant", "flowerpot", "plant in a corner"]),
        ("table", ["coffee table", "desk", "table with plant"]),
        ("clothes", ["clothes", "hanging clothes"]),
        (None, ["table lamp", "toilet paper", "bed sheet", "tv stand", "shelf with clothes", "dog bed", "Unknown", ""]),
    ],
)
def test_an_objects_name_gives_the_class_of_the_thing_that_it_names(expected, categories):
    names = [None, *load_config("frontier").SEMANTIC.CLASSES]
    found = {category: names[label_of_category(category, names[1:])] for category in categories}
    assert found == dict.fromkeys(categories, expected)


def test_a_users_more_specific_class_wins():
    classes = ["chair", "office_chair", "couch"]
    assert [label_of_category(name, classes) for name in ("office chair", "dining chair", "couch")] == [2, 1, 3]


@pytest.mark.parametrize(("extension", "is_copied"), [("KHR_texture_transform", False), ("EXT_texture_webp", True)])
def test_habitat_gets_a_copy_of_a_glb_that_it_cannot_decode(tmp_path, extension, is_copied):
    def declare_extension(tree):
        tree["extensionsUsed"] = [extension]

    model = trimesh.load_scene(house(tmp_path / "house.glb"))
    (tmp_path / "house.glb").write_bytes(trimesh.exchange.gltf.export_glb(model, tree_postprocessor=declare_extension))
    (scene,) = find_scenes([str(tmp_path / "house.glb")])
    assert file_for_habitat(scene, tmp_path / "copy.glb").name == ("copy.glb" if is_copied else "house.glb")
