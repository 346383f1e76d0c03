"""Means of the episodes' metrics, with 95% confidence intervals.

An interval is an array whose first axis is (low, high). Both ends are NaN if there are too few episodes to have one.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from exploration.envs.objective_checks import TIME_TO_EVENT_PREFIXES
from mapper.robot import Robot

_BOOTSTRAP_RESAMPLES = 4000
_NORMAL_975 = 1.96  # the 97.5th percentile of the standard normal distribution
_INTEGRATION_POINTS = 20_001
#: Prefixes of the metrics that lie between 0 and 1.
_FRACTION_METRICS = ("coverage", "iou", "success", "spl", "soft_spl", "stalled", "reached")
#: Prefixes of the metrics that are either 0 or 1 in an episode, so that their mean is a rate.
_RATE_METRICS = ("success", "stalled", "reached")
#: The explorable areas at which scenes are divided into groups by size.
_SIZE_LIMITS_M2 = (0, 50, 200, 800, math.inf)


def counted_at_budget(metrics: Mapping[str, Any], budget: int, step_m: float) -> dict[str, Any]:
    """Return the metrics with NaN replaced by the most that an episode's budget allows.

    NaN is the value of `steps_to_90`, `path_to_90_m` and their like when the level of coverage was never reached. The
    path that was really driven cannot stand in, because a robot that gives up at once would then have the best score.

    Args:
        metrics: each metric's value, as a number or an array.
        budget: the most steps that an episode may take.
        step_m: the most that one step adds to `path_m`.
    """
    counted = {}
    for name, values in metrics.items():
        most = budget * step_m if name.startswith("path_to_") else budget
        counted[name] = np.where(np.isnan(values), most, values)[()]  # [()] turns an array without axes into a number.
    return counted


def summarise(
    values: Mapping[str, np.ndarray], scenes: Sequence[str], budget: int, step_m: float = Robot.forward_m
) -> dict[str, dict[str, Any]]:
    """Return the mean and the 95% interval of each metric, as summary.json holds them.

    Args:
        values: each metric's value in every episode, [episode].
        scenes: the name of each episode's scene.
        budget: the most steps that an episode may take.
        step_m: the most that one step adds to `path_m`.

    Returns:
        For each metric, its `mean` and its `ci95`, which is None if there is no interval. A `steps_to_` or `path_to_`
        metric also has `reached`, the fraction of the episodes that got there.
    """
    table = np.column_stack(list(counted_at_budget(values, budget, step_m).values()))  # [episode, metric]
    means = table.mean(axis=0)
    intervals = bootstrap_interval(table, scenes).T
    summary: dict[str, dict[str, Any]] = {}
    for name, mean, interval in zip(values, means, intervals):
        interval = widen_to_wilson(interval, name, mean, episodes=len(table))
        interval = clip_to_metric_range(interval, name, budget)
        summary[name] = {"mean": float(mean), "ci95": interval_as_json(interval)}
        if name.startswith(TIME_TO_EVENT_PREFIXES):
            summary[name]["reached"] = float(1 - np.isnan(values[name]).mean())
    return summary


def summarise_by_size(
    values: Mapping[str, np.ndarray], scenes: Sequence[str], areas_m2: np.ndarray, budget: int, step_m: float
) -> dict[str, dict[str, Any]]:
    """Return `summarise_groups` for episodes grouped by their explorable area, `areas_m2` [episode].

    An episode without an area, such as one in a Gymnasium environment, belongs to no group.
    """
    groups = {}
    for low_m2, high_m2 in zip(_SIZE_LIMITS_M2, _SIZE_LIMITS_M2[1:]):
        title = f"{low_m2} to {high_m2} m²" if high_m2 < math.inf else f"{low_m2} m² or more"
        groups[title] = (areas_m2 > 0) & (low_m2 <= areas_m2) & (areas_m2 < high_m2)
    return summarise_groups(values, scenes, groups, budget, step_m)


def summarise_groups(
    values: Mapping[str, np.ndarray],
    scenes: Sequence[str],
    groups: Mapping[str, np.ndarray],
    budget: int,
    step_m: float,
) -> dict[str, dict[str, Any]]:
    """Return a summary for each group of episodes, leaving out the empty groups.

    Args:
        values: each metric's value in every episode, [episode].
        scenes: the name of each episode's scene.
        groups: a boolean mask [episode] for each group's title.
        budget: the most steps that an episode may take.
        step_m: the most that one step adds to `path_m`.

    Returns:
        For each title, the numbers of `scenes` and `episodes`, and the `metrics` as `summarise` gives them.
    """
    summaries = {}
    for title, mask in groups.items():
        group_scenes = [scene for scene, is_member in zip(scenes, mask) if is_member]
        if not group_scenes:
            continue
        group_values = {name: column[mask] for name, column in values.items()}
        summaries[title] = {
            "scenes": len(set(group_scenes)),
            "episodes": len(group_scenes),
            "metrics": summarise(group_values, group_scenes, budget, step_m),
        }
    return summaries


def bootstrap_interval(values: np.ndarray, scenes: Sequence[str]) -> np.ndarray:
    """Return a 95% interval for the mean over episodes, from a cluster bootstrap.

    Episodes in one scene are alike, so whole scenes are resampled, unless there is only one scene. With few scenes the
    bootstrap's percentiles lie too close together. They therefore set only the interval's skew, and its width comes
    from Student's t and the standard deviation of the resampled means.

    Args:
        values: [episode, ...].
        scenes: the name of each episode's scene.

    Returns:
        [(low, high), ...]. A single episode says nothing about the spread, so both ends are then NaN.
    """
    if len(values) < 2:
        return np.full((2, *values.shape[1:]), np.nan)
    if len(set(scenes)) > 1:
        _, clusters = np.unique(scenes, return_inverse=True)
    else:
        clusters = np.arange(len(values))
    num_clusters = int(clusters.max()) + 1
    resampled_means = _resampled_means(values, clusters)

    standard_errors = 2 * student_t975(num_clusters - 1) * math.sqrt(num_clusters / (num_clusters - 1))
    width = standard_errors * resampled_means.std(axis=0)
    width = np.where(np.ptp(values, axis=0) > 0, width, 0)  # Rounding would give a constant metric a tiny width.

    mean = values.mean(axis=0)
    low, high = np.quantile(resampled_means, [0.025, 0.975], axis=0)
    symmetric = np.full(np.shape(mean), 0.5)
    fraction_below = np.divide(mean - low, high - low, out=symmetric, where=high > low).clip(0, 1)
    return np.array([mean - fraction_below * width, mean + (1 - fraction_below) * width])


def _resampled_means(values: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Return the means [resample, ...] of `values` when its clusters, numbered from 0, are drawn with replacement."""
    cluster_sizes = np.bincount(clusters)
    num_clusters = len(cluster_sizes)
    cluster_sums = np.zeros((num_clusters, *values.shape[1:]))
    np.add.at(cluster_sums, clusters, values)

    rng = np.random.default_rng(0)  # The same episodes always get the same interval.
    probabilities = np.full(num_clusters, 1 / num_clusters)
    times_drawn = rng.multinomial(num_clusters, probabilities, _BOOTSTRAP_RESAMPLES).astype(float)
    episodes_drawn = times_drawn @ cluster_sizes
    return (times_drawn / episodes_drawn[:, None]) @ cluster_sums


