"""The planner, which turns each robot's goal into a path, and the path into a waypoint for the local policy.

It plans on the agent's own map. Points and poses are in metres and radians in the episode frame.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mapper.frames import from_frame, range_and_bearing, wrap
from mapper.kernels import Ragged, kernel
from mapper.robot import Robot
from policies.planning.costmap import Costmap
from policies.planning.layers import PENALTY, SQUEEZE
from policies.planning.lines import line_cost
from policies.planning.search import path_towards, search
from policies.planning.smoothing import WaypointDistances, advance_waypoints

# A path through the unknown may be this many times the straight distance, plus the detour. Without a limit, a goal
# inside a pillar would have all that is unknown searched.
_MAX_UNKNOWN_STRETCH = 1.1
_MAX_UNKNOWN_DETOUR_M = 12.0
_LOOK_M = 0.5  # the range of a waypoint that is only there to be turned towards
_NEAR_GOAL_M = 0.5
_PASSED_STEPS = 0.8  # a point of the path that is this many forward steps away counts as passed
_FACING_TURNS = 1.001  # a robot faces a heading that is one turn away, whatever the rounding
_HOLD_COURSE_STEPS = 2
# On the way to a goal to stop at, the path's length is what counts. Without a cost of turning, every new wall would
# swing the plan from one side to the other.
_ABOUT_TURN_M = 10.0


class PlannerGoals(Protocol):
    """What the planner needs to know of some robots' goals. `policies.goals.Goals` is one such record."""

    @property
    def rows(self) -> np.ndarray:
        """The batch rows that the goals are for."""

    @property
    def points(self) -> np.ndarray:
        """The goals [goal, (x, y)], in metres in the episode frame."""

    @property
    def look_yaws(self) -> np.ndarray | float:
        """The heading towards which to turn on arrival, in radians, or NaN for none."""

    @property
    def through_unknown(self) -> np.ndarray | bool:
        """Whether the path may cross cells that are not mapped."""

    @property
    def stop_within_m(self) -> np.ndarray | float:
        """How near to the goal the robot is to stop, or 0 if it is not to stop there."""

    @property
    def paths(self) -> Sequence[np.ndarray] | None:
        """The costmap's flat indices on the way to each goal, or None if the planner is to search."""


@dataclass(frozen=True)
class Waypoints:
    """Where each robot of the batch should go next.

    Attributes:
        points: The waypoints [robot, (x, y)], in metres in the episode frame.
        range_m: How far each is from its robot.
        bearing: Its angle from the robot's heading, in radians and positive to the left.
    """

    points: np.ndarray
    range_m: np.ndarray
    bearing: np.ndarray

    @classmethod
    def seen_from(cls, poses: np.ndarray, points: np.ndarray) -> Waypoints:
        """Return the waypoints at `points` [robot, (x, y)], for robots at `poses` [robot, (x, y, yaw)]."""
        range_m, bearing = range_and_bearing(poses, points)
        return cls(points, range_m, bearing)


class Plans:
    """The planner's state: each robot's goal, and its path there.

    Args:
        num_robots: The size of the batch.

    Attributes:
        goals: The goals [robot, (x, y)].
        look_yaws: The heading towards which to turn on arrival, or NaN for none.
        stop_within_m: How near to its goal each robot is to stop, or 0 if it is not to stop there.
        through_unknown: Whether the path may cross cells that are not mapped.
        any_detour: Whether it may cross any length of them. Recovery allows this as a last resort.
        paths: `paths[row]` is a robot's path, [point, (x, y)].
        ends: The last point of each path. It is as near to the goal as the map allows.
        aims: The index of the point of its path that each robot heads for.
        worst_penalties: The worst penalty on each path when it was planned.
        enclosed: True where the goal is out of reach, and everything within reach is mapped.
    """

    def __init__(self, num_robots: int) -> None:
        self.goals = np.zeros((num_robots, 2))
        self.look_yaws = np.full(num_robots, np.nan)
        self.stop_within_m = np.zeros(num_robots)
        self.through_unknown = np.zeros(num_robots, bool)
        self.any_detour = np.zeros(num_robots, bool)
        self.paths = Ragged(num_robots, np.zeros((0, 2)))
        self.ends = np.zeros((num_robots, 2))
        self.aims = np.zeros(num_robots, np.int64)
        self.worst_penalties = np.zeros(num_robots, np.int64)
        self.enclosed = np.zeros(num_robots, bool)

    @property
    def has_stops(self) -> bool:
        """Whether any robot has a goal to stop at. In exploration none does, which spares each step some work."""
        return bool(np.count_nonzero(self.stop_within_m))

    def reset(self, rows: np.ndarray) -> None:
        """Forget the last episode of `rows`. All other fields are overwritten when they get their first goal."""
        self.goals[rows] = 0
        self.any_detour[rows] = False

    def set_path(self, costmap: Costmap, row: int, path: np.ndarray, enclosed: bool) -> None:
        """Put a robot at the start of a new path, which is given as the costmap's flat indices."""
        points = costmap.centres_of(row, path)
        self.paths[row] = points
        self.ends[row] = points[-1]
        self.aims[row] = 0
        self.worst_penalties[row] = _worst_penalty_on_path(costmap.layers[row], path)
        self.enclosed[row] = enclosed


