"""The rollout observer that measures every metric, at each step of an episode and for the episode as a whole."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Callable

import numpy as np

from exploration.envs.datasets.episodes import Episode
from exploration.metrics.map_confusion import MapTracker
from exploration.metrics.maps import map_scores, pose_errors
from exploration.rollout.loop import StepContext, Transition
from mapper.frames import compose
from mapper.teams import team_of

#: Indices along the axis of a pose history that holds the true pose beside the agent's estimate of it.
TRUE_POSE, ESTIMATED_POSE = range(2)


@dataclass(frozen=True)
class Score:
    """Everything that was measured in one episode. Step 0 is the start, before any action.

    Attributes:
        metrics: the value of each metric for the whole episode. NaN means "never", as in `steps_to_90`.
        by_step: the value of each metric at every step, [step].
        poses: [step, robot, (true, estimated), (x, y, yaw)], in metres and radians in the frame of the scene's grid.
            It is None in a Gymnasium environment.
        actions: the actions that led to steps 1 and later, [step - 1, robot]. It is None if `poses` is.
    """

    metrics: dict[str, float]
    by_step: dict[str, np.ndarray]
    poses: np.ndarray | None = None
    actions: np.ndarray | None = None


class Scorer:
    """A rollout observer that adds the map's and the pose's metrics to the task's, and collects them by episode.

    Args:
        on_end: called when an episode ends, with its score and the first row of its team.
        measure_pose: whether to report the pose error. Turn it off for an agent that does not estimate its pose.

    Attributes:
        metrics: the metrics of each episode that has ended.
        tracker: the confusion matrices of the maps, or None if the agent keeps no map.
    """

    name = "metrics"

    def __init__(self, on_end: Callable[[Score, int], None] | None = None, measure_pose: bool = True) -> None:
        self.metrics: dict[Episode, dict[str, float]] = {}
        self.tracker: MapTracker | None = None
        self._on_end = on_end
        self._measure_pose = measure_pose
        self._history = _History()

    def begin(self, context: StepContext) -> None:
        """Record step 0 of the episodes that are starting."""
        if context.state.maps is not None:
            if self.tracker is None:
                self.tracker = MapTracker(len(context.truth.poses))
            self.tracker.begin(context.truth, context.rows)
        self._record_step(context, is_start=True)

    def observe(self, transition: Transition) -> None:
        """Record a step, and score the episodes that it ended."""
        self._record_step(transition.after, is_start=False)
        for row in transition.step.results:
            score = self._score(transition, row)
            self.metrics[transition.episodes[row]] = score.metrics
            if self._on_end:
                self._on_end(score, row)

    def _record_step(self, context: StepContext, is_start: bool) -> None:
        if context.ground_truth is None:
            return
        values = {"poses": context.state.poses, "actions": context.state.last_actions}
        if self.tracker:
            self.tracker.follow(context)
            values["confusion"] = self.tracker.confusion_matrices
        self._history.add(values, context.rows, is_start)

    def _score(self, transition: Transition, row: int) -> Score:
        """Return the score of the episode that has just ended in `row`."""
        result = transition.step.results[row]
        if not transition.has_truth:
            return Score(metrics=result.metrics, by_step=result.by_step)
        team = team_of(row, transition.truth.team_size)
        estimated_poses = compose(transition.truth.starts[row], self._history.of_team("poses", team))

        measured_by_step = {}
        if self.tracker:
            team_matrices = self._history.of_team("confusion", team).sum(axis=1)
            measured_by_step.update(map_scores(team_matrices))
        if self._measure_pose:
            measured_by_step.update(pose_errors(result.poses, estimated_poses))
        measured_at_end = {name: float(values[-1]) for name, values in measured_by_step.items()}

        return Score(
            metrics={**result.metrics, **measured_at_end},
            by_step={**result.by_step, **measured_by_step},
            poses=np.stack([result.poses, estimated_poses], axis=2),
            actions=self._history.of_team("actions", team)[1:],
        )


class _History:
    """The values that some batched quantities have had at each step of their rows' current episodes."""

    def __init__(self) -> None:
        self._values: dict[str, np.ndarray] = {}  # each is [step, row, ...]
        self._lengths = np.zeros(0, np.int64)
        self._capacity = 1

    def add(self, values: Mapping[str, np.ndarray], rows: np.ndarray, is_start: bool) -> None:
        """Append `rows` of each of the `values` to their histories, which begin afresh if `is_start`."""
        if not self._values:
            self._values = {name: np.zeros_like(batch[None]) for name, batch in values.items()}
            self._lengths = np.zeros(len(next(iter(values.values()))), np.int64)
        if is_start:
            self._lengths[rows] = 0
        steps = self._lengths[rows]
        if self._capacity in steps.tolist():
            self._capacity *= 2  # The second copy is overwritten.
            self._values = {name: np.concatenate([history, history]) for name, history in self._values.items()}
        for name, batch in values.items():
            self._values[name][steps, rows] = batch.take(rows, axis=0)
        self._lengths[rows] = steps + 1

    def of_team(self, name: str, team: slice) -> np.ndarray:
        """Return a copy of a team's history of one quantity, [step, robot, ...]."""
        return self._values[name][: self._lengths[team.start], team].copy()
