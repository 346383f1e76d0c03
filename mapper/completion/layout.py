"""Predicting the layout of a building beyond what was seen, for an explorer to plan on.

This is the network of map completion with a cell size of its own. Its predictions stay probabilities, and never go
into the map.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import torch

from mapper.completion import TILES_PER_BATCH
from mapper.completion.network import FREE_LOGIT, OCCUPIED_LOGIT, CompletionNetwork
from mapper.completion.tiles import tile_around
from mapper.devices import to_device
from mapper.frames import HIGH_CORNER, LOW_CORNER, into_frame
from mapper.grid.grids import Grids

#: The side, in the predictor's cells, of the tiles that the network is trained on.
LAYOUT_TILE_CELLS = 128
#: It is trained only on the cells this near to mapped floor. Little can be said of the others, which would be the most.
LABELLED_WITHIN_CELLS = 30

_MAX_LOGIT = 80.0  # its exponential still fits into a float32
_MAX_CHANNELS = 4  # of an image that OpenCV warps
# The centres (x, y) of three cells that fix a regular grid: its first, the next column's and the next row's.
_ANCHOR_CENTRES_CELLS = np.array([[0, 0], [1, 0], [0, 1]]) + 0.5


class PredictedLayout(NamedTuple):
    """The probabilities of a square of cells. They mean nothing where a cell has been observed.

    What is left to 1 is the probability that a cell lies deep in a wall, in a shut room or outside the building.

    Attributes:
        free: That a cell is all floor which the robot can reach, float32 [y, x].
        wall: That it holds the surface of a wall or of another obstacle, float32 [y, x].
        origin: The pose (x, y, yaw) of the outer corner of cell [0, 0], in the episode frame.
        cell_m: The side of a cell.
    """

    free: np.ndarray
    wall: np.ndarray
    origin: np.ndarray
    cell_m: float

    def resample(self, values: np.ndarray, window: np.ndarray, cell_m: float, outside: float) -> np.ndarray:
        """Interpolate values on this square's cells at the cells of a window of the episode frame.

        Args:
            values: `free`, `wall` or any function of them, [y, x] or [y, x, channel].
            window: The window (x0, y0, x1, y1), in cells of `cell_m`, such as a costmap's.
            cell_m: The side of the window's cells.
            outside: The value of the cells beyond this square.

        Returns:
            An array like `values`, with the window's height and width.
        """
        anchors_m = (window[LOW_CORNER] + _ANCHOR_CENTRES_CELLS) * cell_m
        # OpenCV puts a pixel's centre, and not its corner, at whole coordinates.
        first, next_column, next_row = into_frame(self.origin, anchors_m) / self.cell_m - 0.5
        matrix = np.column_stack([next_column - first, next_row - first, first])
        size = (window[HIGH_CORNER] - window[LOW_CORNER]).tolist()
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(values, matrix, size, flags=flags, borderValue=(outside,) * _MAX_CHANNELS)


@dataclass(frozen=True)
class LayoutPredictor:
    """Predicts the layout around a point, whenever a policy asks. It keeps no state.

    Attributes:
        network: Maps a batch of tiles to the log odds of their cells.
        cell_m: The side of those cells.
    """

    network: CompletionNetwork
    cell_m: float

    def predict(self, grids: Grids, row: int, centre_m: np.ndarray, cells: int = LAYOUT_TILE_CELLS) -> PredictedLayout:
        """Predict a square that is turned to the direction of the walls.

        Args:
            grids: The maps so far.
            row: The robot's row in the batch.
            centre_m: The square's centre (x, y) in the episode frame.
            cells: The square's side, which is a multiple of the network's patch. The cost grows with its area.

        Returns:
            The probabilities of the square's cells.
        """
        return self.predict_batch(grids, np.array([row]), centre_m[None], cells)[0]

    def predict_batch(self, grids: Grids, rows: np.ndarray, centres_m: np.ndarray, cells: int) -> list[PredictedLayout]:
        """Return what `predict` would for each of `rows` and of `centres_m` [len(rows), (x, y)], at a lower cost."""
        tiles = [tile_around(grids, row, centre_m, cells, self.cell_m) for row, centre_m in zip(rows, centres_m)]
        device = next(self.network.parameters()).device
        with torch.inference_mode():
            inputs = to_device(np.stack([tile.cells for tile in tiles]), device)
            by_patch = torch.cat([self.network(batch) for batch in inputs.split(TILES_PER_BATCH)])
            logits = by_patch.permute(0, 3, 1, 4, 2, 5).reshape(len(tiles), -1, cells, cells)
            odds = logits.clamp(max=_MAX_LOGIT).exp()
            # The odds are relative to the third class, SOLID, whose own are 1.
            probabilities = (odds / (1 + odds[:, [FREE_LOGIT]] + odds[:, [OCCUPIED_LOGIT]])).cpu().numpy()
        return [
            PredictedLayout(by_class[FREE_LOGIT], by_class[OCCUPIED_LOGIT], tile.origin, self.cell_m)
            for tile, by_class in zip(tiles, probabilities)
        ]
