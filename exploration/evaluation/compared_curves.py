"""The curves of several agents on the same episodes: their means, their seeds, and their paired differences."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from exploration.evaluation.compare import paired_difference
from exploration.evaluation.curves import Curve, CurveKey, Curves, resample_curves, write_curves
from exploration.evaluation.pooling import AgentResults

#: steps.csv has fewer digits than episodes.csv, and a curve against the path must still reach the last step.
_PATH_MARGIN = 1 + 1e-6


@dataclass(frozen=True)
class ComparedCurve:
    """One agent's curve.

    Attributes:
        curve: its mean, with an interval that allows for the scenes and for the training runs.
        by_seed: its mean with each seed, [seed, point].
        difference: its paired difference from the first agent's. The first agent has none.
    """

    curve: Curve
    by_seed: np.ndarray
    difference: Curve | None


#: For each curve, that of each agent which has it, by the agent's name.
ComparedCurves = dict[CurveKey, dict[str, ComparedCurve]]


def compare_curves(agents: Sequence[AgentResults]) -> ComparedCurves:
    """Return the curves of agents that `check_comparable` has accepted, all sampled at the same points."""
    baseline = agents[0]
    paths_m = [agent.values("path_m").max() for agent in agents if "path_m" in agent.metrics]
    longest_path_m = _PATH_MARGIN * max(paths_m) if paths_m else None
    baseline_values = {}
    curves: ComparedCurves = {}
    for agent in agents:
        folders = [training[key].folder for training in agent.trainings for key in agent.keys]
        for key, samples in resample_curves(folders, agent.budget, longest_path_m).items():
            if key.metric in agent.left_out:
                continue
            values = samples.values.reshape(len(agent.trainings), len(agent.keys), len(samples.x))
            difference = None
            if agent is baseline:
                baseline_values[key] = values
            elif key in baseline_values:
                mean, interval = paired_difference(baseline, key.metric, baseline_values[key], values)
                difference = Curve(x=samples.x, mean=mean, interval=interval)
            mean, interval = agent.mean_and_interval(key.metric, values)
            curves.setdefault(key, {})[agent.name] = ComparedCurve(
                curve=Curve(x=samples.x, mean=mean, interval=interval),
                by_seed=agent.means_by_seed(values),
                difference=difference,
            )
    return curves


def write_compared_curves(folder: Path, curves: ComparedCurves) -> None:
    """Write the means as curves.csv, and the paired differences, if there are any, as curve_differences.csv."""
    means: dict[str, Curves] = {}
    differences: dict[str, Curves] = {}
    for key, by_agent in curves.items():
        for name, compared in by_agent.items():
            means.setdefault(name, {})[key] = compared.curve
            if compared.difference is not None:
                differences.setdefault(name, {})[key] = compared.difference
    write_curves(folder / "curves.csv", means)
    if differences:
        write_curves(folder / "curve_differences.csv", differences)
