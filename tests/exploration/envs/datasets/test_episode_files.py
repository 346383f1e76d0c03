"""Habitat's episode files: reading them, running their episodes, and writing our own."""

import csv
import gzip
import json
import sys

import numpy as np
import pytest
import trimesh

from exploration.builders.episodes import plan_episodes
from exploration.cli import main
from exploration.config import load_config
from exploration.envs.datasets import episode_files
from exploration.envs.datasets.episode_files import read_episode_file
from exploration.envs.datasets.scenes import find_scenes
from mapper.errors import InputError
from tests.support.episode_files import entry, write
from tests.support.meshes import house
from tests.support.worlds import DATA, needs_data


def evaluate(out, *arguments):
    """Evaluate the frontier agent, and return the rows of its episodes.csv."""
    assert main(["eval", "frontier", "--out", str(out), *map(str, arguments)]) == 0
    with (out / "episodes.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.fixture
def scenes_dir(tmp_path):
    """Return a folder of scenes that holds the house which `entry` names by default."""
    (tmp_path / "scenes/set").mkdir(parents=True)
    house(tmp_path / "scenes/set/house.glb")
    return tmp_path / "scenes"


def test_each_episode_starts_where_it_says_on_its_own_floor_and_one_on_its_goal_has_an_spl(tmp_path, scenes_dir):
    downstairs = entry(0)
    upstairs = entry(1, start=(7, 3.1, -3), goal=(7, 3.1, -1))
    on_its_goal = entry(2, goal=(5, 0, -3))
    archive = write(tmp_path / "val/content/house.json.gz", downstairs, upstairs, on_its_goal)
    archive.with_suffix("").write_bytes(gzip.decompress(archive.read_bytes()))  # an unpacked copy adds no episodes
    dataset = write(tmp_path / "val/val.json.gz")

    rows = evaluate(tmp_path / "out", "--scenes", dataset, "ENV.SCENES_DIR", scenes_dir, "ENV.TASK", "pointnav")
    assert [(float(row["path_m"]), float(row["spl"])) for row in rows] == [pytest.approx((2, 1))] * 2 + [(0, 1)]
    # Turned half round, Habitat's agent faces +z, where the goal is, so it need not turn round.
    assert max(int(row["steps"]) for row in rows) < 12

    trajectory = tmp_path / "out/episodes" / rows[1]["episode"] / "trajectory.csv"
    poses = np.loadtxt(trajectory, delimiter=",", skiprows=1, usecols=(2, 3, 4))
    assert poses[0] == pytest.approx([7, 3, -np.pi / 2], abs=1e-4)


def test_a_goal_out_of_reach_names_its_episode_and_can_be_left_out(tmp_path, scenes_dir, caplog):
    file = write(
        tmp_path / "a.json.gz", entry("fine"), entry("upstairs", goal=(5, 3, -1)), entry("table", goal=(1.5, 0, -1.5))
    )
    keys = ["ENV.SCENES", file, "ENV.SCENES_DIR", scenes_dir, "ENV.TASK", "pointnav"]
    with pytest.raises(InputError, match=r"2 episodes .* radius 0.1 m .* upstairs of set/house, table of set/house"):
        plan_episodes(load_config("frontier", keys))
    episodes = plan_episodes(load_config("frontier", [*keys, "ENV.SKIP_UNREACHABLE", True]))
    assert [episode.listed.id for episode in episodes] == ["fine"]
    assert "left out" in caplog.text


def test_objectnav_and_exploration_episodes_give_starts_and_no_point_to_go_to(tmp_path, scenes_dir):
    exploration_entries = [entry(number, goal=None) for number in range(5)]
    file = write(tmp_path / "a.json.gz", *exploration_entries, entry(5, object_category="bed"))
    keys = ["ENV.SCENES", file, "ENV.SCENES_DIR", scenes_dir]
    for asked, expected in [(0, 6), (2, 2), (9, 6)]:
        assert len(plan_episodes(load_config("frontier", [*keys, "EVAL.EPISODES", asked]))) == expected
    with pytest.raises(InputError, match="no goal position"):
        plan_episodes(load_config("frontier", [*keys, "ENV.TASK", "pointnav"]))


@pytest.mark.parametrize("task", ["explore", "pointnav"])
def test_our_episodes_written_in_their_format_give_the_same_results(tmp_path, task):
    generated = ["--scenes", "generated:val/4", "--episodes", "3"]
    keys = ["ENV.TASK", task, "MESH.STEP_M", "0.05"]
    assert main(["episodes", "frontier", "--out", str(tmp_path / "a.json.gz"), *generated, *keys]) == 0
    direct = evaluate(tmp_path / "direct", "--steps", 15, *generated, *keys)
    listed = evaluate(tmp_path / "listed", "--steps", 15, "--scenes", tmp_path / "a.json.gz", *keys)
    for name in ("explored_m2", "return"):
        assert [float(row[name]) for row in listed] == pytest.approx([float(row[name]) for row in direct], rel=0.01)


def test_scenes_of_one_file_name_are_told_apart_by_their_folders(tmp_path):
    names = [f"{flat}/habitat/mesh.glb" for flat in ("a", "b")]
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True)
        house(tmp_path / name)
    file = write(tmp_path / "a.json.gz", *(entry(0, scene=name) for name in names))
    assert [scene.name for scene in find_scenes([str(file)])] == ["a/habitat/mesh", "b/habitat/mesh"]
    house(tmp_path / "mesh.glb")
    with pytest.raises(InputError, match="2 of its 2 scenes"):
        find_scenes([str(write(file, entry(0, scene="c/mesh.glb"), entry(1, scene="d/mesh.glb")))])


