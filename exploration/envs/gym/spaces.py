"""Gymnasium's spaces, in the terms of our networks."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from mapper.errors import InputError
from policies.flat.arrays import ObservationSpec

_WHOLE = "observation"  # the name of one that has no parts


def observed_in(space: Space) -> dict[str, ObservationSpec]:
    """The arrays of an observation. Those in nested Dicts and Tuples are named by their path, with dots."""
    found = {}
    for name, part, _ in _leaves(space, None, ""):
        if isinstance(part, spaces.Discrete):
            found[name] = ObservationSpec((), np.int64, int(part.n))
        elif isinstance(part, (spaces.Box, spaces.MultiBinary, spaces.MultiDiscrete)):
            found[name] = ObservationSpec(part.shape, part.dtype.type if isinstance(part, spaces.Box) else np.float32)
        else:
            raise InputError(f"The observation {name} is a {type(part).__name__}; it must be a Box, Discrete or Dict.")
    return found


def named_arrays(space: Space, observation: Any) -> dict[str, np.ndarray]:
    """For an observation of `space`, or a batch of them."""
    return {
        name: np.asarray(value) - part.start if isinstance(part, spaces.Discrete) else np.asarray(value)
        for name, part, value in _leaves(space, observation, "")
    }


def native_actions(space: Space, actions: np.ndarray) -> np.ndarray:
    """From a batch of flat or zero-based actions."""
    if isinstance(space, spaces.Discrete):
        return actions + space.start
    assert isinstance(space, spaces.Box)
    return actions.reshape(len(actions), *space.shape).astype(space.dtype).clip(space.low, space.high)


def _leaves(space: Space, value: Any, path: str) -> Iterator[tuple[str, Space, Any]]:
    if not isinstance(space, (spaces.Dict, spaces.Tuple)):
        yield path[1:] or _WHOLE, space, value
        return
    for key, part in space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces):
        yield from _leaves(part, None if value is None else value[key], f"{path}.{key}")
