"""Collisions of a disc-shaped robot with the square cells of a floor plan.

A move is made in substeps that are short against the robot's radius, so that the robot cannot jump through a thin
wall. After each substep, a robot that overlaps an obstacle is pushed straight out of it, which makes it slide.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from exploration.sim.scene import CELL_M, PERSON_RADIUS_M
from mapper.kernels import Ragged, inline_kernel, kernel
from mapper.robot import Robot

#: Robots and people whose feet differ in height by more than this are not in each other's way.
PASSING_HEIGHT_M = 1.2

# The columns of a motion, in the robot's frame.
_AHEAD = 0
_LEFT = 1
_YAW = 2

_SUBSTEPS_PER_RADIUS = 4
# In a corner, being pushed out of one wall pushes the robot into the other. After this many tries it is wedged.
_MAX_PUSHES = 4
# The robot keeps this far from obstacles, so that a gap exactly as wide as the robot is closed.
_MARGIN_CELLS = 1e-3
_PERSON_RADIUS_CELLS = PERSON_RADIUS_M / CELL_M


def move(
    heights_cm: Ragged,
    poses: np.ndarray,
    actions: np.ndarray,
    rows: np.ndarray,
    robot: Robot,
    slips: np.ndarray | None = None,
    sliding: bool = True,
    team_size: int = 1,
    people: np.ndarray | None = None,
    levels_m: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Carry out one action in each of some rows. A robot drives first, and then turns.

    Args:
        heights_cm: The `Scene.height_cm` of each row of the batch.
        poses: The robots' poses, [batch, (x, y, yaw)], in the grid frame.
        actions: A batch of discrete or continuous actions, as `mapper.robot` describes them.
        rows: The rows that act.
        robot: The body and the motion model of every robot.
        slips: Actuation noise to add to the commanded motion, [batch, (metres ahead, metres left, radians)].
        sliding: Whether a robot that runs into an obstacle slides along it, or stops.
        team_size: Each run of this many rows is a team. Teammates move one after another, and obstruct each other.
        people: Where the people in each row's scene stand, [batch, person, (x, y)], in the grid frame.
        levels_m: The z of the floor under each robot, [batch]. Teammates on different floors pass each other.

    Returns:
        The new poses, [batch, (x, y, yaw)], and whether each robot collided, bool [batch]. A slide is a collision.
    """
    motions = np.zeros_like(poses) if slips is None else slips.copy()
    motions[:, _AHEAD] += robot.commanded_drive_m(actions)
    motions[:, _YAW] += robot.commanded_turn_rad(actions)

    poses = poses.copy()
    collided = np.zeros(len(poses), bool)
    radius_cells = robot.radius_m / CELL_M
    if people is None:
        people = np.empty((len(poses), 0, 2))
    if levels_m is None:
        levels_m = np.zeros(len(poses))
    _drive(rows, heights_cm.packed, people, poses, levels_m, motions, radius_cells, sliding, team_size, collided)
    return poses, collided


def disc_fits(height_cm: np.ndarray, point: np.ndarray, radius_m: float) -> bool:
    """Return whether a robot at a point (x, y), in metres in the grid frame, is clear of all obstacles."""
    needed_cells = radius_m / CELL_M + _MARGIN_CELLS
    _, _, clearance_cells = _nearest_obstacle(height_cm, point[0] / CELL_M, point[1] / CELL_M, needed_cells)
    return clearance_cells >= needed_cells


