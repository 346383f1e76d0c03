"""Overrides: the flat lists of words, such as ["SEED", 1, "ENV.NOISE=rough"], that change a config's keys."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from mapper.errors import InputError


def as_overrides(values: Mapping[str, object]) -> list[object]:
    """Return the overrides that set each key of `values`: [key, value, key, value, ...]."""
    overrides: list[object] = []
    for name, value in values.items():
        overrides += [name, value]
    return overrides


def override_pairs(overrides: Sequence[object]) -> Iterator[tuple[str, object]]:
    """Yield the key and the value of each override, which is two words `KEY VALUE` or one word `KEY=VALUE`."""
    words = iter(overrides)
    for word in words:
        name, equals_sign, attached_value = str(word).partition("=")
        value = attached_value if equals_sign else next(words, None)
        if value is None:
            raise InputError(f"command line: {name} has no value. Overrides are pairs: KEY VALUE.")
        yield name, value
