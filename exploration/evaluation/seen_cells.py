"""What is drawn for an agent that keeps no map: the cells that have come into its view."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from exploration.envs.tasks.coverage import Coverage, View
from exploration.metrics.map_confusion import SOLID, true_kinds
from exploration.rollout.loop import StepContext
from exploration.sim.layout import Layout
from exploration.sim.scene import CELL_M
from mapper.frames import cell_of
from mapper.grid.occupancy import FREE, OCCUPIED, UNKNOWN


def perfect_map_classes(kinds: np.ndarray) -> np.ndarray:
    """Return the class, FREE or OCCUPIED, that a perfect map would give to cells of these true kinds."""
    is_obstacle = (kinds == OCCUPIED) | (kinds == SOLID)
    return np.where(is_obstacle, np.uint8(OCCUPIED), np.uint8(FREE))


class SeenCells:
    """Lists the cells that come into each robot's view, as `MapTracker` lists the cells that change on its map.

    Args:
        num_robots: the number of robots in the batch.
        view: what counts as seen.

    Attributes:
        layouts: the floor that each robot is on.
    """

    def __init__(self, num_robots: int, view: View) -> None:
        self._coverage = Coverage(num_robots, view)
        view_radius_m = math.hypot(view.ahead_m, view.side_m)
        self._view_radius_cells = math.ceil(view_radius_m / CELL_M) + 1  # The robot is anywhere within its cell.
        self.layouts: Mapping[int, Layout] = {}
        # For each row and floor, the class of every cell that has not been listed yet, and UNKNOWN for the others.
        self._unlisted_classes: dict[int, list[np.ndarray]] = {}
        self._robot_cells = np.zeros((num_robots, 2), np.int64)

    def begin(self, context: StepContext) -> None:
        """Start new episodes, in which nothing has been seen."""
        for row in context.rows.tolist():
            layout = context.truth.layouts[row]
            self._coverage.begin(row, layout)
            self._unlisted_classes[row] = [perfect_map_classes(true_kinds(floor)) for floor in layout.floors]

    def follow(self, context: StepContext) -> None:
        """Mark what the robots see from their true poses. Call this after every step."""
        truth = context.truth
        self.layouts = truth.layouts
        self._coverage.follow_floors(truth.layouts, context.rows)
        rows_on_floor = context.rows[~truth.away[context.rows]]
        self._coverage.look(truth.poses, rows_on_floor)
        self._robot_cells = cell_of(truth.poses, CELL_M)

    def changes(self, row: int) -> np.ndarray:
        """Return the seen cells around a robot that have not been returned before, as int16 [cell, (x, y, class)]."""
        robot_x, robot_y = self._robot_cells[row].tolist()
        x0 = max(robot_x - self._view_radius_cells, 0)
        y0 = max(robot_y - self._view_radius_cells, 0)
        x1 = max(robot_x + self._view_radius_cells + 1, 0)
        y1 = max(robot_y + self._view_radius_cells + 1, 0)
        window = np.s_[y0:y1, x0:x1]
        unlisted = self._unlisted_classes[row][self.layouts[row].floor_number][window]
        y, x = np.nonzero(np.logical_and(unlisted, self._coverage.seen(row, window)))
        changes = np.column_stack([x + x0, y + y0, unlisted[y, x]]).astype(np.int16)
        unlisted[y, x] = UNKNOWN
        return changes
