"""Scan matching against the robot's own map of the walls, inside a Kalman filter that learns the odometry's bias.

A bare corridor says nothing about the position along it, and neither does a flat wall. Such unobservable directions are
detected and left to the odometry, which by then is free of the bias that better views have revealed.

The filter's state is the pose (x, y, yaw), followed by the biases of a translation and of a rotation.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mapper.frames import YAW, X, Y, wrap
from mapper.kernels import Ragged, kernel, parallel_for
from mapper.pose.linear_algebra import matrix_product, matrix_times_vector, padded_dot, symmetric_eigen
from mapper.pose.surfels import LEVER_ARM_M, compare_scan, insert_scan, new_surfel_table

# The two kinds of motion, which index a robot's biases and the pairs of constants below.
_TRANSLATION, _ROTATION = range(2)
_POSE_SIZE = 3
_TRANSLATION_BIAS = _POSE_SIZE + _TRANSLATION
_ROTATION_BIAS = _POSE_SIZE + _ROTATION
_STATE_SIZE = 5

# The odometry's white noise in one step, in metres and radians.
_STEP_SIGMAS = (0.012, 0.006)
# How large a step's bias may be before anything is known about it, in metres and radians.
_BIAS_SIGMAS = (0.03, 0.02)
# How much the bias may drift in one step, as a share of those.
_BIAS_DRIFT_SHARE = 0.005
# The direction of a move is fully trusted once the move is this many times larger than the white noise.
_TRUSTED_MOVE_SIGMAS = 4
# The map drifts along with the robot, so the pose is never far off relative to the walls nearby.
_MAX_POSE_SIGMA = 0.05

_ITERATIONS = 4
# A direction is observable if it has this much information, and if the scan's own normals confirm this share of it.
_MIN_INFORMATION = 30.0
_MIN_CONFIRMED_SHARE = 0.5
# If the cosine between a move and an unobservable direction is larger, the scan says nothing about the move's length.
_MAX_UNOBSERVABLE_COSINE = 0.7


class ScanMatcher:
    """The scan matching state of a batch of robots: each one's map of the walls, and its Kalman filter.

    Args:
        rows: The number of robots in the batch.

    Attributes:
        biases: By how much the odometry overstates each step, [batch, (translation in metres, rotation in radians)].
    """

    def __init__(self, rows: int) -> None:
        self.biases = np.zeros((rows, 2))
        self._surfel_tables = Ragged(rows, new_surfel_table(side_cells=0))
        self._covariances = np.zeros((rows, _STATE_SIZE, _STATE_SIZE))
        # Surfels are stored relative to the first position, since float32 is too coarse for an odometry frame whose
        # origin is kilometres away.
        self._origins = np.zeros((rows, _POSE_SIZE))

    def begin(self, rows: np.ndarray, poses: np.ndarray) -> None:
        """Start a new episode for `rows`, whose robots are at their `poses` [batch, 3]."""
        for row in rows:
            self._surfel_tables[row] = new_surfel_table()
        self.biases[rows] = 0
        # The first pose defines the frame, so it has no uncertainty.
        self._covariances[rows] = np.diag(np.square([0, 0, 0, _BIAS_SIGMAS[_TRANSLATION], _BIAS_SIGMAS[_ROTATION]]))
        self._origins[rows, :YAW] = poses[rows, :YAW]

    def track(self, poses: np.ndarray, moves: np.ndarray, scans: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Apply one move, correct it by the scan, and add that scan to the map of the walls.

        Args:
            poses: The poses [batch, 3] before the move, in the episode frame.
            moves: The moves [batch, 3] according to the odometry, relative to those poses.
            scans: The scans [batch, point, field] after the move.
            rows: The rows of the batch to work on.

        Returns:
            The poses [batch, 3] after the move.
        """
        local_poses = poses - self._origins
        tables = self._surfel_tables.packed
        parallel_for(_track, rows, tables, local_poses, self.biases, self._covariances, moves, scans)
        local_poses[:, YAW] = wrap(local_poses[:, YAW])
        return local_poses + self._origins


