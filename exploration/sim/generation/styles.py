"""The styles of building: ways to divide an area into rectangular rooms, corridors and halls. Lengths are in metres."""

from __future__ import annotations

from typing import Callable, NamedTuple

import numpy as np
from numpy.random import Generator

from exploration.sim.generation.blueprint import Space
from exploration.sim.generation.boxes import Box

_CORRIDOR_WIDTH_RANGE_M = (1.4, 2.8)

# A home's and a loop's outline is larger than the area asked for, since parts of it are left out.
_HOME_OUTLINE_FACTOR = 1.15
_HOME_MAX_ASPECT = 1.9
_HOME_ROOM_RANGE_M2 = (14, 32)
_HOME_MIN_ROOMS_TO_CUT = 4
_HOME_KEEP_CORNER_PROBABILITY = 0.5

_OFFICE_ROOM_DEPTH_RANGE_M = (2.8, 6.5)
_OFFICE_MIN_LENGTH_M = 6
_OFFICE_MAX_RANDOM_WINGS = 2
_OFFICE_EXTRA_WING_ABOVE_M2 = 900
_OFFICE_SQUARES_PER_WING = 2.5  # each wing needs this many squares of the building's breadth in area
_OFFICE_MAIN_SHARE = 0.6  # of the area, if there are wings
_OFFICE_WINGS_SHARE = 0.4
_OFFICE_WING_GAP_M = 3
_OFFICE_MIN_WING_LENGTH_M = 4

_LOOP_OUTLINE_FACTOR = 1.1
_LOOP_MAX_ASPECT = 2.2
_LOOP_ROOM_DEPTH_RANGE_M = (3, 6)
_LOOP_MIN_ROOM_DEPTH_M = 2.2
_LOOP_MIN_CORE_HALF_WIDTH_M = 1.5
_LOOP_CORE_ROOMS_PROBABILITY = 0.6
_LOOP_CORE_ROOM_RANGE_M2 = (20, 60)

_HALL_MAX_ASPECT = 2.5
_HALL_ROOM_DEPTH_RANGE_M = (2.5, 4.5)
_HALL_RANGE_M2 = (150, 700)

# Splitting a box into rooms.
_MIN_SPLIT_WIDTH_M = 4
_ROOM_AREA_FACTOR_RANGE = (0.5, 1.7)
_SPLIT_SHARE_RANGE = (0.25, 0.75)
_MIN_ROOM_WIDTH_M = 1.7

# The rooms of a row are one, two or three bays wide.
_BAY_RANGE_M = (2.4, 4.2)
_BAY_COUNTS = (1, 2, 3)
_BAY_COUNT_PROBABILITIES = (0.72, 0.2, 0.08)
_MIN_LAST_ROOM_M = 2


class Style(NamedTuple):
    """A style of building.

    Attributes:
        make_spaces: Returns the spaces of a random building, given a generator and roughly its area in square metres.
        min_area_m2: The smallest area that the style is used for.
        max_area_m2: The largest.
    """

    make_spaces: Callable[[Generator, float], list[Space]]
    min_area_m2: float
    max_area_m2: float


def home(rng: Generator, area_m2: float) -> list[Space]:
    """Return rooms of mixed sizes that fill a rectangle, less some of those in the two corners at one end."""
    outline = _random_outline(rng, area_m2 * _HOME_OUTLINE_FACTOR, _HOME_MAX_ASPECT)
    rooms = split_into_rooms(rng, outline, room_m2=rng.uniform(*_HOME_ROOM_RANGE_M2))
    if len(rooms) < _HOME_MIN_ROOMS_TO_CUT:
        return rooms
    kept = []
    for room in rooms:
        is_corner = room.box.x1 == outline.x1 and (room.box.y0 == outline.y0 or room.box.y1 == outline.y1)
        if not is_corner or rng.random() < _HOME_KEEP_CORNER_PROBABILITY:
            kept.append(room)
    return kept


def office(rng: Generator, area_m2: float) -> list[Space]:
    """Return a corridor along x with rooms on both sides, and wings of the same kind that branch off it along y."""
    depth = rng.uniform(*_OFFICE_ROOM_DEPTH_RANGE_M)
    corridor = rng.uniform(*_CORRIDOR_WIDTH_RANGE_M)
    breadth = 2 * depth + corridor
    num_wings = _random_num_wings(rng, area_m2, breadth)
    main_share = _OFFICE_MAIN_SHARE if num_wings else 1
    length = max(area_m2 / breadth * main_share, _OFFICE_MIN_LENGTH_M, num_wings * (breadth + _OFFICE_WING_GAP_M))

    corridor_y1 = depth + corridor
    spaces = [Space(Box(0, depth, length, corridor_y1), "corridor")]
    spaces += _row_of_rooms(rng, Box(0, 0, length, depth))

    # On the other side, the wings' corridors interrupt the row of rooms.
    row_x0 = 0.0
    for wing in range(num_wings):
        spare_share = 1 - breadth * num_wings / length
        wing_x0 = (wing + rng.random() * spare_share) * length / num_wings
        wing_y1 = breadth + max(_OFFICE_WINGS_SHARE * area_m2 / breadth / num_wings, _OFFICE_MIN_WING_LENGTH_M)
        corridor_x0 = wing_x0 + depth
        corridor_x1 = corridor_x0 + corridor
        spaces += _row_of_rooms(rng, Box(row_x0, corridor_y1, corridor_x0, breadth))
        spaces.append(Space(Box(corridor_x0, corridor_y1, corridor_x1, wing_y1), "corridor"))
        for side_x0 in (wing_x0, corridor_x1):
            spaces += _row_of_rooms(rng, Box(side_x0, breadth, side_x0 + depth, wing_y1))
        row_x0 = corridor_x1
    return spaces + _row_of_rooms(rng, Box(row_x0, corridor_y1, length, breadth))


