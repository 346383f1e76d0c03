"""The graph of the surfaces that a robot can reach by steps and slopes, on all floors.

A level camera sees neither the ground at its feet nor most treads that lead down. So beside the surfaces that have been
seen, the graph holds *presumed* ground, which carries on from them for a short way where nothing speaks against it.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mapper.grid.voxels import BUMPED, HIT, LAYER_M, OPEN, SIDE_M, TOP, TRODDEN, VoxelMap, centre_of, voxel_of
from mapper.kernels import inner_kernel, kernel

#: The moves (x, y) along a node's `links`, counter-clockwise.
MOVES = ((1, 0), (0, 1), (-1, 0), (0, -1))
#: Stands for no node.
NOWHERE = -1
#: Clearance is counted up to this many nodes beyond what the robot needs.
SPARE_CLEARANCE = 2

_MAX_PRESUMED_NODES = 15
# Over presumed ground, the height may change by this many layers for each node, which is a slope of 45°.
_LAYERS_PER_NODE = round(SIDE_M / LAYER_M)
# Near the floor it may rise by only this many, which allows for one tread that has not been seen.
_SLACK_ON_FLOOR = 3
# Ground is presumed only where no ray has passed through this many layers beneath it.
_SOLID_LAYERS = 3
_MIN_FLOOR_M2 = 3.5
_FLOOR_REACH_M = 4.0
_MAX_NODES_PER_COLUMN = 4  # on average

# The columns of the kernel's table of nodes. The last three are the number of presumed nodes since the last surface
# that was seen, the layer of that surface, and the next node in the same column of voxels.
_X, _Y, _Z, _RUN, _SEEN_Z, _NEXT = range(6)
_NUM_COLUMNS = 6


class Body(NamedTuple):
    """What decides where a robot can drive.

    Attributes:
        radius_m: The radius of its disc.
        height_m: The headroom that it needs.
        step_m: The highest riser that it gets over.
    """

    radius_m: float
    height_m: float
    step_m: float


class _Limits(NamedTuple):
    """What a flood may do, in voxels of the array."""

    step: int
    height: int
    reach: int
    floor_z: int
    closed_flags: int


@dataclass(frozen=True)
class SurfaceGraph:
    """The places to which a robot of no radius could drive. Node 0 is where it starts.

    Attributes:
        points_m: Each node's position [node, (x, y, z)].
        flags: The flags of its voxel.
        presumed_m: How far it is from a surface that has been seen, which is 0 on one.
        sunk_m: How far presumed ground lies below that surface, to be under all rays, or to have headroom.
        links: Its neighbour [node, move] along each of `MOVES`, or `NOWHERE`.
        spare_clearance: By how many nodes it is further from a wall or an edge than the robot's radius requires, up to
            `SPARE_CLEARANCE`. It is negative where the robot does not fit.
    """

    points_m: np.ndarray
    flags: np.ndarray
    presumed_m: np.ndarray
    sunk_m: np.ndarray
    links: np.ndarray
    spare_clearance: np.ndarray

    @classmethod
    def flood(
        cls, voxels: VoxelMap, body: Body, start_m: np.ndarray, floor_m: float, reach_m: float, closed_flags: int = 0
    ) -> SurfaceGraph:
        """Return all that is connected to a place where the robot has stood.

        Args:
            voxels: The map.
            body: The robot.
            start_m: The place (x, y, z).
            floor_m: The level of the floor that the robot is leaving. Within two steps of it, presumed ground hardly
                rises, or the top of every bed with unseen floor beside it would be the end of a ramp.
            reach_m: The graph ends this far from the start along x and y.
            closed_flags: Voxels with any of these flags are left out, and no ground is presumed beneath them.
        """
        start = (voxel_of(start_m) - voxels.corner).clip(0, np.array(voxels.flags.shape) - 1)
        limits = _Limits(
            step=math.ceil(body.step_m / LAYER_M),
            height=math.floor(body.height_m / LAYER_M) - 1,
            reach=int(min(reach_m / SIDE_M, max(voxels.flags.shape))),
            floor_z=round(floor_m / LAYER_M) - int(voxels.corner[2]),
            closed_flags=closed_flags,
        )
        width, depth, _ = voxels.flags.shape
        max_nodes = _MAX_NODES_PER_COLUMN * min(width * depth, (2 * limits.reach + 1) ** 2)
        nodes = np.empty((max_nodes, _NUM_COLUMNS), np.int32)
        links = np.empty((max_nodes, len(MOVES)), np.int32)
        queue = np.empty(2 * max_nodes, np.int32)
        nodes[0] = (*start, 0, start[2], NOWHERE)
        num_nodes = _flood(voxels.flags, limits, np.full((width, depth), NOWHERE, np.int32), nodes, links, queue)
        nodes, links = nodes[:num_nodes], links[:num_nodes]

        needed = max(round(body.radius_m / SIDE_M), 1)
        return cls(
            points_m=centre_of(nodes[:, : _Z + 1] + voxels.corner),
            flags=voxels.flags[nodes[:, _X], nodes[:, _Y], nodes[:, _Z]],
            presumed_m=nodes[:, _RUN] * SIDE_M,
            sunk_m=(nodes[:, _SEEN_Z] - nodes[:, _Z]) * LAYER_M,
            links=links,
            spare_clearance=_clearance(links, needed + SPARE_CLEARANCE) - needed,
        )


def is_on_a_floor(voxels: VoxelMap, body: Body, position_m: np.ndarray) -> bool:
    """Return whether a robot at (x, y, z) has seen more level ground within its reach than a landing would have."""
    min_columns = _MIN_FLOOR_M2 / SIDE_M**2
    level_flags, _ = voxels.around(position_m, _FLOOR_REACH_M, below_m=LAYER_M, above_m=LAYER_M)
    if np.count_nonzero((level_flags & TOP).any(axis=2)) < min_columns:  # this is quick, but counts beds too
        return False
    graph = SurfaceGraph.flood(voxels, body, position_m, position_m[2], _FLOOR_REACH_M)
    is_level = np.abs(graph.points_m[:, 2] - graph.points_m[0, 2]) < 1.5 * LAYER_M
    return bool(np.count_nonzero(is_level & (graph.presumed_m == 0)) >= min_columns)


def _clearance(links: np.ndarray, limit: int) -> np.ndarray:
    """Return how many nodes lie between each node and the nearest missing link, up to a limit."""
    east, north, west, south = links.T.copy()
    clearance = np.zeros(len(links), np.int64)
    is_clear = np.append(np.ones(len(links), bool), False)  # the last entry is that of NOWHERE
    for _ in range(limit):
        is_clear[:-1] &= is_clear[east] & is_clear[north] & is_clear[west] & is_clear[south]
        clearance += is_clear[:-1]
    return clearance


@inner_kernel
def _highest(flags: np.ndarray, x: int, y: int, wanted: int, low: int, high: int) -> int:
    """Return the highest layer from `low` to `high` in which a column has any of some flags, or NOWHERE."""
    for z in range(min(high, flags.shape[2] - 1), max(low, 0) - 1, -1):
        if flags[np.uint64(x), np.uint64(y), np.uint64(z)] & wanted:
            return z
    return NOWHERE


@inner_kernel
def _ground_in(flags: np.ndarray, x: int, y: int, z: int, low: int, high: int, limits: _Limits) -> tuple[int, bool]:
    """Return the layer on which a robot that comes from the layer `z` would stand in a column, and whether it was seen.

    The layer is from `low` to `high`, or else NOWHERE.
    """
    trodden = _highest(flags, x, y, TRODDEN, z - limits.step, z + limits.step)
    if trodden != NOWHERE:
        return trodden, True
    ground = _highest(flags, x, y, TOP | TRODDEN, low, high)
    is_seen = ground != NOWHERE
    if not is_seen:
        if _highest(flags, x, y, TOP, z - limits.height, low) != NOWHERE:  # a drop
            return NOWHERE, False
        ground = z
        if z < limits.floor_z - limits.step:  # stairs lead on down under the floor above
            ceiling = _highest(flags, x, y, HIT, low + limits.height + 1, z + limits.height)
            while ceiling != NOWHERE:
                ground = ceiling - limits.height - 1
                ceiling = _highest(flags, x, y, HIT, low + limits.height + 1, ground + limits.height)
        while ground >= low and _highest(flags, x, y, OPEN, ground - _SOLID_LAYERS, ground - 1) != NOWHERE:
            ground -= 1
    if ground < max(low, 0) or flags[x, y, ground] & BUMPED:
        return NOWHERE, False
    head = max(ground, z - limits.step) + limits.height
    obstacles = HIT | TRODDEN if is_seen else HIT | TRODDEN | limits.closed_flags
    if _highest(flags, x, y, obstacles, ground + limits.step + 1, head) != NOWHERE:
        return NOWHERE, False
    return ground, is_seen


@kernel
def _flood(
    flags: np.ndarray, limits: _Limits, firsts: np.ndarray, nodes: np.ndarray, links: np.ndarray, queue: np.ndarray
) -> int:
    """Fill `nodes` and `links` from node 0 on, and return how many there are. `firsts` [x, y] is a node in each column.

    Seen nodes go to the front of the queue, so that presumed ground always starts from the nearest seen surface.
    """
    firsts[nodes[0, _X], nodes[0, _Y]] = 0
    num_nodes = 1
    front = len(nodes)
    back = front + 1
    queue[front] = 0
    while front < back:
        node = queue[front]
        front += 1
        z, run, seen_z = nodes[node, _Z], nodes[node, _RUN], nodes[node, _SEEN_Z]
        slack = run * _LAYERS_PER_NODE
        low = seen_z - limits.step - slack
        high = z + limits.step + (slack if abs(z - limits.floor_z) > 2 * limits.step else min(slack, _SLACK_ON_FLOOR))
        for move, (move_x, move_y) in enumerate(MOVES):
            links[node, move] = NOWHERE
            x, y = nodes[node, _X] + move_x, nodes[node, _Y] + move_y
            is_on_map = 0 <= x < flags.shape[0] and 0 <= y < flags.shape[1]
            if not is_on_map or max(abs(x - nodes[0, _X]), abs(y - nodes[0, _Y])) > limits.reach:
                continue
            ground, is_seen = _ground_in(flags, x, y, z, low, high, limits)
            if ground == NOWHERE or flags[x, y, ground] & limits.closed_flags:
                continue

            neighbour = firsts[x, y]
            while neighbour != NOWHERE and abs(nodes[neighbour, _Z] - ground) > 1:
                neighbour = nodes[neighbour, _NEXT]
            if neighbour == NOWHERE and num_nodes < len(nodes) and (is_seen or run < _MAX_PRESUMED_NODES):
                neighbour = num_nodes
                num_nodes += 1
                nodes[neighbour, _X] = x
                nodes[neighbour, _Y] = y
                nodes[neighbour, _Z] = ground
                nodes[neighbour, _RUN] = 0 if is_seen else run + 1
                nodes[neighbour, _SEEN_Z] = ground if is_seen else seen_z
                nodes[neighbour, _NEXT] = firsts[x, y]
                firsts[x, y] = neighbour
                if is_seen:
                    front -= 1
                    queue[front] = neighbour
                else:
                    queue[back] = neighbour
                    back += 1
            links[node, move] = neighbour
    return num_nodes
