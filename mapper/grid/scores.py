"""How well one map agrees with another."""

from __future__ import annotations

from typing import Any

import numpy as np

from mapper.grid.occupancy import FREE, OCCUPIED


def confusion(claims: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Cell counts [claimed class, true class], over UNKNOWN, FREE and OCCUPIED. Counts of many maps can be added."""
    return np.bincount((claims * np.uint8(3) + truth).ravel(), minlength=9).reshape(3, 3)


def ious(counts: np.ndarray) -> dict[str, Any]:
    """Intersection over union per class, and their mean, of counts [..., claimed, true].

    A class that neither map has is in full agreement.
    """
    shared = counts.diagonal(axis1=-2, axis2=-1)
    unions = counts.sum(axis=-1) + counts.sum(axis=-2) - shared
    ratios = np.moveaxis(np.divide(shared, unions, out=np.ones(unions.shape), where=unions > 0), -1, 0)
    return {"iou_free": ratios[FREE], "iou_occupied": ratios[OCCUPIED], "iou": (ratios[FREE] + ratios[OCCUPIED]) / 2}
