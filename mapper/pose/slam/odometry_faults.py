"""Noticing that the odometry has jumped, stalled or slipped, and finding the pose without it.

A person who steps in front of the sensor also spoils a match. So the odometry is only overruled by a pose that explains
the scan about as well as the last scan was explained.
"""

from __future__ import annotations

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from mapper.frames import YAW, X, Y, from_frame, into_frame, relative
from mapper.pose.scans import VARIANCE
from mapper.pose.slam.alignment import Alignment, align
from mapper.pose.slam.search import NO_RAYS, ScoreGrid, SearchWindow
from mapper.pose.slam.surfels import SurfelMap

# One fit is clearly worse than another if it has less than this part of its fitting points.
_WORSE_FIT_RATIO = 0.75
# Two scans conflict if this share of one's points lies where the other saw free space, by a margin.
_MIN_CONFLICT_SHARE = 0.1
_CONFLICT_MARGIN_M = 0.1
_CONFLICT_MARGIN_SIGMAS = 3.0
# The odometry has jumped if it reports more motion than this, and this many times more than in any recent frame.
_JUMP_M = 0.75
_JUMP_RATIO = 2.5
_RECENT_MOVES = 10
# Until the robot has moved, its frames are taken to be this far apart at most.
_FIRST_MOTION_M = 1.0

_SEARCH_REACH_M = 1.0
_SEARCH_TURN = math.pi / 2
_MIN_SEARCH_POINTS = 20
# A pose that was found without the odometry must fit this share of the points, with this part of its conflicts.
_MIN_FOUND_FIT_SHARE = 0.5
_MAX_FOUND_CONFLICT_RATIO = 0.5
# Any flat thing fits a flat wall, so a pose that the scan does not fix may be only this far from the odometry's.
_MAX_UNFIXED_SHIFT_M = 0.3
# Any corner fits the next one. So without a jump, the heading must be this near the odometry's or the steady one.
_MAX_UNREPORTED_TURN = math.pi / 4


class TrustedFrame(NamedTuple):
    """The last scan whose pose was not in doubt.

    Attributes:
        scan: The scan [point, field].
        pose: The robot's pose at it.
        fit_share: The share of its points that fitted the map.
    """

    scan: np.ndarray
    pose: np.ndarray
    fit_share: float


class JumpDetector:
    """Tells when a given pose moves in a way that is out of character for the robot, whatever the frame rate."""

    def __init__(self) -> None:
        self._odometry: np.ndarray | None = None
        self._recent_motions_m: deque[float] = deque(maxlen=_RECENT_MOVES)
        self._recent_jumps: deque[np.ndarray | None] = deque(maxlen=_RECENT_MOVES)

    def update(self, odometry: np.ndarray) -> bool:
        """Take the next pose, and return whether it has jumped."""
        change = np.zeros(3) if self._odometry is None else odometry - self._odometry
        self._odometry = odometry
        reported_m = motion_m(change)
        usual_m = max(self._recent_motions_m, default=_FIRST_MOTION_M)
        # A stray pose makes two jumps, there and back, and the first must not make the second look usual.
        leads_back = any(
            reported_m > _JUMP_RATIO * motion_m(change + jump) for jump in self._recent_jumps if jump is not None
        )
        is_jump = reported_m > _JUMP_M and (reported_m > _JUMP_RATIO * usual_m or leads_back)
        if reported_m > 0:
            self._recent_motions_m.append(reported_m)
            self._recent_jumps.append(change if is_jump else None)
        return is_jump


def motion_m(change: np.ndarray) -> float:
    """Return the size of a change of pose (x, y, yaw), in which a turn counts as the way of a point 1 m off."""
    return math.hypot(change[X], change[Y]) + abs(math.remainder(change[YAW], math.tau))


def fits_worse(first: Alignment, second: Alignment | TrustedFrame) -> bool:
    """Return whether clearly fewer points fit in the first than in the second."""
    return first.fit_share < _WORSE_FIT_RATIO * second.fit_share


