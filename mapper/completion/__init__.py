"""Guessing from the map so far, rather than from one frame."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import torch

from mapper.completion.network import CompletionNetwork
from mapper.completion.tiles import tile_around
from mapper.devices import to_device
from mapper.grid.grids import ANTICIPATED, OBSERVED, SWEPT, Grids
from mapper.kernels import inline_kernel, kernel

_TILES_AT_ONCE = 12  # more would spend longer on fresh memory than they save
_RECONSIDERED = 16  # a view also bears on the guesses around it, for this share of a tile's side
# A wall that is guessed in a wall's depths is neither right nor wrong. Without a price, guessed walls would swell.
_DEPTHS_COST = 0.25


@dataclass(frozen=True)
class Completer:
    """Fills in the cells that have been in an egocentric window and were not seen. A later guess replaces an earlier.

    A guess is made where it gains on average, if a right one gains 1 and a wrong one costs `caution`.
    """

    network: CompletionNetwork
    tile_cells: int
    caution: float

    def complete(self, grids: Grids, swept: np.ndarray, rows: np.ndarray, device: torch.device | str) -> np.ndarray:
        """Guess in and around the `swept` windows of `rows`. Returns where cells may have changed: [row, 4]."""
        margin, written = self.tile_cells // _RECONSIDERED, grids.written[rows]
        low, high = np.maximum(swept[rows, :2] - margin, written[:, :2]), swept[rows, 2:] + margin
        windows = np.hstack([low, np.minimum(high, written[:, 2:])])
        centres_m = (swept[:, :2] + swept[:, 2:]) * grids.cell_m / 2
        for first in range(0, len(rows), _TILES_AT_ONCE):
            some = rows[first : first + _TILES_AT_ONCE]
            tiles = [tile_around(grids, row, centres_m[row], self.tile_cells) for row in some]
            with torch.inference_mode():
                logits = self.network(to_device(np.stack([tile.cells for tile in tiles]), device)).cpu().numpy()
            for row, window, tile, own in zip(some, windows[first:], tiles, logits):
                corner = tile.origin / [grids.cell_m, grids.cell_m, 1]
                _guess(grids.layers[row], grids.extents[row], window, own, corner, grids.level, float(self.caution))
        return windows


@inline_kernel
def _logit(logits: np.ndarray, channel: int, x: int, y: int) -> float:
    patch = np.uint32(logits.shape[-1])
    u, v = np.uint32(x), np.uint32(y)
    return logits[v // patch, u // patch, channel, v % patch, u % patch]


@inline_kernel
def _odds(logits: np.ndarray, channel: int, x: float, y: float) -> float:
    left, low = int(x), int(y)
    right, up = x - left, y - low
    below = (1 - right) * _logit(logits, channel, left, low) + right * _logit(logits, channel, left + 1, low)
    above = (1 - right) * _logit(logits, channel, left, low + 1) + right * _logit(logits, channel, left + 1, low + 1)
    return math.exp((1 - up) * below + up * above)


@kernel
def _guess(
    grid: np.ndarray,
    extent: np.ndarray,
    window: np.ndarray,
    logits: np.ndarray,
    corner: np.ndarray,
    level: int,
    caution: float,
) -> None:
    cos, sin, last = math.cos(corner[2]), math.sin(corner[2]), len(logits) * logits.shape[-1] - 1
    for y in range(window[1], window[3]):
        v = np.uint64(y - extent[1])
        for x in range(window[0], window[2]):
            u = np.uint64(x - extent[0])
            if (grid[ANTICIPATED + 1, v, u] == 0) | (grid[OBSERVED + 1, v, u] >= level):
                continue
            dx, dy = x + 0.5 - corner[0], y + 0.5 - corner[1]
            tile_x, tile_y = cos * dx + sin * dy - 0.5, cos * dy - sin * dx - 0.5
            if 0 <= tile_x < last and 0 <= tile_y < last:
                free, occupied = _odds(logits, 0, tile_x, tile_y), _odds(logits, 1, tile_x, tile_y)
                as_free, as_occupied = free - caution * (occupied + 1), occupied - caution * free - _DEPTHS_COST
                grid[ANTICIPATED, v, u] = 255 if as_occupied > max(as_free, 0) else 0
                grid[ANTICIPATED + 1, v, u] = 255 if max(as_free, as_occupied) > 0 else SWEPT
