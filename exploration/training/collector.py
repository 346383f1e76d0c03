"""Collecting one worker's experience for a round."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from exploration.distributed.workers import Workers
from exploration.rollout.loop import Rollout

#: No worker is preempted before it has done this share of a round, so even the slowest one's scenes are learned from.
_MIN_ROUND_SHARE = 0.25


@dataclass(frozen=True)
class Collector:
    """Steps a worker's environments for one round at a time. The learners observe the rollouts, and store the steps.

    Attributes:
        rollouts: One rollout, or two for double buffering. With two, the environments of one step while the agent
            decides for the other.
        round_steps: How many steps each environment takes in a round.
        workers: The job's workers.
        preempt_share: This worker cuts its round short once this share of all workers have finished theirs, as in
            DD-PPO (Wijmans et al., 2020). With 1, it never does.
    """

    rollouts: Sequence[Rollout]
    round_steps: int
    workers: Workers
    preempt_share: float = 1.0

    def collect(self) -> int:
        """Run one round, and return the number of environment steps that this worker's robots took in all."""
        total_steps = 0
        decisions = [rollout.start() for rollout in self.rollouts]
        for step in range(1, self.round_steps + 1):
            is_last_step = step == self.round_steps or self.workers.stop.is_requested or self._is_preempted(step)
            for index, rollout in enumerate(self.rollouts):
                total_steps += rollout.finish(decisions[index])
                if not is_last_step:
                    decisions[index] = rollout.start()
            if is_last_step:
                break
        self.workers.report_finished()
        self.workers.stop.is_deferred = True  # From here on there is something to save before stopping.
        return total_steps

    def _is_preempted(self, step: int) -> bool:
        """Return whether so many other workers have finished the round that this one should end it after `step`."""
        share_of_others = 1 - 1 / self.workers.size
        if self.preempt_share > share_of_others or step < _MIN_ROUND_SHARE * self.round_steps:
            return False
        return self.workers.finished_share() >= self.preempt_share
