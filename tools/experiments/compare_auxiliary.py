"""Compare how fast PointNav is learned with and without auxiliary tasks.

The script trains `pointnav_ddppo` and `pointnav_aux` on several seeds. Runs that are already in FOLDER are resumed.
"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from tabulate import tabulate

from exploration.builders.stored import find_agent
from exploration.config import load_config
from exploration.evaluation.evaluate import evaluate
from exploration.runtime.log_entries import read_entries
from exploration.training.run import train
from exploration.viz.palette import AGENT_COLOURS

BASELINE = "pointnav_ddppo"
CONFIGS = (BASELINE, "pointnav_aux")
#: Each point of a learning curve is the mean over the episodes of this many log entries.
SMOOTHING_ENTRIES = 3
#: This keeps rounding from hiding that the baseline reaches its own final SPL.
SPL_TOLERANCE = 1e-9


class TrainedRun(NamedTuple):
    """What one run learned.

    Attributes:
        steps: The environment steps at each log entry.
        training_spl: The smoothed SPL of the training episodes at each log entry.
        test_spl: The final policy's SPL in the test buildings.
        minutes: The time that training took.
    """

    steps: np.ndarray
    training_spl: np.ndarray
    test_spl: float
    minutes: float


def train_and_test(config_name: str, seed: int, total_steps: int, folder: Path) -> TrainedRun:
    """Train one config on one seed, or resume it, and evaluate the result."""
    run = folder / f"{config_name}-{seed}"
    train(load_config(config_name, ["SEED", seed, "TRAIN.TOTAL_STEPS", total_steps, "THREADS", 1]), run)
    agent = find_agent(str(run), ["EVAL.VIEWS", 0, "EVAL.EPISODES", 8])
    summary = evaluate(agent, run / "test", overwrite=True, again=False)
    entries = read_entries(run)

    def logged(name: str) -> np.ndarray:
        return np.array([entry[name] for entry in entries], dtype=float)

    episodes = logged("episodes")
    entry_seconds = np.diff(logged("step"), prepend=0) / logged("fps")
    return TrainedRun(
        steps=logged("step"),
        training_spl=_moving_sum(logged("episode/spl") * episodes) / _moving_sum(episodes),
        test_spl=summary["metrics"]["spl"]["mean"],
        minutes=entry_seconds.sum() / 60,
    )


def _moving_sum(values: np.ndarray) -> np.ndarray:
    """Return the sum of each value and the few before it."""
    return np.convolve(values, np.ones(SMOOTHING_ENTRIES))[: len(values)]


def mean_curve(runs: list[TrainedRun]) -> np.ndarray:
    """Return the training SPL at each log entry, averaged over the seeds."""
    return np.mean([run.training_spl for run in runs], axis=0)


def print_table(runs_by_config: dict[str, list[TrainedRun]]) -> None:
    """Print each config's SPL by seed, and the steps that it needs to reach the baseline's final SPL."""
    target_spl = mean_curve(runs_by_config[BASELINE])[-1]
    rows = []
    for name, runs in runs_by_config.items():
        good_enough = np.flatnonzero(mean_curve(runs) >= target_spl - SPL_TOLERANCE)
        row = [
            f"`{name}`",
            ", ".join(f"{run.training_spl[-1]:.2f}" for run in runs),
            ", ".join(f"{run.test_spl:.2f}" for run in runs),
            f"{runs[0].steps[good_enough[0]]:,.0f}" if len(good_enough) else "never",
            f"{np.mean([run.minutes for run in runs]):.1f}",
        ]
        rows.append(row)
    headings = ["config", "last training `spl`", "test `spl`", f"steps to a mean of {target_spl:.3f}", "minutes a run"]
    print(tabulate(rows, headings, "github", disable_numparse=True))


def plot_curves(runs_by_config: dict[str, list[TrainedRun]], path: Path) -> None:
    """Draw a thin learning curve for each run, and a thick one for each config's mean."""
    figure = Figure(figsize=(6, 3.2), layout="constrained")
    axes = figure.subplots()
    for colour, (name, runs) in zip(AGENT_COLOURS, runs_by_config.items()):
        for run in runs:
            axes.plot(run.steps, run.training_spl, color=colour, alpha=0.3, linewidth=0.8)
        axes.plot(runs[0].steps, mean_curve(runs), color=colour, linewidth=2, label=name)
    axes.set(xlabel="environment steps", ylabel="SPL of training episodes", ylim=(0, 1))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(path, dpi=120)


def compare(folder: Path, seeds: int, steps: int, plot: Path | None) -> None:
    """Train both configs on each seed, print the table, and draw the curves if `plot` names a file."""
    runs_by_config = {name: [train_and_test(name, seed, steps, folder) for seed in range(seeds)] for name in CONFIGS}
    print_table(runs_by_config)
    if plot:
        plot_curves(runs_by_config, plot)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="where the runs are kept")
    parser.add_argument("--seeds", type=int, default=3, help="the number of runs of each config")
    parser.add_argument("--steps", type=int, default=300_000, help="the environment steps of each run")
    parser.add_argument("--plot", type=Path, metavar="PNG", help="draw the learning curves into this file")
    compare(**vars(parser.parse_args()))
