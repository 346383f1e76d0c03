"""A disc that moves among square cells: along them, never through them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from exploration.sim.scene import CELL_M
from mapper.frames import wrap
from mapper.kernels import Ragged, kernel
from policies.robot import FORWARD, LEFT, RIGHT, Robot

_SUBSTEPS_PER_RADIUS = 4
_PUSHES = 4
_SKIN_CELLS = 1e-3  # so that a gap exactly as wide as the robot is closed


def move(
    heights_cm: Ragged, poses: np.ndarray, actions: np.ndarray, rows: np.ndarray, robot: Robot
) -> tuple[np.ndarray, np.ndarray]:
    """The poses (grid frame) after the actions of `rows`, and who collided. A slide counts as a collision."""
    poses, collided, taken = poses.copy(), np.zeros(len(poses), bool), actions[rows]
    poses[rows, 2] = wrap(poses[rows, 2] + robot.turn_rad * ((taken == LEFT).astype(float) - (taken == RIGHT)))
    drivers = rows[taken == FORWARD]
    _drive(drivers, heights_cm.packed, poses, robot.forward_m / CELL_M, robot.radius_m / CELL_M, collided)
    return poses, collided


@kernel
def _drive(
    rows: np.ndarray,
    heights_cm: Sequence[np.ndarray],
    poses: np.ndarray,
    distance: float,
    radius: float,
    collided: np.ndarray,
) -> None:
    substeps = int(np.ceil(_SUBSTEPS_PER_RADIUS * distance / radius))
    for row in rows:
        heights = heights_cm[row]
        x, y = poses[row, 0] / CELL_M, poses[row, 1] / CELL_M
        dx, dy = np.cos(poses[row, 2]) * distance / substeps, np.sin(poses[row, 2]) * distance / substeps
        for _ in range(substeps):
            new_x, new_y, fits = x + dx, y + dy, False
            for _ in range(_PUSHES):
                away_x, away_y, gap = _nearest_solid(heights, new_x, new_y, radius + _SKIN_CELLS)
                fits = gap >= radius + _SKIN_CELLS
                if fits:
                    break
                collided[row] = True
                push = (radius + 2 * _SKIN_CELLS - gap) / gap
                new_x, new_y = new_x + away_x * push, new_y + away_y * push
            if not fits:  # wedged
                break
            x, y = new_x, new_y
        poses[row, 0], poses[row, 1] = x * CELL_M, y * CELL_M


@kernel
def _nearest_solid(heights: np.ndarray, x: float, y: float, reach: float) -> tuple[float, float, float]:
    """The vector from the nearest solid point within `reach` to (x, y), and its length; all in cells."""
    away_x, away_y, least = 0.0, 0.0, np.inf
    for cell_y in range(max(int(y - reach), 0), min(int(y + reach) + 1, heights.shape[0])):
        for cell_x in range(max(int(x - reach), 0), min(int(x + reach) + 1, heights.shape[1])):
            if heights[cell_y, cell_x]:
                dx, dy = x - min(max(x, cell_x), cell_x + 1), y - min(max(y, cell_y), cell_y + 1)
                if dx * dx + dy * dy < least:
                    away_x, away_y, least = dx, dy, dx * dx + dy * dy
    return away_x, away_y, np.sqrt(least)
