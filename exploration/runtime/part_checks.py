"""Check what a user's own part has and returns, so that a mistake is reported with the name of the user's class."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from mapper.errors import InputError


def check_shape(part: object, method: str, what: str, array: ArrayLike, shape: tuple[int, ...], meaning: str) -> None:
    """Raise an InputError if an array that a part has returned is not of the expected shape.

    Args:
        part: The task or policy.
        method: The name of its method that returned the array.
        what: What the message calls the array, such as "rewards".
        array: The array, or whatever came in its place.
        shape: The shape that it must have.
        meaning: That shape in words, such as "one for each robot of the batch".
    """
    if np.shape(array) != shape:
        found = "None" if array is None else f"shape {np.shape(array)}"
        raise InputError(f"{type(part).__name__}.{method} must return {what} of shape {shape}, {meaning}, not {found}.")


def check_type(part: object, method: str, returned: object, expected: type) -> None:
    """Raise an InputError if what a part's method has returned is not an instance of `expected`."""
    if not isinstance(returned, expected):
        found = "None" if returned is None else type(returned).__name__
        raise InputError(f"{type(part).__name__}.{method} must return a {expected.__name__}, not {found}.")


def check_has_attribute(part: object, name: str, advice: str) -> None:
    """Raise an InputError that ends in `advice` if a part lacks an attribute."""
    if not hasattr(part, name):
        raise InputError(f"{type(part).__name__} has no attribute `{name}`. {advice}")
