"""Telling a lidar that has dropped out from one that stands in open space."""

from __future__ import annotations

import math

import numpy as np

from mapper.sensors.lidar import is_echo

# An echo that is nearer than this share of the lidar's range cannot simply fade from one scan to the next.
_RELIABLE_RANGE_SHARE = 0.8


class DropoutFilter:
    """Decides, from how the robot has moved, whether a scan without any echo shows open space or a dropout.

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
        echoes_m = ranges_m[is_echo(ranges_m)]
        if len(echoes_m):
            self._last_position_m = odometry[:2].copy()
            self._nearest_echo_m = float(echoes_m.min())
        elif not self._may_have_faded(odometry):
            return np.zeros_like(ranges_m)
        return ranges_m

    def _may_have_faded(self, odometry: np.ndarray) -> bool:
        """Return whether the robot can have driven out of range of its last echo."""
        if self._last_position_m is None:
            return False
        moved_m = math.dist(odometry[:2], self._last_position_m)
        return self._nearest_echo_m + moved_m >= _RELIABLE_RANGE_SHARE * self._max_range_m
