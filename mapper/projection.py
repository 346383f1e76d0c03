"""Depth images to egocentric maps.

The view is cut into narrow sectors. Each is free up to its nearest obstacle, which includes the floor that is too near
to be in the picture. Beyond that obstacle, only floor and furniture tops that are really seen are marked.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from einops import rearrange

from mapper.camera import Camera
from mapper.errors import InputError
from mapper.frames import ego_cell_centres
from mapper.kernels import kernel, spread

_MAX_SECTORS = 128
_NOTHING, _FLOOR, _OBSTACLE = 0, 1, 2
_LEVEL_M = 0.02  # neighbouring pixels this close in height lie on one top ...
_TOP_GAP_M = 0.3  # ... unless they are further apart than this
_HOLE_SHARE = 0.1  # a hole this tall, as a share of the image, may hide an obstacle


class _Geometry(NamedTuple):
    ahead_slopes: np.ndarray
    up_slopes: np.ndarray
    left_slopes: np.ndarray
    sector_of_cell: np.ndarray
    sectors: int
    half_width_slope: float
    mount_height_m: float
    max_depth_m: float
    band_low_m: float
    band_high_m: float
    cell_m: float


class Projector:
    """Makes maps [batch, (occupied, explored), cells, cells] of 0 and 1, with the robot at the bottom, facing up."""

    def __init__(
        self, camera: Camera, cells: int = 65, cell_m: float = 0.05, obstacle_band_m: tuple[float, float] = (0.2, 1.5)
    ) -> None:
        self.camera, self.cells, self.cell_m = camera, cells, cell_m
        sectors = min(camera.width, _MAX_SECTORS)
        centres = ego_cell_centres(cells, cell_m)
        across = 0.5 - centres[..., 1] / centres[..., 0] / (2 * camera.half_width_slope)
        sector_of_cell = np.where((across >= 0) & (across < 1), across * sectors, -1).astype(np.int32)
        ahead, up = camera.row_slopes()
        low_m, high_m = obstacle_band_m
        distances_m = map(float, (camera.mount_height_m, camera.max_depth_m, low_m, high_m, cell_m))
        self._geometry = _Geometry(
            ahead, up, camera.column_slopes(), sector_of_cell, sectors, camera.half_width_slope, *distances_m
        )
        steepest = up[-1] / max(ahead[-1], 1e-6)
        #: Nearer than this, the lowest obstacles pass under the picture: free space there is assumed, not seen.
        self.blind_m = max(camera.mount_height_m - low_m, 0) / max(-steepest, 1e-6) + 2 * cell_m

    def __call__(self, depth_m: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """Project `rows` (default: all) of depth [batch, height, width]. 0, NaN and the maximum mean no reading."""
        if depth_m.shape[1:] != (self.camera.height, self.camera.width):
            raise InputError(
                f"The depth image has shape {depth_m.shape[1:]}, but the camera's height and width are "
                f"{(self.camera.height, self.camera.width)}."
            )
        # Free of charge for the embedded simulator, which renders by columns.
        columns = np.ascontiguousarray(rearrange(depth_m, "batch row column -> batch column row"), np.float32)
        maps = np.zeros((len(depth_m), 2, self.cells, self.cells), np.float32)
        spread(_project, np.arange(len(depth_m)) if rows is None else rows, columns, self._geometry, maps)
        return maps


@kernel
def _project(rows: np.ndarray, depth_columns: np.ndarray, geometry: _Geometry, maps: np.ndarray) -> None:
    cells = maps.shape[2]
    for row in rows:
        occupied, explored = maps[row, 0], maps[row, 1]
        blocked_at_m, floor_to_m = np.full(geometry.sectors, np.inf), np.zeros(geometry.sectors)
        beyond = np.zeros((geometry.sectors, cells), np.uint8)
        for column in range(depth_columns.shape[1]):
            _scan_column(depth_columns[row, column], column, geometry, blocked_at_m, floor_to_m, beyond, occupied)
        free_to_m = np.where(blocked_at_m < np.inf, blocked_at_m, floor_to_m)
        for y in range(cells):
            distance = cells - 1 - y
            ahead_m = (distance + 0.5) * geometry.cell_m
            for x in range(cells):
                sector = geometry.sector_of_cell[y, x]
                if sector >= 0:
                    if beyond[sector, distance] == _OBSTACLE:
                        occupied[y, x] = 1
                    if beyond[sector, distance] == _FLOOR or ahead_m < free_to_m[sector]:
                        explored[y, x] = 1
                if occupied[y, x]:
                    explored[y, x] = 1


@kernel
def _scan_column(
    depth_m: np.ndarray,
    column: int,
    geometry: _Geometry,
    blocked_at_m: np.ndarray,
    floor_to_m: np.ndarray,
    beyond: np.ndarray,
    occupied: np.ndarray,
) -> None:
    """Walk up one image column, noting per sector how far it is free and what lies beyond; mark its obstacles."""
    cells, per_m = len(occupied), 1 / geometry.cell_m
    left_slope = geometry.left_slopes[column]
    across = geometry.sectors * left_slope / (2 * geometry.half_width_slope)
    last, last_ahead_m, last_up_m, last_sector, hole = _NOTHING, 0.0, 0.0, -1, 0
    for pixel in range(len(depth_m) - 1, -1, -1):
        depth = depth_m[pixel]
        if not 0 < depth < geometry.max_depth_m:
            last, hole = _NOTHING, hole + 1
            if hole > _HOLE_SHARE * len(depth_m) and last_sector >= 0:
                blocked_at_m[last_sector] = min(blocked_at_m[last_sector], last_ahead_m)
            continue
        hole = 0
        ahead_m = depth * geometry.ahead_slopes[pixel]
        up_m = geometry.mount_height_m + depth * geometry.up_slopes[pixel]
        if up_m > geometry.band_high_m or ahead_m <= 0:
            last = _NOTHING
            continue
        kind = _OBSTACLE if up_m >= geometry.band_low_m else _FLOOR
        if kind == last and ahead_m == last_ahead_m:  # further up the same wall
            last_up_m = up_m
            continue
        position = geometry.sectors / 2 - across / geometry.ahead_slopes[pixel]
        sector = int(position) if 0 <= position < geometry.sectors else -1
        if kind == _OBSTACLE:
            # The surface is the near edge of what stands there, so its cell lies half a cell further on.
            inside = ahead_m * per_m + 0.5 * ahead_m / np.hypot(ahead_m, depth * left_slope)
            x = cells / 2 - inside * left_slope / geometry.ahead_slopes[pixel]
            if inside < cells and 0 <= x < cells:
                occupied[cells - 1 - int(inside), int(x)] = 1
        if sector >= 0:
            if kind == _OBSTACLE:
                blocked_at_m[sector] = min(blocked_at_m[sector], ahead_m)
                joined = abs(up_m - last_up_m) < _LEVEL_M and ahead_m - last_ahead_m < _TOP_GAP_M
            else:
                floor_to_m[sector] = max(floor_to_m[sector], ahead_m)
                joined = ahead_m > blocked_at_m[sector]
            if joined and kind == last:
                for distance in range(int(last_ahead_m * per_m + 0.5), min(int(ahead_m * per_m + 0.5), cells)):
                    beyond[sector, distance] = max(beyond[sector, distance], kind)
        last, last_ahead_m, last_up_m, last_sector = kind, ahead_m, up_m, sector
