"""The incremental update of a costmap from the mapper's grid.

Each map cell is summarised in a few bits. A step changes few of these summaries, so the update compares the pieces
of the grid that may have changed with the stored ones, and does further work only where they differ.

Indices in the loops are unsigned, which spares numba its check for negative ones.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mapper.frames import X, Y
from mapper.grid.grids import BUMPED, OBSERVED, VISITED, prefetch_piece
from mapper.grid.occupancy import FREE, OCCUPIED, UNKNOWN
from mapper.grid.pieces import PIECE_CELLS, PREFETCH_PIECES_AHEAD, changes_in_piece, marked_pieces, take_lowest_bit
from mapper.kernels import as_signed, inner_kernel, kernel
from policies.planning.layers import PENALTY, PREDICTED, PREDICTED_WALL_PENALTY, RING_PENALTIES, SEEN, TRAIL

# The bits of a map cell's summary.
_OBSTACLE = 1
_EXPLORED = 2
_VISITED = 4
_PREDICTED = 8
_PREDICTED_OBSTACLE = 16
_EVER_FREE = 32  # unlike the others, an update never takes this bit back


def ever_free(summaries: np.ndarray) -> np.ndarray:
    """Return a mask [y, x] of the map cells that have been free at any time, given their summaries [y, x]."""
    return (summaries & _EVER_FREE) > 0


def forget_ever_free(summaries: np.ndarray) -> None:
    """Change the summaries [y, x] in place, so that no cell has ever been free."""
    summaries &= ~np.uint8(_EVER_FREE)


def inflation_rings(map_cell_m: float, stride: int, radius_m: float, clearance_m: float) -> np.ndarray:
    """Return a table of the ring in which each costmap cell near an obstacle lies.

    Args:
        map_cell_m: The side of a map cell.
        stride: The side of a costmap cell, in map cells.
        radius_m: The robot's radius.
        clearance_m: The gap that the robot should leave to obstacles where it can.

    Returns:
        Indices into `RING_PENALTIES`, as uint8 [y, x, near y, near x]. The first two axes place the obstacle within its
        costmap cell. The last two run over the costmap cells around, with the obstacle's in the middle. A cell beyond
        all rings has the value `len(RING_PENALTIES)`.
    """
    blocked_m = radius_m - 0.6 * stride * map_cell_m
    squeeze_m = radius_m - 0.3 * map_cell_m
    close_m = radius_m + 0.8 * map_cell_m
    outermost_m = max(radius_m + clearance_m, close_m)
    reach = int(outermost_m / (stride * map_cell_m)) + 1

    near_centres = (np.arange(-reach, reach + 1) + 0.5) * stride
    obstacle_centres = np.arange(stride)[:, None] + 0.5
    offsets = near_centres - obstacle_centres
    gaps_m = (np.hypot(offsets[:, None, :, None], offsets[None, :, None, :]) - 0.5) * map_cell_m
    rings = np.searchsorted([blocked_m, squeeze_m, close_m, outermost_m], gaps_m, side="right")
    rings[:, :, reach, reach] = 0  # the obstacle's own cell is blocked, however small the robot is
    return rings.astype(np.uint8)


@kernel
def update_costmaps(
    rows: np.ndarray,
    grids: Sequence[np.ndarray],
    costmaps: Sequence[np.ndarray],
    ring_counts: Sequence[np.ndarray],
    summaries: Sequence[np.ndarray],
    extents: np.ndarray,
    windows: np.ndarray,
    changed_pieces: np.ndarray,
    rings: np.ndarray,
    level: int,
    prediction_layer: int,
) -> None:
    """Find the map cells whose summary has changed, and pass each change on to the costmap.

    Args:
        rows: The batch rows to update.
        grids: Each robot's map, [layer, y, x].
        costmaps: Each robot's costmap, [layer, y, x]. They are updated in place.
        ring_counts: How many obstacles have each costmap cell in each of their rings, [ring, y, x]. Updated in place.
        summaries: The summary of each map cell, [y, x]. Updated in place.
        extents: The window that each grid covers, [robot, (x0, y0, x1, y1)].
        windows: The part of each grid to look at, likewise.
        changed_pieces: The piece masks that say where in those windows to look.
        rings: The table from `inflation_rings`.
        level: The value from which a probability in the grid counts as true.
        prediction_layer: The first of the grid's two layers of predictions.
    """
    full_level = np.uint8(level)
    # Two samples share a wall that falls between cells, so that neither reaches the full level.
    wall_level = np.uint8(level - level // 3)
    new_summaries = np.empty(PIECE_CELLS, np.uint8)
    piece_width = np.uint64(PIECE_CELLS)
    for row in rows:
        grid = grids[row]
        costmap = costmaps[row]
        counts = ring_counts[row]
        summary = summaries[row]
        pieces = marked_pieces(changed_pieces[row], windows[row], extents[row])
        for piece in range(len(pieces)):
            ahead = min(piece + PREFETCH_PIECES_AHEAD, len(pieces) - 1)
            prefetch_piece(grid, prediction_layer, summary, pieces[ahead, X], pieces[ahead, Y])
            first_x, y = pieces[piece, X], pieces[piece, Y]
            any_changed = False
            for i in range(piece_width):  # `&` and `|` in place of `and` and `or` let this loop be vectorised
                x = first_x + i
                seen = grid[OBSERVED + 1, y, x] >= full_level
                visited = grid[VISITED, y, x] > 0
                bumped = grid[BUMPED, y, x] > 0
                obstacle = (seen & (grid[OBSERVED, y, x] >= wall_level) & ~visited) | bumped
                predicted = (grid[prediction_layer + 1, y, x] >= full_level) & ~seen
                predicted_obstacle = predicted & (grid[prediction_layer, y, x] >= full_level)
                bits = _summary(obstacle, seen | visited, visited, predicted, predicted_obstacle)
                new_summaries[i] = bits | (summary[y, x] & _EVER_FREE)
                any_changed |= new_summaries[i] != summary[y, x]
            if not any_changed:
                continue

            changes = changes_in_piece(new_summaries, summary, y, first_x)
            while changes:
                offset, changes = take_lowest_bit(changes)
                _apply_change(costmap, counts, summary, rings, y, first_x + offset, as_signed(new_summaries[offset]))


@kernel
def restore_former_edge(
    costmap: np.ndarray, counts: np.ndarray, summary: np.ndarray, rings: np.ndarray, former: np.ndarray
) -> None:
    """Show the floor in the cells that were outermost until a costmap grew.

    The arrays are one robot's, as in `update_costmaps`. `former` is the window of `summary` that it covered before.
    """
    x0, y0, x1, y1 = former
    stride = len(rings)
    for y in range(y0, y1):
        is_edge_line = y < y0 + stride or y >= y1 - stride
        for first_x, end_x in ((x0, x1 - stride if is_edge_line else x0 + stride), (x1 - stride, x1)):
            for x in range(first_x, end_x):
                if summary[y, x] & _EXPLORED:
                    _apply_change(costmap, counts, summary, rings, np.uint64(y), np.uint64(x), as_signed(summary[y, x]))


@inner_kernel
def _summary(obstacle: bool, explored: bool, visited: bool, predicted: bool, predicted_obstacle: bool) -> int:
    """Pack what is known of a map cell into bits."""
    return (
        (_OBSTACLE if obstacle else 0)
        + (_EXPLORED if explored else 0)
        + (_VISITED if visited else 0)
        + (_PREDICTED if predicted else 0)
        + (_PREDICTED_OBSTACLE if predicted_obstacle else 0)
        + (_EVER_FREE if explored & ~obstacle else 0)
    )


@inner_kernel
def _occupancy(bits: int, obstacle_bit: int, known_bit: int) -> int:
    """Return `OCCUPIED`, `FREE` or `UNKNOWN`, according to two bits of a summary."""
    if bits & obstacle_bit:
        return OCCUPIED
    return FREE if bits & known_bit else UNKNOWN


@inner_kernel
def _apply_change(
    costmap: np.ndarray,
    counts: np.ndarray,
    summary: np.ndarray,
    rings: np.ndarray,
    map_y: np.uint64,
    map_x: np.uint64,
    new_summary: int,
) -> None:
    """Store a map cell's new summary, and update its costmap cell and the penalties around that."""
    old_summary = as_signed(summary[map_y, map_x])
    summary[map_y, map_x] = new_summary
    stride = np.uint32(len(rings))
    y, x = np.uint64(np.uint32(map_y) // stride), np.uint64(np.uint32(map_x) // stride)
    was_predicted_wall = _is_predicted_wall(costmap, y, x)

    bits = new_summary
    if old_summary & ~new_summary:  # The other map cells in this costmap cell may still have what this one has lost.
        costmap[SEEN, y, x] = costmap[PREDICTED, y, x] = UNKNOWN
        costmap[TRAIL, y, x] = 0
        for part_y in range(y * stride, y * stride + stride):
            for part_x in range(x * stride, x * stride + stride):
                bits |= summary[part_y, part_x]
    # OCCUPIED is above FREE, which is above UNKNOWN.
    seen = _occupancy(bits, _OBSTACLE, _EXPLORED)
    is_outermost = not (0 < as_signed(y) < costmap.shape[1] - 1 and 0 < as_signed(x) < costmap.shape[2] - 1)
    if not (seen == FREE and is_outermost):  # Such floor waits for `restore_former_edge`.
        costmap[SEEN, y, x] = max(costmap[SEEN, y, x], seen)
    costmap[PREDICTED, y, x] = max(costmap[PREDICTED, y, x], _occupancy(bits, _PREDICTED_OBSTACLE, _PREDICTED))
    costmap[TRAIL, y, x] |= 1 if bits & _VISITED else 0

    if (old_summary ^ new_summary) & _OBSTACLE:
        rings_around = rings[map_y - y * stride, map_x - x * stride]
        _inflate(costmap, counts, rings_around, as_signed(y), as_signed(x), new_summary & _OBSTACLE != 0)
    elif _is_predicted_wall(costmap, y, x) != was_predicted_wall:
        costmap[PENALTY, y, x] = _penalty(costmap, counts, y, x)


@inner_kernel
def _inflate(costmap: np.ndarray, counts: np.ndarray, rings_around: np.ndarray, y: int, x: int, is_added: bool) -> None:
    """Add an obstacle in the costmap cell (y, x) to the counts and penalties around it, or take it away."""
    reach = len(rings_around) // 2
    for near_y in range(max(y - reach, 0), min(y + reach + 1, costmap.shape[1])):
        for near_x in range(max(x - reach, 0), min(x + reach + 1, costmap.shape[2])):
            ring = rings_around[np.uint64(near_y - y + reach), np.uint64(near_x - x + reach)]
            if ring == len(RING_PENALTIES):
                continue
            at_y, at_x = np.uint64(near_y), np.uint64(near_x)
            if is_added:
                counts[ring, at_y, at_x] += 1
                costmap[PENALTY, at_y, at_x] = max(costmap[PENALTY, at_y, at_x], RING_PENALTIES[ring])
            else:
                counts[ring, at_y, at_x] -= 1
                costmap[PENALTY, at_y, at_x] = _penalty(costmap, counts, at_y, at_x)


@inner_kernel
def _is_predicted_wall(costmap: np.ndarray, y: np.uint64, x: np.uint64) -> bool:
    return (costmap[SEEN, y, x] == UNKNOWN) & (costmap[PREDICTED, y, x] == OCCUPIED)


@inner_kernel
def _penalty(costmap: np.ndarray, counts: np.ndarray, y: np.uint64, x: np.uint64) -> int:
    """Return a cell's penalty: the highest of those of the rings that it lies in, and of a predicted wall."""
    penalty = PREDICTED_WALL_PENALTY if _is_predicted_wall(costmap, y, x) else 0
    for ring in range(len(RING_PENALTIES)):
        penalty = max(penalty, RING_PENALTIES[ring] if counts[ring, y, x] > 0 else 0)
    return penalty
