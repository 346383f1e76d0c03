"""A disc that moves among square cells: along them, never through them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from exploration.sim.scene import CELL_M
from mapper.frames import wrap
from mapper.kernels import Ragged, kernel
from mapper.robot import Robot

_SUBSTEPS_PER_RADIUS = 4
_PUSHES = 4
_SKIN_CELLS = 1e-3  # so that a gap exactly as wide as the robot is closed


def move(
    heights_cm: Ragged,
    poses: np.ndarray,
    actions: np.ndarray,
    rows: np.ndarray,
    robot: Robot,
    slips: np.ndarray | None = None,
    sliding: bool = True,
    team_size: int = 1,
) -> tuple[np.ndarray, np.ndarray]:
    """The poses (grid frame) after the actions of `rows`, and who collided. A slide counts as a collision.

    An action is a number, or shares of a step and a turn (forward, left).
    `slips` [batch, (ahead, left, yaw)] are added to the actions. Translation comes first, then rotation.
    Teammates move one after another, and are in each other's way as walls are.
    """
    poses, collided, taken = poses.copy(), np.zeros(len(poses), bool), actions[rows]
    moves = np.zeros_like(poses) if slips is None else slips.copy()
    moves[rows, 0] += robot.commanded_drive_m(taken)
    moves[rows, 2] += robot.commanded_turn_rad(taken)
    drivers = rows[moves[rows, :2].any(axis=1)]
    _drive(drivers, heights_cm.packed, poses, moves / CELL_M, robot.radius_m / CELL_M, sliding, team_size, collided)
    poses[rows, 2] = wrap(poses[rows, 2] + moves[rows, 2])
    return poses, collided


def disc_fits(height_cm: np.ndarray, point: np.ndarray, radius_m: float) -> bool:
    reach = radius_m / CELL_M + _SKIN_CELLS
    return _nearest_solid(height_cm, point[0] / CELL_M, point[1] / CELL_M, reach)[2] >= reach


@kernel
def _drive(
    rows: np.ndarray,
    heights_cm: Sequence[np.ndarray],
    poses: np.ndarray,
    moves: np.ndarray,
    radius: float,
    sliding: bool,
    team_size: int,
    collided: np.ndarray,
) -> None:
    for row in rows:
        heights, ahead, left = heights_cm[row], moves[row, 0], moves[row, 1]
        substeps = int(np.ceil(_SUBSTEPS_PER_RADIUS * np.hypot(ahead, left) / radius))
        x, y, cos, sin = poses[row, 0] / CELL_M, poses[row, 1] / CELL_M, np.cos(poses[row, 2]), np.sin(poses[row, 2])
        dx, dy = (cos * ahead - sin * left) / substeps, (sin * ahead + cos * left) / substeps
        for _ in range(substeps):
            new_x, new_y, fits = x + dx, y + dy, False
            for _ in range(_PUSHES):
                away_x, away_y, gap = _nearest_solid(heights, new_x, new_y, radius + _SKIN_CELLS)
                for mate in range(row - row % team_size, row - row % team_size + team_size):
                    if mate != row:
                        from_x, from_y = new_x - poses[mate, 0] / CELL_M, new_y - poses[mate, 1] / CELL_M
                        apart = np.hypot(from_x, from_y)
                        if apart - radius < gap:
                            away_x, away_y, gap = (
                                from_x * (1 - radius / apart),
                                from_y * (1 - radius / apart),
                                apart - radius,
                            )
                fits = gap >= radius + _SKIN_CELLS
                if fits:
                    break
                collided[row] = True
                if not sliding:
                    break
                push = (radius + 2 * _SKIN_CELLS - gap) / gap
                new_x, new_y = new_x + away_x * push, new_y + away_y * push
            if not fits:  # wedged, or stopped within a substep of the wall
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
