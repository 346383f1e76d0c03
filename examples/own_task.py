"""A new task, with its own reward, end condition and metric: get 5 m away from the start.

explore eval frontier --import examples/own_task.py --out runs/leave ENV.TASK leave

To learn it, give `explore train explore_flat` the same --import and ENV.TASK. Every task also reports the shared
metrics, such as coverage, path_m and return.
"""

import numpy as np

from exploration.builders.environments import TASKS, batch_rows
from exploration.envs.capabilities import TaskNeeds
from exploration.envs.objectives import Gains, Objective
from exploration.envs.records import Truth

FAR_ENOUGH_M = 5.0


class Leave(Objective):
    """Move away from the start, as the crow flies.

    One objective serves a whole batch of robots, so it keeps its state in arrays with a row for each. It inherits
    `place`, which starts each robot at a random pose.
    """

    # The robot is told no goal and works alone. A task can also ask for a goal, images, a semantic map or teams.
    needs = TaskNeeds()
    default_steps = 300

    def __init__(self, batch_size: int) -> None:
        self.distance_m = np.zeros(batch_size)
        self.distances_by_step_m: list[list[float]] = [[] for _ in range(batch_size)]

    def begin(self, truth: Truth, rows: np.ndarray) -> None:
        """Reset the rows whose episodes start. The other rows are in the middle of theirs."""
        self.distance_m[rows] = 0
        for row in rows:
            self.distances_by_step_m[row] = [0.0]

    def rewards(self, truth: Truth, rows: np.ndarray, stopped: np.ndarray, gains: Gains) -> np.ndarray:
        """Reward each robot with the metres that it has gained in this step."""
        previous_m = self.distance_m
        self.distance_m = np.linalg.norm(truth.poses[:, :2] - truth.starts[:, :2], axis=1)
        for row in rows:
            self.distances_by_step_m[row].append(self.distance_m[row])
        return self.distance_m - previous_m

    def finished(self, truth: Truth, rows: np.ndarray) -> np.ndarray:
        """End the episode of each robot that is far enough away."""
        return self.distance_m >= FAR_ENOUGH_M

    def by_step(self, row: int, stopped: bool, path_m: np.ndarray) -> dict[str, np.ndarray]:
        """Report the distance at the start and after each step. The last value is the episode's metric."""
        return {"distance_from_start_m": np.array(self.distances_by_step_m[row])}


TASKS["leave"] = lambda config: Leave(batch_rows(config))
