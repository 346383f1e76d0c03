"""Map real robots' CARMEN logs with `explore map`, and score the trajectories by the benchmark of Kümmerle et al.

Each log lies in a folder of its own, with its `.relations` file if it has one. A row of that file,
`t1 t2 x y z roll pitch yaw`, is the true pose at the time t2 as seen from the pose at t1. Its error is the difference
from the same relation in trajectory.txt. Relations whose times are not those of scans are left out.

The time is the CPU time of the whole command. The first run after installing also compiles, so run this twice then.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tabulate import tabulate

from mapper.frames import YAW, relative
from mapper.recordings.carmen_records import read_lines
from mapper.recordings.trajectory import Trajectory

_SAME_TIME_S = 0.001
_RELATION_TIMES = [0, 1]
_RELATION_POSE = [2, 3, 7]
# A scan's line ends in its timestamp, a host and the logger's timestamp.
_TIMESTAMP_WORD = -3
_MAXRSS_UNITS_PER_MB = 1e6 if sys.platform == "darwin" else 1e6 / 1024


class Cost(NamedTuple):
    """What a run of the command took."""

    cpu_s: float
    peak_mb: float


def run_explore_map(log: Path, out: Path) -> Cost:
    """Map a log in a process of its own, with one thread."""
    command = [sys.executable, "-m", "exploration", "map", str(log), "--out", str(out)]
    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
    with subprocess.Popen(command, env={**os.environ, **one_thread}, stdout=sys.stderr) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"`explore map {log}` failed.")
    return Cost(cpu_s=usage.ru_utime + usage.ru_stime, peak_mb=usage.ru_maxrss / _MAXRSS_UNITS_PER_MB)


def read_trajectory(path: Path) -> Trajectory:
    """Read the rows `timestamp x y z qx qy qz qw`."""
    rows = np.loadtxt(path, ndmin=2)
    return Trajectory(times_s=rows[:, 0], positions_m=rows[:, 1:4], quaternions=rows[:, 4:])


def relation_errors(trajectory: Trajectory, relations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the errors in metres and in degrees of the relations [n, 8] whose two times are in the trajectory."""
    order = np.argsort(trajectory.times_s)
    times_s = trajectory.times_s[order]
    nearest = np.searchsorted((times_s[1:] + times_s[:-1]) / 2, relations[:, _RELATION_TIMES])
    is_matched = (np.abs(times_s[nearest] - relations[:, _RELATION_TIMES]) < _SAME_TIME_S).all(axis=1)
    first, second = trajectory.poses[order][nearest[is_matched].T]
    errors = relative(relations[is_matched][:, _RELATION_POSE], relative(first, second))
    return np.linalg.norm(errors[:, :YAW], axis=1), np.degrees(np.abs(errors[:, YAW]))


def write_repeated(log: Path, repeats: int, path: Path) -> None:
    """Write a log in which the robot drives the same way forwards and backwards in turn, `repeats` times in all."""
    lines = [line.split() for _, line in read_lines(log, warn=False)]
    parameters = [words for words in lines if words[:1] == ["PARAM"]]
    scans = [words for words in lines if words[:1] in (["FLASER"], ["ROBOTLASER1"])]
    times_s = np.array([float(words[_TIMESTAMP_WORD]) for words in scans])
    period_s = np.ptp(times_s) + np.ptp(times_s) / len(times_s)
    with path.open("w", encoding="utf-8") as file:
        file.writelines(" ".join(words) + "\n" for words in parameters)
        for repeat in range(repeats):
            is_backwards = repeat % 2 == 1
            lap_times_s = (times_s.min() + times_s.max() - times_s if is_backwards else times_s) + repeat * period_s
            lap = list(zip(scans, lap_times_s))
            for words, time_s in reversed(lap) if is_backwards else lap:
                words[_TIMESTAMP_WORD] = f"{time_s:.6f}"
                file.write(" ".join(words) + "\n")


def score(log: Path, repeats: int, out: Path) -> list[object]:
    """Map a log into `out`, and return its row of the table."""
    name = log.parent.name
    relations_file = next(log.parent.glob("*.relations"), None)
    if repeats > 1:
        name += f", {repeats} times over"
        out.mkdir(parents=True, exist_ok=True)
        write_repeated(log, repeats, out / "repeated.clf")
        log = out / "repeated.clf"
    cost = run_explore_map(log, out)

    trajectory = read_trajectory(out / "trajectory.txt")
    errors: list[object] = [None, None, None]
    if relations_file:
        errors_m, errors_deg = relation_errors(trajectory, np.loadtxt(relations_file, ndmin=2))
        errors = [len(errors_m), errors_m.mean(), errors_deg.mean()]
    times_real_time = np.ptp(trajectory.times_s) / cost.cpu_s
    return [name, len(trajectory.times_s), *errors, cost.cpu_s, times_real_time, cost.peak_mb]


def main() -> None:
    """Print a row for each log and each number of repeats."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--logs", type=Path, required=True, metavar="FOLDER", help="Searched for *.clf* and *.log*.")
    parser.add_argument(
        "--repeats",
        type=int,
        nargs="+",
        default=[1],
        metavar="N",
        help="Also lengthen each log N times, by driving it back and forth, to see how the cost grows.",
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="Keep the maps and their pictures in this folder.")
    arguments = parser.parse_args()
    logs = sorted([*arguments.logs.rglob("*.clf*"), *arguments.logs.rglob("*.log*")])
    if not logs:
        parser.error(f"{arguments.logs} holds no *.clf* or *.log* file.")

    with tempfile.TemporaryDirectory() as scratch:
        out = arguments.out or Path(scratch)
        rows = [score(log, count, out / f"{log.parent.name}_{count}") for log in logs for count in arguments.repeats]
    headings = ["log", "scans", "relations", "error, m", "error, °", "CPU, s", "× real time", "peak memory, MB"]
    print(tabulate(rows, headings, "github", floatfmt=("", "", "", ".3f", ".2f", ".0f", ".0f", ".0f"), missingval="-"))


if __name__ == "__main__":
    main()
