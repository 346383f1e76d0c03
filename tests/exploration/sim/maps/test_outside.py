"""A frame round a plan is not a wall, and the outer wall of a hall or a ring corridor is not a frame."""

from pathlib import Path

import cv2
import numpy as np
import pytest

from exploration.sim.layout import find_layout
from exploration.sim.maps.conversion import scene_from_ros_map
from mapper.errors import InputError
from mapper.io.ros_map import RosMap

PIXEL_M = 0.05
WIDTH, HEIGHT = 500, 360


def white_page():
    return np.full((HEIGHT, WIDTH), 255, np.uint8)


def draw_box(page, x0, y0, x1, y1, line):
    """Draw lines of this width along the inside of a box, all in pixels."""
    inside = np.s_[y0 + line : y1 - line, x0 + line : x1 - line]
    kept = page[inside].copy()
    page[y0:y1, x0:x1] = 0
    page[inside] = kept
    return page


def draw_frame(page, inset, line):
    return draw_box(page, inset, inset, WIDTH - inset, HEIGHT - inset, line)


def draw_title_block(page):
    draw_box(draw_frame(page, 10, 2), 340, 290, WIDTH - 10, HEIGHT - 10, 2)
    return cv2.putText(page, "Level 1", (350, 330), cv2.FONT_HERSHEY_SIMPLEX, 0.7, 0)


def draw_title_strip(page):
    draw_box(draw_frame(page, 10, 2), 410, 10, WIDTH - 10, HEIGHT - 10, 1)
    page[60:300:60, 410:490] = 0
    return page


def draw_annotations(page):
    draw_frame(page, 10, 1)
    page[10:22, 250] = page[338:350, 250] = page[180, 10:22] = 0  # centring marks
    page[300, 40:140] = 0  # a scale bar
    return cv2.putText(page, "Ground floor", (160, 60), cv2.FONT_HERSHEY_SIMPLEX, 0.8, 0)


def draw_frame_askew(page):
    corners = cv2.boxPoints(((WIDTH / 2, HEIGHT / 2), (WIDTH - 30, HEIGHT - 30), 1.5))
    return cv2.polylines(page, [corners.round().astype(np.int32)], True, 0)


def draw_broken_frame(page):
    draw_frame(page, 10, 1)
    page[10, 100:104] = 255
    return page


def two_rooms(front_door):
    """A home of 9.6 × 7.6 m inside, with walls of 0.2 m and a partition."""
    page = draw_box(white_page(), 150, 100, 350, 260, 4)
    page[100:200, 248:252] = 0
    if front_door:
        page[256:260, 180:198] = 255
    return page


def explorable_m2(page, name="plan.png", outdoors=False):
    scene = scene_from_ros_map(RosMap(page > 200, PIXEL_M, np.zeros(3)), Path(name), outdoors)
    return find_layout(scene, 0.1).explorable_m2


THIN_FRAMES = {
    "border": lambda page: draw_frame(page, 0, 1),
    "inset": lambda page: draw_frame(page, 10, 2),
    "double": lambda page: draw_frame(draw_frame(page, 6, 1), 12, 2),
    "double and far apart": lambda page: draw_frame(draw_frame(page, 0, 1), 30, 2),
    "tight": lambda page: np.pad(page[80:280, 130:370], 1),
    "title block": draw_title_block,
    "title strip": draw_title_strip,
    "annotations": draw_annotations,
    "askew": draw_frame_askew,
    "broken": draw_broken_frame,
}
BOLD_FRAMES = {
    "as thick as the walls": lambda page: draw_frame(page, 10, 4),
    "a scanner's black border": lambda page: draw_frame(page, 0, 25),
    "inside a thin trim line": lambda page: draw_frame(draw_frame(page, 2, 1), 14, 5),
}
HOME_M2 = 9.6 * 7.6 - 4.8 * 0.2


@pytest.mark.parametrize("front_door", [False, True])
@pytest.mark.parametrize("frame", THIN_FRAMES)
def test_a_frame_does_not_change_the_scene(frame, front_door, caplog):
    area_m2 = explorable_m2(THIN_FRAMES[frame](two_rooms(front_door)))
    assert area_m2 == pytest.approx(HOME_M2, abs=0.2)
    assert area_m2 == explorable_m2(two_rooms(front_door))
    assert "a frame round the page" in caplog.text


