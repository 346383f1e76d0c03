"""Cheapest paths over the costmap, by A* if there is a goal and by Dijkstra's algorithm if there is none.

Costs are small whole numbers, so the priority queue is a ring of buckets with one bucket for each priority (Dial's
algorithm). Each bucket is a linked list of entries in `SearchScratch.queue`.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapper.grid.occupancy import UNKNOWN
from mapper.kernels import kernel
from policies.planning.costmap import QUEUE_CELL, QUEUE_NEXT, QUEUE_PARENT, Costmap
from policies.planning.layers import BLOCKED, OPEN_COST, PENALTY, SEEN
from policies.planning.lines import shortest_turn

#: The lengths of a straight and a diagonal move. They are whole numbers in about the ratio 1 : sqrt(2).
STRAIGHT = 5
DIAGONAL = 7
#: The cost of a straight move on open floor.
COST_PER_CELL = STRAIGHT * OPEN_COST
#: This is more than any one move can add to a priority, and a power of two.
NUM_BUCKETS = 2048
NO_GOAL = -1
NO_PARENT = -1
NO_ENTRY = -1

_DEPARTURE_CELLS = 6  # where a path crosses a circle of this radius, it has shown which way it sets off
_NO_LIMIT = 2**30
_SETTLED = -1


class SearchTree(NamedTuple):
    """The result of a search. Its nodes are numbered in order of priority, so node 0 is the start.

    Attributes:
        cells: Each node's flat index in the costmap.
        costs: The cost of the cheapest path to each node. A cell of open floor costs `COST_PER_CELL`.
        parents: The node before each node on that path, or `NO_PARENT` for the start.
        complete: Whether the search ran out of cells to try, so that nothing was left out by stopping early.
        touched_unknown: Whether it came across a cell that is not mapped.
    """

    cells: np.ndarray
    costs: np.ndarray
    parents: np.ndarray
    complete: bool
    touched_unknown: bool


class _Query(NamedTuple):
    """The arguments of `search`, with lengths turned into costs."""

    start: int
    goal: int
    limit: int
    unknown_limit: int
    yaw: float
    about_turn_cost: float


def search(
    costmap: Costmap,
    row: int,
    start: int,
    goal: int = NO_GOAL,
    limit_m: float = np.inf,
    unknown_limit_m: float = 0.0,
    yaw: float = 0.0,
    about_turn_m: float = 0.0,
) -> SearchTree:
    """Search outwards from a cell until the goal is reached or the cost passes a limit.

    Args:
        costmap: The batch of costmaps.
        row: The robot's batch row.
        start: The flat index of the cell where paths begin.
        goal: The flat index of the cell to reach, or `NO_GOAL` to search in all directions.
        limit_m: The highest cost of a path, as a length of open floor.
        unknown_limit_m: Unknown cells are entered only on paths that might reach the goal for less than this.
        yaw: The robot's heading, in radians.
        about_turn_m: The cost of setting off straight backwards from `yaw`. Smaller turns cost in proportion.

    Returns:
        The cells that were reached. If the goal is among them, it is the last.
    """
    query = _Query(
        start=start,
        goal=goal,
        limit=int(min(limit_m / costmap.cell_m * COST_PER_CELL, _NO_LIMIT)),
        unknown_limit=int(min(unknown_limit_m / costmap.cell_m * COST_PER_CELL, _NO_LIMIT)),
        yaw=float(yaw),
        about_turn_cost=min(about_turn_m / costmap.cell_m * COST_PER_CELL, NUM_BUCKETS / 2),
    )
    scratch = costmap.scratch(row)
    cells, costs, parents, complete, touched_unknown = _search(
        costmap.layers[row], scratch.per_cell, scratch.queue, query
    )
    return SearchTree(cells, costs, parents, complete, touched_unknown)


def path_to(tree: SearchTree, node: int) -> np.ndarray:
    """Return the flat indices on the path from a tree's start to one of its nodes."""
    return _path_to(tree.cells, tree.parents, node)


def path_towards(tree: SearchTree, goal: int, width: int) -> np.ndarray:
    """Return the flat indices on the path to a goal or, if it was not reached, to the nearest cell that was.

    Args:
        tree: The result of a search for the goal.
        goal: The goal's flat index.
        width: The costmap's width in cells.
    """
    return _path_towards(tree.cells, tree.parents, goal, width)


