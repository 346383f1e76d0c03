"""Asking Habitat, before an evaluation starts, which of its listed episodes have a way to their goal."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Callable

import numpy as np

from exploration.envs.datasets.episode_files import ListedEpisode
from exploration.envs.datasets.episodes import Episode
from exploration.envs.datasets.layouts import SKIP_ADVICE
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
    """Return `plan(scenes)`, having started each of its listed episodes in row 0 of `backend`.

    Episodes without a way to their goal are refused. With `skip_unreachable`, later ones of their scenes take their
    places. Episodes that the plan does not choose are never tried, so a short evaluation loads few scenes.
    """
    reachable: dict[tuple[SceneSource, ListedEpisode], bool] = {}
    unreachable: list[str] = []
    while True:
        episodes = plan(scenes)
        known_before = len(unreachable)
        for episode in episodes:
            if episode.listed and (episode.scene, episode.listed) not in reachable:
                backend.begin({0: episode}, place)
                has_way = backend.truth.to_goal_m[0] != np.inf
                reachable[episode.scene, episode.listed] = has_way
                if not has_way:
                    unreachable.append(f"{episode.listed.id} of {episode.scene.name}")
        if len(unreachable) == known_before:
            break
        if not skip_unreachable:
            raise InputError(f"{_describe(unreachable)} {SKIP_ADVICE}")
        remaining = []
        for scene in scenes:
            kept = tuple(listed for listed in scene.listed if reachable.get((scene, listed), True))
            if kept or not scene.listed:
                remaining.append(replace(scene, listed=kept))
        scenes = remaining
    if not episodes:
        raise InputError(f"{_describe(unreachable)} No episode is left.")
    if unreachable:
        logger.warning("%s They are left out.", _describe(unreachable))
    return episodes


def _describe(unreachable: Sequence[str]) -> str:
    names = ", ".join(unreachable[:_NAMES_SHOWN])
    if len(unreachable) > _NAMES_SHOWN:
        names += ", ..."
    return f"In Habitat, the robot cannot reach the goal of {len(unreachable):,} episodes: {names}."
