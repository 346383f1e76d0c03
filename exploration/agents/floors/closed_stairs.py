"""Keeping the 2-D agent off the stairs that the robot has been on, by closing them in the costmap of its floor."""

from __future__ import annotations

import numpy as np

from exploration.agents.floors.climber import Area
from policies.planning.costmap import Costmap

_CLOSED_RADIUS_M = 0.35
# A robot that is hemmed in gets this much room beyond its rim, but only so often, or the stairs would open bit by bit.
_ROOM_M = 0.35
_MAX_REOPENINGS = 3


class ClosedStairs:
    """The cells that one robot has closed in one costmap. A new costmap needs a new instance.

    Args:
        robot_radius_m: The robot's radius.
    """

    def __init__(self, robot_radius_m: float) -> None:
        self._room_m = robot_radius_m + _ROOM_M
        self._num_places: dict[Area, int] = {}
        self._cells_m = np.zeros((0, 2))
        self._num_reopenings = 0

    def close(self, costmap: Costmap, row: int, area: Area) -> None:
        """Close a disc round each of an area's places on stairs that has none yet."""
        for place_m in area.stairs_m[self._num_places.get(area, 0) :]:
            self._cells_m = np.vstack([self._cells_m, costmap.close(row, place_m[:2], _CLOSED_RADIUS_M)])
        self._num_places[area] = len(area.stairs_m)

    def make_room(self, costmap: Costmap, row: int, pose: np.ndarray) -> bool:
        """Open the closed cells round a robot at (x, y, yaw), and return whether there were any.

        A robot that has slipped onto the first tread stands among them, and would find no way to anywhere.
        """
        is_near = np.linalg.norm(self._cells_m - pose[:2], axis=1) < self._room_m
        if self._num_reopenings == _MAX_REOPENINGS or not is_near.any():
            return False
        # Discs overlap, and a cell must be opened as often as it was closed.
        for cell_m in self._cells_m[is_near]:
            costmap.reopen(row, cell_m[None])
        self._cells_m = self._cells_m[~is_near]
        self._num_reopenings += 1
        return True
