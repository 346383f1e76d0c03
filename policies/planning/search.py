"""Cheapest paths over the costmap: a distance field from the robot, cut short by A* when there is a goal."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapper.grid.occupancy import UNKNOWN
from mapper.kernels import kernel
from policies.planning.costmap import BLOCKED, OPEN_COST, PENALTY, SEEN, Costmap

STRAIGHT, DIAGONAL = 5, 7  # whole numbers in about the ratio 1 : sqrt(2), for the bucket queue
BUCKETS = 2048  # more than any one move can add to a priority
_DEPARTURE_CELLS = 6  # where a path crosses this circle, it has shown which way it sets off
_NO_LIMIT = 2**30
COST_PER_CELL = STRAIGHT * OPEN_COST


class SearchTree(NamedTuple):
    """The cells reached, as flat indices in order of priority; the start is first.

    `parents` index these same arrays. A move costs `COST_PER_CELL` on open floor. `complete` says that the limit left
    out nothing.
    """

    cells: np.ndarray
    costs: np.ndarray
    parents: np.ndarray
    complete: bool
    touched_unknown: bool


def search(
    costmap: Costmap,
    row: int,
    start: int,
    goal: int = -1,
    limit_m: float = np.inf,
    unknown_limit_m: float = 0.0,
    yaw: float = 0.0,
    about_turn_m: float = 0.0,
) -> SearchTree:
    """Search until the goal is reached or the cost passes `limit_m`.

    Unknown cells are entered only on ways to the goal that might cost less than `unknown_limit_m`. Setting off
    away from `yaw` costs up to `about_turn_m`.
    """
    layers, cell_m = costmap.layers[row], costmap.cell_m
    limit, unknown_limit = (
        int(min(metres / cell_m * COST_PER_CELL, _NO_LIMIT)) for metres in (limit_m, unknown_limit_m)
    )
    about_turn = min(about_turn_m / cell_m * COST_PER_CELL, BUCKETS / 2)
    scratch = costmap.scratch(layers[0].size)
    return SearchTree(*_search(layers, *scratch, start, goal, limit, unknown_limit, float(yaw), about_turn))


def path_to(tree: SearchTree, node: int) -> np.ndarray:
    """Flat indices from the start to a node."""
    return _path_to(tree.cells, tree.parents, node)


def path_towards(tree: SearchTree, goal: int, width: int) -> np.ndarray:
    """Flat indices from the start to the goal, or else to the reached cell that is nearest to it."""
    return _path_towards(tree.cells, tree.parents, goal, width)


@kernel
def _search(
    layers: np.ndarray,
    best: np.ndarray,
    queue: np.ndarray,
    start: int,
    goal: int,
    limit: int,
    unknown_limit: int,
    yaw: float,
    about_turn: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool, bool]:
    """`best` is zero before and after. In between it holds a cell's cost plus one, or -1 once it is settled.

    `queue` is [entry, (cell, parent, the next entry in its bucket)].
    """
    height, width = layers.shape[1:]
    seen, penalty = layers[SEEN].ravel(), layers[PENALTY].ravel()
    # Pages that are never written take no memory, so these cost only as much as the search does.
    cells, costs, parents = np.empty(len(seen), np.int32), np.empty(len(seen), np.int32), np.empty(len(seen), np.int32)
    buckets = np.full(BUCKETS, -1, np.int32)
    goal_y, goal_x = goal // width, goal % width
    priority = _least_cost(start // width - goal_y, start % width - goal_x) if goal >= 0 else 0
    queue[0, 0], queue[0, 1], queue[0, 2] = start, -1, -1
    buckets[priority % BUCKETS], best[start] = 0, 1
    entries, waiting, settled, touched_unknown = 1, 1, 0, False
    while waiting and priority <= limit:
        entry = buckets[priority % BUCKETS]
        if entry < 0:
            priority += 1
            continue
        cell, buckets[priority % BUCKETS], waiting = queue[entry, 0], queue[entry, 2], waiting - 1
        cost = best[cell] - 1
        if cost < 0:
            continue
        cells[settled], costs[settled], parents[settled], best[cell] = cell, cost, queue[entry, 1], -1
        settled += 1
        if cell == goal:
            break
        y, x = cell // width, cell % width
        if not (0 < y < height - 1 and 0 < x < width - 1):
            continue
        from_y, from_x = y - start // width, x - start % width
        departing = about_turn > 0 and from_y**2 + from_x**2 < _DEPARTURE_CELLS**2
        for dy in range(-1, 2):
            for dx in range(-1, 2):
                near = np.uint64(cell + dy * width + dx)
                if best[near] < 0 or penalty[near] == BLOCKED:
                    continue
                diagonal = dx != 0 and dy != 0
                if diagonal and max(penalty[np.uint64(cell + dx)], penalty[np.uint64(cell + dy * width)]) == BLOCKED:
                    continue
                new_cost = cost + (DIAGONAL if diagonal else STRAIGHT) * (OPEN_COST + np.int64(penalty[near]))
                if departing and (from_y + dy) ** 2 + (from_x + dx) ** 2 >= _DEPARTURE_CELLS**2:
                    turn = (np.arctan2(from_y + dy, from_x + dx) - yaw + np.pi) % (2 * np.pi) - np.pi
                    new_cost += int(about_turn * abs(turn) / np.pi)
                if 0 < best[near] <= new_cost + 1:
                    continue
                new_priority = new_cost + (_least_cost(y + dy - goal_y, x + dx - goal_x) if goal >= 0 else 0)
                if seen[near] == UNKNOWN:
                    touched_unknown = True
                    if new_priority > unknown_limit:
                        continue
                bucket = new_priority % BUCKETS
                queue[entries, 0], queue[entries, 1], queue[entries, 2] = near, settled - 1, buckets[bucket]
                buckets[bucket], best[near] = entries, new_cost + 1
                entries, waiting = entries + 1, waiting + 1
    for entry in range(entries):
        best[queue[entry, 0]] = 0
    return cells[:settled], costs[:settled], parents[:settled], waiting == 0, touched_unknown


@kernel
def _least_cost(dy: int, dx: int) -> int:
    return OPEN_COST * (STRAIGHT * max(abs(dy), abs(dx)) + (DIAGONAL - STRAIGHT) * min(abs(dy), abs(dx)))


@kernel
def _path_towards(cells: np.ndarray, parents: np.ndarray, goal: int, width: int) -> np.ndarray:
    end = len(cells) - 1
    if cells[end] != goal:
        least = np.inf
        for node in range(len(cells)):
            distance = (cells[node] // width - goal // width) ** 2 + (cells[node] % width - goal % width) ** 2
            if distance < least:
                end, least = node, distance
    return _path_to(cells, parents, end)


@kernel
def _path_to(cells: np.ndarray, parents: np.ndarray, end: int) -> np.ndarray:
    length, node = 0, end
    while node >= 0:
        length, node = length + 1, parents[node]
    path = np.empty(length, np.int64)
    for position in range(length - 1, -1, -1):
        path[position], end = cells[end], parents[end]
    return path
