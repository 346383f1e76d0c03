"""Measure the speed of one worker and of two workers on a core each, and of three workers of which one is slow.

The jobs that are compared take short turns and are paused in between, so that a change in the machine's speed affects
all of them alike. Two separate runs at the same time show the best speed-up that the machine allows. Linux only.
"""

from __future__ import annotations

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tabulate import tabulate

from exploration.builders.environments import BACKENDS
from exploration.builders.stored import SHIPPED_WEIGHTS, find_agent
from exploration.envs.embedded import EmbeddedBackend
from exploration.evaluation.evaluate import evaluate

PARTS = ("training", "evaluation", "straggler")
TURN_SECONDS = 2.0
WARM_UP_ROUNDS = 4
#: Under the `slowed` backend, the worker of this rank waits before each step.
STRAGGLER_RANK = 2
STRAGGLER_DELAY_S = 0.1
#: The config and the overrides of each training. An untrained policy stops early, so it spends much of a round on
#: loading scenes. It is kept from learning, or else two workers would leave that stage sooner than one.
TRAININGS = {
    "`pointnav_ddppo`, untrained": ["pointnav_ddppo", "FLAT.ADAM.LR=1e-9"],
    "`pointnav_ddppo`, from its shipped weights": [
        "pointnav_ddppo",
        f"TRAIN.INITIAL_WEIGHTS={SHIPPED_WEIGHTS / 'pointnav_ddppo.pt'}",
    ],
    "`occant_depth`": ["occant_depth", f"TRAIN.INITIAL_WEIGHTS={SHIPPED_WEIGHTS / 'occant_depth.pt'}"],
}


class Job(NamedTuple):
    """An `explore train` command, which leads its own process group and logs an entry to `log` after every round."""

    process: subprocess.Popen[bytes]
    log: Path

    def steps_by_round(self) -> list[int]:
        """Return the total number of environment steps at the end of each round so far."""
        if self.process.poll() is not None:
            raise SystemExit(f"{self.process.args!r} has failed.")
        if not self.log.exists():
            return []
        complete_lines = self.log.read_text(encoding="utf-8").split("\n")[:-1]
        return [json.loads(line)["step"] for line in complete_lines]

    def send(self, signal_number: int) -> None:
        """Send a signal to the job and all its workers."""
        os.killpg(self.process.pid, signal_number)


class RoundEnd(NamedTuple):
    """A job's total steps at the end of a round, and the seconds for which it had been running by then."""

    steps: int
    seconds: float


@contextmanager
def paused_job(arguments: Sequence[str], workers: int, cores: Sequence[int]) -> Iterator[Job]:
    """Start a training job, let it warm up and pause it. It is killed when the context ends.

    Args:
        arguments: The config, followed by any further options and overrides of `explore train`.
        workers: The number of worker processes.
        cores: The CPU cores to which the job is pinned.
    """
    config, *options = arguments
    with tempfile.TemporaryDirectory() as run:
        command = ["taskset", "--cpu-list", ",".join(map(str, cores)), sys.executable, "-m", "exploration"]
        command += ["train", config, "--out", run, "--workers", str(workers), *options]
        command += ["THREADS=1", "DEVICE=cpu", "TRAIN.TOTAL_STEPS=1e9", "TRAIN.LOG_PERIOD=1"]
        process = subprocess.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True)
        job = Job(process, log=Path(run, "metrics.jsonl"))
        try:
            while len(job.steps_by_round()) < WARM_UP_ROUNDS:
                time.sleep(0.05)
            job.send(signal.SIGSTOP)
            yield job
        finally:
            if process.poll() is None:
                job.send(signal.SIGKILL)
            process.wait()


def take_turn(jobs: Sequence[Job]) -> None:
    """Let paused jobs run together for one turn."""
    for job in jobs:
        job.send(signal.SIGCONT)
    time.sleep(TURN_SECONDS)
    for job in jobs:
        job.send(signal.SIGSTOP)


def group_speeds(groups: Sequence[Sequence[Job]], seconds: float) -> list[float]:
    """Let groups of jobs take turns until each has run for `seconds`, and return each group's steps per second.

    Each job is timed from the end of one round to the end of another, because a round is a large part of the whole.
    """
    round_ends: dict[Path, list[RoundEnd]] = {job.log: [] for group in groups for job in group}
    for turn in range(round(seconds / TURN_SECONDS)):
        for group in groups:
            turn_start = time.time()
            take_turn(group)
            for job in group:
                seconds_into_turn = job.log.stat().st_mtime - turn_start
                if seconds_into_turn > 0:
                    end = RoundEnd(steps=job.steps_by_round()[-1], seconds=turn * TURN_SECONDS + seconds_into_turn)
                    round_ends[job.log].append(end)
    return [sum(_steps_per_second(round_ends[job.log]) for job in group) for group in groups]


