"""Obstacles scattered over the spaces of a blueprint, whatever their use: furniture, pillars, racks and cut corners.

Lengths are in metres. For furniture that suits the type of each room, see `room_furniture`.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from exploration.sim.generation.blueprint import Blueprint, Space
from exploration.sim.generation.boxes import Box, bounding_box
from exploration.sim.scene import WALL_CM, Thing

# This much is kept clear round doors and between pieces.
_PASSAGE_M = 0.5

_BARE_PROBABILITY = 0.33
_PIECES_PER_M2_RANGE = (0.05, 0.35)
# Corridors and halls have this share of a room's pieces for each square metre.
_OPEN_SPACE_DENSITY = 0.2
_OPEN_SPACE_DENSITY_WITH_FITTINGS = 0.5
_TURNED_PROBABILITY = 0.5
_ELLIPSE_CORNERS = 12
_ELLIPSE_ANGLES = np.linspace(0, 2 * np.pi, _ELLIPSE_CORNERS, endpoint=False)
_CIRCLE_IN_UNIT_SQUARE = (1 + np.column_stack([np.cos(_ELLIPSE_ANGLES), np.sin(_ELLIPSE_ANGLES)])) / 2

# Each building has one of these probabilities that a room or a hall has a corner cut off.
_CUT_CORNER_PROBABILITIES = (0.0, 0.1, 0.3)
_CUT_CORNER_SHARE_RANGE = (0.25, 0.55)  # of the space's shorter side
_CUT_CORNER_POINTS = (2, 10)  # a straight wall, or a quarter circle
# The signs of x and y that lead into a box from each of its corners.
_INWARD_SIGNS = ((1, 1), (-1, 1), (-1, -1), (1, -1))

_RACKS_PROBABILITY = 0.35
_RACK_LENGTH_RANGE_M = (3, 8)
_RACK_DEPTH_RANGE_M = (0.5, 1.1)
_RACK_HEIGHT_RANGE_CM = (120, 240)
_RACK_END_GAP_M = 2.0
_AISLE_RANGE_M = (1.3, 3)
_PILLAR_WIDTH_RANGE_M = (0.3, 0.8)
_PILLAR_GAP_RANGE_M = (3, 7)
_SQUARE_PILLAR_PROBABILITY = 0.5
_MIN_GAP_TO_FAR_WALL_M = 1


class Piece(NamedTuple):
    """A polygon on the floor, with a class and a height.

    Attributes:
        outline: Its corners, [corner, (x, y)].
        thing: Its class.
        height_cm: Its height, as in `Scene.height_cm`.
    """

    outline: np.ndarray
    thing: Thing
    height_cm: int


class _Model(NamedTuple):
    """A kind of piece. Its sizes are ranges, and its length lies along the wall that it stands against."""

    thing: Thing
    length_m: tuple[float, float]
    depth_m: tuple[float, float]
    height_cm: tuple[int, int]  # the upper end is excluded
    at_wall: float  # the probability that it stands against a wall
    is_round: bool = False


_FURNITURE = [
    _Model(Thing.TABLE, length_m=(0.8, 2.0), depth_m=(0.6, 1.0), height_cm=(45, 80), at_wall=0.4),
    _Model(Thing.CHAIR, length_m=(0.4, 0.6), depth_m=(0.4, 0.6), height_cm=(45, 95), at_wall=0.3),
    _Model(Thing.SOFA, length_m=(1.4, 2.2), depth_m=(0.8, 1.0), height_cm=(60, 90), at_wall=0.8),
    _Model(Thing.BED, length_m=(1.0, 1.8), depth_m=(1.9, 2.1), height_cm=(40, 60), at_wall=1.0),
    _Model(Thing.CABINET, length_m=(0.6, 2.0), depth_m=(0.4, 0.65), height_cm=(80, 210), at_wall=1.0),
    _Model(Thing.SHELF, length_m=(0.8, 2.4), depth_m=(0.3, 0.45), height_cm=(150, 220), at_wall=0.8),
    _Model(Thing.PLANT, length_m=(0.3, 0.6), depth_m=(0.3, 0.6), height_cm=(50, 170), at_wall=0.7, is_round=True),
    _Model(Thing.CLUTTER, length_m=(0.15, 0.5), depth_m=(0.15, 0.5), height_cm=(10, 70), at_wall=0.6),
]
_FULL_HEIGHT = (WALL_CM, WALL_CM + 1)
_SCREEN = _Model(Thing.WALL, length_m=(1.0, 3.5), depth_m=(0.05, 0.1), height_cm=_FULL_HEIGHT, at_wall=0.0)
_PARTITION = _Model(Thing.WALL, length_m=(0.05, 0.12), depth_m=(0.4, 2.5), height_cm=_FULL_HEIGHT, at_wall=1.0)
_PILASTER = _Model(Thing.WALL, length_m=(0.2, 1.5), depth_m=(0.1, 0.45), height_cm=_FULL_HEIGHT, at_wall=1.0)
_POST = _Model(
    Thing.WALL, length_m=(0.03, 0.2), depth_m=(0.03, 0.2), height_cm=_FULL_HEIGHT, at_wall=0.0, is_round=True
)
# Each fitting is listed twice, so that half of the pieces are fittings.
_FURNITURE_AND_FITTINGS = _FURNITURE + 2 * [_SCREEN, _PARTITION, _PILASTER, _POST]


def scatter_furniture(rng: Generator, blueprint: Blueprint, with_fittings: bool = False) -> list[Piece]:
    """Return random obstacles for a blueprint, none of which is in the way of a door or of another.

    A third of the buildings get no furniture, but may still have pillars, racks and cut corners.

    Args:
        rng: The source of randomness.
        blueprint: The building to furnish.
        with_fittings: Whether there are screens, partitions, pilasters and posts among the furniture.

    Returns:
        The pieces, in the blueprint's frame.
    """
    pieces_per_m2 = 0.0 if rng.random() < _BARE_PROBABILITY else rng.uniform(*_PIECES_PER_M2_RANGE)
    cut_corner_probability = rng.choice(_CUT_CORNER_PROBABILITIES)
    models = _FURNITURE_AND_FITTINGS if with_fittings else _FURNITURE

    pieces = []
    for space in blueprint.spaces:
        floor = space.box.grown(-blueprint.wall_m / 2)
        candidates = []
        if space.kind == "hall":
            candidates += _racks(rng, floor) if rng.random() < _RACKS_PROBABILITY else _pillars(rng, floor)
        if space.kind != "corridor" and rng.random() < cut_corner_probability:
            candidates.append(_cut_corner(rng, floor))
        count = rng.poisson(pieces_per_m2 * floor.area * _relative_density(space, with_fittings))
        for index in rng.integers(len(models), size=count):
            candidates.append(_random_piece(rng, models[index], floor))
        pieces += _pieces_that_fit(candidates, floor, blueprint.doors)
    return pieces


def _relative_density(space: Space, with_fittings: bool) -> float:
    """Return how densely a space is furnished, as a share of a room's density."""
    if space.kind == "room":
        return 1.0
    return _OPEN_SPACE_DENSITY_WITH_FITTINGS if with_fittings else _OPEN_SPACE_DENSITY


