"""ROS maps and images that are read as scenes."""

import csv
import math
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from exploration.cli import main
from exploration.sim.layout import find_layout
from exploration.sim.maps.conversion import scene_from_ros_map
from exploration.sim.scene_files import find_scene_files
from mapper.errors import InputError
from mapper.io.ros_map import RosMap
from tests.support.scene_facts import scene_facts
from tests.support.worlds import DATA, needs_data


def pixels_of_each_cell(num_pixels, resolution):
    """Return, along one axis and in exact arithmetic, the slice of the pixels that each whole cell overlaps."""
    per_cell = Fraction("0.05") / Fraction(resolution)
    num_cells = num_pixels // per_cell
    return [slice(math.floor(cell * per_cell), math.ceil((cell + 1) * per_cell)) for cell in range(num_cells)]


@pytest.mark.parametrize("resolution", ["0.01", "0.025", "0.032", "0.05", "0.0889", "0.1"])
def test_a_cell_is_solid_if_any_pixel_in_it_is(resolution):
    free = np.random.default_rng(0).random((61, 47)) > 0.03
    scene = scene_from_ros_map(RosMap(free, float(resolution), np.array([3.0, -2.0, 0.0])), Path("a"), outdoors=True)
    expected = [
        (y, x)
        for y, rows in enumerate(pixels_of_each_cell(61, resolution))
        for x, columns in enumerate(pixels_of_each_cell(47, resolution))
        if free[rows, columns].all()
    ]
    shift_x, shift_y = np.round((scene.origin[:2] - [3, -2]) / 0.05)
    assert np.array_equal(np.argwhere(scene.height_cm == 0) + np.array([shift_y, shift_x]), expected)


def test_a_map_without_floor_is_refused():
    with pytest.raises(InputError, match="no free space"):
        scene_from_ros_map(RosMap(np.zeros((9, 9), bool), 0.05, np.zeros(3)), Path("a"))


@given(st.sampled_from([0.01, 0.025, 0.032, 0.05, 0.07, 0.1]), st.floats(0, np.pi), st.booleans())
@example(0.01, 2.0, True)  # Here the far outer walls lie beyond the last whole cell.
def test_a_wall_of_one_pixel_parts_two_rooms_and_a_narrow_door_joins_them(resolution_m, angle, has_door):
    side = round(4 / resolution_m)
    free = np.pad(np.ones((side, side), np.uint8), 1)

    def pixel_along_wall(from_centre_m):
        pixel = side / 2 + from_centre_m / resolution_m * np.array([np.cos(angle), np.sin(angle)])
        return tuple(pixel.round().astype(int).tolist())

    half_door_m = 0.35 if has_door else 0
    cv2.line(free, pixel_along_wall(half_door_m), pixel_along_wall(4), 0)
    cv2.line(free, pixel_along_wall(-half_door_m), pixel_along_wall(-4), 0)
    scene = scene_from_ros_map(RosMap(free > 0, resolution_m, np.zeros(3)), Path("a"))
    assert find_layout(scene, 0.1).explorable_m2 == pytest.approx(15.3 if has_door else 7.7, abs=1)


@pytest.mark.parametrize("door_m", [0, 1.2])
def test_a_white_outside_is_left_out_even_behind_an_open_door(tmp_path, capsys, caplog, door_m):
    page = cv2.rectangle(np.full((300, 400), 255, np.uint8), (9, 49), (130, 150), 0)
    page[49, 50 : 50 + round(door_m / 0.05)] = 255
    path = str(tmp_path / "plan.png")
    cv2.imwrite(path, page)
    arguments = [path, "--resolution", "0.05"]

    facts = scene_facts(capsys, *arguments)
    assert facts["explorable_m2"] == pytest.approx(30, abs=0.5)
    assert facts["free_m2"] == pytest.approx(299, abs=0.5)
    assert "taken to be the outside" in caplog.text
    assert scene_facts(capsys, *arguments, "ENV.OUTDOORS", True)["explorable_m2"] > 260

    # The picture of a scene may not replace the image that it is read from.
    assert main(["scene", *arguments, "--png", path]) == 2
    assert cv2.imread(path).shape == (300, 400, 3)


def free_pixels_by_opencv(image, fields):
    """Return the free pixels of a ROS map's image, given the fields of its YAML file."""
    pixels = np.atleast_3d(cv2.imread(str(image), cv2.IMREAD_UNCHANGED))
    grey = pixels[..., :3].mean(axis=2)
    is_opaque = (pixels[..., 3:] == 255).all(axis=2)
    occupancy = (grey if fields["negate"] else 255 - grey) / 255
    return (occupancy < fields["free_thresh"]) & (grey != 205) & is_opaque


@needs_data
def test_odd_maps_have_the_free_area_that_opencv_counts(capsys):
    files = find_scene_files(DATA / "odd_maps")
    assert len(files) == 13
    for file in files:
        fields = yaml.safe_load(file.read_text())
        image = next(sibling for sibling in file.parent.iterdir() if sibling != file)
        free = free_pixels_by_opencv(image, fields)
        if free.any():
            assert scene_facts(capsys, file)["free_m2"] == pytest.approx(free.sum() * fields["resolution"] ** 2)
        else:
            assert main(["scene", str(file)]) == 2
            assert "no free space" in capsys.readouterr().err


@needs_data
def test_published_buildings_have_their_known_areas(capsys):
    rows = list(csv.reader((DATA / "buildings/areas.tsv").read_text().splitlines()[1:], delimiter="\t"))
    assert len(rows) == 18
    for name, free_m2, explorable_m2 in rows:
        facts = scene_facts(capsys, DATA / "buildings" / name)
        assert facts["free_m2"] == pytest.approx(float(free_m2), abs=0.06), name
        assert facts["explorable_m2"] == pytest.approx(float(explorable_m2), rel=0.03), name
