"""What stands in the spaces of a floor plan. In metres."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from exploration.sim.generation.floor_plans import Box, FloorPlan
from exploration.sim.scene import WALL_CM, Thing

_PASSAGE_M = 0.5  # kept clear around doors and between pieces


class Piece(NamedTuple):
    outline: np.ndarray  # [corner, (x, y)]
    thing: Thing
    height_cm: int


class _Model(NamedTuple):
    thing: Thing
    length_m: tuple[float, float]
    depth_m: tuple[float, float]
    height_cm: tuple[int, int]
    against_wall: float  # a probability
    round: bool = False


_MODELS = [
    _Model(Thing.TABLE, (0.8, 2.0), (0.6, 1.0), (45, 80), 0.4),
    _Model(Thing.CHAIR, (0.4, 0.6), (0.4, 0.6), (45, 95), 0.3),
    _Model(Thing.SOFA, (1.4, 2.2), (0.8, 1.0), (60, 90), 0.8),
    _Model(Thing.BED, (1.0, 1.8), (1.9, 2.1), (40, 60), 1.0),
    _Model(Thing.CABINET, (0.6, 2.0), (0.4, 0.65), (80, 210), 1.0),
    _Model(Thing.SHELF, (0.8, 2.4), (0.3, 0.45), (150, 220), 0.8),
    _Model(Thing.PLANT, (0.3, 0.6), (0.3, 0.6), (50, 170), 0.7, round=True),
    _Model(Thing.CLUTTER, (0.15, 0.5), (0.15, 0.5), (10, 70), 0.6),
]
_AS_WALLS = (WALL_CM, WALL_CM + 1)
_FITTINGS = [
    _Model(Thing.WALL, (1.0, 3.5), (0.05, 0.1), _AS_WALLS, 0.0),  # a screen
    _Model(Thing.WALL, (0.05, 0.12), (0.4, 2.5), _AS_WALLS, 1.0),  # a partition
    _Model(Thing.WALL, (0.2, 1.5), (0.1, 0.45), _AS_WALLS, 1.0),  # a pilaster
    _Model(Thing.WALL, (0.03, 0.2), (0.03, 0.2), _AS_WALLS, 0.0, round=True),  # a post
]


def outline_of(box: Box) -> np.ndarray:
    return np.array([[box.x0, box.y0], [box.x1, box.y0], [box.x1, box.y1], [box.x0, box.y1]])


def furnish(rng: Generator, plan: FloorPlan, fittings: bool = False) -> list[Piece]:
    """Pillars, cut corners and furniture, none of it in the way of a door. A third of the buildings stay bare."""
    pieces_per_m2 = 0.0 if rng.random() < 0.33 else rng.uniform(0.05, 0.35)
    cut_share = rng.choice([0.0, 0.1, 0.3])
    pieces, stock = [], _MODELS + _FITTINGS * 2 * fittings
    for box, kind in plan.spaces:
        floor = box.grown(-plan.wall_m / 2)
        taken = [door for door in plan.doors if door.overlaps(floor)]
        candidates = _pillars_or_racks(rng, floor) if kind == "hall" else []
        if kind != "corridor" and rng.random() < cut_share:
            candidates.append(_cut_corner(rng, floor))
        count = rng.poisson(pieces_per_m2 * floor.area * (1 if kind == "room" else 0.2 + 0.3 * fittings))
        models = [stock[index] for index in rng.integers(len(stock), size=count)]
        for piece in candidates + [_placed(rng, model, floor) for model in models]:
            bounds = Box(*piece.outline.min(axis=0).tolist(), *piece.outline.max(axis=0).tolist())
            leaves_room = bounds.width < floor.width - 2 * _PASSAGE_M and bounds.height < floor.height - 2 * _PASSAGE_M
            if leaves_room and not any(map(bounds.grown(_PASSAGE_M).overlaps, taken)):
                taken.append(bounds)
                pieces.append(piece)
    return pieces


def _ellipse_in(box: Box) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    return [box.x0, box.y0] + (1 + np.column_stack([np.cos(angles), np.sin(angles)])) / 2 * [box.width, box.height]


def _placed(rng: Generator, model: _Model, floor: Box) -> Piece:
    size = np.array([rng.uniform(*model.length_m), rng.uniform(*model.depth_m)])
    position = rng.random(2)
    if rng.random() < model.against_wall:
        position[1] = rng.integers(2)
    if rng.random() < 0.5:
        size, position = size[::-1], position[::-1]
    corner = [floor.x0, floor.y0] + position * ([floor.width, floor.height] - size)
    box = Box(*corner, *(corner + size))
    return Piece(_ellipse_in(box) if model.round else outline_of(box), model.thing, int(rng.integers(*model.height_cm)))


def _cut_corner(rng: Generator, floor: Box) -> Piece:
    """A wall across one corner: oblique, or a quarter circle."""
    size = rng.uniform(0.25, 0.55) * min(floor.width, floor.height)
    angles = np.linspace(0, np.pi / 2, rng.choice([2, 10]))
    shape = np.vstack([[0, 0], size * np.column_stack([1 - np.sin(angles), 1 - np.cos(angles)])])
    corner = rng.integers(4)
    return Piece(outline_of(floor)[corner] + shape * [(1, 1), (-1, 1), (-1, -1), (1, -1)][corner], Thing.WALL, WALL_CM)


def _pillars_or_racks(rng: Generator, floor: Box) -> list[Piece]:
    if rng.random() < 0.35:
        size, gap = np.array([rng.uniform(3, 8), rng.uniform(0.5, 1.1)]), np.array([2.0, rng.uniform(1.3, 3)])
        shape, thing, height_cm = outline_of, Thing.SHELF, int(rng.integers(120, 240))
    else:
        size, gap = np.full(2, rng.uniform(0.3, 0.8)), rng.uniform(3, 7, 2)
        shape, thing, height_cm = outline_of if rng.random() < 0.5 else _ellipse_in, Thing.WALL, WALL_CM
    return [
        Piece(shape(Box(x, y, x + size[0], y + size[1])), thing, height_cm)
        for x in np.arange(floor.x0 + gap[0], floor.x1 - size[0] - 1, size[0] + gap[0])
        for y in np.arange(floor.y0 + gap[1], floor.y1 - size[1] - 1, size[1] + gap[1])
    ]
