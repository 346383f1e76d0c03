"""The config keys that a plug-in, which is a module of the user's, adds to ours."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from exploration.config.keys import KEYS
from exploration.config.keys.key import Key
from exploration.config.values import checked_value
from mapper.errors import InputError

_NAME_PATTERN = re.compile(r"[A-Z][A-Z\d_]*")
_SCALAR_TYPES = (bool, int, float, str)
#: The first parts of our own keys' names. This is worked out before any plug-in can have added to them.
_SHIPPED_NAMES = frozenset(name.partition(".")[0] for name in KEYS)


def declare_keys(section: str, **keys: Key) -> None:
    """Add a section of config keys. From then on they are read, checked, saved and overridden like any other.

    Call this at the top level of your module, as in `declare_keys("NOVELTY", BONUS=Key(0.1, "The reward ..."))`. The
    function that builds your part then reads `config.NOVELTY.BONUS`.

    Args:
        section: The section's name, in capitals. It must not be one of the shipped sections.
        **keys: The keys, by their names in capitals. A default is a bool, an int, a float, a str, or a list of one of
            these. Its type is the key's type, so write `1.0` and not `1` for a key that takes fractions.

    Raises:
        InputError: If a name or a default is not valid.
    """
    for name in (section, *keys):
        if not _NAME_PATTERN.fullmatch(name):
            raise InputError(f"declare_keys: write {name!r} in capitals, digits and underscores, as in CELL_M.")
    if section in _SHIPPED_NAMES:
        raise InputError(f"declare_keys: {section} belongs to the shipped keys. Choose a section name of your own.")
    for name, key in keys.items():
        if not isinstance(key, Key) or not _is_plain_value(key.default):
            raise InputError(
                f"declare_keys: {section}.{name} must be a Key(default, meaning), whose default is a bool, a number, a "
                "text or a list of those."
            )
        if key.rule and not key.rule.holds(key.default):
            raise InputError(f"declare_keys: {section}.{name} must be {key.rule.wording}, and its default is not.")
    KEYS.update({f"{section}.{name}": key for name, key in keys.items()})


def plugin_sections(content: Mapping[str, Any]) -> list[str]:
    """Return the names of those sections of a stored config that are a plug-in's."""
    return [
        name
        for name, entry in content.items()
        if name not in _SHIPPED_NAMES and _NAME_PATTERN.fullmatch(name) and isinstance(entry, dict)
    ]


def stored_plugin_values(section: str, content: Mapping[str, Any], source: str) -> dict[str, Any]:
    """Return the values of a plug-in's section in a stored config, by dotted name.

    Results are compared and drawn without the plug-in. So a key that nobody has declared is kept as it was stored.

    Args:
        section: The section's name.
        content: Its values by name, with the types that YAML gives them.
        source: What error messages call the config.
    """
    values = {}
    for short_name, value in content.items():
        name = f"{section}.{short_name}"
        if name in KEYS:
            values[name] = checked_value(name, value, source)
        elif _NAME_PATTERN.fullmatch(str(short_name)) and _is_plain_value(value):
            values[name] = value
        else:
            raise InputError(f"{source}: unknown key {name}.")
    return values


def _is_plain_value(value: object) -> bool:
    items = value if isinstance(value, list) else [value]
    return all(type(item) in _SCALAR_TYPES for item in items)
