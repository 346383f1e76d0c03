"""Every metric, at every step of an episode and for the whole of it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Callable

import numpy as np

from exploration.envs.datasets.episodes import Episode
from exploration.metrics.map_confusion import MapTracker
from exploration.metrics.maps import map_scores, pose_errors
from exploration.rollout.loop import StepContext, Transition
from mapper.frames import compose
from mapper.teams import team_of


@dataclass(frozen=True)
class Score:
    """`poses` is [step, robot, (true, estimated), (x, y, yaw)] in the frame of the scene's grid. Step 0 is the start.

    `actions` is [step - 1, robot]. Both are None in a Gymnasium environment.
    """

    metrics: dict[str, float]
    by_step: dict[str, np.ndarray]
    poses: np.ndarray | None = None
    actions: np.ndarray | None = None


class Scorer:
    """Collects each episode's metrics, and hands its whole score and its row to `on_end`."""

    name = "metrics"

    def __init__(self, on_end: Callable[[Score, int], None] | None = None, judge_pose: bool = True) -> None:
        self.metrics: dict[Episode, dict[str, float]] = {}
        self._on_end, self._judge_pose = on_end, judge_pose
        #: For an agent that maps.
        self.tracker: MapTracker | None = None
        self._poses, self._actions, self._tallies = _History(), _History(), _History()

    def begin(self, context: StepContext) -> None:
        if context.state.maps is not None:
            self.tracker = self.tracker or MapTracker(len(context.truth.poses))
            self.tracker.begin(context.truth, context.rows)
        self._note(context, first=True)

    def observe(self, transition: Transition) -> None:
        self._note(transition.after, first=False)
        for row in transition.step.results:
            score = self._score(transition, row)
            self.metrics[transition.episodes[row]] = score.metrics
            if self._on_end:
                self._on_end(score, row)

    def _note(self, context: StepContext, first: bool) -> None:
        if context.ground_truth is None:
            return
        self._poses.add(context.state.poses, context.rows, first)
        self._actions.add(context.state.last_actions, context.rows, first)
        if self.tracker:
            self.tracker.follow(context)
            self._tallies.add(self.tracker.tallies, context.rows, first)

    def _score(self, transition: Transition, row: int) -> Score:
        result = transition.step.results[row]
        if not transition.has_truth:
            return Score(result.metrics, result.by_step)
        team = team_of(row, transition.truth.team_size)
        estimated = compose(transition.truth.starts[row], self._poses.of(team))
        judged = {
            **(map_scores(self._tallies.of(team).sum(axis=1)) if self.tracker else {}),
            **(pose_errors(result.poses, estimated) if self._judge_pose else {}),
        }
        metrics = {**result.metrics, **{name: float(values[-1]) for name, values in judged.items()}}
        both = np.stack([result.poses, estimated], axis=2)
        return Score(metrics, {**result.by_step, **judged}, both, self._actions.of(team)[1:])


class _History:
    """A batch's values at each step of its rows' episodes."""

    def __init__(self) -> None:
        self._values, self._lengths = np.zeros(0), np.zeros(0, np.int64)

    def add(self, values: np.ndarray, rows: np.ndarray, first: bool) -> None:
        if not len(self._values):
            self._values, self._lengths = np.zeros((1, *values.shape), values.dtype), np.zeros(len(values), np.int64)
        steps = self._lengths[rows] * (not first)
        if steps.max() == len(self._values):
            self._values = np.concatenate([self._values, self._values])
        self._values[steps, rows], self._lengths[rows] = values[rows], steps + 1

    def of(self, team: slice) -> np.ndarray:
        """[step, robot, ...]."""
        return self._values[: self._lengths[team.start], team].copy()
