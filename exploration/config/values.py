"""What people type, turned into the type of a config key."""

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import Any

from exploration.config.keys import KEYS
from mapper.errors import InputError
from mapper.io.yaml_files import parse_yaml

_TRUTHS = {**dict.fromkeys(["true", "yes", "on", "1"], True), **dict.fromkeys(["false", "no", "off", "0"], False)}
_NOTHING = ("", "null", "~")
_TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def checked_value(name: str, typed: Any, source: str) -> Any:
    """The value for key `name`, or an error that says what it would have to be."""
    default, _, rule, items = KEYS[name]
    is_list = isinstance(default, list)
    kind = (type(default[0]) if default else items) if is_list else type(default)
    try:
        value = [scalar(kind, item) for item in list_items(kind, typed)] if is_list else scalar(kind, typed)
    except (ValueError, KeyError):
        wanted = (
            f"a list such as {default or (['a', 'b'] if kind is str else [0, 1])}"
            if is_list
            else f"{_TYPE_NAMES[kind]}, such as {default!r}"
        )
        if rule and name.startswith("GYM.ARGUMENTS"):  # a mapping that is not in quotes has lost its types
            wanted = f"{rule.wording}, in quotes"
        raise InputError(f"{source}: {name} must be {wanted}, not {_shown(typed)}.") from None
    if rule and not rule.holds(value):
        raise InputError(f"{source}: {name} must be {rule.wording}, not {_shown(typed)}.")
    return value


def _shown(typed: Any) -> str:
    """Never the whole of a nested value: YAML aliases can make a small file a huge one."""
    if isinstance(typed, (list, tuple)):
        return f"[{', '.join('...' if isinstance(item, (list, dict)) else str(item) for item in typed[:8])}]"
    return "a section" if isinstance(typed, dict) else f"{typed!r:.80}"


def scalar(kind: type, typed: Any) -> Any:
    if isinstance(typed, (list, tuple, dict)):
        raise ValueError
    text = str(typed).strip()
    if kind is str:
        return "" if text in _NOTHING else text
    if kind is bool:
        return _TRUTHS[text.lower()]
    number = float(text)
    if not math.isfinite(number) or (kind is int and not number.is_integer()):
        raise ValueError
    return kind(number)


def list_items(kind: type, typed: Any) -> Any:
    if isinstance(typed, (list, tuple)):
        return typed
    if isinstance(typed, dict):
        raise ValueError
    text = str(typed).strip()
    bracketed = text[:1] + text[-1:] in ("[]", "()")
    if kind is str and (not bracketed or Path(text).exists()):
        return [] if text in _NOTHING else [text]  # one path, commas and all
    if re.search(r"\d,0\d\d\b", text):  # 100,000 is no list of two
        raise ValueError
    return parse_yaml(f"[{text[1:-1] if bracketed else text}]", "a list")
