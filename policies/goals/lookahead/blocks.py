"""The blocks of a crop as a graph: which neighbours the robot can drive between, and shortest ways over those links.

Blocks are given by flat indices, `y * width + x`. This graph has a quarter of the costmap's nodes, or fewer, so a
search over all of it is affordable.
"""

from __future__ import annotations

import numpy as np

from mapper.kernels import kernel
from policies.goals.lookahead.crop import IMPASSABLE, Crop

#: Bit `link` of a block's links stands for the neighbour at these offsets. The first four are the straight ones.
LINK_DX = np.array([1, 0, -1, 0, 1, -1, -1, 1])
LINK_DY = np.array([0, 1, 0, -1, 1, 1, -1, -1])
NUM_STRAIGHT_LINKS = 4
#: The cost of a straight link into a block of weight 1.
COST_PER_BLOCK = 5
#: The highest weight that a block may have.
MAX_WEIGHT = 36
#: The cost of a block that a search did not reach.
UNREACHED = 2**30

_EAST, _NORTH, _WEST, _SOUTH = 1, 2, 4, 8
_NORTH_EAST, _NORTH_WEST, _SOUTH_WEST, _SOUTH_EAST = 16, 32, 64, 128
_LINK_COSTS = np.array([COST_PER_BLOCK] * 4 + [7] * 4)
_NUM_BUCKETS = 256  # a power of two, and more than any link costs
_MAX_ENTRIES_PER_BLOCK = 9
_NO_ENTRY = -1


def link_blocks(crop: Crop) -> np.ndarray:
    """Return each block's links, as the bits of a uint8 [y, x]. None leads out of the crop."""
    to_east, to_north = _straight_links(crop.flags, crop.stride)
    return _pack_links(to_east.ravel(), to_north.ravel(), to_east.shape[1]).reshape(to_east.shape)


@kernel
def _straight_links(flags: np.ndarray, stride: int) -> tuple[np.ndarray, np.ndarray]:
    """Return masks [y, x] of the blocks in which a passable cell touches one of the next block in x, and in y."""
    height, width = flags.shape[0] // stride, flags.shape[1] // stride
    to_east = np.zeros((height, width), np.bool_)
    to_north = np.zeros((height, width), np.bool_)
    # For each column of cells in a line of blocks, this is `IMPASSABLE` unless there is a way to the next cell.
    barred_east = np.empty(flags.shape[1], np.uint8)
    barred_north = np.empty(flags.shape[1], np.uint8)
    for y in range(height):
        barred_east[:] = IMPASSABLE
        for cell_y in range(y * stride, (y + 1) * stride):
            line, line_to_east = flags[cell_y], flags[cell_y, 1:]
            for x in range(np.uint64(len(line_to_east))):
                barred_east[x] &= line[x] | line_to_east[x]
        barred_north[:] = IMPASSABLE
        if y + 1 < height:
            line, line_above = flags[(y + 1) * stride - 1], flags[(y + 1) * stride]
            for x in range(np.uint64(len(line))):
                barred_north[x] &= line[x] | line_above[x]
        for _ in range(1, stride):  # Each pass has a column take in one more to its right.
            for x in range(np.uint64(len(barred_north) - 1)):
                barred_north[x] &= barred_north[x + np.uint64(1)]
        for x in range(width):
            to_east[y, np.uint64(x)] = barred_east[np.uint64(x * stride + stride - 1)] == 0
            to_north[y, np.uint64(x)] = barred_north[np.uint64(x * stride)] == 0
    return to_east, to_north


@kernel
def _pack_links(to_east: np.ndarray, to_north: np.ndarray, width: int) -> np.ndarray:
    """Return all eight links of each block. A diagonal needs the four straight links around it."""
    links = np.zeros(len(to_east), np.uint8)
    # Each slice is the array as seen from a neighbour. The crop's last line and column have no links outwards.
    above_to_east = to_east[width:]
    beside_to_north = to_north[1:]
    is_square = np.zeros(len(to_east), np.bool_)
    for block in range(np.uint64(len(above_to_east))):
        is_square[block] = to_east[block] & to_north[block] & above_to_east[block] & beside_to_north[block]
    for source, shift, bit in (
        (to_east, 0, _EAST),
        (to_north, 0, _NORTH),
        (to_east, 1, _WEST),
        (to_north, width, _SOUTH),
        (is_square, 0, _NORTH_EAST),
        (is_square, 1, _NORTH_WEST),
        (is_square, width + 1, _SOUTH_WEST),
        (is_square, width, _SOUTH_EAST),
    ):
        shifted = links[shift:]
        for block in range(np.uint64(len(shifted))):
            shifted[block] |= bit * source[block]
    return links


@kernel
def spread_costs(
    links: np.ndarray, weights: np.ndarray, sources: np.ndarray, source_costs: np.ndarray, max_cost: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Run Dijkstra's algorithm from several sources at once, with a bucket queue.

    Args:
        links: The result of `link_blocks`.
        weights: The factor on the cost of entering each block, uint8 [y, x]. Blocks of 0 are not entered.
        sources: The blocks to start from.
        source_costs: The cost at each of those, in rising order.
        max_cost: No block that costs more is entered.

    Returns:
        The cost of each block or `UNREACHED`, the block from which each was entered (a source names itself), and the
        blocks that were reached, in order of rising cost. All three are flat.
    """
    offsets = LINK_DY * links.shape[1] + LINK_DX
    flat_links = links.ravel()
    flat_weights = weights.ravel()
    costs = np.full(links.size, UNREACHED, np.int32)
    parents = np.empty(links.size, np.int32)
    order = np.empty(links.size, np.int32)
    entry_blocks = np.empty(_MAX_ENTRIES_PER_BLOCK * links.size, np.int32)
    next_entries = np.empty(_MAX_ENTRIES_PER_BLOCK * links.size, np.int32)
    buckets = np.full(_NUM_BUCKETS, _NO_ENTRY, np.int32)
    num_entries = num_waiting = num_reached = num_started = 0

    cost = 0
    while (num_waiting or num_started < len(sources)) and cost <= max_cost:
        bucket = np.uint64(cost & (_NUM_BUCKETS - 1))
        if buckets[bucket] != _NO_ENTRY:
            entry = np.uint32(buckets[bucket])
            buckets[bucket] = next_entries[entry]
            num_waiting -= 1
            block = np.int64(entry_blocks[entry])
            if costs[np.uint64(block)] != cost:
                continue  # a cheaper way has been found since this entry was queued
        elif num_started < len(sources) and source_costs[num_started] <= cost:
            block = sources[num_started]
            num_started += 1
            if costs[block] <= cost:
                continue
            costs[block] = cost
            parents[block] = block
        else:
            cost += 1
            continue

        order[np.uint64(num_reached)] = block
        num_reached += 1
        block_links = flat_links[np.uint64(block)]
        for link in range(len(_LINK_COSTS)):
            near = np.uint64(block + offsets[link] * (block_links >> link & 1))  # itself, if there is no link
            new_cost = cost + _LINK_COSTS[link] * flat_weights[near]
            if (new_cost < costs[near]) & (new_cost > cost) & (new_cost <= max_cost):
                costs[near] = new_cost
                parents[near] = block
                new_bucket = np.uint64(new_cost & (_NUM_BUCKETS - 1))
                entry_blocks[np.uint64(num_entries)] = near
                next_entries[np.uint64(num_entries)] = buckets[new_bucket]
                buckets[new_bucket] = num_entries
                num_entries += 1
                num_waiting += 1
    return costs, parents, order[:num_reached]
