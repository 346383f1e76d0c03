"""The rules of ObjectNav, and which targets a robot can reach in a scene under them."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from exploration.envs.datasets.scenes import SceneSource
from exploration.sim.layout import Layout
from exploration.sim.sensors.visibility import ObjectVisibility, object_labels
from mapper.errors import InputError

logger = logging.getLogger(__name__)

_SCENES_TRIED = 200


@dataclass(frozen=True)
class ObjectNavRules:
    """What ObjectNav asks for, what counts as a success, and how it is rewarded.

    Attributes:
        classes: All classes of object. Label 1 is the first, and 0 is none of them.
        targets: The classes that episodes ask for, unless they come from a file.
        success_m: A stop this near to an instance that is in sight is a success.
        view_point_m: In an episode from a file, a stop nearer than this to one of its view points is.
        least_start_m: The geodesic distance from a start to the nearest place of success, if the scene has the room.
        eye_height_m: Obstacles that are at least this tall hide an object.
        success_reward: The reward for a success.
        slack_reward: The reward for every step.
        area_reward: The reward for each newly seen m².
        path_penalty: The cost of each metre travelled.
    """

    classes: Sequence[str]
    targets: Sequence[str]
    success_m: float = 1.0
    view_point_m: float = 0.1
    least_start_m: float = 4.0
    eye_height_m: float = 1.25
    success_reward: float = 2.5
    slack_reward: float = -0.01
    area_reward: float = 0.0
    path_penalty: float = 0.0

    def label_of(self, name: str) -> int:
        """Return the label of a class."""
        return self.classes.index(name) + 1


class ReachableTarget(NamedTuple):
    """A class of which the robot can reach an instance.

    Attributes:
        label: The class's label.
        visibility: For each floor, tells from where an instance on it can be seen.
        success_cells: For each floor, the flat indices of the cells in which a stop is a success.
    """

    label: int
    visibility: list[ObjectVisibility]
    success_cells: list[np.ndarray]


def reachable_targets(layout: Layout, rules: ObjectNavRules, names: Iterable[str]) -> Iterator[ReachableTarget]:
    """Yield those of the named classes that the robot can reach, in their order. Each is worked out when asked for."""
    floors = layout.floors
    labels = np.array([object_labels(floor, rules.classes) for floor in floors])
    for name in names:
        label = rules.label_of(name)
        instances = labels == label
        if not instances.any():
            continue
        visibility = [ObjectVisibility(floor, mask, rules.eye_height_m) for floor, mask in zip(floors, instances)]
        success_cells = [on_floor.places(rules.success_m) for on_floor in visibility]
        if any(len(cells) for cells in success_cells):
            yield ReachableTarget(label, visibility, success_cells)


def no_target_error(scene: SceneSource, layout: Layout, rules: ObjectNavRules) -> InputError:
    """Return the error for a scene in which no target can be reached."""
    message = f"{scene.path}: none of OBJECTNAV.TARGETS ({', '.join(rules.targets)}) is within the robot's reach here."
    if layout.scene.bare and scene.furniture_seed is None:
        message += " ENV.FURNISH true furnishes a bare floor plan."
    elif layout.region is not None and not layout.region.class_names:
        message += " The mesh has no classes."
    return InputError(message)


class HasTarget:
    """A filter for the scenes in which some target is within reach.

    Its callers draw scenes until one passes, so it raises an InputError when it seems that none ever will.

    Args:
        rules: Name the targets.
        robot_radius_m: The radius of the robot that must reach them.
        count: The number of scenes that are drawn from.
    """

    def __init__(self, rules: ObjectNavRules, robot_radius_m: float, count: int) -> None:
        self._rules = rules
        self._robot_radius_m = robot_radius_m
        self._max_scenes_tried = min(count, _SCENES_TRIED)
        self._has_target: dict[SceneSource, bool] = {}
        self._misses_in_a_row = 0

    def __call__(self, scene: SceneSource) -> bool:
        """Return whether the scene has a target within reach. One whose episodes come from a file always has."""
        if scene.listed:
            return True
        if scene not in self._has_target:
            self._examine(scene)
        if self._has_target[scene]:
            self._misses_in_a_row = 0
            return True
        self._misses_in_a_row += 1
        if self._misses_in_a_row > _SCENES_TRIED:  # A curriculum has left only scenes without a target.
            raise no_target_error(scene, scene.load(self._robot_radius_m), self._rules)
        return False

    def _examine(self, scene: SceneSource) -> None:
        """Load a scene to find out whether it has a target, and tell the user if it has none."""
        layout = scene.load(self._robot_radius_m)
        self._has_target[scene] = any(reachable_targets(layout, self._rules, self._rules.targets))
        if self._has_target[scene]:
            return
        if len(self._has_target) >= self._max_scenes_tried and not any(self._has_target.values()):
            raise no_target_error(scene, layout, self._rules)
        logger.warning("%s is left out, since it has none of OBJECTNAV.TARGETS within reach.", scene.path)
