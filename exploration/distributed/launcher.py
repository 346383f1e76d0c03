"""`--workers N`: the same command in N local processes, which end together."""

from __future__ import annotations

import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack

from exploration.distributed.signals import handling_signals
from mapper.errors import InputError

#: The exit status of a worker that ends because another has.
LOST_STATUS = 3
MAX_WORKERS = 256
_LAUNCHED = "EXPLORE_LAUNCHED"
_GRACE_SECONDS, _STOP_SECONDS, _POLL_SECONDS = 5.0, 120.0, 0.05


class WorkerLost(RuntimeError):
    pass


def check_worker_count(count: int | None) -> None:
    if count is not None and not 1 <= count <= MAX_WORKERS:
        raise InputError(f"--workers must be from 1 to {MAX_WORKERS}, not {count}.")


def launch(words: Sequence[str], count: int) -> int:
    """Run `explore WORDS` as every worker of one job. Returns the exit status of the one that was the cause."""
    with ExitStack() as stack:
        # While it is bound here the system gives the port to nobody else, yet the first worker can listen on it.
        reserved = stack.enter_context(socket.socket())
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        outputs = [None, *(stack.enter_context(tempfile.TemporaryFile()) for _ in range(1, count))]
        workers: list[subprocess.Popen[bytes]] = []
        received: list[int] = []

        def forward(number: int) -> None:
            received.append(number)
            for worker in workers:
                worker.send_signal(number)

        stack.enter_context(handling_signals(forward))
        for rank, output in enumerate(outputs):
            variables = _variables(rank, count, reserved.getsockname()[1])
            command = [sys.executable, "-m", "exploration", *words]
            worker = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stderr=output, env=variables))
            stack.callback(worker.kill)
            workers.append(worker)
            if received:
                return 128 + received[0]
        statuses = _wait(workers)
        if received and any(statuses):
            return 2 if statuses[0] == 2 else 128 + received[0]
        failed = [(rank, status) for rank, status in enumerate(statuses) if status]
        if not failed:
            return 0
        rank, status = min(failed, key=lambda entry: entry[1] == LOST_STATUS)
        if (output := outputs[rank]) is not None:
            output.seek(0)
            said = output.read().decode(errors="replace")
            sys.stderr.write(f"Worker {rank}: {said}" if said else "")
        if status == LOST_STATUS and None in statuses:
            print(f"Worker {statuses.index(None)} did not answer within WORKERS.TIMEOUT_S.", file=sys.stderr)
        if status < 0:
            hint = " Did the machine run out of memory?" if status == -signal.SIGKILL else ""
            print(f"Worker {rank} was killed by {signal.Signals(-status).name}.{hint}", file=sys.stderr)
        return status if status > 0 else 128 - status


def follow_launcher() -> bool:
    """If `launch` started this process, end it when the launcher ends, however that happens. Returns whether it did."""

    def wait() -> None:
        os.read(0, 1)
        os._exit(LOST_STATUS)

    launched = os.environ.pop(_LAUNCHED, None) is not None
    if launched:
        threading.Thread(target=wait, daemon=True).start()
    return launched


def _variables(rank: int, count: int, port: int) -> dict[str, str]:
    place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": count, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    # A laptop's host name often does not resolve.
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    return {**loopback, **os.environ, **{name: str(value) for name, value in place.items()}, _LAUNCHED: "1"}


def _wait(workers: Sequence[subprocess.Popen[bytes]]) -> list[int | None]:
    """Their statuses, once all have ended or one has failed and the others have had time to notice."""
    deadline = float("inf")
    while None in (statuses := [worker.poll() for worker in workers]) and time.monotonic() < deadline:
        for status in filter(None, statuses):
            # After an orderly stop, the first worker may still have simulators to close and a job to requeue.
            deadline = min(deadline, time.monotonic() + (_STOP_SECONDS if status > 128 else _GRACE_SECONDS))
        time.sleep(_POLL_SECONDS)
    return statuses
