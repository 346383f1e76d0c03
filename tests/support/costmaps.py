"""Grids and costmaps made from a mask of obstacles, and a reference for the costs of paths across them."""

import numpy as np
from scipy import sparse

from mapper.grid.grids import OBSERVED, Grids
from mapper.robot import Robot
from policies.planning.layers import BLOCKED, OPEN_COST
from policies.planning.planner import Planner
from tests.support.worlds import ONE

PLANNER = Planner(Robot())


def grids_of(solid):
    """Return one robot's grid of 5 cm cells, observed everywhere and occupied where the mask `solid` [y, x] is true."""
    height, width = solid.shape
    grids = Grids(1, 0.05)
    grids.make_room(ONE, np.array([[0, 0, width, height]]))
    occupied, explored = inside(grids)[OBSERVED : OBSERVED + 2]
    occupied[:] = solid * 255
    explored[:] = 255
    return grids


def inside(grids):
    """Return a writable view, [layers, y, x], of the part of the first robot's grid that has been written."""
    x0, y0, x1, y1 = grids.written[0] - grids.extents[0, [0, 1, 0, 1]]
    return grids.layers[0][:, y0:y1, x0:x1]


def costmap_of(grids):
    """Return the default planner's costmap of one robot's grid."""
    costmap = PLANNER.new_costmap(1, 0.05)
    costmap.update(grids, grids.written, ONE)
    return costmap


def scipy_costs(penalty, start, closed=None):
    """Return the cost of the cheapest path from `start` to every cell, by SciPy's Dijkstra.

    Args:
        penalty: The costmap's penalty layer, [y, x].
        start: The flat index of the cell where paths begin.
        closed: A mask of further cells that no path may enter.

    Returns:
        The costs by flat index. A cell that cannot be reached has an infinite cost.
    """
    indices = np.arange(penalty.size).reshape(penalty.shape)

    def neighbours(array, dy, dx):
        return np.roll(array, (-dy, -dx), (0, 1))

    costs, sources, targets = [], [], []
    for dy, dx in [(dy, dx) for dy in (-1, 0, 1) for dx in (-1, 0, 1) if dy or dx]:
        entered = neighbours(penalty, dy, dx)
        # A diagonal move may not cut the corner of a blocked cell.
        allowed = (entered < BLOCKED) & (neighbours(penalty, 0, dx) < BLOCKED) & (neighbours(penalty, dy, 0) < BLOCKED)
        if closed is not None:
            allowed &= ~neighbours(closed.reshape(penalty.shape), dy, dx)
        length = 7 if dy and dx else 5
        costs.append(length * (OPEN_COST + entered[allowed].astype(float)))
        sources.append(indices[allowed])
        targets.append(neighbours(indices, dy, dx)[allowed])
    edges = (np.concatenate(sources), np.concatenate(targets))
    graph = sparse.csr_array((np.concatenate(costs), edges), shape=(penalty.size, penalty.size))
    return sparse.csgraph.dijkstra(graph, indices=start)
