"""A network that corrects one step of odometry from the two views on either side of it.

The views are laid over each other by the odometry. The network decides how far each point's mismatch is to be believed,
and least squares turns that into a correction, so it has no geometry to learn.
"""

from __future__ import annotations

import numpy as np
import torch
from einops import einsum, rearrange
from torch import Tensor, nn
from torch.nn import functional as F

from mapper.kernels import kernel, parallel_for
from mapper.pose.scans import NORMAL_X, NORMAL_Y, SCAN_POINTS, VARIANCE, X, Y

#: Per point: its distance from the earlier view's wall, how that changes with x, y and yaw, and four clues.
PAIR_SHAPE = (SCAN_POINTS, 8)
_UNITS = (0.02, 0.02, 0.01)  # a typical error of x, y and yaw: the network works in these
_MAX_GAP_M = 0.5


def pair_views(before: np.ndarray, after: np.ndarray, moves: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The network's input [batch, *PAIR_SHAPE], from two batches of scans and the odometry's move between them."""
    pairs = np.zeros((len(moves), *PAIR_SHAPE), np.float32)
    parallel_for(_pair_views, rows, before, after, moves, pairs)
    return pairs


class PoseEstimator(nn.Module):
    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.trust = nn.Sequential(
            *(nn.Conv1d(8, width, 5, padding=2), nn.ReLU()),
            *(nn.Conv1d(width, width, 3, padding=3, dilation=3), nn.ReLU(), nn.Conv1d(width, 1, 1)),
        )
        self.log_prior = nn.Parameter(torch.zeros(3))
        self.units: Tensor
        self.register_buffer("units", torch.tensor(_UNITS), persistent=False)

    def forward(self, pairs: Tensor) -> Tensor:
        """What to add to each move [batch, (x, y, yaw)]."""
        gaps, slopes, clues = pairs[..., 0] / _UNITS[0], pairs[..., 1:4] * self.units / _UNITS[0], pairs[..., 4:]
        correction = pairs.new_zeros(len(pairs), 3)
        # In the second round, the points that the first could not reconcile stand out.
        for round_ in range(2):
            left = gaps - einsum(slopes, correction, "b point i, b i -> b point")
            features = torch.stack([left.abs().log1p(), left.tanh(), slopes[..., 0], torch.full_like(left, round_)], -1)
            trust = self.trust(rearrange(torch.cat([features, clues], -1), "b point f -> b f point"))[:, 0]
            weighted = slopes * trust.clamp(max=6).exp()[..., None]
            matrix = weighted.transpose(1, 2) @ slopes + self.log_prior.exp().diag()
            correction = torch.linalg.solve(matrix, einsum(weighted, gaps, "b point i, b point -> b i"))
        return correction * self.units

    def loss(self, pairs: Tensor, true_corrections: Tensor) -> Tensor:
        return F.smooth_l1_loss(self(pairs) / self.units, true_corrections / self.units, beta=0.05)


@kernel
def _pair_views(rows: np.ndarray, before: np.ndarray, after: np.ndarray, moves: np.ndarray, pairs: np.ndarray) -> None:
    for row in rows:
        old, new, pair = before[row], after[row], pairs[row]
        cos, sin = np.cos(moves[row, 2]), np.sin(moves[row, 2])
        for point in range(len(new)):
            if not new[point, VARIANCE]:
                continue
            arm_x, arm_y = cos * new[point, X] - sin * new[point, Y], sin * new[point, X] + cos * new[point, Y]
            x, y, nearest, least = arm_x + moves[row, 0], arm_y + moves[row, 1], -1, _MAX_GAP_M**2
            for other in range(len(old)):
                distance = (old[other, X] - x) ** 2 + (old[other, Y] - y) ** 2
                if distance < least and old[other, VARIANCE]:
                    nearest, least = other, distance
            if nearest < 0:
                continue
            normal_x, normal_y = old[nearest, NORMAL_X], old[nearest, NORMAL_Y]
            own_x = cos * new[point, NORMAL_X] - sin * new[point, NORMAL_Y]
            own_y = sin * new[point, NORMAL_X] + cos * new[point, NORMAL_Y]
            dx, dy = old[nearest, X] - x, old[nearest, Y] - y
            pair[point, 0], pair[point, 1], pair[point, 2] = dx * normal_x + dy * normal_y, normal_x, normal_y
            pair[point, 3] = arm_x * normal_y - arm_y * normal_x
            pair[point, 4], pair[point, 5] = np.log(new[point, X]), 10 * abs(dx * normal_y - dy * normal_x)
            pair[point, 6] = 3 * np.sqrt(max(1 - own_x * normal_x - own_y * normal_y, 0))
            pair[point, 7] = np.log((new[point, VARIANCE] + old[nearest, VARIANCE]) / 1e-3)
