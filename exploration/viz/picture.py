"""An image of a map, on which shapes are drawn in metres."""

from __future__ import annotations

import cv2
import numpy as np

from exploration.evaluation.recording import HEAT_SIDE_M, HEAT_WEIGHT
from exploration.viz.palette import rgb

_SUBPIXEL_BITS = 4  # OpenCV takes positions as fixed-point numbers, with this many bits after the point.
_MAX_PIXEL = 1e4  # Points further out are moved in, so that their fixed-point numbers do not overflow.
_MAX_HEAT_OPACITY = 0.8
_MIN_HEAT_OPACITY = 0.02
_MIN_HEAT_RADIUS_PIXELS = 2


class Picture:
    """RGB pixels to draw on. Points are (x, y) in metres, with y pointing up; further columns are ignored.

    Args:
        pixels: uint8 [height, width, 3], which is drawn on in place.
        pixels_per_m: the scale.
        origin_pixel: where the point (0, 0) lies, as (column, row).
    """

    def __init__(self, pixels: np.ndarray, pixels_per_m: float, origin_pixel: np.ndarray) -> None:
        self.pixels = pixels
        self.pixels_per_m = pixels_per_m
        self._origin_pixel = origin_pixel

    def line(self, points_m: np.ndarray, colour: str, width_pixels: int = 1) -> None:
        """Draw a line through the points [point, (x, y)]."""
        cv2.polylines(
            self.pixels,
            [self._fixed_point_pixels(points_m)],
            isClosed=False,
            color=rgb(colour)[0].tolist(),
            thickness=width_pixels,
            lineType=cv2.LINE_AA,
            shift=_SUBPIXEL_BITS,
        )

    def polygon(self, corners_m: np.ndarray, colour: str) -> None:
        """Fill the polygon with the corners [corner, (x, y)]."""
        cv2.fillPoly(
            self.pixels,
            [self._fixed_point_pixels(corners_m)],
            color=rgb(colour)[0].tolist(),
            lineType=cv2.LINE_AA,
            shift=_SUBPIXEL_BITS,
        )

    def heat_map(self, heat: np.ndarray, colour: str) -> None:
        """Draw a translucent disc for each row of `heat` [goal, (x, y, side_m, weight)]. Heavier is more opaque."""
        opacity = np.zeros(self.pixels.shape[:2], np.float32)
        centres = self._fixed_point_pixels(heat) >> _SUBPIXEL_BITS
        sides_m = heat[:, HEAT_SIDE_M].tolist()
        weights = heat[:, HEAT_WEIGHT].tolist()
        max_weight = max(weights)
        for centre, side_m, weight in zip(centres.tolist(), sides_m, weights):
            radius = max(round(side_m * self.pixels_per_m / 2), _MIN_HEAT_RADIUS_PIXELS)
            cv2.circle(opacity, centre, radius, _MAX_HEAT_OPACITY * weight / max_weight, cv2.FILLED)

        tinted = opacity > _MIN_HEAT_OPACITY
        background = self.pixels[tinted]
        self.pixels[tinted] = background + opacity[tinted, None] * (rgb(colour).astype(float) - background)

    def _fixed_point_pixels(self, points_m: np.ndarray) -> np.ndarray:
        # OpenCV counts from the centre of the first pixel, and its rows run downwards.
        pixels = self._origin_pixel - 0.5 + points_m[:, :2] * [self.pixels_per_m, -self.pixels_per_m]
        return (pixels.clip(-_MAX_PIXEL, _MAX_PIXEL) * 2**_SUBPIXEL_BITS).round().astype(np.int32)
