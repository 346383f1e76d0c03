"""The kinds of rule by which a setting of a Habitat config is translated."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple, Union

#: At the start of a key in a `Direct` rule, this stands for FLAT or GLOBAL, whichever the config's PPO trains.
POLICY = "POLICY."


class Direct(NamedTuple):
    """The setting's value is copied to some keys.

    Attributes:
        keys: The dotted names of those keys.
        convert: A function of the value, or a table from each supported value, in lower case, to the keys' value.
            With None, the value is copied as it is.
    """

    keys: tuple[str, ...]
    convert: Callable[[Any], Any] | dict[str, Any] | None = None


class Restricted(NamedTuple):
    """The setting changes no key, but only some values are supported. A list is checked item by item.

    Attributes:
        supported: The values that describe what this project does anyway.
        dropped: Further values that are accepted, although this project does without them. The report says so.
    """

    supported: tuple[str, ...]
    dropped: tuple[str, ...] = ()


class Combined(NamedTuple):
    """The setting is read together with others, by `combined.py`. `affects` names the resulting keys in the report."""

    affects: str


class ReadElsewhere(NamedTuple):
    """The setting is read outside the translation. `use` says in the report what it is read for."""

    use: str


class Ignored(NamedTuple):
    """The setting has no effect. `reason` says why in the report."""

    reason: str


Rule = Union[Direct, Restricted, Combined, ReadElsewhere, Ignored]
