"""Which episodes are run, and in what order."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Callable, Protocol

import numpy as np

from exploration.envs.datasets.episode_files import ListedEpisode
from exploration.envs.datasets.scenes import SceneSource
from exploration.sim.layout import Layout
from exploration.sim.noise import NoiseStreams

_DEFAULT_EPISODES_PER_SCENE = 4
# A worker's rank goes above this many bits of the seed, so that workers and runs with different seeds never coincide.
_SEED_BITS = 32
#: The buildings of this many visits may be generated in advance. Each takes a few megabytes.
_MAX_VISITS_AHEAD = 16


@dataclass(frozen=True)
class Episode:
    """The identity of one episode. All that is random in it, such as its start and its noise, follows from this.

    Attributes:
        scene: The scene that it takes place in.
        number: Its number among that scene's episodes, from 0 on.
        seed: The seed of the run.
        ready_layout: The largest region of its scene, if that was loaded in advance. It only saves loading it again.
    """

    scene: SceneSource
    number: int
    seed: int
    ready_layout: Layout | None = field(default=None, compare=False, repr=False)

    @property
    def listed(self) -> ListedEpisode | None:
        """Its entry in an episode file, or None if the scene has no such list. Numbers wrap round the list."""
        if not self.scene.listed:
            return None
        return self.scene.listed[self.number % len(self.scene.listed)]

    def rng(self, purpose: str, robot: int = 0) -> np.random.Generator:
        """Return a new random stream, which depends only on the scene's name, the number, the seed and the arguments.

        Args:
            purpose: Any name for what the stream is used for. Streams for different purposes are independent.
            robot: The robot's index in its team.

        Returns:
            A generator that starts in the same state at every call.
        """
        if robot:
            purpose = f"{purpose} {robot}"
        key = f"{self.scene.name}\n{self.number}\n{self.seed}\n{purpose}".encode(errors="surrogateescape")
        return np.random.default_rng(int.from_bytes(hashlib.sha256(key).digest(), "big"))

    def noise_streams(self, robot: int = 0) -> NoiseStreams:
        """Return a separate random stream for each kind of noise that this robot of the team meets."""
        return NoiseStreams.by_kind(lambda kind: self.rng(f"{kind} noise", robot))


def evaluation_episodes(scenes: Sequence[SceneSource], per_scene: int, seed: int, most: int = 0) -> list[Episode]:
    """List the episodes of an evaluation.

    Args:
        scenes: The scenes to evaluate in.
        per_scene: How many episodes each scene has, though never more than its episode file lists. 0 stands for all
            that a file lists, and for four in any other scene.
        seed: The seed of the run.
        most: A limit on the total, or 0 for none. The highest episode numbers of every scene are left out first.

    Returns:
        The episodes, scene by scene.
    """
    indices = [
        (number, scene_index)
        for scene_index, scene in enumerate(scenes)
        for number in range(_num_evaluation_episodes(scene, per_scene))
    ]
    if most:
        kept = set(sorted(indices)[:most])
        indices = [index for index in indices if index in kept]
    return [Episode(scenes[scene_index], number, seed) for number, scene_index in indices]


class EpisodeSource(Protocol):
    """Tells an environment which episode to run next in each row of its batch."""

    def next_for(self, row: int) -> Episode | None:
        """Return the next episode for a row whose episode has ended, or None once there are no more."""


class EpisodeQueue:
    """An `EpisodeSource` that hands out episodes in their order, to whichever row asks.

    Args:
        episodes: The episodes to run. They are taken one at a time, so there may be endlessly many.
    """

    def __init__(self, episodes: Iterable[Episode]) -> None:
        self._episodes = iter(episodes)

    def next_for(self, row: int) -> Episode | None:
        """Return the next episode, or None once there are no more."""
        return next(self._episodes, None)


class TrainingEpisodes:
    """An endless `EpisodeSource`, which goes through one worker's scenes in a new random order in each epoch.

    A row stays in a scene for several episodes, which are called a visit. If a file lists a scene's episodes, those
    are shuffled too, and none is repeated until all have been run.

    Args:
        scenes: The scenes of this worker.
        seed: The seed of the run.
        per_visit: The number of episodes in a visit.
        rank: This worker's rank. Each worker gets other episodes.
        suits: Says whether a scene may be used at present, as for a curriculum. The others are skipped.

    Attributes:
        scenes: The scenes of this worker.
        count: The number of visits that have been begun or skipped. It is all that a resumed run needs to restore.
    """

    def __init__(
        self,
        scenes: Sequence[SceneSource],
        seed: int,
        per_visit: int = 1,
        rank: int = 0,
        suits: Callable[[SceneSource], bool] = lambda scene: True,
    ) -> None:
        self.scenes = scenes
        self.count = 0
        self._seed = seed + (rank << _SEED_BITS)
        self._per_visit = per_visit
        self._suits = suits
        self._latest_by_row: dict[int, Episode] = {}
        self._ready_layouts: dict[SceneSource, Layout] = {}

    def next_for(self, row: int) -> Episode:
        """Return the next episode of this row's visit, or else the first of a new visit."""
        latest = self._latest_by_row.get(row)
        if latest is None or (latest.number + 1) % self._per_visit == 0:
            episode = self._begin_visit()
        else:
            episode = replace(latest, number=latest.number + 1)
        self._latest_by_row[row] = episode
        return _shuffle_listed(episode)

    def generate_ahead(self, robot_radius_m: float) -> bool:
        """Generate the floor plan of one of the next visits, and return whether there was one left to generate.

        A building depends only on its name, so this changes when the work is done, and nothing else.
        """
        upcoming = [self._scene_of(visit) for visit in range(self.count, self.count + _MAX_VISITS_AHEAD)]
        # The others were skipped, or a curriculum has changed the order.
        self._ready_layouts = {scene: layout for scene, layout in self._ready_layouts.items() if scene in upcoming}
        for scene in upcoming:
            if scene not in self._ready_layouts and scene.generated and not (scene.is_mesh or scene.listed):
                self._ready_layouts[scene] = scene.load(robot_radius_m)
                return True
        return False

    def _begin_visit(self) -> Episode:
        """Return the first episode of a visit to the next scene that suits."""
        while True:
            epoch = self.count // len(self.scenes)
            scene = self._scene_of(self.count)
            self.count += 1
            if self._suits(scene):
                ready_layout = self._ready_layouts.pop(scene, None)
                return Episode(scene, number=epoch * self._per_visit, seed=self._seed, ready_layout=ready_layout)

    def _scene_of(self, visit: int) -> SceneSource:
        """Return the scene of a visit, by its number as `count` counts them."""
        epoch, position = divmod(visit, len(self.scenes))
        return self.scenes[_epoch_order(self._seed, epoch, len(self.scenes))[position]]


@lru_cache(maxsize=_MAX_VISITS_AHEAD)
def _epoch_order(seed: int, epoch: int, num_scenes: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(num_scenes)


def _num_evaluation_episodes(scene: SceneSource, per_scene: int) -> int:
    if not scene.listed:
        return per_scene or _DEFAULT_EPISODES_PER_SCENE
    return min(per_scene, len(scene.listed)) if per_scene else len(scene.listed)


def _shuffle_listed(episode: Episode) -> Episode:
    """Return the episode that takes this one's place when each pass over its scene's list has an order of its own."""
    num_listed = len(episode.scene.listed)
    if not num_listed:
        return episode
    num_passes, position = divmod(episode.number, num_listed)
    order = replace(episode, number=num_passes).rng("order").permutation(num_listed)
    return replace(episode, number=num_passes * num_listed + int(order[position]))
