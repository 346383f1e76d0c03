"""What the ranking network is told of teammates: where each is and where it is going, as seen from every viewpoint."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from torch import Tensor

from mapper.teams import teammates
from policies.goals import GlobalSituation
from policies.goals.viewpoints.encoder import FeatureEncoder
from policies.networks.distributions import ArraySpec
from policies.networks.teammates import TeammateEncoder

_NEARNESS_M = 4  # nearness falls by a factor of e over this distance


class TeamFeatures(NamedTuple):
    """The columns of the network's input "teammates", in order. Each is scaled to lie roughly within ±2.

    Attributes:
        robot_to_mate: The logarithm of the distance from the robot to the teammate.
        viewpoint_to_mate: The same from the viewpoint.
        near_mate: How near the viewpoint is to the teammate.
        near_mates_goal: How near it is to the teammate's goal.
        leaves_mate: Positive if the viewpoint is further from the teammate than the robot is.
        robot_faces_mate: The cosine of the angle between the robot's heading and the direction to the teammate.
        trip_faces_mate: The same for the direction to the viewpoint, or 0 for a turn on the spot.
        mate_faces_viewpoint: The cosine of the angle between the teammate's heading and its direction to the viewpoint.
    """

    robot_to_mate: np.ndarray
    viewpoint_to_mate: np.ndarray
    near_mate: np.ndarray
    near_mates_goal: np.ndarray
    leaves_mate: np.ndarray
    robot_faces_mate: np.ndarray
    trip_faces_mate: np.ndarray
    mate_faces_viewpoint: np.ndarray


_NUM_FEATURES = len(TeamFeatures._fields)


class TeamFeatureEncoder(FeatureEncoder):
    """Encodes each viewpoint's relation to the robot's teammates, whatever their order.

    Args:
        num_teammates: How many teammates each robot has.
    """

    width = 16

    def __init__(self, num_teammates: int) -> None:
        super().__init__()
        self._num_teammates = num_teammates
        self.encoder = TeammateEncoder(_NUM_FEATURES, self.width)

    def input_spec(self, num_viewpoints: int) -> dict[str, ArraySpec]:
        """Return the shape and type of the input "teammates"."""
        return {"teammates": ArraySpec((num_viewpoints, self._num_teammates, _NUM_FEATURES), np.float32)}

    def describe(self, situation: GlobalSituation, rows: np.ndarray, points: np.ndarray) -> dict[str, np.ndarray]:
        """Return the input "teammates", [row, viewpoint, teammate, feature], for viewpoints at `points`."""
        poses = situation.poses
        mates = teammates(len(poses), situation.team_size)[rows, None]
        # Points and offsets are complex numbers, which broadcast to [row, viewpoint, teammate].
        positions = _as_complex(poses[:, :2])
        robots = positions[rows, None, None]
        viewpoints = _as_complex(points)[..., None]
        robot_to_mate = positions[mates] - robots
        robot_to_viewpoint = viewpoints - robots
        mate_to_viewpoint = viewpoints - positions[mates]
        mates_goal_to_viewpoint = viewpoints - _as_complex(situation.destinations)[mates]

        trip_faces_mate = np.cos(np.angle(robot_to_mate) - np.angle(robot_to_viewpoint))
        features = TeamFeatures(
            robot_to_mate=np.log1p(np.abs(robot_to_mate)) - 2,
            viewpoint_to_mate=np.log1p(np.abs(mate_to_viewpoint)) - 2,
            near_mate=3 * np.exp(-np.abs(mate_to_viewpoint) / _NEARNESS_M),
            near_mates_goal=3 * np.exp(-np.abs(mates_goal_to_viewpoint) / _NEARNESS_M),
            leaves_mate=np.tanh((np.abs(mate_to_viewpoint) - np.abs(robot_to_mate)) / 2),
            robot_faces_mate=np.cos(np.angle(robot_to_mate) - poses[rows, 2, None, None]),
            trip_faces_mate=np.where(np.abs(robot_to_viewpoint) > 0, trip_faces_mate, 0.0),
            mate_faces_viewpoint=np.cos(np.angle(mate_to_viewpoint) - poses[mates, 2]),
        )
        return {"teammates": np.stack(np.broadcast_arrays(*features), axis=-1).astype(np.float32)}

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """Return the encoding [..., viewpoint, width]."""
        return self.encoder(inputs["teammates"])


def _as_complex(points: np.ndarray) -> np.ndarray:
    """Return points [..., (x, y)] as the numbers x + iy."""
    return points @ [1, 1j]
