"""Stepping environments in another thread, so that the agent can work on other rows meanwhile."""

from __future__ import annotations

from concurrent.futures import Executor

import numpy as np

from exploration.envs.records import Environments, Step


class InBackground:
    """`Environments` that take their step in a thread, between `send` and `receive`.

    Args:
        envs: The environments to step.
        thread: An executor with one thread. Environments that share it step in the order of their calls to `send`, so
            that a seeded run stays the same.

    Attributes:
        inner: The environments that were given.
    """

    def __init__(self, envs: Environments, thread: Executor) -> None:
        self.inner = envs
        self._thread = thread

    def reset(self) -> Step:
        """Reset the environments, in the caller's thread."""
        return self.inner.reset()

    def send(self, actions: np.ndarray) -> None:
        """Start a step with these actions [batch, ...], and return at once."""
        self.inner.send(actions)
        self._pending_step = self._thread.submit(self.inner.receive)

    def receive(self) -> Step:
        """Wait for the step that `send` started, and return it."""
        return self._pending_step.result()

    def close(self) -> None:
        """Stop the thread once any step under way is done, and close the environments."""
        self._thread.shutdown(cancel_futures=True)
        self.inner.close()
