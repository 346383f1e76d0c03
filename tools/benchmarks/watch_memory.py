"""Train on two workers for a while, and show how much memory they hold as time goes on."""

from __future__ import annotations

import argparse
import signal
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import psutil
from tabulate import tabulate

from exploration.runtime.log_entries import read_entries

#: The run is divided into this many intervals, each of which is a column of the table.
NUM_INTERVALS = 6
SAMPLES_PER_INTERVAL = 60
ROW_TITLES = ("up to minute", "steps", "median MB of both workers", "most MB")


def sample_memory_mb(job: subprocess.Popen[bytes], minutes: float) -> list[float] | None:
    """Return samples of the memory that a job's workers hold over the next `minutes`, or None if it ends sooner."""
    samples_mb = []
    for _ in range(SAMPLES_PER_INTERVAL):
        time.sleep(60 * minutes / SAMPLES_PER_INTERVAL)
        if job.poll() is not None:
            return None
        workers = psutil.Process(job.pid).children(recursive=True)
        samples_mb.append(sum(worker.memory_info().rss for worker in workers) / 1e6)
    return samples_mb


def watch(config: str, run: Path, minutes: float, overrides: list[str]) -> None:
    """Train `config` in the folder `run` for `minutes`, and print a column for each interval."""
    words = ["train", config, "--out", str(run), "--workers", "2", *overrides]
    columns = []
    with subprocess.Popen([sys.executable, "-m", "exploration", *words]) as job:
        for interval in range(1, NUM_INTERVALS + 1):
            end_minute = interval * minutes / NUM_INTERVALS
            samples_mb = sample_memory_mb(job, minutes / NUM_INTERVALS)
            if samples_mb is None:
                print(f"The training ended before minute {end_minute:g}.", file=sys.stderr)
                break
            steps = max((entry["step"] for entry in read_entries(run)), default=0)
            figures = [end_minute, steps, median(samples_mb), max(samples_mb)]
            columns.append([f"{figure:,.0f}" for figure in figures])
        job.send_signal(signal.SIGTERM)
    if not columns:
        raise SystemExit(f"Nothing was measured. If {run} holds a finished run, delete it.")
    rows = list(zip(ROW_TITLES, *columns))
    print(tabulate(rows, "firstrow", "github", disable_numparse=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", metavar="CONFIG", help="the config to train")
    parser.add_argument("run", type=Path, metavar="RUN", help="the folder to train in")
    parser.add_argument("overrides", nargs="*", metavar="KEY VALUE", help="overrides of the config")
    parser.add_argument("--minutes", type=float, default=60, help="how long to train")
    watch(**vars(parser.parse_args()))
