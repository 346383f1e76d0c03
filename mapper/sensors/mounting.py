"""Checking a depth camera's declared unit, height and tilt against the floor that it sees.

If any of them is wrong, the floor is mapped as an obstacle, and the robot takes itself to be walled in.
"""

from __future__ import annotations

import logging
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mapper.errors import InputError
from mapper.frames import wrap
from mapper.sensors.camera import Camera

logger = logging.getLogger(__name__)

_GRID = 20  # pixels that are sampled along each side of the image
_PAIR_GAP = 2  # sampled rows between the two points that give a slope; neighbours would give mostly noise
_FLOOR_PITCHES_DEG = (-45, 82)
_WALL_MARGIN_DEG = 8.0  # what is this near to upright, by the declared tilt, is a wall
_LEAST_VOTES = 12
_MOST_PLANES = 3  # in one frame: the floor may be less of the picture than a table or a bed
# Within these of each other, two estimates are of the same plane.
_SAME_PITCH_DEG = 4.0
_SAME_HEIGHT_SHARE = 0.1
_OBSTACLE_MARGIN = 0.75  # the floor may appear at this share of the lowest obstacle's height
_UPWARD_TOLERANCE_DEG = 4.0
_HIGHER_TOLERANCE_M = 0.3
_LOOKED_ROUND_M = 2.0  # of travel, which shows as much as a full turn
# Unlike a table or a bed, the floor is seen in most directions, and has next to nothing below it.
_LEAST_FLOOR_FRAMES = 3
_LEAST_FLOOR_FRAME_SHARE = 0.5
_MOST_SHARE_BELOW_FLOOR = 0.02
_BELOW_FLOOR_M = 0.1
_BELOW_FLOOR_PER_M = 0.05  # of depth, since noise and the error of the tilt grow with it


class Mounting(NamedTuple):
    """A camera's tilt and height, relative to a plane below it."""

    pitch_down_deg: float
    height_m: float


class SampledPoints(NamedTuple):
    """Points [row, column] of a frame, along the optical axis and towards the image's top. NaN is no reading."""

    ahead_m: np.ndarray
    up_m: np.ndarray


