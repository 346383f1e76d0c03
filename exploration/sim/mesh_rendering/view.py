"""A camera at a pose, in the form that the mesh renderer's kernels take."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from exploration.sim.mesh_rendering.vectors import Vector, dot, subtract
from mapper.kernels import inner_kernel
from mapper.sensors.camera import Camera

#: The near plane. What is nearer along the optical axis is not drawn, as in Habitat.
NEAR_M = 0.01


class View(NamedTuple):
    """Projects the points of a mesh into an image, in which the centre of the top left pixel is column 0 and row 0.

    A point at `offset` from the eye has the homogeneous coordinates (column × depth, row × depth, depth), which are the
    dot products of `offset` with `to_column`, `to_row` and `to_depth`.

    Attributes:
        eye: The camera's position (x, y, z) in the mesh's frame, in metres.
        to_column: The first row of the projection matrix.
        to_row: Its second row.
        to_depth: Its third row, which is the optical axis.
    """

    eye: Vector
    to_column: Vector
    to_row: Vector
    to_depth: Vector


def camera_view(camera: Camera, position: Sequence[float], yaw: float) -> View:
    """Return the view of a robot that stands at (x, y, z) in the mesh's frame, with a heading in radians."""
    x, y, floor_m = position
    pitch = math.radians(camera.pitch_down_deg)
    ahead = (math.cos(pitch) * math.cos(yaw), math.cos(pitch) * math.sin(yaw), -math.sin(pitch))
    up = (math.sin(pitch) * math.cos(yaw), math.sin(pitch) * math.sin(yaw), math.cos(pitch))
    left = (-math.sin(yaw), math.cos(yaw), 0.0)
    focal_pixels = camera.width / 2 / camera.half_width_slope
    offset_right, offset_down = camera.axis_offset
    return View(
        eye=(float(x), float(y), float(floor_m + camera.mount_height_m)),
        to_column=_matrix_row((camera.width - 1) / 2 + offset_right, ahead, focal_pixels, left),
        to_row=_matrix_row((camera.height - 1) / 2 + offset_down, ahead, focal_pixels * camera.focal_ratio, up),
        to_depth=ahead,
    )


def _matrix_row(axis_pixel: float, ahead: Vector, focal_pixels: float, towards_first_pixel: Vector) -> Vector:
    """Return the row of the projection matrix for one axis of the image."""
    x, y, z = (axis_pixel * along - focal_pixels * across for along, across in zip(ahead, towards_first_pixel))
    return x, y, z


@inner_kernel
def project(view: View, point: Vector) -> Vector:
    """Return the homogeneous coordinates (column × depth, row × depth, depth) of points in the mesh's frame."""
    offset = subtract(point, view.eye)
    return dot(offset, view.to_column), dot(offset, view.to_row), dot(offset, view.to_depth)
