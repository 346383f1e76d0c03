"""The tree of coordinate frames that ROS calls tf, over the whole length of a bag."""

from __future__ import annotations

from array import array
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from mapper.recordings.conventions import pose_matrix
from mapper.recordings.logs import MAX_COORDINATE_M

#: A pose is interpolated between samples that are at most this far apart in time.
MAX_GAP_S = 2.0
#: Outside such a pair, it is that of a sample which is at most this far away.
MAX_OVERHANG_S = 0.1

# The columns of a sample.
_TIME = 0
_POSITION = slice(1, 4)
_QUATERNION = slice(4, 8)
_NUM_COLUMNS = 8
_MAX_QUATERNION_ERROR = 0.1


class Track:
    """The poses of a frame in its parent over time. Add all samples before asking for a pose.

    One that never changes holds at all times, since fixed mountings are often published over and over, and seldom.
    """

    def __init__(self) -> None:
        self._numbers = array("d")

    def __len__(self) -> int:
        return len(self._numbers) // _NUM_COLUMNS

    def add(self, time_s: float, position: Any, rotation: Any) -> None:
        """Add a sample, in any order of time, from a message's vector and quaternion."""
        self._numbers.extend(
            (time_s, position.x, position.y, position.z, rotation.x, rotation.y, rotation.z, rotation.w)
        )

    @cached_property
    def moves(self) -> bool:
        """Whether the pose ever changes."""
        poses = self._samples[:, _POSITION.start :]
        return bool((poses != poses[:1]).any())

    def at(self, time_s: float) -> np.ndarray | None:
        """Return the transform [4, 4] from the frame to its parent, or None if it is not known for that time."""
        if not len(self._samples):
            return None
        if not self.moves:
            return self._first_transform
        next_index = int(np.searchsorted(self._times_s, time_s))
        before = self._samples[max(next_index - 1, 0)]
        after = self._samples[min(next_index, len(self._samples) - 1)]
        gap_s = after[_TIME] - before[_TIME]
        if 0 < gap_s <= MAX_GAP_S:
            return _interpolate(before, after, share=(time_s - before[_TIME]) / gap_s)
        nearest = min(before, after, key=lambda sample: abs(sample[_TIME] - time_s))
        if abs(nearest[_TIME] - time_s) > MAX_OVERHANG_S:
            return None
        return pose_matrix(nearest[_POSITION], nearest[_QUATERNION])

    @cached_property
    def _samples(self) -> np.ndarray:
        """The samples [n, column] in the order of time, without those of a tracker that was lost."""
        samples = np.frombuffer(self._numbers).reshape(-1, _NUM_COLUMNS)
        is_rotation = np.abs(np.linalg.norm(samples[:, _QUATERNION], axis=1) - 1) < _MAX_QUATERNION_ERROR
        is_position = (np.abs(samples[:, _POSITION]) <= MAX_COORDINATE_M).all(axis=1)
        valid = np.flatnonzero(is_rotation & is_position)
        return samples[valid[np.argsort(samples[valid, _TIME], kind="stable")]]

    @cached_property
    def _times_s(self) -> np.ndarray:
        # `searchsorted` would copy a column on every call.
        return np.ascontiguousarray(self._samples[:, _TIME])

    @cached_property
    def _first_transform(self) -> np.ndarray:
        return pose_matrix(self._samples[0, _POSITION], self._samples[0, _QUATERNION])


class FrameTree:
    """Frames, each with its parent and its `Track` in that parent.

    Attributes:
        num_samples: How many samples the tracks hold together.
        disputed_frames: Frames that were published with more than one parent. The first parent is the one that counts.
    """

    def __init__(self) -> None:
        self._parents: dict[str, str] = {}
        self._tracks: dict[str, Track] = {}
        self._is_closed = False
        self.num_samples = 0
        self.disputed_frames: set[str] = set()

    @property
    def frames(self) -> list[str]:
        """The names of all frames, in alphabetical order."""
        return sorted({*self._parents, *self._parents.values()})

    def add(self, parent: str, child: str, time_s: float, transform: Any, is_static: bool) -> None:
        """Add a message's transform from `child` to `parent`. A static one replaces all that came before it."""
        if child not in self._parents:
            if self._is_closed or child in self.lineage(parent):
                return
            self._parents[child] = parent
            self._tracks[child] = Track()
        if self._parents[child] != parent:
            self.disputed_frames.add(child)
            return
        if is_static:
            self.num_samples -= len(self._tracks[child])
            self._tracks[child] = Track()
        self._tracks[child].add(time_s, transform.translation, transform.rotation)
        self.num_samples += 1

    def keep_only(self, frames: Iterable[str]) -> None:
        """Forget all frames but these and their ancestors, and take no new frames from here on."""
        kept = {ancestor for frame in frames for ancestor in self.lineage(frame)}
        self._parents = {child: parent for child, parent in self._parents.items() if child in kept}
        self._tracks = {child: self._tracks[child] for child in self._parents}
        self.num_samples = sum(len(track) for track in self._tracks.values())
        self._is_closed = True

    def lineage(self, frame: str) -> list[str]:
        """Return a frame, its parent, and so on up to its root."""
        lineage = [frame]
        while lineage[-1] in self._parents:
            lineage.append(self._parents[lineage[-1]])
        return lineage

    def connects(self, first: str, second: str) -> bool:
        """Return whether two frames are in the same tree."""
        return self.lineage(first)[-1] == self.lineage(second)[-1]

    def moves(self, frame: str) -> bool:
        """Return whether a frame ever moves in its parent."""
        return frame in self._tracks and self._tracks[frame].moves

    def transform(self, source: str, target: str, time_s: float) -> np.ndarray | None:
        """Return the transform [4, 4] between two connected frames, or None if it is not known for that time."""
        source_lineage = self.lineage(source)
        target_lineage = self.lineage(target)
        source_to_ancestor = self._chain([frame for frame in source_lineage if frame not in target_lineage], time_s)
        target_to_ancestor = self._chain([frame for frame in target_lineage if frame not in source_lineage], time_s)
        if source_to_ancestor is None or target_to_ancestor is None:
            return None
        return np.linalg.solve(target_to_ancestor, source_to_ancestor)

    def _chain(self, lineage: list[str], time_s: float) -> np.ndarray | None:
        """Return the transform from the first of these frames to the parent of the last."""
        transform = np.eye(4)
        for frame in lineage:
            frame_to_parent = self._tracks[frame].at(time_s)
            if frame_to_parent is None:
                return None
            transform = frame_to_parent @ transform
        return transform


def _interpolate(before: np.ndarray, after: np.ndarray, share: float) -> np.ndarray:
    """Return the transform part of the way between two samples, at a steady speed and rate of turn (slerp)."""
    start = before[_QUATERNION] / np.linalg.norm(before[_QUATERNION])
    end = after[_QUATERNION] / np.linalg.norm(after[_QUATERNION])
    if start @ end < 0:  # A quaternion and its negative are the same rotation, and the turn takes the shorter way.
        end = -end
    half_turns = np.arccos(min(start @ end, 1.0)) / np.pi
    # These are sin(share * angle) up to a common factor, in a form that stays defined when the angle is 0.
    shares = np.array([1 - share, share])
    start_weight, end_weight = shares * np.sinc(shares * half_turns)
    position = (1 - share) * before[_POSITION] + share * after[_POSITION]
    return pose_matrix(position, start_weight * start + end_weight * end)
