"""Straight lines through a scene's grid: a lidar's beams, and what can be seen from where. In the grid's frame."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from exploration.sim.layout import Layout
from exploration.sim.scene import CELL_M, WALL_CM
from mapper.kernels import Ragged, kernel, parallel_for
from mapper.sensors.lidar import Lidar


def scan(lidar: Lidar, heights_cm: Ragged, poses: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Ranges [batch, beam, 1]."""
    ranges_m = np.zeros((len(poses), lidar.width, 1), np.float32)
    limits = _as_height(lidar.mount_height_m), lidar.max_depth_m / CELL_M
    parallel_for(_scan, rows, heights_cm.packed, poses, lidar.bearings(), *limits, ranges_m)
    return ranges_m


class Sights:
    """From where the cells of `objects` can be seen, by turning: past all else that is lower than the eye."""

    def __init__(self, layout: Layout, objects: np.ndarray, eye_height_m: float) -> None:
        self._layout, self._objects, self._least_cm = layout, objects.view(np.uint8), _as_height(eye_height_m)
        self._heights_cm = layout.scene.height_cm * ~objects
        edges = self._objects > cv2.erode(self._objects, np.ones((3, 3), np.uint8))
        self._points = np.ascontiguousarray(np.argwhere(edges)[:, ::-1]) + 0.5

    def from_point(self, point: np.ndarray, within_m: float = np.inf) -> bool:
        x, y = point[:2] / CELL_M
        return _sees(self._heights_cm, self._least_cm, self._points, x, y, within_m / CELL_M)

    def places(self, within_m: float) -> np.ndarray:
        """The flat indices of the cells where the robot can stand and see one that is this near."""
        gaps = cv2.distanceTransform(1 - self._objects, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        near = np.flatnonzero(self._layout.fits & (gaps <= within_m / CELL_M))
        return near[_see_each(self._heights_cm, self._least_cm, self._points, near, within_m / CELL_M)]


def _as_height(metres: float) -> int:
    return min(round(100 * metres), WALL_CM)


@kernel
def _scan(
    rows: np.ndarray,
    heights_cm: Sequence[np.ndarray],
    poses: np.ndarray,
    bearings: np.ndarray,
    least_cm: int,
    limit: float,
    ranges_m: np.ndarray,
) -> None:
    for row in rows:
        heights, x, y = heights_cm[row], poses[row, 0] / CELL_M, poses[row, 1] / CELL_M
        for beam, yaw in enumerate(poses[row, 2] + bearings):
            ranges_m[row, beam, 0] = CELL_M * _free_run(heights, least_cm, x, y, np.cos(yaw), np.sin(yaw), limit)


@kernel
def _see_each(heights: np.ndarray, least_cm: int, points: np.ndarray, cells: np.ndarray, reach: float) -> np.ndarray:
    width = heights.shape[1]
    return np.array(
        [_sees(heights, least_cm, points, cell % width + 0.5, cell // width + 0.5, reach) for cell in cells]
    )


@kernel
def _sees(heights: np.ndarray, least_cm: int, points: np.ndarray, x: float, y: float, reach: float) -> bool:
    for index in range(len(points)):
        dx, dy = points[index, 0] - x, points[index, 1] - y
        if dx * dx + dy * dy <= reach * reach:
            length = np.sqrt(dx * dx + dy * dy)
            if _free_run(heights, least_cm, x, y, dx / length, dy / length, length) >= length:
                return True
    return False


@kernel
def _free_run(heights: np.ndarray, least_cm: int, x: float, y: float, dx: float, dy: float, limit: float) -> float:
    """How far it is to a cell of at least this height, up to `limit`; in cells. It crosses one edge at a time."""
    u, v, per_x, per_y = int(x), int(y), 1 / max(abs(dx), 1e-12), 1 / max(abs(dy), 1e-12)
    next_x, next_y = (u + 1 - x if dx > 0 else x - u) * per_x, (v + 1 - y if dy > 0 else y - v) * per_y
    while min(next_x, next_y) < limit:
        run = min(next_x, next_y)
        if next_x < next_y:
            u, next_x = u + (1 if dx > 0 else -1), next_x + per_x
        else:
            v, next_y = v + (1 if dy > 0 else -1), next_y + per_y
        if heights[np.uint64(v), np.uint64(u)] >= least_cm:
            return run
    return limit
