"""Code of the user's own, which is imported only when the command line names it."""

from __future__ import annotations

import importlib
import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from exploration.runtime.user_files import UserFiles
from mapper.errors import InputError

#: By module. They are kept, because Python runs a module only at its first import.
_files_of_import: dict[ModuleType, set[str]] = defaultdict(set)


def import_user_module(name: str) -> ModuleType:
    """Import a module by its dotted name or its path."""
    path = Path(name)
    is_path = path.suffix == ".py" or name.startswith(".") or len(path.parts) > 1
    # An installed command does not look in the working folder by itself.
    sys.path.insert(0, str(path.parent.resolve()))
    loaded_before = set(sys.modules)
    try:
        with UserFiles(everything=True).watching() as used:
            module = importlib.import_module(path.stem.lstrip(".") if is_path else name)
    except (ModuleNotFoundError, ValueError) as error:
        raise InputError(f"Cannot import {name}: {error}.") from None

    # The package that was named is the user's even if it is installed among the libraries.
    package = module.__name__.partition(".")[0]
    siblings = [sys.modules[new] for new in set(sys.modules) - loaded_before if new.partition(".")[0] == package]
    sources = [getattr(loaded, "__file__", None) for loaded in (module, *siblings)]
    _files_of_import[module].update(used.digests(), filter(None, sources))
    return module


def files_of(module_names: Iterable[str]) -> UserFiles:
    """Import these modules, and return the files that importing them ran or read."""
    modules = [import_user_module(name) for name in module_names]
    return UserFiles(sorted({path for module in modules for path in _files_of_import[module]}))
