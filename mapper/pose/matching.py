"""Scan matching against the robot's own map of wall pieces, inside a Kalman filter that learns the odometry's bias.

A bare corridor says nothing about the way along it, nor a flat wall about the way across. Such directions are found and
left to the odometry, which by then is free of the bias that better views have revealed.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mapper.frames import wrap
from mapper.kernels import Ragged, kernel, parallel_for
from mapper.pose.scans import NORMAL_X, NORMAL_Y, VARIANCE, X, Y

# Wall pieces are kept as scan points are, with a weight in place of the variance. The table wraps around, and a piece
# from 51 m away simply gives up its place, so it never has to grow.
_TABLE_CELLS, _CELL_M, _PIECES_PER_CELL, _WEIGHT = 512, 0.1, 2, VARIANCE
_SAME_FACE = 0.7  # the cosine between normals: the two sides of a thin wall must not be matched
_ITERATIONS = 4
_STEP_SIGMAS = (0.012, 0.006)  # white noise per step, in metres and radians
_BIAS_SIGMAS = (0.03, 0.02)  # what a step's bias may be before anything is known
_MAX_POSE_SIGMA = 0.05  # the map drifts with the robot, so against the walls nearby it is never far off
_BIAS_DRIFT = 0.005  # per step, as a share of those
_SHARED_ERRORS = 6.0  # neighbouring points err together, so about this many count as one
_LEVER_M = 3.0  # makes angles comparable with distances
_LEAST_INFORMATION = 30.0
_MOSTLY_FREE = 0.7  # the cosine between a move and a direction left free, above which it says nothing of its length


class ScanMatcher:
    """The state of a batch: each robot's wall pieces, its odometry's bias, and how sure it is of that and its pose."""

    def __init__(self, rows: int) -> None:
        self._tables = Ragged(rows, np.zeros((0, 0, _PIECES_PER_CELL, 5), np.float32))
        #: By how much the odometry overstates each translation and each rotation.
        self.biases = np.zeros((rows, 2))
        self._covariances, self._anchors = np.zeros((rows, 5, 5)), np.zeros((rows, 3))

    def begin(self, rows: np.ndarray, poses: np.ndarray) -> None:
        for row in rows:
            # Only the pages that hold a wall ever take memory.
            self._tables[row] = np.zeros((_TABLE_CELLS, _TABLE_CELLS, _PIECES_PER_CELL, 5), np.float32)
        self.biases[rows], self._covariances[rows] = 0, np.diag(np.square([0, 0, 0, *_BIAS_SIGMAS]))
        # The table's floats are too short for an odometry frame whose origin is kilometres away.
        self._anchors[rows, :2] = poses[rows, :2]

    def track(self, poses: np.ndarray, moves: np.ndarray, scans: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The poses after `moves` (by odometry, in the robot's frame), corrected by the scans, which join the map."""
        anchored = poses - self._anchors
        parallel_for(_track, rows, self._tables.packed, anchored, self.biases, self._covariances, moves, scans)
        anchored[:, 2] = wrap(anchored[:, 2])
        return anchored + self._anchors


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
    for row in rows:
        pose, bias, covariance = poses[row], biases[row], covariances[row]
        if moves[row].any():
            way = _predict(pose, bias, covariance, moves[row])
            _correct(pose, bias, covariance, way, tables[row], scans[row])
        _insert(tables[row], scans[row], pose)


@kernel
def _predict(pose: np.ndarray, bias: np.ndarray, covariance: np.ndarray, move: np.ndarray) -> np.ndarray:
    """Make the move, less its bias. Returns its direction (x, y)."""
    length, cos, sin = np.hypot(move[0], move[1]), np.cos(pose[2]), np.sin(pose[2])
    way_x, way_y = (cos * move[0] - sin * move[1]) / (length + 1e-9), (sin * move[0] + cos * move[1]) / (length + 1e-9)
    # The jitter of a robot that stands still is no move, and has no bias to take off.
    moved, turned = min(length / _STEP_SIGMAS[0], 1.0) ** 2, min(abs(move[2]) / _STEP_SIGMAS[1], 1.0) ** 2
    true_length, side = max(length - moved * bias[0], 0.0), np.sign(move[2])
    pose[0], pose[1] = pose[0] + way_x * true_length, pose[1] + way_y * true_length
    pose[2] += side * max(abs(move[2]) - turned * bias[1], 0.0)
    for axis in range(3):
        excess = max(np.sqrt(covariance[axis, axis]) / _MAX_POSE_SIGMA, 1.0)
        for other in range(5):
            covariance[axis, other] /= excess
            covariance[other, axis] /= excess
    change = np.eye(5)
    change[0, 2], change[1, 2] = -way_y * true_length, way_x * true_length
    # The direction of a very small move is mostly noise, and so is the direction in which it was biased.
    trust_way, trust_side = min(length / (4 * _STEP_SIGMAS[0]), 1.0), min(abs(move[2]) / (4 * _STEP_SIGMAS[1]), 1.0)
    change[0, 3], change[1, 3], change[2, 4] = -way_x * trust_way, -way_y * trust_way, -side * trust_side
    covariance[:] = _product(_product(change, covariance), change.T.copy())
    for axis in range(3):
        kind, trust = (0, trust_way) if axis < 2 else (1, trust_side)
        covariance[axis, axis] += _STEP_SIGMAS[kind] ** 2 + ((1 - trust) * _BIAS_SIGMAS[kind]) ** 2
    for kind in range(2):
        covariance[3 + kind, 3 + kind] += (_BIAS_DRIFT * _BIAS_SIGMAS[kind]) ** 2
    return np.array([way_x, way_y])


