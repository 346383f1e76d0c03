"""The Kalman filter that weighs the odometry against scan matching, and learns the odometry's bias and noise.

The filter's state is the pose (x, y, yaw), followed by three biases: of a translation, of a rotation, and the veer of
unequal wheels. Where a scan leaves a direction unobservable, the odometry decides, and by then it is free of the bias
that better views have revealed.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from mapper.frames import YAW, X, Y
from mapper.pose.slam.alignment import Alignment

# The biases. The first two are also the kinds of motion, which index the pairs of constants below.
_TRANSLATION, _ROTATION, _VEER = range(3)
_POSE = slice(0, 3)
_BIASES = slice(3, 6)
_TRANSLATION_BIAS, _ROTATION_BIAS, _VEER_BIAS = range(3, 6)
_IDENTITY = np.eye(6)

# The white noise that the odometry is first assumed to have in one step, and the least, in metres and radians.
_STEP_SIGMAS = (0.012, 0.006)
_MIN_SIGMAS = (0.008, 0.005)
# The noise is estimated from the corrections of about this many steps.
_NOISE_MEMORY_STEPS = 30
# How large the biases may be before anything is known about them, in metres, radians and radians per metre.
_BIAS_SIGMAS = (0.03, 0.02, 0.01)
# How much the bias may drift in one step, as a share of those.
_BIAS_DRIFT_SHARE = 0.001
# The direction of a move is fully trusted once the move is this many times larger than the white noise.
_TRUSTED_MOVE_SIGMAS = 4
# A move reveals nothing of the translation's bias up to the first length ahead, and all of it from the second on.
_REVEALING_MOVES_M = (0.06, 0.12)
# The map drifts along with the robot, so the pose is never far off relative to the walls nearby.
_MAX_POSE_SIGMA = 0.05
# From this squared Mahalanobis distance on, the wheels have slipped, and the error says little about their bias.
_OUTLIER_CHI_SQUARED = 12.0
# If the cosine between a move and an unobservable direction is larger, the scan says nothing about the move's length.
_MAX_UNOBSERVABLE_COSINE = 0.7


class Belief(NamedTuple):
    """The filter's state. Its arrays are never changed in place.

    Attributes:
        pose: The pose (x, y, yaw).
        biases: By how much the odometry overstates each step's translation in metres, its rotation in radians, and the
            turn to the left in radians for each metre ahead.
        covariance: The covariance [6, 6] of the pose and the biases.
        noise_variances: The estimated white noise of one step, in m² along each axis and in rad².
        bias_jacobian: How the pose depends on the biases [3, 3], through all the moves that no scan has checked.
        hindsight: The change of (x, y, yaw) that would come of applying the present biases to all those moves.
    """

    pose: np.ndarray
    biases: np.ndarray
    covariance: np.ndarray
    noise_variances: tuple[float, float]
    bias_jacobian: np.ndarray
    hindsight: np.ndarray


class Prediction(NamedTuple):
    """The belief after a move and before its scan.

    Attributes:
        belief: The filter's state.
        information: The inverse [3, 3] of the pose's covariance.
        direction: The direction (x, y) of the move.
        bias_jacobian: How this move depends on the biases [3, 3].
    """

    belief: Belief
    information: np.ndarray
    direction: np.ndarray
    bias_jacobian: np.ndarray


def first_belief() -> Belief:
    """Return the belief at the first pose, which defines the frame and so has no uncertainty."""
    covariance = np.diag(np.square([0, 0, 0, *_BIAS_SIGMAS]))
    noise_variances = (_STEP_SIGMAS[_TRANSLATION] ** 2, _STEP_SIGMAS[_ROTATION] ** 2)
    return Belief(
        pose=np.zeros(3),
        biases=np.zeros(3),
        covariance=covariance,
        noise_variances=noise_variances,
        bias_jacobian=np.zeros((3, 3)),
        hindsight=np.zeros(3),
    )


def first_calibrated_belief(calibrated: Belief) -> Belief:
    """Return the belief at the first pose of a robot whose biases are known to be those of `calibrated`."""
    return first_belief()._replace(biases=calibrated.biases, covariance=np.zeros_like(calibrated.covariance))


def with_biases_of(belief: Belief, calibrated: Belief) -> Belief:
    """Return a belief with the biases of `calibrated`, and with its doubt about them."""
    covariance = block_diag(belief.covariance[_POSE, _POSE], calibrated.covariance[_BIASES, _BIASES])
    return belief._replace(biases=calibrated.biases, covariance=covariance, hindsight=np.zeros(3))


def predict(belief: Belief, move: np.ndarray) -> Prediction:
    """Return the belief after a move (x, y, yaw) that the odometry reports, relative to the pose before it."""
    x, y, yaw = belief.pose.tolist()
    heading = yaw + math.atan2(move[Y], move[X])
    direction_x, direction_y = math.cos(heading), math.sin(heading)
    turn_sign = math.copysign(1, move[YAW])
    length_m, _, translation_variance = _model_step(belief, _TRANSLATION, math.hypot(move[X], move[Y]))
    turn, rotation_trust, rotation_variance = _model_step(belief, _ROTATION, abs(move[YAW]))
    veer = belief.biases[_VEER] * move[X]
    pose = np.array([x + direction_x * length_m, y + direction_y * length_m, yaw + turn_sign * turn - veer])

    # The bias is learned along the robot's own axis, and from long moves only. The noise of a move also turns its
    # reported direction, along which every move therefore seems too long, and a short one most of all.
    shortest_m, full_m = _REVEALING_MOVES_M
    revealed_share = min(max((abs(move[X]) - shortest_m) / (full_m - shortest_m), 0.0), 1.0)
    ahead_share = math.copysign(revealed_share, move[X])
    translation_variance += (1 - revealed_share) * belief.covariance[_TRANSLATION_BIAS, _TRANSLATION_BIAS]

    jacobian = _IDENTITY.copy()
    jacobian[X, YAW] = -direction_y * length_m
    jacobian[Y, YAW] = direction_x * length_m
    jacobian[X, _TRANSLATION_BIAS] = -math.cos(yaw) * ahead_share
    jacobian[Y, _TRANSLATION_BIAS] = -math.sin(yaw) * ahead_share
    jacobian[YAW, _ROTATION_BIAS] = -turn_sign * rotation_trust
    jacobian[YAW, _VEER_BIAS] = -move[X]
    # Scale down each axis whose standard deviation exceeds the limit. That of a bias never does.
    jacobian /= np.maximum(np.sqrt(belief.covariance.diagonal()) / _MAX_POSE_SIGMA, 1.0)

    bias_variances = [(_BIAS_DRIFT_SHARE * sigma) ** 2 for sigma in _BIAS_SIGMAS]
    process_noise = _IDENTITY * [translation_variance, translation_variance, rotation_variance, *bias_variances]
    covariance = jacobian @ belief.covariance @ jacobian.T + process_noise
    return Prediction(
        belief=belief._replace(pose=pose, covariance=covariance),
        information=np.linalg.inv(covariance[_POSE, _POSE]),
        direction=np.array([direction_x, direction_y]),
        bias_jacobian=jacobian[_POSE, _BIASES],
    )


def correct(prediction: Prediction, alignment: Alignment) -> Belief:
    """Return the belief after a scan has been aligned with the map."""
    predicted, prior_information, direction, move_jacobian = prediction
    covariance = predicted.covariance.copy()
    innovation = alignment.pose - predicted.pose
    if innovation @ prior_information @ innovation > _OUTLIER_CHI_SQUARED:
        covariance[_POSE, _POSE] += np.diag(innovation**2)
    information = alignment.information
    # This is the gain in information form, which allows a measurement that says nothing in some directions.
    gain = covariance[:, _POSE] @ np.linalg.inv(_IDENTITY[_POSE, _POSE] + information @ covariance[_POSE, _POSE])
    # The gain must not move the pose in an unobservable direction. Otherwise a slight slant would let the filter
    # explain a sideways error by a large one along the corridor.
    gain[_POSE] -= alignment.unobservable @ gain[_POSE]
    if direction @ alignment.unobservable[:YAW, :YAW] @ direction > _MAX_UNOBSERVABLE_COSINE**2:
        gain[_TRANSLATION_BIAS] = 0
    shift = gain @ (alignment.gradient + information @ innovation)

    # This is the Joseph form, which holds for any gain and not only the optimal one.
    weighted_gain = gain @ information
    kept = _IDENTITY.copy()
    kept[:, _POSE] -= weighted_gain
    covariance = kept @ covariance @ kept.T + weighted_gain @ gain.T

    # If the odometry's noise is as assumed, the squared shift is on average what the variance has shrunk by.
    excess = (shift**2 - (predicted.covariance - covariance).diagonal()) / _NOISE_MEMORY_STEPS
    translation_variance, rotation_variance = predicted.noise_variances
    translation_variance = max(translation_variance + (excess[X] + excess[Y]) / 2, _MIN_SIGMAS[_TRANSLATION] ** 2)
    rotation_variance = max(rotation_variance + excess[YAW], _MIN_SIGMAS[_ROTATION] ** 2)

    # The next wall that fixes an unobservable direction will be drawn from this pose, and so will share its error. If
    # the filter kept that error in mind, it would take the first match with that wall for a check of the whole way.
    observable = _IDENTITY.copy()
    observable[_POSE, _POSE] -= alignment.unobservable
    covariance = observable @ covariance @ observable.T
    bias_jacobian = predicted.bias_jacobian + alignment.unobservable @ move_jacobian
    return Belief(
        pose=predicted.pose + shift[_POSE],
        biases=predicted.biases + shift[_BIASES],
        covariance=covariance,
        noise_variances=(translation_variance, rotation_variance),
        bias_jacobian=bias_jacobian,
        hindsight=predicted.hindsight + bias_jacobian @ shift[_BIASES],
    )


def _model_step(belief: Belief, kind: int, size: float) -> tuple[float, float, float]:
    """Return the size of a translation or a rotation without its bias, the trust in its direction, and its variance."""
    # The jitter of a robot that stands still is no move, and has no bias to take off.
    bias_share = min(size / _STEP_SIGMAS[kind], 1.0) ** 2
    unbiased_size = max(size - bias_share * belief.biases[kind], 0.0)
    # The direction of a very small move is mostly noise, and so is the direction in which it was biased.
    trust = min(size / (_TRUSTED_MOVE_SIGMAS * _STEP_SIGMAS[kind]), 1.0)
    white_variance = belief.noise_variances[kind]
    return unbiased_size, trust, white_variance + ((1 - trust) * _BIAS_SIGMAS[kind]) ** 2
