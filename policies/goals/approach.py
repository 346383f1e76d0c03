"""The last part of ObjectNav: once an object of the wanted class is on the map, go to where it is close and in sight.

The agent keeps a window (x0, y0, x1, y1) of map cells for each robot, which holds all cells that show its target. The
window is empty, with x0 == x1, until there is one.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mapper.grid.grids import FIRST_CLASS, Grids
from mapper.kernels import kernel
from policies.goals import GlobalSituation, Goals
from policies.planning.costmap import Costmap
from policies.planning.layers import SEEN
from policies.planning.lines import in_sight
from policies.planning.planner import distances_between
from policies.planning.search import search

_STOP_WITHIN_M = 0.15  # the standard robot's step cannot cross a circle of this radius
_MAP_ERROR_M = 0.07
_REPLAN_STEPS = 6
_OBJECT_MARGIN_CELLS = 1.5  # a line of sight ends this short of the object, which would otherwise hide itself
_NOT_FOUND = -1
# The columns of a window.
_X0, _Y0, _X1, _Y1 = range(4)


class _Destination(NamedTuple):
    """Where a robot should stop, and whether the way there may cross cells that are not mapped."""

    point: np.ndarray
    through_unknown: bool


@dataclass(frozen=True)
class Approach:
    """Takes over from the global policy when a robot's target is on the map.

    Attributes:
        success_m: The task counts a stop within this distance of the target as a success.
        sightings: A cell shows a class once it has been seen as that class this many times.
    """

    success_m: float = 1.0
    sightings: int = 2

    def notice(
        self, grids: Grids, windows: np.ndarray, targets: np.ndarray, known: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        """Look for the targets in the parts of the maps that have just changed.

        Args:
            grids: The maps, with their class channels.
            windows: The window of each map that has changed, [robot, (x0, y0, x1, y1)].
            targets: The label of the class that each robot looks for.
            known: The window around the cells that show each robot's target. It is widened in place.
            rows: The batch rows to look at.

        Returns:
            Those of `rows` that have just seen their target for the first time.
        """
        searching_rows = rows[~_holds_cells(known[rows])]
        _widen_windows(rows, grids.layers.packed, grids.extents, windows, _layer_of(targets), self.sightings, known)
        return searching_rows[_holds_cells(known[searching_rows])]

    def choose(self, situation: GlobalSituation, known: np.ndarray, rows: np.ndarray) -> Goals | None:
        """Choose a place to stop at, for each robot that has a way to its target.

        Args:
            situation: What is known about the whole batch.
            known: The window around the cells that show each robot's target. It is emptied if none are left.
            rows: The batch rows that need a new goal.

        Returns:
            Goals for some of `rows`, or None if none of them has a way to its target.
        """
        destinations = {}
        for row in rows[_holds_cells(known[rows])]:
            target_points = self._target_points(situation, known[row], row)
            if not len(target_points):  # later frames have contradicted the sighting
                known[row] = 0
                continue
            destination = self._find_destination(situation.costmap, row, situation.poses[row], target_points)
            if destination is not None:
                destinations[row] = destination
        if not destinations:
            return None
        return Goals(
            rows=np.array(list(destinations)),
            points=np.array([destination.point for destination in destinations.values()]),
            max_steps=_REPLAN_STEPS,
            through_unknown=np.array([destination.through_unknown for destination in destinations.values()]),
            stop_within_m=_STOP_WITHIN_M,
        )

    def _target_points(self, situation: GlobalSituation, window: np.ndarray, row: int) -> np.ndarray:
        """Return the centres [cell, (x, y)], in metres, of the map cells in `window` that show a robot's target."""
        assert situation.grids is not None
        assert situation.targets is not None
        counts = situation.grids.part(row, window)[_layer_of(situation.targets[row])]
        y, x = np.nonzero(counts >= self.sightings)
        return (np.column_stack([x, y]) + window[:2] + 0.5) * situation.grids.cell_m

    def _find_destination(
        self, costmap: Costmap, row: int, pose: np.ndarray, target_points: np.ndarray
    ) -> _Destination | None:
        """Return the place that is cheapest to reach, of those from which the target is close and in sight."""
        start = costmap.index_of(row, pose)
        target_cells = target_points / costmap.cell_m - costmap.extents[row, :2] - 0.5
        reach_m = max(self.success_m - _STOP_WITHIN_M - _MAP_ERROR_M, self.success_m / 2)
        straight_m = distances_between(target_points, pose).min()
        short_path_m = 1.3 * straight_m + 1
        long_path_m = 2 * straight_m + 10
        # A short path over mapped floor is best, then a longer one through the unknown, and last any mapped path.
        for limit_m, through_unknown in ((short_path_m, False), (long_path_m, True), (np.inf, False)):
            tree = search(costmap, row, start, limit_m=limit_m, unknown_limit_m=limit_m if through_unknown else 0.0)
            node = _first_node_with_view(costmap.layers[row][SEEN], tree.cells, target_cells, reach_m / costmap.cell_m)
            if node != _NOT_FOUND:
                return _Destination(costmap.centres_of(row, tree.cells[node, None])[0], through_unknown)
        return None


