"""Furnishing a bare floor plan so that each room holds what its type calls for, as ObjectNav needs."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from exploration.sim.generation.rooms import Rooms, find_rooms
from exploration.sim.scene import CELL_M, Scene, Thing
from mapper.kernels import kernel

_PASSAGE_CELLS = round(0.55 / CELL_M)
# A room gets one set of its type's contents for each this much of its area.
_M2_PER_SET = 40.0
_PLACES_TRIED = 60

# The clearance is blurred before its gradient gives a piece's direction, so that the steps of a wall do not turn it.
_BLUR_SIGMA_CELLS = 4
# A piece that is this nearly square to the grid is made exactly so.
_SNAP_RAD = 0.06
# A piece stands against a wall if there is wall this far behind it, at so many points along its back.
_WALL_PROBE_CELLS = 1.6
_NUM_WALL_PROBES = 7
# Such a piece is drawn from this far behind its place, which closes any gap to the wall.
_BACK_FILL_CELLS = 2.0
# A piece is drawn by points this far apart, so that it has no holes at any angle.
_DRAW_STEP_CELLS = 0.5

# In the grid of available floor, these stand in place of a room's number.
_WALL = -1
_RESERVED = -2  # a doorway, or a piece


class _Model(NamedTuple):
    """A kind of piece. Its sizes are ranges, and its length lies along the wall that it stands against."""

    length_m: tuple[float, float]
    depth_m: tuple[float, float]
    height_cm: tuple[int, int]
    free_standing: float = 0.0  # the probability that it stands away from the walls


class _Piece(NamedTuple):
    """One piece that is to be placed in the room with the number `room`."""

    thing: int
    length_cells: float
    depth_cells: float
    height_cm: int
    against_wall: bool
    room: int


_MODELS = {
    Thing.BATHTUB: _Model(length_m=(1.4, 1.8), depth_m=(0.65, 0.8), height_cm=(50, 62)),
    Thing.BED: _Model(length_m=(0.9, 1.8), depth_m=(1.9, 2.1), height_cm=(42, 62)),
    Thing.CABINET: _Model(length_m=(0.6, 1.8), depth_m=(0.4, 0.65), height_cm=(90, 210)),
    Thing.CHAIR: _Model(length_m=(0.4, 0.6), depth_m=(0.4, 0.6), height_cm=(50, 95), free_standing=0.5),
    Thing.CHEST_OF_DRAWERS: _Model(length_m=(0.5, 1.2), depth_m=(0.35, 0.5), height_cm=(55, 110)),
    Thing.COUNTER: _Model(length_m=(1.2, 2.8), depth_m=(0.55, 0.7), height_cm=(85, 95)),
    Thing.FIREPLACE: _Model(length_m=(0.9, 1.5), depth_m=(0.3, 0.5), height_cm=(100, 140)),
    Thing.PLANT: _Model(length_m=(0.3, 0.55), depth_m=(0.3, 0.55), height_cm=(50, 170)),
    Thing.SHELF: _Model(length_m=(0.8, 2.0), depth_m=(0.3, 0.45), height_cm=(150, 220)),
    Thing.SHOWER: _Model(length_m=(0.75, 1.0), depth_m=(0.75, 0.9), height_cm=(190, 215)),
    Thing.SINK: _Model(length_m=(0.45, 0.9), depth_m=(0.4, 0.55), height_cm=(80, 92)),
    Thing.SOFA: _Model(length_m=(1.4, 2.3), depth_m=(0.8, 1.0), height_cm=(60, 90)),
    Thing.STOOL: _Model(length_m=(0.3, 0.4), depth_m=(0.3, 0.4), height_cm=(45, 75), free_standing=0.7),
    Thing.TABLE: _Model(length_m=(0.8, 1.8), depth_m=(0.6, 0.9), height_cm=(45, 80), free_standing=0.7),
    Thing.TOILET: _Model(length_m=(0.38, 0.45), depth_m=(0.6, 0.7), height_cm=(45, 80)),
    Thing.TV_MONITOR: _Model(length_m=(0.8, 1.5), depth_m=(0.2, 0.35), height_cm=(100, 150)),
}

#: For each type of room, the probability that each piece is there, if there is space for it.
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


def furnish_rooms(scene: Scene, rng: Generator) -> tuple[Scene, Rooms]:
    """Find the rooms of a floor plan, give each a type, and furnish it accordingly.

    No piece comes within 0.55 m of a doorway or of another piece, and each has that much free floor in front of it.

    Args:
        scene: A floor plan without furniture. It is left as it is.
        rng: The source of randomness.

    Returns:
        The furnished floor plan, and its rooms.
    """
    free = scene.height_cm == 0
    clearance_cells = cv2.distanceTransform(free.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    smooth_clearance = cv2.GaussianBlur(clearance_cells, (0, 0), _BLUR_SIGMA_CELLS)
    rooms = find_rooms(rng, clearance_cells)
    available = _available_floor(free, rooms.numbers)
    height_cm = scene.height_cm.copy()
    things = scene.things.copy()

    for number, room_type in rooms.types.items():
        cells = rooms.cells[number]
        room_clearance = clearance_cells.take(cells)
        wall_cells = cells[room_clearance <= 1]
        open_cells = cells[room_clearance > _PASSAGE_CELLS]
        for thing in _choose_contents(rng, room_type, area_m2=len(cells) * CELL_M**2):
            against_wall = rng.random() >= _MODELS[thing].free_standing
            places = wall_cells if against_wall else open_cells
            if len(places):
                piece = _random_piece(rng, thing, against_wall, number)
                _place(piece, rng.choice(places, _PLACES_TRIED), smooth_clearance, available, things, height_cm)
    return replace(scene, height_cm=height_cm, things=things), rooms


def _available_floor(free: np.ndarray, room_numbers: np.ndarray) -> np.ndarray:
    """Return the rooms' numbers [y, x], with `_WALL` on the walls and `_RESERVED` where two rooms' floors meet."""
    available = np.where(free, room_numbers, np.int16(_WALL))
    is_doorway = free & (cv2.dilate(available, np.ones((3, 3), np.uint8)) > available)
    available[is_doorway] = _RESERVED
    return available


def _choose_contents(rng: Generator, room_type: str, area_m2: float) -> list[Thing]:
    """Return the pieces that a room should have, in the order in which they are placed."""
    num_sets = max(round(area_m2 / _M2_PER_SET), 1)
    contents = []
    for _ in range(num_sets):
        contents += [thing for thing, probability in CONTENTS[room_type].items() if rng.random() < probability]
    return contents


def _random_piece(rng: Generator, thing: Thing, against_wall: bool, room: int) -> _Piece:
    model = _MODELS[thing]
    return _Piece(
        thing=int(thing),
        length_cells=rng.uniform(*model.length_m) / CELL_M,
        depth_cells=rng.uniform(*model.depth_m) / CELL_M,
        height_cm=int(rng.integers(*model.height_cm)),
        against_wall=against_wall,
        room=room,
    )


@kernel
def _place(
    piece: _Piece,
    places: np.ndarray,
    clearance: np.ndarray,
    available: np.ndarray,
    things: np.ndarray,
    height_cm: np.ndarray,
) -> None:
    """Draw a piece into the last three grids, at the first of `places` (flat indices) where it fits, if there is one.

    The middle of its back is at that place, and it faces away from the nearest wall, up the gradient of `clearance`.
    """
    for place in places:
        y, x = divmod(place, available.shape[1])
        gradient_x = clearance[y, x + 1] - clearance[y, x - 1]
        gradient_y = clearance[y + 1, x] - clearance[y - 1, x]
        gradient_yaw = np.arctan2(gradient_y, gradient_x)
        square_yaw = np.round(gradient_yaw / (np.pi / 2)) * np.pi / 2
        yaw = square_yaw if abs(gradient_yaw - square_yaw) < _SNAP_RAD else gradient_yaw
        cos, sin = np.cos(yaw), np.sin(yaw)
        if not _fits(piece, available, x, y, cos, sin):
            continue

        back = -_BACK_FILL_CELLS if piece.against_wall else 0.0
        for ahead in np.arange(back, piece.depth_cells, _DRAW_STEP_CELLS):
            for left in np.arange(-piece.length_cells / 2, piece.length_cells / 2, _DRAW_STEP_CELLS):
                cell = _cell_at(available, x, y, cos, sin, ahead, left)
                if available[cell] == piece.room:
                    available[cell] = _RESERVED
                    things[cell] = piece.thing
                    height_cm[cell] = piece.height_cm
        return


@kernel
def _fits(piece: _Piece, available: np.ndarray, x: int, y: int, cos: float, sin: float) -> bool:
    """Return whether a piece can stand with its back at the cell (x, y), facing in the direction (cos, sin)."""
    half_length = piece.length_cells / 2
    if piece.against_wall:
        for left in np.linspace(-half_length, half_length, _NUM_WALL_PROBES):
            if available[_cell_at(available, x, y, cos, sin, -_WALL_PROBE_CELLS, left)] != _WALL:
                return False

    # Nothing reserved may lie within a passage of the piece. Under it, before it and behind it, all must be its room.
    back = 1.0 if piece.against_wall else -float(_PASSAGE_CELLS)
    for ahead in np.arange(back, piece.depth_cells + _PASSAGE_CELLS):
        for left in np.arange(-half_length - _PASSAGE_CELLS, half_length + _PASSAGE_CELLS):
            found = available[_cell_at(available, x, y, cos, sin, ahead, left)]
            if found == _RESERVED or (found != piece.room and abs(left) <= half_length):
                return False
    return True


@kernel
def _cell_at(grid: np.ndarray, x: int, y: int, cos: float, sin: float, ahead: float, left: float) -> tuple[int, int]:
    """Return the cell (row, column) at an offset from the centre of the cell (x, y), kept within the grid."""
    row = int(y + 0.5 + sin * ahead + cos * left)
    column = int(x + 0.5 + cos * ahead - sin * left)
    return min(max(row, 0), grid.shape[0] - 1), min(max(column, 0), grid.shape[1] - 1)
