"""Training speed with one and two workers on a core each, and with a straggler among three.

Two separate runs at once show what the machine itself allows: its cores may share a cache, or be shared with others.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np
from tabulate import tabulate

from exploration.environment_builders import BACKENDS
from exploration.envs.embedded import EmbeddedBackend

#: Rounds to warm up for, rounds to time, and the steps of one worker's round.
WORKLOADS = {"pointnav_ddppo": (8, 24, 32 * 32), "occant_depth": (4, 20, 16 * 25)}
LOG_PERIOD, STRAGGLER_DELAY_S = 4, 0.1


def speed(config: str, workers: int, cores: list[int], *overrides: object) -> float:
    """Steps a second after the warm-up."""
    warm_up, timed, round_steps = WORKLOADS[config]
    with tempfile.TemporaryDirectory() as run:
        keys = ["TRAIN.TOTAL_STEPS", (warm_up + timed) * round_steps * workers, "TRAIN.LOG_PERIOD", LOG_PERIOD]
        words = ["train", config, "--out", run, "--workers", workers, "THREADS", 1, "DEVICE", "cpu", *keys, *overrides]
        pinned = ["taskset", "--cpu-list", ",".join(map(str, cores)), sys.executable, "-m", "exploration"]
        if (done := subprocess.run([*pinned, *map(str, words)], capture_output=True, text=True)).returncode:
            raise SystemExit(done.stderr)
        entries = [json.loads(line) for line in Path(run, "metrics.jsonl").read_text().splitlines()]
    steps = np.diff([0, *(entry["step"] for entry in entries)])[warm_up // LOG_PERIOD :]
    return steps.sum() / (steps / [entry["fps"] for entry in entries[warm_up // LOG_PERIOD :]]).sum()


def scaling(config: str, cores: list[int]) -> list[float]:
    one, two = speed(config, 1, cores[:1]), speed(config, 2, cores)
    with ThreadPoolExecutor(2) as both:
        apart = sum(both.map(lambda core: speed(config, 1, [core]), cores))
    return [one, two, two / one, apart / one]


def benchmark(repeats: int) -> None:
    cores = sorted(os.sched_getaffinity(0))[:2]
    rows = [[config, *map(median, zip(*(scaling(config, cores) for _ in range(repeats))))] for config in WORKLOADS]
    headings = [f"median of {repeats}", "1 worker", "2 workers", "ratio", "ratio of two separate runs"]
    print(tabulate(rows, headings, "github", floatfmt=("", ".0f", ".0f", ".2f", ".2f")), flush=True)
    slowed = ["--import", __file__, "ENV.BACKEND", "slowed", "TRAIN.TOTAL_STEPS", 48_000]
    waits, preempts = (speed("pointnav_ddppo", 3, cores, *slowed, "WORKERS.PREEMPT_SHARE", share) for share in (1, 0.6))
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
    parser.add_argument("--repeats", type=int, default=3)
    benchmark(parser.parse_args().repeats)
