"""The coordinate convention of the whole project, and the transforms between frames.

Units are metres and radians. The x axis points forward and the y axis left, and yaw is counter-clockwise (ROS REP 103).
A *pose* is an array [..., (x, y, yaw)] and a *point* an array [..., (x, y)]. Every function here broadcasts over the
leading axes.

Grids are indexed [row = y, column = x], and are flipped only when they are drawn or saved. Each frame has a *lattice*,
whose cell (x, y) covers [x, x + 1) × [y, y + 1) cell sizes. A *window* is a rectangle (x0, y0, x1, y1) of that lattice,
with the ends excluded. Unlike an array index, a window stays valid when a grid grows.

An *egocentric map* is the exception to this layout. It is laid out like a picture, with the robot in the middle of its
bottom edge and facing up. Its channels are the probabilities that a cell is occupied and that it is explored.
"""

from __future__ import annotations

import numpy as np

#: The columns of a pose. A point has the first two.
X, Y, YAW = range(3)
#: The columns of a window.
X0, Y0, X1, Y1 = range(4)
#: The columns (x0, y0) and (x1, y1) of a window.
LOW_CORNER = slice(X0, X1)
HIGH_CORNER = slice(X1, None)
#: The channels of an egocentric map.
OCCUPIED_CHANNEL, EXPLORED_CHANNEL = range(2)
NUM_CHANNELS = 2

_CORNERS = np.array([[X0, Y0], [X1, Y0], [X1, Y1], [X0, Y1]])


def wrap(angle: np.ndarray) -> np.ndarray:
    """Return the same angle within [-pi, pi)."""
    return (angle + np.pi) % (2 * np.pi) - np.pi


def from_frame(frame: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Transform points that are relative to the pose `frame` into the frame in which that pose is given.

    For example, with a robot's pose on the map as `frame`, this takes points from the robot's frame to the map's.
    """
    cos, sin = np.cos(frame[..., YAW]), np.sin(frame[..., YAW])
    x, y = points[..., X], points[..., Y]
    return _stack_points(frame[..., X] + cos * x - sin * y, frame[..., Y] + sin * x + cos * y)


def into_frame(frame: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return points as they are seen from the pose `frame`. This is the inverse of `from_frame`."""
    cos, sin = np.cos(frame[..., YAW]), np.sin(frame[..., YAW])
    dx = points[..., X] - frame[..., X]
    dy = points[..., Y] - frame[..., Y]
    return _stack_points(cos * dx + sin * dy, cos * dy - sin * dx)


def compose(frame: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """Transform poses that are relative to the pose `frame` into the frame in which that pose is given."""
    yaws = wrap(frame[..., YAW:] + poses[..., YAW:])
    return np.concatenate([from_frame(frame, poses), yaws], axis=-1)


def relative(frame: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """Return poses as they are seen from the pose `frame`. This is the inverse of `compose`."""
    yaws = wrap(poses[..., YAW:] - frame[..., YAW:])
    return np.concatenate([into_frame(frame, poses), yaws], axis=-1)


def range_and_bearing(poses: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's distance from its pose, and its angle to the left of that pose's heading."""
    dx = points[..., X] - poses[..., X]
    dy = points[..., Y] - poses[..., Y]
    return np.hypot(dx, dy), wrap(np.arctan2(dy, dx) - poses[..., YAW])


def poses_in_cells(poses: np.ndarray, cell_m: float) -> np.ndarray:
    """Return poses with x and y measured in cells instead of metres. The yaw stays as it is."""
    return poses / [cell_m, cell_m, 1]


def cell_of(points: np.ndarray, cell_m: float) -> np.ndarray:
    """Return the lattice cell [..., (x, y)] that holds each point or pose."""
    return np.floor(points[..., :2] / cell_m).astype(np.int64)


def window_around(points: np.ndarray, cell_m: float) -> np.ndarray:
    """Return the smallest window [..., 4] that holds a set of points [..., point, (x, y)]."""
    cells = cell_of(points, cell_m)
    return np.concatenate([cells.min(axis=-2), cells.max(axis=-2) + 1], axis=-1)


def window_corners(window: np.ndarray, cell_m: float) -> np.ndarray:
    """Return the four corners [..., 4, (x, y)] of a window, in metres and counter-clockwise."""
    return window.take(_CORNERS, axis=-1) * cell_m


def window_origin(window: np.ndarray, cell_m: float) -> np.ndarray:
    """Return the pose of the low corner of one window, which is the origin of a map over that window."""
    return np.array([window[X0] * cell_m, window[Y0] * cell_m, 0.0])


def join_windows(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the smallest window that holds both windows."""
    low = np.minimum(first[..., LOW_CORNER], second[..., LOW_CORNER])
    high = np.maximum(first[..., HIGH_CORNER], second[..., HIGH_CORNER])
    return np.concatenate([low, high], axis=-1)


def intersect_windows(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the window that both windows share. If they share none, its high corner is not above its low one."""
    low = np.maximum(first[..., LOW_CORNER], second[..., LOW_CORNER])
    high = np.minimum(first[..., HIGH_CORNER], second[..., HIGH_CORNER])
    return np.concatenate([low, high], axis=-1)


def crop_to_window(array: np.ndarray, extent: np.ndarray, window: np.ndarray) -> np.ndarray:
    """Return a view of `window` in an array [..., y, x] that covers the larger window `extent`."""
    x0, y0, x1, y1 = window - extent[[X0, Y0, X0, Y0]]
    return array[..., y0:y1, x0:x1]


def ego_cell_centres(cells: int, cell_m: float) -> np.ndarray:
    """Return the centres [row, column, (x, y)] of an egocentric map's cells, in metres in the robot's frame."""
    rows, columns = np.mgrid[:cells, :cells]
    ahead_cells = cells - 0.5 - rows
    left_cells = (cells - 1) / 2 - columns
    return np.stack([ahead_cells, left_cells], axis=-1) * cell_m


def _stack_points(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    # `np.stack` would take longer than the arithmetic of a whole batch.
    points = np.empty((*x.shape, 2), x.dtype)
    points[..., X] = x
    points[..., Y] = y
    return points
