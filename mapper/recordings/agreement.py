"""Checking that a recording's frames agree with each other, and finding the pose convention in which they would.

The points of one depth image are moved into a later frame by the two poses. A point is *confirmed* if that frame
measures the same depth there, and *contradicted* if that frame sees through it. A point behind the measured surface is
merely hidden. Only frames that are close in time are compared, so that slow drift does not count against the poses.
"""

from __future__ import annotations

import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mapper.errors import InputError
from mapper.recordings.conventions import PoseConvention
from mapper.recordings.frames import Recording
from mapper.sensors.camera import has_readings
from mapper.sensors.intrinsics import Intrinsics

logger = logging.getLogger(__name__)

_FIRST_FRAMES = 16
_FRAME_GAPS = (1, 2, 4, 8, 16, 32, 64, 128, 256)
# Each first frame is paired with a later one at each of these distances, as a turn in degrees or a move in metres.
# The short one is sure to overlap. The long one tells apart conventions that differ only in the sign of the pitch.
_BASELINES = ((8.0, 0.25), (25.0, 0.75))
_LEAST_CHANGED_SHARE = 0.05
_PIXELS_ACROSS = 80
_POINT_STRIDE = 3
# Two depths are the same within this much, plus this share of the depth.
_TOLERANCE_M = 0.05
_TOLERANCE_SHARE = 0.04

_LEAST_POINTS = 70
_LEAST_OVERLAP_SHARE = 0.1
_FITTING_CONSISTENCY = 0.6
_HOPELESS_CONSISTENCY = 0.5
# Among a few pairs, one person near the camera can spoil most.
_FEW_PAIRS = 6
_LEAST_HOPELESS_PAIRS = 3
_FITTING_CONSISTENCY_OF_FEW = 0.8
_HOPELESS_CONSISTENCY_OF_FEW = 0.15
# Flat walls match by chance, so a rival must confirm a fair share of all points.
_LEAST_SUPPORT_SHARE = 0.1
_BETTER_SUPPORT_RATIO = 1.5
_FEWER_CONTRADICTIONS_RATIO = 4.0
_NOTABLE_CONTRADICTED_SHARE = 0.03
_TIED_SUPPORT_RATIO = 0.98

_USUAL_DEPTH_UNITS = (1000.0, 5000.0)
_POSITION_UNITS_M = {"centimetres": 0.01, "millimetres": 0.001}
_MEANINGS = {
    "opencv": "the camera's axes are OpenCV's (x right, y down, z forward)",
    "opengl": "the camera's axes are OpenGL's (x right, y up, z backward)",
    "ros-body": "the camera's axes are a ROS body's (x forward, y left, z up)",
    "unity": "the camera's axes are Unity's (x right, y up, z forward)",
    "xyzw": "quaternions have qw last",
    "wxyz": "quaternions have qw first",
    "camera-to-world": "poses go from camera to world",
    "world-to-camera": "poses go from world to camera",
}


class _View(NamedTuple):
    """A frame's thinned depth image, in metres with NaN for no reading, and some points [n, 3] in its camera's axes."""

    depth_m: np.ndarray
    points: np.ndarray
    #: The points at pixels whose depth differs in the pair's other frame. The rest, such as the floor in front of a
    #: robot, fit almost any poses.
    changed_points: np.ndarray


class _Pair(NamedTuple):
    frames: np.ndarray
    views: tuple[_View, _View]
    intrinsics: Intrinsics


class _Votes(NamedTuple):
    """Numbers of points, each with an entry for every pair of frames."""

    confirmed: np.ndarray
    contradicted: np.ndarray
    #: How many points were moved, in all pairs together.
    total: int

    @property
    def support(self) -> int:
        """How many more points are confirmed than contradicted."""
        return int(self.confirmed.sum() - self.contradicted.sum())

    @property
    def consistency(self) -> float:
        """The confirmed share of the points that are confirmed or contradicted."""
        return self.confirmed.sum() / max(self.confirmed.sum() + self.contradicted.sum(), 1)


class _Hypothesis(NamedTuple):
    """Another way to read the recording."""

    meaning: str
    remedy: str
    convention: PoseConvention
    #: What the positions are multiplied by, relative to the depths.
    position_scale: float = 1.0
    #: How many things it changes. Of those that fit alike, the one with the fewest is named first.
    changes: int = 1