@kernel
def _track(
    rows: np.ndarray,
    tables: Sequence[np.ndarray],
    poses: np.ndarray,
    biases: np.ndarray,
    covariances: np.ndarray,
    moves: np.ndarray,
    scans: np.ndarray,
) -> None:
    """Run one step of each robot's filter, which changes its pose, bias, covariance and table in place."""
    for row in rows:
        pose = poses[row]
        if moves[row].any():
            move_direction = _predict(pose, biases[row], covariances[row], moves[row])
            _correct(pose, biases[row], covariances[row], move_direction, tables[row], scans[row])
        insert_scan(tables[row], scans[row], pose)


@kernel
def _predict(pose: np.ndarray, bias: np.ndarray, covariance: np.ndarray, move: np.ndarray) -> np.ndarray:
    """Apply a move, less its bias, to the pose and the covariance. Return its direction (x, y) in the table's frame."""
    length_m = np.hypot(move[X], move[Y])
    turn = abs(move[YAW])
    turn_sign = np.sign(move[YAW])
    cos, sin = np.cos(pose[YAW]), np.sin(pose[YAW])
    direction_x = (cos * move[X] - sin * move[Y]) / (length_m + 1e-9)
    direction_y = (sin * move[X] + cos * move[Y]) / (length_m + 1e-9)

    # The jitter of a robot that stands still is no move, and has no bias to take off.
    translation_bias_share = min(length_m / _STEP_SIGMAS[_TRANSLATION], 1.0) ** 2
    rotation_bias_share = min(turn / _STEP_SIGMAS[_ROTATION], 1.0) ** 2
    unbiased_length_m = max(length_m - translation_bias_share * bias[_TRANSLATION], 0.0)
    unbiased_turn = max(turn - rotation_bias_share * bias[_ROTATION], 0.0)
    pose[X] += direction_x * unbiased_length_m
    pose[Y] += direction_y * unbiased_length_m
    pose[YAW] += turn_sign * unbiased_turn

    # The direction of a very small move is mostly noise, and so is the direction in which it was biased.
    translation_trust = min(length_m / (_TRUSTED_MOVE_SIGMAS * _STEP_SIGMAS[_TRANSLATION]), 1.0)
    rotation_trust = min(turn / (_TRUSTED_MOVE_SIGMAS * _STEP_SIGMAS[_ROTATION]), 1.0)
    jacobian = np.eye(_STATE_SIZE)
    jacobian[X, YAW] = -direction_y * unbiased_length_m
    jacobian[Y, YAW] = direction_x * unbiased_length_m
    jacobian[X, _TRANSLATION_BIAS] = -direction_x * translation_trust
    jacobian[Y, _TRANSLATION_BIAS] = -direction_y * translation_trust
    jacobian[YAW, _ROTATION_BIAS] = -turn_sign * rotation_trust

    _limit_pose_uncertainty(covariance)
    covariance[:] = matrix_product(matrix_product(jacobian, covariance), jacobian.T.copy())
    covariance[X, X] += _step_variance(_TRANSLATION, translation_trust)
    covariance[Y, Y] += _step_variance(_TRANSLATION, translation_trust)
    covariance[YAW, YAW] += _step_variance(_ROTATION, rotation_trust)
    covariance[_TRANSLATION_BIAS, _TRANSLATION_BIAS] += (_BIAS_DRIFT_SHARE * _BIAS_SIGMAS[_TRANSLATION]) ** 2
    covariance[_ROTATION_BIAS, _ROTATION_BIAS] += (_BIAS_DRIFT_SHARE * _BIAS_SIGMAS[_ROTATION]) ** 2
    return np.array([direction_x, direction_y])


