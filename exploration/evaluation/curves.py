"""Metrics along the episodes, against steps and against metres travelled."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from exploration.evaluation.files import read_by_step, write_table
from exploration.metrics.statistics import bootstrap_interval, clip_to_metric_range

_POINTS = 101
#: Those that are drawn where they are measured, each with what it is drawn against.
CURVES = (
    ("distance_to_goal_m", "step"),
    ("coverage", "step"),
    ("coverage", "path_m"),
    ("map_accuracy_m2", "step"),
    ("map_error_m2", "step"),
    ("return", "step"),
)


@dataclass(frozen=True)
class Curve:
    x: np.ndarray
    mean: np.ndarray
    interval: np.ndarray


#: By metric and by what it runs against.
Curves = dict[tuple[str, str], Curve]


def along(by_step: Mapping[str, np.ndarray], metric: str, against: str, x: np.ndarray) -> np.ndarray:
    """Its last value at or before each `x`, so an episode that has ended keeps what it reached."""
    return by_step[metric][np.maximum(np.searchsorted(by_step[against], x, side="right") - 1, 0)]


def sample_episodes(folders: Sequence[Path], budget: int) -> dict[tuple[str, str], tuple[np.ndarray, np.ndarray]]:
    """For each curve that all episodes have: its x, and the values [episode, x]."""
    needed = {name for curve in CURVES for name in curve}
    episodes = [{name: one for name, one in read_by_step(folder).items() if name in needed} for folder in folders]
    axes = {
        "step": np.unique(np.linspace(0, budget, _POINTS).round()),
        "path_m": np.linspace(0, max(episode.get("path_m", [0])[-1] for episode in episodes), _POINTS),
    }
    return {
        (metric, against): (axes[against], np.array([along(one, metric, against, axes[against]) for one in episodes]))
        for metric, against in CURVES
        if all(metric in episode for episode in episodes) and not (metric == "return" and "coverage" in episodes[0])
    }


def mean_curves(folders: Sequence[Path], scenes: Sequence[str], budget: int) -> Curves:
    sampled = sample_episodes(folders, budget).items()
    return {
        key: Curve(x, values.mean(axis=0), clip_to_metric_range(bootstrap_interval(values, scenes), key[0], budget))
        for key, (x, values) in sampled
    }


def write_curves(path: Path, curves: Mapping[str, Curves]) -> None:
    """`curves` are by agent."""
    columns = ("agent", "metric", "against", "x", "mean", "ci95_low", "ci95_high")
    rows = [
        dict(zip(columns, (agent, *key, *point)))
        for agent, own in curves.items()
        for key, curve in own.items()
        for point in zip(curve.x, curve.mean, *curve.interval)
    ]
    write_table(path, rows)
