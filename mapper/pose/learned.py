"""A network that corrects one step of odometry, from the scans before and after that step.

The two scans are overlaid according to the odometry, and each new point is paired with the nearest old one. The network
decides how much weight each pair's residual deserves, and weighted least squares turns the residuals into a correction.
So the network has no geometry to learn.
"""

from __future__ import annotations

import numpy as np
import torch
from einops import einsum, rearrange
from torch import Tensor, nn
from torch.nn import functional as F

from mapper.frames import YAW
from mapper.kernels import kernel, parallel_for
from mapper.pose.scans import NORMAL_X, NORMAL_Y, SCAN_POINTS, VARIANCE, X, Y

# The features of a pair of points. The first is the new point's distance from the old point's wall, and the next three
# are its derivatives by the move. The other four are cues to how reliable the pair is.
_RESIDUAL, _JACOBIAN_X, _JACOBIAN_Y, _JACOBIAN_YAW = range(4)
_LOG_DEPTH, _OFFSET_ALONG_WALL, _NORMAL_MISMATCH, _LOG_VARIANCE = range(4, 8)
_JACOBIAN = slice(_JACOBIAN_X, _JACOBIAN_YAW + 1)
_CUES = slice(_LOG_DEPTH, _LOG_VARIANCE + 1)
#: The shape [point, feature] of the network's input for one move. A point without a partner has all zeros.
PAIR_SHAPE = (SCAN_POINTS, 8)

# These bring the cues to a scale of about 1.
_OFFSET_SCALE = 10
_NORMAL_MISMATCH_SCALE = 3
_TYPICAL_VARIANCE_M2 = 1e-3
# The variance that the network reads also allows for walls that are not flat, and for the error of a single pixel.
_WALL_SIGMA_M = 0.02
_PIXEL_SIGMA_AT_1_M = 0.001
# The network measures in units of a typical step's error.
_TYPICAL_ERROR_M = 0.02
_TYPICAL_ERROR_RAD = 0.01

_MAX_PAIR_DISTANCE_M = 0.5
# In the second round, the points that the first could not reconcile stand out.
_REWEIGHTING_ROUNDS = 2
# The network reads the four cues, and four features of the present round.
_NUM_NETWORK_INPUTS = 8
_MAX_LOG_WEIGHT = 6
_HUBER_BETA = 0.05


