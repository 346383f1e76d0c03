"""Following each robot, for the pictures."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from exploration.agents.acting import Decision
from exploration.envs.tasks.coverage import Coverage, View
from exploration.evaluation.object_marks import ObjectMarks, targets_of
from exploration.evaluation.recording import Recording, Snapshot
from exploration.metrics.map_confusion import SOLID, true_kinds
from exploration.metrics.scorer import Scorer
from exploration.rollout.loop import StepContext, Transition
from exploration.sim.scene import CELL_M
from mapper.frames import cell_of, compose, from_frame
from mapper.grid.occupancy import FREE, OCCUPIED, PREDICTED_FREE, UNKNOWN
from mapper.kernels import kernel
from policies.goals import Goals
from policies.networks.thumbnails import inverse_depth, sample_pixels

_CAMERA_PIXELS, _PLAN_POINTS, _HEAT_PLACES = 64, 40, 64
_NO_HEAT = np.zeros((0, 4))


class Recorder:
    """Takes a snapshot `every` so many steps. It reads the map's changes from `scorer`, which must observe first."""

    name = "pictures"

    def __init__(self, scorer: Scorer, every: int, view: View, classes: Sequence[str] = ()) -> None:
        #: Each episode so far, by its team's first row.
        self.recordings: dict[int, Recording] = {}
        self._scorer, self._every, self._view, self._classes = scorer, every, view, classes
        self._objects: dict[int, ObjectMarks] = {}
        self._sight: _Sight | None = None
        self._last_goals: dict[int, tuple[Goals, int]] = {}
        self._heat: dict[int, np.ndarray] = {}

    def begin(self, context: StepContext) -> None:
        truth, mapped = context.truth, context.state.maps is not None
        if not mapped:
            self._sight = self._sight or _Sight(len(truth.poses), self._view)
            self._sight.begin(context)
        for row in truth.leaders(context.rows):
            kinds, targets = true_kinds(truth.layouts[row]), targets_of(context, row, self._classes)
            recording = self.recordings[row] = Recording(kinds, targets, mapped)
            if "target" in context.observation:
                recording.wanted = self._classes[context.observation["target"][row] - 1]
            if context.state.maps is not None and context.state.maps.grids.classes:
                recording.class_names, self._objects[row] = self._classes, ObjectMarks(kinds.shape)
            self._heat[row] = _NO_HEAT
            self._last_goals.pop(row, None)
        self._note(context, context.rows, None)

    def observe(self, transition: Transition) -> None:
        rows, goals = transition.rows, transition.decision.goals
        if goals is not None and goals.heat is not None:
            self._last_goals.update({row: (goals, index) for index, row in enumerate(goals.rows.tolist())})
        due = (transition.state.steps % self._every == 0) | transition.step.ended
        self._note(transition.after, rows[due[rows]], transition.decision)

    def _note(self, context: StepContext, due: np.ndarray, decision: Decision | None) -> None:
        poses = np.stack([context.truth.poses, compose(context.truth.starts, context.state.poses)], axis=1)
        source = self._scorer.tracker or self._sight
        assert source is not None
        if self._sight:
            self._sight.follow(context)
        size, shown = context.truth.team_size, context.truth.leaders(due)
        for row in context.truth.leaders(context.rows):
            changes = (
                source.changes(row) if size == 1 else np.concatenate([*map(source.changes, range(row, row + size))])
            )
            if row in self._objects:
                changes = self._objects[row].over(changes, context, row, row in shown)
            self.recordings[row].poses.append(poses[row : row + size])
            self.recordings[row].changes.append(changes)
        if shown:
            rows = np.array(shown)
            intents = _intents(decision, rows, context.truth.starts)
            for row, camera, ego, intent in zip(shown, _cameras(context, rows), _ego_classes(context, rows), intents):
                recording, heat = self.recordings[row], self._heat_of(row, context.truth.starts[row])
                recording.snapshots.append(Snapshot(len(recording.poses) - 1, camera, ego, intent[0], intent[1:], heat))

    def _heat_of(self, row: int, start: np.ndarray) -> np.ndarray:
        if row in self._last_goals:
            goals, index = self._last_goals.pop(row)
            assert goals.heat is not None
            places = goals.heat(index)
            places = places[np.argsort(places[:, 3])[-_HEAT_PLACES:]]
            self._heat[row] = np.column_stack([from_frame(start, places), places[:, 2:]])
        return self._heat[row]


