"""Generating a furnished house of two or three storeys, as a mesh with classes. Lengths are in metres.

Every storey has a hall in the same place, which holds the staircase, and rooms of its own round that. A storey is laid
out and furnished on a grid, as a home of one floor is, and is then built of upright prisms.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from exploration.sim.generation.blueprint import Space, connect_spaces
from exploration.sim.generation.boxes import Box, bounding_box
from exploration.sim.generation.room_furniture import furnish_rooms
from exploration.sim.generation.staircases import STAIRCASES, Staircase
from exploration.sim.generation.styles import split_into_rooms
from exploration.sim.layout import find_layout
from exploration.sim.meshes.mesh import Material, Mesh
from exploration.sim.rectangles import QUAD_AS_TRIANGLES, rectangles
from exploration.sim.scene import CELL_M, CM_PER_M, WALL_CM, Scene, Thing
from mapper.frames import from_frame

#: The names of the splits. A split's place in this tuple is part of its buildings' seeds.
STOREY_SPLITS = ("train_storeys", "val_storeys", "test_storeys")
_SEED_TAG = 1000  # sets those seeds apart from the floor plans'

_CLASS_NAMES = (*(thing.name.lower() for thing in Thing), "stairs", "railing")
_COLOUR_RANGE = (0.25, 0.9)

_STOREY_HEIGHT_RANGE_M = (2.7, 3.2)
_MAX_RISER_RANGE_M = (0.17, 0.195)
_TREADS_M = (0.25, 0.3)
_STAIR_WIDTHS_M = (0.9, 1.0, 1.1, 1.2)
_WALKWAYS_M = (1.1, 1.3, 1.5)
_WING_RANGE_M = (2.6, 4.2)
_ROOM_RANGE_M2 = (12, 24)
_WALL_M = 0.2
_SLAB_M = 0.2
_DOOR_HEIGHT_M = 2.1
_RAILING_HEIGHT_M = 1.0
_RAILING_CELLS = 1
_TABLE_TOP_M = 0.04
_TABLE_LEG_SHARE = 0.07
_BORDER_M = 0.4

_SMALLER_TOP_PROBABILITY = 0.3
_RAILING_PROBABILITY = 0.7
_CLOSED_UNDER_STAIRS_PROBABILITY = 0.5
_ROTATION_PROBABILITY = 0.3

# A storey is kept if a robot of this radius can reach this share of its floor.
_ROBOT_RADIUS_M = 0.18
_MIN_REACHABLE_SHARE = 0.95


class _Prism(NamedTuple):
    """An upright solid on a counter-clockwise outline [4, (x, y)]. Its underside may have a class of its own."""

    outline: np.ndarray
    bottom_m: float
    top_m: float
    name: str
    underside_name: str = ""


class _Design(NamedTuple):
    """What all the storeys of a house share.

    Attributes:
        num_storeys: How many there are.
        storey_m: The height from one floor to the next.
        staircase: The staircase, in its own frame.
        stairs_at: The (x, y) of that frame in the house.
        outline: The outer walls, measured to their middle.
        hall: The room that holds the staircase, measured likewise.
    """

    num_storeys: int
    storey_m: float
    staircase: Staircase
    stairs_at: np.ndarray
    outline: Box
    hall: Box

    def mask(self, boxes: Iterable[Box], offset: np.ndarray | tuple[float, float] = (0, 0)) -> np.ndarray:
        """Return the cells of the house's grid, bool [y, x], that some boxes cover when they are moved by `offset`."""
        width, height = np.ceil((np.array([self.outline.x1, self.outline.y1]) + _BORDER_M) / CELL_M).astype(int)
        mask = np.zeros((height, width), bool)
        for box in boxes:
            x0, y0, x1, y1 = np.rint((np.array(box) + np.tile(offset, 2)) / CELL_M).astype(int)
            mask[y0:y1, x0:x1] = True
        return mask


class _Storey(NamedTuple):
    """The plan of a storey: masks [y, x] of its whole outline, of its walls and of its doors, and its furniture."""

    inside: np.ndarray
    walls: np.ndarray
    doors: np.ndarray
    furnished: Scene