def interval_as_json(interval: Sequence[float] | np.ndarray) -> list[float] | None:
    """Return [low, high], or None if there is no interval."""
    if np.isnan(interval).any():
        return None
    return [float(end) for end in interval]


def with_interval(mean: float, interval: Sequence[float] | np.ndarray | None, style: str) -> str:
    """Return the text "MEAN (LOW to HIGH)" in a format such as "+.3f", or the mean alone if it has no interval."""
    if interval is None or np.isnan(interval).any():
        return f"{mean:{style}}"
    low, high = interval
    return f"{mean:{style}} ({low:{style}} to {high:{style}})"


def widen_to_wilson(interval: np.ndarray, metric: str, mean: np.ndarray, episodes: int) -> np.ndarray:
    """Return the interval of a rate, widened to include Wilson's score interval. Other metrics keep theirs.

    A bootstrap cannot draw a failure that it has not seen, so it would give ten successes in ten no width at all.
    """
    if not metric.startswith(_RATE_METRICS):
        return interval
    z2_over_n = _NORMAL_975**2 / episodes
    centre = mean + z2_over_n / 2
    half_width = np.sqrt(z2_over_n * mean * (1 - mean) + z2_over_n**2 / 4)
    wilson_low = (centre - half_width) / (1 + z2_over_n)
    wilson_high = (centre + half_width) / (1 + z2_over_n)
    low, high = interval
    return np.array([np.fmin(low, wilson_low), np.fmax(high, wilson_high)])


def clip_to_metric_range(interval: np.ndarray, metric: str, budget: int, difference: bool = False) -> np.ndarray:
    """Return the interval, cut to the values that a metric can take or, with `difference`, a difference in it."""
    highest: float
    if metric.startswith(_FRACTION_METRICS):
        highest = 1
    elif metric.startswith("steps"):
        highest = budget
    else:
        highest = np.inf
    may_be_negative = difference or metric == "return"
    lowest = -highest if may_be_negative else 0
    return interval.clip(lowest, highest)


def student_t975(degrees_of_freedom: int) -> float:
    """Return the 97.5th percentile of Student's t distribution.

    With t = sqrt(degrees_of_freedom) * tan(angle), the density of the angle is a power of its cosine, on a finite
    range. That is integrated numerically, which spares the project a dependency on SciPy.
    """
    angles = np.linspace(0, np.pi / 2, _INTEGRATION_POINTS)
    midpoints = (angles[1:] + angles[:-1]) / 2
    cumulative_mass = np.append(0, np.cumsum(np.cos(midpoints) ** (degrees_of_freedom - 1)))
    # The angles cover only the positive half, and 95% of that half lies below the 97.5th percentile.
    angle = np.interp(0.95 * cumulative_mass[-1], cumulative_mass, angles)
    return math.sqrt(degrees_of_freedom) * math.tan(angle)


def widened_by_seeds(mean: np.ndarray, interval: np.ndarray, *means_by_seed: np.ndarray) -> np.ndarray:
    """Return an interval over scenes, widened by the variation between training runs.

    Student's interval over each agent's training seeds is added to both ends in quadrature.

    Args:
        mean: the mean that the interval surrounds, [...].
        interval: the interval over scenes, [(low, high), ...].
        *means_by_seed: for each agent that enters the mean, its mean with each training seed, [seed, ...].
    """
    squared_half_widths = []
    for seed_means in means_by_seed:
        num_seeds = len(seed_means)
        if num_seeds > 1:
            squared_half_widths.append(student_t975(num_seeds - 1) ** 2 * seed_means.var(axis=0, ddof=1) / num_seeds)
    if not squared_half_widths:
        return interval
    below, above = np.sqrt((interval - mean) ** 2 + sum(squared_half_widths))
    return np.array([mean - below, mean + above])
