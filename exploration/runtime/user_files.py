"""The files that the user's own code consists of, or reads: its modules, its weights, its settings.

An evaluation stores their digests, to tell later whether it still has the same agent. They are found through Python's
audit events, which also show what a class imports or opens long after it was made. A file that a library opens from
C or Rust raises no event, and is not seen.
"""

from __future__ import annotations

import functools
import os
import sys
import sysconfig
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Any

from exploration.runtime.outputs import file_digest

#: The folders of this project's packages.
PACKAGES = [Path(__file__).resolve().parents[2] / name for name in ("exploration", "mapper", "policies")]
_SYSTEM_FOLDERS = [Path(name) for name in ("/proc", "/sys", "/dev", "/etc", "/run", sysconfig.get_path("stdlib"))]
#: A RAM disk and removable drives hold the user's files, although they are mounted inside the system's folders.
_USER_MOUNTS = ("/dev/shm", "/run/media")
_LIBRARY_FOLDER_NAMES = {"site-packages", "dist-packages"}
_COMPILER_CACHE_SUFFIXES = (".pyc", ".nbi", ".nbc")  # Python's and numba's


class UserFiles:
    """Collects digests while `watching`, each at the moment when its file is first used.

    Args:
        known: the user's files so far. Whatever their code goes on to import or read is added.
        everything: whether all code that runs counts as the user's, as it does while their module is imported.
    """

    def __init__(self, known: Iterable[str] = (), everything: bool = False) -> None:
        self._digests = {path: file_digest(Path(path)) for path in known if Path(path).is_file()}
        self._everything = everything
        self._written: set[str] = set()

    def digests(self) -> dict[str, str]:
        """Return the SHA-256 of each file by its absolute path. A file that the code also writes is no input."""
        return {path: digest for path, digest in self._digests.copy().items() if path not in self._written}

    @contextmanager
    def watching(self) -> Iterator[UserFiles]:
        """Collect for the length of the block."""
        if not (self._digests or self._everything):  # there is no code of the user's
            yield self
            return
        _install_hook()
        _watchers.append(self)
        try:
            yield self
        finally:
            _watchers.remove(self)

    def note(self, path: str, is_written: bool) -> None:
        """Take note of a file that the running code is about to use."""
        if is_written:
            self._written.add(path)
        elif path not in self._digests and (self._everything or self._called_by_user()) and _is_input(Path(path)):
            self._digests[path] = file_digest(Path(path))

    def _called_by_user(self) -> bool:
        frame: FrameType | None = sys._getframe()
        while frame is not None and frame.f_code.co_filename not in self._digests:
            frame = frame.f_back
        return frame is not None


_watchers: list[UserFiles] = []
_thread = threading.local()


@functools.cache
def _install_hook() -> None:
    """Install it once, since Python cannot remove one."""
    sys.addaudithook(_on_audit_event)


def _on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in ("open", "exec", "import") or not _watchers or getattr(_thread, "in_hook", False):
        return
    if event == "open":
        name = arguments[0]
    elif event == "exec":  # a module's code, whether it came from the source or from a .pyc
        name = getattr(arguments[0], "co_filename", None)
    else:  # this names a file only for a compiled extension
        name = arguments[1]
    if not isinstance(name, (str, bytes, os.PathLike)):
        return
    is_written = event == "open" and bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
    _thread.in_hook = True  # taking a digest opens the file too
    try:
        with suppress(OSError):  # the user's own call is about to report it
            for watcher in _watchers:
                watcher.note(str(Path(os.fsdecode(name)).absolute()), is_written)
    finally:
        _thread.in_hook = False


def _is_input(path: Path) -> bool:
    """Return whether this is a file of the user's, and not a library's, the system's, a cache or our own."""
    if path.suffix in _COMPILER_CACHE_SUFFIXES or _LIBRARY_FOLDER_NAMES.intersection(path.parts) or not path.is_file():
        return False
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = path.resolve()
    system_folders = [] if any(path.is_relative_to(mount) for mount in _USER_MOUNTS) else _SYSTEM_FOLDERS
    return not any(path.is_relative_to(folder.resolve()) for folder in (*system_folders, *PACKAGES, cache))
