"""Correlative search: where in a wide window does a scan fit a map?

Every pose of the window is scored on a coarse grid, and the best few are left for `align` to refine. The runners-up
matter as much as the winner, since they show whether the place has look-alikes.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapper.frames import YAW, X, Y, from_frame
from mapper.kernels import kernel
from mapper.pose.scans import NORMAL_X, NORMAL_Y, evenly_spaced

#: Rays are arrays [ray, (start, end), (x, y)].
NO_RAYS = np.zeros((0, 2, 2))
_START, _END = range(2)

_CELL_M = 0.2
# The grid has a layer for each of these directions of a normal, so that a wall attracts only points that face its way.
_NUM_DIRECTIONS = 8
# What a point scores on a wall, beside one, and where rays have passed through. It scores 0 where nothing is known.
_WALL_SCORE = 2
_BESIDE_WALL_SCORE = 1
_FREE_SCORE = -2
_MAX_POINTS = 200
# Points further from the scan's origin are left out, which bounds the grid and the number of headings.
_MAX_RANGE_M = 20.0
# Two peaks are at least this far apart.
_PEAK_RADIUS_CELLS = 3


class SearchWindow(NamedTuple):
    """The poses to try: those within `reach_m` along each axis, and within `turn` radians, of the pose `centre`."""

    centre: np.ndarray
    reach_m: float
    turn: float


class ScoreGrid:
    """What a point scores at each place that a scan can reach from within a search window.

    Args:
        surfels: The map's walls [surfel, field].
        rays: Rays in the map's frame, along which space is known to be free.
        scan: The scan [point, field] to look for.
        window: Where to look, in the map's frame.
    """

    def __init__(self, surfels: np.ndarray, rays: np.ndarray, scan: np.ndarray, window: SearchWindow) -> None:
        self._window = window
        scan = scan[np.hypot(scan[:, X], scan[:, Y]) < _MAX_RANGE_M]
        self._scan = scan[evenly_spaced(len(scan), _MAX_POINTS)]
        self._ranges_m = np.hypot(self._scan[:, X], self._scan[:, Y])
        self._reach_cells = int(np.ceil(window.reach_m / _CELL_M))
        half_side_cells = int(self._ranges_m.max(initial=0) / _CELL_M) + self._reach_cells + 2
        self._origin = window.centre[:YAW] - half_side_cells * _CELL_M
        self._scores = np.zeros((_NUM_DIRECTIONS, 2 * half_side_cells, 2 * half_side_cells), np.int8)
        _draw_rays(self._scores[0], (rays - self._origin) / _CELL_M)
        self._scores[1:] = self._scores[0]
        _draw_walls(self._scores, self._cells(surfels), _directions(surfels, 0.0))

    def best_poses(self, count: int) -> list[np.ndarray]:
        """Return up to `count` poses at which the scan scores well, the best first and no two of them close."""
        if not len(self._scan):
            return []
        # One step of the heading moves most points by less than a cell.
        yaw_step = _CELL_M / max(np.percentile(self._ranges_m, 90), 1.0)
        num_steps = int(np.ceil(self._window.turn / yaw_step))
        poses = np.tile(self._window.centre, (2 * num_steps + 1, 1))
        poses[:, YAW] += yaw_step * np.arange(-num_steps, num_steps + 1)
        cells = self._cells(from_frame(poses[:, None], self._scan))
        layers = np.rint(_directions(self._scan, poses[:, YAW:])).astype(np.int64) % _NUM_DIRECTIONS
        side_cells = 2 * self._reach_cells + 1
        totals = np.zeros((len(poses), side_cells, side_cells), np.int16)
        _correlate(self._scores, cells - self._reach_cells, layers, totals)

        best_totals = totals.max(axis=0)
        peaks: list[np.ndarray] = []
        while len(peaks) < count and best_totals.max() > 0:
            row, column = np.unravel_index(best_totals.argmax(), best_totals.shape)
            offset_m = (np.array([column, row]) - self._reach_cells) * _CELL_M
            peaks.append(poses[totals[:, row, column].argmax()] + [*offset_m, 0])
            first_row, first_column = max(row - _PEAK_RADIUS_CELLS, 0), max(column - _PEAK_RADIUS_CELLS, 0)
            best_totals[first_row : row + _PEAK_RADIUS_CELLS + 1, first_column : column + _PEAK_RADIUS_CELLS + 1] = 0
        return peaks

    def conflict_share(self, pose: np.ndarray) -> float:
        """Return the share of the scan's points that lie in free space if the scan is at `pose`."""
        cells = np.clip(self._cells(from_frame(pose, self._scan)), 0, self._scores.shape[-1] - 1)
        is_free = self._scores[:, cells[:, Y], cells[:, X]].max(axis=0) == _FREE_SCORE
        return float(is_free.sum() / max(len(cells), 1))

    def _cells(self, points: np.ndarray) -> np.ndarray:
        return np.floor((points[..., :2] - self._origin) / _CELL_M).astype(np.int64)


def _directions(scan: np.ndarray, yaw: np.ndarray | float) -> np.ndarray:
    """Return the directions of a scan's normals after a turn by `yaw`, in units of the angle between two layers."""
    angles = np.arctan2(scan[:, NORMAL_Y], scan[:, NORMAL_X], dtype=np.float64) + yaw
    return angles * _NUM_DIRECTIONS / (2 * np.pi)


@kernel
def _draw_rays(scores: np.ndarray, rays: np.ndarray) -> None:
    """Mark the cells of one layer that rays, which are given in cells, pass through."""
    for ray in range(len(rays)):
        start_x, start_y = rays[ray, _START, X], rays[ray, _START, Y]
        dx, dy = rays[ray, _END, X] - start_x, rays[ray, _END, Y] - start_y
        length = np.sqrt(dx * dx + dy * dy)
        for step in range(int(length) - 1):
            x, y = start_x + dx * step / length, start_y + dy * step / length
            if 0 <= x < scores.shape[1] and 0 <= y < scores.shape[0]:
                scores[int(y), int(x)] = _FREE_SCORE


@kernel
def _draw_walls(scores: np.ndarray, cells: np.ndarray, directions: np.ndarray) -> None:
    """Mark each surfel's cell and its neighbours, in the layers on either side of its normal's direction."""
    for surfel in range(len(cells)):
        x, y = cells[surfel, X], cells[surfel, Y]
        if not (0 < x < scores.shape[2] - 1 and 0 < y < scores.shape[1] - 1):
            continue
        for side in range(2):
            layer = (int(np.floor(directions[surfel])) + side) % _NUM_DIRECTIONS
            for near_y in range(y - 1, y + 2):
                for near_x in range(x - 1, x + 2):
                    if scores[layer, near_y, near_x] < _BESIDE_WALL_SCORE:
                        scores[layer, near_y, near_x] = _BESIDE_WALL_SCORE
            scores[layer, y, x] = _WALL_SCORE


@kernel
def _correlate(scores: np.ndarray, corners: np.ndarray, layers: np.ndarray, totals: np.ndarray) -> None:
    """Add to `totals` [heading, y, x] the patch of `scores` at each of `corners` [heading, point, (x, y)]."""
    for heading in range(len(corners)):
        for point in range(corners.shape[1]):
            layer = layers[heading, point]
            x0, y0 = corners[heading, point, X], corners[heading, point, Y]
            for y in range(totals.shape[1]):
                for x in range(totals.shape[2]):
                    totals[heading, y, np.uint64(x)] += scores[layer, y0 + y, np.uint64(x0 + x)]
