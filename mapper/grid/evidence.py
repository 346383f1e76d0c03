"""Putting rays into the grids' OBSERVED layers, by the weight of the evidence over time.

Each cell has a byte for its status, and those that have been hit also have the counts of `mapper.grid.slots`. Most
cells that rays cross are free already and have no counts. They cost one look at their status.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mapper.frames import X0, X1, Y0, Y1, YAW, X, Y, poses_in_cells
from mapper.grid.grids import CERTAIN, OBSERVED, OBSERVED_EXPLORED, Grids, padded_to_extent, rows_that_differ
from mapper.grid.pieces import mark_piece, new_piece_masks
from mapper.grid.slots import (
    NUM_CAMERA_SLOTS,
    OCCUPIED_COUNT,
    SLOTS_PER_TILE,
    TILE_CELLS,
    Position,
    Scale,
    Sensor,
    count_hit,
    count_passing,
    first_slot_of,
    mark_of,
    settle,
    size_of,
)
from mapper.grid.wedges import (
    WEDGE,
    Placement,
    cell_at,
    cells_across,
    max_overshoot,
    place_wedge,
    position_in,
    skip_steps,
    steps_between,
)
from mapper.kernels import Ragged, as_signed, inner_kernel, kernel, parallel_for, prefetch
from mapper.sensors.rays import BLIND, CROSSED, DARK, DOUBTFUL_DROP, DROP, FLOOR, Rays
from mapper.teams import rows_of, team_of, team_sums

# The bits of a cell's status.
_EXPLORED = 1
_FLOOR_SEEN = 2
_IS_DROP = 4
_HAS_COUNTS = 8
_IS_OBSTACLE = 16
_WAS_DARK = 32
_IS_HIT = 64  # in the frame that is being added

_HIT_SAMPLES_PER_CELL = 2
_MARGIN_CELLS = 3
# A cell that a hit crosses: its place in the grid's array, the hit's index, and the size of the hit there.
_HIT_CELL = np.dtype([("x", "i4"), ("y", "i4"), ("hit", "i4"), ("size", "i4")], align=True)


class Evidence:
    """The evidence behind the OBSERVED layers of a batch of grids. Its arrays grow with theirs.

    Args:
        grids: The grids to write to.
        obstacle_band_m: The heights above the floor between which a camera's hits lie.
    """

    def __init__(self, grids: Grids, obstacle_band_m: tuple[float, float] = (0.2, 1.5)) -> None:
        rows = len(grids.extents)
        lowest_m, highest_m = obstacle_band_m
        self._grids = grids
        self._scale = Scale(float(grids.cell_m), float(lowest_m), (highest_m - lowest_m) / NUM_CAMERA_SLOTS)
        self._extents = np.zeros((rows, 4), np.int64)
        self._statuses = Ragged(rows, np.zeros((0, 0), np.uint8))
        self._tiles = Ragged(rows, np.zeros((0, 0), np.int32))
        self._pools = Ragged(rows, np.zeros(0, np.uint16))
        self._pool_sizes_tiles = np.zeros(rows, np.int64)
        #: The number of the last tile that each team has been handed. Tile 0 stands for none.
        self._last_tiles = np.zeros(rows // grids.sharing, np.int64)

    def clear(self, rows: np.ndarray) -> None:
        """Forget the evidence of `rows`, which are whole teams, and free its memory. The grids are not touched."""
        for row in rows:
            self._statuses[row] = np.zeros((0, 0), np.uint8)
            self._tiles[row] = np.zeros((0, 0), np.int32)
            self._pools[row] = np.zeros(0, np.uint16)
            self._last_tiles[row // self._grids.sharing] = 0
        self._extents[rows] = 0
        self._pool_sizes_tiles[rows] = 0

    def take_row(self, row: int, source: Evidence, source_row: int) -> None:
        """Do for the evidence what `Grids.take_row` does for a grid."""
        self._statuses[row] = source._statuses[source_row]
        self._tiles[row] = source._tiles[source_row]
        self._pools[row] = source._pools[source_row]
        self._last_tiles[row] = source._last_tiles[source_row]
        self._extents[row] = source._extents[source_row]
        self._pool_sizes_tiles[row] = source._pool_sizes_tiles[source_row]

    def add(
        self, rays: Rays, poses: np.ndarray, rows: np.ndarray, changed_pieces: np.ndarray | None = None
    ) -> np.ndarray:
        """Add one reading to each of the grids of `rows`.

        Args:
            rays: The readings.
            poses: The sensors' poses [batch, 3] in the grids' frames.
            rows: The rows of the batch to work on.
            changed_pieces: Piece masks [batch, ...], in which the cells whose class has changed are marked.

        Returns:
            The windows [batch, 4] that hold the sensors, and the cells whose class has changed.

        Raises:
            InputError: If a grid would grow too large.
        """
        return self._add(rays, poses, rows, 0, changed_pieces)

    def add_one(self, rays: Rays, pose: np.ndarray, row: int = 0) -> None:
        """Add a batch of one reading, taken at `pose` [3], to the grid of `row`."""
        self._add(rays, np.tile(pose, (len(self._extents), 1)), np.array([row]), row, changed_pieces=None)

    def _add(
        self, rays: Rays, poses: np.ndarray, rows: np.ndarray, first_row: int, changed_pieces: np.ndarray | None
    ) -> np.ndarray:
        """Add the readings, the first of which is for `first_row`."""
        grids = self._grids
        if changed_pieces is None:
            changed_pieces = new_piece_masks(len(poses))
        poses_cells = poses_in_cells(poses, grids.cell_m)
        changed, reached = np.empty((2, len(poses), 4), np.int64)
        max_hit_cells = np.zeros(len(poses), np.int64)
        _measure(rows, first_row, rays, poses_cells, self._scale.cell_m, changed, reached, max_hit_cells)
        whole_teams = rows if grids.sharing == 1 else rows_of(np.unique(rows // grids.sharing), grids.sharing)
        grids.make_room(whole_teams, reached)
        self._make_room(whole_teams[:: grids.sharing], team_sums(max_hit_cells, grids.sharing))
        parallel_for(
            _add_rays,
            rows,
            first_row,
            rays,
            poses_cells,
            self._scale,
            grids.layers.packed,
            self._statuses.packed,
            self._tiles.packed,
            self._pools.packed,
            self._last_tiles,
            grids.extents,
            max_hit_cells,
            changed,
            changed_pieces,
            together=grids.sharing,
        )
        return changed

    def _make_room(self, first_rows: np.ndarray, max_new_tiles: np.ndarray) -> None:
        """Grow the arrays of the teams that begin at `first_rows` to their grids' extents, and fill up their pools."""
        sharing = self._grids.sharing
        extents = self._grids.extents
        for row in rows_that_differ(self._extents, extents, first_rows):
            team = team_of(row, sharing)
            old_extent, extent = self._extents[row], extents[row]
            self._statuses.share(team, padded_to_extent(self._statuses[row], old_extent, extent))
            self._tiles.share(team, padded_to_extent(self._tiles[row], old_extent // TILE_CELLS, extent // TILE_CELLS))
            self._extents[team] = extent

        needed_tiles = self._last_tiles.repeat(sharing) + 1 + max_new_tiles
        for row in first_rows[(needed_tiles > self._pool_sizes_tiles)[first_rows]]:
            team = team_of(row, sharing)
            in_use = self._pools[row][: (self._last_tiles[row // sharing] + 1) * SLOTS_PER_TILE]
            pool = np.zeros(2 * needed_tiles[row] * SLOTS_PER_TILE, np.uint16)
            pool[: len(in_use)] = in_use
            self._pools.share(team, pool)
            self._pool_sizes_tiles[team] = len(pool) // SLOTS_PER_TILE


class _Cells(NamedTuple):
    """One grid [layer, y, x], its flattened statuses, its tiles and their pool, its extent, and what has changed."""

    grid: np.ndarray
    status: np.ndarray
    tiles: np.ndarray
    pool: np.ndarray
    extent: np.ndarray
    changed: np.ndarray
    changed_pieces: np.ndarray


@kernel
def _measure(
    rows: np.ndarray,
    first_row: int,
    rays: Rays,
    poses_cells: np.ndarray,
    cell_m: float,
    sensor_windows: np.ndarray,
    windows: np.ndarray,
    max_hit_cells: np.ndarray,
) -> None:
    """Find the windows of the sensors' cells and of all that the rays may read or write, and bound the cells hit."""
    for row in range(len(windows)):
        for axis, low, high in ((X, X0, X1), (Y, Y0, Y1)):
            sensor_windows[row, low] = windows[row, low] = math.floor(poses_cells[row, axis])
            sensor_windows[row, high] = windows[row, high] = windows[row, low] + 1

    directions, spans, hits = rays.directions, rays.spans, rays.hits
    for row in rows:
        reading = row - first_row
        cos, sin = math.cos(poses_cells[row, YAW]) / cell_m, math.sin(poses_cells[row, YAW]) / cell_m
        box = (0.0, 0.0, 0.0, 0.0)
        num_spans = rays.readings[reading].num_spans
        far_m = np.float32(0)
        for index in range(num_spans):
            span = spans[reading, index]
            far_m = max(far_m, span.far_m, span.next_far_m)
            if index + 1 < num_spans and spans[reading, index + 1].column == span.column:
                continue  # A wedge is measured once, after its last span.
            following = span.column + 1 if span.column + 1 < len(directions) else 0
            first_x, first_y = directions[span.column, X], directions[span.column, Y]
            second_x, second_y = directions[following, X], directions[following, Y]
            side_m = far_m * max_overshoot(abs(first_x * second_y - first_y * second_x))
            box = _widened(box, side_m * first_x, side_m * first_y, cos, sin)
            box = _widened(box, side_m * second_x, side_m * second_y, cos, sin)
            far_m = np.float32(0)
        for index in range(rays.readings[reading].num_hits):
            hit = hits[reading, index]
            box = _widened(box, np.float64(hit.start_x_m), np.float64(hit.start_y_m), cos, sin)
            box = _widened(box, np.float64(hit.end_x_m), np.float64(hit.end_y_m), cos, sin)
            max_hit_cells[row] += _num_steps(hit, cell_m) + 1
        windows[row, X0] += math.floor(box[X0]) - _MARGIN_CELLS
        windows[row, Y0] += math.floor(box[Y0]) - _MARGIN_CELLS
        windows[row, X1] += math.ceil(box[X1]) + _MARGIN_CELLS
        windows[row, Y1] += math.ceil(box[Y1]) + _MARGIN_CELLS


@inner_kernel
def _widened(
    box: tuple[float, float, float, float], ahead: float, left: float, cos: float, sin: float
) -> tuple[float, float, float, float]:
    """Return the box (x0, y0, x1, y1) widened to hold a point of the sensor's frame."""
    x, y = cos * ahead - sin * left, sin * ahead + cos * left
    return min(box[X0], x), min(box[Y0], y), max(box[X1], x), max(box[Y1], y)


@inner_kernel
def _num_steps(hit: Any, cell_m: float) -> int:
    """Return in how many steps a hit's segment is drawn."""
    length_m = max(abs(hit.end_x_m - hit.start_x_m), abs(hit.end_y_m - hit.start_y_m))
    return int(length_m * (_HIT_SAMPLES_PER_CELL / cell_m)) + 1


@kernel
def _add_rays(
    rows: np.ndarray,
    first_row: int,
    rays: Rays,
    poses_cells: np.ndarray,
    scale: Scale,
    grids: Sequence[np.ndarray],
    statuses: Sequence[np.ndarray],
    tiles: Sequence[np.ndarray],
    pools: Sequence[np.ndarray],
    last_tiles: np.ndarray,
    extents: np.ndarray,
    max_hit_cells: np.ndarray,
    changed: np.ndarray,
    changed_pieces: np.ndarray,
) -> None:
    """Count each row's hits, and then its spans, which spare the cells that have just been hit."""
    team_size = len(extents) // len(last_tiles)
    wedges = np.empty(len(rays.directions), WEDGE)
    for row in rows:
        reading = row - first_row
        x0, y0 = extents[row, X0], extents[row, Y0]
        x, y, yaw = poses_cells[row, X] - x0, poses_cells[row, Y] - y0, poses_cells[row, YAW]
        placement = Placement(x, y, math.cos(yaw), math.sin(yaw), extents[row, X1] - x0)
        cells = _Cells(
            grids[row], statuses[row].ravel(), tiles[row], pools[row], extents[row], changed[row], changed_pieces[row]
        )

        hit_cells = np.empty(max_hit_cells[row], _HIT_CELL)
        hit_cells = hit_cells[: _list_hit_cells(rays, reading, placement, scale, cells, hit_cells)]
        last_tiles[row // team_size] = _provide_slots(hit_cells, cells, last_tiles[row // team_size])
        # In a loop of their own, the wedges' divisions overlap with each other and with the loading of the slots.
        for column in range(len(wedges)):
            place_wedge(wedges[column], rays.directions, column, placement)
        _count_hits(rays, reading, scale, cells, hit_cells)
        _sweep_spans(rays, reading, wedges, scale, cells)
        for index in range(len(hit_cells)):
            _settle_hit(cells, as_signed(hit_cells[index].x), as_signed(hit_cells[index].y))


@inner_kernel
def _list_hit_cells(
    rays: Rays, reading: int, placement: Placement, scale: Scale, cells: _Cells, hit_cells: np.ndarray
) -> int:
    """List the cells under a reading's hits, and return their number. Their statuses and tiles are prefetched."""
    cos, sin = placement.cos / scale.cell_m, placement.sin / scale.cell_m
    num_hit = 0
    for takes_specks in (False, True):  # Specks come last, so that one cannot take the place of a full hit.
        for index in range(rays.readings[reading].num_hits):
            hit = rays.hits[reading, index]
            if hit.is_speck != takes_specks:
                continue
            num_steps = _num_steps(hit, scale.cell_m)
            start_x = placement.x + cos * hit.start_x_m - sin * hit.start_y_m
            start_y = placement.y + sin * hit.start_x_m + cos * hit.start_y_m
            ahead_m, left_m = (hit.end_x_m - hit.start_x_m) / num_steps, (hit.end_y_m - hit.start_y_m) / num_steps
            step_x, step_y = cos * ahead_m - sin * left_m, sin * ahead_m + cos * left_m
            # A long, thin hit is a level top. It leads away from the sensor to where rays are further apart.
            growth_m = (abs(ahead_m) + abs(left_m)) * rays.spacing_rad if hit.is_thin else 0.0
            size = size_of(hit.size_m)
            last_cell = -1
            for step in range(num_steps + 1):
                x, y = int(start_x + step * step_x), int(start_y + step * step_y)
                cell = y * placement.width + x
                if cell == last_cell:
                    continue
                last_cell = cell
                hit_cell = hit_cells[np.uint64(num_hit)]
                hit_cell.x, hit_cell.y = x, y
                hit_cell.hit = index
                hit_cell.size = size_of(hit.size_m + step * growth_m) if growth_m else size
                num_hit += 1
                prefetch(cells.status, cell)
                prefetch(cells.tiles, y // TILE_CELLS * cells.tiles.shape[1] + x // TILE_CELLS)
    return num_hit


@inner_kernel
def _provide_slots(hit_cells: np.ndarray, cells: _Cells, last_tile: int) -> int:
    """Hand out a tile for each of these cells that has none, and prefetch their slots. Return the new last tile."""
    for index in range(len(hit_cells)):
        x, y = as_signed(hit_cells[index].x), as_signed(hit_cells[index].y)
        if first_slot_of(cells.tiles, x, y) < SLOTS_PER_TILE:
            last_tile += 1
            cells.tiles[y // TILE_CELLS, x // TILE_CELLS] = last_tile
        prefetch(cells.pool, first_slot_of(cells.tiles, x, y))
    return last_tile


@inner_kernel
def _count_hits(rays: Rays, reading: int, scale: Scale, cells: _Cells, hit_cells: np.ndarray) -> None:
    """Raise the counts of the cells under a reading's hits, and mark those cells as hit."""
    sensor = Sensor(rays.is_planar, rays.spacing_rad, rays.readings[reading].height_m)
    index = 0
    while index < len(hit_cells):
        hit = hit_cells[index].hit
        mark = mark_of(rays.hits[reading, hit], sensor, scale)
        while index < len(hit_cells) and hit_cells[index].hit == hit:
            x, y = as_signed(hit_cells[index].x), as_signed(hit_cells[index].y)
            cells.status[np.uint64(y * cells.grid.shape[2] + x)] |= _IS_HIT
            count_hit(cells.pool, first_slot_of(cells.tiles, x, y), mark, as_signed(hit_cells[index].size))
            index += 1


@inner_kernel
def _sweep_spans(rays: Rays, reading: int, wedges: np.ndarray, scale: Scale, cells: _Cells) -> None:
    """Update each cell whose centre lies in a span, unless the span says nothing new about it."""
    views, blockers = rays.views[reading], rays.blockers[reading]
    sensor = Sensor(rays.is_planar, rays.spacing_rad, rays.readings[reading].height_m)
    status = cells.status
    cells_per_m = 1 / scale.cell_m
    for index in range(rays.readings[reading].num_spans):
        span = rays.spans[reading, index]
        column = as_signed(span.column)
        wedge = wedges[span.column]
        kind = as_signed(span.kind)
        settled = _with_ground(as_signed(0), kind)  # A cell that has these bits, and no counts, would not change.
        relevant_bits = settled | _HAS_COUNTS
        step, end_step = steps_between(wedge, span.near_m * cells_per_m, max(span.far_m, span.next_far_m) * cells_per_m)
        step = skip_steps(wedge, step, end_step, status, relevant_bits, settled)
        while step < end_step:
            first_across, end_across = cells_across(wedge, step)
            for across in range(first_across, end_across):
                cell = cell_at(wedge, step, across)
                state = as_signed(status[np.uint64(cell)])
                if state & relevant_bits == settled or state & _IS_HIT:
                    continue
                x, y, range_cells, share = position_in(wedge, step, across)
                range_m = range_cells * scale.cell_m
                if not span.near_m <= range_m < span.far_m + share * (span.next_far_m - span.far_m):
                    continue
                if state & _HAS_COUNTS:
                    first_slot = first_slot_of(cells.tiles, x, y)
                    position = Position(column, share, range_m, wedge.sin_width)
                    count_passing(cells.pool, first_slot, views, blockers, position, sensor, scale)
                    state = _with_counts(state, settle(cells.pool, first_slot))
                _store(cells, x, y, _with_ground(state, kind))
            step = skip_steps(wedge, step + 1, end_step, status, relevant_bits, settled)


@inner_kernel
def _settle_hit(cells: _Cells, x: int, y: int) -> None:
    """Give a cell that this frame has hit its new status."""
    state = cells.status[np.uint64(y * cells.grid.shape[2] + x)] & ~_IS_HIT
    _store(cells, x, y, _with_counts(state, settle(cells.pool, first_slot_of(cells.tiles, x, y))))


@inner_kernel
def _with_ground(state: int, kind: int) -> int:
    """Return a cell's status after a span of this kind."""
    if kind == CROSSED or (kind == BLIND and not state & _WAS_DARK):
        return state | _EXPLORED
    if kind == DARK:
        return state | _WAS_DARK
    if kind == FLOOR:
        return state & ~_IS_DROP | _EXPLORED | _FLOOR_SEEN
    if kind == DROP or (kind == DOUBTFUL_DROP and not state & _FLOOR_SEEN):
        return state & ~_FLOOR_SEEN | _EXPLORED | _IS_DROP
    return state


@inner_kernel
def _with_counts(state: int, highest_count: int) -> int:
    """Return a cell's status, given the highest of its counts."""
    state &= ~(_HAS_COUNTS | _IS_OBSTACLE)
    if highest_count >= OCCUPIED_COUNT:
        return state | _HAS_COUNTS | _IS_OBSTACLE | _EXPLORED
    return state | _HAS_COUNTS if highest_count else state


@inner_kernel
def _store(cells: _Cells, x: int, y: int, state: int) -> None:
    """Store a cell's new status. If its class has changed, write that to the grid, and note the change."""
    grid, status, _, _, extent, changed, changed_pieces = cells
    cell = np.uint64(y * grid.shape[2] + x)
    old_state = status[cell]
    status[cell] = state
    is_occupied = state & (_IS_OBSTACLE | _IS_DROP) != 0
    has_flipped = is_occupied != (old_state & (_IS_OBSTACLE | _IS_DROP) != 0)
    if has_flipped:
        grid[OBSERVED, np.uint64(y), np.uint64(x)] = CERTAIN if is_occupied else 0
    if has_flipped or (state ^ old_state) & _EXPLORED:
        grid[OBSERVED_EXPLORED, np.uint64(y), np.uint64(x)] = CERTAIN
        lattice_x, lattice_y = x + extent[X0], y + extent[Y0]
        changed[X0] = min(changed[X0], lattice_x)
        changed[Y0] = min(changed[Y0], lattice_y)
        changed[X1] = max(changed[X1], lattice_x + 1)
        changed[Y1] = max(changed[Y1], lattice_y + 1)
        mark_piece(changed_pieces, lattice_x, lattice_y)
