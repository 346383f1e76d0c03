"""Routes over the surface graph: to a known place, to what may be a way to another floor, and to unseen ground.

A route is [point, (x, y, z)] in metres in the episode frame, from its start to its end.
"""

from __future__ import annotations

import math
from collections.abc import Collection

import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import dijkstra

from mapper.frames import wrap
from mapper.grid.voxels import FIRST_SPARE_FLAG, LAYER_M, OPEN, SIDE_M, TRODDEN, VoxelMap, voxel_of
from policies.planning.stairs.graph import MOVES, NOWHERE, Body, SurfaceGraph

#: The robot has been here while it searched for stairs.
TRIED = FIRST_SPARE_FLAG
#: These are stairs that it has taken to their end.
TAKEN = FIRST_SPARE_FLAG << 1
#: This is at the height of a floor on which it has driven about nearby.
ROAMED = FIRST_SPARE_FLAG << 2

#: The directions of a climb.
UP, DOWN = 1, -1
#: A place is off its floor when it is more than this above or below it. That takes two risers.
OFF_FLOOR_M = 0.28

# What a metre costs, in metres of open floor: for each spare clearance from -1 on, and further on presumed ground.
_CLEARANCE_COSTS = np.array([12.0, 3.5, 1.5, 1.0])
_PRESUMED_COST = 1.0
# A link that rises or falls by more than a step may be the side of a staircase. Each metre of the excess costs this.
_LEAP_COST = 15.0
# Beside its trail, the robot enters places where it seems not to fit only this near to its start.
_START_M = 0.25
# A metre of height is worth this many of open floor.
_HEIGHT_VALUE = 20.0
# Ground that lies further down than this is worth no more. The treads in between are seldom in view, so the shortest
# route to it would lead over the side of the stairs.
_MAX_GAIN_DOWN_M = 0.35
# On stairs, presumed ground is expected to go on at this slope for this far.
_EXPECTED_SLOPE = 0.3
_EXPECTED_RUN_M = 0.8
_TURN_COST_PER_RAD = 1.5
# Presumed ground that has sunk this far lies in a hole.
_HOLE_M = 0.12
# A target near the last one has this bonus, so that the robot does not waver between two.
_KEEP_TARGET_M = 0.6
_KEEP_TARGET_VALUE = 2.0
# Unseen ground is worth a look if it reaches this far from all seen ground. Each metre of that has this value.
_MIN_UNSEEN_M = 0.45
_UNSEEN_VALUE = 6.0
# Hidden ground reaches this far, has this further value, and has had rays between the first heights but not the second.
_MIN_HIDDEN_M = 0.75
_HIDDEN_VALUE = 20.0
_OVER_PARAPET_M = (0.8, 1.3)
_BEHIND_PARAPET_M = (0.0, 0.6)
_ARRIVAL_M = 0.3


