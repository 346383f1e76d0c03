"""What a mesh looks like along each of its axes, before it is known which is up. Lengths are in the file's unit.

A grid of parallel rays is sent through the mesh along each axis. The free stretches between the surfaces that a ray
crosses are its *spans*. Along the true vertical, most of them are the height of a room.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exploration.sim.meshes.triangles import area_vectors

_RAYS_PER_SIDE = 64
_MAX_RAY_TESTS = 1_000_000
# Statistics of a larger mesh are taken from a sample of about this many triangles.
_MAX_SAMPLED = 100_000
# This share of the surface may lie outside the bounds on each side, as a stray object or the tip of a tree does.
_STRAY_SHARE = 0.01
# A span that ends in the open air, or meets no surface at all, may be outdoors, and counts less.
_HALF_OPEN_WEIGHT = 0.3
_OPEN_WEIGHT = 0.03
# The two ends of an axis are this share of its length each.
_END_SHARE = 0.35
# A flat mesh is taken to be this share of its length thick.
_FLAT_SHARE = 1e-4
# The outer walls, floor and ceiling lie within this share of the mesh's size from its sides, and face them.
_SHELL_SHARE = 0.08
_SHELL_COSINE = np.cos(np.radians(45))
# A triangle that reaches across this share of the mesh is a wall or a floor.
_WALL_SHARE = 0.7
# Contents count in full if they have this share of all the surface.
_FULL_CONTENTS_SHARE = 0.007
# A face is square to an axis if it is within 3 degrees of lying across it or along it.
_SQUARE_SINE = np.sin(np.radians(3))
_EPSILON = 1e-30


class Profile(NamedTuple):
    """A mesh along one axis, described as if that axis were up.

    Attributes:
        extent: The mesh's size along the axis.
        spans: The lengths of the rays' free stretches, [span].
        weights: The share of the free volume that each stands for, [span].
        closed_rays: The ray of each span that has a surface at both ends, and -1 for the others, [span].
        open_top: The share of the rays that meet a surface near the bottom, less the share near the top.
        low_contents: How far its contents lie below its middle, up to 1 at the bottom. It is 0 if they float.
        stands_on_zero: Whether its bottom is at the coordinate 0, where modellers and scanners put the floor.
        square_share: The share of the surface that is level or upright.
    """

    extent: float
    spans: np.ndarray
    weights: np.ndarray
    closed_rays: np.ndarray
    open_top: float
    low_contents: float
    stands_on_zero: bool
    square_share: float


def measure_profiles(triangles: np.ndarray) -> list[Profile]:
    """Return the profiles of some triangles, [triangle, corner, (x, y, z)], along x, y and z."""
    sample, normals, areas = _sample_surface(triangles)
    low = _quantiles(sample.min(axis=1), areas, _STRAY_SHARE)
    high = _quantiles(sample.max(axis=1), areas, 1 - _STRAY_SHARE)
    size = np.maximum(high - low, _FLAT_SHARE * np.ptp(sample, axis=(0, 1)).max() + _EPSILON)

    low_contents = _low_contents((sample - low) / size, normals, areas)
    is_square = (np.abs(normals) < _SQUARE_SINE) | (1 - normals**2 < _SQUARE_SINE**2)
    square_shares = areas @ is_square / areas.sum()

    profiles = []
    for axis in range(3):
        rays, depths = _crossings(triangles, axis, low, size)
        spans, weights, closed_rays = _spans(rays, depths, size[axis])
        num_floored = len(np.unique(rays[depths < _END_SHARE * size[axis]]))
        num_roofed = len(np.unique(rays[depths > (1 - _END_SHARE) * size[axis]]))
        profiles.append(
            Profile(
                extent=float(size[axis]),
                spans=spans,
                weights=weights,
                closed_rays=closed_rays,
                open_top=(num_floored - num_roofed) / _RAYS_PER_SIDE**2,
                low_contents=float(low_contents[axis]),
                stands_on_zero=bool(abs(low[axis]) < _SHELL_SHARE * size[axis]),
                square_share=float(square_shares[axis]),
            )
        )
    return profiles


def _sample_surface(triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return triangles that stand for the whole surface, with their unit normals and the area that each stands for."""
    all_areas = np.linalg.norm(area_vectors(triangles), axis=1).astype(np.float64) + _EPSILON
    # Large triangles are all kept, and small ones by a chance that is in proportion to their area.
    smallest_kept = all_areas.sum() / _MAX_SAMPLED if len(triangles) > _MAX_SAMPLED else 0
    is_kept = all_areas >= smallest_kept * np.random.default_rng(0).random(len(triangles))
    sample = triangles[is_kept].astype(np.float64)
    return sample, area_vectors(sample) / all_areas[is_kept, None], np.maximum(all_areas[is_kept], smallest_kept)


