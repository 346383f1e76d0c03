"""A planar lidar, and the projection of its scans into egocentric maps."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from mapper.errors import InputError
from mapper.frames import EXPLORED_CHANNEL, NUM_CHANNELS, X, Y, ego_cell_centres
from mapper.kernels import kernel, parallel_for
from mapper.sensors.interface import SensorGroup


@dataclass(frozen=True)
class Lidar:
    """A planar lidar in the middle of the robot.

    Its scan takes the place of a depth image with a single row, which holds the ranges in metres from left to right.

    Attributes:
        width: The number of beams.
        hfov_deg: The angle that the beams span, centred on the robot's heading.
        mount_height_m: The height of the scan plane above the floor.
        max_depth_m: The lidar's range. A range from this one on says that the beam hit nothing, so that its way is
            free. A range of 0 or NaN says nothing at all.
    """

    width: int = 360
    hfov_deg: float = 360.0
    mount_height_m: float = 0.2
    max_depth_m: float = 10.0

    def __post_init__(self) -> None:
        if min(self.width, self.mount_height_m, self.max_depth_m) <= 0 or not 0 < self.hfov_deg <= 360:
            raise InputError(f"{self}: sizes and distances must be positive, and hfov_deg between 0 and 360.")

    @property
    def height(self) -> int:
        """The number of rows of a scan as a depth image, which is 1."""
        return 1

    def bearings(self) -> np.ndarray:
        """Return each beam's angle [width] to the left of the robot's heading, in radians."""
        beams_left_of_centre = (self.width - 1) / 2 - np.arange(self.width)
        return beams_left_of_centre * math.radians(self.hfov_deg) / self.width

    def directions(self) -> np.ndarray:
        """Return each beam's unit vector [width, (x, y)] in the robot's frame."""
        bearings = self.bearings()
        return np.column_stack([np.cos(bearings), np.sin(bearings)])


def is_echo(ranges_m: np.ndarray) -> np.ndarray:
    """Return which ranges a lidar has measured. A scan without any of them may come from a lidar that has failed."""
    return np.isfinite(ranges_m) & (ranges_m > 0)


class LidarProjector:
    """The `RangeProjector` of a lidar. The robot is in the middle of its egocentric map, since a lidar sees all round.

    Args:
        lidar: The lidar whose scans are projected.
        reach_cells: How far the map reaches to each side of the robot.
        cell_m: The side of a cell.
    """

    def __init__(self, lidar: Lidar, reach_cells: int = 65, cell_m: float = 0.05) -> None:
        self.sensor = lidar
        self.cells = 2 * reach_cells
        self.cell_m = cell_m
        self.behind_m = reach_cells * cell_m
        self.blind_m = 0.0

        centres_m = ego_cell_centres(self.cells, cell_m)
        ahead_m = centres_m[..., X] - self.behind_m
        left_m = centres_m[..., Y]
        beams = np.floor((0.5 - np.arctan2(left_m, ahead_m) / math.radians(lidar.hfov_deg)) * lidar.width)
        ranges_m = np.hypot(ahead_m, left_m)
        is_in_view = (beams >= 0) & (beams < lidar.width) & (ranges_m <= lidar.max_depth_m)
        # For each cell, the beam that crosses it and its distance. No reading exceeds the infinite distance that the
        # cells out of view are given.
        self._beam_of_cell = beams.clip(0, lidar.width - 1).astype(np.uint32)
        self._range_of_cell_m = np.where(is_in_view, ranges_m, np.inf).astype(np.float32)
        self._directions = lidar.directions()

    def columns_of(self, depth_m: np.ndarray) -> np.ndarray:
        """Return scans [batch, 1, beam] as the kernels read them: float32 [batch, beam, 1]."""
        if depth_m.shape[1:] != (1, self.sensor.width):
            raise InputError(f"The scan has shape {depth_m.shape[1:]}, but the lidar has {self.sensor.width} beams.")
        return np.ascontiguousarray(depth_m, np.float32).reshape(len(depth_m), -1, 1)

    def project_columns(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return maps [batch, (occupied, explored), cells, cells] of 0 and 1, which are zero outside `rows`."""
        maps = np.zeros((len(columns), NUM_CHANNELS, self.cells, self.cells), np.float32)
        parallel_for(
            _project,
            rows,
            columns,
            self._beam_of_cell,
            self._range_of_cell_m,
            self._directions,
            np.float32(self.sensor.max_depth_m),
            self.cell_m,
            maps,
        )
        return maps

    def group_by_height(self, rows: np.ndarray, heights_m: np.ndarray) -> list[SensorGroup]:
        """Return all the rows as one group, since a planar scan is projected alike at any height."""
        return [SensorGroup(rows=rows, projector=self)]


@kernel
def _project(
    rows: np.ndarray,
    ranges_m: np.ndarray,
    beam_of_cell: np.ndarray,
    range_of_cell_m: np.ndarray,
    directions: np.ndarray,
    max_range_m: np.float32,
    cell_m: float,
    maps: np.ndarray,
) -> None:
    """Mark the cells that a beam passed as explored, and the cell in which it ended as occupied too."""
    cells = maps.shape[2]
    for row in rows:
        for y in range(np.uint64(cells)):
            for x in range(np.uint64(cells)):
                maps[row, EXPLORED_CHANNEL, y, x] = range_of_cell_m[y, x] < ranges_m[row, beam_of_cell[y, x], 0]

        for beam in range(len(directions)):
            range_m = ranges_m[row, beam, 0]
            if not 0 < range_m < max_range_m:
                continue
            # The surface is the near edge of what stands there, so its cell lies half a cell further on.
            range_cells = range_m / cell_m + 0.5
            down = cells / 2 - range_cells * directions[beam, X]
            right = cells / 2 - range_cells * directions[beam, Y]
            if 0 <= down < cells and 0 <= right < cells:
                maps[row, :, int(down), int(right)] = 1
