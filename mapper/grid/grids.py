"""Allocentric grids that grow as the robots travel."""

from __future__ import annotations

import numpy as np

from mapper.errors import InputError
from mapper.grid import occupancy
from mapper.grid.occupancy import OccupancyMap
from mapper.kernels import Ragged, fetch_line, inline_kernel, kernel
from mapper.teams import team_of

# The layers. Observations and guesses are (occupied, explored) pairs of probabilities, scaled to 255. They are never
# mixed, so that a guess cannot overrule what was seen.
OBSERVED, ANTICIPATED, VISITED, BUMPED = 0, 2, 4, 5
LAYERS = 6
#: In the guesses' `explored` layer, and below every threshold: the cell has been in an egocentric window.
SWEPT = 1
# A grid with classes goes on: the label of the likeliest, how many have any evidence, and a channel for each.
OBJECT, CLASSES_PRESENT, FIRST_CLASS = 6, 7, 8

CHUNK_CELLS = 120  # grids grow by this much; it divides evenly into the planner's coarser cells
PIECE_CELLS = 32  # kernels look for changes in pieces of a line; with a fixed length, they are vectorised whole
MAX_CELLS = 150_000_000


class Grids:
    """A batch of grids, uint8 [layer, y, x], each in its robot's episode frame. Teams of `sharing` rows share one."""

    def __init__(
        self, rows: int, cell_m: float, threshold: float = 0.6, classes: int = 0, sharing: int = 1, guesses: bool = True
    ) -> None:
        self.cell_m, self.classes, self.sharing = cell_m, classes, sharing
        #: Where kernels read guesses. While there are none, what was seen stands in: it overrules itself, and is in
        #: the cache anyway.
        self.prediction_layer = ANTICIPATED if guesses else OBSERVED
        #: A layer's value counts as true from this level on.
        self.level = round(255 * threshold)
        self.layers = Ragged(rows, np.zeros((FIRST_CLASS + classes if classes else LAYERS, 0, 0), np.uint8))
        #: The window that each grid holds, and the part of it that has been written to.
        self.extents = np.zeros((rows, 4), np.int64)
        self.written = np.zeros((rows, 4), np.int64)

    def clear(self, rows: np.ndarray) -> None:
        for row in rows:
            self.layers[row] = self.layers[row][:, :0, :0].copy()
        self.extents[rows] = self.written[rows] = 0

    def make_room(self, rows: np.ndarray, windows: np.ndarray) -> None:
        """Grow the grids of `rows` to hold their `windows` [batch, 4]. No array index survives this call."""
        if self.sharing > 1:
            by_team = windows.reshape(-1, self.sharing, 4)
            windows = np.hstack([by_team[..., :2].min(axis=1), by_team[..., 2:].max(axis=1)]).repeat(self.sharing, 0)
        written, outgrown = _widened(rows, self.written, self.extents, windows)
        for row in outgrown.tolist():
            if row % self.sharing == 0:
                self._grow(row, written[row])
        self.written[:] = written

    def part(self, row: int, window: np.ndarray) -> np.ndarray:
        """A view of a window that the grid holds."""
        x0, y0, x1, y1 = window - self.extents[row, [0, 1, 0, 1]]
        return self.layers[row][:, y0:y1, x0:x1]

    def merge(self, own: Grids, windows: np.ndarray, rows: np.ndarray) -> None:
        """Within the `windows` of `rows`, take the highest values of their teams' `own` grids."""
        self.make_room(rows, windows)
        for row in rows:
            self.part(row, windows[row])[:], team = 0, team_of(row, self.sharing)
            for held, mate in zip(own.written[team], range(team.start, team.stop)):
                both = np.concatenate([np.maximum(held, windows[row])[:2], np.minimum(held, windows[row])[2:]])
                if (both[:2] < both[2:]).all():
                    np.maximum(part := self.part(row, both), own.part(mate, both), out=part)

    def objects(self, row: int, window: np.ndarray | None = None) -> OccupancyMap:
        """A map whose cells hold the label of the likeliest class, or 0."""
        window = self.written[row] if window is None else window
        origin = np.array([*window[:2] * self.cell_m, 0.0])
        return OccupancyMap(self.part(row, window)[OBJECT].copy(), self.cell_m, origin)

    def snapshot(self, row: int) -> OccupancyMap:
        """The map as it stands. Touch overrules sight, and sight a guess."""
        window = self.written[row]
        true = self.part(row, window)[:LAYERS] >= self.level
        cells = true[ANTICIPATED + 1] * (true[ANTICIPATED] + np.uint8(occupancy.PREDICTED_FREE))
        np.copyto(cells, true[OBSERVED] + np.uint8(occupancy.FREE), where=true[OBSERVED + 1])
        cells[true[VISITED]] = occupancy.FREE
        cells[true[BUMPED]] = occupancy.OCCUPIED
        return OccupancyMap(cells, self.cell_m, np.array([*window[:2] * self.cell_m, 0.0]))

    def _grow(self, row: int, window: np.ndarray) -> None:
        extent, team = extent_for(window, self.cell_m), team_of(row, self.sharing)
        self.layers.share(team, regrown(self.layers[row], self.extents[row], extent))
        self.extents[team] = extent


@inline_kernel
def fetch_layers(grid: np.ndarray, prediction_layer: int, y: int, x0: int, x1: int) -> None:
    """`fetch_line` for all that decides a cell's class."""
    fetch_line(grid, OBSERVED, prediction_layer + 2, y, x0, x1)
    fetch_line(grid, VISITED, LAYERS, y, x0, x1)


@kernel
def _widened(
    rows: np.ndarray, written: np.ndarray, extents: np.ndarray, windows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`written` joined with the `windows` of `rows`, and the rows whose extents do not hold that."""
    joined, outgrown = written.copy(), np.zeros(len(written), np.bool_)
    for row in rows:
        before = windows if extents[row, 0] == extents[row, 2] else written
        for low, high in ((0, 2), (1, 3)):
            joined[row, low] = min(before[row, low], windows[row, low])
            joined[row, high] = max(before[row, high], windows[row, high])
            outgrown[row] |= joined[row, low] < extents[row, low] or joined[row, high] > extents[row, high]
    return joined, np.flatnonzero(outgrown)


def extent_for(window: np.ndarray, cell_m: float) -> np.ndarray:
    """Whole chunks that hold a window with room to spare."""
    spare = CHUNK_CELLS // 4
    extent = CHUNK_CELLS * np.concatenate(
        [(window[:2] - spare) // CHUNK_CELLS, -(-(window[2:] + spare) // CHUNK_CELLS)]
    )
    width, height = (extent[2:] - extent[:2]).astype(float)
    if width * height > MAX_CELLS:
        raise InputError(
            f"The poses span {width * cell_m:,.0f} × {height * cell_m:,.0f} m, more than the {MAX_CELLS:,} cells "
            "that a map may have. Are they in metres?"
        )
    return extent


def regrown(array: np.ndarray, old_extent: np.ndarray, new_extent: np.ndarray) -> np.ndarray:
    """An array [..., y, x] over one window, copied into zeros over a window that holds it."""
    grown = np.zeros((*array.shape[:-2], new_extent[3] - new_extent[1], new_extent[2] - new_extent[0]), array.dtype)
    if array.size:
        x0, y0, x1, y1 = old_extent - new_extent[[0, 1, 0, 1]]
        grown[..., y0:y1, x0:x1] = array
    return grown
