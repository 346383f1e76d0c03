"""Sorting a depth camera's pixels into upright columns, each of which has one bearing.

A level camera's image columns are upright already. For a camera that is pitched or rolled, an upright plane cuts the
image along a slanted line, and its column holds the pixels on that line.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mapper.frames import wrap
from mapper.kernels import kernel
from mapper.sensors.camera import Camera
from mapper.sensors.intrinsics import Intrinsics

# Pixels at the image's edge span a smaller angle than those in its middle. With two samples a pixel, none is skipped.
_SAMPLES_PER_PIXEL = 2
_BORDER_SAMPLES = 33
_MIN_AHEAD = 1e-6


class Fan(NamedTuple):
    """Which pixels make up each column, from the top down, and where their rays point.

    Attributes:
        directions: Each column's unit vector [column, (x, y)].
        spacing_rad: The angle between neighbouring rays in the middle of the image.
        is_full_circle: Whether the last column is next to the first, as for a camera that looks straight down.
        is_level: Whether the columns are the image's own. Then `pixels` is empty, `out_slopes` has one entry for each
            column, and `up_slopes` has one line that serves them all.
        num_rays: The number of pixels [column] in each column.
        pixels: Each ray's index [column, ray] into the image, flattened from [image column, image row].
        out_slopes: Metres of horizontal range per metre of depth, [column, ray].
        up_slopes: Metres up per metre of depth, [column, ray].
    """

    directions: np.ndarray
    spacing_rad: float
    is_full_circle: bool
    is_level: bool
    num_rays: np.ndarray
    pixels: np.ndarray
    out_slopes: np.ndarray
    up_slopes: np.ndarray


def mounted_fan(camera: Camera) -> Fan:
    """Return the fan of a camera on a robot, in the robot's frame."""
    focal_pixels = camera.width / 2 / camera.half_width_slope
    if camera.pitch_down_deg:
        offset_right, offset_down = camera.axis_offset
        intrinsics = Intrinsics(
            fx=focal_pixels,
            fy=focal_pixels * camera.focal_ratio,
            cx=(camera.width - 1) / 2 + offset_right,
            cy=(camera.height - 1) / 2 + offset_down,
        )
        cos, sin = math.cos(math.radians(camera.pitch_down_deg)), math.sin(math.radians(camera.pitch_down_deg))
        right, down, forward = (0, -1, 0), (-sin, 0, -cos), (cos, 0, -sin)
        return tilted_fan(intrinsics, camera.width, camera.height, np.column_stack([right, down, forward]))

    left_slopes = camera.column_slopes()
    _, up_slopes = camera.row_slopes()
    out_slopes = np.hypot(1, left_slopes)[:, None]
    return Fan(
        directions=np.column_stack([np.ones(camera.width), left_slopes]) / out_slopes,
        spacing_rad=1 / (focal_pixels * min(camera.focal_ratio, 1)),
        is_full_circle=False,
        is_level=True,
        num_rays=np.full(camera.width, camera.height),
        pixels=np.zeros((0, 0), np.uint32),
        out_slopes=out_slopes.astype(np.float32),
        up_slopes=up_slopes[None].astype(np.float32),
    )


