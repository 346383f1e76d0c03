"""Checking that a recording's frames agree with each other, and finding the pose convention in which they would.

`mapper.recordings.reprojection` counts the points that speak for and against a reading of the poses. This module
compares the reading that the user gave with every other one that it knows.
"""

from __future__ import annotations

import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mapper.errors import InputError
from mapper.recordings.conventions import PoseConvention
from mapper.recordings.frames import Recording
from mapper.recordings.reprojection import FramePair, Votes, choose_pairs, count_votes

logger = logging.getLogger(__name__)

# Fewer points than this say nothing. A pair overlaps if it also compares this share of its points.
_MIN_POINTS = 70
_MIN_OVERLAP_SHARE = 0.1
# Poses fit from the first consistency on, and are hopeless below the second.
_FITTING_CONSISTENCY = 0.6
_HOPELESS_CONSISTENCY = 0.5
# Among a few pairs, one person near the camera can disturb most, so both verdicts need stronger evidence.
_FEW_PAIRS = 6
_FITTING_CONSISTENCY_OF_FEW = 0.8
_HOPELESS_CONSISTENCY_OF_FEW = 0.15
_MIN_HOPELESS_PAIRS = 3

# Flat walls match by chance, so another hypothesis must confirm a fair share of all points.
_MIN_SUPPORT_SHARE = 0.1
# It must also have this many times the support of the given poses, or else this many times fewer contradictions,
# provided that the given poses have a notable share of them.
_BETTER_SUPPORT_RATIO = 1.5
_FEWER_CONTRADICTIONS_RATIO = 4.0
_NOTABLE_CONTRADICTED_SHARE = 0.03
# Hypotheses with this share of the best one's support are named beside it.
_TIED_SUPPORT_RATIO = 0.98

_USUAL_DEPTH_UNITS_PER_M = (1000.0, 5000.0)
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


class _Hypothesis(NamedTuple):
    """Another way to read the recording.

    Attributes:
        meaning: What it assumes, as part of a sentence for the user.
        remedy: What the user should do if it is right.
        convention: The convention in which it reads the poses.
        position_scale: What it multiplies the positions by, relative to the depths.
        num_changes: How many things it changes. Of those that fit alike, the one with the fewest is named first.
    """

    meaning: str
    remedy: str
    convention: PoseConvention
    position_scale: float = 1.0
    num_changes: int = 1


def check_agreement(recording: Recording, folder: Path, max_depth_m: float) -> None:
    """Refuse a recording whose frames contradict each other. Frames that share no view pass, since nothing is known.

    Args:
        recording: The frames and their poses.
        folder: The recording's folder, for the messages.
        max_depth_m: A frame with no reading nearer than this is not used.

    Raises:
        InputError: Naming the convention or unit in which the frames would agree, if there is one.
    """
    pairs = choose_pairs(recording, max_depth_m)
    if not pairs:
        return

    better_hypotheses = _find_better_hypotheses(recording, pairs)
    if better_hypotheses:
        simplest, *others = better_hypotheses
        message = f"{folder}: its frames do not agree with each other. They would if {simplest.meaning}. "
        message += f"{simplest.remedy}."
        for other in others:
            message += f"\nThey would also if {other.meaning}. {other.remedy}."
        raise InputError(message)

    votes = count_votes(recording, pairs, recording.convention, only_changed=False)
    if votes.num_compared < _MIN_POINTS:
        logger.warning("%s: its frames hardly overlap, so their poses could not be checked against each other.", folder)
    elif _is_hopeless(votes):
        raise InputError(
            f"{folder}: its frames contradict each other, in every pose convention that is known here. Check that each "
            "pose belongs to its image and is the camera's own, and check the intrinsics and the depth's unit. "
            "--trust-poses (in Python, trust_poses=True) maps them as they are."
        )


