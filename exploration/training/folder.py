"""A run's folder: the checkpoint to resume from, and those that it keeps."""

from __future__ import annotations

import json
import logging
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from yacs.config import CfgNode

from exploration.config import config_differences, config_from_text, dump_config
from exploration.config.loader import former_defaults
from exploration.runtime.checkpoints import BEST, LATEST, Checkpoint, load_checkpoint, numbered_checkpoints
from exploration.runtime.log_entries import read_entries
from exploration.runtime.outputs import Output, remove_abandoned_staging
from mapper.errors import InputError

logger = logging.getLogger(__name__)

#: Keys, and sections, that change how a run is carried out and not what it is.
MAY_CHANGE = (
    *("DEVICE", "THREADS", "WORKERS.", "COMPUTE.", "EVAL.", "HABITAT.GPUS", "ENV.SCENES_DIR", "ENV.SKIP_UNREACHABLE"),
    *("TRAIN.TOTAL_STEPS", "TRAIN.LOG_PERIOD", "TRAIN.CHECKPOINT_PERIOD", "TRAIN.KEEP_CHECKPOINTS"),
    *("TRAIN.CHECKPOINT_STEPS", "TRAIN.WANDB_PROJECT", "GYM.ARGUMENTS_EACH", "GYM.PROCESSES", "GYM.VIDEO_EVERY"),
)
_EPISODES_PER_SCORE = 100
#: All that a run writes over or deletes, beside its latest checkpoint.
_RUN_FILES = (
    *("config.yaml", "metrics.jsonl", "launches/[0-9]*", "logs/trace-*.json", "videos/worker-*.webm"),
    *(BEST.as_posix(), "checkpoints/step-*.pt", "checkpoints/at-*.pt"),
)
_OUTPUT = Output("train", advice="Move it out of the run's folder, and give the command again.")


def values_to_keep(config: CfgNode, run: Path, given: frozenset[str]) -> dict[str, Any]:
    """Return the keys that a run keeps although their defaults have changed. Those `given` by the user never are."""
    try:
        checkpoint = load_checkpoint(run / LATEST)
        stored = config_from_text(checkpoint.config_text, str(checkpoint.path))
    except InputError:  # a new run, or a fault that `checkpoint_to_resume` reports
        return {}
    kept = {key: value for key, value in former_defaults(config, stored).items() if key not in given}
    if not all(key in kept or key.startswith(MAY_CHANGE) for key in config_differences(stored, config)):
        return {}  # this is another command than the one that started the run
    for key, value in kept.items():
        logger.warning("%s keeps %s %s, with which it was started. A new run gets another default.", run, key, value)
    return kept


def checkpoint_to_resume(config: CfgNode, run: Path) -> Checkpoint | None:
    """Return the checkpoint to go on from, or None for a new run. Refuse a folder in which something would be lost."""
    if not (run / LATEST).exists():
        if path := next((path for pattern in _RUN_FILES for path in run.glob(pattern)), None):
            name = path.relative_to(run)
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
    _check_config_file(config, run, checkpoint)
    _check_checkpoints(config, run, checkpoint)
    for line in lines.values():
        logger.info("%s.", line)
    return None if failed_at_once else checkpoint


def _check_config_file(config: CfgNode, run: Path, latest: Checkpoint) -> None:
    """Every start writes config.yaml anew, and keeps the same text in its record under `launches`."""
    if not (run / "config.yaml").exists():
        return
    written = [latest.config_text, dump_config(config)]
    for launch in run.glob("launches/*.json"):
        with suppress(ValueError, KeyError, TypeError):
            written.append(json.loads(launch.read_bytes())["config"])
    if (run / "config.yaml").read_text(encoding="utf-8", errors="replace") not in written:
        raise InputError(f"{run / 'config.yaml'} has changed since `explore train` wrote it. {_OUTPUT.advice}")


def _check_checkpoints(config: CfgNode, run: Path, latest: Checkpoint) -> None:
    """Refuse to go on if the run would come to a checkpoint's name that a file of the user's has taken."""
    steps = latest.training["steps"]
    numbered = numbered_checkpoints(run)
    if not _OUTPUT.has_record(run / LATEST):  # an earlier release wrote this run, and kept no record
        _OUTPUT.adopt(path for path in (run / BEST, *numbered) if _is_of_run(path, latest))
    _OUTPUT.check([run / BEST, *(path for path in numbered if int(path.stem.removeprefix("step-")) > steps)])
    ahead = [step for step in config.TRAIN.CHECKPOINT_STEPS if step > steps or not steps]
    named = [(run / LATEST).with_name(f"at-{step}.pt") for step in ahead]
    _OUTPUT.check(path for path in named if not _is_of_run(path, latest))


def _is_of_run(path: Path, latest: Checkpoint) -> bool:
    """Return whether a file is a whole checkpoint, from a run with the config of `latest`."""
    try:
        configs = [config_from_text(found.config_text, str(path)) for found in (load_checkpoint(path), latest)]
    except InputError:
        return False
    return all(key.startswith(MAY_CHANGE) for key in config_differences(*configs))


class CheckpointManager:
    """Keeps the latest checkpoint, the one with the highest score, and `older` more. It deletes only its own."""

    def __init__(self, run: Path, older: int) -> None:
        self._run = run
        self._older = older
        self._folder = (run / LATEST).parent
        self._best = load_checkpoint(run / BEST).training["score"] if (run / BEST).exists() else -math.inf
        for unfinished in self._folder.glob(".*.pt.partial"):
            unfinished.unlink()
        remove_abandoned_staging(self._folder)

    def save(self, checkpoint: Checkpoint) -> None:
        """Write a checkpoint as the latest, and under the other names that it has earned."""
        steps, score = checkpoint.training["steps"], checkpoint.training["score"]
        # The run went on from this file, whoever had put it there, so it is the run's to replace.
        self._write(checkpoint, LATEST.name, replace(_OUTPUT, overwrite=True))
        if score is not None and score > self._best:
            self._write(checkpoint, BEST.name, _OUTPUT)
            self._best = score
        if steps and self._older:
            self._write(checkpoint, f"step-{steps:012d}.pt", _OUTPUT)
            _OUTPUT.remove(numbered_checkpoints(self._run)[: -self._older - 1])

    def _write(self, checkpoint: Checkpoint, name: str, output: Output) -> None:
        with output.staging(self._folder) as staging:
            replace(checkpoint, path=staging / name).save()


def recent_mean(entries: Sequence[Mapping[str, float]], metric: str) -> float | None:
    """The mean of an episode metric over the last logged windows that hold enough episodes."""
    total = episodes = 0.0
    for entry in reversed(entries):
        if f"episode/{metric}" in entry and episodes < _EPISODES_PER_SCORE:
            total, episodes = total + entry["episodes"] * entry[f"episode/{metric}"], episodes + entry["episodes"]
    return total / episodes if episodes else None
