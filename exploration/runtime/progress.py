"""Progress with an ETA: a bar on a terminal, plain lines in a log file."""

from __future__ import annotations

import logging
import sys
import time

from tqdm import tqdm

logger = logging.getLogger(__name__)

_SECONDS_TO_FIRST_LINE, _SECONDS_BETWEEN_LINES = 3, 30


class Progress:
    def __init__(self, title: str, total: int, unit: str, done: int = 0, bar: bool = True) -> None:
        self._title, self._total, self._unit, self._note, self._done = title, total, unit, "", done
        self._bar = tqdm(desc=title, total=total, initial=done, unit=unit) if bar and sys.stderr.isatty() else None
        self._first: int | None = None
        self._started = self._next_line = 0.0

    def note(self, text: str) -> None:
        self._note = text
        if self._bar is not None:
            self._bar.set_postfix_str(text, refresh=False)

    def advance(self, more: int) -> None:
        self.reach(self._done + more)

    def reach(self, done: int) -> None:
        done, now = min(done, self._total), time.perf_counter()
        self._done = done
        if self._bar is not None:
            self._bar.update(done - self._bar.n)
        elif self._first is None:  # the rate is taken from here on, since the first steps load and compile
            self._first, self._started, self._next_line = done, now, now + _SECONDS_TO_FIRST_LINE
        elif now >= self._next_line and done > self._first:
            self._next_line = now + _SECONDS_BETWEEN_LINES
            rate = (done - self._first) / (now - self._started)
            eta = tqdm.format_interval((self._total - done) / rate)
            parts = [f"{done:,} of {self._total:,} {self._unit}s", f"{rate:,.0f} a second", f"ETA {eta}", self._note]
            logger.info("%s: %s", self._title, ", ".join(filter(None, parts)))

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
