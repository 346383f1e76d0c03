"""The PointNav task: reaching a point that is given relative to the start."""

from __future__ import annotations

import logging
from typing import NamedTuple

import numpy as np

from exploration.envs.capabilities import GoalKind, TaskNeeds
from exploration.envs.datasets.episodes import Episode
from exploration.envs.objectives import Gains, Objective, listed_pose
from exploration.envs.records import Start, Truth
from exploration.envs.tasks.navigation_metrics import navigation_metrics
from exploration.sim.layout import Layout
from exploration.sim.motion.geodesic import DistanceField
from exploration.sim.scene import CELL_M
from mapper.errors import InputError
from mapper.frames import into_frame

logger = logging.getLogger(__name__)

#: The geodesic distance from the start to a goal that is drawn at random lies between these.
MIN_GOAL_DISTANCE_M = 1.0
MAX_GOAL_DISTANCE_M = 10.0
#: It is also at least this many times the straight distance, so that driving straight at the goal does not do.
MIN_DETOUR_RATIO = 1.1
_STARTS_TRIED = 30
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
        # The geodesic distance to the goal: at the start, now, and at every step so far.
        self._start_to_goal_m = np.zeros(rows)
        self._to_goal_m = np.zeros(rows)
        self._to_goal_by_step_m: dict[int, list[float]] = {}
        #: The distances to the goal from everywhere, for the rows in which the backend does not measure them.
        self._fields: dict[int, DistanceField] = {}

    def place(self, row: int, episode: Episode, layout: Layout) -> Start:
        """Return the start and the goal that the episode's file lists, or else draw them at random."""
        if episode.listed and episode.listed.goal:
            goal = into_frame(layout.scene.origin, np.array(episode.listed.goal[:2]))
            return Start(listed_pose(episode.listed, layout), goal)
        route = _draw_route(episode, layout)
        self._start_to_goal_m[row] = route.length_m
        return Start(route.start, route.goal)

    def begin(self, truth: Truth, rows: np.ndarray) -> None:
        """Measure the distance from each new start to its goal, and raise an InputError if there is no path."""
        for row in rows:
            episode = truth.episodes[row]
            layout = truth.layouts[row]
            self._goals[row] = into_frame(truth.starts[row], truth.goals[row])
            self._fields.pop(row, None)
            if truth.to_goal_m[row] == np.inf:
                logger.warning("%s: the backend finds no way to a goal, so ours is measured.", episode.scene.path)
            if not np.isfinite(truth.to_goal_m[row]):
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
        """Return "goal": [batch, (x, y)] in metres, in the episode frame."""
        return {"goal": self._goals.copy()}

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
            return self._fields[row].at(truth.poses[row])
        return truth.to_goal_m[row]


class _Route(NamedTuple):
    """A start pose and a goal point in the grid frame, and the geodesic distance between them."""

    start: np.ndarray
    goal: np.ndarray
    length_m: float


def _draw_route(episode: Episode, layout: Layout) -> _Route:
    """Draw a start and a goal that needs a detour. In a scene that has no such pair, the goal is in plain view."""
    rng = episode.rng("start")
    straight_route = None
    for _ in range(_STARTS_TRIED):
        start = layout.random_pose(rng)
        field = DistanceField(layout, start, MAX_GOAL_DISTANCE_M)
        x_m, y_m = _cell_centres_m(field)
        is_in_range = (field.metres >= MIN_GOAL_DISTANCE_M) & (field.metres <= MAX_GOAL_DISTANCE_M)
        straight_squared = ((x_m - start[0]) ** 2) + ((y_m - start[1]) ** 2)[:, None]
        needs_detour = is_in_range & (field.metres**2 >= MIN_DETOUR_RATIO**2 * straight_squared)
        if needs_detour.any():
            return _draw_goal(start, field, needs_detour, rng)
        if straight_route is None and is_in_range.any():
            straight_route = _draw_goal(start, field, is_in_range, rng)

    if straight_route is None:
        raise InputError(
            f"{episode.scene.path}: too small for PointNav, whose goals are {MIN_GOAL_DISTANCE_M} m away or more."
        )
    logger.warning("%s: found no goal that needs a detour, so one in plain view is used.", episode.scene.path)
    return straight_route


def _draw_goal(start: np.ndarray, field: DistanceField, allowed: np.ndarray, rng: np.random.Generator) -> _Route:
    """Return the route to a random cell out of `allowed`, a mask [y, x] over the start's distance field."""
    x_m, y_m = _cell_centres_m(field)
    row, column = divmod(rng.choice(np.flatnonzero(allowed)), len(x_m))
    return _Route(start=start, goal=np.array([x_m[column], y_m[row]]), length_m=field.metres[row, column])


def _cell_centres_m(field: DistanceField) -> tuple[np.ndarray, np.ndarray]:
    """Return the x of each column of a distance field and the y of each row, in the grid frame."""
    first_x, first_y = field.corner
    height, width = field.metres.shape
    return (first_x + 0.5 + np.arange(width)) * CELL_M, (first_y + 0.5 + np.arange(height)) * CELL_M