def is_contradicted(last: TrustedFrame, scan: np.ndarray, alignment: Alignment) -> bool:
    """Return whether a scan fits much worse than the last one, and not just because it shows something new."""
    return fits_worse(alignment, last) and _conflict_share(last, scan, alignment.pose) >= _MIN_CONFLICT_SHARE


def relocalise(
    walls: SurfelMap,
    last: TrustedFrame,
    scan: np.ndarray,
    steady_move: np.ndarray,
    by_odometry: Alignment,
    is_jump: bool,
) -> Alignment | None:
    """Look for a scan around the last trusted pose.

    Args:
        walls: The map.
        last: The last trusted frame.
        scan: The scan [point, field].
        steady_move: The move since that frame if the robot has kept its speed. It decides what the scan leaves open.
        by_odometry: The scan's alignment from where the odometry puts it.
        is_jump: Whether the odometry has jumped since that frame.

    Returns:
        The alignment that should replace `by_odometry`, or None.
    """
    if len(scan) < _MIN_SEARCH_POINTS:
        return None
    steady_pose = np.append(from_frame(last.pose, steady_move), last.pose[YAW] + steady_move[YAW])
    found = align(walls, scan, steady_pose)
    window = SearchWindow(last.pose, _SEARCH_REACH_M, _SEARCH_TURN)
    for peak in ScoreGrid(walls.surfels, NO_RAYS, scan, window).best_poses(1):
        searched = align(walls, scan, peak)
        if fits_worse(found, searched):
            found = searched

    if found.fit_share < max(_MIN_FOUND_FIT_SHARE, by_odometry.fit_share) or fits_worse(found, last):
        return None
    odometry_conflicts = max(_conflict_share(last, scan, by_odometry.pose), _MIN_CONFLICT_SHARE)
    if _conflict_share(last, scan, found.pose) >= _MAX_FOUND_CONFLICT_RATIO * odometry_conflicts:
        return None

    is_fixed = not found.unobservable.any()
    if is_jump:
        # Along a bare corridor, a jump looks just like frames that were lost. There the odometry is believed.
        is_accepted = is_fixed or fits_worse(by_odometry, found)
    else:
        shift_m = math.dist(found.pose[:YAW], by_odometry.pose[:YAW])
        expected_yaws = (by_odometry.pose[YAW], steady_pose[YAW])
        turn = min(abs(math.remainder(found.pose[YAW] - yaw, math.tau)) for yaw in expected_yaws)
        is_near = shift_m < (_JUMP_M if is_fixed else _MAX_UNFIXED_SHIFT_M) and turn < _MAX_UNREPORTED_TURN
        is_accepted = is_near and fits_worse(by_odometry, found)
    return found if is_accepted else None


def _conflict_share(last: TrustedFrame, scan: np.ndarray, pose: np.ndarray) -> float:
    """Return the share of either scan's points that the other has seen through, if the new one is at `pose`."""
    move = relative(last.pose, pose)
    return max(_seen_through(last.scan, from_frame(move, scan)), _seen_through(scan, into_frame(move, last.scan)))


def _seen_through(scan: np.ndarray, points: np.ndarray) -> float:
    """Return the share of `points` [n, 2] that are clearly nearer than the scan's points on both sides of them."""
    if not len(points):
        return 0.0
    bearings = np.arctan2(scan[:, Y], scan[:, X])
    order = np.argsort(bearings)
    margins_m = _CONFLICT_MARGIN_M + _CONFLICT_MARGIN_SIGMAS * np.sqrt(scan[:, VARIANCE])
    free_m = np.hypot(scan[:, X], scan[:, Y]) - margins_m
    free_m = np.pad(free_m[order], 1)  # Nothing is known outside the field of view.
    gaps = np.searchsorted(bearings[order], np.arctan2(points[:, Y], points[:, X]))
    return float(np.mean(np.hypot(points[:, X], points[:, Y]) < np.minimum(free_m[gaps], free_m[gaps + 1])))
