"""Telling a frame that shows something from one that does not."""

from __future__ import annotations

from functools import cache

import numpy as np

from mapper.sensors.camera import Camera
from mapper.sensors.lidar import Lidar

_BLIND_SHARE = 0.05
_SAMPLED_ROWS = 16
_SAMPLES = 256  # this runs at every step, so it does not read the whole frame


def reading_shares(depth_m: np.ndarray, sensor: Camera | Lidar) -> np.ndarray:
    """Return the share of the pixels that have a reading, in each frame of a batch [batch, height, width]."""
    column_stride = max(sensor.width * min(sensor.height, _SAMPLED_ROWS) // _SAMPLES, 1)
    samples_m = depth_m[:, _sampled_rows(sensor), column_stride // 2 :: column_stride]
    readings = samples_m > 0
    if isinstance(sensor, Camera):  # to a lidar, a beam without an echo is a reading too
        readings &= samples_m < sensor.max_depth_m
    return readings.mean(axis=(1, 2))


@cache
def blind_share(sensor: Camera | Lidar) -> float:
    """Return the share of readings up to which a frame is blind, and says nothing about what is left to see.

    A camera is blind when it is broken, or faces something that is black or nearer than its least range. One with a
    short range sees only a strip of floor in an open hall, and is not blind for that.
    """
    if isinstance(sensor, Lidar):
        return _BLIND_SHARE
    up_slopes = sensor.row_slopes()[1][_sampled_rows(sensor)]
    floor_share = np.mean(-up_slopes * sensor.max_depth_m > sensor.mount_height_m)
    return min(_BLIND_SHARE, float(floor_share) / 2)


def _sampled_rows(sensor: Camera | Lidar) -> slice:
    """From the bottom row up, since the floor is there."""
    return slice(None, None, -max(sensor.height // _SAMPLED_ROWS, 1))
