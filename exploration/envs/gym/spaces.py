"""Converting between Gymnasium's spaces and the named arrays that our networks read."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import Space, spaces

#: The name of an observation that is a single array.
_DEFAULT_NAME = "observation"


def named_arrays(space: Space, observation: Any) -> dict[str, np.ndarray]:
    """Return an observation of `space`, or a batch of them, as arrays by name. Discrete values count from 0."""
    arrays = {}
    for name, leaf, value in leaf_spaces(space, observation):
        array = np.asarray(value)
        arrays[name] = array - leaf.start if isinstance(leaf, spaces.Discrete) else array
    return arrays


def native_actions(space: Space, actions: np.ndarray) -> np.ndarray:
    """Return a policy's actions as a batch of elements of `space`.

    Args:
        space: A Discrete or a Box.
        actions: For a Discrete, [batch] indices from 0. For a Box, [batch, size] numbers, which are clipped to it.
    """
    if isinstance(space, spaces.Discrete):
        return actions + space.start
    assert isinstance(space, spaces.Box)
    return actions.reshape(len(actions), *space.shape).astype(space.dtype).clip(space.low, space.high)


def leaf_spaces(space: Space, value: Any = None, path: tuple[str, ...] = ()) -> Iterator[tuple[str, Space, Any]]:
    """Yield the name of each space that has no parts, that space, and its part of `value` if one is given."""
    if not isinstance(space, (spaces.Dict, spaces.Tuple)):
        yield ".".join(path) or _DEFAULT_NAME, space, value
        return
    parts: Any = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
    for key, part in parts:
        part_value = None if value is None else value[key]
        yield from leaf_spaces(part, part_value, (*path, str(key)))
