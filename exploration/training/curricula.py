"""Curricula: functions that change the environments as training goes on. To add one, put it into `CURRICULA`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Callable

import numpy as np

from exploration.envs.datasets.episodes import TrainingEpisodes
from exploration.envs.datasets.scenes import SceneSource

_FIRST_SHARE, _ALL_FROM = 0.1, 0.5


@dataclass
class Course:
    """What one worker trains in. With Gymnasium, each of `environments` has its batch in `vector`."""

    environments: Sequence[Any]
    episodes: TrainingEpisodes
    scenes: Sequence[SceneSource]
    robot_radius_m: float

    @cached_property
    def smallest_first(self) -> list[SceneSource]:
        areas_m2 = [scene.rough_area_m2(self.robot_radius_m) for scene in self.scenes]
        return [self.scenes[index] for index in np.argsort(areas_m2, kind="stable")]


def building_size(course: Course, share_done: float) -> None:
    """From the smallest tenth of the scenes to all of them, half-way through."""
    share = min(_FIRST_SHARE + (1 - _FIRST_SHARE) * share_done / _ALL_FROM, 1)
    course.episodes.scenes = course.smallest_first[: max(round(share * len(course.scenes)), 1)]


#: Each is called before every round, with the share of the step budget that is done.
CURRICULA: dict[str, Callable[[Course, float], None]] = {
    "none": lambda course, done: None,
    "building_size": building_size,
}