def test_writing_episodes_replaces_no_mesh_of_the_users(tmp_path, capsys):
    (tmp_path / "scenes/lab").mkdir(parents=True)
    glb = house(tmp_path / "scenes/lab/house.glb", up="y")
    ply = house(tmp_path / "scenes/lab/house.ply", up="y")
    original = glb.read_bytes()
    command = ["episodes", "frontier", "--out", str(tmp_path / "a.json.gz"), "--scenes"]
    assert main([*command, str(glb), "--overwrite"]) == 2
    assert main([*command, str(ply)]) == 2
    assert glb.read_bytes() == original
    assert "its own export" in capsys.readouterr().err


def test_all_missing_scenes_are_listed_in_one_message(tmp_path, scenes_dir):
    file = write(
        tmp_path / "a.json.gz",
        entry(0, scene="/their/disk/set/house.glb"),
        entry(1, scene="a.glb"),
        entry(2, scene="b/c.glb"),
    )
    with pytest.raises(InputError, match=r"2 of its 3 scenes are not in .*: a.glb, b/c.glb.$"):
        read_episode_file(file, scenes_dir)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (gzip.compress(b'{"episodes": []}')[:-9], "damaged"),
        (b"[1]", "not a Habitat episode file"),
        (b'\xef\xbb\xbf{"episodes": []}', "lists no episodes"),
        (b'{"episodes": [{"scene_id": "a"}]}', "has no 'start_position'"),
        (json.dumps({"episodes": [entry(0, start=(1, float("nan"), 2))]}).encode(), "position or rotation"),
        (gzip.compress(b" " * 5000), "larger than the 1,000 bytes"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, monkeypatch, data, message):
    monkeypatch.setattr(episode_files, "MAX_UNPACKED_BYTES", 1000)
    (tmp_path / "a.json.gz").write_bytes(data)
    with pytest.raises(InputError, match=message):
        read_episode_file(tmp_path / "a.json.gz", tmp_path)


@needs_data
@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("pointnav_gibson_v1/val_mini", 30),
        ("pointnav_gibson_v2/val_mini/val_mini", 213),
        ("objectnav_mp3d/val_mini/val_mini", 30),
    ],
)
def test_published_files_are_read_whole(tmp_path, name, count):
    for scene in ("gibson/Greigsville", "gibson/Pablo", "gibson/Mosquito", "mp3d/x8F5xyUWy9e/x8F5xyUWy9e"):
        (tmp_path / scene).parent.mkdir(parents=True, exist_ok=True)
        trimesh.creation.box().export(tmp_path / f"{scene}.glb")
    by_scene = read_episode_file(DATA / f"habitat_episodes/{name}.json.gz", tmp_path)
    episodes = [episode for scene_episodes in by_scene.values() for episode in scene_episodes]
    assert len(episodes) == count
    is_pointnav = "pointnav" in name
    assert all((episode.goal is not None) == is_pointnav for episode in episodes)


@pytest.mark.parametrize(("missing", "advice"), [("habitat", "pip install"), ("magnum", "needs habitat-sim")])
def test_without_habitat_the_message_says_how_to_get_it(tmp_path, monkeypatch, capsys, missing, advice):
    (tmp_path / "habitat.py").write_text(f"raise ModuleNotFoundError('missing', name='{missing}')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "habitat", raising=False)
    assert main(["eval", "frontier", "--out", str(tmp_path / "out"), "ENV.BACKEND", "habitat"]) == 2
    message = capsys.readouterr().err
    assert advice in message
    assert "habitat-sim#installation" in message