def check_agreement(recording: Recording, folder: Path, max_depth_m: float) -> None:
    """Refuse a recording whose frames contradict each other. Frames that share no view pass, since nothing is known.

    Raises:
        InputError: Naming the convention or unit in which the frames would agree, if there is one.
    """
    pairs = _choose_pairs(recording, max_depth_m)
    if not pairs:
        return
    as_given = _count_votes(recording, pairs, recording.convention)
    better = []
    for hypothesis in _hypotheses(recording):
        votes = _count_votes(recording, pairs, hypothesis.convention, hypothesis.position_scale)
        if _fits_far_better(votes, as_given):
            better.append((votes.support, hypothesis))
    if better:
        best_support = max(support for support, _ in better)
        tied = [hypothesis for support, hypothesis in better if support >= _TIED_SUPPORT_RATIO * best_support]
        simplest, *others = sorted(tied, key=lambda hypothesis: hypothesis.changes)
        message = f"{folder}: its frames do not agree with each other. They would if {simplest.meaning}. "
        message += f"{simplest.remedy}."
        for other in others:
            message += f"\nThey would also if {other.meaning}. {other.remedy}."
        raise InputError(message)

    of_all_points = _count_votes(recording, pairs, recording.convention, only_changed=False)
    if of_all_points.confirmed.sum() + of_all_points.contradicted.sum() < _LEAST_POINTS:
        logger.warning("%s: its frames hardly overlap, so their poses could not be checked against each other.", folder)
    elif _is_hopeless(of_all_points):
        raise InputError(
            f"{folder}: its frames contradict each other, in every pose convention that is known here. Check that each "
            "pose belongs to its image and is the camera's own, and check the intrinsics and the depth's unit. "
            "--trust-poses (in Python, trust_poses=True) maps them as they are."
        )


def _fits_far_better(votes: _Votes, as_given: _Votes) -> bool:
    if votes.support < max(_LEAST_POINTS, _LEAST_SUPPORT_SHARE * votes.total):
        return False
    limit = _FITTING_CONSISTENCY if len(votes.confirmed) > _FEW_PAIRS else _FITTING_CONSISTENCY_OF_FEW
    if votes.consistency < limit or votes.support <= as_given.support:
        return False
    if votes.support > _BETTER_SUPPORT_RATIO * as_given.support:
        return True
    contradicted_share = 1 - as_given.consistency
    return contradicted_share > max(_NOTABLE_CONTRADICTED_SHARE, _FEWER_CONTRADICTIONS_RATIO * (1 - votes.consistency))


def _is_hopeless(votes: _Votes) -> bool:
    """Judge by the typical pair, so that a few jumps of the tracker, or a person close by, do not decide."""
    compared = votes.confirmed + votes.contradicted
    overlapping = compared >= max(_LEAST_POINTS, _LEAST_OVERLAP_SHARE * votes.total / len(compared))
    if overlapping.sum() < _LEAST_HOPELESS_PAIRS:
        return False
    limit = _HOPELESS_CONSISTENCY if overlapping.sum() > _FEW_PAIRS else _HOPELESS_CONSISTENCY_OF_FEW
    return bool(np.median(votes.confirmed[overlapping] / compared[overlapping]) < limit)


def _hypotheses(recording: Recording) -> list[_Hypothesis]:
    given = recording.convention
    hypotheses = []
    for convention in recording.written_poses.conventions():
        if changes := convention.differences_from(given):
            meaning = " and ".join(_MEANINGS[value] for value in changes.values())
            options = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in changes.items())
            keywords = ", ".join(f'{name}="{value}"' for name, value in changes.items())
            remedy = f"Give {options} (in Python, {keywords})"
            hypotheses.append(_Hypothesis(meaning, remedy, convention, changes=len(changes)))
    for units in _USUAL_DEPTH_UNITS:
        meaning = f"the depth has {units:g} units a metre"
        remedy = f"Give --depth-units {units:g} (in Python, units_per_m={units:g})"
        hypotheses.append(_Hypothesis(meaning, remedy, given, position_scale=units / recording.units_per_m))
    for name, unit_m in _POSITION_UNITS_M.items():
        meaning = f"the positions are in {name}"
        hypotheses.append(_Hypothesis(meaning, "Write them in metres", given, position_scale=unit_m))
    return hypotheses


