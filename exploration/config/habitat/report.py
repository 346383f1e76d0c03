"""The report that tells the user what became of each setting of a Habitat config."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from exploration.config.habitat.reading import TASK_FILE_PREFIX, Experiment
from exploration.config.habitat.rules import Combined, Ignored, ReadElsewhere, Restricted, Rule

_NO_EFFECT = "no effect"


def describe_effect(
    rule: Rule | None, raw: Any, keys_set: Mapping[str, Any], final: Mapping[str, Any], was_read: bool
) -> str:
    """Return a few words on what one setting did.

    Args:
        rule: The setting's rule.
        raw: Its value, as it was written.
        keys_set: The keys that its rule set, with their values.
        final: The keys' values after all other settings and the overrides.
        was_read: Whether any key was worked out from it.
    """
    if keys_set:
        in_force = [f"{name} {value}" for name, value in keys_set.items() if final[name] == value]
        return " and ".join(in_force) or f"{_NO_EFFECT}: another key sets {' and '.join(keys_set)}"
    if isinstance(rule, Combined):
        return f"goes into {rule.affects}" if was_read else f"{_NO_EFFECT}: it does not apply beside the other settings"
    if isinstance(rule, Ignored):
        return f"{_NO_EFFECT}: {rule.reason}"
    if isinstance(rule, ReadElsewhere):
        return rule.use
    if isinstance(rule, Restricted):
        dropped = [item for item in rule.dropped if item in str(raw)]
        if dropped:
            return f"as here, but {' and '.join(dropped)} are left out"
    return "as here"


def write_report(experiment: Experiment, effects: Mapping[str, str], worked_out: Mapping[str, Any]) -> str:
    """Return the report. Settings with the same effect share a line, and those with no effect come last.

    Args:
        experiment: The config that was translated.
        effects: What `describe_effect` said of each stated setting.
        worked_out: The keys that follow from several settings, with their values.
    """
    settings_by_effect = defaultdict(list)
    for setting, effect in effects.items():
        settings_by_effect[effect].append(setting.removeprefix(TASK_FILE_PREFIX))
    lines = [f"{experiment.path} is read as a config of {experiment.codebase}:"]
    for effect in sorted(settings_by_effect, key=lambda effect: _NO_EFFECT in effect):
        lines.append(f"  {', '.join(settings_by_effect[effect])} -> {effect}")
    values = ", ".join(f"{name} {value}" for name, value in worked_out.items())
    lines.append(f"  Worked out: {values}.")
    return "\n".join(lines)
