"""Their experiment file, its task file and the overrides, as one flat mapping in their names."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from exploration.config.habitat.table import DEFAULTS
from exploration.config.values import list_items
from mapper.errors import InputError
from mapper.io.paths import user_path
from mapper.io.yaml_files import read_yaml_mapping

_EXPERIMENT_MARKS = {"BASE_TASK_CONFIG_PATH", "TRAINER_NAME", "TASK_CONFIG", "RL", "NUM_PROCESSES", "NUM_ENVIRONMENTS"}
_TASK_MARKS = {"SIMULATOR", "DATASET", "ENVIRONMENT"}


@dataclass(frozen=True)
class Experiment:
    """`stated` is what the files and overrides say; `settings` adds the defaults of their codebase."""

    path: Path
    codebase: str
    stated: dict[str, Any]
    overridden: frozenset[str]

    @property
    def settings(self) -> dict[str, Any]:
        return {
            **{key: value for key, value in DEFAULTS[self.codebase].items() if key not in self.stated},
            **self.stated,
        }


def is_theirs(content: Mapping[str, Any]) -> bool:
    return bool(content.keys() & (_EXPERIMENT_MARKS | _TASK_MARKS))


def read_experiment(path: Path, overrides: Sequence[tuple[str, object]]) -> Experiment:
    """A task file alone stands for an experiment with its codebase's defaults."""
    content = read_yaml_mapping(path)
    is_task = not content.keys() & _EXPERIMENT_MARKS
    own = _flat(content, path, "TASK_CONFIG." * is_task)
    trailing = list_items(str, own.get("CMD_TRAILING_OPTS", []))
    own.update([*zip(map(str, trailing[::2]), trailing[1::2]), *overrides])
    codebase, task = _codebase(own), {}
    if not is_task or "BASE_TASK_CONFIG_PATH" in own:
        for name in str(own.get("BASE_TASK_CONFIG_PATH", DEFAULTS[codebase]["BASE_TASK_CONFIG_PATH"])).split(","):
            file = _find_task_file(name.strip(), path)
            task.update(_flat(read_yaml_mapping(file), file, "TASK_CONFIG."))
    return Experiment(path, codebase, {**task, **own}, frozenset(name for name, _ in overrides))


def _codebase(stated: Mapping[str, Any]) -> str:
    hints = " ".join([*stated, *(str(stated.get(key)) for key in ("TRAINER_NAME", "TASK_CONFIG.TASK.TYPE"))])
    if any(hint in hints for hint in ("occant_", "RL.ANS.", "Exp-v0")):
        return "OccupancyAnticipation"
    is_aux = any(hint in hints for hint in ("RL.AUX_TASKS.", "RL.PPO.policy", "belief-ddppo"))
    return "habitat-pointnav-aux" if is_aux else "habitat-baselines"


def _find_task_file(name: str, experiment: Path) -> Path:
    for folder in (Path(), *experiment.resolve().parents):
        if (folder / user_path(name)).is_file():
            return folder / user_path(name)
    raise InputError(
        f"{experiment}: its BASE_TASK_CONFIG_PATH, {name}, is neither in the working folder nor in one above the file."
    )


def _flat(content: Mapping[str, Any], path: Path, prefix: str) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in _entries(content, prefix):
        if isinstance(value, list) and any(isinstance(item, (list, dict)) for item in value):
            raise InputError(f"{path}: {name} must be a list of plain values.")
        if not isinstance(value, dict):
            flat[name] = value
    return flat


def _entries(content: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in content.items():
        yield prefix + name, value
        if isinstance(value, dict):
            yield from _entries(value, f"{prefix}{name}.")
