"""Training speed with one and two workers on a core each, and with a straggler among three."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
from tabulate import tabulate

from exploration.environment_builders import BACKENDS
from exploration.envs.embedded import EmbeddedBackend

#: Rounds to warm up for, rounds to time, and the steps of one worker's round.
WORKLOADS = {"pointnav_ddppo": (12, 40, 32 * 32), "explore_flat": (8, 24, 32 * 64), "occant_depth": (20, 20, 16 * 25)}
STRAGGLER_DELAY_S = 0.05


def speed(config: str, workers: int, cores: list[int], *overrides: object) -> float:
    """Steps a second after the warm-up."""
    warm_up, timed, round_steps = WORKLOADS[config]
    with tempfile.TemporaryDirectory() as run:
        keys = ["TRAIN.TOTAL_STEPS", (warm_up + timed) * round_steps * workers, "TRAIN.LOG_PERIOD", 4, *overrides]
        words = ["train", config, "--out", run, "--workers", workers, "THREADS", 1, "DEVICE", "cpu", *keys]
        command = [sys.executable, "-m", "exploration", *map(str, words)]
        subprocess.run(
            command, check=True, stderr=subprocess.DEVNULL, preexec_fn=lambda: os.sched_setaffinity(0, cores)
        )
        entries = [json.loads(line) for line in Path(run, "metrics.jsonl").read_text().splitlines()]
    steps = np.diff([0, *(entry["step"] for entry in entries)])[warm_up // 4 :]
    return steps.sum() / (steps / [entry["fps"] for entry in entries[warm_up // 4 :]]).sum()


def benchmark(repeats: int) -> None:
    cores, rows = sorted(os.sched_getaffinity(0))[:2], []
    for config in WORKLOADS:
        pairs = [(speed(config, 1, cores[:1]), speed(config, 2, cores)) for _ in range(repeats)]
        rows.append([config, *map(median, zip(*pairs)), median(two / one for one, two in pairs)])
    print(
        tabulate(
            rows, ["steps a second", "1 worker", "2 workers", "ratio"], "github", floatfmt=("", ".0f", ".0f", ".2f")
        )
    )
    slowed = ["--import", __file__, "ENV.BACKEND", "slowed", "TRAIN.ROUND_STEPS", 32, "TRAIN.TOTAL_STEPS", 60_000]
    waits, preempts = (speed("explore_flat", 3, cores, *slowed, "WORKERS.PREEMPT_SHARE", share) for share in (1, 0.6))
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
    parser.add_argument("--repeats", type=int, default=1)
    benchmark(parser.parse_args().repeats)
