"""Reading a Habitat experiment file, its task file and the overrides into one flat mapping of settings."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from exploration.config.habitat.codebases import DEFAULTS, detect_codebase
from exploration.config.values import parse_list, parse_scalar
from mapper.errors import InputError
from mapper.io.paths import user_path
from mapper.io.yaml_files import read_yaml_mapping

# A file is recognised by these top-level names, none of which this project's configs have.
_EXPERIMENT_MARKS = {"BASE_TASK_CONFIG_PATH", "TRAINER_NAME", "TASK_CONFIG", "RL", "NUM_PROCESSES", "NUM_ENVIRONMENTS"}
_TASK_MARKS = {"SIMULATOR", "DATASET", "ENVIRONMENT"}
#: An experiment holds the settings of its task file under this prefix.
TASK_FILE_PREFIX = "TASK_CONFIG."


@dataclass(frozen=True)
class Experiment:
    """A Habitat config, with its settings by dotted name. Their values are still as they were written.

    Attributes:
        path: The file that the user named.
        codebase: The name of the codebase that it was written for.
        stated: The settings that the files and the overrides give.
        overridden: The names of those that the overrides give.
    """

    path: Path
    codebase: str
    stated: dict[str, Any]
    overridden: frozenset[str]

    @property
    def settings(self) -> dict[str, Any]:
        """The codebase's defaults for what is not stated, followed by the stated settings."""
        defaults = {name: value for name, value in DEFAULTS[self.codebase].items() if name not in self.stated}
        return {**defaults, **self.stated}


class SettingsReader:
    """Reads an experiment's settings as typed values, and keeps notes for the report.

    Attributes:
        overridden: The names of the settings that the overrides give.
        names_read: The names that have been asked for.
        unsupported: A description of each thing that the experiment asks for and this project lacks. They are
            collected so that one error can list them all.
    """

    def __init__(self, experiment: Experiment) -> None:
        self.overridden = experiment.overridden
        self.names_read: set[str] = set()
        self.unsupported: list[str] = []
        self._settings = experiment.settings
        self._path = experiment.path

    def __contains__(self, name: str) -> bool:
        return name in self._settings

    def get(self, name: str, default: Any) -> Any:
        """Return a setting's value, converted to the type of `default`, or `default` if there is no such setting."""
        raw = self._settings.get(name, default)
        self.names_read.add(name)
        try:
            return parse_list(str, raw) if isinstance(default, list) else parse_scalar(type(default), raw)
        except ValueError:
            raise InputError(f"{self._path}: {name} must be a value such as {default!r}, not {raw!r:.80}.") from None

    def look_up(self, name: str, default: str, choices: Mapping[str, str]) -> str:
        """Return the entry of `choices` for a setting's value. A value that has no entry is noted as unsupported."""
        value = self.get(name, default)
        if value not in choices:
            self.unsupported.append(f"{name} {value}")
            return choices[default]
        return choices[value]


def is_habitat_config(content: Mapping[str, Any]) -> bool:
    """Return whether a YAML file's content is that of a Habitat experiment file or task file."""
    return bool(content.keys() & (_EXPERIMENT_MARKS | _TASK_MARKS))


def read_experiment(path: Path, overrides: Sequence[tuple[str, object]]) -> Experiment:
    """Read a Habitat config.

    Args:
        path: An experiment file. A task file alone stands for an experiment with its codebase's defaults.
        overrides: Pairs of a setting's name and its value, which win over the files.
    """
    content = read_yaml_mapping(path)
    is_task_file = not content.keys() & _EXPERIMENT_MARKS
    stated = _flattened(content, path, TASK_FILE_PREFIX if is_task_file else "")
    # A config that Habitat saved holds the overrides of its run, as [name, value, name, value, ...].
    saved_overrides = parse_list(str, stated.get("CMD_TRAILING_OPTS", []))
    stated.update(zip(map(str, saved_overrides[::2]), saved_overrides[1::2]))
    stated.update(overrides)
    codebase = detect_codebase(stated)

    task_settings = {}
    if not is_task_file or "BASE_TASK_CONFIG_PATH" in stated:
        task_files = str(stated.get("BASE_TASK_CONFIG_PATH", DEFAULTS[codebase]["BASE_TASK_CONFIG_PATH"]))
        for name in task_files.split(","):
            file = _find_task_file(name.strip(), path)
            task_content = read_yaml_mapping(file)
            if not task_content:
                raise InputError(f"{file}: it is empty, but {path} takes its task from it.")
            task_settings.update(_flattened(task_content, file, TASK_FILE_PREFIX))
    return Experiment(
        path=path,
        codebase=codebase,
        stated={**task_settings, **stated},
        overridden=frozenset(name for name, _ in overrides),
    )


def _find_task_file(name: str, experiment_file: Path) -> Path:
    """Look for a task file from the working folder, and then from each folder above the experiment file."""
    for folder in (Path(), *experiment_file.resolve().parents):
        candidate = folder / user_path(name)
        if candidate.is_file():
            return candidate
    raise InputError(
        f"{experiment_file}: its BASE_TASK_CONFIG_PATH, {name}, is neither in the working folder nor in one above the "
        "file."
    )


def _flattened(content: Mapping[str, Any], path: Path, prefix: str) -> dict[str, Any]:
    """Return the values of nested sections by dotted name, with `prefix` before each name."""
    settings: dict[str, Any] = {}
    for name, value in content.items():
        if isinstance(value, dict):
            settings.update(_flattened(value, path, f"{prefix}{name}."))
        elif isinstance(value, list) and any(isinstance(item, (list, dict)) for item in value):
            raise InputError(f"{path}: {prefix}{name} must be a list of plain values.")
        else:
            settings[prefix + name] = value
    return settings
