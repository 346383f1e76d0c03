"""Finding the rooms of a bare floor plan, giving each a type, and furnishing it accordingly."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from exploration.sim.scene import CELL_M, Scene, Thing
from mapper.kernels import kernel

_CORE_M, _CORNER_M = (
    0.6,
    0.95,
)  # a room's core is this far from walls, so doors part it; its corners, this far from that
_PASSAGE_CELLS = round(0.55 / CELL_M)
_LEAST_ROOM_M2, _HALLWAY_M2, _HALLWAY_WIDTH_M, _ONE_SET_M2 = 2.0, 7.0, 1.7, 40.0
_PLACES_TRIED = 60
_SOLID, _TAKEN = -1, -2  # in place of a room's number


class _Model(NamedTuple):
    length_m: tuple[float, float]
    depth_m: tuple[float, float]
    height_cm: tuple[int, int]


_MODELS = {
    Thing.BATHTUB: _Model((1.4, 1.8), (0.65, 0.8), (50, 62)),
    Thing.BED: _Model((0.9, 1.8), (1.9, 2.1), (42, 62)),
    Thing.CABINET: _Model((0.6, 1.8), (0.4, 0.65), (90, 210)),
    Thing.CHAIR: _Model((0.4, 0.6), (0.4, 0.6), (50, 95)),
    Thing.CHEST_OF_DRAWERS: _Model((0.5, 1.2), (0.35, 0.5), (55, 110)),
    Thing.COUNTER: _Model((1.2, 2.8), (0.55, 0.7), (85, 95)),
    Thing.FIREPLACE: _Model((0.9, 1.5), (0.3, 0.5), (100, 140)),
    Thing.PLANT: _Model((0.3, 0.55), (0.3, 0.55), (50, 170)),
    Thing.SHELF: _Model((0.8, 2.0), (0.3, 0.45), (150, 220)),
    Thing.SHOWER: _Model((0.75, 1.0), (0.75, 0.9), (190, 215)),
    Thing.SINK: _Model((0.45, 0.9), (0.4, 0.55), (80, 92)),
    Thing.SOFA: _Model((1.4, 2.3), (0.8, 1.0), (60, 90)),
    Thing.STOOL: _Model((0.3, 0.4), (0.3, 0.4), (45, 75)),
    Thing.TABLE: _Model((0.8, 1.8), (0.6, 0.9), (45, 80)),
    Thing.TOILET: _Model((0.38, 0.45), (0.6, 0.7), (45, 80)),
    Thing.TV_MONITOR: _Model((0.8, 1.5), (0.2, 0.35), (100, 150)),
}
_FREE_STANDING = {Thing.TABLE: 0.7, Thing.CHAIR: 0.5, Thing.STOOL: 0.7}
#: By type of room: each piece's chance of being there, if there is space for it.
CONTENTS: dict[str, dict[Thing, float]] = {
    "living room": {
        Thing.SOFA: 1,
        Thing.TV_MONITOR: 0.9,
        Thing.TABLE: 0.8,
        Thing.PLANT: 0.6,
        Thing.SHELF: 0.5,
        Thing.CHAIR: 0.3,
        Thing.FIREPLACE: 0.25,
    },
    "kitchen": {
        Thing.COUNTER: 1,
        Thing.SINK: 1,
        Thing.CABINET: 0.8,
        Thing.TABLE: 0.7,
        Thing.CHAIR: 0.9,
        Thing.STOOL: 0.4,
    },
    "bedroom": {Thing.BED: 1, Thing.CHEST_OF_DRAWERS: 0.8, Thing.CABINET: 0.7, Thing.CHAIR: 0.1, Thing.TV_MONITOR: 0.1},
    "bathroom": {Thing.TOILET: 1, Thing.SINK: 1, Thing.BATHTUB: 0.6, Thing.SHOWER: 0.5},
    "study": {Thing.TABLE: 1, Thing.CHAIR: 1, Thing.SHELF: 0.9, Thing.PLANT: 0.4},
    "hallway": {Thing.PLANT: 0.15},
}


class Rooms(NamedTuple):
    """`numbers` [y, x] count from 1, and are 0 outside any room. `kinds` are by number."""

    numbers: np.ndarray
    kinds: dict[int, str]


def furnished(scene: Scene, rng: Generator) -> tuple[Scene, Rooms]:
    """Nothing comes within 0.55 m of a doorway or of another piece, and each has that much room in front."""
    free = (scene.height_cm == 0).view(np.uint8)
    clearance = cv2.distanceTransform(free, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    numbers = _room_numbers(free, clearance)
    order = np.argsort(numbers, axis=None, kind="stable")
    cells = np.split(order, np.bincount(numbers.ravel()).cumsum()[:-1])
    rooms = Rooms(numbers, _kinds(rng, cells, clearance))
    ground, smooth = _ground(free, numbers), cv2.GaussianBlur(clearance, (0, 0), 4)
    scene = replace(scene, height_cm=scene.height_cm.copy(), things=scene.things.copy())
    for number, kind in rooms.kinds.items():
        gaps = clearance.take(cells[number])
        sets = max(round(len(gaps) * CELL_M**2 / _ONE_SET_M2), 1)
        for thing in [thing for thing, chance in [*CONTENTS[kind].items()] * sets if rng.random() < chance]:
            model, against_wall = _MODELS[thing], rng.random() >= _FREE_STANDING.get(thing, 0)
            if len(places := cells[number][gaps <= 1 if against_wall else gaps > _PASSAGE_CELLS]):
                sizes = rng.uniform(*model.length_m) / CELL_M, rng.uniform(*model.depth_m) / CELL_M
                piece = (number, int(thing), int(rng.integers(*model.height_cm)))
                tried = rng.choice(places, _PLACES_TRIED)
                _place(ground, smooth, tried, sizes, against_wall, piece, scene.things, scene.height_cm)
    return scene, rooms


def _room_numbers(free: np.ndarray, clearance: np.ndarray) -> np.ndarray:
    outside_cores = (clearance <= _CORE_M / CELL_M).view(np.uint8)
    distances, numbers = cv2.distanceTransformWithLabels(outside_cores, cv2.DIST_L2, 5)
    return (numbers * (free & (distances <= _CORNER_M / CELL_M))).astype(np.int16)


def _ground(free: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """The rooms' numbers, but for walls, and for the doorways, where floor of two numbers meets."""
    ground = np.where(free, numbers, np.int16(_SOLID))
    ground[(cv2.dilate(ground, np.ones((3, 3), np.uint8)) > ground) & (free > 0)] = _TAKEN
    return ground