def _find_better_hypotheses(recording: Recording, pairs: list[FramePair]) -> list[_Hypothesis]:
    """Return the best of the hypotheses that fit far better than the given poses, the simplest first."""
    given_votes = count_votes(recording, pairs, recording.convention)
    support_by_hypothesis = {}
    for hypothesis in [*_convention_hypotheses(recording), *_unit_hypotheses(recording)]:
        votes = count_votes(recording, pairs, hypothesis.convention, hypothesis.position_scale)
        if _fits_far_better(votes, given_votes):
            support_by_hypothesis[hypothesis] = votes.support
    min_support = _TIED_SUPPORT_RATIO * max(support_by_hypothesis.values(), default=0)
    tied = [hypothesis for hypothesis, support in support_by_hypothesis.items() if support >= min_support]
    return sorted(tied, key=lambda hypothesis: hypothesis.num_changes)


def _fits_far_better(votes: Votes, given_votes: Votes) -> bool:
    if votes.support < max(_MIN_POINTS, _MIN_SUPPORT_SHARE * votes.total):
        return False
    num_pairs = len(votes.confirmed)
    min_consistency = _FITTING_CONSISTENCY if num_pairs > _FEW_PAIRS else _FITTING_CONSISTENCY_OF_FEW
    if votes.consistency < min_consistency or votes.support <= given_votes.support:
        return False
    if votes.support > _BETTER_SUPPORT_RATIO * given_votes.support:
        return True
    contradicted_share = 1 - votes.consistency
    given_contradicted_share = 1 - given_votes.consistency
    return given_contradicted_share > max(_NOTABLE_CONTRADICTED_SHARE, _FEWER_CONTRADICTIONS_RATIO * contradicted_share)


def _is_hopeless(votes: Votes) -> bool:
    """Judge by the median pair, so that a few jumps of the tracker, or a person close by, do not decide."""
    compared = votes.confirmed + votes.contradicted
    overlaps = compared >= max(_MIN_POINTS, _MIN_OVERLAP_SHARE * votes.total / len(compared))
    num_overlapping = overlaps.sum()
    if num_overlapping < _MIN_HOPELESS_PAIRS:
        return False
    min_consistency = _HOPELESS_CONSISTENCY if num_overlapping > _FEW_PAIRS else _HOPELESS_CONSISTENCY_OF_FEW
    return bool(np.median(votes.confirmed[overlaps] / compared[overlaps]) < min_consistency)


def _convention_hypotheses(recording: Recording) -> list[_Hypothesis]:
    """Return a hypothesis for each other convention that the poses could be in."""
    hypotheses = []
    for convention in recording.written_poses.conventions():
        changes = convention.differences_from(recording.convention)
        if not changes:
            continue
        options = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in changes.items())
        keywords = ", ".join(f'{name}="{value}"' for name, value in changes.items())
        hypothesis = _Hypothesis(
            meaning=" and ".join(_MEANINGS[value] for value in changes.values()),
            remedy=f"Give {options} (in Python, {keywords})",
            convention=convention,
            num_changes=len(changes),
        )
        hypotheses.append(hypothesis)
    return hypotheses


def _unit_hypotheses(recording: Recording) -> list[_Hypothesis]:
    """Return a hypothesis for each usual unit of the depths and of the positions."""
    depth_hypotheses = [
        _Hypothesis(
            meaning=f"the depth has {units_per_m:g} units a metre",
            remedy=f"Give --depth-units {units_per_m:g} (in Python, units_per_m={units_per_m:g})",
            convention=recording.convention,
            position_scale=units_per_m / recording.units_per_m,
        )
        for units_per_m in _USUAL_DEPTH_UNITS_PER_M
    ]
    position_hypotheses = [
        _Hypothesis(
            meaning=f"the positions are in {unit_name}",
            remedy="Write them in metres",
            convention=recording.convention,
            position_scale=unit_m,
        )
        for unit_name, unit_m in _POSITION_UNITS_M.items()
    ]
    return depth_hypotheses + position_hypotheses
