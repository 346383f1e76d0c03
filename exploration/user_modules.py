"""Code of the user's own, which is imported only when the command line names it."""

from __future__ import annotations

import importlib
import sys
from pathlib import Path
from types import ModuleType

from mapper.errors import InputError


def import_user_module(name: str) -> ModuleType:
    """By its dotted name or its path."""
    path = Path(name)
    is_path = path.suffix == ".py" or name.startswith(".") or len(path.parts) > 1
    # An installed command does not look in the working folder by itself.
    sys.path.insert(0, str(path.parent.resolve()))
    try:
        return importlib.import_module(path.stem.lstrip(".") if is_path else name)
    except (ModuleNotFoundError, ValueError) as error:
        raise InputError(f"Cannot import {name}: {error}.") from None
