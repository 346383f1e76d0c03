import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from mapper.errors import InputError
from mapper.occupancy import FREE, GUESSED_FREE, OccupancyMap
from mapper.ros_map import read_ros_map

GREYS = np.array([[0, 205, 254], [255, 100, 230]], np.uint8)
FREE_BOTTOM_UP = [[True, False, True], [False, False, True]]
TEXT = "image: map.png\nresolution: 0.1\norigin: [1, -2, 0]\nnegate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.196\n"


def write(folder, text=TEXT, pixels=GREYS, encoding="utf-8"):
    cv2.imencode(".png", pixels)[1].tofile(folder / "map.png")
    (folder / "map.yaml").write_bytes(text.encode(encoding))
    return folder / "map.yaml"


@given(arrays(np.uint8, array_shapes(min_dims=2, max_dims=2), elements=st.integers(0, 4)), st.floats(-50, 50))
def test_a_saved_map_reads_back(tmp_path_factory, cells, x):
    path = tmp_path_factory.mktemp("maps") / "étage #1: a.yaml"
    OccupancyMap(cells, 0.05, np.array([x, 2, 0.5])).save(path)
    result = read_ros_map(path)
    assert (result.free == np.isin(cells, [FREE, GUESSED_FREE])).all()
    assert np.allclose([*result.origin, result.resolution_m], [x, 2, 0.5, 0.05], atol=1e-6)


@pytest.mark.parametrize(
    "variant",
    [
        {},
        {"text": TEXT.replace("0.196", "0.25")},  # by this threshold, 205 would be free
        {"text": TEXT.replace("\n", "\r\n"), "encoding": "utf-8-sig"},
        {"text": TEXT, "encoding": "utf-16"},
        {"text": "# café\n" + TEXT.replace(": ", ":\t").replace("resolution", "Resolution"), "encoding": "cp1252"},
        {"text": TEXT.replace("0.1\n", "1e-1\n")},
        {"text": TEXT.replace("negate: 0", "negate: true"), "pixels": 255 - GREYS},
        {"pixels": np.dstack([GREYS] * 3)},
        {"pixels": np.dstack([GREYS] * 3 + [np.full_like(GREYS, 255)])},
        {"pixels": GREYS.astype(np.uint16) * 257},
    ],
)
def test_a_map_reads_the_same_however_it_was_saved(tmp_path, variant):
    result = read_ros_map(write(tmp_path, **variant))
    assert (result.free.tolist(), result.resolution_m, result.origin.tolist()) == (FREE_BOTTOM_UP, 0.1, [1, -2, 0])


def test_a_missing_image_is_replaced_by_its_neighbour_with_a_warning(tmp_path, caplog):
    assert read_ros_map(write(tmp_path, TEXT.replace("map.png", "/old/home/a.pgm"))).free.tolist() == FREE_BOTTOM_UP
    assert "/old/home/a.pgm is missing; using map.png" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT.replace("resolution: 0.1\n", ""), "`resolution` line is missing"),
        (TEXT.replace("0.1\n", "0,1\n"), "resolution must be a number.*0,1"),
        (TEXT.replace("0.1\n", "0\n"), "positive"),
        (TEXT.replace("[1, -2, 0]", "[1]"), "origin must be"),
        (TEXT + "resolution: 2\n", "line 7.*resolution is given twice"),
        (TEXT + "mode: fancy\n", "mode must be"),
        ("- a\n- b\n", "key: value"),
        ("a: [", "not valid YAML"),
        ("", "not a ROS map"),
    ],
)
def test_a_bad_description_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=f"map.yaml.*{message}"):
        read_ros_map(write(tmp_path, text))


@pytest.mark.parametrize("kept", [0, 40])
def test_a_truncated_or_absent_image_is_named(tmp_path, kept):
    path = write(tmp_path)
    (tmp_path / "map.png").write_bytes((tmp_path / "map.png").read_bytes()[:kept])
    with pytest.raises(InputError, match=r"map\.png: not a whole"):
        read_ros_map(path)
    (tmp_path / "map.png").unlink()
    with pytest.raises(InputError, match=r"map\.png is missing"):
        read_ros_map(path)
