"""Weighing hits against the rays that pass through them, and writing the result into the grids' OBSERVED layers.

Each cell has four *slots*: one for a lidar's scan plane, and one for each third of the heights at which a camera's
points are obstacles. A slot holds a small count. A frame with a hit raises it, a frame whose rays pass through the
height of the latest hit lowers it, and the cell is occupied while any of its counts is high enough. A slot also holds
the size of what was hit: rays that are further apart prove nothing, since they could slip past a chair's leg.

Most cells that rays cross are free already and have no counts. They cost one look at their status byte.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mapper.frames import X0, X1, Y0, Y1, YAW, X, Y, poses_in_cells, window_around
from mapper.grid.grids import CERTAIN, OBSERVED, OBSERVED_EXPLORED, Grids, padded_to_extent
from mapper.kernels import Ragged, inline_kernel, kernel, parallel_for
from mapper.sensors.rays import CROSSED, DOUBTFUL_DROP, DROP, FLOOR, Rays
from mapper.teams import rows_of, team_of

# The bits of a cell's status.
_EXPLORED = 1
_OCCUPIED = 2
_FLOOR_SEEN = 4
_IS_DROP = 8
_HAS_COUNTS = 16
_IS_HIT = 32  # in the frame that is being added

# A slot's `size` is an index into `_SIZES_M`, and its `height` counts 255ths of the slot's own range of heights.
_SCAN_SLOT, _FIRST_CAMERA_SLOT = range(2)
_NUM_CAMERA_SLOTS = 3
_NUM_SLOTS = _FIRST_CAMERA_SLOT + _NUM_CAMERA_SLOTS
# From the lowest bit up, a slot has its count, a bit for being hit in this frame, its size and its height.
_COUNT_BITS = 7
_SLOT_IS_HIT = 8
_SIZE_SHIFT = 4
_SIZE_BITS = 15
_HEIGHT_SHIFT = 8
_HEIGHT_STEPS = 255
_SIZES_M = 0.02 * 2 ** (np.arange(_SIZE_BITS + 1) / 3)
# A hit that reaches no further than this into a slot is left out of it. It may have been cut off by the image's edge,
# and then the same view could never clear it.
_SLIVER_M = 0.06

# What one frame adds to a count. A ray that passes through takes 1 away.
_HIT_WEIGHT = 2
_SPECK_WEIGHT = 1
_OCCUPIED_COUNT = 2
_MAX_COUNT = _COUNT_BITS

# A cell has been passed only if all the rays within this distance of its centre went on, so that rays which graze a
# wall do not wear it away.
_PASSING_CELLS = 0.75
_HIT_SAMPLES_PER_CELL = 2
_MARGIN_CELLS = 3
# A cell whose centre is on the line between two wedges belongs to both, and not to neither.
_ROUNDING_CELLS = 1e-7


class Evidence:
    """The evidence behind the OBSERVED layers of a batch of grids. Its arrays grow with theirs.

    Args:
        grids: The grids to write to.
        obstacle_band_m: The heights above the floor between which a camera's hits lie.
    """

    def __init__(self, grids: Grids, obstacle_band_m: tuple[float, float] = (0.2, 1.5)) -> None:
        rows = len(grids.extents)
        self._grids = grids
        lowest_m, highest_m = obstacle_band_m
        self._scale = _Scale(grids.cell_m, float(lowest_m), (highest_m - lowest_m) / _NUM_CAMERA_SLOTS)
        self._extents = np.zeros((rows, 4), np.int64)
        self._statuses = Ragged(rows, np.zeros((0, 0), np.uint8))
        self._slots = Ragged(rows, np.zeros((0, 0), np.uint64))  # two bytes for each slot

    def clear(self, rows: np.ndarray) -> None:
        """Forget the evidence of `rows`, and free its memory. The grids are not touched."""
        for row in rows:
            self._statuses[row] = np.zeros((0, 0), np.uint8)
            self._slots[row] = np.zeros((0, 0), np.uint64)
        self._extents[rows] = 0

    def add(self, rays: Rays, poses: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Add one reading to each of the grids of `rows`.

        Args:
            rays: The readings.
            poses: The sensors' poses [batch, 3] in the grids' frames.
            rows: The rows of the batch to work on.

        Returns:
            The windows [batch, 4] that hold the sensors, and the cells whose class has changed.

        Raises:
            InputError: If a grid would grow too large.
        """
        return self._add(rays, poses, rows, first_row=0)

    def add_one(self, rays: Rays, pose: np.ndarray, row: int = 0) -> None:
        """Add a batch of one reading, taken at `pose` [3], to the grid of `row`."""
        self._add(rays, np.tile(pose, (len(self._extents), 1)), np.array([row]), first_row=row)

    def _add(self, rays: Rays, poses: np.ndarray, rows: np.ndarray, first_row: int) -> np.ndarray:
        """Add the readings, the first of which is for `first_row`."""
        grids = self._grids
        poses_cells = poses_in_cells(poses, grids.cell_m)
        changed = window_around(poses[:, None], grids.cell_m)
        reached = changed.copy()
        _widen_to_reach(rows, first_row, rays, poses_cells, grids.cell_m, reached)
        whole_teams = rows if grids.sharing == 1 else rows_of(np.unique(rows // grids.sharing), grids.sharing)
        grids.make_room(whole_teams, reached)
        self._grow_with_grids(rows)
        parallel_for(
            _add_rays,
            rows,
            first_row,
            rays,
            poses_cells,
            self._scale,
            grids.layers.packed,
            self._statuses.packed,
            self._slots.packed,
            grids.extents,
            changed,
            together=grids.sharing if len(rows) > 1 else 1,
        )
        return changed

    def _grow_with_grids(self, rows: np.ndarray) -> None:
        extents = self._grids.extents
        for row in rows[(self._extents[rows] != extents[rows]).any(axis=1)]:
            if (self._extents[row] == extents[row]).all():
                continue  # A teammate has grown them.
            team = team_of(row, self._grids.sharing)
            for arrays in (self._statuses, self._slots):
                arrays.share(team, padded_to_extent(arrays[row], self._extents[row], extents[row]))
            self._extents[team] = extents[row]


class _Scale(NamedTuple):
    """The side of a cell, the height at which the first camera slot begins, and the heights that each slot spans."""

    cell_m: float
    lowest_m: float
    slot_m: float


class _Sensor(NamedTuple):
    """The fields of `Rays` that describe the sensor, and its height above the floor."""

    is_planar: bool
    spacing_rad: float
    height_m: float


class _Placement(NamedTuple):
    """Where a sensor is in its grid's array, in cells, and the width of that array."""

    x: float
    y: float
    cos: float
    sin: float
    width: int


@kernel
def _widen_to_reach(
    rows: np.ndarray, first_row: int, rays: Rays, poses_cells: np.ndarray, cell_m: float, windows: np.ndarray
) -> None:
    """Widen `windows` to hold every cell that adding the rays may read or write."""
    directions, spans, hits = rays.directions, rays.spans, rays.hits
    for row in rows:
        reading = row - first_row
        cos, sin = math.cos(poses_cells[row, YAW]) / cell_m, math.sin(poses_cells[row, YAW]) / cell_m
        box = (0.0, 0.0, 0.0, 0.0)
        for index in range(rays.readings[reading].num_spans):
            span = spans[reading, index]
            following = span.column + 1 if span.column + 1 < len(directions) else 0
            first_x, first_y = directions[span.column, X], directions[span.column, Y]
            second_x, second_y = directions[following, X], directions[following, Y]
            # The wedge's round end lies within the triangle whose sides are this long.
            side_m = max(span.far_m, span.next_far_m) * (2 - first_x * second_x - first_y * second_y)
            box = _widened(box, side_m * first_x, side_m * first_y, cos, sin)
            box = _widened(box, side_m * second_x, side_m * second_y, cos, sin)
        for index in range(rays.readings[reading].num_hits):
            hit = hits[reading, index]
            box = _widened(box, hit.start_x_m, hit.start_y_m, cos, sin)
            box = _widened(box, hit.end_x_m, hit.end_y_m, cos, sin)
        windows[row, X0] += math.floor(box[X0]) - _MARGIN_CELLS
        windows[row, Y0] += math.floor(box[Y0]) - _MARGIN_CELLS
        windows[row, X1] += math.ceil(box[X1]) + _MARGIN_CELLS
        windows[row, Y1] += math.ceil(box[Y1]) + _MARGIN_CELLS


@kernel
def _widened(
    box: tuple[float, float, float, float], ahead: float, left: float, cos: float, sin: float
) -> tuple[float, float, float, float]:
    """Return the box (x0, y0, x1, y1) widened to hold a point of the sensor's frame."""
    x, y = cos * ahead - sin * left, sin * ahead + cos * left
    return min(box[X0], x), min(box[Y0], y), max(box[X1], x), max(box[Y1], y)


@kernel
def _add_rays(
    rows: np.ndarray,
    first_row: int,
    rays: Rays,
    poses_cells: np.ndarray,
    scale: _Scale,
    grids: Sequence[np.ndarray],
    statuses: Sequence[np.ndarray],
    slot_arrays: Sequence[np.ndarray],
    extents: np.ndarray,
    changed: np.ndarray,
) -> None:
    """Count each row's hits, then its spans, in which what has just been hit is spared."""
    for row in rows:
        reading = row - first_row
        x, y, yaw = poses_cells[row]
        x0, y0 = extents[row, X0], extents[row, Y0]
        placement = _Placement(x - x0, y - y0, math.cos(yaw), math.sin(yaw), extents[row, X1] - x0)
        grid = grids[row].reshape(len(grids[row]), -1)
        status = statuses[row].ravel()
        slots = slot_arrays[row].ravel().view(np.uint16)
        window = changed[row]
        _shift(window, -x0, -y0)

        hits = rays.hits[reading, : rays.readings[reading].num_hits]
        hit_cells = _count_hits(hits, rays.is_planar, placement, scale, status, slots)
        _sweep_spans(rays, reading, placement, scale, grid, status, slots, window)
        _finish_hits(hit_cells, placement.width, grid, status, slots, window)
        _shift(window, x0, y0)


@kernel
def _shift(window: np.ndarray, x: int, y: int) -> None:
    window[X0] += x
    window[Y0] += y
    window[X1] += x
    window[Y1] += y


@kernel
def _count_hits(
    hits: np.ndarray, is_planar: bool, placement: _Placement, scale: _Scale, status: np.ndarray, slots: np.ndarray
) -> np.ndarray:
    """Raise the counts under the hits, each once, and return the flat indices of their cells."""
    cos, sin = placement.cos / scale.cell_m, placement.sin / scale.cell_m
    capacity = 0
    for hit in hits:
        capacity += _num_steps(hit, scale.cell_m) + 1
    cells = np.empty(capacity, np.int64)
    num_cells = 0

    for takes_specks in (False, True):  # Specks come last, so that one cannot take the place of a full hit.
        for hit in hits:
            if hit.is_speck != takes_specks:
                continue
            size = _size_index(hit.size_m)
            # The hit's ends, counted in slots.
            bottom = _FIRST_CAMERA_SLOT + (hit.bottom_m - scale.lowest_m) / scale.slot_m
            top = _FIRST_CAMERA_SLOT + (hit.top_m - scale.lowest_m) / scale.slot_m
            sliver = min(_SLIVER_M / scale.slot_m, (top - bottom) / 2)
            first_slot = _SCAN_SLOT if is_planar else min(max(int(bottom + sliver), _FIRST_CAMERA_SLOT), _NUM_SLOTS - 1)
            last_slot = _SCAN_SLOT if is_planar else min(max(int(top - sliver), first_slot), _NUM_SLOTS - 1)

            num_steps = _num_steps(hit, scale.cell_m)
            x = placement.x + cos * hit.start_x_m - sin * hit.start_y_m
            y = placement.y + sin * hit.start_x_m + cos * hit.start_y_m
            ahead_m, left_m = (hit.end_x_m - hit.start_x_m) / num_steps, (hit.end_y_m - hit.start_y_m) / num_steps
            step_x, step_y = cos * ahead_m - sin * left_m, sin * ahead_m + cos * left_m
            last_cell = -1
            for step in range(num_steps + 1):
                cell = int(y + step * step_y) * placement.width + int(x + step * step_x)
                if cell == last_cell:
                    continue
                last_cell = cell
                if not status[cell] & _IS_HIT:
                    status[cell] |= _IS_HIT | _HAS_COUNTS
                    cells[num_cells] = cell
                    num_cells += 1
                for slot in range(first_slot, last_slot + 1):
                    middle = (min(max(bottom - slot, 0), 1) + min(max(top - slot, 0), 1)) / 2
                    index = np.uint64(cell * _NUM_SLOTS + slot)
                    slots[index] = _with_hit(np.int64(slots[index]), hit, size, int(middle * _HEIGHT_STEPS + 0.5))
    return cells[:num_cells]


@kernel
def _num_steps(hit: Any, cell_m: float) -> int:
    length_m = max(abs(hit.end_x_m - hit.start_x_m), abs(hit.end_y_m - hit.start_y_m))
    return int(length_m * (_HIT_SAMPLES_PER_CELL / cell_m)) + 1


@kernel
def _size_index(size_m: float) -> int:
    """Return the index of the first of `_SIZES_M` that is at least `size_m`, or else of the last."""
    index = 0
    for smaller in range(_SIZE_BITS):
        index += _SIZES_M[smaller] < size_m
    return index


@kernel
def _with_hit(slot: int, hit: Any, size: int, height: int) -> int:
    """Return a slot after a hit. Within a frame the largest hit is kept, and of bounds on a thin one the least."""
    count = slot & _COUNT_BITS
    old_size = slot >> _SIZE_SHIFT & _SIZE_BITS
    if not slot & _SLOT_IS_HIT:
        size = min(size, old_size) if hit.is_thin and count else size
        count = min(count + (_SPECK_WEIGHT if hit.is_speck else _HIT_WEIGHT), _MAX_COUNT)
    elif hit.is_thin or size <= old_size:
        return slot
    return height << _HEIGHT_SHIFT | size << _SIZE_SHIFT | _SLOT_IS_HIT | count


@kernel
def _finish_hits(
    cells: np.ndarray, width: int, grid: np.ndarray, status: np.ndarray, slots: np.ndarray, window: np.ndarray
) -> None:
    """Take this frame's marks off the cells that it hit, and classify them."""
    for cell in cells:
        for slot in range(_NUM_SLOTS):
            slots[np.uint64(cell * _NUM_SLOTS + slot)] &= ~_SLOT_IS_HIT
        _classify(cell, status[cell] & ~_IS_HIT, width, grid, status, slots, window)


@kernel
def _sweep_spans(
    rays: Rays,
    reading: int,
    placement: _Placement,
    scale: _Scale,
    grid: np.ndarray,
    status: np.ndarray,
    slots: np.ndarray,
    window: np.ndarray,
) -> None:
    """Visit each cell whose centre lies in a span.

    The loop steps `along` whichever axis of the grid is nearer to the wedge's direction, and at each step takes the
    cells `across` the wedge. So it touches a cell once, however narrow or wide the wedge is there.
    """
    directions, views, blockers = rays.directions, rays.views[reading], rays.blockers[reading]
    sensor = _Sensor(rays.is_planar, rays.spacing_rad, rays.readings[reading].height_m)
    origin_x, origin_y, cos, sin, width = placement
    cell_m = scale.cell_m
    for span in rays.spans[reading, : rays.readings[reading].num_spans]:
        column, kind = np.int64(span.column), span.kind
        following = column + 1 if column + 1 < len(directions) else 0
        first_x = cos * directions[column, X] - sin * directions[column, Y]
        first_y = sin * directions[column, X] + cos * directions[column, Y]
        second_x = cos * directions[following, X] - sin * directions[following, Y]
        second_y = sin * directions[following, X] + cos * directions[following, Y]
        if abs(first_x + second_x) >= abs(first_y + second_y):
            along_origin, across_origin, along_stride, across_stride = origin_x, origin_y, 1, width
            first_along, first_across, second_along, second_across = first_x, first_y, second_x, second_y
        else:
            along_origin, across_origin, along_stride, across_stride = origin_y, origin_x, width, 1
            first_along, first_across, second_along, second_across = first_y, first_x, second_y, second_x
        first_slope, second_slope = first_across / first_along, second_across / second_along
        is_forward = first_along > 0
        low_slope = min(first_slope, second_slope) if is_forward else max(first_slope, second_slope)
        high_slope = first_slope + second_slope - low_slope

        near_cells = span.near_m / cell_m * min(abs(first_along), abs(second_along))
        holds_axis = first_slope * second_slope <= 0
        far_cells = max(span.far_m, span.next_far_m) / cell_m
        # The steeper edge runs on past the span's round end, where the array may have ended.
        min_across = int(across_origin + far_cells * min(first_across, second_across, 0)) - 1
        max_across = int(across_origin + far_cells * max(first_across, second_across, 0)) + 1
        far_cells *= 1 if holds_axis else max(abs(first_along), abs(second_along))
        start, end = (near_cells, far_cells) if is_forward else (-far_cells, -near_cells)

        settled = _with_ground(0, kind)  # A cell that has these bits, and no counts, would not change.
        relevant_bits = settled | _HAS_COUNTS
        for along in range(math.ceil(along_origin + start - 0.5), math.floor(along_origin + end - 0.5) + 1):
            along_cells = along + 0.5 - along_origin
            low = max(int(across_origin + along_cells * low_slope + (0.5 - _ROUNDING_CELLS)), min_across)
            high = min(int(across_origin + along_cells * high_slope - (0.5 - _ROUNDING_CELLS)), max_across)
            line = along * along_stride
            # Most steps have up to two cells. Looking at both without asking how many spares a mispredicted branch.
            is_low_settled = status[np.uint64(line + low * across_stride)] & relevant_bits == settled
            is_high_settled = status[np.uint64(line + high * across_stride)] & relevant_bits == settled
            if is_low_settled & is_high_settled & (high - low < 2):
                continue

            for across in range(low, high + 1):
                cell = line + across * across_stride
                state = np.int64(status[np.uint64(cell)])
                if state & relevant_bits == settled:
                    continue
                across_cells = across + 0.5 - across_origin
                range_m = cell_m * math.sqrt(along_cells**2 + across_cells**2)
                share = (across_cells - along_cells * first_slope) / (along_cells * (second_slope - first_slope))
                share = min(share, 1.0) if share > 0 else 0.0
                if not span.near_m <= range_m < span.far_m + share * (span.next_far_m - span.far_m):
                    continue
                if state & _HAS_COUNTS:
                    _count_passing(slots, cell, views, blockers, column, range_m, sensor, scale)
                _classify(cell, _with_ground(state, kind), width, grid, status, slots, window)


@kernel
def _with_ground(state: int, kind: int) -> int:
    """Return a cell's status after a span of this kind."""
    if kind == CROSSED:
        return state | _EXPLORED
    if kind == FLOOR:
        return state & ~_IS_DROP | _EXPLORED | _FLOOR_SEEN
    if kind == DROP or (kind == DOUBTFUL_DROP and not state & _FLOOR_SEEN):
        return state & ~_FLOOR_SEEN | _IS_DROP
    return state


@inline_kernel
def _count_passing(
    slots: np.ndarray,
    cell: int,
    views: np.ndarray,
    blockers: np.ndarray,
    column: int,
    range_m: float,
    sensor: _Sensor,
    scale: _Scale,
) -> None:
    """Lower the count of each of the cell's slots whose latest hit the rays have passed through."""
    gap_m = range_m * sensor.spacing_rad
    first_slot, end_slot = (_SCAN_SLOT, _SCAN_SLOT + 1) if sensor.is_planar else (_FIRST_CAMERA_SLOT, _NUM_SLOTS)
    for slot in range(first_slot, end_slot):
        index = np.uint64(cell * _NUM_SLOTS + slot)
        value = np.int64(slots[index])
        if not value & _COUNT_BITS or value & _SLOT_IS_HIT or gap_m > _SIZES_M[value >> _SIZE_SHIFT & _SIZE_BITS]:
            continue
        height_slots = slot - _FIRST_CAMERA_SLOT + (value >> _HEIGHT_SHIFT) / _HEIGHT_STEPS
        slope = 0.0 if sensor.is_planar else (scale.lowest_m + height_slots * scale.slot_m - sensor.height_m) / range_m
        num_beside = int(_PASSING_CELLS * scale.cell_m / max(gap_m, scale.cell_m * sensor.spacing_rad))
        is_passed = True
        for beside in range(max(column - num_beside, 0), min(column + num_beside + 2, len(views))):
            view = views[beside]
            is_passed = view.low_slope <= slope <= view.high_slope
            for blocker_index in range(view.first_blocker, view.end_blocker):
                blocker = blockers[blocker_index]
                is_passed &= not (blocker.range_m <= range_m and blocker.low_slope <= slope <= blocker.high_slope)
            if not is_passed:
                break
        slots[index] = value - is_passed


@inline_kernel
def _classify(
    cell: int, state: int, width: int, grid: np.ndarray, status: np.ndarray, slots: np.ndarray, window: np.ndarray
) -> None:
    """Store a cell's new status. If its class has changed, write that to the grid, and widen the window to hold it."""
    highest = 0
    if state & _HAS_COUNTS:
        for slot in range(_NUM_SLOTS):
            highest = max(highest, slots[np.uint64(cell * _NUM_SLOTS + slot)] & _COUNT_BITS)
    state &= ~(_HAS_COUNTS | _OCCUPIED)
    state |= _HAS_COUNTS if highest else 0
    state |= _OCCUPIED | _EXPLORED if highest >= _OCCUPIED_COUNT or state & _IS_DROP else 0
    has_changed = (state ^ status[np.uint64(cell)]) & (_EXPLORED | _OCCUPIED)
    status[np.uint64(cell)] = state
    if has_changed:
        grid[OBSERVED, np.uint64(cell)] = CERTAIN if state & _OCCUPIED else 0
        grid[OBSERVED_EXPLORED, np.uint64(cell)] = CERTAIN
        y = np.int64(np.uint32(cell) // np.uint32(width))
        x = cell - y * width
        window[X0] = min(window[X0], x)
        window[Y0] = min(window[Y0], y)
        window[X1] = max(window[X1], x + 1)
        window[Y1] = max(window[Y1], y + 1)