@functools.lru_cache(maxsize=8)
def generate_storeys(split: str, number: int) -> Mesh:
    """Generate a house whose storeys are joined by stairs that a robot with ROBOT.STAIRS can take.

    Args:
        split: One of `STOREY_SPLITS`. It is part of the seed, so no two splits share a building.
        number: The building's number in the split, from 0 on. Buildings take turns between the kinds of staircase, and
            after each round of those, between two and three storeys.

    Returns:
        The house, with its ground floor at z = 0. The same arguments always give the same one.
    """
    rng = _building_rng(split, number)
    design = _draw_design(rng, number)
    has_smaller_top = rng.random() < _SMALLER_TOP_PROBABILITY
    has_railings = rng.random() < _RAILING_PROBABILITY
    is_closed_under_stairs = rng.random() < _CLOSED_UNDER_STAIRS_PROBABILITY
    well = design.mask(design.staircase.well, design.stairs_at)

    prisms: list[_Prism] = []
    roofed = np.zeros_like(well)
    for index in range(design.num_storeys):
        level_m = index * design.storey_m
        is_top = index == design.num_storeys - 1
        storey = _draw_storey(rng, design, well, has_both_wings=not (is_top and has_smaller_top))
        prisms += _slab((storey.inside | roofed) & ~(well & (index > 0)), level_m)
        prisms += _raised(storey, level_m, level_m + design.storey_m - _SLAB_M)
        if index and has_railings:
            railing = _railing(design, well, is_top) & ~storey.walls
            prisms += _extruded(railing, level_m, level_m + _RAILING_HEIGHT_M, "railing")
        if not is_top:
            prisms += _stairs(design, level_m, is_solid=is_closed_under_stairs and index == 0)
        roofed = storey.inside
    prisms += _slab(roofed, design.num_storeys * design.storey_m)
    return _as_mesh(prisms, rng)


def planned_storeys_m2(split: str, number: int, all_storeys: bool) -> float:
    """Return roughly the area of one storey of a house, or of all, without generating it."""
    design = _draw_design(_building_rng(split, number), number)
    return design.outline.area * (design.num_storeys if all_storeys else 1)


def _building_rng(split: str, number: int) -> Generator:
    return np.random.default_rng([_SEED_TAG + STOREY_SPLITS.index(split), number])


def _draw_design(rng: Generator, number: int) -> _Design:
    """Return a staircase, a hall with a walkway on three sides of that, and wings on three sides of the hall."""
    rounds, kind = divmod(number, len(STAIRCASES))
    storey_m = rng.uniform(*_STOREY_HEIGHT_RANGE_M)
    num_risers = 2 * math.ceil(storey_m / rng.uniform(*_MAX_RISER_RANGE_M) / 2)
    staircase = STAIRCASES[kind](num_risers - 1, rng.choice(_TREADS_M), rng.choice(_STAIR_WIDTHS_M))
    footprint = bounding_box(np.concatenate([box.corners() for box in staircase.well]))
    margin_m = rng.choice(_WALKWAYS_M) + _WALL_M / 2
    left_m, right_m, back_m = np.rint(rng.uniform(*_WING_RANGE_M, 3) / CELL_M) * CELL_M
    stairs_at = _BORDER_M + np.array([left_m + margin_m, _WALL_M / 2])
    hall_x1, hall_y1 = stairs_at + margin_m + [footprint.x1, footprint.y1]
    return _Design(
        num_storeys=2 + rounds % 2,
        storey_m=storey_m,
        staircase=staircase,
        stairs_at=stairs_at,
        outline=Box(_BORDER_M, _BORDER_M, hall_x1 + right_m, hall_y1 + back_m),
        hall=Box(_BORDER_M + left_m, _BORDER_M, hall_x1, hall_y1),
    )


def _draw_storey(rng: Generator, design: _Design, well: np.ndarray, has_both_wings: bool) -> _Storey:
    """Return furnished rooms round the hall, which can all be reached from it."""
    outline, hall = design.outline, design.hall
    wings = [outline._replace(x1=hall.x0), hall._replace(y0=hall.y1, y1=outline.y1), outline._replace(x0=hall.x1)]
    while True:
        spaces = [Space(hall, "hall")]
        for wing in wings if has_both_wings else wings[:-1]:
            spaces += split_into_rooms(rng, wing, rng.uniform(*_ROOM_RANGE_M2))
        inside = design.mask(space.box.grown(_WALL_M / 2) for space in spaces)
        rooms = design.mask(space.box.grown(-_WALL_M / 2) for space in spaces)
        doors = design.mask(connect_spaces(rng, spaces).doors) & inside & ~rooms
        bare_cm = np.where(rooms | doors, np.uint8(0), np.uint8(WALL_CM))
        furnished, _ = furnish_rooms(Scene(bare_cm, (bare_cm > 0) * np.uint8(Thing.WALL)), rng)

        _, pieces = cv2.connectedComponents((furnished.things > Thing.WALL).view(np.uint8))
        in_hall = (pieces > 0) & np.isin(pieces, pieces[design.mask([hall])])
        furnished.height_cm[in_hall] = 0
        furnished.things[in_hall] = Thing.FLOOR
        obstacles_cm = np.where(well, np.uint8(WALL_CM), furnished.height_cm)
        layout = find_layout(Scene(obstacles_cm, furnished.things), _ROBOT_RADIUS_M)
        if layout.explorable_cells >= _MIN_REACHABLE_SHARE * np.count_nonzero(obstacles_cm == 0):
            return _Storey(inside=inside, walls=inside & (bare_cm > 0), doors=doors, furnished=furnished)