@dataclass(frozen=True)
class Planner:
    """Searches for a path when a goal changes or the path is blocked. In between, it only smooths the path.

    Its methods take the `poses` [robot, (x, y, yaw)] of the whole batch, and return a value for every robot.

    Attributes:
        robot: The robot's size, step and turn.
        clearance_m: The gap that paths leave between the robot and obstacles where they can.
        waypoint_m: The greatest distance from a robot to its waypoint.
        search_limit_m: The highest cost of a path, as a length of open floor.
        course_slack: On the way to a goal to stop at, a bearing below this many radians is not worth a turn. Where
            wheels slip, every turn lengthens the path.
    """

    robot: Robot
    clearance_m: float = 0.11
    waypoint_m: float = 1.25
    search_limit_m: float = np.inf
    course_slack: float = 0.0

    def new_costmap(self, num_robots: int, map_cell_m: float, covers_all_mapped: bool = True) -> Costmap:
        """Return a batch of empty costmaps for this robot. `Costmap` describes the arguments."""
        return Costmap(num_robots, map_cell_m, self.robot.radius_m, self.clearance_m, covers_all_mapped)

    def set_goals(self, plans: Plans, costmap: Costmap, poses: np.ndarray, goals: PlannerGoals) -> None:
        """Store new goals in `plans`, with a path to each. A path is searched for unless it comes with the goal."""
        plans.goals[goals.rows] = goals.points
        plans.look_yaws[goals.rows] = goals.look_yaws
        plans.through_unknown[goals.rows] = goals.through_unknown
        plans.stop_within_m[goals.rows] = goals.stop_within_m
        for index, row in enumerate(goals.rows.tolist()):
            if goals.paths is None:
                self._plan_path(plans, costmap, poses[row], row)
            else:
                plans.set_path(costmap, row, goals.paths[index], enclosed=False)

    def waypoints(self, plans: Plans, costmap: Costmap, poses: np.ndarray, rows: np.ndarray) -> Waypoints:
        """Choose a point that each robot can drive straight to or, if it has arrived, a point to turn towards.

        Args:
            plans: The goals and paths. A path that has become blocked is replaced.
            costmap: The agent's costmap.
            poses: The poses of the whole batch.
            rows: The batch rows that need a waypoint.

        Returns:
            Waypoints for the whole batch. Robots outside `rows` get their own position.
        """
        points = poses[:, :2].copy()
        blocked_rows = rows[self._advance(plans, costmap, poses, rows, points)]
        if len(blocked_rows):
            for row in blocked_rows:
                self._plan_path(plans, costmap, poses[row], row)
            self._advance(plans, costmap, poses, blocked_rows, points)
        if plans.has_stops:
            self._hold_course(costmap, poses, rows[plans.stop_within_m[rows] > 0], points)
        arrived_rows = rows[self.arrived(plans, poses)[rows]]
        if len(arrived_rows):
            self._aim_after_arrival(plans, poses, arrived_rows, points)
        return Waypoints.seen_from(poses, points)

    def arrived(self, plans: Plans, poses: np.ndarray) -> np.ndarray:
        """Return whether each robot is within a step of the end of its path."""
        return distances_between(plans.ends, poses) < self.robot.forward_m

    def finished(self, plans: Plans, poses: np.ndarray) -> np.ndarray:
        """Return whether each robot has arrived and, if its goal asks for that, has turned to look."""
        still_turning = np.abs(wrap(plans.look_yaws - poses[:, 2])) > self.robot.turn_rad * _FACING_TURNS
        return self.arrived(plans, poses) & ~still_turning

    def ends_near_goal(self, plans: Plans) -> np.ndarray:
        """Return whether each path ends so near to its goal that the robot heads straight for the goal from there."""
        return distances_between(plans.goals, plans.ends) < _NEAR_GOAL_M

    def should_stop(self, plans: Plans, poses: np.ndarray) -> np.ndarray:
        """Return whether each robot has a goal to stop at, and is near enough to it."""
        if not plans.has_stops:
            return np.zeros(len(poses), bool)
        return distances_between(plans.goals, poses) < plans.stop_within_m

    def _plan_path(self, plans: Plans, costmap: Costmap, pose: np.ndarray, row: int) -> None:
        """Search for one robot's path to its goal, or to the nearest cell that it can reach."""
        through_unknown = plans.through_unknown[row]
        if not through_unknown:
            unknown_limit_m = 0.0
        elif plans.any_detour[row]:
            unknown_limit_m = np.inf
        else:
            dx_m, dy_m = plans.goals[row] - pose[:2]
            unknown_limit_m = np.hypot(dx_m, dy_m) * _MAX_UNKNOWN_STRETCH + _MAX_UNKNOWN_DETOUR_M
        stops_at_goal = plans.stop_within_m[row] > 0

        goal = costmap.index_of(row, plans.goals[row])
        tree = search(
            costmap,
            row,
            start=costmap.index_of(row, pose),
            goal=goal,
            limit_m=self.search_limit_m,
            unknown_limit_m=unknown_limit_m,
            yaw=pose[2],
            about_turn_m=_ABOUT_TURN_M if stops_at_goal and through_unknown else 0.0,
        )
        enclosed = tree.cells[-1] != goal and tree.complete and not tree.touched_unknown
        path = path_towards(tree, goal, width=costmap.layers[row].shape[2])
        plans.set_path(costmap, row, path, enclosed)

    def _advance(
        self, plans: Plans, costmap: Costmap, poses: np.ndarray, rows: np.ndarray, points: np.ndarray
    ) -> np.ndarray:
        """Write the waypoints of `rows` into `points`, and return which of `rows` have their way blocked."""
        distances = WaypointDistances(
            cell_m=costmap.cell_m,
            passed_m=_PASSED_STEPS * self.robot.forward_m,
            max_range_m=float(self.waypoint_m),
        )
        return advance_waypoints(
            rows,
            costmap.layers.packed,
            costmap.extents,
            plans.paths.packed,
            plans.aims,
            plans.worst_penalties,
            poses,
            distances,
            points,
        )

    def _hold_course(self, costmap: Costmap, poses: np.ndarray, rows: np.ndarray, points: np.ndarray) -> None:
        """Move those `points` of `rows` that are nearly ahead to straight ahead, where there is room."""
        if not (len(rows) and self.course_slack):
            return
        ahead_m = _HOLD_COURSE_STEPS * self.robot.forward_m
        range_m, bearing = range_and_bearing(poses, points)
        nearly_ahead = (np.abs(bearing) < self.course_slack) & (range_m > ahead_m)
        rows = rows[nearly_ahead[rows]]
        straight_ahead = from_frame(poses, np.array([ahead_m, 0]))
        rows = rows[straight_and_clear(costmap, poses, straight_ahead, rows)]
        points[rows] = straight_ahead[rows]

    def _aim_after_arrival(self, plans: Plans, poses: np.ndarray, rows: np.ndarray, points: np.ndarray) -> None:
        """Set the `points` of `rows` so that they turn as their goals ask or, by default, keep turning left."""
        yaws = np.where(np.isnan(plans.look_yaws), poses[:, 2] + np.pi / 2, plans.look_yaws)[rows]
        points[rows] = poses[rows, :2] + _LOOK_M * np.array([np.cos(yaws), np.sin(yaws)]).T
        if not plans.has_stops:
            return
        # A goal to stop at is worth the last few centimetres, and a push: a wall beside it may be mapped too near.
        homing_rows = rows[self.ends_near_goal(plans)[rows] & (plans.stop_within_m[rows] > 0)]
        points[homing_rows] = plans.goals[homing_rows]


