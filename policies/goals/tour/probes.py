"""Probes, which are points that stand for what is left to see, and the places from which each would be seen.

The frontier itself has been seen already, so its probes lie a little way behind it, in the unknown.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapper.grid.occupancy import FREE, OCCUPIED
from mapper.kernels import as_signed, inline_kernel, kernel
from policies.goals.leftovers import Leftovers
from policies.planning.layers import COVERED, SEEN


class Probes(NamedTuple):
    """Points to be seen. Cells are given by their flat indices in the costmap.

    Attributes:
        origins: The cell of reachable floor that is nearest to the middle of what each probe stands for.
        cells: The cell to be seen. It is the origin if that has yet to be covered, and otherwise lies in the unknown.
        areas_m2: The area for which the probe stands.
        pieces: The piece of the `Leftovers` to which it belongs.
    """

    origins: np.ndarray
    cells: np.ndarray
    areas_m2: np.ndarray
    pieces: np.ndarray

    def subset(self, indices: np.ndarray) -> Probes:
        """Return the probes that an index array or a mask selects."""
        return Probes(*(field[indices] for field in self))


def place_probes(
    leftovers: Leftovers, is_reachable: np.ndarray, layers: np.ndarray, spacing_cells: int, depths_cells: np.ndarray
) -> Probes:
    """Return a probe for each piece of what is left in each square of a lattice, if the robot can get to any of it.

    Args:
        leftovers: What is left on the costmap.
        is_reachable: A mask of the cells of `leftovers` to which the robot can get.
        layers: The costmap, [layer, y, x].
        spacing_cells: The side of the squares.
        depths_cells: How far behind its frontier the probes of each piece lie, if nothing mapped comes first.
    """
    width = layers.shape[2]
    cells = leftovers.cells
    y, x = np.divmod(cells, width)
    squares = y // spacing_cells * width + x // spacing_cells
    square_and_piece = squares * len(depths_cells) + leftovers.pieces
    _, groups, sizes = np.unique(square_and_piece, return_inverse=True, return_counts=True)

    off_middle = np.hypot(*(place - (np.bincount(groups, place) / sizes)[groups] for place in (x, y)))
    # The very middle may be cut off from the rest, as is the thin line of floor that a few rays map through a gap.
    middles = np.lexsort((off_middle, ~is_reachable, groups))[np.cumsum(sizes) - sizes]
    origins = cells[middles]
    pieces = leftovers.pieces[middles]

    unexplored = leftovers.unexplored.ravel().view(np.int8)
    normals_x = np.bincount(groups, unexplored[cells + 1] - unexplored[cells - 1])
    normals_y = np.bincount(groups, unexplored[cells + width] - unexplored[cells - width])
    probe_cells = _behind(layers, origins, normals_x, normals_y, depths_cells[pieces])
    probes = Probes(origins=origins, cells=probe_cells, areas_m2=np.bincount(groups, leftovers.areas_m2), pieces=pieces)
    return probes.subset(is_reachable[middles])


@kernel
def _behind(
    layers: np.ndarray, origins: np.ndarray, normals_x: np.ndarray, normals_y: np.ndarray, depths_cells: np.ndarray
) -> np.ndarray:
    """Walk from each covered origin along its normal, up to an obstacle, and return the last unknown cell."""
    height, width = layers.shape[1:]
    cells = origins.copy()
    for probe, origin in enumerate(origins):
        y, x = divmod(origin, width)
        length = np.hypot(normals_x[probe], normals_y[probe])
        if length == 0 or not layers[COVERED, y, x]:
            continue
        for step in range(1, int(depths_cells[probe]) + 2):
            to_x, to_y = round(x + step * normals_x[probe] / length), round(y + step * normals_y[probe] / length)
            if not (0 <= to_y < height and 0 <= to_x < width) or layers[SEEN, to_y, to_x] == OCCUPIED:
                break
            if layers[SEEN, to_y, to_x] != FREE:
                cells[probe] = to_y * width + to_x
    return cells


@kernel
def find_views(
    seen: np.ndarray,
    origins: np.ndarray,
    cells: np.ndarray,
    places: np.ndarray,
    ranges_cells: np.ndarray,
    max_unknown_cells: float,
) -> np.ndarray:
    """Return a mask [probe, place] of the places from which each probe would be seen.

    A probe must be seen from the side of its own frontier. Otherwise, where two frontiers face each other, a route
    might leave the near one and drive all the way round to the other.

    Args:
        seen: The costmap's layer of what has been observed, [y, x].
        origins: The flat indices of the probes' origins.
        cells: Those of the probes.
        places: The flat indices of the places to look from.
        ranges_cells: From how far each probe may be seen.
        max_unknown_cells: A line of sight may run this far through the unknown, where a wall may be hiding.
    """
    width = seen.shape[1]
    flat_seen = seen.ravel()
    places_y = np.empty(len(places), np.int64)
    for index, place in enumerate(places):
        places_y[index] = place // width
    views = np.zeros((len(cells), len(places)), np.bool_)
    for probe, cell in enumerate(cells):
        y, x = divmod(cell, width)
        origin_y, origin_x = divmod(origins[probe], width)
        for index, place in enumerate(places):
            dy, dx = y - places_y[index], x - (place - places_y[index] * width)
            is_in_front = dy * (y - origin_y) + dx * (x - origin_x) >= 0
            if is_in_front and dy**2 + dx**2 <= ranges_cells[probe] ** 2:
                views[probe, index] = _is_clear(flat_seen, width, as_signed(place), dy, dx, max_unknown_cells)
    return views


@inline_kernel
def _is_clear(seen: np.ndarray, width: int, cell: int, dy: int, dx: int, max_unknown_cells: float) -> bool:
    """Return whether a line from a cell meets no obstacle, and not too much of the unknown. It cuts no corner."""
    size_y, size_x = abs(dy), abs(dx)
    step_y = width if dy > 0 else -width
    step_x = 1 if dx > 0 else -1
    unknown_steps = max_unknown_cells * (size_y + size_x) / np.sqrt(max(dy**2 + dx**2, 1))
    error = size_x - size_y
    for _ in range(size_y + size_x):
        along_x = error > 0
        cell += step_x if along_x else step_y
        error += -2 * size_y if along_x else 2 * size_x
        if seen[np.uint64(cell)] != FREE:
            unknown_steps -= 1
            if seen[np.uint64(cell)] == OCCUPIED or unknown_steps < 0:
                return False
    return True
