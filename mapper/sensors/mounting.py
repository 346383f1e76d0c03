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
from mapper.sensors.ground import DROP_DEPTH_M

logger = logging.getLogger(__name__)

# Finding planes in one frame.
_SAMPLES_PER_SIDE = 20
_PAIR_GAP_ROWS = 2  # between the two samples that give a slope; neighbours would give mostly noise
_MIN_PITCH_DOWN_DEG = -45
_MAX_PITCH_DOWN_DEG = 82
_WALL_MARGIN_DEG = 8.0  # a surface that is this near to upright, by the declared tilt, is a wall
_MIN_VOTES = 12
_MAX_PLANES = 3  # more than one, since the floor may fill less of the picture than a table or a bed

# Two estimates that differ by less than these belong to the same plane.
_SAME_PITCH_DEG = 4.0
_SAME_HEIGHT_SHARE = 0.1

# How wrong the declared mounting may be.
_OBSTACLE_MARGIN = 0.75  # the floor may appear at this share of the lowest obstacle's height
_UPWARD_TOLERANCE_DEG = 4.0
_HIGHER_TOLERANCE_M = 0.3

# Telling the floor from a table or a bed: it is seen in most directions, and next to nothing lies below it.
_LOOKED_ROUND_M = 2.0  # travelling this far shows as much as a full turn
_SWINGING_RAD = 4 * math.pi  # after turning this much in all, half a circle counts as looking round
_MIN_FLOOR_FRAMES = 3
_MIN_FLOOR_FRAME_SHARE = 0.5
_MAX_SHARE_BELOW_FLOOR = 0.02
_BELOW_FLOOR_M = 0.1
_BELOW_FLOOR_PER_M = 0.05  # added for each metre of depth, since noise and the tilt's error grow with it


class Mounting(NamedTuple):
    """A camera's tilt and height, relative to a plane below it.

    Attributes:
        pitch_down_deg: The angle by which the optical axis points down towards the plane.
        height_m: The camera's distance from the plane.
    """

    pitch_down_deg: float
    height_m: float


class SampledPoints(NamedTuple):
    """The points that a grid of a frame's pixels shows, in the camera's frame. They are NaN without a reading.

    Attributes:
        ahead_m: The distances [row, column] along the optical axis.
        up_m: The distances [row, column] from that axis, towards the top of the image.
    """

    ahead_m: np.ndarray
    up_m: np.ndarray


