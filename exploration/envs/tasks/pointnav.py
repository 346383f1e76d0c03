"""The PointNav task: reaching a point that is given relative to the start."""

from __future__ import annotations

import logging

import numpy as np

from exploration.envs.capabilities import GoalKind, TaskNeeds
from exploration.envs.datasets.episodes import Episode
from exploration.envs.objectives import Gains, Objective, listed_pose
from exploration.envs.records import Start, Truth
from exploration.envs.tasks.navigation_metrics import navigation_metrics
from exploration.envs.tasks.routes import draw_route
from exploration.sim.layout import Layout
from exploration.sim.motion.geodesic import DistanceField
from exploration.sim.motion.surface_geodesic import SurfaceField
from mapper.errors import InputError
from mapper.frames import into_frame

logger = logging.getLogger(__name__)

#: The distance field of a goal is computed this far beyond the start at first, and further if the robot strays.
_FIELD_MARGIN_M = 1.5


class PointNav(Objective):
    """Stop near a goal point. The reward and the metrics are those of Habitat's PointNav.

    The reward of a step is the decrease in geodesic distance to the goal in metres, plus the two rewards below.

    Args:
        rows: The number of robots in the batch.
        success_m: A stop at less than this geodesic distance from the goal is a success.
        success_reward: The reward for a success.
        slack_reward: The reward for every step. A negative one favours short episodes.
    """

    needs = TaskNeeds(goal=GoalKind.POINT)
    default_steps = 500

    def __init__(
        self, rows: int, success_m: float = 0.2, success_reward: float = 2.5, slack_reward: float = -0.01
    ) -> None:
        self._success_m = success_m
        self._success_reward = success_reward
        self._slack_reward = slack_reward
        #: [batch, (x, y)] in the episode frame.
        self._goals = np.zeros((rows, 2))
        self._goal_elevations_m = np.zeros(rows)
        # The geodesic distance to the goal: at the start, now, and at every step so far.
        self._start_to_goal_m = np.zeros(rows)
        self._to_goal_m = np.zeros(rows)
        self._to_goal_by_step_m: dict[int, list[float]] = {}
        #: The distances to the goal from everywhere, for the rows in which the backend does not measure them.
        self._fields: dict[int, DistanceField | SurfaceField] = {}

    def place(self, row: int, episode: Episode, layout: Layout) -> Start:
        """Return the start and the goal that the episode's file lists, or else draw them at random."""
        if episode.listed and episode.listed.goal:
            goal = into_frame(layout.scene.origin, np.array(episode.listed.goal[:2]))
            return Start(listed_pose(episode.listed, layout), goal)
        route = draw_route(episode, layout)
        self._start_to_goal_m[row] = route.length_m
        return route.start

    def begin(self, truth: Truth, rows: np.ndarray) -> None:
        """Measure the distance from each new start to its goal, and raise an InputError if there is no path."""
        for row in rows:
            episode = truth.episodes[row]
            layout = truth.layouts[row]
            self._goals[row] = into_frame(truth.starts[row], truth.goals[row])
            self._goal_elevations_m[row] = np.nan_to_num(truth.goal_heights_m[row] - truth.start_heights_m[row])
            self._fields.pop(row, None)
            if truth.to_goal_m[row] == np.inf:
                logger.warning("%s: the backend finds no way to a goal, so ours is measured.", episode.scene.path)
            if not np.isfinite(truth.to_goal_m[row]) and layout.region is not None:
                self._fields[row] = SurfaceField(layout.region, np.append(truth.goals[row], truth.goal_heights_m[row]))
            elif not np.isfinite(truth.to_goal_m[row]):
                reach_m = float(self._start_to_goal_m[row]) + _FIELD_MARGIN_M
                self._fields[row] = DistanceField(layout, truth.goals[row], reach_m)

            distance_m = self._measure_to_goal_m(truth, row)
            if distance_m == np.inf:
                raise InputError(
                    f"{episode.scene.path}: a robot of radius {layout.radius_m} m cannot reach the goal of "
                    f"episode {episode.listed.id if episode.listed else episode.number}."
                )
            self._start_to_goal_m[row] = distance_m
            self._to_goal_m[row] = distance_m
            self._to_goal_by_step_m[row] = [float(distance_m)]

    def observe(self) -> dict[str, np.ndarray]:
        """Return "goal": [batch, (x, y)] in the episode frame, and "goal_elevation_m": [batch] z in that frame."""
        return {"goal": self._goals.copy(), "goal_elevation_m": self._goal_elevations_m.copy()}

    def rewards(self, truth: Truth, rows: np.ndarray, stopped: np.ndarray, gains: Gains) -> np.ndarray:
        """Return [batch] rewards for progress towards the goal, and for stopping there."""
        previous_m = self._to_goal_m.copy()
        for row in rows:
            distance_m = self._measure_to_goal_m(truth, row)
            # A robot can squeeze into a gap that no cell's centre fits. It then counts as far away as it last was.
            if distance_m < np.inf:
                self._to_goal_m[row] = distance_m
            self._to_goal_by_step_m[row].append(float(self._to_goal_m[row]))
        progress_m = previous_m - self._to_goal_m
        succeeded = stopped & (self._to_goal_m < self._success_m)
        return progress_m + self._slack_reward + np.where(succeeded, self._success_reward, 0.0)

    def by_step(self, row: int, stopped: bool, path_m: np.ndarray) -> dict[str, np.ndarray]:
        """Return the navigation metrics at each step of the episode that has just ended."""
        succeeded = stopped and self._to_goal_m[row] < self._success_m
        return navigation_metrics(np.array(self._to_goal_by_step_m[row]), succeeded, path_m)

    def _measure_to_goal_m(self, truth: Truth, row: int) -> float:
        """Return the geodesic distance from the robot to its goal, which is infinite if there is no path."""
        if row in self._fields:
            return self._fields[row].at(truth.position(row))
        return truth.to_goal_m[row]
