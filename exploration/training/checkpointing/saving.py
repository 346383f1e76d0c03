"""A run's state, to and from its checkpoints."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from yacs.config import CfgNode

from exploration.agents.acting import Actor
from exploration.config import dump_config
from exploration.distributed.workers import Workers
from exploration.envs.datasets.episodes import TrainingEpisodes
from exploration.runtime.checkpoints import LATEST, Checkpoint
from exploration.training.checkpointing.initial_weights import load_initial_weights
from exploration.training.checkpointing.manager import CheckpointManager, recent_mean
from exploration.training.checkpointing.resuming import checkpoint_to_resume
from exploration.training.learners.interface import Learner
from exploration.training.logs.provenance import record_launch
from exploration.training.logs.training_log import TrainingLog
from exploration.training.trainer import Clock
from mapper.io.atomic import write_atomically


@dataclass
class Saver:
    """All workers call each method together, and the first one writes."""

    config: CfgNode
    run: Path
    workers: Workers
    agent: Actor
    learners: Sequence[Learner]
    clock: Clock
    episodes: TrainingEpisodes
    _keeper: CheckpointManager = field(init=False)
    _named_steps: set[int] = field(init=False)
    _saved_at: int | None = None

    def start(self) -> None:
        """Go on from the latest checkpoint, or write the first."""
        start = self.workers.broadcast(self._first_checkpoint() if self.workers.is_leader else None)
        assert start is not None
        state, clock = start.training, self.clock
        start.restore_weights(self.agent.networks)
        clock.rounds, clock.steps, self.episodes.count = state["rounds"], state["steps"], state["episodes"]
        for learner in self.learners:
            learner.optimiser.load_state_dict(state["optimisers"][learner.name])
        named = self.config.TRAIN.CHECKPOINT_STEPS
        self._named_steps = {step for step in named if step > clock.steps or not clock.steps}

    def save(self, log: TrainingLog) -> None:
        if self._saved_at == self.clock.steps:
            return
        checkpoint = self._pooled_snapshot(self.run / LATEST, self._score(log))
        if self.workers.is_leader:
            self._keeper.save(checkpoint)
        self.workers.barrier()  # so that nobody leaves, and alarms a launcher, before the checkpoint is whole
        self._saved_at = self.clock.steps

    def save_named(self) -> None:
        """Those steps that the last round has passed."""
        for step in sorted(step for step in self._named_steps if step <= self.clock.steps):
            self._named_steps.remove(step)
            checkpoint = self._pooled_snapshot((self.run / LATEST).with_name(f"at-{step}.pt"), None)
            if self.workers.is_leader:
                checkpoint.save()

    @cached_property
    def _config_text(self) -> str:
        return dump_config(self.config)

    def _first_checkpoint(self) -> Checkpoint:
        config, run = self.config, self.run
        start, self._keeper = checkpoint_to_resume(config, run), CheckpointManager(run, config.TRAIN.KEEP_CHECKPOINTS)
        if start is None:
            load_initial_weights(config, self.agent)
            self._keeper.save(start := self._snapshot(run / LATEST, 0, None))
        write_atomically(run / "config.yaml", self._config_text)
        record_launch(run, start.training["steps"], self.workers.size, self._config_text)
        return start

    def _score(self, log: TrainingLog) -> float | None:
        metric = self.config.TRAIN.BEST_METRIC
        if not self.config.VALIDATION.PERIOD:
            return recent_mean(log.entries, metric)
        last = log.entries[-1] if log.entries else {}
        return last.get(f"validation/{metric}") if last.get("step") == self.clock.steps else None

    def _pooled_snapshot(self, path: Path, score: float | None) -> Checkpoint:
        return self._snapshot(path, max(self.workers.all_gather(self.episodes.count)), score)

    def _snapshot(self, path: Path, visits: int, score: float | None) -> Checkpoint:
        weights = {part: network.state_dict() for part, network in self.agent.networks.items()}
        optimisers = {learner.name: learner.optimiser.state_dict() for learner in self.learners}
        counters = {"rounds": self.clock.rounds, "steps": self.clock.steps, "episodes": visits, "score": score}
        return Checkpoint(path, self._config_text, weights, {**counters, "optimisers": optimisers}).on_cpu()
