"""Finding the storeys of a building in its mesh, which is z-up and in metres.

Much level surface gathers at a few heights. Such a plane is a floor if there is room to stand on it, and it is not a
roof, a ceiling or a table top.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exploration.sim.meshes.rasterise import highest_points
from exploration.sim.meshes.triangles import LevelFaces, X, Y, Z, area_vectors, level_faces

#: No ceiling is taken to be lower than this above its floor.
LOWEST_CEILING_M = 2.3

_PLANE_THICKNESS_M = 0.1
_MIN_STOREY_HEIGHT_M = 1.8
# A floor has more than this share of the largest floor's standing room. A plane needs half that share of area.
_MIN_FLOOR_SHARE = 0.15
# A plane that has less than this of the mesh above it is a roof.
_ROOF_MARGIN_M = 1
# A plane replaces a floor close below it if it has this share of its standing room, or this many times its roofed area.
_REPLACING_AREA_SHARE = 0.8
_REPLACING_ROOFED_FACTOR = 2

# Standing room is measured on a coarse grid, in these bands of height above a plane.
_MAX_GRID_CELLS = 300
_MIN_CELL_M = 0.1
_GROUND_BAND_M = (-0.1, 0.1)
_BODY_BAND_M = (0.2, 1.5)
_ROOF_BAND_M = (_MIN_STOREY_HEIGHT_M, 3 * _MIN_STOREY_HEIGHT_M)


class Floor(NamedTuple):
    """One storey of a building.

    Attributes:
        level_m: The z of its floor.
        area_m2: Roughly, the area of that floor on which there is room to stand.
        ceiling_m: The height of its ceiling above its floor.
    """

    level_m: float
    area_m2: float
    ceiling_m: float


class _StandingRoom(NamedTuple):
    """The area of a plane that has nothing close above it, and the part of that which is under a roof."""

    area_m2: float
    roofed_m2: float


def find_floors(triangles: np.ndarray) -> list[Floor]:
    """Return the storeys of a mesh, from the lowest up. A mesh of walls alone gets a floor of no area at their foot."""
    bottom_m = float(triangles[..., Z].min())
    top_m = float(triangles[..., Z].max())
    planes_m = _find_planes(level_faces(triangles, area_vectors(triangles), Z))
    standing_room = {level_m: _standing_room(triangles, level_m) for level_m in planes_m}
    largest_m2 = max((room.area_m2 for room in standing_room.values()), default=0)

    floors: list[Floor] = []
    for level_m, room in standing_room.items():
        is_roof = top_m - level_m < _ROOF_MARGIN_M and level_m > planes_m[0]
        if is_roof or room.area_m2 <= _MIN_FLOOR_SHARE * largest_m2:
            continue
        if floors and level_m - floors[-1].level_m < _MIN_STOREY_HEIGHT_M:
            if not _replaces(room, standing_room[floors[-1].level_m], is_lowest=len(floors) == 1):
                continue
            floors.pop()
        ceiling_level_m = next((plane_m for plane_m in planes_m if plane_m - level_m > _MIN_STOREY_HEIGHT_M), top_m)
        ceiling_m = max(ceiling_level_m - level_m, LOWEST_CEILING_M)
        floors.append(Floor(level_m=level_m, area_m2=room.area_m2, ceiling_m=ceiling_m))

    found_only_wall_tops = len(floors) == 1 and top_m - floors[0].level_m < _PLANE_THICKNESS_M < top_m - bottom_m
    if not floors or found_only_wall_tops:
        return [Floor(level_m=bottom_m, area_m2=0.0, ceiling_m=max(top_m - bottom_m, LOWEST_CEILING_M))]
    return floors


def _replaces(upper: _StandingRoom, lower: _StandingRoom, is_lowest: bool) -> bool:
    """Return whether the upper of two planes, which are too close for both to be floors, is the true one.

    A table top is much smaller than the floor below it, but the top of a slab is as large as its underside. The ceiling
    of a large storey can have more room on it than the floor of a small storey above, but it has no roof over it. The
    lowest floor of all cannot be such a ceiling.
    """
    if upper.area_m2 >= _REPLACING_AREA_SHARE * lower.area_m2:
        return True
    return not is_lowest and upper.roofed_m2 > _REPLACING_ROOFED_FACTOR * lower.roofed_m2


def _standing_room(triangles: np.ndarray, level_m: float) -> _StandingRoom:
    """Return a rough measure of the room to stand on the plane at a height."""
    corner_m = triangles.min(axis=(0, 1))
    size_m = np.ptp(triangles, axis=(0, 1))
    cell_m = max(float(size_m[:Z].max()) / _MAX_GRID_CELLS, _MIN_CELL_M)
    in_cells = (triangles - np.array([corner_m[X], corner_m[Y], level_m])) / np.array([cell_m, cell_m, 1])
    shape = (int(size_m[Y] / cell_m) + 1, int(size_m[X] / cell_m) + 1)

    def has_surface(band_m: tuple[float, float]) -> np.ndarray:
        low_m, high_m = band_m
        return np.isfinite(highest_points(in_cells, shape, low_m, high_m))

    can_stand = has_surface(_GROUND_BAND_M) & ~has_surface(_BODY_BAND_M)
    return _StandingRoom(
        area_m2=np.count_nonzero(can_stand) * cell_m**2,
        roofed_m2=np.count_nonzero(can_stand & has_surface(_ROOF_BAND_M)) * cell_m**2,
    )


def _find_planes(faces: LevelFaces) -> list[float]:
    """Return the heights at which much level area gathers, from the lowest up.

    The thin slab that holds the most area gives a plane and is emptied, until what is left is small.
    """
    order = faces.levels.argsort()
    levels_m = faces.levels[order]
    areas_m2 = faces.areas[order]
    # The slab round each face holds the faces from its start up to its end.
    slab_starts = levels_m.searchsorted(levels_m - _PLANE_THICKNESS_M / 2)
    slab_ends = levels_m.searchsorted(levels_m + _PLANE_THICKNESS_M / 2)

    planes_m: list[float] = []
    min_area_m2 = 0.0
    while areas_m2.any():
        cumulative_m2 = np.concatenate([[0], areas_m2.cumsum()])
        fullest = (cumulative_m2[slab_ends] - cumulative_m2[slab_starts]).argmax()
        slab = slice(slab_starts[fullest], slab_ends[fullest])
        area_m2 = float(areas_m2[slab].sum())
        if area_m2 < min_area_m2:
            break
        if not planes_m:
            min_area_m2 = _MIN_FLOOR_SHARE / 2 * area_m2
        weighted_median = areas_m2[slab].cumsum().searchsorted(area_m2 / 2)
        planes_m.append(float(levels_m[slab][weighted_median]))
        areas_m2[slab] = 0
    return sorted(planes_m)
