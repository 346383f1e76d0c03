"""Actuation noise: by how much a LoCoBot misses the motion that it was told to make, as measured for PyRobot."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapper.robot import FORWARD, RIGHT, Robot

# The components of an error.
_AHEAD = 0
_YAW = 2

_MAX_DEVIATIONS = 3
# An error cancels at most this share of the commanded motion, so that the robot never moves the wrong way.
_MAX_SHORTFALL = 0.95
# PyRobot measures sideways errors to the right, and errors of yaw in the direction of the turn.
_TO_ROBOT_FRAME = (1, -1, 1)
_TO_ROBOT_FRAME_TURNING_RIGHT = (1, -1, -1)


class ErrorDistribution(NamedTuple):
    """Independent Gaussians over the error of one action, each as (metres ahead, metres to the right, radians)."""

    means: tuple[float, float, float]
    variances: tuple[float, float, float]


class Controller(NamedTuple):
    """The errors that a controller makes in a forward step, and in a turn."""

    forward: ErrorDistribution
    turn: ErrorDistribution


#: PyRobot's controllers, by the name that `Noise.controller` gives.
CONTROLLERS = {
    "ILQR": Controller(
        forward=ErrorDistribution(means=(0.014, 0.009, 0.008), variances=(0.006, 0.005, 0.004)),
        turn=ErrorDistribution(means=(0.003, 0.003, 0.023), variances=(0.002, 0.003, 0.012)),
    ),
    "Proportional": Controller(
        forward=ErrorDistribution(means=(0.017, 0.042, 0.031), variances=(0.007, 0.023, 0.026)),
        turn=ErrorDistribution(means=(0.001, 0.005, 0.043), variances=(0.001, 0.004, 0.017)),
    ),
    "Movebase": Controller(
        forward=ErrorDistribution(means=(0.074, 0.036, 0.189), variances=(0.019, 0.033, 0.038)),
        turn=ErrorDistribution(means=(0.002, 0.003, 0.219), variances=(0.0, 0.002, 0.019)),
    ),
}


def sample_slip(action: int, robot: Robot, controller: Controller, rng: np.random.Generator) -> np.ndarray:
    """Return the error (metres ahead, metres left, radians) of one `FORWARD`, `LEFT` or `RIGHT` action.

    It comes from a truncated Gaussian, by rejection sampling.
    """
    if action == FORWARD:
        distribution = controller.forward
        commanded_axis = _AHEAD
        commanded = robot.forward_m
    else:
        distribution = controller.turn
        commanded_axis = _YAW
        commanded = robot.turn_rad
    while True:
        deviations = rng.standard_normal(3)
        error = distribution.means + deviations * np.sqrt(distribution.variances)
        if np.abs(deviations).max() <= _MAX_DEVIATIONS and error[commanded_axis] >= -_MAX_SHORTFALL * commanded:
            return error * (_TO_ROBOT_FRAME_TURNING_RIGHT if action == RIGHT else _TO_ROBOT_FRAME)
