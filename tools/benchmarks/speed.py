"""Measure the speed of evaluation and training on one core.

The main figure is "steps per warp", which depends less on the machine than steps per second do. A warp is one
registration of a whole 961 × 961 map with torch's `grid_sample`. Warps are timed between the steps of each workload, so
that a change in the machine's speed affects both alike. Their time is not counted as the workload's.
"""

from __future__ import annotations

import argparse
import resource
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Callable, NamedTuple

import torch
from tabulate import tabulate
from torch.nn import functional as F

from exploration.builders.episodes import plan_episodes
from exploration.builders.stored import SHIPPED_WEIGHTS, open_agent
from exploration.config import load_config
from exploration.evaluation.running import run_episodes
from exploration.evaluation.writer import EpisodeWriter
from exploration.rollout.loop import Transition
from exploration.runtime.stopwatch import Stopwatch
from exploration.training.run import open_run

#: In an evaluation, a warp is timed after this many steps of the whole batch.
STEPS_BETWEEN_WARPS = 50
MAX_WARP_ATTEMPTS = 10
#: This is a multiple of every learner's update period.
TRAINING_ROUNDS = 40
#: The overrides of the workload with the most cells to map at each step.
LONG_LIDAR = ["LIDAR.RANGE_M", 20, "MAPPER.CELL_SIZE_M", 0.05]


class WarpTimer:
    """A rollout observer that times a warp at regular intervals.

    Attributes:
        warp_seconds: The time of each warp so far.
        total_seconds: All the time spent on warps, including attempts that were discarded.
    """

    name = "warp"

    def __init__(self) -> None:
        self.warp_seconds: list[float] = []
        self.total_seconds = 0.0
        self._map = torch.rand(1, 2, 961, 961)
        self._transform = torch.tensor([[[0.8, -0.6, 0.1], [0.6, 0.8, 0.2]]])
        self._steps = 0

    def time_warp(self) -> None:
        """Time one warp, repeating it until it causes no page fault.

        A warp that needs fresh memory takes half as long again, which would flatter the workload.
        """
        attempts = []
        for _ in range(MAX_WARP_ATTEMPTS):
            faults_before = _page_faults()
            attempts.append(self._warp())
            if _page_faults() == faults_before:
                break
        self.warp_seconds.append(min(attempts))
        self.total_seconds += sum(attempts)

    def observe(self, transition: Transition) -> None:
        """Count a step, and time a warp if one is due."""
        if self._steps % STEPS_BETWEEN_WARPS == 0:
            self.time_warp()
        self._steps += 1

    def _warp(self) -> float:
        """Warp the map once, and return the seconds that it took."""
        start = time.perf_counter()
        grid = F.affine_grid(self._transform, list(self._map.shape), align_corners=False)
        torch.maximum(self._map, F.grid_sample(self._map, grid, align_corners=False))
        return time.perf_counter() - start


def _page_faults() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


class Timing(NamedTuple):
    """One run of a workload: its environment steps, its wall time including warps, and that time by stage."""

    steps: int
    seconds: float
    stage_seconds: dict[str, float]


#: Runs once, timing warps as it goes and writing its files into the given folder.
Workload = Callable[[WarpTimer, Path], Timing]


def evaluation_workload(agent_name: str, overrides: list[object]) -> Workload:
    """Return a workload of all that `explore eval` times: scenes, simulator, agent, metrics and episode files."""
    config, agent = open_agent(agent_name, overrides)
    episodes = plan_episodes(config)

    def run(warps: WarpTimer, folder: Path) -> Timing:
        folders = {episode: folder / str(index) for index, episode in enumerate(episodes)}
        writer = EpisodeWriter(config, agent, folders)
        watch = Stopwatch()
        start = time.perf_counter()
        steps = run_episodes(config, agent, episodes, [*writer.observers, warps], watch)
        return Timing(steps=steps, seconds=time.perf_counter() - start, stage_seconds=watch.take())

    return run


