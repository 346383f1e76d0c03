"""Measures of how well one map agrees with another."""

from __future__ import annotations

from typing import Any

import numpy as np

from mapper.grid.occupancy import FREE, OCCUPIED

_NUM_CLASSES = 3  # UNKNOWN, FREE and OCCUPIED


def confusion(mapped: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return the confusion matrix [mapped class, true class] of two maps, in cells.

    Both maps have the same shape and hold UNKNOWN, FREE or OCCUPIED. The matrices of many maps can be added up.
    """
    pair_indices = mapped * np.uint8(_NUM_CLASSES) + truth
    counts = np.bincount(pair_indices.ravel(), minlength=_NUM_CLASSES**2)
    return counts.reshape(_NUM_CLASSES, _NUM_CLASSES)


def ious(counts: np.ndarray) -> dict[str, Any]:
    """Return the intersection over union from confusion matrices [..., mapped class, true class].

    The keys are "iou_free", "iou_occupied" and "iou", which is their mean. A class that neither map has scores 1.
    """
    intersections = counts.diagonal(axis1=-2, axis2=-1)
    unions = counts.sum(axis=-1) + counts.sum(axis=-2) - intersections
    ratios = np.divide(intersections, unions, out=np.ones(unions.shape), where=unions > 0)
    by_class = np.moveaxis(ratios, -1, 0)
    return {
        "iou_free": by_class[FREE],
        "iou_occupied": by_class[OCCUPIED],
        "iou": (by_class[FREE] + by_class[OCCUPIED]) / 2,
    }
