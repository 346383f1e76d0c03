"""What a network is told of a robot's teammates, in a form that depends on neither their order nor their number."""

from __future__ import annotations

import numpy as np
from torch import Tensor, nn

from mapper.frames import relative
from mapper.teams import teammates

#: The number of features with which `teammate_poses` describes each teammate.
POSE_FEATURES = 6

_TYPICAL_LOG_RANGE = 1.5  # of 1 + range in metres; subtracting it centres that feature


class TeammateEncoder(nn.Module):
    """A set encoder: one MLP reads each teammate, and the results are max-pooled.

    Args:
        features: The number of features that describe one teammate.
        width: The size of the embedding.
    """

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.mlp = nn.Sequential(nn.Linear(features, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU())

    def forward(self, features: Tensor) -> Tensor:
        """Return the embedding [..., width] of `features` [..., teammate, feature]. Without teammates, it is zero."""
        embeddings = self.mlp(features)
        num_teammates = embeddings.shape[-2]
        if num_teammates == 0:
            return embeddings.sum(dim=-2)  # the maximum of nothing is an error, while the sum is zero
        return embeddings.amax(dim=-2)


def relative_poses(poses: np.ndarray, team_size: int) -> np.ndarray:
    """Return the poses [row, teammate, (x, y, yaw)] of each robot's teammates, in that robot's own frame.

    Args:
        poses: The poses [row, (x, y, yaw)] of the whole batch, in metres and radians, in each team's shared frame.
        team_size: The number of consecutive rows that form a team.
    """
    return relative(poses[:, None], poses[teammates(len(poses), team_size)])


def teammate_poses(poses: np.ndarray, team_size: int) -> np.ndarray:
    """Return `relative_poses` as a network's input, float32 [row, teammate, POSE_FEATURES].

    The features are the range at two scales, and the cosine and sine of both the bearing and the relative heading.
    """
    x, y, yaw = np.moveaxis(relative_poses(poses, team_size), -1, 0)
    range_m = np.hypot(x, y)
    bearing = np.arctan2(y, x)
    features = [
        np.log1p(range_m) - _TYPICAL_LOG_RANGE,
        np.exp(-range_m),
        np.cos(bearing),
        np.sin(bearing),
        np.cos(yaw),
        np.sin(yaw),
    ]
    return np.stack(features, axis=-1).astype(np.float32)