@kernel
def _correct(
    pose: np.ndarray, bias: np.ndarray, covariance: np.ndarray, way: np.ndarray, table: np.ndarray, scan: np.ndarray
) -> None:
    """An iterated Kalman update, with one scalar measurement for each direction that the view fixes."""
    shift, after, scale = np.zeros(5), covariance.copy(), np.array([1.0, 1.0, _LEVER_M])
    for iteration in range(_ITERATIONS):
        information, confirmed, pull = _compare(table, scan, pose + shift[:3], iteration)
        strengths, directions = _eigen(information)
        fixed = np.empty(3, np.bool_)
        for index in range(3):
            # Noisy normals make any direction look fixed. Only in a real one do the scan's and the map's agree.
            agreed = _dot(directions[index], _applied(confirmed, directions[index]))
            fixed[index] = strengths[index] >= _LEAST_INFORMATION and agreed >= 0.5 * strengths[index]
        last, shift, after = shift, np.zeros(5), covariance.copy()
        for held in np.flatnonzero(fixed):
            measured = directions[held] * scale
            linked = _applied(after, measured)
            doubt = 1 / strengths[held] + _dot(measured, linked)
            gain = linked / doubt
            # A slight slant would let the filter explain a sideways error by a large one along the corridor.
            for free in np.flatnonzero(~fixed):
                along = _dot(directions[free] * scale, gain)
                for i in range(3):
                    gain[i] -= along * directions[free, i] / scale[i]
                if abs(_dot(way, directions[free])) > _MOSTLY_FREE:
                    gain[3] = 0
            innovation = _dot(directions[held], pull) / strengths[held] + _dot(measured, last) - _dot(measured, shift)
            for i in range(5):
                shift[i] += gain[i] * innovation
                for j in range(5):  # Joseph's form, which holds for any gain
                    after[i, j] += gain[i] * gain[j] * doubt - gain[i] * linked[j] - linked[i] * gain[j]
    pose += shift[:3]
    bias += shift[3:]
    covariance[:] = after


