"""Wall time, split by stage."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Callable


class Stopwatch:
    """Each stage also runs inside `named_range(stage)`, for a profiler to see."""

    def __init__(self, named_range: Callable[[str], AbstractContextManager[object]] = nullcontext) -> None:
        self._seconds: dict[str, float] = defaultdict(float)
        self._named_range = named_range

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        with self._named_range(stage):
            yield
        self._seconds[stage] += time.perf_counter() - start

    def take(self) -> dict[str, float]:
        """The seconds per stage since the last call."""
        seconds, self._seconds = self._seconds, defaultdict(float)
        return dict(seconds)
