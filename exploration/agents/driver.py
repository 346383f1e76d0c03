"""Telling a robot that carries out the agent's actions from one that another controller drives.

The agent learns of glass from forward steps that fail, and notices that it is stuck from actions that lead nowhere.
Both would mislead it about a robot that follows `agent.path` at a pace of its own. So each move is set against the
action before it. A real robot's turn is often off by half, so no single move settles the matter. Doubt adds up with the
moves that do not fit, and falls with those that do.
"""

from __future__ import annotations

import math
from enum import IntEnum

import numpy as np

from mapper.frames import relative
from mapper.grid.contact import push_failed
from mapper.robot import FORWARD, LEFT, STOP, Robot

_DOUBT_TO_HAND_OVER = 6
# Slipping wheels stay within these errors, which are three deviations of a LoCoBot's.
_MAX_SLIP_M = 0.2
_MAX_STEP_ERROR_M = 0.4
_MAX_TURN_ERROR_RAD = 0.65
_FEEBLE_TURN_SHARE = 0.25
_STILL_SHARE = 0.05  # of a step and of a turn; a smaller move is noise
_CREEP_TOLERANCE = 0.3  # short steps are alike if they differ by less than this share of their length
_STILL_STEPS = 0.1  # a call without any motion counts as this many steps, so that no goal stands for ever


class _Fit(IntEnum):
    """How well a move fits the action before it. The value is what that adds to the doubt."""

    GOOD = -2
    UNCLEAR = 0
    POOR = 1
    IMPOSSIBLE = 3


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
        self._doubt = 0
        self._last_odometry: np.ndarray | None = None
        self._last_action = STOP
        self._last_step_m = np.zeros(2)

    def update(self, action: int, odometry: np.ndarray) -> None:
        """Judge the move to a new `odometry` (x, y, yaw), before which the agent had asked for `action`."""
        move = relative(odometry if self._last_odometry is None else self._last_odometry, odometry)
        self._last_odometry = odometry.copy()
        step_m = move[:2]
        turn_rad = math.remainder(move[2], 2 * math.pi)
        num_steps = math.hypot(*step_m) / self._robot.forward_m
        num_turns = abs(turn_rad) / self._robot.turn_rad
        self.stood_still = max(num_steps, num_turns) < _STILL_SHARE
        self.steps = _STILL_STEPS if self.stood_still else num_steps + num_turns
        if action == STOP:
            return

        if action == FORWARD:
            fit = self._fit_of_step(step_m, turn_rad)
            self._last_step_m = step_m
        else:
            fit = self._fit_of_turn(step_m, turn_rad if action == LEFT else -turn_rad)
        # Another controller may well do the same as the agent for a while. It does not switch at the same moments.
        if fit == _Fit.GOOD and not self.follows_actions and action == self._last_action:
            fit = _Fit.UNCLEAR
        self._last_action = action

        self._doubt = min(max(self._doubt + fit, 0), _DOUBT_TO_HAND_OVER)
        if self._doubt in (0, _DOUBT_TO_HAND_OVER):
            self.follows_actions = self._doubt == 0
        self.carried_out = self.follows_actions and fit != _Fit.IMPOSSIBLE

    def _fit_of_step(self, step_m: np.ndarray, turn_rad: float) -> _Fit:
        """Judge a move (ahead, left) and a turn that followed the action `FORWARD`."""
        forward_m = self._robot.forward_m
        ahead_m, left_m = step_m
        length_m = math.hypot(ahead_m, left_m)
        if length_m > forward_m + _MAX_STEP_ERROR_M or abs(turn_rad) > _MAX_TURN_ERROR_RAD:
            return _Fit.IMPOSSIBLE
        if not push_failed(np.array(length_m), forward_m):
            return _Fit.UNCLEAR
        # What stops a robot may deflect it to the side, but does not let it creep straight on at an even pace.
        tolerance_m = _CREEP_TOLERANCE * ahead_m
        is_like_last = math.dist(step_m, self._last_step_m) < tolerance_m
        creeps = ahead_m > _STILL_SHARE * forward_m and abs(left_m) < tolerance_m and is_like_last
        return _Fit.IMPOSSIBLE if creeps else _Fit.UNCLEAR

    def _fit_of_turn(self, step_m: np.ndarray, turn_rad: float) -> _Fit:
        """Judge a move (ahead, left) and a turn, which is positive in the direction that was asked for."""
        share = turn_rad / self._robot.turn_rad
        is_too_far = math.hypot(*step_m) > _MAX_SLIP_M or turn_rad > self._robot.turn_rad + _MAX_TURN_ERROR_RAD
        if self.stood_still or is_too_far or share < -_FEEBLE_TURN_SHARE:  # nothing stops a disc from turning
            return _Fit.IMPOSSIBLE
        return _Fit.POOR if share < _FEEBLE_TURN_SHARE else _Fit.GOOD
