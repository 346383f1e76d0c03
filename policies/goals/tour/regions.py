"""A coarse graph of the mapped floor, on which a distance across a whole building takes microseconds.

The costmap is cut into square blocks. A region is a connected piece of a block on which the robot can drive, with the
strip of floor between that and the walls. So a wall through a block parts two regions, and a narrow door joins two. An
update works only on the blocks in which a cell has changed.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapper.grid.occupancy import FREE
from mapper.kernels import as_signed, inline_kernel, kernel
from policies.planning.layers import BLOCKED, PENALTY, SEEN

NO_REGION = -1

_SLOTS_PER_BLOCK = 8  # further pieces of one block are left out of the graph
_MAX_NEIGHBOURS = 14

# The bits of a cell's kind.
_FLOOR = 1
_DRIVABLE = 2

_NO_CELL = 0  # the centre of an empty slot, since the costmap's outermost cells are never floor


class Regions(NamedTuple):
    """The graph at one moment. Cells are given by their flat indices in the costmap.

    Attributes:
        centres: The drivable cell nearest to the middle of each region.
        neighbours: The regions [region, neighbour] that adjoin each, filled up with `NO_REGION`.
        lengths_m: The distances [region, neighbour] to their centres.
        cell_slots: For `region_at`, each cell's slot [y, x], or 0. The graph's next update writes to this array.
        slot_regions: For `region_at`, each slot's region.
    """

    centres: np.ndarray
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

    def update(self, layers: np.ndarray, cell_m: float) -> Regions:
        """Bring the graph up to date with a costmap [layer, y, x], whose cells have a side of `cell_m`."""
        block_cells = max(round(self._block_m / cell_m), 2)
        if self._kinds.shape != layers.shape[1:]:
            self._allocate(layers.shape[1:], block_cells)
        changed = _find_changes(layers, self._kinds, block_cells)
        _split_blocks(changed, self._kinds, block_cells, self._cell_slots, self._centres)
        _link_blocks(changed, self._kinds, block_cells, self._cell_slots, self._links)

        slots = np.flatnonzero(self._centres != _NO_CELL)
        slot_regions = np.full(len(self._centres), NO_REGION, np.int32)
        slot_regions[slots] = np.arange(len(slots))
        centres = self._centres[slots]
        neighbours = slot_regions[self._links[slots]]
        y, x = np.divmod(centres, layers.shape[2])
        centres_m = ((x + 1j * y) * cell_m).astype(np.complex64)
        return Regions(
            centres=centres,
            neighbours=neighbours,
            lengths_m=np.abs(centres_m[neighbours] - centres_m[:, None]),
            cell_slots=self._cell_slots,
            slot_regions=slot_regions,
        )

    def _allocate(self, shape: tuple[int, ...], block_cells: int) -> None:
        num_blocks = -(-shape[0] // block_cells) * -(-shape[1] // block_cells)
        num_slots = 1 + num_blocks * _SLOTS_PER_BLOCK  # slot 0 stands for none
        self._kinds = np.zeros(shape, np.uint8)
        self._cell_slots = np.zeros(shape, np.int32)
        self._centres = np.full(num_slots, _NO_CELL)
        self._links = np.zeros((num_slots, _MAX_NEIGHBOURS), np.int32)


@kernel
def _find_changes(layers: np.ndarray, kinds: np.ndarray, block_cells: int) -> np.ndarray:
    """Bring `kinds` [y, x] up to date, and return a mask of the blocks that have changed."""
    height, width = kinds.shape
    changed = np.zeros((-(-height // block_cells), -(-width // block_cells)), np.bool_)
    line = np.empty(width, np.uint8)
    for y in range(1, height - 1):
        seen, penalty, old_line = layers[SEEN, y], layers[PENALTY, y], kinds[y]
        any_changed = False
        for x in range(np.uint64(1), np.uint64(width - 1)):  # without branches, this loop is vectorised
            line[x] = (_FLOOR + (_DRIVABLE if penalty[x] != BLOCKED else 0)) if seen[x] == FREE else 0
            any_changed |= line[x] != old_line[x]
        if not any_changed:
            continue
        for column in range(1, width - 1):
            if line[column] != old_line[column]:
                old_line[column] = line[column]
                changed[y // block_cells, column // block_cells] = True
    return changed


@kernel
def _split_blocks(
    changed: np.ndarray, kinds: np.ndarray, block_cells: int, cell_slots: np.ndarray, centres: np.ndarray
) -> None:
    """Find the regions of the changed blocks, and write them to `cell_slots` [y, x] and `centres` [slot]."""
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
        centres[first_slot : first_slot + _SLOTS_PER_BLOCK] = _NO_CELL

        # The queue ends up with all the block's cells that have a region, the drivable ones first.
        slot = first_slot
        count = 0
        for y in range(y0, y1):
            for x in range(x0, x1):
                if kinds[y, x] & _DRIVABLE and not cell_slots[y, x] and slot < first_slot + _SLOTS_PER_BLOCK:
                    cell_slots[y, x] = slot
                    queue[count, 0], queue[count, 1] = y, x
                    end = _flood(kinds, as_signed(_DRIVABLE), (x0, y0, x1, y1), cell_slots, queue, count, count + 1)
                    centres[slot] = _middle(queue, count, end, width)
                    count = end
                    slot += 1
        _flood(kinds, as_signed(_FLOOR), (x0, y0, x1, y1), cell_slots, queue, as_signed(0), count)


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
def _middle(queue: np.ndarray, first: int, end: int, width: int) -> int:
    """Return the flat index of the cell of `queue[first:end]` that is nearest to their mean."""
    sum_y = sum_x = 0
    for index in range(first, end):
        sum_y += queue[index, 0]
        sum_x += queue[index, 1]
    least_squared = np.inf
    middle = 0
    for index in range(first, end):
        y, x = queue[index, 0], queue[index, 1]
        squared = (y - sum_y / (end - first)) ** 2 + (x - sum_x / (end - first)) ** 2
        if squared < least_squared:
            least_squared = squared
            middle = y * width + x
    return middle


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
