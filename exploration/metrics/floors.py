"""Which of a building's true floors each of an agent's maps shows."""

from __future__ import annotations

from exploration.agents.acting import ActorState
from exploration.agents.floors.agent import MultiFloorState
from exploration.envs.records import Truth
from exploration.sim.layout import Layout
from mapper.grid.occupancy import OccupancyMap


def layout_at(truth: Truth, row: int, elevation_m: float) -> Layout:
    """Return the true floor that is nearest to a height above a robot's start."""
    layout = truth.layouts[row]
    return layout if layout.region is None else layout.region.layout_at(truth.start_heights_m[row] + elevation_m)


def maps_by_floor(state: ActorState, truth: Truth, row: int) -> dict[int, OccupancyMap]:
    """Return the maps of a robot or its team in the frame of the scene's grid, by the numbers of their true floors.

    The floor of the start comes first. Of two maps of one floor, such as that of a large landing, the nearer is taken.
    """
    assert state.maps is not None
    if not isinstance(state, MultiFloorState):
        return {layout_at(truth, row, 0).floor_number: state.maps.merged.snapshot(row).placed_at(truth.starts[row])}
    maps = {}
    offsets_m: dict[int, float] = {}
    for elevation_m, floor_map, _ in state.journeys[row].storeys.maps(state.maps, row):
        layout = layout_at(truth, row, elevation_m)
        offset_m = abs(truth.start_heights_m[row] + elevation_m - layout.scene.floor_m)
        if offset_m <= offsets_m.setdefault(layout.floor_number, offset_m):
            offsets_m[layout.floor_number] = offset_m
            maps[layout.floor_number] = floor_map.placed_at(truth.starts[row])
    return maps