@kernel
def _drive(
    rows: np.ndarray,
    heights_cm: Sequence[np.ndarray],
    people: np.ndarray,
    poses: np.ndarray,
    levels_m: np.ndarray,
    motions: np.ndarray,
    radius: float,
    sliding: bool,
    team_size: int,
    collided: np.ndarray,
) -> None:
    """Update `poses` and `collided` in place. Poses and motions are in metres, and other lengths in cells."""
    for row in rows:
        yaw = poses[row, 2]
        poses[row, 2] = (yaw + motions[row, _YAW] + np.pi) % (2 * np.pi) - np.pi
        ahead, left = motions[row, _AHEAD] / CELL_M, motions[row, _LEFT] / CELL_M
        if not (ahead or left):
            continue
        height_cm = heights_cm[row]
        first_teammate = row - row % team_size
        num_substeps = int(np.ceil(_SUBSTEPS_PER_RADIUS * np.hypot(ahead, left) / radius))
        cos, sin = np.cos(yaw), np.sin(yaw)
        dx, dy = (cos * ahead - sin * left) / num_substeps, (sin * ahead + cos * left) / num_substeps
        x, y = poses[row, 0] / CELL_M, poses[row, 1] / CELL_M

        for _ in range(num_substeps):
            new_x, new_y = x + dx, y + dy
            fits = False
            for _ in range(_MAX_PUSHES):
                nearest = _nearest_obstacle(height_cm, new_x, new_y, radius + _MARGIN_CELLS)
                for teammate in range(first_teammate, first_teammate + team_size):
                    if teammate != row and abs(levels_m[teammate] - levels_m[row]) <= PASSING_HEIGHT_M:
                        offset = (new_x - poses[teammate, 0] / CELL_M, new_y - poses[teammate, 1] / CELL_M)
                        nearest = _nearer_of_obstacle_and_disc(nearest, offset, radius)
                for person in range(people.shape[1]):
                    offset = (new_x - people[row, person, 0] / CELL_M, new_y - people[row, person, 1] / CELL_M)
                    nearest = _nearer_of_obstacle_and_disc(nearest, offset, _PERSON_RADIUS_CELLS)

                away_x, away_y, clearance = nearest
                fits = clearance >= radius + _MARGIN_CELLS
                if fits:
                    break
                collided[row] = True
                if not sliding:
                    break
                push = (radius + 2 * _MARGIN_CELLS - clearance) / clearance
                new_x, new_y = new_x + away_x * push, new_y + away_y * push

            if not fits:  # it is wedged, or it has stopped within a substep of the obstacle
                break
            x, y = new_x, new_y
        poses[row, 0], poses[row, 1] = x * CELL_M, y * CELL_M


@inline_kernel
def _nearer_of_obstacle_and_disc(
    obstacle: tuple[float, float, float], offset: tuple[float, float], radius: float
) -> tuple[float, float, float]:
    """Return a result of `_nearest_obstacle`, or the same for the rim of a disc if that is nearer.

    `offset` leads from the disc's centre to the point. All lengths are in cells.
    """
    _, _, clearance = obstacle
    offset_x, offset_y = offset
    distance = np.hypot(offset_x, offset_y)
    if distance - radius < clearance:
        return offset_x * (1 - radius / distance), offset_y * (1 - radius / distance), distance - radius
    return obstacle


@kernel
def _nearest_obstacle(height_cm: np.ndarray, x: float, y: float, reach: float) -> tuple[float, float, float]:
    """Return the vector (x, y) from the nearest point of any obstacle to a point, and its length, all in cells.

    Only the cells within `reach` of the point along both axes are searched. The length is infinite if they are free.
    """
    away_x, away_y = 0.0, 0.0
    least_squared = np.inf
    for cell_y in range(max(int(y - reach), 0), min(int(y + reach) + 1, height_cm.shape[0])):
        for cell_x in range(max(int(x - reach), 0), min(int(x + reach) + 1, height_cm.shape[1])):
            if height_cm[cell_y, cell_x]:
                dx = x - min(max(x, cell_x), cell_x + 1)
                dy = y - min(max(y, cell_y), cell_y + 1)
                if dx * dx + dy * dy < least_squared:
                    away_x, away_y = dx, dy
                    least_squared = dx * dx + dy * dy
    return away_x, away_y, np.sqrt(least_squared)
