"""The learned model of what lies in the unknown: the mapper's layout predictor, with a memory of what it has said."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mapper.completion.layout import PredictedLayout
from mapper.frames import YAW, compose, crop_to_window, intersect_windows, join_windows
from mapper.grid.grids import CERTAIN, padded_to_extent
from mapper.teams import team_of
from policies.goals import GlobalSituation
from policies.goals.lookahead.blocks import MAX_WEIGHT
from policies.goals.lookahead.crop import Crop
from policies.goals.lookahead.layout import fade_with_depth
from policies.goals.state import GlobalPolicyState

_FLOOR, _WEIGHT = range(2)
_NUM_LAYERS = 2
_NOT_PREDICTED = 0  # no predicted block has this weight
_BORDER_CELLS = 4  # the network sees too little around a tile's outermost cells, so these are left out
_MIN_CHANCE = 1e-3


class Predictions(NamedTuple):
    """The latest prediction for each block of one map.

    Attributes:
        window: The blocks (x0, y0, x1, y1) that the layers cover.
        layers: uint8 [layer, y, x]: the chance of floor, scaled to 255, and the factor on the depth across the block.
    """

    window: np.ndarray
    layers: np.ndarray


class PredictionState(GlobalPolicyState):
    """What `LearnedLayout` remembers.

    Args:
        num_robots: The size of the batch.
        sharing: How many consecutive rows share one map, and so its predictions.

    Attributes:
        sharing: The same as the argument.
        by_map: The predictions for each map, by `row // sharing`.
        fresh: Each robot's latest tile, by its row, until that has been merged into `by_map`.
        due_steps: The step from which each robot's next tile is due.
    """

    def __init__(self, num_robots: int, sharing: int) -> None:
        self.sharing = sharing
        self.by_map: dict[int, Predictions] = {}
        self.fresh: dict[int, PredictedLayout] = {}
        self.due_steps = np.zeros(num_robots, np.int64)

    def reset(self, rows: np.ndarray) -> None:
        """Forget all predictions for `rows`."""
        for row in rows.tolist():
            self.by_map.pop(row // self.sharing, None)
            self.fresh.pop(row, None)
        self.due_steps[rows] = 0

    def forget_views(self, row: int) -> None:
        """Forget the predictions for a robot's map, which may have been redrawn."""
        self.reset(np.arange(len(self.due_steps))[team_of(row, self.sharing)])


@dataclass(frozen=True)
class LearnedLayout:
    """Expects floor where the mapper's layout predictor does, and the less so the more walls may lie on the way there.

    The network runs seldom, on a tile ahead of the robot. Each block keeps its latest prediction. The way there is
    worked out at every search, so that it starts from the current edge of the map.

    Attributes:
        period_steps: The number of steps between a robot's predictions.
        tile_cells: The side of a tile, in the predictor's cells.
        ahead_m: The tile's centre lies this far ahead of the robot.
        reach_m: The chance of floor falls evenly, to 0 at this depth in the unknown.
        wall_depth_m: The depth that is added by crossing a block which is sure to hold a wall.
        unpredicted_chance: The chance of floor in a block that no tile has held.
        sensors: Empty, because it reads only the map.
    """

    period_steps: int = 20
    tile_cells: int = 112
    ahead_m: float = 5.0
    reach_m: float = 8.0
    wall_depth_m: float = 3.0
    unpredicted_chance: float = 0.8
    sensors: frozenset[str] = frozenset()

    def predict_if_due(self, situation: GlobalSituation, rows: np.ndarray) -> None:
        """Predict a new tile for those of `rows` whose turn it is."""
        state = situation.states.get(PredictionState)
        due_rows = rows[situation.steps[rows] >= state.due_steps[rows]]
        if len(due_rows) == 0:
            return
        # Robots that began together stay due together, and a batch of tiles costs far less than one after another.
        state.due_steps[due_rows] = (situation.steps[due_rows] // self.period_steps + 1) * self.period_steps
        centres_m = compose(situation.poses[due_rows], np.array([self.ahead_m, 0, 0]))[:, :2]
        assert situation.layout_predictor is not None
        assert situation.grids is not None
        tiles = situation.layout_predictor.predict_batch(situation.grids, due_rows, centres_m, self.tile_cells)
        state.fresh.update(zip(due_rows.tolist(), tiles))

    def floor_chances(self, situation: GlobalSituation, row: int, crop: Crop) -> np.ndarray:
        """Return the chance [y, x] of floor at each sample of a crop."""
        state = situation.states.get(PredictionState)
        map_index = row // state.sharing
        if row in state.fresh:
            latest = self._on_blocks(state.fresh.pop(row), crop.block_m)
            state.by_map[map_index] = _merged(state.by_map.get(map_index, latest), latest)
        predictions = state.by_map[map_index]

        layers = np.zeros((_NUM_LAYERS, *crop.samples.shape), np.uint8)
        shared = intersect_windows(crop.window, predictions.window)
        crop_to_window(layers, crop.window, shared)[:] = crop_to_window(predictions.layers, predictions.window, shared)
        is_unpredicted = (layers[_WEIGHT] == _NOT_PREDICTED).view(np.uint8)
        floor = layers[_FLOOR] + is_unpredicted * np.uint8(CERTAIN * self.unpredicted_chance)
        return floor * fade_with_depth(crop, layers[_WEIGHT] + is_unpredicted, 1 / CERTAIN, self.reach_m)

    def _on_blocks(self, tile: PredictedLayout, block_m: float) -> Predictions:
        """Return a tile's predictions for the blocks around it."""
        yaw = tile.origin[YAW]
        half_side_m = len(tile.free) * tile.cell_m / 2
        centre_m = compose(tile.origin, np.array([half_side_m, half_side_m, 0]))[:2]
        half_box_m = half_side_m * (abs(math.cos(yaw)) + abs(math.sin(yaw)))
        window = (np.concatenate([centre_m - half_box_m, centre_m + half_box_m]) // block_m).astype(np.int64)

        # This is the chance of a wall for one who gets this far, and so is not outside the building.
        wall_ahead = tile.wall / np.maximum(tile.wall + tile.free, _MIN_CHANCE)
        weights = 1 + min(self.wall_depth_m / block_m, MAX_WEIGHT - 1) * wall_ahead**2
        is_inner = np.pad(np.ones(np.subtract(tile.free.shape, 2 * _BORDER_CELLS), np.uint8), _BORDER_CELLS)
        values = (CERTAIN * tile.free, weights, is_inner)
        floor, weights, is_inner = (tile.resample(layer.astype(np.uint8), window, block_m, 0) for layer in values)
        return Predictions(window, np.stack([floor, weights]) * is_inner)


def _merged(earlier: Predictions, latest: Predictions) -> Predictions:
    """Return the earlier predictions, overwritten by the latest. They are changed in place if they need not grow."""
    window = join_windows(earlier.window, latest.window)
    has_grown = (window != earlier.window).any()
    layers = padded_to_extent(earlier.layers, earlier.window, window) if has_grown else earlier.layers
    is_predicted = latest.layers[_WEIGHT] != _NOT_PREDICTED
    np.copyto(crop_to_window(layers, window, latest.window), latest.layers, where=is_predicted)
    return Predictions(window, layers)
