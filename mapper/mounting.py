"""Checking a depth camera's declared unit, height and tilt against the floor that it sees.

If any of them is wrong, the floor is mapped as an obstacle, and the robot takes itself to be walled in.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mapper.camera import Camera
from mapper.errors import InputError
from mapper.frames import wrap

_GRID = 20  # pixels that are sampled along each side of the image
_PAIR_GAP = 2  # sampled rows between the two points that give a slope; neighbours would give mostly noise
_FLOOR_PITCHES_DEG = (-20, 65)  # beyond these, a wall could pass for the floor
_LEAST_VOTES = 12
_MOST_PLANES = 3  # in one frame: the floor may be less of the picture than a table or a bed
_LEAST_FRAMES = 3
# Within these of each other, two estimates are of the same plane.
_SAME_PITCH_DEG = 4.0
_SAME_HEIGHT_SHARE = 0.1
# Within these of the declared mounting, the floor stays below the obstacles in an egocentric map.
_PITCH_TOLERANCE_DEG = 3.0
_LOWER_TOLERANCE_M = 0.15
_HIGHER_TOLERANCE_M = 0.3
_LOOKED_ROUND_M = 2.0  # of travel, which shows as much as a full turn


class Mounting(NamedTuple):
    """A camera's tilt and height, relative to a plane below it."""

    pitch_down_deg: float
    height_m: float


class MountingCheck:
    """Follows an episode's first frames, until one shows the floor where the camera's description puts it.

    One frame proves nothing, since the robot may face a wall or a table. So the camera is refused only once the robot
    has looked round without finding its floor.
    """

    def __init__(self, camera: Camera) -> None:
        self._camera = camera
        self._settled = False
        self._planes: list[Mounting] = []
        self._greatest_depth_m = 0.0
        self._first_place = np.zeros(2)
        self._last_yaw = 0.0
        #: The heading at each frame, counted from the first and not wrapped.
        self._yaws: list[float] = []

    def add(self, depth_m: np.ndarray, pose: np.ndarray, stopping: bool) -> None:
        """Take in a frame [height, width] from `pose` (x, y, yaw). `stopping` says that no more will come.

        Raises:
            InputError: If the frames so far contradict the camera's description.
        """
        if self._settled:
            return
        planes = find_level_planes(depth_m, self._camera)
        if any(self._fits(plane) for plane in planes):
            self._settled = True
            return
        self._planes += planes
        readings = (depth_m > 0) & (depth_m < self._camera.max_depth_m)
        self._greatest_depth_m = max(self._greatest_depth_m, float(depth_m.max(where=readings, initial=0)))
        self._follow(pose)
        turned = max(self._yaws) - min(self._yaws)
        travelled_m = math.dist(pose[:2], self._first_place)
        if turned >= (math.pi if stopping else 2 * math.pi) or travelled_m >= _LOOKED_ROUND_M:
            self._refuse_if_contradicted()
            self._settled = True

    def _follow(self, pose: np.ndarray) -> None:
        if self._yaws:
            self._yaws.append(self._yaws[-1] + float(wrap(pose[2] - self._last_yaw)))
        else:
            self._yaws.append(0.0)
            self._first_place = pose[:2].copy()
        self._last_yaw = pose[2]

    def _fits(self, plane: Mounting) -> bool:
        higher_m = plane.height_m - self._camera.mount_height_m
        tilt_deg = abs(plane.pitch_down_deg - self._camera.pitch_down_deg)
        return -_LOWER_TOLERANCE_M <= higher_m <= _HIGHER_TOLERANCE_M and tilt_deg <= _PITCH_TOLERANCE_DEG

    def _refuse_if_contradicted(self) -> None:
        camera = self._camera
        if 0 < self._greatest_depth_m <= 1:
            raise InputError(
                "The robot has looked round, and no depth was above 1. Depth must be in metres, not scaled from 0 to 1 "
                "as habitat-lab gives it unless its depth sensor has normalize_depth set to false."
            )
        floors = _clusters(np.array(self._planes).reshape(-1, 2), _LEAST_FRAMES)
        if floors:
            raise InputError(
                f"The floor shows a camera that is {floors[0].height_m:.2f} m high and pitched down by "
                f"{floors[0].pitch_down_deg:.0f}°, but it is described as {camera.mount_height_m:g} m high and pitched "
                f"down by {camera.pitch_down_deg:g}°. If the depth is in metres, give load_agent a "
                f"Camera(..., mount_height_m={floors[0].height_m:.2f}, pitch_down_deg={floors[0].pitch_down_deg:.0f})."
            )


def find_level_planes(depth_m: np.ndarray, camera: Camera) -> list[Mounting]:
    """Return the camera's mounting above each large plane in a frame that could be level, the largest first.

    Two points of one image column lie on a line. On a level plane, all such lines have the same slope and the same
    distance from the camera, so each pair of points votes for a tilt and a height.
    """
    rows = np.linspace(0, camera.height - 1, min(_GRID, camera.height)).astype(int)
    columns = np.linspace(0, camera.width - 1, min(_GRID, camera.width)).astype(int)
    ahead_m = depth_m[np.ix_(rows, columns)].astype(float)
    ahead_m[~((ahead_m > 0) & (ahead_m < camera.max_depth_m))] = np.nan
    up_slopes = replace(camera, pitch_down_deg=0.0).row_slopes()[1]
    up_m = ahead_m * up_slopes[rows, None]

    further = slice(None, -_PAIR_GAP)
    nearer = slice(_PAIR_GAP, None)
    pitches = np.arctan2(up_m[further] - up_m[nearer], ahead_m[further] - ahead_m[nearer])
    heights_m = ahead_m[nearer] * np.sin(pitches) - up_m[nearer] * np.cos(pitches)
    pitches_deg = np.degrees(pitches)
    plausible = (heights_m > 0) & (pitches_deg > _FLOOR_PITCHES_DEG[0]) & (pitches_deg < _FLOOR_PITCHES_DEG[1])
    return _clusters(np.column_stack([pitches_deg[plausible], heights_m[plausible]]), _LEAST_VOTES)


def _clusters(votes: np.ndarray, least_votes: int) -> list[Mounting]:
    """Return the medians of the largest groups of like votes [vote, (pitch, height)], the largest first."""
    found: list[Mounting] = []
    while len(votes) >= least_votes and len(found) < _MOST_PLANES:
        pitches_deg, heights_m = votes.T
        pitch_gaps = np.abs(pitches_deg[:, None] - pitches_deg) / _SAME_PITCH_DEG
        height_gaps = np.abs(heights_m[:, None] - heights_m) / (_SAME_HEIGHT_SHARE * heights_m[:, None])
        gaps = np.maximum(pitch_gaps, height_gaps)
        from_centre = gaps[(gaps < 1).sum(axis=1).argmax()]
        if np.count_nonzero(from_centre < 1) < least_votes:
            break
        pitch_deg, height_m = np.median(votes[from_centre < 1], axis=0)
        found.append(Mounting(float(pitch_deg), float(height_m)))
        votes = votes[from_centre > 2]  # a noisy plane's outskirts are no plane of their own
    return found
