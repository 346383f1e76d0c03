"""Map completion: predicting unobserved cells from the map so far, instead of from a single frame.

The network reads a square *tile* of the map, and gives each cell three probabilities: free, wall surface and wall
interior. A cell is added to the map when the expected score of doing so is positive.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import torch

from mapper.completion.network import FREE_LOGIT, OCCUPIED_LOGIT, CompletionNetwork
from mapper.completion.tiles import tile_around
from mapper.devices import to_device
from mapper.frames import HIGH_CORNER, LOW_CORNER, X0, X1, Y0, Y1, YAW, X, Y, intersect_windows, poses_in_cells
from mapper.grid.grids import ANTICIPATED, ANTICIPATED_EXPLORED, CERTAIN, OBSERVED_EXPLORED, SWEPT, Grids
from mapper.kernels import inline_kernel, kernel

#: Larger batches would lose more time on fresh memory than they save.
TILES_PER_BATCH = 12
# A view also bears on the predictions around it. They are renewed within a tile's side divided by this.
_MARGINS_PER_TILE = 16
# Predicting a wall in a wall's interior is neither right nor wrong. Without a cost, predicted walls would swell.
_INTERIOR_COST = 0.25


@dataclass(frozen=True)
class Completer:
    """Predicts the cells that have been inside an egocentric map but were not observed.

    A later prediction replaces or withdraws an earlier one, so no fusion is needed.

    Attributes:
        network: Maps a batch of tiles to the log odds of their cells.
        tile_cells: The side of a tile, which is a multiple of the network's patch.
        caution: The cost of a wrong prediction, where a right one gains 1.
    """

    network: CompletionNetwork
    tile_cells: int
    caution: float

    def exceeds_tile(self, windows: np.ndarray) -> np.ndarray:
        """Return which of some windows [n, 4] are wider or higher than a tile."""
        sizes = windows[:, HIGH_CORNER] - windows[:, LOW_CORNER]
        return sizes.max(axis=1) > self.tile_cells

    def complete(self, grids: Grids, swept: np.ndarray, rows: np.ndarray, device: torch.device | str) -> np.ndarray:
        """Write predictions into the ANTICIPATED layers, in and around the swept windows.

        Args:
            grids: The grids to read and write.
            swept: The window [batch, 4] around each row's egocentric maps since its last completion.
            rows: The rows of the batch to work on.
            device: Where the network runs.

        Returns:
            The windows [len(rows), 4] in which cells may have changed.
        """
        margin = self.tile_cells // _MARGINS_PER_TILE
        windows = intersect_windows(swept[rows] + [-margin, -margin, margin, margin], grids.written[rows])
        centres_m = (swept[:, LOW_CORNER] + swept[:, HIGH_CORNER]) * grids.cell_m / 2
        for first in range(0, len(rows), TILES_PER_BATCH):
            batch = slice(first, first + TILES_PER_BATCH)
            tiles = [tile_around(grids, row, centres_m[row], self.tile_cells, grids.cell_m) for row in rows[batch]]
            with torch.inference_mode():
                inputs = to_device(np.stack([tile.cells for tile in tiles]), device)
                logits = self.network(inputs).cpu().numpy()
            for row, window, tile, tile_logits in zip(rows[batch], windows[batch], tiles, logits):
                _write_predictions(
                    grids.layers[row],
                    grids.extents[row],
                    window,
                    tile_logits,
                    poses_in_cells(tile.origin, grids.cell_m),
                    grids.level,
                    float(self.caution),
                )
        return windows


@kernel
def _write_predictions(
    grid: np.ndarray,
    extent: np.ndarray,
    window: np.ndarray,
    logits: np.ndarray,
    tile_origin_cells: np.ndarray,
    level: int,
    caution: float,
) -> None:
    """Give each swept and unobserved cell of a window the class with the best expected score, if that is positive."""
    cos, sin = math.cos(tile_origin_cells[YAW]), math.sin(tile_origin_cells[YAW])
    last_tile_cell = len(logits) * logits.shape[-1] - 1
    for y in range(window[Y0], window[Y1]):
        grid_y = np.uint64(y - extent[Y0])
        for x in range(window[X0], window[X1]):
            grid_x = np.uint64(x - extent[X0])
            is_unswept = grid[ANTICIPATED_EXPLORED, grid_y, grid_x] == 0
            is_observed = grid[OBSERVED_EXPLORED, grid_y, grid_x] >= level
            if is_unswept | is_observed:
                continue

            dx = x + 0.5 - tile_origin_cells[X]
            dy = y + 0.5 - tile_origin_cells[Y]
            tile_x = cos * dx + sin * dy - 0.5
            tile_y = cos * dy - sin * dx - 0.5
            if 0 <= tile_x < last_tile_cell and 0 <= tile_y < last_tile_cell:
                # The odds are relative to a wall's interior, whose own are 1. Scaling all three changes no decision.
                free_odds = _interpolated_odds(logits, FREE_LOGIT, tile_x, tile_y)
                occupied_odds = _interpolated_odds(logits, OCCUPIED_LOGIT, tile_x, tile_y)
                free_score = free_odds - caution * (occupied_odds + 1)
                occupied_score = occupied_odds - caution * free_odds - _INTERIOR_COST
                grid[ANTICIPATED, grid_y, grid_x] = CERTAIN if occupied_score > max(free_score, 0) else 0
                grid[ANTICIPATED_EXPLORED, grid_y, grid_x] = CERTAIN if max(free_score, occupied_score) > 0 else SWEPT


@inline_kernel
def _interpolated_odds(logits: np.ndarray, channel: int, x: float, y: float) -> float:
    """Return the odds at a position in the tile, from a bilinear interpolation of the logits."""
    x0, y0 = int(x), int(y)
    x_fraction, y_fraction = x - x0, y - y0
    lower_left = _logit_at(logits, channel, x0, y0)
    lower_right = _logit_at(logits, channel, x0 + 1, y0)
    upper_left = _logit_at(logits, channel, x0, y0 + 1)
    upper_right = _logit_at(logits, channel, x0 + 1, y0 + 1)
    lower = (1 - x_fraction) * lower_left + x_fraction * lower_right
    upper = (1 - x_fraction) * upper_left + x_fraction * upper_right
    return math.exp((1 - y_fraction) * lower + y_fraction * upper)


@inline_kernel
def _logit_at(logits: np.ndarray, channel: int, x: int, y: int) -> float:
    """Return one cell's logit from the network's layout [patch y, patch x, channel, y in patch, x in patch]."""
    patch = np.uint32(logits.shape[-1])
    column, row = np.uint32(x), np.uint32(y)
    return logits[row // patch, column // patch, channel, row % patch, column % patch]
