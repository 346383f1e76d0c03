"""Measure the speed of evaluation and training on one core.

The main figure is "steps per warp", which depends less on the machine than steps per second do. A warp is one
registration of a whole 961 × 961 map with torch's `grid_sample`. Warps are timed between the steps of each workload, so
that a change in the machine's speed affects both alike. Their time is not counted as the workload's.

Steps per warp still differ between hosts. To judge a change, use --against, which runs another commit in turns with
this checkout and prints the ratio of their speeds.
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
from against_commit import Row, compare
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


def training_workload(agent_name: str, overrides: list[object]) -> Workload:
    """Return a workload that trains an agent, and discards what it learns.

    It starts from the shipped weights, because the agent behaves like a trained one for most of a real run.
    """
    overrides = [*overrides, "TRAIN.INITIAL_WEIGHTS", str(SHIPPED_WEIGHTS / f"{agent_name}.pt")]

    def run(warps: WarpTimer, folder: Path) -> Timing:
        with open_run(load_config(agent_name, overrides), folder) as trainer:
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


def choose_rows(names: list[str] | None, agent: str, overrides: list[object], noise: str | None) -> dict[str, Row]:
    """Return the rows to time, by their titles. Any name but "lidar" and "training" is that of an agent."""
    rows = {}
    for name in names or ["frontier", "lidar", agent, "training"]:
        if name == "lidar":
            rows["20 m lidar"] = Row("frontier_lidar", [*overrides, *LONG_LIDAR])
        elif name == "training":
            rows[name] = Row("occant_depth", overrides, trains=True)
        else:
            rows[name] = Row(name, overrides)
    if noise:
        for pose in ("odometry", "scan"):
            rows[f"{noise}, {pose}"] = Row(agent, [*overrides, "ENV.NOISE", noise, "MAPPER.POSE", pose])
    return rows


def with_training_length(row: Row) -> Row:
    """Return a row on which `explore train` ends after TRAINING_ROUNDS of this checkout's rounds."""
    if not row.trains:
        return row
    config = load_config(row.agent, list(row.overrides))
    steps = TRAINING_ROUNDS * config.TRAIN.ROUND_STEPS * config.ENV.NUM_ENVS
    return row._replace(overrides=[*row.overrides, "TRAIN.TOTAL_STEPS", steps])


def benchmark(rows: dict[str, Row], repeats: int) -> None:
    """Print a column of figures for each row's workload."""
    workloads = {}
    for title, row in rows.items():
        warm_up = [*row.overrides, "ENV.SCENES", "generated:val:1", "EVAL.EPISODE_STEPS", 20]
        measure(evaluation_workload(row.agent, warm_up))  # This compiles the kernels.
        new_workload = training_workload if row.trains else evaluation_workload
        workloads[title] = new_workload(row.agent, list(row.overrides))
    results: dict[str, list[dict[str, float]]] = {name: [] for name in workloads}
    for _ in range(repeats):
        for name, workload in workloads.items():
            results[name].append(measure(workload))
    print(tabulate(median_rows(results), [f"median of {repeats}", *results], "github", floatfmt=".1f"))
    print(f"\nPeak memory: {peak_memory_gb():.2f} GB")


def main() -> None:
    """Run the benchmark that the command line asks for."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", nargs="+", default=["generated:test"], help="the scenes to run in")
    parser.add_argument("--agent", default="occant_depth", help="the agent to evaluate beside `frontier`")
    parser.add_argument("--episodes", type=int, default=2, help="the number of episodes in each scene")
    parser.add_argument("--repeats", type=int, default=3, help="how often each workload is timed")
    parser.add_argument("--noise", help="also time the agent under this noise, without and with pose correction")
    parser.add_argument("--rows", nargs="+", metavar="ROW", help="time only these: lidar, training, or any agent")
    parser.add_argument("--against", metavar="COMMIT", help="a commit, or a checkout's folder, to compare with")
    arguments = parser.parse_args()
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")

    overrides = ["THREADS", 1, "DEVICE", "cpu", "ENV.SCENES", arguments.scenes, "EVAL.EPISODES", arguments.episodes]
    rows = choose_rows(arguments.rows, arguments.agent, overrides, arguments.noise)
    if arguments.against:
        compare({title: with_training_length(row) for title, row in rows.items()}, arguments.against, arguments.repeats)
    else:
        benchmark(rows, arguments.repeats)


if __name__ == "__main__":
    main()
