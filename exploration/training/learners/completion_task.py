"""The supervised task of map completion: from a tile of the agent's own map, predict its hidden cells."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from torch import Tensor

from exploration.rollout.loop import Transition
from mapper.completion import Completer
from mapper.completion.network import SOLID, CompletionNetwork
from mapper.completion.tiles import UNOBSERVED, tile_around
from mapper.frames import compose
from mapper.grid.grids import VISITED, Grids
from mapper.grid.occupancy import UNKNOWN, OccupancyMap
from policies.networks.distributions import ArraySpec

#: A tile's centre lies up to this far from a visited cell, along each axis.
_CENTRE_JITTER_M = 1.0
# The axes of a batch of tiles, [example, y, x].
_Y_AXIS = 1
_X_AXIS = 2


class CompletionTask:
    """Labels the hidden cells of tiles, which are cut from anywhere along the robot's path so far.

    Tiles around the robot alone would be biased. There, most hidden cells are floor that is about to be seen, whereas
    the predictions that stay on the map are those that the robot has left behind.

    Args:
        completer: The completer whose network is trained.
        rng: The learner's random stream, which places and mirrors the tiles.
    """

    def __init__(self, completer: Completer, rng: np.random.Generator) -> None:
        self._completer = completer
        self._rng = rng
        tile_spec = ArraySpec((completer.tile_cells, completer.tile_cells), np.uint8)
        self.spec = {"tile": tile_spec, "hidden": tile_spec}

    def make_examples(self, transition: Transition, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Return a tile of each row's map, and the true classes of its hidden cells."""
        grids = transition.maps.grids
        tiles = []
        labels = []
        for row in rows:
            centre_m = self._random_centre_m(grids, row)
            tile = tile_around(grids, row, centre_m, self._completer.tile_cells, grids.cell_m)
            tiles.append(tile.cells)
            labels.append(self._label(transition, row, tile))
        return {"tile": np.stack(tiles), "hidden": np.stack(labels)}

    def losses(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Return the cross-entropy of the hidden cells."""
        return {"loss": loss_under_random_symmetry(self._completer.network, batch["tile"], batch["hidden"], self._rng)}

    def take_scores(self) -> dict[str, float]:
        """Return nothing, since the episodes' metrics already score the completed map."""
        return {}

    def _random_centre_m(self, grids: Grids, row: int) -> np.ndarray:
        """Return a point (x, y) near a random cell that the robot has visited, in the frame of its map."""
        window = grids.written[row]
        window_corner = window[:2]
        visited = grids.part(row, window)[VISITED]
        y, x = np.unravel_index(self._rng.choice(np.flatnonzero(visited > 0)), visited.shape)
        jitter_m = self._rng.uniform(-_CENTRE_JITTER_M, _CENTRE_JITTER_M, 2)
        return (window_corner + np.array([x, y])) * grids.cell_m + jitter_m

    def _label(self, transition: Transition, row: int, tile: OccupancyMap) -> np.ndarray:
        """Return the true class of each hidden cell of a tile, and UNKNOWN for its other cells.

        A cell that is neither on the true map nor floor of any kind lies inside a wall, and its class is SOLID.
        """
        truth = transition.step.final_truth
        layout = truth.layouts[row]
        tile_cells = self._completer.tile_cells
        cell_m = transition.maps.grids.cell_m
        corner_in_scene = compose(truth.starts[row], tile.origin)
        true_classes = layout.map.square_at(corner_in_scene, tile_cells, cell_m).cells
        floor = layout.floor.square_at(corner_in_scene, tile_cells, cell_m).cells
        is_solid = (true_classes == UNKNOWN) & (floor == UNKNOWN)
        return (true_classes + is_solid * np.uint8(SOLID)) * (tile.cells == UNOBSERVED)  # UNKNOWN is 0.


def loss_under_random_symmetry(
    network: CompletionNetwork, tiles: Tensor, labels: Tensor, rng: np.random.Generator
) -> Tensor:
    """Return the loss of tiles [example, y, x] under one of a square's eight symmetries, all as likely a building."""
    flips_y, flips_x, transposes = rng.integers(2, size=3)
    flipped_axes = [axis for axis, flips in ((_Y_AXIS, flips_y), (_X_AXIS, flips_x)) if flips]
    tiles = tiles.flip(flipped_axes)
    labels = labels.flip(flipped_axes)
    if transposes:
        tiles = tiles.transpose(_Y_AXIS, _X_AXIS)
        labels = labels.transpose(_Y_AXIS, _X_AXIS)
    return network.loss(tiles, labels)
