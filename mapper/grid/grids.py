"""Allocentric grids, with several layers of bytes, that grow as the robots travel.

Observations and predictions each have a pair of layers: the probabilities that a cell is occupied and that it is
explored, scaled to 255. The two pairs are never mixed, so that a prediction cannot overrule what was observed.
"""

from __future__ import annotations

import math

import cv2
import numpy as np

from mapper.errors import InputError
from mapper.frames import (
    EXPLORED_CHANNEL,
    HIGH_CORNER,
    LOW_CORNER,
    NUM_CHANNELS,
    X0,
    X1,
    Y0,
    Y1,
    crop_to_window,
    intersect_windows,
    join_windows,
    window_origin,
)
from mapper.grid.occupancy import FREE, OCCUPIED, PREDICTED_FREE, PREDICTED_OCCUPIED, OccupancyMap
from mapper.grid.pieces import PIECE_CELLS
from mapper.kernels import Ragged, as_signed, inner_kernel, kernel, prefetch
from mapper.teams import team_of

#: The layer of observed occupancy, which begins the pair of observed layers.
OBSERVED = 0
OBSERVED_EXPLORED = OBSERVED + EXPLORED_CHANNEL
#: The layer of predicted occupancy, which begins the pair of predicted layers.
ANTICIPATED = 2
ANTICIPATED_EXPLORED = ANTICIPATED + EXPLORED_CHANNEL
#: The layer of the cells that a robot has driven over.
VISITED = 4
#: The layer of the cells that a robot has bumped into.
BUMPED = 5
#: The number of layers in a grid without object classes.
LAYERS = 6

# A grid with object classes has these further layers.
#: The label of the likeliest class, or 0.
OBJECT = 6
#: How many classes have any sightings in the cell.
CLASSES_PRESENT = 7
#: The sightings of the class with label 1. The other classes follow.
FIRST_CLASS = 8

#: The value of a layer where its probability is 1.
CERTAIN = 255
#: A value of the ANTICIPATED_EXPLORED layer, below every threshold: the cell has been inside an egocentric map.
SWEPT = 1

#: Grids grow in steps of this many cells, which divide evenly into the planner's coarser cells.
CHUNK_CELLS = 120
MAX_CELLS = 150_000_000
_SPARE_CELLS = CHUNK_CELLS // 4


