import csv
import json
import re
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path as Polygon

from exploration.cli import main
from exploration.sim.layout import find_layout
from exploration.sim.maps.conversion import scene_from_ros_map
from exploration.sim.maps.house_files import read_house
from exploration.sim.scene_files import find_scene_files
from mapper.errors import InputError
from mapper.io.ros_map import RosMap
from tests.support.evaluating import evaluate
from tests.support.worlds import DATA, needs_data


@pytest.mark.parametrize("resolution", ["0.01", "0.025", "0.032", "0.05", "0.0889", "0.1"])
def test_a_cell_is_solid_if_any_pixel_in_it_is(resolution):
    free, per_cell = np.random.default_rng(0).random((61, 47)) > 0.03, Fraction("0.05") / Fraction(resolution)
    scene = scene_from_ros_map(RosMap(free, float(resolution), np.array([3.0, -2.0, 0.0])), Path("a"), outdoors=True)
    spans = [[slice(int(i * per_cell), -(-(i + 1) * per_cell // 1)) for i in range(n // per_cell)] for n in free.shape]
    expected = [
        (y, x) for y, rows in enumerate(spans[0]) for x, columns in enumerate(spans[1]) if free[rows, columns].all()
    ]
    shift = np.round((scene.origin[:2] - [3, -2]) / 0.05)[::-1]
    assert np.array_equal(np.argwhere(scene.height_cm == 0) + shift, expected)


def test_a_map_without_floor_is_refused():
    with pytest.raises(InputError, match="no free space"):
        scene_from_ros_map(RosMap(np.zeros((9, 9), bool), 0.05, np.zeros(3)), Path("a"))


def test_a_folder_is_searched_for_maps_and_other_files_are_passed_over(tmp_path):
    (tmp_path / "deep").mkdir()
    files = {
        "deep/a.YML": "image: a.png\norigin: [",
        "b.yaml": "Image: b.png\nresolution: 1",
        "amcl.yaml": "image: a docker image",
        "camera.yaml": "camera: {image: raw, resolution: 1}",
        "list.yaml": "- 1",
        "._b.yaml": "\0",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "deep").rename(tmp_path / ".hidden")
    (tmp_path / "deep").symlink_to(".hidden")
    (tmp_path / "deep/up").symlink_to("..")
    assert find_scene_files(tmp_path) == [tmp_path / "b.yaml", tmp_path / "deep/a.YML"]


def facts_of(capsys, *words):
    assert main(["scene", *map(str, words), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@given(st.sampled_from([0.01, 0.025, 0.032, 0.05, 0.07, 0.1]), st.floats(0, np.pi), st.booleans())
def test_a_wall_of_one_pixel_parts_two_rooms_and_a_narrow_door_joins_them(resolution, angle, door):
    side, along = round(4 / resolution), np.array([np.cos(angle), np.sin(angle)])
    free = np.pad(np.ones((side, side), np.uint8), 1)
    for sign in (1, -1):
        ends = [
            tuple((side / 2 + sign * metres / resolution * along).round().astype(int).tolist())
            for metres in (0.35 * door, 4)
        ]
        cv2.line(free, *ends, 0)
    scene = scene_from_ros_map(RosMap(free > 0, resolution, np.zeros(3)), Path("a"))
    assert find_layout(scene, 0.1).explorable_m2 == pytest.approx(15.3 if door else 7.7, abs=1)


@pytest.mark.parametrize("door_m", [0, 1.2])
def test_a_white_outside_is_left_out_even_behind_an_open_door(tmp_path, capsys, caplog, door_m):
    page = cv2.rectangle(np.full((300, 400), 255, np.uint8), (9, 49), (130, 150), 0)
    page[49, 50 : 50 + round(door_m / 0.05)] = 255
    cv2.imwrite(str(tmp_path / "plan.png"), page)
    words = [tmp_path / "plan.png", "--resolution", 0.05]
    facts = facts_of(capsys, *words)
    assert (facts["explorable_m2"], facts["free_m2"]) == pytest.approx((30, 299), abs=0.5)
    assert "taken to be the outside" in caplog.text
    assert facts_of(capsys, *words, "ENV.OUTDOORS", True)["explorable_m2"] > 260
    assert (main(["scene", *map(str, words), "--png", str(words[0])]), cv2.imread(str(words[0])).shape) == (
        2,
        (300, 400, 3),
    )


def test_bare_images_are_scenes_once_they_have_a_resolution(tmp_path, capsys):
    cv2.imencode(".png", np.pad(np.full((30, 40), 255, np.uint8), 2))[1].tofile(tmp_path / "étage 1.PNG")
    assert main(["eval", "frontier", "--out", str(tmp_path / "out"), "--scenes", str(tmp_path)]) == 2
    assert "need --resolution" in capsys.readouterr().err
    for _ in range(2):  # the second time, the first's maps are in the folder
        rows, _ = evaluate(tmp_path / "out", "--scenes", tmp_path, "--resolution", 0.1, "--steps", 2, "--episodes", 1)
        assert [float(row["explorable_m2"]) for row in rows] == [12]


@given(st.lists(st.tuples(st.floats(-0.4, 0.4), st.floats(3, 3.5)), min_size=3, max_size=9))
def test_a_house_is_free_inside_its_outline(tmp_path_factory, corners):
    (path := tmp_path_factory.mktemp("house") / "a.json").write_text(json.dumps({"id": "a", "verts": corners}))
    house = read_house(path)
    centres = (np.indices(house.free.shape).reshape(2, -1)[::-1].T + 0.5) * house.resolution_m + house.origin[:2]
    inside = [Polygon(corners).contains_points(centres + shift) for shift in ([1e-7, 3e-7], [-1e-7, -3e-7])]
    assert ((house.free.ravel() == inside[0]) | (house.free.ravel() == inside[1])).all()


@pytest.mark.parametrize(
    ("verts", "message"),
    [("[[0, 0], [1, 1]", "damaged"), ("[[0, 0], [1], [2, 2]]", "not 3 to"), ("[[0,0], [9e5,0], [0,0.1]]", "in metres")],
)
def test_a_bad_house_in_a_folder_is_named_before_any_work(tmp_path, capsys, verts, message):
    (tmp_path / "a.json").write_text('{"verts": [[0, 0], [5, 0], [0, 5]]}')
    (tmp_path / "b.json").write_text(f'{{"verts": {verts}}}')
    (tmp_path / "c.json").write_text("{}")
    assert main(["eval", "frontier", "--out", str(tmp_path / "out"), "--scenes", str(tmp_path)]) == 2
    assert re.search(f"b.json: .*{message}", capsys.readouterr().err)
    assert not (tmp_path / "out").exists()


@needs_data
def test_published_houses_have_the_area_of_their_outline(capsys):
    files = find_scene_files(DATA / "houseexpo_json")
    assert len(files) == 10
    for file in files:
        area_m2 = cv2.contourArea(np.float32(json.loads(file.read_text())["verts"]))
        assert facts_of(capsys, file)["free_m2"] == pytest.approx(area_m2, rel=1e-3)


@needs_data
def test_odd_maps_have_the_free_area_that_opencv_counts(capsys):
    files = find_scene_files(DATA / "odd_maps")
    assert len(files) == 13
    for file in files:
        fields = yaml.safe_load(file.read_text())
        image = next(one for one in file.parent.iterdir() if one != file)
        pixels = np.atleast_3d(cv2.imread(str(image), cv2.IMREAD_UNCHANGED))
        grey, opaque = pixels[..., :3].mean(axis=2), (pixels[..., 3:] == 255).all(axis=2)
        free = ((grey if fields["negate"] else 255 - grey) / 255 < fields["free_thresh"]) & (grey != 205) & opaque
        if free.any():
            assert facts_of(capsys, file)["free_m2"] == pytest.approx(free.sum() * fields["resolution"] ** 2)
        else:
            assert (main(["scene", str(file)]), "no free space" in capsys.readouterr().err) == (2, True)


@needs_data
def test_published_buildings_have_their_known_areas(capsys):
    rows = list(csv.reader((DATA / "buildings/areas.tsv").read_text().splitlines()[1:], delimiter="\t"))
    assert len(rows) == 18
    for name, free_m2, explorable_m2 in rows:
        facts = facts_of(capsys, DATA / "buildings" / name)
        assert facts["free_m2"] == pytest.approx(float(free_m2), abs=0.06), name
        assert facts["explorable_m2"] == pytest.approx(float(explorable_m2), rel=0.03), name
