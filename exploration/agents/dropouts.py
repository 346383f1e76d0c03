"""Telling a lidar that has dropped out from one that stands in open space."""

from __future__ import annotations

import math

import numpy as np

# An echo that is nearer than this share of the lidar's range cannot simply fade from one scan to the next.
_RELIABLE_RANGE_SHARE = 0.8


class DropoutFilter:
    """Blanks the scans in which every beam is infinite although something must still be within range.

    Drivers report a beam without an echo as infinite, and such a beam is free up to the lidar's range. A lidar that
    has failed reports the same for all beams, which would clear a whole disc of the map.

    Args:
        max_range_m: The lidar's range.
    """

    def __init__(self, max_range_m: float) -> None:
        self._max_range_m = max_range_m
        self.reset()

    def reset(self) -> None:
        """Forget the last scan. Until the lidar has shown that it works, a scan without any echo is a dropout."""
        self._last_position_m: np.ndarray | None = None
        self._nearest_echo_m = math.inf

    def filtered(self, ranges_m: np.ndarray, odometry: np.ndarray) -> np.ndarray:
        """Return a scan as it is, or zeros if it is a dropout.

        Args:
            ranges_m: The scan's ranges, of any shape.
            odometry: The robot's (x, y, yaw) at that scan.
        """
        has_range = np.isfinite(ranges_m) & (ranges_m > 0)
        if has_range.any():
            self._last_position_m = odometry[:2].copy()
            self._nearest_echo_m = float(ranges_m[has_range].min())
            return ranges_m
        if self._last_position_m is not None:
            moved_m = math.dist(odometry[:2], self._last_position_m)
            if self._nearest_echo_m + moved_m >= _RELIABLE_RANGE_SHARE * self._max_range_m:
                return ranges_m
        return np.zeros_like(ranges_m)
