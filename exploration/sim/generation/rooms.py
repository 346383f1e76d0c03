"""Room segmentation of a bare floor plan, and a type for each room.

A room's core is its floor that lies far from every wall, so doorways part one core from the next. The floor round the
cores then goes to the nearest one.
"""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from exploration.sim.scene import CELL_M

# A core is this far from the walls, and a room's corners are at most this far from its core.
_CORE_CLEARANCE_M = 0.6
_MAX_DISTANCE_FROM_CORE_M = 0.95

_MIN_ROOM_M2 = 2.0
_MIN_HALLWAY_M2 = 7.0
_MAX_HALLWAY_WIDTH_M = 1.7
_ROOMS_PER_BATHROOM = 6
_STUDY_PROBABILITY = 0.25


class Rooms(NamedTuple):
    """The rooms of a floor plan.

    Attributes:
        numbers: The number of the room that each cell is in, int16 [y, x]. Rooms count from 1, and 0 is no room.
        cells: The flat indices of each room's cells, by number.
        types: The type of each room, such as "kitchen", by number. Tiny rooms have none.
    """

    numbers: np.ndarray
    cells: list[np.ndarray]
    types: dict[int, str]


def find_rooms(rng: Generator, clearance_cells: np.ndarray) -> Rooms:
    """Return the rooms of a floor plan, given each cell's distance in cells from the nearest wall, [y, x]."""
    numbers = _segment(clearance_cells)
    cells_by_number = np.argsort(numbers, axis=None, kind="stable")
    room_ends = np.bincount(numbers.ravel()).cumsum()
    cells = np.split(cells_by_number, room_ends[:-1])
    return Rooms(numbers=numbers, cells=cells, types=_assign_types(rng, cells, clearance_cells))


def _segment(clearance_cells: np.ndarray) -> np.ndarray:
    """Return `Rooms.numbers`."""
    outside_cores = (clearance_cells <= _CORE_CLEARANCE_M / CELL_M).view(np.uint8)
    distances_cells, nearest_cores = cv2.distanceTransformWithLabels(outside_cores, cv2.DIST_L2, cv2.DIST_MASK_5)
    in_room = (clearance_cells > 0) & (distances_cells <= _MAX_DISTANCE_FROM_CORE_M / CELL_M)
    return np.where(in_room, nearest_cores, 0).astype(np.int16)


def _assign_types(rng: Generator, cells: list[np.ndarray], clearance_cells: np.ndarray) -> dict[int, str]:
    """Return `Rooms.types`.

    Long, narrow rooms are hallways. Of the rest, the largest is the living room and the smallest are bathrooms. The
    others are bedrooms and studies, except that the nearest to the living room is the kitchen.
    """
    types = {}
    areas_m2 = {}
    for number in range(1, len(cells)):
        area_m2 = len(cells[number]) * CELL_M**2
        if area_m2 < _MIN_ROOM_M2:
            continue
        width_m = 2 * clearance_cells.take(cells[number]).max() * CELL_M
        if width_m < _MAX_HALLWAY_WIDTH_M and area_m2 > _MIN_HALLWAY_M2:
            types[number] = "hallway"
        else:
            areas_m2[number] = area_m2
    if not areas_m2:
        return types

    by_size = sorted(areas_m2, key=lambda number: (areas_m2[number], number))
    num_bathrooms = (len(by_size) + _ROOMS_PER_BATHROOM // 2) // _ROOMS_PER_BATHROOM
    living_room = by_size[-1]
    others = _sorted_by_distance(by_size[num_bathrooms:-1], living_room, cells, grid_width=clearance_cells.shape[1])

    for number in others:
        types[number] = "study" if rng.random() < _STUDY_PROBABILITY else "bedroom"
    if others:
        types[others[0]] = "kitchen"
        types[others[-1]] = "bedroom"  # a home has a bedroom, even if that leaves it no kitchen
    for number in by_size[:num_bathrooms]:
        types[number] = "bathroom"
    types[living_room] = "living room"
    return types


def _sorted_by_distance(numbers: list[int], reference: int, cells: list[np.ndarray], grid_width: int) -> list[int]:
    """Return some rooms' numbers in the order of their centres' distances from that of the room `reference`."""

    def centre(number: int) -> np.ndarray:
        return np.mean(np.divmod(cells[number], grid_width), axis=1)

    reference_centre = centre(reference)

    def distance(number: int) -> float:
        dy, dx = centre(number) - reference_centre
        return np.hypot(dy, dx)

    return sorted(numbers, key=distance)
