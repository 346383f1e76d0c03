"""Telling a depth frame that shows something from one that does not.

A frame is blind if it has too few readings to say what is left to explore, and blank if it has only stray ones. To a
lidar, a beam without an echo is a reading too: it says that nothing is there.
"""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from mapper.sensors.camera import Camera, has_readings
from mapper.sensors.lidar import Lidar

_BLIND_SHARE = 0.05
_BLANK_SHARE = 0.002  # so few readings are stray pixels, and no object
# Blindness is checked at every step, so it is judged from a sample of the frame.
_SAMPLED_ROWS = 16
_SAMPLED_PIXELS = 256


def reading_shares(depth_m: np.ndarray, sensor: Camera | Lidar) -> np.ndarray:
    """Estimate the share [batch] of the pixels that have a reading, in each frame [batch, height, width]."""
    num_rows = min(sensor.height, _SAMPLED_ROWS)
    column_stride = max(sensor.width * num_rows // _SAMPLED_PIXELS, 1)
    samples_m = depth_m[:, _sampled_rows(sensor), column_stride // 2 :: column_stride]
    samples_m = samples_m.copy("K")  # They are scattered all over the frames, so they are fetched only once.
    return _is_reading(samples_m, sensor).sum(axis=(1, 2)) / math.prod(samples_m.shape[1:])


def lidar_reading_shares(ranges_m: np.ndarray) -> np.ndarray:
    """Return the share [batch] of the beams that have a reading, in each scan [batch, 1, beam] or [batch, beam]."""
    return (ranges_m > 0).reshape(len(ranges_m), -1).mean(axis=1)


@cache
def blind_share(sensor: Camera | Lidar) -> float:
    """Return the share of readings up to which a frame is blind.

    A camera is blind when it is broken, or faces something that is black or nearer than its minimum range. One with a
    short range sees only a strip of floor in an open hall, and is not blind for that.
    """
    if isinstance(sensor, Lidar):
        return _BLIND_SHARE
    _, up_slopes = sensor.row_slopes()
    drops_at_max_depth_m = -up_slopes[_sampled_rows(sensor)] * sensor.max_depth_m
    floor_share = np.mean(drops_at_max_depth_m > sensor.mount_height_m)
    return min(_BLIND_SHARE, float(floor_share) / 2)


def is_blank(depth_m: np.ndarray, sensor: Camera | Lidar) -> bool:
    """Return whether a frame [height, width] has no readings but stray ones.

    Raises:
        InputError: If the depth can only be in millimetres.
    """
    is_anything_in_range = has_readings(depth_m, sensor.max_depth_m)
    if isinstance(sensor, Camera) and not is_anything_in_range:
        return True
    num_readings = int(np.count_nonzero(_is_reading(depth_m, sensor)))
    return num_readings <= max(_BLANK_SHARE * depth_m.size, 1)


def _is_reading(depth_m: np.ndarray, sensor: Camera | Lidar) -> np.ndarray:
    is_reading = depth_m > 0
    if isinstance(sensor, Camera):
        is_reading &= depth_m < sensor.max_depth_m
    return is_reading


def _sampled_rows(sensor: Camera | Lidar) -> slice:
    """Return evenly spaced image rows. They start from the bottom row, since the floor is there."""
    return slice(None, None, -max(sensor.height // _SAMPLED_ROWS, 1))
