"""The supervised task of occupancy anticipation: from one frame, predict the layout in front of the robot."""

from __future__ import annotations

from collections.abc import Mapping

import cv2
import numpy as np
from torch import Tensor

from exploration.metrics.frame_scores import FrameScores, true_layouts
from exploration.rollout.loop import Transition
from mapper.anticipation import Anticipator, anticipation_loss
from mapper.anticipation.images import ImageToMap
from mapper.anticipation.variants import DepthAnticipator, RgbAnticipator
from mapper.devices import to_device
from mapper.grid.occupancy import OCCUPIED, UNKNOWN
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
        wall_growth_m: In the labels of the visible map, obstacles grow this far into the unseen cells beside them.
    """

    def __init__(
        self,
        mapper: Mapper,
        anticipator: Anticipator,
        grow_m: float | None,
        occupied_weight: float,
        wall_growth_m: float,
    ) -> None:
        self._anticipator = anticipator
        self._occupied_weight = occupied_weight
        self._scores = FrameScores(mapper)
        window_cells = mapper.projector.cells
        self._dilation_kernel = None
        if grow_m is not None:
            self._dilation_kernel = _disc(radius_cells=min(round(grow_m / mapper.projector.cell_m), window_cells))
        self._wall_kernel = _disc(radius_cells=round(wall_growth_m / mapper.projector.cell_m))

        self.spec = {
            "projection": ArraySpec((2, window_cells, window_cells), np.uint8),
            "label": ArraySpec((window_cells, window_cells), np.uint8),
        }
        if wall_growth_m:
            self.spec["visible_label"] = self.spec["label"]
        if "rgb" in anticipator.inputs:
            camera = mapper.projector.sensor
            self.spec["rgb"] = ArraySpec((camera.height, camera.width, 3), np.uint8)

        # A frame is drawn several times, so it is stored as it leaves the frozen layers, which take most of the time.
        self._frozen_reader = _frozen_reader_of(anticipator)
        if self._frozen_reader is not None:
            blank_images = np.zeros((1, *self.spec.pop("rgb").shape), np.uint8)
            self.spec["prepared_image"] = ArraySpec(_prepare(self._frozen_reader, blank_images).shape[1:], np.float16)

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
        if "visible_label" in self.spec:
            examples["visible_label"] = np.stack([self._with_thick_walls(projection) for projection in projections])
        if "rgb" in self.spec:
            examples["rgb"] = transition.step.final_observation["rgb"][rows]
        if self._frozen_reader is not None:
            examples["prepared_image"] = _prepare(self._frozen_reader, transition.step.final_observation["rgb"][rows])
        return examples

    def losses(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Return the loss of the anticipated map, and that of the visible map if the network predicts it from RGB."""
        visible, anticipated = self._anticipator(batch)
        losses = {}
        if anticipated is not None:
            losses["loss"] = anticipation_loss(anticipated, batch["label"], self._occupied_weight)
        if visible is not None:
            # The sum of a projection's two channels is its class: 0 for unknown, 1 for free and 2 for occupied.
            visible_classes = batch["visible_label"] if "visible_label" in batch else batch["projection"].sum(1)
            losses["visible_loss"] = anticipation_loss(visible, visible_classes, self._occupied_weight)
        return losses

    def take_scores(self) -> dict[str, float]:
        """Return the intersection over union of the anticipated maps and of the projections, since the last call."""
        return self._scores.take()

    def _with_thick_walls(self, projection: np.ndarray) -> np.ndarray:
        """Return the classes [cells, cells] of a projection, with its obstacles grown into the unseen cells.

        A projected wall is one cell thick. A network that is unsure of its distance spreads it over several cells, of
        which none reaches the map's threshold, and so the robot would see no wall at all.
        """
        occupied, explored = projection
        is_near_obstacle = cv2.dilate(occupied, self._wall_kernel) > 0
        classes = occupied + explored
        classes[is_near_obstacle & (classes == UNKNOWN)] = OCCUPIED
        return classes


def _frozen_reader_of(anticipator: Anticipator) -> ImageToMap | None:
    """Return the part with which a shipped anticipator reads images, if it has frozen layers."""
    image = anticipator.image if isinstance(anticipator, (DepthAnticipator, RgbAnticipator)) else None
    return image if image is not None and image.frozen is not None else None


def _prepare(reader: ImageToMap, rgb: np.ndarray) -> np.ndarray:
    """Return the frozen layers' float16 features of images, which are uint8 [batch, height, width, 3]."""
    return reader.prepare(to_device(rgb, reader.mean.device)).half().cpu().numpy()


def _disc(radius_cells: int) -> np.ndarray:
    """Return a square uint8 array that is 1 within the radius of its central cell, and 0 elsewhere."""
    y, x = np.ogrid[-radius_cells : radius_cells + 1, -radius_cells : radius_cells + 1]
    return (x**2 + y**2 <= radius_cells**2).astype(np.uint8)
