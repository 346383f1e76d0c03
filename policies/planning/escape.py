"""Driving a stuck robot clear, in straight legs that depend on neither the planner nor the local policy."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from mapper.frames import wrap
from mapper.grid.occupancy import UNKNOWN
from mapper.robot import FORWARD, LEFT, RIGHT, Robot
from policies.planning.costmap import BLOCKED, PENALTY, SEEN, SQUEEZE, TRAIL, Costmap

_MAX_LEGS = 6
# The chance of getting through one cell of each kind. None is zero: the map of a stuck robot is often slightly wrong.
_PASS_NEAR_WALL = 0.97
_PASS_NARROW = 0.6
_PASS_UNKNOWN = 0.5
_PASS_BLOCKED = 0.3
# These count against a heading, as shares of the escape's length.
_ABOUT_TURN_COST = 0.3
_AWAY_FROM_WAYPOINT_COST = 0.3
_RANDOM_COST = 0.15


class Escape:
    """One robot's way out of a place where it is stuck.

    Each leg is a turn in one direction and then a straight drive, so the robot cannot swing from side to side.

    Args:
        robot: The robot's step and turn.
        place: Where it is stuck, (x, y) in metres in the episode frame.
        length_m: The escape ends this far from `place`.
        failed_yaws: Headings in which it has already pushed in vain.
    """

    def __init__(self, robot: Robot, place: np.ndarray, length_m: float, failed_yaws: Sequence[float]) -> None:
        self._robot = robot
        self._place = place.copy()
        self._length_m = length_m
        self._failed_yaws = list(failed_yaws)
        self._legs = 0
        self._heading = 0.0
        self._turn = LEFT
        self._turns_left = 0
        self._pushes_left = 0

    def act(
        self,
        costmap: Costmap,
        row: int,
        pose: np.ndarray,
        waypoint_yaw: float,
        push_failed: bool,
        rng: np.random.Generator,
    ) -> int | None:
        """Return the next action, or None once the robot is clear or has used up its legs.

        Of equally open headings, a leg takes the nearest to `waypoint_yaw`, where the planner now wants to go. That
        leads round the bends of a nook, which straight lines alone cannot find.
        """
        if math.dist(pose[:2], self._place) >= self._length_m:
            return None
        if push_failed and self._legs:
            self._failed_yaws.append(pose[2])
            self._pushes_left = 0
        if not self._pushes_left:
            if self._legs == _MAX_LEGS:
                return None
            self._begin_leg(costmap, row, pose, waypoint_yaw, rng)
        if self._turns_left and not self._has_turned_enough(pose[2]):
            self._turns_left -= 1
            return self._turn
        self._turns_left = 0
        self._pushes_left -= 1
        return FORWARD

    def _has_turned_enough(self, yaw: float) -> bool:
        """Wheels that slip can overshoot the heading, and the robot must not turn back for that."""
        error = float(wrap(np.array(self._heading - yaw)))
        remaining = error if self._turn == LEFT else -error
        return -math.pi / 2 < remaining < self._robot.turn_rad / 2

    def _begin_leg(
        self, costmap: Costmap, row: int, pose: np.ndarray, waypoint_yaw: float, rng: np.random.Generator
    ) -> None:
        """Choose the heading, of those that whole turns give, which is likely to lead furthest from the place."""
        most_turns = int(math.pi / self._robot.turn_rad + 1e-6)
        turns = np.arange(-most_turns, most_turns + 1)
        headings = pose[2] + turns * self._robot.turn_rad
        directions = np.column_stack([np.cos(headings), np.sin(headings)])
        open_m = expected_drive_m(costmap, row, pose[:2], directions, self._length_m)
        ends = pose[:2] + open_m[:, None] * directions

        scores = np.minimum(np.linalg.norm(ends - self._place, axis=1) / self._length_m, 1)
        scores -= _ABOUT_TURN_COST * np.abs(turns) / most_turns
        scores -= _AWAY_FROM_WAYPOINT_COST * np.abs(wrap(headings - waypoint_yaw)) / math.pi
        scores -= _RANDOM_COST * rng.random(len(headings))  # so that a second try differs from the first
        for failed_yaw in self._failed_yaws:
            scores -= np.maximum(np.cos(headings - failed_yaw), 0)

        best = int(scores.argmax())
        self._legs += 1
        self._heading = headings[best]
        self._turn = LEFT if turns[best] > 0 else RIGHT
        self._turns_left = 2 * abs(turns[best])  # spare turns are for wheels that slip
        self._pushes_left = max(round(open_m[best] / self._robot.forward_m), 1)


def expected_drive_m(
    costmap: Costmap, row: int, start: np.ndarray, directions: np.ndarray, limit_m: float
) -> np.ndarray:
    """Return how far a robot at `start` can expect to drive along each unit vector of `directions` [n, (x, y)]."""
    distances_m = np.arange(1, math.ceil(limit_m / costmap.cell_m) + 1) * costmap.cell_m
    points = start + distances_m[:, None] * directions[:, None]
    cells = costmap.cells_at(row, points)
    kinds = {
        1.0: (cells[TRAIL] > 0) & (cells[PENALTY] < SQUEEZE),
        _PASS_BLOCKED: cells[PENALTY] == BLOCKED,
        _PASS_UNKNOWN: cells[SEEN] == UNKNOWN,
        _PASS_NARROW: cells[PENALTY] >= SQUEEZE,
        _PASS_NEAR_WALL: cells[PENALTY] > 0,
    }
    chances = np.select(list(kinds.values()), list(kinds), default=1.0)
    return chances.cumprod(axis=1).sum(axis=1) * costmap.cell_m
