"""The pose tracker, which applies the available corrections to the odometry."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

from mapper.devices import to_device
from mapper.frames import compose, relative
from mapper.pose.learned import PoseEstimator, pair_points
from mapper.pose.matching import ScanMatcher
from mapper.pose.scans import ScanExtractor, empty_scans


class TrackState:
    """What the pose tracker remembers about a batch of robots from one frame to the next.

    Args:
        rows: The number of robots in the batch.

    Attributes:
        odometry: The last odometry readings [batch, 3].
        scans: The last scans [batch, point, field], which the learned estimator compares with the next.
        matcher: The scan matcher's maps and filters.
    """

    def __init__(self, rows: int) -> None:
        self.odometry = np.zeros((rows, 3))
        self.scans = empty_scans(rows)
        self.matcher = ScanMatcher(rows)


@dataclass(frozen=True)
class PoseUpdate:
    """The result of tracking one frame.

    Attributes:
        poses: The estimated poses [batch, 3] in the episode frame.
        odometry_moves: The last move [batch, 3] according to the odometry alone, relative to the pose before it.
        view_pairs: The learned estimator's input [batch, point, feature], or None without an estimator.
    """

    poses: np.ndarray
    odometry_moves: np.ndarray
    view_pairs: np.ndarray | None


@dataclass(frozen=True)
class PoseTracker:
    """Estimates poses. The learned estimator first corrects each move, and scan matching then corrects the pose.

    Attributes:
        scanner: Extracts planar scans from the range readings. Without one, the odometry is believed.
        estimator: The learned estimator, if there is one.
        match_scans: Whether scan matching is used.
    """

    scanner: ScanExtractor | None = None
    estimator: PoseEstimator | None = None
    match_scans: bool = False

    def update(
        self,
        state: TrackState,
        poses: np.ndarray,
        started: np.ndarray,
        depth_columns: np.ndarray,
        odometry: np.ndarray,
        rows: np.ndarray,
    ) -> PoseUpdate:
        """Estimate the poses at a new frame.

        Args:
            state: The tracker's memory, which is updated in place.
            poses: The estimates [batch, 3] at the previous frame, which are not modified.
            started: Which rows [batch] have had a frame. The others take the odometry's frame as their episode frame.
            depth_columns: The range readings [batch, column, row], from the projector's `columns_of`.
            odometry: The poses [batch, 3] that the odometry reports.
            rows: The rows of the batch to work on. The others keep their poses.

        Returns:
            The new estimates, and what went into them.
        """
        poses = poses.copy()
        new_rows = rows[~started[rows]]
        poses[new_rows] = odometry[new_rows]
        state.odometry[new_rows] = odometry[new_rows]
        odometry_moves = relative(state.odometry, odometry)
        state.odometry[rows] = odometry[rows]
        if self.scanner is None:
            poses[rows] = odometry[rows]
            return PoseUpdate(poses=poses, odometry_moves=odometry_moves, view_pairs=None)

        scans = self.scanner(depth_columns, rows)
        moves = odometry_moves.copy()
        view_pairs = None
        if self.estimator is not None:
            view_pairs = pair_points(state.scans, scans, moves, rows[started[rows]])
            with torch.inference_mode():
                corrections = self.estimator(to_device(view_pairs[rows], self.estimator.error_scale.device))
                moves[rows] += corrections.cpu().numpy()
            state.scans[rows] = scans[rows]

        if self.match_scans:
            state.matcher.begin(new_rows, poses)
            poses[rows] = state.matcher.track(poses, moves, scans, rows)[rows]
        else:
            poses[rows] = compose(poses[rows], moves[rows])
        return PoseUpdate(poses=poses, odometry_moves=odometry_moves, view_pairs=view_pairs)
