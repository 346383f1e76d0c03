"""Measuring how much wall time each stage of a step takes."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Callable


class Stopwatch:
    """Adds up the wall time of named stages. Time a stage as `with watch("mapper"): ...`.

    Args:
        named_range: Given a stage's name, returns a context manager that the stage also runs in. Pass
            `torch.profiler.record_function` to make the stages appear in a profiler's trace.
    """

    def __init__(self, named_range: Callable[[str], AbstractContextManager[object]] = nullcontext) -> None:
        self._seconds: dict[str, float] = defaultdict(float)
        self._named_range = named_range

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        """Add the time that the block takes to `stage`."""
        start = time.perf_counter()
        with self._named_range(stage):
            yield
        self._seconds[stage] += time.perf_counter() - start

    def take(self) -> dict[str, float]:
        """Return the seconds that each stage has taken since the last call, and start again from zero."""
        seconds = dict(self._seconds)
        self._seconds.clear()
        return seconds