class MountingCheck:
    """Follows an episode's first frames, until one shows the floor where the camera's description puts it.

    One frame proves nothing, since the robot may face a wall or a table. So the camera is refused only once the robot
    has looked round, and has seen a floor elsewhere.

    Args:
        camera: The camera as it is declared.
        reach_m: How far ahead readings are mapped.
        lowest_obstacle_m: The height from which a point is mapped as an obstacle.
    """

    def __init__(self, camera: Camera, reach_m: float, lowest_obstacle_m: float) -> None:
        self._camera = camera
        self._reach_m = min(reach_m, camera.max_depth_m)
        self._highest_floor_m = _OBSTACLE_MARGIN * lowest_obstacle_m
        self._settled = False
        self._frames: list[SampledPoints] = []
        self._planes: list[Mounting] = []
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
        points = sample_points(depth_m, self._camera)
        planes = find_level_planes(points, self._camera.pitch_down_deg)
        if any(self._is_mapped_as_floor(plane) and not self._is_far_below(plane) for plane in planes):
            self._settled = True
            return
        self._frames.append(points)
        self._planes += planes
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

    def _is_mapped_as_floor(self, plane: Mounting) -> bool:
        """Return whether the declared mounting leaves a plane level, and below the obstacles as far as it is mapped."""
        tilt_deg = plane.pitch_down_deg - self._camera.pitch_down_deg
        near_height_m = self._camera.mount_height_m - plane.height_m
        far_height_m = near_height_m + self._reach_m * math.sin(math.radians(tilt_deg))
        return tilt_deg >= -_UPWARD_TOLERANCE_DEG and max(near_height_m, far_height_m) <= self._highest_floor_m

    def _is_far_below(self, plane: Mounting) -> bool:
        return plane.height_m > self._camera.mount_height_m + _HIGHER_TOLERANCE_M

    def _refuse_if_contradicted(self) -> None:
        camera = self._camera
        depths_m = np.array([points.ahead_m for points in self._frames])
        if (depths_m <= 1).any() and not (depths_m > 1).any():
            raise InputError(
                "The robot has looked round, and no depth was above 1. Depth must be in metres, not scaled from 0 to 1 "
                "as habitat-lab gives it unless its depth sensor has normalize_depth set to false."
            )
        floor = self._find_floor()
        if floor is None:
            return
        pitch_down_deg = round(floor.pitch_down_deg)
        message = (
            f"The floor shows a camera that is {floor.height_m:.2f} m high and pitched down by {pitch_down_deg}°, but "
            f"it is described as {camera.mount_height_m:g} m high and pitched down by {camera.pitch_down_deg:g}°. "
            "If the depth is in metres, give load_agent a "
            f"Camera(..., mount_height_m={floor.height_m:.2f}, pitch_down_deg={pitch_down_deg})."
        )
        if not self._is_mapped_as_floor(floor):
            raise InputError(message)
        logger.warning("%s If the robot stands on a platform, nothing is wrong.", message)

    def _find_floor(self) -> Mounting | None:
        least_frames = max(_LEAST_FLOOR_FRAMES, math.ceil(_LEAST_FLOOR_FRAME_SHARE * len(self._frames)))
        ahead_m = np.array([points.ahead_m for points in self._frames])
        up_m = np.array([points.up_m for points in self._frames])
        for plane in _clusters(np.array(self._planes).reshape(-1, 2), least_frames):
            pitch = math.radians(plane.pitch_down_deg)
            heights_m = plane.height_m + up_m * math.cos(pitch) - ahead_m * math.sin(pitch)
            below = heights_m < -_BELOW_FLOOR_M - _BELOW_FLOOR_PER_M * ahead_m
            if below.sum() <= _MOST_SHARE_BELOW_FLOOR * np.isfinite(ahead_m).sum():
                return plane
        return None


def sample_points(depth_m: np.ndarray, camera: Camera) -> SampledPoints:
    """Return the points that a coarse grid of a frame's pixels shows."""
    rows = np.linspace(0, camera.height - 1, min(_GRID, camera.height)).astype(int)
    columns = np.linspace(0, camera.width - 1, min(_GRID, camera.width)).astype(int)
    ahead_m = depth_m[np.ix_(rows, columns)].astype(float)
    ahead_m[~((ahead_m > 0) & (ahead_m < camera.max_depth_m))] = np.nan
    up_slopes = replace(camera, pitch_down_deg=0.0).row_slopes()[1]
    return SampledPoints(ahead_m=ahead_m, up_m=ahead_m * up_slopes[rows, None])


def find_level_planes(points: SampledPoints, declared_pitch_deg: float) -> list[Mounting]:
    """Return the camera's mounting above each large plane in a frame that could be level, the largest first.

    Two points of one image column lie on a line. On a level plane, all such lines have the same slope and the same
    distance from the camera, so each pair of points votes for a tilt and a height.
    """
    ahead_m, up_m = points
    further = slice(None, -_PAIR_GAP)
    nearer = slice(_PAIR_GAP, None)
    pitches = np.arctan2(up_m[further] - up_m[nearer], ahead_m[further] - ahead_m[nearer])
    heights_m = ahead_m[nearer] * np.sin(pitches) - up_m[nearer] * np.cos(pitches)
    pitches_deg = np.degrees(pitches)
    plausible = (heights_m > 0) & (pitches_deg > _FLOOR_PITCHES_DEG[0]) & (pitches_deg < _FLOOR_PITCHES_DEG[1])
    plausible &= np.abs(pitches_deg - declared_pitch_deg - 90) > _WALL_MARGIN_DEG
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
