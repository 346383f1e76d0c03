"""Episodes that are drawn from the random stream of a Gymnasium or PettingZoo environment."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Callable

import numpy as np

from exploration.envs.datasets.episodes import Episode
from exploration.envs.datasets.scenes import SceneSource

_SEED_LIMIT = 2**62


class EpisodeSampler:
    """An `EpisodeSource` that has episodes only inside `drawing_from`.

    Our environments start the next episode as soon as one ends, and Gymnasium's wait for a reset. Having no episode to
    give at that moment makes ours wait too.

    Args:
        scenes: The scenes to draw from.
        episodes_per_scene: The number of episodes in a row that take place in the same scene.
        suits_task: Tells whether the task can take place in a scene.
    """

    def __init__(
        self, scenes: Sequence[SceneSource], episodes_per_scene: int, suits_task: Callable[[SceneSource], bool]
    ) -> None:
        self._scenes = scenes
        self._episodes_per_scene = episodes_per_scene
        self._suits_task = suits_task
        self._rng: np.random.Generator | None = None
        self._scene = scenes[0]
        self._episodes_drawn = 0
        #: For each scene, the numbers of the listed episodes that are still to come in this pass over them.
        self._unplayed: dict[SceneSource, list[int]] = {}

    def restart(self) -> None:
        """Forget the earlier episodes, so that the next ones depend on the random stream alone."""
        self._episodes_drawn = 0
        self._unplayed.clear()

    @contextmanager
    def drawing_from(self, rng: np.random.Generator) -> Iterator[None]:
        """Give out episodes, drawn from `rng`, until the block ends."""
        self._rng = rng
        try:
            yield
        finally:
            self._rng = None

    def next_for(self, row: int) -> Episode | None:
        """Return the next episode, or None outside `drawing_from`."""
        rng = self._rng
        if rng is None:
            return None
        if self._episodes_drawn % self._episodes_per_scene == 0:
            self._scene = self._draw_scene(rng)
        self._episodes_drawn += 1
        number = self._next_listed_number(rng) if self._scene.listed else 0
        return Episode(self._scene, number, int(rng.integers(_SEED_LIMIT)))

    def _draw_scene(self, rng: np.random.Generator) -> SceneSource:
        while True:
            scene = self._scenes[int(rng.integers(len(self._scenes)))]
            if self._suits_task(scene):
                return scene

    def _next_listed_number(self, rng: np.random.Generator) -> int:
        """Return the number of one of the scene's listed episodes. None is repeated until all have been played."""
        if not self._unplayed.get(self._scene):
            self._unplayed[self._scene] = rng.permutation(len(self._scene.listed)).tolist()
        return self._unplayed[self._scene].pop()
