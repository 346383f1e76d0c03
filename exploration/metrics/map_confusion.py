"""Counts of the scene's cells, by the class that a map claims for each and by what it truly is.

A cell of the scene takes the class of the map's cell that holds its centre. All that lies outside the scene is solid.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from exploration.envs.records import Truth
from exploration.rollout.loop import StepContext
from exploration.sim.layout import Layout
from exploration.sim.scene import CELL_M
from mapper.grid.grids import BUMPED, OBSERVED, PIECE_CELLS, VISITED, fetch_layers, regrown
from mapper.grid.occupancy import FREE, OCCUPIED, PREDICTED_FREE, UNKNOWN, OccupancyMap
from mapper.kernels import LINES_AHEAD, Ragged, fetch_line, inline_kernel, kernel, parallel_for
from mapper.teams import team_of

#: The true kinds are FREE and OCCUPIED in the layout; beyond it, UNKNOWN for floor and this for the rest.
SOLID = 3
_NUDGE = 1e-6  # so that rounding does not decide where a centre on a border belongs
_FURTHEST_CELL = 2**15 - 1


def true_kinds(layout: Layout) -> np.ndarray:
    cells = layout.map.cells
    return cells + ((cells == UNKNOWN) & (layout.scene.height_cm > 0)).view(np.uint8) * np.uint8(SOLID)


def confusion_matrix(made: OccupancyMap, layout: Layout) -> np.ndarray:
    """[claimed class, true kind], for a map in the frame of the scene's grid."""
    tally = _unclaimed(layout)
    _tally_map(made.cells, true_kinds(layout), made.origin, made.cell_m, tally)
    return tally


def right_m2(tally: np.ndarray) -> np.ndarray:
    return (tally[..., FREE, FREE] + tally[..., OCCUPIED, OCCUPIED]) * CELL_M**2


class MapTracker:
    """Keeps each row's tally up to date, from the cells that changed. A team's is the sum of its rows'."""

    def __init__(self, rows: int) -> None:
        self.tallies = np.zeros((rows, 3, 4), np.int64)
        self._classes, self._kinds = (Ragged(rows, np.zeros((0, 0), np.uint8)) for _ in range(2))
        self._extents = np.zeros((rows, 4), np.int64)
        self._changes, self._change_counts = np.zeros((rows, 0, 3), np.int16), np.zeros(rows, np.int64)

    def begin(self, truth: Truth, rows: np.ndarray) -> None:
        for row in rows:
            self._classes[row], self._kinds[row] = np.zeros((0, 0), np.uint8), true_kinds(truth.layouts[row])
            self.tallies[row], self._extents[row] = _unclaimed(truth.layouts[row]), 0
            self.tallies[row] *= row % truth.team_size == 0

    def follow(self, context: StepContext) -> None:
        assert context.state.maps is not None
        assert context.perceived is not None
        grids, rows = context.state.maps.merged, context.rows
        for row in context.truth.leaders(rows[(grids.extents != self._extents).any(axis=1)[rows]]):
            team = team_of(row, grids.sharing)
            self._classes.share(team, regrown(self._classes[row], self._extents[row], grids.extents[row]))
            self._extents[team] = grids.extents[row]
        windows = context.perceived.windows
        most = int(((windows[rows, 2:] - windows[rows, :2]).max() * grids.cell_m / CELL_M + 2) ** 2)
        if most > self._changes.shape[1]:
            self._changes = np.zeros((len(windows), most, 3), np.int16)
        maps = (grids.layers.packed, grids.extents, windows, context.truth.starts, grids.cell_m)
        own = (self._classes.packed, self._kinds.packed, self.tallies, self._changes, self._change_counts)
        parallel_for(_follow, rows, *maps, grids.level, grids.prediction_layer, *own, together=grids.sharing)

    def changes(self, row: int) -> np.ndarray:
        """The scene's cells that the last `follow` gave another class, [cell, (x, y, class)]."""
        return self._changes[row, : self._change_counts[row]].copy()


def _unclaimed(layout: Layout) -> np.ndarray:
    tally = np.zeros((3, 4), np.int64)
    tally[UNKNOWN, [FREE, OCCUPIED]] = layout.explorable_cells, np.count_nonzero(layout.map.cells == OCCUPIED)
    return tally


@kernel
def _tally_map(classes: np.ndarray, kinds: np.ndarray, origin: np.ndarray, cell_m: float, tally: np.ndarray) -> None:
    frame, nowhere = _frame(origin, cell_m), np.zeros((0, 3), np.int16)
    for y in range(classes.shape[0]):
        for x in range(classes.shape[1]):
            if classes[y, x] != UNKNOWN:
                _reclassify(x, y, UNKNOWN, classes[y, x], frame, kinds, tally, nowhere, 0)


