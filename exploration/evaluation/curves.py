"""Curves of the metrics along the episodes, against the steps taken and against the distance travelled."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from exploration.evaluation.files import read_by_step, write_table
from exploration.metrics.statistics import bootstrap_interval, clip_to_metric_range

_POINTS_PER_CURVE = 101


class CurveKey(NamedTuple):
    """What a curve shows. Both fields name columns of steps.csv.

    Attributes:
        metric: the quantity on the vertical axis.
        against: the quantity on the horizontal axis.
    """

    metric: str
    against: str


#: The curves that an evaluation gets, if it has their metrics.
CURVES = (
    CurveKey("distance_to_goal_m", against="step"),
    CurveKey("coverage", against="step"),
    CurveKey("coverage", against="path_m"),
    CurveKey("map_accuracy_m2", against="step"),
    CurveKey("map_error_m2", against="step"),
    CurveKey("return", against="step"),
)


@dataclass(frozen=True)
class CurveSamples:
    """Each episode's own curve.

    Attributes:
        x: the points on the horizontal axis, [point].
        values: the metric at these points, [episode, point].
    """

    x: np.ndarray
    values: np.ndarray


@dataclass(frozen=True)
class Curve:
    """The mean of the episodes' curves.

    Attributes:
        x: the points on the horizontal axis, [point].
        mean: the mean at these points, [point].
        interval: its 95% interval, [(low, high), point].
    """

    x: np.ndarray
    mean: np.ndarray
    interval: np.ndarray


Curves = dict[CurveKey, Curve]


def resample_curves(
    folders: Sequence[Path], budget: int, longest_path_m: float | None = None
) -> dict[CurveKey, CurveSamples]:
    """Read the episodes' steps.csv, and sample each curve that all of them have at the same points.

    Args:
        folders: the episodes' folders.
        budget: the most steps that an episode could take.
        longest_path_m: where the curves against the path end. By default, that is at the end of the longest episode.
    """
    episodes = [_read_curve_columns(folder) for folder in folders]
    if longest_path_m is None:
        longest_path_m = max(episode["path_m"][-1] if "path_m" in episode else 0 for episode in episodes)
    axes = {
        "step": np.unique(np.linspace(0, budget, _POINTS_PER_CURVE).round()),
        "path_m": np.linspace(0, longest_path_m, _POINTS_PER_CURVE),
    }
    samples = {}
    for key in CURVES:
        if not all(key.metric in episode for episode in episodes):
            continue
        if key.metric == "return" and "coverage" in episodes[0]:
            continue  # The return is drawn only for a Gymnasium environment, which has nothing else.
        x = axes[key.against]
        samples[key] = CurveSamples(x, np.array([_values_at(episode, key, x) for episode in episodes]))
    return samples


def mean_curves(folders: Sequence[Path], scenes: Sequence[str], budget: int) -> Curves:
    """Return the mean curves of an evaluation's episodes, with intervals over their scenes.

    Args:
        folders: the episodes' folders.
        scenes: the name of each episode's scene.
        budget: the most steps that an episode could take.
    """
    curves = {}
    for key, samples in resample_curves(folders, budget).items():
        interval = clip_to_metric_range(bootstrap_interval(samples.values, scenes), key.metric, budget)
        curves[key] = Curve(x=samples.x, mean=samples.values.mean(axis=0), interval=interval)
    return curves


def write_curves(path: Path, curves_by_agent: Mapping[str, Curves]) -> None:
    """Write a CSV file with a row for each point of each agent's curves."""
    rows = []
    for agent, curves in curves_by_agent.items():
        for key, curve in curves.items():
            names = {"agent": agent, "metric": key.metric, "against": key.against}
            lows, highs = curve.interval
            for x, mean, low, high in zip(curve.x, curve.mean, lows, highs):
                rows.append({**names, "x": x, "mean": mean, "ci95_low": low, "ci95_high": high})
    write_table(path, rows)


def _read_curve_columns(folder: Path) -> dict[str, np.ndarray]:
    needed = {name for key in CURVES for name in key}
    return {name: column for name, column in read_by_step(folder).items() if name in needed}


def _values_at(by_step: Mapping[str, np.ndarray], key: CurveKey, x: np.ndarray) -> np.ndarray:
    """Return the metric's last value at or before each `x`. An episode that has ended thus keeps what it reached."""
    last_steps = np.searchsorted(by_step[key.against], x, side="right") - 1
    return by_step[key.metric][np.maximum(last_steps, 0)]