@pytest.mark.parametrize("name", ["plan.png", "map.yaml"])
@pytest.mark.parametrize("frame", BOLD_FRAMES)
def test_a_bold_frame_is_no_hall_if_no_door_leads_from_it_to_the_rooms(frame, name):
    assert explorable_m2(BOLD_FRAMES[frame](two_rooms(front_door=False)), name) == pytest.approx(HOME_M2, abs=0.2)


@pytest.mark.parametrize("frame", BOLD_FRAMES)
def test_an_image_that_may_show_a_bold_frame_or_a_hall_is_refused(frame):
    page = BOLD_FRAMES[frame](two_rooms(front_door=True))
    with pytest.raises(InputError, match=r"crop it off.*ENV.OUTDOORS true"):
        explorable_m2(page)
    assert explorable_m2(page, outdoors=True) == explorable_m2(page, "map.yaml") > 300


def draw_core(page, kind, x0, y0, x1, y1):
    draw_box(page, x0, y0, x1, y1, 4)
    if kind == "solid":
        page[y0:y1, x0:x1] = 0
    if kind in ("one room", "two rooms"):
        page[y0 : y0 + 4, x0 + 20 : x0 + 38] = 255
    if kind == "two rooms":
        page[y0:y1, 248:252] = 0
        page[y0 : y0 + 4, x1 - 38 : x1 - 20] = 255
    return page


@pytest.mark.parametrize("inset", [0, 20])
@pytest.mark.parametrize("kind", ["solid", "sealed", "one room", "two rooms"])
def test_a_hall_with_a_core_keeps_its_floor(kind, inset):
    page = draw_core(draw_frame(white_page(), inset, 4), kind, 170, 120, 330, 240)
    floor = page[inset : HEIGHT - inset, inset : WIDTH - inset] > 0
    unreachable_m2 = 7.6 * 5.6 if kind == "sealed" else 0
    assert explorable_m2(page) == pytest.approx(floor.sum() * PIXEL_M**2 - unreachable_m2, abs=0.3)


@pytest.mark.parametrize("outer_wall", [2, 4, 6])
@pytest.mark.parametrize("kind", ["solid", "sealed", "one room", "two rooms"])
def test_a_ring_corridor_keeps_its_floor(kind, outer_wall):
    page = draw_core(draw_frame(white_page(), 0, outer_wall), kind, 75, 75, WIDTH - 75, HEIGHT - 75)
    unreachable_m2 = 17.1 * 10.1 if kind == "sealed" else 0
    assert explorable_m2(page) == pytest.approx((page > 0).sum() * PIXEL_M**2 - unreachable_m2, abs=0.3)


def test_a_framed_hall_loses_its_frame_and_keeps_its_floor():
    hall = draw_core(draw_frame(white_page(), 30, 4), "one room", 170, 120, 330, 240)
    floor_m2 = (hall[30:-30, 30:-30] > 0).sum() * PIXEL_M**2
    hall[30:34, 100:118] = 255  # an entrance, through which the margin would join the hall
    assert explorable_m2(draw_frame(hall, 0, 1)) == pytest.approx(floor_m2, abs=0.3)


@pytest.mark.parametrize("name", ["plan.png", "map.yaml"])
@pytest.mark.parametrize("rack_depth", [8, 20])
@pytest.mark.parametrize("has_cross_aisle", [False, True])
def test_the_racks_of_a_warehouse_are_no_building(has_cross_aisle, rack_depth, name):
    page = draw_frame(white_page(), 0, 2)
    for y in range(90, 260, rack_depth + 30):
        page[y : y + rack_depth, 130:400] = 0
    if has_cross_aisle:
        page[2:-2, 250:280] = 255
    assert explorable_m2(page, name) == pytest.approx((page > 0).sum() * PIXEL_M**2, abs=0.3)


def test_a_home_whose_windows_are_drawn_as_gaps_loses_its_frame():
    home = two_rooms(front_door=True)
    home[100:104, 185:210] = home[100:104, 290:315] = home[170:195, 150:154] = home[170:195, 346:350] = 255
    area_m2 = explorable_m2(home)
    assert explorable_m2(draw_frame(home, 10, 1)) == area_m2 < 80