def _pieces_that_fit(candidates: list[Piece], floor: Box, doors: list[Box]) -> list[Piece]:
    """Return the candidates that leave a passage to the doors, to those before them, and across the floor."""
    taken = [door for door in doors if door.overlaps(floor)]
    pieces = []
    for piece in candidates:
        bounds = bounding_box(piece.outline)
        leaves_room = bounds.width < floor.width - 2 * _PASSAGE_M and bounds.height < floor.height - 2 * _PASSAGE_M
        with_passage = bounds.grown(_PASSAGE_M)
        if leaves_room and not any(with_passage.overlaps(box) for box in taken):
            taken.append(bounds)
            pieces.append(piece)
    return pieces


def _random_piece(rng: Generator, model: _Model, floor: Box) -> Piece:
    """Return a piece of some kind, with a random size, at a random place on the floor of a space."""
    size_x, size_y = rng.uniform(*model.length_m), rng.uniform(*model.depth_m)
    place_x, place_y = rng.random(), rng.random()  # from 0 at one wall to 1 at the opposite one
    if rng.random() < model.at_wall:
        place_y = float(rng.integers(2))
    if rng.random() < _TURNED_PROBABILITY:
        size_x, size_y = size_y, size_x
        place_x, place_y = place_y, place_x
    x0 = floor.x0 + place_x * (floor.width - size_x)
    y0 = floor.y0 + place_y * (floor.height - size_y)
    box = Box(x0, y0, x0 + size_x, y0 + size_y)
    outline = _ellipse_in(box) if model.is_round else box.corners()
    return Piece(outline, model.thing, height_cm=int(rng.integers(*model.height_cm)))


