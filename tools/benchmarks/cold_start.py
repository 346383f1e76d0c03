"""Time the first episode after installing, for which the kernels must be compiled, and then the same episode again.

Each run is a new `explore eval` process. The first is given an empty folder for its kernels, which the second reuses.
The processor time includes that of the helper, which compiles on a second core unless OMP_NUM_THREADS is 1.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tabulate import tabulate

_ONE_EPISODE = ["--scenes", "generated:val/0", "--episodes", "1", "--workers", "1", "--overwrite"]


def time_episode(agent: str, folder: Path) -> tuple[float, float]:
    """Return the seconds, on the clock and of processor time, that a process takes to evaluate one episode.

    Args:
        agent: What to evaluate, as `explore eval` takes it.
        folder: Where the compiled kernels and the evaluation are kept.
    """
    command = [sys.executable, "-m", "exploration", "eval", agent, "--out", str(folder / "out"), *_ONE_EPISODE]
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(folder / "kernels")}
    start_s = time.perf_counter()
    start_processor_s = _processor_seconds_of_children()
    subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start_s, _processor_seconds_of_children() - start_processor_s


def _processor_seconds_of_children() -> float:
    times = os.times()
    return times.children_user + times.children_system


def main() -> None:
    """Print the times of a first and of a second run."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agent", nargs="?", default="frontier", help="what to evaluate (default: %(default)s)")
    agent = parser.parse_args().agent
    with tempfile.TemporaryDirectory() as folder:
        rows = [(run, *time_episode(agent, Path(folder))) for run in ("first", "second")]
    print(tabulate(rows, ["run", "seconds", "processor seconds"], floatfmt=".1f"))


if __name__ == "__main__":
    main()
