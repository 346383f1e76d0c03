"""Train on two workers for a while, and show the memory that the job holds as time goes on."""

from __future__ import annotations

import argparse
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
from tabulate import tabulate

from exploration.runtime.log_entries import read_entries

SPANS, SAMPLES = 6, 60
TITLES = ("up to minute", "steps", "median MB of both workers", "most MB")


def watch(config: str, run: Path, minutes: float, overrides: list[str]) -> None:
    words = ["train", config, "--out", str(run), "--workers", "2", *overrides]
    rows = []
    with subprocess.Popen([sys.executable, "-m", "exploration", *words]) as job:
        for span in range(1, SPANS + 1):
            held_mb = []
            for _ in range(SAMPLES):
                time.sleep(60 * minutes / SPANS / SAMPLES)
                if job.poll() is not None:
                    break
                held_mb.append(sum(one.memory_info().rss for one in psutil.Process(job.pid).children(True)) / 1e6)
            if len(held_mb) < SAMPLES:
                print(f"The training ended before minute {span * minutes / SPANS:g}.", file=sys.stderr)
                break
            steps = max((entry["step"] for entry in read_entries(run)), default=0)
            rows.append([span * minutes / SPANS, steps, np.median(held_mb), max(held_mb)])
        job.send_signal(signal.SIGTERM)
    if not rows:
        raise SystemExit(f"Nothing was measured. If {run} holds a finished run, delete it.")
    columns = [[title, *(f"{one:,.0f}" for one in own)] for title, *own in zip(TITLES, *rows)]
    print(tabulate(columns, "firstrow", "github", disable_numparse=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", metavar="CONFIG")
    parser.add_argument("run", type=Path, metavar="RUN")
    parser.add_argument("overrides", nargs="*", metavar="KEY VALUE")
    parser.add_argument("--minutes", type=float, default=60)
    watch(**vars(parser.parse_args()))
