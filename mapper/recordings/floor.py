"""Which way is up in a recording's world, and where its floor is."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mapper.errors import InputError
from mapper.recordings.frames import Recording

_FRAMES, _POINTS, _GUESSES = 24, 20_000, 1500
_THICKNESS_M = 0.04
_MAX_PITCH_DEG, _MAX_ROLL_DEG = 70, 25
_LEAST_SHARE = 0.02
_BELOW_PENALTY = 10  # nothing lies under a floor, which is how it differs from a table


@dataclass(frozen=True)
class Floor:
    """The plane of points p with p · up = level_m, in the world of the camera's poses."""

    up: tuple[float, ...] = (0.0, 0.0, 1.0)
    level_m: float = 0.0
    #: A left-handed world, seen from above, would give the building's mirror image.
    left_handed: bool = False

    def world_to_map(self) -> np.ndarray:
        """A pose [4, 4] that puts the floor at z = 0, and keeps the world's x (or, if that is up, its y) as x."""
        up = np.array(self.up) / np.linalg.norm(self.up)
        axis = np.eye(3)[0 if abs(up[0]) < 0.9 else 1]
        left = np.cross(up, axis) / np.linalg.norm(np.cross(up, axis))
        pose = np.eye(4)
        pose[:3, :3], pose[2, 3] = [np.cross(left, up), -left if self.left_handed else left, up], -self.level_m
        return pose


def find_floor(recording: Recording, max_depth_m: float, up: tuple[float, ...] | None = None) -> Floor:
    """The plane under the cameras with the most points on it and the fewest below, by random sampling.

    Unless `up` is given, the camera is taken to be held about level from side to side, however it is pitched.
    """
    rng, poses, intrinsics = np.random.default_rng(0), recording.poses, recording.intrinsics
    chosen = np.unique(np.linspace(0, len(poses) - 1, _FRAMES).astype(int))
    images = [intrinsics.points(recording.depth_m(index), poses[index], max_depth_m) for index in chosen]
    clouds = [image[np.isfinite(image[..., 0])] for image in images]
    if not any(map(len, clouds)):
        raise InputError(f"The depth images have no reading nearer than {max_depth_m:g} m. Is their unit right?")
    points = rng.choice(np.vstack(clouds), _POINTS)
    # Three points from the lower part of one image are far likelier to be floor than any three.
    lower = [cloud[len(cloud) * 2 // 3 :] for cloud in clouds if len(cloud)]
    first, second, third = np.hstack([rng.choice(cloud, (3, _GUESSES // len(lower))) for cloud in lower])
    normals = np.cross(second - first, third - first) if up is None else np.tile(np.array(up, float), (len(first), 1))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12
    if up is None:
        rights, tops = poses[chosen, :3, 0], -np.sign(intrinsics.fy) * poses[chosen, :3, 1]
        normals *= np.sign((normals @ tops.T).mean(axis=1, keepdims=True))
        upright = np.median(normals @ tops.T, axis=1) > np.cos(np.radians(_MAX_PITCH_DEG))
        normals[~upright | (np.median(np.abs(normals @ rights.T), axis=1) > np.sin(np.radians(_MAX_ROLL_DEG)))] = 0
    best_score, best = _LEAST_SHARE * len(points), None
    for normal, level_m in zip(normals, (normals * first).sum(axis=1)):
        if np.median(poses[:, :3, 3] @ normal) > level_m + 0.1:
            heights = points @ normal - level_m
            score = (np.abs(heights) < _THICKNESS_M).sum() - _BELOW_PENALTY * (heights < -0.25).sum()
            if score > best_score:
                best_score, best = score, (normal, level_m)
    if best is None:
        raise InputError(
            "No floor was found. If the camera saw little of it, say where it is with --up and --floor. Otherwise "
            "check the depth's unit, and --camera-axes, --quaternion-order and --pose-direction."
        )
    normal, level_m = best
    for _ in range(5):
        on_floor = points[np.abs(points @ normal - level_m) < _THICKNESS_M]
        if up is None:
            fitted = np.linalg.svd(on_floor - on_floor.mean(axis=0), full_matrices=False)[2][2]
            normal = fitted * np.sign(fitted @ normal)
        level_m = np.median(on_floor @ normal)
    return Floor(tuple(normal.tolist()), float(level_m))
