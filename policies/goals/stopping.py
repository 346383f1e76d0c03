"""The rule by which every explorer stops once what is left is not worth the trip.

A scrap is a piece of what is left that is too small to be a door into something larger. An explorer is finished when
only scraps are left, they add up to next to nothing, and none is near enough to pay for the way there.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from mapper.grid.occupancy import FREE, UNKNOWN
from mapper.kernels import inline_kernel, kernel
from policies.goals import GlobalSituation
from policies.goals.leftovers import Leftovers, corner_area_m2, find_leftovers
from policies.goals.state import GlobalPolicyState
from policies.planning.costmap import Costmap
from policies.planning.layers import BLOCKED, COVERED, MAX_MISSES, MISSES, PENALTY, SEEN, TRAIL
from policies.planning.planner import distances_between

# A frontier that cuts off a passage is at least as long as that is wide. So a frontier is taken for a door unless it is
# clearly shorter than any passage that the robot has driven through, and short for the range of its view as well.
_DOOR_PER_PASSAGE = 0.75
_DOOR_PER_RANGE = 0.2
_VIEWS_PER_M = 3e-4  # each metre of a trip must bring this share of the area that is in view from one place
_NUM_WITNESSES = 3
_DIRECTIONS = ((0, 1), (1, 1), (1, 0), (1, -1))  # (dy, dx) of the lines along which a passage is measured


class StopState(GlobalPolicyState):
    """Proof that each robot has not finished, which spares it a search of the whole map at every goal.

    Args:
        num_robots: The size of the batch.
        sharing: Unused, since each robot has its own proof.

    Attributes:
        witnesses: Points [robot, witness, (x, y)] of a piece that was worth the trip, or NaN.
    """

    def __init__(self, num_robots: int, sharing: int) -> None:
        self.witnesses = np.full((num_robots, _NUM_WITNESSES, 2), np.nan)

    def reset(self, rows: np.ndarray) -> None:
        """Forget the last episode of `rows`."""
        self.witnesses[rows] = np.nan


@dataclass(frozen=True)
class StopRule:
    """Decides which pieces of what is left may stay unexplored. Its lengths and areas scale with the robot's view.

    Attributes:
        view_range_m: How far the robot covers what it sees.
        view_area_m2: The area that it covers from one pose in open space.
        max_share: All that stays unexplored may be up to this share of the mapped floor.
    """

    view_range_m: float
    view_area_m2: float
    max_share: float

    def min_gain_m2_per_m(self, leftovers: Leftovers) -> float:
        """Return the area that each metre of a trip to a scrap must bring. No view is larger than the building."""
        return _VIEWS_PER_M * min(self.view_area_m2, leftovers.floor_m2)

    def scraps(self, costmap: Costmap, row: int, leftovers: Leftovers, distances_m: np.ndarray) -> np.ndarray:
        """Return a mask of the pieces that may be left for good.

        If the small pieces add up to too much, those with the most area for each metre of the way are not among them.

        Args:
            costmap: The agent's costmap.
            row: The robot's batch row.
            leftovers: What is left on its costmap.
            distances_m: How far each piece is from the robot. One that is infinitely far is always a scrap.
        """
        areas_m2 = np.where(np.isfinite(distances_m), leftovers.piece_areas_m2, 0.0)
        widest_cells = _DOOR_PER_RANGE * self.view_range_m / _DOOR_PER_PASSAGE / costmap.cell_m
        layers = costmap.layers[row]
        trail = np.flatnonzero(layers[TRAIL].view(bool))
        door_m = _DOOR_PER_PASSAGE * _narrowest_passage_cells(layers, trail, widest_cells) * costmap.cell_m
        small = np.flatnonzero(areas_m2 <= corner_area_m2(door_m))
        small = small[np.argsort(areas_m2[small] / (distances_m[small] + self.view_range_m))]
        is_scrap = np.zeros(len(areas_m2), bool)
        is_scrap[small] = np.cumsum(areas_m2[small]) <= self.max_share * leftovers.floor_m2
        return is_scrap

    def finished(self, situation: GlobalSituation, rows: np.ndarray) -> np.ndarray:
        """Return, for each of `rows`, whether nothing that is left is worth the trip."""
        witnesses = situation.states.get(StopState).witnesses
        return np.array([self._is_finished(situation, row, witnesses[row]) for row in rows.tolist()], bool)

    def _is_finished(self, situation: GlobalSituation, row: int, witnesses: np.ndarray) -> bool:
        costmap = situation.costmap
        if not math.isnan(witnesses[0, 0]) and all(_is_left(costmap, row, point) for point in witnesses):
            return False
        leftovers = find_leftovers(costmap.layers[row], costmap.cell_m)
        points = costmap.centres_of(row, leftovers.cells)
        # No trip is shorter than the straight line, so this errs on the side of going on.
        distances_m = np.full(len(leftovers.frontiers_m), np.inf)
        np.minimum.at(distances_m, leftovers.pieces, distances_between(points, situation.poses[row]))
        is_needed = ~self.scraps(costmap, row, leftovers, distances_m)
        if not is_needed.any():
            witnesses[:] = np.nan
            trips_m = np.maximum(distances_m, self.view_range_m)  # at the least, the robot must get a new view of it
            return bool((leftovers.piece_areas_m2 < self.min_gain_m2_per_m(leftovers) * trips_m).all())
        # The furthest piece is likely to last longest.
        members = np.flatnonzero(leftovers.pieces == np.where(is_needed, distances_m, -1).argmax())
        witnesses[:] = points[members[np.linspace(0, len(members) - 1, _NUM_WITNESSES).astype(int)]]
        return False


def _is_left(costmap: Costmap, row: int, point: np.ndarray) -> bool:
    """Return whether a point (x, y) is on mapped floor that has yet to be covered, or that borders on the unknown."""
    layers = costmap.layers[row]
    y, x = divmod(costmap.index_of(row, point), layers.shape[2])
    layer_at = layers.item  # Python compares its own integers far faster than NumPy's.
    if layer_at(SEEN, y, x) != FREE:
        return False
    if not layer_at(COVERED, y, x):
        return True
    for near_y, near_x in ((y, x + 1), (y + 1, x), (y, x - 1), (y - 1, x)):
        if layer_at(SEEN, near_y, near_x) == UNKNOWN and layer_at(MISSES, near_y, near_x) < MAX_MISSES:
            return True
    return False


@kernel
def _narrowest_passage_cells(layers: np.ndarray, trail: np.ndarray, widest_cells: float) -> float:
    """Return the length of the shortest drivable line between blocked cells that crosses a trail, up to a limit.

    The trail's cells are given as flat indices.
    """
    narrowest = widest_cells
    for cell in trail:
        y, x = divmod(cell, layers.shape[2])
        if not _is_drivable(layers, y, x):
            continue
        for dy, dx in _DIRECTIONS:
            step = np.sqrt(dy**2 + dx**2)
            length = step
            for way in (1, -1):
                at_y, at_x = y + way * dy, x + way * dx
                # The outermost cells are never floor, so this stays on the costmap.
                while length < narrowest and _is_drivable(layers, at_y, at_x):
                    length += step
                    at_y += way * dy
                    at_x += way * dx
                if layers[PENALTY, at_y, at_x] != BLOCKED:
                    length = np.inf
                    break
            narrowest = min(narrowest, length)
    return narrowest


@inline_kernel
def _is_drivable(layers: np.ndarray, y: int, x: int) -> bool:
    return layers[SEEN, y, x] == FREE and layers[PENALTY, y, x] != BLOCKED