def loop(rng: Generator, area_m2: float) -> list[Space]:
    """Return a ring of corridor round a core of rooms or a courtyard, with rooms outside the ring if they fit."""
    outline = _random_outline(rng, area_m2 * _LOOP_OUTLINE_FACTOR, _LOOP_MAX_ASPECT)
    corridor = rng.uniform(*_CORRIDOR_WIDTH_RANGE_M)
    max_depth = outline.height / 2 - corridor - _LOOP_MIN_CORE_HALF_WIDTH_M
    depth = min(rng.uniform(*_LOOP_ROOM_DEPTH_RANGE_M), max_depth)
    has_outer_rooms = depth > _LOOP_MIN_ROOM_DEPTH_M
    ring = outline.grown(-depth) if has_outer_rooms else outline
    core = ring.grown(-corridor)

    spaces = [Space(strip, "corridor") for strip in _strips_between(ring, core)]
    if has_outer_rooms:
        for strip in _strips_between(outline, ring):
            spaces += _row_of_rooms(rng, strip)
    if rng.random() < _LOOP_CORE_ROOMS_PROBABILITY:
        spaces += split_into_rooms(rng, core, room_m2=rng.uniform(*_LOOP_CORE_ROOM_RANGE_M2))
    return spaces


def hall(rng: Generator, area_m2: float) -> list[Space]:
    """Return one large space or a few, with a row of small rooms along one side."""
    outline = _random_outline(rng, area_m2, _HALL_MAX_ASPECT)
    depth = rng.uniform(*_HALL_ROOM_DEPTH_RANGE_M)
    large_rooms = split_into_rooms(rng, outline._replace(y0=depth), room_m2=rng.uniform(*_HALL_RANGE_M2))
    halls = [Space(room.box, "hall") for room in large_rooms]
    return halls + _row_of_rooms(rng, outline._replace(y1=depth))


#: The styles, in the order in which the buildings of a split take turns.
STYLES = {
    "home": Style(home, min_area_m2=40, max_area_m2=320),
    "office": Style(office, min_area_m2=120, max_area_m2=2100),
    "loop": Style(loop, min_area_m2=150, max_area_m2=2100),
    "hall": Style(hall, min_area_m2=100, max_area_m2=1800),
}


def _random_outline(rng: Generator, area_m2: float, max_aspect: float) -> Box:
    """Return a box of some area with a corner at the origin, which is up to `max_aspect` times longer along x."""
    aspect = rng.uniform(1, max_aspect)
    return Box(0, 0, (area_m2 * aspect) ** 0.5, (area_m2 / aspect) ** 0.5)


def _random_num_wings(rng: Generator, area_m2: float, breadth: float) -> int:
    """Return how many wings an office of some area and breadth has."""
    num_wings = int(rng.integers(0, _OFFICE_MAX_RANDOM_WINGS + 1))
    if area_m2 > _OFFICE_EXTRA_WING_ABOVE_M2:
        num_wings += 1
    return min(num_wings, int(area_m2 / breadth**2 / _OFFICE_SQUARES_PER_WING))


def _strips_between(outer: Box, inner: Box) -> list[Box]:
    """Return the four strips between two nested boxes."""
    return [
        Box(outer.x0, outer.y0, outer.x1, inner.y0),
        Box(outer.x0, inner.y1, outer.x1, outer.y1),
        Box(outer.x0, inner.y0, inner.x0, inner.y1),
        Box(inner.x1, inner.y0, outer.x1, inner.y1),
    ]


def transposed_spaces(spaces: list[Space]) -> list[Space]:
    """Return the spaces with x and y exchanged."""
    return [Space(space.box.transposed(), space.kind) for space in spaces]


def split_into_rooms(rng: Generator, box: Box, room_m2: float) -> list[Space]:
    """Return rooms of about `room_m2` that fill a box, by binary space partitioning across its longer side."""
    if box.height > box.width:
        return transposed_spaces(split_into_rooms(rng, box.transposed(), room_m2))
    if box.width < _MIN_SPLIT_WIDTH_M or box.area < room_m2 * rng.uniform(*_ROOM_AREA_FACTOR_RANGE):
        return [Space(box)]
    cut_x = box.x0 + box.width * rng.uniform(*_SPLIT_SHARE_RANGE)
    cut_x = np.clip(cut_x, box.x0 + _MIN_ROOM_WIDTH_M, box.x1 - _MIN_ROOM_WIDTH_M)
    left_rooms = split_into_rooms(rng, box._replace(x1=cut_x), room_m2)
    right_rooms = split_into_rooms(rng, box._replace(x0=cut_x), room_m2)
    return left_rooms + right_rooms


def _row_of_rooms(rng: Generator, strip: Box) -> list[Space]:
    """Return rooms that fill a strip, side by side along its length."""
    if strip.height > strip.width:
        return transposed_spaces(_row_of_rooms(rng, strip.transposed()))
    bay_m = rng.uniform(*_BAY_RANGE_M)
    rooms = []
    x0 = strip.x0
    while x0 < strip.x1:
        x1 = x0 + bay_m * rng.choice(_BAY_COUNTS, p=_BAY_COUNT_PROBABILITIES)
        if x1 > strip.x1 - _MIN_LAST_ROOM_M:
            x1 = strip.x1
        rooms.append(Space(strip._replace(x0=x0, x1=x1)))
        x0 = x1
    return rooms