def pair_points(before: np.ndarray, after: np.ndarray, moves: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Pair each point of the new scans with the nearest old point, and return the `PoseEstimator`'s input.

    Args:
        before: The scans [batch, point, field] before the move.
        after: The scans after it.
        moves: The moves [batch, (x, y, yaw)] according to the odometry, relative to the earlier poses.
        rows: The rows of the batch to work on. The others are zero.

    Returns:
        The features of the paired points, float32 [batch, point, feature].
    """
    pairs = np.zeros((len(moves), *PAIR_SHAPE), np.float32)
    parallel_for(_pair_points, rows, before, after, moves, pairs)
    return pairs


class PoseEstimator(nn.Module):
    """Iteratively reweighted least squares, with weights from a small 1-D CNN along the scan.

    Args:
        width: The number of the CNN's hidden channels.

    Attributes:
        weight_cnn: The CNN, which gives the log of each pair's weight in the least squares.
        log_prior: The log precision of the prior belief that the odometry is right, for x, y and yaw.
        error_scale: The typical odometry error in x, y (metres) and yaw (radians), by which corrections are normalised.
    """

    error_scale: Tensor

    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.weight_cnn = nn.Sequential(
            nn.Conv1d(_NUM_NETWORK_INPUTS, width, kernel_size=5, padding=2),
            nn.ReLU(),
            nn.Conv1d(width, width, kernel_size=3, padding=3, dilation=3),
            nn.ReLU(),
            nn.Conv1d(width, 1, kernel_size=1),
        )
        self.log_prior = nn.Parameter(torch.zeros(3))
        error_scale = torch.tensor([_TYPICAL_ERROR_M, _TYPICAL_ERROR_M, _TYPICAL_ERROR_RAD])
        self.register_buffer("error_scale", error_scale, persistent=False)

    def forward(self, pairs: Tensor) -> Tensor:
        """Return what to add to each move, [batch, (x, y, yaw)] in metres and radians, given the paired points."""
        residuals = pairs[..., _RESIDUAL] / _TYPICAL_ERROR_M
        jacobians = pairs[..., _JACOBIAN] * self.error_scale / _TYPICAL_ERROR_M
        cues = pairs[..., _CUES]
        correction = pairs.new_zeros(len(pairs), 3)
        for round_index in range(_REWEIGHTING_ROUNDS):
            remaining = residuals - einsum(jacobians, correction, "batch point dof, batch dof -> batch point")
            weights = self._point_weights(remaining, jacobians, cues, round_index)
            weighted_jacobians = jacobians * weights[..., None]
            normal_matrix = weighted_jacobians.transpose(1, 2) @ jacobians + self.log_prior.exp().diag()
            right_side = einsum(weighted_jacobians, residuals, "batch point dof, batch point -> batch dof")
            correction = torch.linalg.solve(normal_matrix, right_side)
        return correction * self.error_scale

    def loss(self, pairs: Tensor, true_corrections: Tensor) -> Tensor:
        """Return the smooth L1 loss against the true corrections [batch, 3], in units of a typical error."""
        return F.smooth_l1_loss(self(pairs) / self.error_scale, true_corrections / self.error_scale, beta=_HUBER_BETA)

    def _point_weights(self, residuals: Tensor, jacobians: Tensor, cues: Tensor, round_index: int) -> Tensor:
        """Return the weight [batch, point] of each pair, given the residuals that the last round has left."""
        round_features = torch.stack(
            [residuals.abs().log1p(), residuals.tanh(), jacobians[..., X], torch.full_like(residuals, round_index)], -1
        )
        features = rearrange(torch.cat([round_features, cues], -1), "batch point feature -> batch feature point")
        log_weights = self.weight_cnn(features)[:, 0]
        return log_weights.clamp(max=_MAX_LOG_WEIGHT).exp()


@kernel
def _pair_points(rows: np.ndarray, before: np.ndarray, after: np.ndarray, moves: np.ndarray, pairs: np.ndarray) -> None:
    for row in rows:
        old_scan = before[row]
        new_scan = after[row]
        features = pairs[row]
        cos, sin = np.cos(moves[row, YAW]), np.sin(moves[row, YAW])
        for point in range(len(new_scan)):
            if not new_scan[point, VARIANCE]:  # A scan marks a missing point with a variance of 0.
                continue
            # The new point in the old scan's frame. Its lever arm is its offset from the robot.
            lever_x = cos * new_scan[point, X] - sin * new_scan[point, Y]
            lever_y = sin * new_scan[point, X] + cos * new_scan[point, Y]
            x, y = lever_x + moves[row, X], lever_y + moves[row, Y]

            nearest = -1
            nearest_distance_squared = _MAX_PAIR_DISTANCE_M**2
            for candidate in range(len(old_scan)):
                distance_squared = (old_scan[candidate, X] - x) ** 2 + (old_scan[candidate, Y] - y) ** 2
                if distance_squared < nearest_distance_squared and old_scan[candidate, VARIANCE]:
                    nearest = candidate
                    nearest_distance_squared = distance_squared
            if nearest < 0:
                continue

            dx, dy = old_scan[nearest, X] - x, old_scan[nearest, Y] - y
            normal_x, normal_y = old_scan[nearest, NORMAL_X], old_scan[nearest, NORMAL_Y]
            new_normal_x = cos * new_scan[point, NORMAL_X] - sin * new_scan[point, NORMAL_Y]
            new_normal_y = sin * new_scan[point, NORMAL_X] + cos * new_scan[point, NORMAL_Y]
            normal_mismatch = max(1 - new_normal_x * normal_x - new_normal_y * normal_y, 0)
            variance = new_scan[point, VARIANCE] + old_scan[nearest, VARIANCE]
            variance += 2 * (_WALL_SIGMA_M**2 + (_PIXEL_SIGMA_AT_1_M * new_scan[point, X] ** 2) ** 2)

            features[point, _RESIDUAL] = dx * normal_x + dy * normal_y
            features[point, _JACOBIAN_X] = normal_x
            features[point, _JACOBIAN_Y] = normal_y
            features[point, _JACOBIAN_YAW] = lever_x * normal_y - lever_y * normal_x
            features[point, _LOG_DEPTH] = np.log(new_scan[point, X])
            features[point, _OFFSET_ALONG_WALL] = _OFFSET_SCALE * abs(dx * normal_y - dy * normal_x)
            features[point, _NORMAL_MISMATCH] = _NORMAL_MISMATCH_SCALE * np.sqrt(normal_mismatch)
            features[point, _LOG_VARIANCE] = np.log(variance / _TYPICAL_VARIANCE_M2)
