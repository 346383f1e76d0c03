import csv
import json
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from exploration.cli import main
from exploration.sim.scene_files import find_scene_files, scene_from_ros_map
from mapper.errors import InputError
from mapper.ros_map import RosMap
from tests.worlds import DATA, needs_data


@pytest.mark.parametrize("resolution", ["0.01", "0.025", "0.032", "0.05", "0.0889", "0.1"])
def test_a_cell_is_solid_if_any_pixel_in_it_is(resolution):
    free, per_cell = np.random.default_rng(0).random((61, 47)) > 0.03, Fraction("0.05") / Fraction(resolution)
    scene = scene_from_ros_map(RosMap(free, float(resolution), np.array([3.0, -2.0, 0.0])), Path("a"))
    spans = [[slice(int(i * per_cell), -(-(i + 1) * per_cell // 1)) for i in range(n // per_cell)] for n in free.shape]
    expected = [
        (y, x) for y, rows in enumerate(spans[0]) for x, columns in enumerate(spans[1]) if free[rows, columns].all()
    ]
    shift = np.round((scene.origin[:2] - [3, -2]) / 0.05)[::-1]
    assert np.array_equal(np.argwhere(scene.height_cm == 0) + shift, expected)


def test_a_resolution_in_centimetres_and_a_map_without_floor_are_refused():
    with pytest.raises(InputError, match="5,000 × 5,000 m"):
        scene_from_ros_map(RosMap(np.ones((1000, 1000), bool), 5, np.zeros(3)), Path("a"))
    with pytest.raises(InputError, match="no free space"):
        scene_from_ros_map(RosMap(np.zeros((9, 9), bool), 0.05, np.zeros(3)), Path("a"))


def test_a_folder_is_searched_for_maps_and_other_files_are_passed_over(tmp_path):
    (tmp_path / "deep").mkdir()
    files = {
        "deep/a.YML": "image: a.png\norigin: [",
        "b.yaml": "Image: b.png\nresolution: 1",
        "amcl.yaml": "image: a docker image",
        "list.yaml": "- 1",
        "._b.yaml": "\0",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert find_scene_files(tmp_path) == [tmp_path / "b.yaml", tmp_path / "deep/a.YML"]


@needs_data
def test_published_buildings_have_their_known_areas(capsys):
    rows = list(csv.reader((DATA / "buildings/areas.tsv").read_text().splitlines()[1:], delimiter="\t"))
    assert len(rows) == 18
    for name, free_m2, explorable_m2 in rows:
        assert main(["scene", str(DATA / "buildings" / name), "--json"]) == 0
        facts = json.loads(capsys.readouterr().out)
        assert facts["free_m2"] == pytest.approx(float(free_m2), abs=0.06), name
        assert facts["explorable_m2"] == pytest.approx(float(explorable_m2), rel=0.03), name
