"""The exception that means "the input is wrong", as opposed to "the code is wrong"."""

from __future__ import annotations

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A mistake that the user can correct. The message names the file, key or value, and says what would be right."""


def did_you_mean(typed: str, known: Iterable[str]) -> str:
    """Return a sentence that suggests the known name nearest to `typed`, or "" if none is near.

    The sentence begins with a space, so that it can be appended to an error message.
    """
    name_by_lower_case = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(typed.lower(), name_by_lower_case, n=1)
    if not nearest:
        return ""
    return f" Did you mean {name_by_lower_case[nearest[0]]}?"
