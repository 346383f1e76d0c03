"""The driving surface of floor plans: where a batch of robots ends up when they act."""

from __future__ import annotations

import numpy as np

from exploration.sim.motion.driving import move
from exploration.sim.scene import Scene
from mapper.kernels import Ragged
from mapper.robot import Robot


class FloorPlanSurface:
    """Drives a robot over the level floor of a `Scene`, for each row of a batch. It knows nothing of what they sense.

    Args:
        num_rows: The size of the batch.
        robot: The body and the motion model of every robot.
        sliding: Whether a robot that runs into an obstacle slides along it, or stops.
        team_size: Each run of this many rows is a team, whose robots share a scene and are in each other's way.
    """

    def __init__(self, num_rows: int, robot: Robot, sliding: bool = True, team_size: int = 1) -> None:
        self._robot = robot
        self._sliding = sliding
        self._team_size = team_size
        self._heights_cm = Ragged(num_rows, np.zeros((0, 0), np.uint8))

    def load(self, row: int, scene: Scene) -> None:
        """Put a scene in a row of the batch."""
        self._heights_cm[row] = scene.height_cm

    def move(
        self,
        poses: np.ndarray,
        actions: np.ndarray,
        rows: np.ndarray,
        slips: np.ndarray | None = None,
        people: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Carry out one action in each of some rows.

        Args:
            poses: The robots' poses, [batch, (x, y, yaw)], each in the grid frame of its scene.
            actions: A batch of discrete or continuous actions, as `mapper.robot` describes them.
            rows: The rows of the batch that act.
            slips: Actuation noise to add to the commanded motion, [batch, (metres ahead, metres left, radians)].
            people: Where the people in each row's scene stand, [batch, person, (x, y)]. They are obstacles.

        Returns:
            The new poses, [batch, (x, y, yaw)], and whether each robot collided, bool [batch].
        """
        return move(self._heights_cm, poses, actions, rows, self._robot, slips, self._sliding, self._team_size, people)
