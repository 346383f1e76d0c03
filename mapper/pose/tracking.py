"""The pose tracker, which applies the available corrections to the odometry."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch

from mapper.devices import to_device
from mapper.frames import compose, relative
from mapper.pose.learned import PoseEstimator, pair_points
from mapper.pose.scans import ScanExtractor, empty_scans
from mapper.pose.slam import GraphSlam


class Handover(NamedTuple):
    """One robot's entries of a `TrackState`, from which another can go on."""

    odometry: np.ndarray
    dead_reckoning: np.ndarray
    scan: np.ndarray
    slam: GraphSlam | None


class TrackState:
    """What the pose tracker remembers about a batch of robots from one frame to the next.

    Args:
        rows: The number of robots in the batch.

    Attributes:
        odometry: The last odometry readings [batch, 3].
        dead_reckoning: The poses [batch, 3] that the moves add up to, after the learned estimator's corrections.
        scans: The last scans [batch, point, field], which the learned estimator compares with the next.
        slams: The scan matching of each robot that has begun it, by row.
        handovers: By row, the robots whose last frame another state has tracked, such as that of another floor's map.
            The next update goes on from there, and removes the entry.
    """

    def __init__(self, rows: int) -> None:
        self.odometry = np.zeros((rows, 3))
        self.dead_reckoning = np.zeros((rows, 3))
        self.scans = empty_scans(rows)
        self.slams: dict[int, GraphSlam] = {}
        self.handovers: dict[int, Handover] = {}

    def handover(self, row: int) -> Handover:
        """Return what another state needs to track a robot's next frame."""
        return Handover(
            odometry=self.odometry[row].copy(),
            dead_reckoning=self.dead_reckoning[row].copy(),
            scan=self.scans[row].copy(),
            slam=self.slams.get(row),
        )

    def past_poses(self, row: int, frames: np.ndarray) -> np.ndarray:
        """Return the present estimates [n, 3] of a robot's poses at some frames of its episode, which count from 0."""
        return self.slams[row].poses(frames)


@dataclass(frozen=True)
class PoseUpdate:
    """The result of tracking one frame.

    Attributes:
        poses: The estimated poses [batch, 3] in the episode frame.
        previous_poses: The poses [batch, 3] at the frame before, as they are estimated after this one. Closing a loop
            moves both, so the difference between them is the robot's own motion.
        moved_rows: The rows whose earlier poses have moved so far that their maps should be redrawn.
        odometry: What the odometry reported [batch, 3] at this frame.
        previous_odometry: The same at the frame before.
        view_pairs: The learned estimator's input [batch, point, feature], or None without an estimator.
    """

    poses: np.ndarray
    previous_poses: np.ndarray
    moved_rows: np.ndarray
    odometry: np.ndarray
    previous_odometry: np.ndarray
    view_pairs: np.ndarray | None

    @property
    def odometry_moves(self) -> np.ndarray:
        """The last move [batch, 3] according to the odometry alone, relative to the pose before it."""
        return relative(self.previous_odometry, self.odometry)


@dataclass(frozen=True)
class PoseTracker:
    """Estimates poses. The learned estimator first corrects each move, and scan matching then corrects the pose.

    Attributes:
        scanner: Extracts planar scans from the range readings. Without one, the odometry is believed.
        estimator: The learned estimator, if there is one.
        match_scans: Whether scan matching is used.
        close_loops: Whether scan matching also corrects earlier poses. The map must then be able to follow them.
        reading: The entry of an observation that `scanner` reads: "depth", or the "scan" of a lidar beside a camera.
    """

    scanner: ScanExtractor | None = None
    estimator: PoseEstimator | None = None
    match_scans: bool = False
    close_loops: bool = False
    reading: str = "depth"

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
            started: Which rows [batch] have had a frame. The others take the odometry's frame as their episode frame,
                unless they have a handover.
            depth_columns: The range readings [batch, column, row], from the projector's `columns_of`.
            odometry: The poses [batch, 3] that the odometry reports.
            rows: The rows of the batch to work on. The others keep their poses.

        Returns:
            The new estimates, and what went into them.
        """
        handovers, state.handovers = state.handovers, {}
        has_last_frame = started.copy()
        for row, handover in handovers.items():
            has_last_frame[row] = True
            state.odometry[row] = handover.odometry
            state.dead_reckoning[row] = handover.dead_reckoning
            state.scans[row] = handover.scan

        new_rows = rows[~has_last_frame[rows]]
        previous_poses = poses.copy()
        previous_odometry = state.odometry.copy()
        if len(new_rows):
            previous_poses[new_rows] = previous_odometry[new_rows] = odometry[new_rows]
        state.odometry[rows] = odometry[rows]
        update = PoseUpdate(
            poses=previous_poses.copy(),
            previous_poses=previous_poses,
            moved_rows=rows[:0],
            odometry=odometry,
            previous_odometry=previous_odometry,
            view_pairs=None,
        )
        if self.scanner is None:
            update.poses[rows] = odometry[rows]
            return update

        scans = self.scanner(depth_columns, rows)
        moves = update.odometry_moves
        if self.estimator is not None:
            view_pairs = pair_points(state.scans, scans, moves, rows[has_last_frame[rows]])
            with torch.inference_mode():
                corrections = self.estimator(to_device(view_pairs[rows], self.estimator.error_scale.device))
                moves[rows] += corrections.cpu().numpy()
            state.scans[rows] = scans[rows]
            update = replace(update, view_pairs=view_pairs)

        state.dead_reckoning[new_rows] = odometry[new_rows]
        state.dead_reckoning[rows] = compose(state.dead_reckoning[rows], moves[rows])
        if not self.match_scans:
            update.poses[rows] = state.dead_reckoning[rows]
            return update

        moved_rows = []
        for row in rows.tolist():
            if not started[row]:
                state.slams[row] = GraphSlam(self.close_loops)
            if row in handovers and (last_slam := handovers[row].slam) is not None:
                state.slams[row].take_over(last_slam)
            matched = state.slams[row].add(scans[row], state.dead_reckoning[row])
            update.poses[row] = matched.pose
            update.previous_poses[row] = matched.previous_pose
            if matched.has_moved_past:
                moved_rows.append(row)
        return replace(update, moved_rows=np.array(moved_rows, np.int64))
