"""Drawing one frame's rays as an egocentric map, which shows what the mapper took from that frame."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from mapper.frames import X, Y, ego_cell_centres, wrap
from mapper.grid.occupancy import FREE, OCCUPIED, UNKNOWN
from mapper.kernels import inner_kernel, kernel
from mapper.sensors.interface import RangeProjector
from mapper.sensors.rays import BLIND, CROSSED, DOUBTFUL_DROP, DROP, FLOOR, Rays

_HIT_SAMPLES_PER_CELL = 2


class _PolarTable(NamedTuple):
    """Where the cells of an egocentric map lie in a polar map [wedge, ring], whose rings are one cell wide.

    Attributes:
        places: Each cell's flat index [cells, cells] in the polar map. Cells out of view lie in one further wedge.
        num_rings: The polar map's second dimension.
        cell_m: The side of a cell.
        sensor_row: How many cells the sensor is below the map's top edge.
    """

    places: np.ndarray
    num_rings: int
    cell_m: float
    sensor_row: float


def draw_rays(readings: Iterable[Rays], rows: np.ndarray, projector: RangeProjector) -> np.ndarray:
    """Return UNKNOWN, FREE or OCCUPIED for each cell of the egocentric maps of `rows`, [robot, cells, cells].

    Args:
        readings: The rays of each of the robots' sensors.
        rows: The robots' rows in the batch.
        projector: Its egocentric maps have the size and the place that these are to have.
    """
    classes = np.zeros((len(rows), projector.cells, projector.cells), np.uint8)
    for rays in readings:
        table = _polar_table(rays.directions.tobytes(), projector.cells, projector.cell_m, projector.behind_m)
        _draw_rays(rows, rays, table, classes)
    return classes


@functools.cache
def _polar_table(direction_bytes: bytes, cells: int, cell_m: float, behind_m: float) -> _PolarTable:
    """Return the table for a sensor's `Rays.directions`, which come as bytes so that they can be the cache's key."""
    directions = np.frombuffer(direction_bytes).reshape(-1, 2)
    column_bearings = np.arctan2(directions[:, Y], directions[:, X])
    turns = wrap(np.roll(column_bearings, -1) - column_bearings)
    right_edges = wrap(column_bearings + np.minimum(turns, 0))
    # Unless the columns go all the way round, the turn from the last to the first leads back across the others.
    wedges = np.flatnonzero(np.sign(turns) == np.sign(turns[0]))
    wedges = wedges[np.argsort(right_edges[wedges])]

    centres_m = ego_cell_centres(cells, cell_m) - [behind_m, 0]
    bearings = np.arctan2(centres_m[..., Y], centres_m[..., X])
    wedge_of_cell = wedges[np.searchsorted(right_edges[wedges], bearings, side="right") - 1]
    is_in_view = (bearings - right_edges[wedge_of_cell]) % (2 * np.pi) <= np.abs(turns[wedge_of_cell])
    rings = (np.linalg.norm(centres_m, axis=-1) / cell_m).astype(np.int64)
    num_rings = int(rings.max()) + 1
    places = np.where(is_in_view, wedge_of_cell, len(directions)) * num_rings + rings
    return _PolarTable(places.astype(np.uint32), num_rings, float(cell_m), float(cells - behind_m / cell_m))


@kernel
def _draw_rays(rows: np.ndarray, rays: Rays, table: _PolarTable, all_classes: np.ndarray) -> None:
    """Add one sensor's spans and hits to the classes [robot, cells, cells]. OCCUPIED overrules FREE."""
    places, num_rings, cell_m, _ = table
    polar_map = np.empty((len(rays.directions) + 1) * num_rings, np.uint8)
    for robot, row in enumerate(rows):
        polar_map[:] = UNKNOWN
        for index in range(rays.readings[row].num_spans):
            span = rays.spans[row, index]
            is_free = span.kind == FLOOR or span.kind == CROSSED or span.kind == BLIND
            if is_free or span.kind == DROP or span.kind == DOUBTFUL_DROP:
                first_ring = int(span.near_m / cell_m + 0.5)
                end_ring = min(int((span.far_m + span.next_far_m) / 2 / cell_m + 0.5), num_rings)
                wedge_start = span.column * num_rings
                for place in range(np.uint64(wedge_start + first_ring), np.uint64(wedge_start + end_ring)):
                    polar_map[place] = FREE if is_free else OCCUPIED

        classes = all_classes[robot]
        for y in range(np.uint64(len(places))):
            for x in range(np.uint64(len(places))):
                classes[y, x] = max(classes[y, x], polar_map[places[y, x]])
        for index in range(rays.readings[row].num_hits):
            _draw_hit(rays.hits[row, index], table, classes)


@inner_kernel
def _draw_hit(hit: Any, table: _PolarTable, classes: np.ndarray) -> None:
    cells = len(classes)
    start_y, start_x = table.sensor_row - hit.start_x_m / table.cell_m, cells / 2 - hit.start_y_m / table.cell_m
    down, right = (hit.start_x_m - hit.end_x_m) / table.cell_m, (hit.start_y_m - hit.end_y_m) / table.cell_m
    num_steps = int(max(abs(down), abs(right)) * _HIT_SAMPLES_PER_CELL) + 1
    for step in range(num_steps + 1):
        y, x = start_y + down * step / num_steps, start_x + right * step / num_steps
        if 0 <= y < cells and 0 <= x < cells:
            classes[np.uint64(y), np.uint64(x)] = OCCUPIED
