"""The frame convention, for the whole project.

Metres and radians; x forward, y left, yaw counter-clockwise (ROS REP 103). A pose is an array [..., (x, y, yaw)] and a
point [..., (x, y)]; every function broadcasts.

Grids are indexed [row = y, column = x], and flipped only when drawn or saved. Cell (x, y) of a frame's lattice covers
[x, x + 1) × [y, y + 1) cell sizes. A window is (x0, y0, x1, y1) on that lattice, ends excluded, so it stays valid when
a grid grows.

An egocentric map is the exception: it is laid out as a picture, with the robot in the middle of its bottom edge,
facing up.
"""

from __future__ import annotations

import numpy as np


def wrap(angle: np.ndarray) -> np.ndarray:
    """The same angle in [-pi, pi)."""
    return (angle + np.pi) % (2 * np.pi) - np.pi


def from_frame(frame: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Points given relative to the pose `frame`, in the frame that this pose is given in."""
    cos, sin = np.cos(frame[..., 2]), np.sin(frame[..., 2])
    x, y = points[..., 0], points[..., 1]
    return _points(frame[..., 0] + cos * x - sin * y, frame[..., 1] + sin * x + cos * y)


def into_frame(frame: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Points as seen from the pose `frame`: the inverse of `from_frame`."""
    cos, sin = np.cos(frame[..., 2]), np.sin(frame[..., 2])
    x, y = points[..., 0] - frame[..., 0], points[..., 1] - frame[..., 1]
    return _points(cos * x + sin * y, cos * y - sin * x)


def compose(frame: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """`from_frame` for poses."""
    return np.concatenate([from_frame(frame, poses), wrap(frame[..., 2:] + poses[..., 2:])], axis=-1)


def relative(frame: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """`into_frame` for poses."""
    return np.concatenate([into_frame(frame, poses), wrap(poses[..., 2:] - frame[..., 2:])], axis=-1)


def range_and_bearing(poses: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far each point is from its pose, and by what angle to the left."""
    x, y = points[..., 0] - poses[..., 0], points[..., 1] - poses[..., 1]
    return np.hypot(x, y), wrap(np.arctan2(y, x) - poses[..., 2])


def cell_of(points: np.ndarray, cell_m: float) -> np.ndarray:
    """The lattice cell (x, y) that holds each point."""
    return np.floor(points[..., :2] / cell_m).astype(np.int64)


def window_around(points: np.ndarray, cell_m: float) -> np.ndarray:
    """The smallest window that holds a set of points [..., point, (x, y)]."""
    cells = cell_of(points, cell_m)
    return np.concatenate([cells.min(axis=-2), cells.max(axis=-2) + 1], axis=-1)


def window_corners(window: np.ndarray, cell_m: float) -> np.ndarray:
    """The four corners [..., 4, (x, y)] of a window, in metres."""
    return window[..., [[0, 1], [2, 1], [2, 3], [0, 3]]] * cell_m


def join_windows(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The smallest window that holds both."""
    low, high = np.minimum(first[..., :2], second[..., :2]), np.maximum(first[..., 2:], second[..., 2:])
    return np.concatenate([low, high], axis=-1)


def ego_cell_centres(cells: int, cell_m: float) -> np.ndarray:
    """Where each cell of an egocentric map lies in the robot's frame: [row, column, (x, y)]."""
    rows, columns = np.mgrid[:cells, :cells]
    return np.stack([cells - 0.5 - rows, (cells - 1) / 2 - columns], axis=-1) * cell_m


def _points(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """`np.stack` would take longer than the arithmetic of a whole batch."""
    points = np.empty((*x.shape, 2), x.dtype)
    points[..., 0], points[..., 1] = x, y
    return points