def _quantiles(points: np.ndarray, weights: np.ndarray, share: float) -> np.ndarray:
    """Return the (x, y, z) below which a share of the points' weight lies."""
    order = points.argsort(axis=0)
    places = (weights[order].cumsum(axis=0) >= share * weights.sum()).argmax(axis=0)
    return np.take_along_axis(points, order, axis=0)[places, np.arange(3)]


def _low_contents(triangles: np.ndarray, normals: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """Return the `low_contents` along x, y and z, of triangles whose coordinates run from 0 to 1 across the mesh."""
    centres = triangles.mean(axis=1)
    is_shell = (np.abs(centres - 0.5) > 0.5 - _SHELL_SHARE) & (np.abs(normals) > _SHELL_COSINE)
    is_outside = np.abs(centres - 0.5) > 0.5
    is_content = ~(is_shell | is_outside | (np.ptp(triangles, axis=1) > _WALL_SHARE)).any(axis=1)
    contents_area = max(areas[is_content].sum(), _FULL_CONTENTS_SHARE * areas.sum())
    lowness = areas[is_content] @ (1 - 2 * centres[is_content]) / contents_area
    touches_bottom = triangles[is_content].min(axis=(0, 1), initial=1) < _SHELL_SHARE
    return touches_bottom * lowness.clip(min=0)


def _crossings(triangles: np.ndarray, axis: int, low: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the ray and the depth of each crossing of a ray with the mesh, ordered by ray and then by depth."""
    across = [other for other in range(3) if other != axis]
    spacing = size[across] / _RAYS_PER_SIDE
    # The rays are off the middles of their cells, so that they miss the diagonals of a box's faces.
    origin = low[across] + spacing * (0.47, 0.59)

    # Each triangle is tested against the rays in its bounding rectangle, which for most triangles holds none.
    first_rays = []
    ray_counts = []
    for other, start, step in zip(across, origin, spacing):
        a, b, c = triangles[:, :, other].T
        first = np.ceil((np.minimum(np.minimum(a, b), c) - start) / step).clip(0, _RAYS_PER_SIDE).astype(np.int32)
        end = np.ceil((np.maximum(np.maximum(a, b), c) - start) / step).clip(0, _RAYS_PER_SIDE).astype(np.int32)
        first_rays.append(first)
        ray_counts.append(end - first)
    counts = ray_counts[0] * ray_counts[1]
    stride = int(counts.sum(dtype=np.int64)) // _MAX_RAY_TESTS + 1  # Only a mesh of very many layers is thinned.
    candidates = np.flatnonzero(counts)[::stride]
    counts = counts[candidates]
    tested = candidates.repeat(counts)
    places = np.arange(len(tested)) - (counts.cumsum() - counts).repeat(counts)
    columns = first_rays[0][tested] + places % ray_counts[0][tested]
    rows = first_rays[1][tested] + places // ray_counts[0][tested]

    u = triangles[tested, :, across[0]] - (origin[0] + columns * spacing[0])[:, None]
    v = triangles[tested, :, across[1]] - (origin[1] + rows * spacing[1])[:, None]
    # These are the ray's barycentric coordinates, before they are scaled to add up to 1.
    shares = np.roll(u, 1, axis=1) * np.roll(v, 2, axis=1) - np.roll(u, 2, axis=1) * np.roll(v, 1, axis=1)
    is_hit = (shares > 0).all(axis=1) | (shares < 0).all(axis=1)
    depths = np.average(triangles[tested[is_hit], :, axis], axis=1, weights=shares[is_hit]) - low[axis]
    rays = (rows * _RAYS_PER_SIDE + columns)[is_hit]
    order = np.lexsort([depths, rays])
    return rays[order], depths[order]


def _spans(rays: np.ndarray, depths: np.ndarray, extent: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the `spans`, `weights` and `closed_rays` of a `Profile`, from the crossings of its rays."""
    is_first = np.diff(rays, prepend=-1) != 0
    is_last = np.roll(is_first, -1)
    closed = depths[~is_first] - depths[~is_last]
    half_open = np.concatenate([depths[is_first], extent - depths[is_last]]).clip(min=0)
    num_missed = _RAYS_PER_SIDE**2 - np.count_nonzero(is_first)

    spans = np.concatenate([closed, half_open, [extent]])
    volumes = np.concatenate([closed, _HALF_OPEN_WEIGHT * half_open, [_OPEN_WEIGHT * num_missed * extent]])
    closed_rays = np.concatenate([rays[~is_first], np.full(len(half_open) + 1, -1)])
    return spans, volumes / max(volumes.sum(), _EPSILON), closed_rays
