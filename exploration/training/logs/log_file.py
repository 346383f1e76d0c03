"""A worker's log file."""

from __future__ import annotations

import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import TypeVar

Handler = TypeVar("Handler", bound=logging.Handler)


class _LogFile(logging.FileHandler):
    """Keeps quiet about a full disk, which the next checkpoint reports."""

    def flush(self) -> None:
        with suppress(OSError):
            super().flush()

    def close(self) -> None:
        with suppress(OSError):
            super().close()


@contextmanager
def holding_records() -> Iterator[list[logging.LogRecord]]:
    """Keeps what is said while it is too early to write into the run's folder."""
    with _attached(BufferingHandler(sys.maxsize)) as handler:
        yield handler.buffer


@contextmanager
def logging_to(path: Path, earlier: Sequence[logging.LogRecord]) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with _attached(_LogFile(path, encoding="utf-8", errors="backslashreplace")) as handler, closing(handler):
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        for record in earlier:
            handler.handle(record)
        try:
            yield
        except BaseException as error:
            cause = (type(error), error, error.__traceback__) if isinstance(error, Exception) else None
            handler.handle(logging.makeLogRecord({"msg": str(error), "exc_info": cause}))
            raise


@contextmanager
def _attached(handler: Handler) -> Iterator[Handler]:
    packages = [logging.getLogger(name) for name in ("exploration", "mapper")]
    for package in packages:
        package.addHandler(handler)
    try:
        yield handler
    finally:
        for package in packages:
            package.removeHandler(handler)
