"""Training runs and evaluations that are kept in a folder, so that an interrupted experiment continues where it was."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from exploration.builders.stored import find_agent
from exploration.config.overrides import as_overrides
from exploration.evaluation.evaluate import evaluate
from exploration.evaluation.files import Evaluation, read_evaluation


@dataclass(frozen=True)
class Variant:
    """An agent in a comparison.

    Attributes:
        agent: A config or a run folder, as `explore eval` takes it.
        keys: The config keys that this variant overrides.
    """

    agent: str
    keys: Mapping[str, object] = field(default_factory=dict)

    @property
    def description(self) -> str:
        """The agent's name and its overrides, from which the name of an evaluation's folder can be made."""
        return " ".join([Path(self.agent).name, *map(str, as_overrides(self.keys))])


def train_once(folder: Path, name: str, config: str, keys: Mapping[str, object]) -> str:
    """Train `config` with the overrides `keys` in `folder`/trained/`name`, and return that run folder.

    A run that is already there is resumed, or left alone if it has finished.
    """
    run = str(folder / "trained" / name)
    words = ["train", config, "--out", run, *map(str, as_overrides(keys)), "THREADS", "1"]
    # Standard output is kept for the experiment's tables.
    subprocess.run([sys.executable, "-m", "exploration", *words], stdout=sys.stderr, check=True)
    return run


def evaluate_once(variant: Variant, keys: Mapping[str, object], out: Path, workers: int | None = None) -> Evaluation:
    """Evaluate a variant into the folder `out`, unless the same evaluation is there already, and return the results.

    Args:
        variant: The agent.
        keys: The overrides that all variants of the comparison share, such as the scenes.
        out: The evaluation's folder. A different evaluation in it is replaced.
        workers: The number of processes. With None, it is chosen as `explore eval` chooses it.
    """
    agent = find_agent(variant.agent, as_overrides({**variant.keys, **keys}))
    evaluate(agent, out, overwrite=True, workers=workers, again=False)
    return read_evaluation(out)