class Routes:
    """The cheapest routes from one place to all that the robot can reach from there.

    Args:
        voxels: The map.
        body: The robot.
        start_m: A place (x, y, z) where the robot has stood.
        floor_m: The level of the floor that it is on, or was last on.
        reach_m: Routes stay within this distance of the start along x and y.
        closed_flags: They keep out of voxels with any of these flags.
    """

    def __init__(
        self,
        voxels: VoxelMap,
        body: Body,
        start_m: np.ndarray,
        floor_m: float,
        reach_m: float = math.inf,
        closed_flags: int = 0,
    ) -> None:
        self._voxels = voxels
        self._graph = SurfaceGraph.flood(voxels, body, start_m, floor_m, reach_m, closed_flags)
        self._rises_m = self._graph.points_m[:, 2] - floor_m
        self._costs_m, self._parents = dijkstra(_link_costs(self._graph, body), indices=0, return_predecessors=True)
        self._is_untried = (self._graph.spare_clearance >= 0) & (self._graph.flags & TRIED == 0)

    def to(self, point_m: np.ndarray) -> np.ndarray | None:
        """Return the route to a point (x, y, z), or None if none leads near it."""
        distances_m = np.linalg.norm(self._graph.points_m - point_m, axis=1)
        return self._to_best(np.where(distances_m < _ARRIVAL_M, -distances_m, -np.inf))

    def off_the_floor(
        self,
        directions: Collection[int],
        last_target_m: np.ndarray | None = None,
        yaw: float | None = None,
        min_rise_m: float = OFF_FLOOR_M,
    ) -> np.ndarray | None:
        """Return the route to the untried place that gains the most height for its cost, or None without any.

        Args:
            directions: `UP`, `DOWN`, or both.
            last_target_m: The end of the last such route.
            yaw: The robot's heading, if turning away from it is to count as a cost.
            min_rise_m: A way up must lead at least this high.
        """
        graph = self._graph
        is_off_floor = (self._rises_m > min_rise_m) | (self._rises_m < -OFF_FLOOR_M)
        is_in_hole = (graph.sunk_m > _HOLE_M) & (self._rises_m < -_HOLE_M)
        is_lead = (is_off_floor & (graph.flags & ROAMED == 0)) | is_in_hole
        is_lead &= self._is_untried & np.isin(np.sign(self._rises_m), list(directions))
        # How far presumed ground has sunk says more of the rays than of the ground, so that does not count.
        seen_rises_m = self._rises_m + graph.sunk_m
        gains_m = np.abs(np.maximum(seen_rises_m, self._rises_m[0] - _MAX_GAIN_DOWN_M))
        gains_m += _EXPECTED_SLOPE * np.minimum(graph.presumed_m, _EXPECTED_RUN_M)
        values_m = _HEIGHT_VALUE * gains_m - self._costs_m + self._bonus_near(last_target_m)
        if yaw is not None:
            x, y, _ = (graph.points_m - graph.points_m[0]).T
            values_m -= _TURN_COST_PER_RAD * np.abs(wrap(np.arctan2(y, x) - yaw))
        return self._to_best(np.where(is_lead, values_m, -np.inf))

    def to_unseen_ground(self, last_target_m: np.ndarray | None = None, hidden_only: bool = False) -> np.ndarray | None:
        """Return the route to a large untried patch of the floor whose ground has never been in view, or None.

        Args:
            last_target_m: The end of the last such route.
            hidden_only: Whether to keep to *hidden* ground, which in any case comes first. The camera has looked over
                it, but not down onto it, as it does over the parapet of a stairwell.
        """
        presumed_m = self._graph.presumed_m
        is_unseen = self._is_untried & (presumed_m > _MIN_UNSEEN_M) & (np.abs(self._rises_m) <= OFF_FLOOR_M)
        is_hidden = is_unseen & (presumed_m > _MIN_HIDDEN_M)
        points_m = self._graph.points_m[is_hidden]
        is_hidden[is_hidden] = self._is_open(points_m, *_OVER_PARAPET_M) & ~self._is_open(points_m, *_BEHIND_PARAPET_M)
        values_m = _UNSEEN_VALUE * presumed_m + _HIDDEN_VALUE * is_hidden - self._costs_m
        values_m += self._bonus_near(last_target_m)
        return self._to_best(np.where(is_hidden if hidden_only else is_unseen, values_m, -np.inf))

    def _is_open(self, points_m: np.ndarray, low_m: float, high_m: float) -> np.ndarray:
        """Return whether a ray has passed between two heights above each of some points [point, (x, y, z)]."""
        flags = self._voxels.flags
        x, y, z = (voxel_of(points_m) - self._voxels.corner).T[..., None]
        layers = np.minimum(z + np.arange(round(low_m / LAYER_M), round(high_m / LAYER_M)), flags.shape[2] - 1)
        return (flags[x, y, layers] & OPEN).any(axis=1)

    def _bonus_near(self, point_m: np.ndarray | None) -> np.ndarray | float:
        if point_m is None:
            return 0.0
        return _KEEP_TARGET_VALUE * (np.linalg.norm(self._graph.points_m - point_m, axis=1) < _KEEP_TARGET_M)

    def _to_best(self, values: np.ndarray) -> np.ndarray | None:
        """Return the route to the reachable node of the highest value, unless that is minus infinity."""
        values = np.where(np.isfinite(self._costs_m), values, -np.inf)
        nodes = [int(values.argmax())]
        if values[nodes[0]] == -np.inf:
            return None
        while nodes[-1] != 0:
            nodes.append(self._parents[nodes[-1]])
        return self._graph.points_m[nodes[::-1]]


def _link_costs(graph: SurfaceGraph, body: Body) -> csr_matrix:
    """Return the cost [from, to] of each straight and diagonal move, in metres of open floor."""
    num_nodes = len(graph.links)
    is_near_start = np.linalg.norm(graph.points_m - graph.points_m[0], axis=1) <= _START_M
    is_passable = (graph.spare_clearance >= 0) | (graph.flags & TRODDEN > 0) | is_near_start
    costs_per_m = _CLEARANCE_COSTS[np.maximum(graph.spare_clearance, -1) + 1] + _PRESUMED_COST * (graph.presumed_m > 0)
    # These tables end with an entry for NOWHERE.
    costs_per_m = np.append(np.where(is_passable, costs_per_m, np.inf), np.inf)
    heights_m = np.append(graph.points_m[:, 2], 0)
    links = np.vstack([graph.links, np.full(len(MOVES), NOWHERE, np.int32)])

    moves = np.arange(len(MOVES))
    diagonal_links = links[graph.links, np.roll(moves, -1)]
    targets = np.hstack([graph.links, diagonal_links])
    lengths_m = np.repeat([SIDE_M, math.sqrt(2) * SIDE_M], len(MOVES))
    leaps_m = np.maximum(np.abs(heights_m[targets] - heights_m[:-1, None]) - body.step_m, 0)
    costs_m = lengths_m * costs_per_m[targets] + _LEAP_COST * leaps_m
    first_links = np.arange(num_nodes + 1, dtype=np.int32) * targets.shape[1]
    return csr_matrix((costs_m.ravel(), np.maximum(targets, 0).ravel(), first_links), shape=(num_nodes, num_nodes))
