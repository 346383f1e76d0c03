"""Finding the floors of a building among all the surfaces of its mesh on which a robot has room.

A *region* is a connected part of the surface, which a robot can drive all over. Its patches gather at one or several
levels, and those round one level are a *storey* of the region. Many storeys are no place to explore: roofs, table tops,
gardens, and the hollow insides of solids. The rest are grouped by their levels into the building's floors.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from exploration.sim.meshes.spans import Spans
from exploration.sim.scene import CELL_M
from exploration.sim.surface import Surface

#: Two storeys of a region, of which one could lie above the other, are at least this far apart.
MIN_STOREY_HEIGHT_M = 1.8
#: Patches that are steeper than this belong to stairs or to a steep ramp.
LEVEL_SLOPE = 0.25

_CELL_M2 = CELL_M**2
# This share of the way up to the next storey belongs to the lower one. It is a little beyond a half-way landing.
_LOWER_STOREY_SHARE = 0.57
_HISTOGRAM_BIN_M = 0.05
_LEVEL_BINS = 7
# A floor has at least this share of the largest one's area. Within a region, this area is enough as well.
_MIN_FLOOR_SHARE = 0.15
_MIN_STOREY_M2 = 6.0
# Storeys of different regions are one floor if their levels are this close.
_SAME_FLOOR_M = 0.25
# A surface that is close above or below a larger floor is furniture, unless it has this area.
_MIN_PLATFORM_M2 = 8.0
# Only so many of the largest regions are looked at, and none that is smaller than this.
_MAX_REGIONS = 64
_MIN_REGION_M2 = 1.0
# A floor is made for people, whatever the robot's height.
_STANDING_ROOM_M = 1.5
# Walls and lintels are looked for in this band above a level. Openings up to this width count as doors.
_WALL_BAND_M = (1.2, 2.2)
_DOOR_CELLS = 41
# A storey with less shelter than both of these is in the open air.
_MIN_SHELTERED_M2 = 15.0
_MIN_SHELTERED_SHARE = 0.4
# A *perch*, such as the top of a rack in a hall without a roof, covers less than this share of what the walls enclose.
_MAX_PERCH_SHARE = 0.25
# If walls enclose this share of what is under a roof, the rest is under the eaves, and outdoors.
_WALLED_SHARE = 0.6


class Floor(NamedTuple):
    """One floor of a building.

    Attributes:
        level_m: The z of the floor.
        explorable_m2: The area that the robot can explore on it, summed over its parts if they do not connect.
        region: The number of the region that holds its largest part.
    """

    level_m: float
    explorable_m2: float
    region: int


@dataclass
class _Storey:
    """The patches of a region round one level, and which of them are indoors."""

    region: int
    level_m: float
    patches: np.ndarray
    is_indoors: np.ndarray
    has_shelter: bool
    faces_up: bool
    is_perch: bool

    @property
    def area_m2(self) -> float:
        """The area that counts: all of it in the open air, and else what is indoors."""
        return (np.count_nonzero(self.is_indoors) if self.has_shelter else len(self.patches)) * _CELL_M2


def storey_levels(heights_m: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Return the levels of a region's storeys from the lowest up, given the heights and the slopes of its patches."""
    level_heights_m = heights_m[slopes < LEVEL_SLOPE] if (slopes < LEVEL_SLOPE).any() else heights_m
    lowest_m = level_heights_m.min()
    counts = np.bincount(((level_heights_m - lowest_m) / _HISTOGRAM_BIN_M).astype(int))
    areas_m2 = np.convolve(counts, np.ones(_LEVEL_BINS))[_LEVEL_BINS // 2 :][: len(counts)] * _CELL_M2
    bin_heights_m = lowest_m + (np.arange(len(counts)) + 0.5) * _HISTOGRAM_BIN_M
    min_area_m2 = min(_MIN_FLOOR_SHARE * areas_m2.max(), _MIN_STOREY_M2)
    levels_m: list[float] = []
    while areas_m2.max() >= min_area_m2:
        peak_m = bin_heights_m[areas_m2.argmax()]
        level_m = float(np.median(level_heights_m[np.abs(level_heights_m - peak_m) < MIN_STOREY_HEIGHT_M / 2]))
        if all(abs(level_m - other_m) >= MIN_STOREY_HEIGHT_M for other_m in levels_m):
            levels_m.append(level_m)
        areas_m2[np.abs(bin_heights_m - peak_m) < MIN_STOREY_HEIGHT_M / 2] = 0
    return np.sort(levels_m)


def storey_numbers(heights_m: np.ndarray, levels_m: np.ndarray) -> np.ndarray:
    """Return the index of the level that each height belongs to. The levels are in ascending order."""
    return (levels_m[:-1] + _LOWER_STOREY_SHARE * np.diff(levels_m)).searchsorted(heights_m)


def find_floors(
    surface: Surface, regions: np.ndarray, spans: Spans, under: np.ndarray, outdoors: bool
) -> tuple[list[Floor], np.ndarray]:
    """Return a building's floors from the lowest up, and whether each patch of its surface lies outdoors.

    Args:
        surface: All that the robot has room on.
        regions: The number of the region from which the robot can touch each patch, or -1.
        spans: The mesh.
        under: The span under each patch.
        outdoors: Whether the outdoors that a floor leads to is part of it.
    """
    storeys = _without_undersides(_find_storeys(surface, regions, spans, under))
    is_outdoors = np.zeros(len(regions), bool)
    places = _places_to_explore(storeys)
    for storey in storeys:
        if outdoors:
            storey.is_indoors[:] = True
        elif storey.has_shelter:
            is_outdoors[storey.patches] = ~storey.is_indoors
    return _grouped_into_floors(places), is_outdoors


def enclosed_by(walls: np.ndarray) -> np.ndarray:
    """Return the cells that some walls, bool [y, x], cover or enclose once their doors are shut."""
    padded = np.pad(walls, _DOOR_CELLS).view(np.uint8)
    shut = cv2.morphologyEx(padded, cv2.MORPH_CLOSE, np.ones((_DOOR_CELLS, _DOOR_CELLS), np.uint8))
    _, parts = cv2.connectedComponents(1 - shut, connectivity=4)
    outside = parts[0, 0]
    return parts[_DOOR_CELLS:-_DOOR_CELLS, _DOOR_CELLS:-_DOOR_CELLS] != outside


def _find_storeys(surface: Surface, regions: np.ndarray, spans: Spans, under: np.ndarray) -> list[_Storey]:
    """Return the storeys of the larger regions, if a person could stand on them."""
    areas_m2 = np.bincount(regions + 1)[1:] * _CELL_M2
    min_area_m2 = min(_MIN_REGION_M2, areas_m2.max(initial=0))
    enclosures: dict[int, np.ndarray] = {}
    storeys = []
    for region in np.argsort(-areas_m2, kind="stable")[:_MAX_REGIONS].tolist():
        if areas_m2[region] < min_area_m2:
            break
        region_patches = np.flatnonzero(regions == region)
        levels_m = storey_levels(surface.heights_m[region_patches], surface.slopes[region_patches])
        numbers = storey_numbers(surface.heights_m[region_patches], levels_m)
        for number, level_m in enumerate(levels_m.tolist()):
            patches = region_patches[numbers == number]
            headroom_m = spans.ceilings_m[under[patches]] - surface.heights_m[patches]
            if np.mean(headroom_m >= _STANDING_ROOM_M) < _MIN_FLOOR_SHARE:
                continue
            band = round(level_m / _SAME_FLOOR_M)
            if band not in enclosures:
                enclosures[band] = enclosed_by(spans.solid_between(*np.add(_WALL_BAND_M, level_m)))
            is_roofed = np.isfinite(headroom_m)
            is_indoors = _is_indoors(is_roofed, enclosures[band].take(surface.cells[patches]))
            indoors_m2 = np.count_nonzero(is_indoors) * _CELL_M2
            storey = _Storey(
                region=region,
                level_m=level_m,
                patches=patches,
                is_indoors=is_indoors,
                has_shelter=bool(indoors_m2 >= _MIN_SHELTERED_M2 or is_indoors.mean() >= _MIN_SHELTERED_SHARE),
                is_perch=bool(not is_roofed.any() and len(patches) < _MAX_PERCH_SHARE * enclosures[band].sum()),
                faces_up=bool(spans.faces_up[under[patches]].mean() > 1 / 2),
            )
            storeys.append(storey)
    return storeys


def _is_indoors(is_roofed: np.ndarray, is_enclosed: np.ndarray) -> np.ndarray:
    """Return which patches of a storey are indoors. A model may lack its ceiling, or a wall."""
    has_walls = np.count_nonzero(is_roofed & is_enclosed) >= _WALLED_SHARE * np.count_nonzero(is_roofed)
    return is_enclosed if has_walls else is_roofed | is_enclosed


def _without_undersides(storeys: list[_Storey]) -> list[_Storey]:
    """Leave out the storeys that face down, which are the insides of solids and the backs of ceilings.

    Files get the winding wrong, so they all stay unless something that faces up could be the floor instead.
    """
    candidates = _places_to_explore(storeys)
    upward_m2 = sum(storey.area_m2 for storey in candidates if storey.faces_up)
    if upward_m2 <= _MIN_FLOOR_SHARE * sum(storey.area_m2 for storey in candidates):
        return storeys
    return [storey for storey in storeys if storey.faces_up]


def _places_to_explore(storeys: list[_Storey]) -> list[_Storey]:
    """Return the sheltered storeys and all that connect with them, or else the ground of a model in the open air."""
    if not storeys:
        return []
    largest_m2 = max(len(storey.patches) for storey in storeys) * _CELL_M2
    min_area_m2 = min(_MIN_FLOOR_SHARE * largest_m2, _MIN_SHELTERED_M2)
    regions = {storey.region for storey in storeys if storey.has_shelter and storey.area_m2 >= min_area_m2}
    if not regions:
        large = [storey for storey in storeys if storey.area_m2 >= _MIN_FLOOR_SHARE * largest_m2]
        regions = {min(large, key=lambda storey: storey.level_m).region}
    return [storey for storey in storeys if storey.region in regions]


def _grouped_into_floors(storeys: list[_Storey]) -> list[Floor]:
    """Return a floor for each level that has a large storey, other than a piece of furniture."""
    floors: list[Floor] = []
    storeys = sorted(storeys, key=lambda storey: -storey.area_m2)
    for storey in storeys:
        gaps_m = [abs(floor.level_m - storey.level_m) for floor in floors]
        gap_m = min(gaps_m, default=np.inf)
        is_reached = any(floor.region == storey.region for floor in floors)
        if storey.area_m2 < _MIN_FLOOR_SHARE * storeys[0].area_m2 and not is_reached:
            continue
        if storey.is_perch and floors and gap_m >= MIN_STOREY_HEIGHT_M and not is_reached:
            continue
        if gap_m <= _SAME_FLOOR_M:
            nearest = gaps_m.index(gap_m)
            floors[nearest] = floors[nearest]._replace(explorable_m2=floors[nearest].explorable_m2 + storey.area_m2)
        elif gap_m >= MIN_STOREY_HEIGHT_M or storey.area_m2 >= _MIN_PLATFORM_M2:
            floors.append(Floor(level_m=storey.level_m, explorable_m2=storey.area_m2, region=storey.region))
    return sorted(floors)
