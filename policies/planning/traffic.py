"""How teammates get past each other. None of them is ever on the map, so this works on their poses."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mapper.frames import from_frame, into_frame
from mapper.robot import FORWARD, Robot
from mapper.teams import teammates
from policies.planning.costmap import BLOCKED, PENALTY, Costmap
from policies.planning.planner import Plans, Waypoints, straight_and_clear
from policies.planning.search import COST_PER_CELL, search

_GAP_M = 0.06  # that robots leave between them
_PROGRESS_M = 0.6
#: Steps without progress before a robot gives way to one that comes before it in the team, and to one after it.
_PATIENCE = 24, 60
_RETREAT_M = 25.0


class Retreat(NamedTuple):
    """A robot's way out of a deadlock: it goes to `refuge` (x, y) and stays there until `steps` have passed."""

    row: int
    refuge: np.ndarray
    steps: int


class DeadlockState:
    """Where each robot was when it last made progress or had room, and how many steps ago that was."""

    def __init__(self, rows: int) -> None:
        self.places, self.steps = np.zeros((rows, 2)), np.zeros(rows, np.int64)

    def reset(self, rows: np.ndarray) -> None:
        """Forget the last episode of `rows`."""
        self.places[rows] = 0
        self.steps[rows] = 0


@dataclass(frozen=True)
class Traffic:
    """A robot steers round a teammate. Where there is no room for that, one backs off until the other is past."""

    robot: Robot
    team_size: int = 1

    def pushed_m(self, poses: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """How far each was told to go from its pose; 0 beside a teammate, so that running into one leaves no bump."""
        pushed_m = (actions == FORWARD) * self.robot.forward_m
        if self.team_size > 1:
            pushed_m *= self._nearest(poses)[1] > self._near_m
        return pushed_m

    def held_up(self, deadlocks: DeadlockState, poses: np.ndarray) -> np.ndarray:
        """Return who is beside a teammate, or waits for one to get past."""
        if self.team_size == 1:
            return np.zeros(len(poses), bool)
        return (self._nearest(poses)[1] <= self._near_m) | (deadlocks.steps < 0)

    def retreats(
        self, deadlocks: DeadlockState, plans: Plans, costmap: Costmap, poses: np.ndarray, rows: np.ndarray
    ) -> list[Retreat]:
        """Return those of `rows` that have to give way now."""
        nearest, distances_m = self._nearest(poses)
        free = rows[
            ((distances_m > self._near_m) | (np.hypot(*(poses[:, :2] - deadlocks.places).T) > _PROGRESS_M))[rows]
        ]
        deadlocks.steps[rows] += 1
        deadlocks.places[free], deadlocks.steps[free], found = poses[free, :2], 0, []
        for row in rows[deadlocks.steps[rows] >= np.where(nearest[rows] < rows, *_PATIENCE)]:
            mate = nearest[row]
            if deadlocks.steps[row] > 0 and (
                refuge := self._refuge(costmap, row, poses[[row, mate]], plans.paths[mate])
            ):
                # Both are patient again only after the way there.
                deadlocks.steps[[row, mate]] = -refuge[1]
                found.append(Retreat(row, refuge[0], refuge[1]))
        return found

    def steer(self, waypoints: Waypoints, costmap: Costmap, poses: np.ndarray, rows: np.ndarray) -> Waypoints:
        nearest, distances_m = self._nearest(poses)
        if not len(close := rows[distances_m[rows] < self._near_m]):
            return waypoints
        points, apart_m = waypoints.points.copy(), 2 * self.robot.radius_m + _GAP_M
        for row in close:
            course = poses[row] + [0, 0, waypoints.bearing[row]]
            ahead, left = into_frame(course, poses[nearest[row]])
            if not (0 < ahead < waypoints.range_m[row] + apart_m and abs(left) < apart_m):
                continue
            clearing = np.arcsin(min(apart_m / distances_m[row], 1)) + self.robot.turn_rad / 2
            for side in (1, -1) if left < -_GAP_M else (-1, 1):  # head on, both keep to the right
                angle = np.arctan2(left, ahead) + side * clearing
                points[row] = from_frame(course, 1.5 * self.robot.forward_m * np.array([np.cos(angle), np.sin(angle)]))
                if straight_and_clear(costmap, poses, points, np.array([row]))[0]:
                    break
            else:
                points[row] = waypoints.points[row]
        return Waypoints.seen_from(poses, points)

    @property
    def _near_m(self) -> float:
        """From further apart, two robots cannot meet within a step."""
        return 2 * (self.robot.radius_m + self.robot.forward_m) + _GAP_M

    def _nearest(self, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each robot's nearest teammate, and how far that is."""
        mates = teammates(len(poses), self.team_size)
        distances_m = np.hypot(poses[mates, 0] - poses[:, None, 0], poses[mates, 1] - poses[:, None, 1])
        nearest = np.arange(len(poses)), distances_m.argmin(axis=1)
        return mates[nearest], distances_m[nearest]

    def _refuge(self, costmap: Costmap, row: int, both: np.ndarray, path: np.ndarray) -> tuple[np.ndarray, int] | None:
        """The nearest place that is clear of the teammate's path, and the steps for which to go and stay there."""
        with _blocked_around(costmap, row, both[1], self.robot.radius_m):
            tree = search(costmap, row, costmap.index_of(row, both[0]), limit_m=_RETREAT_M)
        # A robot counts as having arrived a step short of its goal.
        clear_m, taken = 2 * self.robot.radius_m + _GAP_M + self.robot.forward_m, np.vstack([path, both[:, :2]])
        for first in range(0, len(tree.cells), 256):
            points = costmap.centres_of(row, tree.cells[first : first + 256])
            if len(clear := np.flatnonzero(np.linalg.norm(points[:, None] - taken, axis=-1).min(axis=1) > clear_m)):
                way_m = min(tree.costs[first + clear[0]] / COST_PER_CELL * costmap.cell_m, _RETREAT_M)
                return points[clear[0]], int(1.5 * np.pi / self.robot.turn_rad + 1.5 * way_m / self.robot.forward_m)
        return None


@contextmanager
def _blocked_around(costmap: Costmap, row: int, point: np.ndarray, radius_m: float) -> Iterator[None]:
    penalty, reach = costmap.layers[row][PENALTY], round(radius_m / costmap.cell_m)
    y, x = divmod(costmap.index_of(row, point), penalty.shape[1])
    part = penalty[max(y - reach, 0) : y + reach + 1, max(x - reach, 0) : x + reach + 1]
    before, part[:] = part.copy(), BLOCKED
    try:
        yield
    finally:
        part[:] = before
