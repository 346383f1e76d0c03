"""Telling a building from the page that it is drawn on: the white outside, and the margin within a frame.

A frame is a rectangle with the building as an island inside it. The outer wall of a hall with rooms in its middle looks
much the same, so several signs are weighed. All masks are bool [y, x], in the simulator's cells.
"""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from exploration.sim.scene import CELL_M
from mapper.errors import InputError
from mapper.io.ros_map import is_image

logger = logging.getLogger(__name__)

# A page has more than this share of its edge free. A map that a robot recorded has less, even if it is cropped.
_OPEN_EDGE_SHARE = 0.2
_WIDEST_DOOR_M = 2.0
_MIN_BUILDING_M2 = 6.0

# What may be a frame: a rectangle round most of the page, with a building of some size inside.
_MIN_PAGE_SHARE = 0.5
_MIN_RECTANGLE_SHARE = 0.75  # a title block takes a corner out of it
_MAX_PERIMETER_RATIO = 1.15  # walls that branch off an outer wall lengthen its outline far more than tick marks do
_MIN_BUILDING_SHARE = 0.02
_MIN_WALLED_SHARE = 0.2  # of the largest room; windows that are drawn as gaps cut its walls into pieces
_OUTLINE_TOLERANCE_CELLS = 2

# The signs that speak for a frame.
_THIN_LINE_RATIO = 0.65
_THICKEST_WALL_M = 0.5
_SHORTEST_PARTITION_M = 1.0
_WIDEST_CORRIDOR_M = 5.0  # across its corners

# A robot has room where a square of this side fits.
_ROBOT_WIDTH_CELLS = 5
# A line ends where less than this share of it is still solid.
_MIN_SOLID_SHARE = 0.5


@dataclass(frozen=True)
class _Outline:
    """A rectangle with a walled island inside: a frame round a building, or the outer wall of a hall with a core."""

    #: The free space indoors, if the rectangle is a frame.
    indoors: np.ndarray
    #: The rectangle is drawn thinner than the island's wall, which an outer wall seldom is.
    is_thin: bool
    #: No door leads from the space round the island into it.
    is_sealed: bool
    #: The island's rooms open into each other, as a building's do. A core's rooms open onto the hall.
    has_linked_rooms: bool
    #: The space round the island is nowhere wider than a corridor.
    is_narrow: bool

    @property
    def is_frame(self) -> bool:
        """Whether at least two signs speak for a frame."""
        if self.is_narrow:  # a ring corridor often surrounds a sealed courtyard or sealed shafts
            return self.is_thin and self.has_linked_rooms
        return [self.is_thin, self.is_sealed, self.has_linked_rooms].count(True) >= 2

    @property
    def is_ambiguous(self) -> bool:
        """Whether just one sign speaks for a frame. A sealed core alone is none: lift shafts and atria are sealed."""
        return not self.is_frame and not self.is_narrow and (self.is_thin or self.has_linked_rooms)


def without_outside(free: np.ndarray, path: Path) -> np.ndarray:
    """Return the free cells of a map, less those that lie outside its building.

    Args:
        free: The map's free cells.
        path: The file that the map was read from. It is named in warnings, and says whether the map is a bare image.

    Returns:
        The free cells indoors. If no walls enclose a building, they are all of `free`.

    Raises:
        InputError: If a bare image may equally show a framed plan or a hall with a core.
    """
    indoors = free
    edge = np.concatenate([free[0], free[-1], free[:, 0], free[:, -1]])
    has_open_edge = edge.mean() > _OPEN_EDGE_SHARE
    if has_open_edge:
        indoors = free & ~_reached_from_edge(free)
        if _largest_room(indoors).sum() * CELL_M**2 < _MIN_BUILDING_M2:
            logger.warning("%s: its edge is free and no walls enclose a building, so all of it is explored.", path)
            return free

    for outline in _outlines(indoors, free):
        if outline.is_frame:
            _warn_of_outside(path, free, outline.indoors, "between the building and a frame round the page")
            return outline.indoors
        # A map with a YAML file was prepared for a robot, so in doubt its lines are walls.
        if outline.is_ambiguous and is_image(path):
            raise InputError(
                f"{path}: the rectangle round the plan may be the page's frame, or the outer wall of a hall with "
                "rooms in its middle. If it is a frame, crop it off. If it is a wall, crop the image to it and set "
                "ENV.OUTDOORS true."
            )
    if has_open_edge:
        _warn_of_outside(path, free, indoors, "open to the image's edge")
    return indoors


def _warn_of_outside(path: Path, free: np.ndarray, indoors: np.ndarray, where: str) -> None:
    """Tell the user how much free space is left out, and where it lies."""
    logger.warning(
        "%s: %.0f of its %.0f free m² lie %s, and are taken to be the outside. ENV.OUTDOORS true keeps them.",
        path,
        (free & ~indoors).sum() * CELL_M**2,
        free.sum() * CELL_M**2,
        where,
    )


def _outlines(indoors: np.ndarray, free: np.ndarray) -> Iterator[_Outline]:
    """Yield the large rectangles that bound a region of `indoors` and have an island in it, innermost first."""
    _, regions, stats, _ = cv2.connectedComponentsWithStats(indoors.view(np.uint8), connectivity=4)
    box_areas = stats[:, cv2.CC_STAT_WIDTH] * stats[:, cv2.CC_STAT_HEIGHT]
    for label in np.argsort(box_areas):
        if label == 0 or box_areas[label] < _MIN_PAGE_SHARE * free.size:
            continue
        outline = _examine_region(regions == label, free)
        if outline is not None:
            yield outline


