"""A finished map, with one class for each cell, that can be moved, resampled and saved."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from mapper.errors import InputError
from mapper.frames import (
    HIGH_CORNER,
    LOW_CORNER,
    compose,
    ego_cell_centres,
    from_frame,
    into_frame,
    window_origin,
)
from mapper.io.atomic import write_together
from mapper.io.ros_map import ros_map_files

#: The classes of a cell. FREE and OCCUPIED were observed; the last two were only predicted.
UNKNOWN, FREE, OCCUPIED, PREDICTED_FREE, PREDICTED_OCCUPIED = range(5)

_WITH_PREDICTIONS_AS_OBSERVED = np.array([UNKNOWN, FREE, OCCUPIED, FREE, OCCUPIED], np.uint8)
# The centres (x, y) of three cells that fix a regular grid: its first, the next column's and the next row's.
_ANCHOR_CENTRES_CELLS = np.array([[0, 0], [1, 0], [0, 1]]) + 0.5


@dataclass(frozen=True)
class OccupancyMap:
    """A grid of cell classes, and where it lies.

    Attributes:
        cells: uint8 [y, x]: 0 unknown, 1 free, 2 occupied, 3 predicted free or 4 predicted occupied.
        cell_m: The side of a cell.
        origin: The pose (x, y, yaw) of the outer corner of cell [0, 0], in the map's frame.
    """

    cells: np.ndarray
    cell_m: float
    origin: np.ndarray = field(default_factory=lambda: np.zeros(3))

    @property
    def claims(self) -> np.ndarray:
        """The cells [y, x] as UNKNOWN, FREE or OCCUPIED, with predictions counted like observations."""
        return _WITH_PREDICTIONS_AS_OBSERVED[self.cells]

    @property
    def corners_m(self) -> np.ndarray:
        """The four corners [4, (x, y)] of the grid, in the map's frame."""
        height, width = self.cells.shape
        corners_cells = np.array([[0, 0], [width, 0], [width, height], [0, height]])
        return from_frame(self.origin, corners_cells * self.cell_m)

    def placed_at(self, frame: np.ndarray) -> OccupancyMap:
        """Return the same cells in another frame, in which this map's frame has the pose `frame`."""
        return OccupancyMap(self.cells, self.cell_m, compose(frame, self.origin))

    def trimmed(self) -> OccupancyMap:
        """Return the map cropped to its known cells, with a border of one unknown cell around them."""
        x, y, width, height = cv2.boundingRect(self.cells)
        cells = np.pad(self.cells[y : y + height, x : x + width], 1)
        origin = compose(self.origin, np.array([x - 1, y - 1, 0]) * self.cell_m)
        return OccupancyMap(cells, self.cell_m, origin)

    def resampled(self, window: np.ndarray, cell_m: float) -> OccupancyMap:
        """Return the map on a window (x0, y0, x1, y1) of its frame's lattice of `cell_m`.

        Each new cell takes the class at its centre, and is unknown outside this map.
        """
        anchors_m = (window[LOW_CORNER] + _ANCHOR_CENTRES_CELLS) * cell_m
        width, height = window[HIGH_CORNER] - window[LOW_CORNER]
        return OccupancyMap(self._sample(anchors_m, width, height), cell_m, window_origin(window, cell_m))

    def square_at(self, corner: np.ndarray, cells: int, cell_m: float) -> OccupancyMap:
        """Return the map resampled on a square of `cells` cells a side, whose origin is the pose `corner`."""
        anchors_m = from_frame(corner, _ANCHOR_CENTRES_CELLS * cell_m)
        return OccupancyMap(self._sample(anchors_m, cells, cells), cell_m, corner)

    def seen_from(self, pose: np.ndarray, cells: int, cell_m: float) -> np.ndarray:
        """Return the classes [cells, cells] under the egocentric map of a robot at `pose`, in that map's layout."""
        centres_m = ego_cell_centres(cells, cell_m)
        anchors_m = np.array([centres_m[0, 0], centres_m[0, 1], centres_m[1, 0]])
        return self._sample(from_frame(pose, anchors_m), cells, cells)

    def save(self, path: str | Path, anticipated: bool = False) -> None:
        """Write a ROS map: a YAML file, and a PGM image beside it.

        Args:
            path: The YAML file.
            anticipated: Also write the predicted cells, as free or occupied. By default they are unknown, because a
                ROS map cannot tell them from observed ones, and a planner would drive through predicted floor.
        """
        write_together(self.files(Path(path), anticipated))

    def files(self, path: Path, anticipated: bool = False) -> dict[Path, bytes]:
        """Return the content of the files that `save` writes, by their paths."""
        if not self.cells.size:
            raise InputError(f"{path}: there is no map to save yet. It begins with the first observation.")
        cells = self.claims if anticipated else self.cells
        return ros_map_files(
            path, free=cells == FREE, occupied=cells == OCCUPIED, resolution_m=self.cell_m, origin=self.origin
        )

    def _sample(self, anchors_m: np.ndarray, width: int, height: int) -> np.ndarray:
        """Sample a regular grid, given the centres of its first cell, the next column's and the next row's."""
        if not self.cells.size:
            return np.zeros((height, width), np.uint8)
        # OpenCV puts a pixel's centre, and not its corner, at whole coordinates.
        first, next_column, next_row = into_frame(self.origin, anchors_m) / self.cell_m - 0.5
        matrix = np.column_stack([next_column - first, next_row - first, first])
        flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(self.cells, matrix, (int(width), int(height)), flags=flags)
