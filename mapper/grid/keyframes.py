"""Keeping some of a robot's readings, so that its map can be drawn again after a loop closure."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from mapper.frames import YAW, X, Y
from mapper.sensors.rays import Rays, copy_of_row

#: The most memory that one robot's keyframes may take.
MAX_BYTES = 32 * 2**20

# A frame is kept once the robot has moved or turned this much since the last one, or has waited for this many frames.
_STEP_M = 0.4
_TURN_RAD = math.radians(15)
_WAIT_FRAMES = 10
# When memory runs out, only the latest few keyframes of each place and heading are kept, until this share is used.
_SHARE_AFTER_THINNING = 0.75
_KEYFRAMES_PER_VIEW = (3, 1)
_VIEW_RAD = math.radians(45)


class Keyframe(NamedTuple):
    """One frame that was kept.

    Attributes:
        frame: Its number in the episode.
        pose: The robot's (x, y, yaw), as it was estimated then.
        readings: The rays of each sensor, as batches of one.
        num_bytes: The memory that they take.
    """

    frame: int
    pose: Sequence[float]
    readings: list[Rays]
    num_bytes: int


class Bump(NamedTuple):
    """The number of the frame at which a robot found itself stopped, and the obstacle's angle to its left."""

    frame: int
    bearing: float


class Keyframes:
    """What one robot has kept of its episode.

    Args:
        max_bytes: Beyond this much memory, the keyframes are thinned out, first where the robot has been most often.

    Attributes:
        kept: The keyframes, in the order of time.
        bumps: The bumps, in the order of time.
        num_bytes: The memory that the keyframes take.
    """

    def __init__(self, max_bytes: int = MAX_BYTES) -> None:
        self._max_bytes = max_bytes
        self.kept: list[Keyframe] = []
        self.bumps: list[Bump] = []
        self.num_bytes = 0

    def offer(self, frame: int, pose: Sequence[float], readings: Sequence[Rays], row: int) -> None:
        """Keep a copy of one row of each sensor's rays, unless the robot is about where it was at the last keyframe."""
        if self.kept and not _is_due(self.kept[-1], frame, pose):
            return
        copies = [copy_of_row(rays, row) for rays in readings]
        num_bytes = sum(part.nbytes for rays in copies for part in (rays.views, rays.blockers, rays.spans, rays.hits))
        self.kept.append(Keyframe(frame=frame, pose=pose, readings=copies, num_bytes=num_bytes))
        self.num_bytes += num_bytes
        if self.num_bytes > self._max_bytes:
            self._thin_out()

    def _thin_out(self) -> None:
        """Drop repeated views, and take ever larger squares for one place until enough are gone."""
        place_m = _STEP_M
        per_view, later_per_view = _KEYFRAMES_PER_VIEW
        while self.num_bytes > _SHARE_AFTER_THINNING * self._max_bytes and len(self.kept) > 1:
            views = [_view_of(keyframe.pose, place_m) for keyframe in self.kept]
            remaining = Counter(views)
            survivors = []
            for keyframe, view in zip(self.kept, views):
                is_needed = self.num_bytes <= _SHARE_AFTER_THINNING * self._max_bytes
                if is_needed or remaining[view] <= per_view:
                    survivors.append(keyframe)
                else:
                    self.num_bytes -= keyframe.num_bytes
                remaining[view] -= 1
            self.kept = survivors
            place_m *= 2 if per_view == later_per_view else 1
            per_view = later_per_view


def _is_due(last: Keyframe, frame: int, pose: Sequence[float]) -> bool:
    has_moved = math.hypot(pose[X] - last.pose[X], pose[Y] - last.pose[Y]) >= _STEP_M
    has_turned = abs(math.remainder(pose[YAW] - last.pose[YAW], math.tau)) >= _TURN_RAD
    return has_moved or has_turned or frame - last.frame >= _WAIT_FRAMES


def _view_of(pose: Sequence[float], place_m: float) -> tuple[int, int, int]:
    """Return the square and the range of headings that a pose is in. In huge squares, all headings count as one."""
    view_rad = _VIEW_RAD * max(place_m / 100, 1)
    return round(pose[X] / place_m), round(pose[Y] / place_m), round(pose[YAW] / view_rad)
