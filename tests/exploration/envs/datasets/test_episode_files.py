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


def evaluate(out, *words):
    assert main(["eval", "frontier", "--out", str(out), *map(str, words)]) == 0
    with (out / "episodes.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.fixture
def scenes(tmp_path):
    (tmp_path / "scenes/set").mkdir(parents=True)
    house(tmp_path / "scenes/set/house.glb")
    return ["ENV.SCENES_DIR", tmp_path / "scenes"]


def test_each_episode_starts_where_it_says_on_its_own_floor_and_one_on_its_goal_has_an_spl(tmp_path, scenes):
    write(
        tmp_path / "val/content/house.json.gz",
        entry(0),
        entry(1, (7, 3.1, -3), (7, 3.1, -1)),
        entry(2, goal=(5, 0, -3)),
    )
    (tmp_path / "val/content/house.json").write_bytes(
        gzip.decompress((tmp_path / "val/content/house.json.gz").read_bytes())
    )
    rows = evaluate(tmp_path / "out", "--scenes", write(tmp_path / "val/val.json.gz"), *scenes, "ENV.TASK", "pointnav")
    # Turned half round, Habitat's agent faces +z, where the goal is, so it need not turn round.
    assert [(float(row["path_m"]), float(row["spl"])) for row in rows] == [pytest.approx((2, 1))] * 2 + [(0, 1)]
    assert [int(row["steps"]) < 12 for row in rows] == [True] * 3
    start = np.loadtxt(
        tmp_path / "out/episodes" / rows[1]["episode"] / "trajectory.csv", delimiter=",", skiprows=1, usecols=(2, 3, 4)
    )[0]
    assert start == pytest.approx([7, 3, -np.pi / 2], abs=1e-4)


def test_a_goal_out_of_reach_names_its_episode_and_can_be_left_out(tmp_path, scenes, caplog):
    file = write(
        tmp_path / "a.json.gz", entry("fine"), entry("upstairs", goal=(5, 3, -1)), entry("table", goal=(1.5, 0, -1.5))
    )
    keys = ["ENV.SCENES", file, *scenes, "ENV.TASK", "pointnav"]
    with pytest.raises(InputError, match=r"2 episodes .* radius 0.1 m .* upstairs of set/house, table of set/house"):
        plan_episodes(load_config("frontier", keys))
    assert [one.listed.id for one in plan_episodes(load_config("frontier", [*keys, "ENV.SKIP_UNREACHABLE", True]))] == [
        "fine"
    ]
    assert "left out" in caplog.text


def test_objectnav_and_exploration_episodes_give_starts_and_no_point_to_go_to(tmp_path, scenes):
    file = write(
        tmp_path / "a.json.gz", *(entry(number, goal=None) for number in range(5)), entry(5, object_category="bed")
    )
    counts = [
        len(plan_episodes(load_config("frontier", ["ENV.SCENES", file, *scenes, "EVAL.EPISODES", n])))
        for n in (0, 2, 9)
    ]
    assert counts == [6, 2, 6]
    with pytest.raises(InputError, match="no goal position"):
        plan_episodes(load_config("frontier", ["ENV.SCENES", file, *scenes, "ENV.TASK", "pointnav"]))


@pytest.mark.parametrize("task", ["explore", "pointnav"])
def test_our_episodes_written_in_their_format_give_the_same_results(tmp_path, task):
    ours, keys = ["--scenes", "generated:val/4", "--episodes", "3"], ["ENV.TASK", task, "MESH.STEP_M", "0.05"]
    assert main(["episodes", "frontier", "--out", str(tmp_path / "a.json.gz"), *ours, *keys]) == 0
    direct = evaluate(tmp_path / "direct", "--steps", 15, *ours, *keys)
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
    glb, ply = (house(tmp_path / f"scenes/lab/house.{suffix}", up="y") for suffix in ("glb", "ply"))
    before, words = glb.read_bytes(), ["episodes", "frontier", "--out", str(tmp_path / "a.json.gz"), "--scenes"]
    assert main([*words, str(glb), "--overwrite"]) == main([*words, str(ply)]) == 2
    assert (glb.read_bytes(), "its own export" in capsys.readouterr().err) == (before, True)


def test_all_missing_scenes_are_listed_in_one_message(tmp_path, scenes):
    file = write(
        tmp_path / "a.json.gz",
        entry(0, scene="/their/disk/set/house.glb"),
        entry(1, scene="a.glb"),
        entry(2, scene="b/c.glb"),
    )
    with pytest.raises(InputError, match=r"2 of its 3 scenes are not in .*: a.glb, b/c.glb.$"):
        read_episode_file(file, scenes[1])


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
    episodes = [
        one for many in read_episode_file(DATA / f"habitat_episodes/{name}.json.gz", tmp_path).values() for one in many
    ]
    assert (len(episodes), {one.goal is None for one in episodes}) == (count, {"objectnav" in name})


@pytest.mark.parametrize(("missing", "advice"), [("habitat", "pip install"), ("magnum", "needs habitat-sim")])
def test_without_habitat_the_message_says_how_to_get_it(tmp_path, monkeypatch, capsys, missing, advice):
    (tmp_path / "habitat.py").write_text(f"raise ModuleNotFoundError('missing', name='{missing}')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "habitat", raising=False)
    assert main(["eval", "frontier", "--out", str(tmp_path / "out"), "ENV.BACKEND", "habitat"]) == 2
    said = capsys.readouterr().err
    assert (advice in said, "habitat-sim#installation" in said) == (True, True)
