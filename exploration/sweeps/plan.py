"""What a sweep consists of. A *setting* gives each varied key a value, and a *trial* runs a setting with one seed."""

from __future__ import annotations

import hashlib
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from yacs.config import CfgNode

from exploration.builders.agents import check_registered_names
from exploration.builders.episodes import plan_episodes
from exploration.builders.stored import find_agent
from exploration.config import load_config, with_overrides
from exploration.config.overrides import as_overrides, override_pairs
from exploration.config.values import checked_entries
from exploration.evaluation.files import folder_names
from exploration.runtime.checkpoints import is_checkpoint
from exploration.training.builders.rewards import check_reward_names
from mapper.errors import InputError

MAX_TRIALS = 1000
#: The keys that say where a training runs. A checkpoint does not pass them on, so its evaluation is given them too.
_MACHINE_KEYS = ("DEVICE", "THREADS", "HABITAT.GPUS")
#: The keys and sections that only training reads, apart from the learners' sections below.
_TRAINING_KEYS = ("TRAIN.", "VALIDATION.", "WORKERS.", "GLOBAL.REWARD", "FLAT.REWARD")
_LEARNER_SECTIONS = (".ADAM.", ".PPO.")
_DIGEST_LENGTH = 8

#: The value of each varied key, by its dotted name.
Setting = Mapping[str, Any]


@dataclass(frozen=True)
class Sweep:
    """What the user has asked for.

    Attributes:
        agent: The agent to evaluate or, with `trains`, the config to train.
        out: The sweep's folder.
        varied: The values of each varied key, as `read_varied_keys` returns them.
        seeds: The seeds of each setting. With none, a setting has one trial, with the config's SEED.
        trains: Whether each trial trains an agent before it evaluates it. The seeds are then those of the trainings.
        overrides: The overrides of every trial. With `trains`, they are the training's.
        episode_overrides: With `trains`, the overrides that choose the episodes of every evaluation.
        modules: The user's modules of `--import`.
        overwrite: Whether a different evaluation in a trial's folder may be replaced.
    """

    agent: str
    out: Path
    varied: Mapping[str, Sequence[Any]]
    seeds: Sequence[int] = ()
    trains: bool = False
    overrides: Sequence[object] = ()
    episode_overrides: Sequence[object] = ()
    modules: Sequence[str] = ()
    overwrite: bool = False


@dataclass(frozen=True)
class Trial:
    """One evaluation, and the training before it if there is one.

    Attributes:
        setting: The values of the varied keys.
        seed: The seed of the training, or else of the evaluation.
        folder: The evaluation's folder.
        evaluation_overrides: The overrides with which the agent is evaluated.
        run: The training's folder, or None.
        training_overrides: The overrides with which it is trained.
    """

    setting: Setting
    seed: int
    folder: Path
    evaluation_overrides: Sequence[object]
    run: Path | None = None
    training_overrides: Sequence[object] = ()

    @property
    def name(self) -> str:
        """The trial's folder within the sweep's, such as "SEMANTIC.SIGHTINGS-2/seed-0"."""
        return f"{self.folder.parent.name}/{self.folder.name}"


def read_varied_keys(groups: Sequence[Sequence[str]]) -> dict[str, list[Any]]:
    """Return the checked values of each key, by its dotted name, given the words KEY VALUE ... of each `--vary`."""
    varied: dict[str, list[Any]] = {}
    for written_key, *words in groups:
        if not words:
            raise InputError(f"--vary {written_key} has no values. Write --vary KEY VALUE VALUE ...")
        entries = [entry for word in words for entry in checked_entries({written_key: word}, "--vary")]
        key = written_key.strip().upper()
        values = [value for _, value in entries]
        if key in varied:
            raise InputError(f"--vary {key} is given twice. List all its values after one --vary.")
        for index, value in enumerate(values):
            if value in values[:index]:
                raise InputError(f"--vary {key} has the value {value_text(value)} twice.")
        varied[key] = values
    return varied


