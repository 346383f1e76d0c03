"""Which way is up in a mesh, what its unit is, and where its floors lie."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exploration.sim.meshes.heights import area_vectors, highest_points

#: Rotations that bring each axis to z. A y-up mesh is in Habitat's world frame.
TO_Z_UP = {
    "x": [[0, 1, 0], [0, 0, 1], [1, 0, 0]],
    "y": [[1, 0, 0], [0, 0, -1], [0, 1, 0]],
    "z": [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
    "-x": [[0, -1, 0], [0, 0, 1], [-1, 0, 0]],
    "-y": [[1, 0, 0], [0, 0, 1], [0, -1, 0]],
    "-z": [[1, 0, 0], [0, -1, 0], [0, 0, -1]],
}
# Scans are z-up, and most other models y-up.
_UP_ODDS = {"x": 0.1, "y": 1.0, "z": 1.4}
_UNITS_M, _USUAL_HEIGHT_M = (1.0, 0.01, 0.001), 5.0
_LEVEL = np.cos(np.radians(15))
_PLANE_M, _STOREY_M, _SURVEY_CELLS = 0.1, 1.8, 300
LOWEST_CEILING_M = 2.3
_LEAST_FLOOR_SHARE = 0.15


class Floor(NamedTuple):
    level_m: float
    area_m2: float
    ceiling_m: float  # above the floor


def guess_up(triangles: np.ndarray) -> str:
    """A building is low, and much of its surface is level."""
    vectors, extents = area_vectors(triangles), np.maximum(np.ptp(triangles, axis=(0, 1)), 1e-9)
    scores = {
        name: odds * (_level_faces(triangles, vectors, axis)[1].sum() + 1e-9) / extents[axis]
        for axis, (name, odds) in enumerate(_UP_ODDS.items())
    }
    return max(scores, key=scores.__getitem__)


def guess_unit_m(upright: np.ndarray) -> float:
    height = max(float(np.ptp(upright[..., 2])), 1e-9)
    return min(_UNITS_M, key=lambda unit: abs(np.log(height * unit / _USUAL_HEIGHT_M)))


def find_floors(triangles: np.ndarray) -> list[Floor]:
    """Of an upright mesh in metres, from the lowest up. One of walls alone gets a floor of no area at their foot."""
    planes, top = _planes(*_level_faces(triangles, area_vectors(triangles), 2)), float(triangles[..., 2].max())
    rooms = {level: _standing_room_m2(triangles, level) for level in planes}
    largest = max((area for area, _ in rooms.values()), default=0)
    floors: list[Floor] = []
    for level, (area, roofed) in rooms.items():
        # Nothing rises from a roof; a table, or the top of a slab whose underside was taken, is close above a floor.
        on_roof, close_above = top - level < 1 and level > planes[0], bool(floors) and level - floors[-1].level_m
        if area <= _LEAST_FLOOR_SHARE * largest or on_roof:
            continue
        if close_above and close_above < _STOREY_M:
            # The ceiling of a large storey can have more room on it than the floor of a small one, but no roof.
            if area < 0.8 * floors[-1].area_m2 and (len(floors) == 1 or roofed <= 2 * rooms[floors[-1].level_m][1]):
                continue
            floors.pop()
        ceiling = next((other for other in planes if other - level > _STOREY_M), top)
        floors.append(Floor(level, area, max(ceiling - level, LOWEST_CEILING_M)))
    bottom = float(triangles[..., 2].min())
    if not floors or (len(floors) == 1 and top - floors[0].level_m < 0.1 < top - bottom):
        return [Floor(bottom, 0.0, max(top - bottom, LOWEST_CEILING_M))]
    return floors


def _standing_room_m2(triangles: np.ndarray, level_m: float) -> tuple[float, float]:
    """Roughly, the area of a plane that has nothing close above it, and the part of that which is under a roof."""
    low, size = triangles.min(axis=(0, 1)), np.ptp(triangles, axis=(0, 1))
    cell_m = max(float(size[:2].max()) / _SURVEY_CELLS, 0.1)
    cells = (triangles - np.array([*low[:2], level_m])) / np.array([cell_m, cell_m, 1])
    shape = int(size[1] / cell_m) + 1, int(size[0] / cell_m) + 1
    bands = ((-0.1, 0.1), (0.2, 1.5), (_STOREY_M, 3 * _STOREY_M))
    ground, above, roof = (np.isfinite(highest_points(cells, shape, *band)) for band in bands)
    return np.count_nonzero(ground & ~above) * cell_m**2, np.count_nonzero(ground & ~above & roof) * cell_m**2


def _level_faces(triangles: np.ndarray, vectors: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Their places along an axis, and their areas. Which way they face is ignored, since files get that wrong."""
    areas = np.abs(vectors[:, axis])
    level = areas > _LEVEL * np.linalg.norm(vectors, axis=1)
    return triangles[level, :, axis].mean(axis=1, dtype=np.float64), areas[level].astype(np.float64)


def _planes(levels: np.ndarray, areas: np.ndarray) -> list[float]:
    """The levels at which much area gathers, from the lowest up."""
    order = levels.argsort()
    planes: list[tuple[float, float]] = []
    levels, areas = levels[order], areas[order]
    firsts, ends = levels.searchsorted(levels - _PLANE_M / 2), levels.searchsorted(levels + _PLANE_M / 2)
    while areas.any():
        totals = np.concatenate([[0], areas.cumsum()])
        best = (totals[ends] - totals[firsts]).argmax()
        near = slice(firsts[best], ends[best])
        area = float(areas[near].sum())
        if planes and area < _LEAST_FLOOR_SHARE / 2 * planes[0][1]:
            break
        planes.append((float(levels[near][areas[near].cumsum().searchsorted(area / 2)]), area))
        areas[near] = 0
    return sorted(level for level, _ in planes)
