"""Curricula, which are functions that change the environments as training goes on.

To add one, put a function `curriculum(setup, share_done)` into `CURRICULA`, and name it in TRAIN.CURRICULUM.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Callable

import numpy as np

from exploration.envs.datasets.episodes import TrainingEpisodes
from exploration.envs.datasets.scenes import SceneSource
from exploration.runtime.user_modules import unregistered_name_error

# `building_size` starts with this share of the scenes, and has all of them once this share of the run is done.
_FIRST_SCENE_SHARE = 0.1
_ALL_SCENES_FROM = 0.5


@dataclass
class TrainingSetup:
    """One worker's environments and scenes, which a curriculum is given so that it can change them.

    Attributes:
        environments: The worker's batches of environments: one, or two with TRAIN.DOUBLE_BUFFER. With Gymnasium, each
            has its `VectorEnv` in the attribute `vector`.
        episodes: The source of new episodes. Set `episodes.scenes` to choose the scenes that they are drawn from.
        scenes: All of this worker's scenes.
        robot_radius_m: The robot's radius, which decides how much of a scene it can reach.
    """

    environments: Sequence[Any]
    episodes: TrainingEpisodes
    scenes: Sequence[SceneSource]
    robot_radius_m: float

    @cached_property
    def scenes_by_area(self) -> list[SceneSource]:
        """The scenes, sorted by area with the smallest first."""
        areas_m2 = [scene.rough_area_m2(self.robot_radius_m) for scene in self.scenes]
        return [self.scenes[index] for index in np.argsort(areas_m2, kind="stable")]


#: A curriculum is called before every round, with the setup and the share of the step budget that is done.
Curriculum = Callable[[TrainingSetup, float], None]


def no_curriculum(setup: TrainingSetup, share_done: float) -> None:
    """Leave the environments as they are."""


def building_size(setup: TrainingSetup, share_done: float) -> None:
    """Start with the smallest tenth of the scenes, and add larger ones until all are in use half-way through.

    Args:
        setup: The worker's environments and scenes.
        share_done: The share of the step budget that is done, from 0 to 1.
    """
    scene_share = min(_FIRST_SCENE_SHARE + (1 - _FIRST_SCENE_SHARE) * share_done / _ALL_SCENES_FROM, 1)
    num_scenes = max(round(scene_share * len(setup.scenes)), 1)
    setup.episodes.scenes = setup.scenes_by_area[:num_scenes]


#: The curricula that TRAIN.CURRICULUM can name.
CURRICULA: dict[str, Curriculum] = {
    "none": no_curriculum,
    "building_size": building_size,
}


def find_curriculum(name: str) -> Curriculum:
    """Return the curriculum that TRAIN.CURRICULUM names, or raise an InputError."""
    if name not in CURRICULA:
        raise unregistered_name_error("TRAIN.CURRICULUM", name, CURRICULA)
    return CURRICULA[name]
