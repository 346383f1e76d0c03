"""Keeping stairs out of scan matching. The riser at the camera's height changes as the robot climbs, and walls stay."""

from __future__ import annotations

import numpy as np

from mapper.sensors.camera import Camera

# A column shows a wall if the points this far above and below the horizon, per metre, are about equally far ahead.
_SLOPE = 0.2
_TOLERANCE_M = 0.08
_TOLERANCE_PER_M = 0.03


def shows_wall(columns_m: np.ndarray, camera: Camera) -> np.ndarray:
    """Return whether each column of some depth images [..., column, row] has an upright face round the horizon."""
    ahead_slopes, up_slopes = camera.row_slopes()
    rows = [int(np.abs(up_slopes - slope * ahead_slopes).argmin()) for slope in (_SLOPE, -_SLOPE)]
    above_m, below_m = (columns_m[..., row] * ahead_slopes[row] for row in rows)
    return np.abs(above_m - below_m) < _TOLERANCE_M + _TOLERANCE_PER_M * below_m
