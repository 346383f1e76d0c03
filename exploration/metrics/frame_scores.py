"""The accuracy of single egocentric maps, measured against the true layout under them."""

from __future__ import annotations

import numpy as np

from exploration.rollout.loop import Transition
from mapper.grid.scores import confusion, ious
from mapper.mapping import Mapper
from mapper.records import MapUpdate


def true_layouts(transition: Transition, rows: np.ndarray) -> np.ndarray:
    """Return the ground truth for the egocentric maps that some robots made at the end of a step.

    Args:
        transition: the step.
        rows: the robots' rows in the batch.

    Returns:
        UNKNOWN, FREE or OCCUPIED for each cell, [robot, cells, cells], laid out like the egocentric maps.
    """
    truth = transition.step.final_truth
    side_cells = transition.update.projection.shape[-1]
    cell_m = transition.maps.grids.cell_m
    return np.stack([truth.layouts[row].map.seen_from(truth.poses[row], side_cells, cell_m) for row in rows])


class FrameScores:
    """A rollout observer that measures the intersection over union (IoU) of egocentric maps, pooled over frames.

    It scores the mapper's output and, as a baseline, the plain projection of the depth image.

    Args:
        mapper: the mapper whose threshold turns probabilities into classes.
    """

    name = "frames"

    def __init__(self, mapper: Mapper) -> None:
        self._mapper = mapper
        self._clear()

    def observe(self, transition: Transition) -> None:
        """Count the egocentric maps of all robots that took this step."""
        self.add(transition.update, transition.rows, true_layouts(transition, transition.rows))

    def add(self, update: MapUpdate, rows: np.ndarray, layouts: np.ndarray) -> None:
        """Count the egocentric maps of those `rows` for which the anticipator ran in this step.

        Args:
            update: what the mapper made of the step's observation.
            rows: the robots' rows in the batch.
            layouts: the result of `true_layouts` for these rows.
        """
        anticipated = np.isin(rows, update.anticipated_rows)
        rows = rows[anticipated]
        layouts = layouts[anticipated]
        self._mapper_confusion += confusion(self._mapper.classify(update.best[rows]), layouts)
        self._projection_confusion += confusion(self._mapper.classify(update.projection[rows]), layouts)

    def take(self) -> dict[str, float]:
        """Return the scores of the frames since the last call, and start counting afresh.

        Returns:
            `iou_free`, `iou_occupied` and `iou`, and the same with the prefix `projection_`. The dict is empty if no
            frame was counted.
        """
        scores = {}
        if self._mapper_confusion.any():
            scores.update(ious(self._mapper_confusion))
            for name, value in ious(self._projection_confusion).items():
                scores[f"projection_{name}"] = value
        self._clear()
        return scores

    def _clear(self) -> None:
        # Both are [predicted class, true class], over UNKNOWN, FREE and OCCUPIED.
        self._mapper_confusion = np.zeros((3, 3), np.int64)
        self._projection_confusion = np.zeros((3, 3), np.int64)
