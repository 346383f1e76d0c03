"""Guessing where walls go on in the unknown.

Most walls are straight, and run in one of two perpendicular directions. So a block is likely to hold a wall if, along
either of those lines through it, there is mapped wall nearby and little mapped floor.
"""

from __future__ import annotations

import math

import cv2
import numpy as np

from mapper.completion.tiles import wall_direction
from mapper.grid.occupancy import OCCUPIED
from mapper.kernels import kernel
from policies.goals.lookahead.crop import IMPASSABLE, OPAQUE, UNMAPPED, Crop

# Evidence is measured in lengths of `fade_m`. A length of floor speaks this strongly against a wall, and no wall is
# expected before there is about this much of one.
_FLOOR_WEIGHT = np.float32(0.5)
_PRIOR = np.float32(0.05)
_ACROSS = np.ones((1, 3), np.uint8)  # walls are widened, or a line of whole blocks would keep slipping off them


def wall_chances(crop: Crop, fade_m: float) -> np.ndarray:
    """Return the chance that a mapped wall goes on through each block of a crop, float32 [y, x].

    Args:
        crop: The crop.
        fade_m: What is mapped counts less by a factor of e over this distance.
    """
    opaque = crop.flags & OPAQUE
    # The kernel's anchor is its middle cell, which is where a block has its sample.
    in_block = cv2.dilate(opaque, np.ones((crop.stride, crop.stride), np.uint8))
    is_wall = np.ascontiguousarray(crop.at_samples(in_block))
    is_floor = (((crop.samples & (UNMAPPED | IMPASSABLE)) == 0) & (is_wall == 0)).view(np.uint8)
    slope = math.tan(wall_direction(is_wall * np.uint8(OCCUPIED)))
    decay = np.float32(math.exp(-crop.block_m / fade_m))
    along_y = _continue_walls(cv2.dilate(is_wall, _ACROSS), is_floor, -slope, decay)
    along_x = _continue_walls(cv2.dilate(cv2.transpose(is_wall), _ACROSS), cv2.transpose(is_floor), slope, decay)
    return np.maximum(along_y, cv2.transpose(along_x))


@kernel
def _continue_walls(is_wall: np.ndarray, is_floor: np.ndarray, slope: float, decay: np.float32) -> np.ndarray:
    """Return the chance [y, x] of a wall along the lines `x = slope * y + constant`, for a slope within ±1.

    The masks are sheared so that those lines become columns, and smoothed by a recursive filter up and down each.
    """
    height, width = is_wall.shape
    margin = int(abs(slope) * height) + 1
    shifts = np.empty(height, np.int64)
    walls = np.zeros((height, width + margin), np.uint8)
    floors = np.zeros((height, width + margin), np.uint8)
    for y in range(height):
        shifts[y] = (margin if slope > 0 else 0) - round(slope * y)
        wall_line, floor_line = walls[y, shifts[y] :], floors[y, shifts[y] :]
        for x in range(np.uint64(width)):
            wall_line[x] = is_wall[y, x]
            floor_line[x] = is_floor[y, x]

    wall_sums = np.zeros((height, width), np.float32)
    floor_sums = np.zeros((height, width), np.float32)
    for first_y, end_y, step in ((1, height - 1, 1), (height - 2, 0, -1)):
        wall_so_far = np.zeros(width + margin, np.float32)
        floor_so_far = np.zeros(width + margin, np.float32)
        for y in range(first_y, end_y, step):
            below, wall_line, above, floor_line = walls[y - 1], walls[y], walls[y + 1], floors[y]
            for x in range(np.uint64(width + margin)):
                runs_along = below[x] & wall_line[x] & above[x]  # a wall that crosses the line says nothing
                wall_so_far[x] += (np.float32(1) - decay) * (np.float32(np.uint8(runs_along)) - wall_so_far[x])
                floor_so_far[x] += (np.float32(1) - decay) * (np.float32(floor_line[x]) - floor_so_far[x])
            line_walls, line_floors = wall_so_far[shifts[y] :], floor_so_far[shifts[y] :]
            for x in range(np.uint64(width)):
                wall_sums[y, x] += line_walls[x]
                floor_sums[y, x] += line_floors[x]
    return wall_sums / (wall_sums + _FLOOR_WEIGHT * floor_sums + _PRIOR)
