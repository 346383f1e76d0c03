"""Telling a robot that is stuck from one that is slow."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

STALL_STEPS, STALL_M = 100, 1.0


def stalled(poses: np.ndarray, done: np.ndarray) -> bool:
    """Whether, with its task not yet `done` [step], it never moved or spent `STALL_STEPS` within a square."""
    places = np.ascontiguousarray(poses[~done, :2].T)
    if not done[-1] and not np.ptp(places, axis=1).any():
        return True
    if places.shape[1] <= STALL_STEPS:
        return False
    spans_m = np.ptp(sliding_window_view(places, STALL_STEPS + 1, axis=1), axis=2)
    return bool((spans_m < STALL_M).all(axis=0).any())
