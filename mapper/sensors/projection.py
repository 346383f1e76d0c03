"""Depth images to egocentric maps.

The view is cut into narrow sectors. Each is free up to its nearest obstacle, which includes the floor that is too near
to be in the picture. Beyond that obstacle, only floor and furniture tops that are really seen are marked.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from einops import rearrange

from mapper.errors import InputError
from mapper.frames import ego_cell_centres
from mapper.kernels import inline_kernel, kernel, parallel_for
from mapper.sensors.camera import Camera

_MAX_SECTORS = 128
_NOTHING, _FLOOR, _OBSTACLE = 0, 1, 2
_ZERO, _ONE = np.array([0, 1], np.float32)
_LEVEL_M = 0.02  # neighbouring pixels this close in height lie on one top ...
_TOP_GAP_M = 0.3  # ... unless they are further apart than this
_HOLE_SHARE = 0.1  # a hole this tall, as a share of the image, may hide an obstacle


class _Geometry(NamedTuple):
    ahead_slopes: np.ndarray
    up_slopes: np.ndarray
    left_slopes: np.ndarray
    #: Per image row, depths that settle a pixel's kind: floor above the first, not floor below the second, and too
    #: high to matter above the third.
    sure_depths_m: np.ndarray
    sector_of_cell: np.ndarray
    #: Per line of cells, the columns between which they have a sector.
    in_view: np.ndarray
    sectors: int
    half_width_slope: float
    mount_height_m: float
    max_depth_m: float
    band_low_m: float
    band_high_m: float
    cell_m: float


class Projector:
    """Makes maps [batch, (occupied, explored), cells, cells] of 0 and 1, with the robot at the bottom, facing up."""

    #: How far behind the robot the map begins.
    behind_m = 0.0

    def __init__(
        self, camera: Camera, cells: int = 65, cell_m: float = 0.05, obstacle_band_m: tuple[float, float] = (0.2, 1.5)
    ) -> None:
        self.camera, self.cells, self.cell_m = camera, cells, cell_m
        self.sensor = camera
        self.obstacle_band_m = obstacle_band_m
        self._by_height_cm: dict[int, Projector] = {}
        sectors = min(camera.width, _MAX_SECTORS)
        centres = ego_cell_centres(cells, cell_m)
        across = 0.5 - centres[..., 1] / centres[..., 0] / (2 * camera.half_width_slope)
        sector_of_cell = np.where((across >= 0) & (across < 1), across * sectors, -1).astype(np.int32)
        ahead, up = camera.row_slopes()
        low_m, high_m = obstacle_band_m
        distances_m = map(float, (camera.mount_height_m, camera.max_depth_m, low_m, high_m, cell_m))
        by_pixel = ahead, up, camera.column_slopes(), _sure_depths(camera, low_m, high_m)
        first, counts = (sector_of_cell >= 0).argmax(axis=1), (sector_of_cell >= 0).sum(axis=1)
        by_cell = sector_of_cell, np.column_stack([first, first + counts]).astype(np.uint64)
        self._geometry = _Geometry(*by_pixel, *by_cell, sectors, camera.half_width_slope, *distances_m)
        steepest = up[-1] / max(ahead[-1], 1e-6)
        #: Nearer than this, the lowest obstacles pass under the picture: free space there is assumed, not seen.
        self.blind_m = max(camera.mount_height_m - low_m, 0) / max(-steepest, 1e-6) + 2 * cell_m

    def __call__(self, depth_m: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """Project `rows` (default: all) of depth [batch, height, width]. 0, NaN and the maximum mean no reading."""
        return self.project_columns(self.columns_of(depth_m), np.arange(len(depth_m)) if rows is None else rows)

    def at_height(self, height_cm: int) -> Projector:
        """Return a projector like this one, for the same camera at another height above the floor."""
        if height_cm not in self._by_height_cm:
            camera = replace(self.camera, mount_height_m=max(height_cm, 1) / 100)
            self._by_height_cm[height_cm] = Projector(camera, self.cells, self.cell_m, self.obstacle_band_m)
        return self._by_height_cm[height_cm]

    def columns_of(self, depth_m: np.ndarray) -> np.ndarray:
        """Depth as the kernels read it: float32 [batch, column, row]."""
        if depth_m.shape[1:] != (self.camera.height, self.camera.width):
            raise InputError(
                f"The depth image has shape {depth_m.shape[1:]}, but the camera's height and width are "
                f"{(self.camera.height, self.camera.width)}."
            )
        # Free of charge for the embedded simulator, which renders by columns.
        return np.ascontiguousarray(rearrange(depth_m, "batch row column -> batch column row"), np.float32)

    def project_columns(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        maps = np.zeros((len(columns), 2, self.cells, self.cells), np.float32)
        parallel_for(_project, rows, columns, self._geometry, maps)
        return maps


def _sure_depths(camera: Camera, low_m: float, high_m: float) -> np.ndarray:
    up, mount_m = camera.row_slopes()[1], camera.mount_height_m
    if camera.pitch_down_deg or not low_m < mount_m < high_m:
        return np.full((3, len(up)), [[np.inf], [0], [np.inf]], np.float32)
    with np.errstate(divide="ignore"):
        floor_m, too_high_m = (mount_m - low_m) / np.maximum(-up, 0), (high_m - mount_m) / np.maximum(up, 0)
    return np.abs([floor_m * 1.0001, floor_m * 0.9999, too_high_m * 1.0001]).astype(np.float32)


@kernel
def _project(rows: np.ndarray, depth_columns: np.ndarray, geometry: _Geometry, maps: np.ndarray) -> None:
    cells, sector_of_cell = maps.shape[2], geometry.sector_of_cell
    for row in rows:
        occupied, explored = maps[row, 0], maps[row, 1]
        free_to_m, beyond = np.zeros(geometry.sectors), np.zeros((geometry.sectors, cells), np.uint8)
        _scan_image(depth_columns[row], geometry, free_to_m, beyond, occupied)
        for y in range(np.uint64(cells)):
            distance = np.uint64(cells - 1) - y
            ahead_m = (distance + 0.5) * geometry.cell_m
            for x in range(geometry.in_view[y, 0], geometry.in_view[y, 1]):
                sector = np.uint32(sector_of_cell[y, x])
                kind = beyond[sector, distance]
                explored[y, x] = _ONE if (kind != _NOTHING) | (ahead_m < free_to_m[sector]) else _ZERO
                if kind == _OBSTACLE:
                    occupied[y, x] = 1
            for x in range(np.uint64(cells)):
                explored[y, x] = _ONE if explored[y, x] + occupied[y, x] > 0 else _ZERO


@kernel
def _scan_image(
    depth_columns: np.ndarray, geometry: _Geometry, free_to_m: np.ndarray, beyond: np.ndarray, occupied: np.ndarray
) -> None:
    """Walk up each column, noting per sector how far it is free and what lies beyond that; mark the obstacles."""
    cells, per_m, sectors = len(occupied), 1 / geometry.cell_m, geometry.sectors
    ahead_slopes, up_slopes, per_ahead = geometry.ahead_slopes, geometry.up_slopes, 1 / geometry.ahead_slopes
    height, level = depth_columns.shape[1], ahead_slopes[0] == ahead_slopes[-1]
    blocked_at_m, sure_depths_m = np.full(sectors, np.inf), geometry.sure_depths_m
    max_depth_m = np.nextafter(np.float32(geometry.max_depth_m), np.float32(0))
    pixels = np.arange(height).astype(np.int32)  # quicker to load than to count in a vector
    for column in range(len(depth_columns)):
        depth_m, left_slope = depth_columns[column], geometry.left_slopes[column]
        across = sectors * left_slope / (2 * geometry.half_width_slope)
        last, last_ahead_m, last_up_m, last_sector, hole, pixel = _NOTHING, 0.0, 0.0, -1, 0, height
        top, floor_from, furthest = _telling_part(depth_columns, column, pixels, sure_depths_m, max_depth_m)
        middle = sectors / 2 - across * per_ahead[0]
        if floor_from < height - 1 and 0 <= middle < sectors and blocked_at_m[np.uint64(middle)] == np.inf:
            free_to_m[np.uint64(middle)] = max(free_to_m[np.uint64(middle)], furthest * ahead_slopes[0])
            pixel = floor_from + 1
        while pixel > top:
            pixel -= 1
            at = np.uint64(pixel)
            depth = depth_m[at]
            if not 0 < depth < geometry.max_depth_m:
                last, hole = _NOTHING, hole + 1
                if hole > _HOLE_SHARE * height and last_sector >= 0:
                    blocked_at_m[last_sector] = min(blocked_at_m[last_sector], last_ahead_m)
                continue
            hole, ahead_m, up_m = 0, depth * ahead_slopes[at], geometry.mount_height_m + depth * up_slopes[at]
            if up_m > geometry.band_high_m or ahead_m <= 0:
                last = _NOTHING
                continue
            position = sectors / 2 - across * per_ahead[at]
            sector = int(position) if 0 <= position < sectors else -1
            if up_m < geometry.band_low_m:
                kind, joined = _FLOOR, sector >= 0 and ahead_m > blocked_at_m[np.uint64(sector)]
                if sector >= 0:
                    free_to_m[np.uint64(sector)] = max(free_to_m[np.uint64(sector)], ahead_m)
            else:
                kind = _OBSTACLE
                joined = sector >= 0 and abs(up_m - last_up_m) < _LEVEL_M and ahead_m - last_ahead_m < _TOP_GAP_M
                if sector >= 0:
                    blocked_at_m[sector] = min(blocked_at_m[sector], ahead_m)
                # The surface is the near edge of what stands there, so its cell lies half a cell further on.
                slope = left_slope * per_ahead[at]
                inside = ahead_m * per_m + 0.5 / np.sqrt(1 + slope * slope)
                if inside < cells and 0 <= cells / 2 - inside * slope < cells:
                    occupied[cells - 1 - int(inside), int(cells / 2 - inside * slope)] = 1
                while level and pixel > top and depth_m[np.uint64(pixel - 1)] == depth:  # further up the same wall
                    pixel -= 1
                up_m = geometry.mount_height_m + depth * up_slopes[pixel]
            if joined and kind == last:
                for distance in range(int(last_ahead_m * per_m + 0.5), min(int(ahead_m * per_m + 0.5), cells)):
                    beyond[sector, distance] = max(beyond[sector, distance], kind)
            last, last_ahead_m, last_up_m, last_sector = kind, ahead_m, up_m, sector
    for sector in range(sectors):
        if blocked_at_m[sector] < np.inf:
            free_to_m[sector] = blocked_at_m[sector]


@inline_kernel
def _telling_part(
    depth_columns: np.ndarray, column: int, pixels: np.ndarray, sure_depths_m: np.ndarray, max_depth_m: np.float32
) -> tuple[int, int, float]:
    """Of a column: the highest pixel that can add anything, the highest of the plain floor at its foot, and that depth.

    Above the first there is only more of the same wall, and what is too high. Plain floor leads ever further away.
    """
    last, one = np.uint64(depth_columns.shape[1] - 1), np.uint64(1)
    top, floor_from = np.int32(last), np.int32(0)
    for pixel in range(last):  # free of branches, so that it is vectorised
        depth, below = depth_columns[column, pixel], depth_columns[column, pixel + one]
        valid = (depth > 0) & (depth < max_depth_m)
        floor = valid & (depth > sure_depths_m[0, pixel]) & (depth >= below) & (below > sure_depths_m[0, pixel + one])
        idle = valid & ((depth > sure_depths_m[2, pixel]) | (depth == below) & (below < sure_depths_m[1, pixel + one]))
        number = pixels[pixel]
        top = np.int32(min(top, np.int32(last) if idle else number))
        floor_from = np.int32(max(floor_from, np.int32(0) if floor else np.int32(number + 1)))
    return int(top), int(floor_from), depth_columns[column, np.uint64(floor_from)]
