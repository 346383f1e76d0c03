"""Speed with one and two workers on a core each, and with a straggler among three.

The jobs that are compared take short turns, paused in between, so that all meet the same machine. Two separate runs at
once show what the machine itself allows. Linux only.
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

TURN_S, WARM_UP_ROUNDS, STRAGGLER_DELAY_S = 2.0, 4, 0.1
# An untrained policy stops early, so it spends much of a round on new scenes, and each worker a different amount.
WORKLOADS = {
    "`pointnav_ddppo`, first rounds": ["pointnav_ddppo"],
    "`pointnav_ddppo`, from its shipped weights": [
        "pointnav_ddppo",
        "TRAIN.INITIAL_WEIGHTS",
        str(SHIPPED_WEIGHTS / "pointnav_ddppo.pt"),
    ],
    "`occant_depth`": ["occant_depth", "TRAIN.INITIAL_WEIGHTS", str(SHIPPED_WEIGHTS / "occant_depth.pt")],
}


class Job(NamedTuple):
    process: subprocess.Popen[bytes]
    log: Path

    def steps(self) -> list[int]:
        """After each round so far."""
        if self.process.poll() is not None:
            raise SystemExit(f"{self.process.args!r} has failed.")
        return [json.loads(line)["step"] for line in self.log.read_text().split("\n")[:-1]] if self.log.exists() else []


@contextmanager
def paused_job(config: str, workers: int, cores: Sequence[int], *overrides: object) -> Iterator[Job]:
    with tempfile.TemporaryDirectory() as run:
        keys = ["THREADS", 1, "DEVICE", "cpu", "TRAIN.TOTAL_STEPS", 10**9, "TRAIN.LOG_PERIOD", 1, *overrides]
        pinned = ["taskset", "--cpu-list", ",".join(map(str, cores)), sys.executable, "-m", "exploration"]
        command = [*pinned, *map(str, ["train", config, "--out", run, "--workers", workers, *keys])]
        job = Job(
            subprocess.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True), Path(run, "metrics.jsonl")
        )
        try:
            while len(job.steps()) < WARM_UP_ROUNDS:
                time.sleep(0.05)
            os.killpg(job.process.pid, signal.SIGSTOP)
            yield job
        finally:
            if job.process.poll() is None:
                os.killpg(job.process.pid, signal.SIGKILL)
            job.process.wait()


def speeds(teams: Sequence[Sequence[Job]], seconds: float) -> list[float]:
    """The steps a second of each team, whose jobs run together.

    Each job is timed from the end of one round to the end of another, since a round is a large part of the whole.
    """
    ends: dict[Path, list[tuple[int, float]]] = {job.log: [] for team in teams for job in team}
    for turn in range(round(seconds / TURN_S)):
        for team in teams:
            start = time.time()
            for number, wait_s in ((signal.SIGCONT, TURN_S), (signal.SIGSTOP, 0)):
                for job in team:
                    os.killpg(job.process.pid, number)
                time.sleep(wait_s)
            for job in team:
                if (logged_s := job.log.stat().st_mtime - start) > 0:
                    ends[job.log].append((job.steps()[-1], turn * TURN_S + logged_s))
    if min(map(len, ends.values())) < 2:
        raise SystemExit("Too few rounds have ended. Give more --seconds.")
    spans = {log: np.subtract(own[-1], own[0]) for log, own in ends.items()}
    return [sum(spans[job.log][0] / spans[job.log][1] for job in team) for team in teams]


def evaluation_speed(agent: str, scenes: list[str], workers: int) -> float:
    """With the same number of episodes for each worker."""
    keys = ["THREADS", 1, "DEVICE", "cpu", "ENV.SCENES", scenes, "EVAL.EPISODES", 2 * workers]
    with tempfile.TemporaryDirectory() as folder:
        return evaluate(find_agent(agent, keys), Path(folder, "out"), workers=workers)["steps_per_second"]


def benchmark(seconds: float, scenes: list[str]) -> None:
    cores, rows = sorted(os.sched_getaffinity(0))[:2], list[list[object]]()
    for title, (config, *keys) in WORKLOADS.items():
        with ExitStack() as jobs:
            places = [(1, cores[:1]), (1, cores[:1]), (1, cores[1:]), (2, cores)]
            alone, left, right, joined = (jobs.enter_context(paused_job(config, *place, *keys)) for place in places)
            one, two, apart = speeds([[alone], [joined], [left, right]], seconds)
        rows.append([f"training {title}", one, two, two / one, apart / one])
    for agent in ("frontier", "occant_depth"):
        two, one = (evaluation_speed(agent, scenes, workers) for workers in (2, 1))
        rows.append([f"evaluating `{agent}`", one, two, two / one, None])
    headings = ["steps a second", "1 worker", "2 workers", "ratio", "ratio of two separate runs"]
    print(tabulate(rows, headings, "github", floatfmt=("", ".0f", ".0f", ".2f", ".2f")), flush=True)
    slowed = ["--import", __file__, "ENV.BACKEND", "slowed", "WORKERS.PREEMPT_SHARE"]
    with ExitStack() as jobs:
        teams = [[jobs.enter_context(paused_job("pointnav_ddppo", 3, cores, *slowed, share))] for share in (1, 0.6)]
        waits, preempts = speeds(teams, seconds / 2)
    print(f"\nOne of three workers slowed: {waits:.0f} steps a second without preemption, {preempts:.0f} with it.")


def _slowed(backend: EmbeddedBackend) -> EmbeddedBackend:
    def move(actions: np.ndarray, rows: np.ndarray) -> None:
        time.sleep(STRAGGLER_DELAY_S * (os.environ["RANK"] == "2"))
        EmbeddedBackend.move(backend, actions, rows)

    backend.move = move  # type: ignore[method-assign]
    return backend


BACKENDS["slowed"] = lambda *given: _slowed(BACKENDS["embedded"](*given))  # type: ignore[arg-type]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30, help="that each training is timed for")
    parser.add_argument("--scenes", nargs="+", default=["generated:test"], help="to evaluate in")
    benchmark(**vars(parser.parse_args()))
