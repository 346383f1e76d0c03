"""Once an object of the wanted class is on the map: the nearest place from which it is close and in sight."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mapper.grid.grids import FIRST_CLASS, Grids
from mapper.kernels import kernel
from policies.goals import GlobalSituation, Goals
from policies.goals.viewpoints.rays import in_sight
from policies.planning.costmap import SEEN, Costmap
from policies.planning.search import search

_STOP_WITHIN_M = 0.15  # the standard robot's step cannot cross it
_MAP_ERROR_M = 0.07
_REPLAN_STEPS = 6
_OWN_CELLS = 1.5  # of the costmap: a line of sight ends this short of the object, which would otherwise hide itself


@dataclass(frozen=True)
class Approach:
    success_m: float = 1.0
    sightings: int = 2

    def notice(
        self, grids: Grids, windows: np.ndarray, targets: np.ndarray, known: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        """Widen the `known` windows to the targets' cells in `windows`. Returns the rows that had seen none before."""
        unaware = rows[known[rows, 0] == known[rows, 2]]
        _widen(rows, grids.layers.packed, grids.extents, windows, FIRST_CLASS + targets - 1, self.sightings, known)
        return unaware[known[unaware, 0] < known[unaware, 2]]

    def choose(self, situation: GlobalSituation, known: np.ndarray, rows: np.ndarray) -> Goals | None:
        """For those of `rows` that have a way to their target."""
        grids, targets, found = situation.grids, situation.targets, []
        assert grids is not None
        assert targets is not None
        for row in rows[known[rows, 0] < known[rows, 2]]:
            cells = np.argwhere(grids.part(row, known[row])[FIRST_CLASS + targets[row] - 1] >= self.sightings)
            points = (cells[:, ::-1] + known[row, :2] + 0.5) * grids.cell_m
            if not len(points):  # later frames have denied it
                known[row] = 0
            elif place := self._place_near(situation.costmap, row, situation.poses[row], points):
                found.append((row, *place))
        if not found:
            return None
        near, places, through_unknown = map(np.array, zip(*found))
        return Goals(near, places, _REPLAN_STEPS, 1, through_unknown=through_unknown, stop_within_m=_STOP_WITHIN_M)

    def _place_near(
        self, costmap: Costmap, row: int, pose: np.ndarray, points: np.ndarray
    ) -> tuple[np.ndarray, bool] | None:
        """Also whether the way there leads through the unknown."""
        start, straight_m = costmap.index_of(row, pose), np.hypot(*(points - pose[:2]).T).min()
        cells = points / costmap.cell_m - costmap.extents[row, :2] - 0.5
        reach = max(self.success_m - _STOP_WITHIN_M - _MAP_ERROR_M, self.success_m / 2) / costmap.cell_m
        near_m, far_m = 1.3 * straight_m + 1, 2 * straight_m + 10
        for limit_m, unknown_limit_m in ((near_m, 0), (far_m, far_m), (np.inf, 0)):
            tree = search(costmap, row, start, limit_m=limit_m, unknown_limit_m=unknown_limit_m)
            if (node := _first_with_a_view(costmap.layers[row][SEEN], tree.cells, cells, reach)) >= 0:
                return costmap.centres_of(row, tree.cells[node, None])[0], unknown_limit_m > 0
        return None


@kernel
def _widen(
    rows: np.ndarray,
    grids: Sequence[np.ndarray],
    extents: np.ndarray,
    windows: np.ndarray,
    layers: np.ndarray,
    sightings: int,
    known: np.ndarray,
) -> None:
    for row in rows:
        counts, (x0, y0, x1, y1), (left, bottom), box = (
            grids[row][layers[row]],
            windows[row],
            extents[row, :2],
            known[row],
        )
        for y in range(y0, y1):
            most = np.uint8(0)
            for u in range(np.uint64(x0 - left), np.uint64(x1 - left)):
                most = np.uint8(max(most, counts[np.uint64(y - bottom), u]))
            for x in range(x0, x1 if most >= sightings else x0):
                if counts[y - bottom, x - left] >= sightings:
                    if box[0] == box[2]:
                        box[0], box[1], box[2], box[3] = x, y, x, y
                    box[0], box[1], box[2], box[3] = (
                        min(box[0], x),
                        min(box[1], y),
                        max(box[2], x + 1),
                        max(box[3], y + 1),
                    )


@kernel
def _first_with_a_view(seen: np.ndarray, cells: np.ndarray, points: np.ndarray, reach: float) -> int:
    """The first of a tree's cells that has one of `points` (x, y) within reach and in sight; -1 if none has."""
    low_x, low_y = points[:, 0].min() - reach, points[:, 1].min() - reach
    high_x, high_y = points[:, 0].max() + reach, points[:, 1].max() + reach
    for node, cell in enumerate(cells):
        y, x = divmod(cell, seen.shape[1])
        if low_x <= x <= high_x and low_y <= y <= high_y:
            least, nearest = reach**2, -1
            for index in range(len(points)):
                squared = (points[index, 0] - x) ** 2 + (points[index, 1] - y) ** 2
                if squared < least:
                    least, nearest = squared, index
            if nearest >= 0:
                short = max(1 - _OWN_CELLS / max(np.sqrt(least), 1e-9), 0.0)
                to_x, to_y = x + (points[nearest, 0] - x) * short, y + (points[nearest, 1] - y) * short
                if in_sight(seen, y, x, round(to_y), round(to_x)):
                    return node
    return -1