def plan_trials(sweep: Sweep) -> list[Trial]:
    """Return the trials, setting by setting. Every config is loaded, so that a mistake is found before any work.

    Raises:
        InputError: If the sweep contradicts itself, is too large, or has a trial whose config is not valid.
    """
    _check_sweep(sweep)
    trials: list[Trial] = []
    for values in itertools.product(*sweep.varied.values()):
        setting = dict(zip(sweep.varied, values))
        overrides = [*sweep.overrides, *as_overrides(setting)]
        if sweep.trains:
            config = _checked_training_config(sweep, overrides, check_scenes=not trials)
        else:
            config = _checked_evaluation_config(sweep, overrides)
        trials += [_trial(sweep, setting, seed) for seed in sweep.seeds or [config.SEED]]
    return trials


def value_text(value: Any) -> str:
    """Return a key's value as a user would write it."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list):
        return f"[{', '.join(map(value_text, value))}]"
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _check_sweep(sweep: Sweep) -> None:
    if not sweep.varied and not sweep.seeds:
        raise InputError("There is nothing to sweep. Give --vary KEY VALUE ..., or --seeds N ..., or both.")
    if len(set(sweep.seeds)) < len(sweep.seeds):
        raise InputError("--seeds has a seed twice.")
    num_trials = math.prod(map(len, sweep.varied.values())) * max(len(sweep.seeds), 1)
    if num_trials > MAX_TRIALS:
        raise InputError(f"This sweep has {num_trials:,} trials, and the limit is {MAX_TRIALS:,}.")
    if sweep.trains and is_checkpoint(Path(sweep.agent)):
        raise InputError(f"--train needs a config, and {sweep.agent} is trained already. Name its config.yaml.")

    if sweep.seeds and "SEED" in sweep.varied:
        raise InputError("--seeds varies SEED already. Leave out --vary SEED.")
    for key in sweep.varied:
        is_for_training = key.startswith(_TRAINING_KEYS) or any(section in key for section in _LEARNER_SECTIONS)
        if is_for_training and not sweep.trains:
            raise InputError(f"{key} changes only how an agent is trained. Add --train.")


def _checked_training_config(sweep: Sweep, overrides: Sequence[object], check_scenes: bool) -> CfgNode:
    config = load_config(sweep.agent, overrides)
    check_registered_names(config)
    check_reward_names(config)
    # A mistake in `--scenes` or the like would otherwise show only after the first training.
    evaluated_with = with_overrides(config, sweep.episode_overrides)
    if check_scenes and evaluated_with.ENV.SCENES != config.ENV.SCENES:
        plan_episodes(evaluated_with)
    return config


def _checked_evaluation_config(sweep: Sweep, overrides: Sequence[object]) -> CfgNode:
    stored = find_agent(sweep.agent, overrides)
    stored.build()  # This shows whether the weights fit the setting, and whether a plug-in is missing.
    return stored.config


def _trial(sweep: Sweep, setting: Setting, seed: int) -> Trial:
    place = Path(_folder_name(setting), f"seed-{seed}")
    overrides = [*sweep.overrides, *as_overrides(setting), "SEED", seed]
    if not sweep.trains:
        return Trial(setting, seed, sweep.out / place, evaluation_overrides=overrides)
    machine = {key: value for key, value in override_pairs(overrides) if key.upper() in _MACHINE_KEYS}
    return Trial(
        setting,
        seed,
        folder=sweep.out / place,
        evaluation_overrides=[*sweep.episode_overrides, *as_overrides(machine)],
        run=sweep.out / "training" / place,
        training_overrides=overrides,
    )


def _folder_name(setting: Setting) -> str:
    """Return the name of a setting's folder. It does not depend on the other settings, so a sweep may be extended."""
    text = "_".join(f"{key}-{value_text(value)}" for key, value in setting.items()) or "base"
    [name] = folder_names([text])
    if name == text:
        return name
    return f"{name}-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:_DIGEST_LENGTH]}"
