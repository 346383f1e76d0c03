"""A finished map: a class per cell, and where it lies."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from mapper.errors import InputError
from mapper.frames import compose, ego_cell_centres, from_frame, into_frame
from mapper.io.ros_map import write_ros_map

UNKNOWN, FREE, OCCUPIED, PREDICTED_FREE, PREDICTED_OCCUPIED = range(5)
_GUESSES_AS_FACTS = np.array([UNKNOWN, FREE, OCCUPIED, FREE, OCCUPIED], np.uint8)


@dataclass(frozen=True)
class OccupancyMap:
    """`cells` [y, x] holds the classes above; `origin` is the pose of the outer corner of cell [0, 0]."""

    cells: np.ndarray
    cell_m: float
    origin: np.ndarray = field(default_factory=lambda: np.zeros(3))

    @property
    def claims(self) -> np.ndarray:
        """UNKNOWN, FREE or OCCUPIED per cell, whether observed or guessed."""
        return _GUESSES_AS_FACTS[self.cells]

    @property
    def corners_m(self) -> np.ndarray:
        """The four corners [4, (x, y)]."""
        height, width = self.cells.shape
        return from_frame(self.origin, np.array([[0, 0], [width, 0], [width, height], [0, height]]) * self.cell_m)

    def placed_at(self, frame: np.ndarray) -> OccupancyMap:
        """The same cells, given that this map's frame has the pose `frame` in another."""
        return OccupancyMap(self.cells, self.cell_m, compose(frame, self.origin))

    def trimmed(self) -> OccupancyMap:
        """The same map, with a single cell of the unknown left around it."""
        x, y, width, height = cv2.boundingRect(self.cells)
        origin = compose(self.origin, np.array([x - 1, y - 1, 0]) * self.cell_m)
        return OccupancyMap(np.pad(self.cells[y : y + height, x : x + width], 1), self.cell_m, origin)

    def resampled(self, window: np.ndarray, cell_m: float) -> OccupancyMap:
        """This map on a window of its frame's lattice: each cell takes the class found at its centre."""
        first_centres = (window[:2] + np.array([[0, 0], [1, 0], [0, 1]]) + 0.5) * cell_m
        cells = self._sample(first_centres, window[2] - window[0], window[3] - window[1])
        return OccupancyMap(cells, cell_m, np.array([window[0] * cell_m, window[1] * cell_m, 0.0]))

    def square_at(self, corner: np.ndarray, cells: int, cell_m: float) -> OccupancyMap:
        """The same on a square grid, whose origin is the pose `corner`."""
        first_centres = from_frame(corner, (np.array([[0, 0], [1, 0], [0, 1]]) + 0.5) * cell_m)
        return OccupancyMap(self._sample(first_centres, cells, cells), cell_m, corner)

    def seen_from(self, pose: np.ndarray, cells: int, cell_m: float) -> np.ndarray:
        """The classes under the egocentric map of a robot at `pose`."""
        first_centres = ego_cell_centres(cells, cell_m)[[0, 0, 1], [0, 1, 0]]
        return self._sample(from_frame(pose, first_centres), cells, cells)

    def save(self, path: str | Path, anticipated: bool = False) -> None:
        """Write a ROS map: this YAML file, and a PGM image beside it.

        Args:
            path: the YAML file.
            anticipated: also write the predicted cells, as free or occupied. By default they are unknown, because a
                ROS map cannot tell them from observed ones, and a planner would drive through predicted floor.
        """
        if not self.cells.size:
            raise InputError(f"{path}: there is no map to save yet. It begins with the first observation.")
        cells = self.claims if anticipated else self.cells
        write_ros_map(Path(path), cells == FREE, cells == OCCUPIED, self.cell_m, self.origin)

    def _sample(self, first_centres: np.ndarray, width: int, height: int) -> np.ndarray:
        """Sample a regular grid, given the centres of its first cell, the next column's and the next row's."""
        first, next_column, next_row = into_frame(self.origin, first_centres) / self.cell_m - 0.5
        matrix = np.column_stack([next_column - first, next_row - first, first])
        if not self.cells.size:
            return np.zeros((height, width), np.uint8)
        flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(self.cells, matrix, (int(width), int(height)), flags=flags)
