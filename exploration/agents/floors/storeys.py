"""The 2-D maps of the floors that one robot has been on. One is in the agent's state, and the others are put aside."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mapper.grid.occupancy import OccupancyMap
from mapper.records import MapState

#: Floors are at least this far apart. A split level or a landing in between shares the map of the nearest.
MIN_STOREY_M = 1.8


class FloorMap(NamedTuple):
    """The map of one floor.

    Attributes:
        elevation_m: The floor's height above that of the start, where the robot first came to it.
        map: The map, in the same frame (x, y) as those of all other floors.
        objects: In ObjectNav, a map whose cells hold the label of the class there, and otherwise None.
    """

    elevation_m: float
    map: OccupancyMap
    objects: OccupancyMap | None


@dataclass(eq=False)
class Storey:
    """A floor of a building, as the agent knows it.

    Attributes:
        elevation_m: Its height, where the robot first came to it.
        maps: While the robot is elsewhere, its map, as a batch of one. Otherwise None.
        costmap_layers: While the robot is elsewhere, its costmap's layers, for what they say has been covered.
    """

    elevation_m: float
    maps: MapState | None = None
    costmap_layers: np.ndarray | None = None


class Storeys:
    """The floors that one robot has been on in its episode.

    Args:
        elevation_m: The height of the first.

    Attributes:
        all: The floors, in the order in which the robot came to them.
        current: The one whose map is in the agent's state.
    """

    def __init__(self, elevation_m: float) -> None:
        self.current = Storey(elevation_m)
        self.all = [self.current]

    def at(self, elevation_m: float) -> Storey | None:
        """Return the floor to which a height belongs, or None if it is that of a new one."""
        nearest = min(self.all, key=lambda storey: abs(storey.elevation_m - elevation_m))
        return nearest if abs(nearest.elevation_m - elevation_m) < MIN_STOREY_M else None

    def maps(self, current_maps: MapState, row: int) -> list[FloorMap]:
        """Return a copy of each floor's map, in the order of `all`, given the batch's maps and the robot's row."""
        floor_maps = []
        for storey in self.all:
            grids, grid_row = (current_maps.grids, row) if storey.maps is None else (storey.maps.grids, 0)
            objects = grids.objects(grid_row) if grids.classes else None
            floor_maps.append(FloorMap(storey.elevation_m, grids.snapshot(grid_row), objects))
        return floor_maps
