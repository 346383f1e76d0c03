"""The front end, which follows the robot from scan to scan by matching each one to the walls around it."""

from __future__ import annotations

import copy
import math
from typing import NamedTuple

import numpy as np

from mapper.frames import YAW, X, Y, from_frame, relative
from mapper.pose.slam.alignment import AXIS_SCALES, Alignment, align
from mapper.pose.slam.filter import Belief, Prediction, correct, predict
from mapper.pose.slam.odometry_faults import (
    JumpDetector,
    TrustedFrame,
    fits_worse,
    is_contradicted,
    motion_m,
    relocalise,
)
from mapper.pose.slam.surfels import SurfelMap

# A scan becomes a keyframe after this much motion. Only keyframes advance the filter and enter the map, so neither the
# frame rate nor a long stop changes the result.
_KEYFRAME_M = 0.1
_KEYFRAME_TURN = 0.05
# A pose for which the odometry has only this weight is preferred if this share of the points more fit at it.
_SLIP_PRIOR_WEIGHT = 0.01
_SLIP_FIT_GAIN = 0.08
# While the odometry and the scans disagree, this many scans are kept out of the map. Then the world must have changed.
_MAX_DOUBTED_SCANS = 3
# When one of the two is overruled, this share of the motion in question is the standard deviation of the result.
_DOUBT_SHARE = 0.2

_NO_DOUBT = np.zeros(3)


class TrackedScan(NamedTuple):
    """What the front end made of one scan. All is in the front end's frame, in which the yaw is never wrapped.

    Attributes:
        pose: The robot's pose.
        is_keyframe: Whether the scan has entered the map.
        unobservable: The matrix [3, 3] that projects a change of pose on the directions that the scan does not fix.
        doubt: The standard deviations of (x, y, yaw) that a disagreement with the odometry adds to the drift.
    """

    pose: np.ndarray
    is_keyframe: bool
    unobservable: np.ndarray
    doubt: np.ndarray


class FrontEnd:
    """Tracks a robot in a frame of its own, which is continuous and drifts slowly.

    Args:
        belief: The filter's state at the first scan.

    Attributes:
        walls: The map that scans are matched to. Keyframes are added to it, and its owner may replace what it holds.
        belief: The filter's state at the last keyframe.
    """

    def __init__(self, belief: Belief) -> None:
        self.walls = SurfelMap()
        self.belief = belief
        self._belief_odometry = np.zeros(3)
        self._last: TrustedFrame | None = None
        self._move_per_frame = np.zeros(3)
        self._jump_detector = JumpDetector()
        self._num_doubted = 0
        self._has_jumped = False

    @property
    def has_begun(self) -> bool:
        """Whether it has had a scan."""
        return self._last is not None

    def continued(self, frame: np.ndarray, walls: SurfelMap) -> FrontEnd:
        """Return a front end that goes on from this one's last scan, on other walls. This one must not be used again.

        Args:
            frame: The pose of this front end's frame in the new one's. Its yaw must be small.
            walls: The new one's map. The last scan is added to it, so that the next one has something to match.
        """

        def moved(pose: np.ndarray) -> np.ndarray:
            return np.append(from_frame(frame, pose), frame[YAW] + pose[YAW])

        assert self._last is not None
        successor = copy.copy(self)
        successor.walls = walls
        successor.belief = self.belief._replace(pose=moved(self.belief.pose))
        successor._last = self._last._replace(pose=moved(self._last.pose))
        walls.insert(successor._last.scan, successor._last.pose)
        return successor

    def track(self, scan: np.ndarray, odometry: np.ndarray) -> TrackedScan:
        """Return the pose at which a scan [point, field] was taken. The first scan's is (0, 0, 0)."""
        self._has_jumped |= self._jump_detector.update(odometry)
        last = self._last
        if last is None:
            fixed = Alignment(self.belief.pose, np.zeros((3, 3)), np.zeros(3), np.zeros((3, 3)), fit_share=1.0)
            return self._trust(scan, odometry, self.belief, fixed)

        move = relative(self._belief_odometry, odometry)
        prediction = predict(self.belief, move)
        alignment = self._align(scan, prediction)
        belief = correct(prediction, alignment)
        if not self._has_jumped and not is_contradicted(last, scan, alignment):
            is_keyframe = _is_far(move) or _is_far(belief.pose - self.belief.pose) or self._num_doubted > 0
            return self._trust(scan, odometry, belief, alignment, is_keyframe)

        steady_move = self._move_per_frame * (1 + self._num_doubted)
        found = relocalise(self.walls, last, scan, steady_move, alignment, self._has_jumped)
        if found is not None:
            overruled = found.pose - belief.pose
            doubt = found.unobservable @ overruled if self._has_jumped else _DOUBT_SHARE * overruled
            return self._trust(scan, odometry, self.belief._replace(pose=found.pose), found, doubt=doubt)
        if not fits_worse(alignment, last):  # The scan bears the jump out, as far as it can tell.
            return self._trust(
                scan, odometry, belief, alignment, doubt=alignment.unobservable @ (belief.pose - last.pose)
            )
        if self._num_doubted == _MAX_DOUBTED_SCANS:
            doubt = _DOUBT_SHARE * motion_m(belief.pose - last.pose) / AXIS_SCALES
            return self._trust(scan, odometry, belief, alignment, doubt=doubt)

        self._num_doubted += 1
        self.belief, self._belief_odometry = prediction.belief, odometry
        return TrackedScan(self.belief.pose, is_keyframe=False, unobservable=np.eye(3), doubt=_NO_DOUBT)

    def _align(self, scan: np.ndarray, prediction: Prediction) -> Alignment:
        """Align a scan near its predicted pose, or further off if more of its points then fit, as after a slip."""
        firm = align(self.walls, scan, prediction.belief.pose, prediction.information)
        if firm.fit_share > 1 - _SLIP_FIT_GAIN:
            return firm
        loose = align(self.walls, scan, firm.pose, _SLIP_PRIOR_WEIGHT * prediction.information)
        return loose if loose.fit_share > firm.fit_share + _SLIP_FIT_GAIN else firm

    def _trust(
        self,
        scan: np.ndarray,
        odometry: np.ndarray,
        belief: Belief,
        alignment: Alignment,
        is_keyframe: bool = True,
        doubt: np.ndarray = _NO_DOUBT,
    ) -> TrackedScan:
        """Settle on the belief's pose for a scan."""
        if self._last is not None:
            self._move_per_frame = relative(self._last.pose, belief.pose) / (1 + self._num_doubted)
        self._last = TrustedFrame(scan, belief.pose, alignment.fit_share)
        self._num_doubted = 0
        self._has_jumped = False
        if is_keyframe:
            self.belief, self._belief_odometry = belief, odometry
            self.walls.insert(scan, belief.pose)
        return TrackedScan(belief.pose, is_keyframe, alignment.unobservable, doubt)


def _is_far(move: np.ndarray) -> bool:
    return math.hypot(move[X], move[Y]) >= _KEYFRAME_M or abs(move[YAW]) >= _KEYFRAME_TURN
