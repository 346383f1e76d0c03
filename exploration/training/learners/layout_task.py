"""The supervised task of layout prediction: from a wide tile of the agent's map, predict its unknown cells."""

from __future__ import annotations

from collections.abc import Mapping

import cv2
import numpy as np
from torch import Tensor

from exploration.rollout.loop import Transition
from exploration.sim.layout import Layout
from exploration.training.learners.completion_task import loss_under_random_symmetry
from mapper.completion.layout import LABELLED_WITHIN_CELLS, LAYOUT_TILE_CELLS, LayoutPredictor
from mapper.completion.network import SOLID
from mapper.completion.tiles import thickened, tile_around
from mapper.frames import compose
from mapper.grid.occupancy import FREE, UNKNOWN, OccupancyMap
from policies.networks.distributions import ArraySpec

#: A tile's centre lies up to this far from the robot, along each axis.
_CENTRE_JITTER_CELLS = 20


class LayoutTask:
    """Labels the unknown cells of tiles around the robot.

    Args:
        predictor: The predictor whose network is trained.
        rng: The learner's random stream, which places and mirrors the tiles.
    """

    def __init__(self, predictor: LayoutPredictor, rng: np.random.Generator) -> None:
        self._network = predictor.network
        self._cell_m = predictor.cell_m
        self._rng = rng
        tile_spec = ArraySpec((LAYOUT_TILE_CELLS, LAYOUT_TILE_CELLS), np.uint8)
        self.spec = {"tile": tile_spec, "hidden": tile_spec}

    def make_examples(self, transition: Transition, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Return a tile of each row's map, and the true classes of its unknown cells."""
        maps = transition.maps
        truth = transition.step.final_truth
        jitter_m = _CENTRE_JITTER_CELLS * self._cell_m
        tiles = []
        labels = []
        for row in rows:
            centre_m = maps.poses[row, :2] + self._rng.uniform(-jitter_m, jitter_m, 2)
            tile = tile_around(maps.grids, row, centre_m, LAYOUT_TILE_CELLS, self._cell_m)
            tiles.append(tile.cells)
            labels.append(label_tile(tile, truth.layouts[row], truth.starts[row]))
        return {"tile": np.stack(tiles), "hidden": np.stack(labels)}

    def losses(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Return the cross-entropy of the labelled cells."""
        return {"loss": loss_under_random_symmetry(self._network, batch["tile"], batch["hidden"], self._rng)}

    def take_scores(self) -> dict[str, float]:
        """Return nothing. Each example is seen only a few times, so the loss is score enough."""
        return {}


def label_tile(tile: OccupancyMap, layout: Layout, start: np.ndarray) -> np.ndarray:
    """Return FREE, OCCUPIED or SOLID for the unknown cells [y, x] of a tile that are near its floor, and else UNKNOWN.

    Args:
        tile: A square of the robot's map, in the episode frame.
        layout: The true layout.
        start: The pose (x, y, yaw) of the episode frame in the layout's.
    """
    corner_in_scene = compose(start, tile.origin)
    true_classes = thickened(layout.map, tile.cell_m).square_at(corner_in_scene, len(tile.cells), tile.cell_m).cells
    labels = np.where(true_classes == UNKNOWN, np.uint8(SOLID), true_classes)
    to_floor_cells = cv2.distanceTransform((tile.cells != FREE).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_3)
    is_labelled = (tile.cells == UNKNOWN) & (to_floor_cells <= LABELLED_WITHIN_CELLS)
    return np.where(is_labelled, labels, np.uint8(UNKNOWN))
