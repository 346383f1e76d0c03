"""Which samples can be seen from a cell, all round, by shadow casting.

Light spreads from the cell's centre, one column of costmap cells at a time, as *fans* of rays between two slopes. A
table gives the ends of the stretch of clear cells that a fan enters, so a column costs the same however wide the fan
is. The result is exact: a sample is visible if the line to its centre crosses no opaque cell.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapper.kernels import as_signed, inner_kernel, kernel
from policies.goals.lookahead.crop import OPAQUE

_QUEUE_SIZE = 4096  # a power of two, and more than the fans that can be waiting at once
_MIN_FAN_WIDTH = 1e-4  # in slope; no light passes between two cells that touch at a corner
_FAN = np.dtype([("dx", np.int32), ("low", np.float32), ("high", np.float32)], align=True)


class Occluders(NamedTuple):
    """A crop, prepared for casting shadows. A *run* is a stretch of a column that is all opaque or all clear.

    Attributes:
        flags: The crop's flags [y, x].
        run_starts: The lowest y of the run that each cell is in, int16 [y, x].
        run_ends: One more than its highest y.
        fans: Working memory for the queue of fans.
    """

    flags: np.ndarray
    run_starts: np.ndarray
    run_ends: np.ndarray
    fans: np.ndarray


@kernel
def find_occluders(flags: np.ndarray) -> Occluders:
    """Prepare the flags [y, x] of a crop for `cast_shadows`."""
    height, width = flags.shape
    run_starts = np.empty((height, width), np.int16)
    run_ends = np.empty((height, width), np.int16)
    run_starts[0] = 0
    run_ends[-1] = height
    for y in range(1, height):
        _continue_runs(run_starts[y], run_starts[y - 1], flags[y], flags[y - 1], y)
    for y in range(height - 1, 0, -1):
        _continue_runs(run_ends[y - 1], run_ends[y], flags[y], flags[y - 1], y)
    return Occluders(flags, run_starts, run_ends, np.empty(_QUEUE_SIZE, _FAN))


@inner_kernel
def _continue_runs(bounds: np.ndarray, last_bounds: np.ndarray, upper: np.ndarray, lower: np.ndarray, y: int) -> None:
    """Carry the bounds of runs on by a line, except where the flags of the lines `y` and `y - 1` differ."""
    for x in range(np.uint64(len(bounds))):
        last_bound = last_bounds[x]
        bounds[x] = np.int16(y) if (upper[x] ^ lower[x]) & OPAQUE else last_bound


@inner_kernel
def cast_shadows(mask: np.ndarray, occluders: Occluders, cell_x: int, cell_y: int, stride: int) -> None:
    """Write the samples that can be seen from the centre of a cell into a mask around that cell's block.

    Args:
        mask: The mask to fill, uint64 [column]. Its length gives the radius.
        occluders: The result of `find_occluders`. Nothing beyond the crop is visible.
        cell_x: The cell's index in the crop.
        cell_y: The same in y.
        stride: The side of a block, in cells.
    """
    flags, run_starts, run_ends, fans = occluders
    height, width = flags.shape
    radius = len(mask) // 2
    half = np.float32(0.5)
    # These are the cells of the mask's first sample, and the bounds of the cells that can matter.
    first_x = (cell_x // stride - radius) * stride + stride // 2
    first_y = (cell_y // stride - radius) * stride + stride // 2
    min_x, max_x = max(first_x, 0), min(first_x + 2 * radius * stride, width - 1)
    min_y, end_y = max(first_y, 0), min(first_y + 2 * radius * stride + 1, height)
    eye_y = np.float32(cell_y) + half
    eye_above_first = np.float32(cell_y - first_y)
    per_stride = np.float32(1 / stride)

    for column in range(len(mask)):
        mask[column] = 0
    below = np.float32(max(run_starts[cell_y, cell_x], min_y)) - eye_y
    above = np.float32(min(run_ends[cell_y, cell_x], end_y)) - eye_y
    if (cell_x - first_x) % stride == 0:
        mask[radius] = _bits_between((eye_above_first + below) * per_stride, (eye_above_first + above) * per_stride)
    for side in range(2):
        fans[side].dx = 2 * side - 1
        fans[side].low = below / half
        fans[side].high = above / half

    num_done, num_queued = 0, 2
    while num_done < num_queued:
        fan = fans[np.uint64(num_done & (_QUEUE_SIZE - 1))]
        num_done += 1
        dx, fan_low, fan_high = fan.dx, fan.low, fan.high
        x = cell_x + dx
        if (x < min_x) | (x > max_x):
            continue
        middle = np.float32(abs(dx))
        near, far = middle - half, middle + half
        per_near, per_far = np.float32(1) / near, np.float32(1) / far
        column = as_signed((np.float32(x - first_x) + half) * per_stride)
        has_samples = column * stride == x - first_x

        y = max(as_signed(eye_y + fan_low * near), min_y)
        last_y = min(as_signed(eye_y + fan_high * near), end_y - 1)
        while y <= last_y:
            at_y, at_x = np.uint64(y), np.uint64(x)
            y = run_ends[at_y, at_x]
            if flags[at_y, at_x] & OPAQUE:
                continue
            below = np.float32(max(run_starts[at_y, at_x], min_y)) - eye_y
            above = np.float32(min(y, end_y)) - eye_y
            # Of the rays that enter this run, those go on that are still within it at the column's far side.
            low, high = max(fan_low, below * per_near), min(fan_high, above * per_near)
            lowest = (eye_above_first + max(low * middle, below)) * per_stride
            highest = (eye_above_first + min(high * middle, above)) * per_stride
            is_lit = high - low > np.float32(_MIN_FAN_WIDTH)
            mask[np.uint64(column)] |= _bits_between(lowest, highest) * np.uint64(has_samples & is_lit)
            onward = fans[np.uint64(num_queued & (_QUEUE_SIZE - 1))]
            onward.dx = dx + (1 if dx > 0 else -1)
            onward.low = max(low, below * per_far)
            onward.high = min(high, above * per_far)
            num_queued += onward.high - onward.low > np.float32(_MIN_FAN_WIDTH)


@inner_kernel
def _bits_between(lowest: np.floating, highest: np.floating) -> np.uint64:
    """Return a word in which the bits are set whose numbers lie between two bounds, both of them below 63."""
    first = np.uint64(min(max(as_signed(np.ceil(lowest)), 0), 63))
    end = np.uint64(max(as_signed(np.floor(highest)) + 1, 0))
    return ((np.uint64(1) << end) - np.uint64(1)) >> first << first
