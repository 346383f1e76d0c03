"""What the mapper needs from a range sensor. It works through these protocols, and never asks which kind it has."""

from __future__ import annotations

from typing import Any, NamedTuple, Protocol

import numpy as np


class RangeProjector(Protocol):
    """Turns a range sensor's readings into egocentric maps. There is one for depth cameras and one for lidars.

    Attributes:
        sensor: The sensor's description, such as a `Camera` or a `Lidar`. It has at least `width`, `height`,
            `mount_height_m` and `max_depth_m`.
        cells: The side of an egocentric map, in cells.
        cell_m: The side of a cell.
        behind_m: How far behind the robot the map's bottom edge lies. It is 0 for a sensor that only looks ahead.
        blind_m: How far beyond that edge free space is assumed instead of seen. There it erases no obstacle.
    """

    sensor: Any
    cells: int
    cell_m: float
    behind_m: float
    blind_m: float

    def columns_of(self, depth_m: np.ndarray) -> np.ndarray:
        """Check a batch of readings, and lay it out with one column for each bearing.

        Args:
            depth_m: The observation's "depth", [batch, height, width].

        Returns:
            The same readings as contiguous float32 [batch, width, height].
        """

    def project_columns(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Project a batch of readings into egocentric maps.

        Args:
            columns: The result of `columns_of`.
            rows: The rows of the batch to work on. The maps of the others must be zero.

        Returns:
            Maps of 0 and 1, float32 [batch, (occupied, explored), cells, cells], in which the robot faces up.
        """

    def group_by_height(self, rows: np.ndarray, heights_m: np.ndarray) -> list[SensorGroup]:
        """Divide the rows among the projectors that suit their sensors' present heights.

        This is called only if the observation has a "camera_height_m".

        Args:
            rows: The rows of the batch to divide. There is at least one.
            heights_m: Each sensor's height [batch] above the floor.

        Returns:
            Groups that hold each row once. If the height makes no difference, that is `[SensorGroup(rows, self)]`.
        """


class SensorGroup(NamedTuple):
    """Rows of a batch whose readings are projected alike.

    Attributes:
        rows: The indices of the rows.
        projector: The projector for their sensors' height above the floor.
    """

    rows: np.ndarray
    projector: RangeProjector
