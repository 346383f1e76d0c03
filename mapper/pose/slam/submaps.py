"""Submaps: the walls that a few metres of driving have shown, which are the nodes of the pose graph."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapper.frames import YAW, from_frame, relative
from mapper.pose.scans import evenly_spaced
from mapper.pose.slam.front_end import TrackedScan
from mapper.pose.slam.odometry_faults import motion_m
from mapper.pose.slam.pose_graph import lever_jacobians
from mapper.pose.slam.surfels import SurfelMap

# A submap is full after this much motion, as `motion_m` measures it.
_SUBMAP_MOTION_M = 5.0
# Wheels that spin make keyframes without any motion, and those must fill a submap too.
_MIN_KEYFRAME_MOTION_M = 0.05
_MAX_RAYS = 1000

# How scan matching drifts: the standard deviations of (x, y, yaw) after one metre of motion.
_DRIFT_SIGMAS = np.array([0.01, 0.01, 0.002])
# How the odometry drifts where no wall checks it, in each metre of motion. Such errors add up instead of averaging out.
_UNCHECKED_SIGMAS = np.array([0.05, 0.05, 0.02])


class Submap(NamedTuple):
    """Consecutive keyframes, merged in the frame of the middle one, which is the submap's *anchor*.

    Attributes:
        surfels: The walls [surfel, field].
        centre: The point (x, y) in the middle of them.
        rays: A sample [ray, (start, end), (x, y)] of the rays that hit them, which shows where space is free.
        scan_number: Which of all scans the anchor is.
        anchor: The anchor's pose in the front end's frame.
        drift: The covariance [3, 3] of that pose if the anchor before it is held fixed.
    """

    surfels: np.ndarray
    centre: np.ndarray
    rays: np.ndarray
    scan_number: int
    anchor: np.ndarray
    drift: np.ndarray


class _Keyframe(NamedTuple):
    """A scan, and the motion since the keyframe before. `unchecked` [3, 3] is the root of its covariance."""

    scan_number: int
    scan: np.ndarray
    pose: np.ndarray
    motion_m: float
    unchecked: np.ndarray
    doubt: np.ndarray


class SubmapBuilder:
    """Collects keyframes until they make a submap."""

    def __init__(self) -> None:
        self._keyframes: list[_Keyframe] = []
        self._since_anchor: list[_Keyframe] = []
        self._last_pose: np.ndarray | None = None
        self._motion_m = 0.0

    @property
    def is_empty(self) -> bool:
        """Whether no keyframe has come since the last submap."""
        return not self._keyframes

    @property
    def is_full(self) -> bool:
        """Whether it is time to `build`."""
        return self._motion_m >= _SUBMAP_MOTION_M

    def add(self, scan_number: int, scan: np.ndarray, tracked: TrackedScan) -> None:
        """Add a keyframe."""
        last_pose = tracked.pose if self._last_pose is None else self._last_pose
        moved_m = max(motion_m(tracked.pose - last_pose), _MIN_KEYFRAME_MOTION_M)
        unchecked = tracked.unobservable * _UNCHECKED_SIGMAS * moved_m
        self._keyframes.append(_Keyframe(scan_number, scan, tracked.pose, moved_m, unchecked, tracked.doubt))
        self._last_pose = tracked.pose
        self._motion_m += moved_m

    def build(self, scratch: SurfelMap) -> Submap:
        """Merge the keyframes, and start afresh. `scratch` is overwritten."""
        middle = len(self._keyframes) // 2
        anchor = self._keyframes[middle]
        poses = relative(anchor.pose, np.array([keyframe.pose for keyframe in self._keyframes]))
        scratch.clear()
        for keyframe, pose in zip(self._keyframes, poses):
            scratch.insert(keyframe.scan, pose)
        scans = [keyframe.scan for keyframe in self._keyframes]
        points = np.concatenate(scans)
        sampled = evenly_spaced(len(points), _MAX_RAYS)
        ray_poses = np.repeat(poses, [len(scan) for scan in scans], axis=0)[sampled]
        hits = from_frame(ray_poses, points[sampled])

        submap = Submap(
            surfels=scratch.surfels.copy(),
            centre=np.median(hits, axis=0) if len(hits) else np.zeros(2),
            rays=np.stack([ray_poses[:, :YAW], hits], axis=1).astype(np.float32),
            scan_number=anchor.scan_number,
            anchor=anchor.pose,
            drift=_drift_covariance(self._since_anchor + self._keyframes[: middle + 1]),
        )
        self._since_anchor = self._keyframes[middle + 1 :]
        self._keyframes = []
        self._motion_m = 0.0
        return submap


def _drift_covariance(keyframes: list[_Keyframe]) -> np.ndarray:
    """Return the covariance [3, 3] that the last keyframe's pose has gathered over the moves to all of them."""
    poses = np.array([keyframe.pose for keyframe in keyframes])
    levers = lever_jacobians(poses[-1] - poses)
    total_motion_m = max(sum(keyframe.motion_m for keyframe in keyframes), 1.0)
    unchecked = (levers @ np.array([keyframe.unchecked for keyframe in keyframes])).sum(axis=0)
    doubts = levers * np.array([keyframe.doubt for keyframe in keyframes])[:, None]
    doubt_covariance = (doubts @ doubts.swapaxes(1, 2)).sum(axis=0)
    return np.diag(total_motion_m * _DRIFT_SIGMAS**2) + unchecked @ unchecked.T + doubt_covariance