def _steps_per_second(round_ends: Sequence[RoundEnd]) -> float:
    if len(round_ends) < 2:
        raise SystemExit("Too few rounds have ended. Give more --seconds.")
    first, last = round_ends[0], round_ends[-1]
    return (last.steps - first.steps) / (last.seconds - first.seconds)


def training_row(title: str, arguments: Sequence[str], cores: Sequence[int], seconds: float) -> list[object]:
    """Time one worker, two workers of one run, and two separate runs, and return the table's row."""
    with ExitStack() as stack:
        one_worker = [stack.enter_context(paused_job(arguments, workers=1, cores=cores[:1]))]
        two_runs = [stack.enter_context(paused_job(arguments, workers=1, cores=[core])) for core in cores]
        two_workers = [stack.enter_context(paused_job(arguments, workers=2, cores=cores))]
        single_speed, pair_speed, separate_speed = group_speeds([one_worker, two_workers, two_runs], seconds)
    return [f"training {title}", single_speed, pair_speed, pair_speed / single_speed, separate_speed / single_speed]


def evaluation_speed(agent: str, scenes: list[str], workers: int) -> float:
    """Return the steps per second of an evaluation that has two episodes in each scene for each worker."""
    overrides = ["THREADS", 1, "DEVICE", "cpu", "ENV.SCENES", scenes, "EVAL.EPISODES", 2 * workers]
    with tempfile.TemporaryDirectory() as folder:
        return evaluate(find_agent(agent, overrides), Path(folder, "out"), workers=workers)["steps_per_second"]


def straggler_speeds(cores: Sequence[int], seconds: float) -> list[float]:
    """Return the speed of three workers, of which one is slow, without and then with preemption."""
    # The jobs import this file, which registers the `slowed` backend.
    slowed = ["pointnav_ddppo", "--import", __file__, "ENV.BACKEND=slowed"]
    with ExitStack() as stack:
        groups = []
        for share in (1, 0.6):
            job = stack.enter_context(paused_job([*slowed, f"WORKERS.PREEMPT_SHARE={share}"], workers=3, cores=cores))
            groups.append([job])
        return group_speeds(groups, seconds)


def evaluation_row(agent: str, scenes: list[str]) -> list[object]:
    """Time an evaluation on two workers and on one, and return the table's row."""
    pair_speed = evaluation_speed(agent, scenes, workers=2)
    single_speed = evaluation_speed(agent, scenes, workers=1)
    return [f"evaluating `{agent}`", single_speed, pair_speed, pair_speed / single_speed, None]


def benchmark(seconds: float, scenes: list[str], only: Sequence[str]) -> None:
    """Print the table of speeds, and a line about the slow worker, for those of `PARTS` that are in `only`."""
    cores = sorted(os.sched_getaffinity(0))[:2]
    rows = []
    if "training" in only:
        rows += [training_row(title, arguments, cores, seconds) for title, arguments in TRAININGS.items()]
    if "evaluation" in only:
        rows += [evaluation_row(agent, scenes) for agent in ("frontier", "occant_depth")]
    if rows:
        headings = ["steps a second", "1 worker", "2 workers", "ratio", "ratio of two separate runs"]
        print(tabulate(rows, headings, "github", floatfmt=("", ".0f", ".0f", ".2f", ".2f")), end="\n\n", flush=True)
    if "straggler" in only:
        waits, preempts = straggler_speeds(cores, seconds / 2)
        print(f"One of three workers slowed: {waits:.0f} steps a second without preemption, {preempts:.0f} with it.")


def _slowed(backend: EmbeddedBackend) -> EmbeddedBackend:
    """Make the backend wait before each step if this worker is the straggler."""

    def move(actions: np.ndarray, rows: np.ndarray) -> None:
        if int(os.environ["RANK"]) == STRAGGLER_RANK:
            time.sleep(STRAGGLER_DELAY_S)
        EmbeddedBackend.move(backend, actions, rows)

    backend.move = move  # type: ignore[method-assign]
    return backend


BACKENDS["slowed"] = lambda config, sensors: _slowed(BACKENDS["embedded"](config, sensors))  # type: ignore[arg-type]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30, help="how long each training is timed for")
    parser.add_argument("--scenes", nargs="+", default=["generated:test"], help="the scenes to evaluate in")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="the parts to measure")
    benchmark(**vars(parser.parse_args()))