@kernel
def _limit_pose_uncertainty(covariance: np.ndarray) -> None:
    """Scale down each axis of the pose whose standard deviation exceeds _MAX_POSE_SIGMA."""
    for axis in range(_POSE_SIZE):
        excess = max(np.sqrt(covariance[axis, axis]) / _MAX_POSE_SIGMA, 1.0)
        for other_axis in range(_STATE_SIZE):
            covariance[axis, other_axis] /= excess
            covariance[other_axis, axis] /= excess


@kernel
def _step_variance(kind: int, trust: float) -> float:
    """Return the process noise of a translation or a rotation. The untrusted share of its bias counts as noise too."""
    return _STEP_SIGMAS[kind] ** 2 + ((1 - trust) * _BIAS_SIGMAS[kind]) ** 2


@kernel
def _correct(
    pose: np.ndarray,
    bias: np.ndarray,
    covariance: np.ndarray,
    move_direction: np.ndarray,
    table: np.ndarray,
    scan: np.ndarray,
) -> None:
    """Run an iterated Kalman update, with one scalar measurement for each direction that the scan makes observable."""
    axis_scales = np.array([1.0, 1.0, LEVER_ARM_M])
    shift = np.zeros(_STATE_SIZE)
    posterior = covariance.copy()
    for iteration in range(_ITERATIONS):
        information, cross_information, gradient = compare_scan(table, scan, pose + shift[:_POSE_SIZE], iteration)
        eigenvalues, directions = symmetric_eigen(information)
        is_observable = _find_observable(eigenvalues, directions, cross_information)

        # Each iteration starts again from the prior, linearised at the last iteration's result.
        last_shift = shift
        shift = np.zeros(_STATE_SIZE)
        posterior = covariance.copy()
        for observable in np.flatnonzero(is_observable):
            measurement_row = directions[observable] * axis_scales
            cross_covariance = matrix_times_vector(posterior, measurement_row)
            innovation_variance = 1 / eigenvalues[observable] + padded_dot(measurement_row, cross_covariance)
            gain = cross_covariance / innovation_variance

            # The gain must not move the pose in an unobservable direction. Otherwise a slight slant would let the
            # filter explain a sideways error by a large one along the corridor.
            for unobservable in np.flatnonzero(~is_observable):
                component = padded_dot(directions[unobservable] * axis_scales, gain)
                for axis in range(_POSE_SIZE):
                    gain[axis] -= component * directions[unobservable, axis] / axis_scales[axis]
                if abs(padded_dot(move_direction, directions[unobservable])) > _MAX_UNOBSERVABLE_COSINE:
                    gain[_TRANSLATION_BIAS] = 0

            measured = padded_dot(directions[observable], gradient) / eigenvalues[observable]
            innovation = measured + padded_dot(measurement_row, last_shift) - padded_dot(measurement_row, shift)
            for i in range(_STATE_SIZE):
                shift[i] += gain[i] * innovation
                # This is the Joseph form, which holds for any gain and not only the optimal one.
                for j in range(_STATE_SIZE):
                    posterior[i, j] += (
                        gain[i] * gain[j] * innovation_variance
                        - gain[i] * cross_covariance[j]
                        - cross_covariance[i] * gain[j]
                    )
    pose += shift[:_POSE_SIZE]
    bias += shift[_POSE_SIZE:]
    covariance[:] = posterior


@kernel
def _find_observable(eigenvalues: np.ndarray, directions: np.ndarray, cross_information: np.ndarray) -> np.ndarray:
    """Return which of the information matrix's three eigenvectors the scan constrains.

    Noisy normals make any direction look constrained. Only in one that really is do the scan's and the map's agree.
    """
    is_observable = np.empty(_POSE_SIZE, np.bool_)
    for index in range(_POSE_SIZE):
        confirmed = padded_dot(directions[index], matrix_times_vector(cross_information, directions[index]))
        eigenvalue = eigenvalues[index]
        is_observable[index] = eigenvalue >= _MIN_INFORMATION and confirmed >= _MIN_CONFIRMED_SHARE * eigenvalue
    return is_observable
