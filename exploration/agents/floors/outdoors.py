"""Leaving the outdoors until last. A garden has more to show than any room, and no stairs to another floor."""

from __future__ import annotations

import numpy as np

from mapper.frames import from_frame
from mapper.sensors.camera import Camera
from policies.planning.costmap import Costmap

# The robot faces open sky if this share of a row of the image has no reading, although it looks this high. The
# row is near the top, but inside the border in which some cameras never have readings.
_ROW_SHARE = 0.1
_SKY_SHARE = 0.9
_MIN_SKY_HEIGHT_M = 5.0
# It then closes a disc with this centre (ahead, left) and radius, which reaches back past its sides.
_CLOSED_CENTRE_M = np.array([1.0, 0.0])
_CLOSED_RADIUS_M = 1.3


class Exits:
    """The ways out of a building that one robot has closed in the costmap of its floor.

    Args:
        camera: The robot's depth camera. One that cannot tell a high ceiling from the sky closes nothing.
    """

    def __init__(self, camera: Camera) -> None:
        _, up_slopes = camera.row_slopes()
        self._row = int(_ROW_SHARE * camera.height)
        self._max_depth_m = camera.max_depth_m
        self._is_active = camera.mount_height_m + up_slopes[self._row] * camera.max_depth_m >= _MIN_SKY_HEIGHT_M
        self._closed_m: list[np.ndarray] = []

    @property
    def are_closed(self) -> bool:
        """Whether any way is closed."""
        return bool(self._closed_m)

    def close_if_outdoors(self, costmap: Costmap, row: int, pose: np.ndarray, depth_m: np.ndarray) -> bool:
        """Close the way ahead of a robot at (x, y, yaw) if its depth image shows open sky. Return whether it does."""
        has_reading = (depth_m[self._row] > 0) & (depth_m[self._row] < self._max_depth_m)
        if not self._is_active or has_reading.mean() > 1 - _SKY_SHARE:
            return False
        self._closed_m.append(costmap.close(row, from_frame(pose, _CLOSED_CENTRE_M), _CLOSED_RADIUS_M))
        return True

    def reopen(self, costmap: Costmap, row: int) -> bool:
        """Open all that has been closed, close nothing more, and return whether there was anything to open."""
        closed_m, self._closed_m = self._closed_m, []
        for points_m in closed_m:
            costmap.reopen(row, points_m)
        self._is_active &= not closed_m
        return bool(closed_m)

    def forget(self) -> None:
        """Take note that the costmap has been replaced."""
        self._closed_m.clear()
