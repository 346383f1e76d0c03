"""The counts that weigh the hits in a cell against the rays that pass through it.

A cell has four *slots*: one for a lidar's scan plane, and one for each third of the heights at which a camera's points
are obstacles. A frame with a hit raises a slot's count, and a frame whose rays pass through the height of the latest
hit lowers it. A slot also holds the size of what was hit. Rays that are further apart than that prove nothing, since
they could slip past a chair's leg. Once a count is full, the size is at most the rays' spacing at twice the range of
the nearest hit. Otherwise a small error in the heading would let far rays wipe out a wall that was mapped close by.

Few cells are ever hit, so slots are kept in small square *tiles*, which are handed out from a pool as they are needed.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from mapper.kernels import as_signed, inner_kernel

_SCAN_SLOT, _FIRST_CAMERA_SLOT = range(2)
NUM_CAMERA_SLOTS = 3
NUM_SLOTS = _FIRST_CAMERA_SLOT + NUM_CAMERA_SLOTS
#: The side of a tile, which divides every grid's extent.
TILE_CELLS = 4
SLOTS_PER_TILE = TILE_CELLS**2 * NUM_SLOTS

#: A cell is occupied while any of its counts is at least this.
OCCUPIED_COUNT = 2
# What one frame adds to a count. A frame whose rays pass through takes 1 away.
_HIT_WEIGHT = 2
_SPECK_WEIGHT = 1

# A slot is a uint16. From the lowest bit up it holds the count, a bit for being hit in the frame that is being added,
# an index into `_SIZES_M`, and the hit's height in 255ths of the slot's own range of heights.
_MAX_COUNT = 7
_IS_HIT = 8
_SIZE_SHIFT = 4
_MAX_SIZE = 15
_HEIGHT_SHIFT = 8
_MAX_HEIGHT = 255
_SIZES_M = (0.02 * 2 ** (np.arange(_MAX_SIZE + 1) / 3)).astype(np.float32)

# A hit that reaches no further than this into a slot is left out of it. It may have been cut off by the image's edge,
# and then the same view could never clear it.
_SLIVER_M = 0.06
# A thing with a full count is cleared from this many times as far as it was seen, or from anywhere that is near.
_CLEARING_RANGE_FACTOR = 2
_NEAR_M = 4.0
# A cell has been passed only if all the rays within this distance of its centre went on, so that rays which graze a
# wall do not wear it away.
_PASSING_CELLS = 0.75


class Scale(NamedTuple):
    """What cells and slots measure.

    Attributes:
        cell_m: The side of a cell.
        lowest_m: The height above the floor at which the first camera slot begins.
        slot_m: The range of heights that each camera slot spans.
    """

    cell_m: float
    lowest_m: float
    slot_m: float


class Sensor(NamedTuple):
    """The fields of `Rays` that describe a sensor, and its height above the floor."""

    is_planar: bool
    spacing_rad: float
    height_m: float


class Position(NamedTuple):
    """Where a cell is among a reading's rays.

    Attributes:
        column: It lies between this column and the next.
        share: How far it is from the one to the other, from 0 to 1.
        range_m: Its distance from the sensor.
        sin_width: The sine of the angle between the two columns.
    """

    column: int
    share: float
    range_m: float
    sin_width: float


class Mark(NamedTuple):
    """A hit as it goes into slots.

    Attributes:
        first_slot: The first slot that it is in.
        end_slot: The slot after its last.
        heights: Its height in each slot, as a byte for each, with the first slot's lowest.
        weight: What it adds to a count.
        is_thin: Whether its size is only an upper bound.
        max_size: The largest size that it may leave beside a full count.
        near_size: A size up to which earlier hits give way to this one's.
    """

    first_slot: int
    end_slot: int
    heights: int
    weight: int
    is_thin: bool
    max_size: int
    near_size: int


@inner_kernel
def first_slot_of(tiles: np.ndarray, x: int, y: int) -> int:
    """Return the index in the pool of a cell's first slot. `tiles` [y, x] numbers the tiles, with 0 for none."""
    column, row, side = np.uint64(x), np.uint64(y), np.uint64(TILE_CELLS)
    cell_in_tile = as_signed(row % side * side + column % side)
    return tiles[row // side, column // side] * SLOTS_PER_TILE + cell_in_tile * NUM_SLOTS


@inner_kernel
def size_of(size_m: float) -> int:
    """Return a size as slots hold it: the index of the first of `_SIZES_M` that is as large, or else of the last."""
    size = 0
    for smaller in range(_MAX_SIZE):
        size += _SIZES_M[smaller] < np.float32(size_m)
    return size


@inner_kernel
def mark_of(hit: Any, sensor: Sensor, scale: Scale) -> Mark:
    """Return what a HIT puts into the slots of each cell that it crosses."""
    weight = _SPECK_WEIGHT if hit.is_speck else _HIT_WEIGHT
    range_m = math.sqrt(hit.start_x_m**2 + hit.start_y_m**2)
    max_size = size_of(max(_CLEARING_RANGE_FACTOR * range_m, _NEAR_M) * sensor.spacing_rad)
    near_size = 0 if hit.is_thin else size_of(_NEAR_M * sensor.spacing_rad)
    if sensor.is_planar:
        return Mark(as_signed(_SCAN_SLOT), _SCAN_SLOT + 1, as_signed(0), weight, hit.is_thin, max_size, near_size)

    # The hit's ends, counted in slots.
    bottom = _FIRST_CAMERA_SLOT + (hit.bottom_m - scale.lowest_m) / scale.slot_m
    top = _FIRST_CAMERA_SLOT + (hit.top_m - scale.lowest_m) / scale.slot_m
    sliver = min(_SLIVER_M / scale.slot_m, (top - bottom) / 2)
    first_slot = min(max(int(bottom + sliver), _FIRST_CAMERA_SLOT), NUM_SLOTS - 1)
    last_slot = min(max(int(top - sliver), first_slot), NUM_SLOTS - 1)
    heights = 0
    for slot in range(_FIRST_CAMERA_SLOT, NUM_SLOTS):
        middle = (min(max(bottom - slot, 0), 1) + min(max(top - slot, 0), 1)) / 2
        heights |= int(middle * _MAX_HEIGHT + 0.5) << (slot * _HEIGHT_SHIFT)
    return Mark(first_slot, last_slot + 1, heights, weight, hit.is_thin, max_size, near_size)


@inner_kernel
def count_hit(pool: np.ndarray, first_index: int, mark: Mark, own_size: int) -> None:
    """Raise a cell's counts for a hit of `own_size`, unless this frame has done so already.

    Of one frame's hits, the largest is kept. Over the frames, the nearest look decides the size.
    """
    for slot in range(mark.first_slot, mark.end_slot):
        index = np.uint64(first_index + slot)
        value = as_signed(pool[index])
        count = value & _MAX_COUNT
        old_size = value >> _SIZE_SHIFT & _MAX_SIZE
        size = min(own_size, max(old_size, mark.near_size)) if count else own_size
        if not value & _IS_HIT:
            count = min(count + mark.weight, _MAX_COUNT)
        if count == _MAX_COUNT:
            size = min(size, mark.max_size)
        if value & _IS_HIT and (mark.is_thin or size <= old_size):
            continue
        height = mark.heights >> (slot * _HEIGHT_SHIFT) & _MAX_HEIGHT
        pool[index] = height << _HEIGHT_SHIFT | size << _SIZE_SHIFT | _IS_HIT | count


@inner_kernel
def count_passing(
    pool: np.ndarray,
    first_index: int,
    views: np.ndarray,
    blockers: np.ndarray,
    position: Position,
    sensor: Sensor,
    scale: Scale,
) -> None:
    """Lower each of a cell's counts whose latest hit the rays have passed through.

    Args:
        pool: The slots.
        first_index: The index of the cell's first slot.
        views: The reading's VIEW records.
        blockers: Its BLOCKER records.
        position: Where the cell is among the rays.
        sensor: The sensor. It counts only against its own kind of slot.
        scale: What cells and slots measure.
    """
    column, share, range_m, sin_width = position
    gap_m = range_m * sensor.spacing_rad
    first_slot, end_slot = (_SCAN_SLOT, _SCAN_SLOT + 1) if sensor.is_planar else (_FIRST_CAMERA_SLOT, NUM_SLOTS)
    for slot in range(first_slot, end_slot):
        index = np.uint64(first_index + slot)
        value = as_signed(pool[index])
        if not value & _MAX_COUNT or gap_m > _SIZES_M[value >> _SIZE_SHIFT & _MAX_SIZE]:
            continue
        height_m = scale.lowest_m + (slot - _FIRST_CAMERA_SLOT + (value >> _HEIGHT_SHIFT) / _MAX_HEIGHT) * scale.slot_m
        slope = 0.0 if sensor.is_planar else (height_m - sensor.height_m) / range_m
        columns_beside = min(_PASSING_CELLS * scale.cell_m / (range_m * sin_width), len(views))
        first_column = max(math.floor(column + share - columns_beside), 0)
        last_column = min(math.ceil(column + share + columns_beside), len(views) - 1)
        is_passed = True
        for beside in range(first_column, last_column + 1):
            view = views[beside]
            is_passed = view.low_slope <= slope <= view.high_slope
            for blocker_index in range(view.first_blocker, view.end_blocker):
                blocker = blockers[blocker_index]
                is_passed &= not (blocker.range_m <= range_m and blocker.low_slope <= slope <= blocker.high_slope)
            if not is_passed:
                break
        pool[index] = value - is_passed


@inner_kernel
def settle(pool: np.ndarray, first_index: int) -> int:
    """Take the frame's marks off a cell's slots, and return its highest count."""
    highest = 0
    for slot in range(NUM_SLOTS):
        index = np.uint64(first_index + slot)
        pool[index] &= ~_IS_HIT
        highest = max(highest, pool[index] & _MAX_COUNT)
    return highest
