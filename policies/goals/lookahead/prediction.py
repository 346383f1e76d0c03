"""The learned model of what lies in the unknown: the mapper's layout predictor, with a memory of what it has said."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from mapper.completion.layout import PredictedLayout
from mapper.frames import YAW, compose, crop_to_window, intersect_windows, join_windows
from mapper.grid.grids import CERTAIN, padded_to_extent
from mapper.grid.occupancy import UNKNOWN
from mapper.teams import team_of
from policies.goals import GlobalSituation
from policies.goals.lookahead.blocks import MAX_WEIGHT
from policies.goals.lookahead.crop import IMPASSABLE, OPAQUE, UNMAPPED, Crop
from policies.goals.lookahead.layout import fade_with_depth
from policies.goals.state import GlobalPolicyState, GrowingLayer
from policies.planning.layers import SEEN

_FLOOR, _WALL = range(2)
_NOT_PREDICTED = 0  # a predicted cell has a higher value than this in the layer of walls
_BORDER_CELLS = 4  # the network sees too little around a tile's outermost cells, so these are left out
_MIN_CHANCE = 1e-3
_CHANCE_BY_LEVEL = np.linspace(0, 1, CERTAIN + 1, dtype=np.float32)


class Predictions(NamedTuple):
    """The latest prediction for each costmap cell of one map.

    Attributes:
        window: The cells (x0, y0, x1, y1) that the layers cover.
        layers: uint8 [layer, y, x]: the chances of floor and of a wall, scaled to 255.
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
        due_steps: The step from which each robot's next tile is due.
        was_read: True at the costmap cells that were mapped when the network last read them.
    """

    def __init__(self, num_robots: int, sharing: int) -> None:
        self.sharing = sharing
        self.by_map: dict[int, Predictions] = {}
        self.due_steps = np.zeros(num_robots, np.int64)
        self.was_read = GrowingLayer(num_robots, np.bool_, sharing)

    def reset(self, rows: np.ndarray) -> None:
        """Forget all predictions for `rows`."""
        for row in rows.tolist():
            self.by_map.pop(row // self.sharing, None)
        self.due_steps[rows] = 0
        self.was_read.reset(rows)

    def forget_views(self, row: int) -> None:
        """Forget the predictions for a robot's map, which may have been redrawn."""
        self.reset(np.arange(len(self.due_steps))[team_of(row, self.sharing)])


