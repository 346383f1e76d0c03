"""Depth images of scenes, from one grid ray per image column."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from exploration.sim.scene import CELL_M, WALL_CM
from exploration.sim.sensors.rays import plain_depths
from mapper.kernels import Ragged, kernel, parallel_for
from mapper.sensors.camera import Camera

_FAR = np.float32(np.inf)


class DepthRenderer:
    def __init__(self, camera: Camera) -> None:
        if camera.pitch_down_deg:
            raise ValueError("The embedded simulator renders level cameras only.")
        self.camera = camera
        self._left_slopes, self._up_slopes = camera.column_slopes(), camera.row_slopes()[1]
        self._ends = np.full(camera.width, camera.max_depth_m / CELL_M)

    def columns(self, heights_cm: Ragged, ceilings_m: np.ndarray, poses: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Depth [batch, column, row] in metres along the optical axis; 0 beyond its range, and outside `rows`."""
        blank = np.empty if len(rows) == len(poses) else np.zeros
        columns = blank((len(poses), self.camera.width, self.camera.height), np.float32)
        starts = plain_depths(heights_cm, 0, poses, rows, self._left_slopes, self._ends)
        lens = (self._left_slopes, self._up_slopes, float(self.camera.mount_height_m), float(self.camera.max_depth_m))
        parallel_for(_render, rows, heights_cm.packed, ceilings_m, poses, starts, lens, columns)
        return columns


@kernel
def _render(
    rows: np.ndarray,
    heights_cm: Sequence[np.ndarray],
    ceilings_m: np.ndarray,
    poses: np.ndarray,
    starts: np.ndarray,
    lens: tuple[np.ndarray, np.ndarray, float, float],
    columns: np.ndarray,
) -> None:
    left_slopes, up_slopes, eye_m, max_depth_m = lens
    focal = 1 / (up_slopes[0] - up_slopes[1])
    horizon = up_slopes[0] * focal
    for row in rows:
        stride, heights = heights_cm[row].shape[1], heights_cm[row].ravel()
        ceiling_m = max(ceilings_m[row], eye_m + 0.1)
        to_ceiling_m = np.where(up_slopes > 0, (ceiling_m - eye_m) / up_slopes, np.inf).astype(np.float32)
        depth_per_drop, ceiling = 1 / up_slopes, to_ceiling_m.copy()
        floor, ceiling[to_ceiling_m >= max_depth_m] = (-eye_m * depth_per_drop).astype(np.float32), 0
        cos, sin = np.cos(poses[row, 2]), np.sin(poses[row, 2])
        for column in range(len(left_slopes)):
            image, start = columns[row, column], starts[row, column]
            # The ray is scaled so that its parameter is the depth. It crosses one cell edge at a time, and so cannot
            # slip between two cells that touch at a corner.
            dx, dy = cos - sin * left_slopes[column], sin + cos * left_slopes[column]
            per_x, per_y = CELL_M / max(abs(dx), 1e-12), CELL_M / max(abs(dy), 1e-12)
            x, y = poses[row, 0] / CELL_M + start * dx, poses[row, 1] / CELL_M + start * dy
            next_x = start * CELL_M + (int(x) + 1 - x if dx > 0 else x - int(x)) * per_x
            next_y = start * CELL_M + (int(y) + 1 - y if dy > 0 else y - int(y)) * per_y
            step_x, step_y = (1 if dx > 0 else -1), (stride if dy > 0 else -stride)
            cell, ground_cm, unfilled = int(y) * stride + int(x), 0, np.uint64(len(image))
            while True:
                depth = min(next_x, next_y)
                if next_x < next_y:
                    cell, next_x = cell + step_x, next_x + per_x
                else:
                    cell, next_y = cell + step_y, next_y + per_y
                height_cm = heights[np.uint64(cell)]
                if height_cm == ground_cm and depth < max_depth_m:
                    continue
                # From the bottom up: the pixels that land on the level ground crossed so far ...
                depth, drop_m = min(depth, max_depth_m), ground_cm / 100 - eye_m
                first = _first_below(min(drop_m, 0.0) / depth, horizon, focal, unfilled)
                if unfilled == len(image) and not ground_cm and (height_cm == WALL_CM or depth == max_depth_m):
                    # Bare floor up to a wall is the common case, and one whole pass is vectorised best.
                    wall, above = (np.float32(depth), to_ceiling_m) if depth < max_depth_m else (_FAR, ceiling)
                    for pixel in range(unfilled):
                        low, high = floor[pixel], min(wall, above[pixel])
                        image[pixel] = low if np.int32(pixel) >= np.int32(first) else high
                    unfilled = np.uint64(0)
                    break
                for pixel in range(first, unfilled):
                    image[pixel] = drop_m * depth_per_drop[pixel]
                unfilled = first
                if depth == max_depth_m:
                    break
                # ... and those that hit the face that rises here.
                rise_m = np.inf if height_cm == WALL_CM else height_cm / 100 - eye_m
                first = _first_below(rise_m / depth, horizon, focal, unfilled)
                for pixel in range(first, unfilled):
                    image[pixel] = min(np.float32(depth), to_ceiling_m[pixel])
                unfilled = first
                if not unfilled:
                    break
                ground_cm = height_cm
            for pixel in range(unfilled):
                image[pixel] = ceiling[pixel]


@kernel
def _first_below(slope: float, horizon: float, focal: float, end: np.uint64) -> np.uint64:
    """The first image row, up to `end`, whose ray rises by less than `slope`. Unsigned, so that fills vectorise."""
    return np.uint64(min(max(np.floor(horizon - slope * focal) + 1, 0.0), float(end)))
