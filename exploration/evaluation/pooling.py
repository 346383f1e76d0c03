"""The results of one agent, pooled over one evaluation or several."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from exploration.builders.environments import path_per_step_m
from exploration.evaluation.files import Evaluation
from exploration.metrics.statistics import (
    bootstrap_interval,
    clip_to_metric_range,
    counted_at_budget,
    widen_to_wilson,
    widened_by_seeds,
)
from mapper.errors import InputError

#: Metrics that a comparison derives: whether an episode reached a level of coverage at all. Each follows from the
#: stored metric that counts the steps to that level.
_REACHED_METRICS = {"reached_90": "steps_to_90", "reached_99": "steps_to_99"}


class EpisodeKey(NamedTuple):
    """What identifies an episode across evaluations.

    Attributes:
        seed: the `--seed` of the evaluation.
        name: the name of the episode's folder.
    """

    seed: int
    name: str


@dataclass(frozen=True)
class StoredEpisode:
    """An episode of a finished evaluation.

    Attributes:
        evaluation: the evaluation.
        position: the episode's index in the evaluation's lists.
    """

    evaluation: Evaluation
    position: int

    @property
    def folder(self) -> Path:
        """The episode's own folder."""
        return self.evaluation.folder_of(self.evaluation.episodes[self.position])

    @property
    def place(self) -> dict[str, Any]:
        """The episode's `scene`, `explorable_m2`, `start` and `goal`."""
        return self.evaluation.summary["places"][self.evaluation.episodes[self.position]]


#: The episodes that were run with the weights of one training run.
TrainingEpisodes = dict[EpisodeKey, StoredEpisode]


@dataclass(frozen=True)
class Estimate:
    """A mean with its uncertainty.

    Attributes:
        mean: the mean over episodes and training runs.
        interval: the 95% interval (low, high). Both ends are NaN for a single episode.
    """

    mean: float
    interval: tuple[float, float]


class AgentResults:
    """One agent's evaluations. They may differ in the episodes' seed, and in the training run that gave the weights.

    Args:
        name: what tables and legends call the agent.
        evaluations: its evaluations.

    Attributes:
        budget: the most steps that an episode could take.
        trainings: the episodes of each training run. `check_comparable` makes sure that all have the same ones.
        keys: the episodes, in the order of every array.
        scenes: the name of each episode's scene.
        metrics: the names of the metrics that all evaluations have.
        left_out: metrics that were measured, but by another definition than the one they would be compared with.
    """

    def __init__(self, name: str, evaluations: Sequence[Evaluation]) -> None:
        self.name = name
        self.evaluations = evaluations
        self.budget: int = evaluations[0].summary["steps"]
        self.trainings = _group_by_training(evaluations)
        self.keys = sorted(self.trainings[0])
        self.scenes = [self.trainings[0][key].place["scene"] for key in self.keys]
        self.metrics = _shared_metrics(evaluations)
        self.left_out: list[str] = []

    def values(self, metric: str) -> np.ndarray:
        """Return a metric's values, [training, episode]. A level that was never reached counts at the budget."""
        if metric in _REACHED_METRICS:
            steps = self._stored_values(_REACHED_METRICS[metric])
            return np.where(np.isnan(steps), 0.0, 1.0)
        step_m = path_per_step_m(self.evaluations[0].config)
        return counted_at_budget({metric: self._stored_values(metric)}, self.budget, step_m)[metric]

    def estimate(self, metric: str) -> Estimate:
        """Return a metric's mean, with an interval that allows for the scenes and for the training runs."""
        mean, (low, high) = self.mean_and_interval(metric, self.values(metric))
        return Estimate(float(mean), (float(low), float(high)))

    def mean_and_interval(self, metric: str, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean [...] and the interval [(low, high), ...] of `values` [training, episode, ...]."""
        mean = values.mean(axis=(0, 1))
        interval = bootstrap_interval(values.mean(axis=0), self.scenes)
        interval = widen_to_wilson(interval, metric, mean, episodes=values.size)
        interval = widened_by_seeds(mean, interval, values.mean(axis=1))
        return mean, clip_to_metric_range(interval, metric, self.budget)

    def means_by_seed(self, values: np.ndarray) -> np.ndarray:
        """Return the means [seed, ...] of `values` [training, episode, ...].

        The seeds are those of the trainings or, if there is only one training, those of its evaluations.
        """
        if len(self.trainings) > 1:
            return values.mean(axis=1)
        seeds = np.array([key.seed for key in self.keys])
        return np.array([values[0, seeds == seed].mean(axis=0) for seed in np.unique(seeds)])

    def _stored_values(self, metric: str) -> np.ndarray:
        rows = []
        for training in self.trainings:
            episodes = [training[key] for key in self.keys]
            rows.append([episode.evaluation.values[metric][episode.position] for episode in episodes])
        return np.array(rows)


def _group_by_training(evaluations: Sequence[Evaluation]) -> list[TrainingEpisodes]:
    """Group the evaluations' episodes by their weights, and refuse an episode that would count twice."""
    by_weights: dict[str, TrainingEpisodes] = defaultdict(dict)
    for evaluation in evaluations:
        training = by_weights[evaluation.summary["weights"]]
        for position, name in enumerate(evaluation.episodes):
            key = EpisodeKey(evaluation.config.SEED, name)
            if key in training:
                raise InputError(
                    f"{training[key].evaluation.folder} and {evaluation.folder} cannot be pooled: both hold "
                    f"{name}, with the same weights and --seed."
                )
            training[key] = StoredEpisode(evaluation, position)
    return list(by_weights.values())


def _shared_metrics(evaluations: Sequence[Evaluation]) -> list[str]:
    """Return the metrics that all evaluations have, each followed by any that is derived from it."""
    metrics = []
    for metric in evaluations[0].values:
        if all(metric in evaluation.values for evaluation in evaluations):
            metrics.append(metric)
            metrics += [derived for derived, stored in _REACHED_METRICS.items() if stored == metric]
    return metrics
