"""Point-to-line ICP, which refines a pose that is already within about 0.3 m of the right one.

A bare corridor says nothing about the position along it, and neither does a flat wall. Such unobservable directions are
detected, and the pose is not moved along them.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapper.kernels import kernel
from mapper.pose.slam.linear_algebra import bilinear, dot, symmetric_eigen
from mapper.pose.slam.surfels import LEVER_ARM_M, SurfelMap, compare_scan

#: Multiplying a small change of pose by these gives all three of its components in metres.
AXIS_SCALES = np.array([1.0, 1.0, LEVER_ARM_M])
# The first iterations search further, and allow each point this much more error, to pull the pose in.
_COARSE_SLACKS_M = (0.08, 0.03, 0.01)
_COARSE_RADIUS_CELLS = 2
_FINE_RADIUS_CELLS = 1
_MAX_ITERATIONS = 12
_CONVERGED_STEP_M = 0.0005
_SOLVER_SWEEPS = 8

# A direction is observable if it has this much information, and if the scan's own normals confirm this share of it.
_MIN_INFORMATION = 30.0
_MIN_CONFIRMED_SHARE = 0.5

_NO_PRIOR = np.zeros((3, 3))


class Alignment(NamedTuple):
    """Where a scan fits a map, and how well. The matrices are for changes of (x, y, yaw) in the map's frame.

    Attributes:
        pose: The pose of the scan's frame in the map's.
        information: What the scan says about that pose [3, 3]. It is zero in the unobservable directions.
        gradient: The weighted residuals [3] that remain. With a prior, they pull the pose further from the guess.
        unobservable: The matrix [3, 3] that projects a change of pose on the unobservable directions.
        fit_share: The share of the scan's points that lie on a wall.
    """

    pose: np.ndarray
    information: np.ndarray
    gradient: np.ndarray
    unobservable: np.ndarray
    fit_share: float


def align(
    walls: SurfelMap, scan: np.ndarray, guess: np.ndarray, prior: np.ndarray = _NO_PRIOR, slack_m: float = 0.0
) -> Alignment:
    """Return the pose near a guess at which a scan fits the walls best.

    Args:
        walls: The map.
        scan: A scan [point, field] without missing points.
        guess: The pose of the scan's frame in the map's, roughly.
        prior: The information matrix [3, 3] of the guess.
        slack_m: How far, as a standard deviation, the scan or the map may be bent.
    """
    return Alignment(*_align(walls.index, walls.storage, scan, guess, prior, slack_m))


@kernel
def _align(
    index: np.ndarray, surfels: np.ndarray, scan: np.ndarray, guess: np.ndarray, prior: np.ndarray, slack_m: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, float]:
    """Run Gauss-Newton iterations within the observable directions, and return the fields of an `Alignment`."""
    scaled_prior = np.empty((3, 3))
    for i in range(3):
        for j in range(3):
            scaled_prior[i, j] = prior[i, j] / (AXIS_SCALES[i] * AXIS_SCALES[j])
    pose = guess.copy()
    shift = np.zeros(3)
    for iteration in range(_MAX_ITERATIONS):
        is_coarse = iteration < len(_COARSE_SLACKS_M)
        radius_cells = _COARSE_RADIUS_CELLS if is_coarse else _FINE_RADIUS_CELLS
        coarse_slack_m = _COARSE_SLACKS_M[iteration] if is_coarse else 0.0
        comparison = compare_scan(index, surfels, scan, pose, radius_cells, max(slack_m, coarse_slack_m))
        strengths, directions = _observable_directions(comparison.information, comparison.cross_information)

        # Minimise along each observable direction in turn (Gauss-Seidel), starting afresh from the guess. Only the
        # prior couples the directions.
        new_shift = np.zeros(3)
        for _ in range(_SOLVER_SWEEPS):
            for k in range(3):
                if not strengths[k]:
                    continue
                direction = directions[k]
                pull = dot(direction, comparison.gradient) - bilinear(direction, scaled_prior, new_shift)
                pull += strengths[k] * (dot(direction, shift) - dot(direction, new_shift))
                length = pull / (strengths[k] + bilinear(direction, scaled_prior, direction))
                for i in range(3):
                    new_shift[i] += length * direction[i]

        step_m = 0.0
        for i in range(3):
            step_m += abs(new_shift[i] - shift[i])
        if iteration == _MAX_ITERATIONS - 1 or (not is_coarse and step_m < _CONVERGED_STEP_M):
            break
        shift = new_shift
        for i in range(3):
            pose[i] = guess[i] + shift[i] / AXIS_SCALES[i]

    information = np.zeros((3, 3))
    gradient = np.zeros(3)
    unobservable = np.zeros((3, 3))
    for k in range(3):
        for i in range(3):
            if strengths[k]:
                gradient[i] += directions[k, i] * AXIS_SCALES[i] * dot(directions[k], comparison.gradient)
            for j in range(3):
                outer = directions[k, i] * directions[k, j]
                information[i, j] += strengths[k] * outer * AXIS_SCALES[i] * AXIS_SCALES[j]
                if not strengths[k]:
                    unobservable[i, j] += outer * AXIS_SCALES[j] / AXIS_SCALES[i]
    return pose, information, gradient, unobservable, comparison.num_fitting / max(len(scan), 1)


@kernel
def _observable_directions(information: np.ndarray, cross_information: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the information's eigenvalues, which are 0 for unobservable directions, and its eigenvectors as rows.

    Noisy normals make any direction look constrained. Only in one that really is do the scan's and the map's agree.
    """
    strengths, directions = symmetric_eigen(information)
    for k in range(3):
        confirmed = bilinear(directions[k], cross_information, directions[k])
        if strengths[k] < _MIN_INFORMATION or confirmed < _MIN_CONFIRMED_SHARE * strengths[k]:
            strengths[k] = 0
    return strengths, directions
