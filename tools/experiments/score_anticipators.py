"""Per-frame IoU and calibration of trained mappers, all on the same frames, which `frontier` gathers."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from compare_explorers import trained
from matplotlib.figure import Figure
from tabulate import tabulate

from exploration.builders.environments import plan_episodes
from exploration.builders.stored import open_agent
from exploration.evaluation.evaluate import run_episodes
from exploration.metrics.frame_scores import FrameScores, true_layouts
from exploration.rollout.loop import Transition
from mapper.grid.occupancy import OCCUPIED, UNKNOWN

BINS = 10
TRAINING_STEPS = 80_000
SAME_FRAMES = (
    *("GLOBAL.POLICY", "frontier", "LOCAL.POLICY", "follower", "PLANNER.CLEARANCE_M", 0.04, "ENV.NOISE", "none"),
    *("MAPPER.ALWAYS_USE_DEPTH", True, "EVAL.EPISODES", 1, "EVAL.EPISODE_STEPS", 250),
)


class Calibration:
    """Per channel and band of probability: the cells, their summed probability, and how many were true."""

    name = "calibration"

    def __init__(self) -> None:
        self.sums = np.zeros((2, 3, BINS))

    def observe(self, transition: Transition) -> None:
        if not len(rows := transition.update.anticipated_rows):
            return
        layouts, maps = true_layouts(transition, rows), transition.update.best[rows]
        known = layouts != UNKNOWN
        channels = [(maps[:, 0][known], layouts[known] == OCCUPIED), (maps[:, 1].ravel(), known.ravel())]
        for sums, (probabilities, outcomes) in zip(self.sums, channels):
            bands = np.minimum(probabilities * BINS, BINS - 1).astype(int)
            sums += [np.bincount(bands, weights, BINS) for weights in (None, probabilities, outcomes)]

    def plot(self, title: str, path: Path) -> None:
        figure = Figure(figsize=(4.6, 4.4), dpi=110, layout="constrained")
        axes = figure.subplots()
        axes.plot([0, 1], [0, 1], ":", color="grey", label="calibrated")
        for (cells, said, true), name, colour in zip(self.sums, ("occupied", "explored"), ("#0072b2", "#d55e00")):
            error, filled = np.abs(said - true).sum() / cells.sum(), cells > 0
            label = f"{name}, mean gap {error:.3f}"
            axes.plot(said[filled] / cells[filled], true[filled] / cells[filled], "o-", color=colour, label=label)
        axes.set(xlabel="predicted probability", ylabel="share of cells for which it was true", aspect=1)
        axes.set_title(title, parse_math=False)
        axes.legend(frameon=False)
        figure.savefig(path)


def score(runs: list[str], scenes: list[str], plot: Path | None, train_in: Path | None, overrides: list[str]) -> None:
    if train_in:
        runs = [trained(train_in, Path(name).stem, name, "TRAIN.TOTAL_STEPS", TRAINING_STEPS) for name in runs]
    table = []
    for run in runs:
        config, agent = open_agent(run, [*SAME_FRAMES, "ENV.SCENES", scenes, *overrides])
        if agent.mapper is None or agent.mapper.completer:
            raise SystemExit(f"{run} makes no map of a single frame. `explore eval` scores its whole map.")
        agent.mapper.anticipation_fusion = None  # guesses stay off the map, so that they cannot steer
        frames, calibration = FrameScores(agent.mapper), Calibration()
        run_episodes(config, agent, plan_episodes(config), [frames, calibration] if plot else [frames])
        scores = frames.take()
        table.append([Path(run).name, scores["iou_free"], scores["iou_occupied"], scores["iou"]])
        if plot:
            calibration.plot(Path(run).name, plot)
            plot = None
    print(tabulate(table, ["run", "iou_free", "iou_occupied", "iou"], "github", floatfmt=".3f"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--scenes", nargs="+", default=["generated:test"])
    parser.add_argument("--plot", type=Path, help="draw the first run's calibration")
    parser.add_argument("--train-in", type=Path, metavar="FOLDER", help="the runs are configs, to be trained briefly")
    parser.add_argument("--set", dest="overrides", nargs="+", default=[], metavar="KEY VALUE")
    score(**vars(parser.parse_args()))
