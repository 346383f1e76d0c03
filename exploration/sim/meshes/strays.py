"""Finding the triangles that lie far from the rest of a mesh, as a scanner's outliers and a modeller's leftovers do.

They come in three kinds. A *spike* reaches from the building to one misplaced corner, an *island* is apart from it, and
a *loner* is one of a very few triangles that stick out of it. Lengths are in the file's unit, which is not known yet.
"""

from __future__ import annotations

import numpy as np

from exploration.sim.meshes.triangles import area_vectors

# Nothing strays that is within this share of the building's length from its bounding box.
_NEAR_SHARE = 0.25
# A needle's long edges are this many times as long as its short one.
_NEEDLE_RATIO = 5.0
# An island is part of the building if it has this many triangles, and this share of the largest island's area.
_MIN_TRIANGLES = 8
_MIN_AREA_SHARE = 0.1
_MAX_LONERS_PER_SIDE = 3
# A triangle is flat along an axis if its size there is less than this share of its length.
_FLAT_SHARE = 0.01


def stray_distances(triangles: np.ndarray) -> np.ndarray:
    """Return how far each of some triangles [triangle, corner, (x, y, z)] strays from the building, or else 0."""
    distances = np.zeros(len(triangles))
    for measure in (_spike_lengths, _island_distances, _loner_lengths):
        is_left = distances == 0
        if np.count_nonzero(is_left) > _MIN_TRIANGLES:
            distances[is_left] = measure(triangles if is_left.all() else triangles[is_left])
    return distances if (distances == 0).any() else np.zeros(len(triangles))


def _spike_lengths(triangles: np.ndarray) -> np.ndarray:
    """Return how far the tip of each needle strays from all other corners. A long corridor has no such tips."""
    squared_edges = np.empty((len(triangles), 3))  # each opposite to its corner
    for corner in range(3):
        edges = triangles[:, corner - 1] - triangles[:, corner - 2]
        squared_edges[:, corner] = np.einsum("ij,ij->i", edges, edges)
    is_tip = _NEEDLE_RATIO**2 * squared_edges < np.minimum(np.roll(squared_edges, 1, 1), np.roll(squared_edges, 2, 1))
    others = [triangles[..., axis][~is_tip] for axis in range(3)]
    low, high = np.array([(values.min(), values.max()) for values in others]).T
    tips = triangles[is_tip]
    lengths = np.zeros(len(triangles))
    lengths[np.nonzero(is_tip)[0]] = _distances_if_far(tips, tips, low, high)
    return lengths


def _island_distances(triangles: np.ndarray) -> np.ndarray:
    """Return how far each triangle strays from the large islands, which are told apart along one axis at a time."""
    lows, highs = _boxes(triangles)
    areas = np.linalg.norm(area_vectors(triangles), axis=1)
    building = np.arange(len(triangles))
    for axis in range(3):
        building = building[lows[building, axis].argsort()]
        reaches = np.maximum.accumulate(highs[building, axis])
        islands = np.cumsum(np.append(False, lows[building[1:], axis] > reaches[:-1]))
        island_areas = np.bincount(islands, areas[building]) * (np.bincount(islands) >= _MIN_TRIANGLES)
        building = building[(island_areas >= _MIN_AREA_SHARE * island_areas.max())[islands]]
    if len(building) == len(triangles):
        return np.zeros(len(triangles))
    return _distances_if_far(lows, highs, lows[building].min(axis=0), highs[building].max(axis=0))


def _loner_lengths(triangles: np.ndarray) -> np.ndarray:
    """Return how far each triangle sticks out of the box round all but the outermost few. A flat one may be ground."""
    lows, highs = _boxes(triangles)
    low = np.array([np.partition(values, _MAX_LONERS_PER_SIDE)[_MAX_LONERS_PER_SIDE] for values in lows.T])
    high = -np.array([np.partition(-values, _MAX_LONERS_PER_SIDE)[_MAX_LONERS_PER_SIDE] for values in highs.T])
    lengths = np.zeros(len(triangles))
    outer = np.flatnonzero(((lows < low) | (highs > high)).any(axis=1))
    sizes = highs[outer] - lows[outer]
    is_flat = sizes.min(axis=1) < _FLAT_SHARE * sizes.max(axis=1)
    is_ground = is_flat & (_distances_if_far(lows[outer], highs[outer], low, high) == 0)
    outer = outer[~is_ground]
    lengths[outer] = _distances_if_far(highs[outer], lows[outer], low, high)  # swapped, to measure to their far sides
    return lengths


def _boxes(triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the low and the high corner [triangle, (x, y, z)] of each triangle's bounding box."""
    a, b, c = triangles.swapaxes(0, 1)
    return np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c)


def _distances_if_far(lows: np.ndarray, highs: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return the gap between each of some boxes and the box from `low` to `high`, or 0 if that is small."""
    gaps = np.maximum(lows - high, low - highs).max(axis=1, initial=0)
    return np.where(gaps > _NEAR_SHARE * (high - low).max(), gaps, 0)
