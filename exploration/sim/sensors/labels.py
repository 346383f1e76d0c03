"""Semantic label images of floor plans, from the cells at which a depth image's rays ended."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from einops import rearrange

from exploration.sim.scene import CELL_M, Scene, Thing
from exploration.sim.sensors.camera_rays import INTO_SURFACE_M, CameraRays, camera_rays, floor_direction
from mapper.kernels import Ragged, kernel, parallel_for
from mapper.sensors.camera import Camera

_FLOOR = int(Thing.FLOOR)
_WALL = int(Thing.WALL)
_CEILING = int(Thing.CEILING)
_NO_LABEL = np.uint8(0)
_MAX_INT32 = np.int32(2**31 - 1)
# A point is on the floor or the ceiling if it lies within this many times `slack_m` of it.
_PLANE_SLACKS = 5


def labels_of_things(classes: Sequence[str]) -> np.ndarray:
    """Return the label of each `Thing`, uint8 [thing]: its place among `classes` from 1 on, or 0 if it has none."""
    names = [thing.name.lower() for thing in Thing]
    return np.array([classes.index(name) + 1 if name in classes else 0 for name in names], np.uint8)


class LabelRenderer:
    """Renders label images for a batch of robots, by looking up each point of a depth image in the floor plan.

    Args:
        rows: The size of the batch.
        camera: The camera that took the depth images.
        classes: The names of the classes to label, from label 1 on. Everything else has the label 0.
        slack_m: How far the depth images' points may lie from the floor plan's surfaces. The default suits
            `DepthRenderer`; depth from another renderer needs more.
    """

    def __init__(self, rows: int, camera: Camera, classes: Sequence[str], slack_m: float = INTO_SURFACE_M) -> None:
        self._rays = camera_rays(camera)
        self._slack_m = slack_m
        self._thing_labels = labels_of_things(classes)
        self._things = Ragged(rows, np.zeros((0, 0), np.uint8))
        self._ceilings_m = np.zeros(rows)

    def begin(self, row: int, scene: Scene) -> None:
        """Put a scene in a row of the batch."""
        self._things[row] = scene.things
        self._ceilings_m[row] = scene.ceiling_m

    def __call__(self, columns: np.ndarray, poses: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Render the label images of some rows of the batch.

        Args:
            columns: Depth in metres, float32 [batch, image column, image row].
            poses: The robots' poses, [batch, (x, y, yaw)], in the grid frame.
            rows: The rows to render.

        Returns:
            Labels, uint8 [batch, image row, image column]. A pixel without depth has the label 0.
        """
        labels = np.zeros(columns.shape, np.uint8)
        parallel_for(
            _render_labels,
            rows,
            columns,
            self._rays,
            self._slack_m,
            poses,
            self._things.packed,
            self._ceilings_m,
            self._thing_labels,
            labels,
        )
        return rearrange(labels, "batch column row -> batch row column")


@kernel
def _render_labels(
    rows: np.ndarray,
    columns: np.ndarray,
    rays: CameraRays,
    slack_m: float,
    poses: np.ndarray,
    things_by_row: Sequence[np.ndarray],
    ceilings_m: np.ndarray,
    thing_labels: np.ndarray,
    labels: np.ndarray,
) -> None:
    """Fill in `labels` [batch, image column, image row] for some rows, in two passes over each image column."""
    left_slopes = rays.left_slopes
    up_slopes = rays.up_slopes.astype(np.float32)
    floor_label = thing_labels[_FLOOR]
    ceiling_label = thing_labels[_CEILING]

    for row in rows:
        things = things_by_row[row]
        cos, sin = np.cos(poses[row, 2]), np.sin(poses[row, 2])
        # Between these heights above the camera, a point is on neither the floor nor the ceiling.
        min_rise_m = np.float32(_PLANE_SLACKS * slack_m - rays.height_m)
        max_rise_m = np.float32(ceilings_m[row] - rays.height_m - _PLANE_SLACKS * slack_m)

        for column in range(np.uint64(len(left_slopes))):
            # The first pass labels the floor and the ceiling. Of the other pixels, it finds the first and the last,
            # and the least and the greatest depth. It has no branches and compares integers, so that it vectorises.
            first_pixel = np.int32(len(up_slopes))
            end_pixel = np.int32(0)
            depth_bits = columns[row, column].view(np.int32)  # positive floats are ordered as their bits are
            nearest_bits = _MAX_INT32
            furthest_bits = np.int32(0)
            for pixel in range(np.uint64(len(up_slopes))):
                depth = columns[row, column, pixel]
                is_floor = depth * up_slopes[pixel] < min_rise_m
                is_ceiling = depth * up_slopes[pixel] > max_rise_m
                upper_label = ceiling_label if is_ceiling else _NO_LABEL
                labels[row, column, pixel] = floor_label if is_floor else upper_label
                is_other = (depth > 0) & ~is_floor & ~is_ceiling
                first_pixel = np.int32(min(first_pixel, np.int32(pixel) if is_other else np.int32(len(up_slopes))))
                end_pixel = np.int32(max(end_pixel, np.int32(pixel + np.uint64(1)) if is_other else np.int32(0)))
                nearest_bits = np.int32(min(nearest_bits, depth_bits[pixel] if is_other else _MAX_INT32))
                furthest_bits = np.int32(max(furthest_bits, depth_bits[pixel] if is_other else np.int32(0)))

            # The second pass looks the other pixels up in the grid. To a level camera, those of one upright face have
            # the same depth.
            dx, dy = cos - sin * left_slopes[column], sin + cos * left_slopes[column]
            last_depth = np.float32(0)
            label = _NO_LABEL
            for pixel in range(np.uint64(first_pixel), np.uint64(end_pixel)):
                depth = columns[row, column, pixel]
                if depth > 0 and min_rise_m <= depth * up_slopes[pixel] <= max_rise_m:
                    if not rays.is_level:
                        dx, dy = floor_direction(cos, sin, rays.ahead_slopes[pixel], left_slopes[column])
                    if depth != last_depth or not rays.is_level:
                        last_depth = depth
                        # A little further on, the point is inside the cell that the ray hit.
                        x, y = poses[row, 0] + dx * (depth + slack_m), poses[row, 1] + dy * (depth + slack_m)
                        cell_y = min(np.uint32(max(y / CELL_M, 0)), things.shape[0] - 1)
                        cell_x = min(np.uint32(max(x / CELL_M, 0)), things.shape[1] - 1)
                        thing = things[cell_y, cell_x]
                        label = thing_labels[_WALL if thing == _FLOOR else thing]
                        if label == _NO_LABEL and nearest_bits == furthest_bits and rays.is_level:
                            break  # the column shows a single face, such as a wall, and that has no label
                    labels[row, column, pixel] = label
