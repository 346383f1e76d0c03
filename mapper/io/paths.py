"""Paths as users type them."""

from __future__ import annotations

import os
from pathlib import Path


def user_path(typed: str) -> Path:
    """Return the path that a user typed, with a leading ~ replaced by the home folder."""
    # `Path.expanduser` would raise on a name such as ~draft.yaml.
    return Path(os.path.expanduser(typed))  # noqa: PTH111
