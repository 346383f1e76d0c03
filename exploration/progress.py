"""Progress with an ETA: a bar on a terminal, plain lines in a log file."""

from __future__ import annotations

import logging
import sys
import time

from tqdm import tqdm

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 30


class Progress:
    def __init__(self, title: str, total: int, unit: str, done: int = 0) -> None:
        self._title, self._total, self._unit, self._first, self._note = title, total, unit, done, ""
        self._bar = tqdm(desc=title, total=total, initial=done, unit=unit) if sys.stderr.isatty() else None
        self._started = self._next_line = time.perf_counter()

    def note(self, text: str) -> None:
        self._note = text
        if self._bar is not None:
            self._bar.set_postfix_str(text, refresh=False)

    def reach(self, done: int) -> None:
        done, now = min(done, self._total), time.perf_counter()
        if self._bar is not None:
            self._bar.update(done - self._bar.n)
        elif now >= self._next_line and done > self._first:
            self._next_line = now + _SECONDS_BETWEEN_LINES
            rate = (done - self._first) / (now - self._started)
            eta = tqdm.format_interval((self._total - done) / rate)
            parts = [f"{done:,} of {self._total:,} {self._unit}s", f"{rate:,.0f} a second", f"ETA {eta}", self._note]
            logger.info("%s: %s", self._title, ", ".join(filter(None, parts)))

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
