"""Running an objective's episodes on a backend: starting them, stepping them, and ending them."""

from __future__ import annotations

import logging
from functools import partial

import numpy as np

from exploration.envs.datasets.episodes import Episode, EpisodeSource
from exploration.envs.datasets.layouts import SKIP_ADVICE, STAIRS_ADVICE
from exploration.envs.objective_checks import (
    checked_finished,
    checked_metrics,
    checked_observation,
    checked_rewards,
    checked_start,
)
from exploration.envs.objectives import Gains, Objective
from exploration.envs.records import STOP_FLAG, Backend, EpisodeResult, Step, StepTruth, Truth
from exploration.envs.tasks.coverage import FIRST_SEEN, OWN_SEEN, Coverage, View
from exploration.envs.tasks.history import EpisodeHistory
from exploration.sim.scene import CELL_M
from mapper.errors import InputError
from mapper.robot import STOP
from mapper.teams import team_sums

logger = logging.getLogger(__name__)

_MAX_SKIPS_IN_A_ROW = 1000


class Task:
    """A batch of `Environments` that runs episodes until there are none left.

    An episode is terminated by the stop action or by `Objective.finished`, and truncated by the step budget. A team
    stops when all its robots do so in the same step. Until then, a robot that stops just waits for that step.

    Args:
        backend: Simulates the robots.
        objective: Chooses the starts, and gives the rewards and the task's own metrics.
        episodes: Gives the episodes to run.
        max_steps: The step budget of an episode.
        view: What counts as seen, for the coverage metrics that every task has.
        used: The indices of the rows that get episodes, or None for all. Two tasks can thus each fill half a batch.
        skip_unreachable: Whether a listed episode in which the backend finds no path to the goal is left out. If not,
            it raises an InputError.
    """

    def __init__(
        self,
        backend: Backend,
        objective: Objective,
        episodes: EpisodeSource,
        max_steps: int,
        view: View,
        used: np.ndarray | None = None,
        skip_unreachable: bool = False,
    ) -> None:
        self._backend = backend
        self._objective = objective
        self._episodes = episodes
        self._max_steps = max_steps
        self._skip_unreachable = skip_unreachable
        self._scenes_with_skips: set[str] = set()

        batch_size = len(backend.truth.poses)
        self._team_size = backend.truth.team_size
        self._used = np.arange(batch_size) if used is None else used
        self._running = np.zeros(batch_size, bool)
        self._running_rows = np.flatnonzero(self._running)
        self._actions = np.zeros(batch_size, np.int64)
        self._coverage = Coverage(batch_size, view, self._team_size)
        self._history = EpisodeHistory(batch_size, self._team_size, max_steps, self._coverage)

    def reset(self) -> Step:
        """Start an episode in every row for which there is one, and return the first observations."""
        rows = self._begin_episodes(self._used)
        observation = self._observe(rows)
        truth = self._backend.truth
        return Step.first(len(self._running), rows, truth.episodes, observation, truth)

    def send(self, actions: np.ndarray) -> None:
        """Keep the actions for `receive`. They are as `Backend.move` takes them."""
        self._actions = actions

    def receive(self) -> Step:
        """Move the robots, reward them, and start new episodes in place of those that end."""
        rows = self._running_rows
        self._backend.move(self._actions, rows)
        final_observation = self._observe(rows)
        final_truth = self._backend.truth

        team_seen_m2 = team_sums(self._coverage.counts[FIRST_SEEN], self._team_size) * CELL_M**2
        gains = self._update_coverage(final_truth, rows)
        stopped = self._running & (team_sums(self._chose_stop(), self._team_size) == self._team_size)
        reward = checked_rewards(self._objective, final_truth, rows, stopped, gains) * self._running
        self._history.add_step(final_truth, rows, reward)

        terminated = self._terminated(final_truth, rows, stopped)
        truncated = self._running & ~terminated & (self._history.steps >= self._max_steps)
        ended_rows = np.flatnonzero(terminated | truncated)
        results = {row: self._result(row) for row in final_truth.leaders(ended_rows)}
        observation = self._restart(ended_rows, rows, final_observation) if results else final_observation
        truth = self._backend.truth
        return Step(
            rows=self._running_rows,
            episodes=truth.episodes,
            observation=observation,
            final_observation=final_observation,
            reward=reward,
            terminated=terminated,
            truncated=truncated,
            results=results,
            ground_truth=StepTruth(current=truth, final=final_truth),
            seen_m2=team_seen_m2,
        )

    def close(self) -> None:
        """Close the backend."""
        self._backend.close()

    def _chose_stop(self) -> np.ndarray:
        """Return [batch] whether the last action was to stop."""
        if self._actions.ndim == 1:
            return self._actions == STOP
        return self._actions[:, STOP_FLAG] > 0

    def _terminated(self, truth: Truth, rows: np.ndarray, stopped: np.ndarray) -> np.ndarray:
        """Return [batch] whether the team has stopped, or the objective has ended the episode of one of its robots."""
        finished = checked_finished(self._objective, truth, rows)
        if finished is None:
            return stopped
        return stopped | (self._running & (team_sums(finished, self._team_size) > 0))

    def _observe(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Return the backend's observation with the objective's additions. Poses and goals must be finite."""
        observation = {**self._backend.observe(rows), **checked_observation(self._objective, len(self._running))}
        for name in observation.keys() & {"odometry", "goal"}:
            is_finite = np.isfinite(observation[name][rows])
            if np.count_nonzero(is_finite) < is_finite.size:
                row = rows[is_finite.all(axis=1).argmin()]
                scene = self._backend.truth.episodes[row].scene.path
                message = f"{scene}: environment {row} gave the {name} {observation[name][row].tolist()}."
                if name == "goal":
                    message += (
                        f" Check that {type(self._objective).__name__}.place returns Start(pose, goal). Without a "
                        "goal there, `truth.goals` is NaN."
                    )
                raise InputError(message)
        return observation

    def _update_coverage(self, truth: Truth, rows: np.ndarray) -> Gains:
        """Mark what these robots see, and return the areas that are new."""
        cells_before = self._coverage.counts.copy()
        self._coverage.follow_floors(truth.layouts, rows)
        self._coverage.look(truth.poses, rows[~truth.away[rows]])
        gained_m2 = (self._coverage.counts - cells_before) * CELL_M**2
        return Gains(own_m2=gained_m2[OWN_SEEN], first_m2=gained_m2[FIRST_SEEN])

    def _result(self, row: int) -> EpisodeResult:
        """Return the outcome of the episode that has just ended for the team whose first row this is."""
        task_metrics = checked_metrics(self._objective, row, self._chose_stop()[row], self._history.path_m(row))
        return self._history.result(row, self._backend.truth.layouts[row], task_metrics)

    def _restart(
        self, ended_rows: np.ndarray, moved_rows: np.ndarray, final_observation: dict[str, np.ndarray]
    ) -> dict[str, np.ndarray]:
        """Start new episodes in `ended_rows`, and return the observation on which the whole batch acts next."""
        observation = self._observe(self._begin_episodes(ended_rows))
        continuing_rows = np.setdiff1d(moved_rows, ended_rows)
        for name, array in observation.items():
            array[continuing_rows] = final_observation[name][continuing_rows]
        return observation

    def _begin_episodes(self, rows: np.ndarray) -> np.ndarray:
        """Give these rows their next episodes, and return the rows that got one."""
        begun = self._place_robots(rows)
        self._running[rows] = False
        self._running[begun] = True
        self._running_rows = np.flatnonzero(self._running)
        truth = self._backend.truth
        for row in begun:
            self._coverage.begin(row, truth.layouts[row])
        self._objective.begin(truth, begun)
        self._update_coverage(truth, begun)
        self._history.begin(truth, begun)
        return begun

    def _place_robots(self, rows: np.ndarray) -> np.ndarray:
        """Start the backend on these rows' next episodes that can be done, and return the rows that got one."""
        placed_rows: list[int] = []
        waiting_leaders = self._backend.truth.leaders(rows)
        for _ in range(_MAX_SKIPS_IN_A_ROW):
            episodes = self._next_episodes(waiting_leaders)
            self._backend.begin(episodes, partial(checked_start, self._objective))
            waiting_leaders = [row for row in waiting_leaders if row in episodes and self._is_unreachable(row)]
            placed_rows += [row for row in episodes if row - row % self._team_size not in waiting_leaders]
            if not waiting_leaders:
                return np.array(sorted(placed_rows), np.int64)
            for row in waiting_leaders:
                self._skip_or_refuse(episodes[row])
        scene = episodes[waiting_leaders[0]].scene.path
        raise InputError(
            f"{scene}: the robot could not reach the goal of {_MAX_SKIPS_IN_A_ROW:,} episodes in a row. Check that "
            "ROBOT.RADIUS_M and ROBOT.HEIGHT_M are those that the episodes were made for."
        )

    def _next_episodes(self, leaders: list[int]) -> dict[int, Episode]:
        """Return the next episode of every row of these teams, for as many teams as there are episodes."""
        episodes = {}
        for leader in leaders:
            episode = self._episodes.next_for(leader)
            if episode is not None:
                for robot in range(self._team_size):
                    episodes[leader + robot] = episode
        return episodes

    def _is_unreachable(self, row: int) -> bool:
        """Return whether the row's episode is from a file, and the backend finds no path to its goal."""
        truth = self._backend.truth
        return truth.episodes[row].listed is not None and truth.to_goal_m[row] == np.inf

    def _skip_or_refuse(self, episode: Episode) -> None:
        """Raise an InputError for an unreachable goal or, if such episodes are skipped, warn once for each scene."""
        assert episode.listed is not None
        problem = f"{episode.scene.path}: the robot cannot reach the goal of episode {episode.listed.id}."
        if not self._skip_unreachable:
            advice = "" if episode.scene.mesh.stairs else f" {STAIRS_ADVICE}"
            raise InputError(f"{problem}{advice} There may be more such episodes. {SKIP_ADVICE}")
        if episode.scene.path not in self._scenes_with_skips:
            self._scenes_with_skips.add(episode.scene.path)
            logger.warning("%s It is left out, as are any others like it in this scene.", problem)
