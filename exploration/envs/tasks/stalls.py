"""Telling a robot that is stuck from one that is slow."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

#: A robot has stalled if it spends this many steps within a square with a side of `STALL_M`.
STALL_STEPS = 100
STALL_M = 1.0


def stalled(poses: np.ndarray, done: np.ndarray) -> bool:
    """Return whether a robot never moved, or stayed in one place for too long, while its task was not yet done.

    Args:
        poses: [step, (x, y, yaw)] true poses of an episode, in metres.
        done: [step] whether the task was done by then.
    """
    positions = np.ascontiguousarray(poses[~done, :2].T)  # [(x, y), step]
    if not done[-1] and not np.ptp(positions, axis=1).any():
        return True
    if positions.shape[1] <= STALL_STEPS:
        return False
    windows = sliding_window_view(positions, STALL_STEPS + 1, axis=1)
    spans_m = np.ptp(windows, axis=2)  # [(x, y), window]
    return bool((spans_m < STALL_M).all(axis=0).any())
