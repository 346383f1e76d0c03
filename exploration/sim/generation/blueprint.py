"""A building's blueprint: rectangular spaces, and the doors that connect them all. Lengths are in metres."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.random import Generator

from exploration.sim.generation.boxes import Box

_WALL_THICKNESS_RANGE_M = (0.1, 0.3)
_MIN_SHARED_WALL_M = 1.3
_TOUCHING_M = 1e-6

# Each building has its own probability of a door that is not needed to connect it.
_EXTRA_DOOR_PROBABILITY_RANGE = (0, 0.3)
_OPEN_WALL_PROBABILITY = 0.06
_SINGLE_DOOR_PROBABILITY = 0.8
_SINGLE_DOOR_RANGE_M = (0.7, 1.1)
_DOUBLE_DOOR_RANGE_M = (1.2, 2.2)


class Space(NamedTuple):
    """A room, a corridor or a hall.

    Attributes:
        box: Its extent, measured to the middle of its walls.
        kind: Which of the three it is.
    """

    box: Box
    kind: Literal["room", "corridor", "hall"] = "room"


@dataclass(frozen=True)
class Blueprint:
    """The spaces and doors of a building, before it is furnished, warped and drawn on a grid.

    Attributes:
        spaces: The rooms, corridors and halls.
        doors: Boxes of floor, each of which cuts through a wall.
        wall_m: The thickness of every wall.
    """

    spaces: list[Space]
    doors: list[Box]
    wall_m: float


class _Adjacency(NamedTuple):
    """Two spaces, by their indices, and the wall that they share. Those of low `cost` get their door first."""

    cost: float
    num_rooms: int  # how many of the two are rooms
    first: int
    second: int
    wall: Box


def connect_spaces(rng: Generator, spaces: list[Space]) -> Blueprint:
    """Return a blueprint of these spaces, with doors.

    The doors form a spanning tree that prefers corridors and halls (Kruskal's algorithm), and a few more close loops.
    """
    wall_m = rng.uniform(*_WALL_THICKNESS_RANGE_M)
    extra_door_probability = rng.uniform(*_EXTRA_DOOR_PROBABILITY_RANGE)
    components = np.arange(len(spaces))  # spaces that are connected so far have the same number
    doors = []
    for _, num_rooms, first, second, wall in sorted(_adjacencies(rng, spaces)):
        is_needed = num_rooms == 0 or components[first] != components[second]
        if is_needed or rng.random() < extra_door_probability:
            components[components == components[first]] = components[second]
            width_m = _door_width_m(rng, spaces[first], spaces[second])
            doors.append(_place_door(rng, wall, width_m, wall_m))
    return Blueprint(spaces=spaces, doors=doors, wall_m=wall_m)


def _adjacencies(rng: Generator, spaces: list[Space]) -> list[_Adjacency]:
    """Return the pairs of spaces that could have a door between them."""
    adjacencies = []
    for first, second in _touching_pairs([space.box for space in spaces]):
        wall = _shared_wall(spaces[first].box, spaces[second].box)
        if wall is not None:
            num_rooms = [spaces[first].kind, spaces[second].kind].count("room")
            cost = num_rooms + rng.random()
            adjacencies.append(_Adjacency(cost=cost, num_rooms=num_rooms, first=first, second=second, wall=wall))
    return adjacencies


def _touching_pairs(boxes: list[Box]) -> list[list[int]]:
    """Return the indices (lower, higher) of each two boxes that touch or overlap, in ascending order."""
    x0, y0, x1, y1 = np.transpose(boxes)
    starts_before_end = (x0[:, None] - x1 < _TOUCHING_M) & (y0[:, None] - y1 < _TOUCHING_M)
    return np.argwhere(np.triu(starts_before_end & starts_before_end.T, k=1)).tolist()


def _shared_wall(first: Box, second: Box) -> Box | None:
    """Return the line along which two boxes touch, as a box without thickness, if it is long enough for a door."""
    line = Box(max(first.x0, second.x0), max(first.y0, second.y0), min(first.x1, second.x1), min(first.y1, second.y1))
    thickness_m, length_m = sorted([line.width, line.height])
    return line if abs(thickness_m) < _TOUCHING_M and length_m >= _MIN_SHARED_WALL_M else None


def _door_width_m(rng: Generator, first: Space, second: Space) -> float:
    """Return a random width for the door between two spaces. An infinite one takes the whole wall away."""
    if first.kind == second.kind == "corridor" or rng.random() < _OPEN_WALL_PROBABILITY:
        return np.inf
    if rng.random() < _SINGLE_DOOR_PROBABILITY:
        return rng.uniform(*_SINGLE_DOOR_RANGE_M)
    return rng.uniform(*_DOUBLE_DOOR_RANGE_M)


def _place_door(rng: Generator, wall: Box, width_m: float, wall_m: float) -> Box:
    """Return a door at a random place along a wall, clear of the walls at its two ends."""
    if wall.height > wall.width:
        return _place_door(rng, wall.transposed(), width_m, wall_m).transposed()
    width_m = min(width_m, wall.width - wall_m)
    x0 = wall.x0 + wall_m / 2 + rng.random() * (wall.width - wall_m - width_m)
    return Box(x0, wall.y0 - wall_m, x0 + width_m, wall.y0 + wall_m)
