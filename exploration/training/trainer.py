"""The training loop."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Callable

from exploration.rollout import Rollout
from exploration.stopwatch import Stopwatch
from exploration.training.learner import Learner
from exploration.training.log import TrainingLog


@dataclass
class Clock:
    """Counts rounds, in which all periods are given, and environment steps, in which the budget is."""

    total_steps: int
    rounds: int = 0
    steps: int = 0

    @property
    def finished(self) -> bool:
        return self.steps >= self.total_steps

    def advance(self, steps: int) -> None:
        self.rounds, self.steps = self.rounds + 1, self.steps + steps

    def due(self, period: int) -> bool:
        return self.rounds % period == 0


@dataclass
class Trainer:
    rollout: Rollout
    learners: Sequence[Learner]
    clock: Clock
    log: TrainingLog
    watch: Stopwatch
    save_checkpoint: Callable[[], None]
    round_steps: int
    log_period: int
    checkpoint_period: int

    def train(self) -> None:
        while not self.clock.finished:
            self.run_round()
            if self.clock.due(self.log_period) or self.clock.finished:
                self.log.write(self.clock.steps)
            if self.clock.due(self.checkpoint_period) or self.clock.finished:
                self.save_checkpoint()

    def run_round(self) -> None:
        self.clock.advance(sum(self.rollout.advance() for _ in range(self.round_steps)))
        for learner in self.learners:
            if self.clock.due(learner.period) and learner.ready:
                with self.watch(f"{learner.name}_update"):
                    self.log.record(learner.name, learner.update())
        self.log.progress.reach(self.clock.steps)
