"""Driving along a route over stairs, and what the robot learns of the ground by doing so."""

from __future__ import annotations

import math

import numpy as np

from mapper.grid.voxels import BUMPED, LAYER_M, SIDE_M, TOP, TRODDEN, VoxelMap, voxel_of

# The robot aims at a point of its route up to this far ahead, if the route strays no further than this from the
# straight line there. Stairs are narrow, so both are less where the route rises or falls.
_AIM_POINTS_ON_FLOOR = 20
_AIM_POINTS_ON_STAIRS = 8
_STRAY_ON_FLOOR_M = 0.13
_STRAY_ON_STAIRS_M = 0.09
_MIN_AIM_M = 0.2
_LEVEL_M = 0.12
# A step has met something if this share of it is missing, or with slipping wheels this share along the heading.
_BUMP_SHARE = 0.4
_SLIPPING_BUMP_SHARE = 0.65
# A bump closes this much of an edge on each side of the contact, up to this far above and below the robot's feet.
_BUMP_HALF_WIDTH_M = 0.1
_BUMP_HALF_HEIGHT_M = 0.5
_BUMP_DEPTH_M = 0.08


def next_aim(route_m: np.ndarray, position_m: np.ndarray) -> int:
    """Return the index of the point of a route [point, (x, y, z)] at which a robot at (x, y, z) should aim."""
    nearest = int(np.linalg.norm(route_m - position_m, axis=1).argmin())
    offsets_m = route_m[nearest : nearest + _AIM_POINTS_ON_FLOOR] - position_m
    max_stray_m = _STRAY_ON_FLOOR_M
    if np.abs(offsets_m[:_AIM_POINTS_ON_STAIRS, 2]).max() > _LEVEL_M:
        offsets_m = offsets_m[:_AIM_POINTS_ON_STAIRS]
        max_stray_m = _STRAY_ON_STAIRS_M
    x, y, _ = offsets_m.T
    ranges_m = np.maximum(np.hypot(x, y), 1e-9)
    strays_m = np.tril(np.abs(x[:, None] * y - y[:, None] * x) / ranges_m[:, None])  # [aim, point on the way]
    strays_m[:, 0] = 0  # the robot may be beside its route
    is_too_far = (strays_m.max(axis=1) > max_stray_m) & (np.roll(ranges_m, 1) >= _MIN_AIM_M)
    is_too_far[0] = False
    return nearest + (int(is_too_far.argmax()) if is_too_far.any() else len(offsets_m)) - 1


def mark_trail(voxels: VoxelMap, start_m: np.ndarray, end_m: np.ndarray) -> None:
    """Mark the ground between two positions (x, y, z) as trodden, in columns that join side by side."""
    num_points = math.ceil(2 * np.linalg.norm(end_m - start_m) / LAYER_M) + 1
    trail = voxel_of(np.linspace(start_m, end_m, num_points)) - voxels.corner
    x, y, z = trail.clip(0, np.array(voxels.flags.shape) - 1).T
    voxels.flags[x, y, z] |= TRODDEN
    voxels.flags[x[1:], y[:-1], z[1:]] |= TRODDEN


def is_bump(commanded_m: np.ndarray, moved_m: np.ndarray, wheels_slip: bool) -> bool:
    """Return whether something has stopped a robot, given the move (x, y) that it was told to make and the one it made.

    Wheels that slip also take the robot too far, and sideways, so then only a step that falls short counts.
    """
    missing_m = commanded_m - moved_m
    if wheels_slip:
        return bool(missing_m @ commanded_m > _SLIPPING_BUMP_SHARE * (commanded_m @ commanded_m))
    return bool(commanded_m.any() and np.linalg.norm(missing_m) > _BUMP_SHARE * np.linalg.norm(commanded_m))


def close_all_but_floor(voxels: VoxelMap, position_m: np.ndarray, radius_m: float, half_height_m: float) -> None:
    """Mark as bumped those columns of a cylinder round (x, y, z) that have no known ground at that height."""
    level_flags, _ = voxels.around(position_m, radius_m, LAYER_M, LAYER_M)
    is_floor = (level_flags & (TOP | TRODDEN)).any(axis=2)
    flags, distances_m = voxels.around(position_m, radius_m, half_height_m, half_height_m)
    flags[~is_floor & (distances_m <= radius_m)] |= BUMPED


def mark_bump(voxels: VoxelMap, position_m: np.ndarray, missing_m: np.ndarray, radius_m: float) -> None:
    """Mark what has stopped a robot at (x, y, z). It lies in the direction (x, y) of the step's missing motion."""
    normal = np.append(missing_m / np.linalg.norm(missing_m), 0)
    along = np.array([-normal[1], normal[0], 0])
    sides_m = np.arange(-_BUMP_HALF_WIDTH_M, _BUMP_HALF_WIDTH_M + SIDE_M / 4, SIDE_M / 2)
    points_m = position_m + (radius_m + _BUMP_DEPTH_M) * normal + sides_m[:, None] * along
    voxels.mark(BUMPED, points_m, half_height_m=_BUMP_HALF_HEIGHT_M)
