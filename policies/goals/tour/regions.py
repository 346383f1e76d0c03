"""A coarse graph of the mapped floor, on which a distance across a whole building takes microseconds.

The costmap is cut into square blocks. A region is a connected piece of a block on which the robot can drive, with the
strip of floor between that and the walls. So a wall through a block parts two regions, and a narrow door joins two. An
update works only on the blocks in which a cell has changed.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapper.grid.occupancy import FREE, UNKNOWN
from mapper.kernels import inline_kernel, kernel
from policies.planning.layers import BLOCKED, COVERED, MAX_MISSES, MISSES, PENALTY, SEEN

NO_REGION = -1

_SLOTS_PER_BLOCK = 8  # further pieces of one block are left out of the graph
_MAX_NEIGHBOURS = 14

# The bits of a cell's kind.
_FLOOR = 1
_DRIVABLE = 2
_UNCOVERED = 4
_UNEXPLORED = 8  # unknown, and not given up on

# The columns of the table of slots. Places are flat indices of drivable cells.
_CENTRE = 0  # 0 marks an empty slot, since the costmap's outermost cells are never floor
_TARGET = 1
_UNCOVERED_CELLS = 2
_FRONTIER_CELLS = 3
_NUM_COLUMNS = 4


class Regions(NamedTuple):
    """The graph at one moment. Cells are given by their flat indices in the costmap.

    Attributes:
        centres: The drivable cell nearest to the middle of each region.
        targets: The drivable cell nearest to the middle of what is left in each region, or else its centre.
        uncovered_m2: The mapped floor in each region that has yet to be covered.
        frontier_m: The length of each region's border with the unknown.
        neighbours: The regions [region, neighbour] that adjoin each, filled up with `NO_REGION`.
        lengths_m: The distances [region, neighbour] to their centres.
        cell_slots: For `region_at`, each cell's slot [y, x], or 0. The graph's next update writes to this array.
        slot_regions: For `region_at`, each slot's region.
    """

    centres: np.ndarray
    targets: np.ndarray
    uncovered_m2: np.ndarray
    frontier_m: np.ndarray
    neighbours: np.ndarray
    lengths_m: np.ndarray
    cell_slots: np.ndarray
    slot_regions: np.ndarray

    def region_at(self, cells: np.ndarray | int) -> np.ndarray:
        """Return the regions of flat indices [...], with `NO_REGION` for a cell that is not on mapped floor."""
        return self.slot_regions[self.cell_slots.ravel()[cells]]

    def nearest_region(self, cell: int) -> int:
        """Return the region of a flat index or, if it has none, that of the nearest centre. There must be one."""
        region = int(self.region_at(cell))
        if region != NO_REGION:
            return region
        width = self.cell_slots.shape[1]
        return int(np.hypot(self.centres // width - cell // width, self.centres % width - cell % width).argmin())

    def distances_from(self, region: int) -> np.ndarray:
        """Return the geodesic distance in metres from one region to each, which is infinite where there is no way."""
        return _distances_from(self.neighbours, self.lengths_m, region)


class RegionGraph:
    """Follows one costmap, and gives its `Regions`.

    Args:
        block_m: The side of a block. A distance may be wrong by up to twice this, and by a tenth of its length.
    """

    def __init__(self, block_m: float) -> None:
        self._block_m = block_m
        self._allocate((0, 0), block_cells=1)

    def update(self, layers: np.ndarray, cell_m: float, given_up: np.ndarray) -> Regions:
        """Bring the graph up to date, and return it.

        Args:
            layers: The robot's costmap, [layer, y, x].
            cell_m: The side of its cells.
            given_up: A mask [y, x] of the cells that do not count as left, whether they are unknown or not covered.
        """
        block_cells = max(round(self._block_m / cell_m), 2)
        if self._kinds.shape != given_up.shape:
            self._allocate(given_up.shape, block_cells)
        changed = _find_changes(layers, given_up, self._kinds, block_cells)
        _split_blocks(changed, self._kinds, block_cells, self._cell_slots, self._table)
        _link_blocks(changed, self._kinds, block_cells, self._cell_slots, self._links)

        slots = np.flatnonzero(self._table[:, _CENTRE])
        slot_regions = np.full(len(self._table), NO_REGION, np.int32)
        slot_regions[slots] = np.arange(len(slots))
        table = self._table[slots]
        neighbours = slot_regions[self._links[slots]]
        y, x = np.divmod(table[:, _CENTRE], given_up.shape[1])
        centres_m = ((x + 1j * y) * cell_m).astype(np.complex64)
        return Regions(
            centres=table[:, _CENTRE],
            targets=table[:, _TARGET],
            uncovered_m2=table[:, _UNCOVERED_CELLS] * cell_m**2,
            frontier_m=table[:, _FRONTIER_CELLS] * cell_m,
            neighbours=neighbours,
            lengths_m=np.abs(centres_m[neighbours] - centres_m[:, None]),
            cell_slots=self._cell_slots,
            slot_regions=slot_regions,
        )

    def _allocate(self, shape: tuple[int, ...], block_cells: int) -> None:
        num_blocks = -(-shape[0] // block_cells) * -(-shape[1] // block_cells)
        num_slots = 1 + num_blocks * _SLOTS_PER_BLOCK  # slot 0 stands for none
        self._kinds = np.full(shape, _UNEXPLORED, np.uint8)
        self._cell_slots = np.zeros(shape, np.int32)
        self._table = np.zeros((num_slots, _NUM_COLUMNS), np.int32)
        self._links = np.zeros((num_slots, _MAX_NEIGHBOURS), np.int32)


@kernel
def _find_changes(layers: np.ndarray, given_up: np.ndarray, kinds: np.ndarray, block_cells: int) -> np.ndarray:
    """Bring `kinds` [y, x] up to date, and return a mask of the blocks with a change in or beside them."""
    height, width = kinds.shape
    changed = np.zeros((-(-height // block_cells), -(-width // block_cells)), np.bool_)
    line = np.empty(width, np.uint8)
    for y in range(1, height - 1):
        seen, penalty, covered, misses = layers[SEEN, y], layers[PENALTY, y], layers[COVERED, y], layers[MISSES, y]
        is_given_up, old_line = given_up[y], kinds[y]
        any_changed = False
        for x in range(np.uint64(1), np.uint64(width - 1)):  # without branches, this loop is vectorised
            is_floor = seen[x] == FREE
            counts = not is_given_up[x]
            line[x] = (
                (_FLOOR if is_floor else 0)
                + (_DRIVABLE if is_floor & (penalty[x] != BLOCKED) else 0)
                + (_UNCOVERED if is_floor & (covered[x] == 0) & counts else 0)
                + (_UNEXPLORED if (seen[x] == UNKNOWN) & (misses[x] < MAX_MISSES) & counts else 0)
            )
            any_changed |= line[x] != old_line[x]
        if not any_changed:
            continue
        below, above = (y - 1) // block_cells, (y + 1) // block_cells
        for column in range(1, width - 1):
            if line[column] != old_line[column]:
                old_line[column] = line[column]
                left, right = (column - 1) // block_cells, (column + 1) // block_cells
                changed[below, left] = changed[below, right] = changed[above, left] = changed[above, right] = True
    return changed


@kernel
def _split_blocks(
    changed: np.ndarray, kinds: np.ndarray, block_cells: int, cell_slots: np.ndarray, table: np.ndarray
) -> None:
    """Find the regions of the changed blocks, and write them to `cell_slots` [y, x] and `table` [slot, column]."""
    height, width = kinds.shape
    queue = np.empty((block_cells**2, 2), np.int64)
    for block in range(changed.size):
        block_y, block_x = divmod(block, changed.shape[1])
        if not changed[block_y, block_x]:
            continue
        y0, x0 = block_y * block_cells, block_x * block_cells
        y1, x1 = min(y0 + block_cells, height), min(x0 + block_cells, width)
        first_slot = 1 + block * _SLOTS_PER_BLOCK
        cell_slots[y0:y1, x0:x1] = 0
        table[first_slot : first_slot + _SLOTS_PER_BLOCK] = 0

        # The queue ends up with all the block's cells that have a region, the drivable ones first.
        slot = first_slot
        count = 0
        for y in range(y0, y1):
            for x in range(x0, x1):
                if kinds[y, x] & _DRIVABLE and not cell_slots[y, x] and slot < first_slot + _SLOTS_PER_BLOCK:
                    cell_slots[y, x] = slot
                    queue[count, 0], queue[count, 1] = y, x
                    count = _flood(kinds, np.int64(_DRIVABLE), (x0, y0, x1, y1), cell_slots, queue, count, count + 1)
                    slot += 1
        count = _flood(kinds, np.int64(_FLOOR), (x0, y0, x1, y1), cell_slots, queue, np.int64(0), count)
        for used_slot in range(first_slot, slot):
            _describe(kinds, cell_slots, queue[:count], used_slot, table[used_slot])


@kernel
def _flood(
    kinds: np.ndarray,
    kind: int,
    block: tuple[int, int, int, int],
    cell_slots: np.ndarray,
    queue: np.ndarray,
    head: int,
    count: int,
) -> int:
    """Spread the slots of `queue[head:count]` over a block's cells of one kind. Return the queue's new length."""
    x0, y0, x1, y1 = block
    while head < count:
        y, x = queue[head, 0], queue[head, 1]
        head += 1
        for near_y, near_x in ((y, x + 1), (y + 1, x), (y, x - 1), (y - 1, x)):
            in_block = y0 <= near_y < y1 and x0 <= near_x < x1
            if in_block and kinds[near_y, near_x] & kind and not cell_slots[near_y, near_x]:
                cell_slots[near_y, near_x] = cell_slots[y, x]
                queue[count, 0], queue[count, 1] = near_y, near_x
                count += 1
    return count


@inline_kernel
def _describe(kinds: np.ndarray, cell_slots: np.ndarray, cells: np.ndarray, slot: int, columns: np.ndarray) -> None:
    """Fill a slot's columns of the table, given its block's cells [cell, (y, x)]. Places are complex, x + iy."""
    floor_sum = left_sum = 0j
    num_floor = num_left = 0
    for index in range(len(cells)):
        y, x = cells[index, 0], cells[index, 1]
        if cell_slots[y, x] != slot:
            continue
        is_uncovered = (kinds[y, x] & _UNCOVERED) > 0
        is_frontier = ((kinds[y, x + 1] | kinds[y + 1, x] | kinds[y, x - 1] | kinds[y - 1, x]) & _UNEXPLORED) > 0
        columns[_UNCOVERED_CELLS] += is_uncovered
        columns[_FRONTIER_CELLS] += is_frontier
        floor_sum += complex(x, y)
        num_floor += 1
        if is_uncovered or is_frontier:
            left_sum += complex(x, y)
            num_left += 1

    middle = floor_sum * (1 / num_floor)
    middle_of_left = left_sum * (1 / num_left) if num_left else middle
    for column, place in ((_CENTRE, middle), (_TARGET, middle_of_left)):
        least_squared = np.inf
        for index in range(len(cells)):
            y, x = cells[index, 0], cells[index, 1]
            squared = (x - place.real) ** 2 + (y - place.imag) ** 2
            if squared < least_squared and cell_slots[y, x] == slot and kinds[y, x] & _DRIVABLE:
                least_squared = squared
                columns[column] = y * kinds.shape[1] + x


@kernel
def _link_blocks(
    changed: np.ndarray, kinds: np.ndarray, block_cells: int, cell_slots: np.ndarray, links: np.ndarray
) -> None:
    """List in `links` [slot, neighbour] the slots that adjoin each, in the changed blocks and those around them."""
    height, width = kinds.shape
    for block in range(changed.size):
        block_y, block_x = divmod(block, changed.shape[1])
        is_affected = False
        for near_y in range(max(block_y - 1, 0), min(block_y + 2, changed.shape[0])):
            for near_x in range(max(block_x - 1, 0), min(block_x + 2, changed.shape[1])):
                is_affected |= changed[near_y, near_x]
        if not is_affected:
            continue
        first_slot = 1 + block * _SLOTS_PER_BLOCK
        links[first_slot : first_slot + _SLOTS_PER_BLOCK] = 0
        y0, x0 = block_y * block_cells, block_x * block_cells
        y1, x1 = min(y0 + block_cells, height), min(x0 + block_cells, width)
        for y in range(y0, y1):
            dy = -1 if y == y0 else int(y == y1 - 1)
            for x in range(x0, x1):
                dx = -1 if x == x0 else int(x == x1 - 1)
                if not ((dy or dx) and kinds[y, x] & _DRIVABLE and cell_slots[y, x]):
                    continue
                # These moves leave the block: across its sides and, at a corner, diagonally.
                for to_y, to_x in ((y + dy, x), (y, x + dx), (y + dy, x + dx)):
                    is_open = kinds[to_y, to_x] & kinds[y, to_x] & kinds[to_y, x] & _DRIVABLE
                    if is_open and cell_slots[to_y, to_x] != cell_slots[y, x]:
                        _add_link(links[cell_slots[y, x]], cell_slots[to_y, to_x])


@inline_kernel
def _add_link(links: np.ndarray, slot: int) -> None:
    """Put a slot into the first empty place of a list, unless it is there already."""
    for index in range(len(links)):
        if links[index] == 0 or links[index] == slot:
            links[index] = slot
            break


@kernel
def _distances_from(neighbours: np.ndarray, lengths_m: np.ndarray, start: int) -> np.ndarray:
    """Correct distances from a first-in, first-out queue. With edges of such equal length, that beats a heap."""
    num_regions = len(neighbours)
    distances_m = np.full(num_regions, np.inf, np.float32)
    is_queued = np.zeros(num_regions, np.bool_)
    queue = np.empty(num_regions + 1, np.int32)  # a ring
    distances_m[start] = 0
    queue[0] = start
    head, tail = 0, 1
    while head != tail:
        region = np.uint64(queue[head])
        head = head + 1 if head < num_regions else 0
        is_queued[region] = False
        for index in range(_MAX_NEIGHBOURS):
            if neighbours[region, index] == NO_REGION:
                break
            near = np.uint64(neighbours[region, index])
            distance_m = distances_m[region] + lengths_m[region, index]
            if distance_m < distances_m[near]:
                distances_m[near] = distance_m
                if not is_queued[near]:
                    is_queued[near] = True
                    queue[tail] = near
                    tail = tail + 1 if tail < num_regions else 0
    return distances_m
