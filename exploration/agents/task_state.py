"""What an agent remembers of the goal that its task has given it."""

from __future__ import annotations

import numpy as np

from exploration.agents.acting import Observation
from mapper.frames import from_frame


class TaskState:
    """The point or the object class that each robot of a batch has been told to go to.

    Args:
        num_robots: The size of the batch.

    Attributes:
        goals: The points [robot, (x, y)], in metres in the episode frame. They are NaN where there is none.
        targets: The labels of the classes, counted from 1. They are 0 where there is none.
    """

    def __init__(self, num_robots: int) -> None:
        self.goals = np.full((num_robots, 2), np.nan)
        self.targets = np.zeros(num_robots, np.int64)

    def reset(self, rows: np.ndarray) -> None:
        """Forget the last episode of `rows`."""
        self.goals[rows] = np.nan
        self.targets[rows] = 0

    def update(self, observation: Observation, poses: np.ndarray, rows: np.ndarray) -> None:
        """Read the "goal" and the "target" of `rows`, if the observation has them.

        A goal is relative to the robot's start. So it is read only once, from the episode's first observation, while
        `poses` [robot, (x, y, yaw)] still holds that start.
        """
        if "goal" in observation:
            starting = self.without_goal(rows)
            self.goals[starting] = from_frame(poses[starting], observation["goal"][starting])
        if "target" in observation:
            self.targets[rows] = observation["target"][rows]

    def without_goal(self, rows: np.ndarray) -> np.ndarray:
        """Return those of `rows` that have no point to go to."""
        return rows[np.isnan(self.goals[rows, 0])]
