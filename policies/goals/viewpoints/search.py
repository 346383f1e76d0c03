"""The search for one robot's best viewpoints, which widens until nothing further out could be better."""

from __future__ import annotations

import numpy as np

from mapper.grid.occupancy import FREE
from mapper.kernels import kernel, prefetch_line
from policies.goals.viewpoints.information_gain import mark_unobservable
from policies.goals.viewpoints.rays import Rays
from policies.goals.viewpoints.scoring import Searcher, gain_bound_m2, score_nodes, score_turns_on_the_spot
from policies.goals.viewpoints.state import RETIRED, SearchMemory
from policies.goals.viewpoints.utility import ScoringParams, max_path_cost
from policies.planning.costmap import SearchScratch
from policies.planning.dijkstra import NODE_CELL, NODE_COST, NODE_PARENT, begin_dijkstra, end_dijkstra, expand_dijkstra
from policies.planning.layers import BLOCKED, PENALTY, SEEN
from policies.planning.search import COST_PER_CELL, SearchTree

_MAX_WIDENING = 1.5  # a search grows by this factor at most, since what it finds may make the rest needless
# Before a search goes beyond this cost, it pays to look whether any viewpoint out there could win.
_WIDE_SEARCH_COST = 100 * COST_PER_CELL
_FIRST_NODE_AFTER_START = 1


@kernel
def search_viewpoints(
    groups: np.ndarray,
    layers: np.ndarray,
    memory: SearchMemory,
    scratch: SearchScratch,
    searcher: Searcher,
    rays: Rays,
    params: ScoringParams,
) -> tuple[np.ndarray, bool]:
    """Find the best viewpoint of each group, searching as far as a better one may lie.

    Args:
        groups: Zeroed `VIEWPOINT` records, one for each group, which are filled in.
        layers: The robot's costmap, [layer, y, x].
        memory: What earlier searches have found. It is updated in place.
        scratch: The costmap's working memory.
        searcher: The robot.
        rays: The rays to cast from each viewpoint.
        params: The settings.

    Returns:
        The search tree, as `end_dijkstra` returns it, and whether it holds every cell that the robot can reach.
    """
    y, x = divmod(searcher.cell, layers.shape[2])
    reach = rays.dy.shape[1]
    for line in range(y - reach, y + reach):
        prefetch_line(layers, 0, len(layers), line, x - reach, x + reach)
    mark_unobservable(layers, memory.unobservable, rays, int(params.half_view_rays), searcher.cell, searcher.yaw)
    score_turns_on_the_spot(groups, layers, memory.unobservable, searcher, rays, params)

    dijkstra = begin_dijkstra(scratch, searcher.cell)
    limit = max(params.min_search_cost, COST_PER_CELL)
    stride = int(params.stride)
    first_unscored = _FIRST_NODE_AFTER_START
    while True:
        num_nodes, complete = expand_dijkstra(dijkstra, layers, int(limit))
        tree = SearchTree(
            cells=dijkstra.nodes[NODE_CELL, :num_nodes],
            costs=dijkstra.nodes[NODE_COST, :num_nodes],
            parents=dijkstra.nodes[NODE_PARENT, :num_nodes],
            complete=complete,
            touched_unknown=False,
        )
        nodes = _nodes_on_lattice(tree.cells, first_unscored, memory.gain_cache.shape, stride)
        max_utility = score_nodes(groups, nodes, tree, layers, memory, searcher, rays, params)

        if complete and (max_utility > 0 or stride == 1):
            _mark_unreachable(memory.unreachable.ravel(), layers[SEEN].ravel(), tree.cells)
            break
        if complete:
            # The lattice can miss a narrow passage, so the cells far from it are tried before giving up.
            _retire_near_lattice(memory.gain_cache, tree.cells, stride)
            stride = 1
            first_unscored = _FIRST_NODE_AFTER_START
            continue

        needed_limit = max_path_cost(params.distant_gain_m2, max_utility, params)
        if max_utility > 0 and needed_limit > max(limit, _WIDE_SEARCH_COST):
            needed_limit = _max_competitive_cost(
                layers, memory, searcher.cell, stride, max_utility, needed_limit, params
            )
        if needed_limit < limit + COST_PER_CELL:
            break
        limit = min(_MAX_WIDENING * limit, needed_limit)
        first_unscored = num_nodes
    return end_dijkstra(dijkstra), complete


@kernel
def _nodes_on_lattice(cells: np.ndarray, first_node: int, shape: tuple[int, int], stride: int) -> np.ndarray:
    """Return those nodes from `first_node` on whose indices in y and x are both multiples of `stride`."""
    is_multiple = np.zeros(max(shape), np.bool_)
    is_multiple[::stride] = True
    nodes = np.empty(len(cells), np.int32)
    count = 0
    for node in range(np.uint64(first_node), np.uint64(len(cells))):
        y, x = divmod(np.uint32(cells[node]), np.uint32(shape[1]))
        # Every node is written, and overwritten unless it counts. That avoids a branch which cannot be predicted.
        nodes[np.uint64(count)] = node
        count += int(is_multiple[y] & is_multiple[x])
    return nodes[:count]


@kernel
def _retire_near_lattice(gain_cache: np.ndarray, cells: np.ndarray, stride: int) -> None:
    """Retire each of `cells` whose nearest point of the lattice is retired."""
    height, width = gain_cache.shape
    for cell in cells:
        y, x = divmod(cell, width)
        lattice_y = (y + stride // 2) // stride * stride
        lattice_x = (x + stride // 2) // stride * stride
        if lattice_y < height and lattice_x < width and gain_cache[lattice_y, lattice_x] == RETIRED:
            gain_cache[y, x] = RETIRED


@kernel
def _mark_unreachable(unreachable: np.ndarray, seen: np.ndarray, reached_cells: np.ndarray) -> None:
    """Mark the floor that a complete search did not reach, so that it does not draw later searches out."""
    for cell in range(np.uint64(len(seen))):
        unreachable[cell] = seen[cell] == FREE
    for reached_cell in reached_cells:
        unreachable[reached_cell] = False


@kernel
def _max_competitive_cost(
    layers: np.ndarray,
    memory: SearchMemory,
    start: int,
    stride: int,
    utility: float,
    max_cost: float,
    params: ScoringParams,
) -> float:
    """Return the highest path cost, up to `max_cost`, at which a viewpoint's cached gain could still beat `utility`."""
    _, gain_cache, _, unreachable = memory
    height, width = gain_cache.shape
    start_y, start_x = divmod(start, width)
    reach = int(min(max_cost / COST_PER_CELL, height + width))
    first_y = max(start_y - reach, 0) // stride * stride
    first_x = max(start_x - reach, 0) // stride * stride
    highest_cost = 0.0
    for y in range(first_y, min(start_y + reach + 1, height), stride):
        for x in range(first_x, min(start_x + reach + 1, width), stride):
            at_y, at_x = np.uint64(y), np.uint64(x)
            on_floor = (layers[SEEN, at_y, at_x] == FREE) & (layers[PENALTY, at_y, at_x] != BLOCKED)
            if on_floor & (gain_cache[at_y, at_x] != RETIRED) & ~unreachable[at_y, at_x]:
                cost = min(max_path_cost(gain_bound_m2(gain_cache[at_y, at_x]), utility, params), max_cost)
                # No path is shorter than the straight line.
                if cost > highest_cost and (cost / COST_PER_CELL) ** 2 >= (y - start_y) ** 2 + (x - start_x) ** 2:
                    highest_cost = cost
    return highest_cost
