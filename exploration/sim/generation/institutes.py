"""The style of a floor in a university or a hospital: long wings, with rooms of many sizes. Lengths are in metres.

A wing is a stack of bands, each of which is a corridor or rooms. Along the wing, a band of rooms changes its use from
section to section: offices, a suite of small rooms, lecture rooms or a lobby.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from exploration.sim.generation.blueprint import Blueprint, Space
from exploration.sim.generation.boxes import Box
from exploration.sim.generation.styles import split_into_rooms, transposed_spaces

_CORRIDOR_WIDTH_RANGE_M = (1.3, 3.0)
_ROOM_DEPTH_RANGE_M = (3.0, 6.0)
_DEEP_BAND_PROBABILITY = 0.2
_DEEP_BAND_RANGE_M = (6.0, 13.0)
_CORE_DEPTH_RANGE_M = (2.2, 6.0)
_TWO_CORRIDORS_PROBABILITY = 0.3
_ONE_SIDED_PROBABILITY = 0.12

_SIDE_WING_PROBABILITY = 0.55
_SIDE_WING_AT_END_PROBABILITY = 0.6
_MAIN_SHARE_RANGE = (0.45, 0.75)  # of the area, if there is a side wing
_MIN_WING_LENGTH_M = 10

_SECTION_RANGE_M = (5, 28)
_MIN_SECTION_M = 2.5
_USES = ("offices", "suite", "large rooms", "lobby", "nothing")
# Each wing draws its own mixture of uses from a Dirichlet distribution with these concentrations.
_USE_CONCENTRATIONS = (2.2, 1.0, 0.9, 0.35, 0.2)
_MAX_OFFICE_DEPTH_M = 7
_BAY_RANGE_M = (2.0, 4.2)
_WIDE_OFFICE_PROBABILITY_RANGE = (0, 0.35)
_SUITE_ROOM_RANGE_M2 = (4, 22)
_LARGE_ROOM_RANGE_M2 = (35, 160)
_PASSAGE_PROBABILITY = 0.3  # that a section is followed by a passage across its band

_WINDOWS_PROBABILITY = 0.5
_WINDOW_WIDTH_RANGE_M = (0.8, 1.6)
_WINDOW_GAP_RANGE_M = (0.4, 1.8)
_WINDOW_DEPTH_RANGE_M = (0.1, 0.45)


class _Band(NamedTuple):
    """A strip along a wing, from `y0` to `y1`."""

    y0: float
    y1: float
    is_corridor: bool


class _Habits(NamedTuple):
    """What the sections of one wing have in common."""

    use_probabilities: np.ndarray
    bay_m: float
    wide_office_probability: float


def institute(rng: Generator, area_m2: float) -> list[Space]:
    """Return a wing along x, and often a second one that branches off it along y."""
    bands = _random_bands(rng)
    breadth = bands[-1].y1
    if rng.random() >= _SIDE_WING_PROBABILITY:
        return _wing(rng, bands, max(area_m2 / breadth, _MIN_WING_LENGTH_M))

    side_bands = _random_bands(rng)
    side_breadth = side_bands[-1].y1
    main_area_m2 = area_m2 * rng.uniform(*_MAIN_SHARE_RANGE)
    length = max(main_area_m2 / breadth, side_breadth)
    side_length = max((area_m2 - main_area_m2) / side_breadth, _MIN_WING_LENGTH_M)
    side_x0 = 0.0 if rng.random() < _SIDE_WING_AT_END_PROBABILITY else rng.uniform(0, length - side_breadth)

    side_corridor = next(band for band in side_bands if band.is_corridor)
    spaces = _wing(rng, bands, length, junction=(side_x0 + side_corridor.y0, side_x0 + side_corridor.y1))
    for box, kind in transposed_spaces(_wing(rng, side_bands, side_length)):
        spaces.append(Space(Box(box.x0 + side_x0, box.y0 + breadth, box.x1 + side_x0, box.y1 + breadth), kind))
    return spaces


def with_window_recesses(rng: Generator, blueprint: Blueprint) -> Blueprint:
    """Return the blueprint, in some buildings with a row of recesses in the outer walls, where the windows are."""
    if rng.random() >= _WINDOWS_PROBABILITY:
        return blueprint
    width_m = rng.uniform(*_WINDOW_WIDTH_RANGE_M)
    gap_m = rng.uniform(*_WINDOW_GAP_RANGE_M)
    depth_m = rng.uniform(*_WINDOW_DEPTH_RANGE_M)

    def recesses_along_x(boxes: list[Box]) -> list[Box]:
        x0s, y0s, x1s, y1s = np.array(boxes).T
        recesses = []
        for box in boxes:
            for x0 in np.arange(box.x0 + gap_m / 2 + blueprint.wall_m, box.x1 - width_m, width_m + gap_m):
                for y in (box.y0, box.y1):
                    recess = Box(x0, y - depth_m, x0 + width_m, y + depth_m)
                    touched = (x0s < recess.x1) & (recess.x0 < x1s) & (y0s < recess.y1) & (recess.y0 < y1s)
                    if touched.sum() == 1:  # no other space lies behind this wall
                        recesses.append(recess)
        return recesses

    boxes = [space.box for space in blueprint.spaces]
    along_y = [recess.transposed() for recess in recesses_along_x([box.transposed() for box in boxes])]
    return replace(blueprint, doors=blueprint.doors + recesses_along_x(boxes) + along_y)


def _random_bands(rng: Generator) -> list[_Band]:
    """Return the bands of a wing from y = 0 on. Corridors and rooms take turns, and rooms come last."""
    corridor = rng.uniform(*_CORRIDOR_WIDTH_RANGE_M)
    depths = [corridor, _random_room_depth(rng)]
    if rng.random() < _TWO_CORRIDORS_PROBABILITY:
        depths = [corridor, rng.uniform(*_CORE_DEPTH_RANGE_M), *depths]
    if rng.random() >= _ONE_SIDED_PROBABILITY:
        depths = [_random_room_depth(rng), *depths]
    edges = np.cumsum([0, *depths]).tolist()
    return [_Band(edges[i], edges[i + 1], is_corridor=(len(depths) - i) % 2 == 0) for i in range(len(depths))]


def _random_room_depth(rng: Generator) -> float:
    return rng.uniform(*(_DEEP_BAND_RANGE_M if rng.random() < _DEEP_BAND_PROBABILITY else _ROOM_DEPTH_RANGE_M))


def _wing(
    rng: Generator, bands: list[_Band], length: float, junction: tuple[float, float] | None = None
) -> list[Space]:
    """Return the spaces of a wing. A corridor crosses its last band between the two x of `junction`."""
    habits = _Habits(
        use_probabilities=rng.dirichlet(_USE_CONCENTRATIONS),
        bay_m=rng.uniform(*_BAY_RANGE_M),
        wide_office_probability=rng.uniform(*_WIDE_OFFICE_PROBABILITY_RANGE),
    )
    spaces = []
    for band in bands:
        strip = Box(0, band.y0, length, band.y1)
        if band.is_corridor:
            spaces.append(Space(strip, "corridor"))
        elif junction and band is bands[-1]:
            x0, x1 = junction
            spaces += _sections(rng, strip._replace(x1=x0), habits)
            spaces.append(Space(strip._replace(x0=x0, x1=x1), "corridor"))
            spaces += _sections(rng, strip._replace(x0=x1), habits)
        else:
            spaces += _sections(rng, strip, habits)
    return spaces


def _sections(rng: Generator, strip: Box, habits: _Habits) -> list[Space]:
    """Return the spaces that fill a strip along x, section by section."""
    spaces = []
    x0 = strip.x0
    while strip.x1 - x0 >= _MIN_SECTION_M:
        x1 = x0 + rng.uniform(*_SECTION_RANGE_M)
        if x1 > strip.x1 - _MIN_SECTION_M:
            x1 = strip.x1
        spaces += _section(rng, strip._replace(x0=x0, x1=x1), habits)
        x0 = x1
        passage_x1 = x0 + rng.uniform(*_CORRIDOR_WIDTH_RANGE_M)
        if rng.random() < _PASSAGE_PROBABILITY and passage_x1 < strip.x1 - _MIN_SECTION_M:
            spaces.append(Space(strip._replace(x0=x0, x1=passage_x1), "corridor"))
            x0 = passage_x1
    return spaces


def _section(rng: Generator, box: Box, habits: _Habits) -> list[Space]:
    """Return the spaces of one section, for a random use."""
    use = rng.choice(_USES, p=habits.use_probabilities)
    if use == "nothing":
        return []
    if use == "lobby":
        return [Space(box, "corridor")]
    if use == "suite":
        return split_into_rooms(rng, box, room_m2=rng.uniform(*_SUITE_ROOM_RANGE_M2))
    if use == "large rooms" or box.height > _MAX_OFFICE_DEPTH_M:
        return split_into_rooms(rng, box, room_m2=rng.uniform(*_LARGE_ROOM_RANGE_M2))

    bay_edges = np.linspace(box.x0, box.x1, max(round(box.width / habits.bay_m), 1) + 1).tolist()
    partitions = [x for x in bay_edges[1:-1] if rng.random() >= habits.wide_office_probability]
    edges = [box.x0, *partitions, box.x1]
    return [Space(box._replace(x0=x0, x1=x1)) for x0, x1 in zip(edges, edges[1:])]
