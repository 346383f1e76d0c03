"""The supervised task of the pose estimator: from two consecutive views, correct the odometry's move."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from torch import Tensor

from exploration.rollout.loop import Transition
from mapper.frames import relative
from mapper.pose.learned import PAIR_SHAPE, PoseEstimator
from policies.networks.distributions import ArraySpec


class PoseTask:
    """Labels each pair of views with the true move less the odometry's, as (x, y, yaw) in metres and radians.

    Args:
        estimator: The network that is trained.
    """

    def __init__(self, estimator: PoseEstimator) -> None:
        self._estimator = estimator
        self.spec = {"view_pair": ArraySpec(PAIR_SHAPE, np.float32), "correction": ArraySpec((3,), np.float32)}

    def make_examples(self, transition: Transition, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Return the views before and after the step, and the correction that the odometry needed."""
        pose_update = transition.update.pose
        assert pose_update.view_pairs is not None
        true_moves = relative(transition.truth.poses, transition.step.final_truth.poses)
        corrections = true_moves - pose_update.odometry_moves
        return {"view_pair": pose_update.view_pairs[rows], "correction": corrections[rows]}

    def losses(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Return the estimator's loss on the corrections."""
        return {"pose_loss": self._estimator.loss(batch["view_pair"], batch["correction"])}

    def take_scores(self) -> dict[str, float]:
        """Return nothing, since the errors of the pose are logged at every step anyway."""
        return {}
