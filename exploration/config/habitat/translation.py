"""Translating a Habitat config: applying the table's rules, and then working out the remaining keys."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from exploration.config.habitat.combined import combined_keys
from exploration.config.habitat.reading import Experiment, SettingsReader
from exploration.config.habitat.report import describe_effect, write_report
from exploration.config.habitat.rules import POLICY, Direct, Ignored, Restricted, Rule
from exploration.config.habitat.table import TABLE, rule_for
from exploration.config.keys import KEYS
from exploration.config.values import checked_value, parse_list
from mapper.errors import InputError, did_you_mean


@dataclass(frozen=True)
class Translation:
    """A Habitat config in this project's terms.

    Attributes:
        values: The checked values of the keys that it sets, by dotted name.
        report: Text for the user on what became of each of its settings.
        experiment: The config as it was read.
    """

    values: dict[str, Any]
    report: str
    experiment: Experiment


def translate(experiment: Experiment, overrides: Mapping[str, Any], evaluating: bool, workers: int) -> Translation:
    """Translate a Habitat config.

    Args:
        experiment: The config.
        overrides: The user's overrides of this project's keys. Other keys are worked out to suit them, but the caller
            must still apply them.
        evaluating: Whether to use the evaluation's split of the dataset, instead of training's.
        workers: The number of training processes.

    Raises:
        InputError: If a value is not valid, or the config asks for things that this project lacks. All of those are
            listed in one message.
    """
    source = str(experiment.path)
    raw_values = experiment.settings
    reader = SettingsReader(experiment)
    rules = _rules_in_order(experiment)
    policy_section = "GLOBAL." if str(raw_values["TRAINER_NAME"]).startswith("occant") else "FLAT."

    direct: dict[str, Any] = {}
    keys_set_by: dict[str, dict[str, Any]] = {}
    for setting, rule in rules.items():
        unsupported = _unsupported_parts(setting, raw_values[setting], rule)
        reader.unsupported += unsupported
        if isinstance(rule, Direct) and not unsupported:
            keys_set_by[setting] = _apply(rule, raw_values[setting], policy_section, f"{source}: {setting}")
            direct.update(keys_set_by[setting])

    defaults = {name: key.default for name, key in KEYS.items()}
    known = {**defaults, "ENV.BACKEND": "habitat", **direct, **overrides}
    combined = combined_keys(reader, known, evaluating, workers)
    if reader.unsupported:
        distinct = dict.fromkeys(reader.unsupported)
        raise InputError(f"{source} asks for what this project lacks: {'; '.join(distinct)}.")
    combined = {name: checked_value(name, value, source) for name, value in combined.items()}

    effects = {}
    for setting, raw in experiment.stated.items():
        keys_set = keys_set_by.get(setting, {})
        effects[setting] = describe_effect(rules[setting], raw, keys_set, known, was_read=setting in reader.names_read)
    worked_out = {name: value for name, value in combined.items() if name not in overrides}
    report = write_report(experiment, effects, worked_out)
    return Translation(values={**direct, **combined}, report=report, experiment=experiment)


def _rules_in_order(experiment: Experiment) -> dict[str, Rule | None]:
    """Return each setting's rule. Overridden settings come last, so that they win if two settings set one key."""
    settings = experiment.settings
    in_order = sorted(settings, key=lambda setting: setting in experiment.overridden)
    rules = {setting: rule_for(setting) for setting in in_order}
    if str(settings.get("NUM_PROCESSES")) == "-1":
        rules["NUM_PROCESSES"] = Ignored("NUM_ENVIRONMENTS replaces it")
    return rules


def _unsupported_parts(setting: str, raw: Any, rule: Rule | None) -> list[str]:
    """Return a description of each thing that a setting asks for and its rule does not allow."""
    if rule is None:
        if raw == "":  # It is a section with nothing in it.
            return []
        known_names = [name for name in TABLE if "*" not in name] + list(KEYS)
        hint = did_you_mean(setting, known_names).strip()
        return [f"the key {setting} ({hint})" if hint else f"the key {setting}"]
    if isinstance(rule, Restricted):
        allowed = rule.supported + rule.dropped
        return [f"{setting} {item}" for item in parse_list(str, raw) if str(item) not in allowed]
    if isinstance(rule, Direct) and isinstance(rule.convert, dict) and str(raw).lower() not in rule.convert:
        return [f"an empty {setting}" if raw == "" else f"{setting} {raw}"]
    return []


def _apply(rule: Direct, raw: Any, policy_section: str, source: str) -> dict[str, Any]:
    """Return the keys that a direct rule sets, with their checked values. Errors begin with `source`."""
    value = _converted(rule, raw)
    keys = {}
    for name in rule.keys:
        if name.startswith(POLICY):
            name = policy_section + name.removeprefix(POLICY)
        keys[name] = checked_value(name, value, source)
    return keys


def _converted(rule: Direct, raw: Any) -> Any:
    if rule.convert is None:
        return raw
    if isinstance(rule.convert, dict):
        return rule.convert[str(raw).lower()]
    try:
        return rule.convert(raw)
    except (ValueError, TypeError):
        return raw  # The key's own check refuses it, and says what it would have to be.
