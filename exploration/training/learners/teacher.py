"""The local policy's teacher: the agent's own planner and follower, given the true layout."""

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


class Teacher:
    def __init__(self, rows: int, robot: Robot, waypoint_m: float) -> None:
        self._planner = Planner(robot, clearance_m=0.0, search_limit_m=waypoint_m + 3)
        self._follower, self._plans = Follower(robot), Plans(rows)
        self._costmap = self._planner.new_costmap(rows, CELL_M)

    def actions(self, truth: Truth, points: np.ndarray, first: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """For `rows`, the action towards each point (true frame). `first` marks the rows in a new episode."""
        for row in rows[first[rows]]:
            self._learn_layout(row, truth.layouts[row])
        bearings = range_and_bearing(truth.poses, points)[1]
        hindered = rows[~straight_and_clear(self._costmap, truth.poses, points, rows)]
        if len(hindered):
            goals = Goals(hindered, points[hindered], max_steps=1, through_unknown=False)
            self._planner.set_goals(self._plans, self._costmap, truth.poses, goals)
            # A point with no way to it is one to face, not to reach: the planner sets such points to look around.
            missed_m = np.hypot(*(self._plans.ends - points)[hindered].T)
            detours = hindered[missed_m < self._costmap.cell_m]
            bearings[detours] = self._planner.waypoints(self._plans, self._costmap, truth.poses, detours).bearing[
                detours
            ]
        return self._follower.towards(bearings[rows])

    def _learn_layout(self, row: int, layout: Layout) -> None:
        cells, rows = layout.map.cells, np.array([row])
        grids = Grids(len(self._costmap.extents), CELL_M)
        windows = np.tile([0, 0, cells.shape[1], cells.shape[0]], (len(grids.extents), 1))
        grids.make_room(rows, windows)
        x0, y0, x1, y1 = windows[row] - grids.extents[row, [0, 1, 0, 1]]
        layers = np.stack([cells == OCCUPIED, cells != UNKNOWN]) * np.uint8(255)
        grids.layers[row][OBSERVED : OBSERVED + 2, y0:y1, x0:x1] = layers
        self._costmap.clear(rows)
        self._costmap.update(grids, windows, rows)