def _layer_of(labels: np.ndarray) -> np.ndarray:
    """Return the grid's layer for each class label. Labels count from 1, because 0 stands for no object."""
    return FIRST_CLASS + labels - 1


def _holds_cells(windows: np.ndarray) -> np.ndarray:
    """Return whether each window is not empty."""
    return windows[:, _X0] < windows[:, _X1]


@kernel
def _widen_windows(
    rows: np.ndarray,
    grids: Sequence[np.ndarray],
    extents: np.ndarray,
    windows: np.ndarray,
    target_layers: np.ndarray,
    sightings: int,
    known: np.ndarray,
) -> None:
    """Widen each `known` window to hold the cells of `windows` whose target layer has reached `sightings`."""
    for row in rows:
        counts = grids[row][target_layers[row]]
        x0, y0, x1, y1 = windows[row]
        left, bottom = extents[row, :2]
        for y in range(y0, y1):
            # Most lines have no such cell, and this loop, which is vectorised, finds that out.
            max_count = np.uint8(0)
            for index_x in range(np.uint64(x0 - left), np.uint64(x1 - left)):
                max_count = np.uint8(max(max_count, counts[np.uint64(y - bottom), index_x]))
            if max_count < sightings:
                continue
            for x in range(x0, x1):
                if counts[y - bottom, x - left] >= sightings:
                    _include_cell(known[row], x, y)


@kernel
def _include_cell(window: np.ndarray, x: int, y: int) -> None:
    """Widen a window, which may be empty, to hold a cell."""
    if window[_X0] == window[_X1]:
        window[_X0] = window[_X1] = x
        window[_Y0] = window[_Y1] = y
    window[_X0] = min(window[_X0], x)
    window[_Y0] = min(window[_Y0], y)
    window[_X1] = max(window[_X1], x + 1)
    window[_Y1] = max(window[_Y1], y + 1)


@kernel
def _first_node_with_view(seen: np.ndarray, cells: np.ndarray, targets: np.ndarray, reach: float) -> int:
    """Return the first of a tree's nodes from which the nearest of `targets` is within `reach` and in sight.

    `targets` [target, (x, y)] and `reach` are in costmap cells. The result is `_NOT_FOUND` if there is no such node.
    """
    low_x, low_y = targets[:, 0].min() - reach, targets[:, 1].min() - reach
    high_x, high_y = targets[:, 0].max() + reach, targets[:, 1].max() + reach
    for node, cell in enumerate(cells):
        y, x = divmod(cell, seen.shape[1])
        if not (low_x <= x <= high_x and low_y <= y <= high_y):
            continue
        nearest = _NOT_FOUND
        nearest_squared = reach**2
        for index in range(len(targets)):
            squared = (targets[index, 0] - x) ** 2 + (targets[index, 1] - y) ** 2
            if squared < nearest_squared:
                nearest = index
                nearest_squared = squared
        if nearest == _NOT_FOUND:
            continue
        fraction = max(1 - _OBJECT_MARGIN_CELLS / max(np.sqrt(nearest_squared), 1e-9), 0.0)
        to_x = x + (targets[nearest, 0] - x) * fraction
        to_y = y + (targets[nearest, 1] - y) * fraction
        if in_sight(seen, y, x, round(to_y), round(to_x)):
            return node
    return _NOT_FOUND
