"""A batch of Gymnasium environments, behind the interface that the rollout loop uses."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from exploration.envs.datasets.episodes import Episode, EpisodeSource
from exploration.envs.gym.making import EnvFactory, EpisodeEnd
from exploration.envs.gym.spaces import named_arrays, native_actions
from exploration.envs.records import EpisodeResult, Step
from mapper.errors import InputError

_CLOSE_TIMEOUT_S = 30.0
_SEED_LIMIT = 2**31


class _SubprocessVectorEnv(AsyncVectorEnv):
    """Gymnasium's batch of processes, for processes that ignore SIGTERM."""

    def close_extras(self, timeout: float | None = None, terminate: bool = False) -> None:
        """Ask every process to close, and kill those that have not done so in time."""
        pipes = [pipe for pipe in self.parent_pipes if pipe is not None]
        for pipe in pipes:
            with suppress(OSError):
                pipe.send(("close", None))
        deadline = time.monotonic() + _CLOSE_TIMEOUT_S
        for process in self.processes:
            process.join(max(deadline - time.monotonic(), 0))
            process.kill()
        for pipe in pipes:
            pipe.close()


class GymEnvironments:
    """Gymnasium environments as `Environments`. Their steps have no ground truth, and their results no trajectory.

    Gymnasium's automatic resets are off, so that each episode gets a seed of its own and its last observation is not
    replaced by the first of the next.

    Args:
        factories: Make one environment for each of the `used` rows.
        episodes: Gives the episodes, from which the seeds are drawn.
        batch_size: The number of rows in the arrays that are sent and received.
        used: The indices of the rows that have an environment.
        video_every: Episodes whose number is a multiple of this are filmed. With 0, none are.

    Attributes:
        vector: Gymnasium's own batch of the environments.
    """

    def __init__(
        self,
        factories: Sequence[EnvFactory],
        episodes: EpisodeSource,
        batch_size: int,
        used: np.ndarray,
        video_every: int = 0,
    ) -> None:
        self.vector: SyncVectorEnv | AsyncVectorEnv
        if factories[0].in_subprocess:
            self.vector = _SubprocessVectorEnv(factories, context="spawn", autoreset_mode=AutoresetMode.DISABLED)
        else:
            self.vector = SyncVectorEnv(factories, autoreset_mode=AutoresetMode.DISABLED)
        self._env_id = factories[0].spec.id
        self._max_steps = factories[0].max_steps
        self._source = episodes
        self._batch_size = batch_size
        self._used = used
        self._video_every = video_every
        self._episodes: dict[int, Episode] = {}
        self._running = np.zeros(batch_size, bool)
        self._actions = np.zeros(batch_size)
        #: For each row, the rewards of its episode so far, after a 0 for the start.
        self._rewards: list[list[float]] = [[] for _ in range(batch_size)]

    def reset(self) -> Step:
        """Start an episode in every environment, and return the first observations."""
        observation = self._begin_episodes(np.ones(len(self._used), bool))
        return Step.first(self._batch_size, np.flatnonzero(self._running), self._episodes, observation)

    def send(self, actions: np.ndarray) -> None:
        """Keep the actions [batch, ...] for `receive`."""
        self._actions = native_actions(self.vector.single_action_space, actions[self._used])

    def receive(self) -> Step:
        """Step every environment, and reset those whose episodes end."""
        env_observations, env_rewards, env_terminated, env_truncated, infos = self.vector.step(self._actions)
        final_observation = self._batch_observation(env_observations)
        if not np.isfinite(env_rewards).all():
            raise InputError(f"{self._env_id} gave a reward that is not a finite number.")
        reward = np.where(self._running, self._in_batch(env_rewards), 0.0)
        terminated = self._in_batch(env_terminated) & self._running
        truncated = self._in_batch(env_truncated) & self._running
        for history, row_reward in zip(self._rewards, reward.tolist()):
            history.append(row_reward)

        observation = final_observation
        results = {}
        if "ending" in infos:
            for row, ending in zip(self._used.tolist(), infos["ending"]):
                if ending and self._running[row]:
                    results[row] = self._result(row, ending)
            observation = self._begin_episodes(env_terminated | env_truncated)
        return Step(
            rows=np.flatnonzero(self._running),
            episodes=self._episodes,
            observation=observation,
            final_observation=final_observation,
            reward=reward,
            terminated=terminated,
            truncated=truncated,
            results=results,
        )

    def close(self) -> None:
        """Close the environments, and end their processes."""
        self.vector.close()

    def _begin_episodes(self, reset_mask: np.ndarray) -> dict[str, np.ndarray]:
        """Reset the environments in `reset_mask` [environment], and return the observation of the whole batch.

        An environment for which there is no episode left is reset too and goes on unwatched, since all step as one.
        """
        self._episodes = dict(self._episodes)  # Earlier steps keep the old dict.
        seeds: list[int | None] = [None] * len(reset_mask)
        filmed = [False] * len(reset_mask)
        for index in np.flatnonzero(reset_mask).tolist():
            row = int(self._used[index])
            episode = self._source.next_for(row)
            self._rewards[row] = [0.0]
            self._running[row] = episode is not None
            if episode is not None:
                self._episodes[row] = episode
                seeds[index] = int(episode.rng("start").integers(_SEED_LIMIT))
                filmed[index] = self._video_every > 0 and episode.number % self._video_every == 0
        if self._video_every:
            self.vector.set_attr("film_next", filmed)
        env_observations, _ = self.vector.reset(seed=seeds, options={"reset_mask": reset_mask})
        return self._batch_observation(env_observations)

    def _batch_observation(self, env_observations: Any) -> dict[str, np.ndarray]:
        """Return Gymnasium's batched observation as arrays [batch, ...] by name, checked to be finite."""
        arrays = named_arrays(self.vector.single_observation_space, env_observations)
        for name, array in arrays.items():
            if array.dtype.kind == "f" and not np.isfinite(array).all():
                raise InputError(f"{self._env_id} gave an observation ({name}) that is not all finite numbers.")
        return {name: self._in_batch(array) for name, array in arrays.items()}

    def _in_batch(self, array: np.ndarray) -> np.ndarray:
        """Return an array [environment, ...] as [batch, ...], with zeros in the rows that are not used."""
        if len(array) == self._batch_size:
            return array
        padded = np.zeros((self._batch_size, *array.shape[1:]), array.dtype)
        padded[self._used] = array
        return padded

    def _result(self, row: int, ending: EpisodeEnd) -> EpisodeResult:
        """Return the outcome of the episode that has just ended in a row."""
        returns = np.cumsum(self._rewards[row])
        metrics = {}
        if ending.success is not None:
            metrics["success"] = float(ending.success)
        metrics["return"] = float(returns[-1])
        metrics["steps"] = float(len(returns) - 1)
        return EpisodeResult(
            metrics=metrics, by_step={"return": returns}, budget=self._max_steps, hint=ending.hint, video=ending.video
        )
