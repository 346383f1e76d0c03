"""Running an evaluation's episodes in several worker processes. Each writes the folders of the episodes it runs."""

from __future__ import annotations

import logging
import math
import multiprocessing
import os
import pickle
import signal
import threading
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from exploration.builders.environments import evaluation_steps
from exploration.builders.stored import StoredAgent
from exploration.config import with_overrides
from exploration.envs.datasets.episodes import Episode
from exploration.evaluation.running import run_from
from exploration.evaluation.writer import EpisodeWriter
from exploration.runtime.machine import threads_per_process
from exploration.runtime.memory import EVALUATION_ADVICE, explaining_memory_errors
from exploration.runtime.progress import Progress
from exploration.runtime.user_modules import files_of
from mapper import kernels
from mapper.errors import InputError

# Forking would copy the threads of torch and of the kernels in whatever state they are.
_CONTEXT = multiprocessing.get_context("spawn")
_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Job:
    """All that a worker needs to run episodes.

    Attributes:
        agent: the agent and its config.
        folders: the episodes to run, each with the folder that its files go into.
        modules: the user's modules: those that register their parts, and that of their agent's class.
    """

    agent: StoredAgent
    folders: dict[Episode, Path]
    modules: Sequence[str] = ()


class _WorkerReport(NamedTuple):
    steps: int
    start_time: float
    end_time: float


class _SharedState:
    """Counters in shared memory.

    A killed worker may hold their locks for ever, so the parent reads and writes them without locking.
    """

    def __init__(self) -> None:
        self.episodes_taken = _CONTEXT.Value("q")
        self.budget_used = _CONTEXT.Value("q")
        self.should_stop = _CONTEXT.Value("b")
        self.has_compiled = _CONTEXT.Value("b")


#: In a worker, the state that it shares with the others. Shared memory can be handed over only when a process starts.
_shared: _SharedState


def run_in_processes(job: Job, num_workers: int) -> float:
    """Run the job's episodes in worker processes, each of which takes the next episode when it has room for one.

    Returns:
        The speed in steps per second, from the start of the first episode to the end of the last.
    """
    config = job.agent.config
    worker_config = with_overrides(config, ["THREADS", config.THREADS or threads_per_process(num_workers)])
    # The job is pickled here, since torch would otherwise pass each tensor through a file in shared memory.
    pickled_job = pickle.dumps(replace(job, agent=replace(job.agent, config=worker_config)))
    episodes_per_worker = math.ceil(len(job.folders) / num_workers)
    shared = _SharedState()
    progress = Progress("evaluating", len(job.folders) * evaluation_steps(config), "step")

    pool = ProcessPoolExecutor(num_workers, _CONTEXT, initializer=_set_up_worker, initargs=(shared,))
    with pool, closing(progress):
        try:
            futures = [pool.submit(_work, pickled_job, episodes_per_worker) for _ in range(num_workers)]
            reports = _wait_for_workers(futures, shared, progress)
        except BrokenProcessPool:
            raise InputError(f"A worker was killed. Did the machine run out of memory? {EVALUATION_ADVICE}") from None
        finally:
            shared.should_stop.get_obj().value = True
    seconds = max(report.end_time for report in reports) - min(report.start_time for report in reports)
    return sum(report.steps for report in reports) / seconds


def _wait_for_workers(
    futures: Sequence[Future[_WorkerReport]], shared: _SharedState, progress: Progress
) -> list[_WorkerReport]:
    """Show the progress until all workers are done. A worker's exception is raised as soon as it happens."""
    while True:
        done, not_done = wait(futures, _POLL_SECONDS, FIRST_EXCEPTION)
        reports = [future.result() for future in futures if future in done]
        if shared.has_compiled.get_obj().value:
            kernels.announce_compilation()
        budget_used = shared.budget_used.get_obj().value
        if budget_used:
            progress.reach(budget_used)
        if not not_done:
            return reports


class _CompilationRelay(logging.Handler):
    """Passes a worker's notice that it compiles kernels to the parent, which tells the user once for all workers."""

    def emit(self, record: logging.LogRecord) -> None:
        _shared.has_compiled.get_obj().value = True


def _set_up_worker(shared: _SharedState) -> None:
    global _shared
    _shared = shared
    kernels.logger.setLevel(logging.INFO)
    kernels.logger.addHandler(_CompilationRelay())
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent gets Ctrl-C too, and stops all workers.
    threading.Thread(target=exit_with_parent, daemon=True).start()


def exit_with_parent() -> None:
    """End this worker if its parent is killed, which would otherwise leave it running."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


class _SharedQueue:
    """A source of episodes that gives each episode to the first worker that asks."""

    def __init__(self, episodes: Sequence[Episode]) -> None:
        self._episodes = episodes

    def next_for(self, row: int) -> Episode | None:
        with _shared.episodes_taken.get_lock():
            index = _shared.episodes_taken.value
            _shared.episodes_taken.value = index + 1
        return self._episodes[index] if index < len(self._episodes) else None


def _work(pickled_job: bytes, num_episodes: int) -> _WorkerReport:
    """Run episodes until none is left. `num_episodes` is this worker's expected share, which sets its batch size."""
    # Memory errors are explained here, because an exception's causes do not reach the parent.
    with explaining_memory_errors(EVALUATION_ADVICE):
        job: Job = pickle.loads(pickled_job)
        config = job.agent.config
        with files_of(job.modules).watching() as user_files:
            agent = job.agent.build()
            writer = EpisodeWriter(config, agent, job.folders, user_files)
            queue = _SharedQueue(list(job.folders))
            start_time = time.time()
            steps = run_from(config, agent, queue, num_episodes, writer.observers, _report_progress)
    return _WorkerReport(steps=steps, start_time=start_time, end_time=time.time())


def _report_progress(budget_used: int) -> bool:
    """Add to the shared count of steps, and return whether to go on."""
    with _shared.budget_used.get_lock():
        _shared.budget_used.value += budget_used
    return not _shared.should_stop.get_obj().value
