"""Episodes shared out among processes, each of which writes the folders of its own."""

from __future__ import annotations

import math
import multiprocessing
import os
import pickle
import signal
import threading
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from exploration.builders.environments import evaluation_steps
from exploration.builders.stored import StoredAgent
from exploration.config import with_overrides
from exploration.envs.datasets.episodes import Episode
from exploration.evaluation.running import run_from
from exploration.evaluation.writer import EpisodeWriter
from exploration.runtime.machine import thread_share
from exploration.runtime.memory import EVALUATION_ADVICE, explaining_memory_errors
from exploration.runtime.progress import Progress
from exploration.runtime.user_modules import files_of
from mapper.errors import InputError

# Forking would copy the threads of torch and the kernels in whatever state they are.
_CONTEXT = multiprocessing.get_context("spawn")
_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Job:
    """`modules` are the user's: those that register their parts, and that of their class."""

    agent: StoredAgent
    folders: dict[Episode, Path]
    modules: Sequence[str] = ()


class _Board:
    """What the processes share."""

    def __init__(self) -> None:
        self.taken, self.budget_used, self.stop = _CONTEXT.Value("q"), _CONTEXT.Value("q"), _CONTEXT.Value("b")


_board: _Board


def run_in_processes(job: Job, count: int) -> tuple[int, float]:
    """Returns the steps taken, and the seconds from the first episode's start to the last one's end."""
    board, config = _Board(), job.agent.config
    own = with_overrides(config, ["THREADS", config.THREADS or thread_share(count)])
    # Pickled here, since torch would otherwise pass each tensor through a file in shared memory.
    packed = pickle.dumps(replace(job, agent=replace(job.agent, config=own)))
    progress = Progress("evaluating", len(job.folders) * evaluation_steps(config), "step")
    with ProcessPoolExecutor(count, _CONTEXT, _join, (board,)) as pool, closing(progress):
        try:
            shares = [pool.submit(_work, packed, math.ceil(len(job.folders) / count)) for _ in range(count)]
            while (state := wait(shares, _POLL_SECONDS, FIRST_EXCEPTION)).not_done:
                for share in state.done:
                    share.result()
                if board.budget_used.get_obj().value:
                    progress.reach(board.budget_used.get_obj().value)
            steps, starts, ends = zip(*(share.result() for share in shares))
            progress.reach(board.budget_used.value)
        except BrokenProcessPool:
            raise InputError(f"A worker was killed. Did the machine run out of memory? {EVALUATION_ADVICE}") from None
        finally:
            board.stop.get_obj().value = True  # without its lock, which a killed worker might hold
    return sum(steps), max(ends) - min(starts)


def _join(board: _Board) -> None:
    global _board
    _board, parent = board, multiprocessing.parent_process()
    assert parent is not None

    def end_with_parent() -> None:
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears it too, and stops everyone
    threading.Thread(target=end_with_parent, daemon=True).start()


class _SharedQueue:
    def __init__(self, episodes: Sequence[Episode]) -> None:
        self._episodes = episodes

    def next_for(self, row: int) -> Episode | None:
        with _board.taken.get_lock():
            index, _board.taken.value = _board.taken.value, _board.taken.value + 1
        return self._episodes[index] if index < len(self._episodes) else None


def _work(packed: bytes, most_rows: int) -> tuple[int, float, float]:
    def report(budget_used: int) -> bool:
        with _board.budget_used.get_lock():
            _board.budget_used.value += budget_used
        return not _board.stop.get_obj().value

    with explaining_memory_errors(EVALUATION_ADVICE):  # here, since an exception's causes do not cross the pipe
        job: Job = pickle.loads(packed)
        with files_of(job.modules).watching() as user_files:
            config, agent = job.agent.config, job.agent.build()
            observers = EpisodeWriter(config, agent, job.folders, user_files).observers
            start = time.time()
            steps = run_from(config, agent, _SharedQueue(list(job.folders)), most_rows, observers, report)
    return steps, start, time.time()
