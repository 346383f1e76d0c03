"""Telling a frame that shows something from one that does not."""

from __future__ import annotations

import numpy as np

from mapper.camera import Camera
from mapper.lidar import Lidar

#: A frame with readings in less than this share of its pixels or beams is blind: it says nothing about what is left
#: to see. A camera is blind when it is broken, or faces something that is black or nearer than its least range.
BLIND_SHARE = 0.05
_SAMPLED_ROWS = 16
_SAMPLES = 256  # this runs at every step, so it does not read the whole frame


def reading_shares(depth_m: np.ndarray, sensor: Camera | Lidar) -> np.ndarray:
    """Return the share of the pixels that have a reading, in each frame of a batch [batch, height, width]."""
    sampled_rows = min(sensor.height, _SAMPLED_ROWS)
    row_stride = sensor.height // sampled_rows
    column_stride = max(sensor.width * sampled_rows // _SAMPLES, 1)
    samples_m = depth_m[:, row_stride // 2 :: row_stride, column_stride // 2 :: column_stride]
    readings = samples_m > 0
    if isinstance(sensor, Camera):  # to a lidar, a beam without an echo is a reading too
        readings &= samples_m < sensor.max_depth_m
    return readings.mean(axis=(1, 2))
