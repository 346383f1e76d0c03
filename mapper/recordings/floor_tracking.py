"""Following the floor's level from frame to frame, since the height of a recording's poses drifts."""

from __future__ import annotations

import numpy as np

#: The column of a point's height.
Z = 2

# Two points of an image column lie on a level surface if the line between them is no steeper than this.
_MAX_LEVEL_SLOPE = 0.15
# Further points are too noisy, and too sensitive to an error in the camera's tilt.
_MAX_RANGE_M = 4.0
# The floor is looked for this near to where it is expected, which is less than a step of a staircase.
_GATE_M = 0.1
_MIN_FLOOR_SHARE = 0.02
# A plane elsewhere may be the floor only if it has this share of the level points, with next to none below it.
_MIN_DOMINANT_SHARE = 0.6
_MAX_SHARE_BELOW = 0.02
# In the first frames, a plane that is higher than a low seat must also be larger than a bed.
_LOWEST_SEAT_M = 0.35
_LARGEST_BED_M = 2.3
# A floor that is further than this from the map's is on another storey.
_MAX_DRIFT_M = 1.0


class FloorTracker:
    """Estimates the height, in the map's frame, at which each frame shows the floor.

    Attributes:
        level_m: The latest estimate. It starts at 0, and stays as it is while no floor is in view.
    """

    def __init__(self) -> None:
        self.level_m = 0.0
        #: How high the camera was above the floor when that was last seen.
        self._camera_height_m: float | None = None

    def update(self, points: np.ndarray, camera_position: np.ndarray) -> None:
        """Take in one frame.

        Args:
            points: The points [row, column, (x, y, z)] of a coarse grid of its pixels, which are NaN without a reading.
            camera_position: The camera's (x, y, z).
        """
        level_points = _level_points(points, camera_position)
        heights_m = level_points[:, Z]
        min_points = max(_MIN_FLOOR_SHARE * points[..., Z].size, 1)
        if len(heights_m) < min_points:
            return

        is_floor = np.abs(heights_m - self.level_m) < _GATE_M
        if np.count_nonzero(is_floor) < min_points:
            is_floor = np.abs(heights_m - np.quantile(heights_m, 0.5, method="lower")) < _GATE_M / 2
            if not self._is_floor_elsewhere(level_points, is_floor, camera_position):
                return
        level_m = float(np.median(heights_m[is_floor]))
        if abs(level_m) <= _MAX_DRIFT_M:
            self.level_m = level_m
            self._camera_height_m = camera_position[Z] - level_m

    def _is_floor_elsewhere(self, level_points: np.ndarray, is_on_plane: np.ndarray, camera: np.ndarray) -> bool:
        """Return whether a plane away from the expected level is the floor: at the start, or after a jump in height."""
        plane_m = np.median(level_points[is_on_plane, Z])
        share_below = np.mean(level_points[:, Z] < plane_m - _GATE_M)
        if is_on_plane.mean() < _MIN_DOMINANT_SHARE or share_below > _MAX_SHARE_BELOW:
            return False
        if self._camera_height_m is not None:
            return bool(abs(camera[Z] - plane_m - self._camera_height_m) < _GATE_M / 2)
        extent_m = np.ptp(level_points[is_on_plane, :Z], axis=0).max()
        return bool(abs(plane_m) < _LOWEST_SEAT_M or extent_m > _LARGEST_BED_M)


def _level_points(points: np.ndarray, camera_position: np.ndarray) -> np.ndarray:
    """Return the points [n, 3] that are near and below the camera, and level with their neighbours on both axes."""
    corners = points[:-1, :-1]
    offsets_m = corners - camera_position
    is_level = (offsets_m[..., Z] < 0) & (np.linalg.norm(offsets_m[..., :Z], axis=-1) < _MAX_RANGE_M)
    for steps_m in (points[1:, :-1] - corners, points[:-1, 1:] - corners):
        is_level &= np.abs(steps_m[..., Z]) < _MAX_LEVEL_SLOPE * np.linalg.norm(steps_m[..., :Z], axis=-1)
    return corners[is_level]
