"""A part of the costmap, as the search sees it.

Coverage is counted on a lattice of *samples*. The costmap is cut into square *blocks* of `stride` cells a side, and
the middle cell of each is its sample. Blocks are numbered from the origin of the episode frame, so that a sample stays
in its place from one crop to the next.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapper.grid.occupancy import FREE, OCCUPIED, UNKNOWN
from mapper.kernels import kernel
from policies.planning.costmap import Costmap
from policies.planning.layers import COVERED, MAX_MISSES, MISSES, PENALTY, RING_PENALTIES, SEEN, SQUEEZE

#: The flags of a cell of a crop.
OPAQUE = 1  # it stops a ray
IMPASSABLE = 2  # the robot's centre cannot be here
TIGHT = 4  # the robot may touch an obstacle here
UNMAPPED = 8
WANTED = 16  # if it is floor, it has yet to be covered
DOUBTFUL = 32  # it is unmapped, and not so surely floor that a move may be planned across it

_TIGHT_PENALTY = int(RING_PENALTIES[2])


class Crop(NamedTuple):
    """A rectangle of whole blocks. It may reach beyond the costmap, where all is unmapped.

    Attributes:
        flags: The flags of each costmap cell, uint8 [y, x].
        window: The blocks (x0, y0, x1, y1) that it covers. `window * stride` is the same in costmap cells.
        stride: The side of a block, in costmap cells.
        block_m: The same in metres.
    """

    flags: np.ndarray
    window: np.ndarray
    stride: int
    block_m: float

    @property
    def samples(self) -> np.ndarray:
        """A view [y, x] of the flags of each block's sample."""
        return self.at_samples(self.flags)

    def at_samples(self, cells: np.ndarray) -> np.ndarray:
        """Return a view [y, x] of each block's sample in an array that has a value for each cell."""
        middle = self.stride // 2
        return cells[middle :: self.stride, middle :: self.stride]

    def in_blocks(self, points_m: np.ndarray) -> np.ndarray:
        """Return points [..., (x, y)] of the episode frame as fractional indices (x, y) of the crop's blocks."""
        return points_m / self.block_m - self.window[:2]

    def in_metres(self, points: np.ndarray) -> np.ndarray:
        """Undo `in_blocks`."""
        return (points + self.window[:2]) * self.block_m


def crop_costmap(costmap: Costmap, row: int, viewed: np.ndarray, corners_m: np.ndarray, stride: int) -> Crop:
    """Cut a crop from a robot's costmap.

    Args:
        costmap: The agent's costmap.
        row: The robot's batch row.
        viewed: A mask [y, x] of the costmap's cells that are not wanted, even if they do not count as covered.
        corners_m: The lowest and the highest corner [2, (x, y)] of what the crop must hold, in the episode frame.
        stride: The side of a block, in costmap cells.
    """
    block_m = stride * costmap.cell_m
    window = np.floor(corners_m / block_m).astype(np.int64).ravel()
    window[2:] += 1
    left, bottom = (window[:2] * stride - costmap.extents[row, :2]).tolist()
    width, height = ((window[2:] - window[:2]) * stride).tolist()
    flags = np.full((height, width), UNMAPPED | DOUBTFUL | WANTED, np.uint8)
    _copy_flags(flags, costmap.layers[row], viewed, left, bottom)
    return Crop(flags, window, stride, block_m)


@kernel
def _copy_flags(flags: np.ndarray, layers: np.ndarray, viewed: np.ndarray, left: int, bottom: int) -> None:
    """Fill in the part of `flags` that lies on the costmap. Its first cell is the costmap's (`left`, `bottom`)."""
    first_x = max(left, 0)
    num_columns = max(min(left + flags.shape[1], layers.shape[2]) - first_x, 0)
    for y in range(max(bottom, 0), min(bottom + flags.shape[0], layers.shape[1])):
        line = flags[y - bottom, first_x - left :]
        seen = layers[SEEN, y, first_x:]
        penalty = layers[PENALTY, y, first_x:]
        covered = layers[COVERED, y, first_x:]
        misses = layers[MISSES, y, first_x:]
        was_viewed = viewed[y, first_x:]
        for x in range(np.uint64(num_columns)):  # `&` and `|` in place of `and` and `or` let this loop be vectorised
            unmapped = seen[x] == UNKNOWN
            opaque = (seen[x] == OCCUPIED) | (unmapped & (misses[x] == MAX_MISSES))
            is_covered = (seen[x] == FREE) & (covered[x] != 0)
            line[x] = (
                OPAQUE * opaque
                | IMPASSABLE * (opaque | (penalty[x] >= SQUEEZE))
                | TIGHT * (penalty[x] >= _TIGHT_PENALTY)
                | (UNMAPPED | DOUBTFUL) * unmapped
                | WANTED * ~(opaque | is_covered | was_viewed[x])
            )
