"""Dijkstra's algorithm over mapped floor, which can be stopped at some cost and resumed later.

Call `begin_dijkstra`, then `expand_dijkstra` with ever higher limits, and then `end_dijkstra`. Costs and the bucket
queue are those of `policies.planning.search`. The costmap's outermost cells must not be floor.

On open floor, most paths have twins of the same cost. Only the one that takes its diagonal steps first is followed, so
a cell there has one or three neighbours to try, not eight (Sturtevant and Rabin's canonical orderings, 2016).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapper.grid.occupancy import UNKNOWN
from mapper.kernels import kernel, prefetch
from policies.planning.costmap import QUEUE_CELL, QUEUE_MOVE, QUEUE_NEXT, QUEUE_PARENT, SearchScratch
from policies.planning.layers import BLOCKED, OPEN_COST, PENALTY, SEEN
from policies.planning.search import DIAGONAL, NO_ENTRY, NO_PARENT, NUM_BUCKETS, STRAIGHT

# The eight moves, in order round a circle. Odd ones are diagonal.
_NUM_MOVES = 8
_MOVE_DY = np.array([0, 1, 1, 1, 0, -1, -1, -1])
_MOVE_DX = np.array([1, 1, 0, -1, -1, -1, 0, 1])
_MAX_COST = 2**31 - 1

# The rows of an array of nodes. They mean what the fields of a `SearchTree` do.
NODE_CELL = 0
NODE_COST = 1
NODE_PARENT = 2
_NODE_FIELDS = 3

# The entries of `DijkstraState.counters`.
_NUM_ENTRIES = 0
_NUM_WAITING = 1
_NUM_NODES = 2
_CURRENT_COST = 3
_NUM_COUNTERS = 4


class DijkstraState(NamedTuple):
    """A search in progress.

    Attributes:
        margins: How far each cell's lowest cost is below `_MAX_COST`, so that 0 stands for no path yet.
        queue: The entries of the bucket queue.
        buckets: The first entry of each bucket.
        counters: The variables of the search's loop, kept from one expansion to the next.
        nodes: The search tree so far, [field, node] with the `NODE_` fields. Only its first nodes are filled.
    """

    margins: np.ndarray
    queue: np.ndarray
    buckets: np.ndarray
    counters: np.ndarray
    nodes: np.ndarray


@kernel
def begin_dijkstra(scratch: SearchScratch, start: int) -> DijkstraState:
    """Begin a search from the flat index `start`. It occupies `scratch` until `end_dijkstra` is called."""
    margins, queue = scratch
    margins[start] = _MAX_COST
    queue[0, QUEUE_CELL] = start
    queue[0, QUEUE_PARENT] = NO_PARENT
    queue[0, QUEUE_NEXT] = NO_ENTRY
    queue[0, QUEUE_MOVE] = 0
    buckets = np.full(NUM_BUCKETS, NO_ENTRY, np.int32)
    buckets[0] = 0
    counters = np.zeros(_NUM_COUNTERS, np.int64)
    counters[_NUM_ENTRIES] = 1
    counters[_NUM_WAITING] = 1
    nodes = np.empty((_NODE_FIELDS, len(margins)), np.int32)
    return DijkstraState(margins, queue, buckets, counters, nodes)


@kernel
def expand_dijkstra(state: DijkstraState, layers: np.ndarray, limit: int) -> tuple[int, bool]:
    """Add all cells to the tree that can be reached for a cost of up to `limit`.

    Args:
        state: The search, which is advanced in place.
        layers: The robot's costmap, [layer, y, x].
        limit: The highest cost. A cell of open floor costs `COST_PER_CELL`.

    Returns:
        The number of nodes in the tree, and whether those are all that can be reached at any cost.
    """
    margins, queue, buckets, counters, nodes = state
    height, width = layers.shape[1:]
    seen = layers[SEEN].ravel()
    penalty = layers[PENALTY].ravel()
    move_offsets = _MOVE_DY * width + _MOVE_DX
    num_entries = counters[_NUM_ENTRIES]
    num_waiting = counters[_NUM_WAITING]
    num_nodes = counters[_NUM_NODES]
    cost = counters[_CURRENT_COST]

    # Unsigned indices spare numba its check for negative ones, and `&` in place of `and` spares a branch.
    while num_waiting and cost <= limit:
        # Take an entry of the lowest cost from the queue.
        bucket = np.uint64(cost & (NUM_BUCKETS - 1))
        if buckets[bucket] < 0:
            cost += 1
            continue
        entry = np.uint64(buckets[bucket])
        cell = np.int64(queue[entry, QUEUE_CELL])
        buckets[bucket] = queue[entry, QUEUE_NEXT]
        num_waiting -= 1
        if margins[np.uint64(cell)] != _MAX_COST - cost:
            continue  # a cheaper path has been found since this entry was queued

        # Add its cell to the tree.
        last_move = np.int64(queue[entry, QUEUE_MOVE])
        parent = queue[entry, QUEUE_PARENT]
        node = np.uint64(num_nodes)
        num_nodes += 1
        nodes[NODE_CELL, node] = cell
        nodes[NODE_COST, node] = cost
        nodes[NODE_PARENT, node] = parent
        x = np.int64(np.uint32(cell) % np.uint32(width))
        if not ((width <= cell) & (cell < (height - 1) * width) & (x > 0) & (x < width - 1)):
            continue

        # Choose the moves to try. UNKNOWN is the lowest value of its layer.
        any_penalty = np.uint8(0)
        lowest_seen = np.uint8(255)
        for middle in (cell - width, cell, cell + width):
            for around in (np.uint64(middle - 1), np.uint64(middle), np.uint64(middle + 1)):
                any_penalty = any_penalty | penalty[around]
                lowest_seen = min(lowest_seen, seen[around])
        hindered = (any_penalty > 0) | (lowest_seen == UNKNOWN)
        # No cheapest path turns by more than a right angle. On open floor, only a diagonal move may be followed by
        # a turn, of 45 degrees.
        max_turn = 2 if hindered else last_move & 1
        directions = range(last_move - max_turn, last_move + max_turn + 1) if node else range(_NUM_MOVES)

        # Queue each neighbour to which it offers a cheaper path.
        for direction in directions:
            move = np.uint64(direction & (_NUM_MOVES - 1))
            diagonal = (direction & 1) == 1
            near = np.uint64(cell + move_offsets[move])
            new_cost = cost + (DIAGONAL if diagonal else STRAIGHT) * (OPEN_COST + np.int64(penalty[near]))
            should_queue = margins[near] < _MAX_COST - new_cost
            if hindered:
                beside_in_x = penalty[np.uint64(cell + _MOVE_DX[move])]
                beside_in_y = penalty[np.uint64(cell + _MOVE_DY[move] * width)]
                cuts_corner = diagonal & (max(beside_in_x, beside_in_y) == BLOCKED)
                should_queue &= (penalty[near] != BLOCKED) & (seen[near] != UNKNOWN) & ~cuts_corner
            if should_queue:
                new_entry = np.uint64(num_entries)
                new_bucket = np.uint64(new_cost & (NUM_BUCKETS - 1))
                next_entry = buckets[new_bucket]
                queue[new_entry, QUEUE_CELL] = near
                queue[new_entry, QUEUE_PARENT] = node
                queue[new_entry, QUEUE_NEXT] = next_entry
                queue[new_entry, QUEUE_MOVE] = move
                buckets[new_bucket] = num_entries
                margins[near] = _MAX_COST - new_cost
                num_entries += 1
                num_waiting += 1
                # By the time that it is taken from the queue, the cells beyond it have been loaded.
                beyond = np.int64(near) + move_offsets[move]
                prefetch(margins, beyond)
                prefetch(penalty, beyond)
                prefetch(seen, beyond)

    counters[_NUM_ENTRIES] = num_entries
    counters[_NUM_WAITING] = num_waiting
    counters[_NUM_NODES] = num_nodes
    counters[_CURRENT_COST] = cost
    return num_nodes, num_waiting == 0


@kernel
def end_dijkstra(state: DijkstraState) -> np.ndarray:
    """Leave the search's scratch memory clean, and return its tree as int32 [field, node] with the `NODE_` fields."""
    margins, queue, _, counters, nodes = state
    for entry in range(np.uint64(counters[_NUM_ENTRIES])):
        margins[np.uint32(queue[entry, QUEUE_CELL])] = 0
    num_nodes = counters[_NUM_NODES]
    tree = np.empty((_NODE_FIELDS, num_nodes), np.int32)
    for field in range(_NODE_FIELDS):
        for node in range(np.uint64(num_nodes)):
            tree[field, node] = nodes[field, node]
    return tree