@kernel
def _search(
    layers: np.ndarray, best: np.ndarray, queue: np.ndarray, query: _Query
) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool, bool]:
    """Return the fields of a `SearchTree`.

    `best` is zero before and after. In between, it holds a queued cell's lowest cost plus one, and then `_SETTLED`.
    """
    start, goal, limit, unknown_limit, yaw, about_turn_cost = query
    height, width = layers.shape[1:]
    seen = layers[SEEN].ravel()
    penalty = layers[PENALTY].ravel()
    start_y, start_x = divmod(start, width)
    goal_y, goal_x = divmod(goal, width)
    has_goal = goal >= 0

    # Pages that are never written take no memory, so these cost only as much as the search does.
    cells = np.empty(len(seen), np.int32)
    costs = np.empty(len(seen), np.int32)
    parents = np.empty(len(seen), np.int32)
    num_nodes = 0
    touched_unknown = False

    priority = _octile_cost(start_y - goal_y, start_x - goal_x) if has_goal else 0
    buckets = np.full(NUM_BUCKETS, NO_ENTRY, np.int32)
    buckets[priority % NUM_BUCKETS] = 0
    queue[0, QUEUE_CELL] = start
    queue[0, QUEUE_PARENT] = NO_PARENT
    queue[0, QUEUE_NEXT] = NO_ENTRY
    best[start] = 1
    num_entries = 1
    num_waiting = 1

    while num_waiting and priority <= limit:
        # Take an entry of the lowest priority from the queue.
        entry = buckets[priority % NUM_BUCKETS]
        if entry < 0:
            priority += 1
            continue
        buckets[priority % NUM_BUCKETS] = queue[entry, QUEUE_NEXT]
        num_waiting -= 1
        cell = queue[entry, QUEUE_CELL]
        if best[cell] == _SETTLED:
            continue

        # Add its cell to the tree.
        cost = best[cell] - 1
        best[cell] = _SETTLED
        node = num_nodes
        num_nodes += 1
        cells[node] = cell
        costs[node] = cost
        parents[node] = queue[entry, QUEUE_PARENT]
        if cell == goal:
            break
        y, x = cell // width, cell % width
        if not (0 < y < height - 1 and 0 < x < width - 1):
            continue

        # Queue each neighbour to which it offers a cheaper path.
        offset_y, offset_x = y - start_y, x - start_x
        departing = about_turn_cost > 0 and offset_y**2 + offset_x**2 < _DEPARTURE_CELLS**2
        for dy in range(-1, 2):
            for dx in range(-1, 2):
                near = np.uint64(cell + dy * width + dx)
                if best[near] == _SETTLED or penalty[near] == BLOCKED:
                    continue
                diagonal = dx != 0 and dy != 0
                if diagonal and max(penalty[np.uint64(cell + dx)], penalty[np.uint64(cell + dy * width)]) == BLOCKED:
                    continue  # the move would cut a corner
                new_cost = cost + (DIAGONAL if diagonal else STRAIGHT) * (OPEN_COST + np.int64(penalty[near]))
                if departing and (offset_y + dy) ** 2 + (offset_x + dx) ** 2 >= _DEPARTURE_CELLS**2:
                    turn = shortest_turn(yaw, np.arctan2(offset_y + dy, offset_x + dx))
                    new_cost += int(about_turn_cost * abs(turn) / np.pi)
                if 0 < best[near] <= new_cost + 1:
                    continue
                new_priority = new_cost + (_octile_cost(y + dy - goal_y, x + dx - goal_x) if has_goal else 0)
                if seen[near] == UNKNOWN:
                    touched_unknown = True
                    if new_priority > unknown_limit:
                        continue
                bucket = new_priority % NUM_BUCKETS
                queue[num_entries, QUEUE_CELL] = near
                queue[num_entries, QUEUE_PARENT] = node
                queue[num_entries, QUEUE_NEXT] = buckets[bucket]
                buckets[bucket] = num_entries
                best[near] = new_cost + 1
                num_entries += 1
                num_waiting += 1

    for used_entry in range(num_entries):
        best[queue[used_entry, QUEUE_CELL]] = 0
    return cells[:num_nodes], costs[:num_nodes], parents[:num_nodes], num_waiting == 0, touched_unknown


@kernel
def _octile_cost(dy: int, dx: int) -> int:
    """Return the cost of covering an offset on open floor, which is the heuristic of A*."""
    return OPEN_COST * (STRAIGHT * max(abs(dy), abs(dx)) + (DIAGONAL - STRAIGHT) * min(abs(dy), abs(dx)))


@kernel
def _path_towards(cells: np.ndarray, parents: np.ndarray, goal: int, width: int) -> np.ndarray:
    end = len(cells) - 1
    if cells[end] != goal:
        least_squared = np.inf
        for node in range(len(cells)):
            dy = cells[node] // width - goal // width
            dx = cells[node] % width - goal % width
            if dy**2 + dx**2 < least_squared:
                least_squared = dy**2 + dx**2
                end = node
    return _path_to(cells, parents, end)


@kernel
def _path_to(cells: np.ndarray, parents: np.ndarray, end: int) -> np.ndarray:
    length = 0
    node = end
    while node >= 0:
        length += 1
        node = parents[node]
    path = np.empty(length, np.int64)
    node = end
    for position in range(length - 1, -1, -1):
        path[position] = cells[node]
        node = parents[node]
    return path