def tilted_fan(intrinsics: Intrinsics, width: int, height: int, rotation: np.ndarray) -> Fan:
    """Return the fan of a camera in any attitude.

    Args:
        intrinsics: The camera's calibration.
        width: The image's width in pixels.
        height: The image's height in pixels.
        rotation: The rotation [3, 3] from the camera's optical axes to the frame of the result, whose z is up.
    """
    camera_matrix = np.array([[intrinsics.fx, 0, intrinsics.cx], [0, intrinsics.fy, intrinsics.cy], [0, 0, 1]])
    pixel_to_ray = rotation @ np.linalg.inv(camera_matrix)
    ray_to_pixel = np.linalg.inv(pixel_to_ray)
    spacing_rad = 1 / min(abs(intrinsics.fx), abs(intrinsics.fy))

    # The image's border bounds the bearings and elevations, unless the camera sees straight down or up.
    x, y, z = pixel_to_ray @ _border_pixels(width, height)
    elevations = np.arctan2(z, np.hypot(x, y))
    sees_down, sees_up = (_is_in_image(ray_to_pixel[:, 2] * sign, width, height) for sign in (-1, 1))
    lowest = -np.pi / 2 if sees_down else elevations.min()
    highest = np.pi / 2 if sees_up else elevations.max()
    if sees_down or sees_up:
        bearings = np.linspace(np.pi, -np.pi, math.ceil(2 * np.pi / spacing_rad), endpoint=False)
    else:
        heading = math.atan2(rotation[1, 2], rotation[0, 2])
        turns = wrap(np.arctan2(y, x) - heading)
        bearings = heading + np.linspace(turns.max(), turns.min(), math.ceil(np.ptp(turns) / spacing_rad) + 1)

    table_shape = (len(bearings), width + height)
    fan = Fan(
        directions=np.column_stack([np.cos(bearings), np.sin(bearings)]),
        spacing_rad=spacing_rad,
        is_full_circle=sees_down or sees_up,
        is_level=False,
        num_rays=np.zeros(len(bearings), np.int64),
        pixels=np.empty(table_shape, np.uint32),
        out_slopes=np.empty(table_shape, np.float32),
        up_slopes=np.empty(table_shape, np.float32),
    )
    num_elevations = math.ceil(_SAMPLES_PER_PIXEL * (highest - lowest) / spacing_rad) + 1
    _collect_pixels(fan, np.linspace(highest, lowest, num_elevations), ray_to_pixel, pixel_to_ray, width, height)
    return fan


def _border_pixels(width: int, height: int) -> np.ndarray:
    """Return homogeneous coordinates [(column, row, 1), n] of pixels all along the image's border."""
    shares = np.linspace(0, 1, _BORDER_SAMPLES)
    zeros, ones = np.zeros_like(shares), np.ones_like(shares)
    columns = np.concatenate([shares, shares, zeros, ones]) * (width - 1)
    rows = np.concatenate([zeros, ones, shares, shares]) * (height - 1)
    return np.stack([columns, rows, np.ones_like(rows)])


def _is_in_image(homogeneous: np.ndarray, width: int, height: int) -> bool:
    column, row, depth = homogeneous
    return bool(depth > 0 and 0 <= column <= (width - 1) * depth and 0 <= row <= (height - 1) * depth)


@kernel
def _collect_pixels(
    fan: Fan, elevations: np.ndarray, ray_to_pixel: np.ndarray, pixel_to_ray: np.ndarray, width: int, height: int
) -> None:
    """Fill in the fan's tables with the pixel that is nearest to each bearing and elevation, taking each once."""
    pixels, out_slopes, up_slopes = fan.pixels, fan.out_slopes, fan.up_slopes
    cosines, sines = np.cos(elevations), np.sin(elevations)
    upward_u, upward_v, upward_depth = ray_to_pixel[0, 2], ray_to_pixel[1, 2], ray_to_pixel[2, 2]
    for column in range(len(pixels)):
        along_x, along_y = fan.directions[column]
        outward_u = ray_to_pixel[0, 0] * along_x + ray_to_pixel[0, 1] * along_y
        outward_v = ray_to_pixel[1, 0] * along_x + ray_to_pixel[1, 1] * along_y
        outward_depth = ray_to_pixel[2, 0] * along_x + ray_to_pixel[2, 1] * along_y
        count = 0
        last_pixel = -1
        for sample in range(len(elevations)):
            cos, sin = cosines[sample], sines[sample]
            depth = cos * outward_depth + sin * upward_depth
            if depth < _MIN_AHEAD:
                continue
            u = math.floor((cos * outward_u + sin * upward_u) / depth + 0.5)
            v = math.floor((cos * outward_v + sin * upward_v) / depth + 0.5)
            pixel = u * height + v
            if not (0 <= u < width and 0 <= v < height) or pixel == last_pixel or count == pixels.shape[1]:
                continue
            x = pixel_to_ray[0, 0] * u + pixel_to_ray[0, 1] * v + pixel_to_ray[0, 2]
            y = pixel_to_ray[1, 0] * u + pixel_to_ray[1, 1] * v + pixel_to_ray[1, 2]
            pixels[column, count] = pixel
            out_slopes[column, count] = max(x * along_x + y * along_y, _MIN_AHEAD)
            up_slopes[column, count] = pixel_to_ray[2, 0] * u + pixel_to_ray[2, 1] * v + pixel_to_ray[2, 2]
            last_pixel = pixel
            count += 1
        fan.num_rays[column] = count
