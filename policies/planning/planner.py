"""Goals to waypoints, on the agent's own map."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mapper.frames import from_frame, range_and_bearing, wrap
from mapper.kernels import Ragged, kernel
from mapper.robot import Robot
from policies.planning.costmap import BLOCKED, OPEN_COST, PENALTY, SQUEEZE, Costmap
from policies.planning.search import path_towards, search

_AIM_CELLS = 50  # how far along the path a straight line is looked for
_MAX_UNKNOWN_DETOUR_M = 12.0  # without a limit, a goal inside a pillar would flood all that is unknown
_LOOK_M = 0.5
# On the way to a goal to stop at, the path's length is what counts. Without a price on turning, every new wall would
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
    """Where each robot should go next: as a point (episode frame), and as seen from the robot."""

    points: np.ndarray
    range_m: np.ndarray
    bearing: np.ndarray

    @classmethod
    def seen_from(cls, poses: np.ndarray, points: np.ndarray) -> Waypoints:
        return cls(points, *range_and_bearing(poses, points))


class Plans:
    """Each robot's goal and its path there, in metres (episode frame)."""

    def __init__(self, rows: int) -> None:
        self.goals, self.ends = np.zeros((rows, 2)), np.zeros((rows, 2))
        self.look_yaws = np.full(rows, np.nan)
        self.stop_within_m = np.zeros(rows)
        self.through_unknown = np.zeros(rows, bool)
        #: True where everything that the robot can reach is mapped.
        self.enclosed = np.zeros(rows, bool)
        #: True where the way to the goal may lead through any length of the unknown.
        self.any_detour = np.zeros(rows, bool)
        self.paths = Ragged(rows, np.zeros((0, 2)))
        #: The path's point that the robot heads for, and the worst penalty that the path was planned with.
        self.aims, self.worst_penalties = np.zeros(rows, np.int64), np.zeros(rows, np.int64)

    def reset(self, rows: np.ndarray) -> None:
        """Forget the last episode of `rows`. All other fields are overwritten when they get their first goal."""
        self.goals[rows] = 0
        self.any_detour[rows] = False

    def take(self, costmap: Costmap, row: int, path: np.ndarray, enclosed: bool) -> None:
        """Set out on a path of the costmap's flat indices."""
        self.paths[row] = points = costmap.centres_of(row, path)
        self.ends[row], self.aims[row], self.enclosed[row] = points[-1], 0, enclosed
        self.worst_penalties[row] = _worst_on_path(costmap.layers[row], path)


