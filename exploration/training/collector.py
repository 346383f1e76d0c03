"""A worker's share of a round."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from exploration.distributed.workers import Workers
from exploration.rollout.loop import Rollout

_LEAST_SHARE = 0.25  # of a round, so that even the slowest worker's scenes are learned from


@dataclass(frozen=True)
class Collector:
    """With two rollouts, one's environments step while the other is in the network.

    A worker cuts its round short once `preempt_share` of all workers have finished theirs.
    """

    rollouts: Sequence[Rollout]
    round_steps: int
    workers: Workers
    preempt_share: float = 1.0

    def collect(self) -> int:
        """Returns the environment steps that were taken."""
        steps, decisions = 0, [rollout.start() for rollout in self.rollouts]
        for done in range(1, self.round_steps + 1):
            last = done == self.round_steps or self._cut_short(done)
            for index, rollout in enumerate(self.rollouts):
                steps += rollout.finish(decisions[index])
                if not last:
                    decisions[index] = rollout.start()
            if last:
                break
        self.workers.report_finished()
        self.workers.stop.is_deferred = True  # from here on there is something to save
        return steps

    def _cut_short(self, done: int) -> bool:
        if self.workers.stop.signal_number:
            return True
        possible = self.preempt_share <= 1 - 1 / self.workers.size and done >= _LEAST_SHARE * self.round_steps
        return possible and self.workers.finished_share() >= self.preempt_share
