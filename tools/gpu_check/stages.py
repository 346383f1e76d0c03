"""The stages of the GPU check.

Each stage returns one line about what it found, or raises an exception. Its `device` is "cuda", or "cpu" in a dry run.
"""

from __future__ import annotations

import os
import platform
from collections import Counter
from pathlib import Path
from typing import Any

import numba
import pytest
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from exploration.builders.episodes import plan_episodes
from exploration.builders.stored import open_agent
from exploration.cli import main
from exploration.config import load_config
from exploration.config.overrides import as_overrides
from exploration.distributed.workers import Workers
from exploration.evaluation.running import run_episodes
from exploration.runtime.checkpoints import LATEST, load_checkpoint
from exploration.runtime.machine import core_count
from exploration.training.compute import torch_switches

ROOT = Path(__file__).resolve().parents[2]

# The first log entry is not timed. The other five include one update of the global policy, whose period is 20 rounds.
_TIMED_ROUNDS = 24
_LOG_PERIOD = 4
#: Under these overrides, the networks are tiny and every learner is updated in every round.
_TINY = {
    "ENV.NUM_ENVS": 2,
    "ENV.SCENES": "generated:train/0",
    "TRAIN.ROUND_STEPS": 10,
    "TRAIN.LOG_PERIOD": 1,
    "MAPPER.PERIOD": 1,
    "MAPPER.BATCHES": 1,
    "MAPPER.BATCH_SIZE": 2,
    "MAPPER.REPLAY_EVERY": 4,
    "MAPPER.REPLAY_SIZE": 16,
    "MAPPER.WIDTH": 4,
    "GLOBAL.PERIOD": 1,
    "GLOBAL.GOAL_STEPS": 4,
    "GLOBAL.MIN_GOAL_STEPS": 2,
    "FLAT.HIDDEN": 8,
    "THREADS": 1,
}
#: The steps of both environments in one round under those overrides.
_TINY_ROUND_STEPS = 20
#: The time limit of one test, so that a test that hangs leaves time for the others.
_TEST_SECONDS = 120
#: The outputs cannot be equal, because cuDNN sums in another order than the CPU and may convolve by transforms.
_TOLERANCE = 1e-3


class CheckFailed(Exception):
    """A stage ran to its end, and its result is wrong."""


def describe_machine(device: str) -> str:
    """Name the versions and the hardware, and fail if a GPU is wanted and torch sees none."""
    software = f"Python {platform.python_version()}, torch {torch.__version__}, numba {numba.__version__}"
    description = f"{software}, {core_count()} cores"
    if device == "cpu":
        return description
    if not torch.cuda.is_available():
        raise CheckFailed(f"torch sees no GPU ({description}). --dry-run needs none.")
    gpus = f"{torch.cuda.device_count()} × {torch.cuda.get_device_name()}"
    return f"{description}, {gpus}, CUDA {torch.version.cuda}, cuDNN {torch.backends.cudnn.version()}"


def train_agent(config_name: str, run: Path, device: str, workers: int, tiny: bool) -> str:
    """Run `explore train` for some rounds. The workers compare their weights with each other at the end."""
    if tiny:
        keys = {**_TINY, "TRAIN.TOTAL_STEPS": 2 * workers * _TINY_ROUND_STEPS}
    else:
        config = load_config(config_name)
        round_steps = workers * config.ENV.NUM_ENVS * config.TRAIN.ROUND_STEPS
        keys = {"TRAIN.TOTAL_STEPS": _TIMED_ROUNDS * round_steps, "TRAIN.LOG_PERIOD": _LOG_PERIOD}
    _train(config_name, run, {**keys, "DEVICE": device}, workers)
    training = load_checkpoint(run).training
    idle = [name for name, optimiser in training["optimisers"].items() if not optimiser["steps"]]
    if idle:
        raise CheckFailed(f"These learners were never updated: {', '.join(idle)}.")
    found = f"{training['steps']:,} steps of {config_name} on {device}"
    if workers == 1 or device != "cuda":
        return found
    # nccl refuses two workers on one GPU.
    backend = "nccl" if torch.cuda.device_count() >= workers else "gloo"
    if f"gradients go by {backend}" not in (run / "logs" / "worker-0.log").read_text(encoding="utf-8"):
        raise CheckFailed(f"The gradients should have gone by {backend}.")
    return f"{found}, with gradients by {backend}"


def average_gradients(device: str) -> str:
    """Send a gradient through nccl as training does, in a group of one worker, which is all that one GPU allows."""
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if platform.system() == "Darwin" else "lo")
    store = dist.HashStore()
    dist.init_process_group("gloo", store=store, rank=0, world_size=1)
    try:
        workers = Workers(store=store)
        workers.use_device(torch.device("cuda:0" if device == "cuda" else "cpu"))
        weights = nn.Parameter(torch.zeros(1000, device=device))
        weights.grad = torch.arange(1000.0, device=device)
        workers.average_gradients([weights], samples=4)
        if not torch.equal(weights.grad.cpu(), torch.arange(1000.0)):
            raise CheckFailed("The mean of one worker's gradient is not that gradient.")
    finally:
        dist.destroy_process_group()
    if device == "cuda" and workers.backend != "nccl":
        raise CheckFailed(f"A worker with a GPU of its own chose {workers.backend}.")
    return f"a group of one worker averaged a gradient by {workers.backend}"


