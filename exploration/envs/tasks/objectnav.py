"""Finding an object of a named class."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from exploration.envs.capabilities import GoalKind, TaskNeeds
from exploration.envs.datasets.episodes import Episode
from exploration.envs.datasets.layouts import view_cells
from exploration.envs.datasets.scenes import SceneSource
from exploration.envs.objectives import Gains, Objective, listed_pose
from exploration.envs.records import Start, Truth
from exploration.envs.tasks.navigation_metrics import navigation_metrics
from exploration.sim.layout import Layout
from exploration.sim.motion.geodesic import RegionField
from exploration.sim.sensors.labels import labels_of_things
from exploration.sim.sensors.visibility import Sights
from mapper.errors import InputError

logger = logging.getLogger(__name__)

_STARTS_TRIED, _SCENES_TRIED = 30, 200


@dataclass(frozen=True)
class ObjectNavRules:
    """`targets` are those of `classes` that episodes ask for, unless they come from a file."""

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


class HasTarget:
    """Tells the scenes in which some target is within reach. If none of `count` is, it says so and does not go on."""

    def __init__(self, rules: ObjectNavRules, robot_radius_m: float, count: int) -> None:
        self._rules, self._radius_m, self._patience = rules, robot_radius_m, min(count, _SCENES_TRIED)
        self._known: dict[SceneSource, bool] = {}
        self._misses = 0

    def __call__(self, scene: SceneSource) -> bool:
        if scene.listed:
            return True
        if scene not in self._known:
            layout = scene.load(self._radius_m)
            self._known[scene] = any(_targets_in(layout, self._rules, self._rules.targets))
            if not self._known[scene]:
                if len(self._known) >= self._patience and not any(self._known.values()):
                    raise _nothing_to_find(scene, layout, self._rules)
                logger.warning("%s is left out, since it has none of OBJECTNAV.TARGETS within reach.", scene.path)
        self._misses = 0 if self._known[scene] else self._misses + 1
        if self._misses > _SCENES_TRIED:  # a curriculum has left only such scenes
            raise _nothing_to_find(scene, scene.load(self._radius_m), self._rules)
        return self._known[scene]


class ObjectNav(Objective):
    """Stop near an instance that is in sight or, in a listed episode, at one of its view points.

    The distance to the goal is the length of the way to the nearest such place.
    """

    needs = TaskNeeds(goal=GoalKind.OBJECT, semantic_map=True)
    default_steps = 500

    def __init__(self, rows: int, rules: ObjectNavRules) -> None:
        self._rules = rules
        self._targets, self._left_m = np.zeros(rows, np.int64), np.zeros(rows)
        self._fields: dict[int, RegionField] = {}
        self._sights: dict[int, Sights] = {}
        self._distances_m: dict[int, list[float]] = {}

    def place(self, row: int, episode: Episode, layout: Layout) -> Start:
        for own in (self._fields, self._sights):
            own.pop(row, None)
        if not (listed := episode.listed):
            return self._drawn(row, episode, layout)
        self._targets[row] = self._rules.classes.index(listed.target) + 1
        return Start(listed_pose(listed, layout))

    def begin(self, truth: Truth, rows: np.ndarray) -> None:
        for row in rows:
            episode, layout = truth.episodes[row], truth.layouts[row]
            if episode.listed and np.isnan(truth.to_goal_m[row]):
                self._fields[row] = RegionField(layout, view_cells(layout, episode.listed))
            self._left_m[row] = self._way_m(truth, row)
            self._distances_m[row] = [float(self._left_m[row])]
            if self._left_m[row] == np.inf:
                raise InputError(
                    f"{episode.scene.path}: a robot of radius {layout.radius_m} m cannot reach the "
                    f"{self._rules.classes[int(self._targets[row]) - 1]} of episode "
                    f"{episode.listed.id if episode.listed else episode.number}."
                )

    def observe(self) -> dict[str, np.ndarray]:
        return {"target": self._targets.copy()}

    def rewards(self, truth: Truth, rows: np.ndarray, stopped: np.ndarray, gains: Gains) -> np.ndarray:
        before_m, rules = self._left_m.copy(), self._rules
        for row in rows:
            if truth.moved_m[row] and (left_m := self._way_m(truth, row)) < np.inf:
                self._left_m[row] = left_m
            self._distances_m[row].append(float(self._left_m[row]))
        succeeded = [bool(stopped[row]) and self._arrived(row) for row in range(len(stopped))]
        shaping = rules.area_reward * gains.first_m2 - rules.path_penalty * truth.moved_m + rules.slack_reward
        return before_m - self._left_m + shaping + rules.success_reward * np.array(succeeded)

    def by_step(self, row: int, stopped: bool, path_m: np.ndarray) -> dict[str, np.ndarray]:
        return navigation_metrics(np.array(self._distances_m[row]), stopped and self._arrived(row), path_m)

    def _arrived(self, row: int) -> bool:
        return bool(self._left_m[row] == 0 if row in self._sights else self._left_m[row] < self._rules.view_point_m)

    def _way_m(self, truth: Truth, row: int) -> float:
        if row not in self._fields:
            return truth.to_goal_m[row]
        way_m = self._fields[row].at(truth.poses[row])
        if row not in self._sights or way_m > self._rules.success_m:
            return way_m
        return 0.0 if self._sights[row].from_point(truth.poses[row], self._rules.success_m) else max(way_m, 1e-3)

    def _drawn(self, row: int, episode: Episode, layout: Layout) -> Start:
        """Of the targets in a random order, the first that has a start far enough away and out of its sight."""
        rules, rng = self._rules, episode.rng("start")
        best, start = (False, -1.0), None
        for label, sights, places in _targets_in(layout, rules, rng.permutation(rules.targets)):
            ways_m = (field := RegionField(layout, places)).metres.take(layout.standable)
            far_m = float(min(rules.least_start_m, ways_m.max()))
            for point in layout.centres_of(rng.choice(layout.standable[ways_m >= far_m], _STARTS_TRIED)):
                if (merit := (not sights.from_point(point), far_m)) > best:
                    goals = layout.centres_of(places)
                    goal = goals[np.hypot(*(goals - point).T).argmin()]
                    best, start = merit, Start(np.append(point, rng.uniform(-np.pi, np.pi)), goal)
                    self._targets[row], self._fields[row], self._sights[row] = label, field, sights
                if start and best == (True, rules.least_start_m):
                    return start
        if start is None:
            raise _nothing_to_find(episode.scene, layout, rules)
        logger.warning(
            "%s: found no start that is out of a target's sight and %g m away, so the best is used.",
            episode.scene.path,
            rules.least_start_m,
        )
        return start


def _targets_in(
    layout: Layout, rules: ObjectNavRules, names: Iterable[str]
) -> Iterator[tuple[int, Sights, np.ndarray]]:
    """Those that are within reach: each one's label, where it can be seen from, and the places of success."""
    labels = labels_of_things(rules.classes)[layout.scene.things]
    for name in names:
        if (objects := labels == (label := rules.classes.index(name) + 1)).any():
            sights = Sights(layout, objects, rules.eye_height_m)
            if len(places := sights.places(rules.success_m)):
                yield label, sights, places


def _nothing_to_find(source: SceneSource, layout: Layout, rules: ObjectNavRules) -> InputError:
    hint = " ENV.FURNISH true furnishes a bare floor plan." * (layout.scene.bare and source.furniture_seed is None)
    targets = ", ".join(rules.targets)
    return InputError(f"{source.path}: none of OBJECTNAV.TARGETS ({targets}) is within the robot's reach here.{hint}")
