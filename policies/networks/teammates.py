"""What a network is told of a robot's teammates, in a form that depends on neither their order nor their number."""

from __future__ import annotations

import numpy as np
from torch import Tensor, nn

from mapper.frames import relative
from mapper.teams import teammates

POSE_FEATURES = 6


class TeammateEncoder(nn.Module):
    """From [..., teammate, feature] to [..., width]: one MLP reads each, and each output's highest value is kept."""

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.each = nn.Sequential(nn.Linear(features, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU())

    def forward(self, features: Tensor) -> Tensor:
        each = self.each(features)
        return each.amax(dim=-2) if each.shape[-2] else each.sum(dim=-2)


def relative_poses(poses: np.ndarray, team_size: int) -> np.ndarray:
    """As seen from each robot: [row, teammate, (x, y, yaw)]."""
    return relative(poses[:, None], poses[teammates(len(poses), team_size)])


def teammate_poses(poses: np.ndarray, team_size: int) -> np.ndarray:
    """The same, for a network: float32 [row, teammate, POSE_FEATURES]."""
    x, y, yaw = np.moveaxis(relative_poses(poses, team_size), -1, 0)
    range_m, bearing = np.hypot(x, y), np.arctan2(y, x)
    features = [np.log1p(range_m) - 1.5, np.exp(-range_m), np.cos(bearing), np.sin(bearing), np.cos(yaw), np.sin(yaw)]
    return np.stack(features, axis=-1).astype(np.float32)
