"""ROS maps are read as map_server reads them, and bad ones are refused with the cause."""

import io

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

from mapper.errors import InputError
from mapper.grid.occupancy import FREE, OCCUPIED, PREDICTED_FREE, PREDICTED_OCCUPIED, UNKNOWN, OccupancyMap
from mapper.io.ros_map import read_ros_map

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
    OccupancyMap(cells, 0.05, np.array([x, 2, 0.5])).save(path, anticipated=True)
    result = read_ros_map(path)
    assert (result.free == np.isin(cells, [FREE, PREDICTED_FREE])).all()
    assert np.allclose([*result.origin, result.resolution_m], [x, 2, 0.5, 0.05], atol=1e-6)


@pytest.mark.parametrize(
    "variant",
    [
        {},
        {"text": TEXT.replace("0.196", "0.25")},  # by this threshold, 205 would be free
        {"text": TEXT.replace("\n", "\r\n"), "encoding": "utf-8-sig"},
        {"text": TEXT, "encoding": "utf-16"},
        {"text": "# café\n" + TEXT.replace("resolution", "Resolution")},
        {"text": TEXT.replace("0.1\n", "1e-1\n")},
        {"text": TEXT.replace("negate: 0", "negate: true"), "pixels": 255 - GREYS},
        {"pixels": np.dstack([GREYS] * 3)},
        {"pixels": np.dstack([GREYS] * 3 + [np.full_like(GREYS, 255)])},
        {"pixels": GREYS.astype(np.uint16) * 257},
    ],
)
def test_a_map_reads_the_same_however_it_was_saved(tmp_path, variant):
    result = read_ros_map(write(tmp_path, **variant))
    assert result.free.tolist() == FREE_BOTTOM_UP
    assert result.resolution_m == 0.1
    assert result.origin.tolist() == [1, -2, 0]


@pytest.mark.parametrize(
    ("options", "greys"), [({}, [205, 254, 0, 205, 205]), ({"anticipated": True}, [205, 254, 0, 254, 0])]
)
def test_predicted_cells_are_saved_as_unknown_unless_they_are_asked_for(tmp_path, options, greys):
    cells = np.array([[UNKNOWN, FREE, OCCUPIED, PREDICTED_FREE, PREDICTED_OCCUPIED]], np.uint8)
    OccupancyMap(cells, 0.05).save(tmp_path / "a.yaml", **options)
    assert np.array(Image.open(tmp_path / "a.pgm")).tolist() == [greys]


def test_a_map_that_cannot_be_saved_whole_leaves_the_old_one(tmp_path):
    OccupancyMap(np.full((2, 2), FREE, np.uint8), 0.05).save(tmp_path / "a.yaml")
    (tmp_path / ".a.yaml.partial").mkdir()  # so that the second of its two files fails
    with pytest.raises(OSError, match=r"/a\.yaml"):
        OccupancyMap(np.full((3, 3), FREE, np.uint8), 0.1).save(tmp_path / "a.yaml")
    assert read_ros_map(tmp_path / "a.yaml").free.shape == (2, 2)


def saved_by_pillow(mode, kind):
    buffer = io.BytesIO()
    Image.fromarray(GREYS).convert(mode).save(buffer, kind)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        b"P2\r\n# a comment\r\n3 2\r\n255\r\n0 205 254\r\n255 100 230\r\n",
        b"P2 3 2 100 0 80 99 100 40 90 ",
        b"P5 3 2 1000 " + np.array([0, 800, 996, 1000, 400, 900], ">u2").tobytes(),
        b"P1 3 2 1 1 0 0 1 0",
        *(saved_by_pillow(*form) for form in [("P", "PNG"), ("LA", "PNG"), ("P", "BMP"), ("P", "GIF"), ("L", "TIFF")]),
    ],
    ids=lambda content: content[:3].hex(),
)
def test_any_kind_of_image_is_read_by_its_content_with_or_without_a_description(tmp_path, content):
    write(tmp_path).with_suffix(".png").write_bytes(content)
    assert read_ros_map(tmp_path / "map.yaml").free.tolist() == FREE_BOTTOM_UP
    assert read_ros_map(tmp_path / "map.png", 0.1).free.tolist() == FREE_BOTTOM_UP


@given(
    arrays(np.uint8, (4, 5, 4), elements=st.sampled_from([0, 10, 30, 128, 205, 220, 255])),
    st.sampled_from(["trinary", "scale", "raw"]),
    st.booleans(),
)
def test_a_pixel_is_free_as_map_server_has_it(tmp_path_factory, pixels, mode, negate):
    def is_free(blue, green, red, alpha):
        grey = (blue + green + red) / 3
        darkness = grey if negate else 255 - grey
        occupancy = grey / 100 if mode == "raw" else darkness / 255
        return occupancy < 0.196 and alpha == 255

    # One pixel is free and opaque, because a map that hides all of its floor is refused.
    free_grey = 0 if mode == "raw" or negate else 255
    pixels[0, 0] = [free_grey, free_grey, free_grey, 255]
    text = TEXT.replace("negate: 0", f"negate: {int(negate)}\nmode: {mode}")
    free = read_ros_map(write(tmp_path_factory.mktemp("map"), text, pixels)).free
    assert free[::-1].tolist() == [[is_free(*pixel) for pixel in row] for row in pixels.tolist()]


@pytest.mark.parametrize("named", [r"C:\Users\Zoë\PLAN.PNG", r"pictures\a.png", "Plan.png", "{}/pictures/a.png"])
def test_an_image_is_found_by_a_windows_or_absolute_path_or_in_another_letter_case(tmp_path, named):
    path = write(tmp_path, TEXT.replace("map.png", named.format(tmp_path)))
    (tmp_path / "pictures").mkdir()
    (tmp_path / "map.png").rename(tmp_path / ("pictures/a.png" if "pictures" in named else "plan.png"))
    assert read_ros_map(path).free.tolist() == FREE_BOTTOM_UP


@pytest.mark.parametrize(
    ("side", "resolution", "message"), [(99_999, 0.001, "pixels; it"), (1000, 5, "5,000 × 5,000 m")]
)
def test_an_image_that_is_too_large_is_refused_by_its_header(tmp_path, side, resolution, message):
    (tmp_path / "a.pgm").write_text(f"P5 {side} {side} 255 ")
    with pytest.raises(InputError, match=message):
        read_ros_map(tmp_path / "a.pgm", resolution)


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
