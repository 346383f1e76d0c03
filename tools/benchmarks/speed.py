"""Speed on one core, in steps per warp: environment steps in the time of one whole-map registration.

Warps are timed between the steps of each workload, so both meet the same machine; their time is then left out.
"""

from __future__ import annotations

import argparse
import resource
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import Callable

import torch
from tabulate import tabulate
from torch.nn import functional as F

from exploration.builders.environments import plan_episodes
from exploration.builders.stored import SHIPPED_WEIGHTS, open_agent
from exploration.config import load_config
from exploration.evaluation.running import run_episodes
from exploration.evaluation.writer import EpisodeWriter
from exploration.rollout.loop import Transition
from exploration.runtime.stopwatch import Stopwatch
from exploration.training.run import open_run

WARP_EVERY = 50  # batch steps
WARP_TRIES = 10
TRAINING_ROUNDS = 40  # a whole number of every learner's period


class Warps:
    name = "warp"

    def __init__(self) -> None:
        self.seconds: list[float] = []
        self._map, self._motion = torch.rand(1, 2, 961, 961), torch.tensor([[[0.8, -0.6, 0.1], [0.6, 0.8, 0.2]]])
        self._steps, self.spent = 0, 0.0

    def time_one(self) -> None:
        """Fresh memory slows a warp by half, and would flatter us, so it is tried until it needs none."""
        tries = []
        for _ in range(WARP_TRIES):
            faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
            tries.append(self._warp())
            if resource.getrusage(resource.RUSAGE_SELF).ru_minflt == faults:
                break
        self.seconds.append(min(tries))
        self.spent += sum(tries)

    def _warp(self) -> float:
        start = time.perf_counter()
        grid = F.affine_grid(self._motion, list(self._map.shape), align_corners=False)
        torch.maximum(self._map, F.grid_sample(self._map, grid, align_corners=False))
        return time.perf_counter() - start

    def observe(self, transition: Transition) -> None:
        if self._steps % WARP_EVERY == 0:
            self.time_one()
        self._steps += 1


#: Runs with these warps, in this folder. Returns its steps, its seconds, and those by stage.
Workload = Callable[[Warps, Path], tuple[int, float, dict[str, float]]]


def evaluation(name: str, overrides: list[object]) -> Workload:
    """All that `explore eval` times: loading scenes, simulator, agent, metrics and the episodes' files."""
    config, agent = open_agent(name, overrides)
    episodes = plan_episodes(config)

    def run(warps: Warps, folder: Path) -> tuple[int, float, dict[str, float]]:
        folders = {episode: folder / str(index) for index, episode in enumerate(episodes)}
        writer = EpisodeWriter(config, agent, folders)
        watch, start = Stopwatch(), time.perf_counter()
        steps = run_episodes(config, agent, episodes, [*writer.observers, warps], watch)
        return steps, time.perf_counter() - start, watch.take()

    return run


def training(overrides: list[object]) -> Workload:
    """From the shipped weights, as in most of a run. Only timed: what is learned is thrown away."""
    overrides = [*overrides, "TRAIN.INITIAL_WEIGHTS", str(SHIPPED_WEIGHTS / "occant_depth.pt")]

    def run(warps: Warps, folder: Path) -> tuple[int, float, dict[str, float]]:
        with open_run(load_config("occant_depth", overrides), folder) as trainer:
            start = time.perf_counter()
            for _ in range(TRAINING_ROUNDS):
                trainer.run_round()
                warps.time_one()
            return trainer.clock.steps, time.perf_counter() - start, trainer.watch.take()

    return run


def measure(workload: Workload) -> dict[str, float]:
    warps = Warps()
    with tempfile.TemporaryDirectory() as folder:
        steps, seconds, stages = workload(warps, Path(folder))
    stages.pop("warp_record", None)
    seconds, warp = seconds - warps.spent, median(warps.seconds)
    whole = {"steps per warp": steps * warp / seconds, "steps per second": steps / seconds, "warp, ms": 1000 * warp}
    return {**whole, **{f"{stage}, µs a step": 1e6 * spent / steps for stage, spent in stages.items()}}


def benchmark(scenes: list[str], agent: str, episodes: int, repeats: int, noise: str | None) -> None:
    overrides: list[object] = ["THREADS", 1, "DEVICE", "cpu", "ENV.SCENES", scenes, "EVAL.EPISODES", episodes]
    results: dict[str, list[dict[str, float]]] = defaultdict(list)
    brief = ["ENV.SCENES", "generated:val:1", "EVAL.EPISODE_STEPS", 20, "ENV.NOISE", noise or "none"]
    measure(evaluation(agent, [*overrides, *brief]))  # compiles the kernels
    workloads = {
        "frontier": evaluation("frontier", overrides),
        agent: evaluation(agent, overrides),
        "training": training(overrides),
    }
    for pose in ("odometry", "scan") if noise else ():
        workloads[f"{noise}, {pose}"] = evaluation(agent, [*overrides, "ENV.NOISE", noise, "MAPPER.POSE", pose])
    for _ in range(repeats):
        for name, workload in workloads.items():
            results[name].append(measure(workload))
    lines = dict.fromkeys(line for runs in results.values() for line in runs[0])
    table = [
        [line, *(median(run[line] for run in runs) if line in runs[0] else None for runs in results.values())]
        for line in lines
    ]
    print(tabulate(table, [f"median of {repeats}", *results], "github", floatfmt=".1f"))
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"\nPeak memory: {peak_bytes / 1e9:.2f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", nargs="+", default=["generated:test"])
    parser.add_argument("--agent", default="occant_depth")
    parser.add_argument("--episodes", type=int, default=2, help="per scene")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--noise", help="also time the agent under this noise, without and with pose correction")
    benchmark(**vars(parser.parse_args()))
