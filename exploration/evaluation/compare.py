"""Paired differences between two agents that have met the same episodes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from exploration.evaluation.pooling import AgentResults, Estimate
from exploration.metrics.descriptions import Better, describe_metric
from exploration.metrics.statistics import bootstrap_interval, clip_to_metric_range, widened_by_seeds

_TIE_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Difference(Estimate):
    """The mean difference from a baseline in one metric.

    Attributes:
        won: the number of scenes in which the agent beat the baseline. It is None if neither direction is better.
        lost: the number of scenes in which it did worse, or None.
    """

    won: int | None
    lost: int | None


def differences(baseline: AgentResults, other: AgentResults) -> dict[str, Difference]:
    """Return `other` minus `baseline`, taken episode by episode, for each metric that both have."""
    return {metric: _difference(baseline, other, metric) for metric in baseline.metrics if metric in other.metrics}


def paired_difference(
    baseline: AgentResults, metric: str, baseline_values: np.ndarray, other_values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean difference [...] and its 95% interval [(low, high), ...].

    Args:
        baseline: the agent that the other is set against.
        metric: the metric's name.
        baseline_values: the baseline's values, [training, episode, ...].
        other_values: the other agent's in the same episodes, which may come from another number of trainings.
    """
    by_episode = other_values.mean(axis=0) - baseline_values.mean(axis=0)
    mean = by_episode.mean(axis=0)
    interval = bootstrap_interval(by_episode, baseline.scenes)
    interval = widened_by_seeds(mean, interval, baseline_values.mean(axis=1), other_values.mean(axis=1))
    return mean, clip_to_metric_range(interval, metric, baseline.budget, difference=True)


def _difference(baseline: AgentResults, other: AgentResults, metric: str) -> Difference:
    baseline_values = baseline.values(metric)  # [training, episode]
    other_values = other.values(metric)
    mean, interval = paired_difference(baseline, metric, baseline_values, other_values)
    low, high = interval.tolist()
    better = describe_metric(metric).better
    if better is Better.NEITHER:
        return Difference(mean=float(mean), interval=(low, high), won=None, lost=None)

    by_episode = other_values.mean(axis=0) - baseline_values.mean(axis=0)
    improvements = -by_episode if better is Better.LOWER else by_episode
    _, scene_indices = np.unique(baseline.scenes, return_inverse=True)
    improvements_by_scene = np.bincount(scene_indices, weights=improvements)
    return Difference(
        mean=float(mean),
        interval=(low, high),
        won=int(np.count_nonzero(improvements_by_scene > _TIE_TOLERANCE)),
        lost=int(np.count_nonzero(improvements_by_scene < -_TIE_TOLERANCE)),
    )
