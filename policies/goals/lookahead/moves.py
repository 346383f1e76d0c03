"""The moves that the search chooses among. A move is some turns to one side, followed by some steps ahead."""

from __future__ import annotations

import math

import numpy as np

from mapper.robot import FORWARD, LEFT, RIGHT, Robot

#: A move's `turns` are positive to the left. Its `cost` is in units of a move straight ahead.
MOVE = np.dtype([("turns", np.int64), ("forwards", np.int64), ("cost", np.float64)])

# A robot with finer actions repeats them, or the horizon would hold too little.
_NOMINAL_DRIVE_M = 0.25
_NOMINAL_TURN_RAD = math.radians(10)
# Where distance counts, a move may begin with a turn by any of these angles.
_FREE_TURNS_DEG = (0, 15, 30, 50, 80, 120, 180)
_ABOUT_TURN_COST = 0.3  # a little, so that the robot does not turn for nothing


def moves_for_steps(robot: Robot) -> np.ndarray:
    """Return the `MOVE` records that all take equally many steps: ahead, to the left and to the right."""
    repeats = max(round(min(_NOMINAL_DRIVE_M / robot.forward_m, _NOMINAL_TURN_RAD / robot.turn_rad)), 1)
    return np.array([(0, repeats, 1.0), (repeats, 0, 1.0), (-repeats, 0, 1.0)], MOVE)


def moves_for_distance(robot: Robot) -> np.ndarray:
    """Return the `MOVE` records that all drive equally far, each in another direction."""
    forwards = max(round(_NOMINAL_DRIVE_M / robot.forward_m), 1)
    left_turns = {math.ceil(round(angle_deg / robot.turn_deg, 1)) for angle_deg in _FREE_TURNS_DEG}
    all_turns = sorted(left_turns | {-turns for turns in left_turns}, key=lambda turns: (abs(turns), turns))
    return np.array(
        [(turns, forwards, 1 + _ABOUT_TURN_COST * abs(turns) * robot.turn_rad / math.pi) for turns in all_turns], MOVE
    )


def actions_of(moves: np.ndarray) -> list[int]:
    """Return the robot's actions that make up a sequence of `MOVE` records."""
    actions = []
    for turns, forwards, _ in moves.tolist():
        actions += [LEFT if turns > 0 else RIGHT] * abs(turns) + [FORWARD] * forwards
    return actions