def _cut_corner(rng: Generator, floor: Box) -> Piece:
    """Return a wall across one corner of a space, which is straight or a quarter circle."""
    size_m = rng.uniform(*_CUT_CORNER_SHARE_RANGE) * min(floor.width, floor.height)
    angles = np.linspace(0, np.pi / 2, rng.choice(_CUT_CORNER_POINTS))
    arc = size_m * np.column_stack([1 - np.sin(angles), 1 - np.cos(angles)])
    corner = rng.integers(len(_INWARD_SIGNS))
    outline = floor.corners()[corner] + np.vstack([[0, 0], arc]) * _INWARD_SIGNS[corner]
    return Piece(outline, Thing.WALL, WALL_CM)


def _racks(rng: Generator, floor: Box) -> list[Piece]:
    """Return rows of racks, as in a warehouse."""
    size = np.array([rng.uniform(*_RACK_LENGTH_RANGE_M), rng.uniform(*_RACK_DEPTH_RANGE_M)])
    gap = np.array([_RACK_END_GAP_M, rng.uniform(*_AISLE_RANGE_M)])
    height_cm = int(rng.integers(*_RACK_HEIGHT_RANGE_CM))
    return [Piece(box.corners(), Thing.SHELF, height_cm) for box in _grid_of_boxes(floor, size, gap)]


def _pillars(rng: Generator, floor: Box) -> list[Piece]:
    """Return a grid of square or round pillars."""
    size = np.full(2, rng.uniform(*_PILLAR_WIDTH_RANGE_M))
    gap = rng.uniform(*_PILLAR_GAP_RANGE_M, size=2)
    outline_of = Box.corners if rng.random() < _SQUARE_PILLAR_PROBABILITY else _ellipse_in
    return [Piece(outline_of(box), Thing.WALL, WALL_CM) for box in _grid_of_boxes(floor, size, gap)]


def _grid_of_boxes(floor: Box, size: np.ndarray, gap: np.ndarray) -> list[Box]:
    """Return boxes of one size (x, y) that cover a floor, with gaps (x, y) between them."""
    size_x, size_y = size
    gap_x, gap_y = gap
    xs = np.arange(floor.x0 + gap_x, floor.x1 - size_x - _MIN_GAP_TO_FAR_WALL_M, size_x + gap_x)
    ys = np.arange(floor.y0 + gap_y, floor.y1 - size_y - _MIN_GAP_TO_FAR_WALL_M, size_y + gap_y)
    return [Box(x, y, x + size_x, y + size_y) for x in xs for y in ys]


def _ellipse_in(box: Box) -> np.ndarray:
    """Return the corners [corner, (x, y)] of a polygon that follows the largest ellipse in a box."""
    return [box.x0, box.y0] + _CIRCLE_IN_UNIT_SQUARE * [box.width, box.height]
