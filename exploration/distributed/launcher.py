"""The launcher behind `--workers N`, which runs the same command in N local processes that end together."""

from __future__ import annotations

import math
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import IO

from exploration.distributed.signals import SIGNAL_STATUS_BASE, handling_signals
from mapper.errors import InputError

#: The exit status of a worker that ends because another has.
LOST_STATUS = 3
MAX_WORKERS = 256

_INPUT_ERROR_STATUS = 2
_LOOPBACK_ADDRESS = "127.0.0.1"
#: The environment variable by which a worker knows that this launcher started it.
_LAUNCHED_VARIABLE = "EXPLORE_LAUNCHED"
#: After a worker has failed, the others have this long to notice and end by themselves.
_GRACE_SECONDS = 5.0
#: After a signal they have longer, since the leader may still have simulators to close and a job to requeue.
_STOP_SECONDS = 120.0
_POLL_SECONDS = 0.05


class WorkerLost(RuntimeError):
    """Raised in a worker that can no longer reach the others."""


def check_worker_count(count: int | None) -> None:
    """Raise an InputError if `--workers` was given a number that is out of range."""
    if count is not None and not 1 <= count <= MAX_WORKERS:
        raise InputError(f"--workers must be from 1 to {MAX_WORKERS}, not {count}.")


def launch(words: Sequence[str], count: int) -> int:
    """Run `explore WORDS` in `count` processes, as the workers of one job, and wait for them.

    Stop signals are passed on to all workers. Only worker 0 writes to the terminal. What another worker wrote is
    shown only if its failure ended the job.

    Returns:
        0 if all workers succeeded, and otherwise the exit status of the one that was the cause.
    """
    workers: list[subprocess.Popen[bytes]] = []
    signals_received: list[int] = []

    def forward_signal(number: int) -> None:
        signals_received.append(number)
        for worker in workers:
            worker.send_signal(number)

    with ExitStack() as stack:
        # While it is bound here the system gives the port to nobody else, yet worker 0 can listen on it.
        reservation = stack.enter_context(socket.socket())
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind((_LOOPBACK_ADDRESS, 0))
        _, port = reservation.getsockname()
        stderr_files = {rank: stack.enter_context(tempfile.TemporaryFile()) for rank in range(1, count)}

        stack.enter_context(handling_signals(forward_signal))
        for rank in range(count):
            worker = subprocess.Popen(
                [sys.executable, "-m", "exploration", *words],
                stdin=subprocess.PIPE,  # See `follow_launcher`.
                stderr=stderr_files.get(rank),
                env=_worker_environment(rank, count, port),
            )
            stack.enter_context(worker)
            stack.callback(worker.kill)
            workers.append(worker)
            if signals_received:
                return SIGNAL_STATUS_BASE + signals_received[0]

        statuses = _wait_for(workers)
        if not any(statuses):
            return 0
        if not signals_received:
            return _report_failure(statuses, stderr_files)
        if statuses[0] == _INPUT_ERROR_STATUS:  # The leader could not save or requeue, and has said why.
            return _INPUT_ERROR_STATUS
        return SIGNAL_STATUS_BASE + signals_received[0]


def follow_launcher() -> bool:
    """If `launch` started this process, arrange for it to end when the launcher ends, however that happens.

    The launcher holds the other end of this process's standard input and never writes to it, so a read returns only
    once the launcher is gone.

    Returns:
        Whether `launch` started this process.
    """

    def exit_with_launcher() -> None:
        standard_input = 0
        os.read(standard_input, 1)
        os._exit(LOST_STATUS)

    was_launched = os.environ.pop(_LAUNCHED_VARIABLE, None) is not None
    if was_launched:
        threading.Thread(target=exit_with_launcher, daemon=True).start()
    return was_launched


def _worker_environment(rank: int, count: int, port: int) -> dict[str, str]:
    """Return a worker's environment variables: this process's, and those that torchrun would set."""
    environment = dict(os.environ)
    # Otherwise gloo looks up the host's name, which on a laptop often does not resolve.
    environment.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    environment.update(
        RANK=str(rank),
        LOCAL_RANK=str(rank),
        WORLD_SIZE=str(count),
        MASTER_ADDR=_LOOPBACK_ADDRESS,
        MASTER_PORT=str(port),
    )
    environment[_LAUNCHED_VARIABLE] = "1"
    return environment


def _wait_for(workers: Sequence[subprocess.Popen[bytes]]) -> list[int | None]:
    """Wait until all workers have ended, or until one has failed and the others have had time to notice.

    Returns:
        The exit status of each worker, or None for one that is still running.
    """
    deadline = math.inf
    while True:
        statuses = [worker.poll() for worker in workers]
        if None not in statuses or time.monotonic() >= deadline:
            return statuses
        for status in statuses:
            if status:
                allowed_s = _STOP_SECONDS if status > SIGNAL_STATUS_BASE else _GRACE_SECONDS
                deadline = min(deadline, time.monotonic() + allowed_s)
        time.sleep(_POLL_SECONDS)


def _report_failure(statuses: Sequence[int | None], stderr_files: Mapping[int, IO[bytes]]) -> int:
    """Say which worker caused the job to fail, and return the exit status that the launcher should have."""
    failures = [(rank, status) for rank, status in enumerate(statuses) if status]
    # A worker that has only lost the others is not the cause, unless no other has failed.
    causes = [(rank, status) for rank, status in failures if status != LOST_STATUS] or failures
    rank, status = causes[0]

    if rank in stderr_files:
        stderr_files[rank].seek(0)
        message = stderr_files[rank].read().decode(errors="replace")
        if message:
            sys.stderr.write(f"Worker {rank}: {message}")
    if status == LOST_STATUS and None in statuses:
        print(f"Worker {statuses.index(None)} did not answer within WORKERS.TIMEOUT_S.", file=sys.stderr)
    if status > 0:
        return status

    killed_by = signal.Signals(-status)  # subprocess reports a signal as its negative.
    hint = " Did the machine run out of memory?" if killed_by == signal.SIGKILL else ""
    print(f"Worker {rank} was killed by {killed_by.name}.{hint}", file=sys.stderr)
    return SIGNAL_STATUS_BASE + killed_by