class _Sight:
    """The cells that come into view, in place of the changes to a map."""

    def __init__(self, rows: int, view: View) -> None:
        self._coverage, self._reach = Coverage(rows, view), math.ceil(math.hypot(view.ahead_m, view.side_m) / CELL_M)
        self._unseen: dict[int, np.ndarray] = {}
        self._places = np.zeros((rows, 2), np.int64)

    def begin(self, context: StepContext) -> None:
        for row in context.rows.tolist():
            self._coverage.begin(row, context.truth.layouts[row])
            self._unseen[row] = seen_classes(true_kinds(context.truth.layouts[row]))

    def follow(self, context: StepContext) -> None:
        self._coverage.look(context.truth.poses, context.rows[~context.truth.away[context.rows]])
        self._places = cell_of(context.truth.poses, CELL_M)

    def changes(self, row: int) -> np.ndarray:
        (x0, y0), (x1, y1) = np.maximum(self._places[row] + [[-self._reach - 1], [self._reach + 2]], 0)
        unseen = self._unseen[row][y0:y1, x0:x1]
        y, x = np.nonzero(unseen * self._coverage.seen(row, np.s_[y0:y1, x0:x1]))
        changes = np.column_stack([x + x0, y + y0, unseen[y, x]]).astype(np.int16)
        unseen[y, x] = UNKNOWN
        return changes


def seen_classes(kinds: np.ndarray) -> np.ndarray:
    """What a perfect map would make of each cell."""
    return np.where((kinds == OCCUPIED) | (kinds == SOLID), np.uint8(OCCUPIED), np.uint8(FREE))


def _intents(decision: Decision | None, rows: np.ndarray, starts: np.ndarray) -> list[np.ndarray]:
    """For each row, points: its goal, and then what is left of the way there."""
    if decision is None or decision.plans is None:
        return [np.full((1, 2), np.nan)] * len(rows)
    plans = decision.plans
    points, counts = _thinned(rows, plans.goals, plans.paths.packed, plans.aims)
    return [own[:count].copy() for own, count in zip(from_frame(starts[rows, None], points), counts.tolist())]


@kernel
def _thinned(
    rows: np.ndarray, goals: np.ndarray, paths: Sequence[np.ndarray], aims: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    points, counts = np.zeros((len(rows), _PLAN_POINTS + 2, 2)), np.ones(len(rows), np.int64)
    for index, row in enumerate(rows):
        ahead, points[index, 0, 0], points[index, 0, 1] = paths[row][aims[row] :], goals[row, 0], goals[row, 1]
        spacing = len(ahead) // _PLAN_POINTS + 1
        for place in range(0, len(ahead) + spacing if len(ahead) else 0, spacing):
            for axis in range(2):
                points[index, counts[index], axis] = ahead[min(place, len(ahead) - 1), axis]
            counts[index] += 1
    return points, counts


def _cameras(context: StepContext, rows: np.ndarray) -> np.ndarray:
    images = context.observation.get("rgb", context.observation["depth"])
    y, x = _thumbnail_places(*images.shape[1:3])
    return images[rows[:, None, None], y[:, None], x] if images.ndim == 4 else inverse_depth(images, rows, y, x)


@functools.cache
def _thumbnail_places(*shape: int) -> list[np.ndarray]:
    scale = min(_CAMERA_PIXELS / max(shape), 1)
    return sample_pixels(shape, [max(round(side * scale), _CAMERA_PIXELS // 8) for side in shape])


def _ego_classes(context: StepContext, rows: np.ndarray) -> np.ndarray:
    update, maps = context.perceived, context.state.maps
    if update is None or maps is None:
        return np.zeros((len(rows), 0, 0), np.uint8)
    sight = update.projection if update.visible is None else update.visible
    guess = sight if update.anticipation is None else update.anticipation
    return _classify(rows, sight, guess, np.float32(maps.grids.level / 255))


@kernel
def _classify(rows: np.ndarray, sights: np.ndarray, guesses: np.ndarray, level: np.float32) -> np.ndarray:
    classes = np.empty((len(rows), sights.shape[2], sights.shape[3]), np.uint8)
    for index, row in enumerate(rows):
        sight, guess, own = sights[row], guesses[row], classes[index]
        for v in range(np.uint64(sight.shape[1])):
            for u in range(np.uint64(sight.shape[2])):
                guessed = (guess[1, v, u] >= level) * (PREDICTED_FREE + (guess[0, v, u] >= level))
                own[v, u] = FREE + (sight[0, v, u] >= level) if sight[1, v, u] >= level else guessed
    return classes
