"""The features of what else there is to explore, and how far from it each viewpoint would leave the robot."""

from __future__ import annotations

import numpy as np

from mapper.grid.occupancy import FREE, UNKNOWN
from mapper.kernels import kernel
from policies.goals.viewpoints import columns
from policies.planning.layers import COVERED, SEEN
from policies.planning.lines import in_sight
from policies.planning.search import COST_PER_CELL, SearchTree

_BLOCK_M = 1.2  # the frontier cells in a square of this side form one cluster
_REACH_M = 15.0  # frontier further from the robot is ignored
_MIN_NEAREST_LENGTH_M = 0.5  # a shorter cluster does not count as the nearest frontier
# A path between two nodes by way of the tree can be far too long. So it is taken to be at most this many times the
# straight distance, plus the detour.
_MAX_STRETCH = 2
_MAX_DETOUR_M = 3


@kernel
def fill_frontier_features(
    features: np.ndarray,
    nodes: np.ndarray,
    tree: SearchTree,
    layers: np.ndarray,
    unobservable: np.ndarray,
    cell_m: float,
    view_range_m: float,
) -> None:
    """Fill the columns from `FRONTIER_IN_VIEW` on, from the frontier that a search has reached.

    Args:
        features: The array [viewpoint, column] to fill, in which these columns are zero.
        nodes: Each viewpoint's node in the tree.
        tree: The search from the robot's cell.
        layers: The robot's costmap, [layer, y, x].
        unobservable: A mask [y, x] of the unknown cells that do not count.
        cell_m: The side of a costmap cell.
        view_range_m: How far the robot maps what it sees.
    """
    cells, costs, parents, _, _ = tree
    seen = layers[SEEN]
    width = layers.shape[2]
    metres_per_cost = cell_m / COST_PER_CELL
    cluster_nodes, lengths_m = _frontier_clusters(layers, unobservable, cells, cell_m)
    # For each node, this is the latest viewpoint whose path leads through it.
    on_path_to = np.full(len(cells), -1, np.int8)
    for index, node in enumerate(nodes):
        out = features[index]
        y, x = divmod(cells[node], width)
        ancestor = node
        while ancestor >= 0:
            on_path_to[ancestor] = index
            ancestor = parents[ancestor]

        nearest_m = _REACH_M
        for cluster, length_m in zip(cluster_nodes, lengths_m):
            cluster_y, cluster_x = divmod(cells[cluster], width)
            from_viewpoint_m = np.hypot(cluster_y - y, cluster_x - x) * cell_m
            if not in_sight(seen, y, x, cluster_y, cluster_x):
                fork = cluster
                while on_path_to[fork] != index:
                    fork = parents[fork]
                through_tree_m = (costs[node] + costs[cluster] - 2 * costs[fork]) * metres_per_cost
                from_viewpoint_m = min(through_tree_m, _MAX_STRETCH * from_viewpoint_m + _MAX_DETOUR_M)
            elif from_viewpoint_m < view_range_m:
                out[columns.FRONTIER_IN_VIEW] += length_m
                continue
            from_robot_m = costs[cluster] * metres_per_cost
            out[columns.FRONTIER_ELSEWHERE] += length_m
            out[columns.FRONTIER_APPROACHED] += length_m * np.tanh((from_robot_m - from_viewpoint_m) / 2)
            if length_m > _MIN_NEAREST_LENGTH_M:
                nearest_m = min(nearest_m, from_viewpoint_m)
            for scale, scale_m in enumerate(columns.FRONTIER_SCALES_M):
                out[columns.FRONTIER_NEAR_VIEWPOINT + 2 * scale] += length_m * np.exp(-from_viewpoint_m / scale_m)
                out[columns.FRONTIER_NEAR_ROBOT + 2 * scale] += length_m * np.exp(-from_robot_m / scale_m)

        for column in range(columns.FRONTIER_IN_VIEW, len(out)):
            out[column] = np.sign(out[column]) * np.log1p(np.abs(out[column]))
        out[columns.FRONTIER_IN_VIEW] -= 1.5
        out[columns.FRONTIER_ELSEWHERE] -= 1.5
        out[columns.NEAREST_FRONTIER] = 1.5 * np.log(1 + nearest_m) - 2.5


@kernel
def _frontier_clusters(
    layers: np.ndarray, unobservable: np.ndarray, cells: np.ndarray, cell_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """Gather a tree's cells at the edge of what is covered into blocks. Return their nearest nodes and lengths."""
    _, height, width = layers.shape
    flat_seen = layers[SEEN].ravel()
    flat_covered = layers[COVERED].ravel()
    flat_unobservable = unobservable.ravel()
    block_cells = round(_BLOCK_M / cell_m)
    reach_blocks = int(_REACH_M / _BLOCK_M)
    side_blocks = 2 * reach_blocks + 1
    nodes = np.zeros(side_blocks * side_blocks, np.int64)
    lengths_m = np.zeros(side_blocks * side_blocks)
    for node, cell in enumerate(cells):
        is_frontier = False
        for neighbour in (cell - 1, cell + 1, cell - width, cell + width):
            clipped = min(np.uint64(neighbour), np.uint64(height * width - 1))
            is_uncovered_floor = (flat_seen[clipped] == FREE) & (flat_covered[clipped] == 0)
            is_frontier |= ((flat_seen[clipped] == UNKNOWN) | is_uncovered_floor) & ~flat_unobservable[clipped]
        if not (is_frontier and flat_covered[cell]):
            continue
        block_y = (cell // width - cells[0] // width) // block_cells + reach_blocks
        block_x = (cell % width - cells[0] % width) // block_cells + reach_blocks
        if 0 <= block_y < side_blocks and 0 <= block_x < side_blocks:
            block = block_y * side_blocks + block_x
            if nodes[block] == 0:
                nodes[block] = node
            lengths_m[block] += cell_m
    return nodes[lengths_m > 0], lengths_m[lengths_m > 0]
