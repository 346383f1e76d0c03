"""Episodes on a backend: their budget, their restarts, and the metrics that all objectives share."""

from __future__ import annotations

import logging

import numpy as np

from exploration.envs.datasets.episodes import Episode, EpisodeSource
from exploration.envs.datasets.layouts import SKIP_ADVICE
from exploration.envs.objectives import Gains, Objective
from exploration.envs.records import Backend, EpisodeResult, Step
from exploration.envs.tasks.coverage import Coverage, View
from exploration.envs.tasks.stalls import stalled
from exploration.sim.scene import CELL_M
from mapper.errors import InputError
from mapper.robot import STOP
from mapper.teams import team_of, team_sums

logger = logging.getLogger(__name__)

_MOST_SKIPS_IN_A_ROW = 1000


class Task:
    """Runs `episodes` on a backend's rows until there are none left. Stopping ends one; the budget cuts it short.

    A team's episode ends when all its robots stop at once. Until then, one that stops waits for a step.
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
        """Only the rows in `used` get episodes, so two tasks can each fill their half of one batch.

        With `skip_unreachable`, a listed episode in which the backend finds no way to the goal gives way to the next.
        """
        self._skip_unreachable = skip_unreachable
        self._scenes_with_skips: set[str] = set()
        rows, self._team_size = len(backend.truth.poses), backend.truth.team_size
        self._used = np.arange(rows) if used is None else used
        self._backend, self._episodes, self._max_steps = backend, episodes, max_steps
        self._objective, self._coverage = objective, Coverage(rows, view, self._team_size)
        self._running, self._actions = np.zeros(rows, bool), np.zeros(rows, np.int64)
        self._steps, self._collisions = np.zeros((2, rows), np.int64)
        self._path_m, self._returns = np.zeros((2, rows))
        self._history = np.zeros((max_steps + 1, rows, 9))

    def reset(self) -> Step:
        rows = self._begin(self._used)
        observation, truth, nobody = self._observe(rows), self._backend.truth, np.zeros_like(self._running)
        return Step(rows, observation, truth, np.zeros(len(nobody)), nobody, nobody, observation, truth, {})

    def send(self, actions: np.ndarray) -> None:
        self._actions = actions

    def receive(self) -> Step:
        rows = np.flatnonzero(self._running)
        self._backend.move(self._actions, rows)
        observation = final_observation = self._observe(rows)
        final_truth, seen_before = self._backend.truth, self._coverage.counts[::2].copy()
        self._coverage.look(final_truth.poses, rows[~final_truth.away[rows]])
        terminated = self._running & (team_sums(self._stopping, self._team_size) == self._team_size)
        gains = Gains(*(self._coverage.counts[::2] - seen_before) * CELL_M**2)
        reward = self._objective.rewards(final_truth, rows, terminated, gains) * self._running
        self._steps[rows] += 1
        self._returns += reward
        self._collisions += final_truth.collided
        self._path_m += final_truth.moved_m
        self._remember(rows)

        truncated = self._running & ~terminated & (self._steps >= self._max_steps)
        ended = np.flatnonzero(terminated | truncated)
        results = {row: self._result(row) for row in final_truth.leaders(ended)}
        if len(ended):
            begun = self._begin(ended)
            observation = self._observe(begun)
            going_on = np.setdiff1d(rows, ended)
            for name, array in observation.items():
                array[going_on] = final_observation[name][going_on]
        now = (np.flatnonzero(self._running), observation, self._backend.truth)
        seen_m2 = team_sums(seen_before[1], self._team_size) * CELL_M**2
        return Step(*now, reward, terminated, truncated, final_observation, final_truth, results, seen_m2)

    def close(self) -> None:
        self._backend.close()

    @property
    def _stopping(self) -> np.ndarray:
        return self._actions == STOP if self._actions.ndim == 1 else self._actions[:, 2] > 0

    def _observe(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        observation = {**self._backend.observe(rows), **self._objective.observe()}
        for name in observation.keys() & {"odometry", "goal"}:
            for row in rows[~np.isfinite(observation[name][rows]).all(axis=1)]:
                scene = self._backend.truth.episodes[row].scene.path
                raise InputError(f"{scene}: environment {row} gave the {name} {observation[name][row].tolist()}.")
        return observation

    def _begin(self, rows: np.ndarray) -> np.ndarray:
        """Give these rows their next episodes. Returns those that got one."""
        begun = self._place_robots(rows)
        self._running[rows], self._running[begun] = False, True
        for row in begun:
            self._coverage.begin(row, self._backend.truth.layouts[row])
        self._objective.begin(self._backend.truth, begun)
        self._coverage.look(self._backend.truth.poses, begun[~self._backend.truth.away[begun]])
        self._steps[begun] = self._collisions[begun] = self._path_m[begun] = self._returns[begun] = 0
        self._remember(begun)
        return begun

    def _place_robots(self, rows: np.ndarray) -> np.ndarray:
        """Start the backend on these rows' next episodes that can be done. Returns the rows that got one."""
        placed: list[int] = []
        leaders = self._backend.truth.leaders(rows)
        for _ in range(_MOST_SKIPS_IN_A_ROW):
            by_team = {row: episode for row in leaders if (episode := self._episodes.next_for(row))}
            episodes = {row + robot: episode for row, episode in by_team.items() for robot in range(self._team_size)}
            self._backend.begin(episodes, self._objective.place)
            to_goal_m = self._backend.truth.to_goal_m
            leaders = [row for row, episode in by_team.items() if episode.listed and to_goal_m[row] == np.inf]
            placed += [row for row in episodes if row - row % self._team_size not in leaders]
            if not leaders:
                return np.array(sorted(placed), np.int64)
            for row in leaders:
                self._skip_or_refuse(by_team[row])
        raise InputError(
            f"{by_team[leaders[0]].scene.path}: the robot could not reach the goal of {_MOST_SKIPS_IN_A_ROW:,} "
            "episodes in a row. Check that ROBOT.RADIUS_M and ROBOT.HEIGHT_M are those that the episodes were made for."
        )

    def _skip_or_refuse(self, episode: Episode) -> None:
        assert episode.listed is not None
        fault = f"{episode.scene.path}: the robot cannot reach the goal of episode {episode.listed.id}."
        if not self._skip_unreachable:
            raise InputError(f"{fault} There may be more such episodes. {SKIP_ADVICE}")
        if episode.scene.path not in self._scenes_with_skips:
            self._scenes_with_skips.add(episode.scene.path)
            logger.warning("%s It is left out, as are any others like it in this scene.", fault)

    def _remember(self, rows: np.ndarray) -> None:
        totals = (*self._coverage.counts[1:], self._collisions, self._path_m)
        now = np.column_stack([self._backend.truth.poses, *totals, self._returns])
        self._history[self._steps[rows], rows] = now[rows]

    def _result(self, row: int) -> EpisodeResult:
        steps, layout = self._steps[row], self._backend.truth.layouts[row]
        history = self._history[: steps + 1, team_of(row, self._team_size)].copy()
        poses, own_cells, collided = history[..., :3], history[..., 3], np.diff(history[..., 6], axis=0, prepend=0) > 0
        each_explored, seen, explored, collisions, path_m, returns = history[..., 3:].sum(axis=1).T
        coverage, of_a_team = explored / layout.explorable_cells, {}
        if self._team_size > 1:
            of_a_team["overlap"] = each_explored / layout.explorable_cells - coverage
            of_a_team["area_spread_m2"] = own_cells.std(axis=1) * CELL_M**2
        by_step = {
            **self._objective.by_step(row, self._stopping[row], path_m),
            "explored_m2": explored * CELL_M**2,
            "area_seen_m2": seen * CELL_M**2,
            "coverage": coverage,
            "coverage_auc": coverage.cumsum() / np.arange(1, steps + 2),
            **of_a_team,
            "collisions": collisions,
            "path_m": path_m,
            "return": returns,
        }
        metrics = {
            **{name: values[-1] for name, values in by_step.items()},
            "coverage_auc": (coverage.sum() + coverage[-1] * (self._max_steps - steps)) / (self._max_steps + 1),
            "steps_to_90": _first_step(coverage >= 0.9),
            "steps_to_99": _first_step(coverage >= 0.99),
            "steps": steps,
            "stalled": any(stalled(own, by_step.get("success", coverage >= 0.99) > 0) for own in poses.swapaxes(0, 1)),
        }
        plain = {name: float(value) for name, value in metrics.items()}
        return EpisodeResult(plain, by_step, poses, collided, self._coverage.seen(row), self._max_steps)


def _first_step(reached: np.ndarray) -> float:
    return float(reached.argmax()) if reached.any() else np.nan
