"""Telling a robot that carries out the agent's actions from one that another controller drives.

The agent learns of glass from forward steps that fail, and notices that it is stuck from actions that lead nowhere.
Both would mislead it about a robot that follows `agent.path` at a pace of its own. So each move is set against the
action before it. Turns settle the matter, because nothing stops a disc from turning.
"""

from __future__ import annotations

import math

import numpy as np

from mapper.frames import relative
from mapper.grid.contact import push_failed
from mapper.robot import FORWARD, LEFT, STOP, Robot

# An action counts as carried out if the robot makes between these shares of it. Wheels that slip stay well within them.
_MIN_SHARE = 0.4
_MAX_SHARE = 1.8
_STILL_SHARE = 0.05  # of a step and of a turn; a smaller move is noise
_SURPRISES_TO_HAND_OVER = 2
_TURNS_TO_TAKE_OVER = 3
_STILL_STEPS = 0.1  # a call without any motion counts as this many steps, so that no goal stands for ever


class DriverMonitor:
    """Works out who drives one robot, from how it moves between two observations.

    Args:
        robot: The robot's step and turn.

    Attributes:
        follows_actions: False while another controller is taken to be driving.
        carried_out: Whether the latest move was the robot's attempt at the last action.
        stood_still: Whether the latest move was none at all.
        steps: How many of the agent's steps and turns the latest move is worth.
    """

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self.follows_actions = True
        self.carried_out = True
        self.stood_still = False
        self.steps = 0.0
        self._odometry: np.ndarray | None = None
        self._surprises = 0
        self._turns_made = 0
        self._was_stopped_short = False

    def update(self, action: int, odometry: np.ndarray) -> None:
        """Judge the move to a new `odometry` (x, y, yaw), before which the agent had asked for `action`."""
        last_odometry = odometry if self._odometry is None else self._odometry
        self._odometry = odometry.copy()
        ahead_m, left_m, turn_rad = relative(last_odometry, odometry).tolist()
        ahead = ahead_m / self._robot.forward_m
        driven = math.hypot(ahead_m, left_m) / self._robot.forward_m
        turned_left = math.remainder(turn_rad, 2 * math.pi) / self._robot.turn_rad
        self.stood_still = max(driven, abs(turned_left)) < _STILL_SHARE
        self.steps = _STILL_STEPS if self.stood_still else driven + abs(turned_left)
        if action == STOP:
            return

        is_short = action == FORWARD and bool(push_failed(np.array(driven), 1.0))
        if action == FORWARD:
            # What has stopped a robot once may deflect it to the side, but does not let it creep straight on.
            creeps = is_short and self._was_stopped_short and ahead > max(_STILL_SHARE, driven / 2)
            fits = driven < _MAX_SHARE and abs(turned_left) < 1 and not creeps
        else:
            turned = turned_left if action == LEFT else -turned_left
            fits = _MIN_SHARE < turned < _MAX_SHARE and driven < _MIN_SHARE
        self._was_stopped_short = is_short

        if not fits:
            self._surprises += 1
            self._turns_made = 0
        elif action != FORWARD:
            self._surprises = 0
            self._turns_made += 1
        if self._surprises >= _SURPRISES_TO_HAND_OVER:
            self.follows_actions = False
        elif self._turns_made >= _TURNS_TO_TAKE_OVER:
            self.follows_actions = True
        self.carried_out = fits and self.follows_actions
