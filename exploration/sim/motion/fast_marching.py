"""The fast marching method on a grid, with a bucket queue in place of a heap. All distances are in cells."""

from __future__ import annotations

import numpy as np

from mapper.kernels import kernel

# A cell lies at least √½ cells beyond those that its distance is computed from. So the cells in a bucket of that width
# do not depend on each other, and need no order.
_BUCKETS_PER_CELL = 1.42
# A cell's distance can fall by √2 at most while it waits, so it joins at most this many buckets.
_MAX_ENTRIES_PER_CELL = 4

# The states of a cell. The first two are False and True, so that a mask of open cells can be used as it is.
_SOLID = 0
_OPEN = 1
_SETTLED = 2

# Each bucket is a linked list of entries. These are an entry's columns, and the link that ends a list.
_CELL = 0
_NEXT = 1
_NO_ENTRY = -1


@kernel
def fast_march(
    is_open: np.ndarray, seeds: np.ndarray, seed_distances: np.ndarray, max_distance: float, seed_radius: int
) -> tuple[np.ndarray, bool]:
    """Return the length of the shortest path from some seed cells to each open cell.

    Args:
        is_open: The cells that a path may cross, bool [y, x]. The outermost must be False. It is overwritten.
        seeds: The flat indices of the cells that the front starts from.
        seed_distances: Their distances, which are those of cells in a square of `seed_radius` cells to each side.
        max_distance: The front stops at about this distance.
        seed_radius: A bound on the seeds' distances, as above, from which the queue gets its size.

    Returns:
        The distances [y, x], which are infinite where the front did not arrive, and whether the front ran out of open
        cells before `max_distance`.
    """
    width = is_open.shape[1]
    states = is_open.ravel().view(np.uint8)
    tentative = np.full(is_open.size, np.inf)
    settled = np.full(is_open.size, np.inf)

    # The buckets form a ring, whose size is a power of two that spans the seeds' distances and any one step.
    num_buckets = 1 << int(np.ceil(np.log2(3 * seed_radius + 6)))
    ring_mask = num_buckets - 1
    heads = np.full(num_buckets, _NO_ENTRY)
    entries = np.empty((_MAX_ENTRIES_PER_CELL * is_open.size, 2), np.int32)
    num_entries = 0
    for seed, seed_distance in zip(seeds, seed_distances):
        tentative[seed] = seed_distance
        bucket = int(seed_distance * _BUCKETS_PER_CELL)
        entries[num_entries, _CELL] = seed
        entries[num_entries, _NEXT] = heads[bucket]
        heads[bucket] = num_entries
        num_entries += 1

    # Indices are made unsigned throughout, which spares the check for negative ones.
    level = 0  # the number of the current bucket, counted without wrapping round
    empty_in_a_row = 0
    while empty_in_a_row < num_buckets and level <= max_distance * _BUCKETS_PER_CELL:
        entry = heads[level & ring_mask]
        heads[level & ring_mask] = _NO_ENTRY
        empty_in_a_row = 0 if entry >= 0 else empty_in_a_row + 1
        while entry >= 0:
            cell = entries[entry, _CELL]
            entry = entries[entry, _NEXT]
            if states[np.uint64(cell)] == _SETTLED:
                continue
            states[np.uint64(cell)] = _SETTLED
            distance = tentative[np.uint64(cell)]
            settled[np.uint64(cell)] = distance

            # In each of four directions, update the neighbour ahead, and then the one ahead and to the left.
            for ahead_step, left_step in ((1, width), (width, -1), (-1, -width), (-width, 1)):
                ahead = np.uint64(cell + ahead_step)
                left, right = np.uint64(cell + left_step), np.uint64(cell - left_step)
                for steps_left in range(2):
                    neighbour = np.uint64(cell + ahead_step + steps_left * left_step)
                    if states[neighbour] != _OPEN or (states[ahead] == _SOLID and states[left] == _SOLID):
                        continue
                    # The front crosses the two triangles that have this cell and the neighbour as corners.
                    if steps_left:
                        new_distance = solve_triangle(min(settled[ahead], settled[left]), distance)
                    else:
                        new_distance = solve_triangle(distance, min(settled[left], settled[right]))
                    if new_distance < tentative[neighbour]:
                        bucket = max(int(new_distance * _BUCKETS_PER_CELL), level + 1)
                        if bucket + 1 <= tentative[neighbour] * _BUCKETS_PER_CELL:  # it is not in this bucket yet
                            bucket &= ring_mask
                            entries[num_entries, _CELL] = neighbour
                            entries[num_entries, _NEXT] = heads[bucket]
                            heads[bucket] = num_entries
                            num_entries += 1
                        tentative[neighbour] = new_distance
        level += 1
    return settled.reshape(is_open.shape), empty_in_a_row == num_buckets


@kernel
def solve_triangle(side_distance: float, diagonal_distance: float) -> float:
    """Return a cell's distance, from those of a neighbour at its side and of the diagonal neighbour next to that one.

    Eight such triangles round a cell, in place of the usual four, halve the method's error.
    """
    difference = side_distance - diagonal_distance
    if difference <= 0:
        return side_distance + 1
    if difference >= np.sqrt(0.5):
        return diagonal_distance + np.sqrt(2)
    return side_distance + np.sqrt(1 - difference * difference)