class Grids:
    """A batch of layered grids, each in its robot's episode frame. They start empty.

    Args:
        rows: The number of robots in the batch.
        cell_m: The side of a cell.
        threshold: The probability from which a cell counts as occupied or explored.
        classes: The number of object classes, or 0 for no semantic layers.
        sharing: Teams of this many consecutive rows share one grid.
        has_predictions: Whether the ANTICIPATED layers are in use from the start.

    Attributes:
        layers: Each row's grid, uint8 [layer, y, x].
        extents: The window [row, 4] that each grid's array covers.
        written: The window [row, 4] within that extent that has been written to.
        level: The threshold as a layer's value. A layer counts as true from this value on.
        prediction_layer: The pair of layers from which kernels read predictions. While there are none, the observed
            pair stands in. That changes no result, since observations overrule predictions, and it is faster, since
            that pair is in the processor's cache anyway.
    """

    def __init__(
        self,
        rows: int,
        cell_m: float,
        threshold: float = 0.6,
        classes: int = 0,
        sharing: int = 1,
        has_predictions: bool = True,
    ) -> None:
        self.cell_m = cell_m
        self.classes = classes
        self.sharing = sharing
        self.prediction_layer = ANTICIPATED if has_predictions else OBSERVED
        self.level = round(CERTAIN * threshold)
        num_layers = FIRST_CLASS + classes if classes else LAYERS
        self.layers = Ragged(rows, np.zeros((num_layers, 0, 0), np.uint8))
        self.extents = np.zeros((rows, 4), np.int64)
        self.written = np.zeros((rows, 4), np.int64)

    def clear(self, rows: np.ndarray) -> None:
        """Empty the grids of `rows`, and free their memory."""
        for row in rows:
            self.layers[row] = self.layers[row][:, :0, :0].copy()
        self.extents[rows] = 0
        self.written[rows] = 0

    def take_row(self, row: int, source: Grids, source_row: int) -> None:
        """Give a row, which shares its grid with no other, the grid of a row of another batch. Nothing is copied."""
        self.layers[row] = source.layers[source_row]
        self.extents[row] = source.extents[source_row]
        self.written[row] = source.written[source_row]

    def make_room(self, rows: np.ndarray, windows: np.ndarray) -> None:
        """Grow the grids of `rows` to hold their `windows` [batch, 4], and count those windows as written.

        A grid that grows is a new array, so views and array indices from before this call are no longer valid.
        """
        if self.sharing > 1:
            windows = self._join_within_teams(windows)
        if _widen_within_extents(rows, self.written, self.extents, windows):
            return
        for row in rows.tolist():
            x0, y0, x1, y1 = self.extents[row].tolist()
            left, bottom, right, top = windows[row].tolist()
            is_outgrown = x0 == x1 or left < x0 or bottom < y0 or right > x1 or top > y1
            if is_outgrown and row % self.sharing == 0:
                written = windows[row] if x0 == x1 else join_windows(self.written[row], windows[row])
                self._grow(row, written)
                self.written[team_of(row, self.sharing)] = written

    def part(self, row: int, window: np.ndarray) -> np.ndarray:
        """Return a view [layer, y, x] of a window that lies within a row's extent."""
        return crop_to_window(self.layers[row], self.extents[row], window)

    def merge(self, robot_grids: Grids, windows: np.ndarray, rows: np.ndarray) -> None:
        """Set the `windows` [batch, 4] of `rows` to the maximum over the separate grids of their teams' robots."""
        self.make_room(rows, windows)
        for row in rows:
            self.part(row, windows[row])[:] = 0
            team = team_of(row, self.sharing)
            for member in range(team.start, team.stop):
                overlap = intersect_windows(robot_grids.written[member], windows[row])
                if (overlap[LOW_CORNER] < overlap[HIGH_CORNER]).all():
                    merged = self.part(row, overlap)
                    np.maximum(merged, robot_grids.part(member, overlap), out=merged)

    def objects(self, row: int, window: np.ndarray | None = None) -> OccupancyMap:
        """Return a map whose cells hold the label of the likeliest object class, or 0.

        It covers `window`, or by default all that has been written.
        """
        if window is None:
            window = self.written[row]
        labels = self.part(row, window)[OBJECT].copy()
        return OccupancyMap(labels, self.cell_m, window_origin(window, self.cell_m))

    def snapshot(self, row: int) -> OccupancyMap:
        """Return a copy of a row's map as it stands, with one class for each cell.

        Contact overrules observations, and observations overrule predictions.
        """
        window = self.written[row]
        layers = self.part(row, window)
        bits = np.zeros(layers.shape[1:], np.uint8)
        for layer in reversed(range(LAYERS)):
            bits += bits
            bits += (layers[layer] >= self.level).view(np.uint8)
        cells = cv2.LUT(bits, _classes_by_bits()) if bits.size else bits
        return OccupancyMap(cells, self.cell_m, window_origin(window, self.cell_m))

    def _join_within_teams(self, windows: np.ndarray) -> np.ndarray:
        """Return, for each row, the smallest window that holds those of its whole team."""
        by_team = windows.reshape(-1, self.sharing, 4)
        low = by_team[..., LOW_CORNER].min(axis=1)
        high = by_team[..., HIGH_CORNER].max(axis=1)
        return np.hstack([low, high]).repeat(self.sharing, axis=0)

    def _grow(self, row: int, window: np.ndarray) -> None:
        """Replace the grid of a row's team by one that is large enough for `window`."""
        extent = extent_for(window, self.cell_m)
        team = team_of(row, self.sharing)
        self.layers.share(team, padded_to_extent(self.layers[row], self.extents[row], extent))
        self.extents[team] = extent


