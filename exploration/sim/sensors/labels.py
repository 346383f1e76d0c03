"""Label images, from the things at which a depth image's rays ended."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from einops import rearrange

from exploration.sim.scene import CELL_M, Scene, Thing
from mapper.kernels import Ragged, kernel, parallel_for
from mapper.sensors.camera import Camera

_FLOOR, _WALL, _CEILING = int(Thing.FLOOR), int(Thing.WALL), int(Thing.CEILING)


def labels_of_things(classes: Sequence[str]) -> np.ndarray:
    """For each `Thing`, its place among `classes`, from 1 on; 0 if it is not one of them."""
    names = [thing.name.lower() for thing in Thing]
    return np.array([classes.index(name) + 1 if name in classes else 0 for name in names], np.uint8)


class Labeller:
    """`slack_m` is how far the depth's points may lie from the scene's surfaces."""

    def __init__(self, rows: int, camera: Camera, classes: Sequence[str], slack_m: float = 2e-5) -> None:
        self._lens = camera.column_slopes(), camera.row_slopes()[1], float(camera.mount_height_m), slack_m
        self._labels, self._ceilings_m = labels_of_things(classes), np.zeros(rows)
        self._things = Ragged(rows, np.zeros((0, 0), np.uint8))

    def begin(self, row: int, scene: Scene) -> None:
        self._things[row], self._ceilings_m[row] = scene.things, scene.ceiling_m

    def __call__(self, columns: np.ndarray, poses: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """From depth [batch, column, row] to uint8 [batch, row, column]. A pixel without depth has no label."""
        labels = np.zeros(columns.shape, np.uint8)
        parallel_for(
            _label, rows, columns, self._lens, poses, self._things.packed, self._ceilings_m, self._labels, labels
        )
        return rearrange(labels, "batch column row -> batch row column")


@kernel
def _label(
    rows: np.ndarray,
    columns: np.ndarray,
    lens: tuple[np.ndarray, np.ndarray, float, float],
    poses: np.ndarray,
    all_things: Sequence[np.ndarray],
    ceilings_m: np.ndarray,
    table: np.ndarray,
    labels: np.ndarray,
) -> None:
    left_slopes, up_slopes, eye_m, slack_m = lens
    ups, floor, ceiling = up_slopes.astype(np.float32), table[_FLOOR], table[_CEILING]
    for row in rows:
        things, cos, sin = all_things[row], np.cos(poses[row, 2]), np.sin(poses[row, 2])
        low, high = np.float32(5 * slack_m - eye_m), np.float32(ceilings_m[row] - eye_m - 5 * slack_m)
        for column in range(np.uint64(len(left_slopes))):
            first, end, nearest, furthest = np.int32(len(ups)), np.int32(0), np.int32(2**31 - 1), np.int32(0)
            bits = columns[row, column].view(np.int32)  # positive floats are ordered as their bits are
            for pixel in range(np.uint64(len(ups))):  # floor and ceiling, free of branches so that it is vectorised
                depth = columns[row, column, pixel]
                below, above = depth * ups[pixel] < low, depth * ups[pixel] > high
                labels[row, column, pixel] = floor if below else ceiling if above else 0
                between = (depth > 0) & ~below & ~above
                first = np.int32(min(first, np.int32(pixel) if between else np.int32(len(ups))))
                end = np.int32(max(end, np.int32(pixel + np.uint64(1)) if between else np.int32(0)))
                nearest = np.int32(min(nearest, bits[pixel] if between else np.int32(2**31 - 1)))
                furthest = np.int32(max(furthest, bits[pixel] if between else np.int32(0)))
            dx, dy = cos - sin * left_slopes[column], sin + cos * left_slopes[column]
            last, label = np.float32(0), np.uint8(0)
            for pixel in range(np.uint64(first), np.uint64(end)):
                depth = columns[row, column, pixel]
                if depth > 0 and low <= depth * ups[pixel] <= high:
                    if depth != last:  # a hair further on, the point is inside the cell that the ray hit
                        x, y = poses[row, 0] + dx * (depth + slack_m), poses[row, 1] + dy * (depth + slack_m)
                        cell_y = min(np.uint32(max(y / CELL_M, 0)), things.shape[0] - 1)
                        cell_x = min(np.uint32(max(x / CELL_M, 0)), things.shape[1] - 1)
                        last, label = depth, table[things[cell_y, cell_x] or _WALL]
                        if not label and nearest == furthest:  # a bare wall
                            break
                    labels[row, column, pixel] = label
