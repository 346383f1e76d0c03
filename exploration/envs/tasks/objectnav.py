"""The ObjectNav task: finding an object of a named class."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from exploration.envs.capabilities import GoalKind, TaskNeeds
from exploration.envs.datasets.episodes import Episode
from exploration.envs.datasets.layouts import view_cells
from exploration.envs.objectives import Gains, Objective, listed_pose
from exploration.envs.records import Start, Truth
from exploration.envs.tasks.navigation_metrics import navigation_metrics
from exploration.envs.tasks.object_targets import ObjectNavRules, ReachableTarget, no_target_error, reachable_targets
from exploration.sim.layout import Layout, Region
from exploration.sim.motion.geodesic import RegionField
from exploration.sim.motion.surface_geodesic import SurfaceField
from exploration.sim.sensors.visibility import ObjectVisibility
from mapper.errors import InputError

logger = logging.getLogger(__name__)

_STARTS_TRIED = 30
#: The least distance to the goal of a robot that has no instance in sight, since a distance of 0 means success.
_NOT_ARRIVED_M = 1e-3


class ObjectNav(Objective):
    """Stop near an instance of the target class that is in sight or, in an episode from a file, at a view point.

    The distance to the goal is the geodesic distance to the nearest such place. The reward of a step is its decrease in
    metres, plus the rewards that the rules give.

    Args:
        rows: The number of robots in the batch.
        rules: The targets, the distances and the rewards. `exploration.config.tasks.objectnav_rules` reads a config's.
    """

    needs = TaskNeeds(goal=GoalKind.OBJECT, semantic_map=True)
    default_steps = 500

    def __init__(self, rows: int, rules: ObjectNavRules) -> None:
        self._rules = rules
        self._target_labels = np.zeros(rows, np.int64)
        self._to_goal_m = np.zeros(rows)
        self._to_goal_by_step_m: dict[int, list[float]] = {}
        #: The distances to the goal from everywhere, for the rows in which the backend does not measure them.
        self._fields: dict[int, RegionField | SurfaceField] = {}
        #: From where the target can be seen on each floor, for the rows whose episodes do not come from a file.
        self._visibility: dict[int, list[ObjectVisibility]] = {}

    def place(self, row: int, episode: Episode, layout: Layout) -> Start:
        """Take the target and the start from the episode's file, or else draw them at random."""
        self._fields.pop(row, None)
        self._visibility.pop(row, None)
        if episode.listed:
            self._target_labels[row] = self._rules.label_of(episode.listed.target)
            return Start(listed_pose(episode.listed, layout))

        candidate, yaw = _draw_start(episode, layout, self._rules)
        self._target_labels[row] = candidate.target.label
        self._fields[row] = candidate.field
        self._visibility[row] = candidate.target.visibility
        x, y, height_m = candidate.point
        goal = _nearest_success_point(layout, candidate)
        return Start(np.array([x, y, yaw]), goal[:2], height_m=height_m, goal_height_m=goal[2])

    def begin(self, truth: Truth, rows: np.ndarray) -> None:
        """Measure the distance from each new start to its goal, and raise an InputError if there is no path."""
        for row in rows:
            episode = truth.episodes[row]
            layout = truth.layouts[row]
            if episode.listed and np.isnan(truth.to_goal_m[row]):
                self._fields[row] = _field_to(layout, [view_cells(floor, episode.listed) for floor in layout.floors])
            distance_m = self._measure_to_goal_m(truth, row)
            if distance_m == np.inf:
                target = self._rules.classes[int(self._target_labels[row]) - 1]
                raise InputError(
                    f"{episode.scene.path}: a robot of radius {layout.radius_m} m cannot reach the {target} of episode "
                    f"{episode.listed.id if episode.listed else episode.number}."
                )
            self._to_goal_m[row] = distance_m
            self._to_goal_by_step_m[row] = [float(distance_m)]

    def observe(self) -> dict[str, np.ndarray]:
        """Return "target": [batch] labels of the classes to find."""
        return {"target": self._target_labels.copy()}

    def rewards(self, truth: Truth, rows: np.ndarray, stopped: np.ndarray, gains: Gains) -> np.ndarray:
        """Return [batch] rewards for progress towards the goal, for stopping there, and for the area seen."""
        rules = self._rules
        previous_m = self._to_goal_m.copy()
        success_rewards = np.zeros(len(stopped))
        for row in rows:
            if truth.moved_m[row]:
                distance_m = self._measure_to_goal_m(truth, row)
                # A robot can squeeze into a gap that no cell's centre fits. It then counts as far away as it last was.
                if distance_m < np.inf:
                    self._to_goal_m[row] = distance_m
            self._to_goal_by_step_m[row].append(float(self._to_goal_m[row]))
            if stopped[row] and self._has_arrived(row):
                success_rewards[row] = rules.success_reward
        progress_m = previous_m - self._to_goal_m
        shaping = rules.area_reward * gains.first_m2 - rules.path_penalty * truth.moved_m + rules.slack_reward
        return progress_m + shaping + success_rewards

    def by_step(self, row: int, stopped: bool, path_m: np.ndarray) -> dict[str, np.ndarray]:
        """Return the navigation metrics at each step of the episode that has just ended."""
        succeeded = stopped and self._has_arrived(row)
        return navigation_metrics(np.array(self._to_goal_by_step_m[row]), succeeded, path_m)

    def _has_arrived(self, row: int) -> bool:
        """Return whether a stop would be a success."""
        if row in self._visibility:
            return bool(self._to_goal_m[row] == 0)
        return bool(self._to_goal_m[row] < self._rules.view_point_m)

    def _measure_to_goal_m(self, truth: Truth, row: int) -> float:
        """Return the geodesic distance to the nearest place of success, which is infinite if there is no path."""
        if row not in self._fields:
            return truth.to_goal_m[row]
        distance_m = self._fields[row].at(truth.position(row))
        if row not in self._visibility or distance_m > self._rules.success_m:
            return distance_m
        # The field knows only the cells' centres. This near, success is decided from the robot's exact position.
        if self._visibility[row][truth.layouts[row].floor_number].is_visible_from(
            truth.poses[row], self._rules.success_m
        ):
            return 0.0
        return max(distance_m, _NOT_ARRIVED_M)


