"""Running stages in a child process, so that neither a crash nor a hang in one stage stops the others."""

from __future__ import annotations

import multiprocessing
import time
import traceback
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Callable, NamedTuple

import psutil

#: A stage returns one line about what it found, or raises an exception if it fails. It must be picklable.
Stage = Callable[[], str]


class Outcome(NamedTuple):
    """How a stage ended. `remark` is the line that the stage returned, or the reason why it failed."""

    name: str
    passed: bool
    seconds: float
    remark: str

    def __str__(self) -> str:
        return f"{'passed' if self.passed else 'FAILED'} {self.seconds:4.0f} s  {self.name}: {self.remark}"


def run_stages(stages: Mapping[str, Stage], deadline: float) -> list[Outcome]:
    """Run the stages in order, and return by `deadline`, which is a value of `time.monotonic`.

    A stage may take half of the time that is left, and the last stage all of it.
    """
    outcomes: list[Outcome] = []
    child = _Child()
    try:
        for name, stage in stages.items():
            print(f"=== {name}", flush=True)
            start = time.monotonic()
            is_last = len(outcomes) == len(stages) - 1
            seconds_left = max(deadline - start, 0)
            passed, remark = child.run(stage, seconds_left if is_last else seconds_left / 2)
            outcomes.append(Outcome(name, passed, time.monotonic() - start, remark))
            print(outcomes[-1], flush=True)
            if not passed and not is_last:
                # After one CUDA error, every later CUDA call in that process fails.
                child.stop()
                child = _Child()
    finally:
        child.stop()
    return outcomes


class _Child:
    """A process that runs one stage after another, and so imports torch and loads the kernels only once."""

    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork.
        self._connection, child_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(child_end,))
        self._process.start()
        child_end.close()

    def run(self, stage: Stage, seconds: float) -> tuple[bool, str]:
        """Run a stage for at most `seconds`, and return whether it passed and its remark."""
        try:
            self._connection.send(stage)
            if not self._connection.poll(seconds):
                return False, f"stopped after the {seconds:.0f} s that it was allowed"
            return self._connection.recv()
        except (EOFError, ConnectionError):
            self._process.join(timeout=1)
            return False, f"its process ended with status {self._process.exitcode}"

    def stop(self) -> None:
        """Kill the process, and any workers that it has started."""
        if self._process.is_alive():
            process = psutil.Process(self._process.pid)
            for member in [process, *process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        self._process.join(timeout=5)
        self._connection.close()


def _serve(connection: Connection) -> None:
    """Run each stage that arrives on the connection, and send back whether it passed and its remark."""
    while True:
        try:
            stage = connection.recv()
        except EOFError:  # The check itself has ended.
            return
        try:
            report = True, stage()
        except Exception as error:
            traceback.print_exc()
            first_line = str(error).strip().partition("\n")[0]
            report = False, f"{type(error).__name__}: {first_line}"
        connection.send(report)
