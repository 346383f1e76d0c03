"""Odometry noise: how the motion that a robot reports differs from the motion that it made.

A bias is a pair (metres, radians). It is added to the distance and to the angle of every step that has one.
"""

from __future__ import annotations

import numpy as np

# The published bias of a LoCoBot's odometry, and the deviation of the noise on it.
_LOCOBOT_BIAS = np.array([0.025, 0.0157])
_LOCOBOT_SIGMA = 1e-3
# Rough odometry has a bias of up to this many times a LoCoBot's, of either sign, and white noise on (x, y, yaw).
_MAX_ROUGH_BIAS_FACTOR = 2
_ROUGH_SIGMAS = (0.01, 0.01, 0.005)
# A distance or an angle below this is no motion, and gets no bias.
_MIN_MOTION = 1e-9


def sample_bias(is_rough: bool, rng: np.random.Generator) -> np.ndarray:
    """Return the bias (metres, radians) of one episode."""
    if is_rough:
        return _LOCOBOT_BIAS * rng.uniform(-_MAX_ROUGH_BIAS_FACTOR, _MAX_ROUGH_BIAS_FACTOR, 2)
    return _LOCOBOT_BIAS


def measure_motions(
    motions: np.ndarray, biases: np.ndarray, normals: np.ndarray, scale: float, is_rough: bool
) -> np.ndarray:
    """Return the motions that odometry reports for some true ones.

    Args:
        motions: The true motions, [n, (x, y, yaw)], each in the frame of the pose that it started from.
        biases: The bias of each robot's episode, [n, (metres, radians)].
        normals: Draws from a standard normal distribution, [n, 3].
        scale: A factor on all errors.
        is_rough: Whether there is white noise on the whole motion, rather than a little noise on the bias.

    Returns:
        The reported motions, [n, (x, y, yaw)], in the same frames.
    """
    errors = biases if is_rough else biases + _LOCOBOT_SIGMA * normals[:, :2]
    distances_m = np.hypot(motions[:, 0], motions[:, 1])
    angles_rad = np.abs(motions[:, 2])
    sizes = np.column_stack([distances_m, angles_rad])
    reported_sizes = np.maximum(sizes + scale * errors, 0)
    factors = np.divide(reported_sizes, sizes, out=np.zeros_like(sizes), where=sizes > _MIN_MOTION)
    reported = motions * factors[:, [0, 0, 1]]  # the distance's factor for x and y, and the angle's for yaw
    if is_rough:
        reported += scale * normals * _ROUGH_SIGMAS
    return reported
