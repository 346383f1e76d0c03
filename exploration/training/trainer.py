"""The training loop."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Callable, NamedTuple

from exploration.distributed.signals import Interrupted
from exploration.distributed.workers import Workers
from exploration.runtime.stopwatch import Stopwatch
from exploration.training.collector import Collector
from exploration.training.learners.interface import Learner
from exploration.training.logs.training_log import TrainingLog


@dataclass
class Clock:
    """Counts rounds, in which all periods are given, and the steps of all workers, in which the budget is."""

    total_steps: int
    rounds: int = 0
    steps: int = 0

    @property
    def finished(self) -> bool:
        return self.steps >= self.total_steps

    @property
    def share_done(self) -> float:
        return self.steps / max(self.total_steps, 1)

    def advance(self, steps: int) -> None:
        self.rounds, self.steps = self.rounds + 1, self.steps + steps

    def due(self, period: int) -> bool:
        return self.rounds % period == 0


class Hook(NamedTuple):
    """Done every `period` rounds, and when the run ends."""

    period: int
    do: Callable[[], None]
    when_interrupted: bool = True


@dataclass
class Trainer:
    collector: Collector
    learners: Sequence[Learner]
    clock: Clock
    log: TrainingLog
    watch: Stopwatch
    workers: Workers
    hooks: list[Hook] = field(default_factory=list)

    def train(self) -> None:
        while not self.clock.finished:
            try:
                self.run_round()
            except Interrupted:
                for hook in self.hooks:
                    if hook.when_interrupted and self.workers.stop.is_deferred:
                        hook.do()
                raise
            self.run_hooks()

    def run_hooks(self) -> None:
        for hook in self.hooks:
            if self.clock.due(hook.period) or self.clock.finished:
                hook.do()

    def run_round(self) -> None:
        share_done, steps = self.clock.share_done, self.collector.collect()
        with self.watch("waiting"):
            steps, *ready = self.workers.all_sum(steps, *(learner.ready for learner in self.learners))
            self.clock.advance(int(steps))
            self.workers.stop_if_requested()
        for learner, anyone_ready in zip(self.learners, ready):
            if anyone_ready and self.clock.due(learner.period):
                with self.watch(f"{learner.name}_update"), learner.optimiser.updating(share_done):
                    self.log.record(learner.name, learner.update())
        self.log.reach(self.clock.steps)
