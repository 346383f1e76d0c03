"""Score single-frame anticipators by the IoU of their egocentric maps, and plot their calibration.

All are scored on the same frames, which `frontier` gathers.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from tabulate import tabulate

from exploration.builders.episodes import plan_episodes
from exploration.builders.stored import open_agent
from exploration.config.overrides import as_overrides
from exploration.evaluation.running import run_episodes
from exploration.metrics.frame_scores import FrameScores, true_layouts
from exploration.rollout.loop import Transition
from mapper.grid.occupancy import OCCUPIED, UNKNOWN

NUM_BINS = 10
#: Under these keys, every agent drives the same way and so sees the same frames.
SAME_FRAMES = {
    "GLOBAL.POLICY": "frontier",
    "LOCAL.POLICY": "follower",
    "PLANNER.CLEARANCE_M": 0.04,
    "ENV.NOISE": "none",
    "MAPPER.ALWAYS_USE_DEPTH": True,
    "EVAL.EPISODES": 1,
    "EVAL.EPISODE_STEPS": 250,
}


class ReliabilityCurve:
    """Predictions and outcomes, summed in equal bins of the predicted probability.

    Attributes:
        counts: The number of cells in each bin.
        predicted: The sum of their predicted probabilities.
        observed: The number of them for which the predicted event was true.
    """

    def __init__(self) -> None:
        self.counts = np.zeros(NUM_BINS)
        self.predicted = np.zeros(NUM_BINS)
        self.observed = np.zeros(NUM_BINS)

    def add(self, probabilities: np.ndarray, outcomes: np.ndarray) -> None:
        """Add cells, given as two flat arrays: the predicted probability of an event, and whether it was true."""
        bins = np.minimum(probabilities * NUM_BINS, NUM_BINS - 1).astype(int)
        self.counts += np.bincount(bins, minlength=NUM_BINS)
        self.predicted += np.bincount(bins, probabilities, NUM_BINS)
        self.observed += np.bincount(bins, outcomes, NUM_BINS)

    def calibration_error(self) -> float:
        """Return the expected calibration error: the mean gap between predicted and observed frequency."""
        return np.abs(self.predicted - self.observed).sum() / self.counts.sum()


class Calibration:
    """A rollout observer that keeps a reliability curve for each of the anticipator's two channels."""

    name = "calibration"

    def __init__(self) -> None:
        self._occupied = ReliabilityCurve()
        self._explored = ReliabilityCurve()

    def observe(self, transition: Transition) -> None:
        """Add the egocentric maps that were predicted in this step."""
        rows = transition.update.anticipated_rows
        if not len(rows):
            return
        layouts = true_layouts(transition, rows)
        occupied, explored = transition.update.best[rows].swapaxes(0, 1)
        known = layouts != UNKNOWN
        self._occupied.add(occupied[known], layouts[known] == OCCUPIED)
        self._explored.add(explored.ravel(), known.ravel())

    def plot(self, title: str, path: Path) -> None:
        """Draw the reliability diagram into a file."""
        figure = Figure(figsize=(4.6, 4.4), dpi=110, layout="constrained")
        axes = figure.subplots()
        axes.plot([0, 1], [0, 1], ":", color="grey", label="calibrated")
        for name, curve, colour in (("occupied", self._occupied, "#0072b2"), ("explored", self._explored, "#d55e00")):
            filled = curve.counts > 0
            predicted = curve.predicted[filled] / curve.counts[filled]
            observed = curve.observed[filled] / curve.counts[filled]
            label = f"{name}, mean gap {curve.calibration_error():.3f}"
            axes.plot(predicted, observed, "o-", color=colour, label=label)
        axes.set(xlabel="predicted probability", ylabel="share of cells for which it was true", aspect=1)
        axes.set_title(title, parse_math=False)
        axes.legend(frameon=False)
        figure.savefig(path)


def score_run(run: str, overrides: list[object], plot: Path | None) -> dict[str, float]:
    """Return a run's IoU scores, and draw its calibration if `plot` names a file."""
    config, agent = open_agent(run, [*as_overrides(SAME_FRAMES), *overrides])
    if agent.mapper is None or agent.mapper.completer:
        raise SystemExit(f"{run} makes no map of a single frame. `explore eval` scores its whole map.")
    # Predictions are kept off the map, so that they cannot change where the robot drives.
    agent.mapper.anticipation_fusion = None
    frame_scores = FrameScores(agent.mapper)
    if plot:
        calibration = Calibration()
        run_episodes(config, agent, plan_episodes(config), [frame_scores, calibration])
        calibration.plot(Path(run).name, plot)
    else:
        run_episodes(config, agent, plan_episodes(config), [frame_scores])
    return frame_scores.take()


def score(runs: list[str], scenes: list[str], plot: Path | None, overrides: list[str]) -> None:
    """Print a row for each run."""
    rows = []
    for index, run in enumerate(runs):
        scores = score_run(run, ["ENV.SCENES", scenes, *overrides], plot if index == 0 else None)
        rows.append([Path(run).name, scores["iou_free"], scores["iou_occupied"], scores["iou"]])
    print(tabulate(rows, ["run", "iou_free", "iou_occupied", "iou"], "github", floatfmt=".3f"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", help="run folders, or configs with shipped weights")
    parser.add_argument("--scenes", nargs="+", default=["generated:test"], help="the scenes to evaluate in")
    parser.add_argument("--plot", type=Path, help="draw the first run's calibration into this file")
    parser.add_argument("--set", dest="overrides", nargs="+", default=[], metavar="KEY VALUE", help="config overrides")
    score(**vars(parser.parse_args()))