@dataclass(frozen=True)
class Planner:
    """Searches when the goal changes or the path is blocked. In between, it pulls the path straight."""

    robot: Robot
    clearance_m: float = 0.11
    waypoint_m: float = 1.25
    search_limit_m: float = np.inf
    #: On the way to a goal to stop at, the bearing that is not worth a turn. Where wheels slip, turns add path.
    course_slack: float = 0.0

    def new_costmap(self, rows: int, map_cell_m: float) -> Costmap:
        return Costmap(rows, map_cell_m, self.robot.radius_m, self.clearance_m)

    def set_goals(self, plans: Plans, costmap: Costmap, poses: np.ndarray, goals: PlannerGoals) -> None:
        plans.goals[goals.rows], plans.look_yaws[goals.rows] = goals.points, goals.look_yaws
        plans.through_unknown[goals.rows], plans.stop_within_m[goals.rows] = goals.through_unknown, goals.stop_within_m
        for index, row in enumerate(goals.rows.tolist()):
            if goals.paths is None:
                self._plan(plans, costmap, poses[row], row)
            else:
                plans.take(costmap, row, goals.paths[index], enclosed=False)

    def finished(self, plans: Plans, poses: np.ndarray) -> np.ndarray:
        """Who is as near to the goal as the map allows, and has turned to look if asked to."""
        still_turning = np.abs(wrap(plans.look_yaws - poses[:, 2])) > self.robot.turn_rad * 1.001
        return self.arrived(plans, poses) & ~still_turning

    def waypoints(self, plans: Plans, costmap: Costmap, poses: np.ndarray, rows: np.ndarray) -> Waypoints:
        """A point that each robot can drive straight to; for one that has arrived, a point to turn towards."""
        points = poses[:, :2].copy()
        blocked = rows[self._aim(plans, costmap, poses, rows, points)]
        if len(blocked):
            for row in blocked:
                self._plan(plans, costmap, poses[row], row)
            self._aim(plans, costmap, poses, blocked, points)
        self._hold_course(costmap, poses, points, rows[plans.stop_within_m[rows] > 0])
        arrived = rows[self.arrived(plans, poses)[rows]]
        if len(arrived):
            yaws = np.where(np.isnan(plans.look_yaws), poses[:, 2] + np.pi / 2, plans.look_yaws)[arrived]
            points[arrived] = poses[arrived, :2] + _LOOK_M * np.column_stack([np.cos(yaws), np.sin(yaws)])
            # A goal to stop at is worth the last few centimetres, and a push: a wall beside it may be mapped too near.
            near = self.ends_near_goal(plans)[arrived]
            homing = arrived[near & (plans.stop_within_m[arrived] > 0)]
            points[homing] = plans.goals[homing]
        return Waypoints.seen_from(poses, points)

    def arrived(self, plans: Plans, poses: np.ndarray) -> np.ndarray:
        """Return who is within a step of the end of their path."""
        offsets = plans.ends - poses[:, :2]
        return np.hypot(offsets[:, 0], offsets[:, 1]) < self.robot.forward_m

    def ends_near_goal(self, plans: Plans) -> np.ndarray:
        """Return whose path ends so near to the goal that the robot heads straight for the goal from there."""
        return np.hypot(*(plans.goals - plans.ends).T) < _LOOK_M

    def should_stop(self, plans: Plans, poses: np.ndarray) -> np.ndarray:
        return np.hypot(*(plans.goals - poses[:, :2]).T) < plans.stop_within_m

    def _hold_course(self, costmap: Costmap, poses: np.ndarray, points: np.ndarray, rows: np.ndarray) -> None:
        """Put waypoints that are nearly ahead straight ahead, where there is room."""
        if len(rows) and self.course_slack:
            range_m, bearing = range_and_bearing(poses, points)
            rows = rows[((np.abs(bearing) < self.course_slack) & (range_m > 2 * self.robot.forward_m))[rows]]
            ahead = from_frame(poses, np.array([2 * self.robot.forward_m, 0]))
            rows = rows[straight_and_clear(costmap, poses, ahead, rows)]
            points[rows] = ahead[rows]

    def _plan(self, plans: Plans, costmap: Costmap, pose: np.ndarray, row: int) -> None:
        goal, layers = costmap.index_of(row, plans.goals[row]), costmap.layers[row]
        unknown_limit_m = np.hypot(*(plans.goals[row] - pose[:2])) * 1.1 + _MAX_UNKNOWN_DETOUR_M
        if plans.any_detour[row]:
            unknown_limit_m = np.inf
        start = costmap.index_of(row, pose)
        tree = search(
            costmap,
            row,
            start,
            goal,
            self.search_limit_m,
            unknown_limit_m if plans.through_unknown[row] else 0.0,
            pose[2],
            _ABOUT_TURN_M * (plans.stop_within_m[row] > 0 and plans.through_unknown[row]),
        )
        enclosed = tree.cells[-1] != goal and tree.complete and not tree.touched_unknown
        plans.take(costmap, row, path_towards(tree, goal, layers.shape[2]), enclosed)

    def _aim(
        self, plans: Plans, costmap: Costmap, poses: np.ndarray, rows: np.ndarray, points: np.ndarray
    ) -> np.ndarray:
        distances_m = (costmap.cell_m, 0.8 * self.robot.forward_m, float(self.waypoint_m))
        path = (plans.paths.packed, plans.aims, plans.worst_penalties)
        return _aim(rows, costmap.layers.packed, costmap.extents, *path, poses, distances_m, points)


