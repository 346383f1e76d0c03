"""The description of one config key, and the rules that several sections put on values."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple, Union


class Rule(NamedTuple):
    """A condition on the value of a key.

    Attributes:
        wording: The words that complete the error message "KEY must be ...".
        holds: Takes a value that already has the key's type, and returns whether it is allowed.
    """

    wording: str
    holds: Callable[[Any], bool]


class Key(NamedTuple):
    """One config key.

    Attributes:
        default: The value where no file and no override gives one. Its type is the key's type.
        meaning: What the key does, in full sentences and with units. The manual prints it.
        rule: The condition on values, or None if any value of the right type will do.
        item_type: The type of a list's items. It is needed only where the default is an empty list.
    """

    default: Any
    meaning: str
    rule: Rule | None = None
    item_type: type = str


#: Keys and nested sections, by name.
Section = dict[str, Union[Key, "Section"]]


def between(low: float, high: float) -> Rule:
    """Return the rule that a number lies from `low` to `high`, both included."""
    return Rule(f"from {low:,} to {high:,}", lambda value: low <= value <= high)


def one_of(*names: str) -> Rule:
    """Return the rule that a value is one of `names`."""
    return Rule(" or ".join(names), lambda value: value in names)


def multiple_of(factor: int, up_to: int) -> Rule:
    """Return the rule that a number is a positive multiple of `factor`, and at most `up_to`."""
    return Rule(f"a multiple of {factor} up to {up_to}", lambda value: 0 < value <= up_to and value % factor == 0)


POSITIVE = Rule("above 0", lambda value: value > 0)
NOT_NEGATIVE = Rule("0 or more", lambda value: value >= 0)
FRACTION = between(0, 1)
FRACTION_BELOW_ONE = Rule("from 0 to below 1", lambda value: 0 <= value < 1)
STEP_COUNT = between(1, 1_000_000)
RANDOM_SEED = between(0, 2**32 - 1)
NOT_EMPTY = Rule("at least one", lambda items: len(items) > 0)
NONE_NEGATIVE = Rule("numbers from 0 on", lambda numbers: all(number >= 0 for number in numbers))
