"""Sequences of actions that come with a goal, and that the robot carries out in place of its local policy's.

A sequence is broken off as soon as the robot is not where it should be, or the map shows that its next step is unsafe.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from mapper.grid.occupancy import FREE
from mapper.robot import FORWARD, Robot
from policies.planning.costmap import Costmap
from policies.planning.layers import PENALTY, SEEN, SQUEEZE
from policies.planning.planner import Plans, Waypoints

# A robot is off course once its pose differs from the expected one by more than these shares of an action.
_MAX_OFFSET_STEPS = 0.6
_MAX_OFFSET_TURNS = 0.9


class ActionSequence:
    """Some actions, and how far a robot has got with them.

    Args:
        robot: The robot's motion model.
        pose: The pose (x, y, yaw) before the first action, in the episode frame.
        actions: The actions of `mapper.robot`.
        steps_per_point: The number of steps ahead from one point of the goal's path to the next.

    Attributes:
        actions: The actions.
        poses: The expected poses [action + 1, (x, y, yaw)], before each action and after the last.
        num_taken: How many of the actions have been taken.
    """

    def __init__(self, robot: Robot, pose: np.ndarray, actions: Sequence[int], steps_per_point: int = 1) -> None:
        self._robot = robot
        self._steps_per_point = steps_per_point
        self.actions = list(actions)
        self.poses: list[list[float]] = robot.poses_along(pose, np.array(actions)).tolist()
        self.num_taken = 0

    @property
    def next_point(self) -> int:
        """The index of the next point of the goal's path."""
        return self.actions[: self.num_taken].count(FORWARD) // self._steps_per_point + 1

    def can_go_on(self, costmap: Costmap, row: int, pose: np.ndarray) -> bool:
        """Return whether an action is left, the robot is on course, and any step ahead ends where it fits."""
        if self.num_taken == len(self.actions):
            return False
        x_m, y_m, yaw = pose.tolist()
        expected_x_m, expected_y_m, expected_yaw = self.poses[self.num_taken]
        if math.hypot(x_m - expected_x_m, y_m - expected_y_m) > _MAX_OFFSET_STEPS * self._robot.forward_m:
            return False
        if abs(math.remainder(yaw - expected_yaw, math.tau)) > _MAX_OFFSET_TURNS * self._robot.turn_rad:
            return False
        if self.actions[self.num_taken] != FORWARD:
            return True
        next_x_m, next_y_m, _ = self.poses[self.num_taken + 1]
        ahead = np.array([x_m + next_x_m - expected_x_m, y_m + next_y_m - expected_y_m])
        layers = costmap.layers[row]
        y, x = divmod(costmap.index_of(row, ahead), layers.shape[2])
        return bool(layers[SEEN, y, x] == FREE and layers[PENALTY, y, x] < SQUEEZE)


class ActionSequences:
    """The sequences that the robots of a batch are carrying out."""

    def __init__(self) -> None:
        self._by_row: dict[int, ActionSequence] = {}

    def start(self, rows: np.ndarray, sequences: Sequence[ActionSequence | None] | None = None) -> None:
        """Give each of `rows` its entry of `sequences`. With None, a robot is left to its local policy."""
        for row, sequence in zip(rows.tolist(), sequences or [None] * len(rows)):
            if sequence is None:
                self._by_row.pop(row, None)
            else:
                self._by_row[row] = sequence

    def ended(self, costmap: Costmap, poses: np.ndarray, rows: np.ndarray) -> list[int]:
        """Return those of `rows` that have a sequence and cannot go on with it."""
        return [row for row, sequence in self._of(rows) if not sequence.can_go_on(costmap, row, poses[row])]

    def without(self, rows: np.ndarray) -> np.ndarray:
        """Return those of `rows` that have no sequence."""
        if not self._by_row:
            return rows
        return np.array([row for row in rows.tolist() if row not in self._by_row], np.int64)

    def aim(self, waypoints: Waypoints, plans: Plans, poses: np.ndarray, rows: np.ndarray) -> Waypoints:
        """Aim those of `rows` that have a sequence at the next points of their paths, and return the new waypoints."""
        if not self._by_row:
            return waypoints
        points = waypoints.points.copy()
        for row, sequence in self._of(rows):
            path = plans.paths[row]
            plans.aims[row] = aim = min(sequence.next_point, len(path) - 1)
            points[row] = path[aim]
        return Waypoints.seen_from(poses, points)

    def take_actions(self, actions: np.ndarray, rows: np.ndarray) -> None:
        """Write the next action of those of `rows` that have a sequence into `actions` [robot]."""
        for row, sequence in self._of(rows):
            actions[row] = sequence.actions[sequence.num_taken]
            sequence.num_taken += 1

    def _of(self, rows: np.ndarray) -> list[tuple[int, ActionSequence]]:
        if not self._by_row:
            return []
        return [(row, self._by_row[row]) for row in rows.tolist() if row in self._by_row]
