"""Telling a frame that shows something from one that does not."""

from __future__ import annotations

import numpy as np

from mapper.camera import Camera
from mapper.lidar import Lidar

_LEAST_SHARE = 0.05  # of a frame's pixels or beams; fewer readings say nothing about what is left to see
_SAMPLED_ROWS = 16
_SAMPLES = 256  # this runs at every step, so it does not read the whole frame


def is_blind(depth_m: np.ndarray, sensor: Camera | Lidar) -> np.ndarray:
    """Return which frames of a batch [batch, height, width] have next to no readings.

    A camera is blind when it is broken, or faces something that is black or nearer than its least range.
    """
    sampled_rows = min(sensor.height, _SAMPLED_ROWS)
    row_stride = sensor.height // sampled_rows
    column_stride = max(sensor.width * sampled_rows // _SAMPLES, 1)
    samples_m = depth_m[:, row_stride // 2 :: row_stride, column_stride // 2 :: column_stride]
    readings = samples_m > 0
    if isinstance(sensor, Camera):  # to a lidar, a beam without an echo is a reading too
        readings &= samples_m < sensor.max_depth_m
    return readings.mean(axis=(1, 2)) < _LEAST_SHARE
