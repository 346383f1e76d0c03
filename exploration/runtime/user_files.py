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
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Any

from exploration.runtime.cache import user_cache_folder
from exploration.runtime.outputs import file_digest

#: The folders of this project's packages.
PACKAGES = [Path(__file__).resolve().parents[2] / name for name in ("exploration", "mapper", "policies")]
_SYSTEM_FOLDERS = [Path(name) for name in ("/proc", "/sys", "/dev", "/etc", "/run", sysconfig.get_path("stdlib"))]
#: A RAM disk and removable drives hold the user's files, although they are mounted inside the system's folders.
_USER_MOUNTS = ("/dev/shm", "/run/media")
_LIBRARY_FOLDER_NAMES = {"site-packages", "dist-packages"}
#: The files in which Python and numba cache compiled code.
_COMPILER_CACHE_SUFFIXES = (".pyc", ".nbi", ".nbc", ".nbl")
#: The audit events that Python raises when it is about to use a file.
_FILE_EVENTS = ("open", "exec", "import")


class UserFiles:
    """Collects the digests of the files that the user's code uses, each at the moment when it is first used.

    Args:
        known: The paths of the user's files so far. Whatever their code goes on to import or read is added.
        everything: Whether all code that runs counts as the user's, as it does while their module is imported.
    """

    def __init__(self, known: Iterable[str] = (), everything: bool = False) -> None:
        self._digests = {path: file_digest(Path(path)) for path in known if Path(path).is_file()}
        self._everything = everything
        self._written: set[str] = set()
        self._callers: set[FrameType] = set()  # the functions that were running when the watch began

    def digests(self) -> dict[str, str]:
        """Return the SHA-256 of each file by its absolute path. A file that the code also writes is no input."""
        return {path: digest for path, digest in self._digests.copy().items() if path not in self._written}

    @contextmanager
    def watching(self) -> Iterator[UserFiles]:
        """Collect the files that are used during the block, in any thread."""
        if not (self._digests or self._everything):  # There is no code of the user's to watch.
            yield self
            return
        _install_hook()
        self._callers = {frame for frame, _line in traceback.walk_stack(sys._getframe())}
        _watchers.append(self)
        try:
            yield self
        finally:
            _watchers.remove(self)
            self._callers = set()

    def note(self, path: str, is_written: bool, is_run: bool) -> None:
        """Take note of a file that the running code is about to write, to run, or else to read."""
        if is_written:
            self._written.add(path)
            return
        if path in self._digests:
            return
        # Importing torch inspects the call stack, which reads the script that started this program.
        if not is_run and any(frame.f_code.co_filename == path for frame in self._callers):
            return
        is_used_by_user = self._everything or self._called_by_user()
        if is_used_by_user and _is_input(Path(path)):
            self._digests[path] = file_digest(Path(path))

    def _called_by_user(self) -> bool:
        """Return whether a function of the user's is running, apart from a script that has called this program."""
        frame: FrameType | None = sys._getframe()
        while frame is not None and frame not in self._callers:
            if frame.f_code.co_filename in self._digests:
                return True
            frame = frame.f_back
        return False


#: The collections that are watching at present.
_watchers: list[UserFiles] = []
_thread = threading.local()


@functools.cache
def _install_hook() -> None:
    """Install the audit hook. This happens only once, because Python cannot remove an audit hook."""
    sys.addaudithook(_on_audit_event)


def _on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    """Tell every watcher of the file that an audit event names, if it names one."""
    if event not in _FILE_EVENTS or not _watchers or getattr(_thread, "in_hook", False):
        return
    is_written = False
    if event == "open":
        name, _mode, flags = arguments
        is_written = bool(flags & (os.O_WRONLY | os.O_RDWR))
    elif event == "exec":  # A module's code names its source, also if it was loaded from a .pyc.
        code = arguments[0]
        name = getattr(code, "co_filename", None)
    else:  # An import names a file only for a compiled extension.
        _module, name = arguments[:2]
    if not isinstance(name, (str, bytes, os.PathLike)):
        return

    _thread.in_hook = True  # Taking a digest opens the file, which raises another event.
    try:
        with suppress(OSError):  # The user's own call is about to report it.
            for watcher in _watchers:
                watcher.note(str(Path(os.fsdecode(name)).absolute()), is_written, is_run=event != "open")
    finally:
        _thread.in_hook = False


def _is_input(path: Path) -> bool:
    """Return whether this is a file of the user's, and not a library's, the system's, a cache or our own."""
    if path.suffix in _COMPILER_CACHE_SUFFIXES or _LIBRARY_FOLDER_NAMES.intersection(path.parts) or not path.is_file():
        return False
    path = path.resolve()
    excluded_folders = [*PACKAGES, user_cache_folder()]
    if not any(path.is_relative_to(mount) for mount in _USER_MOUNTS):
        excluded_folders += _SYSTEM_FOLDERS
    return not any(path.is_relative_to(folder.resolve()) for folder in excluded_folders)
