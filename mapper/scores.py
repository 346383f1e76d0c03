"""How well one map agrees with another."""

from __future__ import annotations

import numpy as np

from mapper.occupancy import FREE, OCCUPIED


def confusion(claims: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Cell counts [claimed class, true class], over UNKNOWN, FREE and OCCUPIED. Counts of many maps can be added."""
    return np.bincount((claims * np.uint8(3) + truth).ravel(), minlength=9).reshape(3, 3)


def ious(counts: np.ndarray) -> dict[str, float]:
    """Intersection over union per class, and their mean. A class that neither map has is in full agreement."""
    unions = counts.sum(axis=0) + counts.sum(axis=1) - counts.diagonal()
    free, occupied = (float(counts[kind, kind] / unions[kind]) if unions[kind] else 1.0 for kind in (FREE, OCCUPIED))
    return {"iou_free": free, "iou_occupied": occupied, "iou": (free + occupied) / 2}
