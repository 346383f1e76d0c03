"""Every metric, at every step of an episode and for the whole of it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Callable

import numpy as np

from exploration.envs.episodes import Episode
from exploration.evaluation.map_metrics import map_scores, pose_errors
from exploration.evaluation.map_tally import MapTracker
from exploration.rollout import Moment, Transition
from mapper.frames import compose
from mapper.teams import team_of


@dataclass(frozen=True)
class Score:
    """`poses` is [step, robot, (true, estimated), (x, y, yaw)] in the frame of the scene's grid. Step 0 is the start.

    `actions` is [step - 1, robot].
    """

    metrics: dict[str, float]
    by_step: dict[str, np.ndarray]
    poses: np.ndarray
    actions: np.ndarray


class Scorer:
    """Collects each episode's metrics, and hands its whole score and its row to `on_end`."""

    name = "metrics"

    def __init__(self, on_end: Callable[[Score, int], None] | None = None, judge_pose: bool = True) -> None:
        self.metrics: dict[Episode, dict[str, float]] = {}
        self._on_end, self._judge_pose = on_end, judge_pose
        #: For an agent that maps.
        self.tracker: MapTracker | None = None
        self._trails: dict[int, list[tuple[np.ndarray, np.ndarray, np.ndarray | None]]] = {}

    def begin(self, moment: Moment) -> None:
        if moment.state.maps is not None:
            self.tracker = self.tracker or MapTracker(len(moment.truth.poses))
            self.tracker.begin(moment.truth, moment.rows)
        self._trails.update({row: [] for row in moment.truth.leaders(moment.rows)})
        self._note(moment)

    def observe(self, transition: Transition) -> None:
        self._note(transition.after)
        for row in transition.step.results:
            score = self._score(transition, row)
            self.metrics[transition.truth.episodes[row]] = score.metrics
            if self._on_end:
                self._on_end(score, row)

    def _note(self, moment: Moment) -> None:
        if self.tracker:
            self.tracker.follow(moment)
        size, poses, actions = moment.truth.team_size, moment.state.poses.copy(), moment.state.last_actions.copy()
        tallies = self.tracker.tallies.reshape(-1, size, 3, 4).sum(axis=1) if self.tracker else None
        for row in moment.truth.leaders(moment.rows):
            team = team_of(row, size)
            self._trails[row].append((poses[team], actions[team], None if tallies is None else tallies[row // size]))

    def _score(self, transition: Transition, row: int) -> Score:
        result, (poses, actions, tallies) = transition.step.results[row], zip(*self._trails.pop(row))
        estimated = compose(transition.truth.starts[row], np.array(poses))
        judged = {
            **(map_scores(np.array(tallies)) if self.tracker else {}),
            **(pose_errors(result.poses, estimated) if self._judge_pose and transition.truth.layouts else {}),
        }
        metrics = {**result.metrics, **{name: float(values[-1]) for name, values in judged.items()}}
        both = np.stack([result.poses, estimated], axis=2)
        return Score(metrics, {**result.by_step, **judged}, both, np.array(actions[1:]))
