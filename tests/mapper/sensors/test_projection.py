"""A depth image's egocentric map has obstacles where they stand, and free space only where it can be trusted."""

import cv2
import numpy as np
import pytest

from mapper import Camera, Intrinsics
from mapper.errors import InputError
from mapper.frames import ego_cell_centres
from mapper.sensors.projection import CameraProjector
from tests.support.depth_images import wall_and_floor
from tests.support.worlds import build, depth_at

AHEAD, LEFT = ego_cell_centres(65, 0.05).transpose(2, 0, 1)


def dilated(mask):
    return cv2.dilate(mask.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0


def test_a_wall_two_metres_ahead_is_one_row_with_free_space_all_the_way_to_it():
    occupied, explored = CameraProjector(Camera())(wall_and_floor(Camera(), 2.0))[0]
    assert np.allclose(AHEAD[occupied > 0], 2.025)
    assert occupied.sum() == 65
    assert explored[(np.abs(LEFT) < AHEAD) & (AHEAD < 2)].all()
    assert not explored[(AHEAD > 2.05) | (np.abs(LEFT) > AHEAD)].any()


@pytest.mark.parametrize(
    "camera",
    [
        Camera(640, 480),
        Camera(640, 480, hfov_deg=79),
        Camera(hfov_deg=79),
        Camera(pitch_down_deg=20),
        Camera(640, 480, hfov_deg=79, mount_height_m=0.88, max_depth_m=5, pitch_down_deg=30),
    ],
    ids=str,
)
def test_every_camera_sees_one_wall_in_the_same_cells_within_one(camera):
    standard = CameraProjector(Camera())(wall_and_floor(Camera(), 2.2, 0.3))[0] > 0
    other = CameraProjector(camera)(wall_and_floor(camera, 2.2, 0.3))[0] > 0
    in_both_views = np.abs(LEFT) < 0.65 * AHEAD
    for first, second in zip(standard, other):
        assert (first & in_both_views).sum() > 30
        assert dilated(first)[second & in_both_views].all()
        assert dilated(second)[first & in_both_views].all()


@pytest.mark.parametrize("value", [0, 10, 50, np.nan, np.inf, -1])
def test_depth_without_readings_maps_nothing(value):
    assert not CameraProjector(Camera())(np.full((1, 128, 128), value, np.float32)).any()


@pytest.mark.parametrize("hole", [0, np.nan])
def test_scattered_holes_add_neither_obstacles_nor_free_space(hole):
    depth = depth_at(build(6, 6, blocks=[(3, 2, 3.5, 3, 0.7), (2.5, 3.3, 3, 4, 2)]), (1.5, 3, 0.1))
    holed = np.where(np.random.default_rng(0).random(depth.shape) < 0.3, hole, depth)
    clean, result = (CameraProjector(Camera())(image)[0] > 0 for image in (depth, holed))
    assert not (result[0] & ~clean[0]).any()
    assert not (result[1] & ~result[0] & ~dilated(clean[1] & ~clean[0])).any()
    assert result[1].sum() > 0.8 * clean[1].sum()


def test_a_calibrated_camera_sees_the_wall_where_it_is():
    lens = Intrinsics(fx=400, fy=450, cx=350, cy=200)
    v, u = np.mgrid[:480, :640]
    to_floor = np.where(v > 200, 1.25 * 450 / np.maximum(v - 200, 1), np.inf)
    depth = np.minimum(2.5 / (1 + 0.5 * (u - 350) / 400), to_floor)  # the wall x = 2.5 + 0.5 y
    occupied = (
        CameraProjector(Camera.from_intrinsics(lens, 640, 480), obstacle_band_m=(0.05, 1.5))(depth[None])[0, 0] > 0
    )
    assert occupied.sum() > 50
    assert np.abs(AHEAD - 2.525 - 0.5 * LEFT)[occupied].max() < 0.05


def test_a_sofa_that_gives_no_readings_is_not_taken_for_free_floor():
    depth = depth_at(build(6, 6, blocks=[(4, 0.5, 4.6, 5.5, 0.8)]), (2.4, 3, 0)).copy()
    depth[(depth > 1.59) & (depth < 2.21)] = 0
    occupied, explored = CameraProjector(Camera())(depth)[0]
    assert not (explored > occupied)[(AHEAD > 1.65) & (AHEAD < 2.2)].any()
    assert explored[(AHEAD < 1.5) & (np.abs(LEFT) < AHEAD)].all()


def test_a_table_has_a_top_and_a_shadow_and_floor_behind_it():
    depth = depth_at(build(9, 6, blocks=[(2, 2, 2.5, 4, 0.5)]), (1, 3, 0))
    occupied, explored = CameraProjector(Camera())(depth)[0, :, :, 32]
    ahead = AHEAD[:, 32]
    assert occupied[(ahead > 1) & (ahead < 1.45)].all()
    assert not explored[(ahead > 1.55) & (ahead < 2.45)].any()  # the shadow ends at 1.5 * 1.25 / 0.75 m
    assert (explored > occupied)[ahead > 2.6].all()


def test_what_is_below_the_band_is_no_obstacle():
    depth = depth_at(build(9, 6, blocks=[(3, 2, 3.5, 4, 0.15)]), (1, 3, 0))
    assert not CameraProjector(Camera())(depth)[0, 0].any()
    assert CameraProjector(Camera(), obstacle_band_m=(0.1, 1.5))(depth)[0, 0].any()


def test_an_image_of_another_size_is_refused_with_both_sizes():
    with pytest.raises(InputError, match=r"\(480, 640\).*\(128, 128\)"):
        CameraProjector(Camera())(np.ones((1, 480, 640), np.float32))
