"""Showing progress and the time that is left: a bar on a terminal, and plain lines in a log file."""

from __future__ import annotations

import logging
import sys
import time

from tqdm import tqdm

logger = logging.getLogger(__name__)

_SECONDS_TO_FIRST_LINE = 3
_SECONDS_BETWEEN_LINES = 30


class Progress:
    """The progress of one long piece of work.

    Args:
        title: What is being done, such as "training".
        total: How many units the work has.
        unit: The name of a unit, in the singular, such as "step".
        done: How many units were done before the start, as in a run that is resumed.
        bar: Whether to draw a bar if stderr is a terminal. Without a bar, a line is logged every half minute.
    """

    def __init__(self, title: str, total: int, unit: str, done: int = 0, bar: bool = True) -> None:
        self._title = title
        self._total = total
        self._unit = unit
        self._done = done
        self._note = ""
        self._bar = None
        if bar and sys.stderr.isatty():
            self._bar = tqdm(desc=title, total=total, initial=done, unit=unit)
        # The rate is measured from the first report on, because the first steps load files and compile kernels.
        self._first_report_done: int | None = None
        self._first_report_time = 0.0
        self._next_line_time = 0.0

    def note(self, text: str) -> None:
        """Show a short text after the numbers, in place of the last one."""
        self._note = text
        if self._bar is not None:
            self._bar.set_postfix_str(text, refresh=False)

    def advance(self, more: int) -> None:
        """Report that `more` further units are done."""
        self.reach(self._done + more)

    def reach(self, done: int) -> None:
        """Report that `done` units are done in all."""
        self._done = min(done, self._total)
        now = time.perf_counter()
        if self._bar is not None:
            self._bar.update(self._done - self._bar.n)
        elif self._first_report_done is None:
            self._first_report_done = self._done
            self._first_report_time = now
            self._next_line_time = now + _SECONDS_TO_FIRST_LINE
        elif now >= self._next_line_time and self._done > self._first_report_done:
            self._next_line_time = now + _SECONDS_BETWEEN_LINES
            units_per_second = (self._done - self._first_report_done) / (now - self._first_report_time)
            self._log_line(units_per_second)

    def close(self) -> None:
        """Finish the bar, if there is one."""
        if self._bar is not None:
            self._bar.close()

    def _log_line(self, units_per_second: float) -> None:
        time_left = tqdm.format_interval((self._total - self._done) / units_per_second)
        parts = [
            f"{self._done:,} of {self._total:,} {self._unit}s",
            f"{units_per_second:,.0f} a second",
            f"ETA {time_left}",
        ]
        if self._note:
            parts.append(self._note)
        logger.info("%s: %s", self._title, ", ".join(parts))
