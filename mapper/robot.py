"""The robot's body, its actions, and its motion model.

The motion model says how an action moves a robot that nothing obstructs. The simulator adds noise and collisions to
it, and the planners use it to predict what their actions will do.

A batch of actions has one of two forms:

- Discrete: integers [batch], each of them `STOP`, `FORWARD`, `LEFT` or `RIGHT`.
- Continuous: floats [batch, column]. Column `FORWARD_SHARE` is the share of a forward step to drive, and column
  `LEFT_SHARE` is the share of a turn to make, positive to the left. Further columns do not move the robot.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from mapper.frames import compose

#: The discrete actions.
STOP = 0
FORWARD = 1
LEFT = 2
RIGHT = 3

#: The columns of a continuous action.
FORWARD_SHARE = 0
LEFT_SHARE = 1


def is_continuous(actions: np.ndarray) -> bool:
    """Return whether a batch of actions is continuous, [batch, column], rather than discrete, [batch]."""
    return actions.ndim == 2


@dataclass(frozen=True)
class Robot:
    """A disc that drives straight ahead or turns on the spot. An action that does both drives first and then turns.

    Attributes:
        radius_m: The radius of the disc.
        forward_m: How far a `FORWARD` action drives.
        turn_rad: How far a `LEFT` or `RIGHT` action turns.
    """

    radius_m: float = 0.1
    forward_m: float = 0.25
    turn_rad: float = math.radians(10)

    @property
    def turn_deg(self) -> float:
        """The angle of one turn, in degrees."""
        return math.degrees(self.turn_rad)

    def commanded_drive_m(self, actions: np.ndarray) -> np.ndarray:
        """Return how far each action of a batch drives the robot along its heading, [batch], in metres."""
        if is_continuous(actions):
            return self.forward_m * actions[:, FORWARD_SHARE]
        return np.where(actions == FORWARD, self.forward_m, 0.0)

    def commanded_turn_rad(self, actions: np.ndarray) -> np.ndarray:
        """Return how far each action of a batch turns the robot, [batch], in radians counter-clockwise."""
        if is_continuous(actions):
            return self.turn_rad * actions[:, LEFT_SHARE]
        turns_rad = np.where(actions == LEFT, self.turn_rad, 0.0)
        turns_rad[actions == RIGHT] = -self.turn_rad
        return turns_rad

    def poses_after(self, poses: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Return where actions take robots that nothing obstructs and whose wheels do not slip.

        Args:
            poses: The poses before the actions, [batch, (x, y, yaw)], in any frame.
            actions: A batch of discrete or continuous actions.

        Returns:
            The poses after the actions, [batch, (x, y, yaw)], in the same frame.
        """
        ahead_m = self.commanded_drive_m(actions)
        left_m = np.zeros(len(actions))
        yaw_rad = self.commanded_turn_rad(actions)
        return compose(poses, np.column_stack([ahead_m, left_m, yaw_rad]))

    def poses_along(self, pose: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Return where a sequence of actions takes one robot that nothing obstructs and whose wheels do not slip.

        Args:
            pose: The pose (x, y, yaw) before the first action, in any frame.
            actions: Discrete or continuous actions, one after the other.

        Returns:
            The poses [action + 1, (x, y, yaw)] before each action and after the last. Their yaws are not wrapped.
        """
        changes = np.empty((len(actions) + 1, 3))
        changes[0] = pose
        changes[1:, 2] = self.commanded_turn_rad(actions)
        yaws = changes[:-1, 2].cumsum()
        ahead_m = self.commanded_drive_m(actions)
        changes[1:, 0] = ahead_m * np.cos(yaws)
        changes[1:, 1] = ahead_m * np.sin(yaws)
        return changes.cumsum(axis=0)
