"""Measuring how much wall time each stage of a step takes."""

from __future__ import annotations

import time
from collections import defaultdict
from contextlib import AbstractContextManager
from typing import Any, Callable


class Stopwatch:
    """Adds up the wall time of named stages. Time a stage as `with watch("mapper"): ...`.

    Args:
        named_range: Given a stage's name, returns a context manager that the stage also runs in. Pass
            `torch.profiler.record_function` to make the stages appear in a profiler's trace.
    """

    def __init__(self, named_range: Callable[[str], AbstractContextManager[object]] | None = None) -> None:
        self._seconds: dict[str, float] = defaultdict(float)
        self._named_range = named_range

    def __call__(self, stage: str) -> AbstractContextManager[None]:
        """Return a context manager that adds the time which its block takes to `stage`."""
        return _Lap(stage, self._seconds, self._named_range(stage) if self._named_range else None)

    def take(self) -> dict[str, float]:
        """Return the seconds that each stage has taken since the last call, and start again from zero."""
        seconds = dict(self._seconds)
        self._seconds.clear()
        return seconds


class _Lap:
    """One timing of a stage. It is a class, because `contextmanager` is slow for a dozen uses at every step."""

    def __init__(self, stage: str, seconds: dict[str, float], named_range: AbstractContextManager | None) -> None:
        self._stage = stage
        self._seconds = seconds
        self._named_range = named_range

    def __enter__(self) -> None:
        self._start = time.perf_counter()
        if self._named_range is not None:
            self._named_range.__enter__()

    def __exit__(self, *exception: Any) -> None:
        if self._named_range is not None:
            self._named_range.__exit__(*exception)
        self._seconds[self._stage] += time.perf_counter() - self._start
