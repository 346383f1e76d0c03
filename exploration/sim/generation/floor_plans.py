"""Random floor plans: rectangular rooms and corridors, and the doors that connect them all. In metres."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations
from typing import Callable, NamedTuple

import numpy as np
from numpy.random import Generator

_MIN_SHARED_WALL_M = 1.3


class Box(NamedTuple):
    x0: float
    y0: float
    x1: float
    y1: float

    @property
    def width(self) -> float:
        return self.x1 - self.x0

    @property
    def height(self) -> float:
        return self.y1 - self.y0

    @property
    def area(self) -> float:
        return self.width * self.height

    def grown(self, margin: float) -> Box:
        return Box(self.x0 - margin, self.y0 - margin, self.x1 + margin, self.y1 + margin)

    def transposed(self) -> Box:
        return Box(self.y0, self.x0, self.y1, self.x1)

    def overlaps(self, other: Box) -> bool:
        return self.x0 < other.x1 and other.x0 < self.x1 and self.y0 < other.y1 and other.y0 < self.y1


class Space(NamedTuple):
    """A room, a corridor or a hall, measured to the middle of its walls."""

    box: Box
    kind: str = "room"


@dataclass(frozen=True)
class FloorPlan:
    spaces: list[Space]
    doors: list[Box]
    wall_m: float


def home(rng: Generator, area_m2: float) -> list[Space]:
    """Rooms of mixed sizes, with some missing from the outline."""
    outline = _outline(area_m2 * 1.15, rng.uniform(1, 1.9))
    rooms = _partition(rng, outline, rng.uniform(14, 32))
    corners = [room for room in rooms if room.box.x1 == outline.x1 and room.box.y0 * (outline.y1 - room.box.y1) == 0]
    return [room for room in rooms if len(rooms) < 4 or room not in corners or rng.random() < 0.5]


def office(rng: Generator, area_m2: float) -> list[Space]:
    """A corridor with rooms on both sides, and wings of the same kind."""
    depth, corridor = rng.uniform(2.8, 6.5), rng.uniform(1.4, 2.8)
    breadth = 2 * depth + corridor
    wings = min(int(rng.integers(0, 3)) + (area_m2 > 900), int(area_m2 / breadth**2 / 2.5))
    length = max(area_m2 / breadth * (0.6 if wings else 1), 6, wings * (breadth + 3))
    spaces = [Space(Box(0, depth, length, depth + corridor), "corridor")]
    spaces += _row_of_rooms(rng, Box(0, 0, length, depth))
    done = 0.0
    for wing in range(wings):
        left = (wing + rng.random() * (1 - breadth * wings / length)) * length / wings
        middle, end = left + depth, breadth + max(0.4 * area_m2 / breadth / wings, 4)
        spaces += _row_of_rooms(rng, Box(done, depth + corridor, middle, breadth))
        spaces.append(Space(Box(middle, depth + corridor, middle + corridor, end), "corridor"))
        for side in (left, middle + corridor):
            spaces += _row_of_rooms(rng, Box(side, breadth, side + depth, end))
        done = middle + corridor
    return spaces + _row_of_rooms(rng, Box(done, depth + corridor, length, breadth))


def loop(rng: Generator, area_m2: float) -> list[Space]:
    """A ring of corridor around a core, which is rooms or a courtyard, with rooms outside it where they fit."""
    outline = _outline(area_m2 * 1.1, rng.uniform(1, 2.2))
    corridor = rng.uniform(1.4, 2.8)
    depth = min(rng.uniform(3, 6), outline.height / 2 - corridor - 1.5)
    ring = outline.grown(-depth) if depth > 2.2 else outline
    core = ring.grown(-corridor)
    spaces = [Space(box, "corridor") for box in _frame(ring, core)]
    if ring != outline:
        spaces += [room for side in _frame(outline, ring) for room in _row_of_rooms(rng, side)]
    return spaces + (_partition(rng, core, rng.uniform(20, 60)) if rng.random() < 0.6 else [])


def hall(rng: Generator, area_m2: float) -> list[Space]:
    """One large space or a few, with a row of small rooms along one side."""
    outline = _outline(area_m2, rng.uniform(1, 2.5))
    depth = rng.uniform(2.5, 4.5)
    halls = _partition(rng, outline._replace(y0=depth), rng.uniform(150, 700))
    return [Space(box, "hall") for box, _ in halls] + _row_of_rooms(rng, outline._replace(y1=depth))


Style = Callable[[Generator, float], list[Space]]
#: Each style, with the areas in m² that it is drawn for.
STYLES: dict[str, tuple[Style, float, float]] = {
    "home": (home, 40, 320),
    "office": (office, 120, 2100),
    "loop": (loop, 150, 2100),
    "hall": (hall, 100, 1800),
}


def connect(rng: Generator, spaces: list[Space]) -> FloorPlan:
    """Add doors: a spanning tree that prefers corridors, and a few more that close loops."""
    wall_m, spare_doors = rng.uniform(0.1, 0.3), rng.uniform(0, 0.3)
    neighbours = []
    for (first, a), (second, b) in combinations(enumerate(spaces), 2):
        shared = _shared_wall(a.box, b.box)
        if shared is not None:
            rooms = [a.kind, b.kind].count("room")
            neighbours.append((rooms + rng.random(), rooms, first, second, shared))
    group, doors = np.arange(len(spaces)), []
    for _, rooms, first, second, shared in sorted(neighbours):
        if rooms == 0 or group[first] != group[second] or rng.random() < spare_doors:
            group[group == group[first]] = group[second]
            wide_open = spaces[first].kind == spaces[second].kind == "corridor" or rng.random() < 0.06
            width_m = np.inf if wide_open else rng.uniform(0.7, 1.1) if rng.random() < 0.8 else rng.uniform(1.2, 2.2)
            doors.append(_door(rng, shared, width_m, wall_m))
    return FloorPlan(spaces, doors, wall_m)


def _outline(area_m2: float, aspect: float) -> Box:
    return Box(0, 0, (area_m2 * aspect) ** 0.5, (area_m2 / aspect) ** 0.5)


def _frame(outer: Box, inner: Box) -> list[Box]:
    """The four strips between two nested boxes."""
    beside = outer._replace(y0=inner.y0, y1=inner.y1)
    ends = [outer._replace(y1=inner.y0), outer._replace(y0=inner.y1)]
    return [*ends, beside._replace(x1=inner.x0), beside._replace(x0=inner.x1)]


def _transposed(spaces: list[Space]) -> list[Space]:
    return [Space(box.transposed(), kind) for box, kind in spaces]


def _partition(rng: Generator, box: Box, room_m2: float) -> list[Space]:
    if box.height > box.width:
        return _transposed(_partition(rng, box.transposed(), room_m2))
    if box.width < 4 or box.area < room_m2 * rng.uniform(0.5, 1.7):
        return [Space(box)]
    cut = np.clip(box.x0 + box.width * rng.uniform(0.25, 0.75), box.x0 + 1.7, box.x1 - 1.7)
    return _partition(rng, box._replace(x1=cut), room_m2) + _partition(rng, box._replace(x0=cut), room_m2)


def _row_of_rooms(rng: Generator, strip: Box) -> list[Space]:
    if strip.height > strip.width:
        return _transposed(_row_of_rooms(rng, strip.transposed()))
    rooms, module, left = [], rng.uniform(2.4, 4.2), strip.x0
    while left < strip.x1:
        right = left + module * rng.choice([1, 2, 3], p=[0.72, 0.2, 0.08])
        right = strip.x1 if right > strip.x1 - 2 else right
        rooms.append(Space(strip._replace(x0=left, x1=right)))
        left = right
    return rooms


def _shared_wall(a: Box, b: Box) -> Box | None:
    """The line along which two boxes touch, if it is long enough for a door."""
    line = Box(max(a.x0, b.x0), max(a.y0, b.y0), min(a.x1, b.x1), min(a.y1, b.y1))
    thickness, length = sorted([line.width, line.height])
    return line if abs(thickness) < 1e-6 and length >= _MIN_SHARED_WALL_M else None


def _door(rng: Generator, wall: Box, width_m: float, wall_m: float) -> Box:
    if wall.height > wall.width:
        return _door(rng, wall.transposed(), width_m, wall_m).transposed()
    width_m = min(width_m, wall.width - wall_m)
    left = wall.x0 + wall_m / 2 + rng.random() * (wall.width - wall_m - width_m)
    return Box(left, wall.y0 - wall_m, left + width_m, wall.y0 + wall_m)
