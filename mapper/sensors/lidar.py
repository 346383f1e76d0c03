"""A planar lidar, and its scans as egocentric maps."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from mapper.errors import InputError
from mapper.frames import ego_cell_centres
from mapper.kernels import kernel, parallel_for


@dataclass(frozen=True)
class Lidar:
    """In the middle of the robot. Its scan passes for a depth image of one row: ranges, from left to right.

    A range of `max_depth_m` or more says that nothing is there; 0 and NaN say nothing.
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
        return 1

    def bearings(self) -> np.ndarray:
        return ((self.width - 1) / 2 - np.arange(self.width)) * math.radians(self.hfov_deg) / self.width


class LidarProjector:
    """As `Projector`, but with the robot in the middle of the map, which reaches `reach_cells` to each side."""

    blind_m = 0.0

    def __init__(self, lidar: Lidar, reach_cells: int = 65, cell_m: float = 0.05) -> None:
        self.camera, self.cells, self.cell_m, self.behind_m = lidar, 2 * reach_cells, cell_m, reach_cells * cell_m
        self.sensor = lidar
        ahead, left = np.moveaxis(ego_cell_centres(self.cells, cell_m) - [self.behind_m, 0], -1, 0)
        beams = np.floor((0.5 - np.arctan2(left, ahead) / math.radians(lidar.hfov_deg)) * lidar.width)
        ranges_m = np.where((beams >= 0) & (beams < lidar.width), np.hypot(ahead, left), np.inf)
        ranges_m[ranges_m > lidar.max_depth_m] = np.inf
        self._of_cells = beams.clip(0, lidar.width - 1).astype(np.uint32), ranges_m.astype(np.float32)
        self._directions = np.column_stack([np.cos(lidar.bearings()), np.sin(lidar.bearings())])

    def columns_of(self, depth_m: np.ndarray) -> np.ndarray:
        if depth_m.shape[1:] != (1, self.camera.width):
            raise InputError(f"The scan has shape {depth_m.shape[1:]}, but the lidar has {self.camera.width} beams.")
        return np.ascontiguousarray(depth_m, np.float32).reshape(len(depth_m), -1, 1)

    def project_columns(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        maps = np.zeros((len(columns), 2, self.cells, self.cells), np.float32)
        sizes = np.float32(self.camera.max_depth_m), self.cell_m
        parallel_for(_project, rows, columns, *self._of_cells, self._directions, *sizes, maps)
        return maps


@kernel
def _project(
    rows: np.ndarray,
    scans: np.ndarray,
    beam_of_cell: np.ndarray,
    range_of_cell: np.ndarray,
    directions: np.ndarray,
    max_range_m: np.float32,
    cell_m: float,
    maps: np.ndarray,
) -> None:
    cells = maps.shape[2]
    for row in rows:
        for y in range(np.uint64(cells)):
            for x in range(np.uint64(cells)):
                maps[row, 1, y, x] = range_of_cell[y, x] < scans[row, beam_of_cell[y, x], 0]
        for beam in range(len(directions)):
            if 0 < scans[row, beam, 0] < max_range_m:
                inside = scans[row, beam, 0] / cell_m + 0.5  # the surface is the near edge of what stands there
                down, right = cells / 2 - inside * directions[beam, 0], cells / 2 - inside * directions[beam, 1]
                if 0 <= down < cells and 0 <= right < cells:
                    maps[row, :, int(down), int(right)] = 1
