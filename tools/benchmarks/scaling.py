"""Measure the CPU time and memory that ten times the environments, the episodes or the scene's area take.

Each command runs in a process of its own, on one thread.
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

from mapper.io.ros_map import write_ros_map

CELL_M = 0.05
ROOM_CELLS = 100
WALL_CELLS = 3
#: A door lies strictly between these cells of a room's wall.
DOOR_CELLS = (40, 60)


class Cost(NamedTuple):
    """What one command took."""

    cpu_seconds: float
    peak_mb: float


def command_cost(*words: object) -> Cost:
    """Run an `explore` command in a new process, with a temporary `--out` folder, and return what it took."""
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "exploration", *map(str, words), "--out", out, "THREADS", "1"]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.wait()  # Otherwise Popen warns that the process is still running.
    if status:
        raise SystemExit(f"{' '.join(command)} failed.")
    return Cost(cpu_seconds=usage.ru_utime + usage.ru_stime, peak_mb=usage.ru_maxrss / 1e3)


def training_cost(num_envs: int) -> Cost:
    """Return the cost of training `occant_depth` for four rounds of 25 steps, with one update of every part."""
    keys = ["ENV.NUM_ENVS", num_envs, "GLOBAL.PERIOD", 4, "TRAIN.TOTAL_STEPS", 100 * num_envs]
    return command_cost("train", "occant_depth", *keys)


def evaluation_cost(*options: object) -> Cost:
    """Return the cost of evaluating `frontier` with these options."""
    return command_cost("eval", "frontier", "--workers", 1, *options)


def write_grid_of_rooms(folder: Path, area_m2: float) -> Path:
    """Write a square ROS map of 5 m rooms with a door in every wall, and return its YAML file."""
    side_cells = round(area_m2**0.5 / CELL_M)
    place_in_room = np.arange(side_cells) % ROOM_CELLS
    is_wall = place_in_room < WALL_CELLS
    is_door = (place_in_room > DOOR_CELLS[0]) & (place_in_room < DOOR_CELLS[1])
    solid = np.outer(is_wall, ~is_door) | np.outer(~is_door, is_wall)
    free = np.pad(~solid, 2)  # The padding is the outer wall.
    path = folder / f"{area_m2}.yaml"
    write_ros_map(path, free, ~free, CELL_M, np.zeros(3))
    return path


def benchmark(folder: Path) -> None:
    """Print a row for each pair of a small and a large job. `folder` takes the generated maps."""
    shortest = ["--scenes", "generated:test/0", "--episodes", 1, "--steps", 2]
    # These two compile the kernels.
    training_cost(num_envs=1)
    evaluation_cost(*shortest)
    startup = evaluation_cost(*shortest)
    by_area = {
        area_m2: evaluation_cost("--scenes", write_grid_of_rooms(folder, area_m2)) for area_m2 in (2000, 20_000, 90_000)
    }
    pairs = {
        "`occant_depth` trains 4 rounds in 48 and 480 environments": (training_cost(48), training_cost(480)),
        "`frontier`, 64 and 640 episodes of 200 steps": (
            evaluation_cost("--episodes", 4, "--steps", 200),
            evaluation_cost("--episodes", 40, "--steps", 200),
        ),
        "`frontier`, 4 episodes in 2,000 and 20,000 m²": (by_area[2000], by_area[20_000]),
        "the same in 2,000 m² and 300 × 300 m, 45 times the area": (by_area[2000], by_area[90_000]),
    }
    rows = []
    for title, (small, large) in pairs.items():
        seconds = f"{small.cpu_seconds:,.0f} and {large.cpu_seconds:,.0f}"
        memory = f"{small.peak_mb:,.0f} and {large.peak_mb:,.0f}"
        time_ratio, memory_ratio = np.subtract(large, startup) / np.subtract(small, startup)
        rows.append([title, seconds, memory, time_ratio, memory_ratio])
    headings = [
        "work",
        "CPU seconds",
        "peak MB",
        f"ratio beyond a start's {startup.cpu_seconds:.0f} s",
        f"and {startup.peak_mb:.0f} MB",
    ]
    print(tabulate(rows, headings, "github", floatfmt=".1f"))


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        benchmark(Path(scratch))
