"""Driving a stuck robot clear, in straight legs that depend on neither the planner nor the local policy."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from mapper.frames import wrap
from mapper.grid.occupancy import UNKNOWN
from mapper.robot import FORWARD, LEFT, RIGHT, Robot
from policies.planning.costmap import Costmap
from policies.planning.layers import BLOCKED, PENALTY, SEEN, SQUEEZE, TRAIL

_MAX_LEGS = 6
_SPARE_TURNS_FACTOR = 2  # wheels that slip need more turns than were planned
# The probability of getting through one cell of each kind. None is zero, because the map of a stuck robot is often
# slightly wrong.
_PASS_NEAR_WALL = 0.97
_PASS_NARROW = 0.6
_PASS_UNKNOWN = 0.5
_PASS_BLOCKED = 0.3
# These count against a heading, as fractions of the escape's length.
_ABOUT_TURN_COST = 0.3
_AWAY_FROM_WAYPOINT_COST = 0.3
_RANDOM_COST = 0.15


class Escape:
    """One robot's way out of a place where it is stuck.

    Each leg is a turn in one direction and then a straight drive, so the robot cannot swing from side to side.

    Args:
        robot: The robot's step and turn.
        place: Where it is stuck, (x, y) in metres in the episode frame.
        length_m: The escape ends this far from `place`.
        failed_yaws: Headings in which it has already pushed in vain.
        suspect_yaws: Headings in which pushes have failed nearby. Together they count as one of `failed_yaws`.

    Attributes:
        length_m: How far from `place` the escape ends.
    """

    def __init__(
        self,
        robot: Robot,
        place: np.ndarray,
        length_m: float,
        failed_yaws: Sequence[float],
        suspect_yaws: Sequence[float] = (),
    ) -> None:
        self._robot = robot
        self._place = place.copy()
        self.length_m = length_m
        self._failed_yaws = list(failed_yaws)
        self._suspect_yaws = np.array(suspect_yaws, float)
        self._num_legs = 0
        self._leg_yaw = 0.0
        self._turn_action = LEFT
        self._turns_remaining = 0
        self._pushes_remaining = 0

    def act(
        self,
        costmap: Costmap,
        row: int,
        pose: np.ndarray,
        waypoint_yaw: float,
        push_failed: bool,
        rng: np.random.Generator,
    ) -> int | None:
        """Choose the robot's next action.

        Args:
            costmap: The agent's costmap.
            row: The robot's batch row.
            pose: Its pose (x, y, yaw) in the episode frame.
            waypoint_yaw: The heading in which the planner wants to go. Of equally open headings, a leg takes the
                nearest to this. That leads round the bends of a nook, which straight lines alone cannot find.
            push_failed: Whether its last action was a forward step that did not move it.
            rng: Its random stream.

        Returns:
            The action, or None once the robot is clear or has used up its legs.
        """
        if math.dist(pose[:2], self._place) >= self.length_m:
            return None
        if push_failed and self._num_legs > 0:
            self._failed_yaws.append(pose[2])
            self._pushes_remaining = 0
        if self._pushes_remaining == 0:
            if self._num_legs == _MAX_LEGS:
                return None
            self._begin_leg(costmap, row, pose, waypoint_yaw, rng)
        if self._turns_remaining > 0 and not self._has_turned_enough(pose[2]):
            self._turns_remaining -= 1
            return self._turn_action
        self._turns_remaining = 0
        self._pushes_remaining -= 1
        return FORWARD

    def _has_turned_enough(self, yaw: float) -> bool:
        """Return whether the leg's heading is reached. Wheels that slip can overshoot it, and that counts too."""
        error_rad = float(wrap(np.array(self._leg_yaw - yaw)))
        remaining_rad = error_rad if self._turn_action == LEFT else -error_rad
        return -math.pi / 2 < remaining_rad < self._robot.turn_rad / 2

    def _begin_leg(
        self, costmap: Costmap, row: int, pose: np.ndarray, waypoint_yaw: float, rng: np.random.Generator
    ) -> None:
        """Choose the heading, of those that whole turns give, which is likely to lead furthest from the place."""
        max_turns = int(math.pi / self._robot.turn_rad + 1e-6)
        turns = np.arange(-max_turns, max_turns + 1)
        yaws = pose[2] + turns * self._robot.turn_rad
        directions = np.column_stack([np.cos(yaws), np.sin(yaws)])
        open_m = expected_drive_m(costmap, row, pose[:2], directions, self.length_m)
        ends = pose[:2] + open_m[:, None] * directions

        scores = np.minimum(np.linalg.norm(ends - self._place, axis=1) / self.length_m, 1)
        scores -= _ABOUT_TURN_COST * np.abs(turns) / max_turns
        scores -= _AWAY_FROM_WAYPOINT_COST * np.abs(wrap(yaws - waypoint_yaw)) / math.pi
        scores -= _RANDOM_COST * rng.random(len(yaws))  # so that a second try differs from the first
        for failed_yaw in self._failed_yaws:
            scores -= np.maximum(np.cos(yaws - failed_yaw), 0)
        scores -= np.cos(yaws[:, None] - self._suspect_yaws).max(axis=1, initial=0)

        best = int(scores.argmax())
        self._num_legs += 1
        self._leg_yaw = yaws[best]
        self._turn_action = LEFT if turns[best] > 0 else RIGHT
        self._turns_remaining = _SPARE_TURNS_FACTOR * abs(turns[best])
        self._pushes_remaining = max(round(open_m[best] / self._robot.forward_m), 1)


def expected_drive_m(
    costmap: Costmap, row: int, start: np.ndarray, directions: np.ndarray, limit_m: float
) -> np.ndarray:
    """Return how far a robot can expect to drive in each of some directions before something stops it.

    Args:
        costmap: The agent's costmap.
        row: The robot's batch row.
        start: Its position (x, y), in metres in the episode frame.
        directions: Unit vectors [direction, (x, y)].
        limit_m: How far to look.
    """
    distances_m = np.arange(1, math.ceil(limit_m / costmap.cell_m) + 1) * costmap.cell_m
    points = start + distances_m[:, None] * directions[:, None]
    cells = costmap.cells_at(row, points)

    # Each line overrules those before it.
    pass_probabilities = np.ones(cells.shape[1:])
    pass_probabilities[cells[PENALTY] > 0] = _PASS_NEAR_WALL
    pass_probabilities[cells[PENALTY] >= SQUEEZE] = _PASS_NARROW
    pass_probabilities[cells[SEEN] == UNKNOWN] = _PASS_UNKNOWN
    pass_probabilities[cells[PENALTY] == BLOCKED] = _PASS_BLOCKED
    pass_probabilities[(cells[TRAIL] > 0) & (cells[PENALTY] < SQUEEZE)] = 1.0
    return pass_probabilities.cumprod(axis=1).sum(axis=1) * costmap.cell_m