@dataclass(frozen=True)
class LearnedLayout:
    """Takes the walls that the mapper's layout predictor expects for real ones, and expects floor where it does.

    Most of what there is to win lies just beyond the edge of the map. A wall that was seen at a grazing angle is mapped
    with gaps, and without a prediction, each gap looks like a door to a room.

    The network runs on a tile ahead of the robot, and each cell keeps its latest prediction. The way there is worked
    out at every search, so that it starts from the current edge of the map.

    Attributes:
        period_steps: The least number of steps between a robot's predictions.
        min_new_m2: A tile is predicted only if this much of its mapped area is new to the network.
        tile_cells: The side of a tile, in the predictor's cells.
        ahead_m: The tile's centre lies this far ahead of the robot.
        wall_chance: An unmapped cell that is likelier than this to be a wall counts as one.
        first_chance: The factor on the chance of floor at the edge of the map.
        fade_m: That factor falls evenly, to 0 at this depth in the unknown.
        wall_depth_m: A block adds this to the depth, times the square of its chance of being a wall.
        unpredicted_chance: The chance of floor in a cell that no tile has held.
        reach_m: How far beyond the box around all that is mapped it expects floor.
        sensors: Empty, because it reads only the map.
    """

    period_steps: int = 6
    min_new_m2: float = 0.2
    tile_cells: int = 80
    ahead_m: float = 2.5
    wall_chance: float = 0.5
    first_chance: float = 0.97
    fade_m: float = 11.0
    wall_depth_m: float = 8.0
    unpredicted_chance: float = 0.8
    reach_m: float = 6.5
    sensors: frozenset[str] = frozenset()

    def predict_if_due(self, situation: GlobalSituation, rows: np.ndarray) -> None:
        """Predict a new tile for those of `rows` whose turn it is, unless it holds little that is new."""
        state = situation.states.get(PredictionState)
        due_rows = rows[situation.steps[rows] >= state.due_steps[rows]]
        if len(due_rows) == 0:
            return
        # Robots that began together stay due together, and a batch of tiles costs far less than one after another.
        state.due_steps[due_rows] = (situation.steps[due_rows] // self.period_steps + 1) * self.period_steps
        centres_m = compose(situation.poses[due_rows], np.array([self.ahead_m, 0, 0]))[:, :2]
        has_news = [self._take_news(situation, row, centre_m) for row, centre_m in zip(due_rows.tolist(), centres_m)]
        if not any(has_news):
            return
        new_rows = due_rows[has_news]
        assert situation.layout_predictor is not None
        assert situation.grids is not None
        tiles = situation.layout_predictor.predict_batch(
            situation.grids, new_rows, centres_m[has_news], self.tile_cells
        )
        for map_index, tile in zip((new_rows // state.sharing).tolist(), tiles):
            latest = _on_costmap_cells(tile, situation.costmap.cell_m)
            state.by_map[map_index] = _merged(state.by_map.get(map_index, latest), latest)

    def floor_chances(self, situation: GlobalSituation, row: int, crop: Crop) -> np.ndarray:
        """Return the chance [y, x] of floor at each sample of a crop, and put the likely walls into the crop."""
        # The policy has done this for the whole batch, unless another model wraps this one.
        self.predict_if_due(situation, np.array([row]))
        state = situation.states.get(PredictionState)
        layers = _layers_over(state.by_map[row // state.sharing], crop.window * crop.stride)
        is_wall = (layers[_WALL] > int(CERTAIN * self.wall_chance)) & ((crop.flags & UNMAPPED) != 0)
        crop.flags[:] |= is_wall.view(np.uint8) * np.uint8(OPAQUE | IMPASSABLE)

        floor = crop.at_samples(layers[_FLOOR]).copy()
        wall = crop.at_samples(layers[_WALL]).copy()
        floor += (wall == _NOT_PREDICTED).view(np.uint8) * np.uint8(CERTAIN * self.unpredicted_chance)
        weight_by_level = 1 + min(self.wall_depth_m / crop.block_m, MAX_WEIGHT - 1) * _CHANCE_BY_LEVEL**2
        weights = cv2.LUT(wall, weight_by_level.astype(np.uint8))
        return floor * fade_with_depth(crop, weights, self.first_chance / CERTAIN, self.fade_m)

    def _take_news(self, situation: GlobalSituation, row: int, centre_m: np.ndarray) -> bool:
        """Return whether the tile around a point is worth predicting. If so, what is mapped in it counts as read."""
        state = situation.states.get(PredictionState)
        costmap = situation.costmap
        assert situation.layout_predictor is not None
        half_side_m = (self.tile_cells / 2 - _BORDER_CELLS) * situation.layout_predictor.cell_m
        extent = costmap.extents[row]
        window = intersect_windows(_window_around(centre_m, half_side_m, costmap.cell_m), extent)
        is_mapped = crop_to_window(costmap.layers[row][SEEN], extent, window) != UNKNOWN
        was_read = crop_to_window(state.was_read.over(costmap, row), extent, window)
        new_m2 = np.count_nonzero(is_mapped & ~was_read) * costmap.cell_m**2
        if new_m2 < self.min_new_m2 and row // state.sharing in state.by_map:
            return False
        was_read[:] = is_mapped
        return True


def _window_around(centre_m: np.ndarray, half_side_m: float, cell_m: float) -> np.ndarray:
    """Return the window of a square around a point (x, y)."""
    return (np.concatenate([centre_m - half_side_m, centre_m + half_side_m]) // cell_m).astype(np.int64)


def _on_costmap_cells(tile: PredictedLayout, cell_m: float) -> Predictions:
    """Return a tile's predictions for the costmap cells around it."""
    yaw = tile.origin[YAW]
    half_side_m = len(tile.free) * tile.cell_m / 2
    centre_m = compose(tile.origin, np.array([half_side_m, half_side_m, 0]))[:2]
    half_box_m = half_side_m * (abs(math.cos(yaw)) + abs(math.sin(yaw)))
    window = _window_around(centre_m, half_box_m, cell_m)

    # This is the chance of a wall for one who gets this far, and so is not outside the building.
    wall_ahead = tile.wall / np.maximum(tile.wall + tile.free, _MIN_CHANCE)
    is_inner = np.zeros(tile.free.shape, np.uint8)
    is_inner[_BORDER_CELLS:-_BORDER_CELLS, _BORDER_CELLS:-_BORDER_CELLS] = 1
    values = (CERTAIN * tile.free, 1 + (CERTAIN - 1) * wall_ahead, is_inner)
    channels = cv2.merge([layer.astype(np.uint8) for layer in values])
    floor, wall, is_predicted = cv2.split(tile.resample(channels, window, cell_m, 0))
    return Predictions(window, np.stack([floor, wall]) * is_predicted)


def _merged(earlier: Predictions, latest: Predictions) -> Predictions:
    """Return the earlier predictions, overwritten by the latest. They are changed in place if they need not grow."""
    window = join_windows(earlier.window, latest.window)
    has_grown = (window != earlier.window).any()
    layers = padded_to_extent(earlier.layers, earlier.window, window) if has_grown else earlier.layers
    is_predicted = latest.layers[_WALL] != _NOT_PREDICTED
    np.copyto(crop_to_window(layers, window, latest.window), latest.layers, where=is_predicted)
    return Predictions(window, layers)


def _layers_over(predictions: Predictions, window: np.ndarray) -> np.ndarray:
    """Return the predictions [layer, y, x] for the cells of a window, which may reach beyond them."""
    low, high = window.reshape(2, 2)
    width, height = high - low
    layers = np.full((len(predictions.layers), height, width), _NOT_PREDICTED, np.uint8)
    shared = predictions.window.reshape(2, 2).clip(low, high).ravel()
    crop_to_window(layers, window, shared)[:] = crop_to_window(predictions.layers, predictions.window, shared)
    return layers
