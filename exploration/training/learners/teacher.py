"""The expert that the local policy imitates: the agent's own planner and path follower, given the true layout."""

from __future__ import annotations

import numpy as np

from exploration.envs.records import Truth
from exploration.sim.layout import Layout
from exploration.sim.scene import CELL_M
from mapper.frames import range_and_bearing
from mapper.grid.grids import OBSERVED, Grids
from mapper.grid.occupancy import OCCUPIED, UNKNOWN
from mapper.robot import Robot
from policies.goals import Goals
from policies.local import Follower
from policies.planning.planner import Planner, Plans, straight_and_clear

#: The teacher looks for detours up to this much longer than the distance at which waypoints are set.
_MAX_DETOUR_M = 3
#: The value of a grid's cell that is certain.
_CERTAIN = np.uint8(255)


class Teacher:
    """Says which action leads to a waypoint, knowing obstacles that the agent has not mapped.

    Args:
        num_rows: The number of robots in the batch.
        robot: The robots' size and moves.
        waypoint_m: How far ahead the agent's planner sets its waypoints.
    """

    def __init__(self, num_rows: int, robot: Robot, waypoint_m: float) -> None:
        self._num_rows = num_rows
        self._planner = Planner(robot, clearance_m=0.0, search_limit_m=waypoint_m + _MAX_DETOUR_M)
        self._follower = Follower(robot)
        self._plans = Plans(num_rows)
        self._floor_numbers = [0] * num_rows
        self._costmap = self._planner.new_costmap(num_rows, CELL_M)

    def actions(self, truth: Truth, waypoints: np.ndarray, is_first_step: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the action that each of `rows` should take towards its waypoint.

        Args:
            truth: The true layouts and poses.
            waypoints: The waypoints [batch, (x, y)], in metres in the frame of the true poses.
            is_first_step: Which rows have just begun an episode, [batch].
            rows: The rows to give actions for.
        """
        for row in rows.tolist():
            layout = truth.layouts[row]
            if is_first_step[row] or layout.floor_number != self._floor_numbers[row]:
                self._load_layout(row, layout)
                self._floor_numbers[row] = layout.floor_number
        _, bearings = range_and_bearing(truth.poses, waypoints)

        blocked_rows = rows[~straight_and_clear(self._costmap, truth.poses, waypoints, rows)]
        if len(blocked_rows):
            detour_rows = self._plan_detours(truth.poses, waypoints, blocked_rows)
            detour_waypoints = self._planner.waypoints(self._plans, self._costmap, truth.poses, detour_rows)
            bearings[detour_rows] = detour_waypoints.bearing[detour_rows]
        return self._follower.towards(bearings[rows])

    def _plan_detours(self, poses: np.ndarray, waypoints: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Plan a path to the waypoint of each of `rows`, and return the rows whose paths get there.

        A waypoint with no path to it is one to face and not to reach. The agent's planner sets these to look around.
        """
        goals = Goals(rows, waypoints[rows], max_steps=1, through_unknown=False)
        self._planner.set_goals(self._plans, self._costmap, poses, goals)
        gap_x_m, gap_y_m = (self._plans.ends - waypoints)[rows].T
        return rows[np.hypot(gap_x_m, gap_y_m) < self._costmap.cell_m]

    def _load_layout(self, row: int, layout: Layout) -> None:
        """Replace a row's costmap by that of a true layout, as if a mapper had observed all of it."""
        cells = layout.map.cells
        height, width = cells.shape
        rows = np.array([row])
        windows = np.tile([0, 0, width, height], (self._num_rows, 1))
        grids = Grids(self._num_rows, CELL_M)
        grids.make_room(rows, windows)
        occupied_layer, explored_layer = grids.part(row, windows[row])[OBSERVED : OBSERVED + 2]
        np.multiply(cells == OCCUPIED, _CERTAIN, out=occupied_layer)
        np.multiply(cells != UNKNOWN, _CERTAIN, out=explored_layer)
        self._costmap.clear(rows)
        self._costmap.update(grids, windows, rows)
