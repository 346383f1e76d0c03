"""Turning what people write in files and overrides into checked values of config keys.

A *raw* value is text from a file or the command line, a list of such texts, or a Python value from a caller. The key's
type decides how it is read, so that `1` is a valid learning rate, `1e6` a valid count and `no` a valid flag.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from exploration.config.keys import KEYS
from exploration.config.keys.key import Key
from mapper.errors import InputError, did_you_mean
from mapper.io.yaml_files import parse_yaml

_TRUE_WORDS = ("true", "yes", "on", "1")
_FALSE_WORDS = ("false", "no", "off", "0")
#: The ways to write an empty text or an empty list.
_EMPTY_WORDS = ("", "null", "~")
_TYPE_DESCRIPTIONS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
_THOUSANDS_SEPARATOR = re.compile(r"\d,0\d\d\b")
_MAX_ITEMS_SHOWN = 8
#: Values that stored configs may hold under another name, by key.
_RENAMED_VALUES = {"GLOBAL.REWARD": {"area_seen": "task"}}


def checked_entries(content: Mapping[str, Any], source: str, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the dotted name and the checked value of each key in a mapping.

    Args:
        content: Raw values by name. Names may be nested, dotted or in lower case.
        source: What error messages call the mapping, such as its file's name.
        prefix: The section that the mapping belongs to, with a final dot.

    Raises:
        InputError: If a name is not a key, or a value is not valid.
    """
    for written_name, raw in content.items():
        name = prefix + written_name.strip().upper()
        if name in KEYS:
            yield name, checked_value(name, raw, source)
        elif not any(key.startswith(f"{name}.") for key in KEYS):
            raise InputError(f"{source}: unknown key {prefix}{written_name}.{_suggestion(name)}")
        elif isinstance(raw, dict):
            yield from checked_entries(raw, source, f"{name}.")
        elif raw != "":  # A section is empty if all its lines are commented out.
            example = next(key for key in KEYS if key.startswith(f"{name}."))
            raise InputError(f"{source}: {name} is a section. Set one of its keys, such as {example}.")


def _suggestion(unknown_name: str) -> str:
    """Return a sentence that names the keys which may have been meant: those that end so, or else a similar one."""
    in_sections = [key for key in KEYS if key.endswith(f".{unknown_name}")]
    if in_sections:
        return f" Did you mean {' or '.join(in_sections)}?"
    sections = {name[:end] for name in KEYS for end, character in enumerate(name) if character == "."}
    suggestion = did_you_mean(unknown_name, [*KEYS, *sorted(sections)])
    first_part, _, _ = unknown_name.partition(".")
    if first_part in sections:
        return suggestion
    return f"{suggestion} If a module of yours declares it, add --import MODULE to the command."


def checked_value(name: str, raw: Any, source: str) -> Any:
    """Return a raw value as the type of the key `name`.

    Raises:
        InputError: If it is not of that type, or breaks the key's rule. The message begins with `source`, and says
            what the value would have to be.
    """
    key = KEYS[name]
    scalar_type = _scalar_type(key)
    value: Any
    try:
        if isinstance(key.default, list):
            value = [parse_scalar(scalar_type, item) for item in parse_list(scalar_type, raw)]
        else:
            value = parse_scalar(scalar_type, raw)
    except ValueError:
        raise InputError(f"{source}: {name} must be {_describe_type(name)}, not {_shown(raw)}.") from None
    if name in _RENAMED_VALUES:
        value = _RENAMED_VALUES[name].get(value, value)
    if key.rule and not key.rule.holds(value):
        raise InputError(f"{source}: {name} must be {key.rule.wording}, not {_shown(raw)}.")
    return value


def parse_scalar(scalar_type: type, raw: Any) -> Any:
    """Return a raw value as a `str`, `bool`, `int` or finite `float`, or raise a `ValueError`."""
    if isinstance(raw, (list, tuple, dict)):
        raise ValueError("Expected a single value.")
    text = str(raw).strip()
    if scalar_type is str:
        return "" if text in _EMPTY_WORDS else text
    if scalar_type is bool:
        if text.lower() not in _TRUE_WORDS + _FALSE_WORDS:
            raise ValueError("Expected true or false.")
        return text.lower() in _TRUE_WORDS
    number = float(text)
    if not math.isfinite(number):
        raise ValueError("Expected a finite number.")
    if scalar_type is int and not number.is_integer():
        raise ValueError("Expected a whole number.")
    return scalar_type(number)


def parse_list(item_type: type, raw: Any) -> Sequence[Any]:
    """Return the items of a raw list, which are still raw themselves, or raise a `ValueError`.

    A list of numbers may be written as `[1, 2]`, `(1, 2)` or `1, 2`. A list of texts needs its brackets, because
    without them the text is one item, such as a path, which may contain commas.
    """
    if isinstance(raw, (list, tuple)):
        return raw
    if isinstance(raw, dict):
        raise ValueError("Expected a list.")
    text = str(raw).strip()
    has_brackets = text[:1] + text[-1:] in ("[]", "()")
    if item_type is str and (not has_brackets or Path(text).exists()):
        return [] if text in _EMPTY_WORDS else [text]
    if _THOUSANDS_SEPARATOR.search(text):
        raise ValueError("A number such as 100,000 would be read as two items.")
    items_text = text[1:-1] if has_brackets else text
    return parse_yaml(f"[{items_text}]", "a list")


def _scalar_type(key: Key) -> type:
    """Return the type of a key's value, or of its items if it is a list."""
    if not isinstance(key.default, list):
        return type(key.default)
    return type(key.default[0]) if key.default else key.item_type


def _describe_type(name: str) -> str:
    """Return the words that complete "KEY must be ..." for a value of the wrong type."""
    key = KEYS[name]
    if key.rule and name.startswith("GYM.ARGUMENTS"):
        # A mapping that is not in quotes cannot be used, since it was read with all its values as text.
        return f"{key.rule.wording}, in quotes"
    if isinstance(key.default, list):
        made_up = ["a", "b"] if key.item_type is str else [0, 1]
        return f"a list such as {key.default or made_up}"
    return f"{_TYPE_DESCRIPTIONS[type(key.default)]}, such as {key.default!r}"


def _shown(raw: Any) -> str:
    """Return a raw value for an error message. It is cut short, since YAML aliases can make a nested value huge."""
    if isinstance(raw, dict):
        return "a section"
    if isinstance(raw, (list, tuple)):
        items = ["..." if isinstance(item, (list, dict)) else str(item) for item in raw[:_MAX_ITEMS_SHOWN]]
        return f"[{', '.join(items)}]"
    return f"{raw!r:.80}"
