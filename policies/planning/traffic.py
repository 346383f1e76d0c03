"""How teammates get past each other. None of them is ever on the map, so this works on their poses.

Points and poses are in metres and radians in the episode frame, which a team shares.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mapper.frames import from_frame, into_frame
from mapper.robot import Robot
from mapper.teams import teammates
from policies.planning.costmap import Costmap
from policies.planning.layers import BLOCKED, PENALTY
from policies.planning.planner import Plans, Waypoints, distances_between, straight_and_clear
from policies.planning.search import COST_PER_CELL, search

_GAP_M = 0.06  # robots leave this much room between them
_PROGRESS_M = 0.6
# A robot gives way after this many steps without progress. The one that comes later in the team does so first.
_PATIENCE_WITH_EARLIER_STEPS = 24
_PATIENCE_WITH_LATER_STEPS = 60
_MAX_RETREAT_M = 25.0
_RETREAT_TIME_FACTOR = 1.5  # a retreat lasts this many times as long as an about-turn and the drive
_SWERVE_STEPS = 1.5  # the range of the waypoint that leads round a teammate, in forward steps
_CELLS_PER_CHUNK = 256  # a refuge is usually near, so candidates are checked a few at a time
_TO_THE_LEFT = 1
_TO_THE_RIGHT = -1


class Retreat(NamedTuple):
    """A robot's way out of a deadlock.

    Attributes:
        row: The robot's batch row.
        refuge: The point (x, y) to which it backs off.
        steps: For how many steps it goes there and stays there.
    """

    row: int
    refuge: np.ndarray
    steps: int


class DeadlockState:
    """How long each robot has been held up by a teammate.

    Args:
        num_robots: The size of the batch.

    Attributes:
        places: Where each robot was when it last made progress or had room, [robot, (x, y)].
        steps: How many steps ago that was. It is negative while a retreat is under way.
    """

    def __init__(self, num_robots: int) -> None:
        self.places = np.zeros((num_robots, 2))
        self.steps = np.zeros(num_robots, np.int64)

    def reset(self, rows: np.ndarray) -> None:
        """Forget the last episode of `rows`."""
        self.places[rows] = 0
        self.steps[rows] = 0


@dataclass(frozen=True)
class Traffic:
    """Steers robots round their teammates. Where there is no room for that, one backs off until the other is past.

    Its methods take the `poses` [robot, (x, y, yaw)] of the whole batch.

    Attributes:
        robot: The size, step and turn of every robot.
        team_size: How many consecutive rows form a team.
        keep_off_m: A retreat never leads through the teammate, and also keeps this far from its centre.
    """

    robot: Robot
    team_size: int = 1
    keep_off_m: float = 0.0

    def pushed_m(self, poses: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Return how far each robot's action told it to drive, for the mapper to compare with how far it got.

        Beside a teammate this is 0, so that running into one puts no obstacle on the map.
        """
        pushed_m = self.robot.commanded_drive_m(actions)
        if self.team_size > 1:
            _, distances_m = self._nearest_teammates(poses)
            pushed_m[distances_m <= self._meeting_range_m] = 0
        return pushed_m

    def held_up(self, deadlocks: DeadlockState, poses: np.ndarray) -> np.ndarray:
        """Return whether each robot is beside a teammate, or waits for one to get past."""
        if self.team_size == 1:
            return np.zeros(len(poses), bool)
        _, distances_m = self._nearest_teammates(poses)
        return (distances_m <= self._meeting_range_m) | (deadlocks.steps < 0)

    def retreats(
        self, deadlocks: DeadlockState, plans: Plans, costmap: Costmap, poses: np.ndarray, rows: np.ndarray
    ) -> list[Retreat]:
        """Count one more step in `deadlocks`, and return a retreat for each of `rows` that has to give way now."""
        mates, distances_m = self._nearest_teammates(poses)
        has_room = distances_m > self._meeting_range_m
        has_progressed = distances_between(poses, deadlocks.places) > _PROGRESS_M
        free_rows = rows[(has_room | has_progressed)[rows]]
        deadlocks.steps[rows] += 1
        deadlocks.steps[free_rows] = 0
        deadlocks.places[free_rows] = poses[free_rows, :2]

        patience_steps = np.where(mates[rows] < rows, _PATIENCE_WITH_EARLIER_STEPS, _PATIENCE_WITH_LATER_STEPS)
        retreats = []
        for row in rows[deadlocks.steps[rows] >= patience_steps]:
            if deadlocks.steps[row] <= 0:
                continue  # its teammate has just given way
            mate = mates[row]
            retreat = self._find_retreat(costmap, row, poses[row], poses[mate], plans.paths[mate])
            if retreat is not None:
                # Both begin to lose patience again only when the retreat is over.
                deadlocks.steps[[row, mate]] = -retreat.steps
                retreats.append(retreat)
        return retreats

    def steer(self, waypoints: Waypoints, costmap: Costmap, poses: np.ndarray, rows: np.ndarray) -> Waypoints:
        """Return the waypoints, with those of `rows` that lead into a teammate moved aside if there is room."""
        mates, distances_m = self._nearest_teammates(poses)
        close_rows = rows[distances_m[rows] < self._meeting_range_m]
        if not len(close_rows):
            return waypoints
        points = waypoints.points.copy()
        separation_m = self._separation_m
        swerve_m = _SWERVE_STEPS * self.robot.forward_m
        for row in close_rows:
            facing_waypoint = poses[row] + [0, 0, waypoints.bearing[row]]
            ahead_m, left_m = into_frame(facing_waypoint, poses[mates[row]])
            in_the_way = 0 < ahead_m < waypoints.range_m[row] + separation_m and abs(left_m) < separation_m
            if not in_the_way:
                continue
            # This is the angle of a tangent to the circle round the teammate, with half a turn to spare.
            clearing_rad = np.arcsin(min(separation_m / distances_m[row], 1)) + self.robot.turn_rad / 2
            # Robots that meet head on both keep to the right.
            sides = (_TO_THE_LEFT, _TO_THE_RIGHT) if left_m < -_GAP_M else (_TO_THE_RIGHT, _TO_THE_LEFT)
            for side in sides:
                angle = np.arctan2(left_m, ahead_m) + side * clearing_rad
                points[row] = from_frame(facing_waypoint, swerve_m * np.array([np.cos(angle), np.sin(angle)]))
                if straight_and_clear(costmap, poses, points, np.array([row]))[0]:
                    break
                points[row] = waypoints.points[row]
        return Waypoints.seen_from(poses, points)

    @property
    def _separation_m(self) -> float:
        """The distance between the centres of two robots that pass each other."""
        return 2 * self.robot.radius_m + _GAP_M

    @property
    def _meeting_range_m(self) -> float:
        """The distance from beyond which two robots cannot meet within a step."""
        return 2 * (self.robot.radius_m + self.robot.forward_m) + _GAP_M

    def _nearest_teammates(self, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the row of each robot's nearest teammate, and the distance to it in metres."""
        mates = teammates(len(poses), self.team_size)
        distances_m = distances_between(poses[mates], poses[:, None])
        all_rows = np.arange(len(poses))
        nearest = distances_m.argmin(axis=1)
        return mates[all_rows, nearest], distances_m[all_rows, nearest]

    def _find_retreat(
        self, costmap: Costmap, row: int, pose: np.ndarray, mate_pose: np.ndarray, mate_path: np.ndarray
    ) -> Retreat | None:
        """Return a retreat to the nearest place that is clear of the teammate's path, or None if there is none."""
        with _temporarily_blocked(costmap, row, mate_pose, self.robot.radius_m, self.keep_off_m):
            tree = search(costmap, row, costmap.index_of(row, pose), limit_m=_MAX_RETREAT_M)
        # A robot counts as having arrived a step short of its goal.
        min_distance_m = self._separation_m + self.robot.forward_m
        to_avoid = np.vstack([mate_path, pose[:2], mate_pose[:2]])
        for first_node in range(0, len(tree.cells), _CELLS_PER_CHUNK):
            points = costmap.centres_of(row, tree.cells[first_node : first_node + _CELLS_PER_CHUNK])
            distances_m = np.linalg.norm(points[:, None] - to_avoid, axis=-1).min(axis=1)
            clear = np.flatnonzero(distances_m > min_distance_m)
            if len(clear):
                path_m = min(tree.costs[first_node + clear[0]] / COST_PER_CELL * costmap.cell_m, _MAX_RETREAT_M)
                turning_steps = _RETREAT_TIME_FACTOR * np.pi / self.robot.turn_rad
                driving_steps = _RETREAT_TIME_FACTOR * path_m / self.robot.forward_m
                return Retreat(row, refuge=points[clear[0]], steps=int(turning_steps + driving_steps))
        return None


@contextmanager
def _temporarily_blocked(
    costmap: Costmap, row: int, centre: np.ndarray, half_side_m: float, radius_m: float
) -> Iterator[None]:
    """Block a square and a disc of the costmap around `centre` for the duration of a `with` statement."""
    penalty = costmap.layers[row][PENALTY]
    height, width = penalty.shape
    square_reach = round(half_side_m / costmap.cell_m)
    reach = max(square_reach, math.ceil(radius_m / costmap.cell_m))
    centre_y, centre_x = divmod(costmap.index_of(row, centre), width)
    dy, dx = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1)
    cells = (centre_y + dy).clip(0, height - 1) * width + (centre_x + dx).clip(0, width - 1)
    in_square = np.maximum(np.abs(dy), np.abs(dx)) <= square_reach
    in_disc = distances_between(costmap.centres_of(row, cells), centre) < radius_m
    cells = cells[in_square | in_disc]
    original = penalty.flat[cells]
    penalty.flat[cells] = BLOCKED
    try:
        yield
    finally:
        penalty.flat[cells] = original
