"""Train `pointnav_aux` and `pointnav_ddppo` on several seeds, and compare how fast they learn. Runs are resumed."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from tabulate import tabulate

from exploration.builders.stored import find_agent
from exploration.config import load_config
from exploration.evaluation.evaluate import evaluate
from exploration.runtime.log_entries import read_entries
from exploration.training.run import train
from exploration.viz.palette import AGENTS

CONFIGS = ("pointnav_ddppo", "pointnav_aux")
WINDOWS = 3  # of the log, in each point of a curve


def learned(name: str, seed: int, steps: int, folder: Path) -> tuple[np.ndarray, np.ndarray, float, float]:
    """Steps, and the training episodes' SPL up to each; the SPL on the test buildings; the minutes of training."""
    run = folder / f"{name}-{seed}"
    train(load_config(name, ["SEED", seed, "TRAIN.TOTAL_STEPS", steps, "THREADS", 1]), run)
    agent = find_agent(str(run), ["EVAL.VIEWS", 0, "EVAL.EPISODES", 8])
    summary = evaluate(agent, run / "test", overwrite=True, again=False)
    at, rates, counts, spls = np.array(
        [[one[key] for key in ("step", "fps", "episodes", "episode/spl")] for one in read_entries(run)]
    ).T
    totals, episodes = (np.convolve(one, np.ones(WINDOWS))[: len(at)] for one in (spls * counts, counts))
    return at, totals / episodes, summary["metrics"]["spl"]["mean"], (np.diff(at, prepend=0) / rates).sum() / 60


def compare(folder: Path, seeds: int, steps: int, plot: Path | None) -> None:
    runs = {name: [learned(name, seed, steps, folder) for seed in range(seeds)] for name in CONFIGS}
    final, rows, figure = np.mean([run[1][-1] for run in runs[CONFIGS[0]]]), [], Figure((6, 3.2), layout="constrained")
    axes = figure.subplots()
    for colour, (name, own) in zip(AGENTS, runs.items()):
        at, curves, tested, minutes = map(np.array, zip(*own))
        reached = np.flatnonzero(curves.mean(axis=0) >= final - 1e-9)
        spls = [", ".join(f"{spl:.2f}" for spl in one) for one in (curves[:, -1], tested)]
        rows.append(
            [f"`{name}`", *spls, f"{at[0, reached[0]]:,.0f}" if len(reached) else "never", f"{minutes.mean():.1f}"]
        )
        axes.plot(at.T, curves.T, color=colour, alpha=0.3, linewidth=0.8)
        axes.plot(at[0], curves.mean(axis=0), color=colour, linewidth=2, label=name)
    headings = ["config", "last training `spl`", "test `spl`", f"steps to a mean of {final:.3f}", "minutes a run"]
    print(tabulate(rows, headings, "github", disable_numparse=True))
    if plot:
        axes.set(xlabel="environment steps", ylabel="SPL of training episodes", ylim=(0, 1))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.legend(frameon=False, loc="lower right")
        figure.savefig(plot, dpi=120)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=300_000)
    parser.add_argument("--plot", type=Path, metavar="PNG")
    compare(**vars(parser.parse_args()))
