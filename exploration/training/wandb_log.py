"""A copy of a run's log in Weights & Biases."""

from __future__ import annotations

import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mapper.errors import InputError
from mapper.writing import write_atomically


def import_wandb() -> Any:
    try:
        import wandb
    except ImportError:
        raise InputError("TRAIN.WANDB_PROJECT needs wandb: `pip install wandb`.") from None
    return wandb


class WandbLog:
    """A resumed run goes on in the same entry."""

    def __init__(self, project: str, run: Path, config: Mapping[str, Any]) -> None:
        wandb, name = import_wandb(), run / "wandb" / "id"
        if not name.exists():
            write_atomically(name, uuid.uuid4().hex)
        try:
            self._run = wandb.init(
                project=project, name=run.resolve().name, id=name.read_text(), dir=run, config=config, resume="allow"
            )
        except wandb.Error as error:
            raise InputError(f"TRAIN.WANDB_PROJECT: {error} WANDB_MODE=offline logs to the run's folder.") from None
        # Its own step cannot go back, as ours does when a run resumes from a checkpoint.
        self._run.define_metric("*", step_metric="step")

    def write(self, entry: Mapping[str, float]) -> None:
        self._run.log(dict(entry))

    def close(self) -> None:
        self._run.finish()
