"""Importing the user's own code. A module is imported only when the command line names it."""

from __future__ import annotations

import importlib
import shlex
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from types import ModuleType

from exploration.runtime.outputs import file_digest
from exploration.runtime.user_files import UserFiles
from mapper.errors import InputError, did_you_mean

#: The files that importing each module ran or read, with their digests at that time. They are kept, because Python
#: runs a module only once.
_files_by_module: dict[ModuleType, dict[str, str]] = defaultdict(dict)


class NotRegistered(InputError):
    """A config names a part that no imported module has registered.

    Args:
        finding: The sentences that say which name is unknown.
        advice: The sentences that say what to do.
    """

    def __init__(self, finding: str, advice: str = "") -> None:
        super().__init__(f"{finding} {advice}".strip())
        self.finding = finding


def import_user_module(name: str) -> ModuleType:
    """Import a module, given its dotted name (`my_package.parts`) or its path (`../parts.py`)."""
    path = Path(name)
    is_path = path.suffix == ".py" or name.startswith(".") or len(path.parts) > 1
    module_name = path.stem.lstrip(".") if is_path else name
    # For a dotted name this adds the working folder, in which an installed command does not look by itself.
    sys.path.insert(0, str(path.parent.resolve()))

    names_before = set(sys.modules)
    try:
        with UserFiles(everything=True).watching() as used_files:
            module = importlib.import_module(module_name)
    except (ModuleNotFoundError, ValueError) as error:
        raise InputError(f"Cannot import {name}: {error}.") from None

    # The package that was named is the user's, even if it is installed among the libraries.
    sources = UserFiles(_package_sources(module, set(sys.modules) - names_before))
    _files_by_module[module] = {**used_files.digests(), **sources.digests(), **_files_by_module[module]}
    return module


def files_of(module_names: Iterable[str]) -> UserFiles:
    """Import these modules, and return the files that importing them ran or read."""
    return UserFiles(sorted(_digests_at_import(module_names)))


def imported_versions(module_names: Iterable[str]) -> dict[str, str]:
    """Return the names of these modules' files, by the digests that they had when this process imported them."""
    return {digest: Path(path).name for path, digest in _digests_at_import(module_names).items()}


def changed_since(versions: Mapping[str, str], module_names: Iterable[str]) -> list[str]:
    """Return the names of these modules' files of which `versions`, from `imported_versions`, has another version."""
    current = imported_versions(module_names)
    return sorted({name for digest, name in current.items() if digest not in versions and name in versions.values()})


def edited_since_import(module_names: Iterable[str]) -> list[str]:
    """Return the names of these modules' files that are no longer as this process imported them."""
    digests = {Path(path): digest for path, digest in _digests_at_import(module_names).items()}
    return [path.name for path, digest in digests.items() if not path.is_file() or file_digest(path) != digest]


def _digests_at_import(module_names: Iterable[str]) -> dict[str, str]:
    modules = [import_user_module(name) for name in module_names]
    return {path: digest for module in modules for path, digest in _files_by_module[module].items()}


def _package_sources(module: ModuleType, new_names: Iterable[str]) -> list[str]:
    """Return the source files of `module`, and of those newly imported modules that are in the same package."""
    package = module.__name__.partition(".")[0]
    siblings = [sys.modules[name] for name in new_names if name.partition(".")[0] == package]
    sources = [getattr(member, "__file__", None) for member in (module, *siblings)]
    return [source for source in sources if source]


def unregistered_name_error(key: str, name: str, registered: Collection[str]) -> InputError:
    """Return the error for a config key whose value, `name`, is not among the names in its registry."""
    return NotRegistered(
        f"{key} must be {' or '.join(registered)}, not {name!r}.{did_you_mean(name, registered)}",
        advice="If a module of yours registers that name, add --import MODULE to the command.",
    )


def missing_plugin_error(checkpoint_name: str, plugins: Iterable[str], cause: NotRegistered) -> InputError:
    """Return the error for a checkpoint that was trained with these modules, and names a part that is not there."""
    options = " ".join(f"--import {shlex.quote(module)}" for module in plugins)
    return InputError(
        f"{checkpoint_name} needs a plug-in: it was trained with `{options}`. Opening a checkpoint imports nothing, so "
        f"add that to the command if you trust the code. In Python, import it first. Without it, {cause.finding}"
    )