def _kinds(rng: Generator, cells: list[np.ndarray], clearance: np.ndarray) -> dict[int, str]:
    """The largest room is for living, and the kitchen is near it. The smallest are bathrooms."""
    areas_m2 = {n: len(own) * CELL_M**2 for n, own in enumerate(cells) if n and len(own) * CELL_M**2 >= _LEAST_ROOM_M2}
    narrow = [n for n in areas_m2 if 2 * clearance.take(cells[n]).max() * CELL_M < _HALLWAY_WIDTH_M]
    kinds = {number: "hallway" for number in narrow if areas_m2[number] > _HALLWAY_M2}
    by_size = sorted(areas_m2.keys() - kinds.keys(), key=lambda number: (areas_m2[number], number))
    if not by_size:
        return kinds
    centres = {number: np.mean(np.divmod(cells[number], clearance.shape[1]), axis=1) for number in by_size}
    living, bathrooms = by_size[-1], (len(by_size) + 3) // 6
    others = sorted(by_size[bathrooms:-1], key=lambda number: np.hypot(*(centres[number] - centres[living])))
    kinds.update({number: "study" if rng.random() < 0.25 else "bedroom" for number in others})
    kinds.update({**dict.fromkeys(others[:1], "kitchen"), **dict.fromkeys(others[-1:], "bedroom")})
    return {**kinds, **dict.fromkeys(by_size[:bathrooms], "bathroom"), living: "living room"}


@kernel
def _place(
    ground: np.ndarray,
    clearance: np.ndarray,
    places: np.ndarray,
    sizes: tuple[float, float],
    against_wall: bool,
    piece: tuple[int, int, int],
    things: np.ndarray,
    height_cm: np.ndarray,
) -> None:
    """At the first of `places` where it fits, with its back there and facing away from the nearest wall."""
    (length, depth), (room, thing, height) = sizes, piece
    for place in places:
        y, x = divmod(place, ground.shape[1])
        yaw = np.arctan2(clearance[y + 1, x] - clearance[y - 1, x], clearance[y, x + 1] - clearance[y, x - 1])
        square = np.round(yaw / (np.pi / 2)) * np.pi / 2
        yaw = square if abs(yaw - square) < 0.06 else yaw
        if _fits(ground, x, y, yaw, length, depth, against_wall, room):
            for ahead in np.arange(-2.0 * against_wall, depth, 0.5):
                for left in np.arange(-length / 2, length / 2, 0.5):
                    at = _cell(ground, x, y, np.cos(yaw), np.sin(yaw), ahead, left)
                    if ground[at] == room:
                        ground[at], things[at], height_cm[at] = _TAKEN, thing, height
            return


@kernel
def _fits(ground: np.ndarray, x: int, y: int, yaw: float, length: float, depth: float, backed: bool, room: int) -> bool:
    cos, sin = np.cos(yaw), np.sin(yaw)
    for left in np.linspace(-length / 2, length / 2, 7 if backed else 0):
        if ground[_cell(ground, x, y, cos, sin, -1.6, left)] != _SOLID:
            return False
    for ahead in np.arange(1.0 if backed else -1.0 * _PASSAGE_CELLS, depth + _PASSAGE_CELLS):
        for left in np.arange(-length / 2 - _PASSAGE_CELLS, length / 2 + _PASSAGE_CELLS):
            found = ground[_cell(ground, x, y, cos, sin, ahead, left)]
            if found == _TAKEN or (found != room and abs(left) <= length / 2):
                return False
    return True


@kernel
def _cell(grid: np.ndarray, x: int, y: int, cos: float, sin: float, ahead: float, left: float) -> tuple[int, int]:
    to_y, to_x = int(y + 0.5 + sin * ahead + cos * left), int(x + 0.5 + cos * ahead - sin * left)
    return min(max(to_y, 0), grid.shape[0] - 1), min(max(to_x, 0), grid.shape[1] - 1)
