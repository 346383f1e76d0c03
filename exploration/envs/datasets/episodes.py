"""Which episodes are run, and in what order."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Callable, Protocol

import numpy as np

from exploration.envs.datasets.episode_files import ListedEpisode
from exploration.envs.datasets.scenes import SceneSource
from exploration.sim.noise import NoiseStreams

_USUAL_EPISODES = 4


@dataclass(frozen=True)
class Episode:
    scene: SceneSource
    number: int
    seed: int

    @property
    def listed(self) -> ListedEpisode | None:
        """Its entry, if the scene's episodes come from a file."""
        return self.scene.listed[self.number % len(self.scene.listed)] if self.scene.listed else None

    def rng(self, purpose: str, robot: int = 0) -> np.random.Generator:
        """A random stream that depends on nothing but the scene's name, the number, the seed and these two."""
        purpose += f" {robot}" * bool(robot)
        key = f"{self.scene.name}\n{self.number}\n{self.seed}\n{purpose}".encode(errors="surrogateescape")
        return np.random.default_rng(int.from_bytes(hashlib.sha256(key).digest(), "big"))

    def noise_streams(self, robot: int = 0) -> NoiseStreams:
        """Return a separate random stream for each kind of noise that this robot of the team meets."""
        return NoiseStreams.by_kind(lambda kind: self.rng(f"{kind} noise", robot))


def evaluation_episodes(scenes: Sequence[SceneSource], per_scene: int, seed: int, most: int = 0) -> list[Episode]:
    """`per_scene` 0 is the usual number, or all that a file lists. Past `most`, every scene's last are left out."""
    counts = [min(per_scene or len(one.listed), len(one.listed)) or per_scene or _USUAL_EPISODES for one in scenes]
    places = [(index, number) for index, count in enumerate(counts) for number in range(count)]
    kept = sorted(sorted(places, key=lambda place: place[1])[:most]) if most else places
    return [Episode(scenes[index], number, seed) for index, number in kept]


class EpisodeSource(Protocol):
    def next_for(self, row: int) -> Episode | None:
        """None once there are no more."""


class EpisodeQueue:
    """Hands out episodes in their order, to whichever row asks."""

    def __init__(self, episodes: Iterable[Episode]) -> None:
        self._episodes = iter(episodes)

    def next_for(self, row: int) -> Episode | None:
        return next(self._episodes, None)


class TrainingEpisodes:
    """Endless passes over one worker's scenes, each in a new order. A row stays in a scene for `per_visit` episodes.

    A scene's listed episodes are shuffled too, and none is repeated until all have been run. `count`, of visits, is all
    that a resumed run needs.
    """

    def __init__(
        self,
        scenes: Sequence[SceneSource],
        seed: int,
        per_visit: int = 1,
        rank: int = 0,
        suits: Callable[[SceneSource], bool] = lambda scene: True,
    ) -> None:
        self.scenes, self.count, self._suits = scenes, 0, suits
        self._seed, self._per_visit = seed + (rank << 32), per_visit
        self._last: dict[int, Episode] = {}

    def next_for(self, row: int) -> Episode:
        last = self._last.get(row)
        if last is not None and (last.number + 1) % self._per_visit:
            self._last[row] = replace(last, number=last.number + 1)
        else:
            self._last[row] = self._next_visit()
        return _shuffled(self._last[row])

    def _next_visit(self) -> Episode:
        while True:
            passes, place = divmod(self.count, len(self.scenes))
            self.count += 1
            order = np.random.default_rng([self._seed, passes]).permutation(len(self.scenes))
            if self._suits(scene := self.scenes[order[place]]):
                return Episode(scene, passes * self._per_visit, self._seed)


def _shuffled(episode: Episode) -> Episode:
    """Return the episode that takes this one's place when each pass over its scene's list has an order of its own."""
    count = len(episode.scene.listed)
    if not count:
        return episode
    passes, place = divmod(episode.number, count)
    order = replace(episode, number=passes).rng("order").permutation(count)
    return replace(episode, number=passes * count + int(order[place]))
