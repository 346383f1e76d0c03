"""A copy of a run's log in Weights & Biases."""

from __future__ import annotations

import logging
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from exploration.distributed.signals import SIGNAL_STATUS_BASE, Interrupted
from mapper.errors import InputError
from mapper.io.atomic import write_atomically

logger = logging.getLogger(__name__)


def import_wandb() -> Any:
    """Return the `wandb` module, which is an optional dependency."""
    try:
        import wandb
    except ImportError:
        raise InputError("TRAIN.WANDB_PROJECT needs wandb: `pip install wandb`.") from None
    return wandb


class WandbLog:
    """A context manager that copies log entries, and on leaving records whether the run succeeded.

    A resumed run goes on under the same id, which is kept in the run's folder.

    Args:
        project: The name of the project in Weights & Biases.
        run: The run's folder.
        config: The run's config, which Weights & Biases shows beside the numbers.
    """

    def __init__(self, project: str, run: Path, config: Mapping[str, Any]) -> None:
        wandb = import_wandb()
        id_path = run / "wandb" / "id"
        if not id_path.exists():
            write_atomically(id_path, uuid.uuid4().hex)
        try:
            self._run = wandb.init(
                project=project, name=run.resolve().name, id=id_path.read_text(), dir=run, config=config, resume="allow"
            )
        except wandb.Error as error:
            raise InputError(f"TRAIN.WANDB_PROJECT: {error} WANDB_MODE=offline logs to the run's folder.") from None
        # wandb's own step cannot go back, as ours does when a run resumes from a checkpoint, so ours is the x axis.
        self._run.define_metric("*", step_metric="step")
        self._has_failed = False

    def __enter__(self) -> WandbLog:
        return self

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        with self._surviving_failure():
            self._run.finish(exit_code=_exit_code(error))

    def write(self, entry: Mapping[str, float]) -> None:
        """Copy one entry of metrics.jsonl."""
        with self._surviving_failure():
            self._run.log(dict(entry))

    @contextmanager
    def _surviving_failure(self) -> Iterator[None]:
        """Turn any failure of wandb in the block into a warning, which is given once.

        A scheduler's SIGTERM also ends wandb's own process, and the run must still get to save its checkpoint.
        """
        try:
            yield
        except Exception as error:  # The type depends on wandb's version, and on when its process ended.
            if not self._has_failed:
                logger.warning("Weights & Biases is missing entries (%r). metrics.jsonl has them all.", error)
            self._has_failed = True


def _exit_code(error: BaseException | None) -> int:
    """Return the exit code to record. Weights & Biases shows a run as finished if it is 0, and else as failed."""
    if error is None:
        return 0
    return SIGNAL_STATUS_BASE + error.number if isinstance(error, Interrupted) else 1
