"""A batch of Gymnasium environments, as `Environments`."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from exploration.envs.datasets.episodes import EpisodeSource
from exploration.envs.gym.making import Ending, Recipe
from exploration.envs.gym.spaces import named_arrays, native_actions
from exploration.envs.records import EpisodeResult, Step, Truth
from mapper.errors import InputError

_CLOSING_S = 30.0


class _InProcesses(AsyncVectorEnv):
    """Its processes ignore SIGTERM, so one that does not close when it is told to is killed."""

    def close_extras(self, timeout: float | None = None, terminate: bool = False) -> None:
        for pipe in filter(None, self.parent_pipes):
            with suppress(OSError):
                pipe.send(("close", None))
        deadline = time.monotonic() + _CLOSING_S
        for process in self.processes:
            process.join(max(deadline - time.monotonic(), 0))
            process.kill()
        for pipe in filter(None, self.parent_pipes):
            pipe.close()


class GymEnvironments:
    """Gymnasium's own resets are off: each episode gets its own seed, and a last observation is never a first one.

    There is a recipe for each of the `used` rows. `vector` is Gymnasium's batch of them.
    """

    def __init__(
        self, recipes: Sequence[Recipe], episodes: EpisodeSource, rows: int, used: np.ndarray, film_every: int = 0
    ) -> None:
        self._name, self._budget = recipes[0].spec.id, recipes[0].max_steps
        self._episodes, self._used, self._film_every = episodes, used, film_every
        self.vector: SyncVectorEnv | AsyncVectorEnv = (
            _InProcesses(recipes, context="spawn", autoreset_mode=AutoresetMode.DISABLED)
            if recipes[0].own_process
            else SyncVectorEnv(recipes, autoreset_mode=AutoresetMode.DISABLED)
        )
        self._truth, self._running, self._actions = Truth.blank(rows), np.zeros(rows, bool), np.zeros(rows)
        self._rewards: list[list[float]] = [[] for _ in range(rows)]

    def reset(self) -> Step:
        observation, nobody = self._begin(np.ones(len(self._used), bool)), np.zeros_like(self._running)
        now = (np.flatnonzero(self._running), observation, self._truth)
        return Step(*now, np.zeros(len(nobody)), nobody, nobody, observation, self._truth, {})

    def send(self, actions: np.ndarray) -> None:
        self._actions = native_actions(self.vector.single_action_space, actions[self._used])

    def receive(self) -> Step:
        seen, rewards, terminated, truncated, infos = self.vector.step(self._actions)
        observation = final_observation = self._observation(seen)
        if not np.isfinite(rewards).all():
            raise InputError(f"{self._name} gave a reward that is not a finite number.")
        outcome = [self._in_batch(one) * self._running for one in (rewards, terminated, truncated)]
        for own, reward in compress(zip(self._rewards, outcome[0].tolist()), self._running):
            own.append(reward)
        final_truth, results = self._truth, {}
        if "ending" in infos:
            endings = zip(self._used.tolist(), infos["ending"])
            results = {row: self._result(row, ending) for row, ending in endings if ending and self._running[row]}
            observation = self._begin(terminated | truncated)
        now = (np.flatnonzero(self._running), observation, self._truth)
        return Step(*now, outcome[0], outcome[1], outcome[2], final_observation, final_truth, results)

    def close(self) -> None:
        self.vector.close()

    def _begin(self, ended: np.ndarray) -> dict[str, np.ndarray]:
        """Those that get no episode go on unwatched, since a batch steps as one."""
        episodes, filmed = dict(self._truth.episodes), [False] * len(ended)
        seeds: list[int | None] = [None] * len(ended)
        for index in np.flatnonzero(ended).tolist():
            row = int(self._used[index])
            episode, self._rewards[row] = self._episodes.next_for(row), [0.0]
            self._running[row] = episode is not None
            if episode is not None:
                episodes[row], seeds[index] = episode, int(episode.rng("start").integers(2**31))
                filmed[index] = self._film_every > 0 and episode.number % self._film_every == 0
        self._truth = replace(self._truth, episodes=episodes)
        if self._film_every:
            self.vector.set_attr("film_next", filmed)
        return self._observation(self.vector.reset(seed=seeds, options={"reset_mask": ended})[0])

    def _observation(self, seen: Any) -> dict[str, np.ndarray]:
        arrays = named_arrays(self.vector.single_observation_space, seen)
        for name, array in arrays.items():
            if array.dtype.kind == "f" and not np.isfinite(array).all():
                raise InputError(f"{self._name} gave an observation ({name}) that is not all finite numbers.")
        return {name: self._in_batch(array) for name, array in arrays.items()}

    def _in_batch(self, array: np.ndarray) -> np.ndarray:
        if len(array) == len(self._running):
            return array
        whole = np.zeros((len(self._running), *array.shape[1:]), array.dtype)
        whole[self._used] = array
        return whole

    def _result(self, row: int, ending: Ending) -> EpisodeResult:
        returns = np.cumsum(self._rewards[row])
        success = {} if ending.success is None else {"success": float(ending.success)}
        metrics, poses = (
            {**success, "return": float(returns[-1]), "steps": len(returns) - 1.0},
            np.zeros((len(returns), 1, 3)),
        )
        return EpisodeResult(
            metrics,
            {"return": returns},
            poses,
            poses[..., 0],
            np.zeros((0, 0), bool),
            self._budget,
            ending.hint,
            ending.video,
        )
