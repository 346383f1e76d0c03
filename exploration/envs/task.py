"""Episodes on a backend: their budget, their restarts, and the metrics that all objectives share."""

from __future__ import annotations

import numpy as np

from exploration.envs.coverage import Coverage, View
from exploration.envs.episodes import EpisodeSource
from exploration.envs.objectives import Gains, Objective
from exploration.envs.records import Backend, EpisodeResult, Step
from exploration.envs.stalls import stalled
from exploration.sim.scene import CELL_M
from mapper.errors import InputError
from mapper.teams import team_of, team_sums
from policies.robot import STOP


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
    ) -> None:
        """Only the rows in `used` get episodes, so two tasks can each fill their half of one batch."""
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
        by_team = {row: one for row in self._backend.truth.leaders(rows) if (one := self._episodes.next_for(row))}
        episodes = {row + robot: one for row, one in by_team.items() for robot in range(self._team_size)}
        begun = np.array(list(episodes), np.int64)
        self._running[rows], self._running[begun] = False, True
        self._backend.begin(episodes, self._objective.place)
        for row in begun:
            self._coverage.begin(row, self._backend.truth.layouts[row])
        self._objective.begin(self._backend.truth, begun)
        self._coverage.look(self._backend.truth.poses, begun[~self._backend.truth.away[begun]])
        self._steps[begun] = self._collisions[begun] = self._path_m[begun] = self._returns[begun] = 0
        self._remember(begun)
        return begun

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
