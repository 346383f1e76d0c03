"""Path smoothing: a robot heads for the furthest point of its path to which a straight line is no worse.

A path over a grid runs in eight directions only. Pulling it straight at every step spares the robot needless turns.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mapper.kernels import kernel
from policies.planning.layers import BLOCKED, OPEN_COST, PENALTY, SQUEEZE
from policies.planning.lines import line_cost

_LOOKAHEAD_CELLS = 50  # how far along the path a shortcut is looked for
_COST_TOLERANCE = 0.5  # a shortcut may cost this much more than the path


class WaypointDistances(NamedTuple):
    """The lengths that `advance_waypoints` needs.

    Attributes:
        cell_m: The side of a costmap cell.
        passed_m: A point of the path that is this near to the robot counts as passed.
        max_range_m: A waypoint is at most this far from the robot.
    """

    cell_m: float
    passed_m: float
    max_range_m: float


@kernel
def advance_waypoints(
    rows: np.ndarray,
    costmaps: Sequence[np.ndarray],
    extents: np.ndarray,
    paths: Sequence[np.ndarray],
    aims: np.ndarray,
    planned_penalties: np.ndarray,
    poses: np.ndarray,
    distances: WaypointDistances,
    waypoints: np.ndarray,
) -> np.ndarray:
    """Move each robot's aim on along its path, and put its waypoint on the line there.

    Args:
        rows: The batch rows to work on.
        costmaps: Each robot's costmap, [layer, y, x].
        extents: The window that each costmap covers, in its cells.
        paths: Each robot's path, [point, (x, y)], in metres in the episode frame.
        aims: The index of the point of its path that each robot heads for. They are updated in place.
        planned_penalties: The worst penalty on each path when it was planned.
        poses: The poses [robot, (x, y, yaw)].
        distances: The lengths to work with.
        waypoints: The array [robot, (x, y)] into which the waypoints are written.

    Returns:
        For each of `rows`, whether its way has become blocked, or narrower than was planned for.
    """
    cell_m, passed_m, max_range_m = distances
    blocked = np.zeros(len(rows), np.bool_)
    for position, row in enumerate(rows):
        penalty = costmaps[row][PENALTY]
        path = paths[row]
        x_m, y_m = poses[row, 0], poses[row, 1]
        aim = aims[row]
        while aim < len(path) - 1 and np.hypot(path[aim, 0] - x_m, path[aim, 1] - y_m) < passed_m:
            aim += 1

        # `cost` is that of the straight line to the aim, and of the path from there to the point being tried.
        left, bottom = extents[row, 0], extents[row, 1]
        x, y = x_m / cell_m - left, y_m / cell_m - bottom
        last_x, last_y = path[aim, 0] / cell_m - left, path[aim, 1] / cell_m - bottom
        cost, worst_to_aim = line_cost(penalty, x, y, last_x, last_y)
        worst_after_aim = 0
        for index in range(aim + 1, min(aim + _LOOKAHEAD_CELLS, len(path))):
            next_x, next_y = path[index, 0] / cell_m - left, path[index, 1] / cell_m - bottom
            next_penalty = penalty[int(next_y), int(next_x)]
            cost += np.hypot(next_x - last_x, next_y - last_y) * (OPEN_COST + next_penalty)
            worst_after_aim = max(worst_after_aim, next_penalty)
            last_x, last_y = next_x, next_y
            if np.hypot(next_x - x, next_y - y) < _LOOKAHEAD_CELLS:
                shortcut_cost, worst_on_shortcut = line_cost(penalty, x, y, next_x, next_y)
                if shortcut_cost <= cost + _COST_TOLERANCE and worst_on_shortcut < BLOCKED:
                    aim = index
                    cost = shortcut_cost
                    worst_to_aim = worst_on_shortcut
                    worst_after_aim = 0
        aims[row] = aim
        blocked[position] = max(worst_to_aim, worst_after_aim) > max(planned_penalties[row], SQUEEZE - 1)

        dx_m, dy_m = path[aim, 0] - x_m, path[aim, 1] - y_m
        fraction = max_range_m / max(np.hypot(dx_m, dy_m), max_range_m)
        waypoints[row, 0] = x_m + fraction * dx_m
        waypoints[row, 1] = y_m + fraction * dy_m
    return blocked