def compare_outputs(agent_name: str, device: str) -> str:
    """Let a shipped agent act on the device, and give each of its networks the same inputs again on the CPU."""
    episode = ["ENV.SCENES", "generated:val/0", "EVAL.EPISODES", 2, "EVAL.EPISODE_STEPS", 25, "THREADS", 1]
    config, agent = open_agent(agent_name, [*episode, "DEVICE", device])
    _, cpu_agent = open_agent(agent_name, [*episode, "DEVICE", "cpu"])
    differences: dict[str, list[float]] = {part: [] for part in agent.networks}
    part_of = {network: part for part, network in agent.networks.items()}

    def compare(network: nn.Module, inputs: tuple[Any, ...], outputs: Any) -> None:
        part = part_of[network]
        if next(network.parameters()).device.type != device:
            raise CheckFailed(f"The {part} network is not on {device}.")
        cpu_outputs = cpu_agent.networks[part](*tree_map_only(Tensor, Tensor.cpu, inputs))
        for found, expected in zip(tree_leaves(outputs), tree_leaves(cpu_outputs)):
            if isinstance(found, Tensor) and found.numel():
                relative_difference = (found.cpu() - expected).abs() / (1 + expected.abs())
                differences[part].append(float(relative_difference.max()))

    for network in agent.networks.values():
        network.register_forward_hook(compare)
    with torch_switches(deterministic=False, tf32=False):
        run_episodes(config, agent, plan_episodes(config), [])
    for part, values in differences.items():
        if not values:
            raise CheckFailed(f"The {part} network was never called.")
        wrong = [value for value in values if not value <= _TOLERANCE]  # Written like this, NaN is wrong too.
        if wrong:
            raise CheckFailed(f"The {part} network's outputs differ from the CPU's by {max(wrong):.2g}.")
    return "they differ by at most " + ", ".join(f"{max(values):.1g} ({part})" for part, values in differences.items())


def exchange_checkpoints(config_name: str, run: Path, device: str) -> str:
    """Train one run on the CPU, the device and the CPU in turn, and open each checkpoint on the other one."""
    turns = [("cpu", device), (device, "cpu"), ("cpu", device)]
    earlier_updates: Counter[str] = Counter()
    for turn, (trained_on, opened_on) in enumerate(turns, start=1):
        _train(config_name, run, {**_TINY, "DEVICE": trained_on, "TRAIN.TOTAL_STEPS": 2 * turn * _TINY_ROUND_STEPS})
        # A plain torch.load puts each tensor on the device from which it was saved.
        stored = torch.load(run / LATEST, weights_only=True)
        if any(isinstance(leaf, Tensor) and leaf.is_cuda for leaf in tree_leaves(stored)):
            raise CheckFailed("The checkpoint holds a CUDA tensor, which torch.load cannot open without a GPU.")
        for learner, optimiser in stored["training"]["optimisers"].items():
            if optimiser["steps"] <= earlier_updates[learner]:
                raise CheckFailed(f"The {learner} learner did not go on from its checkpoint on {trained_on}.")
            earlier_updates[learner] = optimiser["steps"]
        _, agent = open_agent(str(run), ["DEVICE", opened_on])
        for part, network in agent.networks.items():
            for name, weights in network.state_dict().items():
                if not torch.equal(weights.cpu(), stored["weights"][part][name]):
                    raise CheckFailed(f"{part}.{name}, trained on {trained_on}, is different on {opened_on}.")
    return f"a run went from cpu to {device} and back, and its weights opened unchanged on both"


def run_cuda_tests(scratch: Path, device: str) -> str:
    """Run the tests marked `cuda`. A dry run only collects them."""
    # Other test files import packages that a GPU machine need not have.
    files = [str(path) for path in sorted(ROOT.glob("tests/**/test_*.py")) if b"mark.cuda" in path.read_bytes()]
    options = ["-m", "cuda", "--tb=short", "--basetemp", str(scratch), "-p", "no:cacheprovider"]
    options += ["-p", "pytest_timeout", "--timeout", str(_TEST_SECONDS)]
    if device == "cpu":
        options += ["--collect-only", "-qq"]
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # Other plugins on this machine could break the tests.
    counter = _TestCounter()
    status = pytest.main([*options, *files], plugins=[counter])
    found = ", ".join(f"{count} {outcome}" for outcome, count in counter.counts.items())
    if status != pytest.ExitCode.OK or (device == "cuda" and not counter.counts["passed"]):
        raise CheckFailed(f"pytest ended with status {int(status)}: {found}.")
    return found


class _TestCounter:
    """A pytest plugin. It shows each failure at once, since the time limit may come before pytest's summary."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.counts["collected"] = len(session.items)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or not report.passed:
            self.counts[report.outcome] += 1
        if report.failed:
            last_lines = "\n".join(report.longreprtext.splitlines()[-8:])
            print(f"\n{report.nodeid}\n{last_lines}", flush=True)


def _train(config_name: str, run: Path, keys: dict[str, Any], workers: int = 1) -> None:
    """Run `explore train` with `keys` as its overrides."""
    overrides = [str(word) for word in as_overrides(keys)]
    status = main(["train", config_name, "--out", str(run), "--workers", str(workers), *overrides])
    if status:
        raise CheckFailed(f"`explore train` ended with status {status}.")