def _railing(design: _Design, well: np.ndarray, is_top: bool) -> np.ndarray:
    """Return the cells round the well, except where the stairs arrive and where they go on."""
    staircase = design.staircase
    openings = design.mask([staircase.head] if is_top else [staircase.head, staircase.foot], design.stairs_at)
    square = np.ones((2 * _RAILING_CELLS + 1, 2 * _RAILING_CELLS + 1), np.uint8)
    return cv2.dilate(well.view(np.uint8), square).view(bool) & ~well & ~openings


def _stairs(design: _Design, level_m: float, is_solid: bool) -> Iterator[_Prism]:
    """Yield the steps up from a level. They reach down to its floor if `is_solid`, and else leave room beneath."""
    staircase = design.staircase
    riser_m = design.storey_m / (len(staircase.treads) + 1)
    for number, tread in enumerate(staircase.treads, start=1):
        bottom_m = level_m if is_solid else level_m + max(number - 2, 0) * riser_m
        yield _Prism(tread + design.stairs_at, bottom_m, level_m + number * riser_m, "stairs")
    if staircase.pole:
        yield _Prism(staircase.pole.corners() + design.stairs_at, level_m, level_m + design.storey_m, "railing")


def _raised(storey: _Storey, level_m: float, ceiling_m: float) -> Iterator[_Prism]:
    """Yield the walls, the lintels and the furniture of a storey."""
    yield from _extruded(storey.walls, level_m, ceiling_m, "wall")
    yield from _extruded(storey.doors, level_m + _DOOR_HEIGHT_M, ceiling_m, "wall")
    things, height_cm = storey.furnished.things, storey.furnished.height_cm
    num_pieces, pieces = cv2.connectedComponents((things > Thing.WALL).view(np.uint8))
    for piece in range(1, num_pieces):
        ys, xs = np.nonzero(pieces == piece)
        centre, (length, depth), angle = cv2.minAreaRect(np.column_stack([xs, ys]).astype(np.float32))
        outline = (cv2.boxPoints((centre, (length + 1, depth + 1), angle)).astype(np.float64) + 0.5) * CELL_M
        thing = Thing(things[ys[0], xs[0]])
        top_m = level_m + height_cm[ys[0], xs[0]] / CM_PER_M
        if thing == Thing.TABLE:
            yield _Prism(outline, top_m - _TABLE_TOP_M, top_m, "table")
            for corner in outline:
                yield _Prism(corner + _TABLE_LEG_SHARE * (outline - corner), level_m, top_m - _TABLE_TOP_M, "table")
        else:
            yield _Prism(outline, level_m, top_m, thing.name.lower())


def _slab(mask: np.ndarray, level_m: float) -> list[_Prism]:
    return [prism._replace(underside_name="ceiling") for prism in _extruded(mask, level_m - _SLAB_M, level_m, "floor")]


def _extruded(mask: np.ndarray, bottom_m: float, top_m: float, name: str) -> list[_Prism]:
    return [_Prism(np.array(box.corners()) * CELL_M, bottom_m, top_m, name) for box in rectangles(mask.view(np.uint8))]


def _as_mesh(prisms: list[_Prism], rng: Generator) -> Mesh:
    """Return the faces of some prisms, with a random colour for each class. Some houses are turned off the axes."""
    yaw = rng.uniform(-np.pi, np.pi) if rng.random() < _ROTATION_PROBABILITY else 0.0
    vertices = np.empty((len(prisms), 2, 4, 3), np.float32)  # [prism, (bottom, top), corner, (x, y, z)]
    vertices[..., :2] = from_frame(np.array([0, 0, yaw]), np.array([prism.outline for prism in prisms]))[:, None]
    vertices[..., 2] = np.array([(prism.bottom_m, prism.top_m) for prism in prisms])[..., None]

    underside_and_top = [(3, 2, 1, 0), (4, 5, 6, 7)]
    sides = [(corner, (corner + 1) % 4, (corner + 1) % 4 + 4, corner + 4) for corner in range(4)]
    quads = np.array(underside_and_top + sides)
    faces = quads[:, QUAD_AS_TRIANGLES] + vertices[0, ..., 0].size * np.arange(len(prisms))[:, None, None]
    names = [[prism.underside_name or prism.name] + [prism.name] * (len(quads) - 1) for prism in prisms]
    class_ids = np.array([_CLASS_NAMES.index(name) for row in names for name in row], np.int32).repeat(2)
    colours = rng.uniform(*_COLOUR_RANGE, (len(_CLASS_NAMES), 3)).tolist()
    return Mesh(
        vertices=vertices.reshape(-1, 3),
        faces=faces.reshape(-1, 3).astype(np.int32),
        material_ids=class_ids,
        materials=tuple(Material(colour=(red, green, blue)) for red, green, blue in colours),
        class_ids=class_ids,
        class_names=_CLASS_NAMES,
    )
