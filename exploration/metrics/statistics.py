"""Episodes' metrics to means with intervals."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

_RESAMPLES = 4000
_SHARES = ("coverage", "iou", "success", "spl", "soft_spl", "stalled", "reached")
_RATES = ("success", "stalled", "reached")
_SIZES_M2 = (0, 50, 200, 800, math.inf)


def counted_at_budget(metrics: Mapping[str, Any], budget: int) -> dict[str, Any]:
    """A level of coverage that was never reached counts as reached at the budget."""
    return {name: np.where(np.isnan(values), budget, values)[()] for name, values in metrics.items()}


def summarise(values: Mapping[str, np.ndarray], scenes: Sequence[str], budget: int) -> dict[str, dict[str, Any]]:
    """From each metric's value per episode to its mean and its 95% interval, or None where there is none."""
    table = np.column_stack(list(counted_at_budget(values, budget).values()))
    summary: dict[str, dict[str, Any]] = {}
    for name, mean, interval in zip(values, table.mean(axis=0), bootstrap_interval(table, scenes).T):
        plausible = within_range(no_narrower_than_wilson(interval, name, mean, len(table)), name, budget)
        summary[name] = {"mean": float(mean), "ci95": interval_as_json(plausible)}
        if name.startswith("steps_to_"):
            summary[name]["reached"] = float(1 - np.isnan(values[name]).mean())
    return summary


def summarise_by_size(
    values: Mapping[str, np.ndarray], scenes: Sequence[str], areas_m2: np.ndarray, budget: int
) -> dict[str, dict[str, Any]]:
    sizes = {
        f"{low} to {high} m²" if high < math.inf else f"{low} m² or more": (areas_m2 > 0)
        & (low <= areas_m2)
        & (areas_m2 < high)
        for low, high in zip(_SIZES_M2, _SIZES_M2[1:])
    }
    return summarise_groups(values, scenes, sizes, budget)


def summarise_groups(
    values: Mapping[str, np.ndarray], scenes: Sequence[str], groups: Mapping[str, np.ndarray], budget: int
) -> dict[str, dict[str, Any]]:
    """Each group is a mask over the episodes. Empty ones are left out."""
    summaries = {}
    for group, chosen in groups.items():
        if own := [scene for scene, member in zip(scenes, chosen) if member]:
            metrics = summarise({name: column[chosen] for name, column in values.items()}, own, budget)
            summaries[group] = {"scenes": len(set(own)), "episodes": len(own), "metrics": metrics}
    return summaries


def bootstrap_interval(values: np.ndarray, scenes: Sequence[str]) -> np.ndarray:
    """[(low, high), ...] for the mean of `values` [episode, ...].

    It draws whole scenes, whose episodes are alike, unless there is only one. Percentiles are too close together when
    scenes are few, so they give only the lopsidedness; the width is Student's, from the deviation of the draws.
    A single episode says nothing of the spread, so both ends are then NaN.
    """
    if len(values) < 2:
        return np.full((2, *values.shape[1:]), np.nan)
    groups = np.unique(scenes, return_inverse=True)[1] if len(set(scenes)) > 1 else np.arange(len(values))
    sizes = np.bincount(groups)
    count, sums = len(sizes), np.zeros((len(sizes), *values.shape[1:]))
    np.add.at(sums, groups, values)
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES).astype(float)
    means = (draws / (draws @ sizes)[:, None]) @ sums
    mean, (low, high) = values.mean(axis=0), np.quantile(means, [0.025, 0.975], axis=0)
    width = 2 * student_t975(count - 1) * math.sqrt(count / (count - 1)) * means.std(axis=0)
    below = np.divide(mean - low, high - low, out=np.full(np.shape(mean), 0.5), where=high > low).clip(0, 1)
    width = np.where(np.ptp(values, axis=0) > 0, width, 0)  # or rounding would leave a trace
    return np.array([mean - below * width, mean + (1 - below) * width])


def interval_as_json(interval: Sequence[float] | np.ndarray) -> list[float] | None:
    """Return [low, high], or None for the interval that a single episode does not have."""
    return None if np.isnan(interval).any() else [float(end) for end in interval]


def with_interval(mean: float, interval: Sequence[float] | np.ndarray | None, style: str) -> str:
    """Return "MEAN (LOW to HIGH)" in a format such as "+.3f", or the mean alone if it has no interval."""
    if interval is None or np.isnan(interval).any():
        return f"{mean:{style}}"
    return f"{mean:{style}} ({interval[0]:{style}} to {interval[1]:{style}})"


def no_narrower_than_wilson(interval: np.ndarray, metric: str, mean: np.ndarray, episodes: int) -> np.ndarray:
    """For a rate. A bootstrap cannot draw the failure that it has not seen."""
    if not metric.startswith(_RATES):
        return interval
    slack = 1.96**2 / episodes
    ends = (mean + slack / 2 + np.array([-1, 1]) * np.sqrt(slack * mean * (1 - mean) + slack**2 / 4)) / (1 + slack)
    return np.array([np.fmin(interval[0], ends[0]), np.fmax(interval[1], ends[1])])


def within_range(interval: np.ndarray, metric: str, budget: int, difference: bool = False) -> np.ndarray:
    """Cut to the values that a metric, or a difference in it, can take."""
    highest = 1 if metric.startswith(_SHARES) else budget if metric.startswith("steps") else np.inf
    return interval.clip(-highest if difference or metric == "return" else 0, highest)


def student_t975(freedom: int) -> float:
    """The 97.5th percentile of Student's t, whose density is a power of a cosine if t is written as a tangent."""
    edges = np.linspace(0, np.pi / 2, 20_001)
    mass = np.append(0, np.cumsum(np.cos((edges[1:] + edges[:-1]) / 2) ** (freedom - 1)))
    return math.sqrt(freedom) * math.tan(np.interp(0.95 * mass[-1], mass, edges))


def widened_by_seeds(mean: np.ndarray, interval: np.ndarray, *means_by_seed: np.ndarray) -> np.ndarray:
    """Add to an interval over scenes what trainings differ by. Each of `means_by_seed` is one agent's [seed, ...]."""
    spreads = [
        student_t975(len(one) - 1) ** 2 * one.var(axis=0, ddof=1) / len(one) for one in means_by_seed if len(one) > 1
    ]
    if not spreads:
        return interval
    below, above = np.sqrt((interval - mean) ** 2 + sum(spreads))
    return np.array([mean - below, mean + above])