def _examine_region(margin: np.ndarray, free: np.ndarray) -> _Outline | None:
    """Return the outline of a connected free region, or None unless that is a rectangle round a walled island."""
    contour = _outer_contours(margin)[0]
    if not _is_rectangle(contour):
        return None
    page = cv2.fillPoly(np.zeros(free.shape, np.uint8), [contour], (1,)).view(bool)

    # Erase the rectangle and all beyond it, and read what is left as a plan on a white page.
    white = free | ~page
    outside = white & _reached_from_edge(white)
    island_floor = free & page & ~outside
    main_room = _largest_room(island_floor)
    if main_room.sum() < max(_MIN_BUILDING_M2 / CELL_M**2, _MIN_BUILDING_SHARE * page.sum()):
        return None
    island = _component_at(~outside, main_room)
    if _within_walls(island & ~free)[main_room].mean() < _MIN_WALLED_SHARE:
        return None

    rectangle_line_cells = _line_width(~free, beside=page)
    island_line_cells = _line_width(~free, beside=~island)
    margin_width_m = 2 * _distances(np.pad(outside & page, 1)).max() * CELL_M
    return _Outline(
        indoors=island_floor,
        is_thin=rectangle_line_cells < _THIN_LINE_RATIO * island_line_cells,
        is_sealed=not (main_room & margin).any(),
        has_linked_rooms=_has_partition(_component_at(island_floor, main_room)),
        is_narrow=margin_width_m <= _WIDEST_CORRIDOR_M,
    )


def _is_rectangle(contour: np.ndarray) -> bool:
    """Return whether a contour is a rectangle, allowing for a title block, tick marks, and a page scanned askew."""
    _, (width, height), _ = cv2.minAreaRect(contour)
    perimeter = cv2.arcLength(cv2.approxPolyDP(contour, epsilon=_OUTLINE_TOLERANCE_CELLS, closed=True), closed=True)
    is_filled = cv2.contourArea(contour) >= _MIN_RECTANGLE_SHARE * width * height
    return is_filled and perimeter <= _MAX_PERIMETER_RATIO * 2 * (width + height)


def _within_walls(solid: np.ndarray) -> np.ndarray:
    """Return the convex hulls of the solid pieces. Walls bend round rooms, but racks and desks enclose no aisle."""
    hulls = np.zeros(solid.shape, np.uint8)
    for piece in _outer_contours(solid):
        cv2.fillConvexPoly(hulls, cv2.convexHull(piece), (1,))
    return hulls.view(bool)


def _line_width(solid: np.ndarray, beside: np.ndarray) -> float:
    """Return the mean width, in cells, of the solid line that borders the region `beside`."""
    # Beyond the image nothing is solid, so that a border along its edge is as wide as it is drawn.
    reach = round(_THICKEST_WALL_M / CELL_M)
    solid = np.pad(solid, reach)
    beside = np.pad(beside, reach, constant_values=beside[[0, -1]].all())
    steps = cv2.distanceTransform((~beside).view(np.uint8), cv2.DIST_C, 3)
    width = 0.0
    for step in range(1, reach + 1):
        solid_share = solid[steps == step].mean()
        width += solid_share
        if solid_share < _MIN_SOLID_SHARE:
            break
    return width


def _has_partition(floor: np.ndarray) -> bool:
    """Return whether some wall has this one connected floor on both of its sides."""
    side = round(_THICKEST_WALL_M / CELL_M) + 1
    padded = np.pad(floor, side).view(np.uint8)
    walls = cv2.morphologyEx(padded, cv2.MORPH_CLOSE, np.ones((side, side), np.uint8)) - padded
    _, _, stats, _ = cv2.connectedComponentsWithStats(walls)
    extents_cells = stats[1:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]]  # row 0 is the background
    return bool(extents_cells.max(initial=0) * CELL_M >= _SHORTEST_PARTITION_M)


def _reached_from_edge(free: np.ndarray) -> np.ndarray:
    """Return what a wide disc can touch from the edge of the image, so that a door to the outside counts as shut."""
    radius = round(_WIDEST_DOOR_M / 2 / CELL_M)
    border = 2 * radius + 2
    padded = np.pad(free, border, constant_values=True)
    disc_fits = _distances(padded) > radius
    _, regions = cv2.connectedComponents(disc_fits.view(np.uint8))
    outer_region = regions[0, 0]
    reached = _distances(regions != outer_region) <= radius + 1
    return reached[border:-border, border:-border]


def _largest_room(floor: np.ndarray) -> np.ndarray:
    """Return the largest connected region of `floor` in which a robot has room."""
    roomy = cv2.erode(floor.view(np.uint8), np.ones((_ROBOT_WIDTH_CELLS, _ROBOT_WIDTH_CELLS), np.uint8))
    count, regions, stats, _ = cv2.connectedComponentsWithStats(roomy, connectivity=4)
    if count == 1:
        return np.zeros_like(floor)
    return regions == 1 + stats[1:, cv2.CC_STAT_AREA].argmax()


def _component_at(mask: np.ndarray, seed: np.ndarray) -> np.ndarray:
    """Return the connected part of `mask` that holds the region `seed`."""
    _, labels = cv2.connectedComponents(mask.view(np.uint8), connectivity=4)
    return labels == labels.flat[seed.argmax()]


def _outer_contours(mask: np.ndarray) -> Sequence[np.ndarray]:
    """Return the outer contour of each connected part of a mask, in OpenCV's form."""
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return contours


def _distances(mask: np.ndarray) -> np.ndarray:
    """Return each cell's distance, in cells, from the nearest cell outside a mask."""
    return cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
