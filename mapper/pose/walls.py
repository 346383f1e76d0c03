"""Keeping stairs out of scan matching. The riser at the camera's height changes as the robot climbs, and walls stay."""

from __future__ import annotations

import numpy as np

from mapper.sensors.camera import Camera

# A wall is looked for in a band of the image round the horizon, and then in higher ones, since only the wall above the
# top of a flight shows how far along it the robot is. The bands' middles and their half height are slopes.
_BAND_SLOPES = (0.0, 0.37, 0.72)
_HALF_BAND_SLOPE = 0.2
# A column shows a wall if the top, the middle and the bottom of a band are about equally far ahead.
_TOLERANCE_M = 0.04
_TOLERANCE_PER_M = 0.03


def walls_only(columns_m: np.ndarray, camera: Camera, rows: np.ndarray) -> np.ndarray:
    """Return depth images in which some have nothing but walls at the horizon, where a `CameraScanner` reads them.

    Args:
        columns_m: The images [batch, column, image row], which are not modified.
        camera: The camera that took them.
        rows: The rows of the batch to work on. Each of their columns is shifted down until a wall is at its horizon.
            One that shows no wall loses its readings.
    """
    if not len(rows):
        return columns_m
    result_m = columns_m.copy()
    result_m[rows] = 0
    for shift in reversed(_band_shifts(camera)):  # the lowest band comes last, and so wins
        shifted_m = np.roll(columns_m[rows], shift, axis=-1)
        result_m[rows] = np.where(_shows_wall(shifted_m, camera)[..., None], shifted_m, result_m[rows])
    return result_m


def _band_shifts(camera: Camera) -> list[int]:
    """Return how many image rows each band that is in view lies above the horizon."""
    if camera.pitch_down_deg:  # the columns of a tilted camera are not upright, so a wall must not be shifted along one
        return [0]
    _, up_slopes = camera.row_slopes()
    slopes = [slope for slope in _BAND_SLOPES[1:] if slope + _HALF_BAND_SLOPE <= up_slopes.max()]
    return [0, *(_image_row(camera, 0) - _image_row(camera, slope) for slope in slopes)]


def _image_row(camera: Camera, slope: float) -> int:
    """Return the image row whose rays rise by nearest to this much for each metre ahead."""
    ahead_slopes, up_slopes = camera.row_slopes()
    return int(np.abs(up_slopes - slope * ahead_slopes).argmin())


def _shows_wall(columns_m: np.ndarray, camera: Camera) -> np.ndarray:
    """Return whether each column of some depth images [..., column, row] has an upright face round the horizon."""
    ahead_slopes, _ = camera.row_slopes()
    image_rows = [_image_row(camera, slope) for slope in (_HALF_BAND_SLOPE, 0, -_HALF_BAND_SLOPE)]
    above_m, middle_m, below_m = (columns_m[..., row] * ahead_slopes[row] for row in image_rows)
    unevenness_m = np.maximum(np.abs(above_m - middle_m), np.abs(below_m - middle_m))
    return (middle_m > 0) & (unevenness_m < _TOLERANCE_M + _TOLERANCE_PER_M * middle_m)
