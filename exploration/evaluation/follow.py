"""The work of `explore eval --follow`: evaluating each checkpoint of a training run as it appears."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from time import sleep
from typing import Any, Callable

from torch.utils.tensorboard import SummaryWriter

from exploration.agents.external import is_class_name
from exploration.builders.stored import StoredAgent, find_agent
from exploration.config.loader import shipped_configs
from exploration.runtime.checkpoints import LATEST, numbered_checkpoints
from mapper.errors import InputError

logger = logging.getLogger(__name__)

_POLL_SECONDS = 2.0
#: The first of these that an evaluation has is shown on the terminal.
_HEADLINE_METRICS = ("spl", "coverage_auc", "return")


def follow(
    run: Path, out: Path, overrides: Sequence[object], evaluate: Callable[[StoredAgent, Path], dict[str, Any]]
) -> None:
    """Evaluate each checkpoint of a run, and log the means to the run's TensorBoard. Return after the run's last.

    Args:
        run: the run's folder, which need not exist yet.
        out: the folder that gets an evaluation `step-N` for each checkpoint.
        overrides: KEY, VALUE pairs that change the checkpoints' config.
        evaluate: evaluates an agent into a folder, and returns the summary.
    """
    _wait_for_first_checkpoint(run)
    with closing(SummaryWriter(str(run / "tensorboard" / out.resolve().name))) as board:
        for stored in _checkpoints_as_they_appear(run, overrides):
            step = _training_step(stored)
            summary = evaluate(stored, out / f"step-{step:012d}")
            _log_means(board, summary["metrics"], step)


def _wait_for_first_checkpoint(run: Path) -> None:
    if (run / LATEST).is_file():
        return
    if run.is_file() or str(run) in shipped_configs() or is_class_name(str(run)):
        raise InputError(f"--follow needs a run folder, and {run} is not one.")
    logger.info("Waiting for %s to have a checkpoint.", run)
    while not (run / LATEST).is_file():
        sleep(_POLL_SECONDS)


def _checkpoints_as_they_appear(run: Path, overrides: Sequence[object]) -> Iterator[StoredAgent]:
    """Yield each checkpoint once, the oldest first, and wait for new ones until the run has finished."""
    done_steps = {0}  # The untrained agent is not evaluated.
    while True:
        latest = find_agent(str(run / LATEST), overrides)
        latest_step = _training_step(latest)
        waiting = []
        for path in numbered_checkpoints(run):
            step = int(path.stem.removeprefix("step-"))
            if step not in done_steps and step != latest_step:
                waiting.append(path)

        stored = _open_unless_deleted(waiting[0], overrides) if waiting else latest
        if stored is not None and _training_step(stored) not in done_steps:
            done_steps.add(_training_step(stored))
            yield stored
        elif not waiting:
            if latest_step >= latest.config.TRAIN.TOTAL_STEPS:
                return
            sleep(_POLL_SECONDS)


def _training_step(stored: StoredAgent) -> int:
    """Return the number of environment steps after which a checkpoint was saved."""
    assert stored.checkpoint is not None
    return stored.checkpoint.training["steps"]


def _open_unless_deleted(path: Path, overrides: Sequence[object]) -> StoredAgent | None:
    """Open a checkpoint, or return None if it has gone. A run deletes its old checkpoints as it trains."""
    try:
        return find_agent(str(path), overrides)
    except InputError:
        if path.exists():
            raise
        return None


def _log_means(board: SummaryWriter, metrics: Mapping[str, Mapping[str, Any]], step: int) -> None:
    for metric, entry in metrics.items():
        board.add_scalar(f"evaluation/{metric}", entry["mean"], step)
    board.flush()
    headline = next(name for name in _HEADLINE_METRICS if name in metrics)
    logger.info("Step %s: %s %.3f.", f"{step:,}", headline, metrics[headline]["mean"])
