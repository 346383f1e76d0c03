"""The part of an agent that deals with teammates, so that the rest need not know whether there are any.

`policies.planning.traffic.Traffic` is this part for a team, and `NoTraffic` for a robot that is alone.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mapper.robot import Robot
from policies.planning.costmap import Costmap
from policies.planning.planner import Plans, Waypoints
from policies.planning.traffic import DeadlockState, Retreat


class TrafficRules(Protocol):
    """How robots get past each other. `poses` is always [robot, (x, y, yaw)] for the whole batch."""

    @property
    def team_size(self) -> int:
        """How many consecutive rows form a team."""

    def pushed_m(self, poses: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Return how far the mapper should expect each action to drive its robot.

        The mapper marks an obstacle in front of a robot that falls short of this, so it is 0 beside a teammate.
        """

    def retreats(
        self, deadlocks: DeadlockState, plans: Plans, costmap: Costmap, poses: np.ndarray, rows: np.ndarray
    ) -> Sequence[Retreat]:
        """Update `deadlocks` by one step, and return a retreat for each of `rows` that must give way."""

    def steer(self, waypoints: Waypoints, costmap: Costmap, poses: np.ndarray, rows: np.ndarray) -> Waypoints:
        """Return the waypoints, with those of `rows` moved so that they lead round teammates."""

    def held_up(self, deadlocks: DeadlockState, poses: np.ndarray) -> np.ndarray:
        """Return booleans [robot] that mark who is held up by a teammate, and so does not count as stuck."""


@dataclass(frozen=True)
class NoTraffic:
    """The traffic rules of a robot that is alone.

    Attributes:
        robot: The robot's body and motion model.
    """

    robot: Robot

    @property
    def team_size(self) -> int:
        """The size of a team, which is 1."""
        return 1

    def pushed_m(self, poses: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Return how far each action was meant to drive its robot."""
        return self.robot.commanded_drive_m(actions)

    def retreats(
        self, deadlocks: DeadlockState, plans: Plans, costmap: Costmap, poses: np.ndarray, rows: np.ndarray
    ) -> Sequence[Retreat]:
        """Return no retreats."""
        return ()

    def steer(self, waypoints: Waypoints, costmap: Costmap, poses: np.ndarray, rows: np.ndarray) -> Waypoints:
        """Return the waypoints unchanged."""
        return waypoints

    def held_up(self, deadlocks: DeadlockState, poses: np.ndarray) -> np.ndarray:
        """Return False for every robot."""
        return np.zeros(len(poses), bool)