def straight_and_clear(costmap: Costmap, poses: np.ndarray, points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For `rows`, whether the robot fits along the straight line to its point."""
    ends = np.stack([poses[:, :2], points], axis=1) / costmap.cell_m - costmap.extents[:, None, :2]
    return _worst_on_lines(rows, costmap.layers.packed, ends) < SQUEEZE


@kernel
def _worst_on_path(layers: np.ndarray, path: np.ndarray) -> int:
    penalty, worst = layers[PENALTY].ravel(), 0
    for cell in path[1:]:
        worst = max(worst, penalty[cell])
    return worst


@kernel
def _worst_on_lines(rows: np.ndarray, costmaps: Sequence[np.ndarray], ends: np.ndarray) -> np.ndarray:
    worst = np.empty(len(rows), np.int64)
    for position, row in enumerate(rows):
        start, end = ends[row, 0], ends[row, 1]
        worst[position] = _line_cost(costmaps[row][PENALTY], start[0], start[1], end[0], end[1])[1]
    return worst


@kernel
def _aim(
    rows: np.ndarray,
    costmaps: Sequence[np.ndarray],
    extents: np.ndarray,
    paths: Sequence[np.ndarray],
    aims: np.ndarray,
    worst_penalties: np.ndarray,
    poses: np.ndarray,
    distances_m: tuple[float, float, float],
    points: np.ndarray,
) -> np.ndarray:
    """Move each aim on to the furthest point that a straight line reaches as cheaply as the path does.

    Writes the waypoints into `points`, and returns which of `rows` have their way blocked.
    """
    cell_m, nearest_m, furthest_m = distances_m
    blocked = np.zeros(len(rows), np.bool_)
    for position, row in enumerate(rows):
        penalty, path, aim = costmaps[row][PENALTY], paths[row], aims[row]
        while aim < len(path) - 1 and np.hypot(path[aim, 0] - poses[row, 0], path[aim, 1] - poses[row, 1]) < nearest_m:
            aim += 1
        left, bottom = extents[row, 0], extents[row, 1]
        x, y = poses[row, 0] / cell_m - left, poses[row, 1] / cell_m - bottom
        last_x, last_y = path[aim, 0] / cell_m - left, path[aim, 1] / cell_m - bottom
        cost, worst = _line_cost(penalty, x, y, last_x, last_y)
        worst_ahead = 0
        for index in range(aim + 1, min(aim + _AIM_CELLS, len(path))):
            next_x, next_y = path[index, 0] / cell_m - left, path[index, 1] / cell_m - bottom
            here = penalty[int(next_y), int(next_x)]
            cost += np.hypot(next_x - last_x, next_y - last_y) * (OPEN_COST + here)
            last_x, last_y, worst_ahead = next_x, next_y, max(worst_ahead, here)
            if np.hypot(next_x - x, next_y - y) < _AIM_CELLS:
                straight, worst_straight = _line_cost(penalty, x, y, next_x, next_y)
                if straight <= cost + 0.5 and worst_straight < BLOCKED:
                    aim, cost, worst, worst_ahead = index, straight, worst_straight, 0
        aims[row] = aim
        blocked[position] = max(worst, worst_ahead) > max(worst_penalties[row], SQUEEZE - 1)
        dx, dy = path[aim, 0] - poses[row, 0], path[aim, 1] - poses[row, 1]
        share = furthest_m / max(np.hypot(dx, dy), furthest_m)
        points[row, 0], points[row, 1] = poses[row, 0] + share * dx, poses[row, 1] + share * dy
    return blocked


@kernel
def _line_cost(penalty: np.ndarray, x: float, y: float, to_x: float, to_y: float) -> tuple[float, int]:
    """The cost of a straight line, and its worst penalty. Its first cell is left out: the robot is already there."""
    height, width = penalty.shape
    if not (min(x, to_x) >= 0 and max(x, to_x) < width and min(y, to_y) >= 0 and max(y, to_y) < height):
        return np.inf, BLOCKED
    length = np.hypot(to_x - x, to_y - y)
    samples = int(1.5 * length) + 1
    total, worst = 0, 0
    for sample in range(min(2, samples), samples + 1):
        here = penalty[np.uint32(y + (to_y - y) * sample / samples), np.uint32(x + (to_x - x) * sample / samples)]
        total, worst = total + here, max(worst, here)
    return length * (OPEN_COST + total / samples), worst
