"""Evaluating each checkpoint of a run as it appears."""

from __future__ import annotations

import logging
from collections.abc import Sequence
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


def follow(
    run: Path, out: Path, overrides: Sequence[object], evaluate: Callable[[StoredAgent, Path], dict[str, Any]]
) -> None:
    """Each goes into `out`/step-N and the run's TensorBoard. Returns once the run's last is done."""
    if not (run / LATEST).is_file():
        if run.is_file() or str(run) in shipped_configs() or is_class_name(str(run)):
            raise InputError(f"--follow needs a run folder, and {run} is not one.")
        logger.info("Waiting for %s to have a checkpoint.", run)
    while not (run / LATEST).is_file():
        sleep(_POLL_SECONDS)
    done = {0}
    with closing(SummaryWriter(str(run / "tensorboard" / out.resolve().name))) as board:
        while True:
            latest = find_agent(str(run / LATEST), overrides)
            last = _step_of(latest)
            older = [path for path in numbered_checkpoints(run) if int(path.stem[5:]) not in {*done, last}]
            stored = _if_still_there(older[0], overrides) if older else latest
            if stored is not None and (step := _step_of(stored)) not in done:
                summary = evaluate(stored, out / f"step-{step:012d}")
                for metric, entry in summary["metrics"].items():
                    board.add_scalar(f"evaluation/{metric}", entry["mean"], step)
                board.flush()
                done.add(step)
                headline = next(name for name in ("spl", "coverage_auc", "return") if name in summary["metrics"])
                logger.info("Step %s: %s %.3f.", f"{step:,}", headline, summary["metrics"][headline]["mean"])
            elif not older:
                if last >= latest.config.TRAIN.TOTAL_STEPS:
                    return
                sleep(_POLL_SECONDS)


def _step_of(stored: StoredAgent) -> int:
    assert stored.checkpoint is not None
    return stored.checkpoint.training["steps"]


def _if_still_there(path: Path, overrides: Sequence[object]) -> StoredAgent | None:
    """The run deletes its old checkpoints as it goes."""
    try:
        return find_agent(str(path), overrides)
    except InputError:
        if path.exists():
            raise
        return None
