"""The training loop.

Training goes in rounds. In each, the agent acts in every environment for a fixed number of steps, while each learner
stores what it needs of them. Then those learners whose turn it is update their networks. Everything else, such as
logging, validation and saving, is done by hooks between the rounds.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Callable

from exploration.distributed.shared_memory import IdleWork
from exploration.distributed.signals import Interrupted
from exploration.distributed.workers import Workers
from exploration.runtime.stopwatch import Stopwatch
from exploration.training.collector import Collector
from exploration.training.learners.interface import Learner
from exploration.training.logs.training_log import TrainingLog


@dataclass
class Clock:
    """How far a run has come. Its budget is given in environment steps, and all its periods in rounds.

    Attributes:
        total_steps: The budget, in environment steps of all workers together.
        rounds: The number of rounds so far.
        steps: The number of environment steps so far, of all workers together.
    """

    total_steps: int
    rounds: int = 0
    steps: int = 0

    @property
    def finished(self) -> bool:
        """Whether the budget is used up."""
        return self.steps >= self.total_steps

    @property
    def share_done(self) -> float:
        """The share of the budget that is used. The last round can take it a little above 1."""
        return self.steps / max(self.total_steps, 1)

    def advance(self, steps: int) -> None:
        """Count one more round, in which all workers together took `steps` environment steps."""
        self.rounds += 1
        self.steps += steps

    def is_due(self, period: int) -> bool:
        """Return whether something that happens every `period` rounds follows the latest round."""
        return self.rounds % period == 0


@dataclass(frozen=True)
class Hook:
    """Something that all workers do between rounds.

    Attributes:
        callback: The function that does it.
        period: It is called after every `period` rounds, and after the last round.
        at_start: Whether it is also called before the first episodes begin.
        on_interruption: Whether it is also called when a signal stops the run.
    """

    callback: Callable[[], None]
    period: int = 1
    at_start: bool = False
    on_interruption: bool = False


@dataclass
class Trainer:
    """Runs the rounds of one worker. `exploration.training.run.open_run` makes one from a config.

    Attributes:
        collector: Steps the environments.
        learners: One for each part of the agent that learns.
        clock: How far the run has come.
        log: Where the scalars of each update go.
        watch: Times the stages of a round.
        workers: The job's workers, which all run their rounds together.
        hooks: The hooks by name, in the order in which they are called.
        idle_work: What this worker does while it waits for the others to finish a round. How much of it gets done
            depends on timing, so it must not change any result.
    """

    collector: Collector
    learners: Sequence[Learner]
    clock: Clock
    log: TrainingLog
    watch: Stopwatch
    workers: Workers
    hooks: Mapping[str, Hook] = field(default_factory=dict)
    idle_work: IdleWork | None = None

    def train(self) -> None:
        """Run rounds until the budget is used up.

        Raises:
            Interrupted: If a signal stops the run. Its progress has then been saved.
        """
        while not self.clock.finished:
            try:
                self.run_round()
            except Interrupted:
                self._run_interruption_hooks()
                raise
            self.run_hooks()

    def run_round(self) -> None:
        """Collect a round of experience, and then update each learner whose turn it is."""
        share_done = self.clock.share_done
        steps_taken = self.collector.collect()
        ready_learners = self._synchronise(steps_taken)
        for learner in ready_learners:
            if self.clock.is_due(learner.period):
                self._update(learner, share_done)
        self.log.show_progress(self.clock.steps)

    def run_hooks(self) -> None:
        """Call the hooks that are due after the latest round. After the last round, all are."""
        for hook in self.hooks.values():
            if self.clock.is_due(hook.period) or self.clock.finished:
                hook.callback()

    def _synchronise(self, steps_taken: int) -> list[Learner]:
        """Wait for the other workers, count the round, and return the learners that are ready on any worker."""
        with self.watch("waiting"):
            readiness = [float(learner.ready) for learner in self.learners]
            steps_of_all, *ready_counts = self.workers.all_sum(steps_taken, *readiness, idle_work=self.idle_work)
            self.clock.advance(int(steps_of_all))
            self.workers.stop_if_requested()
        return [learner for learner, num_ready in zip(self.learners, ready_counts) if num_ready > 0]

    def _update(self, learner: Learner, share_done: float) -> None:
        with self.watch(f"{learner.name}_update"), learner.optimiser.updating(share_done):
            self.log.record(learner.name, learner.update())

    def _run_interruption_hooks(self) -> None:
        # Before signals are deferred there is nothing to save, and the other workers have not agreed to stop.
        if not self.workers.stop.is_deferred:
            return
        for hook in self.hooks.values():
            if hook.on_interruption:
                hook.callback()
