"""The supervised task of occupancy anticipation: from one frame, predict the layout in front of the robot."""

from __future__ import annotations

from collections.abc import Mapping

import cv2
import numpy as np
from torch import Tensor

from exploration.metrics.frame_scores import FrameScores, true_layouts
from exploration.rollout.loop import Transition
from mapper.anticipation import Anticipator, anticipation_loss
from mapper.grid.occupancy import UNKNOWN
from mapper.mapping import Mapper
from policies.networks.distributions import ArraySpec

#: A projection has two channels, (occupied, explored).
_EXPLORED_CHANNEL = 1


class AnticipationTask:
    """Labels each frame's egocentric projection with the true layout in the same window.

    Args:
        mapper: The mapper, which gives the size of the window and of the camera's images.
        anticipator: The network that is trained.
        grow_m: Only the cells within this distance of what the depth camera sees are labelled. With None, all are.
        occupied_weight: The weight of occupied cells in the loss, relative to free ones.
    """

    def __init__(self, mapper: Mapper, anticipator: Anticipator, grow_m: float | None, occupied_weight: float) -> None:
        self._anticipator = anticipator
        self._occupied_weight = occupied_weight
        self._scores = FrameScores(mapper)
        window_cells = mapper.projector.cells
        self._dilation_kernel = None
        if grow_m is not None:
            self._dilation_kernel = _disc(radius_cells=min(round(grow_m / mapper.projector.cell_m), window_cells))

        self.spec = {
            "projection": ArraySpec((2, window_cells, window_cells), np.uint8),
            "label": ArraySpec((window_cells, window_cells), np.uint8),
        }
        if "rgb" in anticipator.inputs:
            camera = mapper.projector.sensor
            self.spec["rgb"] = ArraySpec((camera.height, camera.width, 3), np.uint8)

    def make_examples(self, transition: Transition, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Return the projections, their labels and any images, and score the network on these unseen frames."""
        labels = true_layouts(transition, rows)
        projections = transition.update.projection[rows].astype(np.uint8)
        self._scores.add(transition.update, rows, labels)
        if self._dilation_kernel is not None:
            explored = projections[:, _EXPLORED_CHANNEL]
            is_near_explored = np.stack([cv2.dilate(mask, self._dilation_kernel) for mask in explored])
            labels[is_near_explored == 0] = UNKNOWN

        examples = {"projection": projections, "label": labels}
        if "rgb" in self.spec:
            examples["rgb"] = transition.step.final_observation["rgb"][rows]
        return examples

    def losses(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Return the loss of the anticipated map, and that of the visible map if the network predicts it from RGB."""
        visible, anticipated = self._anticipator(batch)
        losses = {}
        if anticipated is not None:
            losses["loss"] = anticipation_loss(anticipated, batch["label"], self._occupied_weight)
        if visible is not None:
            # The sum of a projection's two channels is its class: 0 for unknown, 1 for free and 2 for occupied.
            visible_classes = batch["projection"].sum(1)
            losses["visible_loss"] = anticipation_loss(visible, visible_classes, self._occupied_weight)
        return losses

    def take_scores(self) -> dict[str, float]:
        """Return the intersection over union of the anticipated maps and of the projections, since the last call."""
        return self._scores.take()


def _disc(radius_cells: int) -> np.ndarray:
    """Return a square uint8 array that is 1 within the radius of its central cell, and 0 elsewhere."""
    y, x = np.ogrid[-radius_cells : radius_cells + 1, -radius_cells : radius_cells + 1]
    return (x**2 + y**2 <= radius_cells**2).astype(np.uint8)
