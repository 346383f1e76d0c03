"""Finding which way is up in a recording's world, and where its floor is, by RANSAC."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from mapper.errors import InputError
from mapper.sensors.intrinsics import Intrinsics

#: The floor is looked for in this many frames.
NUM_FRAMES = 24
_NUM_POINTS = 20_000
_NUM_CANDIDATES = 1500
_REFINEMENT_ROUNDS = 5

# A point is on a plane if it is nearer to it than this.
_INLIER_DISTANCE_M = 0.04
_MIN_INLIER_SHARE = 0.02
# No level surface lies under a floor, which is how it differs from a table. Each point of one that is between these two
# depths below costs several inliers. Other points cost little, since a shiny floor mirrors the walls and the ceiling.
_BELOW_FLOOR_M = 0.25
_HIGHEST_TABLE_M = 1.5
_LEVEL_BELOW_PENALTY = 10
_OTHER_BELOW_PENALTY = 0.2
# A surface is level if the cosine between its normal and the vertical is above this. Normals span this many pixels.
_MIN_LEVEL_COSINE = 0.95
_NORMAL_SPAN_PIXELS = 6
# A plane that is further below the camera is another storey's floor, or the ceiling's mirror image.
_MAX_CAMERA_HEIGHT_M = 3.0
_MIN_CAMERA_HEIGHT_M = 0.05
# How far the camera is usually tilted, at most.
_MAX_PITCH_DEG = 70
_MAX_ROLL_DEG = 25
# With a larger cosine, the world's x axis is too near the vertical to be the map's x axis.
_MAX_X_AXIS_COSINE = 0.9


@dataclass(frozen=True)
class Floor:
    """The floor, as the plane of the points p with p · up = level_m in the world of the camera's poses.

    Attributes:
        up: The vertical direction (x, y, z).
        level_m: The floor's height along that direction.
        left_handed: Whether the world is left-handed. Seen from above, it would give the building's mirror image, so
            the map's y axis is then reversed.
    """

    up: tuple[float, ...] = (0.0, 0.0, 1.0)
    level_m: float = 0.0
    left_handed: bool = False

    def world_to_map(self) -> np.ndarray:
        """Return the transform [4, 4] from the world to the map's frame, in which the floor is at z = 0.

        The map's x axis follows the world's x axis or, if that one is vertical, the world's y axis.
        """
        up = np.array(self.up) / np.linalg.norm(self.up)
        world_x, world_y, _ = np.eye(3)
        reference_axis = world_x if abs(up[0]) < _MAX_X_AXIS_COSINE else world_y
        left = np.cross(up, reference_axis)
        left /= np.linalg.norm(left)
        forward = np.cross(left, up)

        transform = np.eye(4)
        transform[:3, :3] = [forward, -left if self.left_handed else left, up]
        transform[2, 3] = -self.level_m
        return transform


class DepthFrames(Protocol):
    """Depth images of one camera, each with its pose."""

    @property
    def intrinsics(self) -> Intrinsics:
        """The camera's calibration."""

    @property
    def poses(self) -> np.ndarray:
        """The poses [frame, 4, 4] from the camera's optical axes to the world."""

    def depth_m(self, index: int) -> np.ndarray:
        """Return a frame's depth [height, width] in metres."""


class _Plane(NamedTuple):
    """The points p with p · normal = level_m."""

    normal: np.ndarray
    level_m: float

    def heights_m(self, points: np.ndarray) -> np.ndarray:
        """Return how far points [n, 3] lie above the plane."""
        return points @ self.normal - self.level_m


def find_floor(recording: DepthFrames, max_depth_m: float, up: tuple[float, ...] | None = None) -> Floor:
    """Return the plane under the camera that has the most points on it and no level surface below it.

    Args:
        recording: The depth frames and their poses. Only a few frames are read.
        max_depth_m: Readings from further away are ignored.
        up: The vertical direction, if it is known. Otherwise the camera is assumed to be held about level from side to
            side, however it is pitched.

    Raises:
        InputError: If the frames show no such plane.
    """
    rng = np.random.default_rng(0)
    frames = np.unique(np.linspace(0, len(recording.poses) - 1, NUM_FRAMES).astype(int))
    clouds, cloud_normals = _point_clouds(recording, frames, max_depth_m)
    chosen = rng.choice(sum(map(len, clouds)), _NUM_POINTS)
    points = np.vstack(clouds)[chosen]
    point_normals = np.vstack(cloud_normals)[chosen]

    anchors, normals = _sample_planes(clouds, up, rng)
    if up is None:
        normals = _orient_by_camera(normals, recording, frames)
    levels_m = (normals * anchors).sum(axis=1)
    candidates = [_Plane(normal=normal, level_m=level_m) for normal, level_m in zip(normals, levels_m)]

    plane = _best_plane(candidates, points, point_normals, camera_positions=recording.poses[:, :3, 3])
    plane = _refine(plane, points, fit_normal=up is None)
    return Floor(up=tuple(plane.normal.tolist()), level_m=float(plane.level_m))


