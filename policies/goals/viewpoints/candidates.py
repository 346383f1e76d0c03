"""The record of a scored viewpoint, and the groups within which viewpoints compete.

Only the best viewpoint of each group is kept. That leaves a few candidates which really differ, where the overall best
would all be neighbours on the lattice.
"""

from __future__ import annotations

import numpy as np

from mapper.frames import LOW_CORNER, X0, X1, X, Y
from mapper.kernels import inline_kernel

# The corners of the path to a viewpoint, once it is pulled straight.
START = 0
FIRST_BEND = 1
LAST_BEND = 2
END = 3
NUM_CORNERS = 4

#: The dtype of a scored viewpoint.
VIEWPOINT = np.dtype(
    [
        ("node", np.int64),  # its node in the search tree, where 0 is the robot's own place
        ("corners", np.int64, NUM_CORNERS),  # the costmap's flat indices of the corners of its path
        ("utility", np.float64),  # in m² per step; 0 marks a record that holds no viewpoint
        ("gain_m2", np.float64),  # the unknown area that it is expected to show
        ("travel_steps", np.float64),  # the cost of the path, in forward steps
        ("departure_yaw", np.float64),  # the heading in which the path sets off
        ("arrival_yaw", np.float64),  # the heading in which it arrives
        ("sweep_rad", np.float64),  # the turn with which the robot then looks around, positive to the left
    ]
)

# Two groups are for a turn on the spot. The others are bins of the first turn and of the length of the path.
TURN_LEFT_GROUP = 0
TURN_RIGHT_GROUP = 1
_FIRST_TRAVEL_GROUP = 2
_TURN_EDGES_RAD = np.radians([-140, -100, -65, -35, -10, 10, 35, 65, 100, 140])
_TRAVEL_EDGES_STEPS = np.array([5.5, 12.0])
_NUM_TURN_BINS = len(_TURN_EDGES_RAD) + 1
_NUM_TRAVEL_BINS = len(_TRAVEL_EDGES_STEPS) + 1
NUM_GROUPS = _FIRST_TRAVEL_GROUP + _NUM_TURN_BINS * _NUM_TRAVEL_BINS


@inline_kernel
def group_of(travel_steps: float, first_turn_rad: float) -> int:
    """Return the group of a viewpoint to which the robot must travel."""
    travel_bin = _bin_of(_TRAVEL_EDGES_STEPS, travel_steps)
    turn_bin = _bin_of(_TURN_EDGES_RAD, first_turn_rad)
    return _FIRST_TRAVEL_GROUP + travel_bin * _NUM_TURN_BINS + turn_bin


@inline_kernel
def _bin_of(edges: np.ndarray, value: float) -> int:
    """Return how many of the edges lie below a value."""
    count = 0
    for edge in edges:
        count += 1 if value > edge else 0
    return count


def points_of(viewpoints: np.ndarray, extents: np.ndarray, cell_m: float, poses: np.ndarray) -> np.ndarray:
    """Return where viewpoints are, as [..., (x, y)] in metres in the episode frame.

    Args:
        viewpoints: `VIEWPOINT` records [...].
        extents: The extents [..., (x0, y0, x1, y1)] of their costmaps when they were found.
        cell_m: The side of a costmap cell.
        poses: The poses [..., (x, y, yaw)] of their robots then. A turn on the spot is at the robot's exact position.
    """
    y, x = np.divmod(viewpoints["corners"][..., END], extents[..., X1] - extents[..., X0])
    cells = np.empty((*x.shape, 2))
    cells[..., X], cells[..., Y] = x, y
    centres = (cells + extents[..., LOW_CORNER] + 0.5) * cell_m
    return np.where(viewpoints["node"][..., None] > 0, centres, poses[..., :2])
