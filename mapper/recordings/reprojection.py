"""Measuring how well pairs of a recording's frames agree, by reprojecting the points of each into the other.

The points of one depth image are moved into another frame by the two poses. A point is *confirmed* if that frame
measures the same depth there, and *contradicted* if that frame sees through it. A point behind the measured surface is
merely hidden. Only frames that are close in time are compared, so that slow drift does not count against the poses.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapper.recordings.conventions import PoseConvention
from mapper.recordings.frames import Recording
from mapper.sensors.camera import has_readings
from mapper.sensors.intrinsics import Intrinsics


class _Baseline(NamedTuple):
    """How far apart two views are. A pair reaches a baseline if it has turned or moved at least that much."""

    turn_deg: float
    move_m: float


# Each first frame is paired with a later one at each of these baselines. The short one is sure to overlap. The long
# one tells apart conventions that differ only in the sign of the pitch.
_BASELINES = (_Baseline(turn_deg=8.0, move_m=0.25), _Baseline(turn_deg=25.0, move_m=0.75))
_NUM_FIRST_FRAMES = 16
# The later frame is looked for this many frames after the first.
_FRAME_GAPS = (1, 2, 4, 8, 16, 32, 64, 128, 256)
# A pair is used only if the depth differs in this share of its pixels.
_MIN_CHANGED_SHARE = 0.05
# Images are subsampled to about this width, and their points once more by this stride.
_PIXELS_ACROSS = 80
_POINT_STRIDE = 3
# Two depths are the same within this much, plus this share of the depth.
_TOLERANCE_M = 0.05
_TOLERANCE_SHARE = 0.04


class View(NamedTuple):
    """One frame of a pair.

    Attributes:
        depth_m: The subsampled depth image, with NaN for no reading.
        points: Some of its points [n, 3], in the camera's optical axes.
        changed_points: Some of the points [n, 3] at pixels whose depth differs in the pair's other frame. The rest,
            such as the floor in front of a robot, fit almost any poses.
    """

    depth_m: np.ndarray
    points: np.ndarray
    changed_points: np.ndarray


class FramePair(NamedTuple):
    """Two frames that show the scene from different places.

    Attributes:
        frames: The two frames' indices in the recording.
        views: Their depth images and points.
        intrinsics: The intrinsics of the subsampled images.
    """

    frames: np.ndarray
    views: tuple[View, View]
    intrinsics: Intrinsics


class Votes(NamedTuple):
    """How many reprojected points speak for and against some poses.

    Attributes:
        confirmed: The number of confirmed points [pair].
        contradicted: The number of contradicted points [pair].
        total: How many points were reprojected, in all pairs together.
    """

    confirmed: np.ndarray
    contradicted: np.ndarray
    total: int

    @property
    def num_compared(self) -> int:
        """How many points are either confirmed or contradicted."""
        return int(self.confirmed.sum() + self.contradicted.sum())

    @property
    def support(self) -> int:
        """How many more points are confirmed than contradicted."""
        return int(self.confirmed.sum() - self.contradicted.sum())

    @property
    def consistency(self) -> float:
        """The share of the compared points that are confirmed."""
        return self.confirmed.sum() / max(self.num_compared, 1)


def choose_pairs(recording: Recording, max_depth_m: float) -> list[FramePair]:
    """Pair frames from all over the recording, each with the next ones that show the scene from somewhere else."""
    num_frames = len(recording.poses)
    _, width = recording.depth_m(0).shape
    stride = max(width // _PIXELS_ACROSS, 1)
    intrinsics = recording.intrinsics.subsampled(stride)

    pairs = []
    for first in np.unique(np.linspace(0, max(num_frames - 2, 0), _NUM_FIRST_FRAMES).astype(int)):
        first_depth_m = _subsampled_depth_m(recording, first, stride)
        if not has_readings(first_depth_m, max_depth_m):
            continue
        wanted_baselines = list(_BASELINES)
        for second in np.unique(np.minimum(first + np.array(_FRAME_GAPS), num_frames - 1)):
            motion = _baseline_between(recording.poses[first], recording.poses[second])
            unreached_baselines = [
                baseline
                for baseline in wanted_baselines
                if motion.turn_deg < baseline.turn_deg and motion.move_m < baseline.move_m
            ]
            if unreached_baselines == wanted_baselines:
                continue
            second_depth_m = _subsampled_depth_m(recording, second, stride)
            tolerances_m = _tolerance_m(np.minimum(first_depth_m, second_depth_m))
            has_changed = np.abs(first_depth_m - second_depth_m) > tolerances_m
            if has_changed.mean() >= _MIN_CHANGED_SHARE:
                views = (_view(first_depth_m, has_changed, intrinsics), _view(second_depth_m, has_changed, intrinsics))
                pairs.append(FramePair(frames=np.array([first, second]), views=views, intrinsics=intrinsics))
                wanted_baselines = unreached_baselines
    return pairs


def count_votes(
    recording: Recording,
    pairs: list[FramePair],
    convention: PoseConvention,
    position_scale: float = 1.0,
    only_changed: bool = True,
) -> Votes:
    """Reproject each pair's points in both directions, and count those that are confirmed and contradicted.

    Args:
        recording: The recording whose poses are tested.
        pairs: The result of `choose_pairs`.
        convention: The convention in which to read the poses.
        position_scale: What to multiply the poses' positions by.
        only_changed: Use only the points whose depth differs between the two frames.
    """
    confirmed = np.zeros(len(pairs), int)
    contradicted = np.zeros(len(pairs), int)
    total = 0
    for index, pair in enumerate(pairs):
        poses = recording.written_poses.of_frames(pair.frames).camera_to_world(convention)
        poses[:, :3, 3] *= position_scale
        for source, target in ((0, 1), (1, 0)):
            points = pair.views[source].changed_points if only_changed else pair.views[source].points
            source_to_target = np.linalg.solve(poses[target], poses[source])
            points_in_target = points @ source_to_target[:3, :3].T + source_to_target[:3, 3]
            errors = _depth_errors(points_in_target, pair.views[target].depth_m, pair.intrinsics)
            total += len(points)
            confirmed[index] += (np.abs(errors) <= 1).sum()
            contradicted[index] += (errors > 1).sum()
    return Votes(confirmed=confirmed, contradicted=contradicted, total=total)


def _subsampled_depth_m(recording: Recording, frame: int, stride: int) -> np.ndarray:
    depth_m = recording.depth_m(frame)[::stride, ::stride]
    return np.where(depth_m > 0, depth_m, np.nan)


def _view(depth_m: np.ndarray, has_changed: np.ndarray, intrinsics: Intrinsics) -> View:
    points = intrinsics.points(depth_m, camera_to_frame=np.eye(4), max_depth_m=np.inf)
    return View(
        depth_m=depth_m,
        points=points[depth_m > 0][::_POINT_STRIDE],
        changed_points=points[has_changed][::_POINT_STRIDE],
    )


def _baseline_between(first_pose: np.ndarray, second_pose: np.ndarray) -> _Baseline:
    motion = np.linalg.solve(first_pose, second_pose)
    cos_turn = np.clip((np.trace(motion[:3, :3]) - 1) / 2, -1, 1)
    return _Baseline(turn_deg=float(np.degrees(np.arccos(cos_turn))), move_m=float(np.linalg.norm(motion[:3, 3])))


def _depth_errors(points: np.ndarray, depth_m: np.ndarray, intrinsics: Intrinsics) -> np.ndarray:
    """Return by how many tolerances the image's surface lies behind each of the points [n, 3] that are in its view."""
    is_in_front = points[:, 2] > 0
    x, y, z = points[is_in_front].T
    columns = np.round(x / z * intrinsics.fx + intrinsics.cx)
    rows = np.round(y / z * intrinsics.fy + intrinsics.cy)
    height, width = depth_m.shape
    is_in_view = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
    measured_m = depth_m[rows[is_in_view].astype(int), columns[is_in_view].astype(int)]
    return (measured_m - z[is_in_view]) / _tolerance_m(z[is_in_view])


def _tolerance_m(depth_m: np.ndarray) -> np.ndarray:
    return _TOLERANCE_M + _TOLERANCE_SHARE * depth_m
