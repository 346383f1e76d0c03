"""A worker's log file, which gets all that the project logs and the error that ends a run."""

from __future__ import annotations

import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from logging.handlers import BufferingHandler
from pathlib import Path

_LOGGED_PACKAGES = ("exploration", "mapper")


class _QuietFileHandler(logging.FileHandler):
    """A file handler that keeps quiet about a full disk, which the next checkpoint reports."""

    def flush(self) -> None:
        with suppress(OSError):
            super().flush()

    def close(self) -> None:
        with suppress(OSError):
            super().close()


@contextmanager
def buffering_records() -> Iterator[list[logging.LogRecord]]:
    """Yield a list that collects what is logged in the block, while it is too early to write into the run's folder."""
    handler = BufferingHandler(capacity=sys.maxsize)
    with _attached(handler):
        yield handler.buffer


@contextmanager
def logging_to(path: Path, earlier_records: Sequence[logging.LogRecord]) -> Iterator[None]:
    """Append to a file the earlier records, all that is logged in the block, and any exception that ends the block."""
    path.parent.mkdir(parents=True, exist_ok=True)
    handler = _QuietFileHandler(path, encoding="utf-8", errors="backslashreplace")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    with closing(handler), _attached(handler):
        for record in earlier_records:
            handler.handle(record)
        try:
            yield
        except BaseException as error:
            # A signal is no failure, and needs no traceback.
            exc_info = sys.exc_info() if isinstance(error, Exception) else None
            handler.handle(logging.makeLogRecord({"msg": str(error), "exc_info": exc_info}))
            raise


@contextmanager
def _attached(handler: logging.Handler) -> Iterator[None]:
    """Send the records of the project's loggers to `handler` during the block."""
    loggers = [logging.getLogger(name) for name in _LOGGED_PACKAGES]
    for logger in loggers:
        logger.addHandler(handler)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeHandler(handler)
