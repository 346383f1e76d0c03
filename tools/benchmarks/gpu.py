"""Measure flat training, on a GPU with each of its switches, and predict how it scales to many workers.

The prediction is a cost model. A round of DD-PPO lasts as long as the slowest worker's collection, plus the update,
plus one ring all-reduce for each gradient step. Collections and updates are measured on one worker. The links between
the workers are assumed, and preemption, which would help, is left out. With a double buffer the simulator runs beside
the network, so its column has only the time that was spent waiting for it.
"""

from __future__ import annotations

import argparse
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from tabulate import tabulate

from exploration.builders.stored import SHIPPED_WEIGHTS
from exploration.config import load_config
from exploration.config.overrides import as_overrides
from exploration.training.run import open_run

#: The sizes of the networks. The second is that of DD-PPO (Wijmans et al., 2020), on our 128×128 depth images. It
#: starts untrained, so its episodes are shorter and more of its time goes into setting them up.
NETWORKS: dict[str, dict[str, object]] = {
    "shipped": {"TRAIN.INITIAL_WEIGHTS": str(SHIPPED_WEIGHTS / "pointnav_ddppo.pt")},
    "resnet50": {
        "FLAT.ENCODER": "resnet50",
        "FLAT.IMAGE_SIZE": 0,
        "FLAT.RECURRENCE": "lstm",
        "FLAT.LAYERS": 2,
        "FLAT.HIDDEN": 512,
        "FLAT.PPO.EPOCHS": 2,
        "FLAT.PPO.MINIBATCHES": 2,
    },
}
#: Each row adds its keys to those of the rows above it.
SWITCHES: dict[str, dict[str, object]] = {
    "defaults": {},
    "+ TF32, bfloat16": {"COMPUTE.TF32": True, "COMPUTE.MIXED_PRECISION": True},
    "+ stores on the GPU": {"COMPUTE.STORE_ON_DEVICE": True},
    "+ CUDA graphs": {"COMPUTE.CUDA_GRAPHS": True},
    "+ double buffer": {"TRAIN.DOUBLE_BUFFER": True},
}
WARM_UP_ROUNDS = 3
#: The prediction for two workers can be checked against `workers.py`.
WORKER_COUNTS = (2, 8, 64)
WORKERS_PER_HOST = 8
BYTES_PER_WEIGHT = 4


class Link(NamedTuple):
    """What connects two neighbours in the ring of workers."""

    bytes_per_s: float
    latency_s: float


#: NVLink within a host, and 100 Gbit/s between hosts.
WITHIN_HOST = Link(bytes_per_s=100e9, latency_s=5e-6)
BETWEEN_HOSTS = Link(bytes_per_s=12.5e9, latency_s=15e-6)


class Rounds(NamedTuple):
    """What was measured on one worker.

    Attributes:
        steps: The environment steps in a round.
        collecting_s: The time that each round took to collect, [round].
        stages_s: The mean time of each stage in a round, by its name.
        gradient_steps: The mean number of gradient steps in a round.
        gradient_bytes: The size of a gradient.
    """

    steps: int
    collecting_s: np.ndarray
    stages_s: dict[str, float]
    gradient_steps: float
    gradient_bytes: int


def measure(keys: Mapping[str, object], num_rounds: int) -> Rounds:
    """Train `pointnav_ddppo` with these overrides, and time its rounds."""
    config = load_config("pointnav_ddppo", as_overrides(keys))
    with tempfile.TemporaryDirectory() as folder, open_run(config, Path(folder)) as trainer:
        optimiser = trainer.learners[0].optimiser
        for _ in range(WARM_UP_ROUNDS):
            trainer.run_round()
        trainer.watch.take()
        gradient_steps_before = optimiser.steps
        collecting_s = []
        stages = []
        for _ in range(num_rounds):
            start = time.perf_counter()
            trainer.run_round()
            elapsed_s = time.perf_counter() - start
            stages.append(trainer.watch.take())
            collecting_s.append(elapsed_s - stages[-1]["flat_update"])
        return Rounds(
            steps=config.ENV.NUM_ENVS * config.TRAIN.ROUND_STEPS,
            collecting_s=np.array(collecting_s),
            stages_s={name: float(np.mean([stage[name] for stage in stages])) for name in stages[0]},
            gradient_steps=(optimiser.steps - gradient_steps_before) / num_rounds,
            gradient_bytes=BYTES_PER_WEIGHT * sum(weights.numel() for weights in optimiser.network.parameters()),
        )


def expected_maximum(samples: np.ndarray, count: int) -> float:
    """Return the mean of the largest of `count` independent draws from the samples."""
    chances_of_no_more = np.linspace(0, 1, len(samples) + 1) ** count
    return float(np.sort(samples) @ np.diff(chances_of_no_more))


def all_reduce_s(num_bytes: int, workers: int) -> float:
    """Return the time of a ring all-reduce, which passes 1/`workers` of the data in each of 2 (`workers` - 1) hops."""
    link = WITHIN_HOST if workers <= WORKERS_PER_HOST else BETWEEN_HOSTS
    return 2 * (workers - 1) * (link.latency_s + num_bytes / workers / link.bytes_per_s)


def steps_per_second(rounds: Rounds, workers: int) -> float:
    """Return the speed of this many workers together. For one worker it is the measured speed."""
    exchanging_s = rounds.gradient_steps * all_reduce_s(rounds.gradient_bytes, workers)
    round_s = expected_maximum(rounds.collecting_s, workers) + rounds.stages_s["flat_update"] + exchanging_s
    return workers * rounds.steps / round_s


def main(device: str, networks: Sequence[str], rounds: int, envs: int, threads: int) -> None:
    """Print a row for each network and, on a GPU, for each set of switches."""
    switches_by_title = {"defaults": {}} if device == "cpu" else SWITCHES
    rows = []
    for network in networks:
        keys = {"DEVICE": device, "THREADS": threads, "ENV.NUM_ENVS": envs, **NETWORKS[network]}
        for title, switches in switches_by_title.items():
            keys.update(switches)
            measured = measure(keys, rounds)
            speed = steps_per_second(measured, workers=1)
            stages_us = [
                1e6 * measured.stages_s[name] / measured.steps for name in ("environment", "flat", "flat_update")
            ]
            speed_ups = [f"{steps_per_second(measured, workers) / speed:.1f}×" for workers in WORKER_COUNTS]
            rows.append([network, title, f"{speed:,.0f}", *(f"{time_us:.0f}" for time_us in stages_us), *speed_ups])
    measured_headings = [f"on {device}", "switches", "steps a second", "simulator, µs", "acting, µs", "update, µs"]
    predicted_headings = [f"{workers} workers, predicted" for workers in WORKER_COUNTS]
    print(tabulate(rows, [*measured_headings, *predicted_headings], "github", disable_numparse=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu", help="where to train")
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=list(NETWORKS), help="the networks to time")
    # The slowest of 64 workers can only be estimated from several times as many rounds.
    parser.add_argument("--rounds", type=int, default=256, help="the number of timed rounds for each row")
    parser.add_argument("--envs", type=int, default=64, help="the number of environments")
    parser.add_argument("--threads", type=int, default=8, help="the number of the host's threads")
    main(**vars(parser.parse_args()))
