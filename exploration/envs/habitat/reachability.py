"""Asking Habitat, before an evaluation starts, which of its listed episodes have a path to their goal."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Callable

import numpy as np

from exploration.envs.datasets.episode_files import ListedEpisode
from exploration.envs.datasets.episodes import Episode
from exploration.envs.datasets.layouts import SKIP_ADVICE, STAIRS_ADVICE
from exploration.envs.datasets.scenes import SceneSource
from exploration.envs.records import Backend, Placement
from mapper.errors import InputError

logger = logging.getLogger(__name__)

_NAMES_SHOWN = 5


def plan_reachable_episodes(
    scenes: Sequence[SceneSource],
    plan: Callable[[Sequence[SceneSource]], list[Episode]],
    backend: Backend,
    place: Placement,
    skip_unreachable: bool,
) -> list[Episode]:
    """Return the episodes of an evaluation, after checking in Habitat that each listed one can reach its goal.

    Episodes that the plan does not choose are never tried, so a short evaluation loads few scenes.

    Args:
        scenes: The scenes of the evaluation.
        plan: Chooses the episodes, given the scenes.
        backend: A Habitat backend. Each listed episode is started in its row 0.
        place: The task's placement of starts and goals.
        skip_unreachable: Whether later episodes of the same scenes take the places of the unreachable ones.

    Raises:
        InputError: If an episode is unreachable and may not be skipped, or if no episode is left.
    """
    is_reachable: dict[tuple[SceneSource, ListedEpisode], bool] = {}
    unreachable_names: list[str] = []
    advice = "" if all(scene.mesh.stairs for scene in scenes) else f" {STAIRS_ADVICE}"
    while True:
        episodes = plan(scenes)
        newly_unreachable = []
        for episode in episodes:
            if episode.listed and (episode.scene, episode.listed) not in is_reachable:
                backend.begin({0: episode}, place)
                has_path = backend.truth.to_goal_m[0] != np.inf
                is_reachable[episode.scene, episode.listed] = has_path
                if not has_path:
                    newly_unreachable.append(f"{episode.listed.id} of {episode.scene.name}")
        if not newly_unreachable:
            break
        unreachable_names += newly_unreachable
        if not skip_unreachable:
            raise InputError(f"{_describe(unreachable_names)} {SKIP_ADVICE}{advice}")
        scenes = _without_unreachable(scenes, is_reachable)
    if not episodes:
        raise InputError(f"{_describe(unreachable_names)} No episode is left.{advice}")
    if unreachable_names:
        logger.warning("%s They are left out.", _describe(unreachable_names))
    return episodes


def _without_unreachable(
    scenes: Sequence[SceneSource], is_reachable: Mapping[tuple[SceneSource, ListedEpisode], bool]
) -> list[SceneSource]:
    """Return the scenes without the listed episodes that are known to be unreachable. One that loses all is dropped."""
    remaining = []
    for scene in scenes:
        kept = tuple(listed for listed in scene.listed if is_reachable.get((scene, listed), True))
        if kept or not scene.listed:
            remaining.append(replace(scene, listed=kept))
    return remaining


def _describe(unreachable_names: Sequence[str]) -> str:
    """Return a sentence that counts the unreachable episodes and names the first few."""
    names = ", ".join(unreachable_names[:_NAMES_SHOWN])
    if len(unreachable_names) > _NAMES_SHOWN:
        names += ", ..."
    return f"In Habitat, the robot cannot reach the goal of {len(unreachable_names):,} episodes: {names}."
