"""Steering practised in the sketch, in place of a `Rollout` of the whole agent. Its unit is a move, not a step."""

from __future__ import annotations

import numpy as np

from exploration.envs.episodes import TrainingEpisodes
from exploration.envs.scenes import SceneSource
from exploration.sim.sketch import SKETCH_CELL_M, Plan, Sketch, plan_of
from exploration.stopwatch import Stopwatch
from exploration.training.global_learner import GlobalLearner, critic_truth
from exploration.training.log import TrainingLog
from policies.goals.steering import MEMORY, Moves, SteeringGoals, Survey

# An episode ends early once it is nearly all seen, or its map has stood still for this long: an agent has a guide then.
_COMPLETE, _IDLE_STEPS = 0.99, 80


class SketchRollout:
    def __init__(
        self,
        policy: SteeringGoals,
        sketch: Sketch,
        episodes: TrainingEpisodes,
        episode_steps: int,
        learner: GlobalLearner,
        log: TrainingLog,
        watch: Stopwatch,
    ) -> None:
        self._policy, self._sketch, self._episodes, self._episode_steps = policy, sketch, episodes, episode_steps
        self._learner, self._log, self._watch = learner, log, watch
        self._rows = rows = np.arange(len(sketch.poses))
        self._memory, self._steps, self._floor_m2 = (
            np.zeros(len(rows), MEMORY),
            np.zeros_like(rows),
            np.zeros(len(rows)),
        )
        self._plans: dict[int, tuple[SceneSource, Plan]] = {}
        self._rngs = [self._begin(row) for row in rows.tolist()]

    def start(self) -> Moves:
        sketch, (known_m2, seen_m2) = self._sketch, self._sketch.counts * SKETCH_CELL_M**2
        with self._watch("global"):
            survey = Survey(sketch.layers.packed, SKETCH_CELL_M, self._rows, sketch.poses, self._steps, known_m2)
            return self._policy.steer(survey, self._memory, self._rngs, critic_truth(self._floor_m2, seen_m2))

    def finish(self, moves: Moves) -> int:
        """Returns the steps that were taken."""
        steps, before = np.abs(moves.turns) + moves.forwards, self._sketch.counts[1].copy()
        with self._watch("environment"):
            self._sketch.move(self._rows, moves.turns, moves.forwards)
        self._steps += steps
        seen_m2, gains_m2 = np.array([self._sketch.counts[1], self._sketch.counts[1] - before]) * SKETCH_CELL_M**2
        over = (seen_m2 >= _COMPLETE * self._floor_m2) | (moves.idle_steps > _IDLE_STEPS)
        ended = over | (self._steps >= self._episode_steps)
        with self._watch("global_record"):
            self._learner.observe_moves(moves.choice, gains_m2, steps, ended, over)
        with self._watch("environment"):
            for row in np.flatnonzero(ended).tolist():
                coverage = seen_m2[row] / self._floor_m2[row]
                self._log.record("episode", {"return": seen_m2[row], "coverage": coverage, "steps": self._steps[row]})
                self._rngs[row] = self._begin(row)
        return int(steps.sum())

    def _begin(self, row: int) -> np.random.Generator:
        episode = self._episodes.next_for(row)
        rng = episode.rng("sketch")
        if row not in self._plans or self._plans[row][0] != episode.scene:
            layout = episode.scene.load(self._policy.robot.radius_m)
            self._plans[row] = episode.scene, plan_of(layout, rng.uniform(-np.pi, np.pi))
        self._sketch.begin(row, self._plans[row][1], rng)
        self._memory[row], self._steps[row], self._floor_m2[row] = 0, 0, self._plans[row][1].floor_m2
        return rng
