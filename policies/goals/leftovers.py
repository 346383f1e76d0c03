"""What is left to explore on a costmap, as connected pieces with an estimate of their area."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from mapper.grid.occupancy import FREE, UNKNOWN
from policies.planning.layers import BLOCKED, COVERED, MAX_MISSES, MISSES, PENALTY, SEEN

_FOUR_NEIGHBOURS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


class Leftovers(NamedTuple):
    """The cells of mapped floor that border on the unknown or have yet to be covered, in connected pieces.

    Attributes:
        cells: Their flat indices in the costmap.
        pieces: The number of each cell's piece, from 0.
        areas_m2: The area for which each cell stands: its own if it is not covered, and its share of what the piece's
            frontier is expected to hide.
        frontiers_m: The length of each piece's frontier.
        unexplored: A mask [y, x] of the unknown cells that count.
        floor_m2: The area of all mapped floor.
    """

    cells: np.ndarray
    pieces: np.ndarray
    areas_m2: np.ndarray
    frontiers_m: np.ndarray
    unexplored: np.ndarray
    floor_m2: float

    @property
    def piece_areas_m2(self) -> np.ndarray:
        """The area of each piece."""
        return np.bincount(self.pieces, self.areas_m2, minlength=len(self.frontiers_m))


def corner_area_m2(frontier_m: np.ndarray | float) -> np.ndarray | float:
    """Return the most floor that a frontier of this length can cut off from the corner of a room."""
    return frontier_m**2 / 4


def find_leftovers(layers: np.ndarray, cell_m: float) -> Leftovers:
    """Search a whole costmap [layer, y, x], with cells of side `cell_m`, for what is left."""
    floor = layers[SEEN] == FREE
    # Rays that graze a wall leave gaps between their hits. Where the robot could not pass, a gap is no frontier.
    unexplored = (layers[SEEN] == UNKNOWN) & (layers[MISSES] < MAX_MISSES) & (layers[PENALTY] != BLOCKED)
    uncovered = layers[COVERED] == 0
    beside_unexplored = cv2.dilate(unexplored.view(np.uint8), _FOUR_NEIGHBOURS).view(bool)
    is_left = floor & (beside_unexplored | uncovered)
    num_labels, labels = cv2.connectedComponents(is_left.view(np.uint8), connectivity=8)
    cells = np.flatnonzero(is_left)
    pieces = labels.ravel()[cells] - 1  # label 0 is the background

    # A cell that faces the unknown in both x and y is on a diagonal stretch of frontier.
    is_unexplored = unexplored.ravel()
    faces_in_x, faces_in_y = (is_unexplored[cells + side] | is_unexplored[cells - side] for side in (1, len(floor[0])))
    lengths_m = np.hypot(faces_in_x, faces_in_y, dtype=float) * cell_m
    frontiers_m = np.bincount(pieces, lengths_m, minlength=num_labels - 1)
    hidden_m2_per_m = corner_area_m2(frontiers_m) / np.maximum(frontiers_m, cell_m)

    return Leftovers(
        cells=cells,
        pieces=pieces,
        areas_m2=lengths_m * hidden_m2_per_m[pieces] + uncovered.ravel()[cells] * cell_m**2,
        frontiers_m=frontiers_m,
        unexplored=unexplored,
        floor_m2=np.count_nonzero(floor) * cell_m**2,
    )
