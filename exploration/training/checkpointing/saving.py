"""Saving the state of a run into checkpoints, and restoring it from them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from yacs.config import CfgNode

from exploration.agents.acting import Actor
from exploration.config import dump_config
from exploration.distributed.workers import Workers
from exploration.envs.datasets.episodes import TrainingEpisodes
from exploration.runtime.checkpoints import LATEST, Checkpoint
from exploration.runtime.user_modules import imported_versions
from exploration.training.checkpointing.initial_weights import load_initial_weights
from exploration.training.checkpointing.manager import CheckpointManager, milestone_path, milestones_ahead, recent_mean
from exploration.training.checkpointing.resuming import checkpoint_to_resume
from exploration.training.learners.interface import Learner
from exploration.training.logs.provenance import record_launch
from exploration.training.trainer import Clock
from mapper.io.atomic import write_atomically


class Checkpointer:
    """Saves and restores a run's weights, optimisers and counters. The learners' stored experience is not saved.

    All workers call each method together, and only the leader reads and writes files.

    Args:
        config: The run's config.
        run: The run's folder, which the leader must have locked.
        workers: The job's workers.
        agent: The agent whose networks are saved.
        learners: The learners whose optimisers are saved.
        clock: The run's counters of rounds and steps.
        episodes: The source of episodes, whose count is saved so that a resumed run gets new ones.
        plugins: The modules of `--import`, whose names and versions are saved.
    """

    def __init__(
        self,
        config: CfgNode,
        run: Path,
        workers: Workers,
        agent: Actor,
        learners: Sequence[Learner],
        clock: Clock,
        episodes: TrainingEpisodes,
        plugins: Sequence[str] = (),
    ) -> None:
        self._config = config
        self._config_text = dump_config(config)
        self._run = run
        self._workers = workers
        self._agent = agent
        self._learners = learners
        self._clock = clock
        self._episodes = episodes
        self._plugins = tuple(plugins)
        self._plugin_versions: Mapping[str, str] = imported_versions(plugins)
        self._manager: CheckpointManager | None = None  # Only the leader gets one.
        self._pending_milestones: list[int] = []
        self._last_saved_step: int | None = None

    def resume_or_start(self) -> None:
        """Restore every worker from the run's latest checkpoint. For a new run, write its first checkpoint before."""
        checkpoint = self._workers.broadcast(self._open_folder() if self._workers.is_leader else None)
        assert checkpoint is not None
        checkpoint.restore_weights(self._agent.networks)
        state = checkpoint.training
        self._clock.rounds = state["rounds"]
        self._clock.steps = state["steps"]
        self._episodes.count = state["episodes"]
        if self._clock.steps:  # What was learned with an earlier version of a plug-in stays in the weights.
            checkpoint.warn_of_changed_plugins(self._plugins)
            self._plugin_versions = checkpoint.plugin_versions
        for learner in self._learners:
            learner.optimiser.load_state_dict(state["optimisers"][learner.name])
        self._pending_milestones = sorted(set(milestones_ahead(self._config.TRAIN.CHECKPOINT_STEPS, self._clock.steps)))

    def save(self, log_entries: Sequence[Mapping[str, float]]) -> None:
        """Save the latest checkpoint, unless this step has been saved. The log entries give its score."""
        if self._last_saved_step == self._clock.steps:
            return
        checkpoint = self._snapshot(self._run / LATEST, self._pooled_episode_count(), self._score(log_entries))
        if self._manager is not None:
            self._manager.save(checkpoint)
        # A worker that left before the checkpoint was whole would make a launcher end the others.
        self._workers.barrier()
        self._last_saved_step = self._clock.steps

    def save_milestones(self) -> None:
        """Save a checkpoint for each step of TRAIN.CHECKPOINT_STEPS that the run has reached since the last call."""
        while self._pending_milestones and self._pending_milestones[0] <= self._clock.steps:
            path = milestone_path(self._run, self._pending_milestones.pop(0))
            checkpoint = self._snapshot(path, self._pooled_episode_count(), score=None)
            if self._workers.is_leader:
                checkpoint.save()

    def _open_folder(self) -> Checkpoint:
        """Check the run's folder, record this launch in it, and return the checkpoint to go on from."""
        checkpoint = checkpoint_to_resume(self._config, self._run)
        self._manager = CheckpointManager(self._run, self._config.TRAIN.KEEP_CHECKPOINTS)
        if checkpoint is None:
            load_initial_weights(self._config, self._agent)
            checkpoint = self._snapshot(self._run / LATEST, episode_count=0, score=None)
            self._manager.save(checkpoint)
        write_atomically(self._run / "config.yaml", self._config_text)
        record_launch(self._run, checkpoint.training["steps"], self._workers.size, self._config_text)
        return checkpoint

    def _score(self, log_entries: Sequence[Mapping[str, float]]) -> float | None:
        """Return the present value of TRAIN.BEST_METRIC, or None if it is not known at this step.

        A run that validates is scored only by a validation at this very step, and any other by its training episodes.
        """
        metric = self._config.TRAIN.BEST_METRIC
        if not self._config.VALIDATION.PERIOD:
            return recent_mean(log_entries, metric)
        if log_entries and log_entries[-1]["step"] == self._clock.steps:
            return log_entries[-1].get(f"validation/{metric}")
        return None

    def _pooled_episode_count(self) -> int:
        """Return the largest count of any worker, so that none repeats an episode after resuming."""
        return max(self._workers.all_gather(self._episodes.count))

    def _snapshot(self, path: Path, episode_count: int, score: float | None) -> Checkpoint:
        weights = {part: network.state_dict() for part, network in self._agent.networks.items()}
        training = {
            "rounds": self._clock.rounds,
            "steps": self._clock.steps,
            "episodes": episode_count,
            "score": score,
            "optimisers": {learner.name: learner.optimiser.state_dict() for learner in self._learners},
        }
        return Checkpoint(path, self._config_text, weights, training, self._plugins, self._plugin_versions).on_cpu()
