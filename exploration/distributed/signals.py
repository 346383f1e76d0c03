"""Signals that ask a run to save and stop."""

from __future__ import annotations

import os
import signal
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Callable

STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2") if hasattr(signal, name)]
_ECHO_SECONDS = 1.0  # one Ctrl-C reaches a worker twice: from the terminal, and from its launcher
_STUCK_SECONDS = 3.0


class Interrupted(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        super().__init__(f"Stopped by {signal.Signals(number).name}.")
        self.number = number

    @property
    def requeues(self) -> bool:
        """Not after SIGTERM, which `scancel` sends too."""
        return signal.Signals(self.number).name.startswith("SIGUSR") and "SLURM_JOB_ID" in os.environ


class StopRequest:
    """Holds the first signal until the workers can agree on it. Until `patient` is set, a signal raises at once."""

    def __init__(self) -> None:
        self.number, self.patient, self._since = 0, False, 0.0

    def receive(self, number: int) -> None:
        if not self.number:
            self.number, self._since = number, time.monotonic()
            if not self.patient:
                raise Interrupted(number)
        elif number == signal.SIGINT and time.monotonic() - self._since > _ECHO_SECONDS:
            raise KeyboardInterrupt


@contextmanager
def handling_signals(handle: Callable[[int], None]) -> Iterator[None]:
    """Only the main thread can; in any other, signals are left to the program."""
    numbers = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else []
    before = {number: signal.signal(number, lambda number, _: handle(number)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def unless_stuck(stop: StopRequest, leave: Callable[[Interrupted], None]) -> Iterator[None]:
    """Python runs no handler while it waits for other workers, so a thread listens too. If a signal that should end the
    process at once goes unheard, it calls `leave` and exits."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    heard, told = socket.socketpair()

    def listen() -> None:
        first = 0.0
        while numbers := heard.recv(1):
            if (number := numbers[0]) in STOP_SIGNALS:
                first = first or time.monotonic()
                insists = number == signal.SIGINT and time.monotonic() - first > _ECHO_SECONDS
                if (insists or not stop.patient) and not over.wait(_STUCK_SECONDS) and (insists or not stop.number):
                    leave(Interrupted(number))
                    os._exit(128 + number)

    told.setblocking(False)
    over, listener, before = threading.Event(), threading.Thread(target=listen), signal.set_wakeup_fd(told.fileno())
    listener.start()
    try:
        yield
    finally:
        signal.set_wakeup_fd(before)
        over.set()
        told.shutdown(socket.SHUT_RDWR)
        listener.join()
        told.close()
        heard.close()