def _classes_by_bits() -> np.ndarray:
    """Return a cell's class for each byte, whose bits say which of the cell's layers count as true."""
    is_set = np.unpackbits(np.arange(256, dtype=np.uint8)[None], axis=0, bitorder="little").view(bool)
    classes = np.zeros(256, np.uint8)
    classes[is_set[ANTICIPATED_EXPLORED]] = PREDICTED_FREE
    classes[is_set[ANTICIPATED_EXPLORED] & is_set[ANTICIPATED]] = PREDICTED_OCCUPIED
    classes[is_set[OBSERVED_EXPLORED]] = FREE
    classes[is_set[OBSERVED_EXPLORED] & is_set[OBSERVED]] = OCCUPIED
    classes[is_set[VISITED]] = FREE
    classes[is_set[BUMPED]] = OCCUPIED
    return classes


@inner_kernel
def prefetch_piece(grid: np.ndarray, prediction_layer: int, beside: np.ndarray, x: np.uint64, y: np.uint64) -> None:
    """Prefetch the piece that begins at (x, y), in the layers that decide a cell's class and in `beside` [y, x]."""
    first_cell = as_signed(y) * grid.shape[2] + as_signed(x)
    for cell in (first_cell, first_cell + PIECE_CELLS - 1):
        prefetch(beside, cell)
        for layer in range(LAYERS):
            if layer < prediction_layer + NUM_CHANNELS or layer >= VISITED:
                prefetch(grid, layer * beside.size + cell)


def extent_for(window: np.ndarray, cell_m: float) -> np.ndarray:
    """Return a window of whole chunks that holds `window` with some room to spare.

    Raises:
        InputError: If it would have more than MAX_CELLS cells.
    """
    low_chunks = (window[LOW_CORNER] - _SPARE_CELLS) // CHUNK_CELLS
    high_chunks = (window[HIGH_CORNER] + _SPARE_CELLS + CHUNK_CELLS - 1) // CHUNK_CELLS
    extent = CHUNK_CELLS * np.concatenate([low_chunks, high_chunks])
    width, height = (extent[HIGH_CORNER] - extent[LOW_CORNER]).astype(float)
    if width * height > MAX_CELLS:
        raise InputError(
            f"The poses span {width * cell_m:,.0f} × {height * cell_m:,.0f} m, more than the {MAX_CELLS:,} cells "
            "that a map may have. Are they in metres?"
        )
    return extent


def rows_that_differ(extents: np.ndarray, other_extents: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return those of `rows` whose two extents [batch, 4] differ, as they do for an array that lags behind its grid."""
    if extents.tobytes() == other_extents.tobytes():  # This is so at most steps, and is far quicker to find out.
        return rows[:0]
    return rows[(extents != other_extents).any(axis=1)[rows]]


def padded_to_extent(array: np.ndarray, old_extent: np.ndarray, new_extent: np.ndarray) -> np.ndarray:
    """Return an array [..., y, x] over the window `old_extent`, padded with zeros to the larger `new_extent`."""
    width, height = new_extent[HIGH_CORNER] - new_extent[LOW_CORNER]
    shape = (*array.shape[:-2], height, width)
    if not array.size:
        return np.zeros(shape, array.dtype)
    x0, y0, x1, y1 = (old_extent - new_extent[[X0, Y0, X0, Y0]]).tolist()
    if 2 * array.size < math.prod(shape):
        grown = np.zeros(shape, array.dtype)  # In a vast array, these take up no memory until they are written.
    else:
        grown = np.empty(shape, array.dtype)
        grown[..., :y0, :] = grown[..., y1:, :] = grown[..., y0:y1, :x0] = grown[..., y0:y1, x1:] = 0
    grown[..., y0:y1, x0:x1] = array
    return grown


@kernel
def _widen_within_extents(rows: np.ndarray, written: np.ndarray, extents: np.ndarray, windows: np.ndarray) -> bool:
    """Join into `written` those `windows` of `rows` that their extents hold, and return whether that was all."""
    all_fit = True
    for row in rows:
        fits = extents[row, X0] < extents[row, X1]
        for low, high in ((X0, X1), (Y0, Y1)):
            fits &= extents[row, low] <= windows[row, low] and windows[row, high] <= extents[row, high]
        if fits:
            for low, high in ((X0, X1), (Y0, Y1)):
                written[row, low] = min(written[row, low], windows[row, low])
                written[row, high] = max(written[row, high], windows[row, high])
        all_fit &= fits
    return all_fit