@kernel
def _follow(
    rows: np.ndarray,
    grids: Sequence[np.ndarray],
    extents: np.ndarray,
    windows: np.ndarray,
    starts: np.ndarray,
    cell_m: float,
    level: int,
    prediction_layer: int,
    all_classes: Sequence[np.ndarray],
    all_kinds: Sequence[np.ndarray],
    tallies: np.ndarray,
    all_changes: np.ndarray,
    change_counts: np.ndarray,
) -> None:
    full, line, width = np.uint8(level), np.empty(PIECE_CELLS, np.uint8), np.uint64(PIECE_CELLS)
    for row in rows:
        grid, classes, kinds, frame = grids[row], all_classes[row], all_kinds[row], _frame(starts[row], cell_m)
        (x0, y0, x1, y1), tally, changes, count = windows[row], tallies[row], all_changes[row], 0
        pieces = (x1 - x0 - 1) // PIECE_CELLS + 1
        for piece in range((y1 - y0) * pieces):
            down, across = divmod(np.uint32(piece), np.uint32(pieces))
            y, x = y0 + np.int64(down), min(x0 + np.int64(across) * PIECE_CELLS, extents[row, 2] - PIECE_CELLS)
            v, first, changed = np.uint64(y - extents[row, 1]), np.uint64(x - extents[row, 0]), False
            if not across:
                ahead, left = y - extents[row, 1] + LINES_AHEAD, x0 - extents[row, 0]
                fetch_layers(grid, prediction_layer, ahead, left, left + pieces * PIECE_CELLS)
                fetch_line(classes, 0, 1, ahead, left, left + pieces * PIECE_CELLS)
            for i in range(width):  # `Grids.snapshot`, free of branches so that it is vectorised
                u = first + i
                guess = np.uint8(
                    (grid[prediction_layer + 1, v, u] >= full)
                    * (PREDICTED_FREE + (grid[prediction_layer, v, u] >= full))
                )
                sight = np.uint8(FREE + (grid[OBSERVED, v, u] >= full))
                seen = sight if grid[OBSERVED + 1, v, u] >= full else guess
                walked = np.uint8(FREE) if grid[VISITED, v, u] >= full else seen
                line[i] = np.uint8(OCCUPIED) if grid[BUMPED, v, u] >= full else walked
                changed |= line[i] != classes[v, u]
            for i in range(width if changed else np.uint64(0)):
                old = classes[v, first + i]
                if line[i] != old:
                    classes[v, first + i] = line[i]
                    count = _reclassify(x + np.int64(i), y, old, line[i], frame, kinds, tally, changes, count)
        change_counts[row] = count


@kernel
def _frame(origin: np.ndarray, cell_m: float) -> tuple[float, ...]:
    """A map's corner and the side of its cells, in the scene's cells, and the cosine and sine of its yaw."""
    return origin[0] / CELL_M, origin[1] / CELL_M, cell_m / CELL_M, np.cos(origin[2]), np.sin(origin[2])


@inline_kernel
def _reclassify(
    x: int,
    y: int,
    old: int,
    new: int,
    frame: tuple[float, ...],
    kinds: np.ndarray,
    tally: np.ndarray,
    changes: np.ndarray,
    count: int,
) -> int:
    """Move the scene's cells under one of the map's, and list them after `count` others. Returns the new count."""
    left, bottom, side, cos, sin = frame
    centre_x = left + side * (cos * (x + 0.5) - sin * (y + 0.5)) - 0.5
    centre_y = bottom + side * (sin * (x + 0.5) + cos * (y + 0.5)) - 0.5
    reach = side * ((abs(cos) + abs(sin)) / 2 + 2 * _NUDGE)
    for scene_y in range(int(np.ceil(centre_y - reach)), int(np.floor(centre_y + reach)) + 1):
        for scene_x in range(int(np.ceil(centre_x - reach)), int(np.floor(centre_x + reach)) + 1):
            dx, dy = scene_x + 0.5 - left, scene_y + 0.5 - bottom
            along, across = cos * dx + sin * dy + _NUDGE, cos * dy - sin * dx + _NUDGE
            if x * side <= along < (x + 1) * side and y * side <= across < (y + 1) * side:
                inside = 0 <= scene_y < kinds.shape[0] and 0 <= scene_x < kinds.shape[1]
                kind = kinds[np.uint64(scene_y), np.uint64(scene_x)] if inside else SOLID
                tally[old - 2 * (old >= PREDICTED_FREE), kind] -= 1
                tally[new - 2 * (new >= PREDICTED_FREE), kind] += 1
                if count < len(changes) and max(abs(scene_x), abs(scene_y)) <= _FURTHEST_CELL:
                    changes[count, 0], changes[count, 1], changes[count, 2] = scene_x, scene_y, new
                    count += 1
    return count
