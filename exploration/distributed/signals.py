"""Handling the signals that ask a run to save and stop."""

from __future__ import annotations

import os
import signal
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Callable

#: The signals that stop a run. Windows lacks the last two.
STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2") if hasattr(signal, name)]
#: By the shell's convention, a process that a signal ends exits with this plus the signal's number.
SIGNAL_STATUS_BASE = 128

#: One Ctrl-C reaches a worker twice, from the terminal and from its launcher. Two within this time count as one.
_ECHO_SECONDS = 1.0
#: How long the main thread may take to act on a signal before the watchdog ends the process.
_STUCK_SECONDS = 3.0


class Interrupted(KeyboardInterrupt):
    """Raised when a signal has stopped a run.

    Attributes:
        number: The signal's number.
    """

    def __init__(self, number: int) -> None:
        super().__init__(f"Stopped by {signal.Signals(number).name}.")
        self.number = number

    @property
    def requeues(self) -> bool:
        """Whether the job should go back into SLURM's queue. It does not after SIGTERM, which `scancel` sends too."""
        return signal.Signals(self.number).name.startswith("SIGUSR") and "SLURM_JOB_ID" in os.environ


class StopRequest:
    """Remembers the first stop signal until all workers reach a point at which they can stop together.

    Attributes:
        signal_number: The number of that signal, or 0 if none has come.
        is_deferred: Whether a signal waits for such a point. This is set once there is progress to save. Until then,
            a signal raises `Interrupted` at once.
    """

    def __init__(self) -> None:
        self.signal_number = 0
        self.is_deferred = False
        self._received_at = 0.0

    @property
    def is_requested(self) -> bool:
        """Whether a signal has asked this worker to stop."""
        return self.signal_number != 0

    def receive(self, number: int) -> None:
        """Handle a signal. A second Ctrl-C raises KeyboardInterrupt, which ends the run without saving."""
        if not self.is_requested:
            self.signal_number = number
            self._received_at = time.monotonic()
            if not self.is_deferred:
                raise Interrupted(number)
        elif _is_second_ctrl_c(number, self._received_at):
            raise KeyboardInterrupt


@contextmanager
def handling_signals(handle: Callable[[int], None]) -> Iterator[None]:
    """Call `handle` with the number of each stop signal that arrives during the block.

    Only the main thread can handle signals. In any other thread this does nothing, and leaves them to the program.
    """
    numbers = STOP_SIGNALS if _is_main_thread() else []
    earlier_handlers = {number: signal.signal(number, lambda number, _frame: handle(number)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in earlier_handlers.items():
            signal.signal(number, handler)


@contextmanager
def signal_watchdog(stop: StopRequest, before_exit: Callable[[Interrupted], None]) -> Iterator[None]:
    """End the process if a signal should end it at once, but the main thread does not get to handle it.

    Python runs no signal handler while the main thread waits for other workers inside torch.distributed. It still
    writes each signal's number to the wake-up socket, so a second thread listens there during the block.

    Args:
        stop: The request that the main thread's handler fills in.
        before_exit: Called in the second thread, just before it ends the process.
    """
    if not _is_main_thread():
        yield
        return
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    block_ended = threading.Event()
    watchdog = threading.Thread(target=lambda: _watch_for_unhandled_signals(reader, stop, block_ended, before_exit))
    earlier_wakeup_fd = signal.set_wakeup_fd(writer.fileno())
    watchdog.start()
    try:
        yield
    finally:
        signal.set_wakeup_fd(earlier_wakeup_fd)
        block_ended.set()
        writer.shutdown(socket.SHUT_RDWR)
        watchdog.join()
        writer.close()
        reader.close()


def _watch_for_unhandled_signals(
    reader: socket.socket, stop: StopRequest, block_ended: threading.Event, before_exit: Callable[[Interrupted], None]
) -> None:
    """Read signal numbers, a byte each, until the socket is shut down. Exit if one of them has no effect in time."""
    first_received_at = None
    for message in iter(lambda: reader.recv(1), b""):
        number = message[0]
        if number not in STOP_SIGNALS:
            continue
        if first_received_at is None:
            first_received_at = time.monotonic()
        is_second_ctrl_c = _is_second_ctrl_c(number, first_received_at)
        if stop.is_deferred and not is_second_ctrl_c:
            continue  # The workers will stop together, and save.
        if block_ended.wait(_STUCK_SECONDS):
            continue
        if is_second_ctrl_c or not stop.is_requested:
            before_exit(Interrupted(number))
            os._exit(SIGNAL_STATUS_BASE + number)


def _is_second_ctrl_c(number: int, first_received_at: float) -> bool:
    return number == signal.SIGINT and time.monotonic() - first_received_at > _ECHO_SECONDS


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
