"""Odometry and its correctors, composed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

from mapper.devices import to_device
from mapper.frames import compose, relative
from mapper.pose.learned import PoseEstimator, pair_views
from mapper.pose.matching import ScanMatcher
from mapper.pose.scans import SCAN_POINTS, LidarScanner, Scanner


class TrackState:
    """Each robot's last odometry and scan, and its scan matcher's map."""

    def __init__(self, rows: int) -> None:
        self.odometry, self.scans = np.zeros((rows, 3)), np.zeros((rows, SCAN_POINTS, 5), np.float32)
        self.matcher = ScanMatcher(rows)


@dataclass(frozen=True)
class PoseUpdate:
    """The estimated poses; the last move by odometry alone; and the learned estimator's input, if there is one."""

    poses: np.ndarray
    odometry_moves: np.ndarray
    view_pairs: np.ndarray | None


@dataclass(frozen=True)
class PoseTracker:
    """The estimator corrects each move, and then scan matching the pose. Without a scanner, odometry is believed."""

    scanner: Scanner | LidarScanner | None = None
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
        """Move on the `poses` of `rows`. A row that has not `started` takes the odometry's frame as its own."""
        poses, fresh = poses.copy(), rows[~started[rows]]
        poses[fresh] = state.odometry[fresh] = odometry[fresh]
        odometry_moves, pairs = relative(state.odometry, odometry), None
        state.odometry[rows] = odometry[rows]
        if self.scanner is None:
            poses[rows] = odometry[rows]
            return PoseUpdate(poses, odometry_moves, None)
        scans, moves = self.scanner(depth_columns, rows), odometry_moves.copy()
        if self.estimator is not None:
            pairs = pair_views(state.scans, scans, moves, rows[started[rows]])
            with torch.inference_mode():
                moves[rows] += self.estimator(to_device(pairs[rows], self.estimator.units.device)).cpu().numpy()
            state.scans[rows] = scans[rows]
        if self.match_scans:
            state.matcher.begin(fresh, poses)
            poses[rows] = state.matcher.track(poses, moves, scans, rows)[rows]
        else:
            poses[rows] = compose(poses[rows], moves[rows])
        return PoseUpdate(poses, odometry_moves, pairs)
