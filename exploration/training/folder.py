"""A run's folder: the checkpoint to resume from, and those that it keeps."""

from __future__ import annotations

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from yacs.config import CfgNode

from exploration.checkpoints import BEST, LATEST, Checkpoint, load_checkpoint, numbered_checkpoints
from exploration.config import config_differences, config_from_text
from exploration.log_entries import read_entries
from mapper.errors import InputError

logger = logging.getLogger(__name__)

#: Keys, and sections, that change how a run is carried out and not what it is.
MAY_CHANGE = (
    *("DEVICE", "THREADS", "WORKERS.", "COMPUTE.", "EVAL.", "HABITAT.GPUS", "ENV.SCENES_DIR"),
    *("TRAIN.TOTAL_STEPS", "TRAIN.LOG_PERIOD", "TRAIN.CHECKPOINT_PERIOD", "TRAIN.KEEP_CHECKPOINTS"),
    *("TRAIN.CHECKPOINT_STEPS", "TRAIN.WANDB_PROJECT", "GYM.ARGUMENTS_EACH", "GYM.PROCESSES", "GYM.VIDEO_EVERY"),
)
_EPISODES_PER_SCORE = 100


def checkpoint_to_resume(config: CfgNode, run: Path) -> Checkpoint | None:
    if not (run / LATEST).exists():
        for name in ("config.yaml", "metrics.jsonl"):
            if (run / name).exists():
                raise InputError(f"{run} has a {name} but no checkpoint to resume from. Choose another --out.")
        return None
    checkpoint = load_checkpoint(run)
    if not {"rounds", "steps", "episodes", "optimisers"} <= checkpoint.training.keys():
        raise InputError(f"{checkpoint.path} has only weights. Name it in TRAIN.INITIAL_WEIGHTS, with another --out.")
    earlier, steps = config_from_text(checkpoint.config_text, str(checkpoint.path)), checkpoint.training["steps"]
    # With nothing to lose, a command that failed at the start may be corrected.
    failed_at_once = not steps and earlier.TRAIN.TOTAL_STEPS and not read_entries(run)
    differences = config_differences(earlier, config)
    lines = {key: f"{key} was {old} and is now {new}" for key, (old, new) in differences.items()}
    if refused := [line for key, line in lines.items() if not (key.startswith(MAY_CHANGE) or failed_at_once)]:
        raise InputError(
            f"{run} was started with another config: {'; '.join(refused)}. Repeat the first command to resume it, "
            "or choose another --out."
        )
    for line in lines.values():
        logger.info("%s.", line)
    return None if failed_at_once else checkpoint


class Keeper:
    """Keeps the latest checkpoint, the one with the highest score, and `older` more."""

    def __init__(self, run: Path, older: int) -> None:
        self._run, self._older = run, older
        try:
            self._best = load_checkpoint(run / BEST).training["score"] if (run / BEST).exists() else -math.inf
        except InputError as error:
            logger.warning("%s The next score takes its place.", error)
            self._best = -math.inf
        for unfinished in (run / LATEST).parent.glob(".*.partial"):
            unfinished.unlink()

    def save(self, checkpoint: Checkpoint) -> None:
        steps, score = checkpoint.training["steps"], checkpoint.training["score"]
        replace(checkpoint, path=self._run / LATEST).save()
        if score is not None and score > self._best:
            replace(checkpoint, path=self._run / BEST).save()
            self._best = score
        if steps and self._older:
            replace(checkpoint, path=(self._run / LATEST).with_name(f"step-{steps:012d}.pt")).save()
            for path in numbered_checkpoints(self._run)[: -self._older - 1]:
                path.unlink()


def recent_mean(entries: Sequence[Mapping[str, float]], metric: str) -> float | None:
    """The mean of an episode metric over the last logged windows that hold enough episodes."""
    total = episodes = 0.0
    for entry in reversed(entries):
        if f"episode/{metric}" in entry and episodes < _EPISODES_PER_SCORE:
            total, episodes = total + entry["episodes"] * entry[f"episode/{metric}"], episodes + entry["episodes"]
    return total / episodes if episodes else None