class _StartQuality(NamedTuple):
    """How good a start is. Tuples compare field by field, so being out of sight matters most."""

    is_out_of_sight: bool
    #: The distance to the goal, up to `ObjectNavRules.least_start_m`.
    distance_m: float


class _Candidate(NamedTuple):
    """A target with the distances to it, and a point (x, y, z) in the grid frame from which to search for it."""

    target: ReachableTarget
    field: RegionField | SurfaceField
    point: np.ndarray
    quality: _StartQuality


def _draw_start(episode: Episode, layout: Layout, rules: ObjectNavRules) -> tuple[_Candidate, float]:
    """Return the first candidate that is far enough away and out of sight, or else the best, and a random yaw."""
    rng = episode.rng("start")
    ideal = _StartQuality(is_out_of_sight=True, distance_m=rules.least_start_m)
    best = None
    yaw = 0.0
    for candidate in _candidates(layout, rules, rng):
        if best is None or candidate.quality > best.quality:
            best = candidate
            yaw = rng.uniform(-np.pi, np.pi)
        if best.quality == ideal:
            return best, yaw

    if best is None:
        raise no_target_error(episode.scene, layout, rules)
    logger.warning(
        "%s: found no start that is out of a target's sight and %g m away, so the best is used.",
        episode.scene.path,
        rules.least_start_m,
    )
    return best, yaw


def _candidates(layout: Layout, rules: ObjectNavRules, rng: np.random.Generator) -> Iterator[_Candidate]:
    """Yield some random starts for each reachable target, with the targets in a random order."""
    floors = layout.floors
    cells = np.concatenate([floor.standable for floor in floors])
    floor_numbers = np.repeat(np.arange(len(floors)), [len(floor.standable) for floor in floors])
    places = cells if layout.region is None else _patches_of(layout.region, [floor.standable for floor in floors])
    for target in reachable_targets(layout, rules, rng.permutation(rules.targets)):
        field = _field_to(layout, target.success_cells)
        distances_m = field.metres.take(places)
        min_distance_m = float(min(rules.least_start_m, distances_m.max()))
        for choice in rng.choice(np.flatnonzero(distances_m >= min_distance_m), _STARTS_TRIED):
            number = floor_numbers[choice]
            point = layout.centres_of(cells[choice])
            quality = _StartQuality(
                is_out_of_sight=not target.visibility[number].is_visible_from(point), distance_m=min_distance_m
            )
            point = np.append(point, floors[number].height_at(point))
            yield _Candidate(target=target, field=field, point=point, quality=quality)


def _nearest_success_point(layout: Layout, candidate: _Candidate) -> np.ndarray:
    """Return the place of success (x, y, z) that is nearest to a start in a straight line."""
    if layout.region is None:
        centres = layout.centres_of(candidate.target.success_cells[0])
        points = np.column_stack([centres, np.full(len(centres), layout.scene.floor_m)])
    else:
        points = layout.region.surface.points_of(_patches_of(layout.region, candidate.target.success_cells))
    x_m, y_m, z_m = (points - candidate.point).T
    return points[np.hypot(np.hypot(x_m, y_m), z_m).argmin()]


def _field_to(layout: Layout, cells_by_floor: list[np.ndarray]) -> RegionField | SurfaceField:
    """Return the distances to the nearest of some cells, which are given as flat indices for each floor."""
    if layout.region is None:
        return RegionField(layout, cells_by_floor[0])
    return SurfaceField(layout.region, patches=_patches_of(layout.region, cells_by_floor))


def _patches_of(region: Region, cells_by_floor: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([patches.take(cells) for patches, cells in zip(region.patches, cells_by_floor)])
