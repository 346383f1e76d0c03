"""The checkpoint files that a run keeps: the latest, the best, and the last few."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from exploration.runtime.checkpoints import BEST, LATEST, Checkpoint, load_checkpoint, numbered_checkpoints
from exploration.runtime.outputs import Output, remove_abandoned_staging

#: The record of the files that `explore train` has written, which keeps it from replacing a user's.
TRAINING_OUTPUT = Output("train", advice="Move it out of the run's folder, and give the command again.")
_EPISODES_PER_SCORE = 100


class CheckpointManager:
    """Writes a run's checkpoints, and deletes old ones. It never deletes a file that it did not write.

    Args:
        run: The run's folder. The caller must hold its lock.
        num_older: How many checkpoints to keep beside the latest one and the one with the highest score.
    """

    def __init__(self, run: Path, num_older: int) -> None:
        self._run = run
        self._num_older = num_older
        self._folder = (run / LATEST).parent
        self._best_score = -math.inf
        if (run / BEST).exists():
            self._best_score = load_checkpoint(run / BEST).training["score"]

        # A process that was killed while it saved may have left these behind.
        for unfinished in self._folder.glob(".*.pt.partial"):
            unfinished.unlink()
        remove_abandoned_staging(self._folder)

    def save(self, checkpoint: Checkpoint) -> None:
        """Write a checkpoint as the latest, as the best if it has the highest score so far, and under its step."""
        steps = checkpoint.training["steps"]
        score = checkpoint.training["score"]
        # The run went on from this file, whoever had put it there, so it is the run's to replace.
        self._write(checkpoint, LATEST.name, replace(TRAINING_OUTPUT, overwrite=True))
        if score is not None and score > self._best_score:
            self._write(checkpoint, BEST.name, TRAINING_OUTPUT)
            self._best_score = score
        if steps and self._num_older:
            self._write(checkpoint, f"step-{steps:012d}.pt", TRAINING_OUTPUT)
            num_kept = self._num_older + 1
            TRAINING_OUTPUT.remove(numbered_checkpoints(self._run)[:-num_kept])

    def _write(self, checkpoint: Checkpoint, name: str, output: Output) -> None:
        with output.staging(self._folder) as staging:
            replace(checkpoint, path=staging / name).save()


def milestone_path(run: Path, step: int) -> Path:
    """Return where a run keeps its checkpoint for one of the steps of TRAIN.CHECKPOINT_STEPS."""
    return (run / LATEST).with_name(f"at-{step}.pt")


def milestones_ahead(milestones: Sequence[int], steps_done: int) -> list[int]:
    """Return those steps of TRAIN.CHECKPOINT_STEPS that are still to be saved. For a new run that includes step 0."""
    return [step for step in milestones if step > steps_done or steps_done == 0]


def recent_mean(entries: Sequence[Mapping[str, float]], metric: str) -> float | None:
    """Return the mean of an episode metric over the latest log entries that together hold 100 episodes or more.

    If the log holds fewer episodes, all of them count. The result is None if no episode has the metric.
    """
    name = f"episode/{metric}"
    total = 0.0
    num_episodes = 0.0
    for entry in reversed(entries):
        if num_episodes >= _EPISODES_PER_SCORE:
            break
        if name in entry:
            total += entry["episodes"] * entry[name]
            num_episodes += entry["episodes"]
    return total / num_episodes if num_episodes else None
