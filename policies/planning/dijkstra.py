"""The cheapest ways from a cell over mapped floor, found as far out as is asked for, and further if asked again.

On open floor most ways have twins of the same cost. Only the one that takes its diagonal steps first is followed, so
a cell there has one or three neighbours to try, not eight (Sturtevant and Rabin's canonical orderings, 2016).
The costmap's outermost cells must be unknown, as a grid's margin is.
"""

from __future__ import annotations

import numpy as np

from mapper.grid.occupancy import UNKNOWN
from mapper.kernels import kernel
from policies.planning.costmap import BLOCKED, OPEN_COST, PENALTY, SEEN
from policies.planning.search import BUCKETS, DIAGONAL, STRAIGHT

# The eight moves, in a circle. Odd ones are diagonal.
_DY, _DX = np.array([0, 1, 1, 1, 0, -1, -1, -1]), np.array([1, 1, 0, -1, -1, -1, 0, 1])
_CEILING = 2**31 - 1


#: Each cell's margin below `_CEILING`, so that 0 stands for no cost yet; the queue [entry, (cell, parent, the next
#: entry in its bucket, move)]; the buckets; counters; and the tree's [(cell, cost, parent), node].
Flood = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


@kernel
def begin_flood(margins: np.ndarray, queue: np.ndarray, start: int) -> Flood:
    """In a costmap's `scratch`, which is taken until `end_flood`."""
    buckets, nodes = np.full(BUCKETS, -1, np.int32), np.empty((3, len(margins)), np.int32)
    queue[0, 0], queue[0, 1], queue[0, 2], queue[0, 3] = start, -1, -1, 0
    buckets[0], margins[start] = 0, _CEILING
    return margins, queue, buckets, np.array([1, 1, 0, 0]), nodes


@kernel
def widen_flood(flood: Flood, layers: np.ndarray, limit: int) -> tuple[int, bool]:
    """Go on up to a cost. Returns how many nodes there are, and whether those are all."""
    margins, queue, buckets, counts, nodes = flood
    height, width = layers.shape[1:]
    seen, penalty, offsets = layers[SEEN].ravel(), layers[PENALTY].ravel(), _DY * width + _DX
    entries, waiting, reached, cost = counts
    while waiting and cost <= limit:
        bucket = np.uint64(cost & (BUCKETS - 1))
        if buckets[bucket] < 0:
            cost += 1
            continue
        entry = np.uint64(buckets[bucket])
        cell, buckets[bucket], waiting = np.int64(queue[entry, 0]), queue[entry, 2], waiting - 1
        if margins[np.uint64(cell)] != _CEILING - cost:
            continue
        node, came = np.uint64(reached), np.int64(queue[entry, 3])
        nodes[0, node], nodes[1, node], nodes[2, node], reached = cell, cost, queue[entry, 1], reached + 1
        x = np.int64(np.uint32(cell) % np.uint32(width))
        if not ((width <= cell) & (cell < (height - 1) * width) & (x > 0) & (x < width - 1)):
            continue
        worst, least_seen = np.uint8(0), np.uint8(255)
        for line in (cell - width, cell, cell + width):
            for around in (np.uint64(line - 1), np.uint64(line), np.uint64(line + 1)):
                worst, least_seen = worst | penalty[around], min(least_seen, seen[around])
        hindered = (worst > 0) | (least_seen == UNKNOWN)
        # No cheapest way turns by more than a right angle.
        fan = 2 if hindered else came & 1
        for turned in range(came - fan, came + fan + 1) if node else range(8):
            move = np.uint64(turned & 7)
            near, diagonal = np.uint64(cell + offsets[move]), turned & 1
            new_cost = cost + (DIAGONAL if diagonal else STRAIGHT) * (OPEN_COST + np.int64(penalty[near]))
            cheaper = margins[near] < _CEILING - new_cost
            if hindered:
                beside = max(penalty[np.uint64(cell + _DX[move])], penalty[np.uint64(cell + _DY[move] * width)])
                cut = (diagonal > 0) & (beside == BLOCKED)
                cheaper &= (penalty[near] != BLOCKED) & (seen[near] != UNKNOWN) & ~cut
            if cheaper:
                new, into = np.uint64(entries), np.uint64(new_cost & (BUCKETS - 1))
                queue[new, 0], queue[new, 1], queue[new, 2], queue[new, 3] = near, node, buckets[into], move
                buckets[into], margins[near], entries, waiting = entries, _CEILING - new_cost, entries + 1, waiting + 1
    counts[0], counts[1], counts[2], counts[3] = entries, waiting, reached, cost
    return reached, waiting == 0


@kernel
def end_flood(flood: Flood) -> np.ndarray:
    """Returns the tree."""
    margins, queue, _, (entries, _, reached, _), nodes = flood
    for entry in range(np.uint64(entries)):
        margins[np.uint32(queue[entry, 0])] = 0
    tree = np.empty((3, reached), np.int32)
    for part in range(3):
        for node in range(np.uint64(reached)):
            tree[part, node] = nodes[part, node]
    return tree