def distances_between(points: np.ndarray, other_points: np.ndarray) -> np.ndarray:
    """Return the distances in the plane between points or poses [..., (x, y, ...)], which are broadcast."""
    return np.hypot(points[..., 0] - other_points[..., 0], points[..., 1] - other_points[..., 1])


def straight_and_clear(costmap: Costmap, poses: np.ndarray, points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return, for each of `rows`, whether the robot fits along the straight line to its point.

    Args:
        costmap: The agent's costmap.
        poses: The poses [robot, (x, y, yaw)] of the whole batch.
        points: A point (x, y) for each robot of the whole batch.
        rows: The batch rows to check.
    """
    lines = np.stack([poses[:, :2], points], axis=1) / costmap.cell_m - costmap.extents[:, None, :2]
    return _worst_penalties_on_lines(rows, costmap.layers.packed, lines) < SQUEEZE


@kernel
def _worst_penalty_on_path(layers: np.ndarray, path: np.ndarray) -> int:
    """Return the worst penalty on a path of flat indices, apart from the first cell, where the robot already is."""
    penalty = layers[PENALTY].ravel()
    worst = 0
    for cell in path[1:]:
        worst = max(worst, penalty[cell])
    return worst


@kernel
def _worst_penalties_on_lines(rows: np.ndarray, costmaps: Sequence[np.ndarray], lines: np.ndarray) -> np.ndarray:
    """Return the worst penalty on the line of each of `rows`. Lines are [robot, (start, end), (x, y)], in cells."""
    worst = np.empty(len(rows), np.int64)
    for position, row in enumerate(rows):
        x, y = lines[row, 0]
        to_x, to_y = lines[row, 1]
        _, worst[position] = line_cost(costmaps[row][PENALTY], x, y, to_x, to_y)
    return worst
