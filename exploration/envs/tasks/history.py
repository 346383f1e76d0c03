"""The step-by-step history of running episodes, and the metrics that every task derives from it."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from exploration.envs.records import EpisodeResult, TrueTrajectory, Truth
from exploration.envs.tasks.coverage import FIRST_EXPLORED, FIRST_SEEN, OWN_EXPLORED, Coverage
from exploration.envs.tasks.stalls import stalled, task_done
from exploration.sim.layout import Layout
from exploration.sim.scene import CELL_M
from mapper.teams import team_of

# The columns of the history. All but the pose and the height are totals since the start of the episode.
_POSE = slice(0, 3)  # (x, y, yaw) in the grid frame
_OWN_EXPLORED_CELLS = 3  # explorable cells that the robot has seen
_FIRST_SEEN_CELLS = 4  # cells of any kind that it saw before any teammate
_FIRST_EXPLORED_CELLS = 5  # explorable cells that it saw before any teammate
_COLLISIONS = 6
_PATH_M = 7
_RETURN = 8
_HEIGHT_M = 9
_NUM_COLUMNS = 10


class EpisodeHistory:
    """The pose and the running totals of each robot of a batch, at every step of its current episode.

    Args:
        batch_size: The number of robots.
        team_size: The number of consecutive rows that share an episode.
        max_steps: The step budget of an episode.
        coverage: Counts the cells that the robots have seen. The caller updates it before each `begin` and `add_step`.

    Attributes:
        steps: [batch] number of steps taken in the current episode.
    """

    def __init__(self, batch_size: int, team_size: int, max_steps: int, coverage: Coverage) -> None:
        self._team_size = team_size
        self._max_steps = max_steps
        self._coverage = coverage
        self.steps = np.zeros(batch_size, np.int64)
        self._latest = np.zeros((batch_size, _NUM_COLUMNS))
        self._by_step = np.zeros((max_steps + 1, batch_size, _NUM_COLUMNS))

    def begin(self, truth: Truth, rows: np.ndarray) -> None:
        """Forget the last episodes of these rows, and record the starts of their new ones as step 0."""
        self.steps[rows] = 0
        self._latest[rows] = 0
        self._record(truth, rows)

    def add_step(self, truth: Truth, rows: np.ndarray, reward: np.ndarray) -> None:
        """Record a step of these rows, given the truth after it and its rewards [batch]."""
        self.steps[rows] += 1
        self._latest[:, _RETURN] += reward
        self._latest[:, _COLLISIONS] += truth.collided
        self._latest[:, _PATH_M] += truth.moved_m
        self._record(truth, rows)

    def path_m(self, row: int) -> np.ndarray:
        """Return [steps + 1] summed path lengths of the team whose first row this is."""
        return self._of_team(row).sum(axis=1)[:, _PATH_M]

    def result(self, row: int, layout: Layout, task_metrics: Mapping[str, np.ndarray]) -> EpisodeResult:
        """Return the outcome of an episode that has just ended.

        Args:
            row: The first row of the team.
            layout: The episode's scene.
            task_metrics: The objective's own metrics, as arrays [steps + 1].
        """
        history = self._of_team(row).copy()
        steps = self.steps[row]
        by_step = {**task_metrics, **self._shared_metrics(history, layout)}
        coverage = by_step["coverage"]
        poses = history[..., _POSE]
        is_done = task_done(by_step)

        metrics = {name: values[-1] for name, values in by_step.items()}
        # An episode that ends early keeps its last coverage for the rest of the budget.
        metrics["coverage_auc"] = (coverage.sum() + coverage[-1] * (self._max_steps - steps)) / (self._max_steps + 1)
        step_numbers = np.arange(len(coverage))
        metrics["steps_to_90"] = _first_value(step_numbers, coverage >= 0.9)
        metrics["steps_to_99"] = _first_value(step_numbers, coverage >= 0.99)
        metrics["path_to_90_m"] = _first_value(by_step["path_m"], coverage >= 0.9)
        metrics["path_to_99_m"] = _first_value(by_step["path_m"], coverage >= 0.99)
        metrics["steps"] = steps
        metrics["stalled"] = any(stalled(robot_poses, is_done) for robot_poses in poses.swapaxes(0, 1))

        collided = np.diff(history[..., _COLLISIONS], axis=0, prepend=0) > 0
        return EpisodeResult(
            metrics={name: float(value) for name, value in metrics.items()},
            by_step=by_step,
            budget=self._max_steps,
            trajectory=TrueTrajectory(
                poses=poses, collided=collided, seen=self._coverage.seen(row), heights_m=history[..., _HEIGHT_M]
            ),
        )

    def _record(self, truth: Truth, rows: np.ndarray) -> None:
        latest = self._latest
        latest[:, _POSE] = truth.poses
        latest[:, _HEIGHT_M] = truth.heights_m
        latest[:, _OWN_EXPLORED_CELLS] = self._coverage.counts[OWN_EXPLORED]
        latest[:, _FIRST_SEEN_CELLS] = self._coverage.counts[FIRST_SEEN]
        latest[:, _FIRST_EXPLORED_CELLS] = self._coverage.counts[FIRST_EXPLORED]
        self._by_step[self.steps[rows], rows] = latest[rows]

    def _of_team(self, row: int) -> np.ndarray:
        """Return a view [step, robot, column] of the episode so far, of the team whose first row this is."""
        return self._by_step[: self.steps[row] + 1, team_of(row, self._team_size)]

    def _shared_metrics(self, history: np.ndarray, layout: Layout) -> dict[str, np.ndarray]:
        """Return the metrics that all tasks have, at each step of a team's history [step, robot, column]."""
        team_totals = history.sum(axis=1)
        explored_cells = team_totals[:, _FIRST_EXPLORED_CELLS]
        coverage = explored_cells / layout.total_explorable_cells
        metrics = {
            "explored_m2": explored_cells * CELL_M**2,
            "area_seen_m2": team_totals[:, _FIRST_SEEN_CELLS] * CELL_M**2,
            "coverage": coverage,
            "coverage_auc": coverage.cumsum() / np.arange(1, len(coverage) + 1),
        }
        if self._team_size > 1:
            metrics["overlap"] = team_totals[:, _OWN_EXPLORED_CELLS] / layout.total_explorable_cells - coverage
            metrics["area_spread_m2"] = history[..., _OWN_EXPLORED_CELLS].std(axis=1) * CELL_M**2
        metrics["collisions"] = team_totals[:, _COLLISIONS]
        metrics["path_m"] = team_totals[:, _PATH_M]
        metrics["return"] = team_totals[:, _RETURN]
        return metrics


def _first_value(values: np.ndarray, reached: np.ndarray) -> float:
    """Return the value at the first step at which `reached` is true, or NaN if there is none."""
    return float(values[reached.argmax()]) if reached.any() else np.nan
