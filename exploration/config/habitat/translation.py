"""Applying the table, and saying what came of each key."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from exploration.config.habitat.combined import Theirs, combine
from exploration.config.habitat.reading import Experiment
from exploration.config.habitat.table import TABLE, Combined, Elsewhere, Only, Rule, To, Unused
from exploration.config.keys import KEYS
from exploration.config.values import checked_value, list_items
from mapper.errors import InputError, did_you_mean


@dataclass(frozen=True)
class Translation:
    values: dict[str, Any]
    report: str
    experiment: Experiment


def translate(experiment: Experiment, own: Mapping[str, Any], evaluating: bool, workers: int) -> Translation:
    """`own` are overrides in our names, which win. Refuses, in one message, all that we lack."""
    source, settings = str(experiment.path), experiment.settings
    theirs, values, setters = Theirs(experiment), {}, {}
    section = "GLOBAL" if str(settings["TRAINER_NAME"]).startswith("occant") else "FLAT"
    rules = {key: _rule_for(key) for key in sorted(settings, key=experiment.overridden.__contains__)}
    if str(settings.get("NUM_PROCESSES")) == "-1":
        rules["NUM_PROCESSES"] = Unused("NUM_ENVIRONMENTS replaces it")
    for key, rule in rules.items():
        theirs.lacking += (lacking := _lacking(key, settings[key], rule))
        if isinstance(rule, To) and not lacking:
            names = rule.keys.replace("POLICY.", f"{section}.", rule.keys.startswith("POLICY.")).split()
            setters[key] = {
                name: checked_value(name, _converted(rule, settings[key]), f"{source}: {key}") for name in names
            }
            values.update(setters[key])
    defaults = {**{name: key.default for name, key in KEYS.items()}, "ENV.BACKEND": "habitat"}
    combined = combine(theirs, {**defaults, **values, **own}, evaluating, workers)
    if theirs.lacking:
        raise InputError(f"{source} asks for what this project lacks: {'; '.join(dict.fromkeys(theirs.lacking))}.")
    combined = {name: checked_value(name, value, source) for name, value in combined.items()}
    notes = defaultdict(list)
    for key in experiment.stated:
        note = _note(rules[key], setters.get(key, {}), {**values, **own}, key in theirs.read)
        if isinstance(rule := rules[key], Only) and (
            spared := [one for one in rule.left_out if one in str(settings[key])]
        ):
            note = f"as here, but {' and '.join(spared)} are left out"
        notes[note].append(key.removeprefix("TASK_CONFIG."))
    lines = [
        f"  {', '.join(keys)} -> {note}" for note, keys in sorted(notes.items(), key=lambda e: "no effect" in e[0])
    ]
    together = ", ".join(f"{name} {value}" for name, value in combined.items() if name not in own)
    report = "\n".join(
        [f"{source} is read as a config of {experiment.codebase}:", *lines, f"  Worked out: {together}."]
    )
    return Translation({**values, **combined}, report, experiment)


def _note(rule: Rule | None, sets: Mapping[str, Any], final: Mapping[str, Any], was_read: bool) -> str:
    if sets:
        held = " and ".join(f"{name} {value}" for name, value in sets.items() if final[name] == value)
        return held or f"no effect: another key sets {' and '.join(sets)}"
    if isinstance(rule, Combined):
        return f"goes into {rule.keys}" if was_read else "no effect: it does not apply beside the other settings"
    if isinstance(rule, Unused):
        return f"no effect: {rule.reason}"
    return rule.use if isinstance(rule, Elsewhere) else "as here"


def _rule_for(key: str) -> Rule | None:
    return TABLE.get(key) or next((rule for pattern, rule in TABLE.items() if fnmatchcase(key, pattern)), None)


def _lacking(key: str, typed: Any, rule: Rule | None) -> list[str]:
    if rule is None:
        hint = did_you_mean(key, [*(name for name in TABLE if "*" not in name), *KEYS]).strip()
        return [] if typed == "" else [f"the key {key}" + f" ({hint})" * bool(hint)]
    if isinstance(rule, Only):
        return [f"{key} {item}" for item in list_items(str, typed) if str(item) not in rule.values + rule.left_out]
    if isinstance(rule, To) and isinstance(rule.convert, dict) and str(typed).lower() not in rule.convert:
        return [f"{key} {typed}" if typed != "" else f"an empty {key}"]
    return []


def _converted(rule: To, typed: Any) -> Any:
    if isinstance(rule.convert, dict):
        return rule.convert[str(typed).lower()]
    try:
        return rule.convert(typed) if rule.convert else typed
    except (ValueError, TypeError):
        return typed  # to be refused with what it would have to be
