"""HouseExpo's JSON files."""

import json
import re

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path as Polygon

from exploration.cli import main
from exploration.sim.maps.house_files import read_house
from exploration.sim.scene_files import find_scene_files
from tests.support.scene_facts import scene_facts
from tests.support.worlds import DATA, needs_data


@given(st.lists(st.tuples(st.floats(-0.4, 0.4), st.floats(3, 3.5)), min_size=3, max_size=9))
def test_a_house_is_free_inside_its_outline(tmp_path_factory, corners):
    path = tmp_path_factory.mktemp("house") / "a.json"
    path.write_text(json.dumps({"id": "a", "verts": corners}))
    house = read_house(path)

    rows, columns = np.indices(house.free.shape).reshape(2, -1)
    centres = (np.column_stack([columns, rows]) + 0.5) * house.resolution_m + house.origin[:2]
    # A pixel whose centre lies on the outline may fall on either side of it.
    nudge = np.array([1e-7, 3e-7])
    inside_one_way = Polygon(corners).contains_points(centres + nudge)
    inside_other_way = Polygon(corners).contains_points(centres - nudge)
    free = house.free.ravel()
    assert ((free == inside_one_way) | (free == inside_other_way)).all()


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
        assert scene_facts(capsys, file)["free_m2"] == pytest.approx(area_m2, rel=1e-3)
