"""Deciding whether a command may resume the run in a folder, without losing any of the user's files."""

from __future__ import annotations

import json
import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from yacs.config import CfgNode

from exploration.config import config_differences, config_from_text, dump_config
from exploration.config.loader import former_defaults
from exploration.runtime.checkpoints import BEST, LATEST, Checkpoint, load_checkpoint, numbered_checkpoints
from exploration.runtime.log_entries import read_entries
from exploration.training.checkpointing.manager import TRAINING_OUTPUT, milestone_path, milestones_ahead
from mapper.errors import InputError

logger = logging.getLogger(__name__)

#: The keys and sections that may change when a run resumes. They say how it is carried out, and not what it learns.
MAY_CHANGE = (
    "DEVICE",
    "THREADS",
    "WORKERS.",
    "COMPUTE.",
    "EVAL.",
    "HABITAT.GPUS",
    "ENV.SCENES_DIR",
    "ENV.SKIP_UNREACHABLE",
    "TRAIN.TOTAL_STEPS",
    "TRAIN.LOG_PERIOD",
    "TRAIN.CHECKPOINT_PERIOD",
    "TRAIN.KEEP_CHECKPOINTS",
    "TRAIN.CHECKPOINT_STEPS",
    "TRAIN.WANDB_PROJECT",
    "GYM.ARGUMENTS_EACH",
    "GYM.PROCESSES",
    "GYM.VIDEO_EVERY",
)
#: All the files that a run writes over or deletes, apart from its latest checkpoint.
_RUN_FILE_PATTERNS = (
    "config.yaml",
    "metrics.jsonl",
    "launches/[0-9]*",
    "logs/trace-*.json",
    "videos/worker-*.webm",
    BEST.as_posix(),
    "checkpoints/step-*.pt",
    "checkpoints/at-*.pt",
)
_TRAINING_STATE_KEYS = {"rounds", "steps", "episodes", "optimisers"}


def values_to_keep(config: CfgNode, run: Path, explicit_keys: frozenset[str]) -> dict[str, Any]:
    """Return the values that a run was started with, for the keys whose defaults have changed since.

    Args:
        config: The config of the present command.
        run: The run's folder, which need not exist.
        explicit_keys: The keys that the user has set. Their earlier values are never kept.
    """
    try:
        latest = load_checkpoint(run / LATEST)
        started_with = _config_of(latest)
    except InputError:  # This is a new run, or a fault that `checkpoint_to_resume` will report.
        return {}
    kept = {key: value for key, value in former_defaults(config, started_with).items() if key not in explicit_keys}
    changed_keys = config_differences(started_with, config)
    if "MAPPER.METHOD" in changed_keys and "METHOD" not in yaml.safe_load(latest.config_text).get("MAPPER", {}):
        # The run is older than this key, which `frontier` sets for every config that is based on it.
        kept["MAPPER.METHOD"] = started_with.MAPPER.METHOD
    is_same_command = all(key in kept or key.startswith(MAY_CHANGE) for key in changed_keys)
    if not is_same_command:
        return {}
    for key, value in kept.items():
        logger.warning("%s keeps %s %s, with which it was started. A new run gets another default.", run, key, value)
    return kept


def checkpoint_to_resume(config: CfgNode, run: Path) -> Checkpoint | None:
    """Return the checkpoint to go on from, or None if the run starts afresh.

    Raises:
        InputError: If the run was started with another config, or if going on would replace a file of the user's.
    """
    if not (run / LATEST).exists():
        _check_no_run_files(run)
        return None
    latest = load_checkpoint(run)
    if not _TRAINING_STATE_KEYS.issubset(latest.training):
        raise InputError(f"{latest.path} has only weights. Name it in TRAIN.INITIAL_WEIGHTS, with another --out.")

    started_with = _config_of(latest)
    changes = {
        key: f"{key} was {old} and is now {new}" for key, (old, new) in config_differences(started_with, config).items()
    }
    refused = [change for key, change in changes.items() if not key.startswith(MAY_CHANGE)]
    # A command that failed at the start has left nothing to lose, so it may be corrected.
    failed_at_start = latest.training["steps"] == 0 and started_with.TRAIN.TOTAL_STEPS > 0 and not read_entries(run)
    if refused and not failed_at_start:
        raise InputError(
            f"{run} was started with another config: {'; '.join(refused)}. Repeat the first command to resume it, "
            "or choose another --out."
        )

    _check_config_file_unedited(config, run, latest)
    _check_checkpoint_names_free(config, run, latest)
    for change in changes.values():
        logger.info("%s.", change)
    return None if failed_at_start else latest


def _config_of(checkpoint: Checkpoint) -> CfgNode:
    return config_from_text(checkpoint.config_text, str(checkpoint.path))


def _check_no_run_files(run: Path) -> None:
    """Refuse to start a new run in a folder that has a file which the run would replace."""
    for pattern in _RUN_FILE_PATTERNS:
        path = next(run.glob(pattern), None)
        if path is not None:
            name = path.relative_to(run)
            raise InputError(f"{run} has a {name} but no checkpoint to resume from. Choose another --out.")


def _check_config_file_unedited(config: CfgNode, run: Path, latest: Checkpoint) -> None:
    """Refuse to go on if the user has edited config.yaml, which every start writes anew.

    Each start keeps the text that it wrote in its record under `launches`.
    """
    path = run / "config.yaml"
    if not path.exists():
        return
    written_texts = [latest.config_text, dump_config(config)]
    for launch in run.glob("launches/*.json"):
        with suppress(ValueError, KeyError, TypeError):
            written_texts.append(json.loads(launch.read_bytes())["config"])
    if path.read_text(encoding="utf-8", errors="replace") not in written_texts:
        raise InputError(f"{path} has changed since `explore train` wrote it. {TRAINING_OUTPUT.advice}")


def _check_checkpoint_names_free(config: CfgNode, run: Path, latest: Checkpoint) -> None:
    """Refuse to go on if the run would come to a checkpoint's name that a file of the user's has taken."""
    steps_done = latest.training["steps"]
    numbered = numbered_checkpoints(run)
    if not TRAINING_OUTPUT.has_record(run / LATEST):  # An earlier release wrote this run, and kept no record.
        TRAINING_OUTPUT.adopt(path for path in (run / BEST, *numbered) if _belongs_to_run(path, latest))

    numbered_ahead = [path for path in numbered if int(path.stem.removeprefix("step-")) > steps_done]
    TRAINING_OUTPUT.check([run / BEST, *numbered_ahead])
    milestones = [milestone_path(run, step) for step in milestones_ahead(config.TRAIN.CHECKPOINT_STEPS, steps_done)]
    TRAINING_OUTPUT.check(path for path in milestones if not _belongs_to_run(path, latest))


def _belongs_to_run(path: Path, latest: Checkpoint) -> bool:
    """Return whether a file is a whole checkpoint, from a run with the same config as `latest`."""
    try:
        changed_keys = config_differences(_config_of(load_checkpoint(path)), _config_of(latest))
    except InputError:
        return False
    return all(key.startswith(MAY_CHANGE) for key in changed_keys)