def _choose_pairs(recording: Recording, max_depth_m: float) -> list[_Pair]:
    """Pair frames from all over the recording, each with the next ones that show the scene from somewhere else."""
    num_frames = len(recording.poses)
    spacing = max(recording.depth_m(0).shape[1] // _PIXELS_ACROSS, 1)
    intrinsics = recording.intrinsics.subsampled(spacing)

    def thinned_depth_m(frame: int) -> np.ndarray:
        depth_m = recording.depth_m(frame)[::spacing, ::spacing]
        return np.where(depth_m > 0, depth_m, np.nan)

    pairs = []
    for first in np.unique(np.linspace(0, max(num_frames - 2, 0), _FIRST_FRAMES).astype(int)):
        first_depth_m = thinned_depth_m(first)
        if not has_readings(first_depth_m, max_depth_m):
            continue
        baselines = list(_BASELINES)
        for second in np.unique(np.minimum(first + np.array(_FRAME_GAPS), num_frames - 1)):
            turn_deg, move_m = _motion(recording.poses[first], recording.poses[second])
            unreached = [baseline for baseline in baselines if turn_deg < baseline[0] and move_m < baseline[1]]
            if unreached == baselines:
                continue
            second_depth_m = thinned_depth_m(second)
            changed = np.abs(first_depth_m - second_depth_m) > _tolerance_m(np.minimum(first_depth_m, second_depth_m))
            if changed.mean() >= _LEAST_CHANGED_SHARE:
                views = (_view(first_depth_m, changed, intrinsics), _view(second_depth_m, changed, intrinsics))
                pairs.append(_Pair(np.array([first, second]), views, intrinsics))
                baselines = unreached
    return pairs


def _view(depth_m: np.ndarray, changed: np.ndarray, intrinsics: Intrinsics) -> _View:
    points = intrinsics.points(depth_m, np.eye(4), np.inf)
    return _View(depth_m, points[depth_m > 0][::_POINT_STRIDE], points[changed][::_POINT_STRIDE])


def _motion(first_pose: np.ndarray, second_pose: np.ndarray) -> tuple[float, float]:
    """Return the turn in degrees and the distance in metres between two poses."""
    motion = np.linalg.solve(first_pose, second_pose)
    cos_turn = np.clip((np.trace(motion[:3, :3]) - 1) / 2, -1, 1)
    return float(np.degrees(np.arccos(cos_turn))), float(np.linalg.norm(motion[:3, 3]))


def _count_votes(
    recording: Recording,
    pairs: list[_Pair],
    convention: PoseConvention,
    position_scale: float = 1.0,
    only_changed: bool = True,
) -> _Votes:
    confirmed = np.zeros(len(pairs), int)
    contradicted = np.zeros(len(pairs), int)
    total = 0
    for index, pair in enumerate(pairs):
        poses = recording.written_poses.of_frames(pair.frames).camera_to_world(convention)
        poses[:, :3, 3] *= position_scale
        for source, target in ((0, 1), (1, 0)):
            points = pair.views[source].changed_points if only_changed else pair.views[source].points
            source_to_target = np.linalg.solve(poses[target], poses[source])
            moved = points @ source_to_target[:3, :3].T + source_to_target[:3, 3]
            errors = _depth_errors(moved, pair.views[target].depth_m, pair.intrinsics)
            total += len(points)
            confirmed[index] += (np.abs(errors) <= 1).sum()
            contradicted[index] += (errors > 1).sum()
    return _Votes(confirmed, contradicted, total)


def _depth_errors(points: np.ndarray, depth_m: np.ndarray, intrinsics: Intrinsics) -> np.ndarray:
    """Return by how many tolerances the image's surface lies behind each of the points [n, 3] that are in its view."""
    x, y, z = points[points[:, 2] > 0].T
    columns = np.round(x / z * intrinsics.fx + intrinsics.cx)
    rows = np.round(y / z * intrinsics.fy + intrinsics.cy)
    height, width = depth_m.shape
    in_view = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
    measured_m = depth_m[rows[in_view].astype(int), columns[in_view].astype(int)]
    return (measured_m - z[in_view]) / _tolerance_m(z[in_view])


def _tolerance_m(depth_m: np.ndarray) -> np.ndarray:
    return _TOLERANCE_M + _TOLERANCE_SHARE * depth_m