def training_workload(overrides: list[object]) -> Workload:
    """Return a workload that trains `occant_depth`, and discards what it learns.

    It starts from the shipped weights, because the agent behaves like a trained one for most of a real run.
    """
    overrides = [*overrides, "TRAIN.INITIAL_WEIGHTS", str(SHIPPED_WEIGHTS / "occant_depth.pt")]

    def run(warps: WarpTimer, folder: Path) -> Timing:
        with open_run(load_config("occant_depth", overrides), folder) as trainer:
            start = time.perf_counter()
            for _ in range(TRAINING_ROUNDS):
                trainer.run_round()
                warps.time_warp()
            seconds = time.perf_counter() - start
            return Timing(steps=trainer.clock.steps, seconds=seconds, stage_seconds=trainer.watch.take())

    return run


def measure(workload: Workload) -> dict[str, float]:
    """Run a workload once, and return its figures by the titles of the table's rows."""
    warps = WarpTimer()
    with tempfile.TemporaryDirectory() as folder:
        timing = workload(warps, Path(folder))
    seconds = timing.seconds - warps.total_seconds
    warp_seconds = median(warps.warp_seconds)
    figures = {
        "steps per warp": timing.steps * warp_seconds / seconds,
        "steps per second": timing.steps / seconds,
        "warp, ms": 1000 * warp_seconds,
    }
    for stage, stage_seconds in timing.stage_seconds.items():
        if stage != "warp_record":
            figures[f"{stage}, µs a step"] = 1e6 * stage_seconds / timing.steps
    return figures


def median_rows(results: dict[str, list[dict[str, float]]]) -> list[list[object]]:
    """Return a row for each figure, with its median for each workload, or None where a workload lacks it."""
    titles = dict.fromkeys(title for runs in results.values() for title in runs[0])
    rows = []
    for title in titles:
        row: list[object] = [title]
        for runs in results.values():
            row.append(median(run[title] for run in runs) if title in runs[0] else None)
        rows.append(row)
    return rows


def peak_memory_gb() -> float:
    """Return the most memory that this process has held."""
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit / 1e9


def benchmark(scenes: list[str], agent: str, episodes: int, repeats: int, noise: str | None) -> None:
    """Print a column of figures for each workload."""
    overrides: list[object] = ["THREADS", 1, "DEVICE", "cpu", "ENV.SCENES", scenes, "EVAL.EPISODES", episodes]
    warm_up = ["ENV.SCENES", "generated:val:1", "EVAL.EPISODE_STEPS", 20, "ENV.NOISE", noise or "none"]
    for name in (agent, "frontier", "frontier_lidar"):
        measure(evaluation_workload(name, [*overrides, *warm_up]))  # This compiles the kernels.
    workloads = {
        "frontier": evaluation_workload("frontier", overrides),
        "20 m lidar": evaluation_workload("frontier_lidar", [*overrides, *LONG_LIDAR]),
        agent: evaluation_workload(agent, overrides),
        "training": training_workload(overrides),
    }
    if noise:
        for pose in ("odometry", "scan"):
            noisy = [*overrides, "ENV.NOISE", noise, "MAPPER.POSE", pose]
            workloads[f"{noise}, {pose}"] = evaluation_workload(agent, noisy)
    results: dict[str, list[dict[str, float]]] = {name: [] for name in workloads}
    for _ in range(repeats):
        for name, workload in workloads.items():
            results[name].append(measure(workload))
    print(tabulate(median_rows(results), [f"median of {repeats}", *results], "github", floatfmt=".1f"))
    print(f"\nPeak memory: {peak_memory_gb():.2f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", nargs="+", default=["generated:test"], help="the scenes to run in")
    parser.add_argument("--agent", default="occant_depth", help="the agent to evaluate beside `frontier`")
    parser.add_argument("--episodes", type=int, default=2, help="the number of episodes in each scene")
    parser.add_argument("--repeats", type=int, default=3, help="how often each workload is timed")
    parser.add_argument("--noise", help="also time the agent under this noise, without and with pose correction")
    benchmark(**vars(parser.parse_args()))
