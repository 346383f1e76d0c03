"""What a command shows on the terminal while it runs: the log's messages, and the failures of background threads."""

from __future__ import annotations

import errno
import logging
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

_LOGGED_PACKAGES = ("exploration", "mapper")
_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class _NoRepeatedWarnings(logging.Filter):
    """Lets each warning through only once. A scene, for example, is read several times, and would warn each time."""

    def __init__(self) -> None:
        self._warnings_shown: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        message = record.getMessage()
        if message in self._warnings_shown:
            return False
        if record.levelno >= logging.WARNING:
            self._warnings_shown.add(message)
        return True


@contextmanager
def logging_to_console() -> Iterator[logging.Handler]:
    """Show the project's log messages on standard error, and yield the handler that does so."""
    handler = logging.StreamHandler()
    handler.addFilter(_NoRepeatedWarnings())
    loggers = [logging.getLogger(package) for package in _LOGGED_PACKAGES]
    for logger in loggers:
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
    try:
        yield handler
    finally:
        for logger in loggers:
            logger.removeHandler(handler)


@contextmanager
def silencing_full_disk_in_threads() -> Iterator[None]:
    """Print no traceback for a thread that fails because the disk is full.

    TensorBoard's writer thread hands that error on to the main thread, which reports it in one line.
    """
    previous_hook = threading.excepthook
    threading.excepthook = _print_unless_disk_is_full
    try:
        yield
    finally:
        threading.excepthook = previous_hook


def is_disk_full(error: BaseException | None) -> bool:
    """Return whether an error says that the disk or the quota is full, or that a file has reached its size limit."""
    return isinstance(error, OSError) and error.errno in _DISK_FULL_ERRNOS


def _print_unless_disk_is_full(failure: threading.ExceptHookArgs) -> None:
    if not is_disk_full(failure.exc_value):
        traceback.print_exception(failure.exc_type, failure.exc_value, failure.exc_traceback)