class MountingCheck:
    """Watches an episode's first frames, until one shows the floor where the camera's description puts it.

    One frame proves nothing, since the robot may face a wall or a table. So the camera is refused only once the robot
    has looked round, and has seen a floor elsewhere.

    Args:
        camera: The camera as it is declared.
        reach_m: How far ahead readings are mapped.
        lowest_obstacle_m: The height from which a point is mapped as an obstacle.
        maps_drops: Whether ground below the floor is mapped as a drop, so that the floor must not appear there either.
    """

    def __init__(self, camera: Camera, reach_m: float, lowest_obstacle_m: float, maps_drops: bool = False) -> None:
        self._camera = camera
        self._reach_m = min(reach_m, camera.max_depth_m)
        self._highest_floor_m = _OBSTACLE_MARGIN * lowest_obstacle_m
        self._higher_tolerance_m = min(DROP_DEPTH_M, lowest_obstacle_m) if maps_drops else _HIGHER_TOLERANCE_M
        self._maps_drops = maps_drops
        self._settled = False
        self._frames: list[SampledPoints] = []
        self._planes: list[Mounting] = []
        self._first_position = np.zeros(2)
        self._last_yaw = 0.0
        #: The heading at each frame, counted from the first and not wrapped.
        self._yaws: list[float] = []

    @property
    def is_settled(self) -> bool:
        """Whether the camera has been found to be as declared, or the robot has looked round without a verdict."""
        return self._settled

    def add(self, depth_m: np.ndarray, pose: np.ndarray, stopping: bool) -> None:
        """Check one more frame. Once the question is settled either way, this does nothing.

        Args:
            depth_m: The depth image [height, width].
            pose: The robot's (x, y, yaw), in metres and radians, in any fixed frame.
            stopping: Whether this is the episode's last frame, in which case half a turn counts as looking round.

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
        self._record_pose(pose)
        turned_rad = max(self._yaws) - min(self._yaws)
        # A robot whose map is nonsense may swing to and fro, and never complete its circle.
        swings = np.abs(np.diff(self._yaws)).sum() >= _SWINGING_RAD
        required_turn_rad = math.pi if stopping or swings else 2 * math.pi
        travelled_m = math.dist(pose[:2], self._first_position)
        if turned_rad >= required_turn_rad or travelled_m >= _LOOKED_ROUND_M:
            self._refuse_if_contradicted(_MIN_FLOOR_FRAME_SHARE)
            self._settled = True

    def blame_if_possible(self) -> None:
        """Raise an InputError if even a few frames contradict the camera. Call it if no floor has been mapped."""
        if self._frames:
            self._refuse_if_contradicted(min_frame_share=0.0, is_walled_in=True)

    def _record_pose(self, pose: np.ndarray) -> None:
        x, y, yaw = pose
        if self._yaws:
            self._yaws.append(self._yaws[-1] + float(wrap(yaw - self._last_yaw)))
        else:
            self._yaws.append(0.0)
            self._first_position = np.array([x, y])
        self._last_yaw = yaw

    def _is_mapped_as_floor(self, plane: Mounting) -> bool:
        """Return whether the declared mounting leaves a plane level, and below the obstacles as far as it is mapped."""
        tilt_deg = plane.pitch_down_deg - self._camera.pitch_down_deg
        near_height_m = self._camera.mount_height_m - plane.height_m
        far_height_m = near_height_m + self._reach_m * math.sin(math.radians(tilt_deg))
        return tilt_deg >= -_UPWARD_TOLERANCE_DEG and max(near_height_m, far_height_m) <= self._highest_floor_m

    def _is_far_below(self, plane: Mounting) -> bool:
        """Return whether a plane lies well below where the floor is declared to be."""
        return plane.height_m > self._camera.mount_height_m + self._higher_tolerance_m

    def _refuse_if_contradicted(self, min_frame_share: float, is_walled_in: bool = False) -> None:
        """Raise an error if the depth is normalised or the floor would be mapped as an obstacle. Warn if it is low."""
        camera = self._camera
        depths_m = np.array([points.ahead_m for points in self._frames])
        if (depths_m <= 1).any() and not (depths_m > 1).any():
            raise InputError(
                "The robot has looked round, and no depth was above 1. Depth must be in metres, not scaled from 0 to 1 "
                "as habitat-lab gives it unless its depth sensor has normalize_depth set to false."
            )
        floor = self._find_floor(min_frame_share)
        if floor is None:
            return
        pitch_down_deg = round(floor.pitch_down_deg)
        message = (
            f"The floor shows a camera that is {floor.height_m:.2f} m high and pitched down by {pitch_down_deg}°, but "
            f"it is described as {camera.mount_height_m:g} m high and pitched down by {camera.pitch_down_deg:g}°. "
            "If the depth is in metres, give load_agent a "
            f"Camera(..., mount_height_m={floor.height_m:.2f}, pitch_down_deg={pitch_down_deg})."
        )
        if self._maps_drops and self._is_far_below(floor):
            message += " As it is, that floor may be mapped as a drop, and the robot will not drive there."
        if not self._is_mapped_as_floor(floor) or (is_walled_in and self._is_far_below(floor)):
            raise InputError(message)
        logger.warning("%s If the robot stands on a platform, nothing is wrong.", message)

    def _find_floor(self, min_frame_share: float) -> Mounting | None:
        """Return the plane that this share of the frames show and that has next to nothing below it, or None."""
        min_frames = max(_MIN_FLOOR_FRAMES, math.ceil(min_frame_share * len(self._frames)))
        ahead_m = np.array([points.ahead_m for points in self._frames])
        up_m = np.array([points.up_m for points in self._frames])
        plane_pitches_deg = np.array([plane.pitch_down_deg for plane in self._planes])
        plane_heights_m = np.array([plane.height_m for plane in self._planes])
        for plane in _cluster_votes(plane_pitches_deg, plane_heights_m, min_frames):
            pitch = math.radians(plane.pitch_down_deg)
            heights_m = plane.height_m + up_m * math.cos(pitch) - ahead_m * math.sin(pitch)
            below = heights_m < -_BELOW_FLOOR_M - _BELOW_FLOOR_PER_M * ahead_m
            if below.sum() <= _MAX_SHARE_BELOW_FLOOR * np.isfinite(ahead_m).sum():
                return plane
        return None


def sample_points(depth_m: np.ndarray, camera: Camera) -> SampledPoints:
    """Return the points that a coarse grid of pixels shows, in a depth image [height, width]."""
    rows = np.linspace(0, camera.height - 1, min(_SAMPLES_PER_SIDE, camera.height)).astype(int)
    columns = np.linspace(0, camera.width - 1, min(_SAMPLES_PER_SIDE, camera.width)).astype(int)
    ahead_m = depth_m[np.ix_(rows, columns)].astype(float)
    has_reading = (ahead_m > 0) & (ahead_m < camera.max_depth_m)
    ahead_m[~has_reading] = np.nan
    _, up_slopes = replace(camera, pitch_down_deg=0.0).row_slopes()
    return SampledPoints(ahead_m=ahead_m, up_m=ahead_m * up_slopes[rows, None])


def find_level_planes(points: SampledPoints, declared_pitch_deg: float) -> list[Mounting]:
    """Return the camera's mounting above each large plane in a frame that could be level, the largest first.

    Two points of one image column lie on a line. On a level plane, all such lines have the same slope and the same
    distance from the camera, so each pair of points votes for a tilt and a height.
    """
    ahead_m, up_m = points
    further = slice(None, -_PAIR_GAP_ROWS)
    nearer = slice(_PAIR_GAP_ROWS, None)
    pitches = np.arctan2(up_m[further] - up_m[nearer], ahead_m[further] - ahead_m[nearer])
    heights_m = ahead_m[nearer] * np.sin(pitches) - up_m[nearer] * np.cos(pitches)
    pitches_deg = np.degrees(pitches)
    plausible = (heights_m > 0) & (pitches_deg > _MIN_PITCH_DOWN_DEG) & (pitches_deg < _MAX_PITCH_DOWN_DEG)
    from_upright_deg = np.abs(pitches_deg - declared_pitch_deg - 90)
    plausible &= from_upright_deg > _WALL_MARGIN_DEG
    return _cluster_votes(pitches_deg[plausible], heights_m[plausible], _MIN_VOTES)


def _cluster_votes(pitches_deg: np.ndarray, heights_m: np.ndarray, min_votes: int) -> list[Mounting]:
    """Return the medians of the largest groups of similar votes, the largest first. A vote is a pitch and a height."""
    planes: list[Mounting] = []
    while len(pitches_deg) >= min_votes and len(planes) < _MAX_PLANES:
        # The gaps between all pairs of votes, in units of the tolerance for one plane.
        pitch_gaps = np.abs(pitches_deg[:, None] - pitches_deg) / _SAME_PITCH_DEG
        height_gaps = np.abs(heights_m[:, None] - heights_m) / (_SAME_HEIGHT_SHARE * heights_m[:, None])
        gaps = np.maximum(pitch_gaps, height_gaps)
        densest_vote = (gaps < 1).sum(axis=1).argmax()
        in_cluster = gaps[densest_vote] < 1
        if np.count_nonzero(in_cluster) < min_votes:
            break
        pitch_deg = float(np.median(pitches_deg[in_cluster]))
        height_m = float(np.median(heights_m[in_cluster]))
        planes.append(Mounting(pitch_down_deg=pitch_deg, height_m=height_m))
        # The votes just outside the cluster are its noise, and must not count as a plane of their own.
        remaining = gaps[densest_vote] > 2
        pitches_deg = pitches_deg[remaining]
        heights_m = heights_m[remaining]
    return planes
