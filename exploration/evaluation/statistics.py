"""Episodes' metrics to means with intervals."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

_RESAMPLES = 2000


def summarise(
    metrics: Sequence[Mapping[str, float]], scenes: Sequence[str], budget: int
) -> dict[str, dict[str, object]]:
    """Each metric's mean and 95% interval. A level that was never reached counts at the budget."""
    summary: dict[str, dict[str, object]] = {}
    for name in metrics[0]:
        values = np.array([episode[name] for episode in metrics])
        missing = np.isnan(values)
        values = np.where(missing, budget, values)
        summary[name] = {"mean": float(values.mean()), "ci95": bootstrap_interval(values, scenes)}
        if name.startswith("steps_to_"):
            summary[name]["reached"] = float(1 - missing.mean())
    return summary


def bootstrap_interval(values: np.ndarray, scenes: Sequence[str]) -> list[float]:
    """A percentile bootstrap of the mean. It draws whole scenes, whose episodes are alike, unless there is only one."""
    groups = np.unique(scenes, return_inverse=True)[1] if len(set(scenes)) > 1 else np.arange(len(values))
    sums, counts = np.bincount(groups, values), np.bincount(groups)
    draws = np.random.default_rng(0).integers(len(sums), size=(_RESAMPLES, len(sums)))
    return np.percentile(sums[draws].sum(axis=1) / counts[draws].sum(axis=1), [2.5, 97.5]).tolist()


def summary_rows(summary: Mapping[str, Mapping[str, Any]]) -> list[dict[str, str]]:
    """A summary as the rows of a table."""
    return [
        {
            "metric": name,
            "mean": _rounded(entry["mean"]),
            "95% interval": " to ".join(map(_rounded, entry["ci95"])),
            "": f"reached in {entry['reached']:.0%}" if "reached" in entry else "",
        }
        for name, entry in summary.items()
    ]


def _rounded(value: float) -> str:
    return f"{value:.3f}" if value < 10 else f"{value:.1f}"
