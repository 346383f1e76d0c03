"""Environments that step in another thread, between `send` and `receive`."""

from __future__ import annotations

from concurrent.futures import Executor

import numpy as np

from exploration.envs.records import Environments, Step


class InBackground:
    """Those that share a `thread` step in the order of their calls, so that a seeded run stays the same."""

    def __init__(self, envs: Environments, thread: Executor) -> None:
        self.inner, self._thread = envs, thread

    def reset(self) -> Step:
        return self.inner.reset()

    def send(self, actions: np.ndarray) -> None:
        self.inner.send(actions)
        self._next = self._thread.submit(self.inner.receive)

    def receive(self) -> Step:
        return self._next.result()

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        self.inner.close()
