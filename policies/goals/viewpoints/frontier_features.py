"""What else there is to explore, and how far from it each viewpoint would leave the robot."""

from __future__ import annotations

import numpy as np

from mapper.grid.occupancy import UNKNOWN
from mapper.kernels import kernel
from policies.goals.viewpoints.rays import in_sight
from policies.planning.costmap import SEEN
from policies.planning.search import COST_PER_CELL

_BLOCK_M, _REACH_M = 1.2, 15.0
_SCALES_M = np.array([2.0, 6.0])
PROSPECTS = 2 * len(_SCALES_M) + 4


@kernel
def frontier_features(
    features: np.ndarray,
    nodes: np.ndarray,
    layers: np.ndarray,
    hidden: np.ndarray,
    cells: np.ndarray,
    costs: np.ndarray,
    parents: np.ndarray,
    cell_m: float,
    view_m: float,
) -> None:
    """Fill [viewpoint, PROSPECTS] for these nodes of a search tree, from the lengths of frontier in it."""
    seen, width, per_cost = layers[SEEN], layers.shape[2], cell_m / COST_PER_CELL
    pieces, lengths_m = _frontier_pieces(seen, hidden, cells, cell_m)
    on_the_way = np.full(len(cells), -1, np.int8)
    for place, node in enumerate(nodes):
        other, (y, x), out = node, divmod(cells[node], width), features[place]
        while other >= 0:
            on_the_way[other], other = place, parents[other]
        nearest_m = _REACH_M
        for piece, length_m in zip(pieces, lengths_m):
            piece_y, piece_x = divmod(cells[piece], width)
            way_m = np.hypot(piece_y - y, piece_x - x) * cell_m
            if not in_sight(seen, y, x, piece_y, piece_x):
                fork = piece
                while on_the_way[fork] != place:
                    fork = parents[fork]
                way_m = min((costs[node] + costs[piece] - 2 * costs[fork]) * per_cost, 2 * way_m + 3)
            elif way_m < view_m:
                out[0] += length_m
                continue
            out[1] += length_m
            out[2] += length_m * np.tanh((costs[piece] * per_cost - way_m) / 2)
            nearest_m = min(nearest_m, way_m) if length_m > 0.5 else nearest_m
            for index, scale_m in enumerate(_SCALES_M):
                out[4 + 2 * index] += length_m * np.exp(-way_m / scale_m)
                out[5 + 2 * index] += length_m * np.exp(-costs[piece] * per_cost / scale_m)
        out[:] = np.sign(out) * np.log1p(np.abs(out))
        out[0], out[1], out[3] = out[0] - 1.5, out[1] - 1.5, 1.5 * np.log(1 + nearest_m) - 2.5


@kernel
def _frontier_pieces(
    seen: np.ndarray, hidden: np.ndarray, cells: np.ndarray, cell_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each block with cells beside the unknown: the nearest of them as a node, and their length."""
    (height, width), block, reach = seen.shape, round(_BLOCK_M / cell_m), int(_REACH_M / _BLOCK_M)
    side, kinds, given_up = 2 * reach + 1, seen.ravel(), hidden.ravel()
    nodes, lengths_m = np.zeros(side * side, np.int64), np.zeros(side * side)
    for node, cell in enumerate(cells):
        beside = False
        for near in (cell - 1, cell + 1, cell - width, cell + width):
            at = min(np.uint64(near), np.uint64(height * width - 1))
            beside |= (kinds[at] == UNKNOWN) & ~given_up[at]
        if beside:
            y, x = (
                (cell // width - cells[0] // width) // block + reach,
                (cell % width - cells[0] % width) // block + reach,
            )
            if 0 <= y < side and 0 <= x < side:
                nodes[y * side + x] = nodes[y * side + x] or node
                lengths_m[y * side + x] += cell_m
    return nodes[lengths_m > 0], lengths_m[lengths_m > 0]
