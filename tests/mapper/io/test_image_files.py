"""An image's EXIF orientation is followed in a plan, and not in a depth image."""

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from mapper.io.image_files import has_exif_rotation, read_depth_image, read_greys
from mapper.io.ros_map import read_ros_map

# Blocks of JPEG's own size, which it keeps exactly, in a shape without any symmetry.
PLAN = np.kron([[1, 1, 1], [1, 0, 0]], np.full((8, 8), 255)).astype(np.uint8)


def save_with_orientation(path, pixels, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(pixels).save(path, exif=exif)
    return path


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_bare_image_is_read_as_opencv_shows_it(tmp_path, suffix, orientation):
    shown = cv2.imread(str(save_with_orientation(tmp_path / "peer.jpg", PLAN, orientation)), cv2.IMREAD_GRAYSCALE)
    path = save_with_orientation(tmp_path / f"plan{suffix}", PLAN, orientation)
    assert np.array_equal(read_ros_map(path, 0.05).free[::-1], shown > 128)


@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_the_pixels_can_be_read_as_they_are_stored(tmp_path, orientation):
    path = save_with_orientation(tmp_path / "plan.jpg", PLAN, orientation)
    [(grey, _)] = read_greys(path, as_stored=True)
    assert np.array_equal(grey > 128, PLAN > 128)
    assert has_exif_rotation(path) == (orientation != 1)


@pytest.mark.filterwarnings("ignore:.*EXIF")
def test_damaged_exif_data_does_not_keep_an_image_from_being_read(tmp_path):
    Image.fromarray(PLAN).save(tmp_path / "plan.jpg", exif=b"Exif\0\0II*\0\xff\xff\0\0")
    assert np.array_equal(read_ros_map(tmp_path / "plan.jpg", 0.05).free[::-1], PLAN > 128)


def test_a_depth_image_stays_on_the_grid_of_its_intrinsics(tmp_path):
    depth = PLAN.astype(np.uint16) * 10
    assert np.array_equal(read_depth_image(save_with_orientation(tmp_path / "depth.png", depth, 6)), depth)


def test_a_ros_map_keeps_the_stored_pixels_that_its_origin_refers_to(tmp_path, caplog):
    save_with_orientation(tmp_path / "map.jpg", PLAN, 6)
    (tmp_path / "map.yaml").write_text("image: map.jpg\nresolution: 0.05\n")
    assert np.array_equal(read_ros_map(tmp_path / "map.yaml").free[::-1], PLAN > 128)
    assert "EXIF" in caplog.text
