"""Per-pixel labels to the grid's class channels. A label is a class's number, from 1 on; 0 is none."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Callable

import numpy as np
from einops import rearrange

from mapper.errors import InputError
from mapper.frames import window_around
from mapper.grid.grids import CLASSES_PRESENT, FIRST_CLASS, OBJECT, Grids
from mapper.grid.registration import view_windows
from mapper.kernels import inline_kernel, kernel, parallel_for
from mapper.sensors.projection import Projector

MAX_CLASSES = 64
#: From RGB [batch, height, width, 3] and depth [batch, height, width] to labels of depth's shape.
Segmenter = Callable[[np.ndarray, np.ndarray], np.ndarray]

_LOWEST_M = 0.1  # a label that spills onto the floor marks nothing
_SPARE_SIGHTINGS = 3  # a class that has been seen again and again outlasts this many frames that deny it


@dataclass(frozen=True)
class ClassMapper:
    """A channel counts the frames that showed its class in a cell, less those that showed only something else there.

    A class is on the map from `sightings` on.
    """

    projector: Projector
    names: Sequence[str]
    sightings: int = 2
    #: Without one, the labels are the observation's "semantic".
    segmenter: Segmenter | None = None

    @property
    def sensors(self) -> frozenset[str]:
        return frozenset(["depth", "rgb" if self.segmenter else "semantic"])

    def segment(self, rgb: np.ndarray, depth_m: np.ndarray, rows: np.ndarray) -> np.ndarray:
        assert self.segmenter is not None
        given, labels = np.asarray(self.segmenter(rgb[rows], depth_m[rows])), np.zeros(depth_m.shape, np.uint8)
        self.check(given, labels[rows].shape, "The segmenter's labels")
        labels[rows] = given
        return labels

    def check(self, labels: np.ndarray, shape: tuple[int, ...], what: str) -> None:
        if labels.shape != shape or labels.dtype.kind not in "iub":
            raise InputError(f"{what} must be {shape} whole numbers, not {labels.dtype} of shape {labels.shape}.")
        if labels.min() < 0 or labels.max() > len(self.names):
            raise InputError(
                f"{what} must run from 0 (none) to {len(self.names)} ({self.names[-1]}), in the order of "
                f"SEMANTIC.CLASSES, not from {labels.min()} to {labels.max()}."
            )

    def project(
        self, labels: np.ndarray, depth_columns: np.ndarray, rows: np.ndarray, camera_height_m: float | None = None
    ) -> np.ndarray:
        """Return egocentric maps [batch, cells, cells] with a bit for each class.

        The camera is `camera_height_m` above the floor, or else as high as it is mounted.
        """
        camera, cells = self.projector.sensor, self.projector.cells
        columns = np.ascontiguousarray(rearrange(labels, "batch row column -> batch column row"), np.uint8)
        bits = np.zeros((len(labels), cells, cells), np.uint64)
        eye_m = camera.mount_height_m if camera_height_m is None else camera_height_m
        sizes_m = float(eye_m), float(camera.max_depth_m), float(self.projector.cell_m)
        parallel_for(
            _project, rows, columns, depth_columns, (*camera.row_slopes(), camera.column_slopes()), sizes_m, bits
        )
        return bits

    def register(
        self, grids: Grids, bits: np.ndarray, projection: np.ndarray, poses: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        """Returns the windows in which cells have changed."""
        grids.make_room(rows, view_windows(poses, bits.shape[-1], grids.cell_m))
        windows = window_around(poses[:, None], grids.cell_m)
        poses_cells = poses / [grids.cell_m, grids.cell_m, 1]
        maps = grids.layers.packed, grids.extents, bits, projection
        parallel_for(_register, rows, *maps, poses_cells, self.sightings, windows, together=grids.sharing)
        return windows


@kernel
def _project(
    rows: np.ndarray,
    labels: np.ndarray,
    depths_m: np.ndarray,
    slopes: tuple[np.ndarray, np.ndarray, np.ndarray],
    sizes_m: tuple[float, float, float],
    bits: np.ndarray,
) -> None:
    (ahead_slopes, up_slopes, left_slopes), (eye_m, max_depth_m, cell_m), cells = slopes, sizes_m, bits.shape[1]
    for row in rows:
        for column in range(np.uint64(labels.shape[1])):
            highest, last_label, last_ahead = np.uint8(0), 0, 0.0
            for pixel in range(np.uint64(labels.shape[2])):  # most columns have no label, and this pass is vectorised
                highest = np.uint8(highest | labels[row, column, pixel])
            for pixel in range(np.uint64(labels.shape[2] if highest else 0)):
                label, depth = labels[row, column, pixel], depths_m[row, column, pixel]
                if not label or not 0 < depth < max_depth_m or eye_m + depth * up_slopes[pixel] < _LOWEST_M:
                    continue
                ahead = depth * ahead_slopes[pixel]
                if ahead <= 0 or (label == last_label and ahead == last_ahead):
                    continue
                last_label, last_ahead, slope = label, ahead, left_slopes[column] / ahead_slopes[pixel]
                inside = ahead / cell_m + 0.5 / np.sqrt(1 + slope * slope)  # where the projection puts an obstacle
                if inside < cells and 0 <= cells / 2 - inside * slope < cells:
                    bit = np.uint64(1) << np.uint64(label - 1)
                    bits[row, cells - 1 - int(inside), int(cells / 2 - inside * slope)] |= bit


@kernel
def _register(
    rows: np.ndarray,
    grids: Sequence[np.ndarray],
    extents: np.ndarray,
    bits: np.ndarray,
    projection: np.ndarray,
    poses_cells: np.ndarray,
    sightings: int,
    windows: np.ndarray,
) -> None:
    """Classes are sparse, so this goes from the view's marked cells to the grid's cells whose centres lie in them."""
    cells = bits.shape[1]
    for row in rows:
        grid, cos, sin = grids[row], np.cos(poses_cells[row, 2]), np.sin(poses_cells[row, 2])
        from_x, from_y = poses_cells[row, 0] - extents[row, 0], poses_cells[row, 1] - extents[row, 1]
        x0, y0, x1, y1 = int(from_x), int(from_y), int(from_x), int(from_y)
        for v in range(np.uint64(cells)):
            marked = np.uint64(0)
            for u in range(np.uint64(cells)):  # most lines are empty, and this pass is vectorised
                marked |= bits[row, v, u] | np.uint64(projection[row, 0, v, u])
            for u in range(np.uint64(cells if marked else 0)):
                shown = bits[row, v, u]
                if not (shown or projection[row, 0, v, u]):
                    continue
                ahead, left = cells - 0.5 - v, (cells - 1) / 2 - u
                at_x, at_y = from_x + cos * ahead - sin * left - 0.5, from_y + sin * ahead + cos * left - 0.5
                for y in range(int(at_y), int(at_y) + 2):
                    for x in range(int(at_x), int(at_x) + 2):
                        along, across = cos * (x - at_x) + sin * (y - at_y), cos * (y - at_y) - sin * (x - at_x)
                        if -0.5 <= along < 0.5 and -0.5 <= across < 0.5 and (shown or grid[CLASSES_PRESENT, y, x]):
                            _count(grid, np.uint64(y), np.uint64(x), shown, sightings)
                            x0, y0, x1, y1 = min(x0, x), min(y0, y), max(x1, x), max(y1, y)
        windows[row, 0], windows[row, 2] = extents[row, 0] + x0, extents[row, 0] + x1 + 1
        windows[row, 1], windows[row, 3] = extents[row, 1] + y0, extents[row, 1] + y1 + 1


@inline_kernel
def _count(grid: np.ndarray, y: np.uint64, x: np.uint64, shown: np.uint64, sightings: int) -> None:
    known = np.int64(grid[OBJECT, y, x])
    if known and grid[CLASSES_PRESENT, y, x] == 1 and shown == np.uint64(1) << np.uint64(known - 1):
        layer = FIRST_CLASS + known - 1  # more of the same, and the other channels need not be read
        grid[layer, y, x] = min(grid[layer, y, x] + 1, sightings + _SPARE_SIGHTINGS)
    else:
        best, most, present = 0, sightings - 1, 0
        for index in range(grid.shape[0] - FIRST_CLASS):
            change = 1 if (shown >> np.uint64(index)) & np.uint64(1) else -1
            count = min(max(grid[FIRST_CLASS + index, y, x] + change, 0), sightings + _SPARE_SIGHTINGS)
            grid[FIRST_CLASS + index, y, x], present = count, present + (count > 0)
            if count > most:
                best, most = index + 1, count
        grid[OBJECT, y, x], grid[CLASSES_PRESENT, y, x] = best, present
