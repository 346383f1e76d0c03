"""Telling a robot that is stuck from one that is slow."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

#: A robot has stalled if it spends this many steps within a square with a side of `STALL_M`.
STALL_STEPS = 100
STALL_M = 1.0
#: In a task that has no "success", the robot is done, and so cannot stall, once it has this coverage.
DONE_COVERAGE = 0.99


def task_done(by_step: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return [step] whether the task was done by then, given an episode's metrics at each step."""
    return by_step.get("success", by_step["coverage"] >= DONE_COVERAGE) > 0


def stalled(poses: np.ndarray, done: np.ndarray) -> bool:
    """Return whether a robot never moved, or stayed in one place for too long, while its task was not yet done.

    Args:
        poses: [step, (x, y, yaw)] true poses of an episode, in metres.
        done: [step] whether the task was done by then.
    """
    return bool(stall_spans(poses, done))


def stall_spans(poses: np.ndarray, done: np.ndarray, side_m: float = STALL_M) -> list[tuple[int, int]]:
    """Return the first and the last step of each of a robot's stalls. Stalls that overlap count as one.

    Args:
        poses: [step, (x, y, yaw)] true poses of an episode, in metres.
        done: [step] whether the task was done by then.
        side_m: the side of the square that a stalled robot stays in.
    """
    steps = np.flatnonzero(~done)
    positions = np.ascontiguousarray(poses[steps, :2].T)  # [(x, y), step]
    if not done[-1] and not np.ptp(positions, axis=1).any():
        return [(int(steps[0]), int(steps[-1]))]
    if len(steps) <= STALL_STEPS:
        return []
    windows = sliding_window_view(positions, STALL_STEPS + 1, axis=1)
    spans_m = np.ptp(windows, axis=2)  # [(x, y), window]
    starts = np.flatnonzero((spans_m < side_m).all(axis=0))
    if not len(starts):
        return []
    overlapping_starts = np.split(starts, 1 + np.flatnonzero(np.diff(starts) > STALL_STEPS))
    return [(int(steps[group[0]]), int(steps[group[-1] + STALL_STEPS])) for group in overlapping_starts]
