"""Semantic mapping: from an image of object labels to the class layers of the grid.

A *label* is the number of an object class, counted from 1; 0 means none. In an egocentric map, the classes of a cell
are a bit mask, in which bit `label - 1` stands for each class.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Callable, NamedTuple

import numpy as np
from einops import rearrange

from mapper.errors import InputError
from mapper.frames import OCCUPIED_CHANNEL, X0, X1, Y0, Y1, YAW, X, Y, poses_in_cells, window_around
from mapper.grid.grids import CLASSES_PRESENT, FIRST_CLASS, OBJECT, Grids
from mapper.grid.registration import view_windows
from mapper.kernels import inline_kernel, kernel, parallel_for
from mapper.sensors.projection import CameraProjector

#: A cell's bit mask has 64 bits.
MAX_CLASSES = 64
#: A function from RGB [batch, height, width, 3] and depth [batch, height, width] to labels of the depth's shape.
Segmenter = Callable[[np.ndarray, np.ndarray], np.ndarray]

# Lower points are ignored, so that a label that spills onto the floor marks nothing.
_MIN_HEIGHT_M = 0.1
# A class that has been seen again and again outlasts this many frames that contradict it.
_SPARE_SIGHTINGS = 3


class _LabelGeometry(NamedTuple):
    """What the projection kernel needs to know about the camera and the map. `Camera` explains the slopes."""

    ahead_slopes: np.ndarray
    up_slopes: np.ndarray
    left_slopes: np.ndarray
    camera_height_m: float
    max_depth_m: float
    cell_m: float


@dataclass(frozen=True)
class SemanticMapper:
    """Projects object labels into egocentric maps, and counts their sightings in the grid.

    A class's layer counts the frames that showed this class in a cell, less the frames that showed only something else
    there.

    Attributes:
        projector: The depth camera's projector, whose camera and cells the labels share.
        names: The names of the classes, in the order of their labels.
        sightings: The count from which a class is on the map.
        segmenter: Computes the labels from RGB and depth. Without one, they are the observation's "semantic" image.
    """

    projector: CameraProjector
    names: Sequence[str]
    sightings: int = 2
    segmenter: Segmenter | None = None

    @property
    def sensors(self) -> frozenset[str]:
        """The names of the images that it reads from an observation."""
        return frozenset(["depth", "rgb" if self.segmenter else "semantic"])

    def labels_of(self, observation: Mapping[str, np.ndarray], rows: np.ndarray) -> np.ndarray:
        """Return the labels [batch, height, width] of an observation. A segmenter is run only on `rows`."""
        if self.segmenter is None:
            return observation["semantic"]
        depth_m = observation["depth"]
        segmented = np.asarray(self.segmenter(observation["rgb"][rows], depth_m[rows]))
        self.check(segmented, (len(rows), *depth_m.shape[1:]), "The segmenter's labels")
        labels = np.zeros(depth_m.shape, np.uint8)
        labels[rows] = segmented
        return labels

    def check(self, labels: np.ndarray, shape: tuple[int, ...], what: str) -> None:
        """Raise an InputError, which calls the labels `what`, unless they have this shape and name known classes."""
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
        """Project labels into egocentric maps.

        Args:
            labels: Label images [batch, height, width].
            depth_columns: Depth in metres [batch, column, row], from `projector.columns_of`.
            rows: The rows of the batch to work on. The maps of the others are zero.
            camera_height_m: The camera's height above the floor. By default it is the height at which it is mounted.

        Returns:
            Each cell's bit mask of classes, uint64 [batch, cells, cells].
        """
        camera = self.projector.sensor
        ahead_slopes, up_slopes = camera.row_slopes()
        geometry = _LabelGeometry(
            ahead_slopes=ahead_slopes,
            up_slopes=up_slopes,
            left_slopes=camera.column_slopes(),
            camera_height_m=float(camera.mount_height_m if camera_height_m is None else camera_height_m),
            max_depth_m=float(camera.max_depth_m),
            cell_m=float(self.projector.cell_m),
        )
        label_columns = np.ascontiguousarray(rearrange(labels, "batch row column -> batch column row"), np.uint8)
        class_masks = np.zeros((len(labels), self.projector.cells, self.projector.cells), np.uint64)
        parallel_for(_project, rows, label_columns, depth_columns, geometry, class_masks)
        return class_masks

    def register(
        self, grids: Grids, class_masks: np.ndarray, projection: np.ndarray, poses: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        """Count one frame's sightings in the grids.

        Args:
            grids: The grids to write to.
            class_masks: The result of `project`.
            projection: The depth's egocentric maps [batch, (occupied, explored), cells, cells]. An obstacle without a
                label counts against the classes in its cell.
            poses: The robots' poses [batch, 3] in the episode frame.
            rows: The rows of the batch to work on.

        Returns:
            The windows [batch, 4] in which cells may have changed.
        """
        grids.make_room(rows, view_windows(poses, class_masks.shape[-1], grids.cell_m))
        windows = window_around(poses[:, None], grids.cell_m)
        parallel_for(
            _register,
            rows,
            grids.layers.packed,
            grids.extents,
            class_masks,
            projection,
            poses_in_cells(poses, grids.cell_m),
            self.sightings,
            windows,
            together=grids.sharing,
        )
        return windows


@kernel
def _project(
    rows: np.ndarray,
    label_columns: np.ndarray,
    depth_columns: np.ndarray,
    geometry: _LabelGeometry,
    class_masks: np.ndarray,
) -> None:
    """Set the bit of each labelled pixel's class in the egocentric cell that the pixel shows."""
    ahead_slopes, up_slopes, left_slopes, camera_height_m, max_depth_m, cell_m = geometry
    cells = class_masks.shape[1]
    height = np.uint64(label_columns.shape[2])
    for row in rows:
        for column in range(np.uint64(label_columns.shape[1])):
            # Most columns have no label, and this vectorised pass finds that out quickly.
            any_label = np.uint8(0)
            for pixel in range(height):
                any_label = np.uint8(any_label | label_columns[row, column, pixel])
            if not any_label:
                continue

            last_label = 0
            last_ahead_m = 0.0
            for pixel in range(height):
                label = label_columns[row, column, pixel]
                depth_m = depth_columns[row, column, pixel]
                if not label or not 0 < depth_m < max_depth_m:
                    continue
                if camera_height_m + depth_m * up_slopes[pixel] < _MIN_HEIGHT_M:
                    continue
                ahead_m = depth_m * ahead_slopes[pixel]
                if ahead_m <= 0 or (label == last_label and ahead_m == last_ahead_m):
                    continue
                last_label = label
                last_ahead_m = ahead_m

                # This is the cell in which the depth's projection puts an obstacle: half a cell behind its surface.
                left_per_ahead = left_slopes[column] / ahead_slopes[pixel]
                ahead_cells = ahead_m / cell_m + 0.5 / np.sqrt(1 + left_per_ahead * left_per_ahead)
                right_cells = cells / 2 - ahead_cells * left_per_ahead
                if ahead_cells < cells and 0 <= right_cells < cells:
                    class_bit = np.uint64(1) << np.uint64(label - 1)
                    class_masks[row, cells - 1 - int(ahead_cells), int(right_cells)] |= class_bit