def _point_clouds(
    recording: DepthFrames, frames: np.ndarray, max_depth_m: float
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return the world points [n, 3] of each frame that has any, in the order of its pixels, and their normals."""
    clouds = []
    normals = []
    for frame in frames:
        points = recording.intrinsics.points(recording.depth_m(frame), recording.poses[frame], max_depth_m)
        has_reading = np.isfinite(points[..., 0])
        if has_reading.any():
            clouds.append(points[has_reading])
            normals.append(_normals(points)[has_reading])
    if not clouds:
        raise InputError(f"The depth images have no reading nearer than {max_depth_m:g} m. Is their unit right?")
    return clouds, normals


def _normals(points: np.ndarray) -> np.ndarray:
    """Return the unit normals at an image's points [row, column, 3]. They are NaN beside a hole or the image's edge."""
    span = _NORMAL_SPAN_PIXELS
    normals = np.full(points.shape, np.nan)
    corners = points[:-span, :-span]
    normals[:-span, :-span] = np.cross(points[span:, :-span] - corners, points[:-span, span:] - corners)
    return normals / (np.linalg.norm(normals, axis=-1, keepdims=True) + 1e-12)


def _sample_planes(
    clouds: list[np.ndarray], up: tuple[float, ...] | None, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return a point [n, 3] and a unit normal [n, 3] for each of many random planes. A given `up` is every normal."""
    # Three points from the lower third of one image are far likelier to be floor than any three.
    lower_thirds = [cloud[len(cloud) * 2 // 3 :] for cloud in clouds]
    planes_per_frame = _NUM_CANDIDATES // len(clouds)
    first, second, third = np.hstack([rng.choice(points, (3, planes_per_frame)) for points in lower_thirds])
    normals = np.cross(second - first, third - first) if up is None else np.tile(np.array(up, float), (len(first), 1))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12
    return first, normals


def _orient_by_camera(normals: np.ndarray, recording: DepthFrames, frames: np.ndarray) -> np.ndarray:
    """Turn the normals towards the top of the images, and set those to zero that would tilt the camera too much."""
    camera_rights = recording.poses[frames, :3, 0]
    camera_ups = -np.sign(recording.intrinsics.fy) * recording.poses[frames, :3, 1]
    normals = normals * np.sign((normals @ camera_ups.T).mean(axis=1, keepdims=True))
    is_upright = np.median(normals @ camera_ups.T, axis=1) > np.cos(np.radians(_MAX_PITCH_DEG))
    is_rolled = np.median(np.abs(normals @ camera_rights.T), axis=1) > np.sin(np.radians(_MAX_ROLL_DEG))
    normals[~is_upright | is_rolled] = 0
    return normals


def _best_plane(
    candidates: list[_Plane], points: np.ndarray, normals: np.ndarray, camera_positions: np.ndarray
) -> _Plane:
    """Return the candidate below the camera with the best score. One whose normal is zero is never below it."""
    best = None
    best_score = _MIN_INLIER_SHARE * len(points)
    for plane in candidates:
        camera_height_m = np.median(plane.heights_m(camera_positions))
        if not _MIN_CAMERA_HEIGHT_M < camera_height_m < _MAX_CAMERA_HEIGHT_M:
            continue
        heights_m = plane.heights_m(points)
        num_inliers = (np.abs(heights_m) < _INLIER_DISTANCE_M).sum()
        if num_inliers <= best_score:
            continue
        is_below = heights_m < -_BELOW_FLOOR_M
        is_level = np.abs(normals @ plane.normal) > _MIN_LEVEL_COSINE
        num_level_below = (is_below & is_level & (heights_m > -_HIGHEST_TABLE_M)).sum()
        score = num_inliers - _LEVEL_BELOW_PENALTY * num_level_below - _OTHER_BELOW_PENALTY * is_below.sum()
        if score > best_score:
            best = plane
            best_score = score
    if best is None:
        raise InputError(
            "No floor was found. If the camera saw little of it, say where it is with --up and --floor. Otherwise "
            "check the depth's unit, and --camera-axes, --quaternion-order and --pose-direction."
        )
    return best


def _refine(plane: _Plane, points: np.ndarray, fit_normal: bool) -> _Plane:
    """Fit the plane to its inliers, several times over."""
    for _ in range(_REFINEMENT_ROUNDS):
        inliers = points[np.abs(plane.heights_m(points)) < _INLIER_DISTANCE_M]
        normal = plane.normal
        if fit_normal:
            _, _, principal_axes = np.linalg.svd(inliers - inliers.mean(axis=0), full_matrices=False)
            thinnest_axis = principal_axes[-1]
            normal = thinnest_axis * np.sign(thinnest_axis @ normal)
        plane = _Plane(normal=normal, level_m=np.median(inliers @ normal))
    return plane
