"""What ten times the environments, the episodes and the scene's area cost, each in a process of its own on one core."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from tabulate import tabulate

from mapper.io.ros_map import write_ros_map


def cost(*words: object) -> np.ndarray:
    """CPU seconds, and the peak memory in MB."""
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "exploration", *map(str, words), "--out", out, "THREADS", "1"]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.wait()
    if status:
        raise SystemExit(f"{' '.join(command)} failed.")
    return np.array([usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3])


def rooms(folder: str, area_m2: float) -> Path:
    """A square of rooms of 5 m, with a door in every wall."""
    along = np.arange(round(area_m2**0.5 / 0.05)) % 100
    wall, door = along < 3, (along > 40) & (along < 60)
    free = np.pad(~(np.outer(wall, ~door) | np.outer(~door, wall)), 2)
    write_ros_map(path := Path(folder, f"{area_m2}.yaml"), free, ~free, 0.05, np.zeros(3))
    return path


def benchmark(folder: str) -> None:
    def training(envs: int) -> np.ndarray:
        return cost("train", "occant_depth", "ENV.NUM_ENVS", envs, "GLOBAL.PERIOD", 4, "TRAIN.TOTAL_STEPS", 100 * envs)

    def evaluation(*options: object) -> np.ndarray:
        return cost("eval", "frontier", "--workers", 1, *options)

    training(1)  # compiles
    idle = [evaluation("--scenes", "generated:test/0", "--episodes", 1, "--steps", 2) for _ in range(2)][-1]
    in_rooms = [evaluation("--scenes", rooms(folder, area_m2)) for area_m2 in (2000, 20_000, 90_000)]
    pairs = {
        "`occant_depth` trains 4 rounds in 48 and 480 environments": [training(envs) for envs in (48, 480)],
        "`frontier`, 64 and 640 episodes of 200 steps": [evaluation("--episodes", n, "--steps", 200) for n in (4, 40)],
        "`frontier`, 4 episodes in 2,000 and 20,000 m²": in_rooms[:2],
        "the same in 2,000 m² and 300 × 300 m, 45 times the area": in_rooms[::2],
    }
    rows = [
        [title, *(f"{a:,.0f} and {b:,.0f}" for a, b in zip(small, large)), *((large - idle) / (small - idle))]
        for title, (small, large) in pairs.items()
    ]
    headings = ["work", "CPU seconds", "peak MB", f"ratio beyond a start's {idle[0]:.0f} s", f"and {idle[1]:.0f} MB"]
    print(tabulate(rows, headings, "github", floatfmt=".1f"))


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        benchmark(scratch)