@kernel
def _register(
    rows: np.ndarray,
    grids: Sequence[np.ndarray],
    extents: np.ndarray,
    class_masks: np.ndarray,
    projection: np.ndarray,
    poses_cells: np.ndarray,
    sightings: int,
    windows: np.ndarray,
) -> None:
    """Count the sightings, and set `windows` to the cells that were counted.

    Classes are sparse. So this goes from each marked egocentric cell to the grid's cells whose centres lie in it,
    instead of sampling the whole window.
    """
    cells = class_masks.shape[1]
    for row in rows:
        grid = grids[row]
        cos, sin = np.cos(poses_cells[row, YAW]), np.sin(poses_cells[row, YAW])
        robot_x = poses_cells[row, X] - extents[row, X0]
        robot_y = poses_cells[row, Y] - extents[row, Y0]
        min_x = max_x = int(robot_x)
        min_y = max_y = int(robot_y)
        for down in range(np.uint64(cells)):
            # Most lines are empty, and this vectorised pass finds that out quickly.
            any_mark = np.uint64(0)
            for right in range(np.uint64(cells)):
                any_mark |= class_masks[row, down, right] | np.uint64(projection[row, OCCUPIED_CHANNEL, down, right])
            if not any_mark:
                continue

            for right in range(np.uint64(cells)):
                class_mask = class_masks[row, down, right]
                if not (class_mask or projection[row, OCCUPIED_CHANNEL, down, right]):
                    continue
                ahead = cells - 0.5 - down
                left = (cells - 1) / 2 - right
                # The egocentric cell's centre, in coordinates that are whole at the centres of the grid's cells.
                centre_x = robot_x + cos * ahead - sin * left - 0.5
                centre_y = robot_y + sin * ahead + cos * left - 0.5
                for y in range(int(centre_y), int(centre_y) + 2):
                    for x in range(int(centre_x), int(centre_x) + 2):
                        along = cos * (x - centre_x) + sin * (y - centre_y)
                        across = cos * (y - centre_y) - sin * (x - centre_x)
                        if -0.5 <= along < 0.5 and -0.5 <= across < 0.5 and (class_mask or grid[CLASSES_PRESENT, y, x]):
                            _count_sighting(grid, np.uint64(y), np.uint64(x), class_mask, sightings)
                            min_x, min_y = min(min_x, x), min(min_y, y)
                            max_x, max_y = max(max_x, x), max(max_y, y)
        windows[row, X0] = extents[row, X0] + min_x
        windows[row, Y0] = extents[row, Y0] + min_y
        windows[row, X1] = extents[row, X0] + max_x + 1
        windows[row, Y1] = extents[row, Y0] + max_y + 1


@inline_kernel
def _count_sighting(grid: np.ndarray, y: np.uint64, x: np.uint64, class_mask: np.uint64, sightings: int) -> None:
    """In one cell, add 1 to the classes in `class_mask`, take 1 from the others, and update the likeliest class."""
    max_count = sightings + _SPARE_SIGHTINGS
    label = np.int64(grid[OBJECT, y, x])
    if label and grid[CLASSES_PRESENT, y, x] == 1 and class_mask == np.uint64(1) << np.uint64(label - 1):
        # The cell's only class was seen again, so the other classes' layers need not be read.
        layer = FIRST_CLASS + label - 1
        grid[layer, y, x] = min(grid[layer, y, x] + 1, max_count)
    else:
        best_label = 0
        best_count = sightings - 1
        num_present = 0
        for index in range(grid.shape[0] - FIRST_CLASS):
            is_seen = (class_mask >> np.uint64(index)) & np.uint64(1)
            change = 1 if is_seen else -1
            count = min(max(grid[FIRST_CLASS + index, y, x] + change, 0), max_count)
            grid[FIRST_CLASS + index, y, x] = count
            if count > 0:
                num_present += 1
            if count > best_count:
                best_label = index + 1
                best_count = count
        grid[OBJECT, y, x] = best_label
        grid[CLASSES_PRESENT, y, x] = num_present