@kernel
def _compare(
    table: np.ndarray, scan: np.ndarray, pose: np.ndarray, iteration: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The normal equations of point-to-line distances, and the part of their matrix that both normals confirm."""
    information, confirmed, pull, slopes = np.zeros((3, 3)), np.zeros((3, 3)), np.zeros(3), np.empty((2, 3))
    cos, sin, wrap_cell = np.cos(pose[2]), np.sin(pose[2]), _TABLE_CELLS - 1
    # Early rounds look further and forgive more, to pull in from the odometry's error.
    reach, tolerance = (2, 12.0 / (1 + 2 * iteration)) if iteration < 2 else (1, 1.5)
    for point in range(len(scan)):
        if not scan[point, VARIANCE]:
            continue
        arm_x, arm_y = cos * scan[point, X] - sin * scan[point, Y], sin * scan[point, X] + cos * scan[point, Y]
        own_x = cos * scan[point, NORMAL_X] - sin * scan[point, NORMAL_Y]
        own_y = sin * scan[point, NORMAL_X] + cos * scan[point, NORMAL_Y]
        x, y, least = pose[0] + arm_x, pose[1] + arm_y, ((reach + 1) * _CELL_M) ** 2
        cell_x, cell_y, found = int(np.floor(x / _CELL_M)), int(np.floor(y / _CELL_M)), False
        gap = normal_x = normal_y = 0.0
        for near_y in range(cell_y - reach, cell_y + reach + 1):
            for near_x in range(cell_x - reach, cell_x + reach + 1):
                v, u = np.uint64(near_y & wrap_cell), np.uint64(near_x & wrap_cell)
                for piece in range(_PIECES_PER_CELL):
                    if not table[v, u, piece, _WEIGHT]:
                        break
                    dx, dy = table[v, u, piece, X] - x, table[v, u, piece, Y] - y
                    facing_x, facing_y = table[v, u, piece, NORMAL_X], table[v, u, piece, NORMAL_Y]
                    if dx * dx + dy * dy < least and facing_x * own_x + facing_y * own_y > _SAME_FACE:
                        least, found, normal_x, normal_y = dx * dx + dy * dy, True, facing_x, facing_y
                        gap = dx * facing_x + dy * facing_y
        if not found:
            continue
        variance = scan[point, VARIANCE]
        weight = 1 / (_SHARED_ERRORS * (variance + gap * gap / tolerance**2))
        slopes[0, 0], slopes[0, 1], slopes[0, 2] = normal_x, normal_y, (arm_x * normal_y - arm_y * normal_x) / _LEVER_M
        slopes[1, 0], slopes[1, 1], slopes[1, 2] = own_x, own_y, (arm_x * own_y - arm_y * own_x) / _LEVER_M
        for i in range(3):
            pull[i] += weight * slopes[0, i] * gap
            for j in range(3):
                information[i, j] += weight * slopes[0, i] * slopes[0, j]
                confirmed[i, j] += weight * slopes[0, i] * slopes[1, j]
    return information, confirmed, pull


@kernel
def _insert(table: np.ndarray, scan: np.ndarray, pose: np.ndarray) -> None:
    """Average each point into the piece of its cell that faces the same way."""
    cos, sin = np.cos(pose[2]), np.sin(pose[2])
    for point in range(len(scan)):
        if not scan[point, VARIANCE]:
            continue
        x = pose[0] + cos * scan[point, X] - sin * scan[point, Y]
        y = pose[1] + sin * scan[point, X] + cos * scan[point, Y]
        normal_x = cos * scan[point, NORMAL_X] - sin * scan[point, NORMAL_Y]
        normal_y = sin * scan[point, NORMAL_X] + cos * scan[point, NORMAL_Y]
        v, u = int(np.floor(y / _CELL_M)) % _TABLE_CELLS, int(np.floor(x / _CELL_M)) % _TABLE_CELLS
        for index in range(_PIECES_PER_CELL):
            piece = table[v, u, index]
            if abs(piece[X] - x) + abs(piece[Y] - y) > 3 * _CELL_M:
                piece[_WEIGHT] = 0
            if piece[_WEIGHT] and piece[NORMAL_X] * normal_x + piece[NORMAL_Y] * normal_y < _SAME_FACE:
                continue
            piece[_WEIGHT] += 1 / scan[point, VARIANCE]
            share = 1 / scan[point, VARIANCE] / piece[_WEIGHT]
            piece[X], piece[Y] = piece[X] + share * (x - piece[X]), piece[Y] + share * (y - piece[Y])
            normal_x, normal_y = (
                (1 - share) * piece[NORMAL_X] + share * normal_x,
                (1 - share) * piece[NORMAL_Y] + share * normal_y,
            )
            length = np.sqrt(normal_x**2 + normal_y**2)
            piece[NORMAL_X], piece[NORMAL_Y] = normal_x / length, normal_y / length
            break


# numba's own linear algebra needs SciPy, which these few lines spare our users.
@kernel
def _product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    result = np.zeros_like(left)
    for i in range(len(left)):
        for k in range(len(left)):
            for j in range(len(left)):
                result[i, j] += left[i, k] * right[k, j]
    return result


@kernel
def _dot(short: np.ndarray, long: np.ndarray) -> float:
    """As if `short` went on with zeros."""
    total = 0.0
    for i in range(len(short)):
        total += short[i] * long[i]
    return total


@kernel
def _applied(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    return np.array([_dot(vector, line) for line in matrix])


@kernel
def _eigen(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues and eigenvectors (as rows) of a symmetric 3×3 matrix, by Jacobi rotations."""
    matrix, vectors = matrix.copy(), np.eye(3)
    for turn in range(12):
        p, q = turn % 3, (turn + 1) % 3
        angle = 0.5 * np.arctan(2 * matrix[p, q] / (matrix[p, p] - matrix[q, q] + 1e-30))
        cos, sin = np.cos(angle), np.sin(angle)
        for k in range(3):
            matrix[k, p], matrix[k, q] = (
                cos * matrix[k, p] + sin * matrix[k, q],
                cos * matrix[k, q] - sin * matrix[k, p],
            )
            vectors[k, p], vectors[k, q] = (
                cos * vectors[k, p] + sin * vectors[k, q],
                cos * vectors[k, q] - sin * vectors[k, p],
            )
        for k in range(3):
            matrix[p, k], matrix[q, k] = (
                cos * matrix[p, k] + sin * matrix[q, k],
                cos * matrix[q, k] - sin * matrix[p, k],
            )
    return np.diag(matrix), vectors.T.copy()
