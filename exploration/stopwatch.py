"""Wall time, split by stage."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager


class Stopwatch:
    def __init__(self) -> None:
        self._seconds: dict[str, float] = defaultdict(float)

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._seconds[stage] += time.perf_counter() - start

    def take(self) -> dict[str, float]:
        """The seconds per stage since the last call."""
        seconds, self._seconds = self._seconds, defaultdict(float)
        return dict(seconds)
